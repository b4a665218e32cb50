"""What L2 would hold, as execution goes: the lines that were used last.

Time is counted in epochs, each a stretch of a launch or of a copy. The emulator stamps each line
with the epoch of its last use, so a line's rank follows from how many lines later epochs have.
"""

from typing import NamedTuple

import numpy as np

from diffperf.capture.emulator.core import sparse
from diffperf.capture.emulator.layout import STAMP_BITS, TOUCH
from diffperf.capture.emulator.memory import GlobalMemory
from diffperf.support.array_types import Int64, Integer, Shaped
from diffperf.support.errors import InputError
from diffperf.trace.kernel import LINE_BYTES, Residency

_CAPACITIES_KEPT = 4  # so that the trace also serves a GPU with a larger L2
_EPOCHS_IN_L2 = 16  # of a copy
_WRITTEN, _VALID = 0xF0, 0x0F
_MOST_EPOCHS = 1 << 32 - STAMP_BITS

Touches = Shaped[np.ndarray, " touches"]


class Ages(NamedTuple):
    """The epochs that still have lines, oldest first."""

    epochs: Int64[np.ndarray, " epochs"]
    lines: Int64[np.ndarray, " epochs"]
    written: Int64[np.ndarray, " epochs"]  # of those
    writes: Shaped[np.ndarray, " epochs"]  # an array of each: its written lines, as it closed

    @property
    def younger(self) -> Int64[np.ndarray, " epochs"]:
        return self.lines.sum() - self.lines.cumsum()

    def find(self, touches: Touches) -> tuple[Touches, Int64[np.ndarray, " found"]]:
        """Those whose last use was in one of these epochs, and its place."""
        epoch = touches["stamp"] >> STAMP_BITS
        place = np.searchsorted(self.epochs, epoch)
        found = np.append(self.epochs, -1)[place] == epoch
        return touches[found], place[found]


class Stamps:
    def __init__(self, memory: GlobalMemory, capacity_lines: int, written_share: float = 1) -> None:
        """A line stays written only in that share of the capacity."""
        self._written_room = written_share * capacity_lines
        self._first_line, self.capacity_lines = memory.base // LINE_BYTES, capacity_lines
        self._stamps = sparse(-(-len(memory.storage) // LINE_BYTES), np.uint32)
        self.ages = Ages(*(np.zeros(0, each) for each in (np.int64, np.int64, np.int64, object)))
        self.epoch = self._oldest = 1
        self.missed_lines = self.written_lines = self.written_back_lines = 0.0  # since the start
        self.last_unseen = 0  # the last epoch whose lines have no addresses

    @property
    def settings(self) -> dict[str, int]:
        """For the emulator."""
        return {
            "stamps": self._stamps.ctypes.data,
            "epoch": self.epoch,
            "oldest_epoch": self._oldest,
        }

    @property
    def knows_contents(self) -> bool:
        return self.last_unseen < self._oldest

    def copy(self, address: int, size_bytes: int) -> None:
        """It leaves its last lines, unchanged as far as L2 knows."""
        first, stop = address // LINE_BYTES, -(-(address + size_bytes) // LINE_BYTES)
        step = max(self.capacity_lines // _EPOCHS_IN_L2, 1)
        for start in range(max(first, stop - _CAPACITIES_KEPT * self.capacity_lines), stop, step):
            lines = np.arange(start, min(start + step, stop)) - self._first_line
            touches = self._touches(lines)
            self._stamps[lines] = self.epoch << STAMP_BITS | _VALID
            self.close_epoch(touches)

    def close_epoch(self, touches: Touches, unseen_lines: int = 0, unseen_written: int = 0) -> None:
        """The unseen lines are new ones, of blocks that did not run."""
        before, (found, place) = self.ages, self.ages.find(touches)
        was_written = found["stamp"] & _WRITTEN != 0
        is_held = before.epochs[place] >= self._oldest
        writes = np.empty(1, object)
        writes[0] = touches["line"][self._stamps[touches["line"]] & _WRITTEN != 0]
        written = len(writes[0]) + unseen_written
        size = len(before.epochs)
        self.ages = ages = Ages(
            np.append(before.epochs, self.epoch),
            np.append(
                before.lines - np.bincount(place, minlength=size), len(touches) + unseen_lines
            ),
            np.append(before.written - np.bincount(place[was_written], minlength=size), written),
            np.append(before.writes, writes),
        )
        self.missed_lines += len(touches) - np.count_nonzero(is_held)
        gained = written - np.count_nonzero(was_written & is_held)
        self.written_lines += gained
        self.last_unseen = self.epoch if unseen_lines else self.last_unseen
        self.written_back_lines += self._held_written(before) + gained - self._held_written(ages)
        self._oldest = int(ages.epochs[np.argmax(ages.younger < self.capacity_lines)])
        kept = (ages.lines > 0) & (ages.younger < _CAPACITIES_KEPT * self.capacity_lines)
        self.ages, self.epoch = Ages(*(each[kept] for each in ages)), self.epoch + 1
        if self.epoch == _MOST_EPOCHS:
            raise InputError(f"a program may make about {_MOST_EPOCHS:,} launches and copies.")

    def _held_written(self, ages: Ages) -> float:
        held = np.clip((self._written_room - ages.younger) / np.maximum(ages.lines, 1), 0, 1)
        return float(held @ ages.written)

    def untouched_writes(self, ages: Ages) -> Touches:
        """The written lines of those epochs that nothing has used since."""
        touches = self._touches(np.concatenate([np.zeros(0, TOUCH["line"]), *ages.writes]))
        epochs = np.repeat(ages.epochs, [len(each) for each in ages.writes])
        return touches[touches["stamp"] >> STAMP_BITS == epochs]

    def _touches(self, lines: Integer[np.ndarray, " touches"]) -> Touches:
        """With their present stamps."""
        touches = np.empty(len(lines), TOUCH)
        touches["line"], touches["stamp"] = lines, self._stamps[lines]
        return touches

    def residency(
        self, ages: Ages, touches: Touches, first_epoch: int, written_share: float
    ) -> Residency:
        """When the epochs were `ages`, of the lines that `touches` then used.

        The launch began in `first_epoch`. Within an epoch, higher addresses are taken as later.
        """
        found, place = ages.find(touches)
        order = np.argsort(found["line"])
        found, place = found[order], place[order]
        counts, later = np.bincount(place, minlength=len(ages.epochs)), np.empty(len(place))
        later[np.argsort(place, kind="stable")] = np.arange(len(place))
        later = (counts.cumsum()[place] - 1 - later) / counts[place]
        return Residency(
            lines=found["line"].astype(np.uint64) + np.uint64(self._first_line),
            ranks=(ages.younger[place] + later * ages.lines[place]).astype(np.int32),
            sectors=found["stamp"].astype(np.uint8),
            launch_lines=int(ages.lines[ages.epochs >= first_epoch].sum()),
            written_share=float(np.clip(written_share, 0, 1)),
        )

"""Execute a launch, and keep the record of one stretch of each kind of its blocks."""

import itertools
from collections.abc import Iterator

import numpy as np

from diffperf.capture.emulator.layout import TOUCH
from diffperf.capture.emulator.program import Program
from diffperf.capture.emulator.running import Emulator
from diffperf.capture.timing.residency import Stamps
from diffperf.capture.timing.stretch import Stretch, Work, scatter_of
from diffperf.sim.samples.probes import MOST_RUN_LOAD

# Loads, as `Work` has them.
WHOLE_LOAD = 16e6  # a launch up to this is not sampled
STRETCH_LOAD = 16e6
THINNED_LOAD = 80e6  # of three waves, or of the grid if it is smaller
_MOST_STRETCH_LOAD = 80e6
_QUICK_SHARE = 0.4  # of the last two, since a quick run simulates all that it keeps

_FEWEST_WAVES = 2
_WHOLE_GRID_WAVES = 5  # two runs of a stretch would cost about as much
_BATCH_INSTRUCTIONS = 1 << 22
_NOISE = 0.007
_ALIKE = 0.03
_STEADY = 0.01
_MOST_KINDS = 4
_QUICK_LOAD = 40e6  # that a quick run executes before it skips blocks
_QUICK_STOPS = 3  # that it then makes, the last at the end
_LONG_STRETCH = 4  # times that load, from which it makes only the last


class Survey:
    """After `run`, `kinds` has the stretches in order. One that has all blocks may be whole."""

    def __init__(
        self,
        emulator: Emulator,
        stamps: Stamps,
        program: Program,
        wave_blocks: int,
        effort: float,
        quick: bool = False,
    ) -> None:
        """`effort` scales the loads. If it is infinite, nothing is sampled."""
        self._emulator, self._stamps, self._program = emulator, stamps, program
        self.wave_blocks, self._wave = wave_blocks, min(wave_blocks, program.blocks)
        self._span = min(3 * wave_blocks, program.blocks)
        self._batch_blocks, self._effort, self._quick = 1, effort, quick
        self._room = effort * (_QUICK_SHARE if quick else 1)
        # A first launch needs as many waves as ever, or the cut's start and end would decide.
        self._stretch_load = STRETCH_LOAD * min(2 * effort, 1) ** 2
        self.first_epoch, self.work = stamps.epoch, Work(len(program.code.instructions))
        self.kinds: list[Stretch] = []
        self.has_skipped = self._is_steady = False

    def run(self) -> None:
        self._emulator.start(self._program, self._wave)
        for stretch in self._stretches(self._quick and not self._program.code.awaits_blocks):
            self.work.add(stretch.work)
            stretch.stands_for += stretch.work.instructions
            if not stretch.is_kept:
                self._is_steady = self._merge(stretch, self.kinds[-1]) <= _STEADY
                continue
            before = self.kinds[-1:]
            self.kinds.append(stretch)
            if not self._is_small(self.work):
                for each in self.kinds:
                    each.thin(self._span, self._room * THINNED_LOAD)
                self._merge_kinds()
                self._is_steady = any(x.work.distance(stretch.work) <= _STEADY for x in before)
        if self.is_whole:
            for later in self.kinds[1:]:
                self.kinds[0].extend(later)
            self.kinds[0].stands_for, self.kinds[1:] = 0, []
            self.kinds[0].close()

    @property
    def grid_work(self) -> Work:
        """With that of the blocks that were skipped."""
        if not self.has_skipped:
            return self.work
        return self.work.scaled(sum(x.stands_for for x in self.kinds) / self.work.instructions)

    @property
    def is_whole(self) -> bool:
        """Also if the kinds have all blocks, since their runs would then take longer than one."""
        kept = sum(each.work.blocks for each in self.kinds if each.share == 1)
        is_quicker = not self._quick and self.work.kept_load <= MOST_RUN_LOAD
        return kept == self._program.blocks and (self._is_small(self.work) or is_quicker)

    def _is_small(self, *works: Work) -> bool:
        load = sum(each.load for each in works)
        return max(load, *(each.step_load for each in works)) <= self._effort * WHOLE_LOAD

    def _stretches(self, quick: bool) -> Iterator[Stretch]:
        block, total, stops = 0, self._program.blocks, _QUICK_STOPS
        while block < total:
            stretch = self._unrecorded(block, quick) or self._stretch(block)
            block += stretch.work.blocks
            yield stretch
            warming = self._warming_blocks(stretch.work)
            step = stretch.work.blocks + warming
            if stretch.work.load > _LONG_STRETCH * self._effort * _QUICK_LOAD:
                stops = min(stops, 1)
            while quick and stops and self.work.load > self._effort * _QUICK_LOAD:
                gap = ((total - block) // stops - step) // self._wave * self._wave
                stops -= 1
                if gap > 0:
                    stretch = self._skip(stretch, block, gap, warming)
                    block = stretch.first_block + stretch.work.blocks
                    yield stretch

    def _unrecorded(self, first: int, quick: bool) -> Stretch | None:
        """While stretches are alike, only the one that ends the grid needs its record."""
        if quick or not self._is_steady:
            return None
        blocks = self.kinds[-1].work.blocks
        if first + 2 * blocks > self._program.blocks:
            return None
        stretch = Stretch(first, self._program, self._stamps, is_kept=False)
        self._run_to(stretch, first + blocks)
        return stretch

    def _warming_blocks(self, work: Work) -> int:
        """Whole waves that would fill L2, as far as they cost no more than a stretch."""
        share = min(
            self._stamps.capacity_lines / max(work.missed_lines, 1), self._stretch_load / work.load
        )
        return max(round(share * work.blocks / self._wave), 1) * self._wave

    def _skip(self, before: Stretch, block: int, gap: int, warming_blocks: int) -> Stretch:
        """The next stretch after a gap, and after blocks that bring back what L2 would hold."""
        self.has_skipped = True
        work, scale = before.work, gap / before.work.blocks
        unseen = work.missed_lines, min(work.written_lines, work.missed_lines)
        self._stamps.close_epoch(np.empty(0, TOUCH), *(round(scale * each) for each in unseen))
        warming = Stretch(block + gap, self._program, self._stamps, is_kept=False)
        self._run_to(warming, block + gap + warming_blocks)
        after = self._stretch(block + gap + warming_blocks)
        means = [each.work.instructions / each.work.blocks for each in (before, after)]
        # Only in the first wave do all blocks race at once.
        share = 0 if self._program.code.awaits_blocks and before.first_block == 0 else 1 / 2
        before.stands_for += means[0] * gap * share
        after.stands_for += means[1] * gap * (1 - share) + warming.work.instructions
        return after

    def _stretch(self, first: int) -> Stretch:
        """Whole waves, or the grid's end: enough to outlast its longest block, and for a mean."""
        stretch, total = Stretch(first, self._program, self._stamps), self._program.blocks
        work, stop, fewest = stretch.work, first, _FEWEST_WAVES * self._wave
        effort, room = min(self._effort, 1), min(self._room, 1)
        fewest = total if total <= _WHOLE_GRID_WAVES * self._wave else fewest
        while stop < total:
            waves = max(int(effort * self._batch_blocks) // self._wave, 1)
            stop = min(stop + waves * self._wave, total)
            self._run_to(stretch, stop)
            if total - stop >= self._wave and not self._has_room_for_a_wave(stretch):
                break
            # Two waves give a steady time from one alone, so they must save more to be enough.
            least = self._stretch_load * (2 if work.blocks < self._span else 1)
            if work.load < least or total - stop < max(work.blocks / 2, fewest):
                continue
            lengths = stretch.block_instructions
            wanted = max(
                0.75 * fewest * lengths.max() / lengths.mean(),
                effort * (scatter_of(lengths) / _NOISE) ** 2,
            )
            is_full = work.kept_load * stretch.share > room * _MOST_STRETCH_LOAD
            if work.blocks >= fewest and (work.blocks >= wanted or is_full):
                break
        stretch.close()
        return stretch

    def _has_room_for_a_wave(self, stretch: Stretch) -> bool:
        """It may not if its blocks are long, and have no loops that could be shortened."""
        work = stretch.work
        load = work.kept_load * stretch.recorded_instructions / work.instructions
        return load * (1 + self._wave / work.blocks) <= max(self._effort, 1) * MOST_RUN_LOAD

    def _run_to(self, stretch: Stretch, stop: int) -> None:
        emulator, work = self._emulator, stretch.work
        while (first := stretch.first_block + work.blocks) < stop:
            size = -(-self._batch_blocks // emulator.seats) * emulator.seats
            blocks, before = range(first, min(first + size, stop)), work.load
            stretch.begin(blocks)
            emulator.settings |= self._stamps.settings
            for pieces in emulator.run(blocks):
                stretch.add(pieces)
                emulator.settings |= self._stamps.settings
                if stretch.is_overfull and not self._is_small(self.work, work):
                    stretch.thin(self._span, self._room * THINNED_LOAD)
            work.blocks += len(blocks)
            if not self._is_small(self.work, work):
                stretch.thin(self._span, self._room * THINNED_LOAD)
            stretch.end()
            fitting = _BATCH_INSTRUCTIONS * len(blocks) / (work.load - before)
            self._batch_blocks = int(min(max(fitting, emulator.width), 64 * self._batch_blocks))

    def _merge_kinds(self) -> None:
        """A later stretch stands for an earlier one, so that the grid's last always stays."""
        while len(self.kinds) > 1:
            pairs = itertools.combinations(self.kinds, 2)
            distances = [(a.work.distance(b.work), a, b) for a, b in pairs]
            is_crowded = len(self.kinds) > max(self._effort * _MOST_KINDS, 2)
            distance, earlier, later = min(
                distances, key=lambda x: x[0] * (x[1].stands_for if is_crowded else 1)
            )
            if distance > _ALIKE / self._effort and not is_crowded:
                return
            self._merge(earlier, later)
            self.kinds.remove(earlier)

    def _merge(self, stretch: Stretch, kind: Stretch) -> float:
        """Returns their distance."""
        distance = stretch.work.distance(kind.work)
        kind.stands_for += stretch.stands_for
        kind.mismatch += stretch.mismatch + distance * stretch.stands_for
        return distance

"""Launches that do what an earlier one did."""

from collections import defaultdict
from dataclasses import dataclass, field

from diffperf.capture.emulator.program import Program
from diffperf.capture.timing.stretch import Work

_ALIKE = 0.01
_MOST_COMPARED = 64  # of a kernel's latest kinds of launch
# A quick run skips a launch only after so many executions of its kernel, or so much load.
_QUICK_LAUNCHES, _QUICK_LOAD = 64, 40e6
_LONG_LOAD, _MOST_LENGTHS = 2e6, 32
_FLAG_BYTES = 4096


@dataclass
class _Streak:
    """Of executions that were all like one stored launch."""

    number: int
    length: int = 0  # with those that were skipped
    skips_left: int = 0


@dataclass
class _History:
    kinds: list[tuple[Work, int]] = field(default_factory=list)
    streak: _Streak = field(default_factory=lambda: _Streak(-1))
    by_arguments: dict[int, _Streak] = field(default_factory=dict)
    launches: int = 0
    load: float = 0
    flags_read: int = 0


class Repeats:
    """Stored launches are known by their numbers."""

    def __init__(self) -> None:
        self._histories: dict[tuple, _History] = defaultdict(_History)
        self._flags_read = 0

    def _history(self, program: Program) -> _History:
        sizes = program.grid, program.block, program.shared_bytes, program.cluster
        return self._histories[program.code, sizes, program.host_buffers]

    def note_read(self, size_bytes: int) -> None:
        """A host that reads a few bytes between launches may be deciding whether to go on."""
        self._flags_read += size_bytes <= _FLAG_BYTES

    def skipped(self, program: Program, effort: float) -> int | None:
        """The launch that this one can be taken for without being executed."""
        history = self._history(program)
        is_watched, history.flags_read = history.flags_read != self._flags_read, self._flags_read
        is_cheap = history.launches < _QUICK_LAUNCHES and history.load < effort * _QUICK_LOAD
        streak = history.by_arguments.get(_arguments(program), history.streak)
        if is_watched or is_cheap or not streak.skips_left:
            return None
        streak.skips_left, streak.length = streak.skips_left - 1, streak.length + 1
        return streak.number

    def like(self, program: Program, work: Work, effort: float) -> int | None:
        kinds = self._history(program).kinds[-_MOST_COMPARED:]
        most = _ALIKE / effort**0.5
        return next((n for other, n in reversed(kinds) if work.difference(other) < most), None)

    def add(self, program: Program, work: Work, number: int, is_new: bool, effort: float) -> None:
        history, arguments = self._history(program), _arguments(program)
        history.kinds += [(work, number)] * is_new
        history.launches, history.load = history.launches + 1, history.load + work.load
        own = history.by_arguments.setdefault(arguments, _Streak(number))
        # It is executed ever more seldom: more so if it is long, and less if its arguments change.
        length = min(max(work.load / (effort * _LONG_LOAD), 1), _MOST_LENGTHS)
        for streak, boldness in (own, 3 * length), (history.streak, 0.25 * length**0.5):
            streak.length = 1 + streak.length * (streak.number == number)
            streak.number, streak.skips_left = number, int(boldness * (streak.length - 1))


def _arguments(program: Program) -> int:
    return hash(program.constants.tobytes())

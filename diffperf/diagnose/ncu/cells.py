"""A metric's text and unit, as a number."""

import re
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from diffperf.support.errors import InputError
from diffperf.support.numbers import COMMA, POINT, readings

_MISSING = re.compile(r"(\(!\) *)?(|n/a|-?nan|-?inf|no data|-|<null>)", re.IGNORECASE)
# Nsight Compute prints some columns with C's %f, whatever the locale of the others.
_SIX_DECIMALS = re.compile(r"-?[0-9]+\.[0-9]{6}")
_SECONDS = {"n": 1e-9, "u": 1e-6, "\u00b5": 1e-6, "\u03bc": 1e-6, "m": 1e-3, "": 1.0}
_MULTIPLES = {"": 1.0, "k": 1e3, "m": 1e6, "g": 1e9, "t": 1e12}
_TIMES = {prefix + s: scale for prefix, scale in _SECONDS.items() for s in ("s", "second")}
_RATES = {f"{prefix}hz": scale for prefix, scale in _MULTIPLES.items()} | {
    f"cycle/{unit}": 1 / scale for unit, scale in _TIMES.items()
}
_BYTES = {f"{prefix}byte": scale for prefix, scale in _MULTIPLES.items()}
_BYTES |= {f"{size}/{s}": scale for size, scale in _BYTES.items() for s in ("s", "second")}
_UNITS = {"duration": _TIMES, "clock": _RATES, "cycles": {"": 1.0, "cycle": 1.0, "cycles": 1.0}}
_COUNTS = re.compile(r"(?i).*(\.(sum|max|min)|_size|pcsamp\w+)\)?|(elapsed )?cycles|grid size")


class Cell(NamedTuple):
    line: int
    heading: str
    unit: str
    text: str

    def fault(self, path: Path, message: str) -> InputError:
        return InputError(f"{path}:{self.line}: {self.heading} is {self.text[:40]!r}, {message}")

    @property
    def parts(self) -> list[str]:
        """The total before any instances in brackets. Old releases list only the instances."""
        parts = map(str.strip, self.text.removeprefix("(!)").partition("(")[0].split(";"))
        return [part for part in parts if not _MISSING.fullmatch(part)]

    @property
    def is_whole(self) -> bool:
        """Whether the metric counts things, so that it cannot have three decimals."""
        unit = self.unit.lower()
        scaled = unit in _TIMES or _BYTES.get(unit, 1) > 1
        return _TIMES.get(unit) == 1e-9 or (not scaled and bool(_COUNTS.fullmatch(self.heading)))


@lru_cache(maxsize=1 << 16)
def _readings(text: str) -> dict[str, float]:
    """The value under each decimal mark with which `text` is a number."""
    found = readings(text, typed=False)
    if _SIX_DECIMALS.fullmatch(found.get(POINT, "")) and COMMA not in text:
        found[COMMA] = found[POINT]
    return {mark: float(number) for mark, number in found.items()}


def decimal_mark(path: Path, cells: Iterable[Cell]) -> str:
    """The one mark with which every cell is a number. No cell may depend on a guess."""
    proofs: dict[str, Cell] = {}
    doubtful: tuple[Cell, list[float]] | None = None
    for cell in cells:
        for part in cell.parts:
            values = _readings(part)
            if not values:
                raise cell.fault(path, "which is not a number")
            if len(values) == 1:
                proofs.setdefault(next(iter(values)), cell)
            elif values[POINT] != values[COMMA]:
                if cell.is_whole:
                    proofs.setdefault(POINT if COMMA in part else COMMA, cell)
                doubtful = doubtful or (cell, sorted(values.values()))
    remedy = "Export it again with LC_ALL=C and --print-units base."
    if len(proofs) > 1:
        first, second = sorted(proofs.values())
        raise second.fault(
            path,
            f"but line {first.line} has {first.text[:40]!r} for {first.heading}: the file mixes"
            f" decimal points and commas. {remedy}",
        )
    if doubtful and not proofs:
        cell, (low, high) = doubtful
        raise cell.fault(path, f"which could be {low:g} or {high:g}. {remedy}")
    return next(iter(proofs), POINT)


def value(path: Path, key: str, cell: Cell, mark: str) -> float:
    """In seconds, hertz or bytes."""
    number = sum(_readings(part)[mark] for part in cell.parts)
    unit = cell.unit.lower()
    if key not in _UNITS:
        # A difference of counters from two replays of the kernel can fall below zero.
        return max(number, 0.0) * _BYTES.get(unit, _RATES.get(unit, 1.0))
    if unit not in _UNITS[key]:
        raise cell.fault(path, f"in the unknown unit {cell.unit!r}" if unit else "with no unit")
    if number <= 0:
        raise cell.fault(path, "but must be positive")
    return number * _UNITS[key][unit]


def instances(cell: Cell, mark: str) -> dict[str, float]:
    """The named counts in `9 (IMAD: 5; S2R: 4)`; none unless all can be read."""
    items = [item.partition(":") for item in cell.text.partition("(")[2].rstrip(")").split(";")]
    counts = {name.strip(): _readings(count.strip()).get(mark, -1.0) for name, _, count in items}
    return counts if min(counts.values()) >= 0 else {}

"""A plain figure as data. The page draws it by itself, since Matplotlib takes longer than a run."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from diffperf.report.page.charts.palette import INK, MUTED

_MOST_TICKS = 9
Marker = Literal["o", "s", "^"]


class Box(NamedTuple):
    left: float
    middle: float
    width: float
    height: float
    colour: str
    series: str = ""  # in the legend
    tip: str = ""
    is_outlined: bool = False


class Steps(NamedTuple):
    """An area from `floor` to `tops`, behind the areas before it."""

    edges: Sequence[float]
    tops: Sequence[float]
    colour: str
    series: str = ""
    floor: float = 0


class Line(NamedTuple):
    xs: Sequence[float]
    ys: Sequence[float]
    colour: str
    width_points: float = 1
    series: str = ""
    marker: Marker | None = None  # at each point, in place of the line


class Label(NamedTuple):
    x: float
    y: float
    text: str
    colour: str = INK
    align: Literal["left", "center", "right"] = "center"
    nudge_points: tuple[float, float] = (0, 0)  # right and up


Mark = Box | Steps | Line | Label


class Scale(NamedTuple):
    start: float
    end: float
    title: str = ""
    ticks: Mapping[float, str] = {}
    is_log: bool = False
    has_grid: bool = False
    is_named: bool = False  # its ticks are the names of rows


@dataclass
class Plot:
    height_inches: float
    x: Scale
    y: Scale
    marks: list[Mark] = field(default_factory=list)

    @property
    def legend(self) -> dict[str, Box | Steps | Line]:
        named = (each for each in self.marks if not isinstance(each, Label) and each.series)
        return {each.series: each for each in named}

    def add_rule(self, y: float, colour: str) -> None:
        self.marks.append(Line(self.x[:2], (y, y), colour, 0.7))


def rows_inches(rows: int) -> float:
    return 0.8 + 0.27 * rows


def row_plot(labels: Sequence[str], x: Scale) -> Plot:
    """With a row for each label, the first on top."""
    rows = Scale(len(labels) - 0.4, -0.6, ticks=dict(enumerate(labels)), is_named=True)
    return Plot(rows_inches(len(labels)), x._replace(has_grid=True), rows)


def change_plot(labels: Sequence[str], changes: Sequence[float], title: str) -> Plot:
    """Rows for bars that start at 0, with room for a figure at their ends."""
    low, high = min(0, *changes), max(0, *changes)
    room = 0.1 * (high - low) or 1
    plot = row_plot(labels, numbers(low - room, high + room, title))
    plot.marks.append(Line((0, 0), plot.y[:2], MUTED, 0.8))
    return plot


def at_end(end: float, row: float, text: str) -> Label:
    """Beside a bar that starts at 0."""
    return Label(end, row, text, MUTED, "right" if end < 0 else "left", (-4 if end < 0 else 4, 0))


def numbers(start: float, end: float, title: str) -> Scale:
    rough = (end - start) / _MOST_TICKS
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(each * power for each in (1, 2, 5, 10) if each * power >= rough)
    places = (n * step for n in range(math.ceil(start / step), math.floor(end / step) + 1))
    return Scale(start, end, title, {x: tick_label(x, max(-start, end)) for x in places})


def shares(end: float, title: str) -> Scale:
    return Scale(0, end, title, {n / 5: f"{n / 5:.0%}" for n in range(6)})


def logarithms(start: float, end: float, title: str) -> Scale:
    powers = range(math.floor(math.log10(start)), math.ceil(math.log10(end)))
    places = (step * 10.0**power for power in powers for step in log_steps(start, end))
    ticks = {x: tick_label(x, x) for x in places if start <= x <= end}
    return Scale(start, end, title, ticks, is_log=True, has_grid=True)


def log_steps(start: float, end: float) -> tuple[int, ...]:
    """The ticks within a power of ten."""
    return (1,) if end > 300 * start else (1, 2, 5) if end > 6 * start else tuple(range(1, 10))


def tick_label(value: float, largest: float) -> str:
    for size, prefix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if value and largest >= max(size, 1e4):
            return f"{value / size:,.6g}{prefix}"
    return f"{value:z,.6g}"

"""Figures of stall stacks: as bars, and along time."""

from collections.abc import Sequence

import numpy as np

from diffperf.report.page.charts.palette import COLOURS, ink_on
from diffperf.report.page.charts.plot import (
    Box,
    Label,
    Line,
    Plot,
    Steps,
    at_end,
    numbers,
    row_plot,
    shares,
)
from diffperf.report.page.content import Record
from diffperf.report.page.wording import amount
from diffperf.report.terminal.plain import shortened
from diffperf.results.meanings import MEANINGS
from diffperf.results.stack import PARTS
from diffperf.support.array_types import Float

_MOST_STEPS = 200
_MOST_MARKED_KERNELS = 40
_CHARACTERS_ACROSS = 135  # that fit a full figure's axes


def stack_bars(
    labels: Sequence[str], stacks: Sequence[Record], unit: str, as_shares: bool = False
) -> Plot:
    """A bar for each stack, with its total at the end. A part may be absent or None."""
    sizes = np.array([[stack.get(part) or 0.0 for part in COLOURS] for stack in stacks])
    totals = sizes.sum(axis=1)
    fractions = sizes / np.where(totals > 0, totals, 1)[:, None]
    widths = fractions if as_shares else sizes
    ends, lefts = widths.sum(axis=1), widths.cumsum(axis=1) - widths
    longest = ends.max() or 1.0
    scale = shares(1.1, f"share of {unit}") if as_shares else numbers(0, 1.1 * longest, unit)
    plot = row_plot(labels, scale)
    for place, (part, colour) in enumerate(COLOURS.items()):
        for row in np.flatnonzero(widths[:, place]).tolist():
            size, share, left, width = (x[row, place] for x in (sizes, fractions, lefts, widths))
            tip = f"{part}: {amount(size)}, {share:.1%} ({MEANINGS[part]})"
            plot.marks.append(Box(left, row, width, 0.72, colour, part, tip))
            if width > 0.05 * longest:
                plot.marks.append(Label(left + width / 2, row, f"{share:.0%}", ink_on(colour)))
    plot.marks += map(at_end, ends, range(len(ends)), map(amount, totals))
    return plot


def stretches(kernels: Sequence[Record]) -> list[dict[str, float]]:
    """Each kernel's stretches, on the clock of the whole trace."""
    rows, start = [], 0.0
    for number, kernel in enumerate(kernels, 1):
        whole = {"cycles": [kernel["cycles"]], "stack": {p: [kernel["stack"][p]] for p in PARTS}}
        over_time: Record = kernel.get("over_time") or whole
        ends = over_time["cycles"]
        parts = zip(*(over_time["stack"][part] for part in PARTS), strict=True)
        for begin, end, cycles in zip([0.0, *ends[:-1]], ends, parts, strict=True):
            span = {"number": number, "start_cycles": start + begin, "end_cycles": start + end}
            rows.append(span | dict(zip(PARTS, cycles, strict=True)))
        start += kernel["cycles"]
    return rows


def stalls_over_time(rows: Sequence[Record], kernels: Sequence[Record]) -> Plot:
    edges = np.array([0.0, *(row["end_cycles"] for row in rows)])
    cycles = np.array([[row[part] for row in rows] for part in PARTS], float)
    edges, cycles = resampled(edges, cycles)
    fractions = cycles / np.maximum(cycles.sum(axis=0), 1e-30)
    time = numbers(0, edges[-1] or 1, "cycles from the start of the trace")
    plot = Plot(3.0, time, shares(1, "share of cycles"))
    # Each area reaches the axis and lies behind the one before, so no seam shows between them.
    for part, own, tops in zip(PARTS, fractions, fractions.cumsum(axis=0), strict=True):
        if own.any():
            plot.marks.append(Steps(edges.tolist(), tops.tolist(), COLOURS[part], part))
    end = 0.0
    for kernel in kernels:
        end += kernel["cycles"]
        if len(kernels) <= _MOST_MARKED_KERNELS:
            plot.marks.append(Line((end, end), (0, 1), "white", 1.2))
        if (room := int(_CHARACTERS_ACROSS * kernel["cycles"] / (edges[-1] or 1))) >= 9:
            name, middle = shortened(kernel["name"], min(room - 2, 60)), end - kernel["cycles"] / 2
            plot.marks.append(Label(middle, 1, name, nudge_points=(0, 7)))
    return plot


def resampled(
    edges: Float[np.ndarray, " steps+1"], amounts: Float[np.ndarray, "series steps"]
) -> tuple[Float[np.ndarray, " fewer+1"], Float[np.ndarray, "series fewer"]]:
    """No more steps than can be seen, with each series' sum kept."""
    if len(edges) <= _MOST_STEPS + 1:
        return edges, amounts
    even = np.linspace(edges[0], edges[-1], _MOST_STEPS + 1)
    sums = [np.interp(even, edges, np.append(0, series.cumsum())) for series in amounts]
    return even, np.diff(sums, axis=1)

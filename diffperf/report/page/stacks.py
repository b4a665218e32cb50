"""Figures of stall stacks: as bars, and along time."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from diffperf.report.page import style
from diffperf.report.page.content import Record
from diffperf.report.page.wording import amount
from diffperf.report.terminal.plain import shortened
from diffperf.results.meanings import MEANINGS
from diffperf.results.stack import PARTS

_MOST_STEPS = 200
_MOST_MARKED_KERNELS = 40
_CHARACTERS_ACROSS = 135  # that fit a full figure's axes


def stack_bars(
    labels: Sequence[str], stacks: Sequence[Record], unit: str, as_shares: bool = False
) -> Figure:
    """A bar for each stack, with its total at the end. A part may be absent or None."""
    figure, axes = style.row_axes(labels)
    sizes = np.array([[stack.get(part) or 0.0 for part in style.COLOURS] for stack in stacks])
    totals = sizes.sum(axis=1)
    shares = sizes / np.where(totals > 0, totals, 1)[:, None]
    widths = shares if as_shares else sizes
    longest = widths.sum(axis=1).max() or 1.0
    lefts = widths.cumsum(axis=1) - widths
    for place, (part, colour) in enumerate(style.COLOURS.items()):
        if (rows := np.flatnonzero(widths[:, place])).size:
            bars = axes.barh(
                rows, widths[rows, place], 0.72, lefts[rows, place], color=colour, label=part
            )
            for row, bar in zip(rows.tolist(), bars, strict=True):
                figures = f"{amount(sizes[row, place])}, {shares[row, place]:.1%}"
                style.add_tooltip(bar, f"{part}: {figures} ({MEANINGS[part]})")
    for row, place in np.argwhere(widths > 0.05 * longest).tolist():
        middle = lefts[row, place] + widths[row, place] / 2
        colour = list(style.COLOURS.values())[place]
        write_on(axes, middle, row, f"{shares[row, place]:.0%}", colour)
    for row, (end, total) in enumerate(zip(widths.sum(axis=1), totals, strict=True)):
        axes.text(end + 0.008 * longest, row, amount(total), va="center", color=style.MUTED, size=8)
    axes.set(xlim=(0, 1.1 * longest), xlabel=f"share of {unit}" if as_shares else unit)
    if as_shares:
        axes.set_xticks(np.linspace(0, 1, 6))
        axes.xaxis.set_major_formatter(PercentFormatter(1))
    style.legend_on_top(figure)
    return figure


def write_on(axes: Axes, x: float, y: float, text: str, ground: str | Sequence[float]) -> None:
    is_dark = np.dot(to_rgb(ground), (0.3, 0.59, 0.11)) < 0.56  # type: ignore[arg-type]
    colour = "white" if is_dark else style.INK
    axes.text(x, y, text, ha="center", va="center", size=8, color=colour, in_layout=False)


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


def stalls_over_time(rows: Sequence[Record], kernels: Sequence[Record]) -> Figure:
    edges = np.array([0.0, *(row["end_cycles"] for row in rows)])
    cycles = np.array([[row[part] for row in rows] for part in PARTS], float)
    edges, cycles = resampled(edges, cycles)
    shares = cycles / np.maximum(cycles.sum(axis=0), 1e-30)
    figure, axes = style.new_axes(style.FULL_INCHES, 3.0)
    # Each area reaches the axis and lies behind the one before, so no seam shows between them.
    for depth, (part, top) in enumerate(zip(PARTS, shares.cumsum(axis=0), strict=True)):
        if shares[depth].any():
            axes.stairs(top, edges, fill=True, color=style.COLOURS[part], label=part, zorder=-depth)
    axes.set(xlim=(0, edges[-1] or 1), xlabel="cycles from the start of the trace")
    axes.set(ylim=(0, 1), ylabel="share of cycles")
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    style.plain_numbers(axes.xaxis)
    style.legend_on_top(figure)
    end = 0.0
    for kernel in kernels:
        end += kernel["cycles"]
        if len(kernels) <= _MOST_MARKED_KERNELS:
            axes.axvline(end, color="white", linewidth=1.2)
        if (room := int(_CHARACTERS_ACROSS * kernel["cycles"] / (edges[-1] or 1))) >= 9:
            name, middle = shortened(kernel["name"], min(room - 2, 60)), end - kernel["cycles"] / 2
            axes.text(middle, 1.02, name, ha="center", va="bottom", size=8)
    return figure


def resampled(
    edges: Float[np.ndarray, " steps+1"], amounts: Float[np.ndarray, "series steps"]
) -> tuple[Float[np.ndarray, " fewer+1"], Float[np.ndarray, "series fewer"]]:
    """No more steps than can be seen, with each series' sum kept."""
    if len(edges) <= _MOST_STEPS + 1:
        return edges, amounts
    even = np.linspace(edges[0], edges[-1], _MOST_STEPS + 1)
    sums = [np.interp(even, edges, np.append(0, series.cumsum())) for series in amounts]
    return even, np.diff(sums, axis=1)

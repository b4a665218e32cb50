"""The page of a sweep."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure

from diffperf.report.page.charts import palette, style
from diffperf.report.page.content import Chart, Column, Page, Record, Section, Table
from diffperf.report.page.sections.stacks import stack_bars
from diffperf.report.page.sweep.rows import read_designs, read_front
from diffperf.report.page.sweep.workloads import workload_charts
from diffperf.report.page.wording import (
    duration,
    gpu_notes,
    gpu_summary,
    gpu_table,
    sample_notes,
    workload_name,
)
from diffperf.report.terminal.plain import anchoring, counted, printable, setting, shortened
from diffperf.results.stack import PARTS

_MOST_DOTS = 1000
_MOST_STACKS = 24
_MOST_PANELS = 12
_MOST_LEVELS = 12
_MOST_FIELD_COLUMNS = 16


@style.styled()
def page(result: Record, folder: Path) -> Page:
    front = read_front(folder, result)
    fields = [key for key in front.columns if key in result["base"]]
    (designs, by_trace), count = read_designs(folder, result, fields), result["designs"]
    base = result.get("baseline")
    is_scaled, best = result["model"] == "scaler", result["fastest"][0]
    model = "scaler" if is_scaled else "simulator"
    rechecked = [
        row | {"error": row["time_us"] / row["simulated_time_us"] - 1}
        for row in result["rechecked"]
    ]
    sample = f"A random {len(designs):,} of the {count:,} designs. " * (len(designs) < count)
    columns = [
        Column("design", "Design"),
        Column("area_mm2", "Area, mm²", ",.1f"),
        Column("time_us", f"{model.title()}, µs", "amount"),
        *[Column("simulated_time_us", "Simulator, µs", "amount")] * is_scaled,
        Column("error", "Error", "+.1%"),
        *[Column("expected_error", "Expected error", ".1%")] * is_scaled,
        Column("power_watts", "Power, W", ",.0f"),
        *(Column(key, key, "setting") for key in fields[:_MOST_FIELD_COLUMNS]),
    ]
    return Page(
        title=workload_name(result["weights"]),
        subtitle=f"{counted(count, 'design')} timed by the {model}."
        f" They are from {gpu_summary(result, result['base'])}",
        headline=f"The fastest design is {best['design']}: {duration(best['time_us'])} on"
        f" {best['area_mm2']:,.1f} mm².{_gain(result)}{_checked(result, rechecked)}",
        stats={
            "Designs": f"{count:,}",
            "On the front": f"{len(front):,}",
            "Fastest": duration(best["time_us"]),
            "Smallest": f"{front['area_mm2'].min():,.1f} mm²",
            "Left out as impossible": f"{result['left_out']:,}",
        },
        notes=gpu_notes(result) + sample_notes(result),
        sections=[
            Section(
                "Pareto front",
                [
                    Chart("pareto", "", _pareto(designs, front, rechecked, base), sample),
                    Table(
                        "rechecked", "Rechecked in the simulator", columns, rechecked, most_rows=200
                    ),
                    Table(
                        "front",
                        "The front, smallest first",
                        columns,
                        _records(front),
                        most_rows=300,
                    ),
                ],
                "No other design is both as small and as fast as one on the front.",
            ),
            Section(
                "Fastest designs",
                [_stacks(designs, count), Table("fastest", "", columns, result["fastest"])],
            ),
            Section("Each workload", workload_charts(result, designs, by_trace)),
            Section(
                "What each field does",
                [_effects(designs, fields, sample), Table("designs", "", (), _records(designs))],
            ),
            Section("GPU", [gpu_table(result["base"], "Every field of the base")]),
        ],
    )


def _gain(result: Record) -> str:
    mean = " Times are geometric means over the workloads." * (result.get("rank") == "geomean")
    if not (base := result.get("baseline")):
        return mean
    speedup = base["time_us"] / result["fastest"][0]["time_us"]
    return f" That is {speedup:.2f} times the speed of the baseline.{mean}"


def _checked(result: Record, rechecked: Sequence[Record]) -> str:
    anchors = (
        f" {anchoring(result['anchors'], result['left_out_error'])}"
        if result.get("anchors", 0) > 1
        else ""
    )
    if not rechecked:
        unchecked = " These are the scaler's predictions, and none was simulated."
        return anchors or unchecked * (result["model"] == "scaler")
    worst = max(abs(row["error"]) for row in rechecked)
    designs = counted(len(rechecked), "simulated design")
    return f"{anchors} On {designs}, the scaler was off by up to {worst:.1%}."


def _records(frame: pd.DataFrame) -> list[dict[str, Any]]:
    return frame.astype(object).where(frame.notna(), None).to_dict("records")


def _pareto(
    designs: pd.DataFrame, front: pd.DataFrame, rechecked: Sequence[Record], base: Record | None
) -> Figure:
    figure, axes = style.new_axes(palette.FULL_INCHES, 4.2)
    areas, times = designs["area_mm2"], designs["time_us"]
    is_log = times.max() > 8 * times.min() > 0
    if len(designs) <= _MOST_DOTS or areas.nunique() < 30 or times.nunique() < 30:
        is_dense = len(designs) > _MOST_DOTS
        axes.plot(areas, times, "o", color="#aab4c0", ms=4, label="designs", rasterized=is_dense)
    else:
        greys = LinearSegmentedColormap.from_list("density", ["#e6eaef", "#56657a"])
        yscale: Any = "log" if is_log else "linear"
        cells = axes.hexbin(
            areas, times, gridsize=(90, 24), mincnt=1, cmap=greys, yscale=yscale, rasterized=True
        )
        figure.colorbar(cells, label="designs in a cell", pad=0.01, aspect=35).outline.set_visible(
            False
        )
    front = front.iloc[np.unique(np.linspace(0, len(front) - 1, _MOST_DOTS).round())]
    look = {"drawstyle": "steps-post", "marker": "o" * (len(front) <= 150), "markersize": 4}
    axes.plot("area_mm2", "time_us", data=front, color=palette.ACCENT, label="front", **look)  # type: ignore[arg-type]
    if rechecked:
        keys = "area_mm2", "time_us", "simulated_time_us"
        area, scaled, simulated = ([row[key] for row in rechecked[:200]] for key in keys)
        axes.vlines(area, scaled, simulated, color=palette.WORSE, linewidth=0.8)
        axes.plot(area, simulated, "D", color=palette.WORSE, ms=5, label="in the simulator")
    if base:
        axes.plot(
            base["area_mm2"], base["time_us"], "*", color=palette.INK, ms=12, label="baseline"
        )
    axes.set(xlabel="area, mm²", ylabel="time, µs", yscale="log" if is_log else "linear")
    axes.grid()
    style.plain_numbers(axes.yaxis)
    style.legend_on_top(figure)
    return figure


def _stacks(designs: pd.DataFrame, count: int) -> Chart | None:
    if len(designs) < count:  # the fastest of a sample are not the fastest
        return None
    shown = designs.nsmallest(_MOST_STACKS if count <= _MOST_STACKS else 10, "time_us")
    labels = [shortened(name, 60) for name in shown["design"]]
    return Chart("stacks", "", stack_bars(labels, _records(shown[list(PARTS)]), "time, µs"))


def _effects(designs: pd.DataFrame, fields: Sequence[str], sample: str) -> Chart | None:
    spreads = {key: _spread(designs, key) for key in fields if designs[key].nunique() > 1}
    if not spreads or len(designs) < 3:
        return None
    shown = sorted(spreads, key=lambda key: -np.ptp(spreads[key][0.5]))[:_MOST_PANELS]
    across = min(len(shown), 4)
    down = math.ceil(len(shown) / across)
    figure = Figure((palette.FULL_INCHES, 0.5 + 1.7 * down), layout="constrained")
    for place, key in enumerate(shown):
        first = figure.axes[0] if place else None
        axes = figure.add_subplot(down, across, place + 1, sharey=first)
        _draw_spread(axes, spreads[key])
        axes.set(xlabel=key, ylabel="time, µs" * (place % across == 0))
        axes.tick_params(labelleft=place % across == 0)
    caption = (
        f"{sample}The median time of the designs at each value, and the middle 80% of them;"
        " the field that moves the median most comes first. Other fields vary too."
    )
    return Chart("fields", "", figure, caption)


def _spread(designs: pd.DataFrame, key: str) -> pd.DataFrame:
    """Quantiles of time at each value of a field, or in each of some equally full ranges."""
    levels = designs[key]
    if levels.dtype == float and levels.nunique() > _MOST_LEVELS:
        ranges = pd.qcut(levels, np.clip(len(designs) // 8, 2, _MOST_LEVELS), duplicates="drop")
        levels = levels.groupby(ranges, observed=True).transform("median")
    return designs["time_us"].groupby(levels).quantile([0.1, 0.5, 0.9]).unstack()


def _draw_spread(axes: Axes, spread: pd.DataFrame) -> None:
    if spread.index.dtype == float:
        axes.fill_between(
            spread.index, spread[0.1], spread[0.9], color=palette.ACCENT, alpha=0.15, lw=0
        )
        axes.plot(spread.index, spread[0.5], "o-", color=palette.ACCENT, ms=3)
        axes.locator_params(nbins=4)
        style.plain_numbers(axes.xaxis)
    else:
        spread = spread[:_MOST_LEVELS]
        places = range(len(spread))
        axes.vlines(places, spread[0.1], spread[0.9], color=palette.ACCENT, alpha=0.15, linewidth=9)
        axes.plot(places, spread[0.5], "o", color=palette.ACCENT, ms=4)
        axes.set_xticks(places, [printable(setting(value))[:12] for value in spread.index])
        axes.set_xlim(-0.5, len(spread) - 0.5)
    axes.grid(axis="y")
    style.plain_numbers(axes.yaxis)

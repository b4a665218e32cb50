"""The figures of a sweep that keep its workloads apart."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from diffperf.report.page.charts import palette, style
from diffperf.report.page.content import Chart, Record
from diffperf.report.page.sections.stacks import stack_bars
from diffperf.report.terminal.plain import shortened
from diffperf.results.stack import PARTS

_MOST_WORKLOADS, _MOST_BARS = 64, 24


def workload_charts(
    result: Record, designs: pd.DataFrame, by_trace: Sequence[pd.DataFrame]
) -> list[Chart]:
    if len(by_trace) < 2:
        return []
    names = [shortened(name, 30) for name in result["weights"]][:_MOST_WORKLOADS]
    order, shown = np.argsort(designs["time_us"].to_numpy(), kind="stable"), by_trace[: len(names)]
    fastest = "fastest overall" if len(designs) == result["designs"] else "fastest of the sample"
    base_us = (result.get("baseline") or {}).get("traces_us")
    return [
        _speedups(names, shown, base_us, order[0], fastest),
        _stacks(names, shown, order[: max(_MOST_BARS // len(names), 1)][:4].tolist()),
    ]


def _speedups(
    names: Sequence[str],
    by_trace: Sequence[pd.DataFrame],
    base_us: Sequence[float] | None,
    best: int,
    label: str,
) -> Chart:
    times_us = np.array([each["time_us"] for each in by_trace])
    speedups = np.array(base_us or np.median(times_us, axis=1))[: len(names), None] / times_us
    low, first, middle, last, high = np.quantile(speedups, [0, 0.1, 0.5, 0.9, 1], axis=1)
    (figure, axes), rows = style.row_axes(names), range(len(names))
    axes.hlines(rows, low, high, color=palette.FAINT, linewidth=1.5, label="all designs")
    axes.hlines(rows, first, last, color="#9db8d9", linewidth=8, label="middle 80%")
    axes.plot(middle, rows, "|", color=palette.ACCENT, ms=9, label="median")
    axes.plot(speedups[:, best], rows, "D", color=palette.BETTER, ms=5, label=label)
    axes.axvline(1, color=palette.MUTED, linewidth=0.8)
    axes.set_xlabel(f"speed-up over the {'baseline' if base_us else 'median design'}")
    style.legend_on_top(figure)
    return Chart("workloads", "", figure)


def _stacks(names: Sequence[str], by_trace: Sequence[pd.DataFrame], best: Sequence[int]) -> Chart:
    rows = [
        (name, each.iloc[at]) for name, each in zip(names, by_trace, strict=True) for at in best
    ]
    labels = [f"{name} · {shortened(row['design'], 40)}" for name, row in rows]
    stacks = [row[list(PARTS)].to_dict() for _, row in rows]
    figure = stack_bars(labels, stacks, "time, µs", as_shares=True)
    return Chart("workload_stacks", "", figure, "Each workload on the fastest designs.")

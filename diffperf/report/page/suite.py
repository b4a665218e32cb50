"""The page of several workloads on one GPU."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from diffperf.report.page.charts import palette, style
from diffperf.report.page.content import Chart, Column, Page, Record, Section, Table
from diffperf.report.page.wording import (
    duration,
    gpu_notes,
    gpu_summary,
    gpu_table,
    sample_notes,
)
from diffperf.report.terminal.plain import counted, shortened
from diffperf.results.meanings import MEANINGS
from diffperf.results.stack import PARTS

_MOST_ACROSS, _LEAST_ACROSS = 26, 8


@style.styled()
def page(result: Record, _folder: Path) -> Page:
    workloads = result["workloads"]
    shares = np.array(
        [
            [[x[p] / each["cycles"] for p in PARTS] for x in (each["stack"], each["gsi"]["stack"])]
            for each in workloads
        ]
    )
    mean = dict(zip(PARTS, shares[:, 0].mean(axis=0), strict=True))
    worst = max((part for part in PARTS if part != "base"), key=mean.__getitem__)
    names = [*(shortened(each["name"], 24) for each in workloads), "mean"]
    figure = _side_by_side(names, np.concatenate([shares, shares.mean(axis=0, keepdims=True)]))
    return Page(
        title=f"A suite of {counted(len(workloads), 'workload')}",
        subtitle=f"Simulated on {gpu_summary(result, result['gpu'])}",
        headline=f"The average workload issues in {mean['base']:.0%} of its cycles, and loses"
        f" {mean[worst]:.0%} to {worst} ({MEANINGS[worst]}).",
        stats={
            "Workloads": f"{len(workloads):,}",
            "Time": duration(sum(each["time_us"] for each in workloads)),
            "Warp instructions": f"{sum(each['warp_instructions'] for each in workloads):,}",
        },
        notes=gpu_notes(result) + sample_notes(*workloads),
        sections=[
            Section(
                "Stacks",
                [Chart("suite", "", figure), _table(workloads)],
                "Each workload has GCStack's stack on the left, and GSI's on the right. GCStack"
                " shares a stalled cycle among all warp slots; GSI gives it to one cause.",
            ),
            Section("GPU", [gpu_table(result["gpu"], "Every field of the design")]),
        ],
    )


def _side_by_side(names: Sequence[str], shares: np.ndarray) -> Figure:
    """`shares` are by workload, method and part."""
    rows = math.ceil(len(names) / _MOST_ACROSS)
    across = max(math.ceil(len(names) / rows), _LEAST_ACROSS)
    figure = Figure((palette.FULL_INCHES, 0.3 + 3.0 * rows), layout="constrained")
    for row in range(rows):
        axes, own = figure.add_subplot(rows, 1, row + 1), slice(row * across, (row + 1) * across)
        heights = shares[own].reshape(-1, len(PARTS))
        places = (np.arange(len(names[own]))[:, None] + [-0.19, 0.19]).ravel()
        for part, height, top in zip(PARTS, heights.T, heights.cumsum(axis=1).T, strict=True):
            axes.bar(places, height, 0.35, top - height, color=palette.COLOURS[part], label=part)
        for place, method in zip(places, ("GCStack", "GSI") * len(names[own]), strict=True):
            axes.text(place, 1.02, method, rotation=90, ha="center", size=6, color=palette.MUTED)
        axes.set_xticks(
            range(len(names[own])), names[own], rotation=40, ha="right", rotation_mode="anchor"
        )
        axes.set(xlim=(-0.6, across - 0.4), ylim=(0, 1), ylabel="share of cycles")
        axes.tick_params(axis="x", length=0, labelcolor=palette.INK)
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    style.legend_on_top(figure)
    return figure


def _table(workloads: Sequence[Record]) -> Table:
    keys = ("cycles", "time_us", "warp_instructions", "energy_joules", "power_watts")
    rows = [
        {"trace": each["name"]}
        | {key: each[key] for key in keys}
        | each["stack"]
        | {f"gsi_{part}": cycles for part, cycles in each["gsi"]["stack"].items()}
        for each in workloads
    ]
    columns = (
        Column("trace", "Workload"),
        Column("cycles", "Cycles", ",.0f"),
        Column("time_us", "Time, µs", "amount"),
        Column("cycles", "Stack", "stack"),
        Column("warp_instructions", "Warp instructions", ",d"),
        Column("power_watts", "Power, W", ",.0f"),
    )
    return Table("workloads", "", columns, rows)

"""What bounds each kernel: a sentence, a roofline, and the shares of the peaks."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from diffperf.report.page import style
from diffperf.report.page.content import Chart, Column, Record, Section, Table
from diffperf.report.page.kernels import Group
from diffperf.report.terminal.plain import printable
from diffperf.results.limit import cycles_by_name, limit_of, longest_launch

_LEVELS = {"dram": ("DRAM", style.WORSE, "o"), "l2": ("L2", style.ACCENT, "s")}
_LEVELS["l1"] = "L1 and shared", style.BETTER, "^"
_MOST_KERNELS = 8
_SHOWN = (
    *("link", "dram", "l2", "l1", "shared", "memory", "launch", "issue"),
    *("int", "fp16", "fp32", "fp64", "sfu", "tensor", "compute"),
)


def limit_sentence(launches: Sequence[Record]) -> str:
    """Empty for a result that was stored without its limits."""
    if not (launch := longest_launch(launches)).get("bound_by"):
        return ""
    return printable(limit_of(launch, cycles_by_name(launch["tree"]))) + " "


def limit_section(groups: Sequence[Group], peaks: Record | None) -> Section:
    """Without `peaks` there is no roofline."""
    launches = [longest_launch(group.launches) for group in groups]
    rows = [
        {"number": number, "kernel": each["name"], "bound_by": each["bound_by"]}
        | each["rates"]
        | each["utilisation"]
        for number, each in enumerate(launches, 1)
        if each.get("bound_by")
    ]
    columns = (
        Column("number", "", "d"),
        Column("kernel", "Kernel", "kernel"),
        Column("bound_by", "Bound by"),
        Column("gflop_per_s", "GFLOP/s", ",.0f"),
        Column("dram_gb_per_s", "DRAM GB/s", ",.0f"),
        *(
            Column(key, key, ".0%")
            for key in _SHOWN
            if any(row.get(key, 0) >= 0.005 for row in rows)
        ),
    )
    computing = [row for row in rows if row.get("gflop_per_s")][:_MOST_KERNELS]
    caption = (
        "A kernel has a mark for each level, by its traffic there, and its number in the table."
    )
    return Section(
        "Limits",
        [
            Table("limits", "", columns, rows, most_rows=50),
            Chart("roofline", "", _roofline(computing, peaks), caption)
            if computing and peaks
            else None,
        ],
        "The longest launch of each kernel, and the share of each resource's peak that it reaches.",
    )


def _roofline(rows: Sequence[Record], peaks: Record) -> Figure:
    figure, axes = style.new_axes(style.FULL_INCHES, 3.8)
    units = [
        x for x in ("fp32", "fp64", "tensor") if x == "fp32" or any(row[x] > 0.01 for row in rows)
    ]
    top, speeds = max(peaks[unit] for unit in units), [row["gflop_per_s"] for row in rows]
    marks = {
        level: [(row["gflop_per_s"] / gb, row) for row in rows if (gb := row[f"{level}_gb_per_s"])]
        for level in _LEVELS
    }
    places = [x for own in marks.values() for x, _ in own] + [top / peaks[x] for x in _LEVELS]
    left, right = min(places) / 3, max(places) * 3
    for level, (label, colour, marker) in _LEVELS.items():
        ends = np.array([left, top / peaks[level]])
        axes.plot(ends, ends * peaks[level], color=colour, linewidth=1)
        points = [x for x, _ in marks[level]], [row["gflop_per_s"] for _, row in marks[level]]
        axes.plot(*points, marker, color=colour, ms=5, label=f"{label}, {peaks[level]:,.0f} GB/s")
        for x, row in marks[level]:
            place = x, row["gflop_per_s"]
            axes.annotate(str(row["number"]), place, (4, 3), textcoords="offset points", size=7)
    for unit in units:
        axes.hlines(
            peaks[unit], max(peaks[unit] / peaks["l1"], left), right, color=style.INK, linewidth=1
        )
        axes.text(
            right,
            peaks[unit],
            f"{unit}, {peaks[unit]:,.0f} GFLOP/s",
            ha="right",
            va="bottom",
            size=8,
        )
    axes.set(xscale="log", yscale="log", xlabel="FLOP for each byte", ylabel="GFLOP/s")
    axes.set(xlim=(left, right), ylim=(min(*speeds, top / 100) / 2, 2 * max(top, *speeds)))
    axes.grid()
    for axis in (axes.xaxis, axes.yaxis):
        style.plain_numbers(axis)
    style.legend_on_top(figure)
    return figure

"""What bounds each kernel: a sentence, a roofline, and the shares of the peaks."""

from collections.abc import Sequence

from diffperf.report.page.charts.palette import ACCENT, BETTER, INK, WORSE
from diffperf.report.page.charts.plot import Label, Line, Marker, Plot, logarithms
from diffperf.report.page.content import Chart, Column, Record, Section, Table
from diffperf.report.page.sections.kernels import Group
from diffperf.report.terminal.plain import printable
from diffperf.results.limit import cycles_by_name, limit_of, longest_launch

_LEVELS: dict[str, tuple[str, str, Marker]] = {
    "dram": ("DRAM", WORSE, "o"),
    "l2": ("L2", ACCENT, "s"),
    "l1": ("L1 and shared", BETTER, "^"),
}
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


def _roofline(rows: Sequence[Record], peaks: Record) -> Plot:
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
    lowest = min(*speeds, *(peaks[unit] for unit in units), top / 100) / 2
    rates = logarithms(lowest, 2 * max(top, *speeds), "GFLOP/s")
    plot = Plot(3.8, logarithms(left, right, "FLOP for each byte"), rates)
    for level, (label, colour, marker) in _LEVELS.items():
        ends = max(left, lowest / peaks[level]), top / peaks[level]
        xs, ys = [x for x, _ in marks[level]], [row["gflop_per_s"] for _, row in marks[level]]
        plot.marks.append(Line(ends, [x * peaks[level] for x in ends], colour))
        series = f"{label}, {peaks[level]:,.0f} GB/s"
        plot.marks.append(Line(xs, ys, colour, series=series, marker=marker))
        for x, row in marks[level]:
            plot.marks.append(Label(x, row["gflop_per_s"], str(row["number"]), INK, "left", (4, 5)))
    for unit in units:
        peak, text = peaks[unit], f"{unit}, {peaks[unit]:,.0f} GFLOP/s"
        plot.marks.append(Line((max(peak / peaks["l1"], left), right), (peak, peak), INK))
        plot.marks.append(Label(right, peak, text, INK, "right", (0, 6)))
    return plot

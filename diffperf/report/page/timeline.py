"""The page of a timeline."""

from collections.abc import Sequence
from itertools import cycle
from pathlib import Path

from diffperf.report.page.charts.palette import COLOURS
from diffperf.report.page.charts.plot import Box, Plot, Steps, numbers, row_plot
from diffperf.report.page.content import Chart, Column, Page, Record, Section, Table
from diffperf.report.page.sections.kernels import MOST_BARS
from diffperf.report.page.wording import duration, percent, share, size, time_unit
from diffperf.report.terminal.plain import shortened

_LANE_COLOURS = ("base", "mem_data", "mem_struct", "com_data", "sync")


def page(result: Record, _folder: Path) -> Page:
    span_us, kernels = result["span_us"], result["top_kernels"]
    busy = percent(share(result["gpu_busy_us"], span_us))
    rows = [
        {"kernel": each["name"], "launches": each["launches"], "time_us": each["time_us"]}
        | {"mean_us": share(each["time_us"], each["launches"])}
        | {"share": share(each["time_us"], span_us)}
        for each in kernels
    ]
    columns = (
        Column("kernel", "Kernel", "kernel"),
        Column("launches", "Launches", ",d"),
        Column("time_us", "Total, µs", "amount"),
        Column("mean_us", "Mean, µs", "amount"),
        Column("share", "Of the span", "share"),
    )
    return Page(
        title=result["name"],
        subtitle="A timeline of the host and the GPU",
        headline=f"The GPU has work for {busy} of {duration(span_us)}.",
        stats={
            "Span": duration(span_us),
            "GPU busy": busy,
            "Kernels": f"{result['kernels']:,}",
            "Synchronisations": f"{result['sync_calls']:,}",
            "Copied": size(result["memcpy_bytes"]),
        },
        findings=result["findings"],
        sections=[
            Section("Activity over time", _activity(result["activity"])),
            Section("Longest kernels", [_longest(rows), Table("kernels", "", columns, rows)]),
        ],
    )


def program_section(timeline: Record | None) -> Section:
    """For the page of a program that `run` has timed."""
    if not timeline:
        return Section("Timeline", [])
    columns = (
        Column("title", "Waste", "prose"),
        Column("place", "Where", "code"),
        Column("remedy", "Remedy", "prose"),
        Column("saved_us", "Saves, µs", "amount"),
    )
    busy = percent(share(timeline["gpu_busy_us"], timeline["span_us"]))
    waste = [each for each in timeline["findings"] if (each["saved_us"] or 0) > 0]
    return Section(
        "Timeline",
        [*_activity(timeline["activity"]), Table("waste", "", columns, waste)],
        f"The GPU has work for {busy} of {duration(timeline['span_us'])}. The program synchronises"
        f" {timeline['sync_calls']:,} times and copies {size(timeline['memcpy_bytes'])}. Calls,"
        " copies and kernels take modelled times, and the host's own code the time that it took.",
    )


def _activity(activity: Record) -> list[Chart | Table]:
    """A lane for each series, since they overlap."""
    edges_us, series = activity["time_us"], activity["shares"]
    if not series:
        return []
    unit_us, unit = time_unit(edges_us[-1])
    edges = [each / unit_us for each in edges_us]
    time = numbers(edges[0], max(edges[-1], edges[0] + 1e-9), f"time, {unit}")
    figure = Plot(0.6 + 0.55 * len(series), time, row_plot(list(series), time).y)
    for row, (shares, part) in enumerate(zip(series.values(), cycle(_LANE_COLOURS))):
        floor, tops = row + 0.4, [row + 0.4 - 0.8 * each for each in shares]
        figure.marks.append(Steps(edges, tops, COLOURS[part], floor=floor))
        figure.marks.append(Steps(time[:2], [row - 0.4], "#f4f6f8", floor=floor))
    rows = [
        {"start_us": start, "end_us": end} | dict(zip(series, shares, strict=True))
        for start, end, *shares in zip(edges_us[:-1], edges_us[1:], *series.values(), strict=True)
    ]
    caption = "A lane's height is the share of each moment that it fills."
    return [Chart("activity", "", figure, caption), Table("activity", "", (), rows)]


def _longest(rows: Sequence[Record]) -> Chart | None:
    if len(shown := rows[:MOST_BARS]) < 2:
        return None
    unit_us, unit = time_unit(max(row["time_us"] for row in shown))
    times = [row["time_us"] / unit_us for row in shown]
    scale = numbers(0, 1.05 * max(times) or 1, f"time of all launches, {unit}")
    figure = row_plot([shortened(row["kernel"], 56) for row in shown], scale)
    figure.marks += (Box(0, row, each, 0.66, COLOURS["base"]) for row, each in enumerate(times))
    return Chart("kernels", "", figure)

"""The page of a simulation."""

from collections.abc import Sequence
from itertools import chain
from pathlib import Path

from diffperf.report.page.charts.palette import ACCENT, lighter
from diffperf.report.page.charts.plot import Box, at_end, change_plot
from diffperf.report.page.content import Chart, Column, Page, Record, Section, Table
from diffperf.report.page.sections.hot_spots import by_cost, hot_rows, hot_table
from diffperf.report.page.sections.kernels import (
    Group,
    detail_section,
    grouped,
    kernel_stacks,
    largest_losses,
)
from diffperf.report.page.sections.limits import limit_section, limit_sentence
from diffperf.report.page.sections.source import source_section
from diffperf.report.page.sections.stacks import stack_bars, stalls_over_time, stretches
from diffperf.report.page.sections.tree import added_trees, tree_excerpt, tree_section
from diffperf.report.page.timeline import program_section
from diffperf.report.page.wording import (
    duration,
    gpu_notes,
    gpu_summary,
    gpu_table,
    percent,
    sample_notes,
    share,
)
from diffperf.results.meanings import MEANINGS
from diffperf.results.program import program_notes
from diffperf.results.stack import PARTS

_HOT = ("lines", "instructions")
_MOST_FIELDS = 12


def page(result: Record, _folder: Path) -> Page:
    launches, cycles = result["kernels"], result["cycles"]
    groups = grouped(launches)
    hot = {key: {group.name: hot_rows(group, key, cycles) for group in groups} for key in _HOT}

    def excerpts(group: Group) -> list[Table]:
        tree = tree_excerpt(added_trees([each["tree"] for each in group.launches]))
        return [tree, *(hot_table(key, hot[key][group.name], of_one_kernel=True) for key in _HOT)]

    program = result.get("program", {"status": 0, "quick": False})
    rates = result["traffic"]["hit_rates"]
    return Page(
        title=result["name"],
        subtitle=f"Simulated on {gpu_summary(result, result['gpu'])}",
        headline=limit_sentence(launches) + largest_losses(result["tree"]),
        stats={
            "Time": duration(result["time_us"]),
            "Cycles": f"{cycles:,.0f}",
            "Warp instructions": f"{result['warp_instructions']:,}",
            "Launches": f"{len(launches):,}",
            "L1 hits": percent(rates["l1"]),
            "L2 hits": percent(rates["l2"]),
            **(
                {"Power, roughly": f"{result['power_watts']:,.0f} W"}
                if "power_watts" in result
                else {}
            ),
        },
        findings=result.get("findings"),
        notes=[
            *gpu_notes(result),
            *sample_notes(result),
            *program_notes(program["status"], program["quick"]),
        ],
        sections=[
            limit_section(groups, result.get("peaks")),
            source_section(groups, result.get("sources", ()), cycles),
            Section("Stacks per kernel", [kernel_stacks(groups), _launch_table(launches, cycles)]),
            program_section(result.get("timeline")),
            _gsi_section(result),
            tree_section(result["tree"], "Every cycle of the trace, divided by cause."),
            _time_section(launches),
            Section(
                "Hot spots",
                [hot_table(k, by_cost(chain(*hot[k].values()))) for k in _HOT],
                "In cycles. A slow load is waited for, and its first consumer is stalled. An"
                " instruction's cost is the share of all cycles in which it issues, its unit is"
                " blocked, or others wait for it.",
            ),
            _sensitivity_section(result.get("sensitivities") or []),
            detail_section(groups, excerpts),
            Section("GPU", [gpu_table(result["gpu"], "Every field of the design")]),
        ],
    )


def _launch_table(launches: Sequence[Record], cycles: float) -> Table:
    rows = [
        {"number": number, "kernel": each["name"]}
        | {key: each[key] for key in ("cycles", "time_us", "warp_instructions")}
        | {"share": share(each["cycles"], cycles)}
        | each["stack"]
        | {f"gsi_{part}": value for part, value in each["gsi"]["stack"].items()}
        | {
            key: "x".join(map(str, each[key])).removesuffix("x1").removesuffix("x1")
            for key in ("grid", "block")
        }
        | {key: each["occupancy"][key] for key in ("warps_per_sm", "limited_by")}
        | {f"{level}_hit_rate": rate for level, rate in each["traffic"]["hit_rates"].items()}
        for number, each in enumerate(launches, 1)
    ]
    columns = (
        Column("number", "#", "d"),
        Column("kernel", "Kernel", "kernel"),
        Column("cycles", "Cycles", ",.0f"),
        Column("cycles", "Stack", "stack"),
        Column("grid", "Grid"),
        Column("block", "Block"),
        Column("warps_per_sm", "Warps/SM", "d"),
        Column("limited_by", "Occupancy capped by"),
        Column("l1_hit_rate", "L1 hits", ".0%"),
        Column("l2_hit_rate", "L2 hits", ".0%"),
    )
    return Table("kernels", "Every launch", columns, sorted(rows, key=lambda row: -row["cycles"]))


def _gsi_section(result: Record) -> Section:
    ours, gsi = result["stack"], result["gsi"]["stack"]
    rows = [
        {
            "part": part,
            "gcstack_cycles": ours[part],
            "gsi_cycles": gsi[part],
            "meaning": MEANINGS[part],
        }
        for part in PARTS
    ]
    columns = (
        Column("part", "Part", "node"),
        Column("gcstack_cycles", "GCStack cycles", ",.0f"),
        Column("gsi_cycles", "GSI cycles", ",.0f"),
        Column("meaning", ""),
    )
    figure = stack_bars(["GCStack", "GSI"], [ours, gsi], "cycles", as_shares=True)
    return Section(
        "GCStack and GSI",
        [Chart("gsi", "", figure), Table("stack", "", columns, rows)],
        "Two accounts of the same run. GCStack shares a stalled cycle among all warp slots, so it"
        " shows concurrent causes and low occupancy. GSI gives it to one cause, memory first.",
    )


def _time_section(launches: Sequence[Record]) -> Section:
    rows = stretches(launches)
    caption = "" if len(rows) > len(launches) else "This result has one stack for each launch."
    chart = Chart("over_time", "", stalls_over_time(rows, launches), caption)
    return Section(
        "Stalls over time", [chart, Table("over_time", "", (), rows)] if len(rows) > 1 else []
    )


def _sensitivity_section(fields: Sequence[Record]) -> Section:
    columns = (
        Column("key", "Field", "code"),
        Column("value", "Now", "setting"),
        Column("lower_percent", "Time at -10%, %", "+z.2f"),
        Column("higher_percent", "Time at +10%, %", "+z.2f"),
    )
    table = Table("sensitivities", "Every field", columns, fields, folded=True)
    moving = [each for each in fields if each["lower_percent"] or each["higher_percent"]]
    return Section(
        "Sensitivities",
        [_tornado(moving[:_MOST_FIELDS]) if moving else None, table],
        "What a tenth more or less of each hardware field is worth, as the scaler predicts.",
    )


def _tornado(fields: Sequence[Record]) -> Chart:
    changes = [(each["lower_percent"] or 0.0, each["higher_percent"] or 0.0) for each in fields]
    labels = [f"{each['key']} = {each['value']:g}" for each in fields]
    plot = change_plot(labels, list(chain(*changes)), "change in time, %")
    sides = ("lower", -0.17, lighter(ACCENT, 0.56)), ("higher", 0.17, ACCENT)
    for row, both in enumerate(changes):
        is_split = both[0] * both[1] > 0  # the two bars share a row, unless they point one way
        for change, (side, offset, colour) in zip(both, sides, strict=True):
            middle, height = row + offset * is_split, 0.34 if is_split else 0.68
            plot.marks.append(Box(0, middle, change, height, colour, f"field 10% {side}"))
            if abs(change) >= 0.05:
                plot.marks.append(at_end(change, middle, f"{change:+.1f}%"))
    return Chart("sensitivities", "", plot)

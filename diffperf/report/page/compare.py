"""The page of a comparison."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from diffperf.report.page.charts import palette
from diffperf.report.page.charts.plot import Box, at_end, change_plot
from diffperf.report.page.content import Chart, Column, Page, Record, Section, Table
from diffperf.report.page.sections.kernels import added_stacks, grouped
from diffperf.report.page.sections.stacks import stack_bars
from diffperf.report.page.wording import amount, duration, gpu_notes, sample_notes
from diffperf.report.terminal.plain import counted
from diffperf.results.gpu_label import GpuLabel
from diffperf.results.meanings import MEANINGS

_MOST_PAIRS = 8
_MOST_CAUSES = 10
_CHANGE = (
    Column("a", "A", "amount"),
    Column("b", "B", "amount"),
    Column("change", "Change", "change"),
    Column("change_pct", "%", "+z,.1f"),
)


def page(result: Record, _folder: Path) -> Page:
    total, a, b = result["total"], result["a"], result["b"]
    parts = [
        {"part": part, **change, "meaning": MEANINGS[part]}
        for part, change in total["stack"].items()
        if change["a"] or change["b"]
    ]
    causes = [
        {"cause": path, **change} for path, change in result["causes"].items() if change["change"]
    ]
    causes.sort(key=lambda row: -abs(row["change"]))
    unmatched = [
        {"side": side.upper(), "kernel": each["name"], **each}
        for side in "ab"
        for each in result[f"only_{side}"]
    ]
    fields = [{"field": key, **both} for key, both in (result["gpu"] or {}).items()]
    stacks = [_side(total, side) for side in "ab"]
    return Page(
        title=f"{Path(a['name']).name or a['name']} → {Path(b['name']).name or b['name']}",
        subtitle=f"A is {_described(a)}. B is {_described(b)}.",
        headline=_headline(total, parts),
        stats={
            "A": duration(total["time_us"]["a"]),
            "B": duration(total["time_us"]["b"]),
            "Change in time": _signed(total["time_us"]["change_pct"]),
            "Change in cycles": _signed(total["cycles"]["change_pct"]),
            "Kernels matched": f"{len(result['kernels']):,}",
            "GPU fields that differ": "n/a" if result["gpu"] is None else f"{len(fields)}",
        },
        notes=_notes(result),
        sections=[
            Section(
                "Components",
                [
                    Chart("stacks", "", stack_bars(["A", "B"], stacks, "cycles"))
                    if parts
                    else None,
                    Table(
                        "components",
                        "",
                        (Column("part", "Cycles", "node"), *_CHANGE, Column("meaning", "")),
                        parts,
                    ),
                    _causes(causes),
                    Table(
                        "causes",
                        "Every cause that changed",
                        (Column("cause", "Cycles", "code"), *_CHANGE),
                        causes,
                        folded=True,
                    ),
                ],
            ),
            Section("Kernels", [_pairs(result["kernels"]), _kernel_table(result["kernels"])]),
            Section("Unmatched kernels", [_unmatched_table(unmatched)]),
            Section("GPU fields that differ", [_field_table(fields)]),
        ],
    )


def _described(side: Record) -> str:
    source = "simulated" if side["verb"] == "simulate" else "hardware counters"
    gpu = f" on {label}" if (label := GpuLabel.stored_in(side)) else ""
    return f"{side['name']} ({source}, {counted(side['kernels'], 'kernel')}){gpu}"


def _signed(change_pct: float | None) -> str:
    return "n/a" if change_pct is None else f"{change_pct:+z,.1f}%"


def _side(difference: Record, side: str) -> dict[str, Any]:
    return {part: change[side] for part, change in difference["stack"].items()}


def _headline(total: Record, parts: Sequence[Record]) -> str:
    key = "time_us" if total["time_us"]["change_pct"] is not None else "cycles"
    if (change_pct := total[key]["change_pct"]) is None:
        return "The two results have neither times nor cycles in common."
    text = f"B takes {abs(change_pct):,.1f}% {'more' if change_pct > 0 else 'less'} time than A."
    text = text if change_pct else "B takes the same time as A."
    if moved := [row for row in parts if row["change"] and row["part"] != "unexplained"]:
        most = max(moved, key=lambda row: abs(row["change"]))
        text += (
            f" The largest change is in {most['part']} ({most['meaning']}):"
            f" {amount(abs(most['change']))} cycles {'more' if most['change'] > 0 else 'fewer'}."
        )
    return text


def _notes(result: Record) -> list[str]:
    notes = sample_notes(result["a"], result["b"])
    if unmatched := len(result["only_a"]) + len(result["only_b"]):
        note = f"The totals include {counted(unmatched, 'kernel')} that only one result has."
        if result["matched"]:
            change = _signed(result["matched"]["time_us"]["change_pct"])
            note += f" The time of the matched kernels changes by {change}."
        notes.append(note)
    for side in "ab":
        notes += [f"{side.upper()}: {note}" for note in gpu_notes(result[side])]
        if result["total"]["stack"]["unexplained"][side]:
            notes.append(f"{side.upper()} lacks counters, so its parts are incomplete.")
    if result["a"]["verb"] != result["b"]["verb"]:
        notes.append(
            "Hardware counters and the simulator do not divide stalls in quite the same way."
        )
    return notes


def _causes(causes: Sequence[Record]) -> Chart | None:
    if not (shown := causes[:_MOST_CAUSES]):
        return None
    labels = [row["cause"].removeprefix("stalled/") for row in shown]
    changes = [row["change"] for row in shown]
    figure = change_plot(labels, changes, "change in cycles, from A to B")
    for row, change in enumerate(changes):
        colour = palette.WORSE if change > 0 else palette.BETTER
        figure.marks.append(Box(0, row, change, 0.66, colour))
        figure.marks.append(at_end(change, row, "+" * (change > 0) + amount(change)))
    return Chart("causes", "Causes that changed most", figure)


def _pairs(kernels: Sequence[Record]) -> Chart | None:
    """The stacks of the kernels whose cycles changed most."""
    moves = [{**each, "cycles": each["cycles"]["change"]} for each in kernels]
    shown = sorted(grouped(moves), key=lambda group: -abs(group.cycles))[:_MOST_PAIRS]
    stacks = [
        added_stacks(_side(each, side) for each in group.launches)
        for group in shown
        for side in "ab"
    ]
    if not any(any(stack.values()) for stack in stacks):
        return None
    labels = [label for group in shown for label in (f"{group.label} · A", "B")]
    figure = stack_bars(labels, stacks, "cycles")
    for pair in range(1, len(shown)):
        figure.add_rule(2 * pair - 0.5, palette.FAINT)
    caption = "The kernels that changed most, with the launches of one kernel added up."
    return Chart("kernels", "", figure, caption)


def _kernel_table(kernels: Sequence[Record]) -> Table:
    rows: list[dict[str, Any]] = [
        {"number_a": each["number_a"], "number_b": each["number_b"], "kernel": each["name"]}
        | {"kernel_b": each["name_b"]}
        | {
            f"{key}_{figure}": value
            for key in ("time_us", "cycles")
            for figure, value in each[key].items()
        }
        | {f"{part}_change": change["change"] for part, change in each["stack"].items()}
        | {"mostly": _mostly(each["stack"])}
        for each in kernels
    ]
    columns = (
        Column("number_a", "# A", "d"),
        Column("number_b", "# B", "d"),
        Column("kernel", "Kernel", "kernel"),
        Column("time_us_a", "A, µs", "amount"),
        Column("time_us_b", "B, µs", "amount"),
        Column("time_us_change", "Change", "change"),
        Column("time_us_change_pct", "%", "+z,.1f"),
        Column("cycles_change", "In cycles", "change"),
        Column("mostly", "Mostly", "code"),
    )
    rows.sort(key=lambda row: -abs(row["time_us_change"] or 0))
    return Table("kernels", "Every matched launch", columns, rows)


def _mostly(stack: Record) -> str | None:
    moved = {part: abs(change["change"]) for part, change in stack.items() if change["change"]}
    return max(moved, key=moved.__getitem__, default=None)


def _unmatched_table(rows: Sequence[Record]) -> Table:
    columns = (
        Column("side", "Only in"),
        Column("number", "#", "d"),
        Column("kernel", "Kernel", "kernel"),
        Column("time_us", "Time, µs", "amount"),
        Column("cycles", "Cycles", ",.0f"),
    )
    return Table("unmatched", "", columns, rows)


def _field_table(rows: Sequence[Record]) -> Table:
    sides = (Column(side, side.upper(), "setting") for side in "ab")
    return Table("gpu", "", (Column("field", "Field", "code"), *sides), rows)

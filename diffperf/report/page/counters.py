"""The page of hardware counters."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from diffperf.report.page.content import Column, Command, Page, Record, Section, Table
from diffperf.report.page.sections.kernels import (
    detail_section,
    grouped,
    kernel_stacks,
    largest_losses,
)
from diffperf.report.page.sections.limits import limit_section, limit_sentence
from diffperf.report.page.sections.tree import added_trees, tree_excerpt, tree_section
from diffperf.report.page.wording import duration, percent, share
from diffperf.results.stored import parts_in

_MOST_NOTES = 8


def page(result: Record, _folder: Path) -> Page:
    launches = [{**each, "stack": parts_in(each["tree"])} for each in result["launches"]]
    # A tree is in nanoseconds if the export gives no cycles, and the two cannot be added.
    unit = "cycles" if any(each["cycles"] for each in launches) else "ns"
    alike = [
        {**each, "cycles": each["tree"]["cycles"]}
        for each in launches
        if bool(each["cycles"]) == (unit == "cycles")
    ]
    groups, tree = grouped(alike), _tree(alike)
    unexplained = share(sum(each["stack"].get("unexplained", 0) for each in alike), tree["cycles"])
    notes = list(dict.fromkeys(note for each in launches for note in each.get("notes", ())))
    if left_out := len(launches) - len(alike):
        notes.append(f"The figures leave out {left_out:,} of the launches, which have no cycles.")
    command = result["collect_command"]
    return Page(
        title=result["name"],
        subtitle="Hardware counters from Nsight Compute",
        headline=limit_sentence(alike)
        + (largest_losses(tree) or "The counters do not show where the time went."),
        stats={
            "Kernel time": duration(sum(each["duration_us"] or 0.0 for each in launches) or None),
            "Cycles": f"{tree['cycles']:,.0f}" if unit == "cycles" else "n/a",
            "Launches": f"{len(launches):,}",
            "Unexplained": percent(unexplained),
        },
        findings=result.get("findings") or None,  # finding none may only mean too few counters
        notes=notes[:_MOST_NOTES],
        sections=[
            Section(
                "Missing counters",
                [Command(command) if command else None],
                "With the program's arguments added, this collects what the export lacks.",
            ),
            limit_section(groups, None),
            Section("Stacks per kernel", [kernel_stacks(groups, unit), _launch_table(launches)]),
            tree_section(tree, "The time of all launches, divided as the counters show."),
            detail_section(groups, lambda group: [tree_excerpt(_tree(group.launches))]),
        ],
    )


def _tree(launches: Sequence[Record]) -> dict[str, Any]:
    return added_trees([each["tree"] for each in launches])


def _launch_table(launches: Sequence[Record]) -> Table:
    rows = [
        {"id": each["id"], "kernel": each["name"]}
        | {key: each[key] for key in ("duration_us", "cycles")}
        | {"stack_unit": each["tree"]["name"]}
        | each["stack"]
        | {"unexplained_share": share(each["stack"].get("unexplained"), each["tree"]["cycles"])}
        for each in launches
    ]
    columns = (
        Column("id", "ID", "d"),
        Column("kernel", "Kernel", "kernel"),
        Column("duration_us", "Time, µs", "amount"),
        Column("cycles", "Cycles", ",.0f"),
        Column("stack_unit", "Stack", "stack"),
        Column("unexplained_share", "Unexplained", ".0%"),
    )
    rows.sort(key=lambda row: (-(row["duration_us"] or 0), -(row["cycles"] or 0)))
    return Table("kernels", "Every launch", columns, rows)

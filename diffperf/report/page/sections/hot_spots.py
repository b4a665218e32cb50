"""The instructions and source lines that cost most."""

from collections.abc import Iterable, Sequence
from typing import Any

from diffperf.report.page.content import Column, Record, Table
from diffperf.report.page.sections.kernels import Group
from diffperf.report.page.wording import share

_KERNEL = Column("kernel", "Kernel", "kernel")
_LINE = Column("line", "Line", "d")
_INSTRUCTION = Column("pc", "PC", "04x"), Column("opcode", "Instruction", "code"), _LINE
_COSTS = (
    Column("executed", "Executed", ",d"),
    Column("issue_cycles", "Issuing", ",.1f"),
    Column("waiting_cycles", "Stalled", ",.1f"),
    Column("awaited_cycles", "Waited for", ",.1f"),
    Column("share", "Cost", "share"),
    Column("cause", "Mostly", "code"),
)


def hot_rows(group: Group, key: str, all_cycles: float) -> list[dict[str, Any]]:
    """A kernel's `instructions` or `lines`, added up over its launches, the costliest first."""
    places: dict[tuple[Any, ...], list[Record]] = {}
    for launch in group.launches:
        for each in launch[key]:
            where = (each["line"],) if key == "lines" else (each["pc"], each["opcode"])
            places.setdefault(where, []).append(each)
    return by_cost([{"kernel": group.name} | _row(each, all_cycles) for each in places.values()])


def by_cost(rows: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
    return sorted(rows, key=lambda row: -row["cost_cycles"])


def _row(records: Sequence[Record], all_cycles: float) -> dict[str, Any]:
    first = records[0]
    # A wait for a result is charged to its producer alone, so that the costs count it once.
    costs = {
        "issue": sum(each["issue_cycles"] for each in records),
        "struct": sum(each["waiting_cycles"]["struct"] for each in records),
    }
    awaited = {
        k: sum(each["awaited_cycles"][k] for each in records) for k in first["awaited_cycles"]
    }
    costs |= awaited
    return {key: first[key] for key in ("pc", "opcode") if key in first} | {
        "line": first.get("line") or first.get("source_line") or None,
        "executed": sum(each["executed"] for each in records),
        "issue_cycles": costs["issue"],
        "waiting_cycles": sum(sum(each["waiting_cycles"].values()) for each in records),
        "awaited_cycles": sum(awaited.values()),
        "cost_cycles": sum(costs.values()),
        "share": share(sum(costs.values()), all_cycles),
        "cause": max(costs, key=costs.__getitem__),
    }


def hot_table(key: str, rows: Sequence[Record], of_one_kernel: bool = False) -> Table:
    columns = (*((_LINE,) if key == "lines" else _INSTRUCTION), *_COSTS)
    title = "Source lines" if key == "lines" else "Instructions"
    if of_one_kernel:
        return Table(None, title, columns, rows[:5])
    return Table(key, title, (_KERNEL, *columns), rows, most_rows=15)

"""The cycle tree, as an icicle and as a table."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from diffperf.report.page.charts.palette import COLOURS, MUTED, ink_on, lighter
from diffperf.report.page.charts.plot import Box, Label, Mark, Plot, Scale
from diffperf.report.page.content import Chart, Column, Record, Section, Table
from diffperf.report.page.wording import amount
from diffperf.results.meanings import MEANINGS

_CHARACTERS_ACROSS = 135


def added_trees(trees: Sequence[Record]) -> dict[str, Any]:
    """Add up trees by their nodes' names; they need not have the same form."""
    children: dict[str, list[Record]] = {}
    for tree in trees:
        for child in tree["children"]:
            children.setdefault(child["name"], []).append(child)
    return {
        "name": trees[0]["name"],
        "cycles": sum(tree["cycles"] for tree in trees),
        "children": [added_trees(each) for each in children.values()],
    }


def tree_rows(tree: Record) -> list[dict[str, Any]]:
    """The nodes that have cycles, each before its children, which come largest first."""

    def walk(nodes: Iterable[Record], prefix: str) -> Iterator[dict[str, Any]]:
        for node in nodes:
            if node["cycles"] > 0:
                path = prefix + node["name"]
                yield {
                    "path": path,
                    "cycles": node["cycles"],
                    "share": node["cycles"] / tree["cycles"],
                    "meaning": MEANINGS.get(node["name"], ""),
                }
                yield from walk(sorted(node["children"], key=lambda n: -n["cycles"]), f"{path}/")

    return list(walk(tree["children"], "")) if tree["cycles"] else []


def part_of(path: str) -> str | None:
    """The part of the stack in which a node lies."""
    return next((name for name in path.split("/") if name in COLOURS), None)


def _columns(tree: Record) -> tuple[Column, ...]:
    return (
        Column("path", "Node", "node"),
        Column("cycles", tree["name"].replace("cycles", "Cycles"), ",.0f"),  # the root is the unit
        Column("share", "Share", "share"),
        Column("meaning", ""),
    )


def tree_excerpt(tree: Record) -> Table:
    rows = [row for row in tree_rows(tree) if row["share"] >= 0.02]
    return Table(None, "Nodes with 2% of its time or more", _columns(tree), rows)


def tree_section(tree: Record, intro: str) -> Section:
    if not (rows := tree_rows(tree)):
        return Section("Cycle tree", [])
    chart = Chart(
        "tree",
        "",
        _icicle(rows, tree["name"]),
        "Each box is divided in the row below it. Point at one for its figures.",
    )
    return Section(
        "Cycle tree", [chart, Table("tree", "Every node", _columns(tree), rows, folded=True)], intro
    )


def _icicle(rows: Sequence[Record], unit: str) -> Plot:
    levels = 1 + max(row["path"].count("/") for row in rows)
    marks: list[Mark] = []
    free = {"": 0.0}  # where the next child of each node begins
    for row in rows:
        parent, _, name = row["path"].rpartition("/")
        left, width, level = free[parent], row["share"], row["path"].count("/")
        free[row["path"]], free[parent] = left, left + width
        part = part_of(row["path"])
        colour = lighter(COLOURS[part], 0.35 * (name != part)) if part else MUTED
        tip = f"{row['path']}: {amount(row['cycles'])} {unit}, {width:.1%}"
        marks.append(Box(left, level, width, 1, colour, tip=tip, is_outlined=True))
        if (room := width * _CHARACTERS_ACROSS) >= max(min(len(name), 9), 5):
            label = name if len(name) <= room else name[: int(room) - 1] + "…"
            marks.append(Label(left + width / 2, level - 0.13, label, ink_on(colour)))
            marks.append(Label(left + width / 2, level + 0.15, f"{width:.1%}", ink_on(colour)))
    return Plot(0.1 + 0.62 * levels, Scale(0, max(free[""], 1)), Scale(levels - 0.5, -0.5), marks)

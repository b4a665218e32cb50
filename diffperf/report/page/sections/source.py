"""Each kernel's source, with its cycles beside it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from diffperf.report.page.content import Listing, Record, Section
from diffperf.report.page.sections.hot_spots import hot_rows
from diffperf.report.page.sections.kernels import Group
from diffperf.results.limit import longest_launch

_MOST_KERNELS, _OPEN_KERNELS = 12, 2
_MOST_INSTRUCTIONS = 200  # of a line


def source_section(groups: Sequence[Group], sources: Sequence[Record], cycles: float) -> Section:
    listings: list[Listing] = []
    for group in groups[:_MOST_KERNELS]:
        number = longest_launch(group.launches).get("source")
        if number is not None and sources[number]["lines"]:
            # Kernels of one name may have been compiled apart.
            alike = replace(group, launches=[x for x in group.launches if x["source"] == number])
            lines = _lines(alike, sources[number], cycles)
            listings.append(
                Listing(group.name, sources[number]["file"], lines, len(listings) < _OPEN_KERNELS)
            )
    return Section(
        "Source",
        listings,
        "A line's cost is the cycles in which it issues, its unit is blocked, or others wait for"
        " it. It is stalled while it waits itself. Click a line for its SASS.",
    )


def _lines(group: Group, source: Record, cycles: float) -> list[Record]:
    costs, under = {x["line"]: x for x in hot_rows(group, "lines", cycles)}, defaultdict(list)
    for row in sorted(hot_rows(group, "instructions", cycles), key=lambda row: row["pc"]):
        under[row["line"]].append(row | {"text": source["sass"].get(str(row["pc"]), row["opcode"])})
    texts = {int(number): text for number, text in source["lines"].items()}
    return [
        costs.get(line, {})
        | {"line": line, "text": text, "follows_gap": line - 1 not in texts and line > min(texts)}
        | {"instructions": under[line][:_MOST_INSTRUCTIONS]}
        | {"left_out": max(len(under[line]) - _MOST_INSTRUCTIONS, 0)}
        for line, text in sorted(texts.items())
    ]

"""The cycle trees of a real GPU, for a terminal."""

from collections import Counter

from rich.table import Table

from diffperf.diagnose.counters.result import Counters, LaunchResult
from diffperf.report.terminal.findings import print_findings
from diffperf.report.terminal.plain import plain_console, plain_table, printable, shortened
from diffperf.report.terminal.terms import explained, print_limit
from diffperf.results.tree import Node

_ROWS = 5
_SHOWN_SHARE = 0.005


def print_counters(result: Counters) -> None:
    console = plain_console()

    def say(text: str) -> None:
        console.print(printable(text), soft_wrap=True)

    count = len(result.launches)
    durations = [each.duration_us for each in result.launches if each.duration_us]
    total = f", {sum(durations):,.1f} us" * (len(durations) == count)
    say(f"{result.name}: {count:,} launch{'es' * (count != 1)}{total}")
    longest = sorted(
        result.launches, key=lambda each: -(each.duration_us or each.tree.cycles / 1e3)
    )
    if longest[0].bound_by:
        print_limit(vars(longest[0]))
    console.print(_launch_table(longest[:_ROWS]))
    console.print(_tree_table(longest[0]))
    console.print(explained(longest[0].tree))
    print_findings(result.findings)
    if result.collect_command:
        notes = Counter(note for each in result.launches for note in each.notes)
        for note, times in notes.most_common(2 * _ROWS):
            say(note + f" ({times:,} of {count:,} launches)" * (times < count))
        say("To collect every counter, add the program's arguments to:")
        say(f"  {result.collect_command}")


def _parts(tree: Node) -> list[Node]:
    return [tree["base"], *tree["stalled"].children, tree["idle"], tree["unexplained"]]


def _launch_table(launches: list[LaunchResult]) -> Table:
    rows = []
    for launch in launches:
        largest = max(_parts(launch.tree), key=lambda node: node.cycles)
        rows.append(
            (
                str(launch.id),
                shortened(launch.name),
                f"{launch.duration_us:,.1f}" if launch.duration_us else "",
                f"{launch.cycles:,.0f}" if launch.cycles else "",
                f"{largest.name} {largest.cycles / launch.tree.cycles:.0%}",
            )
        )
    return plain_table(("ID>", "longest launches", "us>", "cycles>", "mostly"), rows)


def _tree_table(launch: LaunchResult) -> Table:
    tree = launch.tree
    rows = [
        (indent + node.name, f"{node.cycles:,.0f}", f"{node.cycles / tree.cycles:.1%}")
        for part in _parts(tree)
        for indent, nodes in (("", [part]), ("  ", part.children))
        for node in sorted(nodes, key=lambda each: -each.cycles)
        if node.cycles > (_SHOWN_SHARE * tree.cycles if indent else 0)
    ]
    return plain_table((f"launch {launch.id}", f"{tree.name}>", "share>"), rows)

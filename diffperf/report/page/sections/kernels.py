"""Launches grouped by kernel, for the pages of a simulation and of hardware counters."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from diffperf.report.page.charts import palette
from diffperf.report.page.content import Chart, Detail, Record, Section, Table
from diffperf.report.page.sections.stacks import stack_bars
from diffperf.report.page.wording import percent, share
from diffperf.report.terminal.plain import counted, shortened
from diffperf.results.meanings import MEANINGS
from diffperf.results.stored import parts_in

MOST_BARS = 15
_MOST_DETAILS = 25


@dataclass(frozen=True)
class Group:
    """The launches of one name. Each has `cycles`, which may be None, and a `stack`."""

    name: str
    launches: Sequence[Record]

    @property
    def cycles(self) -> float:
        return sum(each["cycles"] or 0.0 for each in self.launches)

    @property
    def stack(self) -> dict[str, float]:
        return added_stacks(each["stack"] for each in self.launches)

    @property
    def label(self) -> str:
        return shortened(self.name, 44) + f" ({len(self.launches):,}x)" * (len(self.launches) > 1)

    def summary(self, all_cycles: float) -> str:
        launches = f"{len(self.launches):,} launch{'es' * (len(self.launches) > 1)}"
        return f"{launches}, {percent(share(self.cycles, all_cycles), '.1%')} of the time"


def added_stacks(stacks: Iterable[Record]) -> dict[str, float]:
    total = dict.fromkeys(palette.COLOURS, 0.0)
    for stack in stacks:
        for part in total:
            total[part] += stack.get(part) or 0.0
    return total


def grouped(launches: Iterable[Record]) -> list[Group]:
    """Longest first."""
    by_name: dict[str, list[Record]] = {}
    for launch in launches:
        by_name.setdefault(launch["name"], []).append(launch)
    return sorted((Group(*each) for each in by_name.items()), key=lambda group: -group.cycles)


def kernel_stacks(groups: Sequence[Group], unit: str = "cycles") -> Chart | None:
    if not (shown := [group for group in groups[:MOST_BARS] if group.cycles]):
        return None
    caption = "Longest first, with the launches of one kernel added up."
    if rest := groups[MOST_BARS:]:
        left_out = share(sum(each.cycles for each in rest), sum(each.cycles for each in groups))
        caption += (
            f" Not shown: {counted(len(rest), 'kernel')} with {percent(left_out)} of the time."
        )
    figure = stack_bars([g.label for g in shown], [g.stack for g in shown], unit)
    return Chart("stacks", "", figure, caption)


def largest_losses(tree: Record) -> str:
    """A sentence on the two parts of the stack, other than issuing, that take most."""
    shares = {part: cycles / tree["cycles"] for part, cycles in parts_in(tree).items() if cycles}
    unexplained = shares.pop("unexplained", 0.0)
    issuing = shares.pop("base", None)
    losses = [
        f"{part}, {shares[part]:.0%} ({MEANINGS[part]})"
        for part in sorted(shares, key=lambda part: -shares[part])[:2]
        if shares[part] >= 0.005
    ]
    sentences = [] if issuing is None else [f"The schedulers issue in {issuing:.0%} of the cycles."]
    if losses:
        sentences.append(f"The largest loss is {', and the next is '.join(losses)}.")
    if unexplained >= 0.005:
        sentences.append(f"The counters leave {unexplained:.0%} unexplained.")
    return " ".join(sentences)


def detail_section(groups: Sequence[Group], tables_of: Callable[[Group], list[Table]]) -> Section:
    cycles = sum(group.cycles for group in groups)
    details = [
        Detail(group.name, group.summary(cycles), group.stack, tables_of(group))
        for group in groups[:_MOST_DETAILS]
    ]
    intro = f"The {_MOST_DETAILS} longest of {len(groups):,}." * (len(groups) > _MOST_DETAILS)
    return Section("Kernels in detail", details, intro)

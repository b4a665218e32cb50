"""A ranking for a terminal."""

from diffperf.diagnose.ranking import Entry, Ranking, winners
from diffperf.report.terminal.plain import plain_console, plain_table, printable, sample_label

_ROWS = 10  # for each GPU


def print_ranking(ranking: Ranking) -> None:
    console, entries = plain_console(), ranking.entries
    for sentence in winners(list(map(vars, entries)), ranking.is_by_gpu):
        console.print(printable(sentence))
    shown = [each for each in entries if each.rank and each.rank <= _ROWS]
    headings = ("#>", "", "GPU", "us>", "against best>", "launches>", "bound by")
    console.print(plain_table(headings, map(_cells, shown)))
    failed = [each for each in entries if each.error]
    for each in failed[:_ROWS]:
        where = f" on {each.gpu}" * bool(each.gpu)
        cause = " ".join(str(each.error).splitlines()[:2])
        console.print(printable(f"{each.name}{where} has no rank: {cause}"))
    if len(shown) + len(failed[:_ROWS]) < len(entries):
        console.print(f"result.json has all {len(entries):,}.")
    if label := sample_label(
        *(any(getattr(x, k) for x in entries) for k in ("extrapolated", "rough"))
    ):
        console.print(f"Some times are {label}.")


def _cells(entry: Entry) -> list[str]:
    figures = f"{entry.time_us:,.1f}", f"{entry.slowdown:,.2f}x", f"{entry.launches:,}"
    return [
        str(entry.rank),
        *map(printable, (entry.name, entry.gpu or "")),
        *figures,
        entry.bound_by or "",
    ]

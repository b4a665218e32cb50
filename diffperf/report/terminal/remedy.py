"""The summary of `remedy` for a terminal."""

from diffperf.diagnose.remedy.result import Remedy
from diffperf.diagnose.timeline.findings.suspects import duration
from diffperf.report.terminal.findings import print_findings
from diffperf.report.terminal.plain import plain_console, plain_table, print_gpu, printable
from diffperf.results.remedy import outcome, source_of_times

_ROWS = 12


def print_remedy(result: Remedy, has_advice: bool) -> None:
    console = plain_console()
    before, after = (duration(1000 * each) for each in (result.before_us, result.after_us))
    console.print(printable(f"{result.name}: {before} before, {after} after."))
    print_gpu(result.gpu_label)
    for text in (outcome(vars(result)), source_of_times(vars(result)), *result.notes):
        console.print(printable(text))
    rows = [
        (x.kind, x.action, x.call, printable(x.place or hex(x.site)), f"{x.applied:,}/{x.calls:,}")
        for x in result.fixes[:_ROWS]
    ]
    if rows:
        console.print(plain_table(("fixes", "", "call", "at", "applied>"), rows))
    if len(result.fixes) > _ROWS:
        console.print(f"The plan has all {len(result.fixes):,}.")
    if has_advice and (advice := [each for each in result.findings if not each.certain]):
        console.print("\nNot applied, but worth changing in the source:")
        print_findings(advice)
    if result.script and result.fixes:
        console.print(printable(f"{result.script} starts it with the fixes."), soft_wrap=True)

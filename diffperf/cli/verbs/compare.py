"""`diffperf compare`."""

from typing import TYPE_CHECKING

import diffperf
from diffperf.cli.verb import COMMON_OPTIONS, Verb
from diffperf.support.errors import InputError

if TYPE_CHECKING:
    from diffperf.cli.job import Job


def run(job: "Job") -> None:
    if len(job.paths) < 2:
        raise InputError(f"compare takes two or more result folders, but got {len(job.paths)}")
    from diffperf.report.terminal.compare import print_comparison
    from diffperf.report.terminal.ranking import print_ranking

    found = diffperf.compare(*job.paths)
    found.save(job.out)
    if isinstance(found, diffperf.Ranking):
        print_ranking(found)
    else:
        print_comparison(found)
    print(f"Results are in {job.out}")


VERB = Verb(
    name="compare",
    paths="DIR_A DIR_B [DIR ...]",
    summary="Set two results side by side, by component and by kernel, or rank more.",
    details=(
        "Each DIR holds a result of simulate or of counters. Kernels are matched by name and\n"
        "launch order, and a change is B minus A. More than two are ranked by time.\n"
        "Writes result.json."
    ),
    options={key: COMMON_OPTIONS[key] for key in ("out=DIR", "report=false")},
    examples=("out/before out/after", "out/counters out/simulate", "out/v1 out/v2 out/v3"),
    run=run,
)

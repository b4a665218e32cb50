"""`diffperf remedy`."""

from typing import TYPE_CHECKING

import diffperf
from diffperf.cli.verb import COMMON_OPTIONS, Verb
from diffperf.cli.verbs.run import PROGRAM_OPTIONS, stopping_as_for_ctrl_c
from diffperf.support.errors import InputError

if TYPE_CHECKING:
    from diffperf.cli.job import Job


def run(job: "Job") -> None:
    from diffperf.report.terminal.remedy import print_remedy

    options = job.given("nvcc", "plan", "real")
    with stopping_as_for_ctrl_c():
        result = diffperf.remedy(job.paths, job.out, job.gpu(), arguments=job.arguments, **options)
    print_remedy(result, has_advice=job.settings["report"])
    print(f"Results are in {job.out}")
    if not result.outputs_equal:
        raise InputError("the plan changes what the program prints, so no script was written.")


VERB = Verb(
    name="remedy",
    paths="SOURCE... | EXECUTABLE",
    summary="Remove a program's needless waits, uploads and allocations, without changing it.",
    details=(
        "The program runs three to nine times: as it is, observed, and with fixes, whose outputs\n"
        "are compared. Writes result.json, a plan that you can edit, and start.sh, which starts\n"
        "the program with that plan. Needs diffperf[cuda] and a C++ compiler."
    ),
    options={
        "plan=FILE": "verify this plan, in place of making one",
        "real=true": "run on this machine's GPU, and measure the times",
        "nvcc=FLAGS": PROGRAM_OPTIONS["nvcc=FLAGS"],
        **COMMON_OPTIONS,
    },
    examples=(
        "solver.cu gpu=a100 -- 512",
        "out/remedy/program plan=out/remedy/plan.txt out=out/edited -- 1024",
    ),
    run=run,
    starts_program=True,
)

"""`diffperf run`."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import diffperf
from diffperf.cli.verb import Verb
from diffperf.cli.verbs import simulate
from diffperf.support.outputs import Kind

if TYPE_CHECKING:
    from diffperf.cli.job import Job

PROGRAM_OPTIONS = {
    "nvcc=FLAGS": "further flags for the compiler",
    "exact=true": "sample nothing: record and simulate every instruction",
    "quick=true": "execute only what the timing needs; the program's results may be wrong",
}


@contextmanager
def stopping_as_for_ctrl_c() -> Iterator[None]:
    """So that `timeout`, or a batch system's limit, keeps the kernels that finished."""
    usual = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, usual)


def run(job: "Job") -> int | None:
    model = simulate.advice_model(job)
    from diffperf.report.terminal.program import print_program

    with stopping_as_for_ctrl_c():
        done = diffperf.run(
            job.paths,
            job.out,
            job.gpu(),
            arguments=job.arguments,
            nvcc=job.settings["nvcc"] or (),
            exact=job.settings["exact"],
            quick=job.settings["quick"],
        )
    print_program(done, has_timeline=job.settings["report"] and done.has_timeline)
    if job.settings["report"]:
        more = {"timeline": done.timeline.fields} if done.has_timeline else {}
        if more:
            done.timeline.save_perfetto(job.out)
            done.save(**more)
        for found in simulate.study(job, done.trace, done.result, model):
            done.save(**more, **found)
    print(f"Results are in {job.out}")
    return done.status


VERB = Verb(
    name="run",
    paths="SOURCE... | EXECUTABLE | SCRIPT.py",
    summary="Run a whole CUDA program or Triton script on a modelled GPU.",
    details=(
        "Sources are built with nvcc. The words after -- go to the program, whose output and exit\n"
        "status pass through, and whose events and clocks read the modelled times. Writes what\n"
        "simulate writes, the timeline, and the trace. Needs diffperf[cuda] and a C++ compiler.\n"
        "A script's Triton kernels run on CPU tensors, and need diffperf[triton]."
    ),
    options={
        **PROGRAM_OPTIONS,
        **simulate.VERB.options,
    },
    examples=(
        "sgemm.cu gpu=a100 -- 4096",
        "main.cpp kernels.cu nvcc='-DTILE=16 -Iinclude' quick=true",
        "./benchmark report=false -- --size 1024",
        "attention.py gpu=h100",
    ),
    run=run,
    makes=Kind.TRACE,
    writes=("result.json", "kernelslist.g"),
    writes_with_report=("perfetto.json.gz",),
    starts_program=True,
)

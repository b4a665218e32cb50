"""`diffperf variants`."""

from typing import TYPE_CHECKING, Any

import diffperf
from diffperf.cli.verb import COMMON_OPTIONS, Verb
from diffperf.cli.verbs.run import PROGRAM_OPTIONS, stopping_as_for_ctrl_c
from diffperf.support.errors import InputError
from diffperf.support.outputs import Kind

if TYPE_CHECKING:
    from diffperf.cli.job import Job


def run(job: "Job") -> None:
    from diffperf.report.terminal.plain import printable
    from diffperf.report.terminal.ranking import print_ranking

    with stopping_as_for_ctrl_c():
        ranking = diffperf.variants(
            job.paths,
            job.out,
            _gpus(job),
            arguments=job.arguments,
            announce=lambda x: print(printable(f"{x.folder}: {x.name} on {x.gpu}"), flush=True),
            **job.given("defines", "parameters", "kernel", "nvcc", "exact", "quick"),
        )
    print()
    print_ranking(ranking)
    print(f"Results are in {job.out}")


def _gpus(job: "Job") -> dict[str, Any]:
    if (names := job.settings["gpus"]) is None:
        return {str(job.settings["gpu_file"] or job.gpu_config): job.gpu()}
    if given := job.typed_keys & {"gpu", "gpu_file"}:
        raise InputError(f"give either gpus= or {min(given)}=, not both")
    return {
        str(name): job.in_conditions(diffperf.load_gpu(str(name), job.gpu_overrides()))
        for name in (names if isinstance(names, list) else [names])
    }


VERB = Verb(
    name="variants",
    paths="SOURCE... | EXECUTABLE | SCRIPT.py | LAUNCH",
    summary="Rank variants of a kernel, over its defines or parameters and over GPUs.",
    details=(
        "Every combination runs as in `diffperf run`, or is traced and simulated, in a folder of\n"
        "its own. One that fails is listed, and has no rank. Writes result.json."
    ),
    options={
        "defines.NAME=A,B": "values of a macro of the sources",
        "parameters.NAME=A,B": "values of a description's parameter, or of {NAME} after --",
        "gpus=A,B": "presets or files, in place of one gpu=",
        "kernel=NAME": "count only the launches of this function",
        **PROGRAM_OPTIONS,
        **COMMON_OPTIONS,
    },
    examples=(
        "product.cu defines.TILE=8,16,32 gpus=a100,h100 -- 1024",
        "./benchmark parameters.threads=128,256 kernel=stencil -- --block {threads}",
        "launch.yaml parameters.tile=16,32",
    ),
    run=run,
    makes=Kind.TRACE,
    starts_program=True,
    lists=("defines", "parameters", "gpus"),
)

"""The simulator's entry points."""

import os

from diffperf.engine.machine import check_policies
from diffperf.gpu import Gpu, flatten, load_gpu
from diffperf.gpu.checks import build_gpu
from diffperf.results.gpu_label import GpuLabel
from diffperf.results.simulation import Result
from diffperf.sim.figures.summary import kernel_result
from diffperf.sim.samples.doubts import Doubts
from diffperf.sim.samples.sampling import run_whole_grids
from diffperf.support.deferred import is_traced
from diffperf.support.errors import InputError
from diffperf.support.progress import progress_bar
from diffperf.support.resources import example_trace
from diffperf.trace import Trace, load_trace

TraceLike = Trace | str | os.PathLike[str] | None
GpuLike = Gpu | str | os.PathLike[str]


def simulate(
    trace: TraceLike = None, gpu: GpuLike = "rtx3070", *, progress: bool = False
) -> Result:
    """Time a trace on one GPU, and account for every cycle.

    Args:
        trace: An Accel-Sim folder, kernel list or kernel file, or the result of `load_trace`.
            None runs the bundled example.
        gpu: A `Gpu`, or anything that `load_gpu` takes.
        progress: Whether to show a progress bar on standard error.

    Raises:
        InputError: The trace or the GPU cannot be used, or a block does not fit an SM.
    """
    design, loaded = as_gpu(gpu), as_trace(trace, progress)
    check_policies([flatten(design)])
    work = sum(kernel.warp_instructions for kernel in loaded.kernels)
    with progress_bar(progress, "Simulating", work) as advanced:
        [(_, runs)] = run_whole_grids(loaded, [design], detailed=True, advanced=advanced)
    kernels = zip(loaded.kernels, runs, Doubts(loaded).of(design), strict=True)
    distinct = {id(run): (kernel, design, run, doubts) for kernel, run, doubts in kernels}
    results = {key: kernel_result(*each) for key, each in distinct.items()}
    launches = [results[id(run)] for run in runs]
    return Result.of(loaded.name, design, launches, GpuLabel.of(design, [loaded]))


def as_gpu(gpu: GpuLike) -> Gpu:
    """Checked, and with plain numbers in place of arrays."""
    if not isinstance(gpu, Gpu):
        return load_gpu(gpu)
    if traced := [key for key, value in flatten(gpu).items() if is_traced(value)]:
        raise InputError(
            f"{traced[0]} is traced, but this needs a plain number. Under `jit`, `vmap` and `grad`,"
            " use `diffperf.cycles`, `diffperf.stalls` or the function from `diffperf.scaler_for`."
        )
    return build_gpu(flatten(gpu), gpu.origin)


def as_trace(trace: TraceLike, progress: bool = False) -> Trace:
    if isinstance(trace, Trace):
        return trace
    with progress_bar(progress, "Reading", 1) as advanced:
        return load_trace(
            example_trace() if trace is None else trace,
            lambda done, total: advanced(1 / total if done else 0),
        )

"""Drive the compiled loop over the kernels of a trace, for one design or many."""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from typing import Any

from diffperf.gpu import Gpu
from diffperf.gpu.description import user_policies
from diffperf.sim.batch import Batch, Task
from diffperf.sim.compiled import loop_for
from diffperf.sim.layout import (
    Plan,
    accelerator_lanes,
    batches_of,
    host_lanes,
    is_accelerated,
    state_bytes,
    usable_cores,
)
from diffperf.sim.occupancy import occupancy_of
from diffperf.sim.placement import Interleaving
from diffperf.sim.samples.cut import can_cut, cut_of, widened
from diffperf.sim.shapes import groups_of
from diffperf.sim.sums import KernelRun
from diffperf.sim.tables import Tables, launches_of
from diffperf.support.deferred import jax
from diffperf.trace.kernel import Kernel, Trace

_KERNELS_AT_ONCE = 4


def run_designs(
    trace: Trace,
    gpus: Sequence[Gpu],
    keys: Sequence[str] | None = None,
    *,
    detailed: bool = False,
    trials: int = 0,
    plan: Plan = Plan(),
    advanced: Callable[[float], None] = lambda instructions: None,
) -> Iterator[tuple[int, list[KernelRun]]]:
    """Yield each design's index and its kernels. `advanced` hears of work as it is done.

    With `keys`, each design's kernels also have their derivatives by that field. The last `trials`
    kernels are alternatives: each finds L2 as the kernels before them all left it.
    """
    for gpu in gpus:  # refuse before the first is simulated
        for kernel in trace.kernels:
            occupancy_of(kernel, gpu)
    alike = defaultdict(list)
    for index, gpu in enumerate(gpus):
        alike[Interleaving.of(gpu), tuple(user_policies(gpu).items())].append(index)
    for indices in alike.values():
        tables = Tables(trace, [gpus[index] for index in indices])
        for part in groups_of(trace, gpus, indices, as_one=is_accelerated(len(indices))):
            own, accelerated = part.designs, is_accelerated(len(part.designs))
            tight = plan.tight or accelerated or part.rows is not None
            shape = tables.shape_for([gpus[index] for index in own], detailed, tight)
            shape = shape.resized(
                sms=shape.sms + plan.spare_sms,
                rows=(part.rows or shape.rows) + plan.spare_rows,
                l2_sets=shape.l2_sets + plan.spare_sets,
            )
            lanes = host_lanes(len(own), keys is not None)
            if accelerated:
                design_bytes = state_bytes(shape, tables.program(trace.kernels[0]))
                lanes = accelerator_lanes(design_bytes, len(own), keys is not None)
            lanes = plan.lanes or lanes
            loop = loop_for(shape, lanes, plan.chunk_rounds, plan.in_turns)
            for group in batches_of(own, lanes, loop.sharded):
                batches = [
                    Batch(shape, loop, lanes, [gpus[i] for i in x], keys and [keys[i] for i in x])
                    for x in group
                ]
                _run_tasks(_tasks(trace, tables, trials, advanced, accelerated), batches)
                for members, batch in zip(group, batches, strict=True):
                    yield from zip(members, batch.runs, strict=True)


def run_apart(
    kernels: Sequence[Kernel],
    gpus: Sequence[Gpu],
    keys: Sequence[str] | None = None,
    *,
    detailed: bool = False,
    advanced: Callable[[float], None] = lambda instructions: None,
) -> list[list[KernelRun]]:
    """Each design's runs of kernels that know what L2 holds, and so can run side by side."""
    stopped = threading.Event()

    def told(instructions: float) -> None:
        if stopped.is_set():  # or Ctrl-C would wait for the end of the kernel
            raise CancelledError
        advanced(instructions)

    def on_cut(kernel: Kernel, gpu: Gpu, key: Any) -> KernelRun:
        cut = cut_of(kernel, gpu)
        [(_, [run])] = run_designs(
            Trace(kernel.name, (cut.kernel,)),
            [cut.gpu],
            key and [key],
            detailed=detailed,
            plan=Plan(spare_sets=cut.most_sets - cut.gpu.l2.sets),
            advanced=lambda instructions: told(instructions / cut.share),
        )
        return widened(cut, run, kernel, gpu, key)

    def runs_of(kernel: Kernel) -> list[KernelRun]:
        if kernel.is_cut and all(map(can_cut, gpus)):
            return [on_cut(kernel, gpu, keys and keys[i]) for i, gpu in enumerate(gpus)]
        trace = Trace(kernel.name, (kernel,))
        runs = dict(run_designs(trace, gpus, keys, detailed=detailed, advanced=told))
        return [runs[index][0] for index in range(len(gpus))]

    workers = min(usable_cores() // len(gpus), _KERNELS_AT_ONCE, len(kernels))
    with ThreadPoolExecutor(max(workers, 1)) as pool:
        each: Callable[..., Iterator[list[KernelRun]]] = pool.map if workers > 1 else map
        try:
            return list(map(list, zip(*each(runs_of, kernels), strict=True)))
        finally:
            stopped.set()


def _tasks(
    trace: Trace, tables: Tables, trials: int, advanced: Callable[[float], None], accelerated: bool
) -> Iterator[Task]:
    launches = len(trace.kernels)
    for number, (copies, kernel) in enumerate(launches_of(trace)):
        program = tables.program(kernel)
        if accelerated:  # a CPU reads the tables where they are
            with jax.ensure_compile_time_eval():
                program = jax.device_put(program)
        place = number >= launches - trials, number == launches - 1
        yield Task(kernel, program, copies, tables.lines, advanced, *place)


def _run_tasks(tasks: Iterator[Task], batches: list[Batch]) -> None:
    workers = min(len(batches), usable_cores())
    with ThreadPoolExecutor(workers) as pool:
        each: Callable[..., Iterator[None]] = pool.map if workers > 1 else map
        for task in tasks:
            list(each(Batch.run, batches, [task] * len(batches)))

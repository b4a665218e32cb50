"""Drive the compiled loop over the kernels of a trace, for one design or many."""

import math
import os
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import jax

from diffperf.engine.machine import sizes_of
from diffperf.engine.program import Program
from diffperf.engine.shape import Shape, padded
from diffperf.gpu import Gpu, flatten
from diffperf.gpu.description import user_policies
from diffperf.sim.batch import Batch, Task
from diffperf.sim.compiled import loop_for
from diffperf.sim.cut import can_cut, cut_of, widened
from diffperf.sim.occupancy import occupancy_of
from diffperf.sim.placement import Interleaving
from diffperf.sim.sums import KernelRun
from diffperf.sim.tables import Tables, launches_of
from diffperf.trace.kernel import Kernel, Trace

_DESIGNS_FOR_A_SHAPE = 32
_BATCHES_AT_ONCE = 16  # that share each kernel's tables, and hold their L2 between kernels
_KERNELS_AT_ONCE = 4
_ACCELERATOR_SMS = 48 * 1024  # simulated at once: some 20 GiB of state


@dataclass(frozen=True)
class Plan:
    """How the work is laid out. No result depends on it."""

    lanes: int | None = None  # designs in a batch; by default one for each CPU device, else many
    chunk_rounds: int | None = None  # between returns to the host
    in_turns: bool | None = None  # see `control.Turn`; by default on an accelerator
    spare_sms: int = 0  # padding beyond the usual
    spare_rows: int = 0
    spare_sets: int = 0  # of L2; only for kernels that know what it holds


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
        for own in _by_size(indices, gpus):
            shape = tables.shape_for([gpus[index] for index in own], detailed)
            shape = shape.resized(
                sms=shape.sms + plan.spare_sms,
                rows=shape.rows + plan.spare_rows,
                l2_sets=shape.l2_sets + plan.spare_sets,
            )
            lanes = plan.lanes or _lanes(shape, len(own), keys is not None)
            loop = loop_for(shape, lanes, plan.chunk_rounds, plan.in_turns)
            for group in _groups(own, lanes):
                batches = [
                    Batch(shape, loop, lanes, [gpus[i] for i in x], keys and [keys[i] for i in x])
                    for x in group
                ]
                _run_tasks(_tasks(trace, tables, trials, advanced), batches)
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


def _on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def _by_size(indices: list[int], gpus: Sequence[Gpu]) -> list[list[int]]:
    """On a CPU padding costs time, so many designs of one size are worth a shape of their own."""
    by_size = defaultdict(list)
    for index in indices:
        by_size[sizes_of(flatten(gpus[index]))["sms"]].append(index)
    fewest = _DESIGNS_FOR_A_SHAPE if _on_cpu() else math.inf
    rest = sorted(index for own in by_size.values() if len(own) < fewest for index in own)
    return [own for own in by_size.values() if len(own) >= fewest] + [rest] * bool(rest)


def _lanes(shape: Shape, designs: int, derived: bool) -> int:
    """`loop_for` shards a multiple of the devices. One design stays whole, as do derivatives."""
    # On a CPU the work in a step decides, and `vmap` would only add the slowest design's steps.
    most_per_device = 1 if _on_cpu() else _ACCELERATOR_SMS // (shape.sms * (1 + derived))
    devices = jax.local_device_count() if designs > 1 and not derived else 1
    return devices * min(most_per_device, padded(-(-designs // devices), 1, 4))


def _groups(indices: list[int], lanes: int) -> Iterator[list[list[int]]]:
    """Split designs into batches, a few batches at a time."""
    batches = [indices[first : first + lanes] for first in range(0, len(indices), lanes)]
    size = _BATCHES_AT_ONCE if _on_cpu() else 1
    return (batches[first : first + size] for first in range(0, len(batches), size))


def _tasks(
    trace: Trace, tables: Tables, trials: int, advanced: Callable[[float], None]
) -> Iterator[Task]:
    first_trial = len(trace.kernels) - trials
    for number, (copies, kernel) in enumerate(launches_of(trace)):
        program = _placed(tables.program(kernel))
        yield Task(kernel, program, copies, tables.lines, advanced, number >= first_trial)


def _placed(program: Program) -> Program:
    """A CPU reads the tables where they are."""
    with jax.ensure_compile_time_eval():
        return program if _on_cpu() else jax.device_put(program)


def _run_tasks(tasks: Iterator[Task], batches: list[Batch]) -> None:
    workers = min(len(batches), usable_cores())
    with ThreadPoolExecutor(workers) as pool:
        each: Callable[..., Iterator[None]] = pool.map if workers > 1 else map
        for task in tasks:
            list(each(Batch.run, batches, [task] * len(batches)))


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1

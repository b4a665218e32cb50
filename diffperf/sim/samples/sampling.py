"""Extrapolate from a sample, some blocks of a grid, to the whole grid.

Two prefixes are simulated that differ by whole waves, and the rest of the grid is more of those.
"""

import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np

from diffperf.engine.shape import SUBCORES
from diffperf.gpu import Gpu
from diffperf.sim.occupancy import Needs, needs_of, occupancy_of
from diffperf.sim.run import run_apart, run_designs
from diffperf.sim.samples.doubts import Doubts
from diffperf.sim.samples.prefixes import prefix_blocks, with_blocks
from diffperf.sim.samples.probes import combined, probes_of
from diffperf.sim.sums import KernelRun, Totals
from diffperf.support import trees
from diffperf.support.errors import ModelWarning
from diffperf.support.names import short_name
from diffperf.trace.kernel import Kernel, Trace


def run_whole_grids(
    trace: Trace,
    gpus: Sequence[Gpu],
    *,
    detailed: bool = False,
    trials: int = 0,
    advanced: Callable[[float], None] = lambda instructions: None,
) -> Iterator[tuple[int, list[KernelRun]]]:
    """As `run_designs`, but each sampled kernel's run stands for its whole grid."""
    for index, short, long in run_prefixes(trace, gpus, None, detailed, trials, advanced):
        kernels = zip(trace.kernels, short, long, strict=True)
        yield index, [_extended(gpus[index], *each) for each in kernels]


def run_prefixes(
    trace: Trace,
    gpus: Sequence[Gpu],
    keys: Sequence[str] | None = None,
    detailed: bool = False,
    trials: int = 0,
    advanced: Callable[[float], None] = lambda instructions: None,
) -> Iterator[tuple[int, list[KernelRun], list[KernelRun]]]:
    """Each design's index, and its runs of the short and the long prefixes."""
    run = partial(run_designs, detailed=detailed, trials=trials)
    if trace.kernels[0].l2 and not trace.has_samples:
        for index, runs in _run_launches(trace, gpus, keys, detailed, advanced):
            yield index, runs, runs
        return
    if not trace.has_samples:
        for index, runs in run(trace, gpus, keys, advanced=advanced):
            yield index, runs, runs
        return
    by_lengths = defaultdict(list)
    for index, gpu in enumerate(gpus):
        by_lengths[tuple(_checked_prefixes(kernel, gpu) for kernel in trace.kernels)].append(index)
    warn_of_doubts(trace, gpus)
    for lengths, indices in by_lengths.items():
        few, many = zip(*lengths, strict=True)
        short, long = with_blocks(trace, few), with_blocks(trace, many)
        group = [gpus[i] for i in indices], keys and [keys[i] for i in indices]
        short_runs = dict(run(short, *group)) if few != many else {}
        for member, long_runs in run(long, *group, advanced=advanced):
            yield indices[member], short_runs.get(member, long_runs), long_runs


def _run_launches(
    trace: Trace,
    gpus: Sequence[Gpu],
    keys: Sequence[str] | None,
    detailed: bool,
    advanced: Callable[[float], None],
) -> Iterator[tuple[int, list[KernelRun]]]:
    """Of kernels that each know what L2 holds, so that one run serves every repeat."""
    launches = trace.kernels
    distinct = list({id(kernel): kernel for kernel in launches}.values())
    probes = [[probes_of(kernel, gpu) for kernel in distinct] for gpu in gpus]
    by_probes = defaultdict(list)
    for index, own in enumerate(probes):
        by_probes[tuple(probe.key for each in own for probe in each)].append(index)
    for indices in by_probes.values():
        cut = tuple(probe.kernel() for each in probes[indices[0]] for probe in each)
        scale = sum(x.warp_instructions for x in launches) / sum(x.warp_instructions for x in cut)
        group = [gpus[i] for i in indices], keys and [keys[i] for i in indices]
        told = partial(_scaled, advanced, scale)
        for member, runs in enumerate(run_apart(cut, *group, detailed=detailed, advanced=told)):
            index, left = indices[member], iter(runs)
            gpu, key = gpus[index], keys[index] if keys else None
            whole = {
                id(kernel): combined(kernel, gpu, own, [next(left) for _ in own], key)
                for kernel, own in zip(distinct, probes[index], strict=True)
            }
            yield index, [whole[id(kernel)] for kernel in launches]


def _scaled(advanced: Callable[[float], None], scale: float, instructions: float) -> None:
    advanced(scale * instructions)


def warn_of_doubts(trace: Trace, gpus: Sequence[Gpu]) -> None:
    """Of the first that is found. A number from `cycles` has no other way to show it."""
    doubts = Doubts(trace)
    for gpu in gpus:
        for kernel, own in zip(trace.kernels, doubts.of(gpu), strict=True):
            if own:
                warnings.warn(
                    f"The time of {trace.name} is a rough guess. In {short_name(kernel.name, 60)},"
                    f" {'; '.join(own)}. Trace the grid whole.",
                    ModelWarning,
                    stacklevel=2,
                )
                return


def _checked_prefixes(kernel: Kernel, gpu: Gpu) -> tuple[int, int]:
    occupancy_of(kernel, gpu)
    short, long = map(int, prefix_blocks(np, needs_of(kernel), gpu))
    return short, long


def _grown(xp: ModuleType, needs: Needs, gpu: Gpu, short: Any, long: Any) -> Any:
    """A sum for the whole grid, from those for the prefixes."""
    few, many = prefix_blocks(xp, needs, gpu)
    return long + (needs.grid_blocks - many) / xp.maximum(many - few, 1) * (long - short)


def extrapolated(
    xp: ModuleType, needs: Needs, gpu: Gpu, short: Totals, long: Totals
) -> tuple[Totals, Any]:
    """The whole grid's totals, and the factor on the long prefix's stalls."""
    schedulers, is_sample = gpu.sm.count * SUBCORES, needs.blocks < needs.grid_blocks
    issuing = needs.instructions / schedulers
    cycles = xp.maximum(_grown(xp, needs, gpu, short["cycles"], long["cycles"]), issuing)
    # Stalls grow with the work, as far as the cycles without an issue leave room for them.
    room = (cycles - issuing) / xp.maximum(long["cycles"] - long["issued"] / schedulers, 1)
    ratio = needs.grid_blocks / prefix_blocks(xp, needs, gpu)[1]
    factor = xp.where(is_sample, xp.minimum(ratio, room), 1)
    totals = {name: factor * value for name, value in long.items()}
    return totals | {"cycles": xp.where(is_sample, cycles, long["cycles"])}, factor


def _extended(gpu: Gpu, kernel: Kernel, short: KernelRun, long: KernelRun) -> KernelRun:
    if not kernel.is_sample:
        return long
    needs = needs_of(kernel)
    totals, factor = extrapolated(np, needs, gpu, short.totals, long.totals)

    def counted(name: str, lanes: np.ndarray) -> np.ndarray:
        if name.endswith("_cycles"):
            return factor * lanes
        fewer = min(short.counts[name].sum(), lanes.sum())
        return lanes * (_grown(np, needs, gpu, fewer, lanes.sum()) / max(lanes.sum(), 1))

    detail = trees.mapped(lambda leaf: leaf * factor, long.detail)
    if long.detail is not None:  # these count instructions, not cycles
        ratio = needs.grid_blocks / prefix_blocks(np, needs, gpu)[1]
        detail = detail._replace(served=ratio * long.detail.served)
    counts = {name: counted(name, lanes) for name, lanes in long.counts.items()}
    return replace(long, totals=trees.mapped(float, totals), counts=counts, detail=detail)

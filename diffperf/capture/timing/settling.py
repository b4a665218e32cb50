"""Simulate a little of a launch's sample, and more of it where its time has not settled."""

import math
from typing import NamedTuple

import numpy as np

from diffperf.capture.timing.stretch import Stretch, scatter_of
from diffperf.gpu import Gpu
from diffperf.sim.run import run_apart
from diffperf.sim.samples.probes import Probe, combined, probes_by_part, probes_of, weighted_cycles
from diffperf.sim.sums import KernelRun
from diffperf.trace.kernel import Kernel
from diffperf.trace.recorded.launch import Excerpt, Launch

FIRST_LOAD = 8e6  # as `Work` has it
_FEWEST_WAVES = 3  # of half an excerpt
_SETTLED = 0.01
_LEAST_ERROR = 0.005  # the order of events alone moves a time by this much
_CUT_ERROR = 0.03
_FIXED_ERROR = 0.25  # of what the cost of a block's start and end takes off, if loops are short
_MISMATCH_ERROR = 0.25  # of the distance between a stretch and those that it stands for


class Estimate(NamedTuple):
    cycles: float
    error_cycles: float  # how far other ways of finding them are
    can_improve: bool  # with twice as much of the excerpt


class Settling:
    def __init__(self, gpu: Gpu, effort: float) -> None:
        self._gpu, self._tolerance = gpu, _SETTLED / effort**1.5
        # The probe keeps its key alive.
        self._runs: dict[tuple[int, int], tuple[Probe, KernelRun]] = {}

    @property
    def runs(self) -> list[KernelRun]:
        return [run for _, run in self._runs.values()]

    def run(self, kernel: Kernel) -> KernelRun:
        probes = probes_of(kernel, self._gpu)
        return combined(kernel, self._gpu, probes, self._simulated(probes))

    def settled(self, excerpts: list[Excerpt], kinds: list[Stretch]) -> Launch:
        """The excerpt with the largest error is doubled, until they are small or it is all."""
        ladders = [_ladder(x, kind) for x, kind in zip(excerpts, kinds, strict=True)]
        # A grid of a few waves then stays in step, so its shortest runs agree and mislead.
        is_whole_grid = excerpts[0].used_blocks == math.prod(excerpts[0].header.grid)
        if self._gpu.sm.scheduler == "lrr" and is_whole_grid:
            ladders = [each[:-1] or each for each in ladders]
        while True:
            chosen = [each[-1] for each in ladders]
            cycles, errors, can_improve = np.array(self._estimates(chosen)).T
            growing = errors * can_improve * [len(each) > 1 for each in ladders]
            is_settled = np.linalg.norm(errors) <= self._tolerance * cycles.sum()
            if is_settled or growing.max() <= errors.max() / 2:
                break
            ladders[np.argmax(growing)].pop()
        stood_for = sum(x.stands_for for x in kinds)  # none, if only the GPU is cut
        mismatch = _MISMATCH_ERROR * sum(x.mismatch for x in kinds) / max(stood_for, 1)
        least = _CUT_ERROR if excerpts[0].is_cut else _LEAST_ERROR
        error = np.linalg.norm([*errors / cycles.sum(), mismatch, least])
        return Launch(tuple(chosen), float(error))

    def _estimates(self, excerpts: list[Excerpt]) -> list[Estimate]:
        rougher = [each.halved if _can_halve(each) else each for each in excerpts]
        both = [probes_by_part(Launch(tuple(x), 0).kernel, self._gpu) for x in (excerpts, rougher)]
        self._simulated([probe for parts in both for own in parts for probe in own])  # side by side
        return [self._estimate(*each) for each in zip(excerpts, *both, strict=True)]

    def _estimate(self, excerpt: Excerpt, probes: list[Probe], rougher: list[Probe]) -> Estimate:
        cycles = weighted_cycles(probes, runs := self._simulated(probes))
        own = [(x, run) for x, run in zip(probes, runs, strict=True) if x.source is excerpt.kernel]
        of_waves, of_loops = _steady_error(own, excerpt), 0.0
        if _can_halve(excerpt):  # its error is about half as large with loops twice as long
            of_loops = (weighted_cycles(rougher, self._simulated(rougher)) - cycles) / 2
        elif excerpt.is_thinned:
            taken = sum(x.weight * run.cycles for x, run in own)
            issued = sum(x.weight * run.totals["issued"] for x, run in own)
            of_loops = _FIXED_ERROR * (taken / issued * excerpt.instructions - cycles)
        # Longer loops do not mend what comes of too few waves.
        can_improve = not excerpt.is_thinned or abs(of_loops) > of_waves
        return Estimate(cycles, float(np.hypot(of_waves, of_loops)), can_improve)

    def _simulated(self, probes: list[Probe]) -> list[KernelRun]:
        if new := [*{each.key: each for each in probes if each.key not in self._runs}.values()]:
            [runs] = run_apart([each.kernel() for each in new], [self._gpu], detailed=True)
            self._runs |= {x.key: (x, run) for x, run in zip(new, runs, strict=True)}
        return [self._runs[each.key][1] for each in probes]


def _ladder(excerpt: Excerpt, kind: Stretch) -> list[Excerpt]:
    """Each is half of the one before. A cut of the GPU is quick enough for all of it."""
    ladder, wave_blocks = [excerpt], excerpt.wave_blocks
    load = kind.work.load * excerpt.recorded_instructions / kind.work.instructions
    while load > FIRST_LOAD and not excerpt.is_cut:
        if _can_halve(excerpt):
            excerpt = excerpt.halved
        elif not excerpt.is_thinned and excerpt.used_blocks >= 2 * _FEWEST_WAVES * wave_blocks:
            excerpt = excerpt.with_last_blocks(excerpt.used_blocks // 2)
        else:
            break
        ladder, load = [*ladder, excerpt], load / 2
    return ladder


def _can_halve(excerpt: Excerpt) -> bool:
    """Whether half of its loops would still have a half to be compared with."""
    if not excerpt.is_thinned:
        return False
    return excerpt.halved.halved.recorded_instructions < 0.9 * excerpt.halved.recorded_instructions


def _steady_error(own: list[tuple[Probe, KernelRun]], excerpt: Excerpt) -> float:
    """Two runs' difference against the pace in the middle of the longer, and the draw's luck.

    A wave that stands for all is held against its own middle.
    """
    more, long = own[0]
    taken = np.array([[x.blocks, run.totals["issued"], run.cycles] for x, run in own])
    if len(own) == 1 and not more.blocks == excerpt.wave_blocks < math.prod(excerpt.header.grid):
        return 0.0
    blocks, between, steady = taken[0] - taken[1] if len(own) == 2 else taken[0] / 2
    assert long.stretches
    cycles, issued = np.pad(long.stretches.rows[:, :2].cumsum(axis=0), ((1, 0), (0, 0))).T
    start, stop = np.interp((issued[-1] + np.array([-between, between])) / 2, issued, cycles)
    luck = scatter_of(excerpt.block_instructions) / np.sqrt(blocks)
    return np.hypot((stop - start) / steady - 1, luck) * steady * excerpt.instructions / between

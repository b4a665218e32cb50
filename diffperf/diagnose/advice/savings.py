"""The cycles of a launch without each of its flaws, from the simulator or from the scaler.

None of them include the launch delay.
"""

import warnings
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from diffperf.diagnose.advice.edits.recoding import closed_up
from diffperf.diagnose.advice.edits.steps import first_blocks
from diffperf.diagnose.advice.flaw import Launch
from diffperf.diagnose.advice.traffic import counts_of, estimated_result
from diffperf.results.simulation import KernelResult, Result
from diffperf.scaler import anchor_at, numbers_of
from diffperf.scaler.anchor import Profile
from diffperf.scaler.compiled import EDITED_SHARE, evaluate
from diffperf.sim.figures.events import executions
from diffperf.sim.figures.summary import launch_cycles
from diffperf.sim.occupancy import needs_of
from diffperf.sim.samples.prefixes import prefix, prefix_blocks
from diffperf.sim.samples.sampling import run_whole_grids
from diffperf.support import trees
from diffperf.support.errors import ModelWarning
from diffperf.trace.kernel import Copy, Kernel, Trace

_WARMING_KERNELS = 2
_MOST_WHOLE_INSTRUCTIONS, _MOST_PROBED_INSTRUCTIONS = 3e6, 8e6


class Edit(NamedTuple):
    kernel: Kernel
    halved: Kernel | None  # as in `Part`


def simulated_cycles(
    launch: Launch, edits: Sequence[Edit], earlier: Sequence[Kernel | Copy]
) -> list[float]:
    """Each edit runs after the kernels that leave their lines in L2, which run once for all."""
    kernel = launch.kernel
    if kernel.l2 and (kernel.parts or kernel.warp_instructions > _MOST_WHOLE_INSTRUCTIONS):
        return _sampled_cycles(launch, edits)
    earlier = () if kernel.l2 else earlier
    kernels = [at for at, command in enumerate(earlier) if isinstance(command, Kernel)]
    skipped, own = set(kernels[:-_WARMING_KERNELS]), max(kernels, default=-1) + 1
    warming = [each for at, each in enumerate(earlier[:own]) if at not in skipped]
    # The launch itself shows what difference the skipped kernels make.
    trials = [launch.kernel] * bool(skipped) + [closed_up(each.kernel) for each in edits]
    commands = (*warming, *(each for trial in trials for each in (*earlier[own:], trial)))
    cycles = _trial_cycles(launch, commands, len(trials))
    correction = _running_cycles(launch) / cycles.pop(0) if skipped else 1.0
    return [correction * each for each in cycles]


def _sampled_cycles(launch: Launch, edits: Sequence[Edit]) -> list[float]:
    """A long launch and its edits are compared on a few waves, on a cut of the GPU."""
    kernel, part, half = launch.kernel, launch.kernel.main_part, launch.halved
    wholes = [kernel, *(each.kernel for each in edits)]
    halves = [half.kernel if half else None, *(each.halved for each in edits)]
    cycles = iter(_grid_cycles(launch, [*wholes, *filter(None, halves)]))
    long = np.array([next(cycles) for _ in wholes])
    short = np.array([next(cycles) if each else np.nan for each in halves])
    shares = long / long[0]
    if part and half and (turns := kernel.warp_instructions - half.kernel.warp_instructions):
        further = (part.block_instructions.sum() - kernel.warp_instructions) / turns
        real = long + further * (long - short)
        shares = np.where(real > 0, real / real[0], shares) if real[0] > 0 else shares
    return (_running_cycles(launch) * shares[1:]).tolist()


def _grid_cycles(launch: Launch, kernels: Sequence[Kernel]) -> list[float]:
    """From two prefixes of each, which differ by whole waves."""
    probes, weights = [], []
    for kernel in map(closed_up, kernels):
        needs = needs_of(replace(kernel, is_sample=True))
        blocks = needs.blocks * min(_MOST_PROBED_INSTRUCTIONS / kernel.warp_instructions, 1)
        short, long = map(int, prefix_blocks(np, needs._replace(blocks=int(blocks)), launch.gpu))
        further = (needs.grid_blocks - long) / max(long - short, 1)
        terms = {long: 1 + further} | ({short: -further} if further else {})
        weights.append(list(terms.values()))
        for blocks in terms:
            own = first_blocks(prefix(kernel, max(blocks, len(kernel.warp_length))), blocks)
            probes.append(replace(own, parts=(), is_cut=True))
    cycles = iter(_trial_cycles(launch, probes, len(probes)))
    return [sum(weight * next(cycles) for weight in own) for own in weights]


def _trial_cycles(launch: Launch, commands: Sequence[Kernel | Copy], trials: int) -> list[float]:
    trace = Trace(launch.kernel.name, tuple(commands))
    with warnings.catch_warnings(action="ignore", category=ModelWarning):  # the launch gave them
        # The detailed loop is the one that `simulate` has compiled.
        [(_, runs)] = run_whole_grids(trace, [launch.gpu], detailed=True, trials=trials)
    return [run.totals["cycles"] for run in runs[-trials:]]


def scaled_cycles(launch: Launch, edits: Sequence[Kernel]) -> list[float]:
    """The scaler, calibrated on the launch, on the profile of each edit."""
    gpu, ran = launch.gpu, _running_cycles(launch)

    def profile(kernel: Kernel, result: KernelResult) -> Profile:
        anchor = anchor_at(Trace(kernel.name, (kernel,)), Result.of(kernel.name, gpu, [result]))
        return trees.mapped(lambda leaf: leaf[0], anchor.kernels)

    before, counts = profile(launch.kernel, launch.result), counts_of(launch.kernel, gpu)
    afters = (profile(*_closed_up(x, estimated_result(launch, counts, x))) for x in edits)
    shares = (evaluate(EDITED_SHARE, before, numbers_of(gpu), x) for x in afters)
    return [ran * float(share) for [share] in shares]


def _closed_up(fixed: Kernel, result: KernelResult) -> tuple[Kernel, KernelResult]:
    """Each op has the figures of the instruction that it was, or that it repeats."""
    closed, known = closed_up(fixed), {each.pc: each for each in result.instructions}
    order = np.argsort(executions(fixed) > 0, kind="stable")  # one that is gone yields its PC
    moved = dict(zip(closed.ops.pc[order].tolist(), fixed.ops.pc[order].tolist(), strict=True))
    pcs = sorted(known)
    own = (known[pcs[bisect_right(pcs, old) - 1]] for old in moved.values())
    instructions = tuple(replace(each, pc=pc) for each, pc in zip(own, moved, strict=True))
    return closed, replace(result, instructions=instructions)


def _running_cycles(launch: Launch) -> float:
    return launch.result.cycles - launch_cycles(launch.kernel, launch.gpu)

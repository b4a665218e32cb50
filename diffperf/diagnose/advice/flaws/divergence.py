"""Warps that issue with idle lanes, under a branch or under a predicate."""

from collections.abc import Iterator

import numpy as np

from diffperf.diagnose.advice.edits.steps import ranks, without
from diffperf.diagnose.advice.flaw import Flaw, Launch, has_flow, place_of, worst_place
from diffperf.diagnose.advice.flaws.arithmetic import division_steps
from diffperf.engine.shape import SUBCORES
from diffperf.isa.terms import Flow, Kind
from diffperf.support.array_types import Bool, Float
from diffperf.trace.kernel import Kernel
from diffperf.trace.ragged import changes, sorted_set
from diffperf.trace.steps import Steps, steps_of

_MOST_USED = 0.75  # of the lanes, in an instruction that is worth packing
_LEAST_SAVED_SHARE = 0.04  # of the instructions
# With fewer warps than schedulers, fewer lanes than this lack items, and nothing can be packed.
_LEAST_USED_IN_SMALL = 0.25
_GOLDEN_RATIO = (1 + 5**0.5) / 2  # the fractions of its multiples are spread most evenly


def divergence(launch: Launch) -> Iterator[Flaw]:
    kernel, ops, flow = launch.kernel, launch.kernel.ops, launch.flow
    filled = ops.lanes * kernel.warp_length.shape[1] / np.prod(kernel.block)
    # A branch's lanes are those that take it, and a division's corrections are a part of it.
    inside = flow.is_onward & (filled < _MOST_USED) & (ops.active_share > 0)
    inside &= ~division_steps(launch)
    if launch.share(inside) < _LEAST_SAVED_SHARE:
        return
    active = launch.executed * ops.active_share
    # However its items are laid, a block has a last warp at each barrier, as at a tree's top.
    needed = np.minimum(active * filled + _last_warps(launch), active) * inside
    inside &= needed < _MOST_USED * active
    saved = (active - needed) * inside
    if saved.sum() < _LEAST_SAVED_SHARE * launch.executed.sum():
        return
    lanes = np.average(filled[inside], weights=active[inside])
    is_small = np.count_nonzero(kernel.warp_length) < launch.gpu.sm.count * SUBCORES
    if is_small and lanes < _LEAST_USED_IN_SMALL:
        return
    is_guarded = saved[flow.is_guarded].sum() > saved.sum() / 2
    used = 1 - saved.sum() / launch.executed[inside].sum()
    # Whatever its neighbours do, some thread runs all the trips of a loop with only one path.
    parts = has_flow(ops, Flow.FORK) | (ops.kind == Kind.BARRIER) | flow.is_guarded & inside
    bodies = [loop.body(ops) for loop in flow.loops]
    looping = [launch.share(body & inside) for body in bodies if not (body & parts).any()]
    longest = max(max(looping, default=0) / launch.share(inside), used)
    if not is_guarded:
        inside |= _between(launch, inside)
    yield Flaw(
        kind="predication" if is_guarded else "divergence",
        title=(
            f"Idle lanes: {lanes:.0%} of them work under this predicate"
            if is_guarded
            else f"Divergence: {lanes:.0%} of the lanes work under this branch"
        ),
        place=worst_place(ops, saved)[0] if is_guarded else _opening(launch, inside, saved),
        evidence=(
            f"With full lanes, the same work would take {saved.sum() / launch.executed.sum():.0%} "
            "fewer instructions."
        ),
        remedy=(
            "Give the work to neighbouring threads, so that a warp has all of it or none, and "
            "can branch past it."
            if is_guarded
            else "Give a warp's threads the same path: branch on the warp's index, or sort the "
            "items by path or by trip count."
        ),
        certain=False,
        fixed=_packed(kernel, inside, used, longest),
    )


def _last_warps(launch: Launch) -> Float[np.ndarray, " ops"]:
    """For how many stretches of a block that end at a barrier each op runs."""
    kernel, ops = launch.kernel, launch.kernel.ops
    counts = np.zeros(len(ops.pc))
    if not (is_barrier := ops.kind == Kind.BARRIER).any():
        return counts
    _, first, static = np.unique(ops.pc, return_index=True, return_inverse=True)
    for op, warp in steps_of(kernel):
        passed = np.cumsum(is_barrier[op])
        passed -= np.maximum.accumulate((passed - is_barrier[op]) * changes(warp))
        block = (warp - warp[0]) // kernel.warp_length.shape[1]
        keys = (block * (passed.max() + 1) + passed) * len(first) + static[op]
        counts[first] += np.bincount(sorted_set(keys) % len(first), minlength=len(first))
    return launch.flow.totals(counts) * launch.executed / launch.flow.totals(launch.executed)


def _between(launch: Launch, inside: Bool[np.ndarray, " ops"]) -> Bool[np.ndarray, " ops"]:
    """The branches that end divergent stretches."""
    own = launch.flow.instructions(np.ones(len(inside), bool))
    follows = launch.kernel.ops.pc[own[1:][inside[own[:-1]]]]
    return np.isin(launch.kernel.ops.pc, follows) & has_flow(launch.kernel.ops, Flow.BRANCH)


def _opening(
    launch: Launch, inside: Bool[np.ndarray, " ops"], saved: Float[np.ndarray, " ops"]
) -> str:
    """The branch before the stretch of divergent code that wastes most."""
    ops = launch.kernel.ops
    stretch = np.cumsum(~inside & launch.flow.is_onward & (ops.active_share > 0))
    own = stretch == np.bincount(stretch, saved).argmax()
    first = np.flatnonzero(own & inside)[0]
    branches = np.flatnonzero(has_flow(ops, Flow.BRANCH, Flow.EXIT)[:first])
    return place_of(ops, branches[-1] if len(branches) else first)


def _packed(
    kernel: Kernel, inside: Bool[np.ndarray, " ops"], used: float, longest: float
) -> Kernel:
    """With full lanes, warps run the share `used` of their steps `inside`, and at most `longest`.

    They keep the first and the last of those in turn, so that both sides of a branch remain.
    The same data must still move, so every global access stays.
    """
    ops = kernel.ops
    optional = (
        inside & (ops.requests == 0) & ~np.isin(ops.kind, (Kind.BARRIER, Kind.ARRIVAL, Kind.EXIT))
    )
    slowest = kernel.warp_length.argmax()

    def needless(steps: Steps) -> Bool[np.ndarray, " steps"]:
        at = np.flatnonzero(inside[steps.op])
        warp = steps.warp[at]
        along = (ranks(warp) + 0.5) / np.bincount(warp)[warp]
        along = np.where(np.bitwise_count(warp) % 2, 1 - along, along)
        # The mean of u ** p, for u spread evenly from 0 to 1, is 1 / (p + 1).
        share = longest * (1 - (warp - slowest) * _GOLDEN_RATIO % 1) ** (longest / used - 1)
        dropped = optional[steps.op]
        dropped[at] &= along > share
        return dropped

    return without(kernel, needless)

"""Barriers at which some warps wait because others have more to do."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from diffperf.diagnose.advice.edits.steps import Arrangement, ranks, rearranged
from diffperf.diagnose.advice.flaw import Flaw, Launch, place_of, worst_place
from diffperf.support.array_types import Int
from diffperf.trace.kernel import Kernel, Kind
from diffperf.trace.ragged import changes, spans
from diffperf.trace.steps import Steps, steps_of

# A shorter excess is one thread's chain, as in the last steps of a reduction: it cannot be shared.
_LEAST_EXCESS = 32


class _Uneven(NamedTuple):
    """A row for each warp at each uneven barrier. The warps that meet are adjacent."""

    barrier: Int[np.ndarray, " rows"]  # its step
    length: Int[np.ndarray, " rows"]  # the steps since the warp's last barrier
    share: Int[np.ndarray, " rows"]  # what they would be if all warps had as many
    longest: Int[np.ndarray, " rows"]

    def surplus(self) -> Int[np.ndarray, " moved"]:
        """The steps beyond a warp's share, from its middle: its first and last are its own."""
        extra = np.maximum(self.length - self.share, 0)
        return spans(self.barrier - self.length + self.share // 2, extra)


def barrier_imbalance(launch: Launch) -> Iterator[Flaw]:
    kernel, ops = launch.kernel, launch.kernel.ops
    if not (ops.kind == Kind.BARRIER).any():
        return
    surplus, waits = np.zeros((2, len(ops.pc)))
    longest = mean = 0
    for steps in steps_of(kernel):
        uneven = _uneven(kernel, steps)
        surplus += np.bincount(steps.op[uneven.surplus()], minlength=len(ops.pc))
        waits += np.bincount(steps.op[uneven.barrier], uneven.longest - uneven.length, len(ops.pc))
        longest, mean = longest + uneven.longest.sum(), mean + uneven.length.sum()
    if not surplus.any():
        return

    def arrange(steps: Steps) -> Arrangement:
        uneven = _uneven(kernel, steps)
        # At each barrier the surplus equals the shortfall, so the two lists match up.
        taker = np.repeat(uneven.barrier, np.maximum(uneven.share - uneven.length, 0))
        position = 2 * np.arange(len(steps.op)) + 1
        position[uneven.surplus()] = 2 * taker
        order = np.argsort(position, kind="stable")
        return Arrangement(order, steps.warp[position[order] // 2])

    yield Flaw(
        kind="barrier_imbalance",
        title=f"Imbalance at a barrier: one warp has {longest / mean:.1f} times the mean work",
        place=worst_place(ops, surplus)[0],
        evidence=(
            f"Some warps run this while others wait at {place_of(ops, waits.argmax())}. "
            f"Sync stalls are {launch.result.stack.sync / launch.result.cycles:.0%} of the "
            "kernel's stack."
        ),
        remedy="Share the work before the barrier among all warps, as a block-stride loop does.",
        certain=False,
        fixed=rearranged(kernel, arrange),
    )


def _uneven(kernel: Kernel, steps: Steps) -> _Uneven:
    barrier = np.flatnonzero(kernel.ops.kind[steps.op] == Kind.BARRIER)
    warp = steps.warp[barrier]
    begun = np.where(changes(warp), np.searchsorted(steps.warp, warp), np.roll(barrier, 1) + 1)
    key = warp // kernel.warp_length.shape[1] * len(barrier) + ranks(warp)
    order = np.argsort(key, kind="stable")
    barrier, length = barrier[order], (barrier - begun)[order]
    meeting = np.cumsum(changes(key[order])) - 1
    total, warps = np.bincount(meeting, length).astype(np.int64), np.bincount(meeting)
    share = (total[meeting] + ranks(meeting)) // warps[meeting]
    longest = np.maximum.reduceat(length, np.flatnonzero(changes(meeting)))
    uneven = (longest - total / warps >= _LEAST_EXCESS)[meeting]
    return _Uneven(*(column[uneven] for column in (barrier, length, share, longest[meeting])))

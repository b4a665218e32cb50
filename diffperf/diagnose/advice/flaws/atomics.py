"""Atomics that queue because many threads change the same words."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from diffperf.diagnose.advice.edits.recoding import recoded, substituted, with_columns
from diffperf.diagnose.advice.flaw import Flaw, Launch, has_direction, worst_place
from diffperf.isa import Direction
from diffperf.sim.costs import ldst_passes
from diffperf.trace.kernel import Kind
from diffperf.trace.steps import request_ops, request_warps

_LEAST_REPEATS = 4  # of a sector in a block, or of a word in a warp
_SHUFFLES = 5  # that add up a warp's values


def contended_atomics(launch: Launch) -> Iterator[Flaw]:
    """A block's last atomic on a line stays. The others become a sum within the SM."""
    kernel, ops = launch.kernel, launch.kernel.ops
    is_atomic = ops.kind == Kind.ATOMIC
    if not is_atomic.any():
        return
    request_op, requests = request_ops(kernel), kernel.requests
    rows = np.flatnonzero(is_atomic[request_op])[::-1]
    blocks = request_warps(kernel)[rows] // kernel.warp_length.shape[1]
    keys = blocks * len(kernel.lines) + requests.line[rows]
    _, last, group = np.unique(keys, return_index=True, return_inverse=True)
    sectors = np.zeros(len(last), np.uint8)
    np.bitwise_or.at(sectors, group, requests.sectors[rows])
    repeats = requests.packets[rows].sum(dtype=np.int64) / max(np.bitwise_count(sectors).sum(), 1)
    if repeats < _LEAST_REPEATS:
        return
    stays, packets = ~is_atomic[request_op], requests.packets.copy()
    stays[rows[last]], packets[rows] = True, np.bitwise_count(requests.sectors[rows])
    once = with_columns(ops, is_atomic, passes=np.minimum(ops.passes, ops.requests.clip(1) * 4))
    combined = replace(kernel, ops=once, requests=replace(requests, packets=packets))
    place, others = worst_place(
        ops, np.bincount(request_op[rows], requests.packets[rows], len(ops.pc))
    )
    yield Flaw(
        kind="contended_atomics",
        title=f"Contended atomics: a block changes each sector {repeats:,.0f} times",
        place=place,
        evidence=(
            f"{launch.executed[is_atomic].sum() * kernel.instruction_weight:,.0f} atomics go to "
            f"{len(np.unique(requests.line[rows])):,} of L2's lines, and take turns there.{others}"
        ),
        remedy=(
            "Combine a block's values first, with warp shuffles or a private copy in shared "
            "memory, and add the result with one atomic for each word."
        ),
        certain=False,
        fixed=substituted(combined, recoded(ops, is_atomic, "ATOMS.ADD", _SHUFFLES), stays),
    )


def contended_shared_atomics(launch: Launch) -> Iterator[Flaw]:
    kernel, ops, executed = launch.kernel, launch.kernel.ops, launch.executed
    turns = ldst_passes(ops, launch.gpu)
    queued = (ops.kind == Kind.SHARED) & has_direction(ops, Direction.ATOMIC)
    queued &= turns >= _LEAST_REPEATS * ops.passes.astype(int).clip(1)
    if not queued.any():
        return
    place, others = worst_place(ops, executed * turns * queued)
    mean = np.average(turns[queued], weights=executed[queued])
    yield Flaw(
        kind="contended_atomics",
        title=f"Contended atomics in shared memory: {mean:.0f} lanes change one word",
        place=place,
        evidence=f"They are {launch.share(queued):.0%} of the instructions.{others}",
        remedy="Keep a sum in each thread or a copy for each lane, and combine those at the end.",
        certain=False,
        fixed=replace(kernel, ops=with_columns(ops, queued, phased_passes=ops.passes)),
        site=1,
    )

"""Barriers that hold only some of a block's warps, and arrivals that do not wait.

They are compiled in only for a trace that has them. `blocks.synchronise` opens whatever a block
still waits at once none of its warps can go on, which covers warps that exit.
"""

from typing import NamedTuple

from diffperf.engine.arrays import bit, once, over, put, take
from diffperf.engine.program import Setup
from diffperf.engine.shape import SUBCORES, Shape
from diffperf.engine.sm.schedulers import Issue
from diffperf.isa.terms import BARRIERS
from diffperf.support.array_types import Bool, Int
from diffperf.support.deferred import Array, jnp

FEATURE = "named barriers"  # in `Shape.on`


class NamedBarriers(NamedTuple):
    arrived: Int[Array, "slots barriers"]  # warps; a block has the row of its first slot
    awaited: Int[Array, "rows 4 sms"]  # the barrier that each warp named last


def none_reached(shape: Shape) -> NamedBarriers | None:
    if FEATURE not in shape.on:
        return None
    slots = jnp.zeros((shape.rows, SUBCORES, shape.sms), jnp.int32)
    return NamedBarriers(jnp.zeros((slots.size, BARRIERS), jnp.int32), slots)


def _rows(block_start: Int[Array, "4 sms"]) -> Int[Array, "4 sms"]:
    sms = block_start.shape[-1]
    return block_start * sms + jnp.arange(sms, dtype=jnp.int32)


def _store(
    table: Array, block_start: Array, counts: Array, where: Bool[Array, "4 sms"]
) -> Int[Array, "slots barriers"]:
    """Sub-cores of one block have the same counts, which the first of them writes."""
    subcore = jnp.arange(SUBCORES)[:, None]
    earlier = where[:, None] & (block_start[:, None] == block_start) & (subcore[:, None] < subcore)
    return put(table, _rows(block_start), counts, where & ~over(jnp.logical_or, earlier))


def arrive(
    setup: Setup,
    barriers: NamedBarriers,
    issue: Issue,
    op: Int[Array, "4 sms"],
    block_start: Int[Array, "4 sms"],
    members: Int[Array, "4 4 sms"],
    arrives: Bool[Array, "4 sms"],
) -> tuple[NamedBarriers, Int[Array, "4 sms"]]:
    """Also returns a bit for each row whose barrier is complete.

    `members[s, a]` has a bit for each row of sub-core s that is in the block of a's warp.
    """
    assert setup.code.barriers is not None
    word = take(setup.code.barriers, op)
    number, warps = word & (BARRIERS - 1), word >> 4
    warps = jnp.where(warps == 0, setup.program.warps_per_block, warps)

    def named(lanes: Bool[Array, "4 sms"]) -> Int[Array, "4 sms barriers"]:
        """How many of `lanes` in each lane's block name each barrier."""
        fellows = lanes[:, None] & (block_start[:, None] == block_start)
        chosen = jnp.where(fellows, number[:, None], -1)
        return jnp.stack([over(jnp.add, (chosen == x) * 1) for x in range(BARRIERS)], axis=-1)

    counts = take(barriers.arrived, _rows(block_start)) + named(arrives)
    own = sum(jnp.where(number == each, counts[..., each], 0) for each in range(BARRIERS))
    completes = once(arrives & (own >= warps))
    counts = jnp.where(named(completes) > 0, 0, counts)

    awaited = issue.store(barriers.awaited, number, arrives)
    rows = bit(jnp.arange(len(awaited), dtype=jnp.int32))[:, None, None]
    opened = [
        over(jnp.bitwise_or, jnp.where(awaited == jnp.where(done, which, -1), rows, 0)) & block
        for done, which, block in zip(completes, number, members.swapaxes(0, 1), strict=True)
    ]
    arrived = _store(barriers.arrived, block_start, counts, arrives)
    return NamedBarriers(arrived, awaited), over(jnp.bitwise_or, jnp.stack(opened))


def reset(
    barriers: NamedBarriers, block_start: Int[Array, "4 sms"], where: Bool[Array, "4 sms"]
) -> NamedBarriers:
    zeros = jnp.zeros((*where.shape, BARRIERS), jnp.int32)
    return barriers._replace(arrived=_store(barriers.arrived, block_start, zeros, where))

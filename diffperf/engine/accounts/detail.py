"""The accounting that only a full report needs: GSI's stack, causes, and cycles of each op."""

from collections.abc import Collection
from typing import NamedTuple

from diffperf.engine.arrays import NEVER, add, choose_row, earliest, latest, once, over
from diffperf.engine.shape import SUBCORES, Shape
from diffperf.engine.sm.pipeline import Blocker, Execution
from diffperf.engine.sm.pipes import unit_of
from diffperf.engine.sm.schedulers import Issue
from diffperf.engine.sm.warps import Blame, Level, Warps
from diffperf.support.array_types import Bool, Float, Int
from diffperf.support.deferred import Array, jax, jnp
from diffperf.trace.kernel import Unit

# What a stall waits for: a load from each `Level`, the end of a warp, any other result,
# or the barrier, fence or atomic that the warp issued last.
DRAIN, RESULT, SYNC, WAITS = range(len(Level), len(Level) + 4)

ByPart = dict[str, Array]  # by the parts of the stack that some stall belongs to


class Detail(NamedTuple):
    """Sums since the last time that the host collected them."""

    waiting: ByPart  # for each op, the slot-cycles for which it was next in its warp
    awaited: Float[Array, " ops*waits"]  # slot-cycles for which other ops waited for it
    served: Int[Array, " ops*levels"]  # executions, by the `Level` that answered them
    blocked: Float[Array, "causes 4 sms"]  # Q_com by compute unit, then Q_mem by `Blocker`
    gsi_mem_struct: Float[Array, "blockers 4 sms"]
    gsi_mem_data: Float[Array, "levels+1 4 sms"]
    gsi_others: dict[str, Float[Array, "4 sms"]]


def empty_detail(shape: Shape, parts: Collection[str]) -> Detail:
    def lanes(*causes: int) -> Array:
        return jnp.zeros((*causes, SUBCORES, shape.sms), jnp.float32)

    others = "sync", "com_struct", "com_data", *{"control"}.intersection(parts)
    return Detail(
        waiting={part: jnp.zeros(shape.ops, jnp.float32) for part in parts},
        awaited=jnp.zeros(shape.ops * WAITS, jnp.float32),
        served=jnp.zeros(shape.ops * len(Level), jnp.int32),
        blocked=lanes(Unit.LDST + len(Blocker)),
        gsi_mem_struct=lanes(len(Blocker)),
        gsi_mem_data=lanes(DRAIN + 1),
        gsi_others={part: lanes() for part in others},
    )


def first_ops(detail: Detail, ops: int) -> Detail:
    """Drop the padding of the tables by op."""
    return detail._replace(
        waiting={part: cycles[:ops].copy() for part, cycles in detail.waiting.items()},
        awaited=detail.awaited[: ops * WAITS].copy(),
        served=detail.served[: ops * len(Level)].copy(),
    )


def _spread(cause: Int[Array, "..."], cycles: Float[Array, "4 sms"], onto: Array) -> Array:
    cause, cycles = once((cause, cycles))
    return onto + jnp.where(jnp.arange(len(onto))[:, None, None] == cause, cycles, 0)


def charge_gsi(
    detail: Detail,
    warps: Warps,
    until: ByPart,
    blocker: Int[Array, " sms"],
    start: Float[Array, "4 sms"],
    end: Float[Array, "4 sms"],
) -> Detail:
    """Give each cycle of a gap to the first cause, in GSI's order, that any slot shows.

    Waits for data and barriers last from the start of the gap, and waits for a unit until its
    end, so each cause is bounded by one time.
    """

    def within(cycle: Array) -> Array:
        return once(earliest(latest(cycle, start), end))

    blame, fetched = (
        warps.blame,
        latest(warps.absent_until, until.get("control", warps.absent_until)),
    )
    assert blame is not None
    released, results = latest(until["sync"], fetched), latest(until["com_data"], until["mem_data"])
    operands = jnp.where(warps.port_until < NEVER, latest(results, released), NEVER)
    mem_struct_from = within(over(jnp.minimum, jnp.where(warps.unit == Unit.LDST, operands, NEVER)))
    com_struct_from = earliest(within(over(jnp.minimum, operands)), mem_struct_from)

    loading = jnp.where(until["mem_data"] > released, until["mem_data"], 0)
    longest = once(over(jnp.maximum, loading))
    wait = jnp.where(blame.load < 0, DRAIN, blame.load & (len(Level) - 1))
    known = jnp.where(loading < NEVER, loading, 0)
    slowest = (known == once(over(jnp.maximum, known))) & (known > start)
    cause = over(jnp.maximum, jnp.where(slowest, wait, -1))
    cause = jnp.where(cause < 0, blame.last_level, cause)  # an unanswered load has no level yet
    mem_data_to = earliest(within(longest), mem_struct_from)
    sync_to = once(earliest(latest(over(jnp.maximum, until["sync"]), mem_data_to), mem_struct_from))
    com_struct_from = latest(com_struct_from, sync_to)
    com_data_to = earliest(latest(over(jnp.maximum, results), sync_to), com_struct_from)
    others = {
        "sync": sync_to - mem_data_to,
        "com_struct": mem_struct_from - com_struct_from,
        "com_data": com_data_to - sync_to,
    }
    if "control" in until:
        last = over(jnp.maximum, until["control"])
        others["control"] = earliest(latest(last, com_data_to), com_struct_from) - com_data_to
    return detail._replace(
        gsi_mem_struct=_spread(blocker, end - mem_struct_from, detail.gsi_mem_struct),
        gsi_mem_data=_spread(cause, mem_data_to - start, detail.gsi_mem_data),
        gsi_others=jax.tree.map(jnp.add, detail.gsi_others, once(others)),
    )


def charge_blockers(
    detail: Detail, unit: Int[Array, "4 sms"], blocker: Int[Array, " sms"], execution: Execution
) -> Detail:
    cause = jnp.where(unit == Unit.LDST, unit + blocker, unit_of(jnp, unit))
    return detail._replace(blocked=_spread(cause, execution.blocked_cycles, detail.blocked))


def charge_issued_ops(
    detail: Detail,
    pending: ByPart,
    blame: Blame,
    issue: Issue,
    op: Int[Array, "4 sms"],
    previous_op: Int[Array, "4 sms"],
) -> tuple[Detail, ByPart]:
    """Charge what an issuing slot has waited to its op, and to the ops that it waited for."""
    cycles = once({part: jnp.round(choose_row(x, issue.row)) for part, x in pending.items()})
    load, compute = (choose_row(each, issue.row) for each in (blame.load, blame.compute))
    load = jnp.maximum(load, 0)
    rows = {
        "mem_data": load // len(Level) * WAITS + load % len(Level),
        "com_data": compute // len(Level) * WAITS + RESULT,
        "sync": previous_op * WAITS + SYNC,
    }
    awaited = detail.awaited
    for part, row in rows.items():
        awaited = add(awaited, row, cycles[part], issue.happens & (cycles[part] > 0))
    return detail._replace(
        waiting={x: add(detail.waiting[x], op, each, issue.happens) for x, each in cycles.items()},
        awaited=awaited,
    ), {part: issue.store(slots, 0.0) for part, slots in pending.items()}


def count_served(
    detail: Detail, author: Int[Array, " sms"], complete: Bool[Array, " sms"]
) -> Detail:
    """`author` is as in `Blame`."""
    return detail._replace(served=add(detail.served, author, 1, complete))


def charge_retired_ops(
    detail: Detail, pending: ByPart, warps: Warps, blame: Blame, retired: Bool[Array, "rows 4 sms"]
) -> tuple[Detail, ByPart]:
    """A finished warp waits at its last op, for its last access to memory."""
    cycles = jnp.round(jnp.where(retired, pending["mem_data"], 0)).reshape(-1)
    op = warps.cursors.of(jnp.arange(warps.unit.size, dtype=jnp.int32)).op
    awaited = jnp.where(blame.last_access.reshape(-1) < 0, op, blame.last_access.reshape(-1))
    waiting = detail.waiting | {"mem_data": add(detail.waiting["mem_data"], op, cycles, cycles > 0)}
    return detail._replace(
        waiting=waiting,
        awaited=add(detail.awaited, awaited * WAITS + DRAIN, cycles, cycles > 0),
    ), {part: jnp.where(retired, 0, slots) for part, slots in pending.items()}

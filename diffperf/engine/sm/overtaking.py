"""Accel-Sim's order of collection, in which an integer instruction gives way to most others.

An instruction's times are fixed when it issues. Under this order a later one can still take its
collector, so each sub-core remembers its last integer instruction, and postpones it if need be.
"""

from typing import NamedTuple

from diffperf.engine.arrays import NEVER, choose_row, is_any, latest, once, over
from diffperf.engine.shape import SUBCORES, Shape
from diffperf.engine.sm.collectors import ARBITERS, Collectors, Passage, held_until, whole_cycle
from diffperf.engine.sm.schedulers import Issue
from diffperf.support.array_types import Bool, Float, Int
from diffperf.support.deferred import Array, jnp
from diffperf.trace.kernel import NO_REGISTER, Unit


class Waiting(NamedTuple):
    """Each sub-core's last integer instruction."""

    is_open: Bool[Array, "4 sms"]  # it has no collector yet
    issued: Float[Array, "4 sms"]
    passage: Passage
    entry: Float[Array, "4 sms"]  # into its unit
    result: Float[Array, "4 sms"]
    row: Int[Array, "4 sms"]
    register: Int[Array, "4 sms"]


def none_waiting(shape: Shape) -> Waiting | None:
    if ARBITERS not in shape.on:
        return None
    rows = jnp.zeros((SUBCORES, shape.sms), jnp.int32)
    past = jnp.full(rows.shape, -NEVER, jnp.float32)
    return Waiting(rows < 0, past, Passage(past, past), past, past, rows, rows + NO_REGISTER)


def settle(
    waiting: Waiting, collectors: Collectors, issue: Issue, unit: Int[Array, "4 sms"]
) -> tuple[Waiting, Collectors]:
    """Give a collector to those that the instructions now issued cannot overtake.

    To do so, one must be in time, and by then the SM's oldest that waits for its unit.
    """
    start = waiting.passage.start
    is_late = (start < issue.cycle + 1) | (start <= choose_row(collectors.turn, unit))
    # The sub-core that issues first rotates.
    rank = (jnp.arange(SUBCORES)[:, None] - issue.cycle.astype(jnp.int32)) & (SUBCORES - 1)
    tied = (issue.cycle[:, None] == issue.cycle) & (rank[:, None] < rank)
    rivals = (issue.cycle[:, None] < issue.cycle) | tied
    rivals &= jnp.where(issue.happens, unit, -1)[:, None] == unit
    is_late |= over(jnp.logical_or, rivals & (collectors.first_free[:, None] >= start))
    follows = is_late | is_any(unit, Unit.INT, Unit.TENSOR)
    settles = once(waiting.is_open & issue.happens & follows)
    collectors = held_until(collectors, waiting.passage.done, settles)
    return waiting._replace(is_open=waiting.is_open & ~settles), collectors


def pass_over(
    ports_free: Float[Array, "units 4 sms"], issue: Issue, unit: Array, until: Array
) -> Float[Array, "units 4 sms"]:
    """Keep branches and uniform instructions in their issue registers. No result waits for them."""
    port = jnp.arange(len(ports_free))[:, None, None]
    is_lower = (port == Unit.BRANCH) & ~is_any(unit, Unit.BRANCH, Unit.TENSOR, Unit.UNIFORM)
    is_lower |= (port == Unit.UNIFORM) & (unit != Unit.UNIFORM)
    return jnp.where(
        is_lower & (ports_free >= issue.cycle + 1), latest(ports_free, until), ports_free
    )


def postpone(waiting: Waiting, collectors: Collectors, issue: Issue) -> Waiting:
    """Until a collector is free, and every older integer instruction of the SM has had one."""
    before, is_open = waiting.passage, waiting.is_open
    own = once(jnp.where(is_open, latest(before.start, collectors.first_free), before.start))
    older = waiting.issued[:, None] < waiting.issued
    turn = over(jnp.maximum, jnp.where(older, own[:, None], -NEVER))
    start = once(jnp.where(over(jnp.logical_or, issue.happens), latest(own, turn), before.start))
    done = jnp.where(start > before.start, latest(before.done, start + 1), before.done)
    entry = once(latest(waiting.entry, whole_cycle(done + 1, waiting.issued)))
    result = waiting.result + (entry - waiting.entry)
    return waiting._replace(
        is_open=is_open | (start > own), passage=Passage(start, done), entry=entry, result=result
    )

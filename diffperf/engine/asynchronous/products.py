"""Warpgroup products. They queue at each sub-core's tensor unit, and hold no operand collector."""

from typing import NamedTuple

from diffperf.engine.arrays import choose_row, columns, latest, once, over, rows_of
from diffperf.engine.component import Component, count
from diffperf.engine.fields import continuous, counted
from diffperf.engine.program import Setup
from diffperf.engine.shape import ASYNCHRONOUS, SUBCORES
from diffperf.engine.sm.pipeline import Execution, Pipelines
from diffperf.engine.sm.schedulers import Issue
from diffperf.support.array_types import Float, Int
from diffperf.support.deferred import Array, jnp
from diffperf.trace.kernel import Kind, Unit

_MOST_QUEUED = 8

FIELDS = {
    "wgmma.tail_cycles": continuous("cycles", 0, 1500, "From a warpgroup product's last step to its result; the next overlaps it", default=64.0),  # noqa: E501
    "wgmma.queue_entries": counted("products", 1, _MOST_QUEUED, "That a sub-core's tensor unit has under way", default=6),  # noqa: E501
}  # fmt: skip


class Products(NamedTuple):
    ends: Float[Array, "queued 4 sms"]  # of the latest ones, the last first
    # When shared memory has served all that was issued. Loads and stores go first, so it only
    # delays products.
    banks_free: Float[Array, " sms"]


def _idle(setup: Setup, _: None) -> Products | None:
    if ASYNCHRONOUS not in setup.shape.on:
        return None
    ends = jnp.zeros((_MOST_QUEUED, SUBCORES, setup.shape.sms), jnp.float32)
    return Products(ends, ends[0, 0])


def enqueue(
    setup: Setup,
    own: Products | None,
    pipelines: Pipelines,
    issue: Issue,
    op: Int[Array, "4 sms"],
    execution: Execution,
) -> tuple[Products | None, Pipelines, Execution]:
    """A full queue keeps the unit's issue register taken."""
    if own is None or setup.code.products is None:
        return own, pipelines, execution
    cycles, passes = columns(rows_of(setup.code.products, op))
    queues = once(issue.happens & (setup.code.info_of(op).kind == Kind.GROUP_PRODUCT))
    passes = over(jnp.add, jnp.where(issue.happens, passes, 0))
    banks_free = jnp.where(
        passes > 0, latest(own.banks_free, issue.sm_cycle) + passes, own.banks_free
    )
    end = once(latest(latest(execution.start, own.ends[0]) + cycles, banks_free))
    ends = jnp.where(queues, jnp.stack([end, *own.ends[:-1]]), own.ends)

    oldest = jnp.broadcast_to(setup.machine["wgmma.queue_entries"] - 1, op.shape)
    port_free = once(latest(execution.port_free, jnp.where(queues, choose_row(ends, oldest), 0)))
    blocked_cycles = port_free - execution.port_free
    is_tensor = jnp.arange(len(pipelines.unit_free))[:, None, None] == Unit.TENSOR
    pipelines = pipelines._replace(
        issue_register_free=jnp.where(is_tensor & queues, port_free, pipelines.issue_register_free),
        counts=count(pipelines.counts, blocked_compute_cycles=blocked_cycles),
    )
    execution = execution._replace(
        port_free=port_free,
        result=jnp.where(queues, end + setup.machine["wgmma.tail_cycles"], execution.result),
        blocked_cycles=execution.blocked_cycles + blocked_cycles,
    )
    return Products(ends, banks_free), pipelines, execution


PRODUCTS = Component(
    "Warpgroup products queue at the tensor units, and read shared memory", _idle, FIELDS
)

"""From issue to execution: issue register, operand collectors, input register and unit.

Each is the time at which it is next free, so a stalled unit backs up through all of them.
"""

from enum import IntEnum
from functools import partial
from typing import NamedTuple

import numpy as np

from diffperf.engine.arrays import NEVER, choose_row, earliest, latest, once, over, snap
from diffperf.engine.component import Component, Counts, count, no_counts
from diffperf.engine.program import OpInfo, Setup
from diffperf.engine.shape import SUBCORES
from diffperf.engine.sm import collectors, decoder, overtaking, pipes, tensor
from diffperf.engine.sm.collectors import (
    ARBITERS,
    MOST_BANKS,
    Collectors,
    Passage,
    collect,
    held_until,
    idle_collectors,
    whole_cycle,
)
from diffperf.engine.sm.overtaking import Waiting
from diffperf.engine.sm.schedulers import Issue
from diffperf.support.array_types import Bool, Float, Int
from diffperf.support.deferred import Array, jax, jnp
from diffperf.trace.kernel import NO_REGISTER, Kind, Unit

_EARLIEST_ARRIVAL_CYCLES = 3  # from an issue to the unit
_LOAD_PORT_SLACK_CYCLES = 4
_COUNTERS = {
    "blocked_compute_cycles": "That instructions waited for a compute unit: GCStack's Q_com",
    "blocked_memory_cycles": "That they waited for the LD/ST unit: its Q_mem",
}


class Blocker(IntEnum):
    """What keeps the LD/ST unit from taking the next instruction."""

    THROUGHPUT = 0
    BANK_CONFLICT = 1
    UNCOALESCED = 2
    MSHRS = 3
    NETWORK = 4


class Pipelines(NamedTuple):
    issue_register_free: Float[Array, "units 4 sms"]
    input_register_free: Float[Array, "units 4 sms"]
    unit_free: Float[Array, "units 4 sms"]
    collectors: Collectors
    waiting: Waiting | None
    ldst_free: Float[Array, " sms"]
    ldst_blocker: Int[Array, " sms"]
    # With Accel-Sim's arbiters: when a shared load can start and find the way to the banks free.
    load_port_free: Float[Array, " sms"]
    counts: Counts


class Pushback(NamedTuple):
    """L1's hold on the LD/ST unit."""

    until: Float[Array, " sms"]
    blocker: Int[Array, " sms"]


class Execution(NamedTuple):
    """The way of the issued instructions through the pipeline."""

    port_free: Float[Array, "4 sms"]  # when the issue register takes another
    start: Float[Array, "4 sms"]  # in the unit
    result: Float[Array, "4 sms"]  # unless it comes from L1 or beyond
    blocked_cycles: Float[Array, "4 sms"]  # spent in the input register: GCStack's Q counters
    precedes: Bool[Array, "4 4 sms"]  # [a, b]: a enters the LD/ST unit before b


def _idle(setup: Setup, _: None) -> Pipelines:
    units = jnp.zeros((pipes.port_count(setup.shape), SUBCORES, setup.shape.sms), jnp.float32)
    times, counts = units[0, 0], no_counts(_COUNTERS, units.shape[1:])
    idle = idle_collectors(setup.shape), overtaking.none_waiting(setup.shape)
    return Pipelines(units, units, units, *idle, times, times.astype(jnp.int32), times, counts)


def issue_register_free(pipelines: Pipelines, unit: Int[Array, "4 sms"]) -> Float[Array, "4 sms"]:
    return choose_row(pipelines.issue_register_free, unit)


def execute(
    setup: Setup, pipelines: Pipelines, issue: Issue, op: Int[Array, "4 sms"], pushback: Pushback
) -> tuple[Pipelines, Execution]:
    info = setup.code.info_of(op)
    pipelines, passage, waits = _collect(setup, pipelines, issue, op)
    port_free, arrival = (whole_cycle(x, issue.cycle) for x in (passage.start, passage.done + 1))

    on_ldst = once(issue.happens & (info.unit == Unit.LDST))
    precedes = _order_of_arrival(arrival, on_ldst)
    interval, result_cycles = setup.code.timing_of(op)
    holds = once(jnp.where(on_ldst, interval, 0))
    pipelines, ldst_start = _share_ldst(setup, pipelines, issue, info, holds, precedes, pushback)
    unit_free = jnp.where(on_ldst, ldst_start, choose_row(pipelines.unit_free, info.unit))
    start = once(latest(arrival, unit_free))

    ports = jnp.arange(len(pipelines.unit_free))[:, None, None]
    used = ports == once(jnp.where(issue.happens, info.unit, -1))
    pipelines = pipelines._replace(
        issue_register_free=jnp.where(used, port_free, pipelines.issue_register_free),
        input_register_free=jnp.where(used, start, pipelines.input_register_free),
        unit_free=jnp.where(used, start + interval, pipelines.unit_free),
    )
    # A cycle in which the LD/ST unit accepts another sub-core's instruction is not a blocked one.
    waited = jnp.where(issue.happens, start - arrival, 0)
    accepted = jnp.where(on_ldst, earliest(snap(waited / latest(interval, 1)), SUBCORES - 1), 0)
    result = latest(start + result_cycles, issue.cycle + 1)
    result, blocked = once((result, waited - accepted))
    in_memory = jnp.where(info.unit == Unit.LDST, blocked, 0)
    counts = count(
        pipelines.counts,
        blocked_compute_cycles=blocked - in_memory,
        blocked_memory_cycles=in_memory,
    )
    if pipelines.waiting is not None:
        new = Waiting(waits, issue.cycle, passage, start, result, issue.row, info.destination)
        pipelines = pipelines._replace(
            collectors=collectors.expect_result(setup, pipelines.collectors, issue, info, result),
            waiting=jax.tree.map(partial(jnp.where, waits), new, pipelines.waiting),
        )
    return pipelines._replace(counts=counts), Execution(port_free, start, result, blocked, precedes)


def _collect(
    setup: Setup, pipelines: Pipelines, issue: Issue, op: Int[Array, "4 sms"]
) -> tuple[Pipelines, Passage, Bool[Array, "4 sms"]]:
    """Also returns which instructions have yet to get their collector, and may be overtaken."""
    unit, waiting, own = setup.code.info_of(op).unit, pipelines.waiting, pipelines.collectors
    input_free, ports_free = (
        choose_row(pipelines.input_register_free, unit),
        pipelines.issue_register_free,
    )
    if waiting is None:
        own, passage = collect(setup, own, issue, op, input_free)
        waits = jnp.zeros_like(issue.happens)
    else:
        waiting, own = overtaking.settle(waiting, own, issue, unit)
        own, passage = collect(setup, own, issue, op, input_free)
        is_first = issue.happens & (passage.start <= latest(issue.cycle + 1, own.first_free))
        is_first &= setup.machine[ARBITERS]
        next_free = whole_cycle(earliest(passage.done, own.second_free), issue.cycle)
        ports_free = overtaking.pass_over(
            ports_free, issue, unit, jnp.where(is_first, next_free, -NEVER)
        )
        waits = once(issue.happens & (unit == Unit.INT) & setup.machine[ARBITERS])
    own = held_until(own, passage.done, issue.happens & ~waits)
    return (
        pipelines._replace(issue_register_free=ports_free, collectors=own, waiting=waiting),
        passage,
        waits,
    )


def postpone(pipelines: Pipelines, before: Waiting, issue: Issue) -> tuple[Pipelines, Waiting]:
    """The integer instructions that have been overtaken, and with them their unit."""
    after = overtaking.postpone(before, pipelines.collectors, issue)
    own = jnp.arange(len(pipelines.unit_free))[:, None, None] == Unit.INT
    ports_free, inputs_free, units_free = pipelines[:3]
    port_free = whole_cycle(after.passage.start, after.issued)
    return pipelines._replace(
        issue_register_free=jnp.where(own, latest(ports_free, port_free), ports_free),
        input_register_free=jnp.where(own, latest(inputs_free, after.entry), inputs_free),
        unit_free=jnp.where(own, units_free + (after.entry - before.entry), units_free),
        waiting=after,
    ), after


def _order_of_arrival(
    arrival: Float[Array, "4 sms"], on_ldst: Bool[Array, "4 sms"]
) -> Bool[Array, "4 4 sms"]:
    subcore = np.arange(SUBCORES)[:, None]
    tied = (arrival[:, None] == arrival) & (subcore[:, None] < subcore)
    return once(((arrival[:, None] < arrival) | tied) & on_ldst[:, None])


def _share_ldst(
    setup: Setup,
    pipelines: Pipelines,
    issue: Issue,
    info: OpInfo,
    holds: Float[Array, "4 sms"],
    precedes: Bool[Array, "4 4 sms"],
    pushback: Pushback,
) -> tuple[Pipelines, Float[Array, "4 sms"]]:
    """Queue this step's memory instructions for the SM's one LD/ST unit. Returns their turns."""
    ahead = over(jnp.add, jnp.where(precedes, holds[:, None], 0))
    # The queue is counted from the SM's slowest clock. Counting from each arrival would let a
    # sub-core that runs ahead hold the unit against instructions that really come first.
    soonest = issue.sm_cycle + _EARLIEST_ARRIVAL_CYCLES
    free, total = once((latest(pipelines.ldst_free, soonest, pushback.until), over(jnp.add, holds)))
    if ARBITERS in setup.shape.on:
        loads = (holds > 0) & (info.kind == Kind.SHARED) & (info.destination != NO_REGISTER)
        pipelines, free = _through_load_port(setup, pipelines, free, loads)

    conflict = jnp.where(info.kind == Kind.SHARED, Blocker.BANK_CONFLICT, Blocker.UNCOALESCED)
    repeats = (holds > 0) & (info.passes > 1)
    own = over(jnp.maximum, jnp.where(repeats, conflict, Blocker.THROUGHPUT))
    blocker = jnp.where(pushback.until > soonest, pushback.blocker, own)
    return pipelines._replace(
        ldst_free=jnp.where(total > 0, free + total, pipelines.ldst_free),
        ldst_blocker=jnp.where(total > 0, blocker, pipelines.ldst_blocker),
    ), free + ahead


def _through_load_port(
    setup: Setup, pipelines: Pipelines, free: Float[Array, " sms"], loads: Bool[Array, "4 sms"]
) -> tuple[Pipelines, Float[Array, " sms"]]:
    """Results that wait for a bank close the gaps in shared memory's pipeline, then stall it."""
    each = collectors.load_port_cycles(setup, pipelines.collectors)
    total = over(jnp.add, jnp.where(loads & setup.machine[ARBITERS], each, 0))
    before = pipelines.load_port_free
    after = jnp.where(total > 0, latest(before, free) + total, before)
    free = jnp.where(total > 0, latest(free, before - _LOAD_PORT_SLACK_CYCLES), free)
    return pipelines._replace(load_port_free=after), once(free)


PIPELINES = Component(
    "From issue to execution: operand collectors, register banks and units",
    _idle,
    collectors.FIELDS | decoder.FIELDS | pipes.FIELDS | tensor.FIELDS,
    derived=lambda x: {
        "subcore_banks": jnp.minimum(x["sm.register_banks"] // SUBCORES, MOST_BANKS)
    },
    sizes=lambda x: {"register_banks": 2 if x["sm.register_banks"] <= 2 * SUBCORES else MOST_BANKS},
    counters=_COUNTERS,
)

"""The issue stage. In each step every sub-core, at its own clock, issues its next instruction."""

from functools import partial

from diffperf.engine import horizons
from diffperf.engine.accounts.charging import charge_issue
from diffperf.engine.arrays import NEVER, is_any, latest, once, over, take
from diffperf.engine.asynchronous import products
from diffperf.engine.control import Pace, in_sms
from diffperf.engine.l1 import accesses, backpressure
from diffperf.engine.program import OpInfo, Setup
from diffperf.engine.sm import blocks, control_bits, pipeline, schedulers
from diffperf.engine.sm.decoder import BLOCK_FENCES
from diffperf.engine.sm.pipeline import Execution, Pipelines
from diffperf.engine.sm.schedulers import Issue
from diffperf.engine.sm.warps import (
    Cursor,
    Level,
    Warps,
    Write,
    look_ahead,
    postpone_result,
    raise_counters,
    write_register,
)
from diffperf.engine.state import COMPONENTS, State
from diffperf.isa.control import NO_COUNTER
from diffperf.support.array_types import Int
from diffperf.support.deferred import Array, jnp
from diffperf.trace.kernel import BULK, Kind, Unit

ISSUE_STEPS = 4  # in a round
_READ_CYCLES = 6  # from entering a unit until its sources may be overwritten


def issue_instructions(setup: Setup, state: State, pace: Pace) -> State:
    return pace.repeat(partial(_step, setup), state, ISSUE_STEPS)


def _step(setup: Setup, state: State, is_wanted: Array | bool) -> State:
    horizon = jnp.where(is_wanted, horizons.issue_cycle(setup, state), -NEVER)
    chance = schedulers.next_chance(state, horizon)
    due = over(jnp.logical_or, chance.happens)
    return in_sms(setup.shape, due, partial(_issue, setup, chance), state)


def _issue(setup: Setup, chance: schedulers.Chance, state: State) -> State:
    chosen, issue = schedulers.choose(setup, state, chance)
    before = state.warps.cursors.of(issue.slot)
    info = setup.code.info_of(before.op)
    pushback = backpressure.pushback(state.l1.stages, state.accesses)
    pipelines, execution = pipeline.execute(setup, state.pipelines, issue, before.op, pushback)
    queued, pipelines, execution = products.enqueue(
        setup, state.products, pipelines, issue, before.op, execution
    )
    books = charge_issue(setup, state, issue, before, info, execution)

    access = accesses.Access(
        issue.slot, before.op, before.request, before.block_start, execution.start
    )
    queue = accesses.push(
        state.accesses, access, info, execution, issue.happens & (info.requests > 0)
    )
    warps = _reserve_destination(setup, state.warps, issue, before.op, info, execution)
    warps, cursor = _advance(setup, warps, issue, before, info, execution)
    warps = look_ahead(setup, warps, issue.slot, cursor, issue.store)
    warps = _hold_at_block_fence(setup, warps, issue, info, execution)
    warps = _claim_issue_registers(setup, warps, pipelines, issue, info, execution, cursor)
    pipelines, warps = _postpone_overtaken(setup, state.pipelines, pipelines, warps, issue)
    barriers, warps, ldst_free = blocks.synchronise(
        setup, state.blocks, warps, issue, before.op, cursor, pipelines.ldst_free
    )
    state = state._replace(
        blocks=barriers,
        warps=warps,
        schedulers=chosen,
        pipelines=pipelines._replace(ldst_free=ldst_free),
        products=queued,
        accesses=queue,
        books=books,
    )
    hooks = {name: each.after_issue for name, each in COMPONENTS.items() if each.after_issue}
    return state._replace(**{name: hook(setup, state, issue, info) for name, hook in hooks.items()})


def _reserve_destination(
    setup: Setup,
    warps: Warps,
    issue: Issue,
    op: Int[Array, "4 sms"],
    info: OpInfo,
    execution: Execution,
) -> Warps:
    loads = is_any(info.kind, Kind.LOAD, Kind.UNCACHED_LOAD, Kind.ATOMIC, Kind.ASYNC_COPY, *BULK)
    cycle = jnp.where(info.requests > 0, NEVER, execution.result)
    write = Write(info.destination, cycle, loads, op, Level.L1)
    warps = write_register(setup, warps, issue.slot, write, issue.happens)
    if setup.code.control is None:
        return warps
    control = setup.code.control_of(op)
    sources = jnp.where(
        control.source_counter == control.result_counter, NO_COUNTER, control.source_counter
    )
    counters = map(control_bits.register_of, (control.result_counter, sources))
    never = jnp.zeros_like(loads)
    write = write._replace(
        register=jnp.stack([*counters, jnp.full_like(op, control_bits.STALL_COUNT)]),
        cycle=jnp.stack(
            [execution.result, execution.start + _READ_CYCLES, issue.cycle + control.gap_cycles]
        ),
        from_memory=jnp.stack([loads, never, never]),
    )
    return raise_counters(setup, warps, issue.slot, write, issue.happens)


def _advance(
    setup: Setup,
    warps: Warps,
    issue: Issue,
    before: Cursor,
    info: OpInfo,
    execution: Execution,
) -> tuple[Warps, Cursor]:
    """Move each issuing warp to its next instruction."""
    position, queued = before.position + 1, info.requests > 0
    cursor = before._replace(
        position=position,
        request=before.request + info.requests,
        op=take(setup.program.stream, jnp.maximum(jnp.minimum(position, before.end - 1), 0)),
        last_kind=jnp.where(info.is_block_fence, Kind.COMPUTE, info.kind),
        outstanding=before.outstanding + queued,
        written=latest(before.written, execution.result),
    )
    if setup.code.control is not None:
        access = control_bits.one_access(setup.code.control_of(before.op))
        cursor = cursor._replace(unanswered=before.unanswered + queued * access)
    blame = warps.blame and warps.blame._replace(
        last_access=issue.store(warps.blame.last_access, before.op, queued)
    )
    cursors = warps.cursors.moved(issue.slot, once(cursor), issue.happens)
    return warps._replace(cursors=cursors, blame=blame), cursor


def _hold_at_block_fence(
    setup: Setup, warps: Warps, issue: Issue, info: OpInfo, execution: Execution
) -> Warps:
    if BLOCK_FENCES not in setup.shape.on:
        return warps
    until = issue.store(warps.sync_until, execution.result, info.is_block_fence)
    return warps._replace(sync_until=until)


def _claim_issue_registers(
    setup: Setup,
    warps: Warps,
    pipelines: Pipelines,
    issue: Issue,
    info: OpInfo,
    execution: Execution,
    cursor: Cursor,
) -> Warps:
    """Hold back every warp that needs the unit just issued to, and point the issuer at its next."""
    unit = once(setup.code.info_of(cursor.op).unit)
    free = jnp.where(cursor.finished, NEVER, pipeline.issue_register_free(pipelines, unit))
    rivals = warps.unit == once(jnp.where(issue.happens, info.unit, -1))
    claimed = jnp.where(rivals, latest(execution.port_free, warps.port_until), warps.port_until)
    return warps._replace(port_until=issue.store(claimed, free), unit=issue.store(warps.unit, unit))


def _postpone_overtaken(
    setup: Setup, before: Pipelines, pipelines: Pipelines, warps: Warps, issue: Issue
) -> tuple[Pipelines, Warps]:
    if (waiting := pipelines.waiting) is None:
        return pipelines, warps
    pipelines, later = pipeline.postpone(pipelines, waiting, issue)
    warps = postpone_result(setup, warps, later.row, later.register, waiting.result, later.result)
    until = warps.port_until
    for unit in Unit.INT, Unit.BRANCH, Unit.UNIFORM:
        free = pipelines.issue_register_free[unit]
        moved = once(jnp.where(free > before.issue_register_free[unit], unit, -1))
        until = jnp.where(warps.unit == moved, latest(until, free), until)
    return pipelines, warps._replace(port_until=until)

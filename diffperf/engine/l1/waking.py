"""The completion stage. In each step every SM tells a warp when one of its accesses completes."""

from functools import partial

from diffperf.engine.accounts import detail
from diffperf.engine.arrays import is_any, latest, put
from diffperf.engine.asynchronous import mbarriers
from diffperf.engine.control import Due, Pace, in_sms
from diffperf.engine.l1 import completions
from diffperf.engine.l1.completions import Record
from diffperf.engine.program import OpInfo, Setup
from diffperf.engine.sm import control_bits
from diffperf.engine.sm.warps import Level, Warps, Write, look_ahead, raise_counters, write_register
from diffperf.engine.state import State
from diffperf.support.array_types import Bool
from diffperf.support.deferred import Array, jnp
from diffperf.trace.kernel import Kind

_TURN_STEPS = 6


def wake_warps(setup: Setup, state: State, pace: Pace) -> State:
    return pace.while_due(
        lambda state: Due(state.completions.done.first_cycle),
        lambda state, _, due: in_sms(setup.shape, due, partial(_step, setup, due), state),
        state,
        _TURN_STEPS,
    )


def _step(setup: Setup, due: Bool[Array, " sms"], state: State) -> State:
    table, access, record = completions.take_done(state.completions, due)
    info, books = setup.code.info_of(record.op), state.books
    table = completions.release_copy(table, access, record, due & (info.kind == Kind.ASYNC_COPY))
    warps = _wake(setup, state.warps, record, info, due)
    if books.detail:
        author = record.op * len(Level) + record.level
        books = books._replace(detail=detail.count_served(books.detail, author, due))
    signalled = mbarriers.after_access(setup, state, record, due)
    return state._replace(warps=warps, completions=table, mbarriers=signalled, books=books)


def _wake(
    setup: Setup, warps: Warps, record: Record, info: OpInfo, due: Bool[Array, " sms"]
) -> Warps:
    def store(table: Array, values: Array, where: Array | bool) -> Array:
        return put(table.reshape(-1), record.slot, values, due & where).reshape(table.shape)

    cursor = warps.cursors.of(record.slot)
    is_store = is_any(info.kind, Kind.STORE, Kind.LOCAL_STORE, Kind.BULK_STORE)
    write = Write(info.destination, record.cycle, True, record.op, record.level)
    if setup.code.control is not None:
        control = setup.code.control_of(record.op)
        cursor = cursor._replace(unanswered=cursor.unanswered - control_bits.one_access(control))
        counter = write._replace(register=control_bits.register_of(control.result_counter))
        warps = raise_counters(setup, warps, record.slot, counter, due)
    cursor = cursor._replace(
        outstanding=cursor.outstanding - 1,
        written=latest(cursor.written, jnp.where(is_store, 0, record.cycle)),
        acknowledged=latest(cursor.acknowledged, jnp.where(is_store, record.cycle, 0)),
    )
    blame = warps.blame and warps.blame._replace(
        last_level=jnp.where(due & ~is_store, record.level, warps.blame.last_level)
    )
    warps = warps._replace(cursors=warps.cursors.moved(record.slot, cursor, due), blame=blame)
    warps = write_register(setup, warps, record.slot, write, due)
    return look_ahead(setup, warps, record.slot, cursor, store)

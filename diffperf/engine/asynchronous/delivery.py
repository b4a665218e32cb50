"""The stage in which signals reach their barriers. In each step an SM takes at most one."""

from functools import partial

from diffperf.engine import horizons
from diffperf.engine.arrays import NEVER, is_any, latest, once, put, take
from diffperf.engine.asynchronous import clusters
from diffperf.engine.asynchronous.mbarriers import (
    NOTHING,
    Barrier,
    Cause,
    Mbarriers,
    Message,
    row_of,
    signal_at,
)
from diffperf.engine.control import Due, Pace
from diffperf.engine.program import Setup
from diffperf.engine.state import State
from diffperf.support.array_types import Bool, Float, Int
from diffperf.support.deferred import Array, jax, jnp
from diffperf.trace.kernel import Action, Signal

_TURN_STEPS = 2


def deliver_signals(setup: Setup, state: State, pace: Pace) -> State:
    if state.mbarriers is None:
        return state
    own = pace.while_due(
        lambda each: Due(each.queue.first_cycle),
        lambda each, plan, due: _step(setup, each, plan.cycle, due),
        state.mbarriers,
        _TURN_STEPS,
    )
    return pace.once(partial(_delivered, setup), state._replace(mbarriers=own))


def _delivered(setup: Setup, state: State) -> State:
    own = state.mbarriers
    assert own is not None
    state = state._replace(mbarriers=own._replace(due=jnp.full_like(own.due, NEVER)))
    reach = horizons.slowest_cycle(setup, state) + setup.machine["cluster.hop_cycles"]
    # An SM whose misses are stuck looks slow, and only the others' progress lets the uncore go on.
    safe = jnp.where(
        setup.program.cluster_blocks > 1, latest(reach, state.crossbars.horizon), NEVER
    )
    return state._replace(mbarriers=state.mbarriers and state.mbarriers._replace(safe=safe))


def _step(
    setup: Setup, own: Mbarriers, cycle: Float[Array, " sms"], due: Bool[Array, " sms"]
) -> Mbarriers:
    sm, message = jnp.arange(len(due), dtype=jnp.int32), own.queue.first
    signal, _ = signal_at(setup, jnp.where(due, message.signal + own.sent, 0))
    is_local = is_any(signal.action, Action.START, Action.WAIT)
    target = once(jnp.where(is_local, sm, clusters.sm_of_rank(setup, signal.rank)))
    cycle = jnp.where(due, cycle, 0) + (target != sm) * setup.machine["cluster.hop_cycles"]

    nobody, bids = jnp.full_like(sm, len(sm)), once(jnp.where(due, sm, len(sm)))
    sender = once(nobody.at[target].min(bids, mode="promise_in_bounds"))
    goes, comes = once((due & (take(sender, target) == sm), sender < len(sm)))
    is_last = goes & (signal.has_more == 0)
    own = own._replace(queue=own.queue.drop(is_last), sent=jnp.where(is_last, 0, own.sent + goes))
    sender = jnp.where(comes, sender, sm)
    message, signal, cycle = jax.tree.map(lambda x: take(once(x), sender), (message, signal, cycle))
    return _receive(setup, own, message, signal, cycle, comes)


def _receive(
    setup: Setup,
    own: Mbarriers,
    message: Message,
    signal: Signal,
    cycle: Float[Array, " sms"],
    where: Bool[Array, " sms"],
) -> Mbarriers:
    row = once(row_of(setup, message.block_start, signal.address))
    before, waits = own.barrier(row), where & (signal.action == Action.WAIT)
    after, ends = _signalled(before, signal, message.author, cycle)
    own = own.with_barrier(row, after, where & ~waits)

    # If a warp's lanes wait at several barriers, the last that is still closed stands for them.
    closed = once(waits & ((before.needed == 0) | (before.phase & 1 == signal.parity)))
    awaited = put(own.awaited.reshape(-1), message.slot, row, closed).reshape(own.awaited.shape)
    asks = _slots(own) == once(jnp.where(waits, message.slot, NOTHING))
    opens = awaited == once(jnp.where(where & ~waits & ends, row, NOTHING - 1))
    end, author = once((jnp.where(waits, before.ended, after.ended), after.phase >> 1))
    author = once(jnp.where(waits, before.phase >> 1, author))
    passes = opens | (asks & ~closed & (awaited == NOTHING))
    known = jnp.where(own.until < NEVER, own.until, 0)
    return own._replace(
        awaited=jnp.where(opens, NOTHING, awaited),
        until=jnp.where(passes, latest(known, end), jnp.where(asks & closed, NEVER, own.until)),
        author=jnp.where(passes & (own.cause == Cause.BULK_LOAD), author, own.author),
    )


def _slots(own: Mbarriers) -> Int[Array, "rows 4 sms"]:
    return jnp.arange(own.until.size, dtype=jnp.int32).reshape(own.until.shape)


def _signalled(
    before: Barrier, signal: Signal, author: Int[Array, " sms"], cycle: Float[Array, " sms"]
) -> tuple[Barrier, Bool[Array, " sms"]]:
    """Also returns whether a phase ends: when neither arrivals nor bytes are pending."""
    needed = before.needed - jnp.where(signal.action == Action.LEAVE, signal.arrivals, 0)
    pending = before.pending - signal.arrivals
    pending_bytes, starts = (
        before.pending_bytes + signal.expected_bytes,
        signal.action == Action.START,
    )
    ends = once(~starts & (before.needed > 0) & (pending <= 0) & (pending_bytes == 0))
    signalled = latest(before.signalled, cycle)
    author = jnp.where(signal.expected_bytes < 0, author, before.phase >> 1)
    phase = author << 1 | (before.phase & 1) ^ ends
    ended = jnp.where(ends, signalled, before.ended)
    after = Barrier(needed, pending + ends * needed, pending_bytes, phase, signalled, ended)
    fresh = Barrier(signal.arrivals, signal.arrivals, 0 * pending, signal.parity, cycle, 0 * cycle)
    return once(jax.tree.map(lambda a, b: jnp.where(starts, a, b), fresh, after)), ends

"""The lookup stage. In each step every SM's L1 takes the next line of its oldest access."""

from functools import partial

from diffperf.engine import horizons
from diffperf.engine.arrays import NEVER, earliest, once, take
from diffperf.engine.buffers import packets, tags
from diffperf.engine.control import ANY_TIME, Due, Pace, in_sms
from diffperf.engine.l1 import accesses, cache, completions, residency
from diffperf.engine.l1.completions import Completions, Record
from diffperf.engine.l1.prefetch import prefetch
from diffperf.engine.l1.requests import Request, next_request
from diffperf.engine.program import Setup
from diffperf.engine.state import State
from diffperf.support.array_types import Bool
from diffperf.support.deferred import Array, jnp
from diffperf.trace.kernel import Kind

# For each SM that could issue instead, this many must wait for the stage to take another step.
_QUORUM = 0.5
_TURN_STEPS = 4


def look_up_lines(setup: Setup, state: State, pace: Pace) -> State:
    def plan(state: State) -> Due:
        able = state.completions.has_room & state.l1.misses.has_room & ~state.l1.blocked
        return Due(jnp.where(able, cache.next_lookup_cycle(setup, state), NEVER))

    return pace.while_due(
        plan,
        lambda state, _, due: in_sms(setup.shape, due, partial(_step, setup, due), state),
        state,
        _TURN_STEPS,
        earliest(horizons.reply_cycle(setup, state), ANY_TIME),
        _QUORUM * horizons.issuing_sms(setup, state, horizons.own_cycle(setup, state)),
    )


def _step(setup: Setup, due: Bool[Array, " sms"], state: State) -> State:
    queue, l1 = state.accesses, state.l1
    l1 = l1._replace(lines=residency.invalidate(l1.lines, setup.launch, l1.stages.served, due))
    access, request = accesses.oldest(queue), next_request(setup, queue)
    lookup, row = cache.look_up(setup, l1, request), cache.next_flight(l1)[0]
    reusable = state.completions.record(row).pending == 0
    served = once(due & reusable & (lookup.cycle < NEVER))

    queue = queue._replace(record=jnp.where(queue.lookups == 0, row, queue.record))
    entry = jnp.where(lookup.fetches, lookup.found.entry, -1)
    flags = ~request.is_store, request.is_awaited, take(setup.code.atomic_turns, access.op)
    sent = tags.mask_of(lookup.missing)
    flight = packets.Flight(request.line, request.words, entry, queue.record, *flags, sent)
    table = _open(setup, state, queue, request, lookup, served)
    # A hit needs no flight, unless its row holds the record of its access.
    flies = once(served & tags.any_of(lookup.missing | lookup.joining))
    l1 = cache.commit(setup, l1, request, lookup, served)._replace(
        blocked=l1.blocked | (due & ~served),
        flights=packets.file_flight(l1.flights, row, flight, flies),
        flown=l1.flown + (flies | (served & (queue.lookups == 0))),
    )
    queue = accesses.progress(queue, request.info, lookup.packets, lookup.finishes, served)
    state = state._replace(accesses=queue, l1=l1, completions=table)
    return prefetch(setup, state, access, request, lookup, served)


def _open(
    setup: Setup,
    state: State,
    queue: accesses.AccessQueue,
    request: Request,
    lookup: cache.Lookup,
    served: Bool[Array, " sms"],
) -> Completions:
    """Add what the lookup waits for to its access, which also waits for its own last lookup."""
    access, first = accesses.oldest(queue), queue.lookups == 0
    last = lookup.finishes & request.is_last
    copies = served & first & (request.info.kind == Kind.ASYNC_COPY)
    table, follows = completions.chain_copy(state.completions, queue.record, access.slot, copies)
    old = table.record(queue.record)
    pending = jnp.where(first, 2 + follows, old.pending)
    pending += lookup.packets + tags.count(lookup.joining)
    record = Record(access.slot, access.op, pending, old.level, jnp.where(first, -NEVER, old.cycle))
    record = completions.settled(
        record, last, *cache.known_completion(setup, state.l1, request, lookup)
    )
    complete = jnp.where(request.is_awaited, record.complete, last)
    return completions.store(table, queue.record, record, served, complete)

"""Lines that L1 fetches on a prefetcher's word, right after the lookup that prompted them.

They take banks, MSHRs, cache lines and bandwidth as a load's do, but no warp waits for them.
"""

from diffperf.engine.arrays import columns, once, take
from diffperf.engine.buffers import packets, tags
from diffperf.engine.component import count
from diffperf.engine.l1 import accesses, cache, completions, miss_queue, residency
from diffperf.engine.l1.requests import Request
from diffperf.engine.policies.prefetching import Load
from diffperf.engine.program import PAGE_LINES, OpColumns, Setup
from diffperf.engine.state import State
from diffperf.support.array_types import Bool, Float, Int
from diffperf.support.deferred import Array, jax, jnp

_Caches = tuple[cache.L1, completions.Completions]


def prefetch(
    setup: Setup,
    state: State,
    access: accesses.Access,
    request: Request,
    lookup: cache.Lookup,
    served: Bool[Array, " sms"],
) -> State:
    policy, before = setup.shape.policy("l1.prefetcher"), state.l1.prefetcher
    if policy is None or before is None:
        return state
    asks, pc = served & lookup.fetches, OpColumns.of(take(setup.program.ops, access.op)).pc
    load = Load(request.address, lookup.packets > 0, pc, access.slot // len(served))
    wanted, following = policy(setup.machine, load, before.state, axis=-1)
    kept = jax.tree.map(lambda new, old: jnp.where(asks, new, old), following, before.state)
    l1 = state.l1._replace(prefetcher=before.after(kept, jnp.bool_(False)))

    def fetch(caches: _Caches, address: Int[Array, " sms"]) -> tuple[_Caches, None]:
        line, is_mapped = _line_at(setup, address)
        l2_slice = columns(take(setup.program.placement, line))[0]
        own = request._replace(line=line, address=address, l2_slice=l2_slice)
        return _fetch(setup, *caches, own, lookup.cycle, asks & is_mapped), None

    (l1, table), _ = jax.lax.scan(fetch, (l1, state.completions), wanted.reshape(-1, len(served)))
    return state._replace(l1=l1, completions=table)


def _line_at(setup: Setup, address: Int[Array, " sms"]) -> tuple[Array, Bool[Array, " sms"]]:
    """Its number, and whether it lies in a page that the trace touches."""
    pages, row = setup.program.pages, jnp.zeros_like(address)
    assert pages is not None
    for halving in range(1, len(pages).bit_length()):
        further = row + (len(pages) >> halving)
        row = jnp.where(columns(take(pages, further))[0] <= address, further, row)
    start, first_line = columns(take(pages, row))
    is_mapped = (start <= address) & (address - start < PAGE_LINES) & (first_line >= 0)
    return jnp.where(is_mapped, first_line + address - start, 0), is_mapped


def _fetch(
    setup: Setup,
    l1: cache.L1,
    table: completions.Completions,
    request: Request,
    cycle: Float[Array, " sms"],
    wanted: Bool[Array, " sms"],
) -> _Caches:
    """A prefetch that would have to wait for room is dropped."""
    found = residency.find(setup, l1.lines, request, cycle)
    absent = tags.is_absent(found.contents.filled)
    reserves = ~tags.any_of(tags.is_awaited(found.contents.filled))
    row, own = cache.next_flight(l1)
    opens = jnp.where(reserves, l1.reserved.opens(residency.replaceable(setup, l1.lines)), 0)
    fits = (
        l1.misses.has_room
        & (table.record(row).pending == 0)
        & (jnp.maximum(opens, found.vacated) <= cycle)
    )
    goes = once(wanted & fits & tags.any_of(absent))
    missing, nothing = once(absent & goes), jnp.zeros_like(absent)

    flags = jnp.ones_like(goes), jnp.zeros_like(goes), 0 * row
    flight = packets.Flight(request.line, 0 * row, found.entry, row, *flags, tags.mask_of(missing))
    record = completions.Record(0 * row, 0 * row, tags.count(missing), 0 * row, cycle)
    # It counts as a part of the load's request, which it holds up if it leaves its bank late.
    miss = miss_queue.Miss(
        packets.with_port(own, request.l2_slice), (l1.stages.served - 1) << 1 | 1, l1.flown
    )
    line = tags.after_load(found.contents, missing, nothing, packets.waiter_of(own))
    return l1._replace(
        lines=residency.touch(setup, l1.lines, request, found, line, goes),
        reserved=l1.reserved.hold(goes & reserves),
        misses=miss_queue.add(l1.misses, miss, cycle, missing),
        flights=packets.file_flight(l1.flights, row, flight, goes),
        flown=l1.flown + goes,
        counts=count(l1.counts, l1_prefetches=record.pending),
    ), completions.store(table, row, record, goes, jnp.zeros_like(goes))

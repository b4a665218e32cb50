"""The uncore's stage: the two crossbars, L2 and DRAM each run in turn, as far as is safe.

A packet needs `l2.latency_cycles` to reach its slice, and a miss `dram.latency_cycles` to reach
its channel. Each part can therefore run that far ahead of the one that feeds it, and the SMs
can run ahead of the requests that they have sent, without meeting an event out of order.
"""

from typing import Any, NamedTuple

from diffperf.engine import horizons
from diffperf.engine.arrays import NEVER, earliest
from diffperf.engine.buffers.packets import Flights
from diffperf.engine.control import Pace
from diffperf.engine.l1.writeback import next_reply_cycle
from diffperf.engine.program import Setup
from diffperf.engine.state import State
from diffperf.engine.uncore import crossbars, dram, l2
from diffperf.engine.uncore.l2 import Ports
from diffperf.support.array_types import Bool, Float
from diffperf.support.deferred import Array, jnp

# The uncore runs once its lead on the slowest SM is down to this share of L2's latency.
_LEAST_LEAD = 0.375
_CROSSBAR_TURN_STEPS, _TURN_STEPS = 16, 6


class _Uncore(NamedTuple):
    crossbars: crossbars.Crossbars
    l2: l2.L2
    dram: dram.Dram

    @property
    def ports(self) -> Ports:
        links, channels = self.crossbars, self.dram
        return Ports(links.requests.outputs, links.replies.inputs, channels.misses, channels.fills)

    @property
    def is_busy(self) -> Bool[Array, ""]:
        return self.crossbars.owes_replies.any() | self.dram.is_busy


def run_uncore(setup: Setup, state: State, pace: Pace) -> State:
    """Advance it until it is well ahead of the slowest SM, or has answered one that waits."""
    l1, sends = state.l1, horizons.request_cycle(setup, state, horizons.own_cycle(setup, state))
    first_send, lead_cycles = sends.min(), _LEAST_LEAD * setup.machine["l2.latency_cycles"]
    # An SM that waits for a buffer or an MSHR gets its turn after each advance.
    is_held = ((sends >= NEVER) & (l1.blocked | l1.misses.any_waiting)).any()

    def next_request(uncore: _Uncore) -> Float[Array, ""]:
        """No SM sends anything before this, even if a reply makes it."""
        reply = next_reply_cycle(uncore.crossbars.replies.outputs, state.port).min()
        return earliest(first_send, reply)

    def is_behind(uncore: _Uncore) -> Bool[Array, ""]:
        return uncore.is_busy & (next_request(uncore) + lead_cycles >= uncore.crossbars.horizon)

    # An uncore with nothing to do keeps up with the SMs for free.
    uncore = _Uncore(state.crossbars, state.l2, state.dram)
    uncore = _reaching(pace, uncore, first_send, ~uncore.is_busy & (first_send < NEVER))
    advances = pace.kept(is_behind(uncore))
    uncore = pace.while_wanted(
        lambda each, has_run: ~is_held & is_behind(each) if has_run else advances,
        lambda each, go: _advance(setup, pace, l1.flights, each, next_request(each), go),
        uncore,
    )
    blocked = pace.once(lambda each: each & ~advances & uncore.is_busy, l1.blocked)
    return state._replace(**uncore._asdict(), l1=l1._replace(blocked=blocked))


def _reaching(pace: Pace, uncore: _Uncore, cycle: Array, where: Array) -> _Uncore:
    horizon = pace.once(lambda old: jnp.where(where, cycle, old), uncore.crossbars.horizon)
    return uncore._replace(crossbars=uncore.crossbars._replace(horizon=horizon))


def _advance(
    setup: Setup, pace: Pace, flights: Flights, uncore: _Uncore, next_request: Array, go: Any
) -> _Uncore:
    def by(cycle: Array) -> Array:
        return jnp.where(go, cycle, -NEVER)

    machine, links, timing = setup.machine, uncore.crossbars, setup.machine["dram_timing"]
    sent = pace.kept(earliest(next_request, links.horizon))
    requested = sent + machine["l2.latency_cycles"]
    requests = _cross(pace, _request_timing(setup), links.requests, by(sent))
    uncore = uncore._replace(crossbars=links._replace(requests=requests))

    moved = pace.kept(earliest(requested, _next_miss_cycle(setup, uncore)) + timing.latency)
    uncore = uncore._replace(dram=_run_dram(setup, pace, uncore.dram, by(moved)))

    served = earliest(requested, moved + timing.read)
    uncore = _run_l2(setup, pace, flights, uncore, by(served))

    replies = _cross(pace, crossbars.reply_timing(machine), uncore.crossbars.replies, by(served))
    uncore = uncore._replace(crossbars=uncore.crossbars._replace(replies=replies))
    return _reaching(pace, uncore, served + crossbars.RETURN_CYCLES, go)


def _next_miss_cycle(setup: Setup, uncore: _Uncore) -> Float[Array, ""]:
    """Of the requests that have crossed. A fill can let a blocked slice miss again."""
    fill = dram.next_events(setup.machine, uncore.dram).cycle.min()
    fill += setup.machine["dram_timing"].read
    return earliest(l2.next_events(setup, uncore.l2, uncore.ports).cycle.min(), fill)


def _request_timing(setup: Setup) -> crossbars.Timing:
    packet_cycles, latency_cycles = (
        setup.machine["packet_cycles"],
        setup.machine["l2.latency_cycles"],
    )
    under_way = (latency_cycles / packet_cycles).astype(jnp.int32)
    sectors = crossbars.BUFFER_SECTORS + l2.QUEUE_SECTORS + under_way
    return crossbars.Timing(packet_cycles, latency_cycles, sectors)


def _cross(
    pace: Pace, timing: crossbars.Timing, link: crossbars.Link, until: Array
) -> crossbars.Link:
    return pace.while_due(
        lambda link: crossbars.offers(timing, link),
        lambda link, offers, due: crossbars.cross(timing, link, offers, due),
        link,
        _CROSSBAR_TURN_STEPS,
        until,
    )


def _run_dram(setup: Setup, pace: Pace, channels: dram.Dram, until: Array) -> dram.Dram:
    return pace.while_due(
        lambda each: dram.next_events(setup.machine, each),
        lambda each, events, due: dram.step(setup.machine, each, events, due),
        channels,
        _TURN_STEPS,
        until,
    )


def _run_l2(setup: Setup, pace: Pace, flights: Flights, uncore: _Uncore, until: Array) -> _Uncore:
    slices, ports = pace.while_due(
        lambda each: l2.next_events(setup, *each),
        lambda each, events, due: l2.step(setup, flights, *each, events, due),
        (uncore.l2, uncore.ports),
        _TURN_STEPS,
        until,
    )
    links = uncore.crossbars._replace(
        requests=uncore.crossbars.requests._replace(outputs=ports.requests),
        replies=uncore.crossbars.replies._replace(inputs=ports.replies),
    )
    return _Uncore(links, slices, uncore.dram._replace(misses=ports.misses, fills=ports.fills))

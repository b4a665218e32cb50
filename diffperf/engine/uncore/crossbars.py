"""A crossbar: requests cross one from the SMs to L2's slices, and replies another.

Each input offers only its first packet, so one that waits holds up those behind it. Each output
takes the inputs that wait for it in rotation.
"""

from typing import TYPE_CHECKING, Any, NamedTuple

from diffperf.engine.arrays import NEVER, earliest, latest, lower, once, period, take
from diffperf.engine.buffers import packets
from diffperf.engine.buffers.queues import Fifo, empty_fifo
from diffperf.engine.component import Component
from diffperf.engine.fields import Values, continuous
from diffperf.engine.program import Setup
from diffperf.support.array_types import Bool, Float, Int
from diffperf.support.deferred import Array, jnp

if TYPE_CHECKING:
    from diffperf.engine.state import State

BUFFER_SECTORS = 512  # at each port
RETURN_CYCLES = 7  # queue hops of a round trip, beyond the latencies that a design names
# One step grants packets this far apart in time. More would save steps, and reorder more packets.
_WINDOW_CYCLES = 2
_PORT_BITS = 10
_NOBODY = 2**31 - 1


FIELDS = {
    "clock.network_mhz": continuous("MHz", 1, 100_000, "Clock of the crossbars", "gpgpu_clock_domains[1]"),  # noqa: E501
}  # fmt: skip


class Crossbar(NamedTuple):
    sent: Float[Array, " inputs"]  # when each input's last packet crossed
    sent_to: Int[Array, " inputs"]
    free: Float[Array, " outputs"]
    turn: Int[Array, " outputs"]  # the input that goes first


class Link(NamedTuple):
    """A crossbar with the queues at its two ends."""

    inputs: Fifo
    crossbar: Crossbar
    outputs: Fifo


class Crossbars(NamedTuple):
    requests: Link
    replies: Link
    horizon: Float[Array, ""]  # every reply that reaches an SM before this is in its queue

    @property
    def owes_replies(self) -> Bool[Array, " sms"]:
        return self.requests.inputs.places.taken > self.replies.outputs.places.taken


class Timing(NamedTuple):
    packet_cycles: Float[Array, ""]
    latency_cycles: Float[Array, ""]  # from crossing to the head of the output's queue
    output_sectors: Any


class Offers(NamedTuple):
    packet: Int[Array, " inputs"]
    cycle: Float[Array, " inputs"]  # at which it crosses if it wins; NEVER if that is unknown


def idle_link(inputs: Fifo, outputs: Fifo) -> Link:
    ports = (fifo.places.taken for fifo in (inputs, outputs))
    fields = [each for zeros in ports for each in (zeros.astype(jnp.float32), zeros)]
    return Link(inputs, Crossbar(*fields), outputs)


def _idle(setup: Setup, _: None) -> Crossbars:
    sms, slices = setup.shape.sms, setup.shape.slices
    return Crossbars(
        requests=idle_link(empty_fifo(1024, sms), empty_fifo(2048, slices)),
        replies=idle_link(empty_fifo(1024, slices), empty_fifo(1024, sms)),
        horizon=jnp.float32(0),
    )


def reply_timing(machine: Values) -> Timing:
    return Timing(machine["packet_cycles"], machine["packet_cycles"] + RETURN_CYCLES, 1024)


def owed_reply_cycle(_: Setup, state: "State") -> Float[Array, " sms"]:
    """No reply that has yet to cross arrives before this."""
    return jnp.where(state.crossbars.owes_replies, state.crossbars.horizon, NEVER)


def offers(timing: Timing, link: Link) -> Offers:
    crossbar, packet = link.crossbar, link.inputs.first
    output = packets.port_of(packet)
    opens = latest(crossbar.free, link.outputs.opens(timing.output_sectors))
    # Outputs choose one after another, so a later one can take an input's next packet at once.
    again = crossbar.sent + jnp.where(output > crossbar.sent_to, 0, timing.packet_cycles)
    return Offers(packet, once(latest(link.inputs.first_cycle, again, take(opens, output))))


def cross(timing: Timing, link: Link, offered: Offers, due: Bool[Array, " inputs"]) -> Link:
    """Each output takes the earliest of the packets that are `due` for it."""
    crossbar, output = link.crossbar, packets.port_of(offered.packet)
    port = jnp.arange(len(output), dtype=jnp.int32)
    wait_cycles = offered.cycle - offered.cycle.min()
    asking = due & (wait_cycles <= _WINDOW_CYCLES)
    slot = (earliest(wait_cycles, _WINDOW_CYCLES) / timing.packet_cycles).astype(jnp.int32)
    passed = port < take(crossbar.turn, output)
    rank = once((2 * slot + passed) << _PORT_BITS | port)
    best = lower(jnp.full(len(crossbar.free), _NOBODY), output, rank, asking)

    busy = once(best != _NOBODY)
    winner = jnp.where(busy, best & ((1 << _PORT_BITS) - 1), 0)
    granted = once(asking & (take(best, output) == rank))
    cycle = take(jnp.where(offered.cycle < NEVER, offered.cycle, 0), winner)
    packet = packets.with_port(take(offered.packet, winner), winner)
    return Link(
        link.inputs.pop(offered.cycle, granted),
        Crossbar(
            sent=jnp.where(granted, offered.cycle, crossbar.sent),
            sent_to=jnp.where(granted, output, crossbar.sent_to),
            free=jnp.where(busy, cycle + timing.packet_cycles, crossbar.free),
            turn=jnp.where(busy, winner + 1, crossbar.turn),
        ),
        link.outputs.push(packet, cycle + timing.latency_cycles, busy),
    )


CROSSBARS = Component(
    "One carries requests from the SMs to L2's slices, and another the replies",
    _idle,
    FIELDS,
    derived=lambda x: {"packet_cycles": period(x["clock.core_mhz"] / x["clock.network_mhz"])},
    next_event=owed_reply_cycle,
    holds_issue=owed_reply_cycle,
)

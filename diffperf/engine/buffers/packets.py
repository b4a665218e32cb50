"""What travels between L1 and DRAM: one sector of a flight, packed into a word.

A flight is a lookup that misses. Its packets carry only its number, and `Flights` holds the rest.
"""

from typing import Any, NamedTuple

from diffperf.engine.arrays import columns, put, take, unwritten
from diffperf.engine.buffers.tags import SECTORS, last_waiter
from diffperf.support.array_types import Bool, Int
from diffperf.support.deferred import Array, jnp

FLIGHTS = 2048  # that an SM can have under way

# From the top: a port of the crossbar, the flight's number, the sector, and these two flags.
MISSED_L2 = 1
FAR = 2
_SECTOR_SHIFT = 2
_FLIGHT_SHIFT = 4
_PORT_SHIFT = _FLIGHT_SHIFT + FLIGHTS.bit_length() - 1

Packet = Int[Array, "..."]


def pack(port: Any, flight: Any, sector: Any) -> Packet:
    return port << _PORT_SHIFT | (flight & (FLIGHTS - 1)) << _FLIGHT_SHIFT | sector << _SECTOR_SHIFT


def port_of(packet: Packet) -> Int[Array, "..."]:
    """Before a crossbar, where the packet goes. After it, where it came from."""
    return packet >> _PORT_SHIFT


def with_port(packet: Packet, port: Any) -> Packet:
    return port << _PORT_SHIFT | packet & ((1 << _PORT_SHIFT) - 1)


def sector_of(packet: Packet) -> Int[Array, "..."]:
    return packet >> _SECTOR_SHIFT & (SECTORS - 1)


def partner_of(packet: Packet) -> Packet:
    """For the other sector of the same 64 bytes."""
    return packet ^ 1 << _SECTOR_SHIFT


def flight_row(packet: Packet) -> Int[Array, "..."]:
    """For a packet whose port is its SM."""
    return packet >> _FLIGHT_SHIFT


class Flight(NamedTuple):
    """One in each lane."""

    line: Int[Array, " lanes"]
    words: Int[Array, " lanes"]  # that it changes
    l1_entry: Int[Array, " lanes"]  # that its replies fill, or -1
    access: Int[Array, " lanes"]  # see `completions.Completions`
    reads: Bool[Array, " lanes"]  # an atomic both reads and changes
    is_awaited: Bool[Array, " lanes"]  # by its warp
    atomic_turns: Int[Array, " lanes"]  # as in `Code`
    sectors: Int[Array, " lanes"]  # a bit for each that it sends


Flights = Int[Array, "sms*flights 4"]


def no_flights(sms: int) -> Flights:
    return unwritten((sms * FLIGHTS, 4))


def file_flight(flights: Flights, row: Array, flight: Flight, where: Array) -> Flights:
    flags = flight.reads | flight.is_awaited * 2 | flight.atomic_turns << 2 | flight.sectors << 4
    fields = (*flight[:3], flight.access << 8 | flags)
    return put(flights, row, jnp.stack(fields, axis=-1), where)


def flight_of(flights: Flights, packet: Packet) -> Flight:
    line, words, l1_entry, word = columns(take(flights, flight_row(packet)))
    flags = word & 1 != 0, word & 2 != 0, word >> 2 & 3, word >> 4 & 15
    return Flight(line, words, l1_entry, word >> 8, *flags)


class Waiters(NamedTuple):
    """For each sector that a cache has missed, a linked list of the packets that wait for it.

    A list begins with the packet that missed. The sector's `Line` has its length and its last.
    """

    following: Int[Array, " sms*flights*4"]

    def join(self, filled: Array, packet: Packet, where: Array) -> "Waiters":
        """Append to the lists of sectors that are awaited."""
        return Waiters(put(self.following, last_waiter(filled), packet, where))

    def after(self, packet: Packet, where: Bool[Array, " lanes"]) -> Packet:
        """Most lists have one packet, and the other lanes are spared a distant read."""
        return take(self.following, jnp.where(where, waiter_of(packet), 0))


def waiter_of(packet: Packet) -> Int[Array, "..."]:
    return packet >> _SECTOR_SHIFT


def no_waiters(sms: int) -> Waiters:
    return Waiters(unwritten(sms * FLIGHTS * SECTORS))

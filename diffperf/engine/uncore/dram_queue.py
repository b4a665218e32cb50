"""A channel's waiting transfers, as a list for each bank in the order in which it will take them.

A bank takes the oldest for its open row, or else its oldest. It therefore finishes with one row
before the next, and a transfer's place is known when it arrives: behind the last for its row.
"""

from typing import NamedTuple

from diffperf.engine.arrays import once, put, take
from diffperf.engine.shape import Shape
from diffperf.support.array_types import Bool, Float, Int
from diffperf.support.deferred import Array, jnp

_END = -1
_UNUSED = -(2**31)


class Transfer(NamedTuple):
    location: Int[Array, "..."]  # row and bank
    load: Int[Array, "..."]  # the packet to read, or minus the number of sectors to write


class Queue(NamedTuple):
    # A location is inverted once a later transfer has the same.
    transfers: Transfer  # [entries * channels]
    following: Int[Array, " (entries+banks)*channels"]  # the further entries start the lists
    last: Int[Array, " banks*channels"]  # of each list
    spare: Int[Array, " channels"]  # starts the list of unused entries
    length: Int[Array, " channels"]
    free: Float[Array, " channels"]  # nothing enters before this

    @property
    def entries(self) -> int:
        return len(self.transfers.load) // len(self.length)


def empty_queue(shape: Shape) -> Queue:
    entries, counts = shape.dram_queue, jnp.zeros(shape.channels, jnp.int32)
    number = jnp.arange((entries + shape.banks) * shape.channels, dtype=jnp.int32) // shape.channels
    unused = jnp.full(entries * shape.channels, _UNUSED, jnp.int32)
    return Queue(
        Transfer(unused, unused),
        jnp.where(number + 1 < entries, number + 1, _END),
        number[len(unused) :],
        counts,
        counts,
        counts.astype(jnp.float32),
    )


def own(row: Int[Array, " channels"]) -> Int[Array, " channels"]:
    """Each channel's element of its row, in a flat table."""
    return row * len(row) + jnp.arange(len(row), dtype=jnp.int32)


def insert(
    queue: Queue,
    transfer: Transfer,
    bank: Int[Array, " channels"],
    is_open: Bool[Array, " channels"],
    where: Bool[Array, " channels"],
) -> Queue:
    """`is_open` if the bank is at work on the transfer's row."""
    locations, loads = queue.transfers
    alike = locations.reshape(queue.entries, -1) == transfer.location
    numbers = jnp.arange(1, queue.entries + 1, dtype=jnp.int32)[:, None]
    peer = once(jnp.where(alike, numbers, 0).sum(axis=0, dtype=jnp.int32) - 1)
    before = jnp.where(is_open, queue.entries + bank, take(queue.last, own(bank)))
    before, new = once((jnp.where(peer == _END, before, peer), jnp.maximum(queue.spare, 0)))
    after, spare = (take(queue.following, own(each)) for each in (before, new))
    locations = put(locations, own(peer), ~transfer.location, where & (peer != _END))
    following = put(queue.following, own(new), after, where)
    return queue._replace(
        transfers=Transfer(
            put(locations, own(new), transfer.location, where),
            put(loads, own(new), transfer.load, where),
        ),
        following=put(following, own(before), new, where),
        last=put(queue.last, own(bank), new, where & (after == _END)),
        spare=jnp.where(where, spare, queue.spare),
        length=queue.length + where,
    )


def take_first(
    queue: Queue, bank: Int[Array, " channels"], where: Bool[Array, " channels"]
) -> tuple[Queue, Transfer, Bool[Array, " channels"]]:
    """Also returns where the bank had one."""
    start = queue.entries + bank
    first = take(queue.following, own(start))
    found, first = once((where & (first != _END), jnp.maximum(first, 0)))
    location, load, after = (take(x, own(first)) for x in (*queue.transfers, queue.following))
    locations = put(queue.transfers.location, own(first), jnp.full_like(first, _UNUSED), found)
    following = put(queue.following, own(start), after, found)
    queue = queue._replace(
        transfers=queue.transfers._replace(location=locations),
        following=put(following, own(first), queue.spare, found),
        last=put(queue.last, own(bank), start, found & (after == _END)),
        spare=jnp.where(found, first, queue.spare),
        length=queue.length - found,
    )
    return queue, Transfer(jnp.maximum(location, ~location), load), found

"""Finite buffers, one in each lane: a pool of entries that are counted, and a FIFO of items."""

from typing import Any, NamedTuple

from diffperf.engine.arrays import NEVER, put, take, unwritten
from diffperf.support.array_types import Bool, Float, Int
from diffperf.support.deferred import Array, jax, jnp

# Rings a power of two apart would all fall into the same sets of the host's cache.
_PADDING = 16


class Pool(NamedTuple):
    """Entries are taken and freed in the order of time, so the nth waits for a known release."""

    cycles: Float[Array, " lanes*size"]  # a ring of the latest releases
    taken: Int[Array, " lanes"]
    freed: Int[Array, " lanes"]

    @property
    def size(self) -> int:
        return len(self.cycles) // self.taken.size - _PADDING

    @property
    def held(self) -> Int[Array, " lanes"]:
        return self.taken - self.freed

    def row(self, number: Int[Array, " lanes"]) -> Int[Array, " lanes"]:
        lane = jnp.arange(self.taken.size, dtype=jnp.int32).reshape(self.taken.shape)
        return lane * (self.size + _PADDING) + (number & (self.size - 1))

    def opens(self, capacity: Any, entries: Any = 1) -> Float[Array, " lanes"]:
        """When `entries` more can be had; NEVER until the release that they wait for is known."""
        awaited = self.taken + jnp.minimum(entries, capacity) - 1 - capacity
        cycle = jnp.where(self.freed - awaited > self.size, 0, take(self.cycles, self.row(awaited)))
        return jnp.where(awaited - self.freed >= 0, NEVER, cycle)

    def hold(self, entries: Array) -> "Pool":
        return self._replace(taken=self.taken + entries)

    def free(self, cycle: Float[Array, " lanes"], where: Bool[Array, " lanes"]) -> "Pool":
        cycles = put(self.cycles, self.row(self.freed), cycle, where)
        return Pool(cycles, self.taken, self.freed + where)


class Fifo(NamedTuple):
    """While an item waits, its place in the pool's ring holds the time from which it can leave."""

    items: Any  # a tree of arrays, each as long as the ring
    places: Pool

    @property
    def first_cycle(self) -> Float[Array, " lanes"]:
        """NEVER where there is no item."""
        cycle = take(self.places.cycles, self.places.row(self.places.freed))
        return jnp.where(self.places.held > 0, cycle, NEVER)

    @property
    def first(self) -> Any:
        row = self.places.row(self.places.freed)
        return jax.tree.map(lambda field: take(field, row), self.items)

    def opens(self, capacity: Any, items: Any = 1) -> Float[Array, " lanes"]:
        return self.places.opens(jnp.minimum(capacity, self.places.size), items)

    def push(self, item: Any, cycle: Array, where: Array) -> "Fifo":
        row = self.places.row(self.places.taken)
        items = jax.tree.map(lambda old, new: put(old, row, new, where), self.items, item)
        places = self.places._replace(cycles=put(self.places.cycles, row, cycle, where))
        return Fifo(items, places.hold(where))

    def pop(self, cycle: Float[Array, " lanes"], where: Bool[Array, " lanes"]) -> "Fifo":
        return self._replace(places=self.places.free(cycle, where))

    def drop(self, where: Bool[Array, " lanes"]) -> "Fifo":
        """Like `pop`, if the time at which a place frees does not matter."""
        return self._replace(places=self.places._replace(freed=self.places.freed + where))


def empty_pool(size: int, lanes: int | tuple[int, ...]) -> Pool:
    """`size` is a power of two. A release that many before the latest counts as long past."""
    counts = jnp.zeros(lanes, jnp.int32)
    return Pool(jnp.zeros(counts.size * (size + _PADDING), jnp.float32), counts, counts)


def empty_fifo(size: int, lanes: int | tuple[int, ...], item: Any = 0) -> Fifo:
    """`item` is any tree with the structure of the items."""
    places = empty_pool(size, lanes)
    return Fifo(jax.tree.map(lambda _: unwritten(len(places.cycles)), item), places)

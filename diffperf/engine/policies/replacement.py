"""Which line an L2 slice evicts."""

from typing import Any, NamedTuple

from diffperf.engine.buffers.tags import WAY_BITS
from diffperf.engine.policies.contract import Interface, built_in, first_of
from diffperf.support.array_types import Bool, Int
from diffperf.support.deferred import Array, jnp


class Ways(NamedTuple):
    """One set of L2, as a request for a sector finds it."""

    hit: Bool[Array, " ways"]  # it holds the request's line, so that nothing is evicted
    usable: Bool[Array, " ways"]  # the others are padding
    empty: Bool[Array, " ways"]
    dirty: Bool[Array, " ways"]
    awaited: Bool[Array, " ways"]  # a sector is on its way, so evicting it blocks the slice
    age: Int[Array, " ways"]  # the slice's requests since the way was last used
    line: Int[Array, ""]  # the request's address, in lines
    is_store: Bool[Array, ""]
    has_sector: Bool[Array, ""]  # the request's own is there, not merely another of its line

    @property
    def number(self) -> Int[Array, " ways"]:
        return jnp.arange(len(self.hit), dtype=jnp.int32)

    def first(self, priority: Array) -> Int[Array, ""]:
        """An empty way, or else the usable one with the lowest priority."""
        return first_of(self.usable & (self.empty | ~(self.usable & self.empty).any()), priority)


def _no_ways(count: int) -> Ways:
    flags, numbers = jnp.zeros(count, bool), jnp.zeros(count, jnp.int32)
    return Ways(flags, flags, flags, flags, flags, numbers, numbers[0], flags[0], flags[0])


REPLACEMENT = Interface("replacement policy", "the number of a usable way", _no_ways, (16, 32, 64))


def lru(ways: Ways, state: Any) -> tuple[Int[Array, ""], Any]:
    """An empty way is older than any other. One minimum is quicker than `first`."""
    rank = jnp.where(ways.usable, ways.number - (ways.age << WAY_BITS), 1 << WAY_BITS)
    return rank.min() & (1 << WAY_BITS) - 1, state


LRU = built_in("l2.replacement", REPLACEMENT, lru)

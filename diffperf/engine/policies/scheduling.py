"""Which warp a sub-core issues next."""

from typing import NamedTuple

from diffperf.engine.policies.contract import Interface, built_in, first_of, stateful
from diffperf.support.array_types import Bool, Int
from diffperf.support.deferred import Array, jnp

ORDERS = ("lrr", "gto", "grro")


class Slots(NamedTuple):
    """One sub-core's warp slots, in a cycle in which at least one can issue."""

    ready: Bool[Array, " slots"]
    resident: Bool[Array, " slots"]  # it holds a warp with instructions left
    loading: Bool[Array, " slots"]  # the warp waits for a global or local load
    new: Bool[Array, " slots"]  # the warp has arrived since the policy last ran
    block: Int[Array, " slots"]  # the warp's, counted in the order of dispatch
    unit: Int[Array, " slots"]  # that the warp's next instruction needs
    last: Int[Array, ""]  # the slot that issued last; -1 at first
    used: Int[Array, ""]  # the design's slots; any further ones are padding, and never ready

    @property
    def number(self) -> Int[Array, " slots"]:
        return jnp.arange(len(self.ready), dtype=jnp.int32)

    def first(self, priority: Array) -> Int[Array, ""]:
        """The ready slot with the lowest priority, and of those the first."""
        return first_of(self.ready, priority)


def _no_slots(count: int) -> Slots:
    flags, numbers = jnp.zeros(count, bool), jnp.zeros(count, jnp.int32)
    return Slots(flags, flags, flags, flags, numbers, numbers, numbers[0], numbers[0])


SCHEDULER = Interface("scheduler", "the number of a ready slot", _no_slots, (12, 16, 32))


@stateful(lambda slots: jnp.zeros(slots, jnp.int32))
def in_order(
    slots: Slots, issued: Int[Array, " slots"], *, scheduler: Int[Array, ""]
) -> tuple[Int[Array, ""], Int[Array, " slots"]]:
    """The three orders are one policy, so that a sweep over them compiles once."""
    is_lrr, is_gto, is_grro = (scheduler == number for number in range(len(ORDERS)))
    # Only `grro` counts. A fetch brings two instructions, and a new warp starts with a fetch.
    issued = jnp.where(slots.new, issued + 1 & -2, issued)
    rank = jnp.where(is_gto, slots.block, issued >> 1)
    # Under `lrr` every slot after the last goes first, and otherwise the last itself.
    is_first = jnp.where(is_lrr, slots.number > slots.last, slots.number == slots.last)
    slot = slots.first(jnp.where(is_first, -1, rank))
    return slot, issued + (slots.number == jnp.where(is_grro, slot, -1))


IN_ORDER = built_in("sm.scheduler", SCHEDULER, in_order, "sm.scheduler")

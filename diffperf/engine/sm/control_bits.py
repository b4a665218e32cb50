"""The compiler's stall counts and dependence counters, as further registers of a warp.

The scoreboard stays beside them. On the card for which the code was compiled it adds no wait, and
it keeps a design with longer latencies right.
"""

from diffperf.engine.arrays import bit
from diffperf.engine.fields import choice
from diffperf.isa.control import COUNTERS, Control
from diffperf.support.array_types import Bool, Int
from diffperf.support.deferred import Array, jnp
from diffperf.trace.kernel import NO_REGISTER

SWITCH = "sm.control_bits"
FIELDS = {
    SWITCH: choice(bool, "A warp also waits for the compiler's stall counts, yields and dependence counters, which cover predicates and uniform registers", default=False, switch=True),  # noqa: E501
}  # fmt: skip

# Each holds the time from which the counter is 0, as far as that is known.
FIRST_COUNTER = NO_REGISTER + 1
STALL_COUNT = FIRST_COUNTER + COUNTERS
REGISTERS = STALL_COUNT + 1
# A word counts the accesses that have yet to be answered, for all counters. A count that spills
# into the next only moves a wait, until an answer comes.
_COUNT_BITS = 5


def register_of(counter: Int[Array, "..."]) -> Int[Array, "..."]:
    return jnp.where(counter < COUNTERS, FIRST_COUNTER + counter, NO_REGISTER)


def awaited_registers(control: Control) -> list[Int[Array, "..."]]:
    counters = (
        jnp.where(control.awaited >> each & 1 == 1, FIRST_COUNTER + each, NO_REGISTER)
        for each in range(COUNTERS)
    )
    return [jnp.full_like(control.awaited, STALL_COUNT), *counters]


def one_access(control: Control) -> Int[Array, "..."]:
    """What it adds to the word of unanswered ones."""
    counter = control.result_counter
    return jnp.where(counter < COUNTERS, bit(_COUNT_BITS * jnp.minimum(counter, COUNTERS)), 0)


def awaits_answer(control: Control, unanswered: Int[Array, "..."]) -> Bool[Array, "..."]:
    first_bits = sum((control.awaited >> n & 1) << _COUNT_BITS * n for n in range(COUNTERS))
    return unanswered & first_bits * ((1 << _COUNT_BITS) - 1) != 0

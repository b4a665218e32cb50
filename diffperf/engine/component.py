"""What a part of the GPU declares. The state, horizons, accounts and padding follow from it."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from diffperf.engine.fields import Field, Values
from diffperf.engine.policies.contract import Running
from diffperf.engine.shape import Shape
from diffperf.support.array_types import Float
from diffperf.support.deferred import Array, jax, jnp

if TYPE_CHECKING:
    from diffperf.engine.program import OpInfo, Setup
    from diffperf.engine.sm.schedulers import Issue
    from diffperf.engine.state import State

# GCStack gives a slot's cycle to the first of these that holds it. `struct` is split afterwards.
STALL_PARTS = ("control", "sync", "mem_data", "com_data", "struct")


class Stall(NamedTuple):
    """A reason for which a warp cannot issue."""

    name: str  # its leaf in the cycle tree; the name of its part, if the accounts split it further
    part: str  # one of STALL_PARTS
    meaning: str
    until: Callable[[Any], Float[Array, "rows 4 sms"]]  # from the component's state
    implied: bool = False  # another stall always lasts as long, so schedulers need not look


# Each counter's sum in each lane, since the end of the last chunk. A component keeps them in a
# member `counts`.
Counts = dict[str, Array]


def no_counts(names: Iterable[str], lanes: int | tuple[int, ...]) -> Counts:
    return {x: jnp.zeros(lanes, jnp.float32 if x.endswith("_cycles") else jnp.int32) for x in names}


def count(counts: Counts, **amounts: Array) -> Counts:
    return counts | {name: counts[name] + amount for name, amount in amounts.items()}


def shift_times(own: Any, cycles: Float[Array, ""]) -> Any:
    """Every float of a state is a point in time, but for its counts and its policy's."""

    def shift(leaf: Any) -> Any:
        return leaf - cycles if getattr(leaf, "dtype", None) == jnp.float32 else leaf

    return jax.tree.map(shift, own, is_leaf=lambda each: isinstance(each, dict | Running))


# A time for each SM, or for each of the component's own lanes; NEVER where there is none.
Horizon = Callable[["Setup", "State"], Float[Array, "..."]]


@dataclass(frozen=True)
class Component:
    meaning: str
    # Its state before a kernel, given what it kept from the last one.
    start: Callable[["Setup", Any], Any]
    fields: Mapping[str, Field] = field(default_factory=dict)
    # Further entries of `Setup.machine`, worked out once rather than in every step.
    derived: Callable[[Values], Values] = lambda machine: {}
    # What a design needs of `Shape`. A larger size must serve too.
    sizes: Callable[[Values], Mapping[str, int]] = lambda values: {}
    # Buffers that hold any design's unless memory is short: their size, and what a design needs.
    buffers: Mapping[str, tuple[int, Callable[[Values], float]]] = field(default_factory=dict)

    next_event: Horizon | None = None  # it does nothing before this
    holds_issue: Horizon | None = None  # an SM must not issue past this
    busy_until: Callable[[Any], Array] | None = None  # a kernel does not end before this

    # Its state once it has seen what the sub-cores issued in a step.
    after_issue: Callable[["Setup", "State", "Issue", "OpInfo"], Any] | None = None

    stalls: tuple[Stall, ...] = ()
    counters: Mapping[str, str] = field(default_factory=dict)  # with their meanings

    # What outlives a kernel: before the first, and taken from the state after each.
    cold: Callable[[Shape], Any] = lambda shape: None
    kept: Callable[[Any], Any] = lambda own: None
    shifted: Callable[[Any, Float[Array, ""]], Any] = shift_times

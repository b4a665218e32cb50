"""The components of the GPU, and everything that changes while a kernel runs."""

from typing import Annotated, Any, NamedTuple, get_type_hints

from diffperf.engine.accounts import books
from diffperf.engine.accounts.books import Books
from diffperf.engine.arrays import latest
from diffperf.engine.asynchronous.mbarriers import MBARRIERS, Mbarriers
from diffperf.engine.asynchronous.products import PRODUCTS, Products
from diffperf.engine.component import STALL_PARTS, Component, Stall
from diffperf.engine.l1.accesses import ACCESSES, AccessQueue
from diffperf.engine.l1.cache import L1, L1_CACHES
from diffperf.engine.l1.completions import COMPLETIONS, Completions
from diffperf.engine.l1.writeback import WRITEBACK, Port
from diffperf.engine.shape import Shape
from diffperf.engine.sm.blocks import DISPATCHER, Blocks
from diffperf.engine.sm.front_end import FRONT_END, FrontEnd
from diffperf.engine.sm.pipeline import PIPELINES, Pipelines
from diffperf.engine.sm.schedulers import SCHEDULERS, Schedulers
from diffperf.engine.sm.warps import WARP_SLOTS, Warps
from diffperf.engine.uncore.crossbars import CROSSBARS, Crossbars
from diffperf.engine.uncore.dram import DRAM, Dram
from diffperf.engine.uncore.l2 import L2, L2_SLICES
from diffperf.support.array_types import Float
from diffperf.support.deferred import Array


class State(NamedTuple):
    """Each member that is annotated with a component is that component's state."""

    blocks: Annotated[Blocks, DISPATCHER]
    warps: Annotated[Warps, WARP_SLOTS]
    front_end: Annotated[FrontEnd | None, FRONT_END]
    schedulers: Annotated[Schedulers, SCHEDULERS]
    pipelines: Annotated[Pipelines, PIPELINES]
    products: Annotated[Products | None, PRODUCTS]
    mbarriers: Annotated[Mbarriers | None, MBARRIERS]
    accesses: Annotated[AccessQueue, ACCESSES]
    l1: Annotated[L1, L1_CACHES]
    port: Annotated[Port, WRITEBACK]
    completions: Annotated[Completions, COMPLETIONS]
    crossbars: Annotated[Crossbars, CROSSBARS]
    l2: Annotated[L2, L2_SLICES]
    dram: Annotated[Dram, DRAM]
    books: Books

    def stalled_until(self) -> dict[Stall, Float[Array, "rows 4 sms"]]:
        """In the order of STALLS. A component that is switched off has no state, and none."""
        owners = {stall: getattr(self, owner) for stall, owner in _OWNERS.items()}
        return {stall: stall.until(own) for stall, own in owners.items() if own is not None}

    def with_fresh_books(self, shape: Shape) -> "State":
        return self._replace(books=books.opened(shape, [*self.stalled_until()]))

    def ready_cycle(self) -> Float[Array, "rows 4 sms"]:
        """From when each slot can issue."""
        ends = [until for stall, until in self.stalled_until().items() if not stall.implied]
        # A tie takes the derivative of the wait for operands, the last before that for a unit.
        return latest(*ends[-2::-1], ends[-1])


COMPONENTS: dict[str, Component] = {
    name: hint.__metadata__[0]
    for name, hint in get_type_hints(State, include_extras=True).items()
    if hasattr(hint, "__metadata__")
}
_OWNERS = {
    stall: owner
    for part in STALL_PARTS
    for owner, component in COMPONENTS.items()
    for stall in component.stalls
    if stall.part == part
}
STALLS = tuple(_OWNERS)  # in GCStack's order
COUNTERS = {name: text for each in COMPONENTS.values() for name, text in each.counters.items()}

Residue = dict[str, Any]  # what one kernel leaves for the next, by component


def residue_of(state: State) -> Residue:
    return {name: each.kept(getattr(state, name)) for name, each in COMPONENTS.items()}

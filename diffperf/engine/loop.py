"""The timing loop: `init`, and the `step` that a scan repeats.

SMs run on their own clocks. They meet only in the memory system and at the block dispatcher,
and both take SMs in the order of their times.
"""

from typing import NamedTuple

from diffperf.engine import horizons
from diffperf.engine.accounts import books, charging
from diffperf.engine.arrays import NEVER, latest
from diffperf.engine.asynchronous.delivery import deliver_signals
from diffperf.engine.control import Pace
from diffperf.engine.l1.lookup import look_up_lines
from diffperf.engine.l1.sending import send_misses
from diffperf.engine.l1.waking import wake_warps
from diffperf.engine.l1.writeback import write_back
from diffperf.engine.program import Setup
from diffperf.engine.shape import Shape
from diffperf.engine.sm.dispatch import dispatch_blocks, find_vacancies
from diffperf.engine.sm.issue import issue_instructions
from diffperf.engine.state import COMPONENTS, STALLS, Residue, State
from diffperf.engine.uncore.advance import run_uncore
from diffperf.support.array_types import Bool, Float, Int
from diffperf.support.deferred import Array, jax, jnp

ROUND = (
    dispatch_blocks,
    issue_instructions,
    run_uncore,
    write_back,
    look_up_lines,
    wake_warps,
    deliver_signals,
    find_vacancies,
    send_misses,
)
_LAST_CYCLES = 1  # in which the GPU notices that it is empty


class Round(NamedTuple):
    """What a round did, over all SMs."""

    stalls: dict[str, Float[Array, ""]]  # slot-cycles, by the name of each stall
    issued: Int[Array, ""]  # warp instructions
    cycle: Float[Array, ""]  # that the slowest SM has reached; NEVER once nothing more can happen


def cold_residue(shape: Shape) -> Residue:
    return {name: component.cold(shape) for name, component in COMPONENTS.items()}


def init(setup: Setup, residue: Residue | None = None) -> State:
    """The state before a kernel. L2 is empty, unless given the `residue_of` an earlier one."""
    with jax.enable_x64(False):
        kept = residue or cold_residue(setup.shape)
        parts = {name: component.start(setup, kept[name]) for name, component in COMPONENTS.items()}
        state = State(**parts, books=books.opened(setup.shape, STALLS))
        return find_vacancies(setup, state.with_fresh_books(setup.shape), Pace())


def step(setup: Setup, state: State) -> tuple[State, Round]:
    """One round. Once the kernel is over, it changes nothing."""
    with jax.enable_x64(False):
        return paced(setup, state, Pace())


def paced(setup: Setup, state: State, pace: Pace) -> tuple[State, Round]:
    for stage in ROUND:
        state = stage(setup, state, pace)
    state, stalls, issued = charging.take_stalls(state)
    return state, Round(stalls, issued, horizons.slowest_cycle(setup, state))


def finish(setup: Setup, state: State) -> Round:
    """The stalls of the last warps, and the kernel's cycles without its launch delay.

    Both are NaN if the kernel has not finished.
    """
    with jax.enable_x64(False):
        over = (horizons.slowest_cycle(setup, state) >= NEVER) & is_complete(setup, state)
        cycle = last_cycle(state)
        _, stalls, issued = charging.take_stalls(charging.idle_until(state, cycle))
        stalls, cycle = jax.tree.map(lambda x: x * jnp.where(over, 1, jnp.nan), (stalls, cycle))
        return Round(stalls, issued, cycle)


def is_complete(setup: Setup, state: State) -> Bool[Array, ""]:
    """Whether every block has run."""
    return (state.blocks.dispatched == setup.launch.blocks) & ~state.blocks.alive.any()


def last_cycle(state: State) -> Float[Array, ""]:
    busy = (x.busy_until(getattr(state, name)) for name, x in COMPONENTS.items() if x.busy_until)
    return latest(*busy) + _LAST_CYCLES

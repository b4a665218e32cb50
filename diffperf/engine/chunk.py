"""A chunk of a kernel's run: a scan over rounds, after which the sums are handed over."""

from typing import NamedTuple

from diffperf.engine import horizons, loop
from diffperf.engine.accounts import charging
from diffperf.engine.accounts.detail import Detail
from diffperf.engine.arrays import NEVER
from diffperf.engine.component import Counts
from diffperf.engine.control import NOWHERE, Place, Turn, in_any_design, only_if, round_start
from diffperf.engine.policies.contract import breaches
from diffperf.engine.program import Setup
from diffperf.engine.state import COMPONENTS, STALLS, State
from diffperf.support.array_types import Bool, Float, Int
from diffperf.support.deferred import Array, jax, jnp

# Sums of ticks are exact up to four times this, which leaves room for what lies ahead.
REBASE_CYCLES = 2**15
STANDSTILL_ROUNDS = 1 << 18


class Run(NamedTuple):
    """What is carried from chunk to chunk."""

    state: State
    over: Bool[Array, ""]  # the kernel's end has been reported
    still_rounds: Int[Array, ""]  # since time last moved
    reached: Float[Array, ""]  # by the slowest SM, in the last whole round
    place: Place | None  # if the chunk is one of turns, which may end within a round


class Sums(NamedTuple):
    """What a chunk adds to a kernel's totals."""

    stalls: dict[str, Float[Array, ""]]  # slot-cycles after its last round
    counts: Counts
    detail: Detail | None


class Report(NamedTuple):
    cycles: Float[Array, ""]  # by which the origin of time moved; all that remain, at the end
    stopped: Bool[Array, ""]  # nothing more will happen
    complete: Bool[Array, ""]  # because every block has run
    breaches: dict[str, Bool[Array, ""]]  # whether each user's policy has broken its contract
    blocks: Int[Array, ""]  # dispatched so far
    taken: Int[Array, ""]  # the rounds that were needed; the others hold zeros
    rounds: loop.Round  # with a leading axis
    sums: Sums


def begin(setup: Setup, state: State, in_turns: bool) -> Run:
    reached = jax.lax.stop_gradient(horizons.slowest_cycle(setup, state))
    place = round_start(setup.shape.sms) if in_turns else None
    return Run(state, jnp.bool_(False), jnp.int32(0), reached, place)


def run_chunk(setup: Setup, run: Run, length: int) -> tuple[Run, Report]:
    """Take up to `length` rounds or turns, and move the origin of time if it is far behind."""
    before, place = run.reached, run.place
    if place is None:
        (state, reached, taken), rounds = _scan_rounds(setup, run.state, before, length)
    else:
        ((state, reached, taken), place), rounds = _scan_turns(
            setup, run.state, before, place, length
        )
    still_rounds = jnp.where(reached == before, run.still_rounds + taken, 0)
    ended = reached >= NEVER
    shift = jnp.where(~ended & (reached >= REBASE_CYCLES), jnp.floor(reached), 0)
    # A design that ended in an earlier chunk of its batch has nothing to add.
    ending = ended & ~run.over
    cycles = jnp.where(ending, loop.last_cycle(state), shift)
    state, sums = _hand_over(setup, charging.close(setup, state, cycles, ending))
    report = Report(
        cycles=cycles,
        stopped=ended | (still_rounds > STANDSTILL_ROUNDS),
        complete=ended & loop.is_complete(setup, state),
        breaches=breaches(state),
        blocks=state.blocks.dispatched,
        taken=taken,
        rounds=rounds,
        sums=sums,
    )
    if place is None:
        state = only_if(shift > 0, lambda state: _shift_origin(state, shift), state)
    else:
        state = _shift_origin(state, shift)
        place = place._replace(point=jnp.where(shift > 0, 0, place.point))
    return Run(state, ended, still_rounds, reached - shift, place), report


_Carry = tuple[State, Float[Array, ""], Int[Array, ""]]  # with the slowest SM's cycle, and rounds


def _scan_rounds(
    setup: Setup, state: State, reached: Float[Array, ""], length: int
) -> tuple[_Carry, loop.Round]:
    nothing = jnp.float32(0)
    skipped = loop.Round({each.name: nothing for each in STALLS}, jnp.int32(0), nothing)

    def take(each: tuple[_Carry, loop.Round]) -> tuple[_Carry, loop.Round]:
        state, _, taken = each[0]
        state, done = loop.step(setup, state)
        done = done._replace(cycle=jax.lax.stop_gradient(done.cycle))
        return (state, done.cycle, taken + 1), done

    def one_round(carry: _Carry, _: None) -> tuple[_Carry, loop.Round]:
        running = carry[1] < NEVER
        late = in_any_design(running & (carry[1] >= REBASE_CYCLES))
        return only_if(running & ~late, take, (carry, skipped))

    return jax.lax.scan(one_round, (state, reached, jnp.int32(0)), length=length)


def _scan_turns(
    setup: Setup, state: State, reached: Float[Array, ""], place: Place, length: int
) -> tuple[tuple[_Carry, Place], loop.Round]:
    def one_turn(carry: tuple[_Carry, Place], _: None) -> tuple[tuple[_Carry, Place], loop.Round]:
        (state, reached, taken), place = carry
        state, done = loop.paced(setup, state, turn := Turn(place))
        ends_round = turn.passes()
        reached = jnp.where(ends_round, jax.lax.stop_gradient(done.cycle), reached)
        following = jnp.where(reached < REBASE_CYCLES, 0, NOWHERE)
        after = turn.place._replace(point=jnp.where(ends_round, following, turn.place.point))
        taken += place.point != NOWHERE
        return ((state, reached, taken), after), done._replace(cycle=reached)

    return jax.lax.scan(one_turn, ((state, reached, jnp.int32(0)), place), length=length)


def _hand_over(setup: Setup, state: State) -> tuple[State, Sums]:
    state, stalls, _ = charging.take_stalls(state)
    owners = {name: getattr(state, name) for name, each in COMPONENTS.items() if each.counters}
    counts = {name: lanes for own in owners.values() for name, lanes in own.counts.items()}
    cleared = {
        name: own._replace(counts=jax.tree.map(jnp.zeros_like, own.counts))
        for name, own in owners.items()
    }
    fresh = state.with_fresh_books(setup.shape).books._replace(pending=state.books.pending)
    return state._replace(**cleared, books=fresh), Sums(stalls, counts, state.books.detail)


def _shift_origin(state: State, cycles: Float[Array, ""]) -> State:
    """Count time from `cycles` on, so that float32 stays exact however long a kernel runs."""
    parts = {name: each.shifted(getattr(state, name), cycles) for name, each in COMPONENTS.items()}
    return state._replace(**parts)

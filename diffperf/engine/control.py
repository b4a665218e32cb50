"""The loops and branches of the stages, in two forms that give the same cycles."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from diffperf.compile.native import LANES_APART
from diffperf.engine.arrays import NEVER
from diffperf.engine.shape import ASYNCHRONOUS, IDLE_SMS_SKIPPED, Shape
from diffperf.support.array_types import Bool, Float, Int
from diffperf.support.deferred import Array, jax, jnp

T = TypeVar("T")
ANY_TIME = NEVER / 4  # later than every time that is known
NOWHERE = -1  # as the point of a `Place`
_MOST_KEPT = 16


def in_any_design(holds: Bool[Array, ""]) -> Bool[Array, ""]:
    """Under `vmap`, whether it holds for any design of the batch.

    A loop whose condition differed between designs would copy all its state in every step. A step
    changes nothing where nothing is due, so all can take as many as the slowest needs.
    """
    same = jax.custom_batching.custom_vmap(lambda holds: holds)
    same.def_vmap(_in_any_lane)
    return same(holds)


def _in_any_lane(_size: int, batched: list[bool], holds: Array) -> tuple[Array, bool]:
    return in_any_design(holds.any(axis=0) if batched[0] else holds), False


class Due(NamedTuple):
    """The plan of a stage that needs only the time of each lane's next event."""

    cycle: Float[Array, " lanes"]


def only_if(wanted: Bool[Array, ""], step: Callable[[T], T], state: T) -> T:
    """Skip a step that would change nothing."""
    return jax.lax.cond(in_any_design(wanted), step, lambda state: state, state)


def in_sms(shape: Shape, due: Bool[Array, " sms"], step: Callable[[T], T], state: T) -> T:
    """For a step in which each SM that is `due` changes only its own state, and no other does."""
    if IDLE_SMS_SKIPPED not in shape.on or ASYNCHRONOUS in shape.on:  # clusters signal each other
        return step(state)
    with jax.named_scope(LANES_APART):
        return only_if(due.any(), step, state)


class Pace:
    """Each stage loops for as long as it has work. `Turn` is the other form."""

    def kept(self, values: T) -> T:
        """As they were on reaching this point. Each is a scalar, or has a lane for each SM."""
        return values

    def once(self, step: Callable[[T], T], state: T, wanted: Array | None = None) -> T:
        """For a step that changes only small arrays."""
        return step(state) if wanted is None else only_if(wanted, step, state)

    def unless_idle(self, wanted: Array, stage: Callable[[T], T], state: T) -> T:
        """For a stage that would find nothing to do, but takes time to see that."""
        return only_if(wanted, stage, state)

    def repeat(self, step: Callable[[T, Any], T], state: T, times: int) -> T:
        """The step must change nothing if its second argument is false."""
        return _repeated(lambda each: step(each, True), state, times)

    def while_due(
        self,
        plan: Callable[[T], Any],
        step: Callable[[T, Any, Bool[Array, " lanes"]], T],
        state: T,
        turn_steps: int,
        until: Float[Array, "..."] | float = ANY_TIME,
        quorum: Array | None = None,
    ) -> T:
        """Step each lane whose next event is due by `until`. A plan's `cycle` has their times.

        A step costs as much for one lane as for all, so after the first the rest are left for a
        later round unless a `quorum` of lanes is due. A `Turn` takes `turn_steps` at a time.
        """
        return jax.lax.while_loop(
            lambda carry: in_any_design(carry[2].any()),
            lambda carry: _planned(plan, step(*carry), until, quorum),
            _planned(plan, state, until, None),
        )[0]

    def while_wanted(
        self, wanted: Callable[[T, bool], Array], body: Callable[[T, Any], T], state: T
    ) -> T:
        """`wanted` is told whether the body has run, and the body whether it is wanted."""

        def again(carry: tuple[T, Array]) -> tuple[T, Array]:
            state = body(*carry)
            return state, wanted(state, True)

        start = state, wanted(state, False)
        return jax.lax.while_loop(lambda carry: in_any_design(carry[1]), again, start)[0]


class Place(NamedTuple):
    """How far a design has come in its round."""

    point: Int[Array, ""]  # the calls of `Turn` are numbered in order
    has_stepped: Bool[Array, ""]  # at that point
    kept: Float[Array, "values sms"]


def round_start(sms: int) -> Place:
    return Place(jnp.int32(0), jnp.bool_(False), jnp.zeros((_MOST_KEPT, sms), jnp.float32))


class Turn(Pace):
    """One pass over the stages, with no branch and only scans of fixed length.

    On an accelerator each condition costs a round trip to the host, and a loop holds a whole batch
    for its slowest design. Here every stage takes a few steps, masked unless the design has reached
    it. One that has work left keeps the design there until the next turn.
    """

    def __init__(self, place: Place) -> None:
        self.place, self._points, self._rows = place, 0, 0

    def _reach(self) -> Bool[Array, ""]:
        self._points += 1
        return self.place.point == self._points - 1

    def _go_to(self, point: Any, where: Array) -> None:
        self.place = self.place._replace(point=jnp.where(where, point, self.place.point))

    def passes(self) -> Bool[Array, ""]:
        """Whether the design is here. It moves on."""
        self._go_to(self._points + 1, here := self._reach())
        return here

    def kept(self, values: T) -> T:
        here = self.passes()

        def keep(new: Array) -> Array:
            table, row = self.place.kept, self._rows
            assert row < _MOST_KEPT
            lanes, self._rows = jnp.where(here, new, table[row]), row + 1
            table = jnp.where(jnp.arange(_MOST_KEPT)[:, None] == row, lanes, table)
            self.place = self.place._replace(kept=table)
            return (lanes if new.ndim else lanes[0]).astype(new.dtype)

        return jax.tree.map(
            lambda each: keep(each) if isinstance(each, jax.Array) else each, values
        )

    def once(self, step: Callable[[T], T], state: T, wanted: Array | None = None) -> T:
        here = self.passes() & (True if wanted is None else wanted)
        return jax.tree.map(
            lambda new, old: old if new is old else jnp.where(here, new, old), step(state), state
        )

    def unless_idle(self, wanted: Array, stage: Callable[[T], T], state: T) -> T:
        return stage(state)

    def repeat(self, step: Callable[[T, Any], T], state: T, times: int) -> T:
        here = self.passes()
        return _repeated(lambda each: step(each, here), state, times)

    def while_due(
        self,
        plan: Callable[[T], Any],
        step: Callable[[T, Any, Bool[Array, " lanes"]], T],
        state: T,
        turn_steps: int,
        until: Float[Array, "..."] | float = ANY_TIME,
        quorum: Array | None = None,
    ) -> T:
        until, quorum = self.kept((until, quorum))
        here, has_stepped = self._reach(), self.place.has_stepped
        until = jnp.where(here, until, -NEVER)
        state, _, due = _repeated(
            lambda carry: _planned(plan, step(*carry), until, quorum),
            _planned(plan, state, until, None if quorum is None else quorum * has_stepped),
            turn_steps,
        )
        self.place = self.place._replace(has_stepped=jnp.where(here, due.any(), has_stepped))
        self._go_to(self._points, here & ~due.any())
        return state

    def while_wanted(
        self, wanted: Callable[[T, bool], Array], body: Callable[[T, Any], T], state: T
    ) -> T:
        skips, first = self.passes() & ~wanted(state, False), self._points
        self._go_to(NOWHERE, skips)
        state = body(state, True)
        self._go_to(first, self.passes() & wanted(state, True))
        self._go_to(self._points, skips)
        return state


def _repeated(step: Callable[[T], T], state: T, times: int) -> T:
    return jax.lax.scan(lambda each, _: (step(each), None), state, length=times)[0]


def _planned(
    plan: Callable[[T], Any], state: T, until: Any, quorum: Array | None
) -> tuple[T, Any, Bool[Array, " lanes"]]:
    events = plan(state)
    due = events.cycle <= until
    return state, events, due if quorum is None else due & (due.sum(dtype=jnp.int32) >= quorum)

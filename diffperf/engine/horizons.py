"""How far each SM can run before it meets something that is not known yet."""

from diffperf.engine.arrays import NEVER, earliest
from diffperf.engine.l1 import cache, writeback
from diffperf.engine.program import Setup
from diffperf.engine.sm import blocks, schedulers
from diffperf.engine.state import COMPONENTS, State
from diffperf.engine.uncore import crossbars
from diffperf.support.array_types import Float, Int
from diffperf.support.deferred import Array, jnp


def slowest_cycle(setup: Setup, state: State) -> Float[Array, ""]:
    """Nothing will happen before this; NEVER once nothing more can."""
    events = [each.next_event(setup, state) for each in COMPONENTS.values() if each.next_event]
    shapes = dict.fromkeys(cycle.shape for cycle in events)
    # Reducing lanes is slow, so those of one shape are combined first.
    return earliest(*(earliest(*(x for x in events if x.shape == shape)).min() for shape in shapes))


def issue_cycle(setup: Setup, state: State) -> Float[Array, " sms"]:
    """An SM issues only up to the first event whose outcome depends on other SMs."""
    holds = (x.holds_issue for name, x in COMPONENTS.items() if getattr(state, name) is not None)
    return earliest(*(each(setup, state) for each in holds if each))


def issuing_sms(setup: Setup, state: State, own: Float[Array, " sms"]) -> Int[Array, ""]:
    return ((own <= issue_cycle(setup, state)) & (own < NEVER)).sum(dtype=jnp.int32)


def own_cycle(setup: Setup, state: State) -> Float[Array, " sms"]:
    """The next issue, dispatch or signal, unless an answer from memory brings one forward."""
    signals = [state.mbarriers.due] if state.mbarriers else []
    start = blocks.next_start(setup, state.blocks)
    return earliest(schedulers.first_issue_cycle(setup, state), start, *signals)


def request_cycle(setup: Setup, state: State, own: Float[Array, " sms"]) -> Float[Array, " sms"]:
    """Nothing leaves for L2 before this, unless the uncore's progress lets it."""
    lookup = cache.next_lookup_cycle(setup, state)
    fresh = jnp.where(state.l1.blocked, NEVER, jnp.where(lookup < NEVER, lookup, own))
    return jnp.where(state.l1.misses.any_waiting, state.l1.next_miss, fresh)


def reply_cycle(setup: Setup, state: State) -> Float[Array, " sms"]:
    """No reply that has yet to be written back arrives before this."""
    return earliest(
        writeback.next_reply_cycle(state.crossbars.replies.outputs, state.port),
        cache.unsent_reply_cycle(setup, state),
        crossbars.owed_reply_cycle(setup, state),
    )

"""The dispatcher's stages: hand out blocks, and find where the next can go."""

from diffperf.engine import horizons
from diffperf.engine.accounts import charging
from diffperf.engine.arrays import NEVER, earliest
from diffperf.engine.asynchronous import clusters, mbarriers
from diffperf.engine.control import Due, Pace
from diffperf.engine.l1.cache import next_lookup_cycle
from diffperf.engine.program import Setup
from diffperf.engine.sm import blocks, schedulers
from diffperf.engine.state import State
from diffperf.support.array_types import Bool
from diffperf.support.deferred import Array, jnp

_SKEW_CYCLES = 40  # SMs take blocks in the order of their times, give or take this much


def dispatch_blocks(setup: Setup, state: State, pace: Pace) -> State:
    """Hand out blocks to the SMs that have reached a vacancy and are not ahead of the others.

    A step costs as much for one SM as for all, so none is taken until an SM cannot go on without.
    """

    def plan(state: State) -> Due:
        vacancy, own = state.blocks.vacancy, horizons.own_cycle(setup, state)
        reached = earliest(own, next_lookup_cycle(setup, state))
        others = earliest(
            horizons.request_cycle(setup, state, own), horizons.reply_cycle(setup, state)
        )
        asking = (vacancy <= earliest(reached, others.min() + _SKEW_CYCLES)) & (vacancy < NEVER)
        asking = clusters.over_cluster(setup, jnp.logical_and, asking)
        waits = asking & (blocks.next_start(setup, state.blocks) <= reached)
        return Due(jnp.where(asking & waits.any(), vacancy, NEVER))

    def stage(state: State) -> State:
        return pace.while_due(plan, lambda state, _, due: _dispatch(setup, state, due), state, 1)

    return pace.unless_idle((state.blocks.vacancy < NEVER).any(), stage, state)


def _dispatch(setup: Setup, state: State, asking: Bool[Array, " sms"]) -> State:
    state = charging.idle_until(state, jnp.where(asking, state.blocks.vacancy, 0))
    placed, warps, arrival = blocks.dispatch(setup, state.blocks, state.warps, asking)
    placed = blocks.count_vacancy(placed, state.warps, arrival.cycle, arrival.rows != 0)
    found = blocks.find_vacancies(setup, placed, warps)
    # Or a step that hands out nothing would replace the bounds that issues have set since.
    vacancy = jnp.where(asking.any(), found.vacancy, placed.vacancy)
    return state._replace(
        blocks=found._replace(vacancy=vacancy),
        warps=warps,
        schedulers=schedulers.admit(state.schedulers, arrival.warps, arrival.rows, arrival.block),
        mbarriers=mbarriers.admit(setup, state.mbarriers, state.blocks.vacant_place, asking),
        books=charging.charge_retired(state, arrival.warps),
    )


def find_vacancies(setup: Setup, state: State, pace: Pace) -> State:
    found = pace.once(
        lambda before: blocks.find_vacancies(setup, before, state.warps),
        state.blocks,
        state.blocks.dispatched < setup.launch.blocks,
    )
    return state._replace(blocks=found)

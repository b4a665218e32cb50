"""The warp schedulers: when each sub-core issues next. A policy says which warp."""

from typing import TYPE_CHECKING, Any, NamedTuple

from diffperf.engine.arrays import NEVER, earliest, latest, once, over
from diffperf.engine.component import Component
from diffperf.engine.fields import choice
from diffperf.engine.policies.contract import Bound, Running
from diffperf.engine.policies.scheduling import IN_ORDER, ORDERS, SCHEDULER, Slots
from diffperf.engine.program import Setup
from diffperf.engine.shape import SUBCORES
from diffperf.engine.sm.pipes import unit_of
from diffperf.support.array_types import Bool, Float, Int, Shaped
from diffperf.support.deferred import Array, jax, jnp

if TYPE_CHECKING:
    from diffperf.engine.state import State

# Sub-cores of one SM share barriers and the LD/ST unit, so none may run far ahead.
SUBCORE_SKEW_CYCLES = 8

FIELDS = {
    "sm.scheduler": choice(dict(zip(ORDERS, ORDERS, strict=True)), "Warp order: loose round-robin, greedy then oldest, or greedy then least advanced", "gpgpu_scheduler", interface=SCHEDULER),  # noqa: E501
}  # fmt: skip


class Schedulers(NamedTuple):
    clock: Float[Array, "4 sms"]  # the first cycle that is not accounted for yet
    last_row: Int[Array, "4 sms"]
    new_rows: Int[Array, "4 sms"]  # a bit for each that got a warp since the last issue
    block: Int[Array, "rows 4 sms"]
    policy: Running  # its arrays have the 4 * sms lanes last


class Chance(NamedTuple):
    """Which sub-cores issue in a step, and when."""

    ready: Float[Array, "rows 4 sms"]  # from when each slot can
    cycle: Float[Array, "4 sms"]
    sm_cycle: Float[Array, " sms"]
    happens: Bool[Array, "4 sms"]


class Issue(NamedTuple):
    """At most one instruction from every sub-core."""

    happens: Bool[Array, "4 sms"]
    cycle: Float[Array, "4 sms"]
    row: Int[Array, "4 sms"]  # -1 where nothing issues
    slot: Int[Array, "4 sms"]
    sm_cycle: Float[Array, " sms"]  # no sub-core of the SM issues before this

    def store(
        self, table: Shaped[Array, "rows 4 sms"], values: Any, where: Array | bool = True
    ) -> Shaped[Array, "rows 4 sms"]:
        """Write `values` to the issuing slots."""
        row, values = once((self.row if where is True else jnp.where(where, self.row, -1), values))
        return jnp.where(jnp.arange(len(table))[:, None, None] == row, values, table)


def _policy(setup: Setup) -> Bound:
    return setup.shape.policy("sm.scheduler") or IN_ORDER


def _idle(setup: Setup, _: None) -> Schedulers:
    rows, lanes = setup.shape.rows, jnp.zeros((SUBCORES, setup.shape.sms), jnp.int32)
    return Schedulers(
        clock=lanes.astype(jnp.float32),
        last_row=lanes - 1,
        new_rows=lanes,
        block=jnp.zeros((rows, *lanes.shape), jnp.int32),
        policy=_policy(setup).start(rows, lanes.size, axis=-1),
    )


def _next_issue_cycle(state: "State", ready: Float[Array, "rows 4 sms"]) -> Float[Array, "4 sms"]:
    return once(earliest(latest(over(jnp.minimum, ready), state.schedulers.clock), NEVER))


def first_issue_cycle(_: Setup, state: "State") -> Float[Array, " sms"]:
    return over(jnp.minimum, _next_issue_cycle(state, state.ready_cycle()))


def next_chance(state: "State", horizon: Float[Array, " sms"]) -> Chance:
    """Skip to the first cycle in which a warp is ready, unless that is past `horizon`."""
    cycle = _next_issue_cycle(state, ready := state.ready_cycle())
    sm_cycle = once(over(jnp.minimum, cycle))
    until = earliest(sm_cycle + SUBCORE_SKEW_CYCLES, once(horizon))
    return Chance(ready, cycle, sm_cycle, once((cycle <= until) & (cycle < NEVER)))


def choose(setup: Setup, state: "State", chance: Chance) -> tuple[Schedulers, Issue]:
    schedulers, (_, cycle, sm_cycle, happens) = state.schedulers, chance
    row, policy = _ask_policy(setup, state, chance)
    chosen = once(jnp.where(happens, row.reshape(happens.shape), -1))
    lanes = jnp.arange(chosen.size, dtype=jnp.int32).reshape(chosen.shape)
    slot = once(jnp.maximum(chosen, 0) * chosen.size + lanes)
    return schedulers._replace(
        clock=jnp.where(happens, cycle + 1, schedulers.clock),
        last_row=jnp.where(happens, chosen, schedulers.last_row),
        new_rows=jnp.where(happens, 0, schedulers.new_rows),
        policy=policy,
    ), Issue(happens, cycle, chosen, slot, sm_cycle)


def _ask_policy(
    setup: Setup, state: "State", chance: Chance
) -> tuple[Int[Array, " lanes"], Running]:
    cycle, happens = chance.cycle, chance.happens.reshape(-1)
    schedulers, warps, before = state.schedulers, state.warps, state.schedulers.policy
    rows = jnp.arange(setup.shape.rows, dtype=jnp.int32)[:, None, None]
    slots = Slots(
        ready=chance.ready <= cycle,
        resident=(warps.port_until < NEVER) & (warps.absent_until <= cycle),
        loading=(warps.load_until > cycle) & (warps.port_until < NEVER),
        new=schedulers.new_rows >> rows & 1 == 1,
        block=schedulers.block,
        unit=unit_of(jnp, warps.unit),
        last=schedulers.last_row,
        used=jnp.broadcast_to(setup.machine["sm.warps"] // SUBCORES, cycle.shape),
    )
    slots = jax.tree.map(lambda each: each.reshape(*each.shape[:-2], -1), slots)
    row, following = _policy(setup)(setup.machine, slots, before.state, axis=-1)
    kept = jax.tree.map(lambda new, old: jnp.where(happens, new, old), following, before.state)
    is_ready = over(jnp.logical_or, slots.ready & (rows[:, 0] == row))
    if before.breached:  # the run goes on, so that other designs of its batch end
        row = jnp.where(is_ready, row, slots.ready.argmax(axis=0))
    return row, before.after(kept, happens & ~is_ready)


def admit(
    schedulers: Schedulers,
    new: Bool[Array, "rows 4 sms"],
    rows: Int[Array, "4 sms"],
    block: Int[Array, " sms"],
) -> Schedulers:
    """Note the warps of newly dispatched blocks. `rows` has `new` as bits."""
    return schedulers._replace(
        new_rows=schedulers.new_rows | rows, block=jnp.where(new, block, schedulers.block)
    )


SCHEDULERS = Component(
    "Each sub-core issues one instruction a cycle",
    _idle,
    FIELDS,
    next_event=first_issue_cycle,
)

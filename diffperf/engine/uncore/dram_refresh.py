"""Refresh: each bank pauses in its turn. Few accesses wait, but most blocks have one that does."""

from typing import NamedTuple

from diffperf.engine.arrays import latest, snap, whole
from diffperf.engine.fields import Values, continuous
from diffperf.engine.program import Setup
from diffperf.support.array_types import Float, Int
from diffperf.support.deferred import Array, jnp

SWITCH = "dram.refresh_ns"
INTERVAL_NS = 3900  # HBM's tREFI
_CHANNEL_STEP = 0.618  # of the interval; its multiples are evenly spread

FIELDS = {
    SWITCH: continuous("ns", 0, 1000, "For which a bank pauses every 3.9 µs. What the bus loses is in `dram.ccd_clocks`", default=0.0, switch=True),  # noqa: E501
}  # fmt: skip


class Refresh(NamedTuple):
    """In whole cycles, so that the turns do not depend on when the origin of time moves."""

    interval: Int[Array, ""]
    phase: Int[Array, " channels"]  # of the first bank, at time 0


def first_turns(setup: Setup) -> Refresh | None:
    if SWITCH not in setup.shape.on:
        return None
    interval = whole(INTERVAL_NS / 1000 * setup.machine["clock.core_mhz"])
    steps = jnp.arange(setup.shape.channels) * whole(_CHANNEL_STEP * interval)
    return Refresh(interval, steps % interval)


def shifted(refresh: Refresh | None, cycles: Float[Array, ""]) -> Refresh | None:
    if refresh is None:
        return None
    return refresh._replace(phase=(refresh.phase + cycles.astype(jnp.int32)) % refresh.interval)


def after_pause(
    machine: Values,
    refresh: Refresh | None,
    bank: Int[Array, " channels"],
    cycle: Float[Array, " channels"],
) -> Float[Array, " channels"]:
    """When each bank can begin a transfer that it gets at `cycle`."""
    if refresh is None:
        return cycle
    interval = refresh.interval
    since = jnp.floor(cycle) + refresh.phase + bank * (interval // machine["dram.banks"])
    since -= jnp.floor(since / interval) * interval
    return cycle + latest(snap(machine[SWITCH] / 1000 * machine["clock.core_mhz"]) - since, 0)

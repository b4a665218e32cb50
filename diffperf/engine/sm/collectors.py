"""Operand collection: two collectors per sub-core, which share the register banks."""

from typing import NamedTuple

from diffperf.engine.arrays import bit, choose_row, earliest, latest, once, over, snap
from diffperf.engine.fields import choice, counted
from diffperf.engine.program import OpInfo, Setup
from diffperf.engine.shape import SUBCORES, Shape
from diffperf.engine.sm.pipes import port_count
from diffperf.engine.sm.schedulers import Issue
from diffperf.support.array_types import Bool, Float, Int
from diffperf.support.deferred import Array, jax, jnp
from diffperf.trace.kernel import ZERO_REGISTER, Unit

MOST_BANKS = 8  # per sub-core; more would hardly ever conflict
ARBITERS = "sm.accelsim_arbiters"
_WRITES_AHEAD_CYCLES = 31  # the bits of a word
_LONGEST_READ_CYCLES = 4
_SAMPLED_CYCLES = 4  # no unit is quicker, so their results are all known

FIELDS = {
    "sm.register_banks": counted("banks", 4, 128, "Register banks per SM", "gpgpu_num_reg_banks", allowed=(4, 8, 16, 32, 64, 128), traced_up_to=128),  # noqa: E501
    "sm.register_bank_ports": counted("reads/cycle", 1, 8, "Reads that a register bank serves at once", "gpgpu_reg_file_port_throughput"),  # noqa: E501
    "sm.register_write_port": choice(bool, "Results enter a register bank through a port of their own", default=False),  # noqa: E501
    ARBITERS: choice(bool, "As in Accel-Sim, integer instructions and branches get a collector last, and a result takes its bank in the cycle of its arrival", default=True, switch=True),  # noqa: E501
}  # fmt: skip


class Collectors(NamedTuple):
    first_free: Float[Array, "4 sms"]
    second_free: Float[Array, "4 sms"]  # never before the first
    bank_free: Float[Array, "banks 4 sms"]
    # Collectors go to the oldest instruction for a unit in the whole SM, so one that waits
    # holds up the same unit's instructions in the other sub-cores until this time.
    turn: Float[Array, "units sms"]
    # With Accel-Sim's arbiters: a bit for each cycle since the last issue, if a result comes in it.
    writes: Int[Array, "banks 4 sms"] | None
    issued: Float[Array, "4 sms"] | None


class Passage(NamedTuple):
    """Of each instruction through its collector."""

    start: Float[Array, "4 sms"]
    done: Float[Array, "4 sms"]  # it moves to its unit's input register


def idle_collectors(shape: Shape) -> Collectors:
    banks = jnp.zeros((shape.register_banks, SUBCORES, shape.sms), jnp.float32)
    turn = jnp.zeros((port_count(shape), shape.sms), jnp.float32)
    writes = (banks.astype(jnp.int32), banks[0]) if ARBITERS in shape.on else (None, None)
    return Collectors(banks[0], banks[0], banks, turn, *writes)


def collect(
    setup: Setup,
    collectors: Collectors,
    issue: Issue,
    op: Int[Array, "4 sms"],
    input_free: Float[Array, "4 sms"],
) -> tuple[Collectors, Passage]:
    """The collectors are yet to be `held_until` the passage is done."""
    first, turn, unit = collectors.first_free, collectors.turn, setup.code.info_of(op).unit
    start = once(latest(issue.cycle + 1, first, choose_row(turn, unit)))
    collectors = _catch_up(collectors, issue)
    bank_free, read = _read_banks(setup, collectors, issue, op, start)

    waits = first > issue.cycle + 2
    if ARBITERS in setup.shape.on:  # `overtaking` has the integer instructions' turns
        is_held = (first > issue.cycle + 1) & (unit != Unit.INT)
        waits = jnp.where(setup.machine[ARBITERS], is_held, waits)
    waiting = once(jnp.where(issue.happens & waits, unit, -1))
    delays = jnp.where(waiting[:, None] == jnp.arange(len(turn))[:, None], start[:, None], 0)
    turn = latest(turn, over(jnp.maximum, delays))
    passage = Passage(start, once(latest(read, input_free)))
    return collectors._replace(bank_free=bank_free, turn=turn), passage


def held_until(
    collectors: Collectors, done: Float[Array, "4 sms"], where: Bool[Array, "4 sms"]
) -> Collectors:
    first, second = collectors[:2]
    return collectors._replace(
        first_free=jnp.where(where, earliest(done, second), first),
        second_free=jnp.where(where, latest(done, second), second),
    )


def whole_cycle(cycle: Float[Array, "4 sms"], issued: Float[Array, "4 sms"]) -> Array:
    """The start of its cycle: banks work in parts of a cycle, but the other stages do not."""
    late = jax.lax.stop_gradient(cycle - issued)
    return once(cycle - (late - jnp.floor(late)))


def expect_result(
    setup: Setup, collectors: Collectors, issue: Issue, info: OpInfo, result: Float[Array, "4 sms"]
) -> Collectors:
    if collectors.writes is None:
        return collectors
    ahead = (result - issue.cycle).astype(jnp.int32)
    is_noted = issue.happens & _is_timed(setup, info) & (ahead < _WRITES_AHEAD_CYCLES)
    writes = _is_written(setup, _unshifted_banks(setup, issue), info)
    return collectors._replace(writes=collectors.writes | writes * once(bit(ahead) * is_noted))


def load_port_cycles(setup: Setup, collectors: Collectors) -> Float[Array, "4 sms"]:
    """That a shared load's result takes to enter a bank, in which other results go first.

    Those of its own cycle have yet to issue, so the next few cycles stand in for it.
    """
    assert collectors.writes is not None
    soon = jax.lax.population_count(collectors.writes & ((1 << _SAMPLED_CYCLES) - 1 << 1))
    taken = over(jnp.add, soon) / (_SAMPLED_CYCLES * setup.machine["subcore_banks"])
    return snap(1 / (1 - jnp.minimum(taken, 0.5)))


def _catch_up(collectors: Collectors, issue: Issue) -> Collectors:
    if collectors.writes is None or collectors.issued is None:
        return collectors
    issued = jnp.where(issue.happens, issue.cycle, collectors.issued)
    passed = jnp.minimum(issued - collectors.issued, _WRITES_AHEAD_CYCLES).astype(jnp.int32)
    return collectors._replace(writes=collectors.writes >> once(passed), issued=issued)


def _unshifted_banks(setup: Setup, issue: Issue) -> Int[Array, "banks 4 sms"]:
    """A warp's slot number shifts its registers across the banks."""
    count = setup.machine["subcore_banks"]
    bank = jnp.arange(setup.shape.register_banks, dtype=jnp.int32)[:, None, None]
    return jnp.where(bank < count, (bank - SUBCORES * issue.row) & (count - 1), -1)


def _is_written(setup: Setup, unshifted: Array, info: OpInfo) -> Bool[Array, "banks 4 sms"]:
    is_own = info.destination & (setup.machine["subcore_banks"] - 1) == unshifted
    return is_own & (info.destination <= ZERO_REGISTER) & ~setup.machine["sm.register_write_port"]


def _is_timed(setup: Setup, info: OpInfo) -> Bool[Array, "4 sms"]:
    """Whether the result takes its bank when it arrives, rather than from the next read."""
    return setup.machine[ARBITERS] & (info.unit != Unit.LDST)


def _read_banks(
    setup: Setup,
    collectors: Collectors,
    issue: Issue,
    op: Int[Array, "4 sms"],
    start: Float[Array, "4 sms"],
) -> tuple[Float[Array, "banks 4 sms"], Float[Array, "4 sms"]]:
    """Queue the reads at their banks. Returns when the last is done."""
    machine, info, bank_free = setup.machine, setup.code.info_of(op), collectors.bank_free
    beat, unshifted = snap(1 / machine["sm.register_bank_ports"]), _unshifted_banks(setup, issue)
    reads = once(jnp.where(unshifted < 0, 0, setup.code.bank_reads_of(op) >> 4 * unshifted & 15))
    writes = _is_written(setup, unshifted, info)
    # Where no write has to be arbitrated, a first read fits in the collector's first cycle.
    opens = start + jnp.where(machine["sm.register_write_port"], 1 - beat, beat)
    first, beats = latest(opens, bank_free), reads
    if collectors.writes is not None:
        overtakes = machine[ARBITERS] & (bank_free > start + _LONGEST_READ_CYCLES)
        first, writes = jnp.where(overtakes, opens, first), writes & ~_is_timed(setup, info)
        beats += _beats_lost(setup, collectors.writes, first - issue.cycle, reads)
    read = once(first + beats * beat)
    bank_free = jnp.where(issue.happens & ((reads > 0) | writes), read + writes * beat, bank_free)
    return bank_free, latest(start + beat, over(jnp.maximum, jnp.where(reads > 0, read, 0)))


def _beats_lost(
    setup: Setup, writes: Array, after_cycles: Array, reads: Int[Array, "banks 4 sms"]
) -> Int[Array, "banks 4 sms"]:
    """To results, each of which takes the first beat of its cycle."""
    ports, following = setup.machine["sm.register_bank_ports"], jnp.ceil(after_cycles)
    left = reads - ((following - after_cycles) * ports).astype(jnp.int32)
    writes >>= jnp.minimum(following, _WRITES_AHEAD_CYCLES).astype(jnp.int32)
    lost = jnp.zeros_like(left)
    for cycle in range(_LONGEST_READ_CYCLES):
        lost += writes >> cycle & (left + lost > cycle * ports)
    return lost

"""Warp slots and their scoreboard: when each warp's next instruction may issue.

Slot `4 * row + subcore` of an SM is element `[row, subcore, sm]`, and `slot * sms + sm` in the
flat tables.
"""

import functools
from collections.abc import Callable
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from diffperf.engine.arrays import NEVER, columns, latest, once, put, take
from diffperf.engine.component import Component, Stall, shift_times
from diffperf.engine.fields import Values, choice, counted
from diffperf.engine.program import Setup
from diffperf.engine.shape import SUBCORES, Shape, padded
from diffperf.engine.sm import control_bits
from diffperf.support.array_types import Bool, Float, Int
from diffperf.support.deferred import Array, jnp
from diffperf.trace.kernel import NO_REGISTER, ZERO_REGISTER, Kind
from diffperf.trace.operands import MOST_REGISTERS

AT_BARRIER = 2 * NEVER


FIELDS = {
    "sm.warps": counted("warps", 4, 128, "Warp slots per SM", "gpgpu_shader_core_pipeline[0]", step=4, accelsim_scale=32, traced_up_to=64),  # noqa: E501
    "sm.atomics_hold_warp": choice(bool, "A warp issues nothing until its global atomic is answered, even one without a result", default=True),  # noqa: E501
}  # fmt: skip


class Level(IntEnum):
    """Where a load was served. An instruction takes the level of its slowest sector."""

    L1 = 0
    L1_MERGED = 1  # waited for an earlier miss to the same sector
    L2 = 2
    DRAM = 3


class Cursor(NamedTuple):
    """Where warps are in their streams, one in each lane."""

    position: Int[Array, "..."]  # of the next instruction in the stream
    end: Int[Array, "..."]
    request: Int[Array, "..."]  # the next row of the request table
    op: Int[Array, "..."]  # the next instruction, or the last of a finished warp
    last_kind: Int[Array, "..."]  # of the instruction issued last
    outstanding: Int[Array, "..."]  # accesses whose completion is not known yet
    block_start: Int[Array, "..."]  # first slot of the warp's block
    unanswered: Int[Array, "..."]  # see `control_bits`
    written: Float[Array, "..."]  # its latest register write
    acknowledged: Float[Array, "..."]  # and acknowledgement of a store

    @property
    def finished(self) -> Bool[Array, "..."]:
        return self.position >= self.end


class Cursors(NamedTuple):
    """The fields of `Cursor`, in a row for each slot: a step touches few slots, and all of each."""

    numbers: Int[Array, "slots 8"]
    cycles: Float[Array, "slots 2"]

    def of(self, slot: Int[Array, "*lanes"]) -> Cursor:
        numbers, cycles = (columns(take(table, slot)) for table in self)
        return Cursor(*numbers, *cycles)

    def moved(self, slot: Int[Array, "*lanes"], cursor: Cursor, where: Array) -> "Cursors":
        *numbers, written, acknowledged = jnp.broadcast_arrays(*cursor)
        return Cursors(
            put(self.numbers, slot, jnp.stack(numbers, axis=-1), where),
            put(self.cycles, slot, jnp.stack([written, acknowledged], axis=-1), where),
        )


class Blame(NamedTuple):
    """Who produced the values that warps wait for, as `op * len(Level) + level`."""

    writer: Int[Array, " slots*registers"]
    load: Int[Array, "rows 4 sms"]
    compute: Int[Array, "rows 4 sms"]
    last_access: Int[Array, "rows 4 sms"]  # the op that a finished warp waits for
    last_level: Int[Array, " sms"]  # of the latest load to complete


class Warps(NamedTuple):
    # The times until which a slot shows each event of GCStack; the first that applies counts.
    absent_until: Float[Array, "rows 4 sms"]
    sync_until: Float[Array, "rows 4 sms"]
    load_until: Float[Array, "rows 4 sms"]
    data_until: Float[Array, "rows 4 sms"]  # never before `load_until`
    # Never before `absent_until`, and NEVER in a slot with nothing left to issue.
    port_until: Float[Array, "rows 4 sms"]
    unit: Int[Array, "rows 4 sms"]  # that the next instruction needs
    cursors: Cursors
    # When each register is free. A load's result is stored negated, to tell the two stalls apart.
    registers: Float[Array, " slots*registers"]
    blame: Blame | None

    @property
    def present_until(self) -> Float[Array, "rows 4 sms"]:
        return jnp.where(self.port_until < NEVER, NEVER, self.data_until)


def _empty(setup: Setup, _: None) -> Warps:
    shape = setup.shape
    grid = (shape.rows, SUBCORES, shape.sms)
    slots = shape.rows * SUBCORES * shape.sms
    times, numbers = jnp.zeros(grid, jnp.float32), jnp.zeros(grid, jnp.int32)
    registers = _registers(shape) * slots + 1
    cold = jnp.full(shape.sms, Level.DRAM, jnp.int32)
    return Warps(
        absent_until=times,
        sync_until=times,
        load_until=times,
        data_until=times,
        port_until=times + NEVER,
        unit=numbers,
        cursors=Cursors(jnp.zeros((slots, 8), jnp.int32), jnp.zeros((slots, 2), jnp.float32)),
        registers=jnp.zeros(registers, jnp.float32),
        blame=Blame(jnp.zeros(registers, jnp.int32), numbers, numbers, numbers, cold)
        if shape.detailed
        else None,
    )


def _registers(shape: Shape) -> int:
    counted = control_bits.REGISTERS - ZERO_REGISTER
    others = counted if control_bits.SWITCH in shape.on else shape.other_registers
    return shape.general_registers + others


def _register_row(shape: Shape, slot: Int[Array, "*lanes"], register: Int[Array, "..."]) -> Array:
    """A warp's registers lie together, after one that all share and that is never written."""
    own = slot * _registers(shape) + 1 + register
    if unused := ZERO_REGISTER - shape.general_registers:
        own = jnp.where(register >= ZERO_REGISTER, own - unused, own)
    return jnp.where(register == NO_REGISTER, 0, own)


def register_sizes(named: Int[np.ndarray, " operands"]) -> dict[str, int]:
    """Of a scoreboard for ops that name these. A wide operand spans a few more."""
    general = named[named < ZERO_REGISTER].max(initial=0) + MOST_REGISTERS
    has_others = ((named > ZERO_REGISTER) & (named != NO_REGISTER)).any()
    return {
        "general_registers": min(padded(general, 64), ZERO_REGISTER),
        "other_registers": NO_REGISTER - ZERO_REGISTER if has_others else 1,
    }


class Write(NamedTuple):
    """The result of one instruction in each lane."""

    register: Int[Array, "*lanes"]  # NO_REGISTER for none
    cycle: Float[Array, "*lanes"]  # NEVER while the memory system has not answered
    from_memory: Bool[Array, "*lanes"] | bool
    op: Int[Array, "*lanes"]
    level: Int[Array, "*lanes"] | int


def write_register(
    setup: Setup,
    warps: Warps,
    slot: Int[Array, "*lanes"],
    write: Write,
    where: Bool[Array, "*lanes"],
) -> Warps:
    code, row = setup.code, _register_row(setup.shape, slot, write.register)
    where &= write.register != NO_REGISTER
    if code.further_results is not None:
        offset = jnp.arange(MOST_REGISTERS, dtype=jnp.int32).reshape((-1,) + (1,) * slot.ndim)
        row += offset
        where &= offset <= take(code.further_results, write.op)
    return _written(warps, row, write, where)


def raise_counters(
    setup: Setup, warps: Warps, slot: Int[Array, "*lanes"], write: Write, where: Bool[Array, "..."]
) -> Warps:
    """Like `write_register`, but a later time stays. `write` may have a further first axis."""
    row = _register_row(setup.shape, slot, write.register)
    where &= (write.register != NO_REGISTER) & (write.cycle > jnp.abs(take(warps.registers, row)))
    return _written(warps, row, write, where)


def postpone_result(
    setup: Setup,
    warps: Warps,
    row: Int[Array, "4 sms"],
    register: Int[Array, "4 sms"],
    before: Float[Array, "4 sms"],
    after: Float[Array, "4 sms"],
) -> Warps:
    """Of one warp in each sub-core. Its next instruction needs it if their times match."""
    slot = row * row.size + jnp.arange(row.size, dtype=jnp.int32).reshape(row.shape)
    moves = (after > before) & (register != NO_REGISTER)
    awaits = (jnp.arange(len(warps.unit))[:, None, None] == row) & (warps.data_until == before)
    return warps._replace(
        registers=put(warps.registers, _register_row(setup.shape, slot, register), after, moves),
        data_until=jnp.where(awaits, after, warps.data_until),
    )


def _written(warps: Warps, row: Int[Array, "..."], write: Write, where: Array) -> Warps:
    value = jnp.where(write.from_memory, -write.cycle, write.cycle)
    blame = warps.blame and warps.blame._replace(
        writer=put(warps.blame.writer, row, write.op * len(Level) + write.level, where)
    )
    return warps._replace(registers=put(warps.registers, row, value, where), blame=blame)


# Writes one value in each lane to that lane's slot, in the lanes of a mask.
Store = Callable[[Array, Array, Array | bool], Array]


def look_ahead(
    setup: Setup, warps: Warps, slot: Int[Array, "*lanes"], cursor: Cursor, store: Store
) -> Warps:
    """Work out how long each warp's next instruction waits, or its retirement if it has none."""
    code, registers = setup.code, setup.code.operands_of(cursor.op)
    if code.control is not None:  # first, so that a tie blames the instruction with the result
        control = code.control_of(cursor.op)
        registers = control_bits.awaited_registers(control) + registers
    rows = [_register_row(setup.shape, slot, register) for register in registers]
    free = [take(warps.registers, row) for row in rows]
    load, compute = -functools.reduce(jnp.minimum, free), functools.reduce(jnp.maximum, free)

    written = jnp.where(cursor.outstanding > 0, NEVER, cursor.written)
    known = load
    if code.control is not None:
        load = jnp.where(control_bits.awaits_answer(control, cursor.unanswered), NEVER, load)
    load = once(jnp.where(cursor.finished, latest(written, cursor.acknowledged), load))
    held = (cursor.last_kind == Kind.ATOMIC) & setup.machine["sm.atomics_hold_warp"]
    held = (held | (cursor.last_kind == Kind.FENCE)) & ~cursor.finished

    blame = warps.blame
    if blame:
        loads, results = rows[0], rows[0]
        for row, cycle in zip(rows[1:], free[1:], strict=True):
            loads = jnp.where(cycle == -known, row, loads)
            results = jnp.where(cycle == compute, row, results)
        loader = jnp.where(cursor.finished, -1, take(blame.writer, loads))
        blame = blame._replace(
            load=store(blame.load, loader, True),
            compute=store(blame.compute, take(blame.writer, results), True),
        )
    return warps._replace(
        sync_until=store(warps.sync_until, written, held),
        load_until=store(warps.load_until, load, True),
        data_until=store(warps.data_until, latest(load, compute), True),
        blame=blame,
    )


def _shifted(warps: Warps, cycles: Float[Array, ""]) -> Warps:
    registers = jnp.sign(warps.registers) * latest(jnp.abs(warps.registers) - cycles, 0)
    return shift_times(warps, cycles)._replace(registers=registers)


_EVERY_REGISTER = register_sizes(np.arange(NO_REGISTER))


def _sizes(values: Values) -> dict[str, int]:
    rows = values["sm.warps"] // SUBCORES
    return {"rows": 12 if rows <= 12 else padded(rows, 16)} | _EVERY_REGISTER


WARP_SLOTS = Component(
    "Each warp's place in its stream, and its scoreboard",
    _empty,
    FIELDS | control_bits.FIELDS,
    sizes=_sizes,
    busy_until=lambda warps: warps.data_until.max(),
    stalls=(
        Stall("sync", "sync", "At a barrier, a fence or an atomic", lambda x: x.sync_until),
        Stall(
            "mem_data", "mem_data", "For a load, or its last stores", lambda x: x.load_until, True
        ),
        Stall("com_data", "com_data", "For any other result", lambda x: x.data_until),
        Stall("struct", "struct", "For its unit's issue register", lambda x: x.port_until),
    ),
    shifted=_shifted,
)

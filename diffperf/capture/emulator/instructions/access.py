"""Loads, stores and asynchronous copies."""

import functools

from diffperf.capture.emulator.addressing import PACKED, SAME, Cells, address_of, locate
from diffperf.capture.emulator.instructions.handlers import implements
from diffperf.capture.emulator.machine import Machine, filled
from diffperf.capture.emulator.memory import LOCAL_BASE, SHARED_BASE, WINDOW_BYTES
from diffperf.capture.toolchain.sass import Instruction, Operand
from diffperf.compile.lanes.control import Loop, Routine, each_bit, when
from diffperf.compile.lanes.storage import Variable, load, spilled, store
from diffperf.compile.lanes.values import (
    Value,
    ballot,
    bits_of,
    constant,
    every,
    interleaved,
    lowest_bit,
    vector,
    where,
)
from diffperf.isa import Access, Direction, Space
from diffperf.isa.table import plain_accesses
from diffperf.isa.terms import WARP_SIZE

# These steer caches and ordering, and change no value.
HINTS = (
    "E U SYS GPU SM CTA STRONG CONSTANT MMIO PRIVATE EF EL EN LU EU NA BYPASS "
    "LTC64B LTC128B LTC256B"
)
_SIZES = {
    "U8": "u8",
    "S8": "s8",
    "U16": "u16",
    "S16": "s16",
    "32": "u32",
    "64": "u32",
    "128": "u32",
}
_MODIFIERS = f"{HINTS} {' '.join(_SIZES)}"


def _access(op: Instruction) -> Access:
    assert op.meaning.access
    return op.meaning.access


def touch(m: Machine, op: Instruction, operand: Operand, width_bytes: int) -> Cells:
    """Find the active lanes' bytes."""
    space, writes = _access(op).space, _access(op).direction != Direction.READ
    return locate(m, space, address_of(m, operand, space), width_bytes, writes, m.mask)


def _layout(op: Instruction) -> tuple[str, int]:
    """The kind that moves to or from one register, and how many registers."""
    kind = _SIZES[op.choice(*_SIZES, default="32")]
    return kind, 8 * _access(op).width_bytes // bits_of(kind)


@functools.cache
def _gatherer(width_bytes: int) -> Routine:
    def gather(pointer: Value, offsets: Value, packed: Value) -> None:
        for lane in range(WARP_SIZE):
            place = pointer + load(offsets + 8 * lane, "u64")
            store(packed + width_bytes * lane, load(place, "u8", width_bytes))

    return Routine(f"gather {width_bytes}", ("u64",) * 3, gather)


def _packed(m: Machine, cells: Cells, width_bytes: int) -> Value:
    """An address at which the lanes' bytes lie side by side."""
    place = Variable(cells.pointer)
    with when(cells.step != PACKED):
        place.value = m.core.address_of("packed")
        _gatherer(width_bytes)(cells.pointer, cells.offsets, place.value)
    return place.value


def _scatter(cells: Cells, mask: Value, packed: Value, width_bytes: int) -> None:
    with when(cells.step == PACKED):
        store(cells.pointer, load(packed, "u8", WARP_SIZE * width_bytes))
    with when(cells.step != PACKED), each_bit(mask) as lane:
        store(cells.of(lane), load(packed + width_bytes * lane, "u8", width_bytes))


@implements(plain_accesses(Direction.READ), _MODIFIERS)
def read(m: Machine, op: Instruction) -> None:
    (target, source), (kind, words), width_bytes = op.operands, _layout(op), _access(op).width_bytes
    cells = touch(m, op, source, width_bytes)
    with when(cells.step == SAME):
        for word in range(words):
            m.write(target, load(cells.pointer + 4 * word, kind).to("u32"), word)
    with when(cells.step != SAME):
        values = load(_packed(m, cells, width_bytes), kind, WARP_SIZE * words)
        for word in range(words):
            m.write(target, every(values, words, word).to("u32"), word)


@implements(plain_accesses(Direction.WRITE), _MODIFIERS)
def write(m: Machine, op: Instruction) -> None:
    (target, source), (kind, words), width_bytes = op.operands, _layout(op), _access(op).width_bytes
    cells = touch(m, op, target, width_bytes)
    values = interleaved(*(m.raw(source, word).to(kind) for word in range(words)))
    _scatter(cells, m.mask, spilled(values), width_bytes)


def _distinct(values: Value, mask: Value) -> Value:
    left, count = Variable(mask), Variable(constant("u64", 0))
    with Loop() as loop:
        loop.leave_if(left.value == 0)
        left.value &= ballot(values != values[lowest_bit(left.value)])
        count.value += 1
    return count.value


@implements("LDC ULDC LDCU", "U8 S8 U16 S16 64 128")
def load_constant(m: Machine, op: Instruction) -> None:
    (target, source), (kind, words) = op.operands, _layout(op)
    if source.terms:
        m.event.base = _distinct(m.raw(source.terms[0]) >> 2, m.mask)  # a turn reads a word
    for word, value in enumerate([m.constant(source, 4 * word, kind) for word in range(words)]):
        m.write(target, value, word)


@implements("LDGSTS", f"{_MODIFIERS} ZFILL")
def copy_to_shared(m: Machine, op: Instruction) -> None:
    """The copy completes at once, which is one of the orders that hardware allows."""
    (target, source, *conditions), width_bytes = op.operands, _access(op).width_bytes
    addresses, skipped = address_of(m, source, Space.GLOBAL), filled(0, "u64")
    if op.has("ZFILL"):  # the low bits of the address count the bytes to fill with zeros
        skipped = addresses % width_bytes
    reading = m.mask & ballot(m.test(conditions[0])) if conditions else m.mask
    values, kept = (
        spilled(constant("u8", 0, WARP_SIZE * width_bytes)),
        spilled(width_bytes - skipped),
    )
    m.event.mask = reading
    with when(reading != 0):
        # Buffers have room after their ends, so a part of the last piece may lie outside.
        checked_bytes = 1 if op.has("ZFILL") else width_bytes
        cells = locate(m, Space.GLOBAL, addresses - skipped, checked_bytes, False, reading)
        with each_bit(reading) as lane:
            is_kept = vector("u8", range(width_bytes)) < load(kept + 8 * lane, "u8")
            store(
                values + width_bytes * lane,
                where(is_kept, load(cells.of(lane), "u8", width_bytes), 0),
            )
    places = address_of(m, target, Space.SHARED)
    _scatter(
        locate(m, Space.SHARED, places, width_bytes, True, m.mask, True),
        m.mask,
        values,
        width_bytes,
    )


def transposed(words: Value) -> Value:
    """An 8x8 matrix of 16-bit elements."""
    return words.view("u16")[[8 * (i % 8) + i // 8 for i in range(64)]].view("u32")


@implements("LDSM STSM", "16 M88 MT88 2 4")
def move_matrices(m: Machine, op: Instruction) -> None:
    """Eight lanes name the rows of each 8x8 matrix, and every lane holds two of its elements."""
    access = _access(op)
    is_load, matrices, row_bytes = (
        access.direction == Direction.READ,
        access.lanes // 8,
        access.width_bytes,
    )
    register, place = op.operands if is_load else op.operands[::-1]
    lanes = m.mask & (1 << access.lanes) - 1
    turned = transposed if op.has("MT88") else lambda words: words
    with when(lanes != 0):
        cells = locate(
            m, Space.SHARED, address_of(m, place, Space.SHARED), row_bytes, not is_load, lanes
        )
        m.event.mask = m.mask
        if is_load:
            packed = _packed(m, cells, row_bytes)
            for matrix in range(matrices):
                words = load(packed + 8 * row_bytes * matrix, "u32", WARP_SIZE)
                m.write(register, turned(words), matrix)
        else:
            packed = m.core.address_of("packed")
            for matrix in range(matrices):
                store(packed + 8 * row_bytes * matrix, turned(m.raw(register, matrix)))
            _scatter(cells, lanes, packed, row_bytes)


@implements("QSPC", "E S G L")
def query_space(m: Machine, op: Instruction) -> None:
    *targets, source = op.operands
    addresses = address_of(m, source, Space.GENERIC)
    shared = addresses - SHARED_BASE < WINDOW_BYTES * m.core.cluster_blocks
    local = addresses - LOCAL_BASE < WINDOW_BYTES
    inside = shared if op.has("S") else local if op.has("L") else ~(shared | local)
    for target in targets:
        m.write(target, inside if target.kind == "predicate" else -inside.to("u32"))

"""From the lanes' addresses to the host's, with every access checked and recorded.

An instruction's site remembers its last access. If the next has the same shape and lies in the
same buffer, checking its first lane is enough.
"""

import functools
from typing import NamedTuple

from diffperf.capture.emulator import clusters, stamping
from diffperf.capture.emulator.layout import CORE, SITE, WARP, Outcome
from diffperf.capture.emulator.machine import LANE, Machine, Unsupported, filled
from diffperf.capture.emulator.memory import (
    CONSTANT_BASE,
    LOCAL_BASE,
    SHARED_BASE,
    STACK_TOP,
    WINDOW_BYTES,
)
from diffperf.capture.toolchain.sass import Operand
from diffperf.compile.lanes.control import Loop, Routine, each_bit, give, routine, when
from diffperf.compile.lanes.storage import Record, Variable, load, reserved, store
from diffperf.compile.lanes.values import (
    Value,
    ballot,
    constant,
    intrinsic,
    lowest_bit,
    spread,
    where,
)
from diffperf.isa import Space
from diffperf.isa.terms import WARP_SIZE
from diffperf.trace.kernel import WORD_BYTES
from diffperf.trace.recorded.recording import PATTERN

SAME, PACKED, SCATTERED = range(3)  # a site's `step`

_SCALES = {"X4": 4, "X8": 8, "X16": 16}
_WINDOWS = (Space.SHARED, Space.LOCAL)  # whose addresses have 32 bits


class Cells(NamedTuple):
    """Where the lanes of one access find their bytes. Idle lanes may read theirs, to no effect."""

    pointer: Value
    offsets: Value  # the address of one for each lane
    step: Value

    def of(self, lane: Value) -> Value:
        return self.pointer + load(self.offsets + 8 * lane, "u64")


def address_of(m: Machine, operand: Operand, space: Space) -> Value:
    if operand.kind != "address":
        raise Unsupported
    total = m.slot(operand).to("u32" if space in _WINDOWS else "u64").over(WARP_SIZE)
    for term in operand.terms:
        if space in _WINDOWS or "U32" in term.suffixes:
            total += (m.raw(term) * _SCALES.get("".join(term.suffixes), 1)).to(total.kind)
        else:
            total += m.pair(term)
    return total


def locate(
    m: Machine,
    space: Space,
    addresses: Value,
    width_bytes: int,
    writes: bool,
    mask: Value,
    is_second: bool = False,
) -> Cells:
    """For the lanes of `mask`, which has some. An instruction's first access is recorded."""
    site = Record(SITE, m.core.sites + (m.op.site.to("u64") + is_second) * SITE.itemsize)
    first, is_window = addresses[lowest_bit(mask)], space in _WINDOWS
    deltas, known = addresses - first, site.narrow_deltas if is_window else site.deltas
    with when((ballot(deltas != known) & mask != 0) | (site.mask != mask)):
        m.core.deltas = deltas.to("s32").to("s64") if is_window else deltas
        _learn(m.core.address, site.address, mask, width_bytes, space == Space.LOCAL)
    base = first.to("s32").to("u64") if is_window else first
    if not is_second:
        m.event.mask, m.event.pattern, m.event.base = mask, site.pattern, base

    own = m.warp.stacks if space == Space.LOCAL else 0
    cells = [
        Variable(each) for each in (base + site.shift + own, site.address_of("offsets"), site.step)
    ]
    into = base - site.start
    is_inside = (into + site.low < site.span_bytes) & (
        into + site.high + (width_bytes - 1) < site.span_bytes
    )
    is_known = is_inside & ((base | site.low_bits) & width_bytes - 1 == 0)
    with when(~is_known):
        m.core.op = m.op.address
        outcome = _finder(space)(
            m.core.address, m.warp.address, site.address, base, width_bytes, writes
        )
        with when(outcome != 0):
            m.leave(outcome)
        cells[0].value, cells[1].value, cells[2].value = 0, m.core.address_of("offsets"), SCATTERED
    if space == Space.SHARED:
        m.core.banks += site.banks
    if not is_window:
        with when(is_known & (site.is_global != 0) & (m.core.stamps != 0)):
            stamping.stamp_access(m.core.address, site.address, base, width_bytes, writes)
    return Cells(*(each.value for each in cells))


@routine("u64 u64 u32 u64 u32")
def _learn(address: Value, site_address: Value, mask: Value, width: Value, is_local: Value) -> None:
    core, site = Record(CORE, address), Record(SITE, site_address)
    deltas, lane = where(spread(mask), core.deltas, 0), LANE.to("u64")
    site.deltas, site.narrow_deltas, site.mask = deltas, deltas, mask
    site.offsets = deltas + lane * where(is_local != 0, core.stack_bytes, 0)
    signed, bits = deltas.to("s64"), deltas.reduce("or")
    site.low, site.high, site.low_bits = signed.reduce("min"), signed.reduce("max"), bits
    step = where(ballot(deltas == lane * width) == -1, constant("u32", PACKED), SCATTERED)
    site.step = where(is_local != 0, SCATTERED, where(bits == 0, SAME, step))
    banks = (filled(1) << deltas.to("u32") // WORD_BYTES % WARP_SIZE).reduce("or")
    site.banks = intrinsic("ctpop", banks)
    Record(PATTERN, core.patterns).deltas = deltas
    site.pattern = core.pattern_count
    core.patterns, core.pattern_count = core.patterns + PATTERN.itemsize, core.pattern_count + 1


@functools.cache
def _finder(space: Space) -> Routine:
    kinds = ("u64", "u64", "u64", "u64", "u64", "u32")
    return Routine(f"find {space.name}", kinds, functools.partial(_find, space))


def _find(
    space: Space,
    address: Value,
    warp_address: Value,
    site_address: Value,
    base: Value,
    width: Value,
    writes: Value,
) -> None:
    """Look up each lane by itself, and leave the last one's buffer in the site."""
    core, warp, site = Record(CORE, address), Record(WARP, warp_address), Record(SITE, site_address)
    core.offsets = core.address_of("zeros")
    with each_bit(site.mask) as lane:
        wanted, fault = base + site.item("deltas", lane), Variable(constant("u32", 0))

        def enter(inner: Space, window: int) -> None:
            fault.value = _enter(core, site, inner, window, wanted, width)

        if space == Space.GENERIC:
            in_local, in_bank = (wanted - x < WINDOW_BYTES for x in (LOCAL_BASE, CONSTANT_BASE))
            in_shared = wanted - SHARED_BASE < WINDOW_BYTES * core.cluster_blocks
            core.lane = lane
            with when(in_shared):
                enter(Space.SHARED, SHARED_BASE)
            with when(in_local):
                enter(Space.LOCAL, LOCAL_BASE)
            with when(in_bank):
                enter(Space.CONSTANT, CONSTANT_BASE)
            with when(~in_shared & ~in_local & ~in_bank):
                enter(Space.GLOBAL, 0)
        else:
            enter(space, 0)
        is_inside, is_local = _holds(site, wanted, width), fault.value == Outcome.OUTSIDE_LOCAL
        core.lane = lane
        with when(~is_inside):
            core.fault_address = wanted - where(site.is_global == 0, site.start, 0)
            _note_stray(core, warp, fault.value, writes)
        with when(is_inside):
            with when(wanted & width - 1 != 0):
                give(Outcome.MISALIGNED)
            own = where(is_local, warp.stacks + lane * core.stack_bytes, 0)
            store(core.address_of("offsets", lane), wanted + site.shift + own)
            with when((site.is_global != 0) & (core.stamps != 0)):
                stamping.stamp_lane(core, wanted, writes)
                core.requests += 1
        if space == Space.GENERIC:  # whose sites do not know of the lanes' stacks
            site.span_bytes = where(is_local, 0, site.span_bytes)


def _holds(site: Record, wanted: Value, width: Value | int) -> Value:
    into = wanted - site.start
    return (into < site.span_bytes) & (into + width <= site.span_bytes)


def _enter(
    core: Record, site: Record, space: Space, window: int, wanted: Value, width: Value
) -> Outcome:
    """Give the site the stretch of memory that the address must be in. Returns the fault if not."""
    if space == Space.GLOBAL:
        with when(~_holds(site, wanted, width) | (site.is_global == 0)):
            _search(core, site, wanted)
        return Outcome.OUTSIDE_GLOBAL
    if space == Space.LOCAL:
        site.start, site.span_bytes = window + STACK_TOP - core.stack_bytes, core.stack_bytes
        site.shift, site.is_global = -window, 0
        return Outcome.OUTSIDE_LOCAL
    if space == Space.CONSTANT:
        site.start, site.span_bytes = window, core.constant_bytes
        site.shift, site.is_global = core.constants - window, 0
        return Outcome.OUTSIDE_CONSTANT
    rank = (wanted - window) // WINDOW_BYTES
    rank = where(rank < core.cluster_blocks, rank, 0)
    # Only a generic address can be another block's.
    outcome = clusters.find_block(core.address, rank if window else clusters.rank_of(core))
    with when(outcome != 0):
        give(outcome)
    first = window + rank * WINDOW_BYTES
    site.start, site.span_bytes = first + core.shared_start, core.shared_stop - core.shared_start
    site.shift, site.is_global = core.found - first, 0
    return Outcome.OUTSIDE_SHARED


@routine("u64 u64 u64")
def check_global(address: Value, wanted: Value, size_bytes: Value) -> None:
    """That one buffer holds them all."""
    core, site = Record(CORE, address), Record(SITE, reserved(SITE.itemsize))
    _search(core, site, wanted)
    with when(~_holds(site, wanted, size_bytes)):
        core.fault_address = where(_holds(site, wanted, 1), wanted + size_bytes - 1, wanted)
        give(Outcome.OUTSIDE_GLOBAL)


def _note_stray(core: Record, warp: Record, fault: Value, writes: Value) -> None:
    """A read that is tolerated finds zeros."""
    with when((writes != 0) | (core.tolerates_reads == 0)):
        give(fault)
    with when(core.stray_op == 0):
        core.stray_op, core.stray_fault, core.stray_address = core.op, fault, core.fault_address
        core.stray_block, core.stray_thread = core.block, warp.number * WARP_SIZE + core.lane


def _search(core: Record, site: Record, wanted: Value) -> None:
    """The last buffer that starts at or before the address. The first is an empty one at 0."""
    low, high = Variable(constant("u64", 0)), Variable(core.buffers)
    with Loop() as loop:
        loop.leave_if(high.value - low.value <= 1)
        middle = low.value + high.value >> 1
        is_before = load(core.bounds + 16 * middle, "u64") <= wanted
        low.value, high.value = (
            where(is_before, middle, low.value),
            where(is_before, high.value, middle),
        )
    start, end = (load(core.bounds + 16 * low.value + part, "u64") for part in (0, 8))
    site.start, site.span_bytes, site.shift, site.is_global = start, end - start, core.shift, 1

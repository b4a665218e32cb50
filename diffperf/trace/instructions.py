"""Instruction lines, many at a time, to op records and their memory costs."""

import re
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from diffperf.isa import Direction, Flow, Kind, Opcode, Signalling, Space, Unit
from diffperf.support.array_types import Bool, Int32, Int64, UInt8, UInt64
from diffperf.trace import kernel
from diffperf.trace.costs.addresses import Addresses, read_accesses
from diffperf.trace.costs.bulk import bulk_costs, read_bulk
from diffperf.trace.costs.coalescing import MOST_PASSES, SITE, Costs
from diffperf.trace.files.faults import Fault, refuse
from diffperf.trace.files.tokens import Column, Fields, distinct_records, strings
from diffperf.trace.header import Header
from diffperf.trace.kernel import (
    CLUSTER_BARRIER,
    LINE_BYTES,
    MAX_SOURCES,
    NO_REGISTER,
    SECTOR_BYTES,
    WARP_SIZE,
    WORD_BYTES,
    ZERO_REGISTER,
    Action,
    Signal,
)
from diffperf.trace.op_table import OP_RECORD, OpTable
from diffperf.trace.ragged import starts_of
from diffperf.trace.waits.barriers import read_barrier
from diffperf.trace.waits.mbarriers import completions, read_signals

MAX_OPERANDS = 32
MAX_PENDING_GROUPS = 255
ASYNCHRONOUS_TRACER_VERSION = 6  # the first with the fields of Hopper's units

_REGISTER = re.compile(r"(U?[RP])([0-9]{1,3}|Z|T)")
# By prefix: the first number in our numbering, and the register that holds a constant.
_REGISTER_FILES = {
    "UR": (kernel.FIRST_UNIFORM_REGISTER, 63),
    "P": (kernel.FIRST_PREDICATE, 7),
    "UP": (kernel.FIRST_PREDICATE + 8, 7),
}


class Instructions(NamedTuple):
    op: Int32[np.ndarray, " rows"]  # in the `OpTable`
    lanes: Int64[np.ndarray, " rows"]
    is_copy: Bool[np.ndarray, " rows"]
    costs: Costs
    mask: UInt64[np.ndarray, " rows"]
    addresses: Addresses


def parse_instructions(lines: pa.StringArray, header: Header, table: OpTable) -> Instructions:
    """`lines` are trimmed and start at the source line or the PC."""
    fields = Fields(lines)
    records = np.zeros(len(lines), OP_RECORD)
    if header.has_source_lines:
        records["source_line"] = fields.take("source line").count(np.iinfo(np.int32).max)
    records["pc"] = fields.take("PC").hexadecimal()
    mask = fields.take("mask").hexadecimal()
    refuse(mask >> WARP_SIZE != 0, "the mask must have 8 hexadecimal digits")
    lanes = np.bitwise_count(mask).astype(np.int64)
    destinations, targets = _registers(fields, "destination")
    records["destination"] = _destination(targets)
    records["opcode"] = opcode = fields.take("opcode").lookup(table.opcode_index)
    _, sources = _registers(fields, "source")
    records["sources"] = sources[:, :MAX_SOURCES]
    records["lost_sources"] = (sources[:, MAX_SOURCES:] != NO_REGISTER).any(axis=1)
    width_bytes = fields.take("memory width").decimal()
    has_addresses = width_bytes != 0

    sites = np.array(list(map(_site, table.opcodes)), SITE)[opcode]
    traits = [(each.unit, each.space == Space.GENERIC) for each in table.opcodes]
    unit, is_generic = np.array(traits, np.uint8).reshape(-1, 2).T[:, opcode]
    sites["mask"], accesses = mask, (sites["width_bytes"] > 0) & (lanes > 0)
    records["lost_addresses"] = accesses & ~has_addresses
    rows = np.flatnonzero(accesses & has_addresses)
    resolved = sites[rows]
    costs, addresses = read_accesses(fields, rows, resolved, is_generic[rows] != 0, header)
    kind, requests = sites["kind"], np.zeros(len(lines), np.int64)
    kind[rows] = resolved["kind"]
    if bulk := _read_signals(records, fields, table, header, mask, width_bytes, destinations):
        rows = np.append(rows, list(bulk))
        costs = Costs(*map(np.concatenate, zip(costs, *bulk.values(), strict=True)))
        rows, costs = np.sort(rows), costs.take(np.argsort(rows))
    requests[rows] = costs.requests
    records["passes"], records["requests"] = unit == Unit.LDST, requests
    for name in ("passes", "phased_passes", "phases"):
        records[name][rows] = getattr(costs, name)

    is_barrier = table.has_flow(Flow.BARRIER)[opcode]
    kind[is_barrier & (lanes == 0)] = Kind.COMPUTE  # predicated off
    if len(products := np.flatnonzero(kind == Kind.GROUP_PRODUCT)):
        # Its line says, in the width's place, whether it ends a group.
        is_old = header.tracer_version < ASYNCHRONOUS_TRACER_VERSION
        records["commits"][products] = has_addresses[products] | is_old
        _read_products(records, products, lanes, table)
    _read_barriers(records, fields, np.flatnonzero(is_barrier & (lanes > 0)), header)
    records["kind"] = kind
    awaits = table.has_flow(Flow.AWAIT_COPIES) | table.has_flow(Flow.AWAIT_PRODUCTS)
    waits = np.flatnonzero(awaits[opcode] & (fields.remaining() > 0))
    if len(waits):
        records["pending_groups"][waits] = _pending_groups(fields.take("immediate", waits))
    if header.control_bits:  # only our own traces have this in place of the immediate
        _read_constant_words(records, fields, table)
    found, index = distinct_records(records)
    op = table.intern(found.to_pylist())[index]
    costs = costs._replace(requests=requests)
    return Instructions(op, lanes, kind == Kind.ASYNC_COPY, costs, mask, addresses)


def _site(opcode: Opcode) -> tuple:
    """A `SITE` without its mask. The width is 0 where a trace has no addresses."""
    access = opcode.access
    if access is None or not opcode.traced_width_bytes:
        return 0, opcode.kind, 0, 0, False, False, False
    can_pair = access.direction == Direction.READ and not access.is_matrix
    width_bytes = min(access.width_bytes, SECTOR_BYTES)
    # POPC counts the lanes of each address first, and of those that CAST compares only one swaps.
    is_atomic = access.direction >= Direction.ATOMIC and {"POPC", "CAST"}.isdisjoint(
        opcode.modifiers
    )
    is_local = access.space == Space.LOCAL
    return 0, opcode.kind, width_bytes, access.lanes, is_local, can_pair, is_atomic


def _read_constant_words(records: np.ndarray, fields: Fields, table: OpTable) -> None:
    """The constant cache gives one word at a time."""
    accesses = [x.access if x.space == Space.CONSTANT else None for x in table.opcodes]
    words = np.array([-(-x.width_bytes // WORD_BYTES) if x else 0 for x in accesses])[
        records["opcode"]
    ]
    if len(rows := np.flatnonzero((words > 0) & (fields.remaining() > 0))):
        addresses = fields.take("count of addresses", rows).count(WARP_SIZE)
        records["phased_passes"][rows] = np.minimum(words[rows] * addresses, MOST_PASSES)


def _read_products(
    records: np.ndarray,
    rows: Int64[np.ndarray, " products"],
    lanes: Int64[np.ndarray, " rows"],
    table: OpTable,
) -> None:
    """Nothing waits for their sums but through a group. Without passes, one does no work."""
    for row in rows:
        record, product = records[row], table.opcodes[records["opcode"][row]].product
        if product is None:
            raise Fault("a warpgroup product needs its shape, as in HGMMA.64x128x16", int(row))
        has_left_registers = (record["sources"] <= ZERO_REGISTER).sum() > 1
        if lanes[row] and record["destination"] != ZERO_REGISTER:
            passes = product.shared_bytes(has_left_registers) // LINE_BYTES
            record["phased_passes"] = np.clip(passes, 1, 255)
        record["destination"] = NO_REGISTER


def _read_signals(
    records: np.ndarray,
    fields: Fields,
    table: OpTable,
    header: Header,
    mask: UInt64[np.ndarray, " rows"],
    width_bytes: Int64[np.ndarray, " rows"],
    destinations: Int64[np.ndarray, " rows"],
) -> dict[int, Costs]:
    """Returns the costs of the bulk copies, by row."""
    signals = np.array([each.signalling != Signalling.NONE for each in table.opcodes], bool)
    rows = np.flatnonzero(signals[records["opcode"]] & (mask != 0))
    counts, found = fields.remaining()[rows], {}
    tokens = fields.take("barrier", rows, counts).tokens
    for row, start, count in zip(rows.tolist(), starts_of(counts), counts, strict=True):
        opcode, tail = table.opcodes[records["opcode"][row]], tokens[start : start + count]
        base = header.shared_base
        try:
            if opcode.signalling == Signalling.BULK:
                barrier, rank_mask, size_bytes, addresses = read_bulk(tail)
                own = completions(barrier, rank_mask, size_bytes, base) if barrier else ()
                if opcode.kind != Kind.COMPUTE and len(addresses):
                    writes = opcode.kind == Kind.BULK_STORE
                    found[row] = bulk_costs(addresses, int(width_bytes[row]), writes)
            elif opcode.signalling in (Signalling.CLUSTER_ARRIVAL, Signalling.CLUSTER_WAIT):
                own = (Signal(Action.NONE, CLUSTER_BARRIER),)  # see `link_signals`
            else:
                own = read_signals(opcode, int(mask[row]), strings(tail), destinations[row], header)
        except ValueError as error:
            raise Fault(str(error), row) from None
        records["signal"][row] = table.signal_index(own)
    return found


def _read_barriers(
    records: np.ndarray, fields: Fields, rows: Int64[np.ndarray, " barriers"], header: Header
) -> None:
    counts = fields.remaining()[rows]
    words = strings(fields.take("immediate", rows, counts).tokens)
    for row, start, count in zip(rows, starts_of(counts), counts, strict=True):
        record, tail = records[row], words[start : start + count]
        name, sources = record["destination"], int((record["sources"] != NO_REGISTER).sum())
        barrier = read_barrier(tail, name != NO_REGISTER, sources, header.block_warps)
        record["barrier"], record["lost_barrier"] = (
            barrier.number | barrier.warps << 4,
            barrier.is_guessed,
        )
        # What the tracer takes for a destination is read.
        record["sources"][min(sources, MAX_SOURCES - 1)], record["destination"] = name, NO_REGISTER


@lru_cache(maxsize=1024)
def _register_number(name: str) -> int:
    match = _REGISTER.fullmatch(name)
    number = int(match[2]) if match and match[2].isdigit() else ZERO_REGISTER
    if not match or number > ZERO_REGISTER:
        raise ValueError(f"{name[:40]!r} is not a register. Check it and the count before it")
    if match[1] == "R":
        return number
    first, constant = _REGISTER_FILES[match[1]]
    return first + number if number < constant else NO_REGISTER


def _registers(
    fields: Fields, role: str
) -> tuple[Int64[np.ndarray, " rows"], Int64[np.ndarray, "rows slots"]]:
    """A count, and that many registers without the constant ones, padded on the right."""
    listed = fields.take(f"{role} count").count(MAX_OPERANDS)
    column = fields.take(f"{role} register", counts=listed)
    numbers = column.lookup(_register_number)
    real = numbers != NO_REGISTER
    rows = column.rows[real]
    counts = np.bincount(rows, minlength=len(listed))
    registers = np.full((len(counts), counts.max(initial=MAX_SOURCES)), NO_REGISTER)
    registers[rows, np.arange(len(rows)) - starts_of(counts)[rows]] = numbers[real]
    return listed, registers


def _destination(registers: Int64[np.ndarray, "rows slots"]) -> Int64[np.ndarray, " rows"]:
    """The first general register, else the first of any kind."""
    return registers[np.arange(len(registers)), (registers <= ZERO_REGISTER).argmax(axis=1)]


def _pending_groups(immediates: Column) -> UInt8[np.ndarray, " rows"]:
    """Anything but a count, such as a modified tracer's tail, means waiting for every group."""
    counts = immediates.lookup(lambda word: int(word) if re.fullmatch("[0-9]{1,9}", word) else 0)
    return np.minimum(counts, MAX_PENDING_GROUPS).astype(np.uint8)

"""Recordings to a `Kernel`. Only one of each kind of instruction is spelled out and parsed."""

import math
from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from diffperf.isa import Space
from diffperf.isa.terms import INSTRUCTION_BYTES
from diffperf.support.array_types import Integer
from diffperf.trace.assembly import Assembly
from diffperf.trace.costs.addresses import in_windows
from diffperf.trace.files.tokens import distinct_records
from diffperf.trace.header import Header
from diffperf.trace.instructions import parse_instructions
from diffperf.trace.kernel import LINE_BYTES, Kernel
from diffperf.trace.lanes import LaneTally
from diffperf.trace.op_table import OpTable
from diffperf.trace.ragged import changes, spans
from diffperf.trace.recorded.recording import EVENT, Recording, Steps
from diffperf.trace.recorded.text import lines_of

_INSTRUCTIONS_AT_ONCE = 1 << 20
_ALL_LANES = 0xFFFFFFFF
_KIND = np.dtype([*EVENT.descr, ("row", "i8")])


def kernel_of(header: Header, recordings: Iterable[Recording]) -> Kernel:
    """The runs must be in the order of their warps."""
    assembly = Assembly(header, OpTable(header.binary_version))
    for recording in recordings:
        for part in recording.parts(_INSTRUCTIONS_AT_ONCE):
            _add(assembly, header, part)
    return assembly.finish(math.prod(header.grid), math.prod(header.cluster))[0]


def _count_lanes(
    tally: LaneTally, recording: Recording, event_rows: Integer[np.ndarray, " events"]
) -> None:
    listing, runs, events = recording[:3]
    size, first, lanes = len(listing.rows), runs["row"], np.bitwise_count(runs["lanes"])
    ends, masked = first + runs["count"], np.bitwise_count(events["mask"])
    sums = []
    for of_runs, of_events in ((None, None), (lanes > 0, masked > 0), (lanes, masked)):
        edges = np.bincount(first, of_runs, size + 1) - np.bincount(ends, of_runs, size + 1)
        own = np.bincount(event_rows, of_events, size)
        sums.append(np.where(listing.has_event, own, edges.cumsum()[:size]))
    tally.add(np.arange(size) * INSTRUCTION_BYTES, *sums)


def _add(assembly: Assembly, header: Header, recording: Recording) -> None:
    listing, runs, events = recording[:3]
    row = spans(runs["row"], runs["count"])
    places = np.flatnonzero(listing.has_event[row])
    _count_lanes(assembly.lanes, recording, row[places])

    matters = listing.has_values[row[places]]
    places, events = places[matters], events[matters]
    kinds = np.empty(len(places), _KIND)
    kinds["row"], kinds["mask"], kinds["pattern"] = row[places], events["mask"], events["pattern"]
    # Moving an access by whole lines changes no cost, but for a thread's own memory.
    base, space = events["base"], listing.spaces[kinds["row"]]
    in_shared, in_local = in_windows(base, header)
    is_shared = (space == Space.SHARED) | in_shared
    is_global = ((space == Space.GLOBAL) | (space == Space.GENERIC)) & ~in_shared & ~in_local
    kinds["base"] = np.where(is_shared | is_global, base % LINE_BYTES, base)
    kinds["base"] |= in_shared * np.uint64(LINE_BYTES)
    found, kind = distinct_records(kinds)
    example = np.empty(len(found), np.int64)
    example[kind] = np.arange(len(kind))

    is_plain = np.bincount(row, minlength=len(listing.rows)) > 0
    plain = np.flatnonzero(is_plain & ~listing.has_values)
    columns = (kinds["row"], events["mask"], events["pattern"], base)
    usual = (plain, *np.array([_ALL_LANES, 0, 0]))
    steps = Steps(
        *(
            np.append(x[example], np.broadcast_to(y, len(plain)).astype(x.dtype))
            for x, y in zip(columns, usual, strict=True)
        )
    )
    lines = lines_of(recording, steps, header.has_source_lines).cast(pa.string())
    numbers = np.zeros(len(listing.rows), np.int64)
    numbers[plain] = len(found) + np.arange(len(plain))
    rows = numbers[row]
    rows[places] = kind
    shifts = np.zeros(len(row), np.uint64)
    moved = np.flatnonzero(is_global)
    shifts[places[moved]] = base[moved] // LINE_BYTES - base[example][kind[moved]] // LINE_BYTES
    firsts = np.flatnonzero(changes(runs["warp"]))
    lengths = np.add.reduceat(runs["count"], firsts, dtype=np.int64)
    parsed = parse_instructions(lines, header, assembly.table)
    assembly.add(parsed, rows, runs["warp"][firsts], lengths, shifts)

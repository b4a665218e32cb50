"""What the lanes' addresses cost in L1: lines, sectors, packets and passes."""

from typing import NamedTuple

import numpy as np

from diffperf.support.array_types import Bool, Int64, Integer, UInt8, UInt32, UInt64
from diffperf.trace.costs.banks import shared_passes
from diffperf.trace.kernel import (
    FIRST_LOCAL_LINE,
    LINE_BYTES,
    LOCAL_WORDS,
    SECTOR_BYTES,
    WARP_SIZE,
    WORD_BYTES,
    Kind,
)
from diffperf.trace.ragged import changes, spans, starts_of

LINE_SECTORS = LINE_BYTES // SECTOR_BYTES
MOST_PASSES = 127
_ALL_LANES = (1 << WARP_SIZE) - 1
# L1 compares four tags a cycle, less those that its hash sends to one place. Measured on an A100.
_FIRST_TAG_PASSES, _LINE_TAG_PASSES = 0.7, 0.29

# What decides an access's cost, besides its addresses.
SITE = np.dtype(
    [
        ("mask", "u4"),
        ("kind", "u1"),
        ("width_bytes", "u1"),
        ("lanes", "u1"),  # that give an address, if they are active
        ("is_local", "?"),
        ("can_pair", "?"),  # neighbouring lanes can share what it loads
        ("is_atomic", "?"),  # lanes with one address take turns
    ]
)


class Costs(NamedTuple):
    """Four columns by instruction, as in `Ops`, then all instructions' requests, back to back."""

    passes: UInt8[np.ndarray, " rows"]
    phased_passes: UInt8[np.ndarray, " rows"]
    phases: UInt8[np.ndarray, " rows"]
    requests: Int64[np.ndarray, " rows"]
    line: UInt64[np.ndarray, " requests"]
    sectors: UInt8[np.ndarray, " requests"]
    written_words: UInt32[np.ndarray, " requests"]
    packets: UInt8[np.ndarray, " requests"]

    def take(self, rows: Integer[np.ndarray, " taken"]) -> "Costs":
        index = spans(starts_of(self.requests)[rows], self.requests[rows])
        return Costs(*(x[rows] for x in self[:4]), *(x[index] for x in self[4:]))


def lane_costs(addresses: UInt64[np.ndarray, "rows 32"], sites: np.ndarray) -> Costs:
    """Each row has the addresses of its active lanes first."""
    kind, local = sites["kind"], sites["is_local"]
    shared = kind == Kind.SHARED
    given = np.arange(WARP_SIZE) < np.bitwise_count(sites["mask"])[:, None]
    given &= ~(shared | local)[:, None]
    costs = _coalesce(np.where(given, addresses, 0), kind, sites["width_bytes"])
    if shared.any():
        passes = shared_passes(*_by_lane(addresses[shared], sites["mask"][shared]), sites[shared])
        costs.passes[shared], costs.phased_passes[shared], costs.phases[shared] = passes
    cached = ~local & np.isin(kind, (Kind.LOAD, Kind.STORE, Kind.ASYNC_COPY))
    if cached.any():
        own = sites[cached]
        own["can_pair"] = False
        data = shared_passes(*_by_lane(addresses[cached], own["mask"]), own).phased
        tags = np.rint(_FIRST_TAG_PASSES + _LINE_TAG_PASSES * costs.requests[cached])
        costs.phased_passes[cached] = np.maximum(data, tags)
    if not local.any():
        return costs
    rows = np.arange(len(sites))
    rows[local] = len(sites) + np.arange(local.sum())
    both = zip(costs, _local_costs(addresses[local], sites[local]), strict=True)
    return Costs(*map(np.concatenate, both)).take(rows)


def _by_lane(
    addresses: UInt64[np.ndarray, "rows 32"], masks: UInt32[np.ndarray, " rows"]
) -> tuple[UInt64[np.ndarray, "rows 32"], Bool[np.ndarray, "rows 32"]]:
    """Each address in its own lane, and whether that is active."""
    bits = np.unpackbits(masks.astype("<u4").view(np.uint8), bitorder="little")
    active, placed = bits.view(bool).reshape(-1, WARP_SIZE), addresses.copy()
    rows = np.flatnonzero(masks != _ALL_LANES)
    sources = np.maximum(active[rows].cumsum(axis=1) - 1, 0)
    placed[rows] = np.take_along_axis(addresses[rows], sources, axis=1)
    return placed, active


def _local_costs(offsets: UInt64[np.ndarray, "rows 32"], sites: np.ndarray) -> Costs:
    """A trace has the offsets in each thread's own memory. The lines are the first warp's."""
    offsets, active = _by_lane(offsets, sites["mask"])
    words = np.clip(sites["width_bytes"] // WORD_BYTES, 1, 4)
    further = np.arange(words.max(), dtype=np.uint64)[:, None]
    word = (offsets[:, None] // WORD_BYTES + further) % LOCAL_WORDS
    addresses = (word + 1) * LINE_BYTES + np.arange(WARP_SIZE, dtype=np.uint64) * WORD_BYTES
    addresses = np.where(active[:, None] & (further < words[:, None, None]), addresses, 0)
    one_word = np.full(len(sites), WORD_BYTES)
    costs = _coalesce(addresses.reshape(len(sites), -1), sites["kind"], one_word)
    return costs._replace(line=costs.line + (FIRST_LOCAL_LINE - 1))


def _coalesce(
    addresses: UInt64[np.ndarray, "rows lanes"],
    kind: Integer[np.ndarray, " rows"],
    width_bytes: Integer[np.ndarray, " rows"],
) -> Costs:
    """Address 0 accesses nothing."""
    rows = len(addresses)
    used = np.flatnonzero(addresses.any(axis=1))
    ordered = np.ascontiguousarray(np.sort(addresses[used], axis=1)[:, ::-1])
    lane = np.flatnonzero(ordered != 0)
    address, row = ordered.ravel()[lane], used[lane // addresses.shape[1]]
    new_row = changes(row)

    sector_start = np.flatnonzero(new_row | changes(address // SECTOR_BYTES))
    sector, sector_row = address[sector_start] // SECTOR_BYTES, row[sector_start]
    bit = np.uint8(1) << sector.astype(np.uint8) % LINE_SECTORS
    line_start = np.flatnonzero(new_row[sector_start] | changes(sector // LINE_SECTORS))
    line_row = sector_row[line_start]
    sectors = np.bitwise_or.reduceat(bit, line_start)
    requests = np.bincount(line_row, minlength=rows)

    written_words = np.zeros(len(sectors), np.uint32)
    stores = (kind == Kind.STORE) | (kind == Kind.LOCAL_STORE)
    if stores.any():
        words = np.maximum(width_bytes // WORD_BYTES, 1)
        lane_words = ((1 << (words * stores).astype(np.int64)) - 1).astype(np.uint32)
        written = lane_words[row] << address.astype(np.uint32) % LINE_BYTES // WORD_BYTES
        written_words = np.bitwise_or.reduceat(written, sector_start[line_start])

    packets = np.bitwise_count(sectors)
    atomics = kind == Kind.ATOMIC
    if atomics.any():
        # A packet carries one lane per word, so the most contested word decides.
        position = np.arange(len(address))
        first = np.maximum.accumulate(position * (new_row | changes(address) | ~atomics[row]))
        repeats = np.maximum.reduceat(position - first + 1, sector_start)
        packets = np.add.reduceat(repeats, line_start).astype(np.uint8)

    bypasses = atomics | (kind == Kind.UNCACHED_LOAD)
    sent = np.bincount(line_row, packets, minlength=rows)
    passes = np.where(bypasses, np.maximum(sent, 1), _bank_passes(sectors, requests))
    line = sector[line_start] // LINE_SECTORS
    passes, phased = (
        np.minimum(passes, MOST_PASSES).astype(np.uint8),
        np.zeros((2, rows), np.uint8),
    )
    return Costs(passes, phased[0], phased[1], requests, line, sectors, written_words, packets)


def _bank_steps() -> tuple[UInt8[np.ndarray, "16 16"], UInt8[np.ndarray, "16 16"]]:
    """By banks busy in this pass and a line's sectors: banks busy after, and passes begun."""
    busy_after, begun = np.zeros((2, 1 << LINE_SECTORS, 1 << LINE_SECTORS), np.uint8)
    for before, sectors in np.ndindex(begun.shape):
        busy = before
        for bank in reversed(range(LINE_SECTORS)):
            bit = sectors & 1 << bank
            if busy & bit:
                begun[before, sectors] += 1
                busy = 0
            busy |= bit
        busy_after[before, sectors] = busy
    return busy_after, begun


_BUSY_AFTER, _PASSES_BEGUN = (table.ravel() for table in _bank_steps())


def _bank_passes(
    sectors: UInt8[np.ndarray, " requests"], requests: Int64[np.ndarray, " rows"]
) -> UInt8[np.ndarray, " rows"]:
    """L1 takes sectors in order until a bank repeats; a sector's bank is its place in the line."""
    table = np.zeros((len(requests), requests.max(initial=0)), np.uint8)
    table[np.arange(table.shape[1]) < requests[:, None]] = sectors
    busy, passes = np.zeros(len(requests), np.uint8), np.ones(len(requests), np.uint8)
    for column in table.T:
        step = busy << LINE_SECTORS | column
        busy = _BUSY_AFTER.take(step)
        passes += _PASSES_BEGUN.take(step)
    return passes

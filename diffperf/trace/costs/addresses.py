"""The address fields of memory instructions, in their three encodings."""

from typing import NamedTuple

import numpy as np

from diffperf.isa.terms import MOST_CLUSTER_BLOCKS
from diffperf.support.array_types import Bool, Int64, Integer, UInt64
from diffperf.trace.costs.coalescing import SITE, Costs, lane_costs
from diffperf.trace.files.tokens import Fields, distinct_records
from diffperf.trace.header import Header
from diffperf.trace.kernel import LINE_BYTES, WARP_SIZE, Kind

LISTED, STRIDED, DELTAS = 0, 1, 2
WINDOW_BYTES = 16 << 20  # in which generic pointers see shared memory, or local memory

_FAR_ADDRESS = 1 << 62
_PATTERN = np.dtype([("base", "u8"), ("stride", "u8"), ("site", SITE)])


class Addresses(NamedTuple):
    """What the active lanes of some rows access, in the two forms that a trace has."""

    spelled_rows: Int64[np.ndarray, " spelled"]
    spelled: UInt64[np.ndarray, "spelled 32"]
    strided_rows: Int64[np.ndarray, " strided"]
    base: UInt64[np.ndarray, " strided"]
    stride: Int64[np.ndarray, " strided"]

    def expand(self) -> tuple[Int64[np.ndarray, " rows"], UInt64[np.ndarray, "rows 32"]]:
        """The rows and their addresses. A row's active lanes come first, and the rest is junk."""
        steps = self.stride.view(np.uint64)[:, None] * np.arange(WARP_SIZE, dtype=np.uint64)
        rows = np.concatenate([self.spelled_rows, self.strided_rows])
        return rows, np.concatenate([self.spelled, self.base[:, None] + steps])


def read_accesses(
    fields: Fields,
    rows: Int64[np.ndarray, " rows"],
    sites: np.ndarray,
    is_generic: Bool[np.ndarray, " rows"],
    header: Header,
) -> tuple[Costs, Addresses]:
    """Of `rows`, which have active lanes and are at the address mode. Resolves generic `sites`."""
    mode = fields.take("address mode", rows).count(DELTAS)
    base = fields.take("address", rows).hexadecimal()
    if is_generic.any():
        _resolve(sites, is_generic, base, header)

    lanes = np.bitwise_count(sites["mask"]).astype(np.int64)
    spelled, strided = np.flatnonzero(mode != STRIDED), np.flatnonzero(mode == STRIDED)
    addresses = _spelled_addresses(
        fields, rows[spelled], mode[spelled], base[spelled], lanes[spelled]
    )
    stride = fields.take("stride", rows[strided]).decimal()
    given = Addresses(rows[spelled], addresses, rows[strided], base[strided], stride)
    if sites["is_local"].any():
        sites["is_local"] &= ~_is_placed(given, base, lanes, spelled, strided, header)
    patterns, pattern_of, shift_lines = _stride_patterns(given.base, stride, sites[strided])
    steps = np.arange(WARP_SIZE, dtype=np.uint64)
    costs = lane_costs(
        np.concatenate(
            [addresses, patterns["base"][:, None] + patterns["stride"][:, None] * steps]
        ),
        np.concatenate([sites[spelled], patterns["site"]]),
    )
    source, shift = np.empty(len(rows), np.int64), np.zeros(len(rows), np.uint64)
    source[spelled] = np.arange(len(spelled))
    source[strided], shift[strided] = len(spelled) + pattern_of, shift_lines
    costs = costs.take(source)
    return costs._replace(line=costs.line + np.repeat(shift, costs.requests)), given


def _is_placed(
    given: Addresses,
    first: UInt64[np.ndarray, " rows"],
    lanes: Int64[np.ndarray, " rows"],
    spelled: Int64[np.ndarray, " spelled"],
    strided: Int64[np.ndarray, " strided"],
    header: Header,
) -> Bool[np.ndarray, " rows"]:
    """Whether a local access already has each thread's place in device memory.

    Its lanes then differ, and lie beyond both a thread's own offsets and the local window.
    """
    differs = np.empty(len(first), bool)
    differs[strided], differs[spelled] = given.stride != 0, given.spelled[:, 1] != first[spelled]
    is_outside = np.minimum(first, first - np.uint64(header.local_base)) >= WINDOW_BYTES
    return is_outside & differs & (lanes > 1)


def in_windows(
    address: UInt64[np.ndarray, " rows"], header: Header
) -> tuple[Bool[np.ndarray, " rows"], Bool[np.ndarray, " rows"]]:
    """Of shared memory, which from sm_90 on has a whole cluster's, and of local memory."""
    blocks = MOST_CLUSTER_BLOCKS if header.binary_version >= 90 else 1
    in_local = address - np.uint64(header.local_base) < WINDOW_BYTES
    return (address - np.uint64(header.shared_base) < blocks * WINDOW_BYTES) & ~in_local, in_local


def _resolve(
    sites: np.ndarray,
    is_generic: Bool[np.ndarray, " rows"],
    address: UInt64[np.ndarray, " rows"],
    header: Header,
) -> None:
    """Generic accesses go by the window that their first address is in."""
    kind = sites["kind"]
    if not header.shared_base or not header.local_base:
        kind[is_generic & (kind != Kind.ATOMIC)] = Kind.SHARED
        return
    in_shared, in_local = (is_generic & inside for inside in in_windows(address, header))
    sites["is_local"] |= in_local & (kind != Kind.ATOMIC)
    kind[in_local & (kind == Kind.STORE)] = Kind.LOCAL_STORE
    kind[in_shared] = Kind.SHARED


def _spelled_addresses(
    fields: Fields,
    rows: Int64[np.ndarray, " rows"],
    mode: Int64[np.ndarray, " rows"],
    base: UInt64[np.ndarray, " rows"],
    lanes: Int64[np.ndarray, " rows"],
) -> UInt64[np.ndarray, "rows 32"]:
    """Rows with a field for each further lane: an address, or a delta from the lane before."""
    addresses = np.zeros((len(rows), WARP_SIZE), np.uint64)
    addresses[:, 0] = base
    further = np.arange(1, WARP_SIZE) < lanes[:, None]
    listed, relative = mode == LISTED, mode == DELTAS
    if relative.any():
        deltas = fields.take("address delta", rows[relative], lanes[relative] - 1).decimal()
        addresses[:, 1:][further & relative[:, None]] = deltas.view(np.uint64)
        np.cumsum(addresses, axis=1, out=addresses)
    if listed.any():
        column = fields.take("address", rows[listed], lanes[listed] - 1)
        addresses[:, 1:][further & listed[:, None]] = column.hexadecimal()
    return addresses


def _stride_patterns(
    base: UInt64[np.ndarray, " rows"],
    stride: Int64[np.ndarray, " rows"],
    sites: np.ndarray,
) -> tuple[np.ndarray, Integer[np.ndarray, " rows"], UInt64[np.ndarray, " rows"]]:
    """Distinct patterns, each row's pattern, and the lines by which the row lies beyond it.

    Moving an access by whole lines changes no cost, unless it is local or a lane reaches address 0.
    """
    movable = (base > np.abs(stride.astype(float)) * WARP_SIZE) & (base < _FAR_ADDRESS)
    movable &= ~sites["is_local"]
    moved = np.where(movable, _FAR_ADDRESS + base % LINE_BYTES, base)
    records = np.empty(len(base), _PATTERN)
    records["base"], records["stride"] = moved, stride.view(np.uint64)
    records["site"] = sites
    found, pattern_of = distinct_records(records)
    patterns = np.empty(len(found), _PATTERN)
    patterns[pattern_of] = records
    return patterns, pattern_of, base // LINE_BYTES - moved // LINE_BYTES

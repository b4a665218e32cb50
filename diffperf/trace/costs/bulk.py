"""A bulk copy's line, which has an address for each element. ValueErrors are messages for users."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from diffperf.support.array_types import UInt64
from diffperf.trace.costs.coalescing import LINE_SECTORS, Costs
from diffperf.trace.files.faults import Fault
from diffperf.trace.files.tokens import Column, matches, strings
from diffperf.trace.kernel import LINE_BYTES, MOST_BULK_LINES, SECTOR_BYTES, WORD_BYTES
from diffperf.trace.ragged import changes, spans

BULK_LISTED, BULK_DELTAS = 3, 4

_MOST_BYTES = 1 << 20
_IMMEDIATES = 2
_FORM = (
    "a bulk copy needs its barrier, whether it is multicast, its bytes, those out of bounds, the"
    " address mode 3 or 4, a count and the addresses. Is the line cut short?"
)


class Bulk(NamedTuple):
    barrier: int  # 0 for none
    rank_mask: int  # 0 unless it is multicast
    size_bytes: int  # with those out of bounds
    addresses: UInt64[np.ndarray, " elements"]  # of those in bounds


def read_bulk(tokens: pa.StringArray) -> Bulk:
    """`tokens` follow the element's width."""
    words = strings(tokens[:8])
    try:
        barrier, is_multicast = int(words[0], 16), int(words[1])
        rank_mask = int(words[2], 16) if is_multicast else 0
        first = 6 + bool(is_multicast)
        size_bytes, outside_bytes, mode = map(int, words[first - 4 : first - 1])
        count = int(words[first - (mode != BULK_DELTAS)])  # which follows the base, if there is one
    except (IndexError, ValueError):
        raise ValueError(_FORM) from None
    if mode not in (BULK_LISTED, BULK_DELTAS) or not 0 <= size_bytes < _MOST_BYTES:
        raise ValueError(_FORM)
    if count <= 0 or outside_bytes >= size_bytes:
        return Bulk(barrier, rank_mask, size_bytes, np.zeros(0, np.uint64))
    # The count includes the elements that are out of bounds, and that have no address.
    if not (is_end := matches(tokens, "^(No)?Val$")).any():
        raise ValueError(_FORM)
    stop = min(first + count, max(int(is_end.argmax()) - _IMMEDIATES, first + 1))

    def column(start: int, stop: int) -> Column:
        return Column("address of a bulk copy", tokens[start:stop], np.zeros(stop, np.int64))

    try:
        if mode == BULK_LISTED:
            addresses = column(first, stop).hexadecimal()
        else:
            deltas = column(first + 1, stop).decimal().view(np.uint64)
            addresses = np.append(column(first - 1, first).hexadecimal(), deltas).cumsum()
    except Fault as fault:
        raise ValueError(str(fault)) from None
    return Bulk(barrier, rank_mask, size_bytes, addresses[addresses != 0])


def bulk_costs(addresses: UInt64[np.ndarray, " elements"], width_bytes: int, writes: bool) -> Costs:
    """Of one instruction."""
    if not 0 <= width_bytes * len(addresses) < _MOST_BYTES:
        raise ValueError(_FORM)
    first, last = ((addresses + np.uint64(x)) // WORD_BYTES for x in (0, max(width_bytes, 1) - 1))
    words = np.sort(spans(first.astype(np.int64), np.maximum(last - first, 0).astype(np.int64) + 1))
    line, word = np.divmod(words, LINE_BYTES // WORD_BYTES)
    starts = np.flatnonzero(changes(line))
    if len(starts) > MOST_BULK_LINES:
        raise ValueError(
            f"a bulk copy may touch {MOST_BULK_LINES:,} lines of {LINE_BYTES} bytes, but this one"
            f" touches {len(starts):,}. Copy a box of fewer or longer rows"
        )
    touched = np.bitwise_or.reduceat(1 << word, starts).astype(np.uint32)
    sector = word * WORD_BYTES // SECTOR_BYTES % LINE_SECTORS
    sectors = np.bitwise_or.reduceat(1 << sector, starts).astype(np.uint8)
    passes, none = np.ones(1, np.uint8), np.zeros(1, np.uint8)
    requests = line[starts].astype(np.uint64), sectors, touched * writes, np.bitwise_count(sectors)
    return Costs(passes, none, none, np.array([len(starts)]), *requests)

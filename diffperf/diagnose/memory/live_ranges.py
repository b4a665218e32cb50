"""The live ranges of an array's values: from a store, or a block's first access, to the next store.

A cell is as wide as the array's narrowest access. Accesses are expanded to cells a window at a
time, and the ranges that are still open at its end are carried into the next.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from diffperf.diagnose.memory.batches import Batch
from diffperf.diagnose.memory.lanes import LANES, Lanes
from diffperf.isa import Direction
from diffperf.support.array_types import Bool, Int32, Int64
from diffperf.trace.kernel import WARP_SIZE
from diffperf.trace.ragged import changes, spans, starts_of

WINDOW_CELLS = 1 << 17

_IDLE = np.iinfo(np.int64).max


class LiveRanges(NamedTuple):
    """An access to a cell is the shortest such range, so the same columns hold both."""

    cell: Int64[np.ndarray, " ranges"]  # address // the cell's size
    first_row: Int32[np.ndarray, " ranges"]
    last_row: Int32[np.ndarray, " ranges"]
    is_stored: Bool[np.ndarray, " ranges"]
    reads: Int64[np.ndarray, " ranges"]  # by threads, atomics included
    warp_reads: Int64[np.ndarray, " ranges"]  # the same, with a broadcast counted once
    lowest_thread: Int32[np.ndarray, " ranges"]  # of those that store or read it
    highest_thread: Int32[np.ndarray, " ranges"]

    def take(self, index: np.ndarray) -> "LiveRanges":
        return LiveRanges(*(column[index] for column in self))


class Finished(NamedTuple):
    ranges: LiveRanges  # sorted by cell
    is_last: Bool[np.ndarray, " ranges"]  # of its cell in its block
    changes_hands: bool  # some cell is accessed by more than one thread of a block


def live_ranges(batch: Batch, cell_bytes: int) -> Iterator[Finished]:
    site, address = batch.lanes
    cells = np.count_nonzero(address, axis=1) * (site["width_bytes"] // cell_bytes)
    cells_before = np.append(0, np.cumsum(cells[batch.line]))
    block = np.append(batch.key // WARP_SIZE, -1)
    start, carried = 0, None
    while start < len(batch.line):
        # A window outweighs what is carried into it, which keeps the time linear.
        room = max(WINDOW_CELLS, len(carried.cell) if carried else 0)
        stop = min(int(cells_before.searchsorted(cells_before[start] + room)), len(batch.line))
        events = _events(batch, start, stop, cell_bytes)
        if carried:
            events = LiveRanges(*map(np.concatenate, zip(carried, events, strict=True)))
        ranges, is_last = _merge(events, block)
        is_open = is_last & (block[ranges.first_row] == block[stop])
        start, carried = stop, ranges.take(is_open)
        if not is_open.all():
            thread = ranges.lowest_thread
            passed = (thread != ranges.highest_thread) | (thread != np.roll(thread, -1)) & ~is_last
            yield Finished(ranges.take(~is_open), is_last[~is_open], bool(passed.any()))


def _events(batch: Batch, start: int, stop: int, cell_bytes: int) -> LiveRanges:
    """The cells that some rows access, in order of time."""
    lines, line = np.unique(batch.line[start:stop], return_inverse=True)
    cells = _line_cells(Lanes(*(column[lines] for column in batch.lanes)), cell_bytes)
    counts = np.bincount(cells.first_row)
    events = cells.take(spans(starts_of(counts)[line], counts[line]))
    row = np.repeat(np.arange(start, stop, dtype=np.int32), counts[line])
    first_thread = (batch.key[start:stop] % WARP_SIZE * WARP_SIZE).astype(np.int32)
    first_thread = np.repeat(first_thread, counts[line])
    return events._replace(
        first_row=row,
        last_row=row,
        lowest_thread=events.lowest_thread + first_thread,
        highest_thread=events.highest_thread + first_thread,
    )


def _line_cells(lanes: Lanes, cell_bytes: int) -> LiveRanges:
    """The distinct cells of each line, with lines for rows and lanes for threads."""
    packed = np.where(lanes.address, lanes.address // cell_bytes * WARP_SIZE + LANES, _IDLE)
    packed.sort(axis=1)
    active = np.flatnonzero(packed != _IDLE)
    line, packed = (active // WARP_SIZE).astype(np.int32), packed.ravel()[active]
    cell, lane = packed // WARP_SIZE, (packed & WARP_SIZE - 1).astype(np.int32)
    first = np.flatnonzero(changes(line) | changes(cell))
    count, line = np.diff(first, append=len(cell)), line[first]
    direction, is_matrix = lanes.site["direction"][line], lanes.site["is_matrix"][line]
    reads = count * (direction != Direction.WRITE)
    cells = LiveRanges(
        cell=cell[first],
        first_row=line,
        last_row=line,
        is_stored=direction == Direction.WRITE,
        reads=reads,
        warp_reads=np.where(direction == Direction.READ, 1, reads),
        lowest_thread=np.where(is_matrix, 0, lane[first]),
        highest_thread=np.where(is_matrix, WARP_SIZE - 1, lane[first + count - 1]),
    )
    widths = lanes.site["width_bytes"] // cell_bytes
    if (widths == 1).all():
        return cells
    wide = cells.take(np.repeat(np.arange(len(line)), widths[line]))
    return wide._replace(cell=spans(cells.cell, widths[line]))


def _merge(
    events: LiveRanges, block: Int64[np.ndarray, " rows"]
) -> tuple[LiveRanges, Bool[np.ndarray, " ranges"]]:
    """Events come block by block and in order of time, and a stable sort keeps both orders."""
    offset = events.cell - events.cell.min()
    # NumPy sorts 16-bit keys in linear time.
    events = events.take(np.argsort(offset.astype(np.min_scalar_type(offset.max())), kind="stable"))
    is_first = changes(events.cell) | changes(block[events.first_row])
    start = np.flatnonzero(is_first | events.is_stored)
    is_last = np.append(is_first[start[1:]], True)
    if len(start) == len(is_first):
        return events, is_last
    ranges = LiveRanges(
        cell=events.cell[start],
        first_row=events.first_row[start],
        last_row=events.last_row[np.append(start[1:], len(is_first)) - 1],
        is_stored=events.is_stored[start],
        reads=np.add.reduceat(events.reads, start),
        warp_reads=np.add.reduceat(events.warp_reads, start),
        lowest_thread=np.minimum.reduceat(events.lowest_thread, start),
        highest_thread=np.maximum.reduceat(events.highest_thread, start),
    )
    return ranges, is_last

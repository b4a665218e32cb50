"""Each array's counts, summed over a kernel's blocks."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np

from diffperf.diagnose.memory.address_ranges import Coverage, cut
from diffperf.diagnose.memory.batches import Batch
from diffperf.diagnose.memory.lanes import LANES, Lanes
from diffperf.diagnose.memory.layout import Array
from diffperf.diagnose.memory.live_ranges import LiveRanges, live_ranges
from diffperf.isa import Direction
from diffperf.support.array_types import Bool, UInt64
from diffperf.trace.kernel import WARP_SIZE
from diffperf.trace.ragged import changes, sorted_set, spans, starts_of

_HASH_WEIGHTS = np.random.default_rng(0).integers(1 << 64, size=WARP_SIZE + 2, dtype=np.uint64) | 1


@dataclass
class Counts:
    """In cells. Those named `most` are of the block that has the most, and the rest are sums."""

    values: int = 0  # live ranges
    unread_values: int = 0
    reads: int = 0
    warp_reads: int = 0
    exchanged_reads: int = 0  # of values that more than one thread stores or reads
    changes_hands: bool = False  # some cell is accessed by more than one thread of a block
    writes: int = 0
    atomics: int = 0
    min_reuse: int | None = None
    max_reuse: int = 0
    footprint: int = 0
    span: int = 0  # from a block's lowest cell to its highest
    most_footprint: int = 0
    most_span: int = 0
    most_live: int = 0
    instructions: int = 0
    serial_reads: int = 0  # instructions that read, and lanes of atomics
    warps: int = 0
    repeats: int = 0  # of an instruction, by a warp of the same index with the same lanes
    new_shapes: int = 0  # repeats whose lanes lie at distances not seen before
    touched: Coverage = field(default_factory=Coverage)
    masks: UInt64[np.ndarray, " 32"] = field(default_factory=lambda: np.zeros(WARP_SIZE, np.uint64))

    @property
    def threads(self) -> int:
        """Those of a block that take part."""
        return int(np.bitwise_count(self.masks).sum())

    @property
    def is_irregular(self) -> bool:
        """Whether indices seem to come from data, since the lanes' pattern keeps changing."""
        return 2 * self.new_shapes > self.repeats


def count_arrays(batches: Iterable[Batch], arrays: list[Array]) -> list[Counts]:
    totals = [Counts() for _ in arrays]
    for batch in batches:
        for index, own in _by_array(batch, arrays):
            _add_instructions(totals[index], own, arrays[index].element_bytes)
            _add_blocks(totals[index], own, arrays[index].element_bytes)
    return totals


def _by_array(batch: Batch, arrays: list[Array]) -> Iterator[tuple[int, Batch]]:
    """Each array's rows, without the lanes that access another."""
    edges = np.array([each.start for each in arrays[1:]], np.int64)
    pieces = cut(batch.lanes.address, edges)
    pair_line, pair_array = np.divmod(
        sorted_set(pieces.line * len(arrays) + pieces.interval), len(arrays)
    )
    counts = np.bincount(pair_line)
    pair = spans(starts_of(counts)[batch.line], counts[batch.line])
    row = np.repeat(np.arange(len(batch.line)), counts[batch.line])
    order = np.argsort(pair_array[pair], kind="stable")
    for chosen in np.split(order, np.flatnonzero(changes(pair_array[pair[order]]))[1:]):
        index, rows = int(pair_array[pair[chosen[0]]]), row[chosen]
        lines, line = np.unique(batch.line[rows], return_inverse=True)
        site, address = (column[lines] for column in batch.lanes)
        if (counts[lines] > 1).any():
            address *= edges.searchsorted(address, "right") == index
        yield index, Batch(Lanes(site, address), line, batch.key[rows])


def _add_instructions(total: Counts, batch: Batch, cell_bytes: int) -> None:
    site, address = batch.lanes
    active = address != 0
    mask = np.packbits(active, axis=1, bitorder="little").view("<u4")[:, 0].astype(np.uint64)
    uses = np.bincount(batch.line)
    lanes = uses * np.bitwise_count(mask)
    cells = lanes * (site["width_bytes"] // cell_bytes)
    is_atomic = np.isin(site["direction"], (Direction.ATOMIC, Direction.REDUCE))
    total.writes += int(cells[site["direction"] == Direction.WRITE].sum())
    total.atomics += int(cells[is_atomic].sum())
    total.instructions += len(batch.line)
    total.serial_reads += int(
        uses[site["direction"] == Direction.READ].sum() + lanes[is_atomic].sum()
    )
    total.warps += len(np.unique(batch.key))
    warp = batch.key % WARP_SIZE
    np.bitwise_or.at(total.masks, warp, mask[batch.line])

    first = np.take_along_axis(address, active.argmax(axis=1)[:, None], axis=1)
    shape = ((address - first) * active).view(np.uint64) @ _HASH_WEIGHTS[LANES]
    use = (site["pc"] * _HASH_WEIGHTS[-1] + mask * _HASH_WEIGHTS[-2])[batch.line]
    use += warp.view(np.uint64)
    distinct = len(sorted_set(use))
    total.repeats += len(use) - distinct
    total.new_shapes += len(sorted_set(use + shape[batch.line])) - distinct


def _add_blocks(total: Counts, batch: Batch, cell_bytes: int) -> None:
    block = np.cumsum(changes(batch.key // WARP_SIZE)) - 1
    footprint = np.zeros(block[-1] + 1, np.int64)
    limits = np.iinfo(np.int64)
    lowest, highest = np.full_like(footprint, limits.max), np.full_like(footprint, limits.min)
    born = np.zeros(len(block) + 1, np.int64)  # by row, less those that died
    for ranges, is_last, changes_hands in live_ranges(batch, cell_bytes):
        _add_values(total, ranges, is_last)
        total.changes_hands |= changes_hands
        np.add.at(born, ranges.first_row, 1)
        np.subtract.at(born, ranges.last_row + 1, 1)
        owner, cell = block[ranges.first_row[is_last]], ranges.cell[is_last]
        np.add.at(footprint, owner, 1)
        np.minimum.at(lowest, owner, cell)
        np.maximum.at(highest, owner, cell)
    span = (highest - lowest + 1).tolist()
    total.footprint += int(footprint.sum())
    total.span += sum(span)
    total.most_footprint = max(total.most_footprint, int(footprint.max()))
    total.most_span = max(total.most_span, *span)
    total.most_live = max(total.most_live, int(born.cumsum().max()))


def _add_values(total: Counts, ranges: LiveRanges, is_last: Bool[np.ndarray, " ranges"]) -> None:
    reads, least = ranges.reads, int(ranges.reads.min())
    total.values += len(reads)
    total.unread_values += len(reads) - int(np.count_nonzero(reads))
    total.reads += int(reads.sum())
    total.warp_reads += int(ranges.warp_reads.sum())
    total.exchanged_reads += int(reads.sum(where=ranges.lowest_thread != ranges.highest_thread))
    total.min_reuse = least if total.min_reuse is None else min(total.min_reuse, least)
    total.max_reuse = max(total.max_reuse, int(reads.max()))
    if is_last.any():
        total.touched.add(ranges.cell[is_last])

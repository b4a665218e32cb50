"""L2 as a kernel's record says that it found it."""

import functools
from dataclasses import replace

import numpy as np

from diffperf.engine.arrays import NEVER
from diffperf.engine.buffers.tags import NO_LINE, OLDEST, SECTORS, Tags
from diffperf.engine.uncore.l2_sets import LINES_PER_KIB, Contents, ways_of
from diffperf.gpu import Gpu
from diffperf.sim.copies import flushes_l2
from diffperf.sim.placement import Interleaving, place
from diffperf.sim.samples.prefixes import block_rows
from diffperf.support.array_types import Int32, Int64, UInt64
from diffperf.trace.kernel import FIRST_LOCAL_LINE, Kernel, Residency
from diffperf.trace.ragged import is_among

_OTHER_LINES = 1 << 38  # near those that stand for the lines that the kernel does not use
_WAYS_BEYOND = 32  # their array ends so many rounds of the sets further on
_RANK_BINS = 128
GOLDEN = 0.6180339887498949  # its multiples spread evenly
_SECTOR = np.arange(SECTORS)
_WRITTEN_WORDS = np.array([(255 * (n >> _SECTOR & 1) << 8 * _SECTOR).sum() for n in range(16)])


def after_blocks(kernel: Kernel, blocks: int) -> Residency | None:
    """What the later blocks find, once the first have run."""
    l2, rows = kernel.l2, block_rows(kernel)[blocks]
    if l2 is None or not rows:
        return l2
    line, sectors = kernel.requests.line[:rows], kernel.requests.sectors[:rows]
    last, flags = np.full(len(kernel.lines), -1), np.zeros(len(kernel.lines), np.uint8)
    last[line] = np.arange(rows)
    written = sectors * (kernel.requests.written_words[:rows] != 0) << SECTORS
    np.bitwise_or.at(flags, line, sectors | written)
    used = np.flatnonzero((last >= 0) & (kernel.lines < FIRST_LOCAL_LINE))
    used = used[np.argsort(-last[used])]
    stays = ~is_among(l2.lines, kernel.lines[used])
    flags[np.searchsorted(kernel.lines, l2.lines[~stays])] |= l2.sectors[~stays]
    # A line that is used again no longer counts among those that came after an older one.
    passed = np.searchsorted(np.sort(l2.ranks[~stays]), l2.ranks[stays])
    return replace(
        l2,
        lines=np.append(kernel.lines[used], l2.lines[stays]),
        ranks=np.append(np.arange(len(used)), l2.ranks[stays] + len(used) - passed),
        sectors=np.append(flags[used], l2.sectors[stays]),
        launch_lines=l2.launch_lines + len(used),
    )


def after_flush(l2: Residency) -> Residency:
    """Only the lines of the launch's own earlier blocks stay."""
    own = l2.is_of_launch
    return replace(l2, lines=l2.lines[own], ranks=l2.ranks[own], sectors=l2.sectors[own])


@functools.lru_cache(maxsize=16)
def other_locations(where: Interleaving, ways: int) -> Int32[np.ndarray, " entries"]:
    """In DRAM, for each entry of L2: what a long array leaves there, from every set's newest.

    Write-backs then share rows as far as they do in a stream, whose order the sets have blurred.
    More ways only add older entries, so padding changes no result.
    """
    slices = where.channels * where.slices_per_channel
    first, end = (
        _OTHER_LINES + slices * where.sets * x for x in (_WAYS_BEYOND - 2 * ways, _WAYS_BEYOND)
    )
    lines = np.arange(first, end, dtype=np.uint64)
    l2_slice, l2_set, location, _ = place(lines, where).T
    row = l2_set * slices + l2_slice
    order = np.argsort(row, kind="stable")
    ends = np.searchsorted(row[order], np.arange(slices * where.sets), "right")
    return location[order[np.maximum(ends - np.arange(1, ways + 1)[:, None], 0)]].ravel()


def resident_contents(
    l2: Residency,
    gpu: Gpu,
    cold: Contents,
    known: UInt64[np.ndarray, " known"],
    placement: Int32[np.ndarray, "lines 4"],
) -> Contents:
    """The placement has the `known` lines, and then a row for each entry of L2."""
    width, slices = cold.tags.line.shape[1], len(cold.clock)
    rows = slices * gpu.l2.sets
    slice_lines = round(gpu.l2.slice_kib * LINES_PER_KIB)
    held = l2.launch_lines if flushes_l2(gpu) else np.inf
    ways = ways_of(slice_lines, rows // slices, np.arange(rows) // slices)

    number = np.searchsorted(known, l2.lines)
    stays = l2.is_of_launch | (not flushes_l2(gpu))
    own = np.flatnonzero((np.append(known, 0)[number] == l2.lines) & stays)
    row = placement[number[own], 1] * slices + placement[number[own], 0]
    order = np.lexsort((l2.ranks[own], row))
    own, row = own[order], row[order]
    # Lines that are not named have the other ranks, and fall evenly on the sets.
    used, edges = np.histogram(l2.ranks[own], _RANK_BINS, (0, 2 * slices * slice_lines))
    others = np.append(0, np.maximum(edges[1] - used, 1).cumsum()) / rows
    phase = np.arange(rows) * GOLDEN % 1
    way = np.arange(len(own)) - np.searchsorted(row, row)
    later = way + np.floor(np.interp(l2.ranks[own], edges, others, right=np.inf) + phase[row])
    own, row, way = (each[later < ways[row]] for each in (own, row, way))

    line, rank = np.full((rows, width), NO_LINE, np.int32), np.zeros((rows, width))
    flags = np.zeros((rows, width), np.uint8)
    if l2.written_share or gpu.l2.far_cycles or (l2.sectors >> SECTORS).any():
        _fill(line, flags, l2.written_share, np.bincount(row, minlength=rows), ways)
        rank[:] = np.interp(ways[:, None] - np.arange(width) - phase[:, None], others, edges)
        line[line != NO_LINE] += len(known)
        line[rank >= held] = NO_LINE
    line[row, way], rank[row, way], flags[row, way] = number[own], l2.ranks[own], l2.sectors[own]
    if (share := gpu.l2.write_back_percent / 100) < 1:
        flags[rank >= share * slices * slice_lines] &= 15
    flags = (flags * (line != NO_LINE)).ravel()
    words = np.zeros((len(flags), 2), np.int32)
    words[:, 0] = _WRITTEN_WORDS.astype(np.int32)[flags >> SECTORS]
    filled = np.where(np.arange(16)[:, None] >> _SECTOR & 1, 0, NEVER).astype(np.float32)
    used = np.where(line == NO_LINE, -OLDEST, -1 - rank // slices).astype(np.int32)
    tags = zip((line, used, filled.take(flags & 15, axis=0), words), cold.tags, strict=True)
    return cold._replace(tags=Tags._make(np.concatenate([x, y[len(x) :]]) for x, y in tags))


def _fill(
    line: np.ndarray,
    flags: np.ndarray,
    written_share: float,
    taken: Int64[np.ndarray, " sets"],
    ways: Int64[np.ndarray, " sets"],
) -> None:
    """Give the ways that the named lines leave to others, the oldest first."""
    way = np.arange(line.shape[1])
    is_other = (way >= taken[:, None]) & (way < ways[:, None])
    turn = way * written_share + np.linspace(0, 1, len(line), endpoint=False)[:, None]
    is_written = is_other & (np.floor(turn + written_share) > np.floor(turn))
    flags[:] = np.where(is_written, 0xFF, 0x0F)
    # The written ones are the array's last, so that none is missing between them.
    slots = np.argsort(np.argsort(is_written, kind="stable"))
    line[is_other] = ((len(way) - 1 - slots) * len(line) + np.arange(len(line))[:, None])[is_other]

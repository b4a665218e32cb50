"""Copies from the host, which pass through L2 and leave their last lines there."""

from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from diffperf.engine.buffers.tags import NO_LINE, OLDEST, Tags
from diffperf.engine.uncore.l2_sets import LINES_PER_KIB, Contents, ways_of
from diffperf.gpu import Gpu
from diffperf.sim.placement import Interleaving, place
from diffperf.support.array_types import Int32, UInt64
from diffperf.trace.kernel import LINE_BYTES, Copy
from diffperf.trace.ragged import is_among

_LINES_IN_32_BITS = 2**32 // LINE_BYTES
_CAPACITIES_KEPT = 2  # no line from further back could still be in L2
_NOTHING = np.iinfo(np.int32).max


class Incoming(NamedTuple):
    """The last lines that copies bring to each set of L2, latest first."""

    line: Int32[Any, "sets ways"]  # NO_LINE for one that no kernel uses
    later: Int32[Any, "sets ways"]  # how many lines were copied after it


def flushes_l2(gpu: Gpu) -> bool:
    """Whether a kernel leaves nothing there for the next."""
    return bool(gpu.l2.flush_between_kernels or gpu.l2.empty_at_launch)


def copied_lines(copies: list[Copy], gpu: Gpu) -> UInt64[np.ndarray, " lines"]:
    """In order, and only as many of the last as could still be in L2."""
    slices = gpu.dram.channels * gpu.l2.slices_per_channel
    most = _CAPACITIES_KEPT * slices * round(gpu.l2.slice_kib * LINES_PER_KIB)
    runs = [np.zeros(0, np.uint64)]
    for copy in reversed([] if gpu.l2.empty_at_launch else copies):
        end = -(-(copy.address + copy.size_bytes) // LINE_BYTES)
        count = min(end - copy.address // LINE_BYTES, most) if copy.size_bytes else 0
        runs.append(np.arange(end - count, end, dtype=np.uint64))
        most -= count
    lines = np.concatenate(runs[::-1])
    # Accel-Sim cuts a copy's address to 32 bits, so kernels with real addresses never find it.
    return lines if gpu.launch.copies_warm_l2 else lines % _LINES_IN_32_BITS


def overlaps(lines: UInt64[np.ndarray, " lines"], known: UInt64[np.ndarray, " known"]) -> bool:
    """Lines that no kernel uses matter only for what they evict, so an empty L2 can skip them."""
    return bool(len(lines) and len(known) and lines.max() >= known[0] and lines.min() <= known[-1])


def incoming_lines(
    lines: UInt64[np.ndarray, " lines"], known: UInt64[np.ndarray, " known"], gpu: Gpu, width: int
) -> Incoming:
    """`known` holds the lines that kernels use, sorted, and `width` is that of L2's table."""
    later = np.sort(np.unique(lines[::-1], return_index=True)[1])
    lines, slices = lines[::-1][later], gpu.dram.channels * gpu.l2.slices_per_channel
    l2_slice, l2_set = place(lines, Interleaving.of(gpu))[:, :2].T
    row = l2_set * slices + l2_slice
    order = np.argsort(row, kind="stable")
    recency = np.empty(len(row), np.int64)
    recency[order] = np.arange(len(row)) - np.searchsorted(row[order], row[order])

    size, kept = (slices * gpu.l2.sets, width), recency < width
    incoming = Incoming(np.full(size, NO_LINE, np.int32), np.full(size, _NOTHING, np.int32))
    numbers = np.where(is_among(lines, known), np.searchsorted(known, lines), NO_LINE)
    incoming.line[row[kept], recency[kept]] = numbers[kept]
    incoming.later[row[kept], recency[kept]] = later[kept]
    return incoming


def write_to_l2(xp: ModuleType, contents: Contents, incoming: Incoming, slice_kib: Any) -> Contents:
    """The lines replace the least recently used, whatever the policy. `xp` is NumPy, or JAX's."""
    table, (rows, width), slices = contents.tags, incoming.line.shape, len(contents.clock)
    slice_lines, row = (
        xp.round(slice_kib * LINES_PER_KIB).astype(np.int32),
        np.arange(rows)[:, None],
    )
    usable = np.arange(width) < ways_of(slice_lines, rows // slices, row // slices)
    arrives = usable & (incoming.later < _CAPACITIES_KEPT * slices * slice_lines)

    # An earlier version of a copied line is dropped, and is then the first to be replaced.
    versions = xp.where(arrives & (incoming.line != NO_LINE), incoming.line, NO_LINE - 1)
    stale = (table.line[:, :, None] == versions[:, None]).any(axis=2)
    clock, used = contents.clock[row % slices], xp.where(stale, -OLDEST, table.used)
    by_age = xp.argsort(xp.where(usable, used - clock, 1), axis=1, stable=True)
    recency = xp.argsort(by_age, axis=1).astype(np.int32)
    new, line = (xp.take_along_axis(each, recency, axis=1) for each in (arrives, incoming.line))
    written = Tags(
        line=xp.where(new, line, table.line),
        used=xp.where(new, clock + width - recency, used),
        filled=xp.where(new.reshape(-1, 1), 0, table.filled),
        words=xp.where(new.reshape(-1, 1), 0, table.words),
    )
    return contents._replace(tags=written, clock=contents.clock + width)

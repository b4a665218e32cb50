"""A kernel file as batches of whole blocks, with each block's accesses in order of time."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from diffperf.diagnose.memory.lanes import Lanes, read_lanes
from diffperf.support.array_types import Bool, Int64, Integer
from diffperf.trace.files.reader import Body, Runs
from diffperf.trace.kernel import WARP_SIZE, Kernel, Kind
from diffperf.trace.ragged import changes

_BARRIER = -1  # in place of a line


class Batch(NamedTuple):
    lanes: Lanes
    line: Integer[np.ndarray, " rows"]  # into `lanes`
    key: Int64[np.ndarray, " rows"]  # 32 * block + warp

    @property
    def size_bytes(self) -> int:
        return sum(array.nbytes for array in (*self.lanes, self.line, self.key))

    def take(self, rows: Bool[np.ndarray, " rows"]) -> "Batch":
        line = self.line[rows]
        used = np.bincount(line[line != _BARRIER], minlength=len(self.lanes.site)) > 0
        lanes = Lanes(*(column[used] for column in self.lanes))
        return Batch(lanes, np.append(np.cumsum(used) - 1, _BARRIER)[line], self.key[rows])


def read_batches(body: Body, kernel: Kernel) -> Iterator[Batch]:
    """`kernel` is the same file, already loaded, which tells where a raw file's blocks end."""
    is_whole_grid = len(kernel.warp_length) == math.prod(kernel.grid)
    owed = kernel.warp_length.sum(axis=1)  # instructions, by block
    pending: list[Batch] = []
    left_rows = pending_rows = 0
    for runs in body:
        if not len(runs.rows):
            continue
        pending.append(_accesses(runs, body))
        pending_rows += len(pending[-1].line)
        if body.is_raw and is_whole_grid:
            np.subtract.at(owed, runs.keys // WARP_SIZE, runs.lengths)
        # Waiting until the rows double keeps the time linear while long blocks are unfinished.
        if pending_rows <= 2 * left_rows or (body.is_raw and not is_whole_grid):
            continue
        pending = [_joined(pending)]
        block = pending[0].key // WARP_SIZE
        is_over = owed[block] == 0 if body.is_raw else block < runs.keys[-1] // WARP_SIZE
        if is_over.any():
            over, pending = pending[0].take(is_over), [pending[0].take(~is_over)]
            yield from _in_time_order(over)
        left_rows = pending_rows = len(pending[0].line)
    if pending:
        pending = [_joined(pending)]
        yield from _in_time_order(pending[0])


def _accesses(runs: Runs, body: Body) -> Batch:
    """A chunk's accesses and barriers."""
    parsed = runs.parsed
    rows, lanes = read_lanes(parsed, body.table, body.header)
    matters = (body.table.records()["kind"] == Kind.BARRIER)[parsed.op] & (parsed.lanes > 0)
    line = np.full(len(matters), _BARRIER)
    line[rows], matters[rows] = np.arange(len(rows)), True
    batch = Batch(lanes, line[runs.rows], np.repeat(runs.keys, runs.lengths))
    return batch.take(matters[runs.rows])


def _joined(batches: list[Batch]) -> Batch:
    if len(batches) == 1:
        return batches[0]
    offsets = np.cumsum([0, *(len(each.lanes.site) for each in batches)])
    lines = [
        np.where(each.line == _BARRIER, _BARRIER, each.line + offset)
        for each, offset in zip(batches, offsets, strict=False)
    ]
    lanes = Lanes(*map(np.concatenate, zip(*(each.lanes for each in batches), strict=True)))
    return Batch(lanes, np.concatenate(lines), np.concatenate([each.key for each in batches]))


def _in_time_order(batch: Batch) -> Iterator[Batch]:
    """Between two barriers, a block's warps take turns at one access each."""
    if not len(batch.lanes.site):
        return
    by_warp = np.argsort(batch.key, kind="stable")
    line, key = batch.line[by_warp], batch.key[by_warp]
    is_barrier, is_first, position = line == _BARRIER, changes(key), np.arange(len(key))
    before = np.cumsum(is_barrier) - is_barrier
    phase = before - np.maximum.accumulate(before * is_first)
    turn = position - np.maximum.accumulate(position * (is_first | changes(phase)))
    order = np.lexsort((turn, phase, key // WARP_SIZE))
    order = order[~is_barrier[order]]
    yield Batch(batch.lanes, line[order], key[order])

"""Ranges of addresses. A range includes its start and not its end."""

from typing import NamedTuple

import numpy as np

from diffperf.diagnose.memory.lanes import ADDRESS_LIMIT
from diffperf.support.array_types import Int64


class Pieces(NamedTuple):
    """The lines' lanes, cut at edges. A line may have several pieces in one interval."""

    line: Int64[np.ndarray, " pieces"]
    interval: Int64[np.ndarray, " pieces"]  # the number of edges at or below it
    lowest: Int64[np.ndarray, " pieces"]
    highest: Int64[np.ndarray, " pieces"]


def cut(address: Int64[np.ndarray, "lines 32"], edges: Int64[np.ndarray, " edges"]) -> Pieces:
    active = address != 0
    lowest = address.min(axis=1, where=active, initial=ADDRESS_LIMIT)
    highest = address.max(axis=1, where=active, initial=-ADDRESS_LIMIT)
    is_whole = edges.searchsorted(lowest, "right") == edges.searchsorted(highest, "right")
    line, lane = np.nonzero(active & ~is_whole[:, None])
    lowest, highest = (np.append(ends[is_whole], address[line, lane]) for ends in (lowest, highest))
    line = np.append(np.flatnonzero(is_whole), line)
    return Pieces(line, edges.searchsorted(lowest, "right"), lowest, highest)


def union(ranges: Int64[np.ndarray, "given 2"]) -> Int64[np.ndarray, "merged 2"]:
    """Sorted ranges, with those that overlap merged. Those that only touch stay apart."""
    if not len(ranges):
        return ranges
    starts, ends = np.sort(ranges, axis=0).T
    apart = starts[1:] >= ends[:-1]
    return np.stack([starts[np.append(True, apart)], ends[np.append(apart, True)]], axis=1)


class Coverage:
    """Counts distinct numbers, which it keeps as runs."""

    def __init__(self) -> None:
        self._runs = [np.empty((0, 2), np.int64)]
        self._unmerged = 0

    def add(self, ascending: Int64[np.ndarray, " numbers"]) -> None:
        apart = np.diff(ascending) > 1
        starts, lasts = ascending[np.append(True, apart)], ascending[np.append(apart, True)]
        self._runs.append(np.stack([starts, lasts + 1], axis=1))
        self._unmerged += len(starts)
        if self._unmerged > len(self._runs[0]):
            self._merge()

    def count(self) -> int:
        self._merge()
        return int(np.diff(self._runs[0]).sum())

    def _merge(self) -> None:
        slack = np.array([0, 1])  # so that runs that touch become one
        self._runs, self._unmerged = [union(np.concatenate(self._runs) + slack) - slack], 0

"""Which warp each instruction of a raw file belongs to."""

from collections import Counter

import numpy as np

from diffperf.support.array_types import Bool, Int64
from diffperf.trace.clusters import place_of
from diffperf.trace.files.faults import Fault, refuse
from diffperf.trace.files.tokens import Fields
from diffperf.trace.header import Header
from diffperf.trace.kernel import WARP_SIZE, Kernel, Kind
from diffperf.trace.ragged import changes


def unfinished_warps(kernel: Kernel) -> Counter[str]:
    """Raw files give no counts, so a missing EXIT is the only sign that one was cut short."""
    ends = (kernel.warp_start + kernel.warp_length)[kernel.warp_length > 0]
    count = int((kernel.ops.kind[kernel.stream[ends - 1]] != Kind.EXIT).sum())
    return +Counter({"warps that end without EXIT, as in a truncated raw file": count})


class RawWarps:
    """Untangles interleaved warps. A warp's key is 32 * block number + index, x fastest."""

    def __init__(self, header: Header) -> None:
        self._header = header
        self.last_member = np.zeros(3, np.int64)  # of a cluster
        self._half_copied = np.empty(0, np.int64)  # warps between the two lines of an LDGSTS

    def keys(self, fields: Fields, rows: Int64[np.ndarray, " rows"]) -> Int64[np.ndarray, " rows"]:
        """Read the ids that open each line."""
        grid, warps = self._header.grid, self._header.block_warps
        key, scale = np.zeros(len(rows), np.int64), WARP_SIZE
        for size in grid:
            index = fields.take("block index", rows).decimal()
            problem = f"the block is outside the grid {grid}. Correct it or -grid dim"
            refuse((index < 0) | (index >= size), problem, rows)
            key, scale = key + index * scale, scale * size
        warp = fields.take("warp index", rows).decimal()
        problem = f"the warp is outside the block, whose last warp is {warps - 1}"
        refuse((warp < 0) | (warp >= warps), f"{problem}. Correct it or -block dim", rows)
        return key + warp

    def note_members(self, fields: Fields, rows: Int64[np.ndarray, " rows"]) -> None:
        """Read the ids that follow those in version 6."""
        ids = [fields.take("cluster index", rows).decimal().max(initial=0) for _ in range(6)]
        self.last_member = np.maximum(self.last_member, ids[3:])

    def places(self, blocks: Int64[np.ndarray, " blocks"]) -> Int64[np.ndarray, "blocks 3"]:
        return np.column_stack(place_of(blocks, self._header.grid))

    def runs(
        self, keys: Int64[np.ndarray, " rows"], is_copy: Bool[np.ndarray, " rows"]
    ) -> tuple[Int64[np.ndarray, " kept"], Int64[np.ndarray, " runs"], Int64[np.ndarray, " runs"]]:
        """The rows to keep, sorted by warp, and the keys and lengths of their runs."""
        order = np.argsort(keys, kind="stable")
        copies = np.flatnonzero(is_copy[order])
        if len(copies):
            order = np.delete(order, copies[self._is_shared_half(keys[order[copies]])])
        starts = np.flatnonzero(changes(keys[order]))
        return order, keys[order[starts]], np.diff(starts, append=len(order))

    def finish(self) -> None:
        if len(self._half_copied):
            raise Fault(
                "an LDGSTS lacks its second line, so the raw file is truncated. "
                "Copy or trace it again"
            )

    def _is_shared_half(self, keys: Int64[np.ndarray, " copies"]) -> Bool[np.ndarray, " copies"]:
        """The tracer writes each LDGSTS twice: with its shared address, then its global one."""
        warps, first, counts = np.unique(keys, return_index=True, return_counts=True)
        earlier = np.arange(len(keys)) - np.repeat(
            first - np.isin(warps, self._half_copied), counts
        )
        self._half_copied = np.setxor1d(self._half_copied, warps[counts % 2 == 1])
        return earlier % 2 == 0

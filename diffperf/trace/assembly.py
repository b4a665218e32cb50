"""Chunks of parsed instructions, put in warp order and joined into a `Kernel`."""

import math
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from diffperf.isa.table import KNOWN_ARCHITECTURES
from diffperf.support.array_types import Int32, Int64, Integer, UInt64
from diffperf.trace.files.faults import Fault
from diffperf.trace.files.tokens import distinct
from diffperf.trace.header import Header
from diffperf.trace.instructions import Instructions
from diffperf.trace.kernel import (
    FIRST_LOCAL_LINE,
    LOCAL_WORDS,
    WARP_SIZE,
    ZERO_REGISTER,
    Kernel,
    Ops,
    Requests,
    Signal,
)
from diffperf.trace.lanes import LaneTally
from diffperf.trace.op_table import OpTable
from diffperf.trace.ragged import changes, sorted_set, spans, starts_of
from diffperf.trace.waits.groups import link_groups
from diffperf.trace.waits.signals import link_signals

MAX_ROWS = np.iinfo(np.int32).max  # instructions or requests of one kernel
NEWEST_TRACER_VERSION = 6


class _Chunk(NamedTuple):
    op: Int32[np.ndarray, " instructions"]
    line: Int32[np.ndarray, " requests"]  # index into `lines`, half the size of an address
    lines: UInt64[np.ndarray, " lines"]
    details: tuple[Integer[np.ndarray, " requests"], ...]


class Assembly:
    """Collects runs: instructions of one warp that follow each other within one chunk."""

    def __init__(self, header: Header, table: OpTable) -> None:
        self.table, self.lanes = table, LaneTally()
        self._header = header
        self._chunks: list[_Chunk] = []
        self._runs: list[Int64[np.ndarray, "3 runs"]] = []  # warp key, instructions, requests
        self._executed = np.zeros(0, np.int64)  # by op
        self._instructions = self._requests = 0

    def add(
        self,
        parsed: Instructions,
        rows: Integer[np.ndarray, " instructions"],
        keys: Int64[np.ndarray, " runs"],
        lengths: Int64[np.ndarray, " runs"],
        shifts: UInt64[np.ndarray, " instructions"] | None = None,
    ) -> None:
        """`rows` picks from `parsed` the instructions of the runs, in order.

        `shifts` moves each one's access by so many lines. A row then stands for several masks, and
        the caller counts the `lanes`.
        """
        if not len(rows):
            return
        costs, uses = parsed.costs, np.bincount(rows, minlength=len(parsed.op))
        if shifts is None:
            weights = uses, uses * (parsed.lanes > 0), uses * parsed.lanes
            sums = [np.bincount(parsed.op, each) for each in weights]
            self.lanes.add(self.table.records()["pc"][: len(sums[0])], *sums)
        self._instructions += len(rows)
        self._requests += int(uses @ costs.requests)
        if max(self._instructions, self._requests) > MAX_ROWS:
            raise Fault(
                f"a kernel may have {MAX_ROWS} instructions and as many memory requests. "
                "Trace fewer blocks or shorter loops"
            )
        executed = np.bincount(parsed.op, uses, len(self._executed)).astype(np.int64)
        executed[: len(self._executed)] += self._executed
        self._executed = executed

        counts = costs.requests.astype(np.uint16).take(rows)
        accesses = rows[counts != 0]
        index = spans(starts_of(costs.requests)[accesses], costs.requests[accesses])
        if shifts is None:
            kept, line = np.repeat(uses > 0, costs.requests), np.zeros(len(costs.line), np.int32)
            lines, line[kept] = np.unique(costs.line[kept], return_inverse=True)
            line = line[index]
        else:
            found, line = distinct(pa.array(costs.line[index] + np.repeat(shifts, counts)))
            lines = found.to_numpy()
        details = tuple(each[index] for each in (costs.sectors, costs.written_words, costs.packets))
        self._chunks.append(_Chunk(parsed.op.take(rows), line, lines, details))
        requests = np.add.reduceat(counts, starts_of(lengths), dtype=np.int64)
        self._runs.append(np.stack([keys, lengths, requests]))

    def renumber(
        self, numbers: Callable[[Int64[np.ndarray, " blocks"]], Int64[np.ndarray, " blocks"]]
    ) -> None:
        """Put the blocks in another order."""
        keys = np.concatenate([np.zeros(0, np.int64), *(runs[0] for runs in self._runs)])
        old = sorted_set(keys // WARP_SIZE)
        new = numbers(old)
        for runs in self._runs:
            block, warp = np.divmod(runs[0], WARP_SIZE)
            runs[0] = new[np.searchsorted(old, block)] * WARP_SIZE + warp

    def finish(self, listed_blocks: int, cluster_blocks: int) -> tuple[Kernel, Counter[str]]:
        if not self._chunks:
            raise Fault("the kernel has no instructions. Trace it again, or take it off the list")
        header, notes = self._header, self.table.notes(self._executed)
        keys, lengths, counts = np.concatenate(self._runs, axis=1)
        order = np.argsort(keys, kind="stable")
        op_start, request_start = np.empty((2, len(keys)), np.int64)
        op_start[order], request_start[order] = starts_of(lengths[order]), starts_of(counts[order])
        executed, requests, lines = self._join(op_start, request_start)

        new_block = changes(keys[order] // WARP_SIZE)
        slot = (np.cumsum(new_block) - 1) * header.block_warps + keys[order] % WARP_SIZE
        shape = (int(new_block.sum()), header.block_warps)
        warp_length, warp_requests = (
            np.bincount(slot, sizes[order], math.prod(shape)).astype(np.int32)
            for sizes in (lengths, counts)
        )
        lines = _give_warps_their_own(lines, requests.line, warp_requests)
        stream, warp_start = _share_stretches(executed, warp_length)
        del executed
        link_groups(stream, sorted_set(warp_start), self.table)
        link_signals(stream, sorted_set(warp_start), self.table, cluster_blocks)
        ops, stream, signals = self.table.finish(stream, header.control_bits, self.lanes)
        if (rank := Signal(*signals.T).rank.max()) >= cluster_blocks:
            raise Fault(
                f"an mbarrier is in the block of rank {rank}, but a cluster has {cluster_blocks}."
                " Keep each block's `cluster cta` line"
            )
        kernel = Kernel(
            name=header.name,
            grid=header.grid,
            block=header.block,
            shared_bytes=header.shared_bytes,
            registers=header.registers if _has_registers(header) else _registers_used(ops),
            binary_version=header.binary_version,
            ops=ops,
            stream=stream,
            warp_start=warp_start.reshape(shape),
            warp_length=warp_length.reshape(shape),
            warp_request=starts_of(warp_requests).astype(np.int32).reshape(shape),
            requests=requests,
            lines=lines,
            thread_instructions=self.lanes.total,
            signals=signals,
            cluster_blocks=cluster_blocks,
            is_sample=max(shape[0], listed_blocks) < math.prod(header.grid),
        )
        return kernel, notes + _header_notes(header, kernel)

    def _join(
        self, op_start: Int64[np.ndarray, " runs"], request_start: Int64[np.ndarray, " runs"]
    ) -> tuple[Int32[np.ndarray, " instructions"], Requests, UInt64[np.ndarray, " lines"]]:
        """Move every run to its place, freeing chunks on the way to keep the peak low."""
        lines = np.concatenate([chunk.lines for chunk in self._chunks])
        lines.sort()
        lines = lines[changes(lines)]
        op, line = np.empty(self._instructions, np.int32), np.empty(self._requests, np.int32)
        details = [np.empty(self._requests, each.dtype) for each in self._chunks[0].details]
        stop = len(op_start)
        while self._chunks:
            chunk, (_, lengths, counts) = self._chunks.pop(), self._runs.pop()
            runs = slice(stop - len(lengths), stop)
            op[_places(op_start[runs], lengths)] = chunk.op
            places = _places(request_start[runs], counts)
            line[places] = np.searchsorted(lines, chunk.lines).astype(np.int32)[chunk.line]
            for column, values in zip(details, chunk.details, strict=True):
                column[places] = values
            stop = runs.start
        return op, Requests(line, *details), lines


def _give_warps_their_own(
    lines: UInt64[np.ndarray, " lines"],
    line: Int32[np.ndarray, " requests"],
    warp_requests: Int32[np.ndarray, " warps"],
) -> UInt64[np.ndarray, " more"]:
    """Renumber the requests for local memory, which so far all name the first warp's lines."""
    first = np.searchsorted(lines, np.uint64(FIRST_LOCAL_LINE))
    if first == len(lines):
        return lines
    local = np.flatnonzero(line >= first)
    warp = np.searchsorted(np.cumsum(warp_requests), local, side="right").astype(np.uint64)
    own, number = np.unique(lines[line[local]] + warp * LOCAL_WORDS, return_inverse=True)
    line[local] = first + number
    return np.concatenate([lines[:first], own])


def _places(
    starts: Int64[np.ndarray, " runs"], lengths: Int64[np.ndarray, " runs"]
) -> slice | Int64[np.ndarray, " items"]:
    """Runs of a grouped file usually stay adjacent, and a slice copies far faster."""
    if (starts[1:] == (starts + lengths)[:-1]).all():
        return slice(starts[0], starts[-1] + lengths[-1])
    return spans(starts, lengths)


def _share_stretches(
    executed: Int32[np.ndarray, " instructions"], lengths: Int32[np.ndarray, " warps"]
) -> tuple[Int32[np.ndarray, " stored"], Int32[np.ndarray, " warps"]]:
    """Store each distinct sequence of ops once."""
    start_of = {b"": 0}
    starts = np.empty(len(lengths), np.int32)
    read = stored = 0
    for warp, length in enumerate(lengths.tolist()):
        start = start_of.setdefault(executed[read : read + length].tobytes(), stored)
        starts[warp], read = start, read + length
        if start == stored:
            stored += length
    return np.frombuffer(bytearray().join(start_of), np.int32), starts


def _has_registers(header: Header) -> bool:
    return 0 <= header.registers <= ZERO_REGISTER


def _registers_used(ops: Ops) -> int:
    named = np.append(ops.sources, ops.destination)
    return int(named[named < ZERO_REGISTER].max(initial=0)) + 1


def _header_notes(header: Header, kernel: Kernel) -> Counter[str]:
    absent = math.prod(header.grid) - len(kernel.warp_length)
    architecture, tracer = header.binary_version, header.tracer_version
    counts = {
        f"kernels for the unknown binary version {architecture}, read with the opcodes of all "
        "known ones": architecture not in KNOWN_ARCHITECTURES,
        f"kernels from tracer version {tracer}, read as version {NEWEST_TRACER_VERSION}": (
            tracer > NEWEST_TRACER_VERSION
        ),
        "kernels whose missing or impossible nregs was replaced by the registers in use": (
            not _has_registers(header)
        ),
        "blocks that are in a grid but not in the trace, and so are extrapolated": (
            absent * (kernel.is_sample and not header.is_sample)
        ),
        "blocks without instructions, which do not run": absent * (not kernel.is_sample),
    }
    return Counter({note: int(count) for note, count in counts.items() if count})

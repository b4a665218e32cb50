"""Pack a trace into the padded tables of `Program`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from diffperf.compile.devices import on_cpu
from diffperf.engine.buffers.tags import SECTORS
from diffperf.engine.machine import buffer_sizes, shape_of, sizes_of
from diffperf.engine.program import (
    ADDRESS_LINES,
    PAGE_LINES,
    REUSE_SHIFT,
    OpColumns,
    OpInfo,
    Program,
)
from diffperf.engine.shape import ASYNCHRONOUS, NO_COPIES, Shape, padded
from diffperf.engine.sm.named_barriers import FEATURE
from diffperf.engine.sm.warps import register_sizes
from diffperf.gpu import Gpu, flatten
from diffperf.isa.terms import BARRIERS
from diffperf.sim.asynchronous import signal_columns, uses_units
from diffperf.sim.costs import pipes_of, tensor_work
from diffperf.sim.placement import Interleaving, place
from diffperf.sim.resident import other_locations
from diffperf.support.array_types import Int32, Shaped, UInt64
from diffperf.support.errors import InputError
from diffperf.trace.kernel import (
    FIRST_LOCAL_LINE,
    LINE_BYTES,
    LOCAL_WORDS,
    MAX_SOURCES,
    WORD_BYTES,
    Copy,
    Kernel,
    Kind,
    Ops,
    Trace,
)
from diffperf.trace.operands import operand_registers, reused_sources
from diffperf.trace.ragged import sorted_set

_ALIGNMENT_BYTES = 64  # at which the CPU backend uses a NumPy array without copying it
_MOST_GIB = 8  # of local memory, and of pages under a prefetcher: a line takes 24 bytes here
_ROOM = 64
_LINES_AT_ONCE = 1 << 20
_LOCAL_LINE = np.uint64(FIRST_LOCAL_LINE + 3 * ADDRESS_LINES // 4)  # unlike a round global address
_Columns = list[Shaped[np.ndarray, " used"]]


def launches_of(trace: Trace) -> Iterator[tuple[list[Copy], Kernel]]:
    """Each kernel, with the copies since the one before."""
    copies: list[Copy] = []
    for command in trace.commands:
        if isinstance(command, Copy):
            copies.append(command)
        else:
            yield copies, command
            copies = []


class Tables:
    """The kernels of one trace. Lines are numbered over all of them, since L2 outlives a kernel."""

    def __init__(self, trace: Trace, gpus: Sequence[Gpu]) -> None:
        """For designs that place lines alike, and that all have a prefetcher or all lack one."""
        self._kernels = kernels = trace.kernels
        used = [x.lines[x.lines < FIRST_LOCAL_LINE] for x in kernels]
        written = [x.l2.lines[x.l2.sectors >> SECTORS != 0] for x in kernels if x.l2]
        known = sorted_set(np.concatenate(used + written))
        local = np.arange(max(_local_lines(kernel, gpus) for kernel in kernels), dtype=np.uint64)
        self.lines: UInt64[np.ndarray, " lines"] = np.concatenate([known, _LOCAL_LINE + local])
        self.features = (FEATURE,) * any(map(_has_named_barriers, kernels))
        self.features += (ASYNCHRONOUS,) * any(map(uses_units, kernels))
        prefetched, interleaving = gpus[0].l1.prefetcher != "none", Interleaving.of(gpus[0])
        self._pages = self._complete_pages() if prefetched else None
        self._first_local_line = np.int32(np.searchsorted(self.lines, _LOCAL_LINE))
        others = _other_locations(kernels, gpus)
        # A program's launches come in many sizes, and each shape would be compiled in turn.
        room = _ROOM if kernels[0].l2 and on_cpu() else 1
        rows = padded(len(self.lines) + len(others), room << 18, 4)
        self._placement = _table(rows, *np.zeros((4, 0)))
        self._placement[len(self.lines) :][: len(others), 2] = others
        for first in range(0, len(self.lines), _LINES_AT_ONCE):
            some = self.lines[first : first + _LINES_AT_ONCE]
            self._placement[first : first + len(some)] = place(some, interleaving)
        self.ops = padded(max(len(kernel.ops.pc) for kernel in kernels), 1 << 12, 4)
        self._stored = padded(max(len(kernel.stream) for kernel in kernels), room << 19, 4)
        self._warps = padded(max(kernel.warp_length.size for kernel in kernels), room << 16, 4)
        self._requests = padded(max(len(kernel.requests.line) for kernel in kernels), room << 19, 4)
        self._signals = padded(max(len(kernel.signals) for kernel in kernels), 1 << 12, 4)

    def shape_for(self, gpus: Sequence[Gpu], detailed: bool = False, tight: bool = False) -> Shape:
        """A `tight` one has a smaller state, and fewer other runs share its code."""
        designs = list(map(flatten, gpus))
        shape = shape_of(designs, self.ops, self.features, detailed)
        if not tight:
            return shape
        ops = [kernel.ops for kernel in self._kernels]
        if not any((each.kind == Kind.ASYNC_COPY).any() for each in ops):
            shape = replace(shape, on=(*shape.on, NO_COPIES))
        named = np.concatenate([np.append(each.destination, each.sources) for each in ops])
        return shape.resized(**buffer_sizes(designs), **register_sizes(named))

    def _complete_pages(self) -> Int32[np.ndarray, "pages 2"]:
        """A prefetcher can reach every line of the pages that the trace touches."""
        starts = sorted_set(self.lines // PAGE_LINES) * PAGE_LINES
        if (gib := len(starts) * PAGE_LINES * LINE_BYTES / 2**30) > _MOST_GIB:
            raise InputError(
                f"the trace touches {gib:.1f} GiB of pages, but with a prefetcher it may touch"
                f" {_MOST_GIB} GiB"
            )
        self.lines = (starts[:, None] + np.arange(PAGE_LINES, dtype=np.uint64)).ravel()
        order = np.argsort(starts % ADDRESS_LINES)
        pages = _table(
            padded(len(starts), 1 << 9, 4), starts[order] % ADDRESS_LINES, order * PAGE_LINES
        )
        pages[len(starts) :] = np.iinfo(np.int32).max, -1
        return pages

    def program(self, kernel: Kernel) -> Program:
        """Padded to the same sizes for every kernel, so that they share compiled code."""
        sizes = self.ops, self._stored, self._warps, self._requests, self._signals
        tables = [_table(n, *x) for n, x in zip(sizes, self._columns(kernel), strict=True)]
        own = np.array([0, kernel.warp_length.shape[1], kernel.cluster_blocks], np.int32)
        return self._program(tables, self._placement, *own)

    def _program(self, tables: list[Any], placement: Any, *own: Any) -> Program:
        signals = tables[-1] if ASYNCHRONOUS in self.features else None
        return Program(*tables[:-1], placement, self._pages, signals, self._first_local_line, *own)  # type: ignore[arg-type,call-arg]

    def joined(self) -> Program:
        """All kernels in one set of tables, without padding. See `Program.of_kernel`."""
        parts = []
        starts: list[Any] = [np.zeros(5, np.int64)]
        for kernel in self._kernels:
            parts.append(self._columns(kernel, *starts[-1][[0, 1, 3, 4]].tolist()))
            starts.append(starts[-1] + [len(columns[0]) for columns in parts[-1]])
        tables = [
            _table(max(rows, 1), *map(np.concatenate, zip(*columns, strict=True)))
            for rows, columns in zip(starts[-1], zip(*parts, strict=True), strict=True)
        ]
        first_warps = np.array(starts, np.int32)[:-1, 2]
        sizes = np.array([(x.warp_length.shape[1], x.cluster_blocks) for x in self._kernels], "i4")
        placement = self._placement[: max(len(self.lines), 1)]
        return self._program(tables, placement, first_warps, *sizes.T)

    def _columns(
        self, kernel: Kernel, op: int = 0, stored: int = 0, request: int = 0, signal: int = 0
    ) -> tuple[_Columns, ...]:
        """Of its ops, stream, warps, requests and signals, whose rows start at those given."""
        ops, requests = kernel.ops, kernel.requests
        stream = kernel.stream + op if op else kernel.stream
        info = OpInfo(*(getattr(ops, name).astype(np.int32) for name in OpInfo._fields))
        word = info._replace(requests=info.requests.clip(max=255)).pack()
        last = pipes_of(ops), ops.control, ops.signal + signal * (ops.signal != 0), ops.requests
        start, length = kernel.warp_start.ravel(), kernel.warp_length.ravel()
        first_op = stream[np.where(length > 0, start, 0)]
        numbers = np.searchsorted(self.lines, kernel.lines).astype(np.int32)
        numbers[kernel.lines >= FIRST_LOCAL_LINE] = ~np.unique(
            _local_words(kernel), return_inverse=True
        )[1]
        line, banks = numbers[requests.line], ops.phased_passes | ops.phases.astype(np.int32) << 8
        further = _operand_word(ops), banks, tensor_work(ops), ops.barrier, ops.pc % (1 << 31)
        return (
            OpColumns(word, ops.sources.T, *further, *last).flat(),
            [stream],
            [
                stored + start,
                stored + start + length,
                request + kernel.warp_request.ravel(),
                first_op,
            ],
            [line, requests.sectors, requests.packets, requests.written_words.view(np.int32)],
            signal_columns(kernel),
        )


def _other_locations(kernels: list[Kernel], gpus: Sequence[Gpu]) -> Int32[np.ndarray, " entries"]:
    """For the lines that L2 writes back though no kernel of the trace uses them."""
    if not any(kernel.l2 and kernel.l2.written_share for kernel in kernels):
        return np.zeros(0, np.int32)
    ways = max(sizes_of(flatten(gpu))["l2_ways"] for gpu in gpus)
    return other_locations(Interleaving.of(gpus[0]), ways)


def _has_named_barriers(kernel: Kernel) -> bool:
    """Whole blocks can only wait at one barrier at a time, whatever its number."""
    return bool((kernel.ops.barrier >= BARRIERS).any() or (kernel.ops.kind == Kind.ARRIVAL).any())


def _local_words(kernel: Kernel) -> UInt64[np.ndarray, " local"]:
    return kernel.lines[kernel.lines >= FIRST_LOCAL_LINE] % LOCAL_WORDS


def _local_lines(kernel: Kernel, gpus: Sequence[Gpu]) -> int:
    """Enough for the words that it uses, in every warp that can be resident."""
    if not (words := len(sorted_set(_local_words(kernel)))):
        return 0
    blocks, warps = kernel.warp_length.shape
    resident = max(min(x.sm.count * x.sm.warps, (blocks + x.sm.count) * warps) for x in gpus)
    if (gib := words * resident * LINE_BYTES / 2**30) > _MOST_GIB:
        raise InputError(
            f"kernel {kernel.name}: {resident:,} resident warps with {words * WORD_BYTES:,} bytes a"
            f" thread have {gib:.1f} GiB of local memory, but may have {_MOST_GIB} GiB"
        )
    return words * resident


def _operand_word(ops: Ops) -> Int32[np.ndarray, " ops"]:
    further, reused = operand_registers(ops) - 1, reused_sources(ops)
    further_bits = further << 2 * np.arange(further.shape[1])
    return further_bits.sum(axis=1) | (reused << REUSE_SHIFT + np.arange(MAX_SOURCES)).sum(axis=1)


def _table(rows: int, *fields: Shaped[np.ndarray, " used"]) -> Int32[np.ndarray, "rows ..."]:
    """A column for each field. The padding is never touched, so it takes no memory on a CPU."""
    size = rows * len(fields)
    spare = np.zeros(size + _ALIGNMENT_BYTES // 4, np.int32)
    skip = -spare.ctypes.data % _ALIGNMENT_BYTES // 4
    table = spare[skip : skip + size].reshape(rows, -1)
    for column, field in enumerate(fields):
        table[: len(field), column] = field
    return table if len(fields) > 1 else table[:, 0]

"""A few of a GPU's SMs, with their blocks and their share of the memory system.

It is several times quicker to simulate than the whole, and a few percent less exact.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from diffperf.engine.buffers.tags import SECTORS
from diffperf.engine.shape import SUBCORES
from diffperf.engine.sm.blocks import CUT_CHANNELS, SM_STEP
from diffperf.engine.uncore.l2_sets import LINES_PER_KIB
from diffperf.gpu import Gpu, flatten
from diffperf.sim.occupancy import occupancy_of
from diffperf.sim.placement import Interleaving, place
from diffperf.sim.resident import GOLDEN
from diffperf.sim.samples.prefixes import block_rows
from diffperf.sim.sums import KernelRun
from diffperf.support import trees
from diffperf.support.array_types import Bool, Float, Int64, UInt8
from diffperf.trace.kernel import FIRST_LOCAL_LINE, WARP_SIZE, Kernel, Kind, Requests, Residency
from diffperf.trace.ragged import is_among, spans, starts_of
from diffperf.trace.recorded.launch import PAGE_LINES
from diffperf.trace.steps import request_ops

# Another block's use of a line counts as at the same time within this share of a wave.
_TOGETHER, _MOST_TOGETHER = 0.02, 0.9
_REQUESTS_AT_ONCE = 1 << 20
_HOT = 2  # times the mean load, from which a slice is not busy by chance
_SCALED = (
    "clock.dram_mhz",
    "clock.l2_mhz",
    "clock.network_mhz",
    "l2.atomic_cycles",
    "launch.dispatch_cycles",
)


class Cut(NamedTuple):
    kernel: Kernel
    gpu: Gpu
    most_sets: int  # of any cut of the same GPU, so that all share their compiled code
    share: float  # of the busy SMs
    dram_share: float  # of the lines from DRAM: larger, if blocks have some in common


def can_cut(gpu: Gpu) -> bool:
    return gpu.sm.count > SM_STEP and gpu.dram.channels > CUT_CHANNELS


def cut_of(kernel: Kernel, gpu: Gpu) -> Cut:
    """The kernel must know what L2 holds."""
    parts = gpu.dram.channels / CUT_CHANNELS
    sms = int(np.clip(round(gpu.sm.count / parts), SM_STEP // 2, SM_STEP))
    size = kernel.cluster_blocks
    sms = max(sms // size, 1) * size
    blocks = (size * _chosen_clusters(kernel, gpu, sms // size)[:, None] + np.arange(size)).ravel()
    share = min(sms, len(blocks)) / min(gpu.sm.count // size * size, len(kernel.warp_length))
    edges = block_rows(kernel).astype(np.int64)
    rows = spans(edges[blocks], np.diff(edges)[blocks])
    lines = _Lines(kernel, gpu, rows, share)
    sets = gpu.l2.sets * math.ceil(lines.room * parts)
    faster = lines.dram_share * parts
    row_cycles = (
        (gpu.dram.cl_clocks + gpu.dram.rcd_clocks) * gpu.clock.core_mhz / gpu.clock.dram_mhz
    )
    small = gpu.replace(
        {
            "sm.count": sms,
            "launch.dispatch_cycles": gpu.launch.dispatch_cycles / share,
            "dram.channels": CUT_CHANNELS,
            "clock.dram_mhz": gpu.clock.dram_mhz * faster,
            "dram.latency_cycles": max(gpu.dram.latency_cycles + row_cycles * (1 - 1 / faster), 0),
            "l2.sets": sets,
            "l2.set_index": "random",  # few channels would leave a stride few sets
            "l2.slice_kib": gpu.l2.slice_kib * lines.room * parts,
        }
    )
    small = small.replace(_slice_rates(kernel, gpu, rows, small, share * parts))
    most_sets = gpu.l2.sets * math.ceil(parts)
    own = _with_blocks(kernel, blocks, rows, lines.residency())
    return Cut(own, small, most_sets, share, lines.dram_share)


def _chosen_clusters(kernel: Kernel, gpu: Gpu, sms: int) -> Int64[np.ndarray, " chosen"]:
    """In one wave the busiest SM decides, so it is among those whose blocks are taken.

    In several, blocks go where there is room, so any that follow each other in a wave will do.
    Here a cluster counts as one block, and its SMs as one.
    """
    size = kernel.cluster_blocks
    lengths = kernel.warp_length.sum(axis=1, dtype=np.int64).reshape(-1, size).sum(axis=1)
    count = gpu.sm.count // size
    if len(lengths) < count:
        return _window(lengths, min(sms, len(lengths)), True)
    resident = occupancy_of(kernel, gpu).blocks_per_sm
    is_one_wave = len(lengths) <= count * resident
    width = count if is_one_wave else count * resident
    rounds, rest = divmod(len(lengths), width)
    columns = lengths[: rounds * width].reshape(rounds, width).sum(axis=0)
    window = _window(columns, sms * width // count, is_one_wave)
    chosen = (width * np.arange(rounds)[:, None] + window).ravel()
    if not rest:
        return chosen
    last = _window(lengths[-rest:], -(-rest * sms // count), is_one_wave)
    return np.append(chosen, rounds * width + last)


def _window(
    work: Int64[np.ndarray, " sms"], size: int, has_most: bool
) -> Int64[np.ndarray, " size"]:
    """The one whose work is nearest to the mean, and of equal ones the middle."""
    views, firsts = (
        np.lib.stride_tricks.sliding_window_view(work, size),
        np.arange(len(work) - size + 1),
    )
    lacks_most = has_most & (views.max(axis=1) < work.max())
    keys = np.abs(firsts - firsts.mean()), np.abs(views.mean(axis=1) - work.mean()), lacks_most
    return np.lexsort(keys)[0] + np.arange(size)


class _Lines:
    """Which lines the chosen blocks fetch themselves, and which the others bring for them."""

    def __init__(
        self, kernel: Kernel, gpu: Gpu, rows: Int64[np.ndarray, " rows"], share: float
    ) -> None:
        assert kernel.l2
        self._kernel, self._l2 = kernel, kernel.l2
        when, slack = _times(kernel, gpu)
        line, size = kernel.requests.line, len(kernel.lines)
        first, own_first = np.full((2, size), np.inf, np.float32)
        np.minimum.at(first, line, when)
        np.minimum.at(own_first, line[rows], when[rows])
        is_global = kernel.lines < FIRST_LOCAL_LINE
        used, self._is_own = (is_global & (each < np.inf) for each in (first, own_first))

        slices = gpu.dram.channels * gpu.l2.slices_per_channel
        capacity = slices * gpu.l2.slice_kib * LINES_PER_KIB
        stays = self._l2.is_of_launch | (not gpu.l2.empty_at_launch)
        is_cold = ~is_among(kernel.lines, self._l2.lines[stays & (self._l2.ranks < capacity)])
        later = np.flatnonzero(self._is_own & (own_first > first + slack))
        order = np.sort(first[used])
        between = np.searchsorted(order, own_first[later]) - np.searchsorted(order, first[later])
        self._brought, lost = later[between < capacity], np.count_nonzero(between >= capacity)
        fetched = self._is_own & is_cold
        fetched[self._brought] = False

        def share_of(own: np.integer, every: np.number) -> float:
            return float(np.clip((own + share) / (every + 1), share, 1))

        every = np.count_nonzero(used & is_cold) + lost / share
        self.dram_share = share_of(np.count_nonzero(fetched), every)
        self.room = share_of(np.count_nonzero(self._is_own), np.count_nonzero(used))

    def residency(self) -> Residency:
        """Of the written lines that they do not use, the chosen blocks evict their share."""
        l2, lines = self._l2, self._kernel.lines
        brought = lines[self._brought]
        is_drawn = l2.lines // PAGE_LINES % 2**24 * GOLDEN % 1 < self.room
        is_drawn &= l2.written_share == 0  # or the lines that have no names stand for these too
        kept = is_among(l2.lines, lines[self._is_own]) | (is_drawn & (l2.sectors >> SECTORS != 0))
        kept &= ~is_among(l2.lines, brought)
        ranks = len(brought) + (self.room * l2.ranks[kept]).astype(np.int32)
        return replace(
            l2,
            lines=np.append(brought, l2.lines[kept]),
            ranks=np.append(np.arange(len(brought), dtype=np.int32), ranks),
            sectors=np.append(
                np.full(len(brought), (1 << SECTORS) - 1, np.uint8), l2.sectors[kept]
            ),
            launch_lines=len(brought) + round(self.room * l2.launch_lines),
        )


def _times(kernel: Kernel, gpu: Gpu) -> tuple[Float[np.ndarray, " requests"], float]:
    """Roughly when each request is made, in waves, and how far that may be off."""
    starts = kernel.warp_request.ravel()
    counts = np.diff(starts, append=len(kernel.requests.line))
    wave_warps = gpu.sm.count * occupancy_of(kernel, gpu).warps_per_sm
    step = 1 / np.maximum(counts, 1)
    origin = np.arange(len(starts)) // wave_warps - starts * step
    when = np.full(len(kernel.requests.line), np.inf, np.float32)  # a probe leaves blocks out
    for warps in np.array_split(np.arange(len(starts)), len(when) // _REQUESTS_AT_ONCE + 1):
        rows, own = spans(starts[warps], counts[warps]), np.repeat(warps, counts[warps])
        when[rows] = origin[own] + rows * step[own]
    slack = np.clip(2 * WARP_SIZE / max(counts.mean(), 1), _TOGETHER, _MOST_TOGETHER)
    return when, float(slack)


def _slice_rates(
    kernel: Kernel, gpu: Gpu, rows: Int64[np.ndarray, " rows"], small: Gpu, faster: float
) -> dict[str, float]:
    """Where many blocks change one line, the busiest slice must be as busy as the GPU's."""
    requests, traced = kernel.requests, slice(kernel.warp_request[0, 0], None)
    is_atomic = _is_atomic(kernel)
    is_store = (requests.written_words != 0) & ~is_atomic

    def loads(
        counted: Bool[np.ndarray, " requests"], chosen: Int64[np.ndarray, " rows"] | slice, of: Gpu
    ) -> Float[np.ndarray, " slices"]:
        line, packets = (x[chosen][counted[chosen]] for x in (requests.line, requests.packets))
        by_line = np.bincount(line, packets, len(kernel.lines))
        hot = np.flatnonzero(by_line > _HOT * SECTORS)
        slices = of.dram.channels * of.l2.slices_per_channel
        placed = place(kernel.lines[hot], Interleaving.of(of))[:, 0]
        rest = by_line.sum() - by_line[hot].sum()
        return np.bincount(placed, by_line[hot], slices) + (rest + 1) / slices

    def slower(counted: Bool[np.ndarray, " requests"], least: float) -> float:
        """`least` is the load from which a slice can be hot."""
        whole = loads(counted, traced, gpu)
        is_hot = whole.max() > max(_HOT * whole.mean(), least)
        return whole.max() / loads(counted, rows, small).max() if is_hot else 1 / faster

    # The clock slows the loads too, so the stores must be what keeps that slice busy.
    others = requests.packets[traced].sum(where=~is_store[traced])
    others /= gpu.dram.channels * gpu.l2.slices_per_channel
    return {
        "clock.l2_mhz": gpu.clock.l2_mhz * min(faster, 1 / slower(is_store, others)),
        "clock.network_mhz": gpu.clock.network_mhz * faster,
        "l2.atomic_cycles": _atomic_cycles(requests.sectors[is_atomic], gpu) * slower(is_atomic, 0),
    }


def _atomic_cycles(sectors: UInt8[np.ndarray, " requests"], gpu: Gpu) -> float:
    """A unit that takes pairs may outrun its slice, whose clock a cut does not slow with it."""
    cycles = gpu.l2.atomic_cycles
    if not (gpu.l2.atomic_pairs and len(sectors)):
        return cycles
    pairs = int(np.bitwise_count(sectors & sectors >> 1 & 0b0101).sum())
    lone = int(np.bitwise_count(sectors).sum()) - 2 * pairs
    pair_cycles = max(cycles, 2 * min(cycles, gpu.clock.core_mhz / gpu.clock.l2_mhz))
    return (lone * cycles + pairs * pair_cycles) / max(lone + pairs, 1)


def _is_atomic(kernel: Kernel) -> Bool[np.ndarray, " requests"]:
    ops, found = kernel.ops, np.zeros(len(kernel.requests.line), bool)
    if (ops.kind == Kind.ATOMIC).any():
        found[kernel.warp_request[0, 0] :] = ops.kind[request_ops(kernel)] == Kind.ATOMIC
    return found


def _with_blocks(
    kernel: Kernel,
    blocks: Int64[np.ndarray, " chosen"],
    rows: Int64[np.ndarray, " rows"],
    l2: Residency,
) -> Kernel:
    counts = np.diff(kernel.warp_request.ravel(), append=len(kernel.requests.line))
    counts = counts.reshape(kernel.warp_request.shape)[blocks]
    columns = {name: column[rows] for name, column in vars(kernel.requests).items()}
    used = np.bincount(columns["line"], minlength=len(kernel.lines)) > 0
    columns["line"] = (used.cumsum(dtype=np.int32) - 1)[columns["line"]]
    return replace(
        kernel,
        warp_start=kernel.warp_start[blocks],
        warp_length=kernel.warp_length[blocks],
        warp_request=starts_of(counts.ravel()).astype(np.int32).reshape(counts.shape),
        requests=Requests(**columns),
        lines=kernel.lines[used],
        l2=l2,
        is_cut=False,
    )


def widened(cut: Cut, run: KernelRun, kernel: Kernel, gpu: Gpu, key: str | None) -> KernelRun:
    """The run as if of the whole kernel on the whole GPU. Its slopes are by `key`."""
    more = kernel.warp_instructions / run.totals["issued"]
    more = (
        min(more, gpu.sm.count / cut.gpu.sm.count)
        if len(cut.kernel.warp_length) > cut.gpu.sm.count
        else 1 / cut.share
    )
    slices = gpu.dram.channels * gpu.l2.slices_per_channel

    def counted(name: str, lanes: np.ndarray) -> np.ndarray:
        if name.startswith("vacant"):
            places = SUBCORES if "subcore" in name else 1
            held_cycles = places * cut.gpu.sm.count * run.cycles - lanes.sum()
            return np.array([places * gpu.sm.count * run.cycles - more * held_cycles])
        if name.startswith("l2_"):
            return np.resize(lanes, slices) * (more * len(lanes) / slices)
        return lanes * (1 / cut.dram_share if name.startswith("dram_") else more)

    def scaled(totals: dict[str, float], factor: float) -> dict[str, float]:
        return {name: factor * x * (1 if name == "cycles" else more) for name, x in totals.items()}

    inner = flatten(cut.gpu)[key] / flatten(gpu)[key] if key in _SCALED and flatten(gpu)[key] else 1
    return KernelRun(
        totals=scaled(run.totals, 1),
        slopes=run.slopes and scaled(run.slopes, inner),
        counts={name: counted(name, lanes) for name, lanes in run.counts.items()},
        occupancy=occupancy_of(kernel, gpu),
        detail=trees.mapped(lambda leaf: more * leaf, run.detail),
        stretches=run.stretches and run.stretches.widened(more),
    )

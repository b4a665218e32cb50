"""Interval analysis: how long a warp takes on its own, as a function of every latency.

A warp alone issues in runs, and waits between them for a result or a unit. Its time is the
longest path through those waits. One path is a count of each kind of delay, so the time on any
design is a maximum of a few dot products, and no stream has to be walked again.
"""

from typing import Any, NamedTuple

import numpy as np

from diffperf.gpu import Gpu
from diffperf.isa.control import Control, is_jump
from diffperf.isa.pipes import Pipe
from diffperf.sim.costs import pipes_of, unit_intervals, units_of
from diffperf.support.array_types import Bool, Float, Int, UInt64
from diffperf.trace.kernel import NO_REGISTER, ZERO_REGISTER, Kernel, Kind, Unit

COMPUTE_UNITS = len(Unit) - 1
# The kinds of delay. The first entries are each compute unit's latency, then its interval.
INTERVAL = COMPUTE_UNITS
FIXED, PIPELINE, SHARED, JUMP, BARRIER, ARRIVAL, FENCE, SPECIAL, CONSTANT = range(
    2 * COMPUTE_UNITS, 2 * COMPUTE_UNITS + 9
)
L1, L2, DRAM, STORE, DELAYS = range(CONSTANT + 1, CONSTANT + 6)
PATHS = 8
WARPS = 4  # three that stand for a kernel's blocks, and its longest
_MOST_INSTRUCTIONS = 3000  # of a warp; a longer one is taken to go on in the same way
_QUEUE_PLACES = 4  # instructions that can wait for a busy unit
STORING = (Kind.STORE, Kind.LOCAL_STORE, Kind.BULK_STORE)


class Representatives(NamedTuple):
    paths: Float[np.ndarray, "warps paths delays"]
    weights: Float[np.ndarray, " warps"]  # the share of blocks that each stands for


def probes(delays: Float[np.ndarray, " delays"]) -> Float[np.ndarray, "paths delays"]:
    """Designs around the baseline, chosen so that different paths are the longest in them."""
    factors = np.ones((PATHS, DELAYS))
    latency, interval = slice(0, INTERVAL), slice(INTERVAL, FIXED)
    factors[1, latency], factors[2, interval], factors[3, SHARED] = 4, 4, 3
    factors[4, L1:], factors[5, L1:], factors[6, L1] = 3, 0.3, 3
    factors[7, latency], factors[7, interval], factors[7, L2:] = 4, 2, 0.5
    return delays * factors


def representatives(
    kernel: Kernel,
    gpu: Gpu,
    beyond: Float[np.ndarray, "ops 2"],
    delays: Float[np.ndarray, " delays"],
) -> Representatives:
    """Cluster blocks by their longest warp, which decides when a block's place is free again.

    `beyond` is the share of each op's executions that went past L1, and past L2.
    """
    lengths = kernel.warp_length.max(axis=1)
    order = np.argsort(lengths, kind="stable")
    label = _cluster(lengths[order], WARPS - 1)
    members = [order[label == each] for each in range(WARPS - 1)]
    chosen = [group[len(group) // 2] if len(group) else order[-1] for group in members]
    costs, designs = _costs(kernel, gpu, beyond), probes(delays)
    walked: dict[bytes, np.ndarray] = {}
    paths = []
    for block in [*chosen, order[-1]]:
        whole = _slowest_stream(kernel, block, costs[:, 1:].sum(axis=1) @ delays)
        stream = whole[:_MOST_INSTRUCTIONS]
        if (key := stream.tobytes()) not in walked:
            walked[key] = _longest_paths(kernel, gpu, stream, costs, designs)
        paths.append(walked[key] * (len(whole) / len(stream)))
    weights = np.array([*map(len, members), 0]) / len(lengths)
    return Representatives(np.stack(paths), weights)


def _slowest_stream(
    kernel: Kernel, block: int, op_cycles: Float[np.ndarray, " ops"]
) -> Int[np.ndarray, " instructions"]:
    """From each barrier to the next, that of the warp which the others wait for."""
    spans = sorted(set(zip(kernel.warp_start[block], kernel.warp_length[block], strict=True)))
    streams = [kernel.stream[start : start + length] for start, length in spans if length]
    phases = [np.append(0, kernel.ops.kind[each[:-1]] == Kind.BARRIER).cumsum() for each in streams]
    count = max(each[-1] for each in phases) + 1
    pairs = list(zip(streams, phases, strict=True))
    slowest = np.argmax([np.bincount(y, op_cycles[x], count) for x, y in pairs], axis=0)
    kept = [(x[slowest[y] == at], y[slowest[y] == at]) for at, (x, y) in enumerate(pairs)]
    stream, phase = map(np.concatenate, zip(*kept, strict=True))
    return stream[np.argsort(phase, kind="stable")]


def request_batches(kernel: Kernel) -> Int[np.ndarray, " requests"]:
    """For each request of the longest warp, how often the warp has waited for memory before."""
    ops, warp = kernel.ops, kernel.warp_length.argmax()
    start = kernel.warp_start.ravel()[warp]
    stream = kernel.stream[start : start + min(kernel.warp_length.max(), 4 * _MOST_INSTRUCTIONS)]
    registers = np.column_stack([ops.destination, ops.sources]).tolist()
    loads = ((ops.requests > 0) & (ops.destination != NO_REGISTER)).tolist()
    pending: set[int] = set()
    waits = []
    for op in stream.tolist():
        waits.append(not pending.isdisjoint(registers[op]))
        if waits[-1]:
            pending.clear()
        if loads[op]:
            pending.add(registers[op][0])
    return np.repeat(np.cumsum(waits), ops.requests[stream])


def jumps(pc: UInt64[np.ndarray, " instructions"]) -> Bool[np.ndarray, " instructions"]:
    """Whether a warp comes to each by a taken branch."""
    return np.append(False, is_jump(np.diff(pc.astype(np.int64))))


def _cluster(values: Int[np.ndarray, " n"], clusters: int) -> Int[np.ndarray, " n"]:
    """k-means on a line."""
    centres = np.linspace(values[0], values[-1], 2 * clusters + 1)[1::2]
    for _ in range(8):
        label = np.searchsorted((centres[1:] + centres[:-1]) / 2, values)
        sizes = np.bincount(label, minlength=clusters)
        means = np.bincount(label, values, clusters) / np.maximum(sizes, 1)
        centres = np.where(sizes > 0, means, centres)
    return label


def _costs(
    kernel: Kernel, gpu: Gpu, beyond: Float[np.ndarray, "ops 2"]
) -> Float[np.ndarray, "ops 3 delays"]:
    """For each op, the delays for which it holds its unit, until its result, and until the next."""
    ops = kernel.ops
    work, unit = unit_intervals(ops, gpu), units_of(ops, gpu)
    costs = np.zeros((len(ops.pc), 3, DELAYS))
    hold, result, gap = costs.swapaxes(0, 1)
    others = ((ops.kind > Kind.HALF) & (ops.kind != Kind.GROUP_PRODUCT)) | (unit == Unit.LDST)
    computes = np.flatnonzero(~others)
    hold[computes, INTERVAL + unit[computes]] = work[computes]
    products = computes[unit[computes] == Unit.TENSOR]  # their latency includes the interval
    result[products, INTERVAL + Unit.TENSOR] = work[products] - 1
    result[computes, unit[computes]], result[computes, PIPELINE] = 1, 1
    pipe = pipes_of(ops) * gpu.sm.real_pipes
    for own, delay in (Pipe.REGISTER_FILES, SPECIAL), (Pipe.CONSTANT, CONSTANT):
        result[pipe == own] = np.eye(DELAYS)[delay]
    hold[others, FIXED] = work[others]
    result[others, FIXED] = work[others] * (unit[others] == Unit.LDST) + 4
    result[(ops.kind == Kind.SHARED) & (ops.destination != NO_REGISTER), SHARED] = 1
    result[pipe == Pipe.SHUFFLE, SHARED] = result[ops.kind == Kind.FENCE, FENCE] = 1
    result[(pipe == Pipe.BLOCK_FENCE) & (gpu.sm.block_fence_cycles > 0), FENCE] = 0
    gap[:, FIXED] = Control.unpack(ops.control).gap_cycles if gpu.sm.control_bits else 1
    barriers = ops.kind == Kind.BARRIER
    gap[barriers, FIXED], gap[barriers, BARRIER] = 0, 1
    gap[barriers, ARRIVAL] = kernel.warp_length.shape[1]
    stores = np.isin(ops.kind, STORING) & (ops.requests > 0)
    loads = ~stores & (ops.requests > 0)
    result[stores, STORE if gpu.sm.exit_waits_for_stores else L1], result[loads, L1] = 1, 1
    result[loads, L2], result[loads, DRAM] = beyond[loads].T
    return costs


def _longest_paths(
    kernel: Kernel,
    gpu: Gpu,
    stream: Int[np.ndarray, " instructions"],
    costs: Float[np.ndarray, "ops 3 delays"],
    designs: Float[np.ndarray, "paths delays"],
) -> Float[np.ndarray, "paths delays"]:
    """Issue the stream in order on each design. An event is its counts, and last its time."""

    def timed(counts: np.ndarray) -> np.ndarray:
        events = np.empty((*counts.shape[:-1], PATHS, DELAYS + 1))
        events[..., :-1], events[..., -1] = counts[..., None, :], counts @ designs.T
        return events

    def later(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return np.where(second[:, -1:] > first[:, -1:], second, first)

    ops, jump, units = kernel.ops, timed(np.eye(DELAYS)[JUMP]), units_of(kernel.ops, gpu)
    untracked = {NO_REGISTER} if gpu.sm.zero_register_dependences else {NO_REGISTER, ZERO_REGISTER}
    holding = (Kind.FENCE, Kind.ATOMIC) if gpu.sm.atomics_hold_warp else (Kind.FENCE,)
    decoded: dict[int, tuple[Any, ...]] = {
        op: (
            {int(ops.destination[op]), *ops.sources[op].tolist()} - untracked,
            int(ops.destination[op]),
            int(units[op]),
            ops.kind[op] in holding,
            *timed(costs[op]),
        )
        for op in np.unique(stream).tolist()
    }
    now = end = 0 * jump
    gap = timed(np.eye(DELAYS)[FIXED])
    pending: dict[int, np.ndarray] = {}
    unit_free = [now] * len(Unit)
    starts = [[now] * _QUEUE_PLACES for _ in Unit]
    for op, has_jumped in zip(stream.tolist(), jumps(ops.pc[stream]).tolist(), strict=True):
        now = now + gap + jump if has_jumped else now + gap
        registers, destination, unit, holds, hold, result, gap = decoded[op]
        now = later(now, starts[unit].pop(0))
        for register in registers & pending.keys():
            now = later(now, pending.pop(register))
        start = later(now, unit_free[unit])
        starts[unit].append(start)
        unit_free[unit], pending[destination] = start + hold, start + result
        end = later(end, pending[destination])
        now = pending[destination] if holds else now
    return end[:, :-1]

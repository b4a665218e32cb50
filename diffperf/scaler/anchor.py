"""What the scaler knows about a trace: its work, its locality and one simulated baseline."""

import warnings
from collections import Counter
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from diffperf.engine.shape import SUBCORES, padded
from diffperf.engine.sm.collectors import MOST_BANKS
from diffperf.engine.sm.front_end import LINES_AHEAD
from diffperf.engine.sm.pipes import HALF_PORT
from diffperf.gpu import Gpu
from diffperf.gpu.description import user_policies
from diffperf.isa.control import Control
from diffperf.isa.pipes import Pipe
from diffperf.results.simulation import KernelResult, Result
from diffperf.scaler.hardware import delays_of
from diffperf.scaler.numbers import numbers_of
from diffperf.scaler.profiling import intervals, reuse
from diffperf.scaler.profiling.observations import observed
from diffperf.scaler.profiling.sharing import sharing_of, skews_of
from diffperf.sim.copies import copied_lines, flushes_l2
from diffperf.sim.costs import pipes_of, ports_of, unit_intervals, units_of
from diffperf.sim.figures.events import executions
from diffperf.sim.figures.summary import launch_cycles
from diffperf.sim.occupancy import block_barriers
from diffperf.sim.resident import after_flush
from diffperf.sim.tables import launches_of
from diffperf.support import trees
from diffperf.support.array_types import Float
from diffperf.support.errors import ModelWarning
from diffperf.trace.kernel import (
    LINE_BYTES,
    NO_REGISTER,
    SECTOR_BYTES,
    ZERO_REGISTER,
    Kernel,
    Kind,
    Trace,
    Unit,
)
from diffperf.trace.operands import reused_sources
from diffperf.trace.steps import request_ops

# The parts that are predicted. `idle` is the sum of the last three, and `control` is a share of
# `com_data`.
PARTS = (
    *("base", "mem_struct", "mem_data", "sync", "com_struct", "com_data"),
    *("empty_slots", "idle_subcores", "idle_sms"),
)
_BACKLOG_SECTORS = 512  # of written lines, in the queues behind a slice


class Profile(NamedTuple):
    """One kernel. Counts are totals over all its warps; traffic is the baseline's, in sectors."""

    blocks: Any
    block_warps: Any
    thread_registers: Any
    block_shared_bytes: Any
    block_barriers: Any
    instructions: Any
    unit_work: Float[Any, " units"]  # initiation intervals; LD/ST passes for the last
    single_passes: Any  # accesses of one pass, which a narrow LD/ST unit holds for longer
    barriers: Any
    balance: Any  # the average warp's length over that of its block's longest
    paths: Float[Any, "warps paths delays"]  # see `intervals`
    path_weights: Float[Any, " warps"]
    loaded: Any  # through L1
    writebacks: Any  # shared loads, which use L1's port to the registers too
    fetched: Any  # of those loaded, from L2
    merged: Any  # and those that waited for another load's miss
    bypassing: Any  # packets of atomics and of loads that skip L1
    uncached: Any  # those, and the packets of stores
    dram_reads: Any
    dram_writes: Any
    dram_activations: Any
    write_backlog: Any  # that can still be queued at a channel when the kernel ends
    busiest_slice_share: Any
    slice_blocked_cycles: Any
    far_share: Any  # of the sectors fetched, those from L2's other partition
    bank_cycles: Any  # for which the busiest register bank reads, where that can be the limit
    l1_curves: Float[Any, "sms resident capacities"]  # see `reuse`
    cold_trips: Any
    l2_curves: Float[Any, "crowds 4 capacities+1"]
    fitting_doublings: Float[Any, " 2"]  # of L1 and of L2
    sharing: Float[Any, "2 sms"]  # see `sharing`
    sm_skews: Float[Any, " sms"]
    subcore_skew: Any
    observed: Float[Any, " observations"]  # see `observations`
    stored: Any
    line_sectors: Any  # of the average request
    parts: Float[Any, " parts"]  # the baseline's PARTS, in cycles
    control_share: Any
    # For the mechanisms of real cards; 0 where the baseline lacks them.
    coalesced_share: Any  # of L2's sectors, which take none of a slice's time
    half_work: Any  # initiation intervals of the pipe for FP16
    constant_words: Any  # of indexed loads
    passing_lines: Any  # of stores, and of whatever else passes L1
    atomic_turns: Any  # in the busiest slice
    cold_jumps: Any  # to lines of instructions or constants that an SM does not hold
    cold_lines: Any  # that follow each other
    link_bytes: Any


class Anchor(NamedTuple):
    """A pytree of fixed shapes, so that the anchors of a trace share compiled code."""

    baseline: dict[str, Any]  # see `numbers_of`
    kernels: Profile  # with a leading axis
    counted: Float[np.ndarray, " kernels"]  # the launches of each; 0 for padding
    simulated: dict[str, Any]  # the baseline's cycles and parts, in float64


def anchor_at(trace: Trace, result: Result, each_launch: bool = False) -> Anchor:
    """Anchor the scaler at the simulated `result` of `trace`.

    Launches that share a result are one kernel of it, unless `each_launch` is set.
    """
    gpu, keys = result.gpu, [n if each_launch else id(x) for n, x in enumerate(result.kernels)]
    pairs = dict(zip(keys, zip(trace.kernels, result.kernels, strict=True), strict=True))
    kernels, results = [x for x, _ in pairs.values()], [x for _, x in pairs.values()]
    if policies := " or ".join(user_policies(gpu).values()):
        message = f"the scaler has no model of {policies}, and keeps the effect as simulated"
        warnings.warn(message, ModelWarning, stacklevel=1)
    at_once = [
        min(x.occupancy.blocks_per_sm * gpu.sm.count, y.grid_blocks) for y, x in pairs.values()
    ]
    curves = _l2_curves(trace, kernels, gpu, at_once)
    profiles = [_profile(gpu, *each) for each in zip(kernels, results, curves, strict=True)]
    size = padded(len(profiles), 1, 4)
    profiles += profiles[-1:] * (size - len(profiles))
    return Anchor(
        baseline={key: np.float32(value) for key, value in numbers_of(gpu).items()},
        kernels=Profile(*(np.array(field, np.float32) for field in zip(*profiles, strict=True))),
        counted=np.pad(np.array([*Counter(keys).values()], np.float32), (0, size - len(kernels))),
        simulated=trees.mapped(
            np.float64, {"cycles": result.cycles} | vars(result.stack) | result.idle
        ),
    )


def _l2_curves(
    trace: Trace, kernels: list[Kernel], gpu: Gpu, at_once: list[int]
) -> Float[np.ndarray, "kernels crowds 4 capacities+1"]:
    lines = gpu.dram.channels * gpu.l2.slices_per_channel * gpu.l2.slice_kib * 1024 / LINE_BYTES
    curves = partial(reuse.l2_curves, lines=lines, dirty_share=gpu.l2.write_back_percent / 100)
    if kernels[0].l2:
        found = [
            replace(x, l2=after_flush(x.l2)) if x.l2 and flushes_l2(gpu) else x for x in kernels
        ]
        each = zip(found, at_once, strict=True)
        return np.concatenate([curves([x], [blocks]) for x, blocks in each])
    larger = gpu.replace({"l2.slice_kib": 2 * gpu.l2.slice_kib})
    copied = [copied_lines(copies, larger) for copies, _ in launches_of(trace)]
    is_apart = flushes_l2(gpu) or trace.has_samples
    spans = [slice(at, at + 1) for at in range(len(kernels))] if is_apart else [slice(None)]
    return np.concatenate([curves(kernels[x], at_once[x], copied=copied[x]) for x in spans])


def _profile(gpu: Gpu, kernel: Kernel, result: KernelResult, l2_curves: np.ndarray) -> Profile:
    ops, weight, traffic = kernel.ops, kernel.instruction_weight, result.traffic
    executed = executions(kernel) * weight
    work, units = unit_intervals(ops, gpu), units_of(ops, gpu)
    is_half = ports_of(ops, gpu) == HALF_PORT
    sectors = kernel.requests.sectors
    store_sectors = sectors[kernel.requests.written_words != 0]
    stored = weight * np.bitwise_count(store_sectors).sum(dtype=np.float64)
    bypasses = np.isin(ops.kind, (Kind.ATOMIC, Kind.UNCACHED_LOAD)) & (ops.requests > 0)
    bulk_lines = ops.requests * (ops.kind == Kind.BULK_LOAD)
    bypassing = executed @ (ops.passes * bypasses + bulk_lines * (LINE_BYTES // SECTOR_BYTES))
    loaded = max(traffic.l1_accesses - stored, 0)
    fetched = np.clip(traffic.l2_accesses - stored - bypassing, 0, loaded)
    delays = np.array(delays_of(numbers_of(gpu)))
    beyond = _beyond(kernel, result)
    warps = intervals.representatives(kernel, gpu, beyond, delays)
    limit = min(blocks for name, blocks in result.occupancy.limits.items() if name != "grid")
    parts = vars(result.stack) | result.idle
    parts["com_data"] += parts["control"]
    is_passing = bypasses | np.isin(ops.kind, intervals.STORING)
    is_constant = (pipes_of(ops) == Pipe.CONSTANT) & gpu.sm.real_pipes
    cold_jumps, cold_lines = _cold_fetches(kernel) if gpu.l2.empty_at_launch else (0, 0)
    l1_curves = reuse.l1_curves(kernel, gpu.sm.count, limit, result.occupancy.l1_lines, gpu.l1.sets)
    l2_reads = weight * l2_curves[reuse.OWN_CROWD, :-1].sum(axis=0)
    l1_seen = l1_curves[reuse.OWN_SMS, reuse.OWN_RESIDENT], fetched / max(loaded, 1)
    l2_seen = l2_reads[:-1] / (l2_reads[0] + 1), traffic.dram_reads / (l2_reads[0] + 1)
    op_sectors = weight * np.bincount(request_ops(kernel), np.bitwise_count(sectors), len(ops.pc))
    intervals_cycles = np.append(delays[intervals.INTERVAL : intervals.FIXED], 1)
    sm_skews, subcore_skew = skews_of(kernel, np.maximum(work * intervals_cycles[units], 1))
    return Profile(
        blocks=kernel.grid_blocks,
        block_warps=kernel.warp_length.shape[1],
        thread_registers=kernel.registers,
        block_shared_bytes=kernel.shared_bytes,
        block_barriers=block_barriers(kernel),
        instructions=kernel.grid_instructions,
        unit_work=np.bincount(units, work * executed * ~is_half, len(Unit)),
        single_passes=executed[(units == Unit.LDST) & (work == 1)].sum(),
        barriers=executed[ops.kind == Kind.BARRIER].sum(),
        balance=kernel.warp_length.mean() / kernel.warp_length.max(axis=1).mean(),
        paths=warps.paths,
        path_weights=warps.weights,
        loaded=loaded,
        writebacks=executed[(ops.kind == Kind.SHARED) & (ops.destination != NO_REGISTER)].sum(),
        fetched=fetched,
        merged=max((op_sectors * ~is_passing) @ beyond[:, 0] - fetched, 0),
        bypassing=bypassing,
        uncached=traffic.l2_accesses - fetched,
        dram_reads=traffic.dram_reads,
        dram_writes=traffic.dram_writes,
        dram_activations=traffic.dram_activations,
        write_backlog=0 if gpu.dram.ends_kernel else _BACKLOG_SECTORS * gpu.l2.slices_per_channel,
        busiest_slice_share=result.busiest_slice_share,
        slice_blocked_cycles=result.slice_blocked_cycles,
        far_share=min(result.far_l2_share * traffic.l2_accesses / max(fetched + bypassing, 1), 1),
        bank_cycles=_bank_cycles(gpu, kernel, executed),
        l1_curves=l1_curves,
        cold_trips=reuse.cold_trips(kernel, gpu.sm.count, limit),
        l2_curves=l2_curves * weight,
        fitting_doublings=[reuse.fitting_doublings(*each) for each in (l1_seen, l2_seen)],
        sharing=sharing_of(kernel, gpu.l2.merge_limit),
        sm_skews=sm_skews,
        subcore_skew=subcore_skew,
        observed=observed(result, launch_cycles(kernel, gpu)),
        stored=stored,
        line_sectors=(np.bitwise_count(sectors).sum() + 1) / (len(sectors) + 1),
        parts=[parts[name] for name in PARTS],
        control_share=parts["control"] / max(parts["com_data"], 1e-9),
        coalesced_share=result.counters["l2_coalesced_accesses"] / max(traffic.l2_accesses, 1),
        half_work=executed @ (work * is_half),
        constant_words=executed @ (ops.phased_passes * is_constant),
        passing_lines=executed @ (ops.requests * is_passing),
        atomic_turns=_atomic_turns(kernel, executed) * result.busiest_slice_share,
        cold_jumps=cold_jumps,
        cold_lines=cold_lines,
        link_bytes=kernel.link_bytes,
    )


def _atomic_turns(kernel: Kernel, executed: Float[np.ndarray, " ops"]) -> float:
    ops = kernel.ops
    turns = (ops.kind == Kind.ATOMIC) * (1 + (pipes_of(ops) == Pipe.WIDE_ATOMIC))
    return executed @ (turns * ops.passes)


def _cold_fetches(kernel: Kernel) -> tuple[int, int]:
    """Of the longest warp: those after a long jump or for constants, and the others."""
    start = kernel.warp_start.ravel()[kernel.warp_length.argmax()]
    stream = kernel.stream[start : start + kernel.warp_length.max()]
    pc, constants = kernel.ops.pc[stream], Control.unpack(kernel.ops.control[stream]).constant_line
    line = (pc // LINE_BYTES).astype(np.int64)
    ahead = np.diff(line, prepend=0)[np.unique(line, return_index=True)[1]]
    is_far = (ahead < 0) | (ahead > LINES_AHEAD)
    return is_far.sum() + np.count_nonzero(np.unique(constants)), ahead[~is_far].sum()


def _bank_cycles(gpu: Gpu, kernel: Kernel, executed: Float[np.ndarray, " ops"]) -> float:
    """Banks with several ports keep up with an instruction a cycle."""
    if gpu.sm.register_bank_ports > 1:
        return 0.0
    sources, banks = kernel.ops.sources, min(gpu.sm.register_banks // SUBCORES, MOST_BANKS)
    reads = (sources < ZERO_REGISTER) & ~(reused_sources(kernel.ops) & gpu.sm.operand_reuse > 0)
    return np.bincount((sources % banks).ravel(), (reads * executed[:, None]).ravel()).max()


def _beyond(kernel: Kernel, result: KernelResult) -> Float[np.ndarray, "ops 2"]:
    """The share of each op's executions that waited for more than L1, and for DRAM."""
    stores = set(kernel.ops.pc[np.isin(kernel.ops.kind, intervals.STORING)].tolist())
    loads = [each.served for each in result.instructions if each.pc not in stores]
    from_l2, from_dram = (sum(served.get(level, 0) for served in loads) for level in ("l2", "dram"))
    # An access that joins a miss waits, on average, for as distant a level as misses do.
    merged_dram = from_dram / max(from_dram + from_l2, 1)
    shares = {}
    for each in result.instructions:
        l1, merged, l2, dram = (
            each.served.get(key, 0) for key in ("l1", "l1_merged", "l2", "dram")
        )
        total = max(l1 + merged + l2 + dram, 1)
        shares[each.pc] = (merged + l2 + dram) / total, (dram + merged * merged_dram) / total
    return np.array([shares[pc] for pc in kernel.ops.pc.tolist()])

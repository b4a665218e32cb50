"""The traffic of an edited kernel, without simulating it.

The scaler's miss curves give a rough count for the kernel before and after the edit, and the
simulated counts of before correct them.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from diffperf.diagnose.advice.flaw import Launch
from diffperf.gpu import Gpu
from diffperf.results.occupancy import Occupancy
from diffperf.results.simulation import KernelResult, Traffic
from diffperf.scaler.profiling import reuse
from diffperf.sim.occupancy import occupancy_of
from diffperf.sim.placement import Interleaving, place
from diffperf.trace.kernel import LINE_BYTES, Kernel, Kind
from diffperf.trace.steps import request_ops

_OWN_CAPACITY = reuse.CAPACITY_POINTS // 2


class Counts(NamedTuple):
    """In sectors, as the curves have them with cold caches."""

    loaded: float  # through L1
    stored: float
    bypassing: float
    fetched: float  # of those loaded, from L2
    dram_reads: float
    dram_writes: float
    line_sectors: float  # of a request: those share a DRAM row
    busiest_slice_share: float


def counts_of(kernel: Kernel, gpu: Gpu) -> Counts:
    occupancy, requests = occupancy_of(kernel, gpu), kernel.requests
    kind = kernel.ops.kind[request_ops(kernel)]
    stores = requests.written_words != 0
    bypasses = np.isin(kind, (Kind.ATOMIC, Kind.UNCACHED_LOAD))
    loads = ~stores & ~bypasses
    loaded, stored, bypassing = (
        kernel.instruction_weight * requests.packets[each].sum(dtype=np.float64)
        for each in (loads, stores, bypasses)
    )
    l1 = reuse.l1_curves(
        kernel, gpu.sm.count, occupancy.blocks_per_sm, occupancy.l1_lines, gpu.l1.sets
    )
    missed = l1[reuse.OWN_SMS, reuse.OWN_RESIDENT, _OWN_CAPACITY]
    slices = gpu.dram.channels * gpu.l2.slices_per_channel
    l2_lines = slices * gpu.l2.slice_kib * 1024 / LINE_BYTES
    l2 = reuse.l2_curves([kernel], [occupancy.blocks_per_sm * gpu.sm.count], l2_lines)
    l2_slice = place(kernel.lines, Interleaving.of(gpu))[requests.line, 0]
    packets = np.bincount(l2_slice, requests.packets * np.where(loads, missed, 1), slices)
    *reads, dram_writes = kernel.instruction_weight * l2[0, reuse.OWN_CROWD, :, _OWN_CAPACITY]
    dram_reads = sum(reads)
    return Counts(
        loaded=loaded,
        stored=stored,
        bypassing=bypassing,
        fetched=loaded * missed,
        dram_reads=dram_reads,
        dram_writes=dram_writes,
        line_sectors=np.bitwise_count(requests.sectors).sum() / max(len(requests.line), 1),
        busiest_slice_share=packets.max() / max(packets.sum(), 1),
    )


def estimated_result(launch: Launch, before: Counts, fixed: Kernel) -> KernelResult:
    """The launch's result, with the traffic and the occupancy that `fixed` should have."""
    result, occupancy = launch.result, occupancy_of(fixed, launch.gpu)
    if fixed.requests is launch.kernel.requests and _same_caches(occupancy, result.occupancy):
        return result
    after, seen = counts_of(fixed, launch.gpu), result.traffic

    def moved(simulated: float, was: float, now: float, kept: float) -> float:
        """Fewer than the curves say are hits on what was cached, and more are thrashing."""
        return now * simulated / was if simulated < was else now + (simulated - was) * kept

    loads, stores = _ratio(after.loaded, before.loaded), _ratio(after.stored, before.stored)
    was_fetched = max(seen.l2_accesses - before.stored - before.bypassing, 0)
    fetched = min(moved(was_fetched, before.fetched, after.fetched, loads), after.loaded)
    reads = moved(seen.dram_reads, before.dram_reads, after.dram_reads, loads)
    writes = moved(seen.dram_writes, before.dram_writes, after.dram_writes, stores)
    rows = _ratio(reads + writes, seen.dram_reads + seen.dram_writes)
    rows *= _ratio(before.line_sectors, after.line_sectors)
    traffic = Traffic(
        l1_accesses=round(after.loaded + after.stored),
        l1_misses=round(fetched + after.stored),
        l2_accesses=round(fetched + after.stored + after.bypassing),
        l2_misses=round(reads),
        dram_reads=round(reads),
        dram_writes=round(writes),
        dram_activations=round(seen.dram_activations * rows),
    )
    missing = fetched / max(after.loaded, 1)
    deep = missing * min(reads / max(fetched, 1), 1)
    served = {"l1": 1 - missing, "l2": missing - deep, "dram": deep}
    ops, old_ops = fixed.ops, launch.kernel.ops
    mended = set(old_ops.pc[ops.requests[: len(old_ops.pc)] != old_ops.requests].tolist())
    instructions = tuple(
        replace(each, served={level: round(each.executed * part) for level, part in served.items()})
        if each.pc in mended
        else each
        for each in result.instructions
    )
    slices = _ratio(after.busiest_slice_share, before.busiest_slice_share)
    return replace(
        result,
        traffic=traffic,
        occupancy=occupancy,
        busiest_slice_share=min(result.busiest_slice_share * slices, 1),
        slice_blocked_cycles=result.slice_blocked_cycles * _ratio(fetched, was_fetched),
        instructions=instructions,
    )


def _same_caches(first: Occupancy, second: Occupancy) -> bool:
    return (first.limits, first.l1_kib) == (second.limits, second.l1_kib)


def _ratio(now: float, was: float) -> float:
    return now / was if was else 1.0

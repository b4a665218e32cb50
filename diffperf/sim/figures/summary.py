"""Turn the loop's raw sums into stacks, a tree and a table of instructions."""

from collections.abc import Iterable
from dataclasses import fields
from typing import Any

import numpy as np

from diffperf.engine.accounts.detail import DRAIN, RESULT, SYNC, WAITS, Detail
from diffperf.engine.component import STALL_PARTS
from diffperf.engine.shape import SUBCORES
from diffperf.engine.sm.pipeline import Blocker
from diffperf.engine.sm.warps import Level
from diffperf.engine.state import STALLS
from diffperf.gpu import Gpu
from diffperf.gpu.area import area_mm2
from diffperf.gpu.energy import energy_joules
from diffperf.results.limit import bound_by
from diffperf.results.simulation import Gsi, Instruction, KernelResult, Traffic
from diffperf.results.source_lines import by_source_line
from diffperf.results.stack import Stack, split_structural
from diffperf.results.tree import Node
from diffperf.sim.costs import units_of
from diffperf.sim.figures.events import events_of, executions, launch_executions
from diffperf.sim.figures.stretches import over_time
from diffperf.sim.figures.utilisation import rates_of, utilisation_of
from diffperf.sim.occupancy import Needs, needs_of
from diffperf.sim.sums import KernelRun, Totals
from diffperf.support.array_types import Float, Int
from diffperf.trace.kernel import BULK, Kernel, Kind, Unit

_UNITS = [unit.name.lower() for unit in Unit]
_BLOCKERS = [blocker.name.lower() for blocker in Blocker]
_MEMORY_WAITS = [*(level.name.lower() for level in Level), "drain"]
_SYNC_KINDS = {"atomics": Kind.ATOMIC, "fences": Kind.FENCE, "barriers": Kind.BARRIER}


def launch_cycles(kernel: Kernel, gpu: Gpu) -> Any:
    return _delay_cycles(needs_of(kernel), gpu)


def _delay_cycles(needs: Needs, gpu: Gpu) -> Any:
    return gpu.launch.kernel_cycles + gpu.launch.per_block_cycles * needs.grid_blocks


def cycles_and_stack(needs: Needs, gpu: Gpu, totals: Totals) -> tuple[Any, Stack]:
    """GCStack: a cycle without an issue is shared equally among the scheduler's warp slots.

    It is plain arithmetic, so that it also takes tracers, and arrays of kernels.
    """
    parts: dict[str, Any] = {}
    for stall in STALLS:
        share = totals[stall.name] / (gpu.sm.count * gpu.sm.warps)
        parts[stall.part] = parts.get(stall.part, 0.0) + share
    blocked = totals["blocked_memory_cycles"], totals["blocked_compute_cycles"]
    parts["mem_struct"], parts["com_struct"] = split_structural(parts.pop("struct"), *blocked)
    cycles = totals["cycles"] + _delay_cycles(needs, gpu)
    return cycles, Stack.filling(
        cycles, base=needs.instructions / (gpu.sm.count * SUBCORES), **parts
    )


def stack_of(kernel: Kernel, gpu: Gpu, run: KernelRun) -> Stack:
    return cycles_and_stack(needs_of(kernel), gpu, run.totals)[1]


def idle_parts(kernel: Kernel, gpu: Gpu, run: KernelRun, stack: Stack) -> dict[str, float]:
    vacant = run.counts["vacant_subcore_cycles"], run.counts["vacant_sm_cycles"]
    subcores, sms = (float(each.sum()) / gpu.sm.count for each in vacant)
    idle_sms = min(sms + launch_cycles(kernel, gpu), stack.idle)
    idle_subcores = min(max(subcores / SUBCORES - sms, 0.0), stack.idle - idle_sms)
    return {
        "empty_slots": stack.idle - idle_sms - idle_subcores,
        "idle_subcores": idle_subcores,
        "idle_sms": idle_sms,
    }


def sectors_of(run: KernelRun) -> tuple[float, float]:
    """Those that L2 and DRAM served."""
    l2, reads, writes = (run.counts[x].sum() for x in ("l2_accesses", "dram_reads", "dram_writes"))
    return float(l2), float(reads + writes)


def kernel_result(
    kernel: Kernel, gpu: Gpu, run: KernelRun, doubts: tuple[str, ...] = ()
) -> KernelResult:
    detail, counts = run.detail, run.counts
    assert detail is not None and run.stretches is not None, "the run must be a detailed one"
    cycles, stack = cycles_and_stack(needs_of(kernel), gpu, run.totals)
    idle, executed = idle_parts(kernel, gpu, run, stack), executions(kernel)
    awaited = np.asarray(detail.awaited).reshape(-1, WAITS)
    served = np.asarray(detail.served).reshape(-1, len(Level))
    counters = {name: float(lanes.sum()) for name, lanes in counts.items()}
    accesses = max(counters["l2_accesses"], 1)
    instructions = _instructions(kernel, stack, executed, served, detail.waiting, awaited)
    time_us, events = cycles / gpu.clock.core_mhz, events_of(kernel, *sectors_of(run))
    in_launch = launch_executions(kernel)
    utilisation = utilisation_of(kernel, in_launch, gpu, counters, cycles)
    return KernelResult(
        name=kernel.name,
        cycles=cycles,
        time_us=time_us,
        energy_joules=float(energy_joules(gpu, events, time_us, area_mm2(gpu))),
        warp_instructions=kernel.grid_instructions,
        stack=stack,
        idle=idle,
        gsi=_gsi(gpu, stack, detail),
        tree=_tree(kernel, gpu, run, stack, executed, awaited),
        traffic=Traffic(**{each.name: round(counters[each.name]) for each in fields(Traffic)}),
        grid=kernel.grid,
        block=kernel.block,
        sampled_blocks=len(kernel.warp_length) if kernel.is_extrapolated else None,
        sample_error=kernel.sample_error,
        sample_doubts=doubts,
        occupancy=run.occupancy,
        busiest_slice_share=float(counts["l2_accesses"].max() / accesses),
        slice_blocked_cycles=float(counts["l2_blocked_cycles"].mean()),
        far_l2_share=counters["l2_far_accesses"] / accesses,
        counters=counters,
        rates=rates_of(kernel, in_launch, counters, time_us),
        utilisation=utilisation,
        bound_by=bound_by(utilisation, launch_cycles(kernel, gpu) / cycles),
        over_time=over_time(run.stretches, stack, launch_cycles(kernel, gpu)),
        instructions=instructions,
        lines=by_source_line(instructions),
        source=kernel.source,
    )


def _named(names: Iterable[str], values: Any) -> dict[str, float]:
    return dict(zip(names, map(float, values), strict=True))


def _gsi(gpu: Gpu, stack: Stack, detail: Detail) -> Gsi:
    def average(cycles: Any) -> Float[np.ndarray, " causes"]:
        return cycles.sum(axis=(-2, -1)) / (gpu.sm.count * SUBCORES)

    mem_data = _named(_MEMORY_WAITS, average(detail.gsi_mem_data))
    mem_struct = _named(_BLOCKERS, average(detail.gsi_mem_struct))
    busy = {name: float(average(cycles)) for name, cycles in detail.gsi_others.items()}
    busy |= {"mem_data": sum(mem_data.values()), "mem_struct": sum(mem_struct.values())}
    return Gsi(Stack.filling(stack.cycles, base=stack.base, **busy), mem_data, mem_struct)


def _tree(
    kernel: Kernel,
    gpu: Gpu,
    run: KernelRun,
    stack: Stack,
    executed: Int[np.ndarray, " ops"],
    awaited: Float[np.ndarray, "ops waits"],
) -> Node:
    def by_unit(cycles: np.ndarray) -> dict[str, float]:
        return _named(_UNITS, np.bincount(units_of(kernel.ops, gpu), cycles, len(Unit)))

    def part(name: str, weights: dict[str, float]) -> Node:
        """A stall with a name of its own is a leaf, beside the causes that share the rest."""
        own = [each.name for each in STALLS if each.part == name != each.name]
        leaves = [Node(each, run.totals[each] / (gpu.sm.count * gpu.sm.warps)) for each in own]
        rest = max(getattr(stack, name) - sum(leaf.cycles for leaf in leaves), 0.0)
        causes = Node.split(name, rest, weights).children if weights else ()
        return Node(name, getattr(stack, name), (*causes, *leaves))

    assert run.detail is not None
    kind, loads = kernel.ops.kind, awaited[:, : DRAIN + 1]
    results = by_unit(awaited[:, RESULT] * (kind != Kind.GROUP_PRODUCT))
    results["wgmma"] = float(awaited[kind == Kind.GROUP_PRODUCT, RESULT].sum())
    results["shared_memory"] = results.pop("ldst")
    blocked = run.detail.blocked.sum(axis=(1, 2))
    units = _named(_UNITS[: Unit.LDST], blocked[: Unit.LDST]) | {"collectors": 0.0}
    levels = _named(["bulk_stores"], [loads[kind == Kind.BULK_STORE].sum()])
    levels |= _named(_MEMORY_WAITS, loads[~np.isin(kind, BULK)].sum(axis=0))
    holds = {name: awaited[kind == own, SYNC].sum() for name, own in _SYNC_KINDS.items()}
    stalled = Node.parent(
        "stalled",
        part("mem_data", levels),
        part("mem_struct", _named(_BLOCKERS, blocked[Unit.LDST :])),
        part("com_data", results),
        part("com_struct", units),
        part("sync", _named(holds, holds.values())),
        part("control", {}),
    )
    idle, launch = idle_parts(kernel, gpu, run, stack), launch_cycles(kernel, gpu)
    parts = idle | {"idle_sms": max(idle["idle_sms"] - launch, 0.0), "launch": launch}
    return Node.parent(
        "cycles",
        Node.split("base", stack.base, by_unit(executed)),
        stalled,
        Node.split("idle", stack.idle, parts),
    )


def _instructions(
    kernel: Kernel,
    stack: Stack,
    executed: Int[np.ndarray, " ops"],
    served: Float[np.ndarray, "ops levels"],
    waiting: dict[str, Float[Any, " ops"]],
    awaited: Float[np.ndarray, "ops waits"],
) -> tuple[Instruction, ...]:
    """Merge the ops of each static instruction, and scale their counts to the stack's cycles."""
    ops = kernel.ops
    opcode = np.unique(ops.opcode, return_inverse=True)[1].astype(np.uint64)
    _, first, static = np.unique(
        np.stack([ops.pc, opcode], axis=1), axis=0, return_index=True, return_inverse=True
    )

    def share(counts: np.ndarray, cycles: float) -> list[float]:
        merged = np.bincount(static, counts, len(first))
        return (merged * (cycles / max(merged.sum(), 1))).tolist()

    totals = vars(stack) | {"struct": stack.mem_struct + stack.com_struct}
    waits = {name: share(waiting[name], totals[name]) for name in STALL_PARTS if name in waiting}
    causes = {
        "sync": share(awaited[:, SYNC], stack.sync),
        "mem_data": share(awaited[:, : DRAIN + 1].sum(axis=1), stack.mem_data),
        "com_data": share(awaited[:, RESULT], stack.com_data),
    }
    levels = {level.name.lower(): np.bincount(static, served[:, level]) for level in Level}
    counts, issue_cycles = np.bincount(static, executed), share(executed, stack.base)
    return tuple(
        Instruction(
            pc=int(ops.pc[op]),
            opcode=str(ops.opcode[op]),
            source_line=int(ops.source_line[op]),
            executed=round(counts[row] * kernel.instruction_weight),
            served={name: int(column[row]) for name, column in levels.items() if column[row]},
            issue_cycles=issue_cycles[row],
            waiting_cycles={name: column[row] for name, column in waits.items()},
            awaited_cycles={name: column[row] for name, column in causes.items()},
        )
        for row, op in enumerate(first)
    )

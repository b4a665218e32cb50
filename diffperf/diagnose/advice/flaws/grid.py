"""Flaws of a launch's shape: too few resident warps, SMs that wait for blocks, short blocks."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from diffperf.diagnose.advice.edits.steps import first_blocks
from diffperf.diagnose.advice.flaw import Flaw, Launch, worst_place
from diffperf.engine.shape import SUBCORES
from diffperf.gpu import Gpu
from diffperf.sim.occupancy import block_limit, most_registers, most_shared_bytes, needs_of
from diffperf.trace.kernel import WARP_SIZE, ZERO_REGISTER, Kernel
from diffperf.trace.operands import operand_registers
from diffperf.trace.ragged import spans

_LOW_OCCUPANCY = 0.5
_BUSY_SHARE, _TIGHTEST = 0.1, 0.8
_LEAST_IDLE_SHARE = 0.1  # of the average SM's time
_BUSY_DISPATCHER, _MOST_MERGED = 0.6, 4
_FULL_WAVES = 0.85  # filled beyond this, they leave SMs idle for other reasons


def low_occupancy(launch: Launch) -> Iterator[Flaw]:
    """The resources that keep blocks out are cut until warp slots, or the grid, are the limit."""
    kernel, gpu, occupancy = launch.kernel, launch.gpu, launch.result.occupancy
    warps, limits = kernel.warp_length.shape[1], occupancy.limits
    queued = math.ceil(kernel.grid_blocks / gpu.sm.count)
    resident = min(queued, *(limits[name] for name in limits if name != "grid"))
    wanted = min(limits["warps"], queued)
    if resident == wanted or resident * warps > _LOW_OCCUPANCY * gpu.sm.warps:
        return
    fixed, causes, cuts = kernel, [], []
    if (slots := limits.get("barriers", limits["block_slots"])) < wanted:
        fixed = _regrouped(fixed, min(warps * math.ceil(wanted / slots), WARP_SIZE))
        causes.append(f"blocks of {math.prod(kernel.block)} threads")
        cuts.append(f"launch blocks of {fixed.block[0]} threads")
    # The other cuts are for the blocks that an SM would hold if they needed nothing of their own.
    bare = needs_of(fixed)._replace(registers=0, shared_bytes=0)
    blocks = min(int(block_limit(np, bare, gpu)), math.ceil(fixed.grid_blocks / gpu.sm.count))
    needed = _needed_registers(launch)
    while blocks > resident and most_registers(gpu, blocks * bare.warps) < needed:
        blocks -= 1
    if blocks == resident and fixed is kernel:
        return
    if fixed.shared_bytes > (most := most_shared_bytes(gpu, blocks)):
        fixed = replace(fixed, shared_bytes=most)
        causes.append(f"{kernel.shared_bytes:,} bytes of shared memory a block")
        cuts.append(f"use at most {most:,} bytes of shared memory a block")
    if fixed.registers > (most := most_registers(gpu, blocks * bare.warps)):
        fixed = replace(fixed, registers=most)
        causes.append(f"{kernel.registers} registers a thread")
        cuts.append(f"use at most {most} registers a thread, without spilling")
    if not cuts:  # the blocks' reserves alone fill shared memory
        return
    yield Flaw(
        kind="low_occupancy",
        title=f"Low occupancy: {resident * warps} of {gpu.sm.warps} warps on an SM",
        place=_slowest_place(launch),
        evidence=(
            f"With {' and '.join(causes)}, an SM holds {resident} of the {wanted} blocks that it "
            "could. Too few warps hide the waits, of which this place causes most."
        ),
        remedy=f"For more warps, {', and '.join(cuts)}.",
        certain=False,
        fixed=fixed,
    )


def _needed_registers(launch: Launch) -> float:
    """A compiler can do with somewhat fewer than the busy code names, but not with half."""
    ops, counts = launch.kernel.ops, launch.flow.totals(launch.executed)
    is_busy = counts >= _BUSY_SHARE * np.average(counts, weights=launch.executed)
    first = np.column_stack([ops.destination, ops.sources])[is_busy]
    named = spans(first.ravel(), operand_registers(ops)[is_busy].ravel())
    return _TIGHTEST * len(np.unique(named[named < ZERO_REGISTER]))


def tail_wave(launch: Launch) -> Iterator[Flaw]:
    kernel, result, sms = launch.kernel, launch.result, launch.gpu.sm.count
    blocks, warps = kernel.grid_blocks, kernel.warp_length.shape[1]
    # No grid has a warp during its launch.
    delay = launch.gpu.launch.kernel_cycles + blocks * launch.gpu.launch.per_block_cycles
    idle_share = (result.tree["idle"]["idle_sms"].cycles - delay) / (result.cycles - delay)
    room = min(count for name, count in result.occupancy.limits.items() if name != "grid")
    wave = sms * max(min(room, blocks // sms), 1)
    if idle_share < _LEAST_IDLE_SHARE or blocks / wave > _FULL_WAVES * math.ceil(blocks / wave):
        return
    if blocks > wave:
        whole = blocks - blocks % wave
        fixed, work = first_blocks(kernel, whole), blocks / whole
        title = f"Tail wave: {blocks - whole:,} blocks are left after waves of {wave:,}"
        remedy = (
            f"Spread the work over a multiple of {wave:,} blocks, with a grid-stride loop or "
            "another tile size."
        )
    else:
        # The largest size that leaves the busiest SM fewest warps, but one for each sub-core.
        parts = (size for size in range(warps - 1, SUBCORES - 1, -1) if warps % size == 0)
        sizes = [warps, *(x for x in parts if _is_one_wave(_regrouped(kernel, x), launch.gpu))]
        size = min(sizes, key=lambda size: size * math.ceil(blocks * warps / size / sms))
        if size == warps:
            return
        fixed, work = _regrouped(kernel, size), 1.0
        title = f"Partial wave: {blocks} of {sms} SMs get a block"
        remedy = f"Launch {fixed.grid_blocks:,} blocks of {fixed.block[0]} threads instead."
    yield Flaw(
        kind="tail_wave",
        title=title,
        place=_slowest_place(launch),
        evidence=(
            f"With a grid of {blocks:,}, the average SM has no warp for {idle_share:.0%} of the "
            "kernel. The busy ones spend most time on this place."
        ),
        remedy=remedy,
        certain=False,
        fixed=fixed,
        work=work,
    )


def short_blocks(launch: Launch) -> Iterator[Flaw]:
    kernel, busy = launch.kernel, launch.utilisation("launch")
    warps = kernel.warp_length.shape[1]
    times = min(launch.result.occupancy.blocks_per_sm // 2, WARP_SIZE // warps, _MOST_MERGED)
    if busy < _BUSY_DISPATCHER or times < 2:
        return
    yield Flaw(
        kind="short_blocks",
        title=f"Short blocks: starting {kernel.grid_blocks:,} of them takes {busy:.0%} of the time",
        place=_slowest_place(launch),
        evidence=(
            "One dispatcher starts all of a GPU's blocks, in turn. They spend most time on this "
            "place."
        ),
        remedy=f"Give each block {times} times the work, with more threads or a larger tile.",
        certain=False,
        fixed=_regrouped(kernel, times * warps),
    )


def _is_one_wave(kernel: Kernel, gpu: Gpu) -> bool:
    return kernel.grid_blocks <= gpu.sm.count * block_limit(np, needs_of(kernel), gpu)


def _slowest_place(launch: Launch) -> str:
    """Where a flaw of the launch shows: what takes longest to issue and to wait for."""
    ops = launch.kernel.ops
    cycles = {
        each.pc: each.issue_cycles
        + each.waiting_cycles["struct"]
        + sum(each.awaited_cycles.values())
        for each in launch.result.instructions
    }
    blame = np.array([cycles[pc] for pc in ops.pc.tolist()])
    return worst_place(ops, blame / launch.flow.totals(np.ones(len(blame))))[0]


def _regrouped(kernel: Kernel, warps: int) -> Kernel:
    """The same warps in blocks of another size, each with its part of the shared memory."""
    had = kernel.warp_length.shape[1]

    def regroup(table: np.ndarray, filler: int) -> np.ndarray:
        padded = np.pad(table.ravel(), (0, -table.size % warps), constant_values=filler)
        return padded.reshape(-1, warps)

    runs = regroup(kernel.warp_length, 0).any(axis=1)
    return replace(
        kernel,
        grid=(math.ceil(kernel.grid_blocks * had / warps), 1, 1),
        block=(warps * WARP_SIZE, 1, 1),
        shared_bytes=kernel.shared_bytes * warps // had,
        warp_start=regroup(kernel.warp_start, 0)[runs],
        warp_length=regroup(kernel.warp_length, 0)[runs],
        warp_request=regroup(kernel.warp_request, len(kernel.requests.line))[runs],
    )

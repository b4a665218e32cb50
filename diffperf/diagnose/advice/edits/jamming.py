"""Unroll and jam: one warp does the work of several warps, or of several turns of a loop.

Each instruction is repeated for the items, with registers of its own for each. The repeats get the
PCs just after its own, so that none is a jump.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from diffperf.diagnose.advice.edits.dataflow import Chosen, Dataflow, Loop
from diffperf.diagnose.advice.edits.recoding import ops_at, recoded, with_columns
from diffperf.diagnose.advice.edits.steps import ABSORBED, Arrangement, ranks, rearranged
from diffperf.isa.control import Control
from diffperf.support.array_types import Bool, Int
from diffperf.trace.costs.coalescing import MOST_PASSES
from diffperf.trace.kernel import WARP_SIZE, ZERO_REGISTER, Kernel, Ops
from diffperf.trace.operands import MOST_REGISTERS
from diffperf.trace.ragged import changes, starts_of
from diffperf.trace.steps import Steps

MOST_ITEMS = 16  # for which there are PCs between two instructions
_ALIKE = 0.8
_MIXER = 2654435761  # Knuth's multiplicative hash

# The steps that remain, and for each the distance to its like in the next item; 0 if it is alone.
_Items = tuple[Int[np.ndarray, " leaders"], Int[np.ndarray, " leaders"]]


@dataclass(frozen=True)
class Jam:
    items: int
    repeats: Int[np.ndarray, " ops"]  # from 1, for what the items have in common, up to `items`
    merged: Chosen | bool = False  # its repeats are one wide access
    summed: Chosen | bool = False  # its repeats, but the last, only add up their items
    carried: Chosen | bool = False  # its repeats all write one register


def jammed_turns(kernel: Kernel, flow: Dataflow, loop: Loop, jam: Jam) -> Kernel:
    body = loop.body(kernel.ops)
    length = len(flow.instructions(body))

    def items(steps: Steps) -> _Items:
        pc, size = kernel.ops.pc[steps.op], len(steps.op)
        first = np.flatnonzero(pc[: size - length + 1] == loop.first_pc)
        first = first[pc[first + length - 1] == loop.last_pc]
        run = np.cumsum(changes(first - length * np.arange(len(first))))  # of turns with no gap
        turn = ranks(run)
        is_grouped = turn < np.bincount(run)[run] // jam.items * jam.items
        rows = first[is_grouped, None] + np.arange(length)
        distance, stays = np.zeros(size, int), np.ones(size, bool)
        distance[rows], stays[rows] = length, (turn[is_grouped] % jam.items == 0)[:, None]
        return np.flatnonzero(stays), distance[stays]

    return _jammed(kernel, flow, jam, items, 1)


def jammed_warps(kernel: Kernel, flow: Dataflow, jam: Jam) -> Kernel:
    """Blocks keep their work and their shared memory, and have fewer warps."""
    fixed = _jammed(kernel, flow, jam, partial(_warp_items, kernel, jam.items, 1), 1)
    fixed = _with_warps(fixed, np.s_[:, :: jam.items])
    return replace(fixed, block=(fixed.warp_length.shape[1] * WARP_SIZE, 1, 1))


def jammed_blocks(kernel: Kernel, flow: Dataflow, jam: Jam) -> Kernel:
    """Blocks keep their size, and there are fewer of them."""
    items = partial(_warp_items, kernel, jam.items, kernel.warp_length.shape[1])
    fixed = _with_warps(_jammed(kernel, flow, jam, items, jam.items), np.s_[:: jam.items])
    return replace(fixed, grid=(-(-kernel.grid_blocks // jam.items), 1, 1))


def are_alike(kernel: Kernel, stride: int) -> bool:
    """Whether nearly every warp takes as long a path as the one so many further on."""
    lengths = kernel.warp_length.ravel()
    return len(lengths) > stride and np.mean(lengths[stride:] == lengths[:-stride]) >= _ALIKE


def _with_warps(kernel: Kernel, index: slice | tuple[slice, slice]) -> Kernel:
    tables = kernel.warp_start, kernel.warp_length, kernel.warp_request
    start, length, request = (np.ascontiguousarray(each[index]) for each in tables)
    return replace(kernel, warp_start=start, warp_length=length, warp_request=request)


def _warp_items(kernel: Kernel, items: int, stride: int, steps: Steps) -> _Items:
    """A warp's like is `stride` warps on. One that took another path has no like steps."""
    leaders = np.flatnonzero(steps.warp // stride % items == 0)
    starts = np.append(0, np.cumsum(kernel.warp_length, dtype=np.int64))
    warp = steps.warp[leaders]
    return leaders, starts[np.minimum(warp + stride, len(starts) - 1)] - starts[warp]


def _jammed(
    kernel: Kernel, flow: Dataflow, jam: Jam, items: Callable[[Steps], _Items], together: int
) -> Kernel:
    ops, size = kernel.ops, len(kernel.ops.pc)
    merged = np.broadcast_to(jam.merged, size)
    rows = np.where(merged, 1, jam.repeats) * (jam.repeats > 1)
    first_row = size + starts_of(rows)

    def arrange(steps: Steps) -> Arrangement:
        leaders, distance = items(steps)
        counts = np.where(distance > 0, jam.repeats[steps.op[leaders]], 1)
        leader, count = np.repeat(leaders, counts), np.repeat(counts, counts)
        repeat = np.arange(len(leader)) - np.repeat(starts_of(counts), counts)
        # An instruction with fewer repeats than items takes other items in each group.
        shift = steps.warp[leader] // kernel.warp_length.shape[1] * _MIXER >> 16
        item = (repeat * (jam.items // count) + shift % (jam.items // count)) * (count > 1)
        step = np.minimum(leader + item * np.repeat(distance, counts), len(steps.op) - 1)
        own, other = steps.op[leader], steps.op[step]
        is_like: Bool[np.ndarray, " kept"] = ops.pc[own] == ops.pc[other]
        is_like &= (rows[own] == rows[other]) & (merged[own] == merged[other])
        is_like &= ~merged[own] | (ops.requests[own] == ops.requests[other])
        step = np.where(is_like, step, leader)
        op = np.where(count > 1, first_row[steps.op[step]] + repeat, steps.op[step])
        return Arrangement(
            step, steps.warp[leader], np.where(merged[own] & (repeat > 0), ABSORBED, op)
        )

    return rearranged(kernel, arrange, _with_repeats(ops, flow, jam, rows), together)


def _with_repeats(ops: Ops, flow: Dataflow, jam: Jam, rows: Int[np.ndarray, " ops"]) -> Ops:
    """The ops, and after them so many rows for each."""
    size = len(rows)
    origin = np.append(np.arange(size), np.repeat(np.arange(size), rows))
    repeat, is_new = ranks(origin) - 1, np.arange(len(origin)) >= size
    new, repeats = ops_at(ops, origin), jam.repeats[origin]
    merged, summed, carried = (
        np.broadcast_to(x, size) for x in (jam.merged, jam.summed, jam.carried)
    )

    named = np.append(ops.sources, ops.destination)
    stride = (named[named < ZERO_REGISTER].max(initial=0) // MOST_REGISTERS + 2) * MOST_REGISTERS
    names = np.where(merged | summed | carried, 1, jam.repeats).clip(
        max=max(ZERO_REGISTER // stride, 1)
    )
    writers = flow.usual_writers()[origin]
    source_names = np.where(writers >= 0, names[writers], 1)

    def renamed(register: np.ndarray, name: np.ndarray) -> np.ndarray:
        return np.where(register < ZERO_REGISTER, register + stride * name, register)

    control = Control.unpack(new.control)
    is_last = merged[origin] | (repeat == repeats - 1)
    stall_cycles = np.where(is_last, np.maximum(control.stall_cycles - repeat, 1), 1)
    new = with_columns(
        new,
        is_new,
        pc=new.pc + repeat.clip(0).astype(np.uint64),
        destination=renamed(new.destination, repeat % names[origin]),
        sources=renamed(new.sources, repeat[:, None] % source_names).T,
        control=control._replace(stall_cycles=stall_cycles, stays=control.stays | ~is_last).pack(),
    )
    costs = {
        x: np.minimum(getattr(new, x) * repeats, MOST_PASSES) for x in ("passes", "phased_passes")
    }
    new = with_columns(new, is_new & merged[origin], requests=new.requests * repeats, **costs)
    return recoded(new, is_new & summed[origin] & ~is_last, "FADD")

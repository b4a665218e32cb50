"""Threads that take one small item at a time: few loads, narrow loads, or a tree for each."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from diffperf.diagnose.advice.edits.dataflow import ADDRESS, Chosen, Loop
from diffperf.diagnose.advice.edits.jamming import (
    MOST_ITEMS,
    Jam,
    are_alike,
    jammed_blocks,
    jammed_turns,
    jammed_warps,
)
from diffperf.diagnose.advice.flaw import (
    Flaw,
    Launch,
    has_direction,
    is_local,
    widths_bytes,
    worst_place,
)
from diffperf.engine.shape import SUBCORES
from diffperf.isa import Direction
from diffperf.sim.figures.events import is_general
from diffperf.sim.occupancy import most_shared_bytes
from diffperf.trace.kernel import WARP_SIZE, WORD_BYTES, Kernel, Kind, Unit
from diffperf.trace.steps import accesses_of

_ITEMS = 4
_VECTOR_BYTES = 16
_FEW_LOADS = 4  # in flight, or before a tree
_SATURATED = 0.9  # of DRAM's peak, for which none of these moves fewer bytes
_LEAST_WAITING = 0.15  # of the warps' time
_LEAST_TREE_SHARE = 0.3  # of the instructions
_LEAST_NARROWING = 16  # of a reduction: words loaded for each one stored
_MOST_TOUCHES = 2.5  # of a line that is streamed


class _Scope(NamedTuple):
    """The code that handles one item: a turn of a loop, or else all of a thread's."""

    body: Chosen
    loop: Loop | None


def own_work(launch: Launch) -> Chosen:
    """What each item needs for itself. The rest is indexing and control."""
    ops, flow = launch.kernel.ops, launch.flow
    is_access = (ops.unit == Unit.LDST) & (ops.kind != Kind.FENCE)
    computes = ~np.isin(ops.unit, (Unit.INT, Unit.UNIFORM, Unit.BRANCH, Unit.LDST))
    computes &= is_general(ops.sources).any(axis=1)  # or it only moves a constant
    stores = has_direction(ops, Direction.WRITE, Direction.ATOMIC, Direction.REDUCE)
    own = flow.after(is_access | computes) | flow.before(flow.writers(stores, ADDRESS + 1))
    return own & flow.is_onward


def small_items(launch: Launch) -> Iterator[Flaw]:
    ops = launch.kernel.ops
    loads = (ops.kind == Kind.LOAD) & ~is_local(ops)
    if not loads.any() or launch.utilisation("dram") > _SATURATED:
        return
    if trees := list(_tree_for_each(launch, loads)):
        yield from trees
    elif scope := _scope(launch, loads):
        yield from _few_loads(launch, scope, loads & scope.body)
        yield from _narrow_accesses(launch, scope, loads & scope.body)


def _scope(launch: Launch, loads: Chosen) -> _Scope | None:
    """Where most loads are, if its items do not depend on each other."""
    ops, flow = launch.kernel.ops, launch.flow
    loops = [x for x in flow.loops if launch.share(x.body(ops) & loads) > launch.share(loads) / 2]
    if not loops:
        return _Scope(np.ones(len(loads), bool), None)
    loop = min(loops, key=lambda each: each.last_pc - each.first_pc)
    body = loop.body(ops)
    loaded, compares = flow.after(loads & body, body), body & (flow.mnemonics == "ISETP")
    is_chase = (flow.after(flow.carried(body) & loaded, body) & loads).any()
    is_search = not (body & np.char.endswith(flow.mnemonics, "ISETP") & ~(compares & loaded)).any()
    is_ordered = np.isin(ops.kind[body], (Kind.BARRIER, Kind.FENCE)).any()
    return None if is_chase or is_search or is_ordered else _Scope(body, loop)


def _jammed(launch: Launch, scope: _Scope, jam: Jam, words: float) -> Kernel | None:
    """Each further item in flight holds so many words. None if the grid does not allow it."""
    kernel, flow, warps = launch.kernel, launch.flow, launch.kernel.warp_length.shape[1]
    if scope.loop:
        jam = replace(jam, carried=flow.carried(scope.body))
        fixed = jammed_turns(kernel, flow, scope.loop, jam)
    elif warps % jam.items == 0 and warps // jam.items >= 2 * SUBCORES and are_alike(kernel, 1):
        fixed = jammed_warps(kernel, flow, jam)
    elif not are_alike(kernel, warps):
        return None
    else:
        fixed = jammed_blocks(kernel, flow, jam)
        fixed = replace(fixed, shared_bytes=kernel.shared_bytes * jam.items)
        if fixed.grid_blocks < launch.gpu.sm.count or fixed.shared_bytes > most_shared_bytes(
            launch.gpu, 1
        ):
            return None
    return launch.with_registers(fixed, kernel.registers + (jam.items - 1) * words)


def _loads_in_flight(launch: Launch, scope: _Scope, loads: Chosen) -> float:
    """Between two waits of a warp, on average."""
    writers, pending, waits = launch.flow.usual_writers(), set[int](), 0
    for op in launch.flow.instructions(scope.body).tolist():
        if not pending.isdisjoint(writers[op].tolist()):
            pending, waits = set(), waits + 1
        if loads[op]:
            pending.add(op)
    return len(launch.flow.instructions(loads)) / max(waits, 1)


def _few_loads(launch: Launch, scope: _Scope, loads: Chosen) -> Iterator[Flaw]:
    result, executed = launch.result, launch.executed
    waiting = result.stack.mem_data / (result.cycles - result.stack.idle)
    count = _loads_in_flight(launch, scope, loads)
    size_bytes = count * np.average(widths_bytes(launch.kernel)[loads], weights=executed[loads])
    if count >= _FEW_LOADS or waiting < _LEAST_WAITING:
        return
    jam = Jam(_ITEMS, np.where(own_work(launch) & scope.body, _ITEMS, 1))
    if not (fixed := _jammed(launch, scope, jam, size_bytes / WORD_BYTES)):
        return
    place, others = worst_place(launch.kernel.ops, executed * loads)
    yield Flaw(
        kind="few_loads",
        title=f"Few loads in flight: {count:.2g} a thread, of {size_bytes:.0f} bytes in all",
        place=place,
        evidence=(
            f"Warps wait for memory in {waiting:.0%} of their time, while DRAM is "
            f"{launch.utilisation('dram'):.0%} busy.{others}"
        ),
        remedy=(
            f"Unroll the loop {_ITEMS} times, and load for all those turns before using any. "
            "Loads pass stores only if the pointers are __restrict__."
            if scope.loop
            else f"Give a thread {_ITEMS} times as many elements, and load them all before using "
            f"any. That makes {fixed.grid_blocks:,} blocks of {math.prod(fixed.block)} threads."
        ),
        certain=False,
        fixed=fixed,
    )


def _narrow_accesses(launch: Launch, scope: _Scope, loads: Chosen) -> Iterator[Flaw]:
    kernel, ops, flow, executed = launch.kernel, launch.kernel.ops, launch.flow, launch.executed
    width, access = widths_bytes(kernel), accesses_of(kernel)
    op, line = np.repeat(access, ops.requests[access]), kernel.requests.line
    touched = np.bitwise_count(kernel.requests.sectors)
    sectors, touches = (
        flow.totals(np.bincount(op, x, len(ops.pc))) / flow.totals(executed)
        for x in (touched, np.bincount(line, touched)[line] * touched / WORD_BYTES)
    )
    narrow = (loads | scope.body & (ops.kind == Kind.STORE)) & (width < _VECTOR_BYTES)
    narrow &= (abs(sectors - width - 0.5) < 1) & (touches < _MOST_TOUCHES * sectors)
    narrow &= (ops.lanes > 0.9 * WARP_SIZE) & ~flow.readers(flow.after(loads), ADDRESS)
    # A tile in shared memory fixes which elements a thread takes.
    is_staged = (flow.readers(loads) & scope.body & (ops.kind == Kind.SHARED)).any()
    is_scattered = (ops.kind == Kind.STORE) & scope.body & (sectors > 2 * width)
    if is_staged or is_scattered.any() or launch.share(narrow & loads) <= launch.share(loads) / 2:
        return
    size_bytes = int(width[narrow].max())
    items = min(_VECTOR_BYTES // size_bytes, _ITEMS)
    words = _loads_in_flight(launch, scope, loads) * size_bytes / WORD_BYTES
    jam = Jam(items, np.where(own_work(launch) & scope.body, items, 1), merged=narrow)
    if not (fixed := _jammed(launch, scope, jam, words)):
        return
    place, others = worst_place(ops, executed * narrow)
    yield Flaw(
        kind="scalar_access",
        title=f"Scalar accesses: {size_bytes} bytes a lane where a vector has {items * size_bytes}",
        place=place,
        evidence=(
            f"They are coalesced, and {launch.share(narrow):.0%} of the instructions. Vectors "
            f"need fewer, and keep more bytes in flight.{others}"
        ),
        remedy=(
            f"Give a thread {items} neighbouring elements at a time, and move them as one vector, "
            "such as float4. The arrays must be aligned to its size."
        ),
        certain=False,
        fixed=fixed,
    )


def _tree_for_each(launch: Launch, loads: Chosen) -> Iterator[Flaw]:
    """A reduction whose threads start on the tree with next to nothing added up."""
    kernel, ops, flow, executed = launch.kernel, launch.kernel.ops, launch.flow, launch.executed
    exchanges = (ops.kind == Kind.SHARED) | np.isin(flow.mnemonics, ("SHFL", "REDUX"))
    if not (exchanges & flow.after(loads)).any():
        return
    tree = ops.pc >= ops.pc[exchanges & flow.after(loads)].min()
    lanes = executed * ops.active_share * ops.lanes
    stores = np.isin(ops.kind, (Kind.STORE, Kind.ATOMIC))
    each = lanes[loads].sum() / (math.prod(kernel.block) * len(kernel.warp_length))
    # A grid that is left with a block or two for each SM would hide no waits.
    room = kernel.grid_blocks / (
        launch.gpu.sm.count * min(launch.result.occupancy.blocks_per_sm, 2)
    )
    items = min(
        2 ** math.floor(math.log2(room)), MOST_ITEMS // 2 ** math.floor(math.log2(max(each, 1)))
    )
    is_reduction = 0 < _LEAST_NARROWING * lanes[stores].sum() <= lanes[loads].sum()
    is_reduction &= not (loads & tree).any() and launch.share(tree) > _LEAST_TREE_SHARE
    if not is_reduction or each > _FEW_LOADS or items < 2:
        return
    own = own_work(launch) & ~tree
    first = tree & flow.readers(own & flow.after(loads)) & (ops.requests == 0)
    first &= ops.pc == ops.pc[first].min(initial=ops.pc.max())
    fixed = jammed_blocks(kernel, flow, Jam(items, np.where(own | first, items, 1), summed=first))
    yield Flaw(
        kind="tree_for_each",
        title=f"A reduction's tree is {launch.share(tree):.0%} of the instructions",
        place=worst_place(ops, executed * loads)[0],
        evidence=f"A thread loads {each:.2g} of the values before the block combines them.",
        remedy=(
            f"Let each thread add up {items * each:.0f} values before the tree, in a grid "
            f"{items} times smaller. That suits a sum of the whole array, not one for each block."
        ),
        certain=False,
        fixed=launch.with_registers(fixed, kernel.registers + (items - 1) * each),
    )

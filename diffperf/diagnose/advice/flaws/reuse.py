"""Values that are loaded again and again: from L1 or L2, or from shared memory."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from diffperf.diagnose.advice.edits.dataflow import ADDRESS, Chosen
from diffperf.diagnose.advice.edits.jamming import Jam, are_alike, jammed_blocks
from diffperf.diagnose.advice.edits.recoding import recoded, substituted, with_columns
from diffperf.diagnose.advice.edits.steps import ranks, without
from diffperf.diagnose.advice.flaw import (
    Flaw,
    Launch,
    has_direction,
    is_local,
    widths_bytes,
    worst_place,
)
from diffperf.diagnose.advice.flaws.items import own_work
from diffperf.isa import Direction
from diffperf.sim.figures.events import is_general
from diffperf.sim.occupancy import most_shared_bytes
from diffperf.support.array_types import Float, Int, UInt8
from diffperf.trace.kernel import WARP_SIZE, WORD_BYTES, Kernel, Kind, Unit
from diffperf.trace.steps import request_ops, request_warps

_LEAST_BUSY = 0.3  # of the resource that would be relieved
_LEAST_RELOADS = 6  # a stencil's few are served as well by L1
_VECTOR_WORDS, _VECTOR_PASSES = 4, 2
_PRODUCTS = ("FFMA", "DFMA", "HFMA2", "IMAD", "IDP")
# For each product, the words loaded above which a thread has one output, and room for more.
_UNTILED_WORDS, _TILED_WORDS = 1.5, 0.4
_LEAST_READS = 4  # of shared memory, for each write


def reloads(launch: Launch) -> Iterator[Flaw]:
    """A block loads each line once. Its other loads of it come from shared memory."""
    kernel, ops = launch.kernel, launch.kernel.ops
    if max(launch.utilisation("l1"), launch.utilisation("l2")) < _LEAST_BUSY:
        return
    op = request_ops(kernel)
    warp = request_warps(kernel)
    line, sectors, needed = _first_loads(launch, op, warp // kernel.warp_length.shape[1])
    loaded = np.bitwise_count(kernel.requests.sectors)
    total = launch.flow.totals(np.bincount(op, loaded, len(ops.pc)))
    executed = launch.flow.totals(launch.executed)
    staged = (ops.kind == Kind.LOAD) & ~is_local(ops) & (total > _LEAST_RELOADS * needed)
    staged &= total <= 2 * executed * widths_bytes(kernel)  # a scattered one needs a new layout
    if not staged.any():
        return
    # All lanes walk along one row, or two.
    broadcasts = staged & (total <= 2 * executed) & (widths_bytes(kernel) <= WORD_BYTES)
    broadcasts &= total >= _VECTOR_WORDS * _first_loads(launch, op, warp)[2]
    gone = _saved_by_staging(launch, staged, broadcasts)
    # A line's loads take turns to be the one that stays, as a block's warps share a tile's.
    rows = np.flatnonzero((staged & ~gone)[op])
    stays = ~staged[op]
    stays[rows] = ranks(line[rows]) == line[rows] % np.bincount(line[rows])[line[rows]]
    whole = np.where(staged[op], sectors[line], kernel.requests.sectors)
    packets = np.where(staged[op], np.bitwise_count(whole), kernel.requests.packets)
    passes = np.where(broadcasts, _VECTOR_PASSES, widths_bytes(kernel) // WORD_BYTES).clip(1)
    # One that stays also stores its line in the tile, and loads it from there.
    held = 2 * np.maximum(passes, WARP_SIZE // launch.gpu.sm.ldst_lanes)
    filling = with_columns(
        ops, staged, passes=ops.passes + held, phased_passes=ops.phased_passes + held
    )
    requests = replace(kernel.requests, sectors=whole, packets=packets)
    widened = replace(kernel, ops=filling, requests=requests)
    fixed = substituted(widened, recoded(ops, staged, "LDS", passes), stays)
    place, others = worst_place(ops, launch.executed * staged)
    once = launch.flow.instructions(staged)
    times = total[once].sum() / needed[once].sum()
    yield Flaw(
        kind="reloads",
        title=f"Repeated loads: a block loads each sector {times:,.0f} times",
        place=place,
        evidence=(
            f"These loads are {launch.share(staged):.0%} of the instructions. L1 is "
            f"{launch.utilisation('l1'):.0%} busy, and L2 {launch.utilisation('l2'):.0%}.{others}"
        ),
        remedy="Stage them in shared memory, a tile at a time, which the block loads once.",
        certain=False,
        fixed=without(fixed, lambda steps: gone[steps.op % len(gone)]),
    )


def _first_loads(
    launch: Launch, op: Int[np.ndarray, " requests"], owner: Int[np.ndarray, " requests"]
) -> tuple[Int[np.ndarray, " requests"], UInt8[np.ndarray, " lines"], Float[np.ndarray, " ops"]]:
    """Each owner's lines and their sectors, and what each op would load if an owner did so once."""
    kernel, requests = launch.kernel, launch.kernel.requests
    line = np.unique(owner * len(kernel.lines) + requests.line, return_inverse=True)[1]
    sectors, loaded = (
        np.zeros(line.max(initial=0) + 1, np.uint8),
        np.bitwise_count(requests.sectors),
    )
    np.bitwise_or.at(sectors, line, requests.sectors)
    needed = loaded * (np.bitwise_count(sectors) / np.bincount(line, loaded))[line]
    return line, sectors, launch.flow.totals(np.bincount(op, needed, len(kernel.ops.pc)))


def _saved_by_staging(launch: Launch, staged: Chosen, broadcasts: Chosen) -> Chosen:
    """A tile has constant offsets, and a row that all lanes read comes as vectors."""
    ops, flow = launch.kernel.ops, launch.flow
    is_integer = (ops.unit == Unit.INT) & is_general(ops.destination)
    is_in_loop = flow.totals(launch.executed) > flow.totals(launch.executed)[staged].max() / 2
    addressing = flow.before(flow.writers(staged, ADDRESS) & is_integer, is_integer)
    addressing &= ~flow.before(flow.writers(~addressing & ~staged & is_in_loop), is_integer)
    folded = flow.instructions(broadcasts)
    folded = folded[np.arange(len(folded)) % _VECTOR_WORDS > 0]
    return addressing & is_in_loop | np.isin(ops.pc, ops.pc[folded])


def register_tiles(launch: Launch) -> Iterator[Flaw]:
    """A thread gets a square of outputs, or a row if one factor is already in its registers."""
    kernel, ops, executed = launch.kernel, launch.kernel.ops, launch.executed
    if launch.utilisation("shared") < _LEAST_BUSY:
        return
    flow, is_shared = launch.flow, ops.kind == Kind.SHARED
    loads = is_shared & (flow.mnemonics == "LDS")
    is_product = np.isin(flow.mnemonics, _PRODUCTS) & ~flow.writers(ops.unit == Unit.LDST, ADDRESS)
    left, right = (flow.readers(loads, place) & is_product for place in (0, 1))
    factors, words = (
        loads & flow.writers(left | right),
        executed * widths_bytes(kernel) / WORD_BYTES,
    )
    written = words[is_shared & has_direction(ops, Direction.WRITE)].sum()
    if words[factors].sum() <= max(words[loads].sum() / 2, _LEAST_READS * written):
        return
    each = words[factors].sum() / executed[left | right].sum()
    is_square = launch.share(left & right) > launch.share(left ^ right)
    side = 4 if each > _UNTILED_WORDS or not is_square else 2
    while side > 1 and kernel.grid_blocks < launch.gpu.sm.count * side ** (1 + is_square):
        side //= 2
    if each < _TILED_WORDS or side == 1 or not are_alike(kernel, kernel.warp_length.shape[1]):
        return
    items, own = side ** (1 + is_square), own_work(launch)
    if is_square:
        repeats = np.where(flow.after(left | right), items, np.where(own, side, 1))
    else:  # a row's windows overlap, but not wholly
        repeats = np.where(factors, max(side // 2, 1), np.where(own, side, 1))
    place, others = worst_place(ops, executed * factors)
    yield Flaw(
        kind="register_tiles",
        title=f"Shared-memory traffic: {each:.2g} words are loaded for each multiply-add",
        place=place,
        evidence=(
            f"Shared memory is {launch.utilisation('shared'):.0%} busy, and these loads are "
            f"{launch.share(factors):.0%} of the instructions.{others}"
        ),
        remedy=(
            f"Give a thread {f'{side} x {side}' if is_square else side} times as many outputs, and "
            "keep their sums and each loaded value in registers."
        ),
        certain=False,
        fixed=_with_room(
            launch, jammed_blocks(kernel, flow, Jam(items, repeats)), side, items * (2 / each) ** 2
        ),
    )


def _with_room(launch: Launch, tiled: Kernel, side: int, outputs: float) -> Kernel:
    """A tile that would not fit is as much less deep."""
    shared_bytes = min(side * tiled.shared_bytes, most_shared_bytes(launch.gpu, 2))
    tiled = replace(tiled, shared_bytes=max(shared_bytes, tiled.shared_bytes))
    return launch.with_registers(tiled, tiled.registers + outputs + 4 * side)

"""The two prefixes of a grid that are simulated in place of its sample.

They end in the same partial wave as the grid, so they differ by whole waves in the steady state.
A sample that is too short for that is repeated.
"""

from collections.abc import Iterable
from dataclasses import replace
from types import ModuleType
from typing import Any

import numpy as np

from diffperf.gpu import Gpu
from diffperf.sim.occupancy import Needs, block_limit
from diffperf.support.array_types import Int64, UInt64
from diffperf.support.errors import InputError
from diffperf.trace.kernel import FIRST_LOCAL_LINE, Kernel, Requests, Residency, Trace

ENOUGH_WAVES = 3  # a sample of so many is never repeated
_MOST_REPEATED_REQUESTS = 100_000_000  # some 4 GiB


def wave_blocks(xp: ModuleType, needs: Needs, gpu: Gpu) -> Any:
    return needs.usable_sms(gpu) * xp.maximum(block_limit(xp, needs, gpu), 1)


def prefix_blocks(xp: ModuleType, needs: Needs, gpu: Gpu) -> tuple[Any, Any]:
    """Of the short prefix and the long one. Both are the grid if that is whole, or short."""
    wave = wave_blocks(xp, needs, gpu)
    rest = needs.grid_blocks % wave
    waves = xp.maximum((needs.blocks - rest) // wave, ENOUGH_WAVES - 1)
    long = xp.minimum(rest + wave * waves, needs.grid_blocks)
    return xp.where(long < needs.grid_blocks, rest + wave * (waves // 2), long), long


def with_blocks(trace: Trace, lengths: Iterable[int]) -> Trace:
    """Each kernel cut to its length, or repeated up to it."""
    remaining = iter(lengths)
    commands = (prefix(c, next(remaining)) if isinstance(c, Kernel) else c for c in trace.commands)
    return replace(trace, commands=tuple(commands))


def prefix(kernel: Kernel, blocks: int) -> Kernel:
    if blocks > len(kernel.warp_length):
        kernel = _repeated(kernel, -(-blocks // len(kernel.warp_length)))
    return replace(
        kernel,
        warp_start=kernel.warp_start[:blocks],
        warp_length=kernel.warp_length[:blocks],
        warp_request=kernel.warp_request[:blocks],
    )


def block_rows(kernel: Kernel) -> Int64[np.ndarray, " blocks+1"]:
    """Where each block's requests start, and where the last one's end."""
    return np.append(kernel.warp_request[:, 0], len(kernel.requests.line))


def _repeated(kernel: Kernel, times: int) -> Kernel:
    rows, turn = len(kernel.requests.line), np.arange(times)[:, None]
    if rows * times > _MOST_REPEATED_REQUESTS:
        raise InputError(
            f"kernel {kernel.name}: its {len(kernel.warp_length):,} traced blocks do not fill this"
            f" GPU, and repeating them takes over {_MOST_REPEATED_REQUESTS:,} memory requests."
            " Trace more blocks, with shorter loops."
        )
    moved = kernel.lines + turn.astype(np.uint64) * _strides(kernel)
    lines, line = np.unique(moved.ravel(), return_inverse=True)
    columns = {name: np.tile(column, times) for name, column in vars(kernel.requests).items()}
    columns["line"] = line.astype(np.int32).reshape(moved.shape)[:, kernel.requests.line].ravel()
    first_rows = (kernel.warp_request.ravel() + turn * rows).astype(np.int32)
    return replace(
        kernel,
        warp_start=np.tile(kernel.warp_start, (times, 1)),
        warp_length=np.tile(kernel.warp_length, (times, 1)),
        warp_request=first_rows.reshape(-1, kernel.warp_length.shape[1]),
        requests=Requests(**columns),
        lines=lines,
        l2=kernel.l2 and _repeated_residency(kernel.l2, moved),
    )


def _repeated_residency(l2: Residency, moved: UInt64[np.ndarray, "times lines"]) -> Residency:
    """Each repetition finds its lines in L2 as the first found its own."""
    _, used, held = np.intersect1d(moved[0], l2.lines, assume_unique=True, return_indices=True)
    lines, first = np.unique(np.append(l2.lines, moved[1:, used]), return_index=True)
    source = np.append(np.arange(len(l2.lines)), np.tile(held, len(moved) - 1))[first]
    return replace(l2, lines=lines, ranks=l2.ranks[source], sectors=l2.sectors[source])


def _strides(kernel: Kernel) -> UInt64[np.ndarray, " lines"]:
    """How far each line moves with each repetition.

    Lines that both halves of the sample use stay, as a table does. So do local ones, which the
    simulator gives to each warp anew. The others lie in stretches, which each go on from their
    end, as an array does.
    """
    middle = block_rows(kernel)[len(kernel.warp_length) // 2]
    early, late = (
        np.bincount(half, minlength=len(kernel.lines)) > 0
        for half in np.split(kernel.requests.line, [middle])
    )
    moves = ~(early & late) & (kernel.lines < FIRST_LOCAL_LINE)
    strides = np.zeros(len(kernel.lines), np.uint64)
    lines = kernel.lines[moves].astype(np.int64)
    starts = np.arange(len(lines))
    while len(starts):
        ends = np.append(starts[1:], len(lines))
        extents = lines[ends - 1] - lines[starts] + 1
        gaps = lines[starts[1:]] - lines[ends[:-1] - 1] - 1
        # A stretch that would soon grow into the next one is a part of the same array.
        apart = gaps > extents[:-1] * (kernel.instruction_weight - 1) / 2
        if apart.all():
            strides[moves] = np.repeat(extents, ends - starts)
            break
        starts = starts[np.append(True, apart)]
    return strides

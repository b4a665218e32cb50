"""Miss curves: what share of sectors would miss at every cache capacity.

The order of accesses is assumed, not simulated: resident warps take turns, wave by wave. A turn
is all of a warp's requests between two waits for memory.
Only changes of the curves are used, so the baseline's simulated misses correct the assumption.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from diffperf.engine.buffers.tags import SECTORS
from diffperf.engine.l1.residency import age_classes
from diffperf.scaler.profiling.intervals import request_batches
from diffperf.sim.samples.prefixes import block_rows
from diffperf.support.array_types import Bool, Float, Int, UInt64
from diffperf.trace.kernel import Kernel, Residency
from diffperf.trace.ragged import sorted_set

CAPACITY_POINTS, POINTS_PER_DOUBLING = 41, 4  # centred on the baseline's capacity
SM_FACTORS, RESIDENT_FACTORS = (0.25, 0.5, 1.0, 2.0, 4.0), (0.5, 1.0, 2.0)  # of the baseline's
CROWD_FACTORS = (1 / 3, 1.0, 3.0)  # of the blocks that run at once on the baseline
OWN_SMS, OWN_RESIDENT, OWN_CROWD = (
    x.index(1.0) for x in (SM_FACTORS, RESIDENT_FACTORS, CROWD_FACTORS)
)
_MOST_REQUESTS = 100_000  # beyond this, lines are sampled
_CAPACITY_FACTORS = 2 ** ((np.arange(CAPACITY_POINTS) - CAPACITY_POINTS // 2) / POINTS_PER_DOUBLING)
_EDGE_DOUBLINGS = 0.06  # width of the step from hit to miss


class _Accesses(NamedTuple):
    line: Int[np.ndarray, " n"]
    sectors: Int[np.ndarray, " n"]
    is_store: Bool[np.ndarray, " n"]
    block: Int[np.ndarray, " n"]
    trip: Int[np.ndarray, " n"]  # names a turn of a warp


def l1_curves(
    kernel: Kernel, sms: int, resident: int, lines: float, sets: int = 1
) -> Float[np.ndarray, "sms resident capacities"]:
    """The share of loaded sectors that miss in the L1 of an SM that gets any block of each round.

    `sharing` has what it changes that an SM gets the same place of each round. A stride can crowd
    the lines into a few of the sets.
    """
    blocks, curves, turns = len(kernel.warp_length), {}, request_batches(kernel)
    classes = np.uint64(age_classes(sets))
    table = np.ones((len(SM_FACTORS), len(RESIDENT_FACTORS), CAPACITY_POINTS))
    for row, column in np.ndindex(table.shape[:2]):
        stride = min(max(round(sms * SM_FACTORS[row]), 1), blocks)
        rounds = np.arange(round(blocks / stride))
        places = (hashed(rounds + 1) * stride).astype(int)
        if len(rounds) == 1:  # the kernel then lasts as long as its busiest block
            places[0] = np.diff(block_rows(kernel))[:stride].argmax()
        own = np.unique((rounds * stride + places) % blocks)
        at_once = min(max(round(resident * RESIDENT_FACTORS[column]), 1), len(own))
        key = own.tobytes(), at_once
        if key not in curves:
            accesses, rate = _sampled(_in_step(kernel, own, at_once, turns))
            by_set = np.argsort(kernel.lines[accesses.line] % classes, kind="stable")
            accesses = _Accesses(*(column[by_set] for column in accesses))
            distance = int(classes) * _distances(accesses)[0]
            loaded = _each_sector(accesses.sectors) & ~accesses.is_store
            curves[key] = _beyond(distance[loaded] / rate, lines)[:-1] / max(loaded.sum(), 1)
        table[row, column] = curves[key]
    return table


def cold_trips(kernel: Kernel, sms: int, resident: int) -> float:
    """The share of the turns with loads in which an SM touches some sector for the first time."""
    blocks = np.arange(0, len(kernel.warp_length), sms)[: 2 * resident]
    accesses, _ = _sampled(_in_step(kernel, blocks, resident, request_batches(kernel)))
    is_cold = (_each_sector(accesses.sectors) & ~_repeats(accesses)[0]).any(axis=0)
    cold, loading = (
        sorted_set(accesses.trip[~accesses.is_store & each]) for each in (is_cold, True)
    )
    return len(cold) / max(len(loading), 1)


def l2_curves(
    kernels: Sequence[Kernel],
    at_once: Sequence[int],
    lines: float,
    copied: Sequence[UInt64[np.ndarray, " lines"]] = (),
    dirty_share: float = 1,
) -> Float[np.ndarray, "kernels crowds 4 capacities+1"]:
    """Sectors that each kernel reads from DRAM, and that L2 writes back for it.

    The reads are in three rows: the kernel's first of a sector, any other block's first, and a
    block's later ones. L1 may serve the last two. Each row ends with its total. A line is written
    back once it is older than `dirty_share` of the cache.

    `copied` has the lines that copies bring before each. A kernel that knows what L2 holds, or
    that is a sample, must be the only one.
    """
    rate = min(_MOST_REQUESTS / max(sum(len(k.requests.line) for k in kernels), 1), 1)
    turns, copies = list(map(request_batches, kernels)), []
    for line in copied or [np.zeros(0, np.uint64)] * len(kernels):
        kept = line[hashed(line) < rate].astype(np.int64)
        copies.append(
            _Accesses(kept, np.full(len(kept), 15, np.uint8), *np.zeros((3, len(kept)), bool))
        )

    @functools.cache
    def curves(crowds: tuple[int, ...]) -> Float[np.ndarray, "kernels 4 capacities+1"]:
        pieces = []
        for kernel, crowd, own, copy in zip(kernels, crowds, turns, copies, strict=True):
            everything, kept = np.arange(len(kernel.warp_length)), hashed(kernel.lines) < rate
            piece = _in_step(kernel, everything, crowd, own, kept)
            pieces += [copy, piece._replace(line=kernel.lines[piece.line].astype(np.int64))]
        return _misses(pieces, kernels[0], lines * rate, dirty_share, rate) / rate

    blocks = [len(kernel.warp_length) for kernel in kernels]
    crowds = np.clip(np.outer(CROWD_FACTORS, at_once).round().astype(int), 1, blocks)
    return np.stack([curves(tuple(each)) for each in crowds.tolist()], axis=1)


def _misses(
    pieces: list[_Accesses], first: Kernel, lines: float, dirty_share: float, rate: float
) -> Float[np.ndarray, "kernels 4 capacities+1"]:
    """The pieces are copies and kernels in turn."""
    accesses, weight = (
        _Accesses(*map(np.concatenate, zip(*pieces, strict=True))),
        first.instruction_weight,
    )
    backward, forward = _distances(accesses, weight)
    if first.l2:
        backward = np.minimum(backward, _held_distances(accesses, first.l2, rate))
    touched, ends = _each_sector(accesses.sectors), np.cumsum([len(each.line) for each in pieces])
    curves = []
    for piece, end in zip(pieces[1::2], ends[1::2], strict=True):
        own = slice(end - len(piece.line), end)
        loaded, (in_kernel, in_block) = touched[:, own] & ~piece.is_store, _repeats(piece)
        kinds = ~in_kernel, in_kernel & ~in_block, in_block
        reads = (_beyond(backward[:, own][loaded & each], lines) for each in kinds)
        writes = _beyond(forward[:, own][touched[:, own] & piece.is_store], dirty_share * lines)
        if first.l2:
            nearest = backward[:, own].min(axis=0)
            brought = _beyond(nearest, dirty_share * lines)[:-1] * weight / rate
            writes[:-1] += _old_writes(first, brought, dirty_share * lines / rate) * rate / weight
        curves.append([*reads, writes])
    return np.array(curves)


def _old_writes(
    kernel: Kernel, brought: Float[np.ndarray, " capacities"], lines: float
) -> Float[np.ndarray, " capacities"]:
    """Sectors that were written before the kernel, and that the lines it brings push out."""
    assert kernel.l2
    order = np.argsort(kernel.l2.ranks)
    sectors = np.append(0, np.bitwise_count(kernel.l2.sectors[order] >> SECTORS).cumsum())
    capacities = lines * _CAPACITY_FACTORS
    ranks = np.maximum([capacities - brought, capacities], 0)
    first, after = np.searchsorted(kernel.l2.ranks[order], ranks)
    unnamed = np.maximum(ranks[1] - ranks[0] - (after - first), 0)
    return sectors[after] - sectors[first] + SECTORS * kernel.l2.written_share * unnamed


def _repeats(accesses: _Accesses) -> Bool[np.ndarray, "2 4 n"]:
    """Whether each sector was used before: by any block, and by its own."""
    again = np.zeros((2, SECTORS, len(accesses.line)), bool)
    for own, user in zip(again, (0 * accesses.block, accesses.block), strict=True):
        order = np.lexsort((user, accesses.line))
        starts = (np.diff(accesses.line[order]) != 0) | (np.diff(user[order]) != 0)
        group = np.append(0, starts).cumsum()[: len(order)]
        for sector, touched in enumerate(_each_sector(accesses.sectors[order])):
            own[sector, order[touched][1:]] = np.diff(group[touched]) == 0
    return again


def _held_distances(accesses: _Accesses, l2: Residency, rate: float) -> Float[np.ndarray, "4 n"]:
    """To a sector's use before the kernel: the line's rank, and the lines that came in since."""
    order = np.argsort(l2.lines)
    lines, ranks, sectors = (np.append(x[order], 0) for x in (l2.lines, l2.ranks, l2.sectors))
    at = np.searchsorted(lines[:-1].astype(np.int64), accesses.line)
    rank = np.where(lines[at].astype(np.int64) == accesses.line, ranks[at] * rate, np.inf)
    is_first = np.zeros(len(at), bool)
    is_first[np.unique(accesses.line, return_index=True)[1]] = True
    # A held line that is used again had counted in the older ones' ranks, about every other time.
    since = np.cumsum(is_first * np.where(np.isfinite(rank), 0.5, 1))
    return np.where(_each_sector(sectors[at]), rank + since, np.inf)


def hashed(numbers: Int[np.ndarray, " n"]) -> Float[np.ndarray, " n"]:
    """From 0 to 1, and spread evenly."""
    return (numbers.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)) / 2.0**64


def _sampled(accesses: _Accesses) -> tuple[_Accesses, float]:
    rate = min(_MOST_REQUESTS / max(len(accesses.line), 1), 1)
    kept = hashed(accesses.line) < rate
    return _Accesses(*(column[kept] for column in accesses)), rate


def _in_step(
    kernel: Kernel,
    blocks: Int[np.ndarray, " blocks"],
    at_once: int,
    turns: Int[np.ndarray, " known"],
    kept_lines: Bool[np.ndarray, " lines"] | None = None,
) -> _Accesses:
    """The requests of `blocks`, when `at_once` of them run together and their warps take turns."""
    requests, first = kernel.requests, kernel.warp_request.ravel()
    counts = np.diff(first, append=len(requests.line)).reshape(kernel.warp_length.shape)[blocks]
    starts = kernel.warp_request[blocks].ravel()
    if kept_lines is None:
        warp = np.repeat(np.arange(counts.size), counts.ravel())
        row = starts[warp] + np.arange(len(warp)) - (np.cumsum(counts) - counts.ravel())[warp]
    else:  # every block is wanted, and only the sample need be held
        row = np.flatnonzero(kept_lines[requests.line])
        warp = np.searchsorted(starts, row, side="right") - 1
    wave = warp // (at_once * counts.shape[1])
    # Past those whose turn is known, each request has its own.
    number, turns = row - starts[warp], np.append(turns, turns.max(initial=0))
    turn = turns[np.minimum(number, len(turns) - 1)] + np.maximum(number + 1 - len(turns), 0)
    order = np.argsort(wave.astype(np.int64) << 32 | turn, kind="stable")
    row, block, trip = (
        row[order],
        warp[order] // counts.shape[1],
        (turn * counts.size + warp)[order],
    )
    is_store = requests.written_words[row] != 0
    return _Accesses(requests.line[row], requests.sectors[row], is_store, block, trip)


def _each_sector(mask: Int[np.ndarray, " n"]) -> Bool[np.ndarray, "4 n"]:
    return mask >> np.arange(4)[:, None] & 1 == 1


def _distances(
    accesses: _Accesses, weight: float = 1
) -> tuple[Float[np.ndarray, "4 n"], Float[np.ndarray, "4 n"]]:
    """Distinct lines used since each sector's last use, and until its next store or the end.

    Counting them exactly would take a tree. As in StatStack, an access in between is taken to
    be distinct with the probability that a line's reuse lies outside the window. The end of a
    sample is `weight` times as far.
    """
    count = len(accesses.line)
    order = np.argsort(accesses.line, kind="stable")
    line = accesses.line[order]
    gaps = np.diff(order)[line[1:] == line[:-1]]
    reused = np.cumsum(np.bincount(gaps, minlength=count + 1)) / max(count, 1)
    footprint = np.concatenate([[0], np.cumsum(1 - reused)])

    backward = np.full((4, count), np.inf)
    forward = np.tile(weight * footprint[count - np.arange(count)], (4, 1))
    for sector, touched in enumerate(_each_sector(accesses.sectors[order])):
        uses, again = order[touched], line[touched][1:] == line[touched][:-1]
        earlier, later = uses[:-1][again], uses[1:][again]
        backward[sector, later] = footprint[later - earlier]
        rewritten = accesses.is_store[later]
        forward[sector, earlier[rewritten]] = footprint[(later - earlier)[rewritten]]
    return backward, forward


def _beyond(distances: Float[np.ndarray, " n"], lines: float) -> Float[np.ndarray, " capacities+1"]:
    """How many of the distances exceed each capacity, and last how many there are."""
    doublings = np.clip(np.log2(np.maximum(distances, 1e-3) / lines), -8, 8)
    counts, edges = np.histogram(doublings, 256, (-8, 8))
    excess = (edges[:-1] + edges[1:]) / 2 - np.log2(_CAPACITY_FACTORS)[:, None]
    return np.append((0.5 + 0.5 * np.tanh(excess / (2 * _EDGE_DOUBLINGS))) @ counts, len(distances))


def fitting_doublings(curve: Float[np.ndarray, " capacities"], missed: float) -> float:
    """Of the capacity near the baseline's at which a curve of shares gives the simulated one."""
    doublings = np.linspace(-1, 1, 41)
    shares = np.interp(doublings, np.log2(_CAPACITY_FACTORS), curve)
    misfit = np.log((shares + 0.02) / (missed + 0.02)) ** 2
    return float(doublings[np.argmin(misfit + 0.1 * doublings**2)])

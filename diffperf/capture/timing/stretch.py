"""Blocks that follow each other in a grid: what they did, and its record."""

import copy

import numpy as np

from diffperf.capture.emulator.core import Piece
from diffperf.capture.emulator.layout import STAMP_BITS
from diffperf.capture.emulator.program import Program
from diffperf.capture.timing.residency import Stamps, Touches
from diffperf.isa.terms import WARP_SIZE
from diffperf.sim.samples.probes import REQUEST_LOAD
from diffperf.support.array_types import Float64, Int64
from diffperf.trace.header import Header
from diffperf.trace.recorded.launch import MISS_COST, REQUEST_COST, Excerpt, paced_instructions
from diffperf.trace.recorded.recording import Recording, joined
from diffperf.trace.recorded.thinning import thinned

# What simulating takes, in instructions: for a line from DRAM, and for each step of the longest
# warp, since a round costs the same however few warps are in it.
_MISS_LOAD, _STEP_LOAD = 16, 1000
_RECORD_BYTES = 4  # that count as much as an instruction's load
_FEW_WRITE_BACKS = 2048
_MOST_PENDING_BYTES = 1 << 27


class Work:
    """What execution shows of some blocks."""

    def __init__(self, rows: int) -> None:
        self.blocks = self.longest_warp = 0
        self.requests = self.banks = self.missed_lines = self.written_back_lines = 0.0
        self.written_lines = 0.0
        self.executions: Float64[np.ndarray, " rows"] = np.zeros(rows)
        self.instructions = self.record_bytes = 0

    def count(self, piece: Piece) -> None:
        self.executions += piece.recording.executions
        self.instructions += piece.recording.instructions
        self.record_bytes += piece.recording.runs.nbytes + piece.recording.events.nbytes
        self.requests, self.banks = self.requests + piece.requests, self.banks + piece.banks

    def add(self, other: "Work") -> None:
        longest = max(self.longest_warp, other.longest_warp)
        vars(self).update({name: mine + vars(other)[name] for name, mine in vars(self).items()})
        self.longest_warp = longest

    def scaled(self, factor: float) -> "Work":
        whole = copy.copy(self)
        vars(whole).update({name: factor * value for name, value in vars(self).items()})
        whole.longest_warp = self.longest_warp
        return whole

    @property
    def load(self) -> float:
        return self.instructions + REQUEST_LOAD * self.requests + _MISS_LOAD * self.missed_lines

    @property
    def kept_load(self) -> float:
        """More, if its record is large for it."""
        return max(self.load, self.record_bytes / _RECORD_BYTES)

    @property
    def step_load(self) -> float:
        return _STEP_LOAD * self.longest_warp

    def _costs(self) -> Float64[np.ndarray, " costs"]:
        memory = REQUEST_COST * self.requests, MISS_COST * self.missed_lines, self.banks / 8
        return np.append(self.executions, [*memory, MISS_COST * self.written_back_lines])

    def distance(self, other: "Work") -> float:
        """About how much the time of an instruction may differ."""
        mine, theirs = (each._costs() / each.instructions for each in (self, other))
        lengths = [each.instructions / each.blocks for each in (self, other)]
        return _apart(mine, theirs) + abs(np.log(lengths[0] / lengths[1])) / 20

    def difference(self, other: "Work") -> float:
        """About how much the time of the whole may differ."""
        longest = self.longest_warp, other.longest_warp
        return max(_apart(self._costs(), other._costs()), 1 - min(longest) / max(longest))


def _apart(a: Float64[np.ndarray, " costs"], b: Float64[np.ndarray, " costs"]) -> float:
    return float(np.abs(a - b).sum() / max(a.sum(), b.sum()))


def scatter_of(lengths: Int64[np.ndarray, " blocks"]) -> float:
    """How much blocks differ from their neighbours, as a share of their mean length."""
    return float(
        np.sqrt(np.square(np.diff(lengths, append=lengths[-1]), dtype=float).mean() / 2)
        / lengths.mean()
    )


class Stretch:
    def __init__(
        self, first_block: int, program: Program, stamps: Stamps, is_kept: bool = True
    ) -> None:
        """One that is not kept only counts, which takes half the time."""
        self.is_kept, self._cluster_blocks = is_kept, program.cluster_blocks
        self.first_block, self.work, self.share = (
            first_block,
            Work(len(program.code.instructions)),
            1.0,
        )
        self.stands_for = 0.0  # instructions of the grid
        self.mismatch = 0.0  # those, each times its distance
        self._stamps, self._ages, self._epoch = stamps, stamps.ages, stamps.epoch
        self._knows_contents = stamps.knows_contents
        self._evictable: Touches | None = None  # written lines that it found and did not use
        self._recordings: list[Recording] = []
        self._pending: list[Recording] = []  # not yet in order, nor thinned
        self._touches: list[Touches] = []
        self._lines = 0  # distinct ones
        self._lengths: list[Int64[np.ndarray, " blocks"]] = []  # of each batch
        self._by_warp = np.zeros(program.block_warps, np.int64)  # instructions, over the blocks

    def begin(self, blocks: range) -> None:
        self._batch = blocks
        self._warp_lengths = np.zeros(len(blocks) * WARP_SIZE)

    def add(self, pieces: list[Piece]) -> None:
        """Of one epoch."""
        stamps, work, lengths = self._stamps, self.work, self._warp_lengths
        for piece in pieces:
            listing, runs, *others = piece.recording
            work.count(piece)
            lengths += np.bincount(
                runs["warp"] - self._batch.start * WARP_SIZE, runs["count"], len(lengths)
            )
            if self.is_kept:
                self._pending.append(Recording(listing, runs.copy(), *(x.copy() for x in others)))
        touches = np.concatenate([piece.touches for piece in pieces])
        first = touches[touches["stamp"] >> STAMP_BITS < self._epoch]
        self._lines += len(first)
        self._touches.append(self._ages.find(first)[0])
        before = stamps.missed_lines, stamps.written_back_lines, stamps.written_lines
        stamps.close_epoch(touches)
        work.missed_lines += stamps.missed_lines - before[0]
        work.written_back_lines += stamps.written_back_lines - before[1]
        work.written_lines += stamps.written_lines - before[2]
        work.longest_warp = max(work.longest_warp, int(lengths.max()))

    def end(self) -> None:
        lengths = self._warp_lengths.reshape(-1, WARP_SIZE).astype(np.int64)
        self._lengths.append(lengths.sum(axis=1))
        self._by_warp += lengths.sum(axis=0)[: len(self._by_warp)]
        self._recordings += self._flushed()

    def close(self) -> None:
        """Where write-backs go decides which rows of DRAM clash, so their addresses are kept."""
        if self._knows_contents and self.work.written_back_lines > _FEW_WRITE_BACKS:
            self._evictable = self._stamps.untouched_writes(self._ages)

    @property
    def block_instructions(self) -> Int64[np.ndarray, " blocks"]:
        return np.concatenate(self._lengths)

    @property
    def recorded_instructions(self) -> int:
        return sum(each.instructions for each in self._recordings)

    @property
    def is_overfull(self) -> bool:
        return sum(each.size_bytes for each in self._pending) > _MOST_PENDING_BYTES

    def thin(self, blocks: int, most_load: float) -> None:
        """Halve its loops until so many blocks have at most that load. A batch may be under way."""
        work = self.work
        begun = work.blocks or np.count_nonzero(self._warp_lengths[::WARP_SIZE])
        load = max(work.kept_load * blocks / begun, work.step_load)
        share = 2.0 ** min(np.floor(np.log2(most_load / load)), 0)
        if share < self.share:
            self._recordings = [
                thinned(each.by_warp(), self._cluster_blocks, share / self.share)
                for each in self._recordings
            ]
            self.share = share
        self._recordings += self._flushed()

    def _flushed(self) -> list[Recording]:
        pending, self._pending = self._pending, []
        if not pending:
            return []
        together = joined(pending) if len(pending) > 1 else pending[0]
        return [
            thinned(together.by_warp(), self._cluster_blocks, self.share)
            if self.share < 1
            else together
        ]

    def extend(self, later: "Stretch") -> None:
        """Take over the blocks that follow. Neither is thinned."""
        self.work.add(later.work)
        self._recordings += later._recordings
        self._lengths += later._lengths
        self._by_warp += later._by_warp
        self._touches += [self._ages.find(each)[0] for each in later._touches]

    def excerpt(self, header: Header, launch_epoch: int) -> Excerpt:
        work = self.work
        recordings = tuple(each.by_warp() for each in self._recordings)
        # Short loops never get to evict their own writes, so others must stand in for those.
        is_cut = self.recorded_instructions < work.instructions
        if self._evictable is None or is_cut:
            touches, share = self._touches, work.written_back_lines / max(work.missed_lines, 1)
        else:
            touches, share = [*self._touches, self._evictable], 0
        l2 = self._stamps.residency(self._ages, np.concatenate(touches), launch_epoch, share)
        stands_for = round(self.stands_for) or work.instructions
        counts = stands_for, work.blocks, self._lines, round(work.missed_lines)
        executions = np.rint(work.executions).astype(np.int64)
        accesses = int(executions[recordings[0].listing.is_global].sum())
        amounts = paced_instructions(self._by_warp), accesses, round(work.requests), executions
        return Excerpt(header, recordings, l2, self.block_instructions, *counts, *amounts)

"""Executed instructions, as straight runs through a listing."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from diffperf.isa import Flow, Kind, Signalling, Space, decode
from diffperf.isa.terms import WARP_SIZE
from diffperf.support.array_types import Bool, Int64, Integer, Shaped, UInt64
from diffperf.trace.files.tokens import distinct_records
from diffperf.trace.ragged import spans, starts_of

# `warp` is 32 times the block's number, as in `clusters.py`, plus the warp's in the block.
RUN = np.dtype([("warp", "i8"), ("row", "i4"), ("count", "i4"), ("lanes", "u4")], align=True)
# One execution of an instruction with a guard, addresses or a barrier. An access has its first
# lane's address in `base`; a barrier has its threads, times 16, plus its number;
# an indexed load of constants has how many distinct words it reads.
EVENT = np.dtype([("mask", "u4"), ("pattern", "u4"), ("base", "u8")])
PATTERN = np.dtype([("deltas", "u8", WARP_SIZE)])  # from the first active lane's address


class Spelled(NamedTuple):
    """An instruction, in the words of Accel-Sim's text."""

    line: int
    targets: str  # their count, and their names
    opcode: str
    sources: str
    immediate: int  # of a warpgroup product, whether it closes a group
    is_guarded: bool
    loop_start: int  # the row to which it branches back; -1 if it does not
    is_indexed: bool = False  # a load of constants, at an address from each lane


@dataclass(frozen=True, eq=False)
class Listing:
    rows: tuple[Spelled, ...]

    @cached_property
    def is_access(self) -> Bool[np.ndarray, " rows"]:
        return np.array([decode(each.opcode).traced_width_bytes > 0 for each in self.rows])

    @cached_property
    def spaces(self) -> Int64[np.ndarray, " rows"]:
        """-1 for what accesses no memory."""
        meanings = (decode(each.opcode) for each in self.rows)
        spaces = (Space.GLOBAL if x.signalling == Signalling.BULK else x.space for x in meanings)
        return np.array([-1 if each is None else each for each in spaces])

    @cached_property
    def is_global(self) -> Bool[np.ndarray, " rows"]:
        """The rows that may access global memory."""
        return np.isin(self.spaces, (Space.GLOBAL, Space.GENERIC))

    @cached_property
    def is_signal(self) -> Bool[np.ndarray, " rows"]:
        """See `signals.py`."""
        plain = Signalling.NONE, Signalling.CLUSTER_ARRIVAL, Signalling.CLUSTER_WAIT
        return np.array([decode(each.opcode).signalling not in plain for each in self.rows])

    @cached_property
    def tracer_version(self) -> int:
        """The oldest whose text can say all."""
        has_products = any(decode(each.opcode).kind == Kind.GROUP_PRODUCT for each in self.rows)
        return 6 if has_products or self.is_signal.any() else 5

    @cached_property
    def is_barrier(self) -> Bool[np.ndarray, " rows"]:
        return np.array([decode(each.opcode).flow == Flow.BARRIER for each in self.rows])

    @cached_property
    def is_indexed(self) -> Bool[np.ndarray, " rows"]:
        return np.array([each.is_indexed for each in self.rows])

    @cached_property
    def has_values(self) -> Bool[np.ndarray, " rows"]:
        """That its timing depends on."""
        return self.is_access | self.is_barrier | self.is_indexed | self.is_signal

    @cached_property
    def has_event(self) -> Bool[np.ndarray, " rows"]:
        return self.has_values | [each.is_guarded for each in self.rows]

    @cached_property
    def events_before(self) -> Int64[np.ndarray, " rows+1"]:
        return np.append(0, self.has_event.cumsum())


class Steps(NamedTuple):
    """Instructions, one by one. Those without an event have pattern and base 0."""

    row: Integer[np.ndarray, " steps"]
    mask: Integer[np.ndarray, " steps"]
    pattern: Integer[np.ndarray, " steps"]
    base: UInt64[np.ndarray, " steps"]


class Recording(NamedTuple):
    """Each warp's runs are in order, and the events in the order of the runs."""

    listing: Listing
    runs: Shaped[np.ndarray, " runs"]
    events: Shaped[np.ndarray, " events"]
    patterns: UInt64[np.ndarray, "patterns 32"]  # at least one

    @property
    def instructions(self) -> int:
        return int(self.runs["count"].sum(dtype=np.int64))

    @property
    def executions(self) -> Int64[np.ndarray, " rows"]:
        first, size = self.runs["row"], len(self.listing.rows) + 1
        edges = np.bincount(first, None, size) - np.bincount(first + self.runs["count"], None, size)
        return edges.cumsum()[:-1]

    @property
    def size_bytes(self) -> int:
        return sum(each.nbytes for each in (self.runs, self.events, self.patterns))

    def event_counts(self) -> Int64[np.ndarray, " runs"]:
        before, first = self.listing.events_before, self.runs["row"]
        return before[first + self.runs["count"]] - before[first]

    def take(self, runs: Integer[np.ndarray, " taken"]) -> "Recording":
        """A copy of some runs, with the distinct patterns that they use."""
        counts = self.event_counts()
        events = self.events[spans(starts_of(counts)[runs], counts[runs])]
        used = np.flatnonzero(np.bincount(events["pattern"], minlength=1))
        numbers = np.zeros(len(self.patterns), np.uint32)
        found, numbers[used] = distinct_records(self.patterns[used].view(PATTERN).ravel())
        patterns = np.zeros((max(len(found), 1), WARP_SIZE), np.uint64)
        patterns[numbers[used]] = self.patterns[used]
        events["pattern"] = numbers[events["pattern"]]
        return Recording(self.listing, self.runs[runs], events, patterns)

    def by_warp(self) -> "Recording":
        return self.take(np.argsort(self.runs["warp"], kind="stable"))

    def parts(self, instructions: int) -> Iterator["Recording"]:
        """Views of about so many, in order."""
        ends = np.cumsum(self.runs["count"], dtype=np.int64)
        cuts = np.unique(np.searchsorted(ends, np.arange(0, ends[-1], instructions), "right"))
        events = starts_of(self.event_counts())[cuts[1:]]
        for own in zip(np.split(self.runs, cuts[1:]), np.split(self.events, events), strict=True):
            yield Recording(self.listing, *own, self.patterns)

    def steps(self) -> Steps:
        runs, listing = self.runs, self.listing
        row = spans(runs["row"], runs["count"])
        steps = Steps(
            row,
            np.repeat(runs["lanes"], runs["count"]),
            *(np.zeros(len(row), x) for x in ("u4", "u8")),
        )
        places = np.flatnonzero(listing.has_event[row])
        for name in ("mask", "pattern", "base"):
            getattr(steps, name)[places] = self.events[name]
        return steps


def joined(recordings: Sequence[Recording]) -> Recording:
    """One after the other. Each must come from `take`."""
    listing, runs, events, patterns = zip(*recordings, strict=True)
    together = Recording(listing[0], *map(np.concatenate, (runs, events, patterns)))
    firsts = starts_of(np.array([len(each) for each in patterns])).astype(np.uint32)
    together.events["pattern"] += np.repeat(firsts, [len(each) for each in events])
    return together

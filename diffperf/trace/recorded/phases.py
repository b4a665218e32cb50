"""Which turns a loop can lose, if its warp shares a ring of mbarriers with others."""

import functools
import math

import numpy as np

from diffperf.isa import Signalling, decode
from diffperf.isa.terms import RANK_SHIFT, WARP_SIZE
from diffperf.support.array_types import Bool, Int64
from diffperf.trace.ragged import spans
from diffperf.trace.recorded.recording import Recording

_LAST_TURNS = 8  # in which a pipeline drains, and so differs
_MIXER = np.uint64(0x9E3779B97F4A7C15)
_WAITS = 1  # of the roles; the others are copies and arrivals
_MOST_BEHIND = 2  # phases, of a loop that began with a peeled turn, or whose record ends early


class Phases:
    """Of a recording in the order of its warps."""

    def __init__(self, recording: Recording, cluster_blocks: int) -> None:
        listing, runs, events, patterns = recording
        meanings = [decode(each.opcode) for each in listing.rows]
        with_events, counts = np.flatnonzero(listing.has_event), recording.event_counts()
        row = with_events[spans(listing.events_before[runs["row"]], counts)]
        counted = listing.is_signal & ["EXCH" not in each.modifiers for each in meanings]
        own = np.flatnonzero(counted[row] & (events["mask"] != 0))
        row, pattern = row[own], events["pattern"][own]
        self._run = np.repeat(np.arange(len(runs)), counts)[own]

        is_bulk = np.array([each.signalling == Signalling.BULK for each in meanings])[row]
        word = np.where(is_bulk, patterns[pattern, 0], patterns.max(axis=1)[pattern])
        mixed = word + row.astype(np.uint64) * _MIXER
        for _ in range(3):  # so well that two changes of parity do not cancel in a sum
            mixed = (mixed ^ mixed >> 31) * _MIXER
        sums = np.append(np.uint64(0), mixed.cumsum())
        self._signatures = sums[np.searchsorted(self._run, np.arange(len(runs)), "right")]

        is_store = np.array([each.signalling == Signalling.STORE for each in meanings])[row]
        address = (np.where(is_store, word >> 32, word) % (1 << RANK_SHIFT)).astype(np.int64)
        role = np.array(
            [("PHASECHK" in x.modifiers) + 2 * ("ARRIVE" in x.modifiers) for x in meanings]
        )
        self._cluster, member = np.divmod(runs["warp"], WARP_SIZE * cluster_blocks)
        self._waits = np.bincount(self._run, role[row] == _WAITS, len(runs)).cumsum()
        self._lap_waits: dict[int, int] = {}
        named = address != 0
        self._run = self._run[named]
        # A user is one warp in one role, at one barrier of its cluster.
        barrier = self._cluster[self._run] << RANK_SHIFT | address[named]
        keys = np.column_stack([barrier, member[self._run], role[row[named]]])
        self._users, self._user = np.unique(keys, axis=0, return_inverse=True)

    def whole_laps(
        self, depth: int, is_halved_later: bool, ends: Int64[np.ndarray, " turns"], most_turns: int
    ) -> tuple[int, int]:
        """The first turn to drop and the first to keep. `ends` has the run that closes each.

        Loops that are unrolled differently have laps of different lengths. Those seen so far at
        the same depth of nesting all drop a common multiple.
        """
        stop = _steady_turns(len(ends))
        if not (period := _period(np.diff(self._signatures[ends[:stop]]).tobytes())):
            return stop, stop
        lap = period
        if waits := int(self._waits[ends[period]] - self._waits[ends[0]]):
            self._lap_waits[depth] = math.lcm(self._lap_waits.get(depth, 1), waits)
            lap *= self._lap_waits[depth] // waits
        dropped = min(most_turns, stop - 1) // lap * lap
        while is_halved_later and dropped:  # which must see the period, and have a lap to drop
            left = len(ends) - dropped
            if _steady_turns(left) > 2 * period and left > 2 * lap:
                break
            dropped -= lap
        return stop - dropped, stop

    def agree(self, kept: Bool[np.ndarray, " runs"]) -> Bool[np.ndarray, " runs"]:
        """Whether in its cluster all users of a barrier lose as many of its phases."""
        totals, lost = (np.bincount(self._user, weights) for weights in (None, ~kept[self._run]))
        barriers, own = np.unique(self._users[:, 0], return_inverse=True)
        phases = np.zeros(len(barriers))
        np.maximum.at(phases, own, totals * (self._users[:, 2] == _WAITS))
        # A user may signal several times in a phase, or in one phase of several.
        rate = totals / np.maximum(phases, 1)[own]
        lost_phases = np.where(rate < 1, lost * np.rint(1 / rate), lost / np.rint(rate).clip(1))
        is_outside = (lost == 0) & (totals <= _LAST_TURNS) & (totals < phases[own] - _MOST_BEHIND)
        most = np.zeros(len(barriers))
        np.maximum.at(most, own, lost_phases)
        differs = (lost_phases != most[own]) & ~is_outside & (phases[own] > 0)
        return ~np.isin(self._cluster, barriers[own[differs]] >> RANK_SHIFT)


def _steady_turns(turns: int) -> int:
    return turns - min(_LAST_TURNS, turns // 4)


@functools.lru_cache(maxsize=256)
def _period(signatures: bytes) -> int:
    """0 unless it is seen twice."""
    turns = np.frombuffer(signatures, np.uint64)
    candidates = np.flatnonzero(turns[1 : len(turns) // 2 + 1] == turns[:1]) + 1
    return next((int(n) for n in candidates if (turns[n:] == turns[:-n]).all()), 0)

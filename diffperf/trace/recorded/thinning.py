"""Shorter loops, for blocks that are too long to simulate a whole wave of."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from diffperf.support.array_types import Bool, Int64
from diffperf.trace.ragged import changes
from diffperf.trace.recorded.phases import Phases
from diffperf.trace.recorded.recording import Recording

FEWEST_TURNS = 4  # so that half of them still make a loop

# Of the share, from try to try. A loop with a turn peeled off can round to another number of laps.
_GROWTH = 1.25


def thinned(
    recording: Recording, cluster_blocks: int, share: float, fewest_turns: int = FEWEST_TURNS
) -> Recording:
    """Each loop keeps its first turns and its last. The runs must be in the order of their warps.

    A cluster whose warps would no longer agree on their mbarriers' phases stays whole.
    """
    if not recording.listing.is_signal.any():
        return recording.take(np.flatnonzero(_kept(recording, share, fewest_turns)))
    phases, kept = Phases(recording, cluster_blocks), np.ones(len(recording.runs), bool)
    undecided = kept.copy()
    for tried_share in (share, *share * _GROWTH ** np.arange(-math.log(share, _GROWTH))):
        tried = _kept(recording, tried_share, fewest_turns, phases)
        agreeing = undecided & phases.agree(tried)
        kept, undecided = np.where(agreeing, tried, kept), undecided & ~agreeing
        if not undecided.any():
            break
    return recording.take(np.flatnonzero(kept))


def _kept(
    recording: Recording, share: float, fewest_turns: int, phases: Phases | None = None
) -> Bool[np.ndarray, " runs"]:
    """The outermost loops are cut first, and those inside them by what is still wanted."""
    runs, starts = recording.runs, np.array([each.loop_start for each in recording.listing.rows])
    last_row, opens_warp = runs["row"] + runs["count"] - 1, changes(runs["warp"])
    ends_turn = np.append((starts[last_row[:-1]] == runs["row"][1:]) & ~opens_warp[1:], False)
    turns = np.flatnonzero(ends_turn)
    loops, loop_of = np.unique(last_row[turns], return_inverse=True)
    edges = np.zeros(len(runs) + 1, np.int32)  # of what is dropped
    left = np.full(len(starts), share)  # what a loop at each row must still keep
    for number in np.argsort(starts[loops] - loops, kind="stable"):
        first, last = starts[loops[number]], loops[number]
        if left[last] >= 1:
            continue
        own = turns[loop_of == number]
        outer = (starts[loops] <= first) & (loops >= last) & (loops != last)
        restarts = np.sort(np.append(turns[outer[loop_of]], np.flatnonzero(opens_warp) - 1))
        is_first = changes(np.searchsorted(restarts, own))
        laps = None
        if phases and recording.listing.is_signal[first:last].any():
            laps = partial(phases.whole_laps, int(outer.sum()), fewest_turns >= FEWEST_TURNS)
        kept = _drop_turns(edges, own, is_first, left[last], fewest_turns, laps)
        left[first:last] /= kept if kept > 1.5 * left[last] else left[last]
    return edges.cumsum()[:-1] == 0


def _drop_turns(
    edges: np.ndarray,
    ends: Int64[np.ndarray, " turns"],
    is_first: Bool[np.ndarray, " turns"],
    share: float,
    fewest: int,
    laps: Callable[[Int64[np.ndarray, " own"], int], tuple[int, int]] | None,
) -> float:
    """`ends` has the run that closes each turn but a loop's last. Returns the share kept."""
    firsts = np.flatnonzero(is_first)
    counts = np.diff(firsts, append=len(ends))
    wanted = np.clip(np.rint((counts + 1) * share).astype(int), fewest, None)
    kept = np.minimum(wanted - 1, counts)
    start, stop = kept, counts
    if laps:
        loops = zip(np.split(ends, firsts[1:]), (counts - kept).tolist(), strict=True)
        start, stop = np.array([laps(*each) for each in loops]).T
    np.add.at(edges, ends[firsts + start - 1] + 1, 1)
    np.add.at(edges, ends[firsts + stop - 1] + 1, -1)
    return 1 - (stop - start).sum() / (counts + 1).sum()

"""The observed facts as findings, each with the saving that the timeline's replay gives it."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from diffperf.capture.interposer.journal import Calls, Flag, Journal, Site
from diffperf.capture.runtime.log import Log
from diffperf.diagnose.remedy.plan import FREES, WAITS, Line
from diffperf.diagnose.remedy.runs import Modelled
from diffperf.diagnose.timeline.analysis import study_of
from diffperf.diagnose.timeline.findings.suspects import (
    Proposal,
    TimelineFinding,
    counted,
    duration,
    finding_of,
    size,
)
from diffperf.diagnose.timeline.model.lookup import Column
from diffperf.diagnose.timeline.model.plan import Plan
from diffperf.diagnose.timeline.readers.stand_in import read_log
from diffperf.support.array_types import Bool

_LATE_NS = 50_000  # a first use so long after its wait is worth moving that for
_NOTABLE_SHARE = 0.005  # of the span, for a finding that is not applied
_MOST_SITES = 40  # that are replayed


def kind_of(action: Flag, site: Site) -> str:
    if action in (Flag.DEFER, Flag.DROP):
        return "needless_sync" if site.call in WAITS else "implicit_sync"
    kinds = {Flag.POOL: "allocation_churn", Flag.SKIP: "duplicate_transfer"}
    return kinds.get(action, "pageable_copy")


class _Waste(NamedTuple):
    kind: str
    chosen: Bool[np.ndarray, " calls"]
    what: str
    evidence: str
    remedy: str


class _Replays:
    """A real GPU's run has no timeline, and so no savings."""

    def __init__(self, journal: Journal, modelled: Modelled | None) -> None:
        self._journal, self._modelled = journal, modelled
        self.study = study_of(read_log(modelled.log)) if modelled else None
        if modelled and self.study:
            rows = np.array(modelled.log.calls).reshape(-1, len(Log.CALL))
            rows = rows[self.study.replay.program.calls.correlation]
            self._names, self._callers = (rows[:, Log.CALL.index(x)] for x in ("name", "caller"))
            self._end_ns = self.study.replay.end_ns(self.study.replay.plan())

    def calls(self, site: Site, chosen: Bool[np.ndarray, " calls"]) -> Column:
        """The timeline's rows for some of a site's calls."""
        assert self._modelled
        name, caller = self._modelled.log.names.get(site.call), self._modelled.base + site.offset
        rows = np.flatnonzero((self._names == name) & (self._callers == caller))
        return rows[: len(chosen)][chosen[: len(rows)]]

    def finding(self, site: Site, place: str, waste: _Waste, is_applied: bool) -> TimelineFinding:
        records = self._journal.sites[site].records[waste.chosen]
        recorded_ns = int((records["end_ns"] - records["start_ns"]).sum())
        subject = f"{duration(recorded_ns)} in {counted(len(records), f'{site.call} call')}"
        subject += f" {waste.what}"
        remedy = f"Applied. In the source: {waste.remedy}" if is_applied else waste.remedy
        if not self.study:
            known = waste.kind, subject, None, place, waste.evidence, remedy, is_applied
            return TimelineFinding(*known, None, None, None, len(records), recorded_ns / 1000)
        rows, plan = self.calls(site, waste.chosen), self.study.replay.plan()
        self._change(plan, waste.kind, rows, records)
        proposal = Proposal(subject, "the fix", waste.evidence, remedy, plan, certain=is_applied)
        return finding_of(self.study, waste.kind, place, rows, proposal, self._end_ns)

    def _change(self, plan: Plan, kind: str, rows: Column, records: np.ndarray) -> None:
        assert self.study
        program = self.study.replay.program
        if kind == "misplaced_sync":  # the host's work up to the first use overlaps the wait
            gained = np.minimum(
                records["used_ns"] - records["end_ns"], records["end_ns"] - records["start_ns"]
            )
            after = program.next[rows]
            plan.gap_ns[after[after >= 0]] -= gained[: len(rows)][after >= 0]
        elif kind in ("implicit_sync", "pageable_copy"):
            plan.never_wait(rows)
        else:
            plan.remove(rows)
        if kind == "allocation_churn":
            for site, calls in self._journal.sites.items():
                if site.call not in FREES:
                    fits = calls.having(Flag.REUSED) & np.isin(
                        calls.records["bytes"], records["bytes"]
                    )
                    plan.remove(self.calls(site, fits))


def findings(
    journal: Journal, modelled: Modelled | None, places: Mapping[int, str], applied: Sequence[Line]
) -> list[TimelineFinding]:
    """The largest saving first."""
    replays, fixed = _Replays(journal, modelled), {(kind_of(*x), x[1]) for x in applied}
    wastes = [
        (site, each)
        for site, calls in journal.sites.items()
        for each in _wastes(site, calls, ("pageable_copy", site) in fixed)
        if each.chosen.any()
    ]

    def cost_ns(item: tuple[Site, _Waste]) -> int:
        records = journal.sites[item[0]].records[item[1].chosen]
        return int((records["end_ns"] - records["start_ns"]).sum())

    found = [
        replays.finding(site, places.get(site.offset, hex(site.offset)), x, (x.kind, site) in fixed)
        for site, x in sorted(wastes, key=cost_ns, reverse=True)[:_MOST_SITES]
    ]
    notable = (
        x for x in found if x.certain or x.saved_share is None or x.saved_share > _NOTABLE_SHARE
    )
    return sorted(notable, key=lambda each: -(each.saved_us or 0))


def _wastes(site: Site, calls: Calls, is_staged: bool) -> Iterator[_Waste]:
    records, is_wait = calls.records, site.call in WAITS
    unused = calls.having(Flag.GUARDS) & ~calls.having(Flag.USED)
    delay_ns = records["used_ns"] - records["end_ns"]
    late = (records["used_ns"] > 0) & (delay_ns > _LATE_NS)
    if is_wait:
        yield _Waste(
            "needless_sync",
            calls.having(Flag.MOVABLE | Flag.FOLLOWED),
            "with no result to read",
            "No copy with the host's memory was under way, and no kernel could reach any.",
            "Remove the wait.",
        )
    if site.call in FREES:
        yield _Waste(
            "allocation_churn",
            calls.having(Flag.REUSED),
            "whose size is allocated again",
            f"They free {size(records['bytes'].sum())} in all, and each waits for the GPU.",
            "Allocate once, outside the loop, or use cudaMallocAsync.",
        )
        return
    yield _Waste(
        "implicit_sync",
        unused,
        "whose data the host did not touch before its next wait",
        "Its pages were watched. Another input might need the data, so the wait was kept.",
        "Remove the wait." if is_wait else "Copy asynchronously to pinned memory, or not at all.",
    )
    yield _Waste(
        "misplaced_sync",
        late,
        "whose data the host first touched much later",
        f"It did so after {duration(delay_ns[late].sum() / max(late.sum(), 1))}, on average.",
        "Wait only where the data is first used.",
    )
    yield _Waste(
        "duplicate_transfer",
        calls.having(Flag.DUPLICATE),
        "that upload the same bytes again",
        f"{size(records['bytes'] @ calls.having(Flag.DUPLICATE))} had the last upload's hash.",
        "Upload the data once, or copy it within the GPU if a kernel overwrites it.",
    )
    yield _Waste(
        "pageable_copy",
        calls.having(Flag.PAGEABLE | Flag.MOVABLE) & is_staged,
        "that block the host",
        "Each waits for the GPU's earlier work, though the host reads no result of it.",
        "Use cudaMemcpyAsync, from pinned memory if the copy is large.",
    )

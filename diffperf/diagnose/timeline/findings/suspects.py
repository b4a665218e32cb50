"""Calls that may be wasteful, the fix proposed for them, and the finding that a replay gives."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from diffperf.diagnose.finding import Finding
from diffperf.diagnose.timeline.findings.sites import Sites
from diffperf.diagnose.timeline.model.lookup import Column, Mask
from diffperf.diagnose.timeline.model.plan import Plan
from diffperf.diagnose.timeline.model.recording import Recording
from diffperf.diagnose.timeline.model.replay import Replay

_FRAMEWORKS = {"torch": ("aten::", "at::native::"), "jax": ("PjitFunction", "jit(", "XlaModule")}
_SITES = 6  # replayed one by one for each kind; this bounds the time
_NOTABLE_SAVING = 0.001  # of the span
_NOTABLE_COST = 0.05  # of the span: reported even if nothing can be saved
_MASKING = 1.2  # sites that save this much more together than apart are also reported together


@dataclass(frozen=True)
class TimelineFinding(Finding):
    events: int = 0  # the calls concerned
    recorded_us: float = 0.0  # the host's time in them, which is not the saving
    ceiling_us: float | None = None  # the saving of the boldest fix, as the evidence describes it


@dataclass(frozen=True)
class Study:
    """All that is known about one timeline."""

    recording: Recording
    replay: Replay
    sites: Sites
    starting: Mask  # the calls in which CUDA or a library starts

    @cached_property
    def framework(self) -> str:
        """In which the program is written: torch, jax or cuda."""
        names = self.recording.names
        found = (x for x, marks in _FRAMEWORKS.items() if any(m in n for n in names for m in marks))
        return next(found, "cuda")

    def named(self, calls: Column) -> str:
        """Such as `3 cudaFree calls`."""
        names = np.unique(self.replay.program.calls.name[calls])
        listed = " and ".join(self.recording.names[name] for name in names[:3])
        return counted(len(calls), f"{listed} call")

    def calls_to(self, function: str) -> Mask:
        """The calls whose names hold `function`."""
        names = self.replay.program.calls.name
        return np.isin(names, [n for n in np.unique(names) if function in self.recording.names[n]])

    def time_in(self, calls: Column) -> int:
        return int(self.replay.program.calls.duration[calls[calls >= 0]].sum())


@dataclass(frozen=True)
class Proposal:
    subject: str  # what happens, with its cost
    action: str  # the fix, as the subject of "saves"
    evidence: str
    remedy: str
    plan: Plan | None  # None if the file gives too little ground for an estimate
    boldest: tuple[str, Plan] | None = None  # a fix that bounds the saving, and its plan
    certain: bool = False
    kernel: str | None = None
    own_remedies: Mapping[str, str] = field(default_factory=dict)  # by `Study.framework`


@dataclass(frozen=True)
class Suspects:
    kind: str
    calls: Column
    propose: Callable[[Column], Proposal]  # for some of the calls
    sites: tuple[Column, list[str | None]] | None = None  # if not those of the calls


def judge(
    study: Study, suspects: Suspects, end_ns: int
) -> Iterator[tuple[TimelineFinding, Column]]:
    """The findings worth a reader's time, each with its calls. `end_ns` is without a fix."""
    calls = suspects.calls
    if not len(calls):
        return
    sites, places = suspects.sites or study.sites.of_calls(calls)
    costs = np.bincount(sites, study.replay.program.calls.duration[calls])
    groups = [(places[s], calls[sites == s]) for s in np.argsort(-costs, kind="stable")[:_SITES]]
    if len(places) > 1:
        groups.append((f"{len(places):,} call sites together", calls))
    span_us, apart_us, reported = study.recording.span_ns / 1000, 0.0, False
    for place, group in groups:
        finding = finding_of(study, suspects.kind, place, group, suspects.propose(group), end_ns)
        saved_us = finding.saved_us or 0.0
        if group is calls and reported and saved_us <= _MASKING * apart_us:
            break
        cost_us = max(finding.recorded_us * (finding.saved_us is not None), finding.ceiling_us or 0)
        if saved_us > _NOTABLE_SAVING * span_us or cost_us > _NOTABLE_COST * span_us:
            apart_us, reported = apart_us + max(saved_us, _NOTABLE_SAVING * span_us), True
            yield finding, group


def finding_of(
    study: Study, kind: str, place: str | None, calls: Column, proposal: Proposal, end_ns: int
) -> TimelineFinding:
    span_ns, recorded = max(study.recording.span_ns, 1), study.time_in(calls)
    saved = None if proposal.plan is None else end_ns - study.replay.end_ns(proposal.plan)
    ceiling, evidence = None, proposal.evidence
    if proposal.boldest:
        ceiling = end_ns - study.replay.end_ns(proposal.boldest[1])
        if ceiling > (saved or 0) + _NOTABLE_SAVING * span_ns:
            evidence += f" {proposal.boldest[0]} would save at most {duration(ceiling)}."
    if saved is None:
        verdict = proposal.action
    elif saved < 0:
        verdict = f"{proposal.action} would be {duration(-saved)} slower"
    elif saved == 0:
        verdict = f"{proposal.action} saves nothing"
    else:
        verdict = f"{proposal.action} saves {'only ' * (4 * saved < recorded)}{duration(saved)}"
    remedy = proposal.own_remedies.get(study.framework, proposal.remedy)
    return TimelineFinding(
        kind=kind,
        title=f"{proposal.subject}; {verdict}",
        kernel=proposal.kernel,
        place=place,
        evidence=evidence,
        remedy=remedy if (saved or 0) >= 0 else "Leave it: the fix costs more than it saves.",
        certain=proposal.certain,
        saved_us=None if saved is None else saved / 1000,
        saved_share=None if saved is None else saved / span_ns,
        events=len(calls),
        recorded_us=recorded / 1000,
        ceiling_us=None if ceiling is None else ceiling / 1000,
    )


def duration(ns: float) -> str:
    if ns >= 1e10:
        return f"{ns / 1e9:,.1f} s"
    return f"{ns / 1e6:,.1f} ms" if ns >= 1e6 else f"{ns / 1e3:.1f} us"


def size(count: float) -> str:
    power = min(max(int(count).bit_length() - 1, 0) // 10, 3)
    return f"{count / 1024**power:,.4g} {('bytes', 'KiB', 'MiB', 'GiB')[power]}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"

"""Diagnose a timeline: find suspects, and replay it with each one fixed."""

import os
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from diffperf.diagnose.timeline.activity import activity, covered_ns
from diffperf.diagnose.timeline.findings.allocations import find_allocations
from diffperf.diagnose.timeline.findings.copies import find_duplicates, find_small_copies
from diffperf.diagnose.timeline.findings.idling import find_idling
from diffperf.diagnose.timeline.findings.launches import find_launches
from diffperf.diagnose.timeline.findings.pinning import find_blocking_copies
from diffperf.diagnose.timeline.findings.sites import Sites
from diffperf.diagnose.timeline.findings.startup import starting
from diffperf.diagnose.timeline.findings.suspects import Study, judge
from diffperf.diagnose.timeline.findings.syncs import find_syncs
from diffperf.diagnose.timeline.model.program import build_program
from diffperf.diagnose.timeline.model.recording import Recording, Work
from diffperf.diagnose.timeline.model.replay import Replay
from diffperf.diagnose.timeline.perfetto import write_perfetto
from diffperf.diagnose.timeline.readers.reading import read_recording
from diffperf.diagnose.timeline.result import KernelTotal, Timeline
from diffperf.support.errors import ModelWarning
from diffperf.support.progress import progress_bar

_TOP_KERNELS = 50
_DETECTORS = (
    find_small_copies,
    find_blocking_copies,
    find_syncs,
    find_allocations,
    find_launches,
    find_duplicates,
)


def timeline(path: str | os.PathLike[str], *, progress: bool = False) -> Timeline:
    """What to fix in a profile from PyTorch, JAX or Nsight Systems, and what it saves."""
    with progress_bar(progress, "Timeline", 2 + len(_DETECTORS)) as advance:
        recording = read_recording(Path(path))
        advance(1)
        result = analyse(recording, Path(path).name, advance)
    if not len(recording.operations) or not len(recording.calls):
        lacking = "API calls" if len(recording.operations) else "GPU operations"
        message = f"{path} records no {lacking}, so most kinds of waste cannot be seen."
        warnings.warn(message, ModelWarning, stacklevel=2)
    return result


def study_of(recording: Recording) -> Study:
    replay = Replay(program := build_program(recording))
    return Study(recording, replay, Sites(recording, program), starting(replay))


def analyse(
    recording: Recording, name: str, advance: Callable[[float], None] = lambda _: None
) -> Timeline:
    study = study_of(recording)
    replay, program = study.replay, study.replay.program
    end_ns = replay.end_ns(replay.plan())
    advance(1)
    marks = []
    for detect in _DETECTORS:
        for suspects in detect(study):
            marks += [(f, program.calls.take(c)) for f, c in judge(study, suspects, end_ns)]
        advance(1)
    marks += [(each, program.calls.take(np.zeros(0, int))) for each in find_idling(recording)]
    marks.sort(key=lambda mark: (mark[0].saved_us is None, -(mark[0].saved_us or 0)))

    operations, span_ns = recording.operations, recording.span_ns
    called = np.append(recording.calls.name, recording.untimed_calls.name)
    names, counts = np.unique(called, return_counts=True)
    syncs = [recording.names[name].endswith("Synchronize") for name in names]
    ran = operations, recording.untimed_operations
    return Timeline(
        name=name,
        kernels=sum(int((each.work == Work.KERNEL).sum()) for each in ran),
        sync_calls=int(counts[np.array(syncs, bool)].sum()),
        memcpy_bytes=sum(int(each.bytes[each.work >= Work.UPLOAD].sum()) for each in ran),
        span_us=span_ns / 1000,
        gpu_busy_us=float(covered_ns(operations.start, operations.end, np.array([span_ns]))[0])
        / 1000,
        replay_error_us=replay.drift_ns() / 1000,
        findings=tuple(finding for finding, _ in marks),
        top_kernels=_top_kernels(recording),
        activity=activity(replay, span_ns),
        _write_perfetto=partial(write_perfetto, recording=recording, marks=marks),
    )


def _top_kernels(recording: Recording) -> tuple[KernelTotal, ...]:
    kernels = recording.operations.take(recording.operations.work == Work.KERNEL)
    names, rows, launches = np.unique(kernels.name, return_inverse=True, return_counts=True)
    times = np.bincount(rows, kernels.duration)
    return tuple(
        KernelTotal(recording.names[names[row]], int(launches[row]), float(times[row]) / 1000)
        for row in np.argsort(-times, kind="stable")[:_TOP_KERNELS]
    )

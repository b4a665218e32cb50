"""Needless and misplaced synchronisations."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from diffperf.diagnose.timeline.findings.repeats import proven, repeats
from diffperf.diagnose.timeline.findings.suspects import Proposal, Study, Suspects, duration
from diffperf.diagnose.timeline.model.lookup import (
    NEVER,
    Column,
    Mask,
    at,
    earliest,
    following,
    mask_of,
    preceding,
)
from diffperf.diagnose.timeline.model.recording import Memory, Work
from diffperf.diagnose.timeline.model.replay import Replay
from diffperf.diagnose.timeline.model.roles import ISSUERS, SYNCS, Role

_WAKING_NS = 100_000  # the longest that a wait takes to return once its work is done


def find_syncs(study: Study) -> Iterator[Suspects]:
    program, waits = study.replay.program, study.replay.waits
    every = program.has(*SYNCS) & (waits.ready_ns > NEVER)
    syncs = every & ~_awaits_unseen(study.replay)
    # With several GPUs, a wait that the file does not name may be for any of them.
    placed = (program.targets.context >= 0) | (program.contexts == 1)
    repeated = syncs & placed & repeats(study.replay)
    sure = proven(study, repeated)
    staged = waits.blocking & program.has(Role.ASYNC_COPY) & (program.work == Work.DOWNLOAD)
    owed = mask_of(program.own_sync[staged], len(syncs))  # CUDA does not promise that these block
    settled = syncs & owed & (waits.ready_ns <= program.calls.start)
    # Something has to wait for the last of the work.
    later = program.has(*ISSUERS) | every & ~repeated
    syncs &= ~repeated & ~owed & (following(program.lane, later) >= 0)
    guarding = _guards(study.replay)
    for chosen, propose in (
        (sure, _drop_proven),
        (repeated & ~sure & ~owed, _drop_repeats),
        (settled, _copy_synchronously),
        (syncs & ~guarding & placed & ~_has_reader(study), _drop),
    ):
        yield Suspects("needless_sync", np.flatnonzero(chosen), partial(propose, study))
    yield Suspects("misplaced_sync", np.flatnonzero(syncs & guarding), partial(_move, study))


def _awaits_unseen(replay: Replay) -> Mask:
    """Waits for work that has no record, such as a host function or a prefetch."""
    program, calls = replay.program, replay.program.calls
    # A copy that is not recorded as one may be a download.
    unseen = program.has(Role.UNSEEN) | program.has(Role.ASYNC_COPY) & (program.work < Work.UPLOAD)
    # Its stream is unknown: take the next run of waits, and the next wait for a whole device.
    runs = preceding(calls.process, program.has(*ISSUERS, Role.UNSEEN))
    nexts = following(calls.process, program.has(*SYNCS))[unseen]
    found = np.isin(runs, runs[nexts[nexts >= 0]])
    found |= mask_of(following(calls.process, program.has(Role.DEVICE_SYNC))[unseen], len(calls))
    unexplained = calls.end - np.maximum(calls.start, replay.waits.ready_ns)
    return found | (unexplained > np.maximum(calls.duration // 2, _WAKING_NS))


def _has_reader(study: Study) -> Mask:
    """Waits after which the host needs no copy to read a result: a time, or managed memory."""
    program = study.replay.program
    process, timers = program.calls.process, study.calls_to("EventElapsedTime")
    timed = at(timers, following(program.lane, timers | program.has(*ISSUERS)), False)
    managing = np.append(
        process[study.calls_to("Managed") | study.calls_to("MemPrefetch")],
        program.operations.process[program.operations.memory == Memory.MANAGED],
    )
    return timed | np.isin(process, managing)


def _guards(replay: Replay) -> Mask:
    """The first wait that covers each asynchronous download."""
    program, waits = replay.program, replay.waits
    operations = program.operations
    returned = at(waits.blocking, program.launcher, False)
    downloads = np.flatnonzero((operations.work == Work.DOWNLOAD) & ~returned)
    stream = at(operations.stream, waits.awaited)
    holding = program.has(*SYNCS) | waits.blocking
    by_stream = earliest(stream, waits.awaited, operations.stream[downloads], downloads, holding)
    # A free also drains the device, but no program counts on that to read its results.
    by_device = earliest(
        waits.device,
        np.arange(len(stream)),
        operations.device[downloads],
        program.issued[downloads],
        holding,
    )
    both = np.minimum(by_stream, by_device)
    return mask_of(np.where(both < 0, np.maximum(by_stream, by_device), both), len(stream))


def waiting_ns(replay: Replay, calls: Column) -> int:
    """How long the GPU was at work during the calls, on what they waited for."""
    made = replay.program.calls
    ready = np.clip(replay.waits.ready_ns[calls], made.start[calls], made.end[calls])
    return int((ready - made.start[calls]).sum())


def _subject(study: Study, calls: Column) -> str:
    return f"{duration(study.time_in(calls))} in {study.named(calls)}"


def _overlap(study: Study, calls: Column) -> str:
    busy = duration(waiting_ns(study.replay, calls))
    return f"The GPU works through {busy} of the wait, and that work remains."


def _removal(study: Study, calls: Column, what: str, evidence: str, remedy: str) -> Proposal:
    plan = study.replay.plan()
    plan.remove(calls)
    return Proposal(f"{_subject(study, calls)} {what}", "removal", evidence, remedy, plan)


def _drop_proven(study: Study, calls: Column) -> Proposal:
    evidence = "Each comes straight after a call that waits for the same stream or context."
    remedy = "Keep the first wait, and remove the one after it."
    proposal = _removal(study, calls, "with nothing to wait for", evidence, remedy)
    return replace(proposal, certain=True)


def _drop_repeats(study: Study, calls: Column) -> Proposal:
    return _removal(
        study,
        calls,
        "with nothing recorded to wait for",
        "Each follows another wait. The file does not show that the two are always for the same"
        " work, with no call or other thread adding more in between.",
        "If they are, keep the first wait and remove the one after it.",
    )


def _copy_synchronously(study: Study, calls: Column) -> Proposal:
    return _removal(
        study,
        calls,
        "after copies that had already finished",
        "Each follows an asynchronous copy to the host that blocked. CUDA does not promise that it"
        " will, and with pinned memory it does not.",
        "Replace the copy and its wait by one synchronous copy. Do not remove the wait alone.",
    )


def _drop(study: Study, calls: Column) -> Proposal:
    proposal = _removal(
        study,
        calls,
        "with no result to read",
        f"The file shows no copy to the host pending. {_overlap(study, calls)}",
        "Remove the synchronisation, unless the host then reads mapped memory or a graph's output,"
        " reuses an upload's buffer, takes a time, or lets another thread, process or library use"
        " the result. Order streams and GPUs with events instead.",
    )
    torch = (
        "Remove torch.cuda.synchronize(), unless it ends a timing or guards the buffer of a"
        " non_blocking=True copy. Order streams with stream.wait_stream() instead."
    )
    jax = "Remove .block_until_ready(), unless it ends a timing."
    return replace(proposal, own_remedies={"torch": torch, "jax": jax})


def _move(study: Study, calls: Column) -> Proposal:
    plan, boldest = study.replay.plan(), study.replay.plan()
    plan.postpone(calls)
    boldest.remove(calls)
    return Proposal(
        f"{_subject(study, calls)} for copies to the host",
        "waiting later",
        f"{_overlap(study, calls)} The file does not show when the data is first used; the"
        " estimate moves each wait to the next one.",
        "Record an event after the copy, and wait for it only where the data is first used.",
        plan,
        ("Never waiting here", boldest),
        own_remedies={
            "torch": "Record a torch.cuda.Event after the non_blocking=True copy, and call its "
            ".synchronize() only where the data is first used."
        },
    )

"""Blocking and pageable copies, and pinned memory that does not pay."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from diffperf.diagnose.timeline.findings.suspects import (
    Proposal,
    Study,
    Suspects,
    counted,
    duration,
    size,
)
from diffperf.diagnose.timeline.model.lookup import Column, at, group_max, preceding, typical
from diffperf.diagnose.timeline.model.plan import Plan
from diffperf.diagnose.timeline.model.recording import Memory, Work
from diffperf.diagnose.timeline.model.replay import Replay
from diffperf.diagnose.timeline.model.roles import Role
from diffperf.diagnose.timeline.model.waits import SMALL_BYTES

# Round figures for what a file cannot show; docs/kernels/timelines.md gives their source.
PINNED_SPEEDUP = 2
_PIN_NS_PER_BYTE = 0.3  # to pin and to release
_PAGEABLE_BYTES_PER_NS = 10
_LARGE_BYTES = 1 << 20  # enough to measure a bandwidth
_TORCH_PINNING = (
    "Give the DataLoader pin_memory=True, or call .pin_memory() once on a tensor that is reused,"
    " and copy with non_blocking=True. Do not change the tensor before that copy is done."
)
_UNBLOCKING = {
    Work.UPLOAD: {
        "torch": "Copy with .to(device, non_blocking=True), from pinned memory (pin_memory=True).",
        "jax": "Call jax.device_put a step before the array is needed.",
    },
    Work.DOWNLOAD: {
        "torch": (
            "Keep the result on the GPU, without .item(), .cpu() or print, until it is needed. Or"
            " copy it with non_blocking=True, and synchronise just before its use."
        ),
        "jax": "Call .copy_to_host_async() early, and float() or np.asarray() only where needed.",
    },
}
_DIRECTIONS = {Work.UPLOAD: "to the GPU", Work.DOWNLOAD: "to the host"}


def find_blocking_copies(study: Study) -> Iterator[Suspects]:
    program, blocking = study.replay.program, study.replay.waits.blocking
    behind = study.replay.behind_ns
    for work in _DIRECTIONS:
        calls = np.flatnonzero(blocking & (program.work == work) & ~study.starting)
        # A site's copies mostly wait for earlier work, or mostly move data.
        sites = study.sites.of_calls(calls)[0]
        waiting = np.bincount(sites, 2 * behind[calls] - program.calls.duration[calls]) > 0
        hidden = waiting[sites] | ~program.pageable[calls]
        yield Suspects("implicit_sync", calls[hidden], partial(_unblock, study))
        yield Suspects("pageable_copy", calls[~hidden], partial(_pin, study))

    process = program.calls.process
    copies, pins = program.has(Role.COPY), program.has(Role.PIN, Role.UNPIN)
    # With API calls alone, a copy's time is its own only if no kernel can be running.
    kernels = program.has(Role.LAUNCH, Role.GRAPH_LAUNCH)
    unseen = copies & ~np.isin(process, np.append(program.operations.process, process[kernels]))
    pinning = np.isin(process, process[pins])
    yield Suspects("pageable_copy", np.flatnonzero(unseen & ~pinning), partial(_pin_unseen, study))

    pinned = unseen | program.transfers & np.isin(program.memory, (Memory.PINNED, Memory.UNKNOWN))
    served = np.setdiff1d(process[pinned], process[pinned & ~copies])  # none gains an overlap
    calls = np.flatnonzero(pins & np.isin(process, served))
    moving = np.where(
        unseen, program.calls.duration, at(program.operations.duration, program.operation)
    )
    serving = np.flatnonzero(pinned & np.isin(process, served))
    gained_ns = (PINNED_SPEEDUP - 1) * moving[serving].sum()
    cost_ns = study.time_in(calls) - _context_ns(study.replay, calls, serving).sum()
    if cost_ns > gained_ns and program.has(Role.PIN)[calls].any():
        place = study.sites.of_calls(calls[:1])[1]
        propose = partial(_unpin, study, serving)
        yield Suspects("costly_pinning", calls, propose, (np.zeros_like(calls), place))


def _context_ns(replay: Replay, calls: Column, copies: Column) -> Column:
    """A process's first call starts CUDA. Of its time, pinning explains only what the largest
    copy needs."""
    program = replay.program
    unseen_bytes = program.calls.duration[copies] * PINNED_SPEEDUP * _PAGEABLE_BYTES_PER_NS
    largest = np.where(program.unrecorded[copies], unseen_bytes, program.bytes[copies]).max(
        initial=0
    )
    first = preceding(program.calls.process, ~program.has(Role.OTHER))[calls] < 0
    return first * np.maximum(program.calls.duration[calls] - int(largest * _PIN_NS_PER_BYTE), 0)


def _charge_pinning(replay: Replay, plan: Plan, calls: Column, sizes: np.ndarray) -> int:
    """Each lane pins one buffer, of its largest copy's size, before its first copy."""
    _, first, lanes = np.unique(replay.program.lane[calls], return_index=True, return_inverse=True)
    costs = np.rint(group_max(lanes, sizes, len(first)) * _PIN_NS_PER_BYTE).astype(np.int64)
    plan.gap_ns[calls[first]] += costs
    return int(costs.sum())


def _pinned_plan(replay: Replay, calls: Column) -> tuple[Plan, int]:
    """The copies use pinned memory and still block. Also gives the cost of pinning."""
    program, plan = replay.program, replay.plan()
    operations = program.operations
    plan.cheapen(calls)
    calls = calls[program.pageable[calls]]
    copies = program.operation[calls]
    copies = copies[operations.bytes[copies] > SMALL_BYTES]
    known = operations.work == program.work[calls[:1]].max(initial=-1)
    known &= (operations.memory == Memory.PINNED) & (operations.bytes >= _LARGE_BYTES)
    recorded = operations.duration[copies]
    if known.any():
        ns_per_byte = np.median(operations.duration[known] / operations.bytes[known])
        plan.duration_ns[copies] = np.minimum(
            recorded, np.rint(operations.bytes[copies] * ns_per_byte)
        )
    else:
        plan.duration_ns[copies] = recorded // PINNED_SPEEDUP
    return plan, _charge_pinning(replay, plan, calls, program.bytes[calls])


def _never_waiting(replay: Replay, calls: Column) -> Plan:
    plan = _pinned_plan(replay, calls)[0]
    plan.remove(replay.program.own_sync[calls])
    plan.never_wait(calls)
    return plan


def _facts(study: Study, calls: Column) -> str:
    program = study.replay.program
    moving = duration(program.operations.duration[program.operations_of(calls)].sum())
    syncs = program.own_sync[calls]
    text = f"Moving {size(program.bytes[calls].sum())} takes the GPU {moving}."
    if (syncs >= 0).any():
        followers = counted(int((syncs >= 0).sum()), "synchronisation")
        text += f" Only {duration(study.time_in(syncs))} shows in the {followers} after the copies."
    return text


def _unblock(study: Study, calls: Column) -> Proposal:
    program = study.replay.program
    plan, cost_ns = _pinned_plan(study.replay, calls)
    # A synchronisation straight after a copy goes with it, unless it waits for other work too.
    syncs = program.own_sync[calls]
    plan.remove(syncs[at(study.replay.waits.ready_ns, syncs) <= study.replay.waits.ready_ns[calls]])
    plan.postpone(calls)
    kinds = [Memory(kind).name.lower() for kind in np.unique(program.memory[calls])]
    memory = "" if "unknown" in kinds else f"use {' and '.join(kinds)} memory and "
    behind = duration(study.replay.behind_ns[calls].sum())
    return Proposal(
        f"{duration(study.time_in(calls))} of hidden waiting in {study.named(calls)}",
        "waiting later",
        f"These copies {_DIRECTIONS[Work(program.work[calls[0]])]} {memory}block"
        f" the host. {_facts(study, calls)} For {behind} they stand behind"
        " earlier GPU work, which remains. The estimate moves each wait to the next one"
        + (f", and counts {duration(cost_ns)} for pinning." if cost_ns else "."),
        "Copy asynchronously with pinned memory, and wait only where the buffer is next used.",
        plan,
        (
            "Never waiting here, as when results are used a step later,",
            _never_waiting(study.replay, calls),
        ),
        own_remedies=_UNBLOCKING[Work(program.work[calls[0]])],
    )


def _pin(study: Study, calls: Column) -> Proposal:
    program = study.replay.program
    plan, cost_ns = _pinned_plan(study.replay, calls)
    direction = _DIRECTIONS[Work(program.work[calls[0]])]
    # Pinning lets every asynchronous copy of a buffer return early, and any may share this one.
    safe = np.isin(program.memory, (Memory.DEVICE, Memory.PINNED))
    racing = program.calls.process[program.has(Role.ASYNC_COPY) & ~safe]
    return Proposal(
        f"{duration(study.time_in(calls))} in {study.named(calls)} of pageable data {direction}",
        "pinning",
        f"The driver stages each copy of about {size(typical(program.bytes[calls], 0))} while the"
        f" host waits. {_facts(study, calls)} The estimate counts {duration(cost_ns)} to pin one"
        " buffer and reuse it.",
        "Pin the buffer once (cudaHostAlloc) and reuse it. An asynchronous copy"
        " then returns at once, so wait before the buffer's next use.",
        plan,
        ("Also making the copies non-blocking", _never_waiting(study.replay, calls)),
        certain=not np.isin(program.calls.process[calls], racing).any(),
        own_remedies={"torch": _TORCH_PINNING},
    )


def _pin_unseen(study: Study, calls: Column) -> Proposal:
    plan, taken = study.replay.plan(), study.replay.program.calls.duration[calls]
    plan.own_ns[calls] = taken // PINNED_SPEEDUP
    cost_ns = _charge_pinning(study.replay, plan, calls, taken * _PAGEABLE_BYTES_PER_NS)
    return Proposal(
        f"{duration(taken.sum())} in {study.named(calls)}, probably with pageable memory",
        "pinning",
        "The file has no record of the copies, and no call that pins memory. Going by their time,"
        f" pinning would shorten them by {duration(taken.sum() - plan.own_ns[calls].sum())} and"
        f" cost {duration(cost_ns)}. It pays only for a buffer that is copied many times.",
        "Pin the buffer once (cudaHostAlloc) and reuse it.",
        plan,
    )


def _unpin(study: Study, copies: Column, calls: Column) -> Proposal:
    program, plan = study.replay.program, study.replay.plan()
    plan.remove(calls)
    plan.own_ns[calls] = _context_ns(study.replay, calls, copies)
    plan.duration_ns[program.operations_of(copies)] *= PINNED_SPEEDUP
    plan.own_ns[copies[program.operation[copies] < 0]] *= PINNED_SPEEDUP
    return Proposal(
        f"{duration(study.time_in(calls))} in {study.named(calls)}",
        "pageable memory",
        f"The pinned memory serves {study.named(copies)} of {duration(study.time_in(copies))} in"
        f" all. From pageable memory they would take about {PINNED_SPEEDUP} times as long.",
        "Use ordinary memory for a buffer that is copied only a few times, unless kernels read it.",
        plan,
    )

"""Copies that could be batched, and copies that may repeat an earlier one."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from diffperf.diagnose.timeline.findings.suspects import Proposal, Study, Suspects, duration, size
from diffperf.diagnose.timeline.model.lookup import Column, Mask, at, combined, preceding, typical
from diffperf.diagnose.timeline.model.plan import Plan
from diffperf.diagnose.timeline.model.recording import Numbering, Work
from diffperf.diagnose.timeline.model.roles import COPIES, ISSUERS, Role
from diffperf.diagnose.timeline.model.waits import SLACK_NS, SMALL_BYTES

_BATCH = 4  # the fewest copies worth batching
_BYTES_PER_NS = 10  # at which a batch moves the bytes that it gains


def find_small_copies(study: Study) -> Iterator[Suspects]:
    """A batch is a run of small copies in one direction, with no other GPU work among them."""
    program = study.replay.program
    small = program.has(*COPIES) & (program.operation >= 0) & (program.bytes <= SMALL_BYTES)
    small &= program.bytes > 0  # else the file does not say
    small &= ~study.starting
    before = preceding(program.lane, _has_work(study))
    continues = at(small, before, False) & (at(program.work, before) == program.work)
    first = np.where(continues, preceding(program.lane, small & ~continues), np.arange(len(small)))
    calls = np.flatnonzero(small)
    calls = calls[np.bincount(first[calls])[first[calls]] >= _BATCH]
    sites, places = study.sites.of_calls(first[calls])
    yield Suspects("small_copies", calls, partial(_batch, study, first), (sites, places))


def _has_work(study: Study) -> Mask:
    """A quick memset or copy without a record is an empty one. A kernel may only have been lost."""
    program = study.replay.program
    empty = program.unrecorded & (program.has(*COPIES) | study.calls_to("Memset"))
    empty &= program.calls.duration <= program.call_ns + SLACK_NS
    return program.has(*ISSUERS, Role.UNSEEN) & ~empty


def _batch(study: Study, first: Column, calls: Column) -> Proposal:
    program = study.replay.program
    kept, batch = np.unique(first[calls], return_inverse=True)
    merged = calls != first[calls]
    plan = _without(study, calls[merged])
    gained = np.bincount(batch, program.bytes[calls] * merged) // _BYTES_PER_NS
    plan.duration_ns[program.operation[kept]] += gained.astype(np.int64)
    taken = study.time_in(calls) + study.time_in(program.own_sync[calls])
    return Proposal(
        f"{len(calls):,} copies of about {size(typical(program.bytes[calls], 0))} each",
        "batching",
        f"They move {size(program.bytes[calls].sum())} in all, in {len(kept):,} unbroken"
        f" run{'s' * (len(kept) > 1)}. The calls and their synchronisations take {duration(taken)}."
        " The estimate keeps one copy for each run, and also drops the framework's operators"
        " around the others.",
        "Keep the values in one buffer and copy it once, or do the work where the data is.",
        plan,
        own_remedies={
            "torch": "Work on whole tensors, not with .item() or an index for each element. Join "
            "small tensors with torch.stack, and move them once.",
            "jax": "Join the arrays with jnp.stack and move them once, or loop inside jax.jit.",
        },
    )


def _without(study: Study, calls: Column) -> Plan:
    """The copies go, with each synchronisation that waited for one of them and no more."""
    program, waits, plan = study.replay.program, study.replay.waits, study.replay.plan()
    syncs = program.own_sync[calls]
    # After asynchronous copies, the last synchronisation also covers the copy that stays.
    before = preceding(program.lane, _has_work(study))[calls]
    settled = at(waits.blocking | (program.own_sync >= 0), before, False)
    study.sites.remove_with_operators(
        plan, np.append(calls, syncs[settled | waits.blocking[calls]])
    )
    return plan


def find_duplicates(study: Study) -> Iterator[Suspects]:
    program = study.replay.program
    calls = np.flatnonzero(program.transfers)
    numbers, addresses = Numbering({None: -1}), study.recording.addresses
    ends = [addresses.get(each, (None, None)) for each in program.calls.correlation[calls].tolist()]
    source, target = (
        np.array([[numbers[a], numbers[b]] for a, b in ends], np.int64).reshape(-1, 2).T
    )
    process, sizes, work = program.calls.process[calls], program.bytes[calls], program.work[calls]
    sites = np.where(target < 0, study.sites.of_calls(calls)[0], -1)
    # The last copy to the same address; without addresses, the last of its size from its site.
    before = preceding(combined(process, work, target, sites, np.where(target < 0, sizes, -1)))
    repeats = (before >= 0) & (at(source, before) == source) & (at(sizes, before) == sizes)
    # A download brings new data if anything can have written to the device since the last.
    writers = _has_work(study) & ~(program.transfers & (program.work == Work.DOWNLOAD))
    written = preceding(program.calls.process, writers)[calls] > at(calls, before)
    repeats &= (work == Work.UPLOAD) | ~written
    repeats &= ~study.starting[calls]
    same, alike = repeats & (target >= 0), repeats & (target < 0) & (sizes > SMALL_BYTES)
    yield Suspects("duplicate_transfer", calls[same], partial(_drop_same, study))
    yield Suspects("duplicate_transfer", calls[alike], partial(_drop_alike, study))


_REMEDY = "If the data has not changed, copy it once and keep it."


def _drop_same(study: Study, calls: Column) -> Proposal:
    moved = size(study.replay.program.bytes[calls].sum())
    return Proposal(
        f"{moved} copied again between the same addresses, in {study.named(calls)}",
        "copying once",
        "Source, destination and size equal an earlier copy's. The file does not hold the data.",
        _REMEDY,
        _without(study, calls),
    )


def _drop_alike(study: Study, calls: Column) -> Proposal:
    moved = size(study.replay.program.bytes[calls].sum())
    return Proposal(
        f"{moved} in {study.named(calls)} of the same size as an earlier one",
        "the data may repeat",
        "The file has neither addresses nor data, and new batches look the same.",
        _REMEDY,
        None,
        ("If every one is a duplicate, dropping them", _without(study, calls)),
    )

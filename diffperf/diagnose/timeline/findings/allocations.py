"""Memory that is freed and allocated again, and frees that wait for the GPU."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial

import numpy as np

from diffperf.diagnose.timeline.findings.suspects import Proposal, Study, Suspects, duration
from diffperf.diagnose.timeline.findings.syncs import waiting_ns
from diffperf.diagnose.timeline.model.lookup import Column
from diffperf.diagnose.timeline.model.roles import FREES, Role
from diffperf.diagnose.timeline.model.waits import SLACK_NS

_RATIO = 100  # the most by which allocating a block takes longer than freeing it
_BLOCKS = 8  # the latest frees, among which an allocation looks for one
_POOLS = {
    (Role.ALLOCATE, Role.FREE): "Allocate once outside the loop, or use a pool (cudaMallocAsync).",
    (Role.PIN, Role.UNPIN): "Pin the buffer once, outside the loop, and reuse it.",
}


def find_allocations(study: Study) -> Iterator[Suspects]:
    program = study.replay.program
    waiting = program.has(*FREES) & (study.replay.waits.ready_ns > program.calls.start + SLACK_NS)
    for roles, remedy in _POOLS.items():
        frees, allocations = _pairs(study, *roles)
        waiting[frees] = False
        sites, places = study.sites.of_calls(frees)
        calls, propose = np.append(allocations, frees), partial(_pool, study, remedy)
        yield Suspects("allocation_churn", calls, propose, (np.tile(sites, 2), places))
    yield Suspects("implicit_sync", np.flatnonzero(waiting), partial(_free_later, study))


def _pairs(study: Study, allocate: Role, free: Role) -> tuple[Column, Column]:
    """Each allocation that a pool could serve, with the free that would have filled the pool."""
    program = study.replay.program
    taken = program.calls.duration
    pools: dict[int, list[int]] = defaultdict(list)
    pairs = []
    allocated = set()  # cudaFree(0), before any allocation, only starts CUDA
    starting = set(np.flatnonzero(study.starting).tolist())
    calls = np.flatnonzero(program.has(allocate, free))
    rows = (
        column.tolist() for column in (calls, program.role[calls], program.calls.process[calls])
    )
    for call, role, process in zip(*rows, strict=True):
        if role == allocate:
            allocated.add(process)
            pool = pools[process]
            # A free that is far quicker released nothing, or a far smaller block.
            fits = [
                n
                for n in range(-min(len(pool), _BLOCKS), 0)
                if taken[call] <= _RATIO * taken[pool[n]]
            ]
            if fits and call not in starting:
                pairs.append((pool.pop(fits[-1]), call))
        elif process in allocated and call not in starting:
            pools[process].append(call)
    frees, allocations = np.array(pairs, np.int64).reshape(-1, 2).T
    return frees, allocations


def _pool(study: Study, remedy: str, calls: Column) -> Proposal:
    plan = study.replay.plan()
    plan.remove(calls)
    return Proposal(
        f"{duration(study.time_in(calls))} in {study.named(calls)}",
        "reusing the memory",
        f"Memory is freed and then allocated again. For {duration(waiting_ns(study.replay, calls))}"
        " the frees wait for the GPU. The estimate assumes that the freed block fits.",
        remedy,
        plan,
        own_remedies={
            "torch": "Do not call torch.cuda.empty_cache() or .pin_memory() in the loop. If sizes "
            "vary, set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True."
        },
    )


def _free_later(study: Study, calls: Column) -> Proposal:
    plan = study.replay.plan()
    plan.never_wait(calls)
    return Proposal(
        f"{duration(waiting_ns(study.replay, calls))} of hidden waiting in {study.named(calls)}",
        "freeing without a wait",
        "A free waits until the device has finished all its work, and that work remains.",
        "Use cudaMallocAsync and cudaFreeAsync, or free after the next synchronisation.",
        plan,
    )

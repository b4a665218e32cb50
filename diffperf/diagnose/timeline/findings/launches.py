"""Stretches in which the GPU finishes kernels faster than the host launches them."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from diffperf.diagnose.timeline.findings.suspects import Proposal, Study, Suspects, duration
from diffperf.diagnose.timeline.model.lookup import Column, at, group_max, preceding
from diffperf.diagnose.timeline.model.recording import Work
from diffperf.diagnose.timeline.model.roles import Role

_STARVED = 8  # the fewest launches to an idle stream that make a stretch
_DISPATCH_NS = 250_000  # a longer pause between launches is the program's own work
_NODE_NS = 1_000  # the host's cost for each node of a graph launch


def find_launches(study: Study) -> Iterator[Suspects]:
    program = study.replay.program
    made, here = program.calls, np.arange(len(program.calls))
    on_device = program.has(Role.ASYNC_COPY) & (program.work == Work.OTHER_COPY)
    launches = (program.has(Role.LAUNCH) | on_device) & (program.operation >= 0)
    launches |= program.unrecorded & program.has(Role.LAUNCH, Role.ASYNC_COPY)  # no break in a run
    launches &= made.duration <= _DISPATCH_NS  # else it loads a module, which a graph does too
    before = preceding(program.lane, ~program.has(Role.OTHER, Role.RECORD, Role.STREAM_WAIT))
    continues = at(launches, before, False) & (made.start - at(made.end, before) <= _DISPATCH_NS)
    first = np.where(continues, preceding(program.lane, launches & ~continues), here)
    calls = np.flatnonzero(launches & ~program.unrecorded)
    starved = np.bincount(first[calls], study.replay.order.starved[program.operation[calls]])
    calls = calls[starved[first[calls]] >= _STARVED]
    firsts, stretch = np.unique(first[calls], return_inverse=True)
    sites, places = study.sites.of_stretches(firsts, group_max(stretch, calls, len(firsts)))
    yield Suspects("launch_bound", calls, partial(_graph, study, first), (sites[stretch], places))


def _graph(study: Study, first: Column, calls: Column) -> Proposal:
    program, plan = study.replay.program, study.replay.plan()
    made, operations = program.calls, program.operations
    firsts, stretch = np.unique(first[calls], return_inverse=True)
    lasts = group_max(stretch, calls, len(firsts))
    last_of = np.full(len(made), -1)
    last_of[firsts] = lasts
    inside = np.arange(len(made)) <= at(last_of, preceding(program.lane, last_of >= 0))
    plan.gap_ns[inside] = plan.own_ns[inside] = 0
    plan.never_wait(np.flatnonzero(inside))
    plan.own_ns[calls[calls != first[calls]]] = _NODE_NS
    launched = program.operation[calls]
    plan.latency_ns[launched] = np.minimum(plan.latency_ns[launched], 2 * program.call_ns)
    name = np.bincount(operations.name[launched]).argmax()
    host_ns = (made.end[lasts] - made.start[firsts]).sum()
    return Proposal(
        f"{len(calls):,} launches take the host {duration(host_ns)} and the GPU"
        f" {duration(operations.duration[launched].sum())}",
        "a CUDA graph",
        f"{study.replay.order.starved[launched].sum():,} of them find their stream idle. The"
        f" estimate replays {len(firsts):,} stretch{'es' * (len(firsts) > 1)} as graphs, without"
        " the host's work between launches. It assumes that they were captured beforehand.",
        "Fuse the kernels or give each more work. Capture a stretch that repeats as a CUDA graph.",
        plan,
        kernel=study.recording.names[name],
        own_remedies={
            "torch": 'Use torch.compile(mode="reduce-overhead") or torch.cuda.graph, or larger '
            "batches.",
            "jax": "Put the whole step inside one jax.jit, and a loop in jax.lax.scan.",
        },
    )

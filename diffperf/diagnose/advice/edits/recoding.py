"""Edits of a kernel's code: instructions that go, and others in the place of some."""

from dataclasses import replace
from typing import Any

import numpy as np

from diffperf.diagnose.advice.edits.dataflow import Chosen, Dataflow
from diffperf.diagnose.advice.edits.steps import Arrangement, rearranged, without
from diffperf.isa import decode
from diffperf.isa.control import Control
from diffperf.isa.terms import INSTRUCTION_BYTES
from diffperf.sim.figures.events import executions
from diffperf.support.array_types import Bool, Int
from diffperf.trace.kernel import ZERO_REGISTER, Kernel, Ops
from diffperf.trace.steps import Steps


def ops_at(ops: Ops, rows: Int[np.ndarray, " rows"]) -> Ops:
    return Ops(*(column[rows] for column in vars(ops).values()))


def with_columns(ops: Ops, chosen: Chosen, **columns: Any) -> Ops:
    """Each value is one for all the chosen, or a whole column."""
    old = vars(ops)
    new = {name: np.where(chosen, value, old[name].T).T for name, value in columns.items()}
    kept = {name: x.astype(old[name].dtype) for name, x in new.items() if name != "opcode"}
    return replace(ops, **new | kept)


def recoded(ops: Ops, chosen: Chosen, opcode: str, passes: Any = 0) -> Ops:
    """The chosen become another instruction, which asks L1 for nothing."""
    meaning = decode(opcode)
    constants = Control(constant_line=Control.unpack(ops.control).constant_line).pack()
    costs = {"passes": passes, "phased_passes": passes, "phases": np.minimum(passes, 1)}
    words = {"opcode": opcode, "unit": meaning.unit, "kind": meaning.kind, "control": constants}
    return with_columns(ops, chosen, **words, **costs, requests=0)


def substituted(kernel: Kernel, others: Ops, stays: Bool[np.ndarray, " requests"]) -> Kernel:
    """An access runs as its row of `others`, unless one of its requests stays."""
    ops, staying = kernel.ops, np.append(0, stays.cumsum())
    both = Ops(*map(np.concatenate, zip(vars(ops).values(), vars(others).values(), strict=True)))

    def arrange(steps: Steps) -> Arrangement:
        first, counts = steps.first_requests(kernel), ops.requests[steps.op]
        goes = (counts > 0) & (staying[first + counts] == staying[first])
        return Arrangement(np.arange(len(goes)), steps.warp, steps.op + len(ops.pc) * goes)

    return rearranged(kernel, arrange, both)


def bypassed(kernel: Kernel, flow: Dataflow, gone: Chosen) -> Kernel:
    """What read the result of an instruction that is gone reads its latest source instead."""
    ops, writers = kernel.ops, flow.usual_writers()
    stand_in = np.where(gone, -1, np.arange(len(gone)))
    for op in flow.instructions(gone):
        stand_in[op] = stand_in[writers[op][writers[op] >= 0]].max(initial=-1)
    register = np.where(stand_in >= 0, ops.destination[stand_in], ZERO_REGISTER)
    sources = np.where((writers >= 0) & gone[writers], register[writers], ops.sources)
    rewired = replace(kernel, ops=replace(ops, sources=sources.astype(np.int32)))
    return without(rewired, lambda steps: gone[steps.op])


def closed_up(kernel: Kernel) -> Kernel:
    """Without gaps where instructions no longer run, which a card would take for jumps."""
    slot = kernel.ops.pc // INSTRUCTION_BYTES
    gone = np.setdiff1d(slot, slot[executions(kernel) > 0])
    pc = kernel.ops.pc - np.searchsorted(gone, slot).astype(np.uint64) * INSTRUCTION_BYTES
    return replace(kernel, ops=replace(kernel.ops, pc=pc))

"""The events of a launch that cost energy."""

from collections import Counter

import numpy as np

from diffperf.gpu.energy import Events
from diffperf.isa import decode
from diffperf.isa.terms import INSTRUCTION_BYTES
from diffperf.support.array_types import Bool, Float, Int
from diffperf.trace.kernel import NO_REGISTER, ZERO_REGISTER, Kernel, Trace, Unit

_STORED_AT_ONCE = 1 << 22


def executions(kernel: Kernel) -> Int[np.ndarray, " ops"]:
    """How often each op runs."""
    start, executed = kernel.warp_start.ravel(), np.zeros(len(kernel.ops.pc))
    ends = start, start + kernel.warp_length.ravel()
    for first in range(0, len(kernel.stream), _STORED_AT_ONCE):
        ops = kernel.stream[first : first + _STORED_AT_ONCE]
        opened, closed = (
            np.bincount(np.clip(x - first, 0, len(ops)), None, len(ops)) for x in ends
        )
        executed += np.bincount(
            ops, np.cumsum(opened[: len(ops)] - closed[: len(ops)]), len(executed)
        )
    return executed.astype(np.int64)


def launch_executions(kernel: Kernel) -> Float[np.ndarray, " ops"]:
    """In the whole launch, with whole loops."""
    executed = executions(kernel).astype(np.float64)
    part = kernel.main_part
    if part and part.executions is not None:
        row = (kernel.ops.pc // INSTRUCTION_BYTES).astype(np.int64)
        executed *= part.executions[row] / np.maximum(np.bincount(row, executed)[row], 1)
    return executed * (kernel.grid_instructions / executed.sum())


def is_general(registers: Int[np.ndarray, "..."]) -> Bool[np.ndarray, "..."]:
    """Whether each is in the register file."""
    return (registers != NO_REGISTER) & (registers < ZERO_REGISTER)


def events_of(kernel: Kernel, l2_sectors: float = 0, dram_sectors: float = 0) -> Events:
    """Only those two depend on the design."""
    ops, executed = kernel.ops, launch_executions(kernel)
    accesses = is_general(np.column_stack([ops.destination, ops.sources])).sum(axis=1)
    by_unit, is_tensor = np.bincount(ops.unit, executed, len(Unit)), ops.unit == Unit.TENSOR
    products = (decode(text).product for text in ops.opcode[is_tensor].tolist())
    counts = (
        executed.sum(),
        executed @ accesses,
        *by_unit[[Unit.INT, Unit.FP32, Unit.FP64, Unit.SFU]],
        executed[is_tensor] @ [each.warp_fmas if each else 0 for each in products],
        executed @ np.where(ops.phased_passes, ops.phased_passes, ops.passes),
    )
    return Events(*map(float, (*counts, l2_sectors, dram_sectors)))


def trace_events(trace: Trace) -> Events:
    """Without the sectors. A launch that repeats is counted once."""
    launches, kernels = Counter(map(id, trace.kernels)), {id(x): x for x in trace.kernels}
    totals = sum(count * np.array(events_of(kernels[key])) for key, count in launches.items())
    return Events(*map(float, totals))  # type: ignore[arg-type]

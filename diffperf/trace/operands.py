"""The registers that each op's operands span, and those that it finds in the reuse cache."""

import numpy as np

from diffperf.isa.spans import register_spans
from diffperf.support.array_types import Int32
from diffperf.trace.kernel import MAX_SOURCES, NO_REGISTER, ZERO_REGISTER, Ops

MOST_REGISTERS = 4


def operand_registers(ops: Ops) -> Int32[np.ndarray, "ops 6"]:
    """From 1 to 4, for the destination and each source."""
    listed = (ops.sources <= ZERO_REGISTER).sum(axis=1).tolist()
    rows = [
        register_spans(opcode, count) + (1,) * (MAX_SOURCES - count)
        for opcode, count in zip(ops.opcode.tolist(), listed, strict=True)
    ]
    spans = np.minimum(rows, MOST_REGISTERS)
    first = np.column_stack([ops.destination, ops.sources])
    # A wide operand is aligned, so one that is not was misjudged: a trace omits some sources.
    is_wide = (first != NO_REGISTER) & (first + spans <= ZERO_REGISTER) & (first % 2 == 0)
    return np.where(is_wide, spans, 1).astype(np.int32)


def reused_sources(ops: Ops) -> Int32[np.ndarray, "ops 5"]:
    """1 where the instruction before read the same register in the same place, and kept it.

    A compiler marks such sources for the reuse cache, but a trace does not record the marks.
    A register that one instruction names twice is also read once.
    """
    before = np.roll(np.arange(len(ops.pc)), 1)
    follows = (ops.unit == ops.unit[before]) & (ops.pc > ops.pc[before]) & (ops.passes == 0)
    same = (ops.sources == ops.sources[before]) & (ops.sources != ops.destination[before, None])
    repeated = np.tril(ops.sources[:, :, None] == ops.sources[:, None], -1).any(axis=2)
    return ((same & follows[:, None]) | repeated).astype(np.int32)

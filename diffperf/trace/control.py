"""Each op's control bits: from the header of our own traces, or else inferred from the code."""

import numpy as np

from diffperf.isa import Flow, decode
from diffperf.isa.control import BRANCH_CYCLES, PREDICATE_CYCLES, Control
from diffperf.isa.terms import INSTRUCTION_BYTES
from diffperf.support.array_types import Int32, Shaped, UInt64

WORD_DIGITS = 8
MOST_WORDS = 100_000  # that a header's line has room for


def control_text(words: list[int]) -> str:
    return "".join(f"{word:0{WORD_DIGITS}x}" for word in words[:MOST_WORDS])


def control_of(
    text: str, pc: UInt64[np.ndarray, " ops"], opcode: Shaped[np.ndarray, " ops"]
) -> Int32[np.ndarray, " ops"]:
    """`text` has a word for each instruction from PC 0 on."""
    words = np.frombuffer(bytes.fromhex(text), ">i4")
    row = pc // INSTRUCTION_BYTES
    known = row < len(words)
    control = np.zeros(len(pc), np.int32) if known.all() else _inferred(pc, opcode)
    control[known] = words[row[known]]
    return control


def _inferred(
    pc: UInt64[np.ndarray, " ops"], opcode: Shaped[np.ndarray, " ops"]
) -> Int32[np.ndarray, " ops"]:
    """NVBit lists no predicates, so a branch is taken to wait for the compare before it."""
    pcs, first, static = np.unique(pc, return_index=True, return_inverse=True)
    names, name = np.unique(opcode[first], return_inverse=True)
    meanings = [decode(text) for text in names.tolist()]
    branches = np.array([x.flow in (Flow.BRANCH, Flow.EXIT) for x in meanings])[name]
    compares = np.array([x.mnemonic.endswith("SETP") for x in meanings])[name]
    rows = np.arange(len(pcs))
    compare, branch = (np.maximum.accumulate(np.where(x, rows, -1)) for x in (compares, branches))
    left_cycles = PREDICATE_CYCLES - (rows - compare)
    waits = np.append(branches[1:], False) & (compare > branch) & (left_cycles > 1)
    stall_cycles = np.select([waits, branches], [left_cycles, BRANCH_CYCLES], 1)
    return Control(stall_cycles).pack().astype(np.int32)[static]

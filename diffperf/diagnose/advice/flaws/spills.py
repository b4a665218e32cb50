"""Values that live in local memory: spilled registers, and arrays indexed at run time."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from diffperf.diagnose.advice.edits.steps import without
from diffperf.diagnose.advice.flaw import Flaw, Launch, is_local, worst_place
from diffperf.sim.occupancy import most_registers
from diffperf.trace.kernel import (
    FIRST_LOCAL_LINE,
    LOCAL_WORDS,
    WORD_BYTES,
    ZERO_REGISTER,
)

_STACK_POINTER = 1


def spills(launch: Launch) -> Iterator[Flaw]:
    kernel, ops, executed = launch.kernel, launch.kernel.ops, launch.executed
    local = is_local(ops)
    count = executed[local].sum()
    if not count:
        return
    words = len(np.unique(kernel.lines[kernel.lines >= FIRST_LOCAL_LINE] % LOCAL_WORDS))
    registers = kernel.registers + words
    if registers > min(ZERO_REGISTER, most_registers(launch.gpu, kernel.warp_length.shape[1])):
        registers, room = kernel.registers, "No more registers fit: give a thread less to hold."
    else:
        room = f"Allow {registers} registers: relax __launch_bounds__ or -maxrregcount."

    # The compiler addresses a spill from the stack pointer alone.
    spilled = 2 * executed[local & (ops.sources[:, 0] == _STACK_POINTER)].sum() > count
    unroll = "Unroll the array's loops, so that constants index it and it stays in registers."
    place, others = worst_place(ops, executed * local)
    yield Flaw(
        kind="spill",
        title=(
            f"{'Register spills' if spilled else 'An array in local memory'}: "
            f"{words * WORD_BYTES} bytes a thread"
        ),
        place=place,
        evidence=(
            f"{count / executed.sum():.0%} of the instructions are local loads and stores, at "
            f"{kernel.registers} registers a thread.{others}"
        ),
        remedy=room if spilled else unroll,
        certain=bool(spilled and registers > kernel.registers),
        fixed=replace(without(kernel, lambda steps: local[steps.op]), registers=registers),
    )

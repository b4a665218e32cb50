"""Shared-memory accesses that take more passes than their width needs."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from diffperf.diagnose.advice.flaw import (
    Flaw,
    Launch,
    has_direction,
    is_regular,
    widths_bytes,
    worst_place,
)
from diffperf.isa import Direction
from diffperf.sim.costs import ldst_passes
from diffperf.trace.kernel import WORD_BYTES, Kind


def bank_conflicts(launch: Launch) -> Iterator[Flaw]:
    kernel, ops, executed = launch.kernel, launch.kernel.ops, launch.executed
    own, needed = ldst_passes(ops, launch.gpu), ops.phases
    if (
        not launch.gpu.shared.wide_phases
    ):  # the first words of wide accesses cannot but repeat banks
        needed = np.maximum(widths_bytes(kernel) // WORD_BYTES, 1).astype(np.uint8)
    conflicts = (ops.kind == Kind.SHARED) & (own > np.maximum(needed, 1))
    # Lanes that change one word are no matter of banks.
    conflicts &= ~has_direction(ops, Direction.ATOMIC) | (ops.passes > np.maximum(needed, 1))
    if not conflicts.any():
        return
    passes = np.where(conflicts, needed, own)
    excess, count = executed * (own - passes), executed[conflicts].sum()
    taken, ideal = ((executed * each)[conflicts].sum() / count for each in (own, passes))
    place, others = worst_place(ops, excess)
    regular = is_regular(ops, conflicts)
    yield Flaw(
        kind="bank_conflict",
        title=f"Bank conflicts: {taken:.1f} passes where {ideal:.3g} would do",
        place=place,
        evidence=(
            f"{count * kernel.instruction_weight:,.0f} shared-memory accesses repeat a bank. The "
            f"repeats are {excess.sum() / (executed @ own):.0%} of the LD/ST unit's "
            f"passes.{others}"
        ),
        remedy=(
            "Pad each row of the array by one element, or swizzle its index, so that a warp's "
            "threads reach different banks."
            if regular
            else "The conflicts vary from access to access. Give each lane a column of its own, "
            "as in array[index * 32 + lane]."
        ),
        certain=regular,
        fixed=replace(kernel, ops=replace(ops, passes=passes, phased_passes=passes)),
    )

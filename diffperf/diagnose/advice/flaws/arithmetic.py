"""Arithmetic that costs far more than it looks: integer division, and FP64 among floats."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from diffperf.diagnose.advice.edits.dataflow import ADDRESS, OLD_VALUE, Chosen
from diffperf.diagnose.advice.edits.recoding import bypassed, recoded
from diffperf.diagnose.advice.flaw import (
    Flaw,
    Launch,
    has_direction,
    has_flow,
    has_modifier,
    worst_place,
)
from diffperf.isa import Direction, Flow
from diffperf.trace.kernel import Unit

_LEAST_SHARE = 0.03  # of the instructions
_SIGN_TESTS = ("ISETP.GE.AND", "ISETP.NE.AND")
_CORRECTIONS = 5  # of a quotient or a remainder: two by one, the signs, and a divisor of 0


def division(launch: Launch) -> Iterator[Flaw]:
    """One instruction stays for each, as a shift or a mask would."""
    ops, flow, executed = launch.kernel.ops, launch.flow, launch.executed
    results, steps = _divisions(launch)
    gone = steps & ~results
    if launch.share(gone) < _LEAST_SHARE:
        return
    place, others = worst_place(ops, executed * gone)
    length = executed[steps].sum() / max(executed[results].sum(), 1)
    yield Flaw(
        kind="division",
        title=f"Integer division or modulo: {launch.share(gone):.0%} of the instructions",
        place=place,
        evidence=(
            "A GPU has no divider, so each by a value that is not known at compile time takes "
            f"{length:.0f} instructions here.{others}"
        ),
        remedy=(
            "Make the divisor a compile-time constant, use a shift or a mask for a power of two, "
            "or let a grid of two dimensions give the indices."
        ),
        certain=False,
        fixed=bypassed(replace(launch.kernel, ops=recoded(ops, results, "LOP3.LUT")), flow, gone),
    )


def division_steps(launch: Launch) -> Chosen:
    return _divisions(launch)[1]


def _divisions(launch: Launch) -> tuple[Chosen, Chosen]:
    """An instruction of each, and all of them."""
    ops, flow = launch.kernel.ops, launch.flow
    rounded = (flow.mnemonics == "I2F") & has_modifier(ops, "RP")
    rounded &= flow.writers(flow.mnemonics == "MUFU")
    is_wide = has_modifier(ops, "U64")
    quotients, inline = _inline_divisions(launch, rounded & ~is_wide)
    routines = _routines(launch, rounded & is_wide)
    return quotients | routines & has_flow(ops, Flow.RETURN), inline | routines


def _inline_divisions(launch: Launch, rounded: Chosen) -> tuple[Chosen, Chosen]:
    """The quotients, and all of nvcc's sequence: a reciprocal, a product and its corrections."""
    ops, flow = launch.kernel.ops, launch.flow
    is_high = (flow.mnemonics == "IMAD") & has_modifier(ops, "HI")
    estimates = flow.after(rounded, ~is_high)
    reciprocals = flow.readers(estimates) & is_high
    quotients = flow.readers(reciprocals) & is_high & ~reciprocals
    negated = flow.readers(quotients) & ~flow.is_guarded
    negated &= np.isin(flow.mnemonics, ("IADD3", "IMAD")) & ~is_high
    values = quotients | flow.readers(negated) & (ops.opcode == "IMAD")
    for _ in range(_CORRECTIONS):
        values |= flow.readers(values, OLD_VALUE) & (ops.unit == Unit.INT)
    is_compare = flow.mnemonics == "ISETP"
    compares = flow.readers(values & flow.writers(values, OLD_VALUE)) & is_compare
    sizes = flow.writers(rounded | quotients) & (flow.mnemonics == "IABS")
    signed = flow.readers(flow.writers(sizes))
    xors = signed & (flow.mnemonics == "LOP3") & flow.writers(is_compare)
    signs = xors | (signed | flow.readers(xors)) & np.isin(ops.opcode, _SIGN_TESTS)
    by_zero = flow.readers(values) & (flow.mnemonics == "SEL")
    return (
        quotients,
        by_zero | estimates | reciprocals | negated | values | compares | sizes | signs,
    )


def _routines(launch: Launch, rounded: Chosen) -> Chosen:
    """Division of 64 bits is a call. Its routine lies after an exit or a return."""
    ops = launch.kernel.ops
    returns = has_flow(ops, Flow.RETURN)
    ends = np.unique(ops.pc[returns | has_flow(ops, Flow.EXIT)])
    routine = np.searchsorted(ends, ops.pc)
    return np.isin(routine, np.intersect1d(routine[rounded], routine[returns]))


def stray_fp64(launch: Launch) -> Iterator[Flaw]:
    """FP64 whose operands come from no double in memory, and whose results go to none."""
    kernel, ops, flow = launch.kernel, launch.kernel.ops, launch.flow
    is_conversion = has_modifier(ops, "F64") & np.isin(flow.mnemonics, ("F2F", "I2F", "F2I"))
    is_cast = is_conversion & (flow.mnemonics == "F2F")
    is_double = ops.unit == Unit.FP64
    if not is_cast.any():
        return
    carries = is_double | (flow.mnemonics == "MOV") | has_modifier(ops, "MOV")
    loads = has_direction(ops, Direction.READ) & (ops.unit == Unit.LDST)
    stores = has_direction(ops, Direction.WRITE, Direction.ATOMIC, Direction.REDUCE)
    stored = flow.writers(stores, ADDRESS + 1) & carries
    meant = (flow.after(loads, carries) | flow.before(stored, carries)) & is_double
    stray = is_double & ~meant
    casts = is_cast & flow.before(flow.after(stray, carries | is_cast), carries | is_cast)
    if not stray.any():
        return
    place, others = worst_place(ops, launch.executed * (stray | casts))
    narrow = recoded(recoded(ops, stray, "FFMA"), is_conversion & ~is_cast, "I2F")
    yield Flaw(
        kind="fp64",
        title=f"FP64 among floats: {launch.share(stray | casts):.0%} of the instructions",
        place=place,
        evidence=(
            "Floats are converted to double and back, though no double is loaded or stored. The "
            f"FP64 unit is {launch.utilisation('fp64'):.0%} busy.{others}"
        ),
        remedy=(
            "Write constants as 0.5f, and call sqrtf, expf and the like, unless the precision is "
            "meant."
        ),
        certain=False,
        fixed=bypassed(replace(kernel, ops=narrow), flow, casts),
    )

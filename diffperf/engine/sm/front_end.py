"""What a warp waits for before its next instruction is at hand: a jump, and cold lines.

Each SM has a direct-mapped table for its lines of instructions, and another for its constants.
"""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from diffperf.engine.arrays import latest, once, over, put, rows_of, take
from diffperf.engine.component import Component, Stall
from diffperf.engine.fields import continuous
from diffperf.engine.program import OpColumns, OpInfo, Setup
from diffperf.engine.shape import SUBCORES
from diffperf.engine.sm.schedulers import Issue
from diffperf.isa.control import Control, is_jump
from diffperf.support.array_types import Bool, Float, Int
from diffperf.support.deferred import Array, jnp
from diffperf.trace.kernel import LINE_BYTES

if TYPE_CHECKING:
    from diffperf.engine.state import State

INSTRUCTION_LINES = 1024  # 128 KiB
CONSTANT_LINES = 32  # 2 KiB
LINES_AHEAD = 4  # that the prefetcher keeps, so that a short jump stays in its stream
_ANY_LINE = -1  # a kernel is taken to have run before, so a place holds the first that is asked for

FIELDS = {
    "sm.taken_branch_cycles": continuous("cycles", 0, 1000, "What a jump adds to its stall count", default=0.0, switch=True),  # noqa: E501
    "fetch.miss_cycles": continuous("cycles", 0, 10_000, "Wait after a long jump to a line of instructions that the SM does not hold; it holds 128 KiB", default=0.0, switch=True),  # noqa: E501
    "fetch.line_cycles": continuous("cycles", 0, 10_000, "Time between such lines of 128 bytes that follow each other", default=0.0, switch=True),  # noqa: E501
    "constants.miss_cycles": continuous("cycles", 0, 10_000, "Wait for a line of constants that the SM does not hold; it holds 2 KiB", default=0.0, switch=True),  # noqa: E501
}  # fmt: skip


class Lines(NamedTuple):
    number: Int[Array, " sms*lines"]
    arrives: Float[Array, " sms*lines"]


class FrontEnd(NamedTuple):
    jumped_until: Float[Array, "rows 4 sms"]
    fetched_until: Float[Array, "rows 4 sms"]
    instructions: Lines
    constants: Lines


def _cold(setup: Setup, _: None) -> FrontEnd | None:
    shape = setup.shape
    if FIELDS.keys().isdisjoint(shape.on):
        return None
    times = jnp.zeros((shape.rows, SUBCORES, shape.sms), jnp.float32)
    sizes = (shape.sms * lines for lines in (INSTRUCTION_LINES, CONSTANT_LINES))
    # Even if the caches are emptied, line 0 comes with the launch.
    held = jnp.where(setup.machine["l2.empty_at_launch"], 0, _ANY_LINE)
    tables = (Lines(jnp.full(n, held, jnp.int32), jnp.zeros(n, jnp.float32)) for n in sizes)
    return FrontEnd(times, times, *tables)


def _row(lines: Lines, line: Int[Array, "4 sms"]) -> Int[Array, "4 sms"]:
    sms = line.shape[-1]
    size = len(lines.number) // sms
    return jnp.arange(sms, dtype=jnp.int32) * size + (line & size - 1)


def _fetched(
    lines: Lines, line: Int[Array, "4 sms"], arrives: Array, where: Bool[Array, "4 sms"]
) -> tuple[Lines, Float[Array, "4 sms"]]:
    """Also returns when each is there. One that is missing `arrives` then."""
    row = once(_row(lines, line))
    held = take(lines.number, row)
    misses = once(where & (held != line))
    cycle = once(jnp.where(misses & (held != _ANY_LINE), arrives, take(lines.arrives, row)))
    subcore = np.arange(SUBCORES)[:, None]
    earlier = misses[:, None] & (row[:, None] == row) & (subcore[:, None] < subcore)
    writes = misses & ~over(jnp.logical_or, earlier)
    lines = Lines(put(lines.number, row, line, writes), put(lines.arrives, row, cycle, writes))
    return lines, jnp.where(where, cycle, 0)


def _after_issue(setup: Setup, state: "State", issue: Issue, _: OpInfo) -> FrontEnd | None:
    own, machine, program = state.front_end, setup.machine, setup.program
    if own is None:
        return None
    cursor = state.warps.cursors.of(issue.slot)
    ops = take(program.stream, jnp.maximum(cursor.position - 1, 0)), cursor.op
    issued, following = (OpColumns.of(rows_of(program.ops, op)) for op in ops)
    goes_on = issue.happens & ~cursor.finished
    jumps = once(goes_on & is_jump(following.pc - issued.pc))
    gap_cycles = 1 if setup.code.control is None else setup.code.control_of(ops[0]).gap_cycles
    landed = issue.cycle + gap_cycles + machine["sm.taken_branch_cycles"]
    pays = jumps & (machine["sm.taken_branch_cycles"] > 0)

    line, line_cycles = following.pc // LINE_BYTES, machine["fetch.line_cycles"]
    ahead = line - issued.pc // LINE_BYTES
    before = take(own.instructions.arrives, _row(own.instructions, line - ahead))
    streamed = latest(before, issue.cycle - LINES_AHEAD * line_cycles) + ahead * line_cycles
    arrives = jnp.where(
        (ahead < 0) | (ahead > LINES_AHEAD), issue.cycle + machine["fetch.miss_cycles"], streamed
    )
    instructions, fetched = _fetched(own.instructions, line, arrives, goes_on)
    fetched = jnp.where(machine["fetch.miss_cycles"] + line_cycles > 0, fetched, 0)

    line, miss_cycles = (
        Control.unpack(following.control).constant_line,
        machine["constants.miss_cycles"],
    )
    reads, is_cold = (
        (line > 0) & (miss_cycles > 0),
        take(own.constants.number, _row(own.constants, line)) == 0,
    )
    arrives = latest(fetched, issue.cycle) + jnp.where(
        is_cold, machine["fetch.miss_cycles"], miss_cycles
    )
    constants, loaded = _fetched(own.constants, line, arrives, goes_on & reads)
    return FrontEnd(
        issue.store(own.jumped_until, landed, pays),
        issue.store(own.fetched_until, latest(fetched, loaded)),
        instructions,
        constants,
    )


FRONT_END = Component(
    "Jumps take time, and so do the lines of instructions and constants that an SM lacks",
    _cold,
    FIELDS,
    after_issue=_after_issue,
    stalls=(
        Stall("jumps", "control", "After a taken branch", lambda own: own.jumped_until),
        Stall("fetch", "control", "For instructions or constants", lambda own: own.fetched_until),
    ),
)

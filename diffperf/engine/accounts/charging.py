"""GCStack's accounting: a cycle in which a scheduler issues nothing is shared among its slots."""

from collections.abc import Callable, Mapping
from typing import Any

from diffperf.engine.accounts import detail
from diffperf.engine.accounts.books import Books
from diffperf.engine.arrays import NEVER, earliest, latest, once, over, take
from diffperf.engine.asynchronous.mbarriers import with_blame
from diffperf.engine.component import Stall
from diffperf.engine.program import OpInfo, Setup
from diffperf.engine.sm import blocks
from diffperf.engine.sm.pipeline import Execution
from diffperf.engine.sm.schedulers import Issue
from diffperf.engine.sm.warps import Cursor
from diffperf.engine.state import STALLS, State
from diffperf.support.array_types import Bool, Float, Int
from diffperf.support.deferred import Array, jax, jnp

ByStall = Mapping[Stall, Float[Array, "rows 4 sms"]]


def slot_stalls(state: State, start: Float[Array, "4 sms"], end: Float[Array, "4 sms"]) -> ByStall:
    """The cycles that each slot spends in each stall. The first that applies counts."""
    end = once(end)
    edge = earliest(latest(state.warps.absent_until, start), end)
    *waits, (last, _) = state.stalled_until().items()
    cycles = {}
    for stall, until in waits:
        following = earliest(latest(until, edge), end)
        cycles[stall], edge = following - edge, following
    # Nothing issued, so a warp that has instructions left and no other stall has the last.
    return cycles | {last: jnp.where(state.warps.port_until < NEVER, end - edge, 0)}


def _by_part(values: ByStall, combine: Callable[[Any, Any], Array]) -> detail.ByPart:
    parts: detail.ByPart = {}
    for stall, value in values.items():
        parts[stall.part] = combine(parts[stall.part], value) if stall.part in parts else value
    return parts


def charge_gap(state: State, end: Float[Array, "4 sms"]) -> Books:
    """Charge the cycles from each scheduler's clock to `end`, in which it issues nothing."""
    books, start = state.books, state.schedulers.clock
    cycles = slot_stalls(state, start, end)
    stalls = {x.name: books.stalls[x.name] + over(jnp.add, new) for x, new in cycles.items()}
    if books.detail is None:
        return books._replace(stalls=stalls)
    until, blocker = _by_part(state.stalled_until(), latest), state.pipelines.ldst_blocker
    warps = with_blame(state.mbarriers, state.warps)
    return books._replace(
        stalls=stalls,
        detail=detail.charge_gsi(books.detail, warps, until, blocker, start, end),
        pending=once(jax.tree.map(jnp.add, books.pending, _by_part(cycles, jnp.add))),
    )


def charge_issue(
    setup: Setup, state: State, issue: Issue, cursor: Cursor, info: OpInfo, execution: Execution
) -> Books:
    """Charge the cycles that each scheduler skipped, given the state before it issued."""
    books = charge_gap(state, jnp.where(issue.happens, issue.cycle, state.schedulers.clock))
    books = books._replace(issued=books.issued + issue.happens)
    blame = with_blame(state.mbarriers, state.warps).blame
    if books.detail is None or books.pending is None or blame is None:
        return books
    causes = detail.charge_blockers(
        books.detail, info.unit, state.pipelines.ldst_blocker, execution
    )
    ops = cursor.op, take(setup.program.stream, jnp.maximum(cursor.position - 1, 0))
    causes, pending = detail.charge_issued_ops(causes, books.pending, blame, issue, *ops)
    return books._replace(detail=causes, pending=pending)


def idle_until(state: State, cycle: Float[Array, "..."]) -> State:
    """Move the schedulers' clocks to `cycle`, before which none of them can issue."""
    clock = latest(state.schedulers.clock, cycle)
    schedulers = state.schedulers._replace(clock=clock)
    return state._replace(schedulers=schedulers, books=charge_gap(state, clock))


def charge_retired(state: State, retired: Bool[Array, "rows 4 sms"]) -> Books:
    books, warps = state.books, state.warps
    if books.detail is None or books.pending is None or warps.blame is None:
        return books
    causes, pending = detail.charge_retired_ops(
        books.detail, books.pending, warps, warps.blame, retired
    )
    return books._replace(detail=causes, pending=pending)


def close(setup: Setup, state: State, cycle: Float[Array, ""], ending: Bool[Array, ""]) -> State:
    """Charge everything up to `cycle` and, if the kernel is `ending` there, its last warps."""
    state = idle_until(state, cycle)
    in_design = ending & (jnp.arange(setup.shape.sms) < setup.machine["sm.count"])
    everywhere = jnp.broadcast_to(in_design, state.warps.unit.shape)
    vacant = blocks.count_vacancy(state.blocks, state.warps, cycle, everywhere[0])
    return state._replace(blocks=vacant, books=charge_retired(state, everywhere))


def take_stalls(state: State) -> tuple[State, dict[str, Float[Array, ""]], Int[Array, ""]]:
    """Also returns the slot-cycles of each stall since the last call, and the issues."""
    sums = state.books.stalls, state.books.issued
    stalls, issued = jax.tree.map(jnp.zeros_like, sums)
    state = state._replace(books=state.books._replace(stalls=stalls, issued=issued))
    stalls, issued = jax.tree.map(lambda lanes: over(jnp.add, lanes).sum(), sums)
    return state, {x.name: stalls.get(x.name, jnp.float32(0)) for x in STALLS}, issued

"""Global accesses whose lanes touch more sectors than their bytes would fill."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from diffperf.diagnose.advice.edits.steps import ranks, requests_at
from diffperf.diagnose.advice.flaw import (
    Flaw,
    Launch,
    is_local,
    is_regular,
    widths_bytes,
    worst_place,
)
from diffperf.support.array_types import Bool, Float, Int
from diffperf.trace.costs.coalescing import LINE_SECTORS
from diffperf.trace.kernel import Kernel, Kind
from diffperf.trace.ragged import sorted_set, spans, starts_of
from diffperf.trace.steps import accesses_of

_KINDS = (Kind.LOAD, Kind.UNCACHED_LOAD, Kind.STORE, Kind.ASYNC_COPY)
_MOST_ARRAYS = 3
_SECTOR_WORDS = 8


def uncoalesced(launch: Launch) -> Iterator[Flaw]:
    """A flaw for each array, since one change of layout mends all its accesses."""
    kernel, ops, executed = launch.kernel, launch.kernel.ops, launch.executed
    needed = widths_bytes(kernel)  # a full warp fills a sector for each byte of a lane
    scattered = np.isin(ops.kind, _KINDS) & ~is_local(ops)
    scattered &= ops.requests > _lines(needed)
    if not scattered.any():
        return
    access = accesses_of(kernel)
    request_op = np.repeat(access, ops.requests[access])
    sectors = np.bincount(request_op, np.bitwise_count(kernel.requests.sectors), len(ops.pc))
    # A misaligned row, or a warp that spans two rows, is not worth a new layout.
    scattered &= launch.flow.totals(sectors - executed * (1.5 * needed + 1)) > 0
    excess = np.maximum(sectors - executed * needed, 0) * scattered
    for array in _arrays(kernel, request_op, excess):
        count = executed[array].sum()
        touched, ideal = sectors[array].sum() / count, (executed * needed)[array].sum() / count
        place, others = worst_place(ops, excess * array)
        regular = is_regular(ops, array)
        yield Flaw(
            kind="uncoalesced",
            title=f"Uncoalesced access: {touched:.1f} sectors where {ideal:.3g} would do",
            place=place,
            evidence=(
                f"{count * kernel.instruction_weight:,.0f} accesses touch "
                f"{(executed * ops.requests)[array].sum() / count:.1f} lines each, and use at "
                f"most {ideal / touched:.0%} of the bytes that they move.{others}"
            ),
            remedy=(
                "Let neighbouring threads touch neighbouring elements: swap the indices, use a "
                "struct of arrays, or stage a padded tile in shared memory. Where a thread's "
                "own elements are neighbours, move them as one vector, such as float4."
                if regular
                else "The pattern varies, as a gather's does. Sort the indices, or let a whole "
                "warp work on one row."
            ),
            certain=regular,
            fixed=_coalesced(kernel, access, array, needed),
            site=int(ops.pc[array].min()),
        )


def _lines(sectors: Int[np.ndarray, " n"]) -> Int[np.ndarray, " n"]:
    return -(-sectors // LINE_SECTORS)


def _arrays(
    kernel: Kernel, request_op: Int[np.ndarray, " requests"], excess: Float[np.ndarray, " ops"]
) -> list[Bool[np.ndarray, " ops"]]:
    """Group the ops with an excess whose instructions' addresses overlap, the worst first."""
    static = np.unique(kernel.ops.pc, return_inverse=True)[1]
    rows = (excess > 0)[request_op]
    low, high = np.full(len(static), len(kernel.lines)), np.full(len(static), -1)
    np.minimum.at(low, static[request_op[rows]], kernel.requests.line[rows])
    np.maximum.at(high, static[request_op[rows]], kernel.requests.line[rows])
    order = np.argsort(low, kind="stable")
    reach = np.maximum.accumulate(high[order])
    label = np.empty(len(order), np.int64)
    label[order] = np.cumsum(low[order] > np.append(-1, reach[:-1]))
    label = label[static]
    # A source line is mended as a whole, even if unrolling spread it over separate addresses.
    line = kernel.ops.source_line
    for number in np.unique(line[(excess > 0) & (line > 0)]):
        own = label[(line == number) & (excess > 0)]
        label[np.isin(label, own)] = own.min()
    totals = np.bincount(label, excess)
    worst = np.argsort(-totals, kind="stable")[: np.count_nonzero(totals)]
    return [(label == each) & (excess > 0) for each in worst[:_MOST_ARRAYS]]


def _coalesced(
    kernel: Kernel,
    access: Int[np.ndarray, " accesses"],
    chosen: Bool[np.ndarray, " ops"],
    needed: Int[np.ndarray, " ops"],
) -> Kernel:
    """Each access keeps as many of its lines as a coalesced one has, and uses them whole.

    Accesses that shared their lines take different ones in turn, so data that was all used still
    is, and as often. What no access keeps was padding, and the array closes up over it.
    """
    ops, old = kernel.ops, kernel.requests
    lines = np.where(chosen, _lines(needed), ops.requests)
    had, has = ops.requests[access].astype(np.int64), lines[access]
    first, edited = starts_of(had), chosen[access]
    rows, mended = spans(first, has), np.repeat(edited, has)
    touched = np.add.reduceat(np.bitwise_count(old.sectors), first, dtype=np.int64)

    turn = ranks(old.line[first[edited]])
    own = np.repeat(np.flatnonzero(edited), has[edited])
    lap, offset = np.divmod(spans(turn * has[edited], has[edited]), had[own])
    rows[mended] = first[own] + offset
    new = requests_at(kernel, rows)
    footprint = sorted_set(old.line[np.repeat(edited, had)])
    new.line[mended] = footprint[np.unique(new.line[mended], return_inverse=True)[1]]

    width = np.minimum(needed[access[own]], LINE_SECTORS)
    count, shift = np.minimum(width, touched[own] // has[own]), lap * width
    new.sectors[mended], new.packets[mended] = (1 << count) - 1 << shift % LINE_SECTORS, count
    words = (1 << count * _SECTOR_WORDS) - 1 << shift % LINE_SECTORS * _SECTOR_WORDS
    new.written_words[mended] = words * (new.written_words[mended] != 0)

    passes = np.where(ops.kind == Kind.UNCACHED_LOAD, needed, lines)
    passes = np.where(chosen, np.minimum(passes, ops.passes), ops.passes)
    phased = np.where(chosen, np.minimum(passes, ops.phased_passes), ops.phased_passes)
    columns = {"passes": passes, "phased_passes": phased, "requests": lines}
    ends = np.append(0, np.cumsum(has))
    return replace(
        kernel,
        ops=replace(
            ops, **{name: x.astype(getattr(ops, name).dtype) for name, x in columns.items()}
        ),
        requests=new,
        warp_request=ends[np.searchsorted(first, kernel.warp_request)].astype(np.int32),
    )

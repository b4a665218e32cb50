"""Wait groups of copies and of products, expressed as dependences on stand-in registers.

A commit makes a group of the work before it. A wait lasts until at most the N latest groups are
pending. Groups complete in order, so waiting for one group's last member is enough.
"""

from collections import deque

import numpy as np

from diffperf.isa import Flow, Kind
from diffperf.support.array_types import Int32, Int64, UInt8
from diffperf.trace import kernel
from diffperf.trace.kernel import MAX_SOURCES, NO_REGISTER
from diffperf.trace.op_table import OpTable

_MEMBER, _COMMIT, _WAIT = 1, 2, 4  # bits of a role


def link_groups(
    stream: Int32[np.ndarray, " stored"], starts: Int64[np.ndarray, " stretches"], table: OpTable
) -> None:
    """Replace ops of `stream`, in place, by variants that write or read a stand-in."""
    records = table.records()
    copies = np.isin(records["kind"], (Kind.ASYNC_COPY, Kind.BULK_STORE)) & (
        records["requests"] > 0
    )
    role = copies * _MEMBER | table.has_flow(Flow.COMMIT_COPIES)[records["opcode"]] * _COMMIT
    role |= table.has_flow(Flow.AWAIT_COPIES)[records["opcode"]] * _WAIT
    stand_ins = range(kernel.FIRST_COPY_GROUP, kernel.FIRST_PRODUCT_GROUP)
    _link(stream, starts, table, role.astype(np.uint8), stand_ins)

    records = table.records()
    role = (records["kind"] == Kind.GROUP_PRODUCT) * _MEMBER | records["commits"] * _COMMIT
    role |= table.has_flow(Flow.AWAIT_PRODUCTS)[records["opcode"]] * _WAIT
    stand_ins = range(kernel.FIRST_PRODUCT_GROUP, NO_REGISTER)
    _link(stream, starts, table, role.astype(np.uint8), stand_ins)


def _link(
    stream: Int32[np.ndarray, " stored"],
    starts: Int64[np.ndarray, " stretches"],
    table: OpTable,
    role: UInt8[np.ndarray, " ops"],
    stand_ins: range,
) -> None:
    if not (role & _MEMBER).any():
        return
    records, events = table.records(), np.flatnonzero(role[stream])
    links: list[tuple[int, int]] = []
    for positions in np.split(events, np.searchsorted(events, starts[1:])):
        ops = stream[positions]
        links += _links(
            positions.tolist(), role[ops].tolist(), records["pending_groups"][ops].tolist()
        )
    if not links:
        return
    position, group = np.array(links).T
    pairs = stream[position].astype(np.int64) * len(stand_ins) + group % len(stand_ins)
    pairs, variant_of = np.unique(pairs, return_inverse=True)
    op, number = np.divmod(pairs, len(stand_ins))
    variants, register, waits = records[op], stand_ins.start + number, role[op] == _WAIT
    variants["destination"][~waits] = register[~waits]
    free_slot = np.minimum((variants["sources"] != NO_REGISTER).sum(axis=1), MAX_SOURCES - 1)
    variants["sources"][waits, free_slot[waits]] = register[waits]
    stream[position] = table.intern(variants.view(f"V{variants.itemsize}").tolist())[variant_of]


def _links(positions: list[int], roles: list[int], allowed: list[int]) -> list[tuple[int, int]]:
    """For one warp: the positions that complete or await a group, each with that group."""
    links = []
    committed, last_member = 0, None
    pending: deque[int] = deque()  # groups that have a member and have not been awaited
    for position, role, may_pend in zip(positions, roles, allowed, strict=True):
        if role & _MEMBER:
            last_member = position
        if role & _COMMIT:
            if last_member is not None:
                links.append((last_member, committed))
                pending.append(committed)
            committed, last_member = committed + 1, None
        if role & _WAIT:
            awaited = None
            while pending and pending[0] < committed - may_pend:
                awaited = pending.popleft()
            if awaited is not None:
                links.append((position, awaited))
    return links

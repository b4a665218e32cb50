"""Signals that depend on a warp's earlier instructions, or on the size of its cluster."""

from collections.abc import Iterator

import numpy as np

from diffperf.isa import Kind, Signalling
from diffperf.support.array_types import Int32, Int64
from diffperf.trace.kernel import CLUSTER_BARRIER, Action, Signal
from diffperf.trace.op_table import OpTable

_LATE = (Signalling.AFTER_COPIES, Signalling.CLUSTER_ARRIVAL, Signalling.CLUSTER_WAIT)


def link_signals(
    stream: Int32[np.ndarray, " stored"],
    starts: Int64[np.ndarray, " stretches"],
    table: OpTable,
    cluster_blocks: int,
) -> None:
    """Replace ops of `stream`, in place, by variants with other signals."""
    used = {each.signalling for each in table.opcodes}.intersection(_LATE)
    if not used:
        return
    records = table.records()
    roles = [table.opcodes[number].signalling for number in records["opcode"]]
    is_copy = (records["kind"] == Kind.ASYNC_COPY) & (records["requests"] > 0)
    matters = is_copy | (np.array([each in _LATE for each in roles]) & (records["signal"] != 0))

    def to_all(action: Action) -> int:
        ranks = range(cluster_blocks)
        return table.signal_index(tuple(Signal(action, CLUSTER_BARRIER, x, 1) for x in ranks))

    arrival, leaving = to_all(Action.ARRIVE), to_all(Action.LEAVE)
    waits = [table.signal_index((Signal(Action.WAIT, CLUSTER_BARRIER, parity=x),)) for x in (0, 1)]

    def changes(start: int, stop: int) -> Iterator[tuple[int, int]]:
        """Positions of one warp, with their new signals."""
        last_copy, phase = None, 0
        for position in (start + np.flatnonzero(matters[stream[start:stop]])).tolist():
            op = stream[position]
            if is_copy[op]:
                last_copy = position
            elif roles[op] == Signalling.CLUSTER_ARRIVAL:
                yield position, arrival
            elif roles[op] == Signalling.CLUSTER_WAIT:
                yield position, waits[phase % 2]
                phase += 1
            elif last_copy is not None:  # copies complete in order
                yield from ((last_copy, records["signal"][op]), (position, 0))
                last_copy = None
        if Signalling.CLUSTER_WAIT in used and records["kind"][stream[stop - 1]] == Kind.EXIT:
            yield stop - 1, leaving

    stretches = zip(starts.tolist(), [*starts[1:].tolist(), len(stream)], strict=True)
    if found := [each for start, stop in stretches for each in changes(start, stop)]:
        position, signal = np.array(found).T
        variants = records[stream[position]]
        variants["signal"] = signal
        stream[position] = table.intern(variants.view(f"V{variants.itemsize}").tolist())

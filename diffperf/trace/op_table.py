"""The distinct ops of one kernel, gathered as its chunks are read."""

import re
from collections import Counter

import numpy as np

from diffperf.isa import Flow, Opcode, Support, decode
from diffperf.support.array_types import Bool, Int32, Int64, Shaped
from diffperf.trace.control import control_of
from diffperf.trace.files.faults import Fault
from diffperf.trace.kernel import CLUSTER_BARRIER, MAX_SOURCES, MOST_MBARRIERS, Ops, Signal
from diffperf.trace.lanes import LaneTally

_OPCODE = re.compile(r"[A-Z]\w{0,31}(\.[!-~]{0,200})?", re.ASCII)

# Big-endian, so that sorting records as bytes sorts them by PC and then by the other fields.
OP_RECORD = np.dtype(
    [
        ("pc", ">u8"),
        ("source_line", ">i4"),
        ("opcode", ">i4"),
        ("kind", "u1"),
        ("destination", ">i2"),
        ("sources", ">i2", MAX_SOURCES),
        ("passes", "u1"),
        ("requests", ">u2"),
        ("phased_passes", "u1"),
        ("phases", "u1"),
        ("barrier", ">u2"),
        ("signal", ">i4"),
        # Needed only while reading:
        ("pending_groups", "u1"),
        ("commits", "?"),
        ("lost_sources", "?"),
        ("lost_addresses", "?"),
        ("lost_barrier", "?"),
    ]
)


class OpTable:
    """Numbers opcodes and op records in order of first appearance."""

    def __init__(self, binary_version: int) -> None:
        self.opcodes: list[Opcode] = []
        self._binary_version = binary_version
        self._opcode_index: dict[str, int] = {}
        self._op_index: dict[bytes, int] = {}
        self._signal_index: dict[tuple[Signal, ...], int] = {(): 0}

    def signal_index(self, signals: tuple[Signal, ...]) -> int:
        return self._signal_index.setdefault(signals, len(self._signal_index))

    def opcode_index(self, text: str) -> int:
        if text not in self._opcode_index:
            self.opcodes.append(_runnable(text, self._binary_version))
            self._opcode_index[text] = len(self._opcode_index)
        return self._opcode_index[text]

    def has_flow(self, flow: Flow) -> Bool[np.ndarray, " opcodes"]:
        return np.array([opcode.flow == flow for opcode in self.opcodes], bool)

    def intern(self, records: list[bytes]) -> Int32[np.ndarray, " records"]:
        index = self._op_index
        return np.array([index.setdefault(record, len(index)) for record in records], np.int32)

    def records(self) -> Shaped[np.ndarray, " ops"]:
        return np.frombuffer(b"".join(self._op_index), OP_RECORD)

    def notes(self, executed: Int64[np.ndarray, " ops"]) -> Counter[str]:
        """What was approximated, given how often each op ran."""
        records = self.records()
        notes: Counter[str] = Counter()
        for index, opcode in enumerate(self.opcodes):
            if opcode.support == Support.UNKNOWN:
                note = (
                    f"instructions with the unknown opcode {opcode.mnemonic}, run on the"
                    f" {opcode.unit.name} unit"
                )
                notes[note] += int(executed[records["opcode"] == index].sum())
        for field, note in (
            ("lost_sources", f"instructions whose sources were cut to the first {MAX_SOURCES}"),
            ("lost_addresses", "memory instructions without addresses, which access nothing"),
            ("lost_barrier", "barriers whose number is not recorded, which are told apart by size"),
        ):
            notes[note] = int(executed[records[field]].sum())
        return +notes

    def finish(
        self, stream: Int32[np.ndarray, " stored"], control_bits: str, lanes: LaneTally
    ) -> tuple[Ops, Int32[np.ndarray, " stored"], Int32[np.ndarray, "signals 7"]]:
        """The used ops, `stream` renumbered, and the signals, independent of reading order."""
        used = np.zeros(len(self._op_index), bool)
        used[stream] = True
        records = self.records()[used]
        names, rank = np.unique(list(self._opcode_index), return_inverse=True)
        units = np.empty(len(names), np.uint8)
        units[rank] = [opcode.unit for opcode in self.opcodes]
        records["opcode"] = rank[records["opcode"]]
        records["signal"], signals = self._signal_rows(records["signal"].tolist())
        records[["pending_groups", "commits", "lost_sources", "lost_addresses", "lost_barrier"]] = 0
        ordered, position = np.unique(records.view(f"V{records.itemsize}"), return_inverse=True)
        records = ordered.view(OP_RECORD)
        renumbered = np.zeros(len(used), np.int32)
        renumbered[used] = position
        pc, opcode = records["pc"].astype(np.uint64), names[records["opcode"]]
        ops = Ops(
            pc=pc,
            opcode=opcode,
            source_line=records["source_line"].astype(np.int32),
            unit=units[records["opcode"]],
            kind=records["kind"].copy(),
            destination=records["destination"].astype(np.int32),
            sources=records["sources"].astype(np.int32),
            passes=records["passes"].copy(),
            requests=records["requests"].astype(np.uint16),
            phased_passes=records["phased_passes"].copy(),
            phases=records["phases"].copy(),
            barrier=records["barrier"].astype(np.uint16),
            control=control_of(control_bits, pc, opcode),
            signal=records["signal"].astype(np.int32),
            **lanes.columns(pc),
        )
        return ops, renumbered[stream], signals

    def _signal_rows(self, used: list[int]) -> tuple[list[int], Int32[np.ndarray, "signals 7"]]:
        """Where each of `used` starts in a table of them all."""
        known, starts, rows = list(self._signal_index), {0: 0}, [Signal()]
        for index in sorted(set(used) - {0}, key=known.__getitem__):
            *others, last = known[index]
            starts[index] = len(rows)
            rows += [*(each._replace(has_more=1) for each in others), last]
        if (count := len({x.address for x in rows[1:]} - {CLUSTER_BARRIER})) > MOST_MBARRIERS:
            raise Fault(
                f"a block may have {MOST_MBARRIERS} mbarriers, but the kernel names {count}"
            )
        return [starts[index] for index in used], np.array(rows, np.int32)


def _runnable(text: str, binary_version: int) -> Opcode:
    """Raises ValueError, with a message for users, on text that cannot be run."""
    if not _OPCODE.fullmatch(text):
        raise ValueError(f"{text[:40]!r} is not an opcode. Check the destination count before it")
    opcode = decode(text, binary_version)
    if opcode.support == Support.REFUSED:
        raise ValueError(
            f"{opcode.mnemonic} uses the tensor memory of sm_100, which diffperf does not model. "
            "Trace a build of the kernel for sm_90 or sm_120"
        )
    return opcode

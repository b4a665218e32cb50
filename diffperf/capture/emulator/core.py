"""One thread of the host: its warps, its records, and what its routines leave to Python."""

import ctypes
import functools
import math
import mmap
from typing import Any, NamedTuple

import numpy as np

from diffperf.capture.emulator import externals
from diffperf.capture.emulator.code import SITES_PER_ACCESS, library
from diffperf.capture.emulator.faults import Deadlock, Place, describe_fault, refusal
from diffperf.capture.emulator.layout import CORE, OP, SEAT, SITE, TOUCH, WARP, Outcome
from diffperf.capture.emulator.memory import (
    LOCAL_BASE,
    SHARED_BASE,
    STACK_TOP,
    WINDOW_BYTES,
    GlobalMemory,
)
from diffperf.capture.emulator.program import Program
from diffperf.capture.emulator.scheduler import run_blocks
from diffperf.isa.terms import WARP_SIZE
from diffperf.support.array_types import Int64, Shaped
from diffperf.trace.recorded.recording import EVENT, PATTERN, RUN, Recording

# A core pauses once it has so many of one kind. Each row of code can add some more before it looks.
_RECORDS = {
    "runs": (RUN, 1 << 18, 1),
    "events": (EVENT, 1 << 20, 1),
    "patterns": (PATTERN, 1 << 16, SITES_PER_ACCESS),
    "touches": (TOUCH, 1 << 15, WARP_SIZE + 1),
}
_BULK_LINES = 1 << 15  # that a copy can touch: two for each 16 bytes of shared memory
_SHARED_STEP_BYTES = 1024  # beyond its size, for a wide access at the end


class Piece(NamedTuple):
    """What a core did between two pauses. Its arrays are overwritten when the core goes on."""

    recording: Recording
    touches: Shaped[np.ndarray, " touches"]
    requests: int  # lines of global memory, counted for each instruction
    banks: int  # of shared memory, likewise


def sparse(count: int, dtype: Any) -> Shaped[np.ndarray, " count"]:
    """Zeros that take no memory until they are used."""
    flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | getattr(mmap, "MAP_NORESERVE", 0x4000)
    return np.frombuffer(mmap.mmap(-1, max(count, 1) * np.dtype(dtype).itemsize, flags), dtype)


def _addresses(rows: Shaped[np.ndarray, "rows columns"]) -> Int64[np.ndarray, " rows"]:
    return rows.ctypes.data + np.arange(len(rows)) * rows[0].nbytes


@functools.cache
def _entry() -> Any:
    return ctypes.CFUNCTYPE(ctypes.c_uint32, ctypes.c_uint64)(*library().addresses([run_blocks]))


class Core:
    def __init__(self, memory: GlobalMemory) -> None:
        self._memory, self._run = memory, _entry()
        self._state = sparse(1, CORE)
        self.state = self._state[0]
        self._arrays: dict[str, np.ndarray] = {}
        self.printed: list[bytes] = []

    def _array(self, name: str, count: int, dtype: Any) -> np.ndarray:
        if len(self._arrays.get(name, ())) < count:
            self._arrays[name] = sparse(2 * count, dtype)
        return self._arrays[name]

    def _seated(self, name: str, seats: int, count: int, dtype: Any) -> np.ndarray:
        return self._array(name, seats * count, dtype)[: seats * count].reshape(seats, count)

    def load(self, program: Program, seats: int) -> None:
        """So many blocks may be under way at once."""
        self._program, code, memory, ops = program, program.code, self._memory, program.code.ops
        self._warps = warps = self._seated("warps", seats, program.block_warps, WARP)
        shared_stop = code.reserved_shared_bytes + program.shared_bytes
        shared_bytes = (shared_stop // _SHARED_STEP_BYTES + 2) * _SHARED_STEP_BYTES
        self._shared = self._seated("shared", seats, shared_bytes, np.uint8)
        self._sites = self._array("sites", int(ops["site"][-1]) + SITES_PER_ACCESS, SITE)
        self._sites = self._sites[: ops["site"][-1] + SITES_PER_ACCESS]
        self._sites["span_bytes"] = 0
        for name, (dtype, count, by_row) in _RECORDS.items():
            self._array(name, count + by_row * len(ops) + _BULK_LINES * code.bulk_copies, dtype)
        thread = np.arange(program.block_warps * WARP_SIZE).reshape(-1, WARP_SIZE)
        x, y, _ = program.block
        warps["thread_x"], warps["thread_y"], warps["thread_z"] = (
            thread % x,
            thread // x % y,
            thread // (x * y),
        )
        warps["threads"] = (thread < math.prod(program.block)) @ (1 << thread[0])
        warps["number"] = np.arange(program.block_warps)
        self._stacks = self._seated("stacks", seats, thread.size * code.stack_bytes, np.uint8)
        tops = (thread[:, 0] + 1) * code.stack_bytes - STACK_TOP
        warps["stacks"] = _addresses(self._stacks)[:, None] + tops
        [held] = self._seated("seats", 1, seats, SEAT)
        held["warps"], held["shared"] = _addresses(warps), _addresses(self._shared)
        held["is_started"] = 0
        self._state[...] = 0
        self.set(
            code=ops.ctypes.data,
            code_rows=len(ops),
            entry_row=code.entry_row,
            sites=self._sites.ctypes.data,
            site_count=len(self._sites),
            seats=held.ctypes.data,
            seat_count=seats,
            lap_turns=1 << (seats - 1).bit_length(),
            warps=warps.ctypes.data,
            block_warps=program.block_warps,
            used_registers=code.registers,
            grid=program.grid,
            cluster=program.cluster,
            cluster_blocks=program.cluster_blocks,
            constant_bytes=code.banks[0].size_bytes,
            constants=program.constants.ctypes.data,
            shared=self._shared.ctypes.data,
            shared_start=code.reserved_shared_bytes,
            shared_stop=shared_stop,
            stack_bytes=code.stack_bytes,
            base=memory.base,
            shift=(memory.storage.ctypes.data - memory.base) % 2**64,
            bounds=memory.bounds.ctypes.data,
            buffers=len(memory.bounds),
        )

    def set(self, **fields: int | tuple[int, ...]) -> None:
        for name, value in fields.items():
            self.state[name] = value

    @property
    def is_done(self) -> bool:
        return self.state["block"] >= self.state["stop_block"]

    def advance(self) -> Piece:
        """Run until its blocks are done or a record is full."""
        for name, (dtype, count, _) in _RECORDS.items():
            start = self._arrays[name].ctypes.data
            self.state[name], self.state[f"{name}_stop"] = start, start + count * dtype.itemsize
        self._sites["mask"] = 0  # so that each records its pattern anew
        self.set(pattern_count=0, requests=0, banks=0)
        while (outcome := self._run(self._state.ctypes.data)) == Outcome.CALLED_OUT:
            self._serve_call()
        if outcome not in (Outcome.DONE, Outcome.PAUSED):
            raise self._fault(Outcome(outcome))
        runs, events, patterns, touches = (
            array[: (int(self.state[name]) - array.ctypes.data) // array.itemsize]
            for name in _RECORDS
            for array in [self._arrays[name]]
        )
        patterns = self._arrays["patterns"]["deltas"][: max(len(patterns), 1)]
        recording = Recording(self._program.code.listing, runs, events, patterns)
        return Piece(recording, touches, int(self.state["requests"]), int(self.state["banks"]))

    def place(self, lane: int = 0) -> Place:
        state = self.state
        return Place(
            self._program,
            self._row(state["op"]),
            int(state["block"]),
            int(state["warp"]) * WARP_SIZE + lane,
        )

    def stray_read(self) -> tuple[Place, str] | None:
        state = self.state
        if not state["stray_op"]:
            return None
        place = Place(
            self._program,
            self._row(state["stray_op"]),
            int(state["stray_block"]),
            int(state["stray_thread"]),
        )
        fault = Outcome(state["stray_fault"])
        return place, describe_fault(fault, int(state["stray_address"]), place, self._memory)

    def _row(self, op: int) -> int:
        return (int(op) - int(self.state["code"])) // OP.itemsize

    def _fault(self, outcome: Outcome) -> Exception:
        if outcome == Outcome.DEADLOCK:
            return self._deadlock()
        place = self.place(int(self.state["lane"]))
        return refusal(
            place, describe_fault(outcome, int(self.state["fault_address"]), place, self._memory)
        )

    def _deadlock(self) -> Exception:
        warps = self._warps[self.state["seat"]]
        threads = np.flatnonzero(warps["live"][:, None] >> np.arange(WARP_SIZE) & 1)
        rows, firsts = np.unique(warps["rows"].ravel()[threads], return_index=True)
        places = dict.fromkeys(self._program.code.instructions[row].place for row in rows[1:])
        others = f" (others wait at {', '.join(places)})" * bool(places)
        place = Place(
            self._program, int(rows[0]), int(self.state["block"]), int(threads[firsts[0]])
        )
        if asleep := self._sleeper(warps):
            return asleep
        message = "deadlock: threads wait here for something that no running thread will do"
        which = "later blocks" if len(self._warps) == 1 else "blocks that the GPU has no room for"
        return refusal(place, f"{message}{others}. Blocks cannot wait for {which}", Deadlock)

    def _sleeper(self, warps: Shaped[np.ndarray, " warps"]) -> Exception | None:
        """The first warp that waits at an mbarrier."""
        for warp in warps[warps["awaited"] != 0]:
            for lane in np.flatnonzero(warp["live"] >> np.arange(WARP_SIZE) & 1).tolist():
                row, number = int(warp["rows"][lane]), int(warp["number"])
                if (op := self._program.code.instructions[row]).has("PHASECHK"):
                    place = Place(
                        self._program, row, int(self.state["block"]), number * WARP_SIZE + lane
                    )
                    problem = (
                        f"deadlock: warp {number} waits for ever at PC {op.pc:#06x} for the"
                        " mbarrier"
                        f" at {warp['awaited']:#x}. Check the barrier's count, its expected bytes"
                        " and the wait's parity"
                    )
                    return refusal(place, problem, Deadlock)
        return None

    def _serve_call(self) -> None:
        warp = self._warps[self.state["seat"], self.state["warp"]]
        registers = warp["registers"].reshape(-1, WARP_SIZE)
        for lane in np.flatnonzero(int(self.state["lanes"]) >> np.arange(WARP_SIZE) & 1).tolist():
            read = functools.partial(self._bytes_at, int(warp["number"]) * WARP_SIZE + lane)
            call = externals.Call(self.place(lane), registers[:, lane], read)
            self.printed.append(externals.serve(int(self.state["targets"][lane]), call))

    def _bytes_at(self, thread: int, address: int) -> np.ndarray:
        """From a generic address to the end of its buffer; empty if it is in none."""
        stack_bytes, seat = self._program.code.stack_bytes, self.state["seat"]
        if 0 <= address - SHARED_BASE < WINDOW_BYTES * self._program.cluster_blocks:
            return self._shared[seat, address % WINDOW_BYTES : self.state["shared_stop"]]
        if 0 < (below := LOCAL_BASE + STACK_TOP - address) <= stack_bytes:
            return self._stacks[seat, (thread + 1) * stack_bytes - below :][:below]
        buffer = self._memory.buffer_at(address)
        return self._memory.view(
            address, buffer.address + buffer.size_bytes - address if buffer else 0
        )

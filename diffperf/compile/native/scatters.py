"""Scatters, as loops over the lanes of their masks, which are often few and may collide.

The CPU mispredicts the end of each loop, so a stage's scatters wait, and those of a mask share one.
"""

from typing import NamedTuple

from diffperf.compile.native.builder import Builder, vector
from diffperf.compile.native.graph import BOOL, INT, Buffer, Node
from diffperf.compile.native.memory import WIDEST, Memory, stored_kind


class _Waiting(NamedTuple):
    node: Node
    index_at: str
    rows_at: str  # each lane's values lie together


class Scatters:
    def __init__(self, code: Builder, memory: Memory) -> None:
        self._code, self._memory = code, memory
        self._waiting: dict[str, list[_Waiting]] = {}  # by the bits of their mask
        self._bits: dict[str, str] = {}
        self._indices: dict[str, str] = {}
        self._spills: dict[tuple[str, int], list[Buffer]] = {}
        self._taken: list[Buffer] = []
        self._nowhere = Buffer(INT, WIDEST)  # for a row that is out of range

    def add(self, node: Node, width: int, index: str, mask: str, *values: str) -> None:
        assert node.buffer
        code = self._code
        if any(x.buffer is node.buffer and x.detail is not node.detail for x in self._nodes()):
            self.finish()
        if mask not in self._bits:
            bits = code.emit(f"bitcast {vector(BOOL, width)} {mask} to i{width}")
            self._bits[mask] = (
                bits if width == WIDEST else code.emit(f"zext i{width} {bits} to i64")
            )
        if index not in self._indices:
            self._indices[index] = self._spilled(INT, width, [index])
        rows_at = self._spilled(node.kind, width, self._by_lane(node.kind, width, list(values)))
        waiting = _Waiting(node, self._indices[index], rows_at)
        self._waiting.setdefault(self._bits[mask], []).append(waiting)

    def finish(self, before: Buffer | None = None) -> None:
        """Write all that wait, or only if `before` is among their buffers."""
        if before is None or any(each.buffer is before for each in self._nodes()):
            for bits, group in self._waiting.items():
                self._loop(bits, group)
            for buffer in self._taken:
                self._spills[buffer.kind, buffer.size].append(buffer)
            self._waiting, self._bits, self._indices, self._taken = {}, {}, {}, []

    def _nodes(self) -> list[Node]:
        return [each.node for group in self._waiting.values() for each in group]

    def _by_lane(self, kind: str, width: int, parts: list[str]) -> list[str]:
        """From a vector for each column to the same vectors in the order of the rows."""
        half = len(parts) // 2
        zipped = [lane + side for lane in range(width) for side in (0, width)]
        for _ in range(len(parts).bit_length() - 1):
            parts = [
                self._code.shuffle(kind, width, first, second, picks)
                for first, second in zip(parts[:half], parts[half:], strict=True)
                for picks in (zipped[:width], zipped[width:])
            ]
        return parts

    def _spilled(self, kind: str, width: int, parts: list[str]) -> str:
        spare = self._spills.setdefault((kind, width * len(parts)), [])
        self._taken.append(buffer := spare.pop() if spare else Buffer(kind, width * len(parts)))
        for number, part in enumerate(parts):
            self._memory.store(buffer, number * width, "0", part, width)
        return self._memory.pointer(buffer)

    def _loop(self, bits: str, group: list[_Waiting]) -> None:
        code, label = self._code, f"scatter{len(self._code.body)}"
        code.enter(f"{label}.before")
        code.enter(label)
        left = code.emit(f"phi i64 [{bits}, %{label}.before], [%{label}.next, %{label}.on]")
        more = code.emit(f"icmp ne i64 {left}, 0")
        code.body += [f"br i1 {more}, label %{label}.on, label %{label}.end", f"{label}.on:"]
        lane = code.call("llvm.cttz.i64", "i64", ("i64", left), (BOOL, "1"))
        places = dict.fromkeys(each.index_at for each in group)
        for at in places:
            own = code.emit(f"getelementptr i32, ptr {at}, i64 {lane}")
            places[at] = code.emit(f"zext i32 {code.emit(f'load i32, ptr {own}')} to i64")
        for each in group:
            self._write(each, lane, str(places[each.index_at]))
        code.body.append(f"%{label}.next = and i64 {left}, {code.emit(f'sub i64 {left}, 1')}")
        code.body += [f"br label %{label}", f"{label}.end:"]

    def _write(self, scatter: _Waiting, lane: str, index: str) -> None:
        code, node, pointer = self._code, scatter.node, self._memory.pointer
        assert node.buffer
        kind, columns = stored_kind(node.buffer), len(node.args) - 2
        row = vector(kind, columns)
        source = code.emit(f"getelementptr {row}, ptr {scatter.rows_at}, i64 {lane}")
        new = code.emit(f"load {row}, ptr {source}, align 1")
        target = code.emit(f"getelementptr {row}, ptr {pointer(node.buffer)}, i64 {index}")
        inside = code.emit(f"icmp ult i64 {index}, {node.buffer.size // columns}")
        target = code.emit(f"select i1 {inside}, ptr {target}, ptr {pointer(self._nowhere)}")
        if node.detail.combine:
            old = code.emit(f"load {row}, ptr {target}, align 1")
            new = code.arithmetic(node.detail.combine, kind, [kind, kind], [old, new], columns)
        code.body.append(f"store {row} {new}, ptr {target}, align 1")

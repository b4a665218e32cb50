"""Reads and writes of buffers as LLVM's text, in the form that is quickest on the CPU.

A CPU whose vectors are narrower than `WIDTH` is taken to be like AVX2: it has no mask registers,
and its gathers and masked stores are slow.
"""

import functools
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable

from diffperf.compile.host import has_avx512
from diffperf.compile.native.builder import Builder, mangled, vector
from diffperf.compile.native.function import ALIGNMENT_BYTES
from diffperf.compile.native.graph import BOOL, FLOAT, INT, WIDTH, Buffer, Node

WIDEST = 64  # the most lanes in one turn of a loop
_MASK = "mask"  # a truth value in all 32 bits, as a narrow CPU's comparisons give it
_BITS = "bits"  # a truth value in each, as a mask register holds them
_IN_MEMORY = {BOOL: "i8", _MASK: INT}
_PERMUTED_SIZES = range(WIDTH, 5 * WIDTH, WIDTH)
SEGMENT = 4  # lanes in 128 bits, within which shuffles are quickest


class Memory:
    def __init__(self, code: Builder, narrow: bool) -> None:
        self.scratch_bytes = 0
        self._code, self._narrow = code, narrow
        self._pointers: dict[Buffer, str] = {}
        self._spare: dict[Hashable, list[Buffer]] = defaultdict(list)
        self._kept_until: dict[int, list[Buffer]] = defaultdict(list)

    def temporary(self, node: Node, last_stage: int) -> Buffer:
        """For a row that a stage hands on: the last to come free, which is still cached."""
        truth = _MASK if self._narrow else BOOL if node.lanes % WIDTH else _BITS
        form = truth if node.kind == BOOL else node.kind, node.lanes
        buffer = self._spare[form].pop() if self._spare[form] else Buffer(*form)
        self._kept_until[last_stage].append(buffer)
        return buffer

    def release_temporaries(self, stage: int) -> None:
        for buffer in self._kept_until.pop(stage, ()):
            self._spare[buffer.kind, buffer.size].append(buffer)

    def load(self, buffer: Buffer, offset: int, first_lane: str, width: int) -> str:
        at, kind = self._address(buffer, offset, first_lane), stored_kind(buffer)
        value = self._code.emit(f"load {vector(kind, width)}, ptr {at}, align 1")
        return self._decoded(buffer, value, width)

    def store(self, buffer: Buffer, offset: int, first_lane: str, value: str, width: int) -> None:
        at, typed = self._address(buffer, offset, first_lane), self._encoded(buffer, value, width)
        how = "store volatile" if self._narrow else "store"  # which LLVM never makes a masked one
        self._code.body.append(f"{how} {typed}, ptr {at}, align 1")

    def prefetch(self, table: Buffer, columns: int, index: str, width: int) -> None:
        start = self.starts(table, columns, index, width)
        for lane in range(width):
            wanted = "ptr", start(lane)
            self._code.call("llvm.prefetch.p0", "void", wanted, (INT, "0"), (INT, "3"), (INT, "1"))

    def gather(self, buffer: Buffer, index: str, width: int) -> str:
        code, kind = self._code, stored_kind(buffer)
        for op, limit in ("llvm.smax", 0), ("llvm.smin", buffer.size - 1):
            edge = code.splat(INT, str(limit), width)
            index = code.arithmetic(op, INT, [INT, INT], [index, edge], width)
        whole, table = vector(kind, width), self.pointer(buffer)
        if width == 1:
            value = code.emit(f"load {kind}, ptr {code.element(kind, table, index)}, align 1")
        elif width == WIDTH and _is_permuted(buffer):
            value = self._permuted(buffer, index)
        elif self._narrow and width % 2 == 0:
            value, start = "poison", self.starts(buffer, 1, index, width)
            for lane in range(width):
                one = code.emit(f"load {kind}, ptr {start(lane)}, align 1")
                value = code.emit(f"insertelement {whole} {value}, {kind} {one}, i32 {lane}")
        else:
            at = code.emit(f"getelementptr {kind}, ptr {table}, {vector(INT, width)} {index}")
            everywhere = vector(BOOL, width), "splat (i1 1)"
            args = (vector("ptr", width), at), (INT, "1"), everywhere, (whole, "poison")
            name = f"llvm.masked.gather.{mangled(kind, width)}.v{width}p0"
            value = code.call(name, whole, *args)
        return self._decoded(buffer, value, width)

    def _permuted(self, table: Buffer, index: str) -> str:
        """A table of a few vectors is quicker to load whole."""
        code, whole, picks = self._code, vector(table.kind, WIDTH), vector(INT, WIDTH)
        name = f"llvm.x86.avx512.vpermi2var.{'d' if table.kind == INT else 'ps'}.512"
        rows = [(whole, self.load(table, at, "0", WIDTH)) for at in range(0, table.size, WIDTH)]
        pairs = zip(rows[::2], [*rows[1::2], rows[-1]], strict=False)
        low, *high = (code.call(name, whole, a, (picks, index), b) for a, b in pairs)
        if not high:
            return low
        is_low = code.emit(f"icmp ult {picks} {index}, splat (i32 {2 * WIDTH})")
        return code.arithmetic(
            "select", table.kind, [BOOL, *[table.kind] * 2], [is_low, low, *high], WIDTH
        )

    def columns(self, table: Buffer, columns: int, index: str, width: int) -> list[str]:
        """Load each lane's row, and transpose them to a vector for each column.

        Rows are loaded into the segment of the vector in which they end, so no shuffle leaves one.
        """
        code, kind, start = self._code, table.kind, self.starts(table, columns, index, width)
        together, found = min(columns, SEGMENT), []
        order = sorted(range(width), key=lambda lane: lane % SEGMENT * together // SEGMENT)
        for first in range(0, columns, together):
            places = (code.element(kind, start(lane), first) for lane in order)
            parts = [
                code.emit(f"load {vector(kind, together)}, ptr {at}, align 1") for at in places
            ]
            found += self._transposed(kind, parts, together)
        return found

    def _transposed(self, kind: str, rows: list[str], columns: int) -> list[str]:
        width, parts, length = len(rows), rows, columns
        while length < width:
            parts = self._shuffled(kind, length, parts, range(2 * length))
            length *= 2
        sources = [first + half for first in range(0, width, SEGMENT) for half in (0, width)]
        evens = [source + lane for source in sources for lane in range(0, SEGMENT, 2)]
        for _ in range(columns.bit_length() - 1):  # a radix sort by column
            parts = [
                *self._shuffled(kind, width, parts, evens),
                *self._shuffled(kind, width, parts, (pick + 1 for pick in evens)),
            ]
        return parts

    def _shuffled(self, kind: str, width: int, parts: list[str], picks: Iterable[int]) -> list[str]:
        pairs, order = zip(parts[::2], parts[1::2], strict=True), list(picks)
        return [self._code.shuffle(kind, width, *pair, order) for pair in pairs]

    def starts(self, table: Buffer, columns: int, index: str, width: int) -> Callable[[int], str]:
        """Where each lane's row starts. The indices leave their vector in pairs."""
        code, pairs = self._code, f"<{width // 2} x i64>"
        both = code.emit(f"bitcast {vector(INT, width)} {index} to {pairs}")
        pair = functools.cache(lambda at: code.emit(f"extractelement {pairs} {both}, i32 {at}"))

        def start(lane: int) -> str:
            own = pair(lane // 2)
            row = code.emit(f"lshr i64 {own}, 32" if lane % 2 else f"and i64 {own}, {2**32 - 1}")
            rows = f"[{columns} x {stored_kind(table)}], ptr {self.pointer(table)}"
            return code.emit(f"getelementptr {rows}, i64 {row}")

        return functools.cache(start)

    def scalars(self, kind: str, value: str, width: int) -> Callable[[int], str]:
        """Each lane's part of a vector, through memory, whence it is broadcast for free."""
        code, spilled = self._code, Buffer(_MASK if kind == BOOL else kind, width)
        typed, held = self._encoded(spilled, value, width), stored_kind(spilled)
        code.body.append(f"store volatile {typed}, ptr {self.pointer(spilled)}, align 1")

        def part(lane: int) -> str:
            at = code.element(held, self.pointer(spilled), lane)
            return self._decoded(spilled, code.emit(f"load volatile {held}, ptr {at}, align 1"), 1)

        return part

    def pointer(self, buffer: Buffer) -> str:
        if buffer not in self._pointers:
            code, name = self._code, f"%b{len(self._pointers)}"
            if buffer.constant is not None:
                name, data = f"@{name[1:]}", buffer.constant.tobytes()
                text = "".join(f"\\{byte:02x}" for byte in data)
                line = f'{name} = private constant [{len(data)} x i8] c"{text}", align 64'
                code.declarations[line] = None
            elif buffer.argument is not None:
                at = f"getelementptr ptr, ptr %arguments, i64 {buffer.argument}"
                code.prologue += [f"{name}.at = {at}", f"{name} = load ptr, ptr {name}.at"]
            else:
                at = f"getelementptr inbounds i8, ptr %scratch, i64 {self.scratch_bytes}"
                code.prologue.append(f"{name} = {at}")
                size_bytes = buffer.size * {BOOL: 1, _BITS: 1, "double": 8}.get(buffer.kind, 4)
                # An odd number of lines, or tables of one size would share the cache's sets.
                self.scratch_bytes += (-(-size_bytes // ALIGNMENT_BYTES) | 1) * ALIGNMENT_BYTES
            self._pointers[buffer] = name
        return self._pointers[buffer]

    def _address(self, buffer: Buffer, offset: int, first_lane: str) -> str:
        code, kind = self._code, stored_kind(buffer)
        if buffer.kind == _BITS:
            kind, first_lane = "i8", code.emit(f"lshr exact i64 {first_lane}, 3")
        lane = code.emit(f"getelementptr {kind}, ptr {self.pointer(buffer)}, i64 {first_lane}")
        return code.emit(f"getelementptr {kind}, ptr {lane}, i64 {offset}")

    def _decoded(self, buffer: Buffer, value: str, width: int) -> str:
        if buffer.kind not in _IN_MEMORY:
            return value
        test = "slt" if buffer.kind == _MASK else "ne"
        whole = vector(stored_kind(buffer), width)
        return self._code.emit(f"icmp {test} {whole} {value}, zeroinitializer")

    def _encoded(self, buffer: Buffer, value: str, width: int) -> str:
        """With its type."""
        if buffer.kind in _IN_MEMORY:
            cast = "sext" if buffer.kind == _MASK else "zext"
            value = self._code.arithmetic(cast, stored_kind(buffer), [BOOL], [value], width)
        return f"{vector(stored_kind(buffer), width)} {value}"


def stored_kind(buffer: Buffer) -> str:
    return BOOL if buffer.kind == _BITS else _IN_MEMORY.get(buffer.kind, buffer.kind)


def _is_permuted(table: Buffer) -> bool:
    return table.kind in (INT, FLOAT) and table.size in _PERMUTED_SIZES and has_avx512()

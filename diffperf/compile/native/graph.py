"""A program as a list of operations on scalars and on rows of lanes."""

from collections import ChainMap
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

FLOAT, INT, BOOL = "float", "i32", "i1"
_KINDS = {np.dtype(np.float32): FLOAT, np.dtype(np.int32): INT, np.dtype(np.bool_): BOOL}
WIDTH = 16  # lanes in a vector of AVX-512; any other CPU gets half as many
WRITES = ("store", "scatter")
MARKERS = ("enter", "leave_unless", "apart", "repeat", "leave")


class UnsupportedError(Exception):
    """The program uses a part of JAX that this compiler does not know."""


def kind_of(dtype: Any) -> str:
    if np.dtype(dtype) not in _KINDS:
        raise UnsupportedError(f"arrays of {dtype}")
    return _KINDS[np.dtype(dtype)]


@dataclass(eq=False)
class Buffer:
    """Memory: an argument of the function, a constant, or else scratch space."""

    kind: str
    size: int
    argument: int | None = None
    constant: np.ndarray | None = None
    version: int = 0  # reads of the same version give the same value
    writes: list["Node"] = field(default_factory=list, repr=False)


@dataclass(eq=False, slots=True)
class Node:
    """One operation. A scalar argument stands for the same value in every lane.

    `op` is an LLVM instruction or intrinsic, one of MARKERS, or:

    const    `detail` is the value
    lane     the number of each lane
    load     from the offset `detail` on
    store    likewise
    gather   at an index in each lane, which is clipped to the buffer
    column   of the row with each lane's index; `detail` is (columns, column, buffer's version)
    fold     (index, *values) reduces a function of each lane's row; `detail` is a `Fold`
    scatter  (index, mask, *values) to a row of that many columns, if the buffer has that row;
             `detail` is a `Scatter`
    tile     a shorter row, repeated
    reduce   all lanes to a scalar; `detail` names the LLVM reduction
    apart    the rest of the block changes only the lanes of this mask, each by itself
    """

    op: str
    kind: str
    lanes: int
    args: tuple["Node", ...] = field(default=(), repr=False)
    buffer: Buffer | None = None
    detail: Any = None


@dataclass(eq=False)
class Scatter:
    """Shared by the rows of one array, which may be written in any order."""

    combine: str | None  # an LLVM instruction or intrinsic; None overwrites


class Graph:
    def __init__(self) -> None:
        self.nodes: list[Node] = []
        # What was computed inside a block is forgotten after it, which may not have run at all.
        self.known: ChainMap[Hashable, Any] = ChainMap()
        self.owned: set[Buffer] = set()  # that the present block may overwrite

    def pure(
        self,
        op: str,
        kind: str,
        *args: Node,
        lanes: int | None = None,
        buffer: Buffer | None = None,
        detail: Hashable = None,
    ) -> Node:
        """The node for an operation, which is computed only once."""
        key = op, kind, args, lanes, buffer, buffer and buffer.version, detail
        # A row that was loaded before the block would have to be copied, to be kept.
        node = (self.known.maps[0] if op == "load" else self.known).get(key)
        if node is None:
            lanes = lanes or max((arg.lanes for arg in args), default=1)
            node = self.known[key] = Node(op, kind, lanes, args, buffer, detail)
            self.nodes.append(node)
        return node

    def const(self, kind: str, value: Any) -> Node:
        return self.pure("const", kind, detail=value if kind != FLOAT else float(value).hex())

    def write(self, op: str, buffer: Buffer, lanes: int, *args: Node, detail: Any) -> None:
        node = Node(op, buffer.kind, lanes, args, buffer, detail)
        self.nodes.append(node)
        buffer.writes.append(node)
        buffer.version += 1

    def mark(self, op: str, *args: Node) -> None:
        self.nodes.append(Node(op, BOOL, 0, args))

    def scratch(self, kind: str, size: int) -> Buffer:
        buffer = Buffer(kind, size)
        self.owned.add(buffer)
        return buffer

    @contextmanager
    def block(self, carried: list[Buffer], repeats: bool) -> Iterator[None]:
        """The operations added inside run once or repeat, until a `leave_unless` is false."""
        outer = self.known, self.owned
        self.known, self.owned = self.known.new_child(), set(carried)
        for buffer in carried:
            buffer.version += 1
        self.mark("enter")
        yield
        self.mark("repeat" if repeats else "leave")
        self.known, self.owned = outer

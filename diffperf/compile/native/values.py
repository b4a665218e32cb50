"""The three forms of an array while it is compiled, and the ways between them.

A constant is a NumPy array. `Stored` is a view of memory. `Rows` has an axis or two along the
SIMD lanes, and the others spelled out as separate nodes.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from diffperf.compile.native.graph import BOOL, INT, WIDTH, Buffer, Graph, Node, Scatter, kind_of

_FEWEST_LANES = 4
_MOST_SCALARS = 64
_MOST_ROWS = 1024
_FEWEST_FOLDED_ROWS = 4


@dataclass(eq=False)
class Cell:
    """Where an array's elements are. It moves to a copy if its buffer is overwritten."""

    buffer: Buffer


@dataclass(frozen=True, eq=False)
class Stored:
    cell: Cell
    view: np.ndarray  # of bytes that are never read: NumPy works out its strides and offset
    origin: int

    @classmethod
    def whole(cls, buffer: Buffer, shape: tuple[int, ...]) -> "Stored":
        view = np.empty(shape, np.int8)
        return cls(Cell(buffer), view, view.ctypes.data)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.view.shape

    @property
    def is_whole(self) -> bool:
        return self.view.flags.c_contiguous and self.view.size == self.cell.buffer.size


Axes: TypeAlias = tuple[int, ...]  # along the lanes: none, one, or two neighbours


@dataclass(frozen=True, eq=False)
class Rows:
    nodes: np.ndarray  # of the array's shape, with a stride of 0 along `axes`
    axes: Axes  # none if every node is a scalar

    @classmethod
    def of(cls, nodes: np.ndarray, shape: tuple[int, ...], axes: Axes) -> "Rows":
        vectors = any(node.lanes > 1 for node in nodes.flat)
        return cls(np.broadcast_to(nodes, shape), axes if vectors else ())

    @property
    def shape(self) -> tuple[int, ...]:
        return self.nodes.shape


Value: TypeAlias = np.ndarray | Stored | Rows


def compact(array: np.ndarray) -> np.ndarray:
    """Without the repeats that broadcasting made."""
    return array[(*(slice(None if stride else 1) for stride in array.strides), ...)]


def value_kind(value: Value) -> str:
    if isinstance(value, Stored):
        return value.cell.buffer.kind
    return value.nodes.flat[0].kind if isinstance(value, Rows) else kind_of(value.dtype)


def _extents(value: Value) -> tuple[int, ...]:
    """The shape, with 1 wherever the value does not vary."""
    if isinstance(value, Rows):
        sizes = enumerate(compact(value.nodes).shape)
        return tuple(value.shape[i] if i in value.axes else size for i, size in sizes)
    return compact(value.view if isinstance(value, Stored) else value).shape


def spelled(shape: Sequence[int], axes: Axes) -> list[int]:
    """The shape of an array's nodes."""
    return [1 if i in axes else size for i, size in enumerate(shape)]


def lanes_of(shape: Sequence[int], axes: Axes) -> int:
    return math.prod(shape[axis] for axis in axes)


def _own_axes(value: Value) -> Axes:
    """Those that a value has already: for a transposed view, the one that is in one piece."""
    if isinstance(value, Stored):
        dense = zip(value.view.strides[:-1], value.shape, strict=False)
        return tuple(i for i, (step, size) in enumerate(dense) if step == 1 and size >= WIDTH)[:1]
    return value.axes if isinstance(value, Rows) else ()


def lane_axes(*values: Value) -> Axes:
    """The axes on which to combine values of one rank."""
    given = [(_own_axes(value), math.prod(_extents(value))) for value in values]
    given = [(axes, size) for axes, size in given if axes]
    # A policy's lanes may lie on any axis, beside short rows that are computed from its constants.
    if any(size > WIDTH for _, size in given):
        given = [(axes, size) for axes, size in given if size > WIDTH]
    axes = max((axes for axes, _ in given), key=lambda each: (len(each), each), default=())
    extents = np.broadcast_shapes(*map(_extents, values))
    last = len(extents) - 1
    if not axes and extents:
        if extents[last] >= _FEWEST_LANES and math.prod(extents[:last]) <= _MOST_ROWS:
            axes = (last,)
        elif last == 1 and extents[0] > _MOST_ROWS and extents[1] > 1:
            axes = (0, 1)
        elif max(extents) > _MOST_SCALARS:
            axes = (int(np.argmax(extents)),)
    # Spelling out two axes of a large array makes more code than the CPU's caches hold.
    rows = math.prod(extents[:-2])
    large = rows >= _FEWEST_FOLDED_ROWS and 1 < extents[-2] <= rows
    return (last - 1, last) if axes == (last,) and large and extents[last] % WIDTH == 0 else axes


def rows_of(graph: Graph, value: Value, axes: Axes, shape: Sequence[int] = ()) -> np.ndarray:
    """The nodes of a value with its lanes along `axes`, to be broadcast to `shape` or its own."""
    extents, shape = _extents(value), shape or value.shape
    varying = tuple(axis for axis in axes if extents and extents[axis] > 1)
    if len(axes) == 2 and varying == axes[1:]:
        lanes = lanes_of(shape, axes)

        def tiled(node: Node) -> Node:
            return graph.pure("tile", node.kind, node, lanes=lanes) if node.lanes > 1 else node

        return np.vectorize(tiled, [object])(rows_of(graph, value, varying))
    axes = axes if varying else ()
    if isinstance(value, Rows):
        if value.axes == axes:
            return compact(value.nodes)
        value = stored(graph, Rows.of(compact(value.nodes), extents, value.axes))
    nodes = np.empty(spelled(extents, axes), object)
    window = [shape[axis] for axis in axes]
    for index in np.ndindex(nodes.shape):
        row = (*(slice(None) if i in axes else at for i, at in enumerate(index)), ...)
        if isinstance(value, Stored):
            view = np.broadcast_to(value.view[row], window)
            nodes[index] = _read_view(graph, value.cell.buffer, view, value.origin)
        else:
            nodes[index] = _constant(graph, np.broadcast_to(value[row], window).ravel())
    return nodes


def _read_view(graph: Graph, buffer: Buffer, view: np.ndarray, origin: int) -> Node:
    first = view.ctypes.data - origin
    if view.flags.c_contiguous:
        return graph.pure("load", buffer.kind, lanes=view.size, buffer=buffer, detail=first)
    steps = np.ix_(*(np.arange(n) * step for n, step in zip(view.shape, view.strides, strict=True)))
    places = np.ravel(first + sum(steps)).astype(np.int32)
    return graph.pure("gather", buffer.kind, _constant(graph, places), buffer=buffer)


def _offset(index: tuple[int, ...], view: np.ndarray) -> int:
    return sum(at * stride for at, stride in zip(index, view.strides, strict=True))


def _strided(graph: Graph, offset: int, stride: int, lanes: int) -> Node:
    steps = graph.pure("mul", INT, graph.pure("lane", INT, lanes=lanes), graph.const(INT, stride))
    return graph.pure("add", INT, steps, graph.const(INT, offset))


def _constant(graph: Graph, row: np.ndarray) -> Node:
    kind = kind_of(row.dtype)
    if (row == row[0]).all():
        return graph.const(kind, row[0].item())
    if kind == INT and (np.diff(row) == row[1] - row[0]).all():
        return _strided(graph, row[0].item(), (row[1] - row[0]).item(), len(row))
    key = kind, row.tobytes()
    buffer = graph.known.setdefault(key, Buffer(kind, len(row), constant=row))
    return graph.pure("load", kind, lanes=len(row), buffer=buffer, detail=0)


def stored(graph: Graph, value: Value) -> Stored:
    """The value as the whole of a buffer."""
    if isinstance(value, Stored) and value.is_whole:
        return value
    if not isinstance(value, Rows):
        return Stored.whole(_copy(graph, value), value.shape)
    key = value.shape, value.axes, *compact(value.nodes).flat, compact(value.nodes).shape
    if key not in graph.known:
        graph.known[key] = Stored.whole(_copy(graph, value), value.shape)
    return graph.known[key]


def _copy(graph: Graph, value: Value) -> Buffer:
    buffer = graph.scratch(value_kind(value), math.prod(value.shape))
    assign(graph, [buffer], [value])
    return buffer


def writable(graph: Graph, value: Value) -> Buffer:
    """A buffer that holds the value, and may be overwritten."""
    if not (isinstance(value, Stored) and value.is_whole and value.cell.buffer in graph.owned):
        return _copy(graph, value)
    # Later readers get a copy. If there are none, it is never made.
    buffer, value.cell.buffer = value.cell.buffer, _copy(graph, value)
    return buffer


def assign(graph: Graph, buffers: Sequence[Buffer], values: Sequence[Value]) -> None:
    """Fill each buffer with its value. All are read before any is written."""
    changes = [
        (buffer, _laid_out(graph, value))
        for buffer, value in zip(buffers, values, strict=True)
        if not (isinstance(value, Stored) and value.is_whole and value.cell.buffer is buffer)
    ]
    for buffer, (shape, axes, nodes) in changes:
        view, scatter = np.empty(shape, np.int8), Scatter(None)
        lanes, stride = lanes_of(shape, axes), view.strides[axes[-1]] if axes else 1
        for index, node in np.ndenumerate(np.broadcast_to(nodes, spelled(shape, axes))):
            if stride == 1:
                graph.write("store", buffer, lanes, node, detail=_offset(index, view))
            else:
                at = _strided(graph, _offset(index, view), stride, lanes)
                always = graph.const(BOOL, True)
                graph.write("scatter", buffer, lanes, at, always, node, detail=scatter)


def _laid_out(graph: Graph, value: Value) -> tuple[tuple[int, ...], Axes, np.ndarray]:
    """A shape with the value's elements in order, its lane axes, and its nodes."""
    size = math.prod(value.shape)
    if math.prod(_extents(value)) == 1:
        return (size,), (0,), rows_of(graph, value, ()).reshape(1)
    if isinstance(value, Stored) and value.is_whole:
        value = Stored(value.cell, value.view.reshape(size), value.origin)
    axes = value.axes if isinstance(value, Rows) else lane_axes(value)
    if not axes and _extents(value)[-1] == 1:
        axes = (len(value.shape) - 1,)
    return value.shape, axes, rows_of(graph, value, axes)

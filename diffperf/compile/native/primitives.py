"""JAX's primitives on whole arrays: maps, reductions, changes of shape, gathers and scatters."""

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from diffperf.compile.native.arithmetic import ELEMENTWISE, below, clip, instruction, plain
from diffperf.compile.native.folds import folded
from diffperf.compile.native.graph import (
    BOOL,
    INT,
    WIDTH,
    Buffer,
    Graph,
    Node,
    Scatter,
    UnsupportedError,
)
from diffperf.compile.native.values import (
    Rows,
    Stored,
    Value,
    compact,
    lane_axes,
    lanes_of,
    rows_of,
    spelled,
    stored,
    value_kind,
    writable,
)

Shape = tuple[int, ...]


def each(graph: Graph, function: Callable[..., Node], *values: Value) -> Rows:
    """Apply a function of nodes to every row."""
    axes, shape = lane_axes(*values), np.broadcast_shapes(*(value.shape for value in values))
    rows = np.broadcast_arrays(*(rows_of(graph, value, axes, shape) for value in values))
    nodes = np.empty(rows[0].shape, object)
    for index in np.ndindex(nodes.shape):
        nodes[index] = function(*(row[index] for row in rows))
    return Rows.of(nodes, shape, axes)


def _map(name: str, graph: Graph, *values: Value, **params: Any) -> Value:
    return each(graph, partial(ELEMENTWISE[name], graph, **params), *values)


def _reduce(name: str, graph: Graph, value: Value, axes: Sequence[int], **_: Any) -> Value:
    along, kind = lane_axes(value), value_kind(value)
    along = (max(along, key=value.shape.__getitem__),) if {*along} & {*axes} else along
    sizes = spelled(value.shape, along)
    rows = np.broadcast_to(rows_of(graph, value, along), sizes)
    kept = [i for i in range(rows.ndim) if i not in axes]
    rows = rows.transpose(*kept, *axes).reshape(*(sizes[i] for i in kept), -1)
    nodes = np.empty(rows.shape[:-1], object)
    for index in np.ndindex(nodes.shape):
        node = folded(graph, instruction(name, kind), list(rows[index]))
        node = node or reduce(partial(plain, name, graph), rows[index])
        if {*along} & {*axes}:
            how = instruction(name, kind).removeprefix("llvm."), lanes_of(value.shape, along)
            node = graph.pure("reduce", kind, node, lanes=1, detail=how)
        nodes[index] = node
    shape = tuple(value.shape[i] for i in kept)
    return Rows.of(nodes, shape, tuple(kept.index(axis) for axis in along if axis in kept))


def _viewed(
    graph: Graph,
    value: Value,
    change: Callable[[np.ndarray], np.ndarray],
    moved: Callable[[int], int],
) -> Value:
    """Apply a change that NumPy makes without copying. `moved` says where an axis goes."""
    if isinstance(value, Rows):
        axes = tuple(map(moved, value.axes))
        if len(axes) < 2 or axes[1] == axes[0] + 1:
            return Rows(change(value.nodes), axes)
        value = stored(graph, value)
    if isinstance(value, Stored):
        return Stored(value.cell, change(value.view), value.origin)
    return change(value)


def _broadcast(
    graph: Graph, value: Value, shape: Shape, broadcast_dimensions: Shape, **_: Any
) -> Value:
    added = [i for i in range(len(shape)) if i not in broadcast_dimensions]
    return _viewed(
        graph,
        value,
        lambda array: np.broadcast_to(np.expand_dims(array, added), shape),
        lambda axis: broadcast_dimensions[axis],
    )


def _squeeze(graph: Graph, value: Value, dimensions: Shape) -> Value:
    return _viewed(
        graph,
        value,
        lambda array: np.squeeze(array, tuple(dimensions)),
        lambda axis: axis - sum(each < axis for each in dimensions),
    )


def _transpose(graph: Graph, value: Value, permutation: Shape) -> Value:
    return _viewed(graph, value, lambda array: array.transpose(permutation), permutation.index)


def _slice(
    graph: Graph, value: Value, start_indices: Shape, limit_indices: Shape, strides: Shape | None
) -> Value:
    steps = strides or (1,) * len(start_indices)
    index: Any = tuple(map(slice, start_indices, limit_indices, steps))
    whole = [
        range(size)[part] == range(size) for size, part in zip(value.shape, index, strict=True)
    ]
    if isinstance(value, Rows) and not all(whole[axis] for axis in value.axes):
        value = stored(graph, value)
    return _viewed(graph, value, lambda array: array[(*index, ...)], lambda axis: axis)


def _reshape(
    graph: Graph, value: Value, new_sizes: Shape, dimensions: Shape | None = None, **_: Any
) -> Value:
    if dimensions is not None:
        value = _transpose(graph, value, dimensions)
    if isinstance(value, np.ndarray):
        return value.reshape(new_sizes)
    if isinstance(value, Rows):
        if not value.axes:
            return Rows(value.nodes.reshape(new_sizes), ())
        lanes = math.prod(value.shape[: value.axes[0]]), lanes_of(value.shape, value.axes)
        rows = np.broadcast_to(compact(value.nodes), spelled(value.shape, value.axes))
        for axis, size in enumerate(new_sizes):
            if (math.prod(new_sizes[:axis]), size) == lanes:
                return Rows.of(rows.reshape(spelled(new_sizes, (axis,))), new_sizes, (axis,))
    value = stored(graph, value)
    return Stored(value.cell, value.view.reshape(new_sizes), value.origin)


def _concatenate(graph: Graph, *values: Value, dimension: int) -> Value:
    shape = list(values[0].shape)
    shape[dimension] = sum(value.shape[dimension] for value in values)
    apart = [axes for value in values if dimension not in (axes := lane_axes(value))]
    axes = max(apart, key=lambda each: (len(each), each), default=())
    rows = [rows_of(graph, value, axes) for value in values]
    others = np.max([part.shape for part in rows], axis=0)
    parts = [
        np.broadcast_to(
            part, (*others[:dimension], value.shape[dimension], *others[dimension + 1 :])
        )
        for part, value in zip(rows, values, strict=True)
    ]
    return Rows.of(np.concatenate(parts, dimension), tuple(shape), axes)


def _stack(graph: Graph, *values: Value, axis: int) -> Value:
    old = values[0].shape
    shape, kept = (*old[:axis], 1, *old[axis:]), tuple(i + (i >= axis) for i in range(len(old)))
    parts = (_broadcast(graph, value, shape, kept) for value in values)
    return _concatenate(graph, *parts, dimension=axis)


def _unstack(graph: Graph, value: Value, axis: int) -> list[Value]:
    def part(index: int) -> Value:
        start = tuple(index if i == axis else 0 for i in range(len(value.shape)))
        limit = tuple(index + 1 if i == axis else size for i, size in enumerate(value.shape))
        return _squeeze(graph, _slice(graph, value, start, limit, None), (axis,))

    return [part(index) for index in range(value.shape[axis])]


def _iota(graph: Graph, dtype: Any, shape: Shape, dimension: int, **_: Any) -> Value:
    return _broadcast(graph, np.arange(shape[dimension], dtype=dtype), shape, (dimension,))


def _pieces(graph: Graph, rows: Value, table: Shape, columns: int) -> Rows:
    """For each element of a table's `rows`, the number of the piece of `columns` that holds it.

    The last axis of `rows` has one entry.
    """
    batch, window = rows.shape[:-1], table[1:]
    size = math.prod(window)
    shape = (*batch, *(1 for _ in window))
    first = _broadcast(graph, _squeeze(graph, rows, (len(batch),)), shape, tuple(range(len(batch))))
    within = np.arange(size, dtype=np.int32).reshape(*(1 for _ in batch), *window) // columns

    def piece(row: Node, part: Node) -> Node:
        if size == columns:
            return row
        return plain(
            "add", graph, plain("mul", graph, row, graph.const(INT, size // columns)), part
        )

    return each(graph, piece, first, within)


def _columns(table: Value, rows: Value) -> int:
    """How many neighbouring elements a lane moves at once, which costs little more than one."""
    whole_vectors = isinstance(rows, Rows) and lanes_of(rows.shape, rows.axes) % (WIDTH // 2) == 0
    if len(table.shape) != 2 or not whole_vectors or value_kind(table) == BOOL:
        return 1
    return math.gcd(table.shape[1], WIDTH)


def _take(graph: Graph, table: Value, rows: Value) -> Value:
    buffer = stored(graph, table).cell.buffer
    if table.shape[1:]:
        rows = each(graph, lambda row: clip(graph, row, 0, table.shape[0] - 1), rows)
    columns = _columns(table, rows)
    pieces = _pieces(graph, rows, table.shape, columns)
    if columns == 1:
        return each(graph, partial(graph.pure, "gather", buffer.kind, buffer=buffer), pieces)

    def read(piece: Node, column: Node) -> Node:
        which = columns, column.detail, buffer.version
        return graph.pure("column", buffer.kind, piece, buffer=buffer, detail=which)

    numbers = np.arange(table.shape[1], dtype=np.int32) % columns
    return each(graph, read, pieces, np.broadcast_to(numbers, pieces.shape))


def _gather(
    graph: Graph, table: Value, rows: Value, dimension_numbers: Any, mode: Any, **params: Any
) -> Value:
    batch, window = len(rows.shape) - 1, table.shape[1:]
    whole_rows = (tuple(range(batch, batch + len(window))), (0,), (0,), (), ())
    if (tuple(dimension_numbers), params["slice_sizes"][1:]) != (whole_rows, window):
        raise UnsupportedError("a gather of anything but whole rows")
    if mode.name not in ("PROMISE_IN_BOUNDS", "CLIP"):
        raise UnsupportedError(f"a gather in the mode {mode.name}")
    return _take(graph, table, rows)


def _dynamic_slice(graph: Graph, table: Value, row: Value, *_: Value, slice_sizes: Shape) -> Value:
    if slice_sizes != (1, *table.shape[1:]):
        raise UnsupportedError("a dynamic slice of anything but a whole row")
    return _take(graph, table, _broadcast(graph, row, (1, 1), ()))


def row_at(graph: Graph, table: Value, row: Value) -> Value:
    return _squeeze(graph, _take(graph, table, _broadcast(graph, row, (1, 1), ())), (0,))


def write_row(graph: Graph, buffer: Buffer, row: Value, values: Value) -> None:
    """Overwrite one row of a buffer whose rows have the shape of `values`."""
    shape = (1, *values.shape)
    values = _broadcast(graph, values, shape, tuple(range(1, len(shape))))
    places = _pieces(graph, _broadcast(graph, row, (1, 1), ()), shape, 1)
    axes, scatter, always = lane_axes(places, values), Scatter(None), graph.const(BOOL, True)
    indices, parts = np.broadcast_arrays(*(rows_of(graph, x, axes) for x in (places, values)))
    for index, part in zip(indices.flat, parts.flat, strict=True):
        graph.write("scatter", buffer, lanes_of(shape, axes), index, always, part, detail=scatter)


def _scatter(
    name: str | None, graph: Graph, table: Value, rows: Value, values: Value, **params: Any
) -> Value:
    batch, window = len(rows.shape) - 1, table.shape[1:]
    whole_rows = (tuple(range(batch, batch + len(window))), (0,), (0,), (), ())
    if (tuple(params["dimension_numbers"]), values.shape[batch:]) != (whole_rows, window):
        raise UnsupportedError("a scatter of anything but whole rows")
    if params["mode"].name == "CLIP":
        raise UnsupportedError("a scatter in the mode CLIP")
    alike = window and lane_axes(rows, values) == lane_axes(rows)
    columns = _columns(table, rows) if alike else 1
    if math.prod(window) != columns:  # a row past either end must not wrap around
        rows = each(graph, lambda row: clip(graph, row, -1, table.shape[0]), rows)
    pieces = _pieces(graph, rows, table.shape, columns)
    axes = lane_axes(pieces, values)
    indices, parts = np.broadcast_arrays(*(rows_of(graph, x, axes) for x in (pieces, values)))
    if columns > 1:  # even if every column has the same value
        indices, parts = (np.broadcast_to(x, spelled(values.shape, axes)) for x in (indices, parts))
    lanes = lanes_of(values.shape, axes)
    if name and indices.size * lanes < math.prod(values.shape):
        raise UnsupportedError("a scatter that repeats a broadcast index")
    buffer = writable(graph, table)
    scatter = Scatter(name and instruction(name, buffer.kind))
    for piece, row in zip(indices.ravel()[::columns], parts.reshape(-1, columns), strict=True):
        index, mask = _masked(graph, piece, buffer.size // columns)
        graph.write("scatter", buffer, lanes, index, mask, *row, detail=scatter)
    return Stored.whole(buffer, table.shape)


def _masked(graph: Graph, index: Node, rows: int) -> tuple[Node, Node]:
    """An index that is out of range on purpose, as the lanes that are meant and their index."""
    if index.op == "select" and index.args[2].op == "const" and index.args[2].detail >= rows:
        return index.args[1], index.args[0]
    return index, below(graph, index, rows)


def _same(_graph: Graph, *values: Value, **_: Any) -> list[Value]:
    return list(values)


PRIMITIVES: dict[str, Callable[..., Value | list[Value]]] = {
    **{name: partial(_map, name) for name in ELEMENTWISE},
    **{f"reduce_{name}": partial(_reduce, name) for name in ("min", "max", "and", "or")},
    **{f"scatter-{name}": partial(_scatter, name) for name in ("add", "min", "max")},
    **dict.fromkeys(("optimization_barrier", "stop_gradient", "copy"), _same),
    "reduce_sum": partial(_reduce, "add"),
    "broadcast_in_dim": _broadcast,
    "squeeze": _squeeze,
    "transpose": _transpose,
    "slice": _slice,
    "reshape": _reshape,
    "concatenate": _concatenate,
    "stack": _stack,
    "unstack": _unstack,
    "iota": _iota,
    "gather": _gather,
    "dynamic_slice": _dynamic_slice,
    "scatter": partial(_scatter, None),
}

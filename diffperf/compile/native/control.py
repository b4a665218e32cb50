"""Loops and branches, which keep their state in place."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from jax.extend.core import ClosedJaxpr, Literal

from diffperf.compile.native.arithmetic import compare, plain
from diffperf.compile.native.graph import INT, Buffer, Graph, Node, UnsupportedError, kind_of
from diffperf.compile.native.primitives import row_at, write_row
from diffperf.compile.native.values import Rows, Stored, Value, assign, rows_of, stored, writable

# Adds a jaxpr's operations to the graph, given its arguments.
Evaluate = Callable[[ClosedJaxpr, Sequence[Value]], list[Value]]


def _settled(graph: Graph, values: Sequence[Value]) -> list[Value]:
    """Or a table that a loop gathers from would be written out in every turn."""
    return [stored(graph, x) if isinstance(x, Rows) and x.shape else x for x in values]


def _views(buffers: Sequence[Buffer], like: Sequence[Any]) -> list[Value]:
    return [Stored.whole(buffer, each.shape) for buffer, each in zip(buffers, like, strict=True)]


def _scalar(graph: Graph, value: Value) -> Node:
    return rows_of(graph, value, ()).item()


def _as_value(node: Node) -> Rows:
    return Rows(np.array(node, object), ())


def while_loop(
    graph: Graph,
    evaluate: Evaluate,
    inputs: list[Value],
    cond_jaxpr: ClosedJaxpr,
    body_jaxpr: ClosedJaxpr,
    cond_nconsts: int,
    body_nconsts: int,
) -> list[Value]:
    count = cond_nconsts + body_nconsts
    fixed, start = _settled(graph, inputs[:count]), inputs[count:]
    buffers = [writable(graph, value) for value in start]
    with graph.block(buffers, repeats=True):
        carried = _views(buffers, start)
        [going] = evaluate(cond_jaxpr, fixed[:cond_nconsts] + carried)
        if any(value.cell.buffer is not own for value, own in zip(carried, buffers, strict=True)):  # type: ignore[union-attr]
            raise UnsupportedError("a loop condition that updates the loop's state")
        graph.mark("leave_unless", _scalar(graph, going))
        assign(graph, buffers, evaluate(body_jaxpr, fixed[cond_nconsts:] + carried))
    return _views(buffers, start)


def scan(
    graph: Graph,
    evaluate: Evaluate,
    inputs: list[Value],
    jaxpr: ClosedJaxpr,
    length: int,
    reverse: bool,
    num_consts: int,
    num_carry: int,
    **_: Any,
) -> list[Value]:
    fixed, start = _settled(graph, inputs[:num_consts]), inputs[num_consts:][:num_carry]
    tables = [stored(graph, value) for value in inputs[num_consts + num_carry :]]
    buffers = [writable(graph, value) for value in start]
    rows: list[Any] = jaxpr.out_avals[num_carry:]
    outputs = [graph.scratch(kind_of(row.dtype), length * math.prod(row.shape)) for row in rows]
    counter, whole = writable(graph, np.zeros((), np.int32)), partial(graph.const, INT)
    with graph.block([counter, *buffers, *outputs], repeats=True):
        turn = _scalar(graph, Stored.whole(counter, ()))
        graph.mark("leave_unless", compare("lt", graph, turn, whole(length)))
        index = _as_value(plain("sub", graph, whole(length - 1), turn) if reverse else turn)
        given = [row_at(graph, table, index) for table in tables]
        results = evaluate(jaxpr, fixed + _views(buffers, start) + given)
        for buffer, row in zip(outputs, results[num_carry:], strict=True):
            write_row(graph, buffer, index, row)
        following = _as_value(plain("add", graph, turn, whole(1)))
        assign(graph, [counter, *buffers], [following, *results[:num_carry]])
    stacked = zip(outputs, rows, strict=True)
    return _views(buffers, start) + [Stored.whole(x, (length, *row.shape)) for x, row in stacked]


def cond(
    graph: Graph,
    evaluate: Evaluate,
    inputs: list[Value],
    branches: Sequence[ClosedJaxpr],
    is_apart: bool,
    **_: Any,
) -> list[Value]:
    """See `LANES_APART`."""
    which, operands = _scalar(graph, inputs[0]), inputs[1:]
    any_lane = which.args[0] if is_apart and which.op == "select" else which
    results: list[Any] = branches[0].out_avals
    # A result that some branch passes through takes its operand's place.
    passed: dict[int, int] = {}
    for branch in branches:
        places = {name: place for place, name in enumerate(branch.jaxpr.invars)}
        for result, name in enumerate(branch.jaxpr.outvars):
            if not isinstance(name, Literal) and name in places:
                passed.setdefault(result, places[name])
    buffers = [
        writable(graph, operands[passed[result]])
        if result in passed
        else graph.scratch(kind_of(aval.dtype), math.prod(aval.shape))
        for result, aval in enumerate(results)
    ]
    homes = {place: buffers[result] for result, place in passed.items()}
    for number, branch in enumerate(branches):
        with graph.block(buffers, repeats=False):
            graph.mark("leave_unless", compare("eq", graph, which, graph.const(INT, number)))
            if number and any_lane.op == "reduce" and any_lane.detail[0] == "or":
                graph.mark("apart", *any_lane.args)
            given = [
                Stored.whole(homes[place], value.shape) if place in homes else value
                for place, value in enumerate(operands)
            ]
            assign(graph, buffers, evaluate(branch, given))
    return _views(buffers, results)


CONTROL: dict[str, Callable[..., list[Value]]] = {"while": while_loop, "scan": scan, "cond": cond}

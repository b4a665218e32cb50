"""JAX's elementwise primitives on single nodes, with XLA's results in the corner cases."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from diffperf.compile.native.graph import BOOL, FLOAT, INT, Graph, Node, UnsupportedError, kind_of

_LARGEST_INT_AS_FLOAT = float(np.nextafter(np.float32(2**31), np.float32(0)))
_TO_EVEN = 1  # of `lax.RoundingMethod`
# The instruction for floats, integers and booleans.
INSTRUCTIONS: dict[str, tuple[str | None, ...]] = {
    "add": ("fadd", "add", "or"),
    "sub": ("fsub", "sub", None),
    "mul": ("fmul", "mul", "and"),
    "and": (None, "and", "and"),
    "or": (None, "or", "or"),
    "xor": (None, "xor", "xor"),
    "max": ("fmax", "llvm.smax", "or"),
    "min": ("fmin", "llvm.smin", "and"),
    "floor": ("llvm.floor", None, None),
    "ceil": ("llvm.ceil", None, None),
    "sqrt": ("llvm.sqrt", None, None),
    "population_count": (None, "llvm.ctpop", None),
}


def instruction(name: str, kind: str) -> str:
    found = INSTRUCTIONS[name][(FLOAT, INT, BOOL).index(kind)]
    if found is None:
        raise UnsupportedError(f"{name} of {kind}")
    return found


def plain(name: str, graph: Graph, *args: Node, **_: Any) -> Node:
    return graph.pure(instruction(name, args[0].kind), args[0].kind, *args)


def compare(test: str, graph: Graph, a: Node, b: Node) -> Node:
    if a.kind == FLOAT:
        return graph.pure("fcmp une" if test == "ne" else f"fcmp o{test}", BOOL, a, b)
    sign = "" if test in ("eq", "ne") else "s" if a.kind == INT else "u"
    return graph.pure(f"icmp {sign}{test}", BOOL, a, b)


def below(graph: Graph, value: Node, limit: int) -> Node:
    """Whether 0 <= value < limit."""
    return graph.pure("icmp ult", BOOL, value, graph.const(INT, limit))


def clip(graph: Graph, value: Node, low: float, high: float) -> Node:
    value = plain("max", graph, value, graph.const(value.kind, low))
    return plain("min", graph, value, graph.const(value.kind, high))


def _select(graph: Graph, which: Node, *cases: Node) -> Node:
    if which.kind != BOOL:
        raise UnsupportedError("select_n by an integer")
    no, yes = cases
    if which.op == "const":
        return yes if which.detail else no
    return graph.pure("select", yes.kind, which, yes, no)


def _negate(graph: Graph, value: Node) -> Node:
    return plain("sub", graph, graph.const(value.kind, -0.0 if value.kind == FLOAT else 0), value)


def _absolute(graph: Graph, value: Node) -> Node:
    if value.kind == FLOAT:
        return graph.pure("llvm.fabs", FLOAT, value)
    return plain("max", graph, value, _negate(graph, value))


def _sign(graph: Graph, value: Node) -> Node:
    zero, one, minus_one = (graph.const(value.kind, each) for each in (0, 1, -1))
    positive = _select(graph, compare("gt", graph, value, zero), value, one)
    return _select(graph, compare("lt", graph, value, zero), positive, minus_one)


def _invert(graph: Graph, value: Node) -> Node:
    return plain("xor", graph, value, graph.const(value.kind, value.kind == BOOL or -1))


def _shift_left(graph: Graph, value: Node, by: Node) -> Node:
    shifted = graph.pure("shl", INT, value, by)
    if by.op == "const" and 0 <= by.detail < 32:
        return shifted
    return _select(graph, below(graph, by, 32), graph.const(INT, 0), shifted)


def _shift_right(graph: Graph, value: Node, by: Node) -> Node:
    if not (by.op == "const" and 0 <= by.detail < 32):
        by = graph.pure("llvm.umin", INT, by, graph.const(INT, 31))
    return graph.pure("ashr", INT, value, by)


def _divide(graph: Graph, a: Node, b: Node) -> Node:
    if a.kind == FLOAT:
        return graph.pure("fdiv", FLOAT, a, b)
    if b.op == "const" and b.detail > 0:
        return graph.pure("sdiv", INT, a, b)
    # No CPU divides vectors of integers, and doubles give their quotients exactly.
    exact = graph.pure("fdiv", "double", *(graph.pure("sitofp", "double", x) for x in (a, b)))
    quotient = graph.pure("freeze", INT, graph.pure("fptosi", INT, exact))
    by_zero = compare("eq", graph, b, graph.const(INT, 0))
    return _select(graph, by_zero, quotient, graph.const(INT, -1))


def _remainder(graph: Graph, a: Node, b: Node) -> Node:
    if a.kind != INT:
        raise UnsupportedError(f"rem of {a.kind}")
    return plain("sub", graph, a, plain("mul", graph, _divide(graph, a, b), b))


def _round(graph: Graph, value: Node, rounding_method: int) -> Node:
    op = "llvm.nearbyint" if rounding_method == _TO_EVEN else "llvm.round"
    return graph.pure(op, FLOAT, value)


def _convert(graph: Graph, value: Node, new_dtype: Any, **_: Any) -> Node:
    kind = kind_of(new_dtype)
    if kind == value.kind:
        return value
    if kind == BOOL:
        return compare("ne", graph, value, graph.const(value.kind, 0))
    if value.kind == BOOL:
        return _select(graph, value, graph.const(kind, 0), graph.const(kind, 1))
    if kind == FLOAT:
        return graph.pure("sitofp", FLOAT, value)
    return graph.pure("fptosi", INT, clip(graph, value, -(2**31), _LARGEST_INT_AS_FLOAT))


ELEMENTWISE: dict[str, Callable[..., Node]] = {
    **{name: partial(plain, name) for name in INSTRUCTIONS},
    **{test: partial(compare, test) for test in ("eq", "ne", "lt", "le", "gt", "ge")},
    "select_n": _select,
    "neg": _negate,
    "abs": _absolute,
    "sign": _sign,
    "not": _invert,
    "shift_left": _shift_left,
    "shift_right_arithmetic": _shift_right,
    "div": _divide,
    "rem": _remainder,
    "round": _round,
    "convert_element_type": _convert,
}

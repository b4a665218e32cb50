"""From a jaxpr to a `Graph`: calls are inlined, and results go where the inputs were."""

import math
from collections.abc import Sequence
from functools import partial
from itertools import compress
from typing import Any

import jax
import numpy as np
from jax.extend.core import ClosedJaxpr, Literal

from diffperf.compile.native import LANES_APART, UNWRITTEN
from diffperf.compile.native.control import CONTROL
from diffperf.compile.native.function import Output
from diffperf.compile.native.graph import Buffer, Graph, UnsupportedError, kind_of
from diffperf.compile.native.primitives import PRIMITIVES
from diffperf.compile.native.rewrites import REWRITES
from diffperf.compile.native.values import Stored, Value, assign

_CALLS = {
    "jit": "jaxpr",
    "closed_call": "call_jaxpr",
    "custom_jvp_call": "call_jaxpr",
    "custom_vmap_call": "call",
}
_LARGEST_COPIED = 1 << 12  # smaller arguments are moved to scratch space, which is aligned


def lower(
    program: ClosedJaxpr, donated: Sequence[bool]
) -> tuple[Graph, list[Buffer], list[Output]]:
    """Also returns the buffers that hold the results, and what they are."""
    graph = Graph()
    inputs = [_argument(aval, number) for number, aval in enumerate(program.in_avals)]
    spare = [buffer for buffer, given in zip(inputs, donated, strict=True) if given]
    spare = [buffer for buffer in spare if buffer.size > _LARGEST_COPIED]
    graph.owned.update(spare)
    arguments = map(Stored.whole, inputs, (aval.shape for aval in program.in_avals))
    results = _evaluate(graph, program, list(arguments))

    buffers, outputs, arguments_so_far = [], [], len(inputs)
    wanted: list[Any] = list(program.out_avals)
    homes = [value.cell.buffer if isinstance(value, Stored) else None for value in results]
    for aval, home in zip(wanted, homes, strict=True):
        buffer = _argument(aval, arguments_so_far)
        # State that is passed through stays where it is.
        fits = [old for old in spare if (old.kind, old.size) == (buffer.kind, buffer.size)]
        fits = [home] if home in fits else [old for old in fits if old not in homes]
        if fits:
            spare.remove(buffer := fits[0])
        arguments_so_far += not fits
        assert buffer.argument is not None
        buffers.append(buffer)
        outputs.append(Output(aval.shape, aval.dtype, buffer.argument))
    written = [not _is_unwritten(value) for value in results]
    assign(graph, list(compress(buffers, written)), list(compress(results, written)))
    return graph, buffers, outputs


def _is_unwritten(value: Value) -> bool:
    if not isinstance(value, Stored):
        return False
    buffer = value.cell.buffer
    return buffer.argument is None and buffer.constant is None and not buffer.writes


def _argument(aval: Any, number: int) -> Buffer:
    return Buffer(kind_of(aval.dtype), math.prod(aval.shape), argument=number)


def _typed(constant: Any, aval: Any) -> np.ndarray:
    return np.asarray(constant, aval.dtype)


def _evaluate(graph: Graph, program: ClosedJaxpr, arguments: Sequence[Value]) -> list[Value]:
    jaxpr = program.jaxpr
    values: dict[Any, Value] = dict(zip(jaxpr.invars, arguments, strict=True))
    for name, constant in zip(jaxpr.constvars, program.consts, strict=True):
        values[name] = _typed(constant, name.aval)

    def read(atom: Any) -> Value:
        return _typed(atom.val, atom.aval) if isinstance(atom, Literal) else values[atom]

    for equation in jaxpr.eqns:
        results = _apply(graph, equation, [read(atom) for atom in equation.invars])
        results = results if isinstance(results, list) else [results]
        values.update(zip(equation.outvars, results, strict=True))
    return [read(atom) for atom in jaxpr.outvars]


def _is_in(equation: Any, scope: str) -> bool:
    return str(equation.source_info.name_stack).endswith(scope)


def _apply(graph: Graph, equation: Any, inputs: list[Value]) -> Value | list[Value]:
    name, params = equation.primitive.name, equation.params
    if name in _CALLS:
        return _evaluate(graph, params[_CALLS[name]], inputs)
    if name == "cond":
        params = params | {"is_apart": _is_in(equation, LANES_APART)}
    if name == "broadcast_in_dim" and _is_in(equation, UNWRITTEN):
        [aval] = (each.aval for each in equation.outvars)
        return Stored.whole(graph.scratch(kind_of(aval.dtype), aval.size), aval.shape)
    if name in CONTROL:
        return CONTROL[name](graph, partial(_evaluate, graph), inputs, **params)
    if name in PRIMITIVES:
        try:
            return PRIMITIVES[name](graph, *inputs, **params)
        except UnsupportedError:
            if name not in REWRITES:
                raise
    if name not in REWRITES:
        raise UnsupportedError(f"the primitive {name}")
    arguments = (jax.ShapeDtypeStruct(x.aval.shape, x.aval.dtype) for x in equation.invars)
    return _evaluate(graph, jax.make_jaxpr(partial(REWRITES[name], **params))(*arguments), inputs)

"""Run a jaxpr with NumPy. For thousands of operations that run a few times, that beats compiling.

A program is flattened to a list of steps, which can be stored. Whatever is constant is computed
then, and what is computed twice, or not needed, goes.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from diffperf.compile.native.graph import UnsupportedError

if TYPE_CHECKING:
    from jax.extend.core import ClosedJaxpr, Jaxpr

_CALLS = {"jit": "jaxpr", "pjit": "jaxpr", "custom_jvp_call": "call_jaxpr"}
_ELEMENTWISE: dict[str, Callable[..., Any]] = {
    **{"add": np.add, "sub": np.subtract, "mul": np.multiply, "neg": np.negative, "abs": np.abs},
    **{"max": np.maximum, "min": np.minimum, "rem": np.fmod, "pow": np.power, "sign": np.sign},
    **{"exp": np.exp, "log": np.log, "log1p": np.log1p, "sqrt": np.sqrt, "tanh": np.tanh},
    **{"floor": np.floor, "ceil": np.ceil, "square": np.square, "stop_gradient": np.asarray},
    **{"eq": np.equal, "ne": np.not_equal, "lt": np.less, "le": np.less_equal},
    **{"gt": np.greater, "ge": np.greater_equal},
    **{"and": np.bitwise_and, "or": np.bitwise_or, "not": np.invert, "add_any": np.add},
}


class Step(NamedTuple):
    name: str
    parameters: dict[str, Any]
    operands: tuple[int, ...]  # places in the table of values
    result: int
    spent: tuple[int, ...] = ()  # that no later step reads


class Steps(NamedTuple):
    values: list[Any]  # the constants, with None for the inputs, which come first, and the results
    steps: list[Step]
    outputs: list[int]


def flattened(program: "ClosedJaxpr") -> Steps:
    from jax.extend.core import Var

    values: list[Any] = [None] * len(program.jaxpr.invars)
    steps, known = [], dict[str, int]()

    def place(key: str, value: Any = None) -> int:
        if key not in known:
            known[key] = len(values)
            values.append(value)
        return known[key]

    def constant(value: Any, dtype: Any = None) -> int:
        array = np.asarray(value, dtype)
        return place(repr((array.dtype, array.shape, array.tobytes())), array)

    def add(name: str, parameters: dict[str, Any], operands: tuple[int, ...]) -> int:
        if all(values[each] is not None for each in operands):
            return constant(_function(name, parameters)(*(values[each] for each in operands)))
        if (key := repr((name, parameters, operands))) not in known:
            steps.append(Step(name, parameters, operands, place(key)))
        return known[key]

    def walk(jaxpr: "Jaxpr", constants: Sequence[Any], inputs: Sequence[int]) -> list[int]:
        given = *map(constant, constants), *inputs
        places = dict(zip((*jaxpr.constvars, *jaxpr.invars), given, strict=True))

        def read(x: Any) -> int:
            return places[x] if isinstance(x, Var) else constant(x.val, x.aval.dtype)

        for each in jaxpr.eqns:
            name, operands = each.primitive.name, tuple(map(read, each.invars))
            if name in _CALLS:
                inner = each.params[_CALLS[name]]
                results = walk(inner.jaxpr, inner.consts, operands)
            else:
                results = [add(x, own, operands) for x, own in _lowered(each)]
            places.update(zip(each.outvars, results, strict=True))
        return list(map(read, jaxpr.outvars))

    with np.errstate(all="ignore"):
        outputs = walk(program.jaxpr, program.consts, range(len(values)))
    needed, kept = set(outputs), []
    for step in reversed(steps):
        if step.result in needed:
            kept.append(step._replace(spent=tuple(set(step.operands) - needed)))
            needed.update(step.operands)
    return Steps([x if n in needed else None for n, x in enumerate(values)], kept[::-1], outputs)


def interpreted(program: Steps) -> Callable[[Sequence[Any]], list[np.ndarray]]:
    steps = [(_function(x.name, x.parameters), *x[2:]) for x in program.steps]

    def run(inputs: Sequence[Any]) -> list[np.ndarray]:
        values = [*map(np.asarray, inputs), *program.values[len(inputs) :]]
        read = values.__getitem__
        with np.errstate(all="ignore"):
            for function, operands, result, spent in steps:
                values[result] = function(*map(read, operands))
                for each in spent:
                    values[each] = None
        return [np.asarray(values[each]) for each in program.outputs]

    return run


def _lowered(equation: Any) -> list[tuple[str, dict[str, Any]]]:
    """A step for each result, with only plain values as its parameters."""
    name, given, result = equation.primitive.name, equation.params, equation.outvars[0].aval
    if name in _ELEMENTWISE:
        return [(name, {})]
    if name == "split":
        ends, axis = np.cumsum(given["sizes"]).tolist(), given["axis"]
        spans = map(slice, [0, *ends], ends)
        return [("index", {"index": (*[slice(None)] * axis, each)}) for each in spans]
    if name == "slice":
        strides = given["strides"] or [None] * result.ndim
        spans = map(slice, given["start_indices"], given["limit_indices"], strides)
        return [("index", {"index": tuple(spans)})]
    if name == "squeeze" or (name == "reshape" and given["dimensions"] is None):
        return [("reshape", {"shape": result.shape})]
    if name == "broadcast_in_dim":
        sizes = dict(zip(given["broadcast_dimensions"], equation.invars[0].aval.shape, strict=True))
        own = tuple(sizes.get(axis, 1) for axis in range(result.ndim))
        is_plain = own == result.shape
        return [
            ("reshape", {"shape": own}) if is_plain else (name, {"own": own, "shape": result.shape})
        ]
    if name not in _OTHERS:
        raise UnsupportedError(name)
    facts = {**given, "shape": result.shape, "dtype": np.dtype(result.dtype)}
    if name == "round":  # a type of JAX's would import it on loading
        facts["rounding_method"] = int(given["rounding_method"])
    if name in ("gather", "scatter-add"):
        facts["numbers"] = tuple(given["dimension_numbers"])
    function = _OTHERS[name]
    keywords = function.__code__.co_varnames[function.__code__.co_argcount :]
    return [(name, {x: facts[x] for x in keywords[: function.__code__.co_kwonlyargcount]})]


def _function(name: str, parameters: dict[str, Any]) -> Callable[..., Any]:
    return _ELEMENTWISE.get(name) or partial(_OTHERS[name], **parameters)


def _product(a: np.ndarray, b: np.ndarray, *, dimension_numbers: Any, shape: tuple) -> np.ndarray:
    def grouped(x: np.ndarray, summed: Sequence[int], batch: Sequence[int]) -> np.ndarray:
        groups = batch, [n for n in range(x.ndim) if n not in (*batch, *summed)], summed
        sizes = (math.prod(x.shape[n] for n in group) for group in groups)
        return x.transpose([n for group in groups for n in group]).reshape(*sizes)

    left, right = map(grouped, (a, b), *dimension_numbers)
    # BLAS would round a row by its place in the batch.
    return np.einsum("bik,bjk->bij", left, right).reshape(shape)


def _places(
    operand: np.ndarray, indices: np.ndarray, numbers: tuple, shape: tuple
) -> tuple[tuple[np.ndarray, ...], Any]:
    """In the operand, of each element of a gather's result, and whether its slice lies within."""
    window_axes, collapsed, indexed, batched, index_batched = numbers
    axes = np.indices(shape, sparse=True)
    outer = [each for n, each in enumerate(axes) if n not in window_axes]
    windows = iter(window_axes)
    places, is_within = [], np.True_
    for axis, size in enumerate(operand.shape):
        if axis in batched:
            places.append(outer[index_batched[batched.index(axis)]])
            continue
        offset, start = 0 if axis in collapsed else axes[next(windows)], 0
        if axis in indexed:
            wanted = indices[(*outer, indexed.index(axis))]
            start = np.clip(wanted, 0, size - np.size(offset))
            is_within = is_within & (start == wanted)
        places.append(start + offset)
    return tuple(places), is_within


def _gather(
    operand: np.ndarray, indices: np.ndarray, *, numbers: tuple, shape: tuple
) -> np.ndarray:
    """An index out of range is clipped."""
    return np.broadcast_to(operand[_places(operand, indices, numbers, shape)[0]], shape)


def _scatter_add(
    operand: np.ndarray, indices: np.ndarray, updates: np.ndarray, *, numbers: tuple
) -> np.ndarray:
    places, is_within = _places(operand, indices, numbers, updates.shape)
    np.add.at(total := operand.copy(), places, updates * is_within)
    return total


def _divide(a: Any, b: Any, *, dtype: np.dtype) -> Any:
    return a / b if dtype.kind == "f" else np.trunc(a / b).astype(dtype)


def _round(x: Any, *, rounding_method: int) -> Any:
    return np.rint(x) if rounding_method else np.trunc(x + np.copysign(0.5, x, dtype=x.dtype))


def _pad(x: np.ndarray, value: Any, *, padding_config: tuple, shape: tuple) -> np.ndarray:
    if any(min(each) < 0 for each in padding_config):
        raise UnsupportedError("negative padding")
    padded = np.full(shape, value, x.dtype)
    spans = zip(padding_config, shape, strict=True)
    padded[tuple(slice(low, size - high, gap + 1) for (low, high, gap), size in spans)] = x
    return padded


def _slice_at(x: np.ndarray, *starts: Any, shape: tuple) -> np.ndarray:
    firsts = np.clip(starts, 0, np.subtract(x.shape, shape))
    return x[tuple(map(slice, firsts, firsts + shape))]


def _digamma(x: Any) -> Any:
    from scipy.special import digamma  # slow to import

    return digamma(x)


def _log_gamma(x: Any) -> Any:
    values, where = np.unique(x, return_inverse=True)
    logs = [math.lgamma(each) if each > 0 else math.inf for each in values.tolist()]
    return np.array(logs, x.dtype)[where].reshape(x.shape)


_OTHERS: dict[str, Callable[..., Any]] = {
    "div": _divide,
    "round": _round,
    "lgamma": _log_gamma,
    "digamma": _digamma,
    "pad": _pad,
    "dynamic_slice": _slice_at,
    "logistic": lambda x: 1 / (1 + np.exp(-x)),
    "integer_pow": lambda x, *, y: x**y,
    "select_n": lambda which, *xs: (
        np.where(which, *xs[::-1]) if len(xs) == 2 else np.choose(which, xs)
    ),
    "convert_element_type": lambda x, *, dtype: x.astype(dtype, copy=False),
    "index": lambda x, *, index: x[index],
    "reshape": lambda x, *, shape: x.reshape(shape),
    "broadcast_in_dim": lambda x, *, own, shape: np.broadcast_to(x.reshape(own), shape),
    "transpose": lambda x, *, permutation: x.transpose(permutation),
    "concatenate": lambda *xs, dimension: np.concatenate(xs, dimension),
    "iota": lambda *, dimension, shape, dtype: np.indices(shape, dtype)[dimension],
    "reduce_sum": lambda x, *, axes, dtype: x.sum(axes, dtype),
    "reduce_max": lambda x, *, axes: x.max(axes),
    "reduce_min": lambda x, *, axes: x.min(axes),
    "argmax": lambda x, *, axes, dtype: x.argmax(*axes).astype(dtype),
    "dot_general": _product,
    "gather": _gather,
    "scatter-add": _scatter_add,
}

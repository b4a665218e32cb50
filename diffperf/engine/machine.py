"""A design as the loop takes it: a static `Shape`, and one vector of numbers."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from diffperf.engine.arrays import snap, whole
from diffperf.engine.fields import Field, Values
from diffperf.engine.policies.contract import PARAMETERS, Bound, bind_policy
from diffperf.engine.program import Launch, Program, Setup
from diffperf.engine.shape import Shape, padded
from diffperf.engine.sm.decoder import code_of
from diffperf.engine.state import COMPONENTS
from diffperf.support.array_types import Float
from diffperf.support.deferred import Array, is_traced, jnp
from diffperf.support.errors import InputError
from diffperf.support.user_code import UserFunction

FIELDS: dict[str, Field] = {
    key: field for each in COMPONENTS.values() for key, field in each.fields.items()
}
# Choices are numbers too, so that none of them forces a compilation.
_ENCODED = [key for key, x in FIELDS.items() if x.type in (int, float, bool) or x.allowed]
_BUFFERS = {name: own for each in COMPONENTS.values() for name, own in each.buffers.items()}
_MOST_SHRUNK = 8


def policies_of(values: Values) -> tuple[Bound, ...]:
    """Those that users wrote."""
    return tuple(
        bind_policy(key, field.interface, values[key])
        for key, field in FIELDS.items()
        if field.interface and isinstance(values[key], UserFunction)
    )


def check_policies(designs: Sequence[Values]) -> tuple[Bound, ...]:
    """The designs' policies. Each parameter that a design sets must belong to one of them."""
    policies = tuple(dict.fromkeys(policy for each in designs for policy in policies_of(each)))
    known = list(dict.fromkeys(key for each in policies for key, _ in each.defaults))
    for key in (key for values in designs for key in values):
        if key.startswith(PARAMETERS) and key not in known:
            chosen = " or ".join(each.title for each in policies) or "any built-in policy"
            hint = f" The parameters are {', '.join(known)}." if known else ""
            raise InputError(f"{key} is not a parameter of {chosen}.{hint}")
    return policies


def sizes_of(values: Values) -> dict[str, int]:
    return {name: size for x in COMPONENTS.values() for name, size in x.sizes(values).items()}


def shape_of(
    designs: Sequence[Values], ops: int, features: tuple[str, ...], detailed: bool
) -> Shape:
    """One that holds all of `designs`, which must place lines alike and share their policies.

    `features` are the mechanisms that only some traces need.
    """
    needs = list(map(sizes_of, designs))
    sizes = {name: max(each[name] for each in needs) for name in needs[0]} | {"ops": ops}
    sizes |= {name: size for name, (size, _) in _BUFFERS.items()}
    switches = {key: field.off for key, field in FIELDS.items() if field.switch}
    on = tuple(key for key, off in switches.items() if any(x[key] != off for x in designs))
    return Shape(tuple(sizes.items()), on + features, policies_of(designs[0]), detailed)


def buffer_sizes(designs: Sequence[Values]) -> dict[str, int]:
    """The least of `Shape` that give these designs the same cycles."""
    return {
        name: min(padded(math.ceil(max(map(needed, designs))), size // _MOST_SHRUNK), size)
        for name, (size, needed) in _BUFFERS.items()
    }


def design_keys(shape: Shape) -> list[str]:
    """Of the numbers in a design's vector."""
    return [*_ENCODED, *dict.fromkeys(key for each in shape.policies for key, _ in each.defaults)]


def encode(shape: Shape, values: Values) -> Any:
    """A NumPy vector, unless a value is a tracer."""
    numbers = {key: value for each in shape.policies for key, value in each.defaults} | {**values}
    for key in _ENCODED:
        if FIELDS[key].type is str:
            names = FIELDS[key].allowed
            numbers[key] = names.index(values[key]) if values[key] in names else -1
    vector = [numbers[key] for key in design_keys(shape)]
    traced = any(is_traced(number) for number in vector)
    return jnp.array(vector, jnp.float32) if traced else np.array(vector, np.float32)


def _decode(shape: Shape, design: Float[Array, " fields"]) -> Values:
    """`Setup.machine`: counts and choices are integers, and cycles are whole ticks."""
    machine = dict(zip(design_keys(shape), design, strict=True))
    for key in _ENCODED:
        if FIELDS[key].type is bool:
            machine[key] = machine[key] > 0
        elif FIELDS[key].kind != "continuous":
            machine[key] = whole(machine[key])
        elif FIELDS[key].unit == "cycles":
            machine[key] = snap(machine[key])
    for component in COMPONENTS.values():
        machine |= component.derived(machine)
    return machine


def bind(shape: Shape, design: Float[Array, " fields"], launch: Launch, program: Program) -> Setup:
    machine = _decode(shape, design)
    code = code_of(machine, shape, program.ops, launch.resident_blocks * program.warps_per_block)
    return Setup(machine, launch, program, code, shape)

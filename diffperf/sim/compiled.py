"""The compiled functions of the loop, for a shape and a number of designs."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from diffperf.compile.devices import SHARED, SPLIT, device_count, on_cpu
from diffperf.compile.executables import Cached, Native, wants_xla
from diffperf.engine import chunk, loop
from diffperf.engine.chunk import Report, Run
from diffperf.engine.machine import bind
from diffperf.engine.program import Launch, Program
from diffperf.engine.shape import IDLE_SMS_SKIPPED, Shape
from diffperf.engine.state import Residue
from diffperf.support.array_types import Float
from diffperf.support.deferred import Array, jax, jnp

# A round that is skipped costs `native` next to nothing, and XLA as much as a return to the host.
NATIVE_CHUNK_ROUNDS, XLA_CHUNK_ROUNDS = 4096, 128

# A design's vector and, for a derivative, the direction in which it changes.
Design = tuple[Float[Array, " fields"], Float[Array, " fields"] | None]
# Likewise, with the derivative of each of its floats.
Carried = tuple[Run, list[Array] | None]


class Loop(NamedTuple):
    """With several lanes, every argument but `Program` has a leading batch axis."""

    cold_residue: Cached
    begin: Cached
    run_chunk: Cached
    restart: Cached  # `begin`, for some lanes only
    sharded: bool  # the lanes are split evenly among the local devices


def _floats(tree: Any) -> list[Array]:
    return [leaf for leaf in jax.tree.leaves(tree) if leaf.dtype == np.float32]


def _with_floats(tree: Any, floats: list[Array]) -> Any:
    new = iter(floats)
    return jax.tree.map(lambda leaf: next(new) if leaf.dtype == np.float32 else leaf, tree)


def _begin(
    shape: Shape, in_turns: bool, design: Design, launch: Launch, residue: Residue, program: Program
) -> Carried:
    setup = bind(shape, design[0], launch, program)
    run = chunk.begin(setup, loop.init(setup, residue), in_turns)
    return run, None if design[1] is None else list(map(jnp.zeros_like, _floats(run)))


def _restart(
    begin: Callable[..., Carried],
    design: Design,
    launch: Launch,
    carried: Carried,
    program: Program,
    residue: Residue,
    is_new: Array,
) -> Carried:
    fresh = begin(design, launch, residue, program)
    return jax.tree.map(functools.partial(jnp.where, is_new), fresh, carried)


def _run_chunk(
    shape: Shape, length: int, design: Design, launch: Launch, carried: Carried, program: Program
) -> tuple[Carried, tuple[Report, Report | None]]:
    """The second report has the derivatives of the first's floats."""
    (vector, direction), (run, tangents) = design, carried
    if direction is None:
        run, report = chunk.run_chunk(bind(shape, vector, launch, program), run, length)
        return (run, None), (report, None)

    def advance(vector: Array, floats: list[Array]) -> tuple[Any, tuple[Run, Report]]:
        setup = bind(shape, vector, launch, program)
        results = chunk.run_chunk(setup, _with_floats(run, floats), length)
        return tuple(map(_floats, results)), results

    _, slopes, (run, report) = jax.jvp(
        advance, (vector, _floats(run)), (direction, tangents), has_aux=True
    )
    return (run, slopes[0]), (report, _with_floats(report, slopes[1]))


def prefers_turns() -> bool:
    return not on_cpu()


def loop_for(
    shape: Shape, lanes: int, chunk_rounds: int | None = None, in_turns: bool | None = None
) -> Loop:
    native = lanes == 1 and not wants_xla()
    usual = NATIVE_CHUNK_ROUNDS if native else XLA_CHUNK_ROUNDS
    in_turns = prefers_turns() and not native if in_turns is None else in_turns
    if native and not in_turns:
        shape = replace(shape, on=(*shape.on, IDLE_SMS_SKIPPED))
    return _loop(shape, lanes, chunk_rounds or usual, native, in_turns)


@functools.cache
def _loop(shape: Shape, lanes: int, chunk_rounds: int, native: bool, in_turns: bool) -> Loop:
    devices = device_count()
    sharded = devices > 1 and lanes % devices == 0
    cold: Callable[..., Any] = functools.partial(loop.cold_residue, shape)
    begin: Callable[..., Any] = functools.partial(_begin, shape, in_turns)
    run: Callable[..., Any] = functools.partial(_run_chunk, shape, chunk_rounds)
    restart: Callable[..., Any] = functools.partial(_restart, begin)
    if lanes > 1:
        restart = jax.vmap(restart, in_axes=(0, 0, 0, None, 0, 0))
        cold = jax.vmap(cold, axis_size=lanes // devices if sharded else lanes)
        begin, run = (jax.vmap(each, in_axes=(0, 0, 0, None)) for each in (begin, run))
    policies = " or ".join(each.title for each in shape.policies)
    remedy = f"See whether {policies} can do without." if policies else "Please report this."

    def cached(name: str, function: Any, donated: tuple[int, ...], *specs: Any) -> Cached:
        name = f"{name} {shape} x {lanes}, {in_turns=}"
        if native:
            return Native(name, function, "sim", donated, remedy)
        return Cached(name, function, "sim", donated, specs=specs if sharded else None)

    return Loop(
        cached("cold", cold, ()),
        cached("begin", begin, (2,), SPLIT, SPLIT, SPLIT, SHARED),
        cached(f"run {chunk_rounds}", run, (2,), SPLIT, SPLIT, SPLIT, SHARED),
        cached("restart", restart, (2,), SPLIT, SPLIT, SPLIT, SHARED, SPLIT, SPLIT),
        sharded,
    )

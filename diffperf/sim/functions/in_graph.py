"""A job's totals as one JAX program, for any back end: a scan over kernels, of loops of chunks."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from diffperf.engine import chunk, loop
from diffperf.engine.control import in_any_design
from diffperf.engine.machine import bind, encode
from diffperf.engine.program import Launch, Setup
from diffperf.engine.shape import Shape
from diffperf.engine.state import Residue, residue_of
from diffperf.engine.uncore.l2_sets import Contents
from diffperf.gpu import flatten
from diffperf.gpu.checks import is_consistent, is_within_bounds
from diffperf.gpu.description import find_field
from diffperf.sim.compiled import XLA_CHUNK_ROUNDS, prefers_turns
from diffperf.sim.copies import (
    Incoming,
    copied_lines,
    flushes_l2,
    incoming_lines,
    overlaps,
    write_to_l2,
)
from diffperf.sim.functions.job import Job
from diffperf.sim.functions.on_host import Sums
from diffperf.sim.occupancy import launch_of
from diffperf.sim.samples.prefixes import ENOUGH_WAVES, prefix_blocks, wave_blocks, with_blocks
from diffperf.sim.sums import TOTALS, totals_of
from diffperf.sim.tables import Tables, launches_of
from diffperf.support.array_types import Bool, Float
from diffperf.support.deferred import Array, jax, jnp


def sums_of(job: Job, keys: Sequence[str], values: Sequence[Any]) -> Sums:
    given = dict(zip(job.keys, values, strict=True))

    def totals(varied: Float[Array, " keys"]) -> Array:
        return _totals(job, given | dict(zip(keys, varied, strict=True)))

    start = jnp.array([given[key] for key in keys], jnp.float32)
    if not keys:
        return totals(start)[None]
    along = jax.vmap(lambda direction: jax.jvp(totals, (start,), (direction,)), out_axes=(None, 0))
    sums, slopes = along(jnp.eye(len(keys), dtype=jnp.float32))
    return jnp.concatenate([sums[None], jnp.where(jnp.isnan(sums), jnp.nan, slopes)])


def _totals(job: Job, given: dict[str, Array]) -> Float[Array, "2 kernels totals"]:
    largest, needs = flatten(job.largest), job.needs
    within = {x: is_within_bounds(x, given[x]) & (given[x] <= largest[x]) for x in given}
    # A lane that is impossible runs no blocks, on harmless values.
    gpu = job.gpu([jnp.where(within[key], given[key], find_field(key).low) for key in job.keys])
    possible = jnp.all(jnp.array([*within.values(), is_consistent(gpu)]))

    enough = ENOUGH_WAVES * wave_blocks(np, needs, job.largest)  # for the prefixes of any lane
    trace = with_blocks(job.trace, map(int, enough.clip(needs.blocks, needs.grid_blocks)))
    tables = Tables(trace, [job.largest])
    program = jax.tree.map(jnp.asarray, tables.joined())
    shape = tables.shape_for([job.largest], tight=True)
    design = encode(shape, flatten(gpu))
    prepare = _preparer(job, shape, tables.lines, gpu.l2.slice_kib)

    def run_kernel(residue: Residue, each: tuple[Array, Launch]) -> tuple[Residue, Array]:
        number, launch = each
        runs = possible & (launch.resident_blocks > 0)
        part = program.of_kernel(number)
        own = bind(shape, design, launch._replace(blocks=launch.blocks * runs), part)
        residue = loop.cold_residue(shape) if gpu.l2.empty_at_launch else residue
        residue, totals, finished = _run(own, residue | {"l2": prepare(number, residue["l2"])})
        return residue, jnp.where(runs & finished, totals, jnp.nan)

    def run_trace(blocks: Array) -> Float[Array, "kernels totals"]:
        launches = launch_of(jnp, needs._replace(blocks=blocks), gpu)
        kernels = jnp.arange(len(blocks), dtype=jnp.int32), launches
        return jax.lax.scan(run_kernel, loop.cold_residue(shape), kernels)[1]

    if job.trace.has_samples:
        return jax.lax.map(run_trace, jnp.stack(prefix_blocks(jnp, needs, gpu)))
    return jnp.stack([run_trace(jnp.asarray(needs.blocks))] * 2)


def _run(
    setup: Setup, residue: Residue
) -> tuple[Residue, Float[Array, " totals"], Bool[Array, ""]]:
    """Also returns whether the kernel finished, with every policy keeping its contract."""

    def advance(
        carry: tuple[chunk.Run, Array, Array, Array],
    ) -> tuple[chunk.Run, Array, Array, Array]:
        run, report = chunk.run_chunk(setup, carry[0], XLA_CHUNK_ROUNDS)
        breached = jnp.array([False, *report.breaches.values()]).any()
        return run, carry[1] + totals_of(jnp, report), report.complete & ~breached, report.stopped

    start = (
        chunk.begin(setup, loop.init(setup, residue), prefers_turns()),
        jnp.zeros(len(TOTALS), jnp.float32),
    )
    run, totals, finished, _ = jax.lax.while_loop(
        lambda carry: in_any_design(~carry[3]),
        advance,
        (*start, jnp.bool_(False), jnp.bool_(False)),
    )
    return residue_of(run.state), totals, finished


def _preparer(
    job: Job, shape: Shape, known: np.ndarray, slice_kib: Any
) -> Callable[[Array, Contents], Contents]:
    """What flushes and copies do to L2 before the kernel of a number."""
    gpu, flushes = job.largest, flushes_l2(job.largest)
    distinct: dict[tuple, int] = {}
    tables, rows = list[Incoming](), []
    for number, (copies, _) in enumerate(launches_of(job.trace)):
        lines = copied_lines(copies, gpu)
        matters = overlaps(lines, known) if flushes or number == 0 else len(lines) > 0
        if matters and distinct.setdefault(tuple(copies), len(tables)) == len(tables):
            tables.append(incoming_lines(lines, known, gpu, shape.l2_ways))
        rows.append(distinct[tuple(copies)] if matters else -1)

    def copy(row: Array, contents: Contents) -> Contents:
        incoming = jax.tree.map(lambda *each: jnp.asarray(np.stack(each))[row], *tables)
        return write_to_l2(jnp, contents, incoming, slice_kib)

    def prepare(number: Array, contents: Contents) -> Contents:
        contents = loop.cold_residue(shape)["l2"] if flushes else contents
        row = jnp.array(rows, jnp.int32)[number]
        return (
            jax.lax.cond(row >= 0, partial(copy, row), lambda x: x, contents)
            if tables
            else contents
        )

    return prepare

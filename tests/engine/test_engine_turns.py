"""What an accelerator runs: scans of fixed length, on as many lanes as its memory holds."""

from functools import partial
from types import SimpleNamespace

import jax
import numpy as np
import pytest
from jax.extend.core import jaxprs_in_params
from tiny_kernels import design, op, trace, warp

import diffperf
from diffperf.engine import chunk, init
from diffperf.sim import layout
from diffperf.sim.run import run_designs
from diffperf.sim.seats import Seats
from diffperf.sim.tables import Tables

MIB = 1 << 20


def primitives(jaxpr):
    for each in jaxpr.eqns:
        yield each.primitive.name
        for inner in jaxprs_in_params(each.params):
            yield from primitives(inner)


def test_a_batched_chunk_of_turns_has_no_condition():
    setup = diffperf.setup_for(trace(warp([])), design())

    def used(in_turns):
        start = jax.eval_shape(
            jax.vmap(lambda: chunk.begin(setup, init(setup), in_turns), axis_size=2)
        )
        batched = jax.vmap(partial(chunk.run_chunk, setup, length=8))
        return set(primitives(jax.make_jaxpr(batched)(start).jaxpr))

    assert {"while", "cond"} <= used(False) - (turns := used(True)) and "scan" in turns


def test_turns_keep_their_place_when_the_origin_of_time_moves():
    workload = trace(warp([op("TEX", 1, 1)] * 100))
    gpu, plans = design({"units.texture.latency_cycles": 1499.25}), []
    for in_turns in (False, True):
        plan = layout.Plan(in_turns=in_turns, chunk_rounds=3)
        plans += [next(run_designs(workload, [gpu], detailed=True, plan=plan))[1][0].totals]
    assert plans[0] == plans[1] and plans[0]["cycles"] > 4 * chunk.REBASE_CYCLES


@pytest.mark.parametrize(
    ("designs", "gib", "derived", "lanes"),
    [(257, 60, False, 320), (64, 60, False, 64), (9000, 60, False, 768), (9000, 60, True, 384)],
)
def test_lanes_follow_the_designs_and_the_memory(designs, gib, derived, lanes, monkeypatch):
    device = SimpleNamespace(memory_stats=lambda: {"bytes_limit": gib << 30})
    monkeypatch.setattr(jax, "local_devices", lambda: [device])
    assert layout.accelerator_lanes(20 * MIB, designs, derived) == lanes


def test_a_few_designs_stay_on_the_host(monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    monkeypatch.setattr(layout, "usable_cores", lambda: 2)
    assert [layout.is_accelerated(each) for each in (1, 127, 128)] == [False, False, True]
    monkeypatch.setenv("DIFFPERF_BACKEND", "xla")
    assert layout.is_accelerated(1)


def test_a_finished_lane_takes_the_next_design():
    seats, idle = Seats(4, 7), np.array([False, True, False, True])
    assert not seats.are_wanted(idle & False) and seats.are_wanted(idle)
    assert seats.stored(np.zeros(7), np.arange(1.0, 5), idle).tolist() == [0, 2, 0, 4, 0, 0, 0]
    assert seats.fill(idle).tolist() == idle.tolist() and seats.rows.tolist() == [0, 4, 2, 5]
    assert seats.fill(~idle).tolist() == [True, False, False, False]
    assert seats.by_lane(10 * np.arange(7)).tolist() == [60, 40, 20, 50]
    assert not seats.are_wanted(idle)


def test_the_size_of_a_state_is_known_before_it_is_made():
    setup = diffperf.setup_for(trace(warp([])), design())
    leaves = jax.tree.leaves(jax.eval_shape(init, setup))
    expected_bytes = sum(np.zeros(each.shape, each.dtype).nbytes for each in leaves)
    assert 10 * MIB < layout.state_bytes(setup.shape, setup.program) == expected_bytes < 21 * MIB


def test_an_accelerator_holds_only_the_registers_and_buffers_that_a_run_needs():
    workload, gpus = trace(warp([op("FFMA", 40, 255)])), [design()]
    tables = Tables(workload, gpus)
    shape, program = tables.shape_for(gpus, tight=True), tables.program(workload.kernels[0])
    assert layout.state_bytes(shape, program) < 14 * MIB

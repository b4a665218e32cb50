"""`init` and `step` in a user's own scan, and what the components declare."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import pytest
from tiny_kernels import EXIT, chase, design, kernel, op, trace, warp

import diffperf
from diffperf import engine
from diffperf.compile.native.lowering import lower
from diffperf.compile.native.stages import can_group, stages_of
from diffperf.engine.arrays import NEVER
from diffperf.engine.shape import IDLE_SMS_SKIPPED
from diffperf.engine.state import COMPONENTS, STALLS
from diffperf.gpu import FIELDS
from diffperf.sim.functions.job import job_of
from diffperf.sim.functions.on_host import compiles_natively

LOADS = kernel(
    *[[[*chase(range(4 * block, 4 * block + 4)), op("MUFU.EX2", 1, 1), EXIT]] for block in range(3)]
)
ROUNDS = 200


@jax.jit
def scanned(setup, residue):
    start = engine.init(setup, residue)
    state, rounds = jax.lax.scan(lambda state, _: engine.step(setup, state), start, length=ROUNDS)
    return state, rounds, engine.finish(setup, start), engine.finish(setup, state)


def test_a_scan_of_steps_is_the_simulation():
    workload, gpu = trace(LOADS, LOADS), design()
    setup = diffperf.setup_for(workload, gpu)
    residue = engine.residue_of(jax.jit(engine.init)(setup))
    for number, expected in enumerate(diffperf.simulate(workload, gpu).kernels):
        state, rounds, before, after = scanned(diffperf.setup_for(workload, gpu, number), residue)
        residue = engine.residue_of(state)
        assert jnp.isnan(before.cycle)
        assert after.cycle == expected.cycles
        assert rounds.issued.sum() == expected.warp_instructions
        assert rounds.cycle[-1] >= NEVER
        waited = float(rounds.stalls["mem_data"].sum() + after.stalls["mem_data"])
        assert waited / (gpu.sm.count * gpu.sm.warps) == pytest.approx(expected.stack.mem_data)


@pytest.mark.parametrize("derived", [False, True])
@pytest.mark.parametrize("changes", [{}, {"sm.wide_operands": True, "l2.far_cycles": 50}])
def test_the_loop_does_not_fall_back_to_xla(changes, derived, monkeypatch):
    monkeypatch.delenv("DIFFPERF_BACKEND", raising=False)
    if jax.default_backend() != "cpu":
        pytest.skip("only a CPU has its own compiler")
    assert compiles_natively(job_of(trace(warp([])), design(changes), {})[0], derived)


def test_everything_is_declared_once():
    declared = {
        "fields": [key for each in COMPONENTS.values() for key in each.fields],
        "counters": [name for each in COMPONENTS.values() for name in each.counters],
        "stalls": [stall.name for each in COMPONENTS.values() for stall in each.stalls],
    }
    assert sorted(declared["fields"]) == sorted(FIELDS)
    assert sorted(declared["stalls"]) == sorted({stall.name for stall in STALLS})
    assert sorted(declared["counters"]) == sorted(diffperf.simulate().kernels[0].counters)


@pytest.mark.parametrize("preset", ["accelsim_rtx3070", "rtx3070"])
def test_every_stage_of_the_sms_skips_the_idle_ones(preset):
    setup = diffperf.setup_for(trace(LOADS), preset)
    setup = setup._replace(shape=replace(setup.shape, on=(*setup.shape.on, IDLE_SMS_SKIPPED)))
    program = jax.make_jaxpr(engine.step)(setup, jax.eval_shape(engine.init, setup))
    stages = stages_of(*lower(program, [True] * len(program.in_avals))[:2])
    marks = [at for at, x in enumerate(stages) if not x.lanes and x.nodes[0].op == "apart"]
    assert [can_group(stages[at + 1 :], setup.shape.sms) for at in marks] == [True] * 5

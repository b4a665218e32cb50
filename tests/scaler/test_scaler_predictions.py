"""The scaler against the simulator, its own invariants, and finite differences."""

from dataclasses import replace

import jax
import numpy as np
import pytest
from tiny_kernels import EXIT, ONE_SM, chase, design, kernel, op, random_trace, read, trace, warp

import diffperf
from diffperf.gpu import FIELDS
from diffperf.results.stack import PARTS
from diffperf.scaler import UNMODELLED, anchor_at, numbers_of, predict, predict_many
from diffperf.support.resources import example_trace
from diffperf.trace.kernel import Residency

IDLE_PARTS = ("empty_slots", "idle_subcores", "idle_sms")
_predict = jax.jit(predict)


def jitted(*arguments):
    return jax.tree.map(lambda leaf: leaf.tolist(), _predict(*arguments))


@pytest.fixture(scope="module")
def example():
    return diffperf.load_trace(example_trace())


@pytest.fixture(scope="module")
def example_result(example):
    return diffperf.simulate(example, design())


@pytest.fixture(scope="module")
def anchor(example, example_result):
    return anchor_at(example, example_result)


def predicted(anchor, *gpus):
    numbers = [numbers_of(gpu) for gpu in gpus]
    return predict_many(anchor, {key: np.array([n[key] for n in numbers]) for key in numbers[0]})


def both(workload, before, after):
    """The scaler's cycles and the simulator's, after a change of design."""
    baseline = anchor_at(workload, diffperf.simulate(workload, design(before)))
    gpu = design(before | after)
    return predicted(baseline, gpu).cycles[0], diffperf.simulate(workload, gpu).cycles


def test_the_baseline_comes_back_exactly(anchor, example_result):
    got = predicted(anchor, design({"sm.count": 20}), example_result.gpu)
    assert got.cycles[1] == example_result.cycles != got.cycles[0]
    want = vars(example_result.stack) | example_result.idle
    assert {name: column[1] for name, column in got.parts.items()} == want


@pytest.mark.parametrize("temperature", [0.0, 0.5, 1.0])
def test_the_model_itself_gives_the_baseline(anchor, example_result, temperature):
    got = jitted(anchor, anchor.baseline, temperature)
    assert got.cycles == pytest.approx(example_result.cycles, rel=1e-6)
    want = vars(example_result.stack) | example_result.idle
    assert got.parts == pytest.approx(want, rel=1e-4, abs=0.01)


def random_columns(anchor, count, spread):
    """Each field has its own seed, so that a new one moves no other."""
    draws = {
        key: np.random.default_rng(list(key.encode())) for key in anchor.baseline.keys() & FIELDS
    }
    return {
        key: anchor.baseline[key] * spread ** x.uniform(-1, 1, count) for key, x in draws.items()
    }


@pytest.mark.parametrize("seed", [None, 0, 1])
def test_parts_are_not_negative_and_add_up(anchor, seed):
    if seed is not None:
        workload = random_trace(seed)
        anchor = anchor_at(workload, diffperf.simulate(workload))
    got = predict_many(anchor, random_columns(anchor, 3000, 8.0))
    assert min(column.min() for column in got.parts.values()) >= 0
    assert sum(got.parts[name] for name in PARTS) == pytest.approx(got.cycles, rel=1e-5)
    assert sum(got.parts[name] for name in IDLE_PARTS) == pytest.approx(got.parts["idle"], rel=1e-5)


def test_a_batch_equals_single_predictions(anchor):
    columns = random_columns(anchor, 700, 2.0)
    batch = predict_many(anchor, columns).cycles
    for row in (0, 511, 512, 699):
        changes = anchor.baseline | {
            key: np.float32(values[row]) for key, values in columns.items()
        }
        assert batch[row] == pytest.approx(jitted(anchor, changes, 0.0).cycles, rel=1e-5)


def test_base_is_the_instructions_of_a_sub_core(anchor, example_result):
    got = predict_many(anchor, {"sm.count": np.array([10, 23, 92])})
    assert got.parts["base"] * [40, 92, 368] == pytest.approx(
        [example_result.warp_instructions] * 3
    )


@pytest.mark.parametrize(
    "changes",
    [
        {"sm.count": 23},
        {"clock.dram_mhz": 1750},
        {"l2.latency_cycles": 374, "dram.latency_cycles": 508},
        {"units.int.latency_cycles": 8, "units.int.interval_cycles": 4},
        {
            **{"sm.count": 36, "sm.warps": 32, "sm.scheduler": "gto", "clock.dram_mhz": 3000},
            **{"l1.latency_cycles": 50, "l2.latency_cycles": 150, "dram.latency_cycles": 300},
            **{"l2.slice_kib": 64, "l1.mshrs": 256, "shared.latency_cycles": 20},
        },
    ],
    ids=["sms", "bandwidth", "latency", "units", "ten fields"],
)
def test_the_example_scales_as_in_the_simulator(anchor, example, changes):
    gpu = design(changes)
    want = diffperf.simulate(example, gpu).cycles
    assert predicted(anchor, gpu).cycles[0] == pytest.approx(want, rel=0.15)


def test_a_chain_scales_with_its_unit():
    chain = trace(warp([op("MUFU.EX2", 1, 1)] * 200))
    got, want = both(chain, {}, {"units.sfu.latency_cycles": 100})
    assert got == pytest.approx(want, rel=0.05)


def test_shared_loads_scale_with_the_lanes_of_the_ldst_unit():
    loads = [*(op("LDS", 10 + i % 64, 1, at=0, stride=4) for i in range(256)), EXIT]
    got, want = both(trace(kernel([loads] * 16)), ONE_SM, {"sm.ldst_lanes": 16})
    assert want == pytest.approx(2 * 256 * 16, rel=0.02)
    assert got == pytest.approx(want, rel=0.1)


def test_loads_that_join_a_miss_take_turns_at_the_port():
    def loads(block, number):
        return [
            *(read(64 * block + 4 * (n // 8) + number % 4, 1 + n % 8, stride=4) for n in range(32)),
            EXIT,
        ]

    workload = trace(kernel(*([loads(block, n) for n in range(16)] for block in range(48))))
    got, want = both(workload, {}, {"sm.count": 4})
    assert got == pytest.approx(want, rel=0.15)


def test_a_kernel_on_the_hosts_memory_scales_with_the_link():
    launch = warp(chase(range(4)))
    nothing = Residency(launch.lines[:0], np.zeros(0, np.int32), np.zeros(0, np.uint8), 0, 0)
    workload = trace(replace(launch, l2=nothing, link_bytes=1 << 22))
    got, want = both(workload, {"link.gbytes_per_s": 16}, {"link.gbytes_per_s": 32})
    assert got == pytest.approx(want, rel=0.15)


@pytest.mark.parametrize(
    "key",
    ["l1.latency_cycles", "l2.latency_cycles", "dram.latency_cycles", "units.int.latency_cycles"],
)
def test_a_longer_latency_never_saves_time(anchor, key):
    cycles = predict_many(anchor, {key: anchor.baseline[key] * np.geomspace(0.4, 3, 40)}).cycles
    assert (np.maximum.accumulate(cycles) / cycles).max() < 1.002


def test_a_tail_wave_is_a_step():
    waves = trace(kernel(*[[[*[op("DADD", 1, 1)] * 20, EXIT]]] * 9))
    one_block = {"sm.blocks": 1, "sm.count": 9}
    got, want = both(waves, one_block, {"sm.count": 8})
    assert got == pytest.approx(want, rel=0.05)
    assert both(waves, one_block, {"sm.count": 5})[0] == pytest.approx(got, rel=0.02)


@pytest.mark.parametrize(
    ("key", "roomy", "tight", "options"),
    [
        ("l1.capacity_kib", 64, 16, {}),
        ("l2.slice_kib", 32, 8, {"opcode": "LDG.E.STRONG.GPU"}),
    ],
)
def test_a_cache_that_no_longer_fits_needs_no_new_simulation(key, roomy, tight, options):
    lines = {"l1.capacity_kib": 256, "l2.slice_kib": 4096}[key]
    sweeps = [[*chase([*range(first, lines, 8)] * 4, **options), EXIT] for first in range(8)]
    fixed = ONE_SM | {"shared.carveouts_kib": (), key: roomy}
    workload = trace(kernel(sweeps))
    got, want = both(workload, fixed, {key: tight})
    assert want > 1.5 * diffperf.simulate(workload, design(fixed)).cycles
    assert got == pytest.approx(want, rel=0.25)


def test_slack_tells_whether_a_block_fits():
    workload = trace(kernel([[read(0), EXIT]], shmem=48 * 1024))
    anchor = anchor_at(workload, diffperf.simulate(workload))
    got = predict_many(anchor, {"shared.capacity_kib": np.array([24.5, 49, 98])})  # 1 KiB reserved
    assert got.slack == pytest.approx([-0.5, 0, 1])


def test_gradients_match_finite_differences(anchor):
    # Away from the baseline, which sits on the knots of the miss curves.
    point = {key: np.float32(values[0]) for key, values in random_columns(anchor, 1, 1.3).items()}
    at = anchor.baseline | point
    gradient = jax.jit(jax.grad(lambda numbers: predict(anchor, numbers, 1.0).cycles))(at)
    cycles, step = jitted(anchor, at, 1.0).cycles, 0.004
    elasticities = {}
    for key, value in point.items():
        low, high = (
            jitted(anchor, at | {key: value * s}, 1.0).cycles for s in (1 - step, 1 + step)
        )
        elasticities[key] = float(gradient[key]) * value / cycles
        assert elasticities[key] == pytest.approx((high - low) / (2 * step * cycles), abs=2e-3), key
    assert elasticities["sm.count"] < -0.1
    assert elasticities["l2.latency_cycles"] > 0.1
    assert all(elasticities[key] == 0 for key in UNMODELLED & point.keys())


def test_an_unknown_input_is_named(anchor):
    with pytest.raises(diffperf.InputError, match=r"sm\.cuont"):
        predict_many(anchor, {"sm.cuont": np.ones(1)})

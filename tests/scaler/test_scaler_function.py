"""`scaler_for` as users compose it."""

import re
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from tiny_kernels import EXIT, kernel, read, trace

import diffperf
from diffperf import InputError, ModelWarning
from diffperf.gpu import FIELDS, check_gpu, flatten
from diffperf.scaler.domain import is_possible
from diffperf.sim.occupancy import occupancy_of

pytestmark = pytest.mark.filterwarnings("error::diffperf.ModelWarning")

GPU = diffperf.load_gpu()
MANUAL = Path(__file__).parents[2] / "docs/internals/scaler.md"
KEYS = ("sm.count", "sm.registers", "l2.slice_kib", "l2.latency_cycles")
POINT = np.array([30.5, 40000, 100, 220], np.float32)


def design(values):
    return GPU.replace(dict(zip(KEYS, values, strict=True)))


def leaves(estimate):
    return np.array(jax.tree.leaves(estimate))


@pytest.fixture(scope="module")
def scaler():
    return diffperf.scaler_for()


def test_the_baseline_comes_back_as_jax_scalars(scaler, example_result):
    got = scaler(GPU)
    assert all(isinstance(leaf, jax.Array) and not leaf.shape for leaf in jax.tree.leaves(got))
    assert isinstance(got.stack, diffperf.Stack)
    assert got.cycles == pytest.approx(example_result.cycles, rel=1e-5)
    assert got.time_us == pytest.approx(example_result.time_us, rel=1e-5)
    assert leaves(got.stack) == pytest.approx(leaves(example_result.stack), rel=1e-4, abs=0.01)


def test_a_call_agrees_with_a_sweep(scaler):
    other = GPU.replace({"sm.count": 20, "sm.scheduler": "gto", "clock.core_mhz": 1000})
    _, row = diffperf.sweep(
        None, {"base": GPU, "other": other}, model="scaler", anchors=1, recheck=0
    ).table.to_pylist()
    got = scaler(other)
    want = [row[key] for key in ("cycles", "time_us", *vars(got.stack))]
    assert leaves(got) == pytest.approx(want, rel=1e-4)


def test_traced_lanes_equal_plain_calls_or_are_nan(scaler):
    @jax.jit
    def lanes(scaler, batch):
        def cycles(values):
            estimate = scaler(design(values), temperature=1.0)
            return estimate.cycles, estimate

        return jax.vmap(jax.grad(cycles, has_aux=True))(batch)

    # The other lanes have no SM, no room for a block, no whole way in L2, and no number.
    impossible = np.where(np.eye(4), [0.5, 1024, 4, np.nan], POINT)
    slopes, estimates = lanes(scaler, np.vstack([POINT, impossible]))
    assert leaves(estimates)[:, 0] == pytest.approx(leaves(scaler(design(POINT), 1.0)), rel=1e-4)
    assert np.isnan(leaves(estimates)[:, 1:]).all()
    assert np.isnan(slopes[1:]).all()
    for at, step in enumerate(0.004 * np.diag(POINT)):
        low, high = (scaler(design(POINT + sign * step), 1.0).cycles for sign in (-1, 1))
        assert slopes[0, at] * POINT[at] == pytest.approx(float(high - low) / 0.008, abs=20), KEYS[
            at
        ]
    assert slopes[0, 0] < 0 < slopes[0, 3]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"sm.registers": 1024}, "sm.registers is 1024, but must be at least .* to hold a block"),
        ({"sm.count": 0}, "sm.count is 0, but must be from 1 to 512"),
        ({"l2.latency_cycles": float("nan")}, "l2.latency_cycles is nan"),
        ({"l2.latency_cycles": "long"}, "must be a number"),
        ({"l1.capacity_kib": 64}, "l1.capacity_kib is 64, but must be at least 100.5"),
        ({"sm.scheduler": "fifo"}, "must be one of"),
        ({"dram.address_map": "?"}, "dram.address_map is"),
        ({"sm.count": jnp.array([20, 30])}, "use vmap"),
    ],
)
def test_a_design_that_is_known_to_be_impossible_is_refused(changes, message, scaler):
    with pytest.raises(InputError, match=message):
        scaler(GPU.replace(changes))


def test_other_misuse_is_named(scaler):
    with pytest.raises(InputError, match="temperature is -1"):
        scaler(GPU, -1)
    with pytest.raises(InputError, match="takes a Gpu"):
        scaler("a100")
    with pytest.raises(InputError, match="is a choice"):
        jax.eval_shape(lambda on: scaler(GPU.replace({"dram.dual_bus": on})), True)
    with pytest.raises(InputError, match="names and shapes"):
        scaler(GPU, params={"params": scaler.params})
    with pytest.raises(InputError, match="diverged"):
        scaler.with_params(scaler.params | {"bus": jnp.nan})


def test_whole_designs_are_refused_as_by_the_simulator():
    workload = trace(kernel([[read(0), EXIT]] * 16, shmem=48 * 1024))
    kernels, draw = diffperf.scaler_for(workload)._anchor.kernels, np.random.default_rng(0)
    # A fraction of a bank is allowed, so the banks need not divide among their groups.
    keys = [key for key, each in FIELDS.items() if each.kind != "choice" and "bank" not in key]

    def passes(check):
        try:
            check()
        except InputError:
            return False
        return True

    outcomes = []
    for _ in range(600):
        values = flatten(GPU)
        for key in draw.choice(keys, 4, replace=False):
            step = FIELDS[key].step
            values[key] = step * round(values[key] * 2.0 ** draw.integers(-5, 6) / step)
        gpu = GPU.replace(values)
        want = passes(lambda gpu=gpu: (check_gpu(gpu), occupancy_of(workload.kernels[0], gpu)))
        assert passes(lambda values=values: is_possible(values, kernels, 0)) == want, values
        outcomes.append(want)
    assert 100 < sum(outcomes) < 500


def test_a_value_at_its_bound_survives_a_logarithm(scaler):
    bounds = {"shared.capacity_kib": 100, "sm.blocks": 32, "sm.registers": 1 << 20, "sm.count": 512}
    rounded = {key: jnp.exp(jnp.log(float(value))) for key, value in bounds.items()}
    want = float(scaler(GPU.replace(bounds)).cycles)
    assert any(rounded[key] > bounds[key] for key in bounds)
    assert scaler(GPU.replace(rounded)).cycles == pytest.approx(want)


@pytest.mark.parametrize(
    "changes", [{"l1.sets": 8}, {"l1.write_policy": "evict"}, {"l2.far_cycles": 200}]
)
def test_a_change_that_is_not_modelled_is_named(changes, scaler):
    with pytest.warns(ModelWarning, match=f"does not respond to {next(iter(changes))};"):
        assert scaler(GPU.replace(changes)).cycles == scaler(GPU).cycles


def test_so_is_a_traced_field(scaler):
    with pytest.warns(ModelWarning, match=r"does not respond to l2\.sets;"):
        jax.eval_shape(jax.jacfwd(lambda sets: scaler(GPU.replace({"l2.sets": sets}))), 64.0)


def test_a_second_process_needs_no_flax(scaler):
    program = (
        "import sys, diffperf; gpu = diffperf.load_gpu('rtx3070', {'sm.count': 23});"
        "print(diffperf.scaler_for()(gpu).cycles, 'flax' in sys.modules)"
    )
    want = scaler(GPU.replace({"sm.count": 23})).cycles
    output = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert output.stdout.split() == [str(want), "False"]


def test_the_module_starts_at_the_scalers_parameters(scaler):
    variables = scaler.module.init(jax.random.key(0), GPU)
    assert jax.tree.all(jax.tree.map(np.array_equal, variables, {"params": scaler.params}))


def test_the_manual_fits_a_latency_and_trains_the_module():
    names = {}
    for example in re.findall(r"```python\n(.*?)```", MANUAL.read_text("utf-8"), re.DOTALL):
        exec(example, names)
    assert np.exp(names["point"]) == pytest.approx(260, rel=0.1)
    pairs = list(zip(names["designs"], names["simulated"], strict=True))
    before, after = (
        max(abs(names[each](gpu).cycles / want - 1) for gpu, want in pairs)
        for each in ("scaler", "trained")
    )
    assert after < before / 2
    plain = names["scaler"](names["designs"][0], params=names["params"])
    assert plain.cycles == names["trained"](names["designs"][0]).cycles

"""The NumPy interpreter, against XLA on the same functions."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import diffperf
from diffperf.compile.executables import Interpreted, SlowCodeWarning
from diffperf.compile.interpreter import flattened

TABLE = np.random.default_rng(0).uniform(0.5, 9, (6, 5)).astype(np.float32)
ROWS = np.array([4, 0, 4, 2, 9, -1], np.int32)

FUNCTIONS = {
    "arithmetic": lambda x, n: (jnp.round(x * 2) % 3, n // 2, jax.lax.div(n, -3), x**2 / x**0.3),
    "special": lambda x, n: (jax.nn.softplus(-x), jax.nn.sigmoid(x), jax.lax.lgamma(x)),
    "shapes": lambda x, n: (*jnp.split(x, [2]), x.T[::2, 1:], jnp.concatenate([x[:, 0], n])),
    "reductions": lambda x, n: (x.sum(0), x.max(1), x.argmax(0), x @ x.T),
    "gathers": lambda x, n: (x[n], x[n, n // 2], jax.vmap(lambda row, at: row[at])(x, n)),
    "scatters": lambda x, n: (x.at[n].add(x), jax.vmap(lambda row, at: row.at[at].add(1))(x, n)),
    "slices": lambda x, n: (x[n[0]], jax.lax.dynamic_slice(x, n[3:5], (2, 3))),
    "gradients": lambda x, n: [jax.grad(lambda x: (jax.lax.lgamma(x[1::2]) * x[n[:3]]).sum())(x)],
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_it_gives_what_xla_does(name):
    function = FUNCTIONS[name]
    results = Interpreted(name, function, "compile")(TABLE, ROWS)
    for result, expected in zip(results, jax.jit(function)(TABLE, ROWS), strict=True):
        np.testing.assert_allclose(result, expected, rtol=1e-5, atol=1e-5, strict=True)


def test_what_is_constant_repeated_or_unused_takes_no_step():
    def function(x):
        jnp.tanh(x)
        return jnp.exp(x) * jnp.sqrt(jnp.arange(5.0)).sum() + jnp.exp(x)

    steps = flattened(jax.make_jaxpr(function)(TABLE)).steps
    assert [step.name for step in steps] == ["exp", "mul", "add"]


def test_xla_takes_over_what_it_does_not_know():
    with pytest.warns(SlowCodeWarning, match="does not know cos"):
        result = Interpreted("cosine", jnp.cos, "compile")(TABLE)
    np.testing.assert_allclose(result, np.cos(TABLE), rtol=1e-6)


def test_a_sweep_predicts_what_the_scaler_does_as_a_jax_function():
    gpu, counts = diffperf.load_gpu("rtx3070"), [23, 30, 60]
    designs = diffperf.grid_designs(gpu, {"sm.count": counts})
    swept = diffperf.sweep(None, designs, model="scaler", anchors=1)
    scaler = diffperf.scaler_for(None, gpu)
    expected = [scaler(gpu.replace({"sm.count": count})).cycles for count in counts]
    np.testing.assert_allclose(swept.table["cycles"][-3:], expected, rtol=1e-5)

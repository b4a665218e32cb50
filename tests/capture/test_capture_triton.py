"""Triton kernels against NumPy, and what the modelled driver tells Triton."""

import json
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import ml_dtypes
import numpy as np
import pytest

import diffperf
from diffperf import InputError, ModelWarning
from diffperf.capture.timing.device import Launched, TimedDevice
from diffperf.capture.triton.tensors import Mirror, span_of
from diffperf.cli.main import main

triton = pytest.importorskip("triton", reason="the Triton extra is not installed")
import triton_kernels as kernels  # noqa: E402
from triton_arrays import BF16, E4M3, E5M2, Tensor, drawn, wide, zeros  # noqa: E402

CARDS = ["a100", "h100", "rtx5090"]
HOPPER = diffperf.load_gpu("rtx3070", {"sm.compute_capability": 90})  # a shape that others use too
SCRIPT = """\
import sys
from triton_arrays import drawn, zeros
from triton_kernels import softmax

x, out = drawn(4, 100), zeros(4, 100)
softmax[4,](out, x, 100, 128)
print(__name__, sys.argv[1:], f"{out.array.sum():.3f}")
"""


@pytest.fixture(autouse=True)
def triton_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "triton"))


@contextmanager
def untimed(gpu):
    """Executes only, since every shape of GPU would cost a compilation of the simulator."""

    def execute(device, program, names):
        device._emulator.start(program)
        for _ in device._emulator.run(range(program.blocks)):
            pass
        return Launched(1.0, b"")

    with mock.patch.object(TimedDevice, "launch", execute), diffperf.triton_gpu(gpu):
        yield


@pytest.mark.parametrize("gpu", CARDS)
def test_softmax(gpu):
    x, out = drawn(7, 781), zeros(7, 781)
    with untimed(gpu):
        kernels.softmax[7,](out, x, 781, 1024)
    powers = np.exp(wide(x))
    np.testing.assert_allclose(out.array, powers / powers.sum(1, keepdims=True), rtol=1e-5)


@pytest.mark.parametrize("gpu", CARDS)
def test_layer_norm(gpu):
    x, out = drawn(5, 1008, dtype=np.float16), zeros(5, 1008, dtype=np.float16)
    gain, bias = (drawn(1008, dtype=np.float16, seed=seed) for seed in (1, 2))
    with untimed(gpu):
        kernels.layer_norm[5,](out, x, gain, bias, 1008, 1e-5, 1024)
    centred = wide(x) - wide(x).mean(1, keepdims=True)
    wanted = centred / np.sqrt(centred.var(1, keepdims=True) + 1e-5) * wide(gain) + wide(bias)
    np.testing.assert_allclose(out.array, wanted, rtol=2e-3, atol=1e-4)


@pytest.mark.parametrize(
    ("gpu", "dtype", "tile", "is_turned", "options"),
    [
        *((gpu, np.float16, (64, 64, 32), False, {}) for gpu in CARDS),
        ("h100", np.float16, (128, 128, 64), True, {"num_warps": 8}),
        ("h100", np.float16, (128, 128, 64), False, {"num_ctas": 2}),
        ("h100", BF16, (64, 16, 16), False, {}),
        ("h100", np.float32, (64, 32, 32), True, {}),
        ("h100", np.int8, (64, 32, 64), True, {}),
        ("h100", E4M3, (64, 64, 128), True, {}),
        ("rtx4090", E4M3, (32, 32, 64), True, {}),
        ("rtx5090", E5M2, (32, 32, 64), True, {}),
    ],
)
def test_matmul(gpu, dtype, tile, is_turned, options):
    m, n, k = 150, 144, 208
    a, b = drawn(m, k, dtype=dtype), drawn(*((n, k) if is_turned else (k, n)), dtype=dtype)
    c, grid = (
        zeros(m, n, dtype=np.int32 if dtype == np.int8 else np.float32),
        np.ceil([m, n] / np.array(tile[:2])),
    )
    with untimed(gpu):
        steps = (1, k) if is_turned else (n, 1)
        kernels.matmul[tuple(map(int, grid))](c, a, b, m, n, k, *steps, *tile, **options)
    wanted = wide(a) @ (wide(b).T if is_turned else wide(b))
    np.testing.assert_allclose(c.array, wanted, atol=0.06 if dtype == np.float32 else 1e-4)


@pytest.mark.parametrize("gpu", CARDS)
@pytest.mark.parametrize("on_host", [True, False])
def test_matmul_with_tensor_descriptors(gpu, on_host):
    m, n, k = 150, 136, 328
    a, b, c = drawn(m, k, dtype=np.float16), drawn(k, n, dtype=np.float16), zeros(m, n)
    with untimed(gpu):
        if on_host:
            tiles = c.described(64, 64), a.described(64, 32), b.described(32, 64)
            kernels.described_matmul[3, 3](*tiles, k)
        else:
            kernels.self_described_matmul[3, 2](c, a, b, m, n, k, 64, 128, 64)
    np.testing.assert_allclose(c.array, wide(a) @ wide(b), atol=1e-4)


@pytest.mark.parametrize("gpu", CARDS)
def test_causal_attention(gpu):
    q, k, v = (drawn(2, 192, 64, dtype=np.float16, seed=seed) for seed in range(3))
    out = zeros(2, 192, 64, dtype=np.float16)
    with untimed(gpu):
        kernels.causal_attention[3, 2](out, q, k, v, 192, 0.125, 64, 64, 32)
    weights = np.tril(np.exp(wide(q) @ wide(k).swapaxes(1, 2) / 8))
    wanted = weights / weights.sum(2, keepdims=True) @ wide(v)
    np.testing.assert_allclose(out.array, wanted, atol=2e-3)


@pytest.mark.parametrize("dtype", [np.float32, np.float16, BF16])
def test_vector_atomics_and_bulk_reductions(dtype):
    x = Tensor(np.random.default_rng(0).integers(-9, 9, (8, 1024)).astype(dtype))
    rows, tiles = zeros(1024, dtype=dtype), zeros(1, 64, dtype=dtype)
    with untimed("h100"):
        kernels.add_rows[8,](rows, x, 1024)
        kernels.add_tiles[8,](tiles.described(1, 64), x.described(1, 64))
    np.testing.assert_array_equal(wide(rows), wide(x).sum(0))
    np.testing.assert_array_equal(wide(tiles)[0], wide(x).sum(0)[:64])


@pytest.mark.parametrize("narrow", [E4M3, E5M2])
@pytest.mark.parametrize("usual", [np.float32, np.float16])
def test_fp8_rounds_to_the_nearest_finite_value(narrow, usual):
    every = Tensor(np.tile(np.arange(256, dtype=np.uint8), 4).view(narrow))
    x = Tensor((drawn(1024).array * 2.0 ** np.linspace(-20, 14, 1024)).astype(usual))
    widened, narrowed = zeros(1024, dtype=usual), zeros(1024, dtype=narrow)
    with untimed("h100"):
        kernels.convert[1,](widened, every, 1024)
        kernels.convert[1,](narrowed, x, 1024)
    np.testing.assert_array_equal(wide(widened), wide(every))
    most = float(ml_dtypes.finfo(narrow).max)
    np.testing.assert_array_equal(
        wide(narrowed), wide(x).clip(-most, most).astype(narrow).astype(float)
    )


def test_views_and_aliases_share_their_memory():
    whole = np.arange(1030, dtype=np.float32)
    with untimed("a100"):
        kernels.convert[1,](Tensor(whole[1:513]), Tensor(whole[515:1027]), 512)
        kernels.add_rows[1,](Tensor(whole[:8]), Tensor(whole[:8]), 8)
    assert whole[[0, 1, 7, 8, 512, 513]].tolist() == [0, 1030, 1042, 522, 1026, 513]


def test_tensors_are_placed_as_given_wherever_the_host_has_them():
    whole, places = np.zeros(4096, np.uint8), []
    low, high = (span_of("x", Tensor(whole[at : at + 1024])) for at in (0, 2048))
    for first, second in (low, high), (high, low):
        mirror = Mirror()
        mirror.copy_in([("a", first), ("b", second)], lambda *_: None)
        places.append(mirror.buffers())
    assert places[0] == places[1]


def test_pytorch_views_reach_their_whole_storage():
    torch = pytest.importorskip("torch", reason="PyTorch is not installed")
    a, b, c = torch.randn(64, 64).half(), torch.randn(80, 64).half()[8:72].T, torch.zeros(64, 64)
    with untimed("h100"):
        assert triton.runtime.driver.active.get_active_torch_device().type == "cpu"
        kernels.matmul[1, 1](c, a, b, 64, 64, 64, *b.stride(), 64, 64, 32)
    torch.testing.assert_close(c, a.float() @ b.float(), atol=1e-4, rtol=0)


def test_a_matmul_is_timed_by_python_line_and_saved_as_a_trace(tmp_path):
    a, b, c = drawn(128, 512, dtype=np.float16), drawn(512, 64, dtype=np.float16), zeros(128, 64)
    with diffperf.triton_gpu(HOPPER) as gpu:
        tiles = c.described(64, 64), a.described(64, 64), b.described(64, 64)
        kernels.described_matmul[2, 1](*tiles, 512)
    np.testing.assert_allclose(c.array, wide(a) @ wide(b), atol=1e-3)
    [kernel] = gpu.result.kernels
    assert kernel.traffic.l2_accesses == (a.nbytes + 2 * b.nbytes + c.nbytes) // 32
    line = max(kernel.lines, key=lambda each: each.awaited_cycles["mem_data"]).line
    assert "a.load(" in Path(kernels.__file__).read_text().splitlines()[line - 1]
    gpu.save(tmp_path / "run")
    assert diffperf.simulate(tmp_path / "run", HOPPER).cycles == kernel.cycles
    diffperf.export_trace(tmp_path / "run", tmp_path / "text")
    assert diffperf.simulate(tmp_path / "text", HOPPER).cycles == pytest.approx(
        kernel.cycles, rel=0.02
    )


def test_autotuning_ranks_by_predicted_time_and_leaves_no_choice_behind():
    options = [(1, 1), (4, 3), (4, 200)]  # the last does not fit
    configs = [triton.Config({}, num_warps=warps, num_stages=stages) for warps, stages in options]
    tuned = triton.autotune(configs, ["k"], cache_results=True)(kernels.matmul)
    a, b, c = drawn(32, 1024, dtype=np.float16), drawn(1024, 32, dtype=np.float16), zeros(32, 32)
    with diffperf.triton_gpu() as gpu:

        def launch():
            tuned[1, 1](c, a, b, 32, 32, 1024, 32, 1, 32, 32, 32)

        time_ms = triton.testing.do_bench(launch)
        with pytest.warns(ModelWarning, match="launches no Triton kernel"):
            assert np.isnan(triton.testing.do_bench(lambda: None, quantiles=[0.2, 0.8])).all()
    slow, fast, unfit = (tuned.configs_timings[each][0] for each in configs)
    assert tuned.best_config is configs[1] and time_ms == fast < 0.7 * slow and unfit == np.inf
    assert len(gpu.result.kernels) == 1 and not tuned.cache
    assert not list(Path(triton.knobs.cache.dir).glob("*/*.autotune.json"))


@pytest.mark.parametrize(("ending", "status"), [("", 0), ("sys.exit(3)", 3), ("1 / 0", 1)])
def test_a_script_runs_as_under_python(tmp_path, capsys, ending, status):
    (script := tmp_path / "a.py").write_text(SCRIPT + ending)
    assert main(["run", str(script), f"out={tmp_path / 'out'}", "--", "-x", "1"]) == status
    printed, stored = capsys.readouterr(), json.loads((tmp_path / "out/result.json").read_text())
    assert "__main__ ['-x', '1'] 4.000" in printed.out and "source line" in printed.out
    assert ("ZeroDivisionError" in printed.err) == (status == 1) and "runpy" not in printed.err
    assert stored["program"]["status"] == status and stored["kernels"][0]["name"] == "softmax"


def test_a_script_that_asks_pytorch_for_a_gpu_is_told_what_to_change(tmp_path):
    (script := tmp_path / "a.py").write_text("\nassert 0, 'Torch not compiled with CUDA enabled'")
    with pytest.raises(InputError, match=r'a.py, line 2: .*Use device="cpu"'):
        diffperf.run(script, tmp_path / "out")


def test_another_release_of_triton_is_refused(monkeypatch):
    monkeypatch.setattr("importlib.metadata.version", lambda name: "3.10.0")
    with (
        pytest.raises(InputError, match=r"Triton 3.10.0 is installed.*\[triton\]"),
        untimed("a100"),
    ):
        pass

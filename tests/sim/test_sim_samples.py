"""A trace that lacks blocks is timed as its whole grid, and says how far to trust that."""

import csv
import json
from dataclasses import replace

import jax
import pytest
from tiny_kernels import EXIT, design, kernel, kernel_text, op, read, store, trace
from trace_samples import LOCAL_BASE

import diffperf
from diffperf import ModelWarning
from diffperf.cli.main import main
from diffperf.sim.samples.doubts import Doubts

FEW_SLOTS = {"sm.count": 2, "sm.blocks": 4}  # a wave has 8 blocks
GPU = design(FEW_SLOTS)
GRID = 203
FMA = op("FFMA", 1, 1)
SPILL = op("STL", None, 1, at=LOCAL_BASE), op("LDL", 1, at=LOCAL_BASE + 4)
BLOCKS = {
    "stream": lambda at: [[read(at, stride=4), FMA, store(5000 + at), EXIT]],
    "table": lambda at: [[read(0), read(100 + at, 1, 1), FMA, EXIT]],
    "spill": lambda at: [[*SPILL, FMA, EXIT]] * 2,
    "triangle": lambda at: [[*[FMA] * (50 + at), EXIT]],
}

pytestmark = pytest.mark.filterwarnings("ignore:.*(rough guess|are extrapolated)")


def sample(name, blocks, grid=GRID):
    part = kernel(*map(BLOCKS[name], range(blocks)))
    return trace(replace(part, grid=(grid, 1, 1), is_sample=blocks < grid))


def cut_file(folder, blocks):
    """As a tracer leaves it that was stopped: nothing in the header tells of a sample."""
    text = kernel_text(*map(BLOCKS["table"], range(blocks)))
    (path := folder / f"cut{blocks}.traceg").write_text(
        text.replace(f"({blocks},1,1)", f"({GRID},1,1)", 1)
    )
    return path


@pytest.mark.parametrize("blocks", [2, 9, 40])
@pytest.mark.parametrize("name", ["stream", "table", "spill"])
def test_a_sample_of_like_blocks_is_within_5_percent_however_short(name, blocks):
    whole, part = (diffperf.simulate(sample(name, each), GPU) for each in (GRID, blocks))
    assert part.cycles == pytest.approx(whole.cycles, rel=0.05)
    assert part.warp_instructions == whole.warp_instructions
    assert part.traffic.dram_reads == pytest.approx(whole.traffic.dram_reads, rel=0.05)
    assert (part.extrapolated, part.rough) == (True, blocks < 40)
    assert (whole.extrapolated, whole.rough) == (False, False)


def test_work_that_grows_along_the_grid_is_a_rough_guess():
    part = sample("triangle", 40)
    for timed in (diffperf.simulate, diffperf.cycles, diffperf.stalls, diffperf.scaler_for):
        with pytest.warns(ModelWarning, match="rough guess.*instructions vary"):
            timed(part, GPU)


def test_a_sample_that_fits_l2_is_doubted_if_its_grid_does_not():
    def doubts(grid):
        return Doubts(sample("stream", 40, grid)).of(GPU)[0]

    assert doubts(10_000) == ()  # 2.4 MiB of the 4
    assert "about 24.4 MiB, overflow it" in doubts(100_000)[0]


def test_a_warp_without_its_exit_is_doubted():
    part = replace(kernel(*[[[FMA]]] * 40), grid=(GRID, 1, 1), is_sample=True)
    assert Doubts(trace(part)).of(GPU) == [("some traced warps are cut short",)]


def test_a_block_that_is_listed_without_instructions_is_not_missing():
    assert not kernel([[FMA, EXIT]], [[]]).is_sample


def test_the_functions_time_the_whole_grid_of_a_cut_file(tmp_path):
    whole, path = diffperf.simulate(sample("table", GRID), GPU).cycles, cut_file(tmp_path, 5)
    with pytest.warns(ModelWarning, match="are extrapolated: 198"):
        part = diffperf.load_trace(path)

    def timed(latency):
        return diffperf.cycles(part, GPU.replace({"l2.latency_cycles": latency}))

    times = diffperf.cycles(part, GPU), jax.jit(timed)(GPU.l2.latency_cycles)
    times += diffperf.stalls(part, GPU).cycles, diffperf.scaler_for(part, GPU)(GPU).cycles
    assert list(map(float, times)) == pytest.approx([whole] * 4, rel=0.05)


def test_a_sweep_tells_on_which_designs_the_sample_is_too_short():
    designs = diffperf.grid_designs(GPU, {"sm.count": [2, 8]})
    sweeps = [diffperf.sweep(sample("table", 40), designs, model=x) for x in ("sim", "scaler")]
    assert [(x.table["rough"].to_pylist(), x.rough) for x in sweeps] == [([False, True], True)] * 2


@pytest.mark.parametrize("verb", ["simulate", "sweep", "search", "calibrate", "compare"])
def test_every_verb_calls_a_short_sample_a_rough_guess(verb, tmp_path, capsys):
    path, gpu = cut_file(tmp_path, 5), [f"gpu.{key}={value}" for key, value in FEW_SLOTS.items()]
    with (tmp_path / "times.csv").open("w") as file:
        csv.writer(file).writerows([("trace", "cycles"), (path.name, 15_000)])
    diffperf.simulate(path, GPU).save(tmp_path / "first")
    arguments = {
        "simulate": [path, *gpu, "advice=none"],
        "sweep": [path, *gpu, "grid.l2.latency_cycles=[100]"],
        "search": [path, *gpu, "rounds=1", "fields=[l2.slice_kib]"],
        "calibrate": [tmp_path / "times.csv", *gpu, "rounds=1", "fields=[l2.latency_cycles]"],
        "compare": [tmp_path / "first"] * 2,
    }
    out = tmp_path / "out"
    assert main([verb, *map(str, arguments[verb]), f"out={out}"]) == 0
    assert "a rough guess" in " ".join(capsys.readouterr().out.split())
    saved = json.loads((out / "result.json").read_text())
    assert [saved.get("a", saved)[key] for key in ("extrapolated", "rough")] == [True, True]
    assert "a rough guess" in (out / "report.html").read_text()

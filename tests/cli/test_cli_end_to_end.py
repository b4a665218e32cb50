"""The verbs on the bundled example, through the real simulator."""

import csv
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from diffperf.cli.main import main
from diffperf.gpu import FIELDS, flatten, load_gpu, save_gpu
from diffperf.support.resources import example_trace

STACK = ("base", "mem_struct", "mem_data", "sync", "com_struct", "com_data", "control", "idle")


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", sys.argv)
    monkeypatch.setenv("HYDRA_FULL_ERROR", "0")


def result_in(folder):
    return json.loads(Path(folder, "result.json").read_text(encoding="utf-8"))


def swept_cycles(*words):
    assert main(["sweep", str(example_trace()), *words]) == 0
    with Path("out/sweep/sweep.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    for row in rows:
        assert sum(float(row[key]) for key in STACK) == pytest.approx(
            float(row["cycles"]), rel=1e-3
        )
    return {row["design"]: float(row["cycles"]) for row in rows}


def test_the_installed_command_runs_the_example():
    command = shutil.which("diffperf", path=Path(sys.executable).parent)
    done = subprocess.run([command, "simulate"], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert "cycles" in done.stdout
    result = result_in("out/simulate")
    assert len(result["kernels"]) == 3
    assert sum(result["stack"][key] for key in STACK) == pytest.approx(result["cycles"], rel=1e-3)
    assert list(Path().iterdir()) == [Path("out")]
    assert result["sensitivities"][0]["key"] in FIELDS.keys() & done.stdout.split()


def test_awkward_paths_and_multirun_give_the_same_result():
    name = "a=b, ${c} é"
    shutil.copytree(example_trace(), name)
    assert main(["simulate", name, f"out={name}.out", "report=false"]) == 0
    latencies = f"gpu.dram.latency_cycles={load_gpu().dram.latency_cycles},900"
    assert main(["simulate", name, latencies, "--multirun"]) == 0
    same, slow = (result_in(f"out/simulate/{job}")["cycles"] for job in (0, 1))
    assert result_in(f"{name}.out")["cycles"] == same < slow
    assert "sensitivities" not in result_in(f"{name}.out")


def test_a_missing_trace_is_named(capsys):
    assert main(["simulate", "nowhere"]) == 1
    assert "nowhere" in capsys.readouterr().err
    assert not list(Path().iterdir())


def test_a_folder_a_table_and_a_grid_agree():
    for name, latency in (("fast", 100), ("slow", 400)):
        save_gpu(load_gpu(overrides={"l2.latency_cycles": latency}), f"designs/{name}.yaml")
    Path("designs.csv").write_text("design,l2.latency_cycles\nfast,100\nslow,400\n")
    common = "gpu.l1.latency_cycles=80"
    folder = swept_cycles("designs=designs", common)
    assert folder["fast"] < folder["slow"]
    assert swept_cycles("designs=designs.csv", common) == folder
    grid = swept_cycles("grid.l2.latency_cycles=[100,400]", common)
    assert list(grid.values()) == list(folder.values())


def test_a_random_sweep_has_a_row_for_each_sample():
    cycles = swept_cycles("random=latency", "samples=2", "seed=3", "model=sim", "report=false")
    assert list(cycles) == ["sample-1", "sample-2"]
    assert cycles["sample-1"] != cycles["sample-2"]


@pytest.mark.parametrize(
    ("options", "rechecked"),
    [([], 3), (["report=false"], 0), (["report=false", "recheck=1"], 1)],
)
def test_a_scaler_sweep_rechecks_unless_a_script_runs_it(options, rechecked, capsys):
    cycles = swept_cycles("model=scaler", "grid.sm.count=[4,8,16,32]", *options)
    assert len(cycles) == 4
    assert len(result_in("out/sweep")["rechecked"]) == rechecked
    assert ("simulator us" in capsys.readouterr().out) == (not options)


def test_a_search_with_its_own_area_model_writes_a_winner_that_simulates_alike():
    # The fields of the other searches, whose compiled gradient this one shares.
    area = "2 * gpu.sm.count + gpu.l2.slice_kib / 100 + 1 / gpu.units.fp64.interval_cycles"
    Path("area.py").write_text(f"def area_mm2(gpu):\n    return {area}\n")
    options = "area=area.py", "budget_mm2=40", "gpu.sm.count=12", "rounds=1", "starts=4"
    assert main(["search", *options, "bounds.l2.slice_kib=[32,128]"]) == 0
    result = result_in("out/search")
    assert list(result["bounds"]) == ["sm.count", "units.fp64.interval_cycles", "l2.slice_kib"]
    assert result["winner"]["changes"]["sm.count"] > 12
    assert result["winner"]["area_mm2"] <= 40
    winner, exported = (
        flatten(load_gpu(f"out/search/{x}")) for x in ("gpu.yaml", "gpgpusim.config")
    )
    assert all(exported[key] == winner[key] for key in result["bounds"])
    assert exported["sm.scheduler"] == "lrr"  # which upstream Accel-Sim has
    assert main(["simulate", "gpu_file=out/search/gpu.yaml", "report=false"]) == 0
    assert result_in("out/simulate")["time_us"] == result["winner"]["time_us"]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("return gpu.sm.cuont", "area.py:2: AttributeError"),
        ("return (", "area.py failed: SyntaxError"),
        ("return float('nan')", "positive area, not nan"),
        ("return 'big'", "must return mm2"),
        ("return float(gpu.sm.count)", "area.py:2: Concretization"),
    ],
)
def test_a_faulty_area_model_is_named(body, message, capsys):
    Path("area.py").write_text(f"def area_mm2(gpu):\n    {body}\n")
    assert main(["search", "area=area.py"]) == 1
    assert message in capsys.readouterr().err

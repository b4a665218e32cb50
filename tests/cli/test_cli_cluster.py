"""Jobs through Hydra's Submitit launcher, with its local executor."""

import json
import os
import sys
from pathlib import Path

import pytest

import diffperf
from diffperf.cli.main import main
from diffperf.support.resources import example_trace

pytest.importorskip("submitit", reason="the slurm extra is not installed")
LOCAL = ("--multirun", "hydra/launcher=submitit_local", "report=false")
GRID = "grid.sm.count=[2,4,8,16,32]"


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", sys.argv)
    monkeypatch.setenv("HYDRA_FULL_ERROR", "0")


def test_launched_parts_merge_into_the_whole():
    assert main(["sweep", GRID, "out=whole", "report=false"]) == 0
    assert main(["sweep", GRID, "parts=2", "part=range(2)", "out=my parts, é", *LOCAL]) == 0
    assert len(list(Path("my parts, é/.submitit").glob("*/*_result.pkl"))) == 2
    assert main(["merge", "my parts, é", "report=false"]) == 0
    for name in ("sweep.csv", "pareto.csv", "result.json"):
        assert Path("out/merge", name).read_bytes() == Path("whole", name).read_bytes()


def test_a_calibration_is_launched_and_another_jobs_failure_is_reported(capsys):
    slow = diffperf.load_gpu("accelsim_rtx3070", {"dram.latency_cycles": 800})
    cycles = diffperf.simulate(None, slow).cycles
    Path("times.csv").write_text(f"trace,cycles\n{example_trace()},{cycles}\n")
    words = ["calibrate", "times.csv", "fields=[dram.latency_cycles]", "rounds=0,2", *LOCAL]
    assert main([*words, "gpu=accelsim_rtx3070"]) == 1
    assert "out/calibrate/0: rounds must be a whole number" in capsys.readouterr().err
    fitted = diffperf.load_gpu(Path("out/calibrate/1/gpu.yaml"))
    assert fitted.dram.latency_cycles == pytest.approx(800, rel=0.1)
    assert json.loads(Path("out/calibrate/1/result.json").read_text())["verb"] == "calibrate"


def test_a_launcher_that_would_not_be_used_is_refused(capsys):
    assert main(["sweep", GRID, "hydra/launcher=submitit_local"]) == 1
    assert "without --multirun" in capsys.readouterr().err


@pytest.mark.skipif(sys.platform == "win32", reason="needs a shell")
def test_slurms_absence_and_its_refusals_are_plain_messages(tmp_path, monkeypatch, capsys):
    words = ["sweep", GRID, "--multirun", "hydra/launcher=submitit_slurm"]
    monkeypatch.setenv("PATH", os.fspath(tmp_path))
    assert main(words) == 1
    assert "srun is not on the PATH" in capsys.readouterr().err
    for name in ("srun", "sbatch"):
        Path(name).write_text("#!/bin/sh\necho 'sbatch: invalid partition' >&2\nexit 1\n")
        Path(name).chmod(0o755)
    assert main(words) == 1
    assert "the launcher failed: sbatch: invalid partition" in capsys.readouterr().err

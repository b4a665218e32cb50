"""The `h100` preset against a quick dozen of the times measured on that card."""

import csv
import runpy
from pathlib import Path

import numpy as np

import diffperf

ROOT = Path(__file__).parents[2]
CASES = (
    *("barrier-32", "block_turnover", "branch_latency", "dram_latency", "fp16_rate", "gemm"),
    *("l1_strides-1", "l2_capacity-8", "launch_overhead", "stream-init", "tensor_rate"),
    "uniform_latency",
)


def test_h100_has_the_measured_times(tmp_path):
    header, *lines = (ROOT / "calibration/measurements/h100.csv").read_text().splitlines()
    lines = [line for line in lines if line.split(",")[0].removeprefix("traces/") in CASES]
    (table := tmp_path / "dozen.csv").write_text("\n".join([header, *lines]))
    runpy.run_path(str(ROOT / "scripts/measure_suite.py"))["retrace"](table, tmp_path, [])
    errors = {
        row["trace"]: diffperf.simulate(tmp_path / row["trace"], "h100").cycles / int(row["cycles"])
        - 1
        for row in csv.DictReader([header, *lines])
    }
    assert len(errors) == len(CASES)
    assert np.abs([*errors.values()]).max() < 0.2, errors
    assert np.abs([*errors.values()]).mean() < 0.06, errors

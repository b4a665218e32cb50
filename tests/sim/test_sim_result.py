"""The bundled example, and the file that records a result."""

import json
from pathlib import Path

import pytest
from tiny_kernels import run, warp

from diffperf import load_gpu
from diffperf.results.stack import PARTS

ACCOUNT = {
    "name",
    "cycles",
    "time_us",
    "warp_instructions",
    "stack",
    "idle",
    "gsi",
    "tree",
    "traffic",
    "energy_joules",
    "power_watts",
}
MANUAL = Path(__file__).resolve().parents[2] / "docs/results.md"


def saved(result, folder):
    result.save(folder)
    return json.loads((folder / "result.json").read_text(encoding="utf-8"))


def test_the_keys_of_the_file(example_result, tmp_path):
    fields = saved(example_result, tmp_path)
    assert set(fields) == ACCOUNT | {
        "format_version",
        "verb",
        "gpu",
        "gpu_label",
        "peaks",
        "kernels",
        "extrapolated",
        "rough",
        "sources",
    }
    assert (fields["format_version"], fields["verb"]) == (1, "simulate")
    assert fields["time_us"] == pytest.approx(fields["cycles"] / 1725)
    assert fields["cycles"] == sum(kernel["cycles"] for kernel in fields["kernels"])
    assert load_gpu("a100", fields["gpu"]) == example_result.gpu
    for kernel in fields["kernels"]:
        assert set(kernel) == ACCOUNT | {
            *("grid", "block", "occupancy", "instructions", "lines", "sampled_blocks"),
            *("sample_doubts", "sample_error", "counters", "rates", "utilisation", "bound_by"),
            *("busiest_slice_share", "slice_blocked_cycles", "far_l2_share", "over_time", "source"),
        }
        assert tuple(kernel["stack"]) == tuple(kernel["gsi"]["stack"]) == PARTS


def keys_of(value):
    if isinstance(value, list):
        return set().union(*map(keys_of, value))
    if not isinstance(value, dict):
        return set()
    node = [value["name"]] if "children" in value else []
    return {*value, *node} | keys_of(list(value.values()))


def test_the_manual_names_every_key(example_result, tmp_path):
    fields, manual = saved(example_result, tmp_path) | {"gpu": None}, MANUAL.read_text("utf-8")
    assert {key for key in keys_of(fields) if f"`{key}`" not in manual} == set()


def test_a_level_without_accesses_has_no_hit_rate(tmp_path):
    rates = saved(run(warp([])), tmp_path)["traffic"]["hit_rates"]
    assert rates == {"l1": None, "l2": None, "dram_row": None}

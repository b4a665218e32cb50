"""A command whose code is cached starts without JAX, and gives the same results."""

import json
import os
import subprocess
import sys
from collections import namedtuple

import jax
import pytest

from diffperf.compile import devices
from diffperf.support import trees

_COMMAND = "import sys, diffperf.cli.main as m; assert m.main() == 0; print(*sys.modules)"


def modules_of(*words):
    done = subprocess.run([sys.executable, "-c", _COMMAND, *words], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return set(done.stdout.splitlines()[-1].split())


def test_a_later_simulation_and_its_page_need_neither_jax_nor_matplotlib(tmp_path, example_result):
    _, later = (modules_of("simulate", f"out={tmp_path}") for _ in range(2))
    assert not {"jax", "flax", "matplotlib"} & later
    result = json.loads((tmp_path / "result.json").read_text())
    assert (result["cycles"], result["stack"]) == (
        example_result.cycles,
        vars(example_result.stack),
    )
    assert result["sensitivities"] and "<svg" in (tmp_path / "report.html").read_text()


def test_the_library_has_its_pytrees_whenever_jax_is_imported():
    code = "import diffperf; gpu = diffperf.load_gpu('a100'); import jax;"
    code += "assert 108 in jax.tree.leaves(gpu)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_trees_agree_with_jax(monkeypatch):
    pair = namedtuple("Pair", "left right")
    tree = [pair({"b": 1, "a": (2, None, {})}, 3), (), {"z": pair(None, [4])}]
    monkeypatch.setattr(trees, "is_imported", lambda: False)
    assert trees.leaves(tree) == jax.tree.leaves(tree)
    assert repr(trees.mapped(pow, tree, tree)) == repr(jax.tree.map(pow, tree, tree))


@pytest.mark.parametrize(
    ("setting", "has_plugin", "asks"),
    [
        ({}, False, False),
        ({}, True, True),
        ({"JAX_PLATFORMS": "cpu"}, True, False),
        ({"JAX_PLATFORMS": "tpu"}, False, True),
        ({"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "2"}, False, True),
        ({"XLA_FLAGS": "--xla_force_host_platform_device_count=2"}, False, True),
    ],
)
def test_jax_is_asked_wherever_it_may_find_another_device(setting, has_plugin, asks, monkeypatch):
    monkeypatch.setattr(os, "environ", setting)
    monkeypatch.setattr(devices, "find_spec", lambda _: has_plugin)
    assert devices._may_find_more.__wrapped__() == asks

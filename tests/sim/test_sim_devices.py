"""Batches on several devices. JAX fixes their number at start-up, so a subprocess runs them."""

import json
import re
import subprocess
import sys

import jax
import pytest

import diffperf
from diffperf.compile.executables import Cached

DEVICES = 3
SMS = [4, 9, 16, 23, 46]  # the second batch has a spare lane
RANGES = {"sm.count": [4, 48], "l2.latency_cycles": [100, 300]}


def swept():
    grid = diffperf.grid_designs("rtx3070", {"sm.count": SMS})
    sample = diffperf.random_designs("rtx3070", RANGES, 2000)
    tables = {
        "sim": diffperf.sweep(None, grid).table,
        "scaler": diffperf.sweep(None, sample, model="scaler", anchors=1, recheck=0).table,
    }
    return {
        model: table["cycles"].to_pylist() + table["mem_data"].to_pylist()
        for model, table in tables.items()
    }


def main():
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", DEVICES)
    call, spread = Cached.__call__, {}

    def watched(self, *arguments):
        results = call(self, *arguments)
        if self._is_spread:
            [executable] = self._executables.values()
            leaves = jax.tree.leaves(results)
            spread[re.search(r"\w+", self._name)[0]] = {
                "shares": sorted(
                    {len(leaf) / len(leaf.addressable_shards[0].data) for leaf in leaves}
                ),
                "code": executable.args[0],
            }
        return results

    Cached.__call__ = watched
    rows = swept()
    for each in spread.values():
        text = each.pop("code").as_text()
        words = ("all-reduce", "all-gather", "collective-permute", "outfeed", "callback")
        each["transfers"] = [word for word in words if word in text]
    print(json.dumps([rows, spread]))


def test_several_devices_share_the_work_and_change_no_result():
    expected = swept()
    done = subprocess.run([sys.executable, __file__], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    rows, spread = json.loads(done.stdout)
    assert rows["sim"] == pytest.approx(expected["sim"], rel=1e-6)
    assert rows["scaler"] == pytest.approx(expected["scaler"], rel=1e-4, abs=1e-2)
    alone = {"shares": [DEVICES], "transfers": []}
    assert spread == dict.fromkeys(("cold", "begin", "run", "predict"), alone)


if __name__ == "__main__":
    main()

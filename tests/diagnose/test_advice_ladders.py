"""From naive to tuned, the top finding is the next step's change. The script has the full sizes."""

import runpy
from itertools import pairwise
from pathlib import Path

import pytest

import diffperf

SCRIPT = runpy.run_path(str(Path(__file__).parents[2] / "scripts" / "advice" / "ladders.py"))
GPU = diffperf.load_gpu("rtx3070", {"sm.count": 8, "launch.kernel_cycles": 0})
LADDERS = {
    "reduction": (
        1 << 17,
        [{"contended_atomics"}, {"tree_for_each"}, {"few_loads", "scalar_access"}],
    ),
    "sgemm": (256, [{"uncoalesced"}, {"reloads"}, {"register_tiles"}]),
}


@pytest.mark.parametrize("name", LADDERS)
def test_the_top_finding_is_the_next_step(name):
    size, kinds = LADDERS[name]
    source = SCRIPT["LADDERS"] / f"{name}.cu"
    steps = [SCRIPT["advised"](source, f"STEP={step}", GPU, size) for step in range(4)]
    for ((before, found), (after, _)), expected in zip(pairwise(steps), kinds, strict=True):
        assert found[0].kind in expected
        assert found[0].saved_cycles == pytest.approx(before.cycles - after.cycles, rel=0.3)

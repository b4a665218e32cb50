"""The advice on a flawed kernel, against the simulated time of its fix."""

import runpy
from pathlib import Path

import pytest

import diffperf

SCRIPT = runpy.run_path(str(Path(__file__).parents[2] / "scripts" / "advice" / "pairs.py"))
# A quick pair for each flaw. The script runs them all.
QUICK = ("particles", "counters", "window", "activations", "one_warp", "chase", "extra_blocks")


@pytest.mark.parametrize("name", QUICK)
def test_advice_names_the_line_and_the_saving(name):
    (kind,) = (kind for kind, names in SCRIPT["PAIRS"].items() if name in names)
    source = (SCRIPT["EXAMPLES"] / f"{name}.cu").read_text().splitlines()
    (line,) = (number for number, text in enumerate(source, 1) if text.endswith("// flaw"))
    flawed, fixed = (SCRIPT["traced"](name, each) for each in (0, 1))
    before, after = diffperf.simulate(flawed), diffperf.simulate(fixed)
    for model in ("scaler", "sim"):
        (finding,) = diffperf.advise(flawed, before, model)
        assert (finding.kind, finding.place.split(" (")[0]) == (kind, f"line {line}")
        within = 0.3 if name == "window" else 0.25  # its fix also saves the loop's branches
        assert finding.saved_cycles == pytest.approx(before.cycles - after.cycles, rel=within)
    assert not diffperf.advise(fixed, after)


@pytest.mark.parametrize("name", ["ring", "constants", "one_total", "columns", "fourths", "bytes"])
def test_a_flaw_of_the_code_is_found_and_goes_with_its_fix(name):
    (kind,) = (kind for kind, names in SCRIPT["PAIRS"].items() if name in names)
    source = (SCRIPT["EXAMPLES"] / f"{name}.cu").read_text().splitlines()
    (line,) = (number for number, text in enumerate(source, 1) if text.endswith("// flaw"))
    flawed, fixed = (SCRIPT["traced"](name, each) for each in (0, 1))
    before, after = diffperf.simulate(flawed), diffperf.simulate(fixed)
    (finding,) = (each for each in diffperf.advise(flawed, before) if each.kind == kind)
    assert finding.place.startswith(f"line {line} ")
    assert finding.saved_cycles == pytest.approx(before.cycles - after.cycles, rel=0.3)
    assert kind in [each.kind for each in diffperf.advise(flawed, before, "scaler")]
    again = [each for each in diffperf.advise(fixed, after) if each.kind == kind]
    assert not again or name in ("bytes", "columns")  # wider vectors, or more loads still

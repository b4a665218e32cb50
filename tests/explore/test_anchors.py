"""Sweeps that simulate a few designs and correct the scaler between them."""

import numpy as np
import pytest

import diffperf
from diffperf import InputError, ModelWarning, grid_designs, random_designs, sweep
from diffperf.explore.sweep import resuming
from diffperf.results.stack import PARTS
from diffperf.scaler.correction import Correction, Process, covering, fitted_scales

BASE = diffperf.load_gpu()
RANGES = {"sm.count": [6, 46], "l2.slice_kib": [16, 128], "l2.latency_cycles": [80, 400]}
DESIGNS = random_designs(BASE, RANGES | {"clock.dram_mhz": [1500, 7000]}, 40)


def scaled(designs=DESIGNS, **options):
    return sweep(None, designs, model="scaler", recheck=0, **options)


def column(result, key):
    return result.table[key].to_numpy()


@pytest.fixture(scope="module")
def simulated():
    return sweep(None, DESIGNS)


@pytest.fixture(scope="module")
def anchored():
    return scaled()


def test_anchors_are_exact_and_say_so(anchored, simulated):
    is_known = column(anchored, "simulated")
    assert anchored.anchors == 1 + is_known.sum() == 16
    for key in ("cycles", *PARTS, "energy_joules"):
        assert column(anchored, key)[is_known] == pytest.approx(column(simulated, key)[is_known])
    assert ((column(anchored, "expected_error") == 0) == is_known).all()
    assert anchored.baseline == simulated.baseline
    assert anchored.baseline.time_us == pytest.approx(diffperf.simulate(None, BASE).time_us)


def test_anchors_bring_the_others_closer_and_their_error_is_foretold(anchored, simulated):
    others = ~column(anchored, "simulated")
    alone, corrected = (
        abs(column(each, "cycles") / column(simulated, "cycles") - 1)[others].mean()
        for each in (scaled(anchors=1), anchored)
    )
    assert corrected < min(0.7 * alone, 0.04)
    assert corrected / 3 < column(anchored, "expected_error")[others].mean() < 3 * corrected
    assert corrected / 3 < anchored.left_out_error < 3 * corrected


def test_corrected_stacks_add_up(anchored):
    parts = np.array([column(anchored, part) for part in PARTS])
    assert parts.min() >= 0
    assert parts.sum(axis=0) == pytest.approx(column(anchored, "cycles"))


@pytest.mark.parametrize("anchors", [1, 3])
def test_no_more_designs_are_simulated_than_were_allowed(anchors, monkeypatch):
    timed, simulated_rows = [], resuming.simulated_rows

    def counting(trace, gpus, *rest):
        timed.extend(gpus)
        return simulated_rows(trace, gpus, *rest)

    monkeypatch.setattr(resuming, "simulated_rows", counting)
    assert scaled(anchors=anchors).anchors == 1 + len(timed) == anchors


def test_a_far_design_gets_no_confident_number():
    result = scaled(grid_designs(BASE, {"sm.count": [45, 23, 4]}), anchors=1)
    near, middling, far = column(result, "expected_error")
    assert near < middling < far
    assert near < 0.03 < 0.06 < far
    assert result.left_out_error is None


def test_the_expected_error_goes_on_growing_beyond_the_fits_range():
    result = scaled(grid_designs(BASE, {"dram.latency_cycles": [600, 2500, 10_000]}), anchors=1)
    assert (np.diff(column(result, "expected_error")) > 0.03).all()


def test_too_few_anchors_for_an_ignored_field_leave_its_error_unknown():
    designs = grid_designs(BASE, {"l2.merge_limit": [BASE.l2.merge_limit, 1], "sm.count": [20]})
    with pytest.warns(ModelWarning, match=r"l2\.merge_limit, and anchors=1 is too few"):
        errors = scaled(designs, anchors=1).table["expected_error"].to_pylist()
    assert errors[0] > 0
    assert errors[1] is None


@pytest.mark.parametrize(
    ("options", "message"),
    [({"anchors": 4}, "only to model=scaler"), ({"model": "scaler", "anchors": 0}, "1 to 256")],
)
def test_unusable_anchors_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        sweep(None, DESIGNS, **options)


def test_the_error_of_an_anchor_left_out_is_that_of_a_fit_without_it():
    draw, size = np.random.default_rng(0), len(fitted_scales().mixing) - 1
    process = Process(np.zeros(size), fitted_scales())
    places, errors = draw.normal(0, 0.3, (6, size)), draw.normal(0, 0.1, (6, 1))
    [[guess]], _ = Correction.of(process, places[1:], errors[1:]).at(places[:1])
    assert Correction.of(process, places, errors).left_out()[0] == pytest.approx(
        errors[0, 0] - guess
    )


def test_anchors_cover_each_cluster_of_designs():
    clusters = np.kron(np.eye(3), np.ones((4, 4)))
    process = Process(np.zeros(1), fitted_scales())
    assert sorted(each // 4 for each in covering([process], [clusters], 3)) == [0, 1, 2]

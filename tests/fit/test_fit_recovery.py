"""Fits to measurements that the simulator made, on a GPU whose fields are known."""

import json
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest
from ncu_exports import long, wide
from tiny_kernels import EXIT, WARM_COPIES, chase, design, kernel_text, op
from trace_samples import BASE, SHARED_BASE

import diffperf
from diffperf.cli.main import main
from diffperf.fit import bench
from diffperf.fit.parameters import FITTABLE
from diffperf.fit.uncertainty import suite_kernel
from diffperf.gpu import flatten

TRUTH = {
    "launch.kernel_cycles": 900,
    "units.sfu.latency_cycles": 35,
    "shared.latency_cycles": 19,
    "l1.latency_cycles": 28,
    "dram.latency_cycles": 420,
}
CHAINS = {
    "sfu": lambda links: [op("MUFU.EX2", 1, 1)] * 8 * links,
    "shared": lambda links: [op("LDS", 1, 1, at=SHARED_BASE, stride=4)] * 8 * links,
    "l1": lambda links: chase([0] * 8 * links),
    "dram": lambda links: chase(range(links)),
    "launch": lambda links: [],
}


@pytest.fixture(scope="module")
def measured(tmp_path_factory):
    """Four lengths of each chain, with 2% of noise."""
    folder, random, rows = tmp_path_factory.mktemp("fit"), np.random.default_rng(0), []
    for name, chain in CHAINS.items():
        for links in (10, 20, 30, 40):
            path = folder / f"{name}{links}.traceg"
            path.write_text(kernel_text([[*chain(links), EXIT]]))
            cycles = diffperf.simulate(path, design(TRUTH)).cycles * random.normal(1, 0.02)
            rows.append(f"{path.name},{cycles:.0f}\n")
    (folder / "times.csv").write_text("trace,cycles\n" + "".join(rows))
    return folder / "times.csv"


@pytest.fixture(scope="module")
def fit(measured):
    return diffperf.calibrate(measured, design(), fields=[*TRUTH, "units.fp64.latency_cycles"])


def table_beside(measured, text):
    (path := measured.with_name("other.csv")).write_text(text)
    return path


def test_known_fields_are_recovered(fit):
    for each in fit.parameters:
        if each.key in TRUTH:
            assert flatten(fit.gpu)[each.key] == pytest.approx(TRUTH[each.key], rel=0.05)
            assert each.determined
            assert 0.85 * each.value < each.low < each.value < each.high < 1.15 * each.value
            # Five intervals of 95% all hold only three times in four, so allow 99% each.
            assert abs(each.value - TRUTH[each.key]) < 1.32 * (each.high - each.low) / 2


def test_held_out_rows_are_predicted_and_then_fitted(fit):
    held_out = fit.errors["held_out"]
    assert held_out.rows == 4
    assert held_out.before_pct > 15
    assert held_out.after_pct < 4
    assert fit.errors["refitted"].rows == 20


def test_a_field_that_no_row_uses_stays_and_names_its_kernel(fit):
    (unused,) = (each for each in fit.parameters if not each.determined)
    assert (unused.key, unused.value) == ("units.fp64.latency_cycles", 64)
    assert unused.suite_kernel == "fp64_latency"


def test_every_named_kernel_is_in_the_suite():
    suite = {path.stem for path in (Path(__file__).parents[2] / "calibration/suite").iterdir()}
    assert {suite_kernel(key) for key in FITTABLE} - {None} <= suite
    assert {key.split(".")[-2] for key in FITTABLE if not suite_kernel(key)} == {"texture", "link"}


def test_fields_that_only_occur_together_are_named(measured):
    fields = ["l2.latency_cycles", "dram.latency_cycles"]
    table = table_beside(measured, "trace,cycles\ndram20.traceg,12000\ndram40.traceg,24000\n")
    l2, dram = diffperf.calibrate(table, design(), fields=fields).parameters
    assert [dram.entangled_with, l2.entangled_with] == fields
    assert l2.value + dram.value == pytest.approx(187 + 254 + 600 - 515, rel=0.03)


def test_the_saved_gpu_gives_the_reported_cycles(fit, measured, tmp_path):
    fit.save(tmp_path)
    row = json.loads((tmp_path / "result.json").read_text())["rows"][0]
    again = diffperf.simulate(measured.with_name(row["name"]), tmp_path / "gpu.yaml")
    assert again.cycles == pytest.approx(row["final_cycles"])
    assert fit.provenance["sha256"] in (tmp_path / "gpu.yaml").read_text()


def test_a_marked_row_has_no_effect_and_an_outlier_little(measured):
    def latency(mark):
        rows = "".join(f"sfu{n}.traceg,{8 * n * 40},\n" for n in (10, 20, 30))
        table = table_beside(measured, f"trace,cycles,held_out\n{rows}sfu40.traceg,99999,{mark}\n")
        return (
            diffperf.calibrate(table, design(), fields=["units.sfu.latency_cycles"])
            .parameters[0]
            .value
        )

    assert latency("true") == pytest.approx(35, rel=0.005)
    assert 35.1 < latency("false") < 36


def test_a_bound_holds(measured):
    table = table_beside(measured, "trace,cycles\nsfu10.traceg,3200\n")
    bounds = {"units.sfu.latency_cycles": [10, 30]}
    (held,) = diffperf.calibrate(table, design(), fields=[], bounds=bounds).parameters
    assert (held.value, held.at_bound) == (30, True)


def test_scale_startup_and_clock_enter_a_row(measured):
    text = "trace,startup,scale,time_us,clock.core_mhz\nsfu20.traceg,sfu10.traceg,100,2,1000\n"
    start = design({"launch.kernel_cycles": 500})
    (row,) = diffperf.calibrate(table_beside(measured, text), start, rounds=1).rows
    early = diffperf.simulate(measured.with_name("sfu10.traceg"), start).cycles
    assert (row.measured_cycles, row.before_cycles) == (2000, early + 100 * 80 * 26)


def test_an_interrupted_fit_goes_on_to_the_same_result(fit, measured, tmp_path, monkeypatch):
    simulated, most = [], 45

    def counting(trace, gpu):
        if len(simulated) >= most:
            raise KeyboardInterrupt
        simulated.append(gpu)
        return diffperf.simulate(trace, gpu)

    monkeypatch.setattr(bench, "simulate", counting)
    options = {"fields": [each.key for each in fit.parameters], "checkpoint": tmp_path / "c.json"}
    with pytest.raises(KeyboardInterrupt):
        diffperf.calibrate(measured, design(), **options)
    simulated, most = [], 10_000
    assert diffperf.calibrate(measured, design(), **options) == fit
    assert simulated
    assert design() not in simulated


@pytest.mark.parametrize("stored", ["{", '{"format_version": 1, "digest": "0", "trials": []}'])
def test_a_checkpoint_of_no_use_is_reported(stored, measured, tmp_path):
    (checkpoint := tmp_path / "c.json").write_text(stored)
    table = table_beside(measured, "trace,cycles\nsfu10.traceg,3200\n")
    with pytest.warns(diffperf.ModelWarning, match="starts afresh"):
        assert (
            diffperf.calibrate(table, design(), checkpoint=checkpoint).errors["fitted"].after_pct
            < 1
        )


@pytest.mark.parametrize("changed", ["traces", "GPU", "measurements", "settings"])
def test_a_checkpoint_is_not_resumed_once_any_input_has_changed(changed, tmp_path):
    def fit(folder, change=None):
        (folder := tmp_path / folder).mkdir()
        registers = 64 if change == "traces" else 32
        text = kernel_text([[*CHAINS["sfu"](10), EXIT]], nregs=registers)
        (folder / "k.traceg").write_text(text)
        table = folder / "times.csv"
        table.write_text(f"trace,cycles,scale\nk.traceg,3200,{1 + (change == 'measurements')}\n")
        gpu = design({"l1.write_policy": "evict"} if change == "GPU" else {})
        bounds = {"units.sfu.latency_cycles": [10, 50 + (change == "settings")]}
        options = {"fields": [], "rounds": 1, "checkpoint": tmp_path / "c.json"}
        return diffperf.calibrate(table, gpu, bounds=bounds, **options)

    first = fit("first")
    assert "round 1" in [each.get("key") for each in json.loads((tmp_path / "c.json").read_bytes())]
    with warnings.catch_warnings(action="error", category=diffperf.ModelWarning):
        assert fit("moved").rounds == first.rounds
    with pytest.warns(diffperf.ModelWarning, match=f"differs in its {changed}, so the fit starts"):
        fit("changed", changed)


def test_multirun_fits_each_seed(measured, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", sys.argv)
    monkeypatch.setenv("HYDRA_FULL_ERROR", "0")
    words = ["calibrate", str(measured), "fields=[units.*]", "rounds=1", "seed=0,1", "--multirun"]
    assert main(words) == 0
    results = [json.loads(Path(f"out/calibrate/{job}/result.json").read_text()) for job in (0, 1)]
    assert [each["provenance"]["seed"] for each in results] == [0, 1]
    first, second = ([row["held_out"] for row in each["rows"]] for each in results)
    assert first != second
    assert "tensor_latency" in capsys.readouterr().out
    assert not list(Path().rglob("checkpoint.json"))


def test_an_nsight_compute_export_is_fitted(tmp_path):
    launches = []
    for number, links in enumerate((1, 12), 1):
        blocks = [[[*CHAINS["l1"](links), EXIT], *[[EXIT]] * 7]] * 128
        (path := tmp_path / f"kernel-{number}.traceg").write_text(
            kernel_text(*blocks, kernel_name="_Z1kif")
        )
        with (tmp_path / "kernelslist.g").open("a") as listing:
            print(path.name, file=listing)
    truth = {"launch.kernel_cycles": 2000, "l1.latency_cycles": 28}
    for kernel in diffperf.simulate(tmp_path, design(truth | {"l2.empty_at_launch": True})).kernels:
        time = {"gpu__time_duration.sum": ("us", f"{kernel.time_us:.4f}")}
        launches.append(time | {"gpc__cycles_elapsed.max": ("cycle", f"{kernel.cycles:,.0f}")})
    (export := tmp_path / "profile.csv").write_text(wide(*launches))
    fitted = diffperf.calibrate(export, design(), traces=tmp_path, fields=list(truth))
    assert {each.key: each.value for each in fitted.parameters} == pytest.approx(truth, rel=0.03)


@pytest.mark.parametrize("cache_control", [None, "none"])
def test_an_export_is_simulated_under_the_profilers_conditions(cache_control, tmp_path):
    """Both launches read the lines of a copy, which the profiler empties from L2 each time."""
    blocks = [[[*chase(range(20)), EXIT], *[[EXIT]] * 7], *[[[EXIT]] * 8] * 127]
    (tmp_path / "k.traceg").write_text(kernel_text(*blocks, kernel_name="_Z1kif"))
    (tmp_path / "kernelslist.g").write_text(f"MemcpyHtoD,{BASE:#x},2560\nk.traceg\nk.traceg\n")
    start = design(WARM_COPIES)
    card = start.replace({"clock.core_mhz": 1000, "clock.dram_mhz": 500})
    cold = diffperf.simulate(tmp_path / "k.traceg", card).cycles
    warm = diffperf.simulate(tmp_path, card).kernels[1].cycles
    assert cold > 1.5 * warm
    cycles = warm if cache_control else cold
    launch = {
        "Duration": ("us", f"{cycles / 1000:.4f}"),
        "SM Frequency": ("Ghz", "1.00"),
        "DRAM Frequency": ("Ghz", "1.00"),  # 2 Gbit/s, at four beats a clock
    }
    (export := tmp_path / "profile.csv").write_text(long(launch, launch))
    options = {"fields": ["dram.latency_cycles"], "cache_control": cache_control}
    fitted = diffperf.calibrate(export, start, traces=tmp_path, **options)
    assert [row.before_cycles for row in fitted.rows] == pytest.approx([cycles] * 2, rel=0.01)
    assert fitted.gpu == start.replace({"clock.dram_mhz": 500})


def test_three_chains_on_an_h100_predict_a_fourth(real_data, tmp_path):
    folder = real_data / "silicon" / "h100_ffma"
    _, *rows = (folder / "measurements.csv").read_text().splitlines()
    marked = "".join(f"{folder}/{row},{row == rows[-1]}\n" for row in rows)
    (table := tmp_path / "ffma.csv").write_text(f"trace,cycles,held_out\n{marked}")
    assert diffperf.calibrate(table, "h100").errors["held_out"].after_pct < 2

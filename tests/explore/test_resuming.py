"""Sweeps that are interrupted, split into parts, or run side by side."""

import importlib
import json
import shutil
import subprocess
import sys
import warnings
from dataclasses import replace

import numpy as np
import pytest
from tiny_kernels import chase, trace, warp

import diffperf
from diffperf import InputError, ModelWarning, grid_designs, merge, random_designs, sweep
from diffperf.explore.checkpoint import open_checkpoint
from diffperf.explore.identity import identity_of
from diffperf.explore.scaling import Scaling
from diffperf.explore.sweep import resuming
from diffperf.explore.workload import Workload, load_workload
from diffperf.trace.kernel import Copy

BASE = diffperf.load_gpu()
LATENCIES = [100, 140, 180, BASE.l2.latency_cycles, 260, 300, 340]
DESIGNS = grid_designs(BASE, {"l2.latency_cycles": LATENCIES})
FILES = [".diffperf-files.jsonl", "pareto.csv", "result.json", "sweep.csv"]

# Dies with no chance to tidy up, in the middle of the second trace's rows.
KILLED = """
import importlib, os, signal, sys
import diffperf
from diffperf.explore.checkpoint import Checkpoint

importlib.import_module(diffperf.sweep.__module__)._BATCH_DESIGNS["scaler"] = 2
record, rows = Checkpoint.record, []

def fatal(self, key, times):
    record(self, key, times)
    rows.extend(times["cycles"] if sys.argv[1] == "scaler" else [key])
    if len(rows) >= 10:
        os.kill(os.getpid(), signal.SIGKILL)

Checkpoint.record = fatal
designs = diffperf.grid_designs("rtx3070", {"l2.latency_cycles": %r})
anchors = 1 if sys.argv[1] == "scaler" else None
diffperf.sweep([None, None], designs, model=sys.argv[1], anchors=anchors, out=sys.argv[2])
"""


@pytest.fixture(scope="module")
def short():
    return trace(warp(chase(range(4))))


def files_in(folder):
    return {path.name: path.read_bytes() for path in sorted(folder.iterdir())}


def interrupt(out, *arguments, after=3, **options):
    """Run a sweep that Ctrl-C stops after some simulations."""
    real = resuming.simulated_rows

    def some(*given):
        for count, row in enumerate(real(*given)):
            if count == after:
                raise KeyboardInterrupt
            yield row

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(resuming, "simulated_rows", some)
        sweep(*arguments, out=out, **options)


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
@pytest.mark.parametrize("model", ["sim", "scaler"])
def test_a_killed_sweep_goes_on_and_gives_the_same_files(model, tmp_path, monkeypatch):
    monkeypatch.setitem(importlib.import_module(sweep.__module__)._BATCH_DESIGNS, "scaler", 2)
    options = {"model": model, "recheck": 0, "anchors": 1 if model == "scaler" else None}
    sweep([None, None], DESIGNS, **options, out=tmp_path / "whole")
    out = tmp_path / "killed"
    done = subprocess.run([sys.executable, "-c", KILLED % LATENCIES, model, out])
    assert done.returncode == -9
    assert not (out / "sweep.csv").exists()
    assert json.loads((out / "checkpoint.json").read_bytes())[0]["model"] == model

    timed, simulated_rows, scaled = [], resuming.simulated_rows, Scaling.__call__

    def simulating(trace, gpus, *rest):
        timed.extend(gpus)
        return simulated_rows(trace, gpus, *rest)

    def scaling(self, numbers):
        timed.extend(numbers["l2.latency_cycles"])
        return scaled(self, numbers)

    monkeypatch.setattr(resuming, "simulated_rows", simulating)
    monkeypatch.setattr(Scaling, "__call__", scaling)
    assert sweep([None, None], DESIGNS, **options, out=out).resumed == 10
    assert len(timed) == 4
    assert files_in(out) == files_in(tmp_path / "whole")
    assert list(files_in(out)) == FILES


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data[:-5],
        lambda data: data[:-3],
        lambda data: b'"value":[1'.join(data.rsplit(b'"value":[', 1)),
        lambda data: b"design 1".join(data.rsplit(b"design ", 1)),
    ],
    ids=["cut", "unended", "changed", "misplaced"],
)
def test_a_half_written_row_is_timed_again(damage, short, tmp_path):
    sweep(short, DESIGNS, out=tmp_path / "whole")
    interrupt(out := tmp_path / "out", short, DESIGNS)
    (out / "checkpoint.json").write_bytes(damage((out / "checkpoint.json").read_bytes()))
    assert sweep(short, DESIGNS, out=out).resumed == 2
    assert files_in(out) == files_in(tmp_path / "whole")


@pytest.mark.parametrize("changed", ["traces", "GPU", "designs", "model", "damaged"])
def test_another_sweeps_checkpoint_is_named_and_not_used(changed, short, tmp_path):
    many = {"l2.latency_cycles": LATENCIES}
    interrupt(out := tmp_path / "out", short, DESIGNS)
    if changed == "damaged":
        (out / "checkpoint.json").write_bytes(b"\xff" * 9000)
    workload = trace(warp(chase([0, 1, 2, 2]))) if changed == "traces" else short
    base = BASE.replace({"dram.latency_cycles": 400.0}) if changed == "GPU" else BASE
    if changed == "designs":
        many = {"l2.latency_cycles": [*LATENCIES[:-1], 341]}
    options = {"model": "scaler" if changed == "model" else "sim", "recheck": 0}
    with pytest.warns(ModelWarning, match=f"(differs in its|is) {changed}( or .*)?, so the sweep"):
        assert sweep(workload, grid_designs(base, many), out=out, **options).resumed == 0
    sweep(workload, grid_designs(base, many), out=tmp_path / "fresh", **options)
    assert files_in(out) == files_in(tmp_path / "fresh")


def test_a_checkpoint_keeps_every_bit_and_stays_json(tmp_path):
    path, vectors = tmp_path / "c.json", {"single": np.arange(3000.0), "double": np.full(3, 0.1)}
    with open_checkpoint(path, "sweep", {"traces": "0" * 64}, keep=True) as checkpoint:
        checkpoint.record("first", vectors)
        checkpoint.record("torn", [0.1] * 50)
    path.write_bytes(path.read_bytes()[:-9])
    with open_checkpoint(path, "sweep", {"traces": "0" * 64}, keep=True) as checkpoint:
        checkpoint.record("second", [0.1])
        np.testing.assert_equal(checkpoint.recall("first", dict[str, np.ndarray]), vectors)
        assert checkpoint.recall("second", list[float]) == [0.1]
    assert [each["key"] for each in json.loads(path.read_bytes())[1:]] == ["first", "second"]
    assert path.stat().st_size < vectors["single"].nbytes


def test_sets_that_differ_anywhere_are_told_apart(short):
    from diffperf.explore.designs.sets import listed_designs

    def grid(middle):
        return grid_designs(BASE, {"sm.count": [8, middle, 32], "l1.mshrs": list(range(1, 101))})

    ranges = {"l2.latency_cycles": [100, 300]}
    sets = [grid(16), grid(17), *(listed_designs(BASE, dict(grid(n))) for n in (16, 17))]
    sets += [
        random_designs(BASE, ranges, count, seed=seed) for count in (99, 98) for seed in (0, 1)
    ]
    workload = load_workload(short, None, False)
    assert len({identity_of(workload, each, "sim")["designs"] for each in [*sets, grid(16)]}) == 8


def variants(value):
    """`value` with each of its parts changed in turn."""
    if isinstance(value, np.ndarray):
        changed = value.copy()
        changed.flat[-1] = "X" if value.dtype.kind == "U" else int(value.flat[-1]) ^ 1
        yield changed
    elif isinstance(value, tuple):
        for at, each in enumerate(value):
            yield from ((*value[:at], other, *value[at + 1 :]) for other in variants(each))
    elif hasattr(value, "__dict__"):
        for name, each in vars(value).items():
            yield from (replace(value, **{name: other}) for other in variants(each))
    else:
        yield value * 2 if value else 1 if value is not None else ""


def test_the_identity_covers_every_part_of_a_trace(short):
    def identity(commands):
        workload = Workload((replace(short, commands=commands),), (1.0,))
        return identity_of(workload, DESIGNS, "sim")["traces"]

    commands = (Copy(128, 4), *short.kernels)
    changed = [commands, commands[::-1], commands[1:], *variants(commands)]
    assert len({identity(each) for each in changed}) == len(changed) > 30


def test_the_identity_covers_a_policys_code_and_defaults(short, tmp_path):
    path, identities = tmp_path / "mine.py", set()
    for default, sign in [(1, "+"), (2, "+"), (1, "-")]:
        body = f"return (view.line {sign} jnp.int32(ahead)), state"
        path.write_text(f"import jax.numpy as jnp\ndef f(view, state, *, ahead={default}): {body}")
        gpu = diffperf.load_gpu(overrides={"l1.prefetcher": f"{path}:f"})
        designs = grid_designs(gpu, {"sm.count": [1]})
        identities.add(identity_of(Workload((short,), (1.0,)), designs, "sim")["policies"])
    assert len(identities) == 3


def test_parts_whose_area_models_differ_only_in_late_designs_are_refused(short, tmp_path):
    designs = grid_designs(BASE, {"l2.latency_cycles": list(range(100, 200))})
    for part, most in enumerate([500, 190]):
        area = lambda gpu, most=most: np.minimum(gpu.l2.latency_cycles, most)  # noqa: E731
        options = {"model": "scaler", "recheck": 0, "area": area, "part": part, "parts": 2}
        sweep(short, designs, out=tmp_path / str(part), **options)
    with pytest.raises(InputError, match="differ in their area model"):
        merge(tmp_path, tmp_path / "merged")


def test_rechecks_resume_too_and_weights_may_change(short, tmp_path):
    options = {"model": "scaler", "anchors": 1, "recheck": 4, "recheck_from": "fastest"}
    interrupt(out := tmp_path / "out", short, DESIGNS, **options)
    interrupt(out, short, DESIGNS, after=0, **options)
    with pytest.MonkeyPatch.context() as patch:
        counts, real = [], resuming.simulated_rows
        patch.setattr(resuming, "simulated_rows", lambda *a: counts.append(len(a[1])) or real(*a))
        assert sweep(short, DESIGNS, weights=[2], out=out, **options).resumed == 7
    assert counts == [1]
    sweep(short, DESIGNS, weights=[2], out=tmp_path / "whole", **options)
    assert files_in(out) == files_in(tmp_path / "whole")


@pytest.mark.skipif(sys.platform == "win32", reason="needs flock")
def test_two_sweeps_do_not_write_to_one_folder(short, tmp_path):
    with (
        open_checkpoint(tmp_path / "checkpoint.json", "sweep", {"traces": "0" * 64}, keep=False),
        pytest.raises(InputError, match="another run is writing"),
    ):
        sweep(short, DESIGNS, out=tmp_path)


@pytest.mark.parametrize("model", ["sim", "scaler"])
def test_merged_parts_give_the_files_of_the_whole(model, short, tmp_path):
    # The first part has no possible design.
    axes = {"l1.capacity_kib": [64, 128, 112], "sm.count": [2, 1], "l2.latency_cycles": [99.5, 200]}
    designs = grid_designs(BASE, axes | {"sm.scheduler": ["gto", "lrr"]})
    options = {"model": model, "recheck": 0, "weights": [3]}
    with warnings.catch_warnings(action="ignore", category=ModelWarning):
        whole = sweep(short, designs, out=tmp_path / "whole", **options)
        for part in range(5):
            sweep(short, designs, part=part, parts=5, out=tmp_path / f"parts/{4 - part}", **options)
    assert merge(tmp_path / "parts", tmp_path / "merged") == whole
    assert (whole.designs, whole.left_out) == (16, 8)
    assert files_in(tmp_path / "merged") == files_in(tmp_path / "whole")


def test_anchors_resume_too(short, tmp_path):
    interrupt(out := tmp_path / "out", short, DESIGNS, model="scaler", anchors=5)
    with pytest.MonkeyPatch.context() as patch:
        counts, real = [], resuming.simulated_rows
        patch.setattr(resuming, "simulated_rows", lambda *a: counts.append(len(a[1])) or real(*a))
        sweep(short, DESIGNS, model="scaler", anchors=5, recheck=0, out=out)
    assert counts == [1]


def test_the_parts_rechecks_are_merged(short, tmp_path):
    for part in range(2):
        sweep(short, DESIGNS, model="scaler", part=part, parts=2, out=tmp_path / str(part))
    merged = merge(tmp_path, tmp_path)
    assert merged.rechecked["l2.latency_cycles"].to_pylist() == [100, LATENCIES[3]]
    truth = diffperf.simulate(short, BASE.replace({"l2.latency_cycles": 100.0})).time_us
    assert merged.front["simulated_time_us"].to_pylist() == [pytest.approx(truth)]


@pytest.fixture
def parts(short, tmp_path):
    for part in range(3):
        sweep(short, DESIGNS, part=part, parts=3, out=tmp_path / "parts" / str(part))
    return tmp_path / "parts"


def test_a_finished_part_is_not_timed_again(short, parts):
    before = files_in(parts / "2")
    assert sweep(short, DESIGNS, part=2, parts=3, out=parts / "2").resumed == 3
    assert files_in(parts / "2") == before


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda parts: shutil.rmtree(parts / "1"), "missing or unfinished, 1 of 3: 1"),
        (lambda parts: shutil.copytree(parts / "2", parts / "copy"), "part 2 is repeated"),
        (lambda parts: (parts / "0/part.csv").write_text("trace\n"), "cut short or changed"),
        (lambda parts: (parts / "0/part.json").write_text("{"), "part.json is damaged"),
        (lambda parts: edit(parts / "0/part.json", part=7), "no part 7 of 3"),
        (lambda parts: edit(parts / "0/part.json", front=[{}]), "part.json is damaged"),
        (lambda parts: edit(parts / "0/part.json", format_version=2), "another release"),
        (lambda parts: [shutil.rmtree(each) for each in parts.iterdir()], "no finished part"),
    ],
)
def test_anything_but_each_part_once_is_refused(spoil, message, parts, tmp_path):
    spoil(parts)
    with pytest.raises(InputError, match=message):
        merge(parts, tmp_path / "merged")
    assert not (tmp_path / "merged").exists()


@pytest.mark.parametrize(
    ("options", "changed"),
    [
        ({"weights": [2]}, "weights"),
        ({"area": lambda gpu: gpu.l2.latency_cycles}, "area model"),
        ({"parts": 4}, "number of parts"),
        ({"designs": grid_designs(BASE, {"sm.count": [1, 2, 3]})}, "designs"),
    ],
)
def test_parts_of_different_sweeps_are_refused(options, changed, short, parts, tmp_path):
    shutil.rmtree(parts / "1")
    sweep(short, **{"designs": DESIGNS, "part": 1, "parts": 3, "out": parts / "1"} | options)
    with pytest.raises(InputError, match=f"differ in their {changed}"):
        merge(parts, tmp_path / "merged")


def test_a_part_that_is_run_anew_is_unfinished_until_it_ends(short, parts, tmp_path):
    (parts / "1/checkpoint.json").unlink()
    interrupt(parts / "1", short, DESIGNS, part=1, parts=3, after=1)
    with pytest.raises(InputError, match="unfinished"):
        merge(parts, tmp_path / "merged")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"part": 0}, "go together"),
        ({"parts": 2}, "go together"),
        ({"part": 2, "parts": 2}, "from 0 to 1"),
        ({"part": 0, "parts": 8}, "for 7 designs, must be a whole number from 1 to 7"),
        ({"part": 0, "parts": 2}, "needs a folder"),
    ],
)
def test_impossible_parts_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        sweep(None, DESIGNS, **options)

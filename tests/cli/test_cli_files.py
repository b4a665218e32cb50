"""What a run may replace in its folder, and what it says of another verb's file."""

import dataclasses
import gzip
import json
import shutil
import sqlite3
import subprocess
import sys
from pathlib import Path

import pytest

import diffperf
from diffperf.cli.main import VERBS, main
from diffperf.support.files import write_text
from diffperf.support.outputs import Kind, writing
from diffperf.support.outputs.ledger import LEDGER_FILE

RELEASED = Path(__file__).parents[1] / "results/released/454dfa6"
COMPARE = ["compare", str(RELEASED / "simulate"), str(RELEASED / "simulate"), "report=false"]
SWEEP = ["sweep", "grid.l2.latency_cycles=[100,200,300]", "report=false"]
LAUNCH = """format_version: 1
source: k.cu
architecture: sm_86
buffers: {x: %s}
launches:
"""
ONE_LAUNCH = "- {kernel: k, grid: 1, block: 32, arguments: [x]}\n"


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", sys.argv)
    monkeypatch.setenv("HYDRA_FULL_ERROR", "0")


def files_in(folder):
    paths = (each for each in Path(folder).rglob("*") if each.is_file())
    return {
        x.relative_to(folder).as_posix(): x.read_bytes() for x in paths if x.name != LEDGER_FILE
    }


def refusal(capsys, *words):
    assert main(list(map(str, words))) == 1
    return capsys.readouterr().err


def description(launches=1, buffer="{dtype: int32, shape: 32}"):
    pytest.importorskip("cuda.bindings.nvrtc")
    Path("k.cu").write_text("__global__ void k(int* x) { x[threadIdx.x] += 1; }")
    Path("k.yaml").write_text(LAUNCH % buffer + ONE_LAUNCH * launches)
    return "k.yaml"


@pytest.mark.parametrize(
    ("command", "name"),
    [
        (["simulate", "absent"], "result.json"),
        (["simulate", "absent"], "report.html"),
        (["memory", "absent"], "result.json"),
        (["counters", "absent"], "result.json"),
        (["timeline", "absent"], "perfetto.json.gz"),
        (["search", "absent"], "gpu.yaml"),
        (["search", "absent"], "gpgpusim.config"),
        (["calibrate", "absent"], "gpu.yaml"),
        (["calibrate", "absent"], "checkpoint.json"),
        (["calibrate", "absent"], "fit.svg"),
        ([*SWEEP, "absent"], "pareto.csv"),
        ([*SWEEP, "absent"], "checkpoint.json"),
        ([*SWEEP, "absent", "parts=2", "part=0"], "part.json"),
        (["merge", RELEASED / "part0", RELEASED / "part1"], "sweep.csv"),
        (["trace", "absent"], "kernelslist.g"),
        (["measure", "absent"], "measurements.csv"),
        ([*COMPARE, "-m"], "multirun.yaml"),
    ],
)
@pytest.mark.parametrize("is_link", [False, True])
def test_a_users_file_is_refused_before_any_work(command, name, is_link, capsys):
    Path("mine" if is_link else name).write_text("mine")
    if is_link:
        Path(name).symlink_to("mine")
    before = sorted(Path().iterdir())
    message = refusal(capsys, command[0], "out=.", *command[1:])
    assert f"{name} is in the way of this run, and diffperf did not write it" in message
    assert (sorted(Path().iterdir()), Path(name).read_text()) == (before, "mine")


def test_a_file_that_was_edited_is_neither_replaced_nor_deleted(capsys):
    assert main([*SWEEP, "out=o"]) == 0
    with Path("o/pareto.csv").open("a") as file:
        file.write("my note")
    assert "pareto.csv is in the way of this run, and it has changed" in refusal(
        capsys, *SWEEP, "out=o"
    )
    Path("o/report.html").write_text("mine")
    assert main([*COMPARE, "out=o"]) == 0
    assert files_in("o").keys() == {"result.json", "pareto.csv", "report.html"}


def test_an_input_that_diffperf_wrote_is_neither_replaced_nor_deleted(capsys):
    shutil.copytree(RELEASED / "search", "o")
    Path("link.yaml").symlink_to("o/gpu.yaml")
    for gpu in ("o/gpu.yaml", "link.yaml", "o"):
        message = refusal(capsys, "search", f"gpu_file={gpu}", "out=o/../o")
        assert "is an input of this run" in message
    assert files_in("o") == files_in(RELEASED / "search")
    assert main(["memory", "gpu_file=link.yaml", "out=o", "report=false"]) == 0
    assert files_in("o").keys() == {"result.json", "gpu.yaml"}


@pytest.mark.parametrize(
    "verb", ["simulate", "sweep", "search", "calibrate", "compare", "memory", "timeline", "part0"]
)
def test_the_last_releases_files_give_way_and_a_users_stay(verb):
    shutil.copytree(RELEASED / verb, "o")
    if verb == "calibrate":
        diffperf.load_report("o").save_html()
        Path("o", LEDGER_FILE).unlink()
    Path("o/notes.txt").write_text("mine")
    Path(f"o/.{'a' * 32}.sweep.csv").write_text("of a killed run")
    assert main([*COMPARE, "out=o"]) == 0
    assert files_in("o").keys() == {"result.json", "notes.txt"}


def test_a_gpu_of_the_last_release_that_was_edited_or_copied_is_the_users(capsys):
    shutil.copytree(RELEASED / "calibrate", "o")
    shutil.copy("o/gpu.yaml", ".")
    Path("o/gpu.yaml").write_text(Path("gpu.yaml").read_text().replace("count: 46", "count: 4"))
    for out in ("o", "."):
        assert "gpu.yaml is in the way" in refusal(capsys, "search", f"out={out}")


def test_a_failed_run_leaves_the_earlier_one_whole(capsys):
    assert main([*SWEEP, "out=o"]) == 0
    before = files_in("o")
    refusal(capsys, "simulate", "absent", "out=o")
    assert files_in("o") == before


def test_a_run_that_is_killed_while_it_replaces_files_can_be_repeated():
    script = """
import os, pathlib, sys
from diffperf.support.files import write_text
from diffperf.support.outputs import Kind, writing
real, left = pathlib.Path.replace, [int(sys.argv[1])]
def fatal(*paths):
    left[0] -= 1
    left[0] == -1 and os._exit(9)
    real(*paths)
    left[0] -= 1
    left[0] == -1 and os._exit(9)
pathlib.Path.replace = fatal
with writing("o", Kind.RESULT, "ab"):
    for name in "ab":
        write_text(pathlib.Path("o", name), "killed")
"""
    for step in range(8):
        with writing("o", Kind.RESULT, "ab"):
            for name in "ab":
                write_text(Path("o", name), "whole")
        assert files_in("o") == {"a": b"whole", "b": b"whole"}
        assert subprocess.run([sys.executable, "-c", script, str(step)]).returncode == 9
        assert not {b"whole", b"killed"} <= {*map(files_in("o").get, "ab")}


@pytest.mark.skipif(sys.platform == "win32", reason="needs flock")
def test_a_second_run_in_a_folder_is_refused():
    with writing("o", Kind.RESULT):
        command = "import sys, diffperf.cli.main as m; sys.exit(m.main())"
        done = subprocess.run([sys.executable, "-c", command, *COMPARE, "out=o"], stderr=-1)
    assert b"another run is writing o" in done.stderr


def test_a_ledger_names_nothing_outside_its_folder():
    assert main([*COMPARE, "out=o"]) == 0
    Path("mine").write_text("mine")
    with Path("o", LEDGER_FILE).open("a") as file:
        for name in ("../mine", str(Path("mine").absolute())):
            file.write(json.dumps({"name": name, "kind": "result", "mark": "growing"}) + "\n")
        file.write('{"name": "cut sh')
    assert main([*COMPARE, "out=o"]) == 0
    assert Path("mine").exists()


def test_fewer_parts_leave_no_surplus_one_and_merge_keeps_what_it_reads():
    for parts in (3, 2):
        assert main([*SWEEP, f"parts={parts}", f"part=range({parts})", "out=o", "-m"]) == 0
    assert {each.name for each in Path("o").glob("[!.]*")} == {"0", "1", "multirun.yaml"}
    before = files_in("o/1")
    assert main(["merge", "o", "out=o", "report=false"]) == 0
    assert files_in("o/1") == before
    assert main([*SWEEP, "out=o"]) == 0
    assert files_in("o").keys() == {"sweep.csv", "pareto.csv", "result.json"}


def test_a_multirun_without_ledgers_is_repeated():
    assert main([*COMPARE[:3], "figures=null,null,null", "report=false", "out=o", "-m"]) == 0
    for ledger in Path("o").rglob(LEDGER_FILE):
        ledger.unlink()
    assert main([*COMPARE, "out=o", "-m"]) == 0
    assert files_in("o").keys() == {"multirun.yaml", "0/result.json", "0/overrides.txt"}
    for ledger in Path("o").rglob(LEDGER_FILE):
        ledger.unlink()
    assert main([*COMPARE, "out=o"]) == 0
    assert files_in("o").keys() == {"result.json"}


@pytest.mark.parametrize("has_ledger", [True, False])
def test_a_shorter_trace_leaves_no_kernel_buffer_or_result_of_the_earlier(has_ledger):
    assert main(["trace", description(3), "save_buffers=true", "out=o"]) == 0
    traced = files_in("o").keys()
    assert main(["memory", "o", "out=o", "report=false"]) == 0
    assert files_in("o").keys() == {*traced, "result.json"}
    if not has_ledger:
        Path("o", LEDGER_FILE).unlink()
    diffperf.trace_cuda(description(1), "o")
    assert files_in("o").keys() == {"kernelslist.g", "kernel-1.traceg.xz", "kernel-sources.json"}


def test_a_trace_in_a_jobs_folder_outlives_the_jobs_result():
    assert main(["trace", description(), "out=o", "-m"]) == 0
    for more in (["-m"], []):
        assert main(["memory", "o/0", "report=false", "out=o", *more]) == 0
    assert files_in("o").keys() >= {"result.json", "0/kernelslist.g", "0/kernel-1.traceg.xz"}
    assert not Path("o/0/result.json").exists()


def test_a_trace_keeps_the_buffer_that_it_starts_from(capsys):
    assert main(["trace", description(), "save_buffers=true", "out=o"]) == 0
    before, again = files_in("o"), description(2, "{file: o/buffers/x.npy}")
    assert "x.npy is an input" in refusal(capsys, "trace", again, "save_buffers=true", "out=o")
    assert files_in("o") == before
    with pytest.raises(diffperf.InputError, match=r"x\.npy is an input"):
        diffperf.trace_cuda(again, "o").save_buffers()
    assert files_in("o")["buffers/x.npy"] == before["buffers/x.npy"]


@pytest.mark.parametrize("name", ["kernel-1.traceg.xz", "kernelslist_ctx_0x1.g"])
def test_a_trace_is_not_mixed_with_a_tracers(name):
    Path(name).write_text("mine")
    with pytest.raises(diffperf.InputError, match=f"{name} is in the way"):
        diffperf.trace_cuda(description(), ".")


def test_python_saves_by_the_same_rules(example_result):
    Path("result.json").write_text('{"format_version": 1, "name": "mine"}')
    with pytest.raises(diffperf.InputError, match="in the way"):
        example_result.save(".")
    shutil.copytree(RELEASED / "search", "o")
    diffperf.load_gpu("o/gpu.yaml")
    example_result.save("o")
    assert files_in("o").keys() == {"result.json", "gpu.yaml"}
    with pytest.raises(diffperf.InputError, match="is an input"):
        diffperf.compare("o", example_result).save("o")
    Path("o/report.html").write_text("mine")
    with pytest.raises(diffperf.InputError, match="in the way"):
        diffperf.load_report("o").save_html()
    with pytest.raises(diffperf.InputError, match="not a checkpoint"):
        diffperf.calibrate(RELEASED / "measurements.csv", checkpoint="o/report.html")
    assert Path("o/report.html").read_text() == "mine"


@pytest.mark.parametrize("option", ["gpu_file=big.yaml", "gpu_file=big.config", "designs=big.csv"])
def test_a_file_past_its_limit_is_not_read(option, capsys):
    with Path(option.partition("=")[2]).open("wb") as file:
        file.truncate(1 << 28)
    more = SWEEP[1:] if option.startswith("gpu") else []
    assert "MiB, too large" in refusal(capsys, "sweep", option, *more)


def other_files():
    """Each with the verbs that take it, and the words that another must say."""
    Path("p.json.gz").write_bytes(gzip.compress(b'{"schemaVersion": 1, "traceEvents": []}'))
    database = sqlite3.connect("p.sqlite")
    database.execute("create table t (x)")
    database.close()
    Path("ncu.csv").write_text('"ID","Process ID","Kernel Name","Metric Name","Metric Value"\n')
    Path("designs.csv").write_text("design;sm.count\nhalf;23\n")
    traces = "simulate sweep search memory"
    return [
        ("p.json.gz", "timeline", "diffperf timeline"),
        ("p.sqlite", "timeline", "diffperf timeline"),
        ("ncu.csv", "counters calibrate", "diffperf counters"),
        ("designs.csv", "", "diffperf sweep designs="),
        (RELEASED / "measurements.csv", "calibrate", "diffperf calibrate"),
        (RELEASED / "trace", traces, "diffperf simulate"),
        (RELEASED / "trace/kernelslist.g", traces, "diffperf simulate"),
        (RELEASED / "trace/kernel-1.traceg.xz", traces, "diffperf simulate"),
        (RELEASED / "tile.yaml", "variants trace measure", "diffperf trace"),
        (RELEASED / "tile.cu", "run remedy variants trace measure", "diffperf trace"),
        (RELEASED / "simulate", "compare", "diffperf compare"),
        (RELEASED / "simulate/result.json", "compare", "diffperf compare"),
        (RELEASED / "part0", "merge", "diffperf merge"),
        (RELEASED / "search/gpu.yaml", "", "gpu_file="),
        (RELEASED / "search/gpgpusim.config", "", "gpu_file="),
    ]


@pytest.mark.parametrize("verb", VERBS)
def test_another_verbs_file_gets_that_verbs_name(verb, capsys):
    for path, takers, words in other_files():
        if verb not in takers.split():
            more = {"compare": [path], "sweep": SWEEP[1:]}.get(verb, [])
            assert words in refusal(capsys, verb, path, *more), path
    assert not Path("out").exists()


def test_an_options_file_is_told_too_and_a_verbs_own_keeps_its_message(capsys, monkeypatch):
    assert "diffperf trace" in refusal(capsys, "memory", f"gpu_file={RELEASED / 'tile.yaml'}")
    measurements = RELEASED / "measurements.csv"
    assert "diffperf calibrate" in refusal(capsys, "sweep", f"designs={measurements}")

    def run(job):
        raise diffperf.InputError("its own")

    for path, takers, _ in other_files():
        for verb in takers.split():
            monkeypatch.setitem(VERBS, verb, dataclasses.replace(VERBS[verb], run=run))
            assert "its own" in refusal(capsys, verb, path)

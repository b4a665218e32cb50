"""`remedy`: waste goes, and what a program needs stays, on paths that were not observed too."""

import json
import os
import subprocess
from pathlib import Path

import pytest

import diffperf
from diffperf.cli.main import main
from diffperf.diagnose.remedy.outputs import Printed, difference

PROGRAMS = Path(__file__).with_name("programs")


@pytest.fixture(scope="module")
def remedied(built, tmp_path_factory):
    results = {}

    def remedy(*arguments, plan=None, flags=()):
        if (key := (arguments, plan, flags)) not in results:
            out = tmp_path_factory.mktemp("remedy")
            program = built("remedies", *flags)
            results[key] = diffperf.remedy(program, out, arguments=arguments, plan=plan)
        return results[key]

    return remedy


def plan_of(result):
    return result.script.with_name("plan.txt")


def applied(result):
    return {(fix.action, fix.call): fix.applied for fix in result.fixes}


def line_of(text):
    lines = (PROGRAMS / "remedies.cu").read_text().splitlines()
    return f"remedies.cu:{next(n for n, line in enumerate(lines, 1) if text in line)}"


def test_all_three_kinds_of_waste_go(tmp_path, capsys):
    assert main(["remedy", str(PROGRAMS / "wasteful.cu"), f"out={tmp_path}"]) == 0
    result = json.loads((tmp_path / "result.json").read_text())
    counts = {fix["kind"]: (fix["applied"], fix["calls"]) for fix in result["fixes"]}
    assert counts["allocation_churn"] == counts["needless_sync"] == (40, 40)
    assert counts["duplicate_transfer"] == (38, 40)  # not the first, nor the one that changed
    assert result["outputs_equal"]
    assert result["after_us"] < 0.7 * result["before_us"]
    top = result["findings"][0]
    assert (top["kind"], top["place"], top["certain"]) == (
        "allocation_churn",
        "wasteful.cu:27",
        True,
    )
    assert "No real GPU ran it" in " ".join(capsys.readouterr().out.split())
    assert "wasteful.cu:25" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("variant", [0, 1])
def test_the_wait_for_a_flag_stays_and_dropping_it_is_caught(variant, remedied, built, tmp_path):
    result = remedied("flag", variant)
    assert (result.outputs_equal, result.fixes) == (True, ())
    # Every plan is for the same executable, so the head of this one serves.
    listing = subprocess.check_output(["objdump", "-d", built("remedies")], text=True).splitlines()
    calls = [n for n, x in enumerate(listing) if "call" in x and "<cudaDeviceSynchronize" in x]
    sites = [listing[n + 1].partition(":")[0].strip() for n in calls]
    for action, is_equal in (("defer", True), ("drop", False)):
        lines = "".join(f"{action} cudaDeviceSynchronize {site}\n" for site in sites)
        (plan := tmp_path / f"{action}.txt").write_text(plan_of(result).read_text() + lines)
        edited = remedied("flag", variant, plan=plan)
        assert (edited.outputs_equal, bool(edited.script)) == (is_equal, is_equal)
    assert "'1 turns' in line 1, which was '20 turns'" in edited.difference
    options = [f"plan={plan}", f"out={tmp_path / 'out'}", "--", "flag", str(variant)]
    assert main(["remedy", str(built("remedies")), *options]) == 1
    assert not (tmp_path / "out" / "start.sh").exists()


@pytest.mark.parametrize(("variant", "skipped"), [(0, 19), (1, 18), (2, 19), (3, 0)])
def test_an_upload_that_changes_or_is_overwritten_stays_right(variant, skipped, remedied):
    result = remedied("upload", variant, plan=plan_of(remedied("upload")))
    assert result.outputs_equal
    assert applied(result) == {("skip", "cudaMemcpy"): skipped}


@pytest.mark.parametrize(
    ("variant", "deferred"), [(0, 20), (1, 0), (2, 0), (3, 0), (4, 20), (5, 20)]
)
def test_other_arguments_take_paths_that_need_the_wait(variant, deferred, remedied):
    result = remedied("paths", variant, plan=plan_of(remedied("paths")))
    assert result.outputs_equal
    assert applied(result) == {("defer", "cudaDeviceSynchronize"): deferred}


@pytest.mark.parametrize("variant", [0, 1])
def test_a_result_that_goes_to_a_system_call_counts_as_used(variant, remedied):
    result = remedied("written", variant)
    assert result.outputs_equal
    assert [fix.call for fix in result.fixes] == ["cudaDeviceSynchronize"]
    assert all(each.certain for each in result.findings)
    assert any("disturbed" in note for note in result.notes) == bool(variant)


def test_a_second_thread_gets_the_waits_and_ends_the_fixes(remedied):
    result = remedied("threads")
    assert result.outputs_equal
    assert applied(result)["defer", "cudaDeviceSynchronize"] == 12
    assert any("second thread" in note for note in result.notes)


def test_waits_that_the_host_does_not_need_yet_are_advice(remedied):
    result = remedied("late")
    found = {each.kind: each for each in result.findings if not each.certain}
    assert result.fixes == ()
    assert found["implicit_sync"].place == line_of("cudaMemcpy(unread")
    assert found["misplaced_sync"].events == 20
    assert found["misplaced_sync"].saved_us > 0


def test_a_clock_is_read_only_after_the_wait_and_timings_do_not_count(remedied):
    result = remedied("timed")
    assert result.outputs_equal
    assert applied(result) == {("defer", "cudaDeviceSynchronize"): 20}
    assert "2 lines that it prints, 1 have" in result.notes[0]


def test_a_library_with_gpu_code_ends_the_fixes(remedied, built, tmp_path, monkeypatch):
    plan = plan_of(remedied("upload"))
    code = '__attribute__((section(".nv_fatbin"))) char code[] = "code";'
    command = ["g++", "-shared", "-fPIC", "-x", "c++", "-", "-o", tmp_path / "libk.so"]
    subprocess.run(command, input=code, text=True, check=True)
    monkeypatch.setenv("LD_PRELOAD", str(tmp_path / "libk.so"))
    result = diffperf.remedy(built("remedies"), tmp_path / "out", arguments=["upload"], plan=plan)
    assert (result.outputs_equal, applied(result)) == (True, {("skip", "cudaMemcpy"): 0})


def test_the_pool_gives_way_to_any_allocation(remedied):
    result = remedied("crowded", 1, plan=plan_of(remedied("crowded")))
    assert result.outputs_equal
    assert applied(result)["pool", "cudaFree"] == 20


def test_a_failed_kernel_is_not_lost_with_its_wait(remedied):
    with pytest.warns(diffperf.ModelWarning, match="assertion failed"):
        result = remedied("failing", 1, plan=plan_of(remedied("failing")))
    assert "its status is 1" in result.difference


def test_a_host_that_spins_gets_its_result(remedied):
    assert remedied("spin").outputs_equal


def test_a_static_runtime_is_replaced(remedied):
    result = remedied("upload", flags=("-cudart=static",))
    assert (result.outputs_equal, applied(result)) == (True, {("skip", "cudaMemcpy"): 19})
    with pytest.raises(diffperf.InputError, match="line 4: the plan is for another executable"):
        remedied("upload", plan=plan_of(result))


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda text: "\ufeff" + text.upper().replace("\n", "\r\n\r\n").replace(" ", "\t"), None),
        (lambda text: text + "erase cudaFree 0x10\n", "line 7: an action is"),
        (lambda text: text + "pool cudaMemcpy 0x10\n", "line 7: that action is not for that call"),
        (lambda text: text + "pool cudaFree\n", "line 7: write an action, a call and its site"),
        (lambda text: text.replace("version 1", "version 2"), "Upgrade"),
        (lambda _: "", "cut short"),
    ],
)
def test_a_plan_as_people_edit_it(edit, message, remedied, tmp_path):
    (plan := tmp_path / "plan.txt").write_text(edit(plan_of(remedied("upload")).read_text()))
    if message is None:
        assert remedied("upload", plan=plan).fixes == remedied("upload").fixes
    else:
        with pytest.raises(diffperf.InputError, match=message):
            remedied("upload", plan=plan)


def test_a_program_that_fails_by_itself_is_refused(remedied):
    with pytest.raises(diffperf.InputError, match="status 1 before any fix"):
        remedied("fails")


def test_the_script_and_real_runs_use_whichever_runtime_is_installed(
    remedied, built, tmp_path, monkeypatch
):
    (versions := tmp_path / "versions").write_text("libcudart.so.13 { global: *; };")
    source, library = PROGRAMS / "fake_runtime.cpp", tmp_path / "libcudart.so.13"
    flags = "-shared", "-fPIC", f"-Wl,--version-script={versions},-soname=libcudart.so.13"
    subprocess.run(["g++", *flags, source, "-o", library], check=True)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    monkeypatch.setenv("UPLOADS", str(count := tmp_path / "uploads"))
    for command, uploads in ((built("remedies"), "21"), (remedied("upload").script, "2")):
        assert subprocess.check_output([command, "upload"], env=os.environ) == b"total 0\n"
        assert count.read_text() == uploads
    plan = plan_of(remedied("upload"))
    result = diffperf.remedy(
        built("remedies"), tmp_path / "out", arguments=["upload"], plan=plan, real=True
    )
    assert (result.is_measured, result.outputs_equal, result.fixes[0].applied) == (True, True, 19)


@pytest.mark.parametrize(
    ("plain", "other", "is_equal"),
    [
        (["took 1.5ms: 42", "took 11ms: 42"], "took 0.9ms: 42", True),
        (["took 1.5ms: 42", "took 11ms: 42"], "took 1.5ms: 43", False),
        (["1 min 2 s, sum 7", "9 s, sum 7"], "8 s, sum 7", True),
        (["1 min 2 s, sum 7", "9 s, sum 7"], "8 s, sum 8", False),
        (["tick\nsum 7", "tick\ntick\nsum 7"], "tick\ntick\ntick\nsum 7", True),
        (["tick\nsum 7", "tick\ntick\nsum 7"], "tick\nsum 8", False),
        (["a\nb", "a\nb"], "a", False),
        (["1024,0.53,4096", "1024,3.87,4096"], "1024,0.40,4096", True),
        (["1024,0.53,4096", "1024,3.87,4096"], "1024,0.40,17", False),
        (["tick\nsum 7 in 1 ms", "tick\ntick\nsum 7 in 9 ms"], "sum 7 in 2 ms", True),
        (["tick\nsum 7 in 1 ms", "tick\ntick\nsum 7 in 9 ms"], "sum 8 in 2 ms", False),
        (["tick\nend", "tick\ntick\nend"], "tick\nMISMATCH\nend", False),
        (["#  #", "#  #"], "##  ", False),
    ],
)
def test_only_what_varies_by_itself_is_forgiven(plain, other, is_equal):
    runs = [Printed(0, each.encode(), b"") for each in plain]
    assert (difference(runs, Printed(0, other.encode(), b"")) is None) == is_equal
    assert "status" in difference(runs, runs[0]._replace(status=1))

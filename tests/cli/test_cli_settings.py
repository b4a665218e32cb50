"""What a command line turns into, seen by a verb that records its job."""

import dataclasses
import subprocess
import sys
import warnings
from pathlib import Path

import pytest

from diffperf.cli.main import VERBS, main
from diffperf.cli.verbs import sweep
from diffperf.gpu import load_gpu, save_gpu
from diffperf.gpu.profiling import under_profiler
from diffperf.results.gpu_label import GpuLabel
from diffperf.support.errors import InputError, ModelWarning
from diffperf.support.resources import presets

AWKWARD = [
    "a=b",
    "a,b c",
    "${x}",
    "\\${x}\\",
    "é漢 'q' \"(1)\"",
    "[x]:{y}#",
    "-x",
    "null",
    "007",
    "???",
]


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", sys.argv)
    monkeypatch.setenv("HYDRA_FULL_ERROR", "0")


@pytest.fixture
def use_verb(monkeypatch):
    def use(run):
        monkeypatch.setitem(VERBS, "sweep", dataclasses.replace(sweep.VERB, run=run))

    return use


@pytest.fixture
def jobs(use_verb):
    def run(*words):
        seen = []
        use_verb(seen.append)
        assert main(["sweep", *words]) == 0
        return seen

    return run


@pytest.mark.parametrize("words", [[], ["--help"], *([verb, "--help"] for verb in VERBS)])
def test_help_needs_neither_jax_nor_hydra(words):
    code = (
        f"import sys, diffperf.cli.main as m; m.main({words}); print(*sys.modules, file=sys.stderr)"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert done.stdout.startswith("usage: diffperf")
    assert not {"jax", "hydra"} & set(done.stderr.split())


def test_defaults_and_no_stray_files(jobs):
    (job,) = jobs()
    assert (job.paths, job.out, job.gpu()) == ([], Path("out/sweep"), load_gpu())
    assert job.settings.keys() <= sweep.VERB.keys
    assert len(jobs("--run")) == 1
    assert not list(Path().iterdir())


@pytest.mark.parametrize("name", AWKWARD)
def test_paths_may_hold_any_character(name, jobs):
    save_gpu(load_gpu("accelsim_v100"), Path(name, "gpgpusim.config"))
    (job,) = jobs(name, f"out={name}", f"gpu_file={name}", f"designs={name}")
    assert job.paths == [job.out] == [Path(job.settings["designs"])] == [Path(name)]
    assert job.gpu() == load_gpu("accelsim_v100")


def test_fields_apply_on_top_of_a_preset(jobs):
    address_map = load_gpu("v100").dram.address_map
    changes = {"sm.count": 7, "shared.carveouts_kib": [0, 164], "dram.address_map": address_map}
    (job,) = jobs("gpu=a100", *(f"gpu.{key}={value}" for key, value in changes.items()))
    assert job.gpu() == load_gpu("a100", changes)


def test_profiled_gives_the_base_clock_and_cold_caches_unless_a_field_is_typed(jobs):
    usual = load_gpu("a100")
    (job,) = jobs("gpu=a100", "profiled=true")
    gpu, ratio = job.gpu(), 1095 / 1410
    assert gpu == load_gpu("a100", profiled=True) == under_profiler(gpu)
    assert (gpu.clock.core_mhz, gpu.l2.empty_at_launch) == (1095, True)
    assert gpu.clock.dram_mhz == usual.clock.dram_mhz
    assert gpu.clock.l2_mhz == pytest.approx(ratio * usual.clock.l2_mhz, abs=0.1)
    assert gpu.dram.latency_cycles == pytest.approx(ratio * usual.dram.latency_cycles, abs=0.1)
    assert gpu.launch.kernel_cycles == usual.launch.profiled_cycles

    typed = ("gpu.clock.core_mhz=705", "gpu.l2.empty_at_launch=false")
    gpu = jobs("gpu=a100", "profiled=true", *typed)[-1].gpu()
    assert (gpu.clock.core_mhz, gpu.l2.empty_at_launch) == (705, False)
    assert gpu.clock.l2_mhz == pytest.approx(usual.clock.l2_mhz / 2, abs=0.1)


def test_only_typed_fields_override_a_file_even_if_they_equal_the_default(jobs):
    save_gpu(load_gpu("v100"), "mine.yaml")
    (job,) = jobs("gpu.sm.count=46", "gpu_file=mine.yaml")
    assert job.gpu() == load_gpu("v100", {"sm.count": 46})


def test_cfg_job_prints_the_settings_and_runs_nothing(jobs, capsys):
    assert jobs("trace", "gpu=a100", "gpu.sm.warps=16", "--cfg", "job") == []
    printed = capsys.readouterr().out
    assert "count: 108" in printed
    assert "warps: 16" in printed


def test_multirun_gives_each_job_a_folder(jobs):
    save_gpu(load_gpu("v100"), "a.yaml")
    save_gpu(load_gpu("a100"), "b.yaml")
    seen = jobs("trace", "gpu_file=a.yaml,b.yaml", "gpu.sm.count=1,2", "out=o,${x}", "--multirun")
    assert [job.out for job in seen] == [Path(f"o,${{x}}/{n}") for n in range(4)]
    expected = [load_gpu(name, {"sm.count": n}) for name in ("v100", "a100") for n in (1, 2)]
    assert [job.gpu() for job in seen] == expected
    assert "gpu.sm.count=2" in (seen[1].out / "overrides.txt").read_text()
    assert {path.name for path in Path().iterdir()} == {"a.yaml", "b.yaml", "o,${x}"}


def test_multirun_reports_every_failure(use_verb, capsys):
    use_verb(lambda job: job.gpu())
    assert main(["sweep", "gpu.sm.count=0,1,999", "-m"]) == 1
    errors = capsys.readouterr().err
    assert "sm.count is 0" in errors
    assert "sm.count is 999" in errors
    assert "Traceback" not in errors


def test_grids_come_from_config_folders_too(jobs):
    Path("mine/grid").mkdir(parents=True)
    Path("mine/grid/few.yaml").write_text("sm:\n  count: [1, 2]\n")
    (job,) = jobs("grid=few", "grid.l1.mshrs=[8]", "--config-dir", "mine")
    assert job.fields("grid") == {"sm.count": [1, 2], "l1.mshrs": [8]}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("simulat", "not a verb"),
        ("simulate a b advice=sim", "a suite gets no advice"),
        ("simulate gpu=rtx9090", "a100, h100"),
        ("simulate gpu_file=none.yaml", "none.yaml"),
        ("simulate gpu=a100 gpu_file=file", "not both"),
        ("simulate gpu.sm.cuont=3", "Did you mean sm.count"),
        ("simulate gpu.sm.count=0", "sm.count is 0"),
        ("simulate gpu.sm.count=1,2", "--multirun"),
        ("simulate gpu.sm.count=[", "gpu.sm.count=["),
        ("simulate sm.count=3", "Did you mean gpu.sm.count"),
        ("simulate reprot=false", "Did you mean report"),
        ("simulate +designs=x", "designs=x is neither"),
        ("simulate profiled=ncu", "profiled must be true or false"),
        ("simulate report=maybe", "true or false"),
        ("simulate advice=oracle", "scaler, sim or none"),
        ("simulate advice=sim report=false", "report=false skips advice"),
        ("simulate out=", "needs a value"),
        ("simulate out=file/sub", "out=file/sub cannot be written"),
        ("simulate figures=gif", "svg or pdf, not gif"),
        ("simulate figures=pdf report=false", "which report=false skips"),
        ("trace figures=pdf", "neither an option of trace"),
        ("compare file", "two or more result folders"),
        ("compare none file", "none does not exist"),
        ("counters", "one file"),
        ("counters file", "file is empty"),
        ("counters file gpu=a100", "neither an option of counters"),
        ("memory a b", "one trace"),
        ("memory promote_reuse=nan", "promote_reuse must be a number above 1"),
        ("memory promote_reuse=often", "promote_reuse must be a number above 1"),
        ("sweep", "It got none"),
        ("sweep model=oracle grid=scaling", "model=oracle is not available"),
        ("sweep grid=scaling random=latency", "It got grid and random"),
        ("sweep grid=scaling seed=1", "seed= applies only"),
        ("sweep grid=scaling gpu.sm.count=3", "grid.sm.count varies"),
        ("sweep random=latency samples=2.5", "whole number"),
        ("sweep designs=none.csv", "none.csv does not exist"),
        ("sweep random=latency sampler=halton", "uniform or sobol"),
        ("sweep random=latency seed=-1", "seed must be a whole number"),
        ("sweep grid=scaling recheck=2", "only to model=scaler"),
        ("sweep grid=scaling model=scaler recheck=-1", "recheck must be"),
        ("sweep grid=scaling model=scaler recheck_from=all", "front or fastest"),
        ("sweep grid=scaling weights=[1,2]", "each trace (1)"),
        ("sweep grid=scaling weights=[1e308]", "weights must be from 1e-15 to 1e+15"),
        ("sweep random=latency samples=200000", "Use model=scaler"),
        ("sweep grid.l1.capacity_kib=[8,16]", "such as design l1.capacity_kib=8: l1.capacity"),
        ("sweep grid=scaling area=none.py", "none.py is not a file"),
        ("sweep grid=scaling area=file", "does not define a function area_mm2"),
        ("search fields=[sm.cuont]", "Did you mean sm.count"),
        ("search fields=sm.count", "needs a list"),
        ("search fields=[]", "no field to vary"),
        ("search fields=[sm.scheduler]", "sm.scheduler is a choice"),
        ("search bounds.sm.cuont=[1,2]", "Did you mean sm.count"),
        ("search bounds.sm.count=[9,3]", "sm.count has an empty range"),
        ("search bounds.sm.count=7", "sm.count needs a range"),
        ("search bounds.l2.slice_kib=[65,71]", "l2.slice_kib has no value from 65 to 71"),
        ("search bounds.sm.registers=[1024,1025]", "holds a block"),
        ("search budget_mm2=1", "nothing fits budget_mm2=1"),
        ("search budget_mm2=nan", "budget_mm2 must be a positive number"),
        ("search weights=[0]", "weights must list a positive number"),
        ("search rounds=0", "rounds must be"),
    ],
)
def test_a_bad_command_gets_one_message_and_writes_nothing(line, message, capsys):
    Path("file").touch()
    assert main(line.split()) == 1
    errors = capsys.readouterr().err
    assert errors.startswith("error: ")
    assert message in errors
    assert list(Path().iterdir()) == [Path("file")]


@pytest.mark.parametrize("words", [["sweep", "grid=scaling"], ["search"]])
def test_an_area_model_must_give_one_area_for_a_design(words, capsys):
    Path("parts.py").write_text("def area_mm2(gpu):\n    return [1, 2, 3]\n")
    assert main([*words, "area=parts.py"]) == 1
    assert "one area for a design, not [1, 2, 3]" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("error", "line"),
    [(InputError("bad"), "error: bad"), (OSError(28, "Full", "x.json"), "error: x.json: Full")],
)
def test_warnings_and_errors_are_plain_lines(error, line, use_verb, capsys):
    def run(job):
        warnings.warn("approximate", ModelWarning, stacklevel=1)
        raise error

    use_verb(run)
    assert main(["sweep"]) == 1
    assert capsys.readouterr().err.splitlines() == ["warning: approximate", line]


def test_messages_keep_control_characters_from_the_terminal(use_verb, capsys):
    def run(job):
        warnings.warn("kernel a\x1b[2Jb", ModelWarning, stacklevel=1)
        raise InputError("kernel é\x07\r:\n  too large")

    use_verb(run)
    assert main(["sweep"]) == 1
    assert capsys.readouterr().err == "warning: kernel a?[2Jb\nerror: kernel é??:\n  too large\n"


@pytest.mark.parametrize("name", presets())
def test_hydra_composes_the_preset_that_python_loads(name, jobs):
    (job,) = jobs(f"gpu={name}", "gpu.sm.count=3")
    assert job.gpu() == load_gpu(name, {"sm.count": 3})
    label = GpuLabel.of(job.gpu(), [])
    assert (label.name, label.changed) == (name, ("sm.count",))


@pytest.mark.parametrize(
    ("text", "base"),
    [
        ("format_version: 1\nbase: a100", "accelsim_a100"),
        ("format_version: 1", "accelsim_rtx3070"),
        ("format_version: 2\nbase: a100", "a100"),
        ("defaults: [a100, _self_]", "a100"),
    ],
)
def test_a_gpu_in_a_config_folder_means_what_its_version_did(text, base, jobs):
    Path("mine/gpu").mkdir(parents=True)
    Path("mine/gpu/small.yaml").write_text(f"{text}\nsm:\n  count: 3\n")
    (job,) = jobs("gpu=small", "--config-dir", "mine")
    assert job.gpu() == load_gpu(base, {"sm.count": 3})

"""Building, starting and ending a program, and what is kept of it."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import diffperf
from diffperf import InputError, ModelWarning
from diffperf.cli.main import main
from diffperf.support.errors import ProgramFailed

PROGRAMS = Path(__file__).with_name("programs")
EXAMPLE = Path(__file__).parents[2] / "docs" / "examples" / "product.cu"


def stored(folder):
    return json.loads((folder / "result.json").read_text())


def test_the_example_checks_itself_and_its_folder_is_a_trace(tmp_path, capfd):
    assert main(["run", str(EXAMPLE), f"out={tmp_path}", "--", "128"]) == 0
    printed, result = capfd.readouterr().out, stored(tmp_path)
    assert f"128 x 128: {result['time_us']:.1f} us" in printed
    assert "correct" in printed
    assert result["program"] == {"arguments": ["128"], "status": 0, "quick": False}
    assert result["timeline"]["memcpy_bytes"] == 3 * 4 * 128**2
    assert "copies 192 KiB" in (page := (tmp_path / "report.html").read_text())
    assert "diffperf run</title>" in page
    assert diffperf.simulate(tmp_path).cycles == result["cycles"]


def test_the_trace_of_a_kernel_without_accesses_opens(tmp_path):
    (tmp_path / "a.cu").write_text("__global__ void k() {}\nint main() { k<<<2, 32>>>(); }")
    done = diffperf.run(tmp_path / "a.cu", tmp_path / "out")
    assert diffperf.simulate(tmp_path / "out").cycles == done.result.cycles


def test_thrust_and_cub_run_from_several_sources(tmp_path, capfd):
    sources = PROGRAMS / "sums.cu", PROGRAMS / "sums_main.c"
    assert diffperf.run(sources, tmp_path, nvcc="-DFIRST=1").status == 0
    assert capfd.readouterr().out == f"1725000 {100 * 101 * 102 // 6}\n"


@pytest.mark.parametrize("flags", [["-cudart=static"], ["-rdc=true"], ["-arch=compute_75"]])
def test_other_builds_run(built, tmp_path, capfd, flags):
    done = diffperf.run(built("cases", *flags), tmp_path, arguments=["symbols"])
    assert (done.status, len(done.result.kernels), capfd.readouterr().out) == (0, 2, "")


def test_files_of_relocatable_code_share_the_compilers_helpers(tmp_path, capfd):
    (tmp_path / "a.cu").write_text("__device__ double inverse(double x) { return 1.5 / x; }")
    (tmp_path / "b.cu").write_text(
        "#include <cstdio>\n__device__ double inverse(double x);\n"
        '__global__ void k(double x) { printf("%g %g", inverse(x), 2.5 / x); }\n'
        "int main() { k<<<1, 1>>>(1e-308); return cudaDeviceSynchronize(); }"
    )
    diffperf.run([tmp_path / "a.cu", tmp_path / "b.cu"], tmp_path / "out", nvcc="-rdc=true")
    assert capfd.readouterr().out == "1.5e+308 inf"


def test_a_stripped_static_build_is_refused_with_the_flag(built, tmp_path):
    program = tmp_path / "stripped"
    subprocess.run(["strip", "-o", program, built("cases", "-cudart=static")], check=True)
    with pytest.raises(InputError, match="nvcc -cudart shared"):
        diffperf.run(program, tmp_path / "out")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("#include <cublas_v2.h>\n", "uses cuBLAS"),
        ("int main() {\n  return x;\n}\n", r"bad.cu, line 2: .*undefined"),
    ],
)
def test_a_program_that_does_not_build_is_refused(tmp_path, text, message):
    (tmp_path / "bad.cu").write_text(text)
    with pytest.raises(InputError, match=message):
        diffperf.run(tmp_path / "bad.cu", tmp_path / "out")
    assert not (tmp_path / "out" / "result.json").exists()


def test_arguments_and_the_status_pass_through(built, tmp_path, capfd):
    words = ["status", "a b", "gpu=a100", "--help", "$HOME"]
    assert main(["run", str(built("cases")), f"out={tmp_path}", "report=false", "--", *words]) == 7
    assert "[a b][gpu=a100][--help][$HOME]" in capfd.readouterr().out
    assert stored(tmp_path)["program"]["status"] == 7


def test_no_kernel_is_no_success(run_case):
    with pytest.raises(ProgramFailed, match="no kernel of it ran") as caught:
        run_case()
    assert caught.value.status == 1


def test_a_crash_keeps_the_kernels_that_finished(run_case):
    with pytest.warns(ModelWarning, match="was killed"):
        done = run_case("crash")
    assert done.status == 128 + signal.SIGSEGV
    assert len(stored(done.path)["kernels"]) == 1


def test_a_stray_write_stops_the_run(run_case, tmp_path, capfd):
    with pytest.raises(InputError, match=r"STG.* at byte 256 of numbers, which has 256 bytes"):
        run_case("overrun")
    assert capfd.readouterr().out == "so far\n"
    assert len(stored(tmp_path / "out")["kernels"]) == 1


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().split()[2] != "Z"
    except OSError:
        return False


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_hang_that_is_stopped_leaves_no_process(built, tmp_path, sent):
    start = "import signal, sys; from diffperf.cli.main import main;"
    start += " signal.signal(signal.SIGINT, signal.default_int_handler); sys.exit(main())"
    words = ["run", built("cases"), f"out={tmp_path}", "--", "hang"]
    with subprocess.Popen([sys.executable, "-c", start, *words], stdout=subprocess.PIPE) as run:
        assert run.stdout.readline() == b"so far\n"
        pids = list(map(int, run.stdout.readline().split()))
        assert list(map(is_alive, pids)) == [True, True]
        os.kill(run.pid, sent)
        assert run.wait() != 0
    for _ in range(600):
        if not any(map(is_alive, pids)):
            break
        time.sleep(0.05)
    assert not any(map(is_alive, pids))
    if sent != signal.SIGKILL:
        assert len(stored(tmp_path)["kernels"]) == 1


def test_time_that_other_processes_take_is_not_the_programs(tmp_path, capfd):
    (tmp_path / "a.cu").write_text(
        """#include <cstdio>
        #include <sched.h>
        #include <signal.h>
        #include <time.h>
        #include <unistd.h>
        double ms(clockid_t clock) {
          timespec now;
          clock_gettime(clock, &now);
          return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
        }
        __global__ void k() {}
        int main() {
          cpu_set_t one = {};
          CPU_SET(sched_getcpu(), &one);
          sched_setaffinity(0, sizeof one, &one);
          pid_t rival = fork();
          if (!rival) for (alarm(60);;) sched_getcpu();
          k<<<1, 1>>>();
          double first = ms(CLOCK_MONOTONIC), own = ms(CLOCK_THREAD_CPUTIME_ID);
          while (ms(CLOCK_THREAD_CPUTIME_ID) < own + 50) {}
          double worked = ms(CLOCK_MONOTONIC);
          kill(rival, SIGKILL);
          cudaDeviceSynchronize();
          usleep(30000);
          printf("%f %f", worked - first, ms(CLOCK_MONOTONIC) - worked);
        }"""
    )
    diffperf.run(tmp_path / "a.cu", tmp_path / "out")
    worked_ms, slept_ms = map(float, capfd.readouterr().out.split())
    assert worked_ms == pytest.approx(50, abs=10)
    assert slept_ms > 29


@pytest.mark.parametrize("flags", ["", "-DLINKED -lcuda"])
def test_a_program_makes_tensor_maps_and_launches_clusters(tmp_path, flags):
    gpu = diffperf.load_gpu("rtx3070", {"sm.compute_capability": 90})
    with pytest.warns(ModelWarning, match="cudaErrorInvalidClusterSize.*must divide the grid"):
        done = diffperf.run(PROGRAMS / "tensor_maps.cu", tmp_path, gpu, nvcc=flags)
    assert done.status == 0
    assert done.result.traffic.l2_accesses == 12 * 3 + 4 * 32
    assert diffperf.simulate(tmp_path, gpu).cycles == done.result.cycles


def test_a_gpu_with_tensor_memory_is_refused_by_name(tmp_path):
    with pytest.raises(InputError, match="sm_100 is not supported"):
        diffperf.run(EXAMPLE, tmp_path, diffperf.load_gpu("h100", {"sm.compute_capability": 100}))

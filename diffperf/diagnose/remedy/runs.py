"""The runs of one program, on the model or on a real GPU, each with the same input."""

import io
import os
import select
import stat
import subprocess
import sys
import time
import warnings
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from diffperf.capture.interposer.journal import Journal, read_journal
from diffperf.capture.interposer.library import interposer, redirections
from diffperf.capture.runtime.log import Log
from diffperf.capture.runtime.serving import Server
from diffperf.capture.runtime.trial import Trial
from diffperf.capture.timing.device import Timings
from diffperf.capture.toolchain.building import RUNTIME_LIBRARY, real_runtime
from diffperf.capture.toolchain.executable import static_entry_points
from diffperf.diagnose.remedy.outputs import Printed
from diffperf.gpu import Gpu
from diffperf.support.errors import InputError, ModelWarning
from diffperf.support.files import read_bytes
from diffperf.support.processes import await_exit, contained, output_of, preloading

MOST_PRINTED_BYTES = 256 << 20
_COUNT_DEVICES = (
    f"from ctypes import *; exit(CDLL('{RUNTIME_LIBRARY}').cudaGetDeviceCount(byref(c_int())) > 0)"
)
_REFUSED, _REFUSAL = 125, b"diffperf: "  # as in runtime.h


class Modelled(NamedTuple):
    log: Log
    base: int  # at which the executable was loaded
    launches: int
    host_us: float  # the program's own work between its calls


class Run(NamedTuple):
    printed: Printed
    time_us: float
    journal: Journal | None  # if the interposer was there
    modelled: Modelled | None


class Runs:
    """With no `gpu`, they are on this machine's own."""

    def __init__(
        self,
        executable: Path,
        name: str,
        sources: Sequence[Path],
        arguments: Sequence[str],
        gpu: Gpu | None,
        folder: Path,
    ) -> None:
        if gpu is None:
            _check_card()
        self.executable, self.name, self.sources = executable, name, sources
        self.redirections = redirections(static_entry_points(executable, name))
        self.library = interposer(folder)
        self._arguments, self._gpu, self._folder = arguments, gpu, folder
        self._date_ns = int(time.time()) * 10**9
        self._timings, self._input = Timings(), _input_offset()

    def plain(self, pace: float = 1.0) -> Run:
        return self._run({}, pace)

    def observed(self, watches: bool) -> Run:
        return self._interposed({"DIFFPERF_WATCH": "1"} if watches else {})

    def fixed(self, plan: Path) -> Run:
        return self._interposed({"DIFFPERF_PLAN": str(plan)})

    def _interposed(self, environment: Mapping[str, str]) -> Run:
        (path := self._folder / "journal").unlink(missing_ok=True)
        run = self._run({**environment, **self.redirections, "DIFFPERF_JOURNAL": str(path)})
        status, _, errors = run.printed
        if status == _REFUSED and errors.startswith(_REFUSAL):
            raise InputError(errors.removeprefix(_REFUSAL).decode(errors="replace").strip())
        if not path.exists():
            raise InputError(f"{self.name} did not load the preloaded library. Is it setuid?")
        return run._replace(journal=read_journal(path))

    def _run(self, environment: Mapping[str, str], pace: float = 1.0) -> Run:
        paths = [self._folder / name for name in ("stdout", "stderr")]
        with ExitStack() as stack:
            streams: dict[str, Any] = {
                x.name: stack.enter_context(io.FileIO(x, "w")) for x in paths
            }
            if self._input is None:
                streams["stdin"] = subprocess.DEVNULL
            else:
                os.lseek(0, self._input, os.SEEK_SET)
            library = self.library if environment else None
            trial = Trial(streams, self._date_ns, self._timings, pace, library, environment)
            status, time_us, modelled = (
                self._on_model(self._gpu, trial) if self._gpu else self._on_card(trial)
            )
        texts = (read_bytes(each, MOST_PRINTED_BYTES, "what a program prints") for each in paths)
        return Run(Printed(status, *texts), time_us, None, modelled)

    def _on_model(self, gpu: Gpu, trial: Trial) -> tuple[int, float, Modelled | None]:
        server = Server(self.executable, self.name, self.sources, gpu, self._folder, trial=trial)
        status = server.serve(self._arguments)
        if not server.cuda or not server.cuda.schedule.log.calls:
            return status, 0.0, None
        schedule, log = server.cuda.schedule, server.log()
        calls = np.array(log.calls).reshape(-1, len(Log.CALL))
        last_ns = calls[-1, 1]
        host_ns = last_ns - calls[0, 0] - (calls[:, 1] - calls[:, 0]).sum() - schedule.own_ns
        span_ns = max(last_ns, schedule.idle_ns) - calls[0, 0]
        modelled = Modelled(log, server.cuda.sites.base, server.launches, float(host_ns) / 1000)
        return status, float(span_ns) / 1000, modelled

    def _on_card(self, trial: Trial) -> tuple[int, float, None]:
        with preloading(filter(None, [trial.interposer])) as (libraries, environment):
            environment |= {**trial.environment, **_finding_runtime()}
            start_ns = time.perf_counter_ns()
            with contained(
                [self.name, *self._arguments],
                executable=self.executable.absolute(),
                env=environment,
                pass_fds=libraries,
                **trial.streams,
            ) as process:
                await_exit(process)
                time_us = (time.perf_counter_ns() - start_ns) / 1000
        return process.returncode, time_us, None


def _finding_runtime() -> dict[str, str]:
    folders = os.environ.get("LD_LIBRARY_PATH"), str(real_runtime().parent)
    return {"LD_LIBRARY_PATH": ":".join(filter(None, folders))}


def _check_card() -> None:
    """A program that checks no error would seem to run without one."""
    status, _ = output_of(
        [sys.executable, "-c", _COUNT_DEVICES], env=os.environ | _finding_runtime()
    )
    if status:
        raise InputError("real=true needs a GPU and its driver, and CUDA finds none here.")


def _input_offset() -> int | None:
    """Only a file can be read again by each run."""
    with suppress(OSError):
        mode = os.fstat(0).st_mode
        if stat.S_ISREG(mode):
            return os.lseek(0, 0, os.SEEK_CUR)
        if stat.S_ISFIFO(mode) and select.select([0], [], [], 0)[0] and os.read(0, 1):
            message = "The program runs several times, so it gets no piped input. Use < FILE."
            warnings.warn(message, ModelWarning, stacklevel=1)
    return None

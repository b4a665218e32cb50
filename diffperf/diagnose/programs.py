"""Run a whole CUDA program or Triton script on a modelled GPU, for its kernels and timeline."""

import os
import shlex
import signal
import tempfile
import warnings
from collections.abc import Sequence
from contextlib import ExitStack, chdir
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from diffperf.capture.runtime.log import MOST_CALLS, Log
from diffperf.capture.runtime.properties import architecture_for
from diffperf.capture.runtime.serving import Server
from diffperf.capture.timing.device import TimedDevice
from diffperf.capture.timing.effort import check_effort
from diffperf.capture.toolchain.building import SOURCE_SUFFIXES, build
from diffperf.diagnose.timeline.analysis import analyse
from diffperf.diagnose.timeline.readers.stand_in import read_log
from diffperf.diagnose.timeline.result import Timeline
from diffperf.diagnose.triton import run_script, triton_gpu
from diffperf.results.simulation import Result
from diffperf.results.stored import RESULT_FILE
from diffperf.sim.simulate import GpuLike, as_gpu
from diffperf.support.errors import InputError, ModelWarning, ProgramFailed, SimulationError
from diffperf.support.outputs import Kind, writing
from diffperf.support.resources import DEFAULT_PRESET
from diffperf.trace import Trace

PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class ProgramRun:
    """What `run` found."""

    path: Path  # of the folder, which is a trace
    arguments: tuple[str, ...]
    status: int | None  # as a shell gives it; None if the program was stopped
    quick: bool  # if so, the program's own results may be wrong
    trace: Trace = field(repr=False)
    result: Result = field(repr=False)  # the kernels, in launch order
    _log: Log | None = field(repr=False)

    @property
    def has_timeline(self) -> bool:
        """A Python script has none."""
        return self._log is not None

    @cached_property
    def timeline(self) -> Timeline:
        """Of its calls, copies and kernels, on the modelled clock."""
        if self._log is None:
            raise InputError("a Python script has no timeline: only its Triton kernels are timed.")
        if self._log.count > MOST_CALLS:
            message = (
                f"The timeline has only the first {MOST_CALLS:,} of {self._log.count:,} calls."
            )
            warnings.warn(message, ModelWarning, stacklevel=3)
        return analyse(read_log(self._log), self.result.name)

    def save(self, **more: Any) -> None:
        """Write `result.json` again, with any further keys."""
        program = {"arguments": self.arguments, "status": self.status, "quick": self.quick}
        with writing(self.path, Kind.TRACE, [RESULT_FILE], adds=True):
            self.result.save(self.path, program=program, **more)


def run(
    program: PathLike | Sequence[PathLike],
    out: PathLike,
    gpu: GpuLike = DEFAULT_PRESET,
    *,
    arguments: Sequence[object] = (),
    nvcc: str | Sequence[str] = (),
    exact: bool = False,
    quick: bool = False,
) -> ProgramRun:
    """Run a CUDA program without a GPU, and write its trace and `result.json` in the folder `out`.

    The program shares this process's standard streams. If it is stopped, by an error or by Ctrl-C,
    the kernels that finished are written before the exception goes on.

    Args:
        program: CUDA, C++ and C sources; or one executable; or one Python script that uses Triton.
        out: The folder to write.
        gpu: A `Gpu`, or anything that `load_gpu` takes.
        arguments: For the program.
        nvcc: Further flags for the compiler, as a list or as a shell would read them.
        exact: Record and simulate every instruction.
        quick: Execute only what the timing needs, so the program's own results may be wrong.

    Raises:
        InputError: The program cannot be built or run, or finished no kernel.
    """
    paths = paths_of(program)
    flags, words, design = nvcc_flags(nvcc), checked_words(arguments), as_gpu(gpu)
    is_script = len(paths) == 1 and paths[0].suffix.lower() == ".py"
    sources, architecture = sources_in(paths, flags), architecture_for(design)
    check_effort(exact, quick)
    name = paths[0].stem if sources or is_script else str(paths[0])
    with ExitStack() as stack:
        stack.enter_context(writing(out, Kind.TRACE, [RESULT_FILE, "kernelslist.g"], reads=paths))
        runner: Server | _Script
        if is_script:
            triton = triton_gpu(design, exact=exact, quick=quick, name=name)
            runner = _Script(paths[0], stack.enter_context(triton).device)
        else:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="diffperf-")))
            executable = build(sources, flags, architecture, folder) if sources else paths[0]
            runner = Server(executable, name, sources, design, folder, exact=exact, quick=quick)
        try:
            code = runner.serve(words)
        except (InputError, SimulationError, KeyboardInterrupt) as error:
            if runner.launches:
                _keep(runner, Path(out), words, None, quick)
                error.add_note(f"{out} has the kernels that finished: {runner.launches:,}.")
            raise
        status = code if code >= 0 else 128 - code
        ending = (
            f"was killed ({signal.strsignal(-code)})" if code < 0 else f"exited with status {code}"
        )
        if not runner.launches:
            raise ProgramFailed(
                f"{name} {ending}, and no kernel of it ran to its end.", status or 1
            )
        if code < 0:
            warnings.warn(f"{name} {ending}.", ModelWarning, stacklevel=2)
        return _keep(runner, Path(out), words, status, quick)


@dataclass(frozen=True)
class _Script:
    """In the place of a `Server`."""

    path: Path
    device: TimedDevice

    def serve(self, arguments: Sequence[str]) -> int:
        with chdir(Path.cwd()):  # the outputs' paths must outlive a change of folder
            return run_script(self.path, arguments)

    @property
    def launches(self) -> int:
        return self.device.launches

    def log(self) -> None:
        """The host's work runs on the CPU here, so its times say nothing."""


def _keep(
    runner: Server | _Script, out: Path, words: tuple[str, ...], status: int | None, quick: bool
) -> ProgramRun:
    device = runner.device
    with writing(out, Kind.TRACE, device.files()):
        device.save(out)
    done = ProgramRun(out, words, status, quick, *device.results(), runner.log())
    done.save()
    return done


def paths_of(program: PathLike | Sequence[PathLike]) -> list[Path]:
    paths = list(map(Path, [program] if isinstance(program, str | os.PathLike) else program))
    if not paths:
        raise InputError("run takes sources or an executable. See `diffperf run --help`.")
    for path in paths:
        if not path.is_file():
            fault = "is not a file" if path.exists() else "does not exist"
            raise InputError(f"{path} {fault}. The program's own arguments go after `--`.")
    return paths


def nvcc_flags(nvcc: str | Sequence[str]) -> list[str]:
    try:
        return shlex.split(nvcc) if isinstance(nvcc, str) else list(map(str, nvcc))
    except ValueError as error:
        raise InputError(f"nvcc={nvcc} cannot be split into flags: {error}.") from None


def checked_words(arguments: Sequence[object]) -> tuple[str, ...]:
    if isinstance(arguments, str):
        raise InputError(f"arguments must be a list of words, as in {arguments.split()}.")
    return tuple(map(str, arguments))


def sources_in(paths: list[Path], flags: list[str]) -> list[Path]:
    """None if it is an executable or a script."""
    if not (others := [path for path in paths if path.suffix not in SOURCE_SUFFIXES]):
        return paths
    if len(paths) > 1:
        raise InputError(
            f"{others[-1]} is not a source. Give either sources, or one executable or script, and"
            " the program's own arguments after `--`."
        )
    if flags:
        raise InputError(f"nvcc= is for sources, and {paths[0]} is not one.")
    return []

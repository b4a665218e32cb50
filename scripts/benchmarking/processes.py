"""Whole processes, timed: diffperf's and the reference simulator's. Unix only."""

import compileall
import csv
import gzip
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from xopen import xopen

from diffperf.support.cache import cache_folder
from diffperf.trace.kernel_list import find_commands

PHASES = ("start-up", "parsing", "compiling", "scan", "scaler", "output")


@dataclass(frozen=True)
class Usage:
    wall_s: float
    cpu_s: float
    peak_mib: float


@dataclass(frozen=True)
class Run:
    usage: Usage
    seconds: float  # of CPU time if the scan ran on a CPU, else of wall time
    phases_s: dict[str, float]  # add up to `seconds`
    machine: str
    out: Path

    def result(self) -> dict:
        return json.loads((self.out / "result.json").read_text())

    def rows(self) -> list[dict[str, str]]:
        return read_rows(self.out / "sweep.csv")


def read_rows(path: Path) -> list[dict[str, str]]:
    with path.open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def _timed(command: list, folder: Path, **environment: str) -> Usage:
    """What the command prints is left in `folder/log`."""
    with (folder / "log").open("wb") as log:
        began = time.perf_counter()
        child = subprocess.Popen(
            command, stdout=log, stderr=log, cwd=folder, env=os.environ | environment
        )
        _, status, usage = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode:
        ending = (folder / "log").read_text(errors="replace")[-1000:]
        sys.exit(f"{' '.join(map(str, command))} exited with {child.returncode}:\n{ending}")
    peak_mib = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return Usage(time.perf_counter() - began, usage.ru_utime + usage.ru_stime, peak_mib)


class Runner:
    """Every run parses its trace from the file. Compiled code comes from the user's cache."""

    def __init__(self, scratch: Path, gpu_file: Path) -> None:
        self.scratch, self._gpu_file = scratch, gpu_file
        self._compiled = cache_folder().resolve() / "compiled"
        self._compiled.mkdir(parents=True, exist_ok=True)

    def folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def once(self, verb: str, trace: Path, *options: str, cold: bool = False) -> Run:
        """A `cold` run compiles everything anew."""
        folder = self.folder()
        (cache := folder / "cache").mkdir()
        if not cold:
            (cache / "compiled").symlink_to(self._compiled)
        words = [verb, trace, f"gpu_file={self._gpu_file}", "report=false", "out=out", *options]
        command = [sys.executable, Path(__file__).with_name("profiled.py"), "phases.json", *words]
        usage = _timed(command, folder, DIFFPERF_CACHE=str(cache))
        if cold:  # so that the next run need not compile too
            shutil.copytree(cache / "compiled", self._compiled, dirs_exist_ok=True)
        shutil.rmtree(cache)
        sampled, on_cpu, machine = json.loads((folder / "phases.json").read_text())
        seconds = usage.cpu_s if on_cpu else usage.wall_s
        phases_s = {phase: sampled.get(phase, 0.0) for phase in PHASES}
        phases_s["start-up"] += seconds - sum(phases_s.values())  # the interpreter's start and end
        return Run(usage, seconds, phases_s, machine, folder / "out")

    def warm(self, verb: str, trace: Path, *options: str) -> Run:
        """A run that had nothing to compile."""
        known = set(self._compiled.iterdir())
        run = self.once(verb, trace, *options)
        return run if set(self._compiled.iterdir()) == known else self.once(verb, trace, *options)

    def from_nothing(self, checkout: Path, runs: int) -> list[Usage]:
        """Of a checkout's plain `simulate`. Its Python files are compiled first, as pip does."""
        compileall.compile_dir(checkout / "diffperf", quiet=1)
        folder, main = self.folder(), "from diffperf.cli.main import main; exit(main())"
        places = {"DIFFPERF_CACHE": str(folder / "cache"), "PYTHONPATH": str(checkout)}
        return [
            _timed([sys.executable, "-c", main, "simulate"], folder, **places) for _ in range(runs)
        ]

    def reference(self, program: Path, trace: Path) -> tuple[Usage, int]:
        """The reference simulator's usage, and its cycles. It reads a gzip copy of the trace."""
        folder, lines = self.folder(), []
        for number, entry in enumerate(find_commands(trace)[1]):
            if isinstance(entry, Path):
                lines.append(f"kernel-{number}.traceg.gz")
                with xopen(entry, "rb") as source, gzip.open(folder / lines[-1], "wb", 1) as copy:
                    shutil.copyfileobj(source, copy)
            else:
                lines.append(f"MemcpyHtoD,{entry.address:#018x},{entry.size_bytes}")
        (folder / "kernelslist.g").write_text("\n".join(lines) + "\n")
        usage = _timed([program, "-trace", "./kernelslist.g", "-config", self._gpu_file], folder)
        totals = re.findall(rb"gpu_tot_sim_cycle = (\d+)", (folder / "log").read_bytes())
        if not totals:
            sys.exit(f"{program} printed no gpu_tot_sim_cycle for {trace}")
        return usage, int(totals[-1])

"""Observe a program, choose its fixes, and verify them."""

import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from diffperf.capture.interposer.journal import Journal
from diffperf.capture.runtime.log import MOST_CALLS
from diffperf.capture.runtime.properties import architecture_for
from diffperf.capture.runtime.sites import Sites
from diffperf.capture.toolchain.building import build
from diffperf.capture.toolchain.executable import has_device_printf
from diffperf.diagnose.programs import PathLike, checked_words, nvcc_flags, paths_of, sources_in
from diffperf.diagnose.remedy import plan as plans
from diffperf.diagnose.remedy.findings import findings, kind_of
from diffperf.diagnose.remedy.outputs import difference, varying_lines
from diffperf.diagnose.remedy.result import Fix, Remedy
from diffperf.diagnose.remedy.runs import Run, Runs
from diffperf.diagnose.timeline.findings.suspects import TimelineFinding
from diffperf.results.gpu_label import GpuLabel
from diffperf.results.stored import RESULT_FILE, write_result
from diffperf.sim.simulate import GpuLike, as_gpu
from diffperf.support.errors import InputError, ProgramFailed
from diffperf.support.files import atomic_path, read_bytes
from diffperf.support.outputs import Kind, writing
from diffperf.support.resources import DEFAULT_PRESET

FILES = (RESULT_FILE, plans.PLAN_FILE, plans.SCRIPT_FILE, plans.LIBRARY_FILE, plans.PROGRAM_FILE)
_PACES = (7.3, 0.13)  # of the clocks in further plain runs, so that every timing differs
_LEAST_GAIN = 0.005
_MOST_PLAN_BYTES = 1 << 20


def remedy(
    program: PathLike | Sequence[PathLike],
    out: PathLike,
    gpu: GpuLike = DEFAULT_PRESET,
    *,
    arguments: Sequence[object] = (),
    nvcc: str | Sequence[str] = (),
    plan: PathLike | None = None,
    real: bool = False,
) -> Remedy:
    """Remove a program's needless waits, uploads and allocations, without changing it.

    It runs three to nine times. `out` gets `result.json`, the plan, and a script that starts the
    program with it.

    Args:
        program: CUDA, C++ and C sources, or one executable.
        out: The folder to write.
        gpu: The GPU to model, and to compile for.
        arguments, nvcc: As for `run`.
        plan: One to verify as it is, which must be for that executable.
        real: Run on this machine's GPU, and measure the times.

    Raises:
        InputError: The program cannot be built, or fails by itself; or the plan is wrong.
    """
    paths, flags, words = paths_of(program), nvcc_flags(nvcc), checked_words(arguments)
    sources, design = sources_in(paths, flags), as_gpu(gpu)
    if not isinstance(real, bool):
        raise InputError(f"real must be true or false, not {real}.")
    if plan and sources:
        raise InputError("a plan is for one executable. Give that, such as out/remedy/program.")
    name, names = paths[0].stem if sources else str(paths[0]), FILES if sources else FILES[:-1]
    with (
        writing(out, Kind.RESULT, names, reads=paths),
        tempfile.TemporaryDirectory(prefix="diffperf-") as temporary,
    ):
        folder, given = Path(temporary), _read_plan(plan)
        executable = (
            build(sources, flags, architecture_for(design), folder) if sources else paths[0]
        )
        study = _Study(Runs(executable, name, sources, words, None if real else design, folder))
        if plan and given is not None:
            study.verify(Path(plan), given)
        else:
            study.choose(folder / plans.PLAN_FILE)
        result = Remedy(
            name=Path(name).name,
            arguments=words,
            is_measured=real,
            gpu_label=None if real else GpuLabel.of(design, []),
            before_us=study.before_us,
            after_us=study.after_us,
            outputs_equal=study.difference is None,
            difference=study.difference,
            fixes=study.fixes,
            findings=study.findings,
            notes=tuple(study.notes),
            script=None if study.difference else Path(out, plans.SCRIPT_FILE),
        )
        _save(Path(out), result, study)
    return result


def _read_plan(plan: PathLike | None) -> bytes | None:
    if plan and not Path(plan).is_file():
        raise InputError(f"plan={plan} is not a file.")
    return read_bytes(Path(plan), _MOST_PLAN_BYTES, "a plan") if plan else None


class _Study:
    """What the runs have shown so far."""

    def __init__(self, runs: Runs) -> None:
        self.runs, self._first = runs, runs.plain()
        status, _, errors = self._first.printed
        if status:
            said = errors.decode(errors="replace").strip()[-500:]
            ending = f"{runs.name} ended with status {status} before any fix"
            raise ProgramFailed(
                f"{ending}{f': {said}' if said else '.'}", status if status > 0 else 128 - status
            )
        self._plain = [self._first, runs.plain(_PACES[0])]
        if not self._first.time_us or (self._first.modelled and not self._first.modelled.launches):
            raise InputError(f"{runs.name} ran no kernel to its end.")
        self.before_us = self.after_us = min(map(self._time_us, self._plain))
        varying, lines = varying_lines([each.printed for each in self._plain])
        self.notes = [_compared(varying, lines)]
        self.difference: str | None = None
        self.plan = b""
        self.fixes: tuple[Fix, ...] = ()
        self.findings: tuple[TimelineFinding, ...] = ()

    def _time_us(self, run: Run) -> float:
        """With the first run's time for the program's own work, whose noise could hide a saving."""
        if run.modelled and self._first.modelled:
            return run.time_us - run.modelled.host_us + self._first.modelled.host_us
        return run.time_us

    def _differs(self, run: Run) -> str | None:
        found = difference([each.printed for each in self._plain], run.printed)
        if found and len(self._plain) <= len(_PACES):  # a timing may have agreed by chance
            self._plain.append(self.runs.plain(_PACES[-1]))
            return self._differs(run)
        return found

    def _places(self, journal: Journal) -> dict[int, str]:
        offsets = {site.offset for site in (*journal.sites, *(x for _, x in journal.listed))}
        return Sites(self.runs.executable, self.runs.sources, 0).places(offsets)

    def verify(self, path: Path, text: bytes) -> None:
        self._adopt(self.runs.fixed(path), text)
        if has_device_printf(self.runs.executable) and any(x.action != "pool" for x in self.fixes):
            self.notes.append("A kernel can print, and with this plan that may appear later.")

    def _adopt(self, run: Run, text: bytes) -> None:
        assert run.journal
        self.plan, self.after_us, self.difference = text, self._time_us(run), self._differs(run)
        self.fixes = tuple(_fixes(run.journal, self._places(run.journal)))

    def choose(self, path: Path) -> None:
        """The fastest plan that leaves the outputs equal, which may be one with no fix."""
        observed = self.runs.observed(watches=True)
        if self._differs(observed):
            self.notes.append(
                "Watching its pages disturbed the program, so all data counts as used."
            )
            observed = self.runs.observed(watches=False)
        journal = observed.journal
        assert journal
        places, prints = self._places(journal), has_device_printf(self.runs.executable)
        self.notes += _limits(journal, prints)
        self.plan, chosen = plans.plan_text(journal.executable, [], places).encode(), []
        for lines in plans.candidates(journal, keeps_waits=prints):
            path.write_text(plans.plan_text(journal.executable, lines, places), encoding="utf-8")
            run = self.runs.fixed(path)
            if found := self._differs(run):
                self.notes.append(f"A plan with {len(lines)} fixes was rejected, since {found}.")
            elif self._time_us(run) < (1 - _LEAST_GAIN) * self.after_us:
                self._adopt(run, path.read_bytes())
                chosen = lines
        self.findings = tuple(findings(journal, observed.modelled, places, chosen))


def _compared(varying: int, lines: int) -> str:
    if not lines:
        return "The program prints nothing, so only its status and its errors were compared."
    return f"Of the {lines:,} lines that it prints, {varying:,} have parts that vary by themselves."


def _limits(journal: Journal, prints: bool) -> Iterator[str]:
    if prints:
        yield "A kernel can print, and a wait decides when that appears, so every wait stays."
    if journal.given_up_at not in (None, "cudaDeviceReset"):
        yield (
            f"No fix applies from its first {journal.given_up_at} on: that call comes from a second"
            " thread, changes the device, comes after a library with GPU code was loaded, or is one"
            " whose effects are not followed."
        )
    if sum(map(len, journal.sites.values())) >= MOST_CALLS:
        yield f"Only its first {MOST_CALLS:,} calls were observed and timed."


def _fixes(journal: Journal, places: Mapping[int, str]) -> Iterator[Fix]:
    for action, site in journal.listed:
        calls = journal.sites.get(site)
        counts = (len(calls), calls.count(action)) if calls else (0, 0)
        yield Fix(
            kind_of(action, site), plans.word_for(action), *site, places.get(site.offset), *counts
        )


def _save(out: Path, result: Remedy, study: _Study) -> None:
    runs = study.runs
    with atomic_path(out / plans.PLAN_FILE) as scratch:
        scratch.write_bytes(study.plan)
    if runs.sources:
        with atomic_path(out / plans.PROGRAM_FILE) as scratch:
            shutil.copy(runs.executable, scratch)
    if result.script:
        with atomic_path(out / plans.LIBRARY_FILE) as scratch:
            scratch.write_bytes(runs.library)
        executable = None if runs.sources else str(runs.executable.absolute())
        with atomic_path(result.script) as scratch:
            scratch.write_bytes(os.fsencode(plans.script_text(executable, runs.redirections)))
            scratch.chmod(scratch.stat().st_mode | 0o111)
    write_result(out, "remedy", vars(result) | {"script": result.script and result.script.name})

"""A GPU that executes each launch at once, and says how long the modelled card would take."""

import functools
import shutil
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from diffperf.capture.emulator.memory import GlobalMemory
from diffperf.capture.emulator.program import Program
from diffperf.capture.emulator.running import Emulator
from diffperf.capture.timing.effort import Effort
from diffperf.capture.timing.repeats import Repeats
from diffperf.capture.timing.residency import Stamps
from diffperf.capture.timing.settling import Settling
from diffperf.capture.timing.survey import Survey
from diffperf.capture.toolchain.source_text import source_of
from diffperf.engine.uncore.l2_sets import LINES_PER_KIB
from diffperf.gpu import Gpu
from diffperf.results.gpu_label import GpuLabel
from diffperf.results.simulation import KernelResult, Result
from diffperf.sim.figures.summary import kernel_result
from diffperf.sim.link import link_bytes
from diffperf.sim.occupancy import Needs, launch_of
from diffperf.sim.samples.cut import can_cut
from diffperf.sim.samples.prefixes import wave_blocks
from diffperf.support.files import atomic_path, write_text
from diffperf.support.spilling import Spill
from diffperf.trace.array_names import ArrayNames
from diffperf.trace.kernel import Copy, Kernel, Trace
from diffperf.trace.kernel_list import RECORDED_SUFFIX, copy_line
from diffperf.trace.recorded.file import write_launch
from diffperf.trace.recorded.launch import Launch
from diffperf.trace.sources import SOURCES_FILE, write_sources

_LIST = "kernelslist.g"
_CUT_LOAD = 1e6  # from which a quick run simulates only some SMs


# By what a launch is and does. Runs of one program that share this simulate each launch once.
Timings = dict[tuple, tuple[Kernel, KernelResult]]


class Launched(NamedTuple):
    time_us: float  # with the launch's own delay
    printed: bytes


class TimedDevice:
    """With `exact`, nothing is sampled. With `quick`, only what the timing needs is executed."""

    def __init__(
        self,
        name: str,
        gpu: Gpu,
        memory: GlobalMemory,
        folder: Path,
        *,
        exact: bool = False,
        quick: bool = False,
        binary: Path | None = None,
        timings: Timings | None = None,
    ) -> None:
        """`folder` holds the launches' files until they are saved. `binary` is the user's own.

        A device with `timings` cannot be saved.
        """
        self._timings = timings
        self._source_of = functools.cache(lambda code: source_of(code.instructions, binary))
        self._name, self._gpu, self._exact, self._effort = name, gpu, exact, Effort(quick)
        self._emulator = Emulator(memory, tolerates_reads=True, sms=gpu.sm.count)
        slices = gpu.dram.channels * gpu.l2.slices_per_channel
        lines = round(slices * gpu.l2.slice_kib * LINES_PER_KIB)
        self._stamps = Stamps(memory, lines, gpu.l2.write_back_percent / 100)
        self._repeats, self._folder = Repeats(), folder
        self._spill = Spill(folder)
        self._stored: list[tuple[Kernel, KernelResult]] = []
        self._commands: list[int | Copy] = []
        self._cycles = 0.0

    def launch(self, program: Program, names: ArrayNames) -> Launched:
        effort = self._effort.share(program.code)
        number = self._repeats.skipped(program, effort) if self._effort.is_quick else None
        if number is None:
            number = self._executed(program, names, effort)
        self._commands.append(number)
        result = self._stored[number][1]
        self._cycles += result.cycles
        return Launched(result.time_us, self.printed())

    @property
    def launches(self) -> int:
        """Those that finished."""
        return sum(not isinstance(each, Copy) for each in self._commands)

    @property
    def time_us(self) -> float:
        """Of those."""
        return self._cycles / self._gpu.clock.core_mhz

    def printed(self) -> bytes:
        """Since the last call. A launch that fails may have printed too."""
        printed, self._emulator.printed = self._emulator.printed, []
        return b"".join(printed)

    def written(self, address: int, size_bytes: int) -> None:
        """After a copy to the device, or a memset."""
        self._commands.append(Copy(address, size_bytes))
        if self._gpu.launch.copies_warm_l2:
            self._stamps.copy(address, size_bytes)

    def read(self, address: int, size_bytes: int) -> None:
        """After a copy from the device."""
        self._repeats.note_read(size_bytes)

    def files(self) -> list[str]:
        return [*map(_file, range(len(self._stored))), SOURCES_FILE, _LIST]

    def save(self, out: Path) -> None:
        """The trace of the launches that finished."""
        sources = {
            _file(n): kernel.source for n, (kernel, _) in enumerate(self._stored) if kernel.source
        }
        for name in sources:
            with atomic_path(out / name) as scratch:
                shutil.copyfile(self._folder / name, scratch)
        write_sources(out, sources)
        lines = (copy_line(x) if isinstance(x, Copy) else _file(x) for x in self._commands)
        write_text(out / _LIST, "".join(f"{line}\n" for line in lines))

    def results(self) -> tuple[Trace, Result]:
        """As `load_trace` and `simulate` give them for the saved trace."""
        commands = (x if isinstance(x, Copy) else self._stored[x][0] for x in self._commands)
        results = [self._stored[x][1] for x in self._commands if not isinstance(x, Copy)]
        trace = Trace(self._name, tuple(commands))
        return trace, Result.of(self._name, self._gpu, results, GpuLabel.of(self._gpu, [trace]))

    def _executed(self, program: Program, names: ArrayNames, effort: float) -> int:
        sizes = program.block_warps, program.code.registers, program.shared_bytes
        needs = Needs(
            *sizes, program.code.barriers, program.blocks, program.blocks, 0, program.cluster_blocks
        )
        wave = int(wave_blocks(np, needs, self._gpu))
        self._emulator.settings["start_cycle"] = round(self._cycles)
        share = np.inf if self._exact else effort
        survey = Survey(self._emulator, self._stamps, program, wave, share, self._effort.is_quick)
        survey.run()
        self._effort.executed(program.code, survey.work.instructions)
        work = survey.grid_work
        number = None if self._exact else self._repeats.like(program, work, effort)
        if is_new := number is None:
            number = len(self._stored)
            amounts = work.instructions, work.requests, len(program.host_buffers)
            key = program.name, program.grid, program.block, amounts
            if self._timings is not None and key in self._timings:
                self._stored.append(self._timings[key])
            else:
                self._store(survey, program, names, needs, Settling(self._gpu, effort))
            if self._timings is not None:
                self._timings[key] = self._stored[-1]
        assert number is not None
        self._repeats.add(program, work, number, is_new, effort)
        return number

    def _store(
        self, survey: Survey, program: Program, names: ArrayNames, needs: Needs, settling: Settling
    ) -> None:
        header = program.header(names)
        excerpts = [each.excerpt(header, survey.first_epoch) for each in survey.kinds]
        is_cut = self._effort.is_quick and can_cut(self._gpu) and survey.work.load > _CUT_LOAD
        l1_lines = int(launch_of(np, needs, self._gpu).l1_lines * self._gpu.sm.count)
        excerpts = [
            replace(x, is_cut=is_cut, wave_blocks=survey.wave_blocks, l1_lines=l1_lines)
            for x in excerpts
        ]
        is_whole = len(excerpts) == 1 and excerpts[0].is_whole and not is_cut
        launch = Launch(tuple(excerpts)) if is_whole else settling.settled(excerpts, survey.kinds)
        if program.host_buffers:
            launch = replace(launch, link_bytes=link_bytes(launch, program.host_buffers))
        kernel = replace(launch.kernel, source=self._source_of(program.code))
        result = kernel_result(kernel, self._gpu, settling.run(kernel))
        for run in settling.runs:
            self._effort.simulated(run)
        write_launch(self._folder / _file(len(self._stored)), launch)
        kernel = replace(self._spill.moved(launch.kernel), source=kernel.source)
        self._stored.append((kernel, result))


def _file(number: int) -> str:
    return f"kernel-{number + 1}{RECORDED_SUFFIX}"

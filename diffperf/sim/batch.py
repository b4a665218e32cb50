"""Designs that run together under one `vmap`, a kernel at a time. They may outnumber its lanes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from diffperf.compile.devices import SHARED, sharding
from diffperf.engine.chunk import Report
from diffperf.engine.machine import design_keys, encode
from diffperf.engine.program import Launch, Program
from diffperf.engine.shape import Shape
from diffperf.engine.state import Residue, residue_of
from diffperf.engine.uncore.l2_sets import Contents
from diffperf.gpu import Gpu, flatten
from diffperf.sim.asynchronous import endless_wait
from diffperf.sim.compiled import Carried, Loop
from diffperf.sim.copies import copied_lines, flushes_l2, incoming_lines, overlaps, write_to_l2
from diffperf.sim.occupancy import occupancy_of
from diffperf.sim.resident import resident_contents
from diffperf.sim.seats import Seats
from diffperf.sim.sums import KernelRun, Ledger
from diffperf.support import trees
from diffperf.support.deferred import jax
from diffperf.support.errors import InputError, SimulationError
from diffperf.trace.kernel import Copy, Kernel, Residency

_Warmed = dict[tuple, Contents]
_MOST_WARMED = 8


@dataclass(frozen=True)
class Task:
    kernel: Kernel
    program: Program
    copies: list[Copy]  # since the last kernel
    known_lines: np.ndarray  # see `Tables.lines`
    advanced: Callable[[float], None]
    is_trial: bool  # the next kernel starts as if this one had not run
    is_last: bool
    # What its copies leave in an empty L2, on which most designs of a sweep agree.
    warmed: _Warmed = field(default_factory=dict)


class Batch:
    """Holds each design's results so far, and what its last kernel left in L2."""

    def __init__(
        self, shape: Shape, loop: Loop, lanes: int, gpus: list[Gpu], keys: Sequence[str] | None
    ) -> None:
        """With `keys`, each design's run also has its derivative by that field."""
        self.runs: list[list[KernelRun]] = [[] for _ in gpus]
        self._shape, self._loop, self._lanes, self._gpus = shape, loop, lanes, gpus
        known = np.array(design_keys(shape))
        self._designs = (
            self._stack([encode(shape, flatten(gpu)) for gpu in gpus]),
            keys and self._stack([(known == key).astype(np.float32) for key in keys]),
        )
        self._residue: Residue | None = None

    def run(self, task: Task) -> None:
        if self._loop.sharded:  # or every chunk would copy the tables from the first device
            with jax.ensure_compile_time_eval():
                task = replace(task, program=jax.device_put(task.program, sharding(SHARED)))
        blocks, occupancies = (
            len(task.kernel.warp_length),
            [occupancy_of(task.kernel, gpu) for gpu in self._gpus],
        )
        launch = self._stack(
            [
                Launch(*np.array([blocks, x.blocks_per_sm, x.l1_lines], np.int32))
                for x in occupancies
            ]
        )
        # A copy, since `begin` takes over the buffers that it is given.
        untouched = trees.mapped(np.array, self._residue) if task.is_trial else None
        residue, ledgers = self._finish(task, launch, self._starting_residue(task))
        if task.is_trial or task.is_last:
            self._residue = untouched
        else:  # a view would keep the whole state, whose memory the next run can use
            self._residue = trees.mapped(lambda leaf: leaf.copy(), residue)
        for runs, ledger, occupancy in zip(self.runs, ledgers, occupancies, strict=True):
            runs.append(ledger.closed(task.kernel, occupancy))

    def _finish(self, task: Task, launch: Launch, residue: Residue) -> tuple[Residue, list[Ledger]]:
        """Run chunks until every design's kernel is over, and add up what they report."""
        seats, ledgers = Seats(self._lanes, len(self._gpus)), [Ledger() for _ in self._gpus]
        blocks, work = (
            np.zeros(len(ledgers)),
            task.kernel.warp_instructions / len(task.kernel.warp_length),
        )
        seated = seats.by_lane((self._designs, launch))
        carried = self._loop.begin(*seated, seats.by_lane(residue), task.program)
        while True:
            carried, reports = self._loop.run_chunk(*seated, carried, task.program)
            reports, before = trees.mapped(np.asarray, reports), blocks.sum()
            self._check_contracts(task.kernel, reports[0])
            self._check_ends(task.kernel, reports[0], carried)
            for lane, design in seats.taken():
                report, slopes = self._lane(reports, lane)
                ledgers[design].add(report, slopes)
                blocks[design] = report.blocks
            task.advanced(float(blocks.sum() - before) * work)
            stopped = np.atleast_1d(reports[0].stopped)
            if (refills := seats.are_wanted(stopped)) or stopped.all():
                residue = seats.stored(residue, residue_of(carried[0].state), stopped)
                if not refills:
                    return residue, ledgers
                new, seated = seats.fill(stopped), seats.by_lane((self._designs, launch))
                carried = self._loop.restart(
                    *seated, carried, task.program, seats.by_lane(residue), new
                )

    def _check_ends(self, kernel: Kernel, report: Report, carried: Carried) -> None:
        if not (failed := report.stopped & ~(report.complete & np.isfinite(report.cycles))).any():
            return
        run = self._lane(trees.mapped(np.asarray, carried[0]), int(np.argmax(failed)))
        if run.over and (wait := endless_wait(kernel, run.state)):
            raise SimulationError(f"kernel {kernel.name}: {wait}.")
        raise SimulationError(
            f"kernel {kernel.name} did not finish. This is a fault in diffperf:"
            " please report it, with the trace and the GPU."
        )

    def _check_contracts(self, kernel: Kernel, report: Report) -> None:
        for policy in self._shape.policies:
            if report.breaches[policy.key].any():
                raise InputError(
                    f"{policy.title} must return {policy.interface.choice}, but in kernel"
                    f" {kernel.name} it chose another, or gave `first` a priority of NaN"
                )

    def _starting_residue(self, task: Task) -> Residue:
        """Apply flushes and copies, on the host: both are rare."""
        if task.kernel.l2 is not None:
            return self._recorded_residue(task, task.kernel.l2)
        first = self._residue is None
        residue = self._residue or self._cold_residue()
        flushes = [flushes_l2(gpu) and not first for gpu in self._gpus]
        copied = [copied_lines(task.copies, gpu) for gpu in self._gpus]
        writes = [
            overlaps(lines, task.known_lines) if first or flush else len(lines) > 0
            for lines, flush in zip(copied, flushes, strict=True)
        ]
        if not any(flushes) and not any(writes):
            return residue
        residue = trees.mapped(np.array, residue)
        cold = trees.mapped(np.asarray, self._loop.cold_residue()) if any(flushes) else None
        for lane, gpu in enumerate(self._gpus):
            own = self._lane(residue, lane)
            if flushes[lane]:
                for name in own if gpu.l2.empty_at_launch else ["l2"]:
                    trees.mapped(np.copyto, own[name], self._lane(cold, 0)[name])
            if writes[lane]:
                known = task.warmed if first or flushes[lane] else {}
                self._copy_in(own["l2"], copied[lane], task.known_lines, gpu, known)
        return residue

    def _copy_in(
        self, l2: Contents, lines: np.ndarray, known_lines: np.ndarray, gpu: Gpu, warmed: _Warmed
    ) -> None:
        key = float(gpu.l2.slice_kib), gpu.launch.copies_warm_l2
        if (after := warmed.get(key)) is None:
            incoming = incoming_lines(lines, known_lines, gpu, self._shape.l2_ways)
            after = write_to_l2(np, l2, incoming, gpu.l2.slice_kib)
            if len(warmed) < _MOST_WARMED:
                warmed[key] = after
        trees.mapped(np.copyto, (l2.tags, l2.clock), (after.tags, after.clock))

    def _cold_residue(self) -> Residue:
        cold, rows = self._loop.cold_residue(), np.zeros(len(self._gpus), int)
        return trees.mapped(lambda leaf: leaf[rows], cold) if len(rows) > self._lanes else cold

    def _recorded_residue(self, task: Task, l2: Residency) -> Residue:
        cold = self._lane(trees.mapped(np.asarray, self._loop.cold_residue()), 0)
        tables = task.known_lines, np.asarray(task.program.placement)
        contents = (resident_contents(l2, gpu, cold["l2"], *tables) for gpu in self._gpus)
        return self._stack([cold | {"l2": each} for each in contents])

    def _stack(self, values: list[Any]) -> Any:
        """Spare lanes repeat the last design."""
        values = values + values[-1:] * (self._lanes - len(values))
        return trees.mapped(lambda *each: np.stack(each), *values) if self._lanes > 1 else values[0]

    def _lane(self, values: Any, lane: int) -> Any:
        return trees.mapped(lambda leaf: leaf[lane, ...], values) if self._lanes > 1 else values

"""The entry point: measurements and a starting GPU in, a fitted GPU out."""

import hashlib
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from diffperf import __version__
from diffperf.explore.checkpoint import Checkpoint, open_checkpoint
from diffperf.explore.designs.sets import listed_designs
from diffperf.explore.identity import digest_of, identity_of
from diffperf.explore.workload import Workload
from diffperf.fit.bench import Bench, Cycles, Simulations
from diffperf.fit.measurements import read_measurements, with_dram_clock
from diffperf.fit.minimise import log_errors
from diffperf.fit.parameters import Point, parameters_of
from diffperf.fit.result import Calibration, ComparedRow
from diffperf.fit.rounds import Round, Simulated, fit_rounds, mean_error
from diffperf.fit.rows import Row
from diffperf.fit.uncertainty import with_uncertainty
from diffperf.gpu.checks import override
from diffperf.results.gpu_label import GpuLabel
from diffperf.sim.simulate import GpuLike, as_gpu
from diffperf.support.array_types import Bool
from diffperf.support.errors import InputError, naming
from diffperf.support.options import check_whole
from diffperf.support.progress import progress_bar
from diffperf.trace import Trace, load_trace

MAX_ROUNDS = 100
_HELD_OUT_SHARE = 0.2
_REFIT_ROUNDS = 2
PathLike = str | os.PathLike[str]


def calibrate(
    measurements: PathLike,
    gpu: GpuLike = "rtx3070",
    *,
    fields: Sequence[str] | None = None,
    bounds: Mapping[str, Sequence[float]] | None = None,
    hold_out: float | None = None,
    rounds: int = 6,
    seed: int = 0,
    traces: PathLike | None = None,
    cache_control: str | None = None,
    checkpoint: PathLike | None = None,
    progress: bool = False,
) -> Calibration:
    """Fit a GPU's fields, so that the simulator reproduces measured runtimes.

    Args:
        measurements: A CSV with `trace` and `cycles` or a time, or an Nsight Compute export.
        gpu: Where the fit starts, and the centre of its prior.
        fields: Keys or patterns such as `units.*`; by default latencies, rates and bandwidths.
        bounds: A range for each of some fields, which are then fitted too.
        hold_out: The share of workloads on which the fit is tested before it is refitted to all;
            by default a fifth. A table can instead mark rows `held_out`, which are never fitted.
        rounds: The most designs to simulate, without the refit.
        seed: Picks the workloads to hold out.
        traces: For an export: the trace of the same launches.
        cache_control: For an export: "none" if `ncu` ran with that option, and so kept the caches.
        checkpoint: A file that records each round. A fit that finds it goes on from there.
        progress: Whether to show progress on standard error.

    Raises:
        InputError: A row, a trace or an option cannot be used.
    """
    check_whole("rounds", rounds, 1, MAX_ROUNDS)
    check_whole("seed", seed, 0)
    path, start = Path(measurements), as_gpu(gpu)
    rows = read_measurements(path, None if traces is None else Path(traces), cache_control)
    start = with_dram_clock(start, rows)
    parameters = parameters_of(start, fields, bounds)
    held, refits = _held_out(rows, hold_out, seed)
    simulations = Simulations(load_traces(rows, progress), start, parameters)
    whole = Bench(rows, simulations)
    fitted = Bench([row for row, out in zip(rows, held, strict=True) if not out], simulations)
    file = None if checkpoint is None else Path(checkpoint)
    identity = _identity(simulations, rows, (held, refits, rounds)) if file else {}
    history: list[Round] = []
    with (
        open_checkpoint(file, "fit", identity, keep=True) as stored,
        progress_bar(progress, "Fitting", 1 + rounds + _REFIT_ROUNDS * refits) as advanced,
    ):
        simulations.advanced, finished = advanced, _announcer(progress, stored, history)

        def simulated(key: str, point: Point) -> Cycles:
            cycles = stored.remembered(key, list[float], lambda: whole.simulated(point).tolist())
            return np.array(cycles)

        origin = np.zeros(len(parameters.keys)).clip(*parameters.box)
        before = simulated("start", origin)
        finished(Round(mean_error(np.log(before / whole.measured)[~held]), [], True))
        best, numbers = Simulated(origin, before[~held]), range(1, 1 + rounds + _REFIT_ROUNDS)
        best = fit_rounds(fitted, parameters, best, numbers[:rounds], stored, finished)
        after = simulated("test", best.point)
        best = Simulated(best.point, after)
        if refits:
            best = fit_rounds(whole, parameters, best, numbers[rounds:], stored, finished)
        seen = whole if refits else fitted
        errors, slopes = log_errors(seen.scaled(best.point), seen.measured, best.point)
    cycles = np.column_stack([whole.measured, before, after, best.cycles]).tolist()
    return Calibration(
        name=path.stem,
        gpu=simulations.gpu(best.point),
        start=start,
        rows=tuple(
            ComparedRow(row.name, row.workload, bool(out), *figures)
            for row, out, figures in zip(rows, held, cycles, strict=True)
        ),
        parameters=with_uncertainty(parameters, best.point, errors, slopes),
        rounds=tuple(history),
        refitted=refits,
        extrapolated=any(trace.is_extrapolated for trace in simulations.traces.values()),
        rough=simulations.is_rough(best.point, rows),
        provenance={
            "diffperf": __version__,
            "measurements": path.name,
            "sha256": hashlib.sha256(path.read_bytes()).hexdigest(),
            "seed": seed,
        },
        gpu_label=GpuLabel.of(start, simulations.traces.values()),
    )


def _held_out(rows: list[Row], share: Any, seed: int) -> tuple[Bool[np.ndarray, " rows"], bool]:
    """Which rows the fit does not see at first, and whether it is then refitted to them."""
    if any(row.held_out is not None for row in rows):
        if share is not None:
            raise InputError("the table has a column held_out, so hold_out= would have no effect")
        marked = np.array([bool(row.held_out) for row in rows])
        if marked.all():
            raise InputError(f"{rows[0].place}: every row is held out, so none is left to fit")
        return marked, False
    workloads = sorted({row.workload for row in rows})
    if share is None:
        count = int(_HELD_OUT_SHARE * len(workloads))
    elif isinstance(share, bool) or not isinstance(share, Real) or not 0 <= float(share) < 1:
        raise InputError(f"hold_out must be a share from 0 to below 1, not {share}")
    else:
        count = max(round(float(share) * len(workloads)), float(share) > 0)
    if count == len(workloads):
        raise InputError(f"hold_out={share} leaves none of the {count} workloads to fit")
    chosen = np.random.default_rng(seed).permutation(workloads)[:count]
    return np.isin([row.workload for row in rows], chosen), count > 0


def load_traces(rows: list[Row], progress: bool) -> dict[Path, Trace]:
    traces: dict[Path, Trace] = {}
    with progress_bar(progress, "Reading", len(rows)) as advanced:
        for row in rows:
            for path in filter(None, (row.trace, row.startup)):
                with naming(row.place):
                    traces[path] = traces.get(path) or load_trace(path)
            advanced(1)
    return traces


def _identity(simulations: Simulations, rows: list[Row], settings: tuple) -> dict[str, str]:
    """That of a sweep over the rows' traces and designs, and what a fit has besides."""
    start, places = simulations.start, {path: at for at, path in enumerate(simulations.traces)}
    workload = Workload(tuple(simulations.traces.values()), (1.0,) * len(places))
    changes = {repr(row.overrides): row.overrides for row in rows}
    designs = listed_designs(start, {name: override(start, each) for name, each in changes.items()})

    def contents(row: Row) -> dict[str, Any]:
        """Wherever its files lie."""
        traces = {"trace": places[row.trace], "startup": row.startup and places[row.startup]}
        return vars(row) | traces | dict.fromkeys(("place", "name", "workload"))

    return identity_of(workload, designs, "calibration") | {
        "measurements": digest_of(map(contents, rows)),
        "settings": digest_of((simulations.parameters, *settings)),
    }


def _announcer(progress: bool, stored: Checkpoint, history: list[Round]) -> Callable[[Round], None]:
    """A function that adds a finished round to `history`."""
    if progress and len(stored):
        print("Going on from the checkpoint", file=sys.stderr)

    def finished(done: Round) -> None:
        if progress:
            outcome = "" if done.accepted else ", no better"
            print(f"Round {len(history)}: error {done.loss:.1%}{outcome}", file=sys.stderr)
        history.append(done)

    return finished

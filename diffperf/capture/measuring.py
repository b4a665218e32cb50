"""The entry point: launch descriptions in, `measurements.csv` and its traces out."""

import csv
import io
import os
import sys
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from diffperf.capture.card.device import find_card, open_device
from diffperf.capture.card.stopwatch import Run
from diffperf.capture.launches.description import (
    DescriptionLike,
    declared_parameters,
    read_description,
)
from diffperf.capture.launches.module import Module
from diffperf.capture.toolchain.architectures import SHARED_KIB
from diffperf.capture.toolchain.compiler import compiler_version
from diffperf.capture.tracing import Capture, GridTooLarge, trace_files, trace_module
from diffperf.support.array_types import Shaped
from diffperf.support.errors import InputError, ModelWarning
from diffperf.support.files import write_text
from diffperf.support.outputs import Kind, writing

MAX_REPEATS = 10_000

_SAMPLE_WARPS = 1 << 16  # several waves of the largest GPUs
_SUFFIXES = (".yaml", ".yml")
# Of a buffer's largest value, by the bytes of a float. Hardware approximates special functions,
# truncates in tensor units and orders atomics freely.
_TOLERANCES = {2: 1e-2, 4: 1e-3, 8: 1e-9}


@dataclass(frozen=True)
class Measurement:
    """A row of `measurements.csv`."""

    trace: str  # relative to the CSV
    time_us: float  # all launches together
    scale: float  # timed work over traced work
    spread_pct: float
    l2: str  # warm or cold
    outputs: str  # identical, close, unchecked, or "differ: " and the buffers
    card: str
    sm_count: int
    clock_mhz: float
    architecture: str
    nvrtc: str  # the compiler's version; empty for a cubin

    @property
    def cycles(self) -> float:
        return self.time_us * self.clock_mhz

    def __str__(self) -> str:
        return (
            f"{self.trace}: {self.time_us:,.2f} us, {self.cycles:,.0f} cycles at "
            f"{self.clock_mhz:.0f} MHz, spread {self.spread_pct:.1f}%, outputs {self.outputs}"
        )


def measure(
    descriptions: DescriptionLike | Iterable[DescriptionLike],
    out: str | os.PathLike,
    *,
    parameters: Mapping[str, Any] | None = None,
    repeats: int = 15,
    progress: bool = False,
) -> list[Measurement]:
    """Time launch descriptions on the first GPU, and write `measurements.csv` and traces in `out`.

    A folder stands for its YAML files. `parameters` apply wherever they are declared, and `sms`
    defaults to the card's SM count. If some descriptions fail, the others are still measured and
    written, and then `InputError` names the failures.
    """
    if type(repeats) is not int or not 1 <= repeats <= MAX_REPEATS:
        raise InputError(f"repeats must be a whole number from 1 to {MAX_REPEATS}, not {repeats}.")
    if not isinstance(parameters := parameters or {}, Mapping):
        raise InputError("parameters must have names, as in parameters.n=1024.")
    named = _by_name(descriptions)
    declared = {name: declared_parameters(each) for name, each in named.items()}
    if unused := [key for key in parameters if not any(key in each for each in declared.values())]:
        raise InputError(f"no description has the parameter {unused[0]}.")
    if (card := find_card()).architecture not in SHARED_KIB:
        known = ", ".join(SHARED_KIB)
        raise InputError(f"the {card.name} is {card.architecture}; diffperf traces {known}.")
    measurements, failures = [], []
    with writing(out, Kind.MEASUREMENTS, ["measurements.csv"]):
        for name in named:  # refuse before the first is timed
            with writing(folder := Path(out, "traces", name), Kind.TRACE, trace_files(folder, 1)):
                pass
        for number, (name, description) in enumerate(named.items(), 1):
            if progress:
                print(f"{number}/{len(named)} {name}", file=sys.stderr)
            own = {key: value for key, value in parameters.items() if key in declared[name]}
            try:
                measurements.append(measure_one(description, Path(out), name, own, repeats))
            except InputError as error:
                failures.append(f"{name}: {error}")
            else:
                write_measurements(Path(out), measurements)  # an interruption loses one at most
    if failures:
        summary = f"{len(failures)} of {len(named)} descriptions were not measured:"
        raise InputError("\n".join([summary, *failures]))
    return measurements


def _by_name(given: DescriptionLike | Iterable[DescriptionLike]) -> dict[str, DescriptionLike]:
    descriptions: list[DescriptionLike] = []
    for each in [given] if isinstance(given, str | os.PathLike | Mapping) else given:
        if isinstance(each, Mapping) or not Path(each).is_dir():
            descriptions.append(each)
        elif files := sorted(f for f in Path(each).iterdir() if f.suffix.lower() in _SUFFIXES):
            descriptions += files
        else:
            raise InputError(f"{each} has no launch description (.yaml).")
    if not descriptions:
        raise InputError("measure takes one or more launch descriptions, or folders of them.")
    named: dict[str, DescriptionLike] = {}
    for number, each in enumerate(descriptions, 1):
        name = "launch" if isinstance(each, Mapping) else Path(each).stem
        while name in named:
            name = f"{name}-{number}"
        named[name] = each
    return named


def measure_one(
    description: DescriptionLike, out: Path, name: str, parameters: Mapping[str, Any], repeats: int
) -> Measurement:
    card = find_card()
    if "sms" in declared_parameters(description):
        parameters = {"sms": card.sm_count, **parameters}
    traced = read_description(description, card.architecture, parameters)
    module = timed = Module(traced)
    if traced.timed_parameters:  # now, so that its limits are checked before the work
        changes = {**parameters, **traced.timed_parameters}
        timed = Module(read_description(description, card.architecture, changes))
    # The emulator goes first: it names the line of a fault, which would only crash the GPU.
    capture = _trace(module, out / "traces" / name)
    with writing(out, Kind.MEASUREMENTS) as output:
        output.add(f"traces/{name}", is_folder=True)
        output.clear()  # the earlier table's times may be of another trace
    with open_device() as device:
        run = Run(device, card, module)
        outputs = _compare(run.buffers, capture.buffers) if capture.is_complete else "unchecked"
        if timed is not module:
            run = Run(device, card, timed)
        time_us, spread_pct, clock_mhz = run.time(repeats)
    if outputs.startswith("differ"):
        message = f"{name}: the GPU's and the emulator's buffers {outputs}. The trace may be wrong."
        warnings.warn(message, ModelWarning, stacklevel=3)
    return Measurement(
        trace=f"traces/{name}",
        time_us=time_us,
        scale=timed.description.work / traced.work,
        spread_pct=spread_pct,
        l2="warm" if traced.is_l2_warm else "cold",
        outputs=outputs,
        card=card.name,
        sm_count=card.sm_count,
        clock_mhz=clock_mhz,
        architecture=card.architecture,
        nvrtc=compiler_version() if module.is_from_source else "",
    )


def _trace(module: Module, folder: Path) -> Capture:
    """A card can time what is too large to trace whole, so a sample has to stand for that."""
    try:
        return trace_module(module, folder)
    except GridTooLarge:
        warps = max(launch.block_warps for launch in module.description.launches)
        return trace_module(module, folder, max_blocks=_SAMPLE_WARPS // warps)


def _compare(
    real: dict[str, Shaped[np.ndarray, "..."]], emulated: dict[str, Shaped[np.ndarray, "..."]]
) -> str:
    unequal = [name for name in real if real[name].tobytes() != emulated[name].tobytes()]
    if far := [name for name in unequal if not _is_close(real[name], emulated[name])]:
        return f"differ: {' '.join(far)}"
    return "close" if unequal else "identical"


def _is_close(a: Shaped[np.ndarray, "..."], b: Shaped[np.ndarray, "..."]) -> bool:
    if a.dtype.kind != "f":
        return False
    largest = float(np.abs(a[np.isfinite(a)]).max(initial=0))
    return np.allclose(a, b, rtol=0, atol=_TOLERANCES[a.itemsize] * largest, equal_nan=True)


def write_measurements(out: Path, measurements: Sequence[Measurement]) -> None:
    """Text from users always follows a fixed word, so that no cell reads as a formula."""
    rows = [
        {
            "trace": each.trace,
            "cycles": round(each.cycles),
            "time_us": f"{each.time_us:.4f}",
            "scale": f"{each.scale:.10g}",
            "sm.count": each.sm_count,
            "clock.core_mhz": f"{each.clock_mhz:.1f}",
            "spread_pct": f"{each.spread_pct:.2f}",
            "l2": each.l2,
            "outputs": each.outputs,
            "card": each.card,
            "architecture": each.architecture,
            "nvrtc": each.nvrtc,
        }
        for each in measurements
    ]
    text = io.StringIO()
    table = csv.DictWriter(text, list(rows[0]), lineterminator="\n")
    table.writeheader()
    table.writerows(rows)
    write_text(out / "measurements.csv", text.getvalue())

"""Find the flaws of the kernels that matter most, and what each costs."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator

import numpy as np

from diffperf.diagnose.advice.flaw import Flaw, Launch
from diffperf.diagnose.advice.flaws.arithmetic import division, stray_fp64
from diffperf.diagnose.advice.flaws.atomics import contended_atomics, contended_shared_atomics
from diffperf.diagnose.advice.flaws.barriers import barrier_imbalance
from diffperf.diagnose.advice.flaws.conflicts import bank_conflicts
from diffperf.diagnose.advice.flaws.divergence import divergence
from diffperf.diagnose.advice.flaws.grid import low_occupancy, short_blocks, tail_wave
from diffperf.diagnose.advice.flaws.items import small_items
from diffperf.diagnose.advice.flaws.reuse import register_tiles, reloads
from diffperf.diagnose.advice.flaws.spills import spills
from diffperf.diagnose.advice.flaws.uncoalesced import uncoalesced
from diffperf.diagnose.advice.savings import Edit, scaled_cycles, simulated_cycles
from diffperf.diagnose.finding import Finding
from diffperf.results.simulation import Result
from diffperf.sim.asynchronous import uses_units
from diffperf.sim.figures.events import executions
from diffperf.sim.figures.summary import launch_cycles
from diffperf.sim.simulate import TraceLike, as_trace
from diffperf.support.errors import InputError
from diffperf.support.progress import progress_bar
from diffperf.trace.kernel import Kernel, Trace

_WITHIN_WARPS = (
    uncoalesced,
    bank_conflicts,
    spills,
    division,
    stray_fp64,
    contended_shared_atomics,
)
# The others move work between warps or blocks, which would leave an mbarrier without its arrivals.
DETECTORS = (
    *(*_WITHIN_WARPS, divergence, barrier_imbalance, low_occupancy, tail_wave, short_blocks),
    *(contended_atomics, reloads, register_tiles, small_items),
)
_MOST_KERNELS = 12
_MOST_LAUNCHES = 4  # of one kernel
_SHARE_PER_LAUNCH = 0.1  # a kernel gets a launch examined for each such share of the trace
_LEAST_KERNEL_SHARE = 0.05  # a smaller saving is within the models' error
_LEAST_TRACE_SHARE = 0.005


def advise(
    trace: TraceLike, result: Result, model: str = "sim", *, progress: bool = False
) -> list[Finding]:
    """Find flaws in a trace's kernels, and the cycles that each costs, the largest first.

    Args:
        trace: The trace, as `simulate` takes it.
        result: What `simulate` returned for it.
        model: What times the kernels without their flaws: "sim", or the rougher "scaler".
        progress: Whether to show a progress bar on standard error.
    """
    if model not in ("scaler", "sim"):
        raise InputError(f"model={model} is not available. Choose scaler or sim.")
    loaded = as_trace(trace, progress)
    launches = [(kernel.name, kernel.grid_instructions) for kernel in loaded.kernels]
    if launches != [(kernel.name, kernel.warp_instructions) for kernel in result.kernels]:
        raise InputError(f"the result of {result.name} is not one of the trace {loaded.name}")
    kernels = _longest_kernels(result)
    findings: list[Finding] = []
    with progress_bar(progress, "Advising", len(kernels)) as advanced:
        for numbers in kernels:
            findings += _findings(loaded, result, numbers, model)
            advanced(1)
    return sorted(findings, key=lambda finding: -(finding.saved_cycles or 0))


def _longest_kernels(result: Result) -> list[list[int]]:
    """The launches of each kernel that is worth examining."""
    by_name = defaultdict(list)
    for number, launch in enumerate(result.kernels):
        by_name[launch.name].append(number)
    cycles = {name: sum(result.kernels[n].cycles for n in own) for name, own in by_name.items()}
    longest = sorted(cycles, key=lambda name: -cycles[name])[:_MOST_KERNELS]
    return [by_name[n] for n in longest if cycles[n] > _LEAST_TRACE_SHARE * result.cycles]


def _examined(result: Result, numbers: list[int]) -> dict[int, float]:
    """A few of a kernel's launches, each with the cycles of those that it stands for.

    They lie at even steps through the kernel's time, from its shortest launch to its longest.
    """
    cycles = {number: result.kernels[number].cycles for number in numbers}
    total = sum(cycles.values())
    count = min(math.ceil(total / result.cycles / _SHARE_PER_LAUNCH), _MOST_LAUNCHES)
    if len(numbers) <= count:
        return cycles
    ordered = sorted(numbers, key=cycles.__getitem__)
    ends = np.cumsum([cycles[number] for number in ordered])
    picks = np.searchsorted(ends, (np.arange(count) + 0.5) * total / count).tolist()
    return {ordered[pick]: picks.count(pick) * total / count for pick in picks}


def _findings(trace: Trace, result: Result, numbers: list[int], model: str) -> Iterator[Finding]:
    """Add up each flaw's savings over a kernel's launches, in the words of the worst."""
    examined = _examined(result, numbers)
    least = max(_LEAST_KERNEL_SHARE * sum(examined.values()), _LEAST_TRACE_SHARE * result.cycles)
    delay = result.gpu.launch.kernel_cycles
    if sum(each * (1 - delay / result.kernels[n].cycles) for n, each in examined.items()) < least:
        return  # not even kernels that took no time would save enough
    savings: dict[tuple[str, int], list[tuple[float, dict]]] = defaultdict(list)
    for number, cycles in examined.items():
        for flaw, share in _timed_flaws(trace, result, number, model):
            words = {k: v for k, v in vars(flaw).items() if k in Finding.__dataclass_fields__}
            savings[flaw.kind, flaw.site].append((share * cycles, words))
    for launches in savings.values():
        saved = float(sum(cycles for cycles, _ in launches))
        if saved < least:
            continue
        _, words = max(launches, key=lambda each: each[0])
        if len(numbers) > 1:
            words["evidence"] += (
                f" These figures are of one launch; the saving is for all {len(numbers):,}."
            )
        yield Finding(
            **words,
            kernel=result.kernels[numbers[0]].name,
            saved_us=saved / result.gpu.clock.core_mhz,
            saved_share=saved / float(result.cycles),
            saved_cycles=saved,
        )


def _timed_flaws(
    trace: Trace, result: Result, number: int, model: str
) -> Iterator[tuple[Flaw, float]]:
    """Each flaw of a launch, and the share of its cycles that the flaw costs."""
    kernel, gpu = trace.kernels[number], result.gpu
    launch = Launch(kernel, gpu, result.kernels[number], executions(kernel))
    detectors = _WITHIN_WARPS if uses_units(kernel) else DETECTORS
    found = [(flaw, detector) for detector in detectors for flaw in detector(launch)]
    if not found:
        return
    at = [at for at, each in enumerate(trace.commands) if isinstance(each, Kernel)][number]
    flaws = [flaw for flaw, _ in found]
    earlier = () if gpu.l2.empty_at_launch else trace.commands[:at]
    if model == "sim":
        edits = [Edit(flaw.fixed, _in_halved(launch, flaw, detector)) for flaw, detector in found]
        timed = simulated_cycles(launch, edits, earlier)
    else:
        timed = scaled_cycles(launch, [flaw.fixed for flaw in flaws])
    for flaw, running in zip(flaws, timed, strict=True):
        cycles = flaw.work * running + launch_cycles(flaw.fixed, gpu)
        yield flaw, 1 - cycles / launch.result.cycles


def _in_halved(
    launch: Launch, flaw: Flaw, detector: Callable[[Launch], Iterator[Flaw]]
) -> Kernel | None:
    """The same edit, of the sample whose loops are half as long."""
    alike = detector(launch.halved) if launch.halved else ()
    return next((x.fixed for x in alike if (x.kind, x.site) == (flaw.kind, flaw.site)), None)

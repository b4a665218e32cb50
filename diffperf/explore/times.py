"""The times and stacks of many designs on one trace, from either model."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from diffperf.explore.designs.sets import Batch, Columns
from diffperf.gpu import Gpu
from diffperf.results.simulation import Result
from diffperf.results.stack import PARTS
from diffperf.sim.figures.summary import idle_parts, sectors_of, stack_of
from diffperf.sim.samples.sampling import run_whole_grids
from diffperf.trace import Trace

_PARTS = (*PARTS, "empty_slots", "idle_subcores", "idle_sms")
SECTOR_KEYS = ("l2_sectors", "dram_sectors")
TIME_KEYS = ("cycles", "time_us", *_PARTS, *SECTOR_KEYS)


def simulated(
    trace: Trace, gpus: Sequence[Gpu], advanced: Callable[[float], None], detailed: bool = False
) -> Columns:
    """`advanced` hears of designs as they are done."""
    times = np.zeros((len(gpus), len(TIME_KEYS)))
    for row, own in simulated_rows(trace, gpus, advanced, detailed):
        times[row] = own
    return dict(zip(TIME_KEYS, times.T, strict=True))


def simulated_rows(
    trace: Trace, gpus: Sequence[Gpu], advanced: Callable[[float], None], detailed: bool
) -> Iterator[tuple[int, list[float]]]:
    """Each design's index and its values by `TIME_KEYS`, as soon as it is done."""
    work = max(sum(kernel.warp_instructions for kernel in trace.kernels), 1)
    runs = run_whole_grids(
        trace, gpus, detailed=detailed, advanced=lambda done: advanced(done / work)
    )
    for row, kernel_runs in runs:
        parts = dict.fromkeys(_PARTS, 0.0)
        for kernel, run in zip(trace.kernels, kernel_runs, strict=True):
            stack = stack_of(kernel, gpus[row], run)
            for key, cycles in (vars(stack) | idle_parts(kernel, gpus[row], run, stack)).items():
                parts[key] += cycles
        total = sum(parts[key] for key in PARTS)
        sectors = np.sum(list(map(sectors_of, kernel_runs)), axis=0)
        yield row, [total, total / gpus[row].clock.core_mhz, *parts.values(), *sectors]


def times_of(result: Result) -> list[float]:
    """By `TIME_KEYS`."""
    parts, traffic = vars(result.stack) | result.idle, result.traffic
    sectors = traffic.l2_accesses, traffic.dram_reads + traffic.dram_writes
    return [result.cycles, result.time_us, *(parts[key] for key in _PARTS), *sectors]


def scaler_numbers(batch: Batch) -> Columns:
    """What the scaler must know of a batch, if it is anchored at the batch's base."""
    from diffperf.scaler import numbers_of

    usual = numbers_of(batch.base)
    numbers = {key: column.astype(np.float64) for key, column in batch.numbers.items()}
    for rows, gpu in batch.by_choices():
        for key, value in numbers_of(gpu).items():
            if value != usual[key]:
                numbers.setdefault(key, np.full(len(batch), float(usual[key])))[rows] = value
    # Designs that all equal the base still need a column to be counted by.
    return numbers or {"sm.count": np.full(len(batch), usual["sm.count"])}

"""How well the measurements determine each field, and what else would."""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from diffperf.fit.loss import covariance, noise_of
from diffperf.fit.parameters import Parameters, Point
from diffperf.gpu import FIELDS
from diffperf.support.array_types import Float

_DETERMINED_WIDTH = 0.125  # a deviation, in the logarithm: an interval of about a quarter each way
_ENTANGLED = 0.6  # correlation
_SUITE = {
    "clock.network_mhz": "l2_bandwidth",
    "clock.l2_mhz": "l2_bandwidth",
    "clock.dram_mhz": "dram_bandwidth",
    "launch.kernel_cycles": "launch_overhead",
    "launch.per_block_cycles": "small_kernels",
    "launch.block_turnover_cycles": "block_turnover",
    "sm.pipeline_cycles": "fp32_latency",
    "launch.dispatch_cycles": "block_dispatch",
    "sm.taken_branch_cycles": "branch_latency",
    "sm.barrier_cycles": "barrier_latency",
    "sm.arrival_cycles": "barrier",
    "sm.fence_cycles": "fence",
    "sm.special_register_cycles": "special_register",
    "fetch.miss_cycles": "fetch_jumps",
    "fetch.line_cycles": "fetch_lines",
    "constants.word_cycles": "constants_rate",
    "constants.miss_cycles": "constants_capacity",
    "l1.store_cycles": "store_rate",
    "l2.atomic_cycles": "atomic_global",
    "dram.write_batches": "stream",
    "dram.refresh_ns": "stream",
    "l1.sector_cycles": "l2_bandwidth",
    "l1.mshrs": "l2_bandwidth",
    "l2.slice_kib": "l2_capacity",
    "l2.far_cycles": "l2_capacity",
    "l2.mshrs": "dram_bandwidth",
    "dram.cl_clocks": "dram_latency",
    "dram.rcd_clocks": "dram_latency",
    "dram.rp_clocks": "dram_latency",
    "dram.wl_clocks": "stream",
    "dram.cdlr_clocks": "stream",
}
_MEASURES = {"latency_cycles": "latency", "interval_cycles": "rate", "capacity_kib": "capacity"}


@dataclass(frozen=True)
class Parameter:
    """A fitted field, with its 95% interval."""

    key: str
    unit: str
    start: float
    value: float
    low: float
    high: float
    at_bound: bool
    determined: bool
    entangled_with: str | None  # a field that the measurements cannot tell it from
    suite_kernel: str | None  # the description that would determine it


def suite_kernel(key: str) -> str | None:
    """The launch description in `calibration/suite` whose time depends most on a field."""
    *_, part, quantity = key.split(".")
    if key in _SUITE or part in ("texture", "link"):  # which no launch description can reach
        return _SUITE.get(key)
    return f"{part}_{_MEASURES.get(quantity, 'bandwidth')}"


def with_uncertainty(
    parameters: Parameters,
    point: Point,
    errors: Float[np.ndarray, " rows"],
    slopes: Float[np.ndarray, "rows fields"],
) -> tuple[Parameter, ...]:
    """`errors` and `slopes` are the scaler's, anchored at the fit."""
    spread = covariance(errors, slopes, point, noise_of(errors, slopes, point))
    deviation = np.sqrt(np.diag(spread))
    correlation = np.abs(spread / np.outer(deviation, deviation) - np.eye(len(point)))
    low, high = (parameters.values(point + z * deviation) for z in stats.norm.interval(0.95))
    values, found = parameters.changes(point), []
    for index, key in enumerate(parameters.keys):
        determined = bool(deviation[index] < _DETERMINED_WIDTH)
        entangled = not determined and correlation[index].max() > _ENTANGLED
        ends = parameters.least[index], parameters.most[index]
        found.append(
            Parameter(
                key=key,
                unit=FIELDS[key].unit,
                start=float(parameters.start[index]),
                value=values[key],
                low=min(float(low[index]), values[key]),
                high=max(float(high[index]), values[key]),
                at_bound=bool(point[index] != 0 and np.isclose(values[key], ends).any()),
                determined=determined,
                entangled_with=parameters.keys[correlation[index].argmax()] if entangled else None,
                suite_kernel=None if determined else suite_kernel(key),
            )
        )
    return tuple(found)

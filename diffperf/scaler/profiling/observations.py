"""What a simulated baseline shows of a kernel's character, as numbers near 0 to 1."""

import numpy as np

from diffperf.results.simulation import KernelResult
from diffperf.support.array_types import Float

_CAUSES = {
    "mem_data": ("l1", "l1_merged", "l2", "dram", "drain"),
    "mem_struct": ("throughput", "bank_conflict", "uncoalesced", "mshrs", "network"),
    "com_data": ("shared_memory",),
    "sync": ("atomics", "barriers"),
}


def observed(result: KernelResult, launch_cycles: float) -> Float[np.ndarray, " observations"]:
    cycles, stalled = result.cycles - launch_cycles, result.tree["stalled"]
    causes = [stalled[part][cause].cycles for part, own in _CAUSES.items() for cause in own]
    gsi = vars(result.gsi.stack)
    shares = np.array([*causes, *(gsi[part] for part in ("mem_struct", "mem_data", "com_struct"))])
    rates = [rate or 0.0 for rate in result.traffic.hit_rates.values()]
    unevenness = _unevenness(result, launch_cycles)
    return np.concatenate([np.sqrt(np.maximum(shares, 0) / cycles), rates, unevenness])


def _unevenness(result: KernelResult, launch_cycles: float) -> list[float]:
    """How far some parts are from being spread evenly over time, as when warps move in step."""
    assert result.over_time is not None, "a result that was just simulated has it"
    first = int(launch_cycles > 0)
    widths = np.diff(result.over_time.cycles, prepend=0)[first:]
    parts = (np.array(result.over_time.stack[x][first:]) for x in ("base", "mem_data", "idle"))
    return [abs(x - x.sum() * widths / widths.sum()).sum() / (2 * x.sum() + 1) for x in parts]

"""A real launch's rates, its shares of the peaks, and what bounds it."""

from diffperf.diagnose.ncu import Launch
from diffperf.results.limit import BOUND_SHARE, bound_by

# Nsight Compute's two throughputs are each the largest of several. These are read apart.
_PARTS = {
    "memory": ("dram", "l2", "l1"),
    "compute": ("issue", "int", "fp32", "fp64", "sfu", "tensor", "l1"),
}
_WHILE_ACTIVE = {"l1": "l1_pct", "issue": "issuing_pct"}
_MARGIN = 0.05  # within which a throughput is one of its known parts
_FLOPS = {"fadd": 1, "fmul": 1, "ffma": 2, "dadd": 1, "dmul": 1, "dfma": 2}


def rates_of(launch: Launch) -> dict[str, float]:
    """Those that the export gives."""
    metrics, rates = launch.metrics, {}
    if launch.clock_mhz and all(f"{name}_per_cycle" in metrics for name in _FLOPS):
        per_cycle = sum(flops * metrics[f"{name}_per_cycle"] for name, flops in _FLOPS.items())
        rates["gflop_per_s"] = per_cycle * launch.clock_mhz / 1e3
    if "dram_bytes_per_s" in metrics:
        rates["dram_gb_per_s"] = metrics["dram_bytes_per_s"] / 1e9
    return rates


def utilisation_of(launch: Launch) -> dict[str, float]:
    """Over the whole launch. `memory` or `compute` stands for a busier part that is not named."""
    metrics, shares = launch.metrics, {}
    active = metrics.get("sm_active_cycles", 0) / launch.cycles if launch.cycles else 0
    for whole, parts in _PARTS.items():
        for name in parts:
            if (key := _WHILE_ACTIVE.get(name, f"{name}_pct")) in metrics:
                shares[name] = metrics[key] / 100 * ((name in _WHILE_ACTIVE and active) or 1)
        known = max(shares.get(name, 0) for name in parts)
        if (share := metrics.get(f"{whole}_pct", 0) / 100) > known + _MARGIN:
            shares[whole] = share
    return {name: min(share, 1.0) for name, share in shares.items()}


def bound_of(launch: Launch, utilisation: dict[str, float]) -> str | None:
    """None if the export leaves out a resource that may be the one."""
    is_whole = all(f"{whole}_pct" in launch.metrics for whole in _PARTS)
    if utilisation and (is_whole or max(utilisation.values()) >= BOUND_SHARE):
        return bound_by(utilisation, 0)
    return None

"""A design as the scaler reads it: numbers by dotted key."""

from collections.abc import Collection, Iterable

from diffperf.engine.policies.scheduling import ORDERS
from diffperf.gpu import FIELDS, Gpu, flatten
from diffperf.gpu.description import is_parameter
from diffperf.support.errors import InputError

CARVEOUTS = tuple(f"shared.carveout_{index}_kib" for index in range(12))
# A field that is added to the simulator is unmodelled until it is listed here.
_MODELLED = {
    "clock": "core_mhz network_mhz l2_mhz dram_mhz",
    "launch": "kernel_cycles per_block_cycles block_turnover_cycles dispatch_cycles",
    "sm": """count warps blocks registers register_granule register_files ldst_lanes scheduler
        pipeline_cycles barriers compute_capability taken_branch_cycles barrier_cycles
        arrival_cycles fence_cycles special_register_cycles""",
    "link": "gbytes_per_s",
    "fetch": "miss_cycles line_cycles",
    "constants": "latency_cycles word_cycles",
    "units.fp16": "interval_cycles",
    "shared": "capacity_kib latency_cycles carveouts_kib granule_bytes reserved_bytes",
    "l1": "capacity_kib latency_cycles sector_cycles store_cycles mshrs",
    "l2": "slice_kib slices_per_channel latency_cycles far_cycles atomic_cycles mshrs",
    "dram": """channels latency_cycles bus_bytes burst_beats beats_per_clock banks bank_groups
        queue_entries return_entries ccd_clocks ccdl_clocks rrd_clocks rcd_clocks ras_clocks
        rp_clocks rc_clocks cl_clocks cdlr_clocks write_batches refresh_ns""",
} | {
    f"units.{unit}": "latency_cycles interval_cycles"
    for unit in ("int", "fp32", "fp64", "sfu", "branch", "texture", "tensor", "uniform")
}
UNMODELLED = frozenset(FIELDS) - {
    f"{group}.{name}" for group, names in _MODELLED.items() for name in names.split()
}
_NUMERIC = tuple(key for key, field in FIELDS.items() if field.kind != "choice")


def numbers_of(gpu: Gpu) -> dict[str, float]:
    """Every continuous field and count, and the choices that the scaler responds to."""
    values, sizes = flatten(gpu), gpu.shared.carveouts_kib[-len(CARVEOUTS) :]
    padded = (
        [0] * len(CARVEOUTS) if not sizes else [*sizes[:1] * (len(CARVEOUTS) - len(sizes)), *sizes]
    )
    return (
        {key: float(values[key]) for key in _NUMERIC}
        | {f"sm.is_{name}": float(gpu.sm.scheduler == name) for name in ORDERS}
        | {"shared.is_carved_out": float(bool(sizes))}
        | dict(zip(CARVEOUTS, map(float, padded), strict=True))
    )


def ignored_keys(keys: Iterable[str], baseline: Gpu) -> list[str]:
    """Those to which a scaler that is anchored at `baseline` does not respond."""
    # Only a baseline whose L2 has two partitions shows which sectors come from the far one.
    unseen = () if baseline.l2.far_cycles else ("l2.far_cycles",)
    return [key for key in keys if key in UNMODELLED or key in unseen]


def refuse_policies(changed: Iterable[str], with_policies: Collection[str]) -> None:
    """`with_policies` are the fields that hold a user's policy, in the baseline or the design."""
    if keys := [key for key in changed if key in with_policies or is_parameter(key)]:
        raise InputError(
            f"the scaler cannot model a user's policy, so it cannot vary {', '.join(keys)}."
            " Simulate those designs, as `sweep model=sim` does."
        )

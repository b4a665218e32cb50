"""A linear model of a board's energy at 7 nm; see `docs/hardware/energy.md` for its error."""

from collections.abc import Callable
from typing import Any, NamedTuple

from diffperf.gpu.description import Gpu


class Events(NamedTuple):
    """Counts over a whole run. Instructions and registers are those of a warp."""

    instructions: Any
    register_accesses: Any
    int_instructions: Any
    fp32_instructions: Any
    fp64_instructions: Any
    sfu_instructions: Any
    tensor_fmas: Any
    ldst_passes: Any  # through the banks of L1 and shared memory
    l2_sectors: Any
    dram_sectors: Any


# Of a GPU, its events, its time in us and its area in mm2, to joules. Any number may be an array.
EnergyModel = Callable[[Gpu, Events, Any, Any], Any]

_FP32_PJ = 32 * (0.38 + 1.31)
_FP64_PJ = _FP32_PJ * (52 / 23) ** 2  # as its area
_PICOJOULES = Events(
    instructions=41,
    register_accesses=64,
    int_instructions=32 * (0.03 + 1.48) / 2,
    fp32_instructions=_FP32_PJ,
    fp64_instructions=_FP64_PJ,
    sfu_instructions=_FP64_PJ,
    tensor_fmas=0.16 + 0.34,
    ldst_passes=16 * 8.5,
    l2_sectors=1250,
    dram_sectors=2600,
)
_STATIC_WATTS_PER_MM2 = 0.086


def energy_joules(gpu: Gpu, events: Events, time_us: Any, area_mm2: Any) -> Any:
    """Dynamic energy for each event, and static power for the area."""
    dynamic_pj = sum(count * each for count, each in zip(events, _PICOJOULES, strict=True))
    return 1e-12 * dynamic_pj + 1e-6 * _STATIC_WATTS_PER_MM2 * area_mm2 * time_us

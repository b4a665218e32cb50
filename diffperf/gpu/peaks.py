"""The most that a design's units and memories can do."""

from typing import Any

from diffperf.engine.shape import SUBCORES
from diffperf.gpu.description import Gpu
from diffperf.trace.kernel import LINE_BYTES, SECTOR_BYTES, WARP_SIZE

_TENSOR_FMAS = 16 * 8 * 16  # in an interval


def dram_bytes_per_ns(gpu: Gpu) -> float:
    dram = gpu.dram
    return dram.channels * dram.bus_bytes * dram.beats_per_clock * gpu.clock.dram_mhz / 1000


def peaks_of(gpu: Gpu) -> dict[str, Any]:
    """Of `fp32`, `fp64` and `tensor` in GFLOP/s, and of `l1`, `l2` and `dram` in GB/s."""
    units, clock = gpu.units, gpu.clock
    sm_ghz = gpu.sm.count * clock.core_mhz / 1000
    slice_mhz = min(clock.network_mhz, clock.l2_mhz)
    return {
        "fp32": 2 * WARP_SIZE * SUBCORES * sm_ghz / units.fp32.interval_cycles,
        "fp64": 2 * WARP_SIZE * SUBCORES * sm_ghz / units.fp64.interval_cycles,
        "tensor": 2 * _TENSOR_FMAS * SUBCORES * sm_ghz / units.tensor.interval_cycles,
        "l1": LINE_BYTES * sm_ghz,
        "l2": SECTOR_BYTES * gpu.dram.channels * gpu.l2.slices_per_channel * slice_mhz / 1000,
        "dram": dram_bytes_per_ns(gpu),
    }

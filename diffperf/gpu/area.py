"""A linear model of die area at 7 nm. `docs/hardware/search.md` has its sources and limits."""

from collections.abc import Callable
from typing import Any

from diffperf.gpu.description import Gpu

# From a GPU whose numbers may be NumPy or JAX arrays of one shape, to mm2 in that shape.
AreaModel = Callable[[Gpu], Any]

_TRANSISTOR_MM2 = 1 / 96.3e6
_SRAM_KIB_MM2 = 8 * 1024 * 1.7e-7  # the bit cells alone
_CACHE_KIB_MM2 = _SRAM_KIB_MM2 / 0.602
_REGISTER_MM2 = _SRAM_KIB_MM2 / 0.393 / 256  # small banks spend more on their periphery
_CONTROL_MM2 = 4 * 32 * 996_200 * _TRANSISTOR_MM2  # of an SM with 64 warp slots
_CROSSBAR_PORT_MM2 = 44.3e6 * _TRANSISTOR_MM2
_INT_MM2 = 177_690 * _TRANSISTOR_MM2
_FP64_MM2 = 685_300 * _TRANSISTOR_MM2
_FP32_MM2 = _FP64_MM2 * (23 / 52) ** 2  # a multiplier grows with the square of the mantissa
_FP16_MM2 = _FP64_MM2 * (10 / 52) ** 2
_PIN_MM2 = (10.45 + 552.743e6 * _TRANSISTOR_MM2) / 1024  # of one HBM2e stack's interface
# Beyond the rates of stacks, a pin drives a board. GDDR6 pays for its bandwidth as HBM2e does.
_STACK_GBIT_PER_S, _PIN_GBIT_PER_S_MM2 = 8, _PIN_MM2 * (14 / 3.2 - 1) / 6


def area_mm2(gpu: Gpu) -> Any:
    """The die area of the modelled parts. Numbers in `gpu` may be arrays or tracers."""
    units, dram = gpu.units, gpu.dram
    subcore = (
        32 * _INT_MM2 / units.int.interval_cycles
        + 32 * _FP32_MM2 / units.fp32.interval_cycles
        + 32 * _FP64_MM2 / units.fp64.interval_cycles
        + 32 * _FP64_MM2 / units.sfu.interval_cycles
        + 16 * 8 * 16 * _FP16_MM2 / _tensor_interval_cycles(gpu)
    )
    separate_kib = 0 if gpu.shared.carveouts_kib else gpu.shared.capacity_kib
    sm = (
        _CONTROL_MM2 * (3 + gpu.sm.warps / 64) / 4
        + 4 * subcore
        + _REGISTER_MM2 * gpu.sm.registers
        + _CACHE_KIB_MM2 * (gpu.l1.capacity_kib + separate_kib)
        + _CROSSBAR_PORT_MM2
    )
    l2_slice = _CACHE_KIB_MM2 * gpu.l2.slice_kib + _CROSSBAR_PORT_MM2
    faster = _positive(dram.beats_per_clock * gpu.clock.dram_mhz / 1000 - _STACK_GBIT_PER_S)
    pins = 8 * dram.bus_bytes * (_PIN_MM2 + _PIN_GBIT_PER_S_MM2 * faster)
    return gpu.sm.count * sm + dram.channels * (gpu.l2.slices_per_channel * l2_slice + pins)


def _tensor_interval_cycles(gpu: Gpu) -> Any:
    """Of a 16 x 8 x 16 product. Accel-Sim's interval may be of a mere step of one."""
    interval, capability = gpu.units.tensor.interval_cycles, gpu.sm.compute_capability
    if gpu.units.tensor.by_shape:
        return interval
    built = 16 - 8 * (capability >= 80) - 4 * (capability >= 90)
    return interval + _positive(built - interval)


def _positive(value: Any) -> Any:
    return value * (value > 0)

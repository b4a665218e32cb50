"""A launch's rates, and the share of each resource's peak that it reaches."""

from collections.abc import Mapping

import numpy as np

from diffperf.engine.shape import SUBCORES
from diffperf.engine.sm.pipes import HALF_PORT
from diffperf.gpu import Gpu
from diffperf.gpu.peaks import peaks_of
from diffperf.isa import decode
from diffperf.sim.costs import ports_of, unit_intervals, units_of
from diffperf.sim.figures.events import is_general
from diffperf.sim.link import link_cycles
from diffperf.support.array_types import Float
from diffperf.trace.kernel import (
    LINE_BYTES,
    SECTOR_BYTES,
    WARP_SIZE,
    Kernel,
    Kind,
    Unit,
)

_LANE_FLOPS = {"FFMA": 2, "DFMA": 2, "HFMA2": 4, "HADD2": 2, "HMUL2": 2}
_LANE_FLOPS |= dict.fromkeys(("FADD", "FMUL", "DADD", "DMUL"), 1)


def rates_of(
    kernel: Kernel,
    executed: Float[np.ndarray, " ops"],
    counters: Mapping[str, float],
    time_us: float,
) -> dict[str, float]:
    """`gflop_per_s`, and the GB/s at `l1` (with shared memory), `l2` and `dram`."""
    ops = kernel.ops
    names, name = np.unique(ops.opcode, return_inverse=True)
    of_warp, of_lane = np.array(list(map(_flops, names.tolist())), float)[name].T
    flops = ops.active_share * (of_warp + of_lane * ops.lanes)
    flops *= is_general(ops.sources).any(axis=1)  # or it only moves a constant
    shared = executed @ (np.maximum(ops.phases, 1) * (ops.kind == Kind.SHARED))
    amounts = {
        "gflop_per_s": executed @ flops,
        "l1_gb_per_s": SECTOR_BYTES * counters["l1_accesses"] + LINE_BYTES * shared,
        "l2_gb_per_s": SECTOR_BYTES * counters["l2_accesses"],
        "dram_gb_per_s": SECTOR_BYTES * (counters["dram_reads"] + counters["dram_writes"]),
    }
    return {key: float(amount) / time_us / 1000 for key, amount in amounts.items()}


def _flops(opcode: str) -> tuple[int, int]:
    """Of the warp as a whole, and of each lane."""
    decoded = decode(opcode)
    if decoded.product:
        return 2 * decoded.product.warp_fmas * decoded.product.total.startswith("F"), 0
    return 0, _LANE_FLOPS.get(decoded.mnemonic.removesuffix("32I"), 0)


def utilisation_of(
    kernel: Kernel,
    executed: Float[np.ndarray, " ops"],
    gpu: Gpu,
    counters: Mapping[str, float],
    cycles: float,
) -> dict[str, float]:
    """Over the whole launch and the whole GPU."""
    ops = kernel.ops
    work, units, is_half = (
        unit_intervals(ops, gpu),
        units_of(ops, gpu),
        ports_of(ops, gpu) == HALF_PORT,
    )
    intervals = np.bincount(units, executed * work * ~is_half, len(Unit))
    names = {unit.name.lower(): unit for unit in Unit if unit != Unit.LDST}
    in_subcores = {"issue": executed.sum()}
    in_subcores |= {
        x: intervals[unit] * getattr(gpu.units, x).interval_cycles for x, unit in names.items()
    }
    in_subcores["fp16"] = executed @ (work * is_half) * gpu.units.fp16.interval_cycles

    passes = executed * np.maximum(work, WARP_SIZE / gpu.sm.ldst_lanes) * (units == Unit.LDST)
    is_shared = ops.requests == 0
    port = max(gpu.clock.core_mhz / gpu.clock.network_mhz, gpu.l1.sector_cycles)
    in_sms = {
        "shared": passes @ is_shared,
        "l1": max(passes @ ~is_shared, port * counters["l2_accesses"]),
    }
    peaks, ns = peaks_of(gpu), 1000 * cycles / gpu.clock.core_mhz
    sectors = {
        "l2": counters["l2_accesses"] - counters["l2_coalesced_accesses"],
        "dram": counters["dram_reads"] + counters["dram_writes"],
    }
    shares = {name: busy / (SUBCORES * gpu.sm.count * cycles) for name, busy in in_subcores.items()}
    shares |= {name: busy / (gpu.sm.count * cycles) for name, busy in in_sms.items()}
    shares |= {name: SECTOR_BYTES * count / ns / peaks[name] for name, count in sectors.items()}
    shares["launch"] = kernel.grid_blocks * gpu.launch.dispatch_cycles / cycles
    if kernel.link_bytes:
        crossing = link_cycles(kernel.link_bytes, gpu.link.gbytes_per_s, gpu.clock.core_mhz)
        shares["link"] = crossing / cycles
    # A sample may overshoot.
    return {name: min(float(share), 1.0) for name, share in shares.items()}

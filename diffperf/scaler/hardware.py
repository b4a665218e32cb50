"""A design's delays and service times, in core cycles."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from diffperf.engine.uncore.dram_refresh import INTERVAL_NS
from diffperf.engine.uncore.l2_sets import LINES_PER_KIB
from diffperf.scaler.profiling.intervals import COMPUTE_UNITS
from diffperf.support.deferred import jnp
from diffperf.trace.kernel import SECTOR_BYTES, Unit

Numbers = Mapping[str, Any]
_UNITS = [f"units.{unit.name.lower()}" for unit in Unit][:COMPUTE_UNITS]
_SM_DELAYS = ("taken_branch", "barrier", "arrival", "fence", "special_register")
_L2_HOPS_CYCLES = 12  # queues and crossbars between L1 and L2, both ways
_DRAM_HOPS_CLOCKS = 20  # likewise behind L2, with a line's burst


def by_scheduler(constants: Numbers, name: str, design: Numbers) -> Any:
    """A learned factor for each order of issue, which is 1 for `grro`."""
    logs = (design[f"sm.is_{x}"] * jnp.log(constants[f"{x}_{name}"]) for x in ("lrr", "gto"))
    return jnp.exp(sum(logs))


def l2_ways(design: Numbers, baseline: Numbers) -> Any:
    """The scaler does not respond to sets, so those are the baseline's."""
    return jnp.maximum(design["l2.slice_kib"] * LINES_PER_KIB / baseline["l2.sets"], 1)


def unit_intervals(design: Numbers) -> list[Any]:
    return [design[f"{unit}.interval_cycles"] for unit in _UNITS]


def delays_of(design: Numbers) -> list[Any]:
    """The cycles of each kind of delay in `intervals`, with nothing else running."""
    clock = design["clock.core_mhz"] / design["clock.dram_mhz"]
    l1, l2 = design["l1.latency_cycles"], design["l2.latency_cycles"] + _L2_HOPS_CYCLES
    dram = design["dram.latency_cycles"] + clock * (design["dram.cl_clocks"] + _DRAM_HOPS_CLOCKS)
    refresh_ns = design["dram.refresh_ns"] ** 2 / (2 * INTERVAL_NS)  # the mean wait
    dram += refresh_ns / 1000 * design["clock.core_mhz"]
    return [
        *(design[f"{unit}.latency_cycles"] for unit in _UNITS),
        *unit_intervals(design),
        *(1.0, design["sm.pipeline_cycles"], design["shared.latency_cycles"]),
        *(design[f"sm.{name}_cycles"] for name in _SM_DELAYS),
        design["constants.latency_cycles"],
        *(l1, l2, dram, l1 + l2),
    ]


class Service(NamedTuple):
    """Per sector, or per activation, at one port, slice or channel."""

    packet: Any
    l2_sector: Any
    column: Any
    turnaround: Any
    activation: Any  # the channel's limit, or that of its banks together
    row_change: Any  # the delay that it adds


def service_of(design: Numbers) -> Service:
    def dram(name: str) -> Any:
        return design[f"dram.{name}"]

    core = design["clock.core_mhz"]
    clock = core / design["clock.dram_mhz"]
    burst = dram("burst_beats") / dram("beats_per_clock")
    column = jnp.maximum(
        jnp.maximum(dram("ccd_clocks"), burst), dram("ccdl_clocks") / dram("bank_groups")
    )
    row_cycle = jnp.maximum(dram("rc_clocks"), dram("ras_clocks") + dram("rp_clocks"))
    return Service(
        packet=core / design["clock.network_mhz"],
        l2_sector=core / design["clock.l2_mhz"],
        column=clock * column * SECTOR_BYTES / (dram("bus_bytes") * dram("burst_beats")),
        turnaround=clock * (dram("cl_clocks") + 2 + dram("cdlr_clocks")) / dram("write_batches"),
        activation=clock * jnp.maximum(dram("rrd_clocks"), row_cycle / dram("banks")),
        row_change=clock * (dram("rp_clocks") + dram("rcd_clocks")),
    )

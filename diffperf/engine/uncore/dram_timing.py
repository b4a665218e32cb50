"""A DRAM standard's fields, and its timings in core cycles."""

from typing import NamedTuple

from diffperf.engine.arrays import latest, period, snap
from diffperf.engine.fields import Values, choice, continuous, counted
from diffperf.support.array_types import Float
from diffperf.support.deferred import Array, jnp
from diffperf.trace.kernel import SECTOR_BYTES

_FILL_CYCLES = 3  # queue hops between an L2 miss and its fill

FIELDS = {
    "clock.dram_mhz": continuous("MHz", 1, 100_000, "DRAM command clock", "gpgpu_clock_domains[3]"),
    "dram.latency_cycles": continuous("cycles", 0, 10_000, "Pipelined delay between an L2 miss and the DRAM queue", "dram_latency"),  # noqa: E501
    "dram.capacity_gib": continuous("GiB", 0.001, 4096, "What a program can allocate. No kernel's time depends on it", default=16.0),  # noqa: E501
    "dram.bus_bytes": continuous("bytes", 1, 256, "Width of a channel", "gpgpu_dram_buswidth"),
    "dram.burst_beats": counted("beats", 1, 64, "Beats per column command", "gpgpu_dram_burst_length"),  # noqa: E501
    "dram.beats_per_clock": continuous("beats", 1, 32, "Data rate over command rate", "dram_data_command_freq_ratio"),  # noqa: E501
    "dram.dual_bus": choice(bool, "A row and a column command can share a clock", "dram_dual_bus_interface"),  # noqa: E501
    "dram.ccd_clocks": continuous("DRAM clocks", 0, 1000, "Column command to column command", "gpgpu_dram_timing_opt[CCD]"),  # noqa: E501
    "dram.ccdl_clocks": continuous("DRAM clocks", 0, 1000, "Column command to column command, in one bank group", "gpgpu_dram_timing_opt[CCDL]"),  # noqa: E501
    "dram.rrd_clocks": continuous("DRAM clocks", 0, 1000, "Activation to activation", "gpgpu_dram_timing_opt[RRD]"),  # noqa: E501
    "dram.rcd_clocks": continuous("DRAM clocks", 0, 1000, "Activation to column command", "gpgpu_dram_timing_opt[RCD]"),  # noqa: E501
    "dram.ras_clocks": continuous("DRAM clocks", 0, 1000, "Activation to precharge", "gpgpu_dram_timing_opt[RAS]"),  # noqa: E501
    "dram.rp_clocks": continuous("DRAM clocks", 0, 1000, "Precharge to activation", "gpgpu_dram_timing_opt[RP]"),  # noqa: E501
    "dram.rc_clocks": continuous("DRAM clocks", 0, 1000, "Activation to activation, in one bank", "gpgpu_dram_timing_opt[RC]"),  # noqa: E501
    "dram.cl_clocks": continuous("DRAM clocks", 0, 1000, "Read command to data", "gpgpu_dram_timing_opt[CL]"),  # noqa: E501
    "dram.wl_clocks": continuous("DRAM clocks", 0, 1000, "Write command to data", "gpgpu_dram_timing_opt[WL]"),  # noqa: E501
    "dram.cdlr_clocks": continuous("DRAM clocks", 0, 1000, "End of a write's data to a read command", "gpgpu_dram_timing_opt[CDLR]"),  # noqa: E501
    "dram.write_batches": continuous("times", 1, 256, "How many times more seldom the bus turns around, since the controller gathers writes", default=1.0),  # noqa: E501
    "dram.wr_clocks": continuous("DRAM clocks", 0, 1000, "End of a write's data to precharge", "gpgpu_dram_timing_opt[WR]"),  # noqa: E501
    "dram.rtpl_clocks": continuous("DRAM clocks", 0, 1000, "Read command to precharge, in one bank group", "gpgpu_dram_timing_opt[RTPL]"),  # noqa: E501
}  # fmt: skip


class DramTiming(NamedTuple):
    """In core cycles."""

    clock: Float[Array, ""]
    latency: Float[Array, ""]  # from an L2 miss to the channel's queue
    column: Float[Array, ""]  # a sector's share of the bus
    group_column: Float[Array, ""]  # between sectors of one bank group
    row_commands: Float[Array, ""]  # bus time lost to a precharge and an activation
    activation_gap: Float[Array, ""]  # RRD
    activate: Float[Array, ""]  # RCD
    row_open: Float[Array, ""]  # least time from activation to precharge
    precharge: Float[Array, ""]  # RP
    read_recovery: Float[Array, ""]  # from a read to a precharge
    write_recovery: Float[Array, ""]
    read_to_write: Float[Array, ""]
    write_to_read: Float[Array, ""]
    read: Float[Array, ""]  # from a read command to the sector's arrival in L2


def timing_of(machine: Values) -> DramTiming:
    dram = {key.removeprefix("dram."): value for key, value in machine.items()}
    clock = machine["clock.core_mhz"] / machine["clock.dram_mhz"]
    burst = dram["burst_beats"] / dram["beats_per_clock"]
    bursts_per_sector = SECTOR_BYTES / (dram["bus_bytes"] * dram["burst_beats"])
    column_clocks = latest(dram["ccd_clocks"], burst)
    column = clock * bursts_per_sector * column_clocks
    turn = clock / dram["write_batches"]
    return DramTiming(
        clock=period(clock),
        latency=snap(dram["latency_cycles"]),
        column=period(column),
        row_commands=snap(clock * 2 * (1 - dram["dual_bus"]) * jnp.clip(2 - column_clocks, 0, 1)),
        group_column=snap(clock * bursts_per_sector * latest(dram["ccdl_clocks"], burst)),
        activation_gap=snap(clock * dram["rrd_clocks"]),
        activate=snap(clock * dram["rcd_clocks"]),
        row_open=snap(clock * latest(dram["ras_clocks"], dram["rc_clocks"] - dram["rp_clocks"])),
        precharge=snap(clock * dram["rp_clocks"]),
        read_recovery=snap(clock * latest(dram["rtpl_clocks"], burst)),
        write_recovery=snap(clock * (dram["wl_clocks"] + burst + dram["wr_clocks"])),
        read_to_write=snap(turn * (dram["cl_clocks"] + 2 - dram["wl_clocks"])),
        write_to_read=snap(turn * (dram["wl_clocks"] + dram["cdlr_clocks"])),
        read=snap(clock * (dram["cl_clocks"] + 4) + column + _FILL_CYCLES),
    )

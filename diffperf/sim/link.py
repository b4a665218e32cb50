"""A kernel that works on the host's memory is no faster than the link to it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from diffperf.gpu import Gpu
from diffperf.sim.sums import KernelRun
from diffperf.support.array_types import Float
from diffperf.trace.array_names import Buffer
from diffperf.trace.kernel import FIRST_STAND_IN, LINE_BYTES, SECTOR_BYTES, Kernel

if TYPE_CHECKING:  # it imports PyArrow, which a cached trace does without
    from diffperf.trace.recorded.launch import Launch

LINK_SHARE = 0.8  # of its peak, after the headers of packets
_KEY = "link.gbytes_per_s"


def link_bytes(launch: "Launch", host_buffers: Sequence[Buffer]) -> int:
    """A sector crosses once each way: the caches are taken to hold it for any further use."""
    main = launch.main
    moved = _traced_bytes(main.kernel, host_buffers)
    if main.is_thinned:  # the lines that are left out go as those of the last turns do
        kept, half = (int((x.kernel.lines < FIRST_STAND_IN).sum()) for x in (main, main.halved))
        turns = moved - _traced_bytes(main.halved.kernel, host_buffers)
        moved += turns * max(main.used_lines - kept, 0) / max(kept - half, 1)
    blocks = sum(each.instructions for each in launch.excerpts) / main.block_instructions.sum()
    sizes_bytes = [each.size_bytes + SECTOR_BYTES for each in host_buffers]
    return round(np.minimum(blocks * moved, sizes_bytes).sum(axis=1).max())


def _traced_bytes(kernel: Kernel, buffers: Sequence[Buffer]) -> Float[np.ndarray, "2 buffers"]:
    """Those that it reads, and those that it writes."""
    requests, traced = kernel.requests, np.zeros((2, len(buffers)))
    for way, is_own in enumerate([requests.written_words == 0, requests.written_words != 0]):
        sectors = np.zeros(len(kernel.lines), np.uint8)
        np.bitwise_or.at(sectors, requests.line[is_own], requests.sectors[is_own])
        for number, (_, address, size_bytes) in enumerate(buffers):
            ends = np.array([address, address + size_bytes + LINE_BYTES - 1], np.uint64)
            first, after = np.searchsorted(kernel.lines, ends // LINE_BYTES)
            traced[way, number] = SECTOR_BYTES * np.bitwise_count(sectors[first:after]).sum()
    return traced


def link_cycles(moved_bytes: Any, gbytes_per_s: Any, core_mhz: Any) -> Any:
    """Of plain numbers, or of the scaler's arrays."""
    return moved_bytes / (LINK_SHARE * gbytes_per_s) * core_mhz / 1000


def behind_link(kernel: Kernel, gpu: Gpu, run: KernelRun, key: str | None) -> KernelRun:
    """The warps spend any further time in waiting for memory. The slopes are by `key`."""
    cycles = link_cycles(kernel.link_bytes, gpu.link.gbytes_per_s, gpu.clock.core_mhz)
    if not kernel.link_bytes or cycles <= run.cycles:
        return run
    warps = min(
        gpu.sm.count * run.occupancy.warps_per_sm, kernel.grid_blocks * kernel.warp_length.shape[1]
    )

    def lasting(totals: dict[str, float], cycles: float) -> dict[str, float]:
        waited = totals["mem_data"] + warps * (cycles - totals["cycles"])
        return totals | {"cycles": cycles, "mem_data": waited}

    slopes = {_KEY: -cycles / gpu.link.gbytes_per_s, "clock.core_mhz": cycles / gpu.clock.core_mhz}
    detail = run.detail and run.detail._replace(
        gsi_mem_data=run.detail.gsi_mem_data * (cycles / run.cycles)
    )
    return replace(
        run,
        totals=lasting(run.totals, cycles),
        slopes=run.slopes and lasting(run.slopes, slopes.get(key or "", 0.0)),
        detail=detail,
    )

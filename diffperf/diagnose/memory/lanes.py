"""What each lane of a memory instruction accesses, in one address space for both memories.

Device addresses are positive, shared ones count up from `SHARED_START`, and 0 is an idle lane.
"""

from typing import NamedTuple

import numpy as np

from diffperf.isa import Access, Direction, Space
from diffperf.support.array_types import Bool, Int64, Shaped
from diffperf.trace.costs.addresses import WINDOW_BYTES
from diffperf.trace.header import Header
from diffperf.trace.instructions import Instructions
from diffperf.trace.kernel import WARP_SIZE
from diffperf.trace.op_table import OpTable

SHARED_START = -2 * WINDOW_BYTES  # so that no shared access ends at 0
ADDRESS_LIMIT = 1 << 56
LANES = np.arange(WARP_SIZE)

_NO_ACCESS = Access(Space.LOCAL, Direction.READ, 0, 0, False, False)

# A static instruction, and the fields of its `Access`.
SITE = np.dtype(
    [
        ("pc", "u8"),
        ("source_line", "i4"),
        ("space", "u1"),
        ("direction", "u1"),
        ("width_bytes", "i8"),
        ("lanes", "u1"),
        ("is_matrix", "?"),
        ("is_coherent", "?"),
    ]
)


class Lanes(NamedTuple):
    """Distinct lines of a trace that access shared or device memory."""

    site: Shaped[np.ndarray, " lines"]  # of dtype SITE
    address: Int64[np.ndarray, "lines 32"]


def read_lanes(
    parsed: Instructions, table: OpTable, header: Header
) -> tuple[Int64[np.ndarray, " lines"], Lanes]:
    """The rows of `parsed` that access either memory, and their lanes."""
    rows, packed = parsed.addresses.expand()
    records = table.records()[parsed.op[rows]]
    sites = [(0, 0, *(opcode.access or _NO_ACCESS)) for opcode in table.opcodes]
    site = np.array(sites, SITE)[records["opcode"]]
    site["pc"], site["source_line"] = records["pc"], records["source_line"]

    address = np.zeros(packed.shape, np.int64)
    active = parsed.mask[rows, None].view(np.int64) >> LANES & 1 != 0
    address[active] = packed[parsed.lanes[rows, None] > LANES] % ADDRESS_LIMIT
    active &= (site["lanes"][:, None] > LANES) & (site["space"] != Space.LOCAL)[:, None]

    # Some tracers give shared instructions generic addresses, and others give offsets.
    named = np.flatnonzero(site["space"] != Space.GLOBAL)
    given, space = address[named], site["space"][named, None]
    in_window = _in_window(given, header.shared_base)
    offset = (given - header.shared_base % ADDRESS_LIMIT * in_window) % WINDOW_BYTES
    is_shared = in_window | (space == Space.SHARED)
    active[named] &= is_shared | ~_in_window(given, header.local_base)
    address[named] = np.where(is_shared, SHARED_START + offset, given)
    address *= active
    kept = address.any(axis=1)
    return rows[kept], Lanes(site[kept], address[kept])


def _in_window(address: Int64[np.ndarray, "lines 32"], base: int) -> Bool[np.ndarray, "lines 32"]:
    return ((address - base % ADDRESS_LIMIT) // WINDOW_BYTES == 0) & (base != 0)

"""The address spaces of an emulated GPU, and the buffers in its global memory."""

import bisect
import mmap
from collections import defaultdict

import numpy as np

from diffperf.support.array_types import UInt8, UInt64
from diffperf.trace.array_names import Buffer

GLOBAL_BASE = 0x7F00_0000_0000
SHARED_BASE = 0x7F80_0000_0000  # where generic pointers see shared memory: a window for each rank
LOCAL_BASE = 0x7F81_0000_0000
CONSTANT_BASE = 0x7F82_0000_0000  # and the bank of parameters
WINDOW_BYTES = 1 << 24
STACK_TOP = 0xFFFDC0  # as on hardware, so that local addresses look like a real trace's
MOST_BYTES = 1 << 39  # of addresses, so that a line's number has 32 bits

_ALIGNMENT_BYTES = 512
_GAP_BYTES = 1 << 16  # between buffers, so that an overrun does not land in the next one


def span_bytes(size_bytes: int) -> int:
    """The addresses that a buffer takes."""
    return -(-size_bytes // _ALIGNMENT_BYTES) * _ALIGNMENT_BYTES + _GAP_BYTES


class GlobalMemory:
    """`storage` holds the bytes from the address `base` on."""

    def __init__(self, storage: UInt8[np.ndarray, " bytes"], base: int = GLOBAL_BASE) -> None:
        self.storage, self.base = storage, base
        self.buffers: list[Buffer] = []  # by address
        self._top = base
        self._vacant: dict[int, list[int]] = defaultdict(list)  # by span
        self._bounds: UInt64[np.ndarray, "buffers 2"] | None = None

    def allocate(self, name: str, size_bytes: int) -> int:
        """Raises MemoryError. A freed buffer's address is used again, with its old contents."""
        span = span_bytes(size_bytes)
        if not self._vacant[span]:
            if self._top + span > self.base + len(self.storage):
                raise MemoryError
            self._vacant[span].append(self._top)
            self._top += span
        buffer = Buffer(name, self._vacant[span].pop(), size_bytes)
        self.buffers.insert(self._after(buffer.address), buffer)
        self._bounds = None
        return buffer.address

    def free(self, address: int) -> None:
        """Of an address that `allocate` gave."""
        buffer = self.buffers.pop(self._after(address) - 1)
        self._vacant[span_bytes(buffer.size_bytes)].append(address)
        self._bounds = None

    def release(self, address: int) -> None:
        """Like `free`, and the host gets the pages back. `storage` must be a private mapping."""
        buffer, page = self.buffers[self._after(address) - 1], mmap.PAGESIZE
        first = address - self.base + -address % page
        if (size_bytes := (buffer.size_bytes - page) // page * page) > 0:
            self.storage.base.obj.madvise(mmap.MADV_DONTNEED, first, size_bytes)  # type: ignore[union-attr]
        self.free(address)

    def buffer_at(self, address: int) -> Buffer | None:
        found = self.buffers[max((after := self._after(address)) - 1, 0) : after]
        return next((x for x in found if 0 <= address - x.address < max(x.size_bytes, 1)), None)

    def view(self, address: int, size_bytes: int) -> UInt8[np.ndarray, " bytes"]:
        return self.storage[address - self.base :][:size_bytes]

    @property
    def bounds(self) -> UInt64[np.ndarray, "buffers 2"]:
        """The start and end of each, after those of an empty one at 0."""
        if self._bounds is None:
            ends = [(each.address, each.address + each.size_bytes) for each in self.buffers]
            self._bounds = np.array([(0, 0), *ends], np.uint64)
        return self._bounds

    def describe(self, address: int) -> str:
        """Where an address lies that is in no buffer."""
        after = self._after(address)
        near = self.buffers[max(after - 1, 0) : after + 1]
        distances = [max(x.address - address, address - x.address - x.size_bytes) for x in near]
        if min(distances, default=MOST_BYTES) >= MOST_BYTES:
            return f"at address {address:#x}, which is near no buffer"
        name, start, size_bytes = near[distances.index(min(distances))]
        return f"at byte {address - start} of {name}, which has {size_bytes} bytes"

    def _after(self, address: int) -> int:
        return bisect.bisect_right(self.buffers, address, key=lambda each: each.address)

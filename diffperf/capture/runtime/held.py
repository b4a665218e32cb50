"""Results that the host must not see before it has waited for them.

All work is done at once, so without this a missing wait would go unnoticed.
"""

from collections import deque
from typing import NamedTuple

import numpy as np

from diffperf.capture.runtime.heap import Heap
from diffperf.support.array_types import Bool, UInt8

_MOST_BYTES, _MOST_WRITES = 64 << 20, 64  # beyond which results are not held


class _Write(NamedTuple):
    end_ns: int
    memory: UInt8[np.ndarray, " bytes"]
    is_changed: Bool[np.ndarray, " bytes"]
    before: UInt8[np.ndarray, " changed"]
    after: UInt8[np.ndarray, " changed"]


class Held:
    """Between calls, pinned and managed memory are as before the work that was not waited for."""

    def __init__(self, heap: Heap, is_on: bool) -> None:
        self._heap, self._is_on = heap, is_on
        self._writes: deque[_Write] = deque()
        self._watched: list[tuple[UInt8[np.ndarray, " bytes"], UInt8[np.ndarray, " bytes"]]] = []

    def __bool__(self) -> bool:
        return bool(self._writes)

    def reveal(self) -> None:
        """As the GPU's next work finds it."""
        for each in self._writes:
            each.memory[each.is_changed] = each.after

    def watch(self, address: int, size_bytes: int) -> None:
        """Before work that may write there."""
        if self._is_on and self._heap.holds(address) and size_bytes <= _MOST_BYTES:
            memory = self._heap.memory.view(address, size_bytes)
            self._watched.append((memory, memory.copy()))

    def hide(self, end_ns: int, awaited_ns: int) -> None:
        """After a call, whose work ends at `end_ns`. The host has waited up to `awaited_ns`."""
        for memory, before in self._watched:
            if (changed := memory != before).any():
                self._writes.append(
                    _Write(end_ns, memory, changed, before[changed], memory[changed])
                )
        self._watched.clear()
        waiting = (each for each in self._writes if each.end_ns > awaited_ns)
        self._writes = deque(waiting, _MOST_WRITES)
        for each in reversed(self._writes):
            each.memory[each.is_changed] = each.before

    def release(self) -> None:
        self.reveal()
        self._writes.clear()

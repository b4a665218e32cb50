"""Objects whose arrays stay in a file until they are read, and so take no memory of their own."""

import mmap
import pickle
import tempfile
import weakref
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")

_FILE_BYTES = 1 << 32  # sparse. Each mapping holds a descriptor, so there must be few
_ALIGNMENT_BYTES = 64


class Spill:
    """Its files have no names, and last for as long as an array uses them."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._free = folder, memoryview(b"")

    def moved(self, value: T) -> T:
        """A copy, in which members that were one object still are."""
        buffers: list[pickle.PickleBuffer] = []
        shell = pickle.dumps(value, 5, buffer_callback=buffers.append)
        return pickle.loads(shell, buffers=[self._written(each.raw()) for each in buffers])

    def _written(self, data: memoryview) -> memoryview:
        if len(data) >= len(self._free):
            self._file = tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115
            weakref.finalize(self, self._file.close)
            self._file.truncate(max(2 * len(data), _FILE_BYTES))
            self._free = memoryview(mmap.mmap(self._file.fileno(), 0))
        padding = -len(data) % _ALIGNMENT_BYTES
        self._file.writelines([data, bytes(padding)])  # a full disk is then an error, not a signal
        self._file.flush()
        own, self._free = self._free[: len(data)], self._free[len(data) + padding :]
        return own

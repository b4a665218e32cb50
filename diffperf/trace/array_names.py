"""The names of arrays, in two header lines that `diffperf trace` writes and others ignore.

-device arrays = in,0x7f0000000000,4096 out,0x7f0000011000,4096
-shared arrays = 4,tile 6,tile,sums
"""

import re
from typing import NamedTuple

from diffperf.trace.files.faults import Fault
from diffperf.trace.header import Header

_MAX_BYTES = 1 << 19  # well within the reader's limit for a line
_BUFFER = re.compile(r"([^,]+),(0x[0-9a-f]{1,14}),([0-9]{1,15})")
_SOURCE_LINE = re.compile(r"([0-9]{1,10}),(.+)")


class Buffer(NamedTuple):
    name: str
    address: int
    size_bytes: int


class ArrayNames(NamedTuple):
    buffers: list[Buffer]
    shared: dict[int, frozenset[str]]  # the `__shared__` variables that each source line mentions

    @classmethod
    def of(cls, header: Header) -> "ArrayNames":
        buffers = _entries("device arrays", header.device_arrays, _BUFFER, "NAME,0xADDRESS,BYTES")
        lines = _entries("shared arrays", header.shared_arrays, _SOURCE_LINE, "LINE,NAME")
        return cls(
            [Buffer(name, int(address, 16), int(size)) for name, address, size in buffers],
            {int(line): frozenset(names.split(",")) for line, names in lines},
        )

    def header_fields(self) -> dict[str, str]:
        fields = {
            "device arrays": " ".join(f"{name},{at:#x},{size}" for name, at, size in self.buffers),
            "shared arrays": " ".join(
                ",".join([str(line), *sorted(names)]) for line, names in self.shared.items()
            ),
        }
        return {key: text for key, text in fields.items() if 0 < len(text.encode()) < _MAX_BYTES}


def _entries(key: str, text: str, pattern: re.Pattern[str], form: str) -> list[tuple[str, ...]]:
    matches = [pattern.fullmatch(word) for word in text.split()]
    if not all(matches):
        raise Fault(f"-{key} must list entries of the form {form}. Correct or remove the line")
    return [match.groups() for match in matches if match]

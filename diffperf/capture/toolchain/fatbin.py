"""The container in which a program holds its GPU code, for several architectures."""

import struct
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import pyarrow

from diffperf.capture.toolchain.architectures import refuse_tensor_memory
from diffperf.capture.toolchain.building import assemble
from diffperf.capture.toolchain.cubin import Cubin
from diffperf.support.errors import InputError

HEADER = struct.Struct("<IHHQ")  # magic, version, its own bytes, and those of the entries

_MAGIC = 0xBA55ED50
_ENTRY = struct.Struct("<H2xIQI8xI8xQ8xQ")
_PTX, _CUBIN = 1, 2
_CODECS = {0x8000: "zstd", 0x2000: "lz4_raw"}  # by flag


class _Entry(NamedTuple):
    kind: int
    architecture: int
    flags: int
    stored: bytes
    plain_bytes: int

    def content(self) -> bytes:
        codec = next((name for flag, name in _CODECS.items() if self.flags & flag), None)
        if not codec:
            return self.stored
        return pyarrow.decompress(self.stored, self.plain_bytes, codec, asbytes=True)


def size_bytes(header: bytes) -> int:
    magic, _, header_bytes, entries_bytes = HEADER.unpack_from(header)
    if magic != _MAGIC:
        raise InputError("its GPU code is in an unknown container. Rebuild it with CUDA 13")
    return header_bytes + entries_bytes


def _entries(fatbin: bytes) -> Iterator[_Entry]:
    position, end = HEADER.unpack_from(fatbin)[2], size_bytes(fatbin)
    while position < end:
        kind, skip, padded, packed, version, flags, plain = _ENTRY.unpack_from(fatbin, position)
        position += max(skip, 1)
        yield _Entry(kind, version, flags, fatbin[position : position + (packed or padded)], plain)
        position += padded


def choose_cubin(fatbin: bytes, architecture: int, folder: Path) -> tuple[Cubin, int]:
    """As the driver does: the newest cubin of the card's generation, or else the newest PTX.

    Also returns the architecture for which that was compiled.
    """
    try:
        entries = sorted(_entries(fatbin), key=lambda each: -each.architecture)
        usable = [each for each in entries if each.architecture <= architecture]
        for each in usable:
            if each.kind == _CUBIN and each.architecture // 10 == architecture // 10:
                return Cubin(each.content()), each.architecture
        for each in usable:
            if each.kind == _PTX:
                ptx = each.content().rstrip(b"\0")
                return Cubin(assemble(ptx, architecture, folder)), each.architecture
    except InputError:
        raise
    except (OSError, ValueError, struct.error) as error:
        raise InputError(f"its GPU code cannot be read: {error}") from None
    refuse_tensor_memory(min((each.architecture for each in entries), default=0))
    present = ", ".join(dict.fromkeys(f"sm_{each.architecture}" for each in entries))
    raise InputError(
        f"it has code for {present}, which an sm_{architecture} GPU cannot run. Rebuild it with"
        f" -arch=sm_{architecture}, or choose another gpu="
    )


def has_text(section: bytes, text: bytes) -> bool:
    """Whether any code in an executable's containers has it, as a symbol's name or otherwise."""
    position, magic = 0, _MAGIC.to_bytes(4, "little")
    while (position := section.find(magic, position)) >= 0:
        fatbin = section[position : position + size_bytes(section[position:][: HEADER.size])]
        if any(text in each.content() for each in _entries(fatbin)):
            return True
        position += max(len(fatbin), 1)
    return False

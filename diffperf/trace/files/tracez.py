"""Accel-Sim's `.tracez` container, as the text of a grouped file.

It has the header's text, a zstd dictionary, each warp's frames, an index, and the index's offset.
"""

import io
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from backports import zstd

SUFFIX = ".tracez"

_MOST_HEADER_BYTES = _MOST_DICTIONARY_BYTES = _PIECE_BYTES = 1 << 20
_OFFSET, _COUNT, _BLOCK, _WARP = map(struct.Struct, ("<Q", "<I", "<11I", "<IIQ"))
_PAIR = struct.Struct("<II")
_BLOCK_TEXT = (
    b"#BEGIN_TB\nthread block = %d,%d,%d\ncluster id = %d,%d,%d\ncluster cta = %d,%d,%d\n"
    b"cluster rank = %d\n"
)


class _Stream(io.RawIOBase):
    def __init__(self, pieces: Iterator[bytes]) -> None:
        self._pieces, self._left = filter(None, pieces), memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        left = self._left or memoryview(next(self._pieces, b""))
        size = min(len(buffer), len(left))
        buffer[:size], self._left = left[:size], left[size:]
        return size


@contextmanager
def open_tracez(path: Path) -> Iterator[IO[bytes]]:
    """Reading it raises an exception that says what is amiss, if the file is damaged."""
    with path.open("rb") as frames, path.open("rb") as index:
        yield io.BufferedReader(_Stream(_text(frames, index)))


def _read(file: IO[bytes], form: struct.Struct) -> tuple[int, ...]:
    if len(data := file.read(form.size)) < form.size:
        raise ValueError("it ends within a record")
    return form.unpack(data)


def _text(frames: IO[bytes], index: IO[bytes]) -> Iterator[bytes]:
    header, ends, _ = frames.read(_MOST_HEADER_BYTES).partition(b"\0")
    end = index.seek(0, io.SEEK_END) - _OFFSET.size
    if not ends or end <= len(header):
        raise ValueError("its header has no end")
    index.seek(end)
    [start] = _read(index, _OFFSET)
    frames.seek(len(header) + 1)
    dictionary_bytes, _ = _read(frames, _PAIR)
    if not frames.tell() + dictionary_bytes <= start < end:
        raise ValueError("its last bytes do not point to an index")
    if dictionary_bytes > _MOST_DICTIONARY_BYTES:
        raise ValueError("its dictionary is too large")
    dictionary = zstd.ZstdDict(frames.read(dictionary_bytes)) if dictionary_bytes else None
    yield header + b"\n"

    index.seek(start)
    for _ in range(*_read(index, _COUNT)):
        *place, warps = _read(index, _BLOCK)
        yield _BLOCK_TEXT % tuple(place)
        for warp in range(warps):
            lines, chunks, offset = _read(index, _WARP)
            index.seek(chunks * _COUNT.size, io.SEEK_CUR)
            frames.seek(min(offset, start))
            if lines and _read(frames, _PAIR) != (lines, chunks):
                raise ValueError("its index and a warp disagree")
            yield b"warp = %d\ninsts = %d\n" % (warp, lines)
            for _ in range(chunks if lines else 0):
                yield from _frame(frames, dictionary)
        yield b"#END_TB\n"
    if index.tell() != end:
        raise ValueError("its index does not end where the file does")


def _frame(file: IO[bytes], dictionary: Any) -> Iterator[bytes]:
    """In pieces, since a line of a bulk copy has a number for every element."""
    [left], unpacker = _read(file, _COUNT), zstd.ZstdDecompressor(dictionary)
    while not unpacker.eof:
        data = file.read(min(left, _PIECE_BYTES)) if unpacker.needs_input else b""
        if unpacker.needs_input and not data:
            raise ValueError("a frame is cut short")
        left -= len(data)
        yield unpacker.decompress(data, _PIECE_BYTES)
    file.seek(left, io.SEEK_CUR)
    yield b"\n"

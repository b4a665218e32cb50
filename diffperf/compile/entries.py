"""The files of the cache of compiled code."""

import hashlib
from contextlib import suppress
from pathlib import Path

from diffperf.support.cache import cache_folder, make_room, note_use
from diffperf.support.files import atomic_path


def entry_for(key: object) -> Path:
    return cache_folder() / "compiled" / _digest(repr(key).encode()).decode()


def read_entry(entry: Path) -> bytes | None:
    """None if it is absent or damaged."""
    with suppress(OSError):
        digest, _, stored = entry.read_bytes().partition(b"\n")
        note_use(entry)
        return stored if digest == _digest(stored) else None
    return None


def write_entry(entry: Path, stored: bytes) -> None:
    """A full or read-only cache only costs time."""
    with suppress(OSError):
        with atomic_path(entry) as scratch:
            scratch.write_bytes(_digest(stored) + b"\n" + stored)
        make_room(entry)


def _digest(data: bytes) -> bytes:
    return hashlib.sha256(data).hexdigest().encode()

"""Parsed kernels on disk, keyed by the content of their files and by the parser's source.

An entry is a checksum, a line of JSON and the arrays' bytes. One read restores it, which for a
run of small kernels is many times faster than opening the members of an `.npz`.
"""

import hashlib
import json
import zlib
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from diffperf.support.cache import cache_folder, make_room, note_use
from diffperf.support.files import atomic_path
from diffperf.support.sources import source_digest
from diffperf.trace.kernel import Kernel, Ops, Requests

_ALIGNMENT_BYTES = 8
_CHECKSUM_BYTES = 8
_TABLES = {"ops": Ops, "requests": Requests}


def entry_for(kernel_file: Path) -> Path:
    with kernel_file.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    return cache_folder() / "traces" / f"{digest}.{source_digest('trace')[:16]}"


def write(entry: Path, kernel: Kernel, notes: Counter[str]) -> None:
    """Store a kernel if possible: a full or read-only cache only costs time."""
    fields = {name: value for name, value in vars(kernel).items() if name not in _TABLES}
    for table in _TABLES:
        fields |= {f"{table}.{name}": array for name, array in vars(getattr(kernel, table)).items()}
    arrays = {name: value for name, value in fields.items() if isinstance(value, np.ndarray)}
    index = {
        "scalars": {name: value for name, value in fields.items() if name not in arrays},
        "arrays": {name: (array.dtype.str, array.shape) for name, array in arrays.items()},
        "notes": notes,
    }
    pieces = [memoryview(json.dumps(index).encode() + b"\n")]
    pieces += [array.ravel().view(np.uint8).data for array in arrays.values()]
    with suppress(OSError), atomic_path(entry) as scratch, scratch.open("wb") as file:
        checksum = 0
        file.seek(_CHECKSUM_BYTES)
        for piece in pieces:
            for data in (piece, bytes(-len(piece) % _ALIGNMENT_BYTES)):
                file.write(data)
                checksum = zlib.crc32(data, checksum)
        file.seek(0)
        file.write(b"%08x" % checksum)
    with suppress(OSError):
        make_room(entry)


def read(entry: Path) -> tuple[Kernel, Counter[str]] | None:
    """The stored kernel and notes, or None if the entry is absent or damaged."""
    try:
        with entry.open("rb") as file:
            data = bytearray(entry.stat().st_size)
            file.readinto(data)
    except OSError:
        return None
    checksum = b"%08x" % zlib.crc32(memoryview(data)[_CHECKSUM_BYTES:])
    offset = data.find(b"\n") + 1
    if data[:_CHECKSUM_BYTES] != checksum or not offset:
        return None
    note_use(entry)
    index = json.loads(data[_CHECKSUM_BYTES:offset])
    fields: dict[str, Any] = {
        name: tuple(value) if isinstance(value, list) else value
        for name, value in index["scalars"].items()
    }
    tables: dict[str, dict[str, Any]] = {"": fields} | {table: {} for table in _TABLES}
    for name, (dtype, shape) in index["arrays"].items():
        offset += -offset % _ALIGNMENT_BYTES
        table, _, field = name.rpartition(".")
        tables[table][field] = array = np.ndarray(shape, dtype, data, offset)
        offset += array.nbytes
    fields |= {table: build(**tables[table]) for table, build in _TABLES.items()}
    return Kernel(**fields), Counter(index["notes"])

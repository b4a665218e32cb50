"""The cache's folders, and the limit to their size."""

import math
import os
import re
from contextlib import suppress
from pathlib import Path

import platformdirs

from diffperf.support.errors import InputError

_LIMIT = "DIFFPERF_CACHE_GIB"
_DEFAULT_GIB = 8
_FOLDERS = 2  # each has a share of its own, or one long trace would evict all compiled code
_CHECKS_PER_FILL = 16  # listing a folder after every small entry would take quadratic time
# With the scratch files that a killed process leaves. Any other file is the user's.
_ENTRY = re.compile(r"(\.[0-9a-f]{32}\.)?[0-9a-f]{64}(\.[0-9a-f]{16})?")
_unchecked_bytes: dict[Path, int] = {}


def cache_folder() -> Path:
    """`$DIFFPERF_CACHE`, else the platform's cache folder."""
    _share_bytes()  # a wrong limit is refused before any work
    return Path(os.environ.get("DIFFPERF_CACHE") or platformdirs.user_cache_dir("diffperf"))


def note_use(entry: Path) -> None:
    with suppress(OSError):
        os.utime(entry)


def make_room(new: Path) -> None:
    """After an entry is written, evict those that have gone unused for longest."""
    folder, room_bytes = new.parent, _share_bytes()
    if folder in _unchecked_bytes:
        _unchecked_bytes[folder] += new.stat().st_size
        if _unchecked_bytes[folder] < room_bytes / _CHECKS_PER_FILL:
            return
    _unchecked_bytes[folder], entries = 0, []
    for entry in folder.iterdir():
        with suppress(OSError):  # another process may be evicting too
            if _ENTRY.fullmatch(entry.name):
                entries.append((entry.stat(), entry))
    for status, entry in sorted(entries, key=lambda each: -each[0].st_mtime_ns):
        if status.st_size <= room_bytes:
            room_bytes -= status.st_size
        else:
            entry.unlink(missing_ok=True)


def _share_bytes() -> float:
    given, gib = os.environ.get(_LIMIT) or _DEFAULT_GIB, math.nan
    with suppress(ValueError):
        gib = float(given)
    if not gib >= 0:
        raise InputError(f"{_LIMIT} is {given}, but must be a number of GiB, such as 2 or 0.5")
    return gib * 2**30 / _FOLDERS

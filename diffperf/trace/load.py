"""The entry point: a path in, a `Trace` out."""

import functools
import os
import warnings
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from diffperf.support.errors import InputError, ModelWarning
from diffperf.trace import cache
from diffperf.trace.kernel import Copy, Kernel, Trace
from diffperf.trace.kernel_list import RECORDED_SUFFIX, find_commands
from diffperf.trace.sources import read_sources

MAX_NOTES_SHOWN = 20


def load_trace(
    path: str | os.PathLike, progress: Callable[[int, int], None] | None = None
) -> Trace:
    """Read a trace folder, a kernel list or one kernel file.

    `progress` receives the kernel files done and their total. Unusable input raises
    `InputError`; whatever had to be approximated is reported in one `ModelWarning`.
    """
    path = Path(path)
    commands: list[Kernel | Copy] = []
    notes: Counter[str] = Counter()
    loaded: dict[Path, tuple[Kernel, Counter[str]]] = {}
    try:
        name, entries = find_commands(path)
    except OSError as error:
        raise InputError(f"{error.filename or path}: {error.strerror}.") from error
    sources = functools.cache(read_sources)
    total, done = sum(isinstance(entry, Path) for entry in entries), 0
    for entry in entries:
        if isinstance(entry, Copy):
            commands.append(entry)
            continue
        if entry not in loaded:
            kernel, kernel_notes = _load_kernel(entry)
            source = sources(entry.parent).get(entry.name)
            loaded[entry] = replace(kernel, source=source), kernel_notes
        kernel, kernel_notes = loaded[entry]
        commands.append(kernel)
        notes.update(kernel_notes)
        done += 1
        if progress:
            progress(done, total)
    if notes:
        warnings.warn(_describe(name, notes), ModelWarning, stacklevel=2)
    return Trace(name, tuple(commands))


def _load_kernel(path: Path) -> tuple[Kernel, Counter[str]]:
    if path.suffix == RECORDED_SUFFIX:
        from diffperf.trace.recorded.file import read_launch

        return read_launch(path).kernel, Counter()
    try:
        entry = cache.entry_for(path)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from error
    if cached := cache.read(entry):
        return cached
    # Importing pyarrow takes longer than a cache hit.
    from diffperf.trace.files.reader import read_kernel

    kernel, notes = read_kernel(path)
    cache.write(entry, kernel, notes)
    return kernel, notes


def _describe(name: str, notes: Counter[str]) -> str:
    shown = [f"{note}: {count}" for note, count in notes.most_common(MAX_NOTES_SHOWN)]
    if len(notes) > MAX_NOTES_SHOWN:
        shown.append(f"rarer cases: {len(notes) - MAX_NOTES_SHOWN}")
    return f"Parts of the trace {name} are approximated ({'; '.join(shown)})."

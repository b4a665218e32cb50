"""The lines of source from which a kernel was compiled."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from diffperf.capture.toolchain.sass import Instruction
from diffperf.trace.sources import Source

# Line information may name any file, and a report is passed on.
_SUFFIXES = (".cu", ".cuh", ".h", ".hh", ".hpp", ".hxx", ".inl", ".c", ".cc", ".cpp", ".cxx", ".py")
_MOST_BYTES, _MOST_COLUMNS = 1 << 24, 400
_AROUND = 3  # lines


def source_of(instructions: Sequence[Instruction], binary: Path | None = None) -> Source:
    """A file that is newer than a `binary` of the user's may no longer have the same lines."""
    sass = {each.pc: each.text for each in instructions}
    [(name, _)] = Counter(each.path for each in instructions if each.line).most_common(1) or [
        ("", 0)
    ]
    path, lines = Path(name), []
    if path.suffix.lower() in _SUFFIXES and path.is_file():
        stat = path.stat()
        if stat.st_size <= _MOST_BYTES and not (binary and stat.st_mtime > binary.stat().st_mtime):
            lines = path.read_text(encoding="utf-8-sig", errors="replace").split("\n")
    used = {each.line for each in instructions if each.line}
    shown = {line + step for line in used for step in range(-_AROUND, _AROUND + 1)}
    texts = {n: text.expandtabs(4)[:_MOST_COLUMNS] for n, text in enumerate(lines, 1) if n in shown}
    return Source(path.name, texts, sass)

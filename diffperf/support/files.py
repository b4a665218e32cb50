"""Bounded reads and atomic writes."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

from diffperf.support.errors import InputError
from diffperf.support.outputs.ledger import scratch_for
from diffperf.support.outputs.run import reading, run_writing


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = scratch_for(path)
    try:
        yield scratch
        if planned := run_writing(path):
            run, name = planned
            run.commit(scratch, name)
        else:
            scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def read_bytes(path: Path, limit_bytes: int, what: str) -> bytes:
    """An input that is read whole. A pipe has no size, so it is read up to the limit."""
    reading(path)
    if path.stat().st_size <= limit_bytes:
        with path.open("rb") as file:
            pieces = iter(lambda: file.read(1 << 20), b"")
            if len(data := b"".join(islice(pieces, (limit_bytes >> 20) + 1))) <= limit_bytes:
                return data
    raise InputError(f"{path} is over {limit_bytes >> 20} MiB, too large for {what}")


def write_text(path: Path, text: str) -> None:
    with atomic_path(path) as scratch:
        scratch.write_text(text, encoding="utf-8")

"""Faults in a kernel file, on their way to becoming an `InputError`."""

import numpy as np

from diffperf.support.array_types import Bool


class Fault(Exception):
    """`row` counts from 0 in whatever was being read; callers translate it into a file line."""

    def __init__(self, message: str, row: int | None = None) -> None:
        super().__init__(message)
        self.row = row


def refuse(bad: Bool[np.ndarray, " rows"], message: str, rows: np.ndarray | None = None) -> None:
    """Raise for the first bad entry. `rows` gives each entry's row, if not its position."""
    if bad.any():
        first = int(bad.argmax())
        raise Fault(message, first if rows is None else int(rows[first]))

"""Index arithmetic for rows of different lengths that are stored back to back."""

import numpy as np

from diffperf.support.array_types import Bool, Int64, Integer, Shaped


def starts_of(lengths: Integer[np.ndarray, " rows"]) -> Int64[np.ndarray, " rows"]:
    return np.cumsum(lengths, dtype=np.int64) - lengths


def spans(
    starts: Integer[np.ndarray, " rows"], lengths: Integer[np.ndarray, " rows"]
) -> Int64[np.ndarray, " items"]:
    """`range(start, start + length)` for every row, joined."""
    index = np.repeat(starts - starts_of(lengths), lengths)
    index += np.arange(len(index))
    return index


def changes(values: Shaped[np.ndarray, " items"]) -> Bool[np.ndarray, " items"]:
    """True where a run of equal values begins."""
    changed = np.ones(len(values), bool)
    changed[1:] = values[1:] != values[:-1]
    return changed


def sorted_set(values: Integer[np.ndarray, "..."]) -> Integer[np.ndarray, " distinct"]:
    """`np.unique` hashes, which takes fifty times as long for millions."""
    ordered = np.sort(values, axis=None)
    return ordered[changes(ordered)]


def is_among(
    values: Integer[np.ndarray, " values"], others: Integer[np.ndarray, " others"]
) -> Bool[np.ndarray, " values"]:
    """Likewise for `np.isin`."""
    if not len(others := np.sort(others)):
        return np.zeros(len(values), bool)
    return others.take(np.searchsorted(others, values), mode="clip") == values

"""Searches within groups of rows, in bulk. An absent row is -1."""

import numpy as np

from diffperf.support.array_types import Bool, Int64

Column = Int64[np.ndarray, " rows"]
Mask = Bool[np.ndarray, " rows"]
NEVER = -(1 << 60)  # earlier than any time


def at(values: np.ndarray, rows: Column, absent: int = -1) -> np.ndarray:
    return np.append(values, values.dtype.type(absent))[rows]


def latest(
    groups: Column, values: Column, in_groups: Column, limits: Column, among: Mask | None = None
) -> Column:
    """For each of `in_groups`, its row with the largest value that does not pass the limit."""
    rows = np.arange(len(groups)) if among is None else np.flatnonzero(among)
    ranked = np.sort(values[rows])  # ranks keep the combined key from overflowing
    width = len(rows) + 1
    keys = groups[rows] * width + np.searchsorted(ranked, values[rows], "right")
    order = np.argsort(keys, kind="stable")
    wanted = in_groups * width + np.searchsorted(ranked, limits, "right")
    found = at(rows[order], np.searchsorted(keys[order], wanted, "right") - 1)
    return np.where(at(groups, found) == in_groups, found, -1)


def earliest(
    groups: Column, values: Column, in_groups: Column, limits: Column, among: Mask | None = None
) -> Column:
    """For each of `in_groups`, its first row with a value that reaches the limit."""
    backwards = None if among is None else among[::-1]
    found = latest(groups[::-1], -values[::-1], in_groups, -limits, backwards)
    return np.where(found < 0, -1, len(groups) - 1 - found)


def preceding(groups: Column, among: Mask | None = None) -> Column:
    """For each row, the nearest earlier row of its group."""
    order = np.argsort(groups, kind="stable")
    places = np.arange(len(order))
    marked = places if among is None else np.where(among[order], places, -1)
    found = np.empty_like(order)
    found[order] = at(order, at(np.maximum.accumulate(marked), places - 1))
    return np.where(at(groups, found) == groups, found, -1)


def following(groups: Column, among: Mask | None = None) -> Column:
    """For each row, the nearest later row of its group."""
    found = preceding(groups[::-1], None if among is None else among[::-1])[::-1]
    return np.where(found < 0, -1, len(groups) - 1 - found)


def running_max(groups: Column, values: Column) -> Column:
    """The largest value so far in each row's group."""
    distinct, ranks = np.unique(values, return_inverse=True)
    order = np.argsort(groups, kind="stable")
    offsets = groups[order] * len(distinct)
    result = np.empty_like(values)
    result[order] = distinct[np.maximum.accumulate(ranks[order] + offsets) - offsets]
    return result


def group_max(groups: Column, values: Column, count: int) -> Column:
    result = np.full(count, NEVER)
    np.maximum.at(result, groups, values)
    return result


def combined(*columns: Column) -> Column:
    """A number for each distinct combination of values."""
    numbers = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        ranks = np.unique(column, return_inverse=True)[1]
        numbers = np.unique(numbers * len(column) + ranks, return_inverse=True)[1]
    return numbers


def mask_of(rows: Column, count: int) -> Mask:
    mask = np.zeros(count, bool)
    mask[rows[rows >= 0]] = True
    return mask


def typical(values: Column, otherwise: int) -> int:
    return int(np.median(values)) if len(values) else otherwise

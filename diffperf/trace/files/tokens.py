"""Text as columns: lines, their distinct values and their blank-separated fields."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from diffperf.support.array_types import Bool, Int32, Int64, Integer, Shaped, UInt64
from diffperf.trace.files.faults import Fault, refuse
from diffperf.trace.ragged import spans

Rows = Integer[np.ndarray, " rows"]


def split_lines(text: bytes | memoryview) -> pa.StringArray:
    """A view of `text`, which ends with a line break. Lines keep their breaks."""
    ends = np.flatnonzero(np.frombuffer(text, np.uint8) == ord("\n"))
    offsets = np.zeros(len(ends) + 1, np.int32)
    offsets[1:] = ends + 1
    return pa.StringArray.from_buffers(len(ends), pa.py_buffer(offsets), pa.py_buffer(text))


def distinct(values: pa.Array) -> tuple[pa.Array, Int32[np.ndarray, " rows"]]:
    """The distinct values, in order of first appearance, and each row's index among them."""
    encoded = pc.dictionary_encode(values)
    return encoded.dictionary, encoded.indices.to_numpy()


def distinct_records(
    records: Shaped[np.ndarray, " rows"],
) -> tuple[pa.FixedSizeBinaryArray, Int32[np.ndarray, " rows"]]:
    """`distinct` for a structured array. Hashing is far faster than NumPy's sort of records."""
    buffers = [None, pa.py_buffer(records.view(np.uint8))]
    return distinct(pa.Array.from_buffers(pa.binary(records.itemsize), len(records), buffers))


def flags(values: pa.BooleanArray) -> Bool[np.ndarray, " rows"]:
    return values.to_numpy(zero_copy_only=False)


def matches(values: pa.StringArray, pattern: str) -> Bool[np.ndarray, " rows"]:
    return flags(pc.match_substring_regex(values.view(pa.binary()), pattern))


def strings(values: pa.StringArray) -> list[str]:
    """Lines are never checked to be UTF-8, so stray bytes first surface here."""
    return [value.decode(errors="replace") for value in values.view(pa.binary()).to_pylist()]


class Fields:
    """A cursor on each of many trimmed lines. Reading a field moves the cursor past it."""

    def __init__(self, lines: pa.StringArray, max_splits: int | None = None) -> None:
        split = pc.ascii_split_whitespace(lines, max_splits=max_splits)
        offsets = split.offsets.to_numpy().astype(np.int64)
        self._tokens = split.values
        self._cursor, self._end = offsets[:-1].copy(), offsets[1:]
        self._all = np.arange(len(lines))

    def remaining(self) -> Int64[np.ndarray, " lines"]:
        return self._end - self._cursor

    def last(self) -> pa.StringArray:
        return self._tokens.take(self._end - 1)

    def take(self, name: str, rows: Rows | None = None, counts: Rows | None = None) -> "Column":
        """The next field of each of `rows` (by default all), or their next `counts` fields."""
        rows = self._all if rows is None else rows
        start = self._cursor[rows]
        stop = start + (1 if counts is None else counts)
        refuse(stop > self._end[rows], f"the line ends before its {name}. Is it cut short?", rows)
        self._cursor[rows] = stop
        if counts is not None:
            start, rows = spans(start, counts), np.repeat(rows, counts)
        return Column(name, self._tokens.take(start), rows)


class Column:
    """Fields of one meaning, each with the row that it came from."""

    def __init__(self, name: str, tokens: pa.StringArray, rows: Rows) -> None:
        self.name, self.tokens, self.rows = name, tokens, rows

    def decimal(self) -> Int64[np.ndarray, " fields"]:
        return self._cast(self.tokens, pa.int64(), "a decimal integer")

    def count(self, highest: int) -> Int64[np.ndarray, " fields"]:
        values = self.decimal()
        bad = (values < 0) | (values > highest)
        refuse(bad, f"the {self.name} must be 0 to {highest}", self.rows)
        return values

    def hexadecimal(self) -> UInt64[np.ndarray, " fields"]:
        # Arrow reads hexadecimal digits only after "0x", which traces write on some fields.
        prefixed = pc.binary_replace_slice(self.tokens, 0, 0, "0x")
        tokens = pc.if_else(pc.starts_with(self.tokens, "0x"), self.tokens, prefixed)
        return self._cast(tokens, pa.uint64(), "a hexadecimal number")

    def lookup(self, meaning: Callable[[str], int]) -> Int64[np.ndarray, " fields"]:
        """Apply `meaning` once per distinct word. Its ValueErrors are messages for users."""
        words, index = distinct(self.tokens)
        values: list[int] = []
        try:
            for word in strings(words):
                values.append(meaning(word))
        except ValueError as error:
            raise Fault(str(error), int(self.rows[np.argmax(index == len(values))])) from error
        return np.array(values, np.int64)[index]

    def _cast(self, tokens: pa.StringArray, target: pa.DataType, form: str) -> np.ndarray:
        try:
            return tokens.cast(target).to_numpy()
        except pa.ArrowInvalid as error:
            bad = _first_uncastable(tokens, target)
            word = strings(self.tokens[bad : bad + 1])[0][:40]
            message = f"the {self.name} must be {form}, not {word!r}"
            raise Fault(message, int(self.rows[bad])) from error


def _first_uncastable(tokens: pa.StringArray, target: pa.DataType) -> int:
    """Arrow does not say where a cast failed, so bisect."""
    low, high = 0, len(tokens)
    while high - low > 1:
        middle = (low + high) // 2
        try:
            tokens[low:middle].cast(target)
            low = middle
        except pa.ArrowInvalid:
            high = middle
    return low

"""Sets of designs, as columns that are made a batch at a time."""

import functools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from diffperf.engine.machine import check_policies
from diffperf.engine.policies.contract import PARAMETERS, Bound
from diffperf.gpu import FIELDS, Gpu, flatten
from diffperf.gpu.description import POLICY_KEYS, find_field, is_parameter
from diffperf.support.array_types import Bool, Int, Shaped
from diffperf.support.errors import InputError

MAX_LISTED = 100_000  # each is read as a Python object, of about 3 KiB
MAX_GENERATED = 20_000_000  # about 8 GB of CSV for each trace
_NEARBY = 4096  # designs that are quicker to make together

Columns = dict[str, Shaped[np.ndarray, " designs"]]


@dataclass(frozen=True)
class Batch:
    """Some designs of a set. A choice's column holds positions in its list in `choices`.

    That of a policy's parameter holds NaN for a design that does not set it.
    """

    base: Gpu
    choices: Mapping[str, Sequence[Any]]
    positions: Int[np.ndarray, " designs"]  # in the set
    names: pa.Array
    columns: Columns

    def __len__(self) -> int:
        return len(self.positions)

    def where(self, kept: Bool[np.ndarray, " designs"]) -> "Batch":
        columns = {key: column[kept] for key, column in self.columns.items()}
        names = self.names.filter(kept)
        return replace(self, positions=self.positions[kept], names=names, columns=columns)

    def gpu(self, row: int) -> Gpu:
        numbers = {key: column[row].item() for key, column in self.numbers.items()}
        numbers |= {key: None for key, value in numbers.items() if math.isnan(value)}
        return self.base.replace(numbers | self._chosen(row))

    @property
    def numbers(self) -> Columns:
        return {key: column for key, column in self.columns.items() if key not in self.choices}

    def by_choices(self) -> Iterator[tuple[Int[np.ndarray, " rows"], Gpu]]:
        """The rows that agree on every choice, and `base` with those choices."""
        group = np.zeros(len(self), np.int64)
        for key, values in self.choices.items():
            group = np.unique(group * len(values) + self.columns[key], return_inverse=True)[1]
        for number in range(group.max(initial=-1) + 1):
            rows = np.flatnonzero(group == number)
            yield rows, self.base.replace(self._chosen(rows[0]))

    def map(
        self, function: Callable[..., Any], dtype: type, *columns: Shaped[np.ndarray, " designs"]
    ) -> Shaped[np.ndarray, " designs"]:
        """A value for each design, from a function of a GPU whose numbers are arrays."""
        values: np.ndarray = np.empty(len(self), dtype)
        for rows, gpu in self.by_choices():
            varied = gpu.replace({key: column[rows] for key, column in self.numbers.items()})
            values[rows] = function(varied, *(column[rows] for column in columns))
        return values

    def equals(self, gpu: Gpu, keys: Iterable[str] | None = None) -> Bool[np.ndarray, " designs"]:
        """Which designs have its values, in these of the varied fields or else in all of them."""
        values, same = flatten(gpu), np.ones(len(self), bool)
        for key in self.columns if keys is None else keys:
            column, value = self.columns[key], values.get(key)
            if key in self.choices:
                same &= np.array([each == value for each in self.choices[key]])[column]
            else:
                same &= np.isnan(column) if value is None else column == value
        return same

    def fields(self) -> dict[str, pa.Array]:
        """The columns as a table shows them."""
        return {
            key: pa.array(map(label, self.choices[key])).take(column)
            if key in self.choices
            else pa.array(column, mask=np.isnan(column) if is_parameter(key) else None)
            for key, column in self.columns.items()
        }

    def _chosen(self, row: int) -> dict[str, Any]:
        return {key: values[self.columns[key][row]] for key, values in self.choices.items()}


@dataclass(frozen=True)
class Designs:
    """Variants of `base` that differ from it in `varied`. Iterating gives each name and `Gpu`."""

    base: Gpu
    varied: tuple[str, ...]
    generated: bool  # by a grid or a sample, so that some may be impossible
    _count: int
    _choices: Mapping[str, Sequence[Any]]
    _make: Callable[[int, int], tuple[pa.Array, Columns]]
    _recipe: str = ""  # all that generated designs depend on, besides `base`

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[tuple[str, Gpu]]:
        for batch in self.batches(1024):
            for row, name in enumerate(batch.names.to_pylist()):
                yield name, batch.gpu(row)

    def __repr__(self) -> str:
        return f"<{len(self):,} designs that vary {', '.join(self.varied) or 'nothing'}>"

    @functools.cached_property
    def policies(self) -> tuple[Bound, ...]:
        """Those that users wrote. Each parameter that is set or varied must belong to one."""
        values = flatten(self.base) | {key: 0 for key in self.varied if is_parameter(key)}
        others = [{key: each} for key in POLICY_KEYS for each in self._choices.get(key, ())]
        return check_policies([values | each for each in ({}, *others)])

    def batch(self, start: int, stop: int) -> Batch:
        """A design depends on its position alone, not on how the set is cut."""
        return Batch(self.base, self._choices, np.arange(start, stop), *self._make(start, stop))

    def spread(self, count: int) -> Batch:
        """The whole set, or that many of its designs from all over it."""
        chosen = np.sort(np.random.default_rng(0).choice(len(self), min(count, len(self)), False))
        pieces = []
        for own in np.split(chosen, np.flatnonzero(np.diff(chosen // _NEARBY)) + 1):
            near = self.batch(int(own[0]), int(own[-1]) + 1)
            pieces.append(near.where(np.isin(near.positions, own)))
        columns = {key: np.concatenate([x.columns[key] for x in pieces]) for key in near.columns}
        names = pa.concat_arrays([each.names for each in pieces])
        return replace(near, positions=chosen, names=names, columns=columns)

    def batches(self, size: int, span: range | None = None) -> Iterator[Batch]:
        span = range(len(self)) if span is None else span
        for start in span[::size]:
            yield self.batch(start, min(start + size, span.stop))


def listed_designs(base: Gpu, gpus: Mapping[str, Gpu]) -> Designs:
    """Checked GPUs by name, as their differences from `base`."""
    check_size("the list", len(gpus), MAX_LISTED)
    names, usual = pa.array(map(str, gpus)), flatten(base)
    designs, columns, choices = list(map(flatten, gpus.values())), {}, {}
    parameters = sorted(
        {PARAMETERS + name for gpu in (base, *gpus.values()) for name in gpu.policy}
    )
    for key in (*FIELDS, *parameters):
        field, values = find_field(key), [each.get(key) for each in designs]
        if set(values) == {usual.get(key)}:
            continue
        if field.kind == "choice":
            codes = {value: code for code, value in enumerate(dict.fromkeys(values))}
            choices[key], columns[key] = list(codes), np.array([codes[each] for each in values])
        else:
            columns[key] = np.array(values, field.type)

    def make(start: int, stop: int) -> tuple[pa.Array, Columns]:
        return names[start:stop], {key: column[start:stop] for key, column in columns.items()}

    return Designs(base, tuple(columns), False, len(gpus), choices, make)


def label(value: Any) -> str:
    """A field's value as a command line takes it."""
    if isinstance(value, tuple):
        return f"[{','.join(map(str, value))}]"
    return str(value).lower() if isinstance(value, bool) else str(value).removesuffix(".0")


def check_size(source: object, count: int, limit: int) -> None:
    if not 1 <= count <= limit:
        raise InputError(f"{source} has {count:,} designs, but may have 1 to {limit:,}")

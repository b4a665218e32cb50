"""Two results side by side, or more in order."""

import os
import tempfile
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol, overload, runtime_checkable

from diffperf.diagnose.compare_result import (
    Change,
    Comparison,
    Difference,
    KernelDifference,
    Side,
    Unmatched,
)
from diffperf.diagnose.ranking import Entry, Ranking, timed
from diffperf.results.gpu_label import GpuLabel
from diffperf.results.stack import PARTS
from diffperf.results.stored import Stored, parts_in, read_stored, result_path
from diffperf.support.errors import InputError
from diffperf.support.names import demangled, function_name

_PARTS = (*PARTS, "unexplained")


@runtime_checkable
class Saveable(Protocol):
    def save(self, folder: str | os.PathLike[str]) -> None: ...


@dataclass(frozen=True)
class _Launch:
    number: int
    name: str
    cycles: float | None
    time_us: float | None
    parts: dict[str, float]  # of the stack, and `unexplained`
    leaves: dict[str, float]  # of the tree, by path


@dataclass(frozen=True)
class _Run:
    side: Side
    launches: list[_Launch]
    gpu: dict[str, Any] | None


_Given = str | os.PathLike[str] | Saveable


@overload
def compare(a: _Given, b: _Given) -> Comparison: ...
@overload
def compare(a: _Given, b: _Given, c: _Given, /, *others: _Given) -> Ranking: ...
def compare(a: _Given, b: _Given, *others: _Given) -> Comparison | Ranking:
    """Find how `b` differs from `a`: in total, in each part of the stack and in each kernel.

    With `others`, rank them all by their time.

    Args:
        a, b, others: What `simulate` or `counters` returned, or a folder in which it was saved.

    Raises:
        InputError: One of them is another kind of result, or its file is missing or damaged.
    """
    given = a, b, *others
    inputs = [result_path(x).absolute() for x in given if isinstance(x, str | os.PathLike)]
    if others:
        loaded = (_load(each, f"result {number}") for number, each in enumerate(given, 1))
        return Ranking.of(f"{len(given)} results", False, [_entry(*x) for x in loaded], *inputs)
    first, second = _run(*_load(a, "a")), _run(*_load(b, "b"))
    pairs = _matched(first.launches, second.launches)
    in_a, in_b = [x for x, _ in pairs], [y for _, y in pairs]
    leaves_a, leaves_b = _leaves(first.launches), _leaves(second.launches)
    return Comparison(
        a=first.side,
        b=second.side,
        total=_difference(first.launches, second.launches),
        matched=_difference(in_a, in_b) if pairs else None,
        causes={
            key: Change.of(leaves_a[key], leaves_b[key]) for key in leaves_a if key in leaves_b
        },
        kernels=tuple(
            KernelDifference(
                **vars(_difference([x], [y])),
                name=x.name,
                name_b=y.name,
                number_a=x.number,
                number_b=y.number,
            )
            for x, y in pairs
        ),
        only_a=_unmatched(first.launches, in_a),
        only_b=_unmatched(second.launches, in_b),
        gpu=_differing(first.gpu, second.gpu) if first.gpu and second.gpu else None,
        _inputs=tuple(inputs),
    )


def _load(given: _Given, label: str) -> tuple[Stored, str]:
    """Also returns its name."""
    if isinstance(given, str | os.PathLike):
        stored, name = read_stored(given), os.fspath(given)
    elif isinstance(given, Saveable):
        with tempfile.TemporaryDirectory() as folder:
            given.save(folder)
            stored = replace(read_stored(folder), path=Path(label))
        name = str(stored.fields.get("name", label))
    else:
        raise InputError(f"{label} must be a result or its folder, not a {type(given).__name__}")
    if stored.verb not in ("simulate", "counters"):
        raise InputError(
            f"{name} is a result of {stored.verb}; compare takes those of simulate and counters"
        )
    return stored, name


def _entry(stored: Stored, name: str) -> Entry:
    with stored.reading() as fields:
        label = GpuLabel.stored_in(fields)
    return timed(Entry(name, str(label) if label else None), stored)


def _run(stored: Stored, name: str) -> _Run:
    simulated = stored.verb == "simulate"
    with stored.reading() as fields:
        launches = [
            _Launch(
                number,
                str(each["name"]),
                _number(each["cycles"]),
                _number(each["time_us" if simulated else "duration_us"]),
                # Without a count of cycles, a tree of counters is in nanoseconds.
                parts_in(each["tree"]) if each["cycles"] else {},
                dict(_walk(each["tree"]["children"])) if each["cycles"] else {},
            )
            for number, each in enumerate(fields["kernels" if simulated else "launches"], 1)
        ]
        if not launches:
            raise ValueError("it has no kernel")
        extrapolated, rough = bool(fields.get("extrapolated")), bool(fields.get("rough"))
        label = GpuLabel.stored_in(fields)
        side = Side(name, stored.verb, len(launches), extrapolated, rough, label)
        return _Run(side, launches, dict(fields["gpu"]) if simulated else None)


def _number(value: Any) -> float | None:
    return None if value is None else float(value)


def _walk(nodes: Iterable[Mapping[str, Any]], prefix: str = "") -> Iterator[tuple[str, float]]:
    for node in nodes:
        if node["children"]:
            yield from _walk(node["children"], f"{prefix}{node['name']}/")
        else:
            yield f"{prefix}{node['name']}", float(node["cycles"])


def _matched(a: Sequence[_Launch], b: Sequence[_Launch]) -> list[tuple[_Launch, _Launch]]:
    """Pair the nth launch of a name with the nth; then, of the rest, the nth of a function."""
    partners: dict[int, _Launch] = {}
    keys: tuple[Callable[[str], str], ...] = (demangled, function_name)
    for key in keys:
        taken = {each.number for each in partners.values()}
        waiting: dict[str, deque[_Launch]] = defaultdict(deque)
        for each in b:
            if each.number not in taken:
                waiting[key(each.name)].append(each)
        for each in a:
            if each.number not in partners and (queue := waiting[key(each.name)]):
                partners[each.number] = queue.popleft()
    return [(each, partners[each.number]) for each in a if each.number in partners]


def _unmatched(launches: Sequence[_Launch], matched: Sequence[_Launch]) -> tuple[Unmatched, ...]:
    taken = {each.number for each in matched}
    return tuple(
        Unmatched(each.number, each.name, each.cycles, each.time_us)
        for each in launches
        if each.number not in taken
    )


def _difference(a: Sequence[_Launch], b: Sequence[_Launch]) -> Difference:
    stack_a, stack_b = _stack(a), _stack(b)
    return Difference(
        Change.of(*(_sum([each.cycles for each in side]) for side in (a, b))),
        Change.of(*(_sum([each.time_us for each in side]) for side in (a, b))),
        {part: Change.of(stack_a[part], stack_b[part]) for part in stack_a},
    )


def _sum(values: Sequence[float | None]) -> float | None:
    """A sum with a term missing would pass for a shorter run."""
    return None if None in values else sum(value or 0.0 for value in values)


def _stack(launches: Sequence[_Launch]) -> dict[str, float | None]:
    if any(each.cycles is None for each in launches):
        return dict.fromkeys(_PARTS)
    known = _known([dict.fromkeys(_PARTS, 0.0) | each.parts for each in launches])
    return {part: known.get(part) for part in _PARTS}


def _leaves(launches: Sequence[_Launch]) -> Mapping[str, float]:
    has_cycles = all(each.cycles is not None for each in launches)
    return _known([each.leaves for each in launches]) if has_cycles else {}


def _known(tables: Iterable[Mapping[str, float]]) -> Mapping[str, float]:
    """Their sum. Where cycles are unexplained, a 0 may only mean that a counter is missing."""
    total: Counter[str] = Counter()
    for table in tables:
        total.update(table)
    return +total if total["unexplained"] else total


def _differing(a: Mapping[str, Any], b: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """A field that one release lacks is None there."""
    return {
        key: {"a": a.get(key), "b": b.get(key)} for key in {**a, **b} if a.get(key) != b.get(key)
    }

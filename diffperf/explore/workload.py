"""Traces and their weights: the objective of a sweep or a search."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np

from diffperf.gpu import Gpu
from diffperf.gpu.energy import Events
from diffperf.results.means import combined
from diffperf.sim.figures.events import trace_events
from diffperf.sim.occupancy import Allocation, needs_of, occupancy_of
from diffperf.sim.samples.doubts import Doubts
from diffperf.sim.simulate import TraceLike, as_trace
from diffperf.support.errors import InputError
from diffperf.support.options import is_list, is_positive
from diffperf.trace import Trace

_WEIGHT_SPAN = 1e15  # keeps a weighted time within single precision, in which a search descends


@dataclass(frozen=True)
class Workload:
    traces: tuple[Trace, ...]  # with distinct names
    weights: tuple[float, ...]
    rank: str = "sum"

    def total(self, by_trace: Sequence[Any]) -> Any:
        return combined(self.rank, self.weights, by_trace)

    @cached_property
    def events(self) -> tuple[Events, ...]:
        """Of each trace, without the sectors."""
        return tuple(map(trace_events, self.traces))

    @property
    def weights_by_name(self) -> dict[str, float]:
        return {t.name: weight for t, weight in zip(self.traces, self.weights, strict=True)}

    def check_fit(self, gpu: Gpu, *only: Trace) -> None:
        for trace in only or self.traces:
            for kernel in trace.kernels:
                occupancy_of(kernel, gpu)

    def least_sizes(self, gpu: Gpu) -> dict[str, Any]:
        """The least of each resource that holds a block of every kernel. `gpu` may be a batch."""
        sizes = [Allocation.of(gpu).least_sizes(*block) for block in self._blocks]
        return {key: reduce(np.maximum, (each[key] for each in sizes)) for key in sizes[0]}

    @cached_property
    def _blocks(self) -> set[tuple[int, int, int]]:
        return {needs_of(kernel)[:3] for trace in self.traces for kernel in trace.kernels}

    @property
    def extrapolated(self) -> bool:
        return any(trace.is_extrapolated for trace in self.traces)

    @cached_property
    def doubts(self) -> tuple[Doubts, ...]:
        """About each trace's samples."""
        return tuple(map(Doubts, self.traces))


def load_workload(
    traces: TraceLike | Sequence[TraceLike],
    weights: Sequence[float] | None,
    progress: bool,
    rank: str = "sum",
) -> Workload:
    if rank not in ("sum", "geomean"):
        raise InputError(f"rank must be sum or geomean, not {rank}")
    given: list[Any] = list(traces) if isinstance(traces, list | tuple) else [traces]
    if not given:
        raise InputError("the list of traces is empty")
    weights = [1.0] * len(given) if weights is None else weights
    if not is_list(weights) or len(weights) != len(given) or not all(map(is_positive, weights)):
        raise InputError(
            f"weights must list a positive number for each trace ({len(given)}), not {weights}"
        )
    if not all(1 / _WEIGHT_SPAN <= weight <= _WEIGHT_SPAN for weight in weights):
        raise InputError(
            f"weights must be from {1 / _WEIGHT_SPAN:g} to {_WEIGHT_SPAN:g}, not {weights}"
        )
    loaded = [as_trace(each, progress) for each in given]
    names = _distinct_names(given, [trace.name for trace in loaded])
    named = [replace(trace, name=name) for trace, name in zip(loaded, names, strict=True)]
    return Workload(tuple(named), tuple(map(float, weights)), rank)


def _distinct_names(given: list[TraceLike], names: list[str]) -> list[str]:
    """Namesakes go by their paths, and failing that by their places in the list."""
    uses = Counter(names)
    names = [
        os.fspath(source) if uses[name] > 1 and isinstance(source, str | os.PathLike) else name
        for source, name in zip(given, names, strict=True)
    ]
    # A file's name need not be valid UTF-8, but a table's text must.
    names = [name.encode(errors="backslashreplace").decode() for name in names]
    uses = Counter(names)
    return [f"{name} #{place}" if uses[name] > 1 else name for place, name in enumerate(names, 1)]

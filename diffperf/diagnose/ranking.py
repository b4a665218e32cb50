"""Several results in order of their time."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from diffperf.results.limit import longest_launch
from diffperf.results.stack import PARTS
from diffperf.results.stored import RESULT_FILE, Stored, parts_in, write_result
from diffperf.support.errors import InputError
from diffperf.support.names import function_name
from diffperf.support.outputs import Kind, writing


@dataclass(frozen=True)
class Entry:
    name: str
    gpu: str | None
    folder: str | None = None  # of its own result
    settings: Mapping[str, Any] = field(default_factory=dict)  # its defines and parameters
    error: str | None = None  # why it has no rank
    rank: int | None = None  # from 1
    time_us: float | None = None  # of its kernels
    slowdown: float | None = None  # its time over that of the first
    launches: int = 0
    bound_by: str | None = None  # of its longest kernel
    stack_us: Mapping[str, float] = field(default_factory=dict)
    extrapolated: bool = False
    rough: bool = False


@dataclass(frozen=True)
class Ranking:
    """The fastest first. Those that failed come last."""

    name: str
    is_by_gpu: bool  # each GPU has a ranking of its own
    entries: tuple[Entry, ...]
    _inputs: tuple[Path, ...] = field(default=(), repr=False, compare=False)

    @classmethod
    def of(cls, name: str, is_by_gpu: bool, entries: Sequence[Entry], *inputs: Path) -> "Ranking":
        ranked = []
        for group in dict.fromkeys(each.gpu if is_by_gpu else None for each in entries):
            own = [each for each in entries if not is_by_gpu or each.gpu == group]
            timed = sorted(((x.time_us, n) for n, x in enumerate(own) if x.time_us))
            ranked += [
                replace(own[n], rank=rank, slowdown=time_us / timed[0][0])
                for rank, (time_us, n) in enumerate(timed, 1)
            ]
            ranked += [each for each in own if not each.time_us]
        return cls(name, is_by_gpu, tuple(ranked), inputs)

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write `result.json` in `folder`."""
        public = {key: value for key, value in vars(self).items() if not key.startswith("_")}
        with writing(folder, Kind.RESULT, [RESULT_FILE], reads=self._inputs):
            write_result(folder, "ranking", public)


def timed(entry: Entry, stored: Stored, kernel: str | None = None) -> Entry:
    """With the figures of a result of `simulate` or `counters`, or of one kernel in it."""
    is_simulated = stored.verb == "simulate"
    with stored.reading() as fields:
        every = fields["kernels" if is_simulated else "launches"]
        launches = [x for x in every if kernel in (None, x["name"], function_name(x["name"]))]
        if not launches:
            names = ", ".join(list(dict.fromkeys(function_name(x["name"]) for x in every))[:8])
            raise InputError(f"kernel={kernel} is not among those that ran: {names}.")
        times = [each["time_us" if is_simulated else "duration_us"] for each in launches]
        if not all(times):
            return replace(entry, error="its profile gives no durations.")
        stack_us = dict.fromkeys((*PARTS, "unexplained"), 0.0)
        for each, time_us in zip(launches, times, strict=True):
            for part, cycles in parts_in(each["tree"]).items():
                stack_us[part] += time_us * cycles / each["tree"]["cycles"]
        by_time = [{**each, "cycles": t} for each, t in zip(launches, times, strict=True)]
        return replace(
            entry,
            time_us=float(sum(times)),
            launches=len(launches),
            bound_by=longest_launch(by_time).get("bound_by"),
            stack_us=stack_us,
            extrapolated=bool(fields.get("extrapolated")),
            rough=bool(fields.get("rough")),
        )


def winners(entries: Sequence[Mapping[str, Any]], is_by_gpu: bool) -> list[str]:
    """A sentence for each ranking, from entries as `result.json` has them."""
    sentences = []
    for best in (each for each in entries if each["rank"] == 1):
        rivals = (x for x in entries if not is_by_gpu or x["gpu"] == best["gpu"])
        second = next((each for each in rivals if each["rank"] == 2), None)
        lead = second and f"; {second['name']} takes {second['slowdown'] - 1:.1%} longer"
        if second and second["slowdown"] == 1:
            lead = f", with {second['name']}"
        where = f" on {best['gpu']}" * is_by_gpu
        sentences.append(f"{best['name']} is the fastest{where}{lead or ''}.")
    return sentences

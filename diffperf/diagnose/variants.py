"""Run a program or a launch description in several variants, on several GPUs, and rank them."""

import itertools
import math
import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from diffperf.capture.runtime.properties import architecture_for
from diffperf.capture.timing.effort import check_effort
from diffperf.capture.tracing import trace_cuda
from diffperf.diagnose.programs import PathLike, checked_words, nvcc_flags, paths_of, run
from diffperf.diagnose.ranking import Entry, Ranking, timed
from diffperf.gpu import Gpu
from diffperf.results.stored import RESULT_FILE, read_stored
from diffperf.sim.simulate import GpuLike, as_gpu, simulate
from diffperf.support.errors import InputError, SimulationError
from diffperf.support.outputs import Kind, writing
from diffperf.support.outputs.run import Run
from diffperf.support.resources import DEFAULT_PRESET

MOST_RUNS = 1000
_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)


def variants(
    program: PathLike | Sequence[PathLike],
    out: PathLike,
    gpus: Sequence[str | os.PathLike[str]] | Mapping[str, GpuLike] = (DEFAULT_PRESET,),
    *,
    defines: Mapping[str, Any] | None = None,
    parameters: Mapping[str, Any] | None = None,
    kernel: str | None = None,
    arguments: Sequence[object] = (),
    nvcc: str | Sequence[str] = (),
    exact: bool = False,
    quick: bool = False,
    announce: Callable[[Entry], None] = lambda entry: None,
) -> Ranking:
    """Time every combination on every GPU. Each gets a folder in `out`, beside `result.json`.

    One that does not build, run or end with status 0 is listed with its error, and has no rank.

    Args:
        program: As for `run`, or one launch description.
        out: The folder to write.
        gpus: Presets or files; or anything that `simulate` takes, by name.
        defines: A list of values for each macro of the sources.
        parameters: Likewise, for a description's parameters, or for each `{NAME}` in `arguments`.
        kernel: Count only the launches of this function.
        arguments, nvcc, exact, quick: As for `run`.
        announce: Hears of each variant before it runs.

    Raises:
        InputError: An option is wrong, or every variant fails.
    """
    paths, flags, words = paths_of(program), nvcc_flags(nvcc), checked_words(arguments)
    macros, numbers = _lists("defines", defines), _lists("parameters", parameters)
    is_described = len(paths) == 1 and paths[0].suffix.lower() in (".yaml", ".yml")
    check_effort(exact, quick)
    _check(is_described, macros, numbers, words, bool(flags or quick))
    designs, lists = _designs(gpus), macros | numbers
    if (count := len(designs) * math.prod(map(len, lists.values()))) > MOST_RUNS:
        raise InputError(f"that makes {count:,} runs, and {MOST_RUNS:,} are the most.")

    def one(settings: Mapping[str, Any], gpu: Gpu, folder: Path) -> int | None:
        if is_described:
            target = f"sm_{architecture_for(gpu)}"
            trace_cuda(paths[0], folder, architecture=target, parameters=settings, exact=exact)
            with writing(folder, Kind.TRACE, [RESULT_FILE], adds=True):
                simulate(folder, gpu).save(folder)
            return 0
        own = [f"-D{name}={_spelled(settings[name])}".replace(",", r"\,") for name in macros]
        filled = [_filled(word, {x: settings[x] for x in numbers}) for word in words]
        done = run(paths, folder, gpu, arguments=filled, nvcc=flags + own, exact=exact, quick=quick)
        return 0 if quick else done.status  # a quick run's own checks may well fail

    entries = []
    with writing(out, Kind.TRACE, [RESULT_FILE], reads=paths) as outer:
        runs = itertools.product(designs, itertools.product(*lists.values()))
        for number, (gpu, values) in enumerate(runs):
            settings = dict(zip(lists, values, strict=True))
            name = " ".join(f"{k}={_spelled(x)}" for k, x in settings.items()) or paths[0].name
            announce(entry := Entry(name, gpu, str(number), settings))
            entries.append(_tried(entry, outer, kernel, lambda at: one(settings, designs[gpu], at)))  # noqa: B023
        if all(each.error for each in entries):
            raise InputError(f"every variant failed. For {entries[0].name}: {entries[0].error}")
        ranking = Ranking.of(paths[0].name, bool(lists), entries)
        ranking.save(out)
    return ranking


def _tried(
    entry: Entry, outer: Run, kernel: str | None, one: Callable[[Path], int | None]
) -> Entry:
    folder = outer.folder / str(entry.folder)
    try:
        status = one(folder)
        outer.add(folder.name, is_folder=True)
        if status:
            return replace(entry, error=f"the program ended with status {status}.")
        return timed(entry, read_stored(folder), kernel)
    except (InputError, SimulationError) as error:
        return replace(entry, folder=None, error=str(error))


def _lists(option: str, given: Mapping[str, Any] | None) -> dict[str, list[Any]]:
    if not isinstance(given or {}, Mapping):
        raise InputError(f"{option} must name its values, as in {option}.TILE=[16,32].")
    lists = {}
    for name, each in (given or {}).items():
        values = list(each) if isinstance(each, list | tuple | range) else [each]
        is_plain = all(isinstance(value, int | float | str) for value in values)
        if not (_NAME.fullmatch(str(name)) and values and is_plain):
            raise InputError(
                f"{option}.{name} must be a name with a list, as in {option}.TILE=[16,32]."
            )
        lists[name] = list(dict.fromkeys(values))
    return lists


def _check(
    is_described: bool,
    defines: Mapping[str, Any],
    parameters: Mapping[str, Any],
    words: Sequence[str],
    has_options_of_run: bool,
) -> None:
    if both := defines.keys() & parameters.keys():
        raise InputError(f"{min(both)} is both a define and a parameter. Rename one.")
    if is_described and (defines or words or has_options_of_run):
        raise InputError(
            "a launch description takes only parameters.NAME=, which its own defines can use."
            " defines., nvcc=, quick= and the words after -- are for a program."
        )
    for name in () if is_described else parameters:
        if not any(f"{{{name}}}" in word for word in words):
            raise InputError(
                f"parameters.{name} would change nothing. Put {{{name}}} among the words after --,"
                f" or use defines.{name} for a macro."
            )


def _designs(gpus: Sequence[str | os.PathLike[str]] | Mapping[str, GpuLike]) -> dict[str, Gpu]:
    listed = [gpus] if isinstance(gpus, str) else gpus
    if not listed or not isinstance(listed, Sequence | Mapping):
        raise InputError("gpus must be a list of presets or files, as in gpus=[a100,h100].")
    named = listed if isinstance(listed, Mapping) else {str(each): each for each in listed}
    return {name: as_gpu(each) for name, each in named.items()}


def _spelled(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def _filled(word: str, parameters: Mapping[str, Any]) -> str:
    return re.sub(r"\{(\w+)\}", lambda x: _spelled(parameters.get(x[1], x[0])), word)

"""Run a program or a launch description in several variants, on several GPUs, and rank them."""

import itertools
import math
import os
import re
import shutil
import tempfile
import warnings
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import yaml

from diffperf.capture.runtime.properties import architecture_for
from diffperf.capture.timing.effort import check_effort
from diffperf.capture.tracing import trace_cuda
from diffperf.diagnose.programs import (
    PathLike,
    checked_words,
    nvcc_flags,
    paths_of,
    run,
    sources_in,
)
from diffperf.diagnose.ranking import Entry, Ranking, timed
from diffperf.gpu import Gpu
from diffperf.results.stored import RESULT_FILE, read_stored
from diffperf.sim.simulate import GpuLike, as_gpu, simulate
from diffperf.support.errors import InputError, ModelWarning, SimulationError
from diffperf.support.outputs import Kind, writing
from diffperf.support.outputs.run import Run
from diffperf.support.resources import DEFAULT_PRESET

MOST_RUNS = 1000
_PLACE = re.compile(r"\{([A-Za-z_]\w*)\}")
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
    if macros and not is_described and not sources_in(paths, flags):
        raise InputError(f"defines. is for sources, and {paths[0]} is not one. Use parameters.")
    designs, lists = _designs(gpus), macros | numbers
    if (count := len(designs) * math.prod(map(len, lists.values()))) > MOST_RUNS:
        raise InputError(f"that makes {count:,} runs, and {MOST_RUNS:,} are the most.")

    def one(settings: Mapping[str, Any], gpu: Gpu, folder: Path) -> int | None:
        if is_described:
            target, values = (
                f"sm_{architecture_for(gpu)}",
                {k: _number(x) for k, x in settings.items()},
            )
            trace_cuda(paths[0], folder, architecture=target, parameters=values, exact=exact)
            with writing(folder, Kind.TRACE, [RESULT_FILE], adds=True):
                simulate(folder, gpu).save(folder)
            return 0
        own = [f"-D{name}={_spelled(settings[name])}".replace(",", r"\,") for name in macros]
        filled = [_filled(word, settings) for word in words]
        done = run(paths, folder, gpu, arguments=filled, nvcc=flags + own, exact=exact, quick=quick)
        return 0 if quick else done.status  # a quick run's own checks may well fail

    entries: list[Entry] = []
    # An earlier ranking and its folders stay as they are until this one is whole.
    with (
        writing(out, Kind.TRACE, [RESULT_FILE], reads=paths) as outer,
        tempfile.TemporaryDirectory(prefix="diffperf-") as scratch,
    ):
        runs = itertools.product(designs, itertools.product(*lists.values()))
        for number, (gpu, values) in enumerate(runs):
            settings = dict(zip(lists, values, strict=True))
            name = " ".join(f"{k}={_spelled(x)}" for k, x in settings.items()) or paths[0].name
            announce(entry := Entry(name, gpu, str(number), settings))
            folder = Path(scratch, str(number))
            entry = _tried(entry, partial(one, settings, designs[gpu], folder))
            entries.append(entry if entry.error else timed(entry, read_stored(folder), kernel))
        if all(each.error for each in entries):
            first = entries[0]
            raise InputError(
                f"every variant failed. For {first.name}: {first.error}{_clash(first, macros)}"
            )
        _warn_of_idle(lists, entries)
        _adopt(outer, [Path(scratch, each.folder) for each in entries if each.folder])
        ranking = Ranking.of(paths[0].name, bool(lists), entries)
        ranking.save(out)
    return ranking


def _tried(entry: Entry, one: Callable[[], int | None]) -> Entry:
    try:
        status = one()
    except (InputError, SimulationError) as error:
        return replace(entry, folder=None, error=str(error))
    return replace(entry, error=f"the program ended with status {status}." if status else None)


def _clash(entry: Entry, macros: Mapping[str, Any]) -> str:
    is_in_header = macros and re.search(r"build:\n.*/include/", entry.error or "")
    return "\nA macro's name may be one that CUDA's headers use. Rename it." * bool(is_in_header)


def _warn_of_idle(lists: Mapping[str, list[Any]], entries: Sequence[Entry]) -> None:
    for name in (each for each, values in lists.items() if len(values) > 1):
        times = defaultdict(set)
        for each in entries:
            others = tuple(_spelled(x) for key, x in each.settings.items() if key != name)
            times[each.gpu, others].add(each.time_us)
        if all(len(each) == 1 for each in times.values()):
            message = f"{name} changes no time. A source that defines it too needs an #ifndef."
            warnings.warn(message, ModelWarning, stacklevel=3)


def _adopt(outer: Run, folders: Sequence[Path]) -> None:
    outer.clear()
    for folder in folders:
        target = outer.folder / folder.name
        if os.path.lexists(target):
            raise InputError(f"{target} is in the way, with files of yours. Give another out=.")
        outer.add(folder.name, is_folder=True)
        shutil.move(folder, target)


def _number(value: Any) -> Any:
    """A description computes with its parameters."""
    return (
        yaml.safe_load(value)
        if isinstance(value, str) and re.fullmatch(r"[\w.+-]+", value)
        else value
    )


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
        lists[name] = list({_spelled(value): value for value in values}.values())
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
    for name in {x for word in words for x in _PLACE.findall(word)} - {*defines, *parameters}:
        message = (
            f"{{{name}}} goes to the program as it is. Give it values with parameters.{name}=."
        )
        warnings.warn(message, ModelWarning, stacklevel=3)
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
    return _PLACE.sub(lambda x: _spelled(parameters.get(x[1], x[0])), word)

"""The launch description: a source, its buffers and its launches."""

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from diffperf.capture.launches.buffers import PlannedBuffer, plan_buffers
from diffperf.capture.launches.entries import Entry, read_entries
from diffperf.capture.toolchain.architectures import checked_architecture
from diffperf.isa.terms import WARP_SIZE
from diffperf.support.array_types import Shaped
from diffperf.support.errors import InputError
from diffperf.trace.header import MAX_BLOCK_THREADS, MAX_GRID_BLOCKS

FORMAT_VERSION = 1

DescriptionLike: TypeAlias = str | os.PathLike | Mapping[str, Any]

_OPTIONAL = (
    "architecture",
    "parameters",
    "defines",
    "options",
    "buffers",
    "symbols",
    "l2",
    "timed",
)
_MAX_GRID, _MAX_BLOCK = ((1 << 31) - 1, 65535, 65535), (1024, 1024, 64)


@dataclass(frozen=True)
class Launch:
    kernel: str
    grid: tuple[int, int, int]
    block: tuple[int, int, int]
    shared_bytes: int  # dynamic
    arguments: list[Entry]  # only the compiled kernel knows their types
    entry: Entry

    @property
    def block_warps(self) -> int:
        return -(-math.prod(self.block) // WARP_SIZE)


@dataclass(frozen=True)
class Description:
    source: Path
    architecture: str | None
    options: list[str]  # for the compiler
    parameters: dict[str, Any]
    planned: dict[str, PlannedBuffer]
    symbols: dict[str, Entry]  # a __constant__ or __device__ variable, and the buffer that fills it
    launches: list[Launch]
    is_l2_warm: bool
    timed_parameters: dict[str, Any]  # what changes when a real GPU is timed
    work: float
    entry: Entry

    @cached_property
    def buffers(self) -> dict[str, Shaped[np.ndarray, "..."]]:
        """Allocated on first use, which is after every limit has been checked."""
        return {name: np.ascontiguousarray(each.make()) for name, each in self.planned.items()}

    @property
    def input_files(self) -> list[Path]:
        return [each.file for each in self.planned.values() if each.file]


def declared_parameters(description: DescriptionLike) -> dict[str, Any]:
    fields = _root(description)[0].mapping()
    return _parameters(fields["parameters"]) if "parameters" in fields else {}


def buffer_file(name: str) -> str:
    """Where a final buffer is saved, in the trace's folder."""
    return f"buffers/{name}.npy"


def buffer_files(description: DescriptionLike) -> list[str]:
    fields = _root(description)[0].mapping()
    return list(map(buffer_file, fields["buffers"].mapping())) if "buffers" in fields else []


def _root(description: DescriptionLike) -> tuple[Entry, Path]:
    """The top entry, and the folder that paths start from."""
    if isinstance(description, Mapping):
        return Entry({"format_version": FORMAT_VERSION, **description}, "the description"), Path()
    return read_entries(Path(description)), Path(description).parent


def _parameters(entry: Entry) -> dict[str, Any]:
    values = {}
    for name, each in entry.mapping().items():
        value = each.value.item() if isinstance(each.value, np.generic) else each.value
        if not (name.isidentifier() and isinstance(value, int | float | str)):
            each.refuse("a parameter has a plain name, and a number or a word as its value")
        values[name] = int(value) if isinstance(value, bool) else value
    return values


def read_description(
    description: DescriptionLike,
    architecture: str | None = None,
    parameters: Mapping[str, Any] | None = None,
) -> Description:
    root, folder = _root(description)
    if (version := root.mapping().get("format_version")) and version.number() != FORMAT_VERSION:
        version.refuse(f"this release reads version {FORMAT_VERSION}. Upgrade diffperf")
    values = declared_parameters(description)
    changes = _parameters(Entry(parameters or {}, root.origin, "parameters"))
    _check_declared(root, changes, values)
    values |= changes
    root = replace(root, parameters=values)
    fields = root.fields(["format_version", "source", "launches"], _OPTIONAL)

    def mapping(key: str) -> dict[str, Entry]:
        return fields[key].mapping() if key in fields else {}

    if architecture is None and "architecture" in fields:
        name = fields["architecture"].text()
        try:
            architecture = checked_architecture(name)
        except InputError as error:
            fields["architecture"].refuse(
                str(error).removeprefix("architecture ").removesuffix(".")
            )
    if architecture is not None:
        architecture = checked_architecture(str(architecture))
    options = [f"-D{name}={entry.text()}" for name, entry in mapping("defines").items()]
    options += [each.text() for each in fields["options"].items()] if "options" in fields else []
    if not (launches := [_launch(each) for each in fields["launches"].items()]):
        fields["launches"].refuse("add a launch")
    for name, entry in mapping("buffers").items():
        if name in values:
            entry.refuse("a parameter has this name too. Rename one")
    timed_parameters, work = {}, 1.0
    if "timed" in fields:
        timed = fields["timed"].fields(["parameters", "work"], [])
        timed_parameters, work = _parameters(timed["parameters"]), timed["work"].number()
        _check_declared(timed["parameters"], timed_parameters, values)
        if not 0 < work < math.inf:
            timed["work"].refuse("must be positive")
    return Description(
        source=fields["source"].path(folder),
        architecture=architecture,
        options=options,
        parameters=values,
        planned=plan_buffers(mapping("buffers"), folder),
        symbols=mapping("symbols"),
        launches=launches,
        is_l2_warm="l2" not in fields or fields["l2"].text(["warm", "cold"]) == "warm",
        timed_parameters=timed_parameters,
        work=work,
        entry=root,
    )


def _check_declared(entry: Entry, names: Mapping[str, Any], declared: Mapping[str, Any]) -> None:
    if unknown := [name for name in names if name not in declared]:
        entry.refuse(
            f"{unknown[0]} is not a parameter (parameters: {', '.join(declared) or 'none'})"
        )


def _launch(entry: Entry) -> Launch:
    fields = entry.fields(["kernel", "grid", "block"], ["arguments", "shared_bytes"])
    return Launch(
        kernel=fields["kernel"].text(),
        grid=_dimensions(fields["grid"], _MAX_GRID, MAX_GRID_BLOCKS),
        block=_dimensions(fields["block"], _MAX_BLOCK, MAX_BLOCK_THREADS),
        shared_bytes=fields["shared_bytes"].whole(0, 1 << 20) if "shared_bytes" in fields else 0,
        arguments=fields["arguments"].items() if "arguments" in fields else [],
        entry=entry,
    )


def _dimensions(entry: Entry, limits: tuple[int, int, int], total: int) -> tuple[int, int, int]:
    if not 1 <= len(entry.items()) <= 3:
        entry.refuse("give one to three sizes")
    sizes = [each.whole(1, limit) for each, limit in zip(entry.items(), limits, strict=False)]
    x, y, z = [*sizes, 1, 1][:3]
    if x * y * z > total:
        entry.refuse(f"{x * y * z} in all is more than {total}")
    return x, y, z

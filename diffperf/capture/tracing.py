"""The entry point: a launch description in, a trace and the final buffers out."""

import functools
import lzma
import math
import os
import warnings
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from diffperf.capture.emulator.faults import refusal
from diffperf.capture.emulator.running import Emulator
from diffperf.capture.launches.description import (
    DescriptionLike,
    Launch,
    buffer_file,
    read_description,
)
from diffperf.capture.launches.loaded import Loaded
from diffperf.capture.launches.module import Module
from diffperf.capture.toolchain.source_text import source_of
from diffperf.support.array_types import Shaped
from diffperf.support.errors import InputError, ModelWarning
from diffperf.support.files import atomic_path
from diffperf.support.outputs import Kind, writing
from diffperf.support.progress import progress_bar
from diffperf.trace.assembly import MAX_ROWS
from diffperf.trace.kernel import Copy
from diffperf.trace.kernel_list import copy_line
from diffperf.trace.recorded.recording import Recording, joined
from diffperf.trace.recorded.text import blocks_text, header_text
from diffperf.trace.sources import SOURCES_FILE, write_sources

# Warp instructions of one launch: some minutes of tracing, and a few GiB once it is loaded.
MAX_UNASKED_INSTRUCTIONS = 100_000_000
MAX_BATCH_BYTES = 1 << 30  # of the records of blocks that have not ended

_TELLING_INSTRUCTIONS = 1_000_000  # the blocks that ran so many show the size of the others


class GridTooLarge(InputError):
    """A sample of the launch may still be traced."""


@dataclass(frozen=True)
class TracedLaunch:
    name: str
    blocks: int  # in the grid
    traced_blocks: int
    warp_instructions: int  # of the traced blocks


@dataclass(frozen=True)
class Capture:
    """What `trace_cuda` wrote, and what the kernels computed."""

    path: Path  # the trace folder
    launches: tuple[TracedLaunch, ...]
    buffers: dict[str, Shaped[np.ndarray, "..."]]  # after the last launch
    _inputs: tuple[Path, ...] = field(default=(), repr=False)

    @property
    def is_complete(self) -> bool:
        """False if the last launch was sampled: `buffers` then lack its other blocks' results."""
        return self.launches[-1].traced_blocks == self.launches[-1].blocks

    def save_buffers(self) -> None:
        """Write `buffers/NAME.npy` in the trace folder."""
        files = {buffer_file(name): array for name, array in self.buffers.items()}
        with writing(self.path, Kind.TRACE, files, reads=self._inputs, adds=True):
            for name, array in files.items():
                with atomic_path(self.path / name) as scratch:
                    np.save(scratch, array)


def trace_cuda(
    description: DescriptionLike,
    out: str | os.PathLike,
    *,
    architecture: str | None = None,
    parameters: Mapping[str, Any] | None = None,
    max_blocks: int | None = None,
    exact: bool = False,
    progress: bool = False,
) -> Capture:
    """Compile CUDA source, execute it without a GPU, and write its trace in the folder `out`.

    `description` is a launch description's path, or a dict with the same keys whose buffers may
    be NumPy arrays; those are copied, not changed. `architecture` and `parameters` replace its
    own. Grids are traced whole, unless `max_blocks` asks for a sample of their first blocks.
    A launch of over 100 million warp instructions needs either that or `exact`. A kernel that
    cannot run raises `InputError`.
    """
    module = Module(read_description(description, architecture, parameters))
    return trace_module(module, Path(out), max_blocks, exact, progress)


def trace_module(
    module: Module,
    out: Path,
    max_blocks: int | None = None,
    exact: bool = False,
    progress: bool = False,
) -> Capture:
    if max_blocks is not None and (type(max_blocks) is not int or max_blocks < 1):
        raise InputError(f"max_blocks must be a whole number of 1 or more, not {max_blocks}.")
    if not isinstance(exact, bool):
        raise InputError(f"exact must be true or false, not {exact}.")
    if exact and max_blocks:
        raise InputError("exact=true traces every block. Leave out either it or max_blocks.")
    limit = MAX_ROWS if exact or max_blocks else MAX_UNASKED_INSTRUCTIONS
    for launch in module.description.launches:  # before the first one takes its time
        _check_size(launch, _blocks_to_trace(launch, max_blocks) * launch.block_warps, limit)
    description, loaded = module.description, Loaded(module)
    commands = [
        copy_line(Copy(loaded.addresses[name], array.nbytes))
        for name, array in description.buffers.items()
        if description.is_l2_warm
    ]
    launches, emulator, sources = [], Emulator(loaded.memory), {}
    binary = None if module.is_from_source else description.source
    source_for = functools.cache(lambda code: source_of(code.instructions, binary))
    # No file is replaced until every launch has succeeded, and the list goes last.
    with ExitStack() as stack:
        files = trace_files(out, len(description.launches))
        stack.enter_context(writing(out, Kind.TRACE, files, reads=description.input_files))
        listing = stack.enter_context(atomic_path(out / "kernelslist.g"))
        for number, launch in enumerate(description.launches, 1):
            program, blocks = loaded.program(launch), math.prod(launch.grid)
            traced = _blocks_to_trace(launch, max_blocks)
            traced += -traced % program.cluster_blocks
            # A later launch may read anything that this one writes.
            executed = traced if launch is description.launches[-1] else blocks
            commands.append(f"kernel-{number}.traceg.xz")
            sources[commands[-1]] = source_for(program.code)
            scratch = stack.enter_context(atomic_path(out / commands[-1]))
            bar = progress_bar(progress, f"Tracing {launch.kernel}", executed)
            with bar as advance, lzma.open(scratch, "wb", preset=0) as file:
                header, count = program.header(loaded.names, traced < blocks), 0
                file.write(header_text(header, number))
                emulator.start(program)
                for batch in emulator.batches(range(traced)):
                    recording = _record(emulator, batch)
                    count += recording.instructions
                    if count > min(_TELLING_INSTRUCTIONS, limit):
                        _check_size(launch, count * traced // batch.stop, limit)
                    file.writelines(blocks_text(header, [recording]))
                    advance(len(batch))
                for batch in emulator.batches(range(traced, executed)):
                    _record(emulator, batch)
                    advance(len(batch))
            print(b"".join(emulator.printed).decode(errors="replace"), end="")
            emulator.printed.clear()
            launches.append(TracedLaunch(program.name, blocks, traced, count))
        write_sources(out, sources)
        listing.write_text("".join(f"{command}\n" for command in commands), encoding="utf-8")
    capture = Capture(out, tuple(launches), loaded.arrays, tuple(description.input_files))
    if not capture.is_complete:
        last = launches[-1]
        warnings.warn(
            f"Only the first {last.traced_blocks:,} of the {last.blocks:,} blocks of {last.name} "
            "ran, so the buffers are incomplete. Raise max_blocks to run more.",
            ModelWarning,
            stacklevel=3,
        )
    return capture


def trace_files(out: Path, launches: int) -> list[str]:
    """Any other kernel list in the folder is in the way too, since it would be read with ours."""
    kernels = (f"kernel-{number}.traceg.xz" for number in range(1, launches + 1))
    return [
        "kernelslist.g",
        SOURCES_FILE,
        *kernels,
        *sorted(x.name for x in out.glob("kernelslist_ctx_*")),
    ]


def _blocks_to_trace(launch: Launch, max_blocks: int | None) -> int:
    return min(blocks := math.prod(launch.grid), max_blocks or blocks)


def _check_size(launch: Launch, instructions: int, limit: int) -> None:
    if instructions > limit:
        whole = ", or trace it all the same with exact=true" * (instructions <= MAX_ROWS)
        raise GridTooLarge(
            f"{launch.kernel} is too large to trace: {instructions:,} warp instructions or so,"
            f" where a launch may have {limit:,}. Make the problem smaller, or ask for a sample of"
            f" its {math.prod(launch.grid):,} blocks with a small max_blocks=N{whole}."
        )


def _record(emulator: Emulator, blocks: range) -> Recording:
    pieces, size_bytes = [], 0
    for new in emulator.run(blocks):
        pieces += [piece.recording.by_warp() for piece in new]
        size_bytes += sum(piece.recording.size_bytes for piece in new)
        if size_bytes > MAX_BATCH_BYTES and (place := emulator.place()):
            count = sum(each.instructions for each in pieces)
            raise refusal(
                place,
                f"still running after {count:,} instructions, so the loop is endless or too long"
                " to trace. Shorten it",
            )
    return joined(pieces).by_warp()

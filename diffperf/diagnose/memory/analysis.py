"""The entry point: a trace's path in, each array's use and advice out."""

import math
import os
import warnings
from collections.abc import Iterator
from numbers import Real
from pathlib import Path

import numpy as np

from diffperf.diagnose.memory.address_ranges import union
from diffperf.diagnose.memory.batches import Batch, read_batches
from diffperf.diagnose.memory.counts import Counts, count_arrays
from diffperf.diagnose.memory.findings import findings_of
from diffperf.diagnose.memory.kernel_on_gpu import KernelOnGpu
from diffperf.diagnose.memory.lanes import ADDRESS_LIMIT, Lanes
from diffperf.diagnose.memory.layout import Array, find_arrays
from diffperf.diagnose.memory.result import ArrayUse, KernelMemory, MemoryUse
from diffperf.diagnose.memory.verdicts import advise_device, advise_shared
from diffperf.results.gpu_label import GpuLabel
from diffperf.sim.simulate import GpuLike, as_gpu, as_trace
from diffperf.support.array_types import Int64
from diffperf.support.errors import InputError, ModelWarning
from diffperf.support.names import short_name
from diffperf.support.progress import progress_bar
from diffperf.support.resources import example_trace
from diffperf.trace import Copy, Kernel, Trace
from diffperf.trace.array_names import ArrayNames
from diffperf.trace.files.reader import open_kernel
from diffperf.trace.kernel_list import find_commands

KEPT_BYTES = 64 << 20  # a kernel with more accesses is read again rather than held


def memory(
    trace: str | os.PathLike[str] | None = None,
    gpu: GpuLike = "rtx3070",
    *,
    promote_reuse: float = 4,
    progress: bool = False,
) -> MemoryUse:
    """Count the footprint and reuse of each shared and device array, and say which to move.

    Args:
        trace: An Accel-Sim folder, kernel list or kernel file. None takes the bundled example.
        gpu: A `Gpu`, or anything that `load_gpu` takes. It decides what fits, and occupancy.
        promote_reuse: How often a block must use each byte of a device array to promote it.
        progress: Whether to show a progress bar on standard error.

    Raises:
        InputError: The trace or the GPU cannot be used, or a block does not fit an SM.
    """
    if not isinstance(trace, str | os.PathLike | None):
        raise InputError("memory needs the trace's path: a loaded trace has no lanes' addresses.")
    if not (isinstance(promote_reuse, Real) and 1 < float(promote_reuse) < math.inf):
        raise InputError(f"promote_reuse must be a number above 1, not {promote_reuse}.")
    path = example_trace() if trace is None else Path(trace)
    design, loaded = as_gpu(gpu), as_trace(path, progress)
    launches: dict[Path, KernelOnGpu] = {}
    found: dict[tuple[Path, bytes], KernelMemory] = {}  # a program may repeat a launch
    kernels, work = [], sum(kernel.warp_instructions for kernel in loaded.kernels)
    _check_loops(loaded)
    with progress_bar(progress, "Counting", work) as advanced:
        for kernel, (file, copies) in zip(loaded.kernels, _files_and_copies(path), strict=True):
            if (key := (file, copies.tobytes())) not in found:
                launch = launches[file] = KernelOnGpu(kernel, design)
                counted = [] if _has_cut_loops(kernel) else _count(file, kernel, copies)
                uses = tuple(_use(*each, launch, promote_reuse) for each in counted)
                shape = kernel.grid, kernel.block, len(kernel.warp_length)
                needs = kernel.shared_bytes, kernel.registers, launch.occupancy
                found[key] = KernelMemory(kernel.name, *shape, *needs, uses)
            kernels.append(found[key])
            advanced(kernel.warp_instructions)
    if hiding := sum(launch.hides_shared_accesses for launch in launches.values()):
        warnings.warn(
            "A trace has no shared addresses for LDGSTS, GMMA and bulk copies. In kernels with"
            f" those ({hiding} here), shared arrays get no advice, their reuse may be far off, and"
            " what bulk copies move is not counted.",
            ModelWarning,
            stacklevel=2,
        )
    findings, label = findings_of(kernels), GpuLabel.of(design, [loaded])
    return MemoryUse(loaded.name, design, float(promote_reuse), tuple(kernels), findings, label)


def _has_cut_loops(kernel: Kernel) -> bool:
    return any(part.halved and part.kernel.ops is kernel.ops for part in kernel.parts)


def _check_loops(trace: Trace) -> None:
    """Shortened loops would understate every footprint and reuse."""
    if cut := [kernel.name for kernel in trace.kernels if _has_cut_loops(kernel)]:
        message = (
            f"The loops of {short_name(cut[0], 60)} were recorded in part, so its arrays cannot be"
            " counted. Run the program with exact=true, or on a smaller problem."
        )
        if len(cut) == len(trace.kernels):
            raise InputError(message)
        warnings.warn(f"{message} Such launches: {len(cut):,}.", ModelWarning, stacklevel=3)


def _files_and_copies(path: Path) -> Iterator[tuple[Path, Int64[np.ndarray, "copies 2"]]]:
    """Each kernel file, with the ranges that were copied to the device before it."""
    copies = np.empty((0, 2), np.int64)
    recent: list[tuple[int, int]] = []
    for command in find_commands(path)[1]:
        if not isinstance(command, Copy):
            if recent:
                copies, recent = union(np.concatenate([copies, recent])), []
            yield command, copies
        elif command.address < command.address + command.size_bytes < ADDRESS_LIMIT:
            recent.append((command.address, command.address + command.size_bytes))


def _count(
    file: Path, kernel: Kernel, copies: Int64[np.ndarray, "copies 2"]
) -> list[tuple[Array, Counts]]:
    """One pass finds the arrays, and a second counts them."""
    kept: list[Batch] = []
    size_bytes = 0

    def keeping(batches: Iterator[Batch]) -> Iterator[Lanes]:
        nonlocal size_bytes
        for batch in batches:
            size_bytes += batch.size_bytes
            kept.append(batch)
            if size_bytes > KEPT_BYTES:
                kept.clear()
            yield batch.lanes

    with open_kernel(file) as body:
        names = ArrayNames.of(body.header)
        arrays = find_arrays(keeping(read_batches(body, kernel)), kernel, names, copies)
    if size_bytes <= KEPT_BYTES:
        counts = count_arrays(kept, arrays)
    else:
        with open_kernel(file) as body:
            counts = count_arrays(read_batches(body, kernel), arrays)
    return list(zip(arrays, counts, strict=True))


def _use(array: Array, counts: Counts, launch: KernelOnGpu, promote_reuse: float) -> ArrayUse:
    if array.is_shared:
        advice = advise_shared(array, counts, launch)
    else:
        advice = advise_device(array, counts, launch, promote_reuse)
    after = launch.occupancy_with(advice.added_shared_bytes, advice.added_registers)
    cell_bytes, sites = array.element_bytes, array.sites
    return ArrayUse(
        name=array.name,
        space="shared" if array.is_shared else "device",
        advice=advice.action,
        target=advice.target,
        footprint_bytes=counts.most_footprint * cell_bytes,
        reuse=counts.reads / max(counts.values, 1),
        block_reuse=counts.reads / max(counts.footprint, 1),
        warp_reuse=counts.warp_reads / max(counts.footprint, 1),
        block_stores=counts.writes / max(counts.footprint, 1),
        min_reuse=counts.min_reuse or 0,
        max_reuse=counts.max_reuse,
        live_bytes=counts.most_live * cell_bytes,
        size_bytes=array.size_bytes,
        touched_bytes=counts.touched.count() * cell_bytes,
        element_bytes=cell_bytes,
        read_bytes=(counts.reads - counts.atomics) * cell_bytes,
        written_bytes=counts.writes * cell_bytes,
        atomic_bytes=counts.atomics * cell_bytes,
        warp_instructions=counts.instructions,
        unread_share=counts.unread_values / max(counts.values, 1),
        exchanged_share=counts.exchanged_reads / max(counts.reads, 1),
        indexing="irregular" if counts.is_irregular else "regular",
        origin=array.origin,
        address=f"{array.address:#x}",
        first_pc=f"{sites['pc'].min():#06x}" if len(sites) else "",
        source_lines=", ".join(str(line) for line in np.unique(sites["source_line"]) if line),
        reason=advice.reason,
        shared_bytes_after=launch.kernel.shared_bytes + advice.added_shared_bytes,
        registers_after=launch.kernel.registers + advice.added_registers,
        blocks_per_sm_after=after.blocks_per_sm,
        warps_per_sm_after=after.warps_per_sm,
    )

"""Signs that a sample does not stand for its grid, which make its time a rough guess.

No sample can show that it does: the other blocks may do anything.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from diffperf.gpu import Gpu
from diffperf.sim.occupancy import needs_of
from diffperf.sim.samples.prefixes import ENOUGH_WAVES, block_rows, prefix_blocks, wave_blocks
from diffperf.support.array_types import Float
from diffperf.trace.kernel import FIRST_LOCAL_LINE, LINE_BYTES, Kernel, Kind, Trace

_TOLERANCE = 0.05
_PARTS = 4  # of the sample, whose work is compared


class Doubts:
    """About the samples of one trace."""

    def __init__(self, trace: Trace) -> None:
        self._samples = [_Sample(kernel) if kernel.is_sample else None for kernel in trace.kernels]
        self._data_lines = 0.0  # that the whole grids touch
        if any(self._samples):
            kernels = trace.kernels
            growths = [each.growth if each else 1.0 for each in self._samples]
            lines, line = np.unique(np.concatenate([k.lines for k in kernels]), return_inverse=True)
            stands_for = np.zeros(len(lines))
            np.maximum.at(stands_for, line, np.repeat(growths, [len(k.lines) for k in kernels]))
            self._data_lines = stands_for[lines < FIRST_LOCAL_LINE].sum()

    def of(self, gpu: Gpu) -> list[tuple[str, ...]]:
        """For each kernel, in words."""
        return [tuple(self._worded(each, gpu)) if each else () for each in self._samples]

    def exist(self, gpu: Gpu) -> Any:
        """Whether there is any. The GPU's numbers may be arrays."""
        found: Any = False
        for sample in filter(None, self._samples):
            found = found | bool(sample.own_doubts) | sample.is_short(gpu)
            found = found | self._misses_evictions(sample, gpu)
        return found

    def _worded(self, sample: "_Sample", gpu: Gpu) -> Iterator[str]:
        yield from sample.own_doubts
        if sample.is_short(gpu):
            wave = int(wave_blocks(np, sample.needs, gpu))
            enough = min(ENOUGH_WAVES * wave, sample.needs.grid_blocks)
            yield f"the sample is too small for this GPU, which needs max_blocks={enough}"
        if self._misses_evictions(sample, gpu):
            yield (
                f"the sample fills L2 late or never, but all the data, about"
                f" {self._data_lines * LINE_BYTES / 2**20:,.1f} MiB, overflow it"
            )

    def _misses_evictions(self, sample: "_Sample", gpu: Gpu) -> Any:
        """The prefixes differ by waves in the steady state only if the short one fills L2."""
        l2_kib = gpu.dram.channels * gpu.l2.slices_per_channel * gpu.l2.slice_kib
        l2_lines, short = l2_kib * 1024 / LINE_BYTES, prefix_blocks(np, sample.needs, gpu)[0]
        filled = np.interp(short, np.arange(len(sample.footprint)), sample.footprint)
        return (
            (sample.growth > 1 + _TOLERANCE) & (filled < l2_lines) & (l2_lines < self._data_lines)
        )


class _Sample:
    def __init__(self, kernel: Kernel) -> None:
        self.needs, requests = needs_of(kernel), np.diff(block_rows(kernel))
        blocks, others = self.needs.blocks, self.needs.grid_blocks - self.needs.blocks
        first = np.full(len(kernel.lines), blocks)
        np.minimum.at(first, kernel.requests.line, np.repeat(np.arange(blocks), requests))
        first = first[kernel.lines < FIRST_LOCAL_LINE]  # later warps reuse the local lines
        # The lines that the first blocks touch, from none to all.
        self.footprint = np.append(0, np.bincount(first, minlength=blocks)[:blocks].cumsum())
        new_lines = np.diff(self.footprint)[blocks // 2 :].mean()
        self.growth = 1 + others * new_lines / max(self.footprint[-1], 1)  # to the whole grid's

        work = {"instructions": kernel.warp_length.sum(axis=1), "memory requests": requests}
        uneven = [
            name for name, each in work.items() if _is_uneven(each, kernel.instruction_weight)
        ]
        self.own_doubts = [f"the {' and '.join(uneven)} vary along the traced blocks"] * any(uneven)
        ends = (kernel.warp_start + kernel.warp_length)[kernel.warp_length > 0]
        if (kernel.ops.kind[kernel.stream[ends - 1]] != Kind.EXIT).any():
            self.own_doubts.append("some traced warps are cut short")

    def is_short(self, gpu: Gpu) -> Any:
        return prefix_blocks(np, self.needs, gpu)[1] > self.needs.blocks * (1 + _TOLERANCE)


def _is_uneven(work: Float[np.ndarray, " blocks"], block_weight: float) -> bool:
    """A steady trend counts for what it would come to over the whole grid."""
    means = [part.mean() for part in np.array_split(work, min(_PARTS, len(work)))]
    steps = np.diff(means)
    is_steady = (steps > 0).all() or (steps < 0).all()
    return np.ptp(means) * (block_weight if is_steady else 1) > _TOLERANCE * work.mean()

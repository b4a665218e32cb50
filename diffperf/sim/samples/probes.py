"""The time of a launch of which some parts were recorded, from a few short runs of each.

Two runs that end with the same blocks differ by the steady time of the others, with neither the
start nor the tail. Two that differ in the length of their loops give the time of a turn.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from diffperf.engine.shape import SUBCORES
from diffperf.engine.state import STALLS
from diffperf.gpu import Gpu
from diffperf.sim.asynchronous import uses_units
from diffperf.sim.figures.stretches import Stretches
from diffperf.sim.link import behind_link
from diffperf.sim.occupancy import needs_of, occupancy_of
from diffperf.sim.resident import after_blocks
from diffperf.sim.samples.prefixes import prefix, wave_blocks
from diffperf.sim.sums import KernelRun
from diffperf.support import trees
from diffperf.trace.kernel import Kernel, Part

# For a GPU whose waves are too large for a part. Its seams make single waves differ by a tenth.
_REPEATED_WAVES = 6
# A run of more would take minutes and gigabytes, so one wave then stands for all.
MOST_RUN_LOAD = 300e6  # instructions, and for each request:
REQUEST_LOAD = 6


class Probe(NamedTuple):
    """The last blocks of a kernel, repeated if it has too few."""

    source: Kernel
    blocks: int
    weight: float  # of its cycles in the launch's
    traffic_weight: float
    stands_for: float = 0  # instructions of the launch, for which it gives the stalls and counts

    @property
    def key(self) -> tuple[int, int]:
        return id(self.source), self.blocks

    def kernel(self) -> Kernel:
        source, stored = self.source, len(self.source.warp_length)
        if self.blocks == stored:
            return source
        source = prefix(source, -(-self.blocks // stored) * stored)
        first = len(source.warp_length) - self.blocks
        tables = {
            x: getattr(source, x)[first:] for x in ("warp_start", "warp_length", "warp_request")
        }
        return replace(source, **tables, l2=after_blocks(source, first))


def probes_of(kernel: Kernel, gpu: Gpu) -> list[Probe]:
    if not kernel.parts:
        return [Probe(kernel, len(kernel.warp_length), 1, 1, kernel.warp_instructions)]
    return [probe for own in probes_by_part(kernel, gpu) for probe in own]


def probes_by_part(kernel: Kernel, gpu: Gpu) -> list[list[Probe]]:
    wave, grid, last = (
        int(wave_blocks(np, needs_of(kernel), gpu)),
        kernel.grid_blocks,
        kernel.parts[-1],
    )
    found = []
    for part in kernel.parts:
        terms = _terms(part, wave, grid, part is last)
        # Blocks that lose whole laps lose unequal shares, and one wave waits for the longest.
        pace = np.max if grid <= wave and uses_units(part.kernel) else np.sum
        found.append(
            [x for term in terms for x in _whole_loops(part, *term, term is terms[0], pace)]
        )
    return found


def _terms(part: Part, wave: int, grid: int, ends_grid: bool) -> list[tuple[int, float]]:
    """Numbers of blocks, the larger first, and the weights of their times."""
    lengths, rest = part.block_instructions, grid % wave * ends_grid

    def real(blocks: int) -> float:
        return float(np.resize(lengths[::-1], blocks).sum())

    if part.used_blocks == grid or grid <= wave:
        return [(grid, part.instructions / real(grid))]
    waves = (part.used_blocks - rest) // wave
    if waves < 2:
        load = part.kernel.warp_instructions + REQUEST_LOAD * len(part.kernel.requests.line)
        if load * min(_REPEATED_WAVES * wave, grid) / len(lengths) > MOST_RUN_LOAD:
            return [(wave, part.instructions / real(wave))]
        waves = _REPEATED_WAVES
    short, long = rest + waves // 2 * wave, rest + waves * wave
    if long >= grid:
        return [(grid, part.instructions / real(grid))]
    steady = (part.instructions - real(long) * ends_grid) / (real(long) - real(short))
    return [(long, steady + ends_grid), (short, -steady)][: 1 + bool(steady)]


def _whole_loops(
    part: Part, blocks: int, weight: float, is_main: bool, pace: Callable[..., Any]
) -> Iterator[Probe]:
    """`pace` combines the blocks' instructions into what their time follows."""
    further = np.zeros(2)  # for the time, and for the traffic
    if part.halved:
        recorded = (x.warp_length.sum(axis=1) for x in (part.kernel, part.halved))
        lengths = (np.resize(x[::-1], blocks) for x in (part.block_instructions, *recorded))
        real, kept, half = (np.array([pace(x), x.sum()], np.float64) for x in lengths)
        if (half < 0.9 * kept).all():
            further = part.left_out_cost * (real - kept) / (kept - half)
            yield Probe(part.halved, blocks, *(-weight * further).tolist())
        else:
            further = real / kept - 1
    time_weight, traffic_weight = (weight * (1 + further)).tolist()
    yield Probe(part.kernel, blocks, time_weight, traffic_weight, part.instructions * is_main)


def weighted_cycles(probes: Sequence[Probe], runs: Sequence[KernelRun]) -> float:
    return sum(probe.weight * run.cycles for probe, run in zip(probes, runs, strict=True))


def combined(
    kernel: Kernel,
    gpu: Gpu,
    probes: Sequence[Probe],
    runs: Sequence[KernelRun],
    key: str | None = None,
) -> KernelRun:
    """One run for the whole launch. Its slopes are by `key`."""
    return behind_link(
        kernel, gpu, _summed(kernel, gpu, probes, runs) if kernel.parts else runs[0], key
    )


def _summed(
    kernel: Kernel, gpu: Gpu, probes: Sequence[Probe], runs: Sequence[KernelRun]
) -> KernelRun:
    """Its instructions are those of the part that has most."""
    schedulers, instructions = gpu.sm.count * SUBCORES, kernel.grid_instructions
    cycles = max(weighted_cycles(probes, runs), instructions / schedulers)
    mains = [
        (x.stands_for / run.totals["issued"], run)
        for x, run in zip(probes, runs, strict=True)
        if x.stands_for
    ]
    # Stalls grow with the work, as far as the cycles without an issue leave room for them.
    stalled = sum(ratio * run.cycles for ratio, run in mains) - instructions / schedulers
    fit = min((cycles - instructions / schedulers) / max(stalled, 1), 1)

    def added(field: str, name: str) -> np.ndarray:
        scale = fit if name.endswith("_cycles") or name in (x.name for x in STALLS) else 1
        return np.sum([scale * ratio * getattr(run, field)[name] for ratio, run in mains], axis=0)

    def counted(name: str) -> np.ndarray:
        """Traffic grows as the time does: short loops have all of the first misses."""
        lanes = added("counts", name)
        if name.endswith("_cycles") or not lanes.any():
            return lanes
        own = zip(probes, runs, strict=True)
        total = sum(x.traffic_weight * float(run.counts[name].sum()) for x, run in own)
        return lanes * (max(total, 0) / lanes.sum())

    main = next(
        run
        for x, run in zip(probes, runs, strict=True)
        if x.stands_for and x.source.ops is kernel.ops
    )
    ratio = instructions / main.totals["issued"]
    detail = trees.mapped(lambda leaf: leaf * (cycles / main.cycles), main.detail)
    slopes = main.slopes and {
        name: sum(x.weight * run.slopes[name] for x, run in zip(probes, runs, strict=True))  # type: ignore[index]
        for name in main.slopes
    }
    return KernelRun(
        totals={name: float(added("totals", name)) for name in main.totals} | {"cycles": cycles},
        slopes=slopes,
        counts={name: counted(name) for name in main.counts},
        occupancy=occupancy_of(kernel, gpu),
        detail=detail and detail._replace(served=ratio * main.detail.served),  # type: ignore[union-attr]
        stretches=detail and Stretches.joined([(ratio, run.stretches) for ratio, run in mains]),  # type: ignore[misc]
    )

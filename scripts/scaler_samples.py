"""Simulate kernels on random designs, as data for `fit_scaler.py`.

python scripts/scaler_samples.py FOLDER TRACE...

A text trace is one workload. So is each distinct launch of a folder of `diffperf run`, cut to a
size that is quick to simulate. FOLDER gets a file for each.
"""

import argparse
import pickle
import random
import warnings
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from diffperf import load_trace, simulate
from diffperf.diagnose.advice.edits.steps import first_blocks, ranks, without
from diffperf.explore.times import simulated
from diffperf.gpu import Gpu, flatten, load_gpu
from diffperf.gpu.checks import override
from diffperf.sim.occupancy import needs_of, occupancy_of
from diffperf.sim.samples.prefixes import wave_blocks
from diffperf.support.errors import InputError, ModelWarning
from diffperf.support.files import atomic_path
from diffperf.trace.kernel import Kernel, Trace

MIRROR, CARDS = "accelsim_rtx3070", ("rtx3070", "rtx3070", "a100", "h100")
UNITS = ("int", "fp32", "fp64", "sfu", "tensor")
LATENCIES = tuple(f"{level}.latency_cycles" for level in ("l1", "shared", "l2", "dram"))
# Fields that change together, and the range of their factor.
FACTORS = (
    *[(("sm.count",), 0.3, 1.05)] * 2,
    (("sm.count",), 0.5, 2),
    (("sm.registers",), 0.5, 2),
    *(((key,), 0.4, 2.5) for key in LATENCIES),
    (LATENCIES, 0.4, 2.5),
    *[(("clock.dram_mhz",), 0.4, 2)] * 2,
    (("clock.l2_mhz", "clock.network_mhz"), 0.6, 1.5),
    (("clock.core_mhz",), 0.7, 1.4),
    (("l1.capacity_kib",), 0.8, 2),
    (("l2.slice_kib",), 0.06, 2),
    (("l2.slice_kib",), 0.2, 2),
    (("l1.mshrs",), 0.2, 2),
    (("l2.mshrs",), 0.3, 2),
    (tuple(f"units.{unit}.latency_cycles" for unit in UNITS), 0.7, 4),
    (tuple(f"units.{unit}.interval_cycles" for unit in UNITS), 0.5, 3),
    *(((f"units.{unit}.interval_cycles",), 0.5, 2.5) for unit in UNITS),
)
OPTIONS = (
    *[("sm.warps", (24, 32, 32, 48, 64, 64))] * 2,
    *[("sm.scheduler", ("lrr", "gto", "grro"))] * 2,
    ("launch.block_turnover_cycles", (100, 400)),
    ("sm.pipeline_cycles", (1, 3)),
    ("sm.blocks", (1, 2, 4, 8, 16)),
)
OF_THE_MIRROR = (("shared.carveouts_kib", ((100,), (64, 100))), ("dram.channels", (8, 32)))
CHANGES = (1, 2, 3, 5, 8, 10, 10, 12, 14)
MOST_INSTRUCTIONS, MOST_REQUESTS, MOST_WARP_STEPS = 400_000, 40_000, 1500


def random_design(base: Gpu, draw: random.Random, count: int) -> Gpu:
    values, changes = flatten(base), {}
    options = (*OPTIONS, *(() if base.sm.real_pipes else OF_THE_MIRROR))
    for change in draw.sample([*FACTORS, *options], count):
        if change in options:
            changes[change[0]] = draw.choice(change[1])
            continue
        keys, low, high = change
        factor = low * (high / low) ** draw.random()
        changes |= {key: type(values[key])(values[key] * factor) for key in keys}
    for unit in UNITS:
        latency, interval = f"units.{unit}.latency_cycles", f"units.{unit}.interval_cycles"
        changes[interval] = max(changes.get(interval, values[interval]), min(values[interval], 1))
        if not values.get(f"units.{unit}.is_shared"):
            changes[latency] = max(changes.get(latency, values[latency]), changes[interval])
    if base.sm.real_pipes:  # a card's sizes would each need a compilation
        changes["sm.count"] = min(changes.get("sm.count", np.inf), base.sm.count)
    return override(base, changes)


def designs_for(trace: Trace, preset: str, count: int, changes: tuple[int, ...]) -> list[Gpu]:
    """The preset, and variants of it that can run the trace."""
    draw, gpus = random.Random(trace.name + preset), [load_gpu(preset)]
    [occupancy_of(kernel, gpus[0]) for kernel in trace.kernels]
    while len(gpus) < count:
        try:
            gpu = random_design(gpus[0], draw, draw.choice(changes))
            [occupancy_of(kernel, gpu) for kernel in trace.kernels]
        except InputError:
            continue
        gpus.append(gpu)
    return gpus


def shortened(kernel: Kernel, draw: random.Random, is_small: bool) -> Kernel:
    """A grid of its own, of the first blocks' first instructions."""
    whole = replace(kernel, parts=(), sample_error=None, is_cut=False)
    wave, had = int(wave_blocks(np, needs_of(kernel), load_gpu(MIRROR))), len(kernel.warp_length)
    requests, longest = len(kernel.requests.line), kernel.warp_length.max()
    load = max(kernel.warp_instructions / MOST_INSTRUCTIONS, requests / MOST_REQUESTS)
    # Loops are cut first, but keep a few hundred instructions.
    share = min(max(1 / load, draw.uniform(100, 500) / longest), MOST_WARP_STEPS / longest, 1)
    blocks = int(np.clip(had / (load * share), min(wave // 8 + 1, had), had))
    if is_small:
        blocks, share = int(np.ceil(blocks ** draw.uniform(0.2, 0.9))), share * draw.uniform(0.5, 1)
    lengths = kernel.warp_length.ravel()
    return without(first_blocks(whole, blocks), lambda x: ranks(x.warp) >= share * lengths[x.warp])


def workloads(path: Path, cuts: int) -> Iterator[Trace]:
    trace = load_trace(path)
    if not trace.kernels[0].l2:
        yield trace
        return
    for number, kernel in enumerate({id(each): each for each in trace.kernels}.values()):
        for cut in range(cuts):
            name = f"{path.name}.{number}.{cut}"
            yield Trace(name, (shortened(kernel, random.Random(name), cut > 0),))


def family(
    trace: Trace, preset: str, designs: int, baselines: int, changes: tuple[int, ...] = CHANGES
) -> dict[str, Any]:
    """Times on all designs, and full results on the first few."""
    gpus = designs_for(trace, preset, designs, changes)
    results = [simulate(trace, gpu) for gpu in gpus[:baselines]]
    times = simulated(trace, gpus, lambda _: None)
    return {"preset": preset, "gpus": gpus, "times": times, "results": results}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("out", type=Path)
    parser.add_argument("traces", type=Path, nargs="+")
    parser.add_argument("--designs", type=int, default=24, help="around the mirror of Accel-Sim")
    parser.add_argument("--card-designs", type=int, default=8, help="around one of the cards")
    parser.add_argument("--changes", type=int, nargs="+", default=CHANGES, help="in a design")
    parser.add_argument("--cuts", type=int, default=1, help="of a launch; the later are smaller")
    options = parser.parse_args()
    warnings.simplefilter("ignore", ModelWarning)
    for trace in (each for path in options.traces for each in workloads(path, options.cuts)):
        card = random.Random(trace.name).choice(CARDS)
        families = [
            family(trace, MIRROR, options.designs, 2, options.changes),
            family(trace, card, options.card_designs, 1, options.changes),
        ]
        with atomic_path(options.out / f"{trace.name}.pickle") as scratch:
            scratch.write_bytes(pickle.dumps({"trace": trace, "families": families}))
        print(trace.name, flush=True)


if __name__ == "__main__":
    main()

"""How far the sampled times of `diffperf run` are from those of exact=true.

Usage: python scripts/sampled/error.py [--gpu NAME] [--quick] [CASE ...]
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np

import diffperf
from diffperf.capture.launches.description import read_description
from diffperf.capture.launches.loaded import Loaded
from diffperf.capture.launches.module import Module
from diffperf.capture.timing.device import TimedDevice

M = 1 << 20
SIZE = 64 * M
# The kernel, its grid, its block, and its arguments: a, b and c are floats, and i and j integers.
CASES = {
    "triad": ("triad", SIZE // 256, 256, ["a", "b", "c"]),
    "triad, in a loop": ("strided_triad", 512, 256, ["a", "b", "c", SIZE]),
    "table in L2": ("table_lookup", 98304, 256, ["a", "b", "i", M // 2]),
    "table beyond L2": ("table_lookup", 98304, 256, ["a", "b", "i", 16 * M]),
    "gather": ("gather", 65536, 256, ["a", "b", "i", M // 4]),
    "stencil": ("stencil", [208, 832], [32, 8], ["a", "b", 6656]),
    "transpose": ("transpose", [250, 250], [32, 8], ["a", "b", 8000]),
    "reduction": ("reduce", 147456, 256, ["a", "b"]),
    "tiled product": ("tiled_product", [64, 64], [16, 16], ["a", "b", "c", 1024]),
    "plain product": ("plain_product", [30, 120], [32, 8], ["a", "b", "c", 960, 0]),
    "triangular product": ("plain_product", [36, 144], [32, 8], ["a", "b", "c", 1152, 1]),
    "triangular pairs": ("pairs", 2240, 256, ["a", "b", 2240 * 256]),
    "sparse rows": ("sparse_rows", 24576, 256, ["a", "b", "c", "i", SIZE]),
    "frontier": ("frontier", 81920, 256, ["a", "b", "i", 20 * M]),
    "Mandelbrot set": ("mandelbrot", [112, 448], [32, 8], ["a", 3584]),
    "FP64 series": ("series", 4500, 256, ["a", "b", 1000]),
    "two passes": ("normalise", 3072, 256, ["a", "b", 16384]),
    "histogram": ("histogram", SIZE // 4096, 256, ["j", "i"]),
}


def loaded_case(case):
    kernel, grid, block, arguments = CASES[case]
    random = np.random.default_rng(0)
    makers = {
        "i": lambda: random.integers(1 << 24, size=SIZE, dtype="i4"),
        "j": lambda: np.zeros(256, "i4"),
    }
    names = [each for each in arguments if isinstance(each, str)]
    description = {
        "source": Path(__file__).with_name("kernels.cu"),
        "buffers": {x: makers[x]() if x in makers else np.full(SIZE, 0.5, "f4") for x in names},
        "launches": [{"kernel": kernel, "grid": grid, "block": block, "arguments": arguments}],
    }
    module = Module(read_description(description, "sm_80", None))
    loaded = Loaded(module)
    return loaded, loaded.program(module.description.launches[0])


def timed(case, gpu, **options):
    (loaded, program), start = loaded_case(case), time.process_time()
    with tempfile.TemporaryDirectory() as folder:
        device = TimedDevice(case, gpu, loaded.memory, Path(folder), **options)
        for buffer in loaded.memory.buffers:
            device.written(buffer.address, buffer.size_bytes)
        device.launch(program, loaded.names)
    return device.results()[1].kernels[0], time.process_time() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gpu", default="a100")
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("cases", nargs="*", default=list(CASES))
    options = parser.parse_args()
    gpu, errors = diffperf.load_gpu(options.gpu), []
    print(
        "| Kernel | Warp instructions | Error | Estimate | Seconds | Exact |\n" + "|---" * 6 + "|"
    )
    for case in options.cases:
        sampled, seconds = timed(case, gpu, quick=options.quick)
        exact, exact_seconds = timed(case, gpu, exact=True)
        errors.append(sampled.cycles / exact.cycles - 1)
        cells = (
            f"{errors[-1]:+.1%}",
            f"{sampled.sample_error or 0:.1%}",
            f"{seconds:.0f}",
            f"{exact_seconds:.0f}",
        )
        print(
            f"| {case} | {exact.warp_instructions / 1e6:.0f} M | {' | '.join(cells)} |", flush=True
        )
    print(f"Mean error {np.abs(errors).mean():.1%}, worst {np.abs(errors).max():.1%}")


if __name__ == "__main__":
    main()

"""How fast the emulator is: warp instructions per second of CPU time.

Usage: taskset -c 0 python scripts/benchmark_emulator.py

"Executed" includes the raw record of every instruction and address. "Surveyed" adds all that
`diffperf run` does with that record before it simulates. Both leave out compiling.
"""

import time

import numpy as np
from sampled.error import loaded_case

from diffperf.capture.emulator.running import Emulator
from diffperf.capture.timing.residency import Stamps
from diffperf.capture.timing.survey import Survey

KINDS = {
    "tiled product": "FP32, shared memory",
    "stencil": "FP32, global memory",
    "reduction": "Barriers, divergence",
    "Mandelbrot set": "Divergent loops",
    "FP64 series": "FP64",
    "histogram": "Atomics",
}
L2_LINES, WAVE_BLOCKS = 327_680, 864  # an A100's


def executed(emulator, program, _memory):
    emulator.start(program)
    batches = emulator.batches(range(program.blocks))
    return sum(x.recording.instructions for b in batches for new in emulator.run(b) for x in new)


def surveyed(emulator, program, memory):
    survey = Survey(emulator, Stamps(memory, L2_LINES), program, WAVE_BLOCKS, 1.0)
    survey.run()
    return survey.work.instructions


def main():
    print("| Kernel | Has | Warp instructions | Executed | Surveyed |\n" + "|---" * 5 + "|")
    rates = []
    for case, kind in KINDS.items():
        loaded, program = loaded_case(case)
        assert len(program.code.ops)  # which compiles them
        rates.append([])
        for job in (executed, surveyed):
            emulator = Emulator(loaded.memory)
            emulator.start(program)
            list(emulator.run(range(1)))
            start = time.process_time()
            count = job(emulator, program, loaded.memory)
            rates[-1].append(count / (time.process_time() - start) / 1e6)
        print(
            f"| {case} | {kind} | {count / 1e6:.0f} M | {rates[-1][0]:.0f} | {rates[-1][1]:.0f} |"
        )
    print("| Geometric mean | | | {:.0f} | {:.0f} |".format(*np.exp(np.log(rates).mean(axis=0))))


if __name__ == "__main__":
    main()

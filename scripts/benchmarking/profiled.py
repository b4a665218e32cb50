"""Run a diffperf command, and write the seconds of each phase to a JSON file.

Usage: python profiled.py FILE VERB ...

A thread samples the stacks, so the command itself runs as it always does.
"""

import json
import re
import sys
import threading
import time
import traceback
from collections import Counter
from pathlib import Path

SAMPLE_S = 0.01
# By `file:function`. The first phase that has a frame on any thread's stack gets the sample.
FRAMES = {
    "start-up": r"importlib\._bootstrap",
    "compiling": r"diffperf/compile/executables\.py:_load_or_compile",
    "parsing": r"diffperf/(trace/load|sim/tables)\.py",
    "scan": r"diffperf/sim/(run|batch)\.py",
    "scaler": r"diffperf/scaler/",
}


class Sampler(threading.Thread):
    def __init__(self) -> None:
        super().__init__(daemon=True)
        self.wall_s, self.cpu_s, self.done = Counter(), Counter(), threading.Event()

    def run(self) -> None:
        wall_s, cpu_s = time.perf_counter(), time.process_time()
        while not self.done.wait(SAMPLE_S):
            phase = self._phase()
            self.wall_s[phase] -= wall_s - (wall_s := time.perf_counter())
            self.cpu_s[phase] -= cpu_s - (cpu_s := time.process_time())

    def _phase(self) -> str:
        places = "\n".join(
            f"{frame.f_code.co_filename}:{frame.f_code.co_name}"
            for innermost in sys._current_frames().values()
            for frame, _ in traceback.walk_stack(innermost)
        )
        rest = "output" if "scan" in self.wall_s else "start-up"
        return next((name for name, frame in FRAMES.items() if re.search(frame, places)), rest)


def main(file: str, *words: str) -> int:
    sampler = Sampler()
    sampler.start()
    sys.path.insert(0, str(Path(__file__).resolve().parents[2]))
    from diffperf.cli.main import main as command

    sys.argv[1:] = words
    status = command()
    sampler.done.set()
    sampler.join()
    from diffperf.compile.devices import device_count, on_cpu
    from diffperf.support.deferred import jax

    devices = f"{device_count()} x {'cpu' if on_cpu() else jax.local_devices()[0].device_kind}"
    phases_s = sampler.cpu_s if on_cpu() else sampler.wall_s
    Path(file).write_text(json.dumps([phases_s, on_cpu(), devices]))
    return status


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

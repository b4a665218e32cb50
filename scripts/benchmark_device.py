"""Time the simulator, the scaler and their gradients on JAX's default device, in five minutes.

Each job is a process. All compile at once, and are then timed one after another, by the wall
clock. A job that runs out of time is listed as such. It needs neither Hydra nor NVIDIA's tools.
"""

import argparse
import multiprocessing
import os
import sys
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

COMPILING_SHARE = 0.6  # of the time
KEY, RANGE = "l2.latency_cycles", (120, 280)


def simulator(trace, gpu, options, in_turns=True, derived=False):
    import numpy as np

    from diffperf.sim.layout import Plan
    from diffperf.sim.run import run_designs
    from diffperf.sim.samples.prefixes import with_blocks

    gpus = [gpu.replace({KEY: each}) for each in np.linspace(*RANGE, options.designs).tolist()]
    keys, plan = [KEY] * len(gpus) if derived else None, Plan(len(gpus), in_turns=in_turns)

    def run(trace):
        return len(list(run_designs(trace, gpus, keys, plan=plan)))

    run(with_blocks(trace, [1]))  # the tables are padded, so it has the same shape
    return partial(run, trace)


def scaler(trace, gpu, options, derived=False):
    import numpy as np

    import diffperf
    from diffperf.scaler import compiled

    anchor = diffperf.scaler_for(trace, gpu)._anchor

    def run(designs):
        columns = {KEY: np.linspace(*RANGE, designs, dtype=np.float32)}
        if derived:
            compiled.evaluate(compiled.TIME_GRADIENTS, anchor, columns, np.float32(0))
        else:
            compiled.predict_many(anchor, columns)
        return designs

    run(1)
    return partial(run, options.scaled // (100 if derived else 1))


JOBS = {
    "Simulator, in turns": simulator,
    "Simulator, with loops": partial(simulator, in_turns=False),
    "Simulator, with a derivative": partial(simulator, derived=True),
    "Scaler": scaler,
    "Scaler, with a gradient": partial(scaler, derived=True),
}


def work(name, options, parent):
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # the jobs share the device
    import jax

    import diffperf
    from diffperf.sim.simulate import as_trace

    began, trace = time.perf_counter(), as_trace(options.trace)
    trace = replace(trace, commands=(trace.kernels[0],))
    job = JOBS[name](trace, diffperf.load_gpu("accelsim_rtx3070"), options)
    parent.send(time.perf_counter() - began)
    parent.recv()
    began, designs = time.perf_counter(), job()
    device, instructions = jax.devices()[0].device_kind, trace.kernels[0].warp_instructions
    parent.send((device, designs, time.perf_counter() - began, instructions))


def answer(child, deadline):
    """None if the job is late, or has failed and printed why."""
    try:
        return child.recv() if child.poll(max(deadline - time.monotonic(), 0)) else None
    except EOFError:
        return None


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trace", nargs="?", help="whose first kernel runs; by default the example")
    parser.add_argument("--designs", type=int, default=256, help="for the simulator")
    parser.add_argument("--scaled", type=int, default=1_000_000, help="for the scaler")
    parser.add_argument("--seconds", type=float, default=290, help="for everything")
    options, began = parser.parse_args(), time.monotonic()
    if options.designs < 1 or options.scaled < 100:
        parser.error("--designs must be 1 or more, and --scaled 100 or more")
    context, jobs, ready = multiprocessing.get_context("spawn"), {}, {}
    for name in JOBS:
        child, parent = context.Pipe()
        jobs[name] = child, context.Process(target=work, args=(name, options, parent), daemon=True)
        jobs[name][1].start()
        parent.close()
    for name, (child, process) in jobs.items():
        ready[name] = answer(child, began + COMPILING_SHARE * options.seconds)
        if ready[name] is None:
            process.kill()
    print("| Job | Device | Designs | Compiling (s) | Running (s) | M warp instructions/s |")
    print("|---" * 6 + "|")
    done = 0
    for number, (name, (child, process)) in enumerate(jobs.items()):
        figures, left_s = None, began + options.seconds - time.monotonic()
        if ready[name] is not None:
            child.send("go")
            figures = answer(child, time.monotonic() + left_s / min(len(jobs) - number, 2))
        process.kill()
        if figures is None:
            print(f"| {name} | Failed, or out of time | | | | |", flush=True)
            continue
        (device, designs, seconds, instructions), done = figures, done + 1
        rate = designs * instructions / seconds / 1e6
        cells = f"{designs:,} | {ready[name]:.0f} | {seconds:.2f} | {rate:,.1f}"
        print(f"| {name} | {device} | {cells} |", flush=True)
    sys.exit(done < len(jobs))


if __name__ == "__main__":
    main()

"""The scaler's error against the simulator, on random designs that change ten fields.

python scripts/scaler_error.py OUT TRACE...

OUT gets the sweep of all traces with the default anchors.
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import diffperf

RANGES = {
    "sm.count": (16, 64),
    "sm.warps": (32, 64),
    "sm.scheduler": ("grro", "gto", "lrr"),
    "units.int.interval_cycles": (1, 2),
    "l1.capacity_kib": (112, 256),
    "l1.latency_cycles": (20, 80),
    "l2.slice_kib": (32, 256),
    "l2.latency_cycles": (90, 380),
    "dram.latency_cycles": (120, 500),
    "clock.dram_mhz": (1750, 6000),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("out", type=Path)
    parser.add_argument("traces", type=Path, nargs="+")
    parser.add_argument("--gpu", default="accelsim_rtx3070")
    parser.add_argument("--designs", type=int, default=1000)
    parser.add_argument("--checked", type=int, default=20, help="how many of them to simulate")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    warnings.simplefilter("ignore", diffperf.ModelWarning)
    traces = list(map(diffperf.load_trace, options.traces))
    designs, checked = (
        diffperf.random_designs(options.gpu, RANGES, count, seed=options.seed)
        for count in (options.designs, options.checked)
    )
    start = time.process_time()
    truth = diffperf.sweep(traces, checked).table.to_pandas().set_index(["trace", "design"])
    print(f"{options.checked} designs simulated: {time.process_time() - start:.0f} s")
    for anchors in (1, None):
        start = time.process_time()
        sweep = diffperf.sweep(
            traces,
            designs,
            model="scaler",
            anchors=anchors,
            rank="geomean",
            recheck=0,
            out=options.out,
        )
        seconds, rows = time.process_time() - start, pd.read_csv(options.out / "sweep.csv")
        rows = rows.set_index(["trace", "design"]).loc[truth.index]
        errors = abs(rows.cycles / truth.cycles - 1)[~rows.simulated]
        print(
            f"{sweep.anchors} anchors: {seconds:.0f} s, mean {errors.mean():.2%}, median"
            f" {errors.median():.2%}, 95th percentile {np.quantile(errors, 0.95):.1%}, worst"
            f" {errors.max():.0%}, expected {rows.expected_error[errors.index].mean():.2%},"
            f" left out {sweep.left_out_error or np.nan:.2%}"
        )
        print(errors.groupby("trace").mean().sort_values().round(3).to_dict())


if __name__ == "__main__":
    main()

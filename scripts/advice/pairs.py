"""How far the advice's savings are from the simulated difference between a kernel and its fix.

Usage: python scripts/advice/pairs.py [GPU]
"""

import sys
import tempfile
from pathlib import Path

import diffperf

EXAMPLES = Path(__file__).resolve().parents[2] / "docs" / "examples" / "flaws"
PAIRS = {
    "uncoalesced": ("row_sums", "particles", "swapped"),
    "bank_conflict": ("tile", "counters"),
    "spill": ("bounded", "window"),
    "divergence": ("two_paths", "trip_counts", "activations"),
    "barrier_imbalance": ("one_warp", "triangle"),
    "low_occupancy": ("chase", "rare_path"),
    "tail_wave": ("extra_blocks", "few_blocks"),
    "division": ("ring",),
    "fp64": ("constants",),
    "contended_atomics": ("one_total",),
    "scalar_access": ("bytes",),
    "few_loads": ("columns",),
    "predication": ("fourths",),
}


def traced(name: str, fixed: int) -> diffperf.Trace:
    with tempfile.TemporaryDirectory() as folder:
        diffperf.trace_cuda(EXAMPLES / f"{name}.yaml", folder, parameters={"fixed": fixed})
        return diffperf.load_trace(folder)


def main() -> None:
    gpu = sys.argv[1] if len(sys.argv) > 1 else "accelsim_rtx3070"
    print(
        "| Flaw | Kernel | Names | Cycles | Fixed | Error | `advice=scaler` |\n" + "|---" * 7 + "|"
    )
    for kind, names in PAIRS.items():
        for name in names:
            trace = traced(name, 0)
            flawed, fixed = (diffperf.simulate(each, gpu) for each in (trace, traced(name, 1)))
            place, errors = "", []
            for model in ("sim", "scaler"):
                found = [f for f in diffperf.advise(trace, flawed, model) if f.kind == kind]
                if found:
                    place = found[0].place.partition(" (")[0]
                    error = found[0].saved_cycles / (flawed.cycles - fixed.cycles) - 1
                errors.append(f"{round(100 * error):+d}%" if found else "not found")
            cells = (
                *(f"`{kind}`", f"[`{name}`](examples/flaws/{name}.cu)", place),
                *(f"{flawed.cycles:,.0f}", f"{fixed.cycles:,.0f}", *errors),
            )
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()

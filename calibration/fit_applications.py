"""Fit the architectures to profiled applications, and predict each from a fit that lacked it.

Usage: python calibration/fit_applications.py TABLE RUNS OUT [ARCHITECTURE ...]

TABLE has the measured first launches, and RUNS/GPU/PROGRAM the folders of `diffperf run`;
docs/cards.md describes both. OUT gets each fit, `predictions.csv`, and `applications.png`.
"""

import argparse
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import yaml
from applications_plot import plot

import diffperf
from diffperf.gpu import flatten
from diffperf.gpu.peaks import dram_bytes_per_ns
from diffperf.gpu.profiling import under_profiler
from diffperf.sim.run import usable_cores
from diffperf.support.files import write_text
from diffperf.trace.kernel_list import find_commands
from diffperf.trace.recorded.file import read_launch

RECIPES = yaml.safe_load(Path(__file__).with_name("applications.yaml").read_bytes())
KEY = ["program", "kernel", "gpu"]
ROUNDS, SEED = 2, 0
# A fit simulates its rows several times, so it takes those that are quick.
MOST_FITTED_INSTRUCTIONS, MOST_FITTED_KERNELS = 8e6, 2  # recorded; of one program


def first_launches(table: pd.DataFrame, runs: Path) -> pd.DataFrame:
    """The measured rows that have a trace, with its path and size."""
    found: dict[tuple[str, str, str], tuple[Path, int]] = {}
    for gpu, program in table[["gpu", "program"]].drop_duplicates().itertuples(index=False):
        commands = find_commands(folder)[1] if (folder := runs / gpu / program).exists() else []
        for path in dict.fromkeys(each for each in commands if isinstance(each, Path)):
            launch = read_launch(path)
            size = sum(each.recorded_instructions for each in launch.excerpts)
            found.setdefault((program, launch.main.header.name, gpu), (path.absolute(), size))
    rows = [(*key, *values) for key, values in found.items()]
    return table.merge(pd.DataFrame(rows, columns=[*KEY, "trace", "size"]))


def fitted_values(card: str, recipe: dict[str, Any], rows: pd.DataFrame, out: Path) -> pd.Series:
    """At the card's usual clock."""
    start, shares = recipe["start"], recipe.get("bounds", {})
    usual = diffperf.load_gpu(card, start)
    before = flatten(profiled := under_profiler(usual))
    keys = {key: key.replace("profiled_cycles", "kernel_cycles") for key in start}
    rows = rows[(rows.gpu == card) & (rows["size"] < MOST_FITTED_INSTRUCTIONS)]
    rows = rows.sample(frac=1, random_state=SEED).groupby("program").head(MOST_FITTED_KERNELS)
    table = rows[["trace", "measured_us"]].rename(columns={"measured_us": "time_us"})
    write_text(out / "measurements.csv", table.to_csv(index=False))
    fit = diffperf.calibrate(
        out / "measurements.csv",
        profiled,
        fields=[*keys.values()],
        bounds={key: [x * before[key] for x in ends] for key, ends in shares.items()},
        hold_out=0,
        rounds=ROUNDS,
        checkpoint=out / "checkpoint.json",
        progress=True,
    )
    fit.save(out)
    after = flatten(fit.gpu)
    return pd.Series({key: start[key] * after[own] / before[own] for key, own in keys.items()})


def predicted(rows: pd.DataFrame, values: pd.Series) -> pd.DataFrame:
    def times_us(card: str, path: Path, dram_bytes: float) -> tuple[float, float]:
        gpu = under_profiler(diffperf.load_gpu(card, values.to_dict()))
        result = diffperf.simulate(path, gpu)
        return result.time_us, roofline_us(gpu, result.warp_instructions, dram_bytes)

    with ThreadPoolExecutor(usable_cores()) as pool:
        times = list(pool.map(times_us, rows.gpu, rows.trace, rows.dram_bytes))
    return rows.join(pd.DataFrame(times, rows.index, ["predicted_us", "roofline_us"]))


def roofline_us(gpu: diffperf.Gpu, instructions: float, dram_bytes: float) -> float:
    """The launch, and the longer of the instructions and the measured traffic at their peaks."""
    clock, bytes_per_us = gpu.clock, 1000 * dram_bytes_per_ns(gpu)
    issue_us = instructions / (4 * gpu.sm.count) / clock.core_mhz
    return gpu.launch.kernel_cycles / clock.core_mhz + max(issue_us, dram_bytes / bytes_per_us)


def cross_validated(name: str, rows: pd.DataFrame, out: Path) -> pd.DataFrame:
    cards, folds, start = (RECIPES[name][key] for key in ("cards", "folds", "start"))
    rows, values, parts = rows.assign(fold=rows.drawn % folds), {}, []
    for fold in range(folds):
        others = rows[rows.fold != fold]
        each = [
            fitted_values(card, RECIPES[name], others, out / f"{card}-{fold}") for card in cards
        ]
        values[f"without fold {fold}"] = mean = pd.concat(each, axis=1).mean(axis=1)
        parts.append(predicted(rows[rows.fold == fold], mean))
    table = pd.DataFrame({"start": start} | values)
    table["preset"] = table[[*values]].mean(axis=1)
    print(f"\n{name}\n{table.round(2).to_string()}", flush=True)
    return pd.concat(parts)


def print_errors(rows: pd.DataFrame) -> None:
    def summary(own: pd.DataFrame) -> pd.Series:
        error, plain = (abs(own[x] / own.measured_us - 1) for x in ("predicted_us", "roofline_us"))
        shares = error.mean(), error.median(), (error <= 0.2).mean(), plain.mean()
        figures = own.program.nunique(), len(own), *(100 * x for x in shares)
        return pd.Series(figures, ["programs", "kernels", "mean", "median", "close", "roofline"])

    print(rows.groupby("gpu").apply(summary, include_groups=False).round(1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name in ("table", "runs", "out"):
        parser.add_argument(name, type=Path)
    parser.add_argument("architectures", nargs="*", help=f"of {', '.join(RECIPES)} (default: all)")
    options = parser.parse_args()
    if unknown := {*options.architectures} - RECIPES.keys():
        parser.error(f"{min(unknown)} is none of {', '.join(RECIPES)}")
    table, out = pd.read_csv(options.table), options.out
    programs = np.random.default_rng(SEED).permutation(sorted(table.program.unique()))
    table["drawn"] = table.program.map({name: at for at, name in enumerate(programs)})
    for name in options.architectures or RECIPES:
        rows = first_launches(table[table.gpu.isin(RECIPES[name]["cards"])], options.runs)
        write_text(out / f"{name}.csv", cross_validated(name, rows, out).to_csv(index=False))
    done = [path for name in RECIPES if (path := out / f"{name}.csv").exists()]
    rows = pd.concat(map(pd.read_csv, done)).sort_values(KEY)
    text = rows[[*KEY, "predicted_us"]].to_csv(index=False, float_format="%.5g")
    write_text(out / "predictions.csv", text)
    plot(rows, out / "applications.png")
    print_errors(rows)


if __name__ == "__main__":
    try:
        with warnings.catch_warnings(action="ignore", category=diffperf.ModelWarning):
            main()
    except (diffperf.InputError, OSError) as error:
        sys.exit(f"error: {error}")

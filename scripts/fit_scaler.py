"""Fit the scaler to the simulator, and write constants.json and correction.json in its folder.

    python scripts/fit_scaler.py SAMPLES

SAMPLES is a folder of `scaler_samples.py`. Each third of the programs is first predicted by a fit
that left it out, and those errors give the scales of the correction between anchors. The constants
that are written come from a fit to all of them.
"""

import argparse
import json
import pickle
import warnings
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from diffperf import ModelWarning
from diffperf.explore.times import SECTOR_KEYS
from diffperf.scaler import Anchor, anchor_at, numbers_of, predict
from diffperf.scaler.anchor import PARTS
from diffperf.scaler.correction import SCALES_FILE, Correction, Process, Scales
from diffperf.scaler.model import Scaler
from diffperf.scaler.prediction import CONSTANTS_FILE
from diffperf.support.files import write_text

FOLDS, DESIGNS, KNOWN, MIXED, READ = 3, 24, 15, 12, 16
FOLD_STEPS, STEPS, SCALE_STEPS = 4000, 10_000, 4000
ROWS_PER_STEP, DESIGNS_PER_STEP, WORSE_PER_STEP, ROWS_AT_ONCE = 64, 8, 2, 128
STACK_WEIGHT, TRAFFIC_WEIGHT, WRONG_WAY_WEIGHT = 0.2, 0.1, 3.0
# Of the squares of each layer's parameters in the loss, which is about a relative error.
DECAY = {"reader": 1.2e-4, "tuner": 1.2e-4, "of_overlap": 4e-6, "of_time": 1.5e-5}
DECAY, OTHER_DECAY = DECAY | {"of_stack": 1.5e-5, "distance": 1e-5}, 3e-5
# Changes that make no kernel faster, but by luck.
UNITS = ("units.int", "units.fp32", "units.fp64", "units.sfu")
WORSE = {f"{x}.latency_cycles": 1.25 for x in ("shared", "l1", "l2", "dram", *UNITS)}
WORSE |= {f"{x}.interval_cycles": 1.25 for x in UNITS}
WORSE |= {f"clock.{x}_mhz": 0.8 for x in ("network", "l2", "dram")}
WORSE |= dict.fromkeys(("l1.mshrs", "l2.mshrs", "l1.capacity_kib", "l2.slice_kib"), 0.8)


class Data(NamedTuple):
    """A row for each baseline of each workload of one kernel."""

    anchor: Any
    designs: Any  # [rows, designs, numbers]; the first is the baseline, and the others may repeat
    parts: Any  # [rows, designs, parts], simulated
    sectors: Any  # [rows, designs, 2]
    count: Any  # of distinct designs
    program: Any  # a hash of its name

    def of(self, rows: Any) -> "Data":
        return jax.tree.map(lambda leaf: leaf[rows], self)


class Errors(NamedTuple):
    logs: Any  # of the simulated cycles over the predicted ones
    misplaced: Any  # a share of the cycles
    traffic: Any  # the logs of the sectors, likewise
    places: Any


def rows_of(path: Path) -> Iterator[Data]:
    sample = pickle.loads(path.read_bytes())
    program = zlib.crc32(path.name.partition(".")[0].encode()) % 2**24
    for family in sample["families"] if len(sample["trace"].kernels) == 1 else ():
        numbers = np.array([[x for _, x in sorted(numbers_of(g).items())] for g in family["gpus"]])
        times = family["times"] | {
            "com_data": family["times"]["com_data"] + family["times"]["control"]
        }
        tables = numbers, *(np.column_stack([times[x] for x in y]) for y in (PARTS, SECTOR_KEYS))
        for index, result in enumerate(family["results"]):
            order = np.r_[index, np.resize(np.delete(np.arange(len(numbers)), index), DESIGNS - 1)]
            own = (each[order] for each in tables)
            yield Data(
                anchor_at(sample["trace"], result), *own, min(len(numbers), DESIGNS), program
            )


def stacked(rows: list[Data]) -> Data:
    return jax.tree.map(lambda *each: np.array(each, np.float32), *rows)


@jax.jit
def errors(params: Any, data: Data) -> Errors:
    def one(anchor: Anchor, numbers: jax.Array, simulated: jax.Array, sectors: jax.Array) -> Errors:
        design = dict(zip(sorted(anchor.baseline), numbers, strict=True))
        got, cycles = predict(anchor, design, 0.0, params), simulated.sum()
        parts = got.parts | {"com_data": got.parts["com_data"] + got.parts["control"]}
        misplaced = abs(jnp.array([parts[name] for name in PARTS]) - simulated).sum() / cycles
        few = sectors[0] / 20 + 10
        traffic = jnp.log((sectors + few) / (got.sectors + few))
        return Errors(jnp.log(cycles / got.cycles), misplaced, traffic, got.place)

    return jax.vmap(jax.vmap(one, (None, 0, 0, 0)))(*data[:4])


def all_errors(params: Any, data: Data) -> Errors:
    count = len(data.count)
    batches = np.resize(np.arange(count), (-(-count // ROWS_AT_ONCE), ROWS_AT_ONCE))
    found = (errors(params, data.of(rows)) for rows in batches)
    return jax.tree.map(lambda *each: np.concatenate(each)[:count], *found)


def loss(params: Any, batch: Data, decay: Any) -> jax.Array:
    found = errors(params, batch)
    logs, misplaced, traffic, _ = (each[:, :DESIGNS_PER_STEP] for each in found)
    each = jnp.log1p(2 * jnp.sqrt(logs**2 + 2.5e-5)) / 2 + STACK_WEIGHT * jnp.log1p(misplaced)
    each += TRAFFIC_WEIGHT * jnp.sqrt(traffic**2 + 1e-4).sum(axis=-1)
    wrong_way = jnp.maximum(found.logs[:, DESIGNS_PER_STEP:] - logs[:, :WORSE_PER_STEP], 0)
    squares = sum(decay[x] * optax.tree.norm(params[x], squared=True) for x in params)
    return each.mean() + WRONG_WAY_WEIGHT * wrong_way.mean() + squares


def optimiser(steps: Any, rate: float) -> optax.GradientTransformation:
    def schedule(step: jax.Array) -> jax.Array:
        return rate * jnp.minimum((step + 1) / 50, 1.01 - step / steps)

    return optax.chain(optax.clip_by_global_norm(1.0), optax.adam(schedule, b2=0.99))


@jax.jit
def step(params: Any, state: Any, batch: Data, decay: Any, steps: Any) -> Any:
    updates, state = optimiser(steps, 0.01).update(jax.grad(loss)(params, batch, decay), state)
    return optax.apply_updates(params, updates), state


def drawn(data: Data, odds: np.ndarray, draw: np.random.Generator) -> Data:
    """Some designs of some rows, and then the first of them again, each with a field made worse."""
    batch, row = data.of(draw.choice(len(odds), ROWS_PER_STEP, p=odds)), np.c_[:ROWS_PER_STEP]
    chosen = draw.integers(1, batch.count[:, None], (ROWS_PER_STEP, DESIGNS_PER_STEP))
    designs, *simulated = (x[row, np.c_[chosen, chosen[:, :WORSE_PER_STEP]]] for x in batch[1:4])
    field = draw.integers(len(WORSE), size=(ROWS_PER_STEP, WORSE_PER_STEP))
    column = np.searchsorted(sorted(data.anchor.baseline), [*WORSE])[field]
    designs[row, np.r_[-WORSE_PER_STEP:0], column] *= np.array([*WORSE.values()])[field]
    return Data(batch.anchor, designs, *simulated, *batch[4:])


def fit(params: Any, data: Data, steps: int) -> Any:
    state, draw = optimiser(steps, 0).init(params), np.random.default_rng(0)
    decay = {name: DECAY.get(name, OTHER_DECAY) for name in params}
    # A program of many kernels, such as the random ones, must not drown the others.
    _, program, rows = np.unique(data.program, return_inverse=True, return_counts=True)
    odds = np.float64(data.count) ** 0.5 / rows[program] ** 0.25
    for _ in range(steps):
        params, state = step(params, state, drawn(data, odds / odds.sum(), draw), decay, steps)
    if not np.isfinite(optax.tree.norm(params)):
        raise SystemExit("the fit diverged")
    return params


@jax.enable_x64()  # as in a sweep; the covariances are nearly singular
def fit_scales(logs: np.ndarray, places: np.ndarray) -> Scales:
    """So that some designs of a row best predict its others, and the size of what is left."""

    def surprise(scales: Scales, logs: Any, places: Any, order: Any) -> jax.Array:
        scales = scales._replace(usual=0.0)
        process, total = Process.at(places[0], scales, jnp), jnp.zeros(())
        for count, weight in (KNOWN, 1), (3, 0.1), (0, 0.2):
            known, others = order[:count], order[count:]
            change, size = Correction.of(process, places[known], logs[known, None]).at(
                places[others]
            )
            off = abs(logs[others] - change[:, 0])
            # The last term keeps the workloads with large errors in view.
            total += weight * (off / size + jnp.log(size) + 10 * jnp.log1p(5 * off)).mean()
        return total

    @jax.jit
    def improved(scales: Scales, state: Any, rows: Any, order: Any) -> Any:
        def mean(scales: Scales) -> jax.Array:
            own = (jnp.asarray(each, float)[rows] for each in (logs, places))
            squares = sum((x**2).sum() for x in (scales.mixing, scales.reading, scales.adding))
            return (
                jax.vmap(surprise, (None, 0, 0, None))(scales, *own, order).mean() + 1e-4 * squares
            )

        updates, state = optimiser(SCALE_STEPS, 0.04).update(jax.grad(mean)(scales), state)
        return optax.apply_updates(scales, updates), state

    ones, draw = jnp.ones(places.shape[-1] + MIXED), np.random.default_rng(0)
    mixing = jnp.array(draw.normal(0, 0.2, (places.shape[-1] + 1, MIXED)))
    scales = Scales(
        mixing,
        -4 * ones,
        jnp.outer(jnp.array([-1, 1]), ones),
        jnp.full(2, -4.0),
        *jnp.array([-5, -2, 1.0]),
        jnp.array(draw.normal(0, 0.1, (places.shape[-1], READ))),
        jnp.zeros((READ, 3 * len(ones) + 4)),
        jnp.zeros(()),
    )
    state = optimiser(SCALE_STEPS, 0).init(scales)
    for _ in range(SCALE_STEPS):
        rows, order = draw.choice(len(logs), 32), 1 + draw.permutation(DESIGNS - 1)
        scales, state = improved(scales, state, rows, order)
    if not np.isfinite(optax.tree.norm(scales)):
        raise SystemExit("the fit of the scales diverged")
    return calibrated(jax.tree.map(np.asarray, scales), logs, places)


def calibrated(scales: Scales, logs: np.ndarray, places: np.ndarray) -> Scales:
    """So that one anchor expects its mean error. A few surprises inflate what the fit expects."""
    alone = (Correction.of(Process.at(x[0], scales), x[:0], np.zeros((0, 1))) for x in places)
    expected = np.mean([each.at(own[1:])[1] for each, own in zip(alone, places, strict=True)])
    return scales._replace(usual=scales.usual + np.log(abs(logs[:, 1:]).mean() / expected))


def report(label: str, found: Errors) -> None:
    off, misplaced = abs(np.expm1(-found.logs[:, 1:])).mean(), found.misplaced[:, 1:].mean()
    print(f"{label}: cycles {off:.2%}, misplaced {misplaced:.1%}", flush=True)


def start_of(data: Data) -> Any:
    anchor = jax.tree.map(lambda leaf: leaf[0], data.anchor)
    kernel, baseline = jax.tree.map(lambda leaf: leaf[0], anchor.kernels), anchor.baseline
    return jax.jit(Scaler().init)(jax.random.key(0), kernel, baseline, baseline, 0.0)["params"]


def save(path: Path, values: Any) -> None:
    rounded = jax.tree.map(lambda each: np.round(np.float64(each), 4).tolist(), values)
    lines = (f" {json.dumps(name)}: {json.dumps(each)}" for name, each in rounded.items())
    write_text(path, "{\n" + ",\n".join(lines) + "\n}\n")


def fit_all(data: Data) -> None:
    start, folds = start_of(data), [data.program % FOLDS == fold for fold in range(FOLDS)]
    found = [all_errors(fit(start, data.of(~x), FOLD_STEPS), data.of(x)) for x in folds]
    held_out = Errors(*map(np.concatenate, zip(*found, strict=True)))
    report("left out of the fit", held_out)
    is_full = np.concatenate([data.count[x] == DESIGNS for x in folds])
    save(SCALES_FILE, fit_scales(held_out.logs[is_full], held_out.places[is_full])._asdict())
    params = fit(start, data, STEPS)
    report("fitted", all_errors(params, data))
    save(CONSTANTS_FILE, params)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("samples", type=Path)
    paths = sorted(parser.parse_args().samples.glob("*.pickle"))
    warnings.simplefilter("ignore", ModelWarning)
    fit_all(stacked([row for path in paths for row in rows_of(path)]))


if __name__ == "__main__":
    main()

"""The manual's three policies, and what is said of one that breaks its contract."""

import csv
import json
import pickle
import runpy
from pathlib import Path

import jax.numpy as jnp
import pytest
from tiny_kernels import EXIT, ONE_SM, chase, design, kernel, op, random_trace, read, trace, warp

import diffperf
from diffperf import InputError, ModelWarning, stateful
from diffperf.cli.main import main
from diffperf.engine.machine import policies_of
from diffperf.gpu import flatten

EXAMPLES = Path(__file__).parents[2] / "docs/examples/policies"
TWO_LEVEL, BIMODAL, NEXT_LINE = (
    f"{EXAMPLES / x}.py:{x}" for x in ("two_level", "bimodal", "next_line")
)
# Each policy needs a compilation, so all three are on together, and idle unless a test says so.
IDLE = {
    **{"sm.scheduler": TWO_LEVEL, "policy.group": 64},
    **{"l2.replacement": BIMODAL, "policy.keep_every": 1},
    **{"l1.prefetcher": NEXT_LINE, "policy.distance": 1e6},
}
LRR = {"sm.scheduler": "lrr"}


def run(workload, changes):
    return diffperf.simulate(workload, design(changes))


def phases(first):
    """A warp that computes, and then waits for memory, four times over."""
    sums = [op("FFMA", 10 + i % 16, 1) for i in range(40)]
    return [*(line for turn in range(4) for line in (*sums, read(first + turn))), EXIT]


def test_two_levels_overlap_one_groups_loads_with_anothers_work():
    workload = trace(
        kernel(*([phases(96 * block + 4 * w) for w in range(24)] for block in range(2)))
    )
    in_step = run(workload, ONE_SM | LRR).cycles
    assert run(workload, ONE_SM | IDLE).cycles == in_step  # one group is a plain round-robin
    assert run(workload, ONE_SM | IDLE | {"policy.group": 2}).cycles < 0.85 * in_step


def test_bimodal_insertion_keeps_a_part_of_a_sweep_that_does_not_fit():
    small, lines = ONE_SM | {"l2.slice_kib": 32}, 32 * 256 * 3 // 2
    sweeps = [
        [*chase([*range(w, lines, 32)] * 4, opcode="LDG.E.STRONG.GPU"), EXIT] for w in range(32)
    ]
    workload = trace(kernel(sweeps))
    lru = run(workload, small | LRR)
    assert lru.traffic.dram_reads > 0.95 * 4 * lines
    assert run(workload, small | IDLE).traffic.dram_reads > 0.95 * 4 * lines
    kept = run(workload, small | IDLE | {"policy.keep_every": 32})
    assert kept.traffic.dram_reads < 0.7 * 4 * lines
    assert kept.cycles < 0.85 * lru.cycles


def test_the_next_line_is_under_way_before_it_is_asked_for():
    workload = trace(warp(chase(range(64), stride=4)))
    plain, ahead = run(workload, IDLE), run(workload, IDLE | {"policy.distance": 1})
    assert plain.cycles == run(workload, LRR).cycles
    assert ahead.cycles == pytest.approx(plain.cycles / 2, rel=0.1)
    assert run(workload, IDLE | {"policy.distance": 3}).cycles < 0.6 * ahead.cycles
    assert (ahead.traffic.l1_misses, ahead.kernels[0].counters["l1_prefetches"]) == (4, 4 * 64)


def test_a_useless_prefetch_costs_traffic_but_stays_in_the_pages_that_are_used():
    workload = trace(warp(chase(range(0, 128, 2))))
    assert run(workload, IDLE | {"policy.distance": 1}).traffic.dram_reads == 64 + 4 * 64
    assert run(workload, IDLE | {"policy.distance": 512}).traffic.dram_reads == 64


@pytest.mark.parametrize("seed", range(4))
def test_any_trace_finishes_with_all_three_in_tiny_buffers(seed):
    busy = IDLE | {"policy.group": 2, "policy.keep_every": 4, "policy.distance": 1 - seed % 2 * 2}
    tiny = {"l1.mshrs": 1 + seed, "l1.capacity_kib": 101, "l2.slice_kib": 11.3, "sm.count": 3}
    workload = random_trace(seed)
    result = run(workload, busy | tiny)
    assert result.traffic.l1_accesses == run(workload, tiny).traffic.l1_accesses
    assert sum(vars(result.stack).values()) == pytest.approx(result.cycles)


def test_a_function_is_the_same_policy_as_its_name():
    function = runpy.run_path(str(EXAMPLES / "next_line.py"))["next_line"]
    workload, near = trace(warp(chase(range(8)))), IDLE | {"policy.distance": 1}
    gpu = design(near).replace({"l1.prefetcher": function})
    assert diffperf.simulate(workload, gpu).cycles == run(workload, near).cycles


def test_the_command_sweeps_a_policy_and_its_parameter(tmp_path):
    fixed = [f"gpu.{key}={value}" for key, value in IDLE.items() if key != "policy.distance"]
    fixed.append("gpu=accelsim_rtx3070")
    assert main(["sweep", *fixed, "grid.policy.distance=[1,1e6]", f"out={tmp_path}"]) == 0
    rows = list(csv.DictReader((tmp_path / "sweep.csv").open()))
    assert [float(row["policy.distance"]) for row in rows] == [1, 1e6]
    near = diffperf.simulate(None, design(IDLE | {"policy.distance": 1}))
    assert float(rows[0]["cycles"]) == pytest.approx(near.cycles) != float(rows[1]["cycles"])
    assert main(["simulate", *fixed, "advice=none", f"out={tmp_path / 'one'}"]) == 0
    result = json.loads((tmp_path / "one/result.json").read_text())
    assert (result["cycles"], result["gpu"]["l1.prefetcher"]) == (near.cycles, NEXT_LINE)


def test_designs_with_and_without_policies_share_a_sweep():
    workload = trace(warp(chase(range(16), stride=4)))
    gpus = {"own": design(IDLE | {"policy.distance": 1}), "plain": design(), "idle": design(IDLE)}
    table = diffperf.sweep(workload, gpus).table.sort_by("cycles").to_pylist()
    assert {row["design"]: row["policy.distance"] for row in table} == {
        "own": 1,
        "plain": None,
        "idle": 1e6,
    }
    for row in table:
        assert row["cycles"] == pytest.approx(
            diffperf.simulate(workload, gpus[row["design"]]).cycles
        )


def test_the_scaler_says_that_it_has_no_model_of_a_policy():
    workload = trace(warp(chase(range(4))))
    for axes in ({"policy.group": [2, 4]}, {"sm.scheduler": ["gto", TWO_LEVEL]}):
        with pytest.raises(InputError, match=r"scaler cannot model.*model=sim"):
            diffperf.sweep(workload, diffperf.grid_designs(design(IDLE), axes), model="scaler")
    designs = diffperf.grid_designs(design(IDLE), {"sm.count": [1, 2]})
    with pytest.warns(ModelWarning, match="no model of .*two_level"):
        diffperf.sweep(workload, designs, model="scaler", recheck=0)


def digest(function):
    [policy] = policies_of(flatten(design({"sm.scheduler": function})))
    return policy.digest


def test_compiled_code_is_keyed_by_all_that_a_policy_computes(tmp_path):
    def favouring(slot):
        weights = jnp.arange(64) != slot
        return lambda slots, state: (slots.first(weights[: len(slots.ready)]), state)

    assert digest(favouring(1)) == digest(favouring(1)) != digest(favouring(2))
    assert design({"sm.scheduler": favouring(1)}) != design({"sm.scheduler": favouring(2)})
    path, digests = tmp_path / "own.py", set()
    for sign in "+-+":
        path.write_text(
            f"def order(slots, state):\n    return slots.first({sign}slots.block), state\n"
        )
        digests.add(digest(f"{path}:order"))
    assert len(digests) == 2


def no_state(slots, state):
    return slots.first(0)


def a_fraction(slots, state):
    return slots.block.mean(), state


def all_slots(slots, state):
    return slots.number, state


@stateful(lambda slots: jnp.int32(0))
def a_growing_state(slots, state):
    return slots.first(0), state + slots.block


def a_branch(slots, state):
    return (0 if slots.ready[0] else 1), state


def a_word(slots, state, *, order="oldest"):
    return slots.first(0), state


def a_prefetcher(load, state):
    return load.line + 1, state


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        (no_state, "must return two things"),
        (a_fraction, r"a ready slot, as integers, not float32\[\]"),
        (all_slots, r"not int32\[12\]"),
        (a_growing_state, r"given the state int32\[\], but returns int32\[12\]"),
        (a_branch, r"failed at .*test_engine_policies.py:\d+: TracerBoolConversionError"),
        (a_word, "needs a number as the default of its parameter order"),
        (a_prefetcher, "has no attribute 'line'"),
    ],
)
def test_a_broken_contract_is_named_before_anything_runs(policy, message):
    with pytest.raises(InputError, match=f"the scheduler .*:{policy.__name__} .*{message}"):
        run(None, {"sm.scheduler": policy})


def picks(slots, state, *, slot=-1):
    return jnp.where(slot < 0, slots.first(jnp.sqrt(slot + 1)), slot.astype(jnp.int32)), state


def evicts(ways, state, *, way=0):
    return way.astype(jnp.int32), state


@pytest.mark.parametrize(
    ("changes", "culprit"),
    [({"policy.slot": 5}, "picks"), ({"policy.slot": -2}, "picks"), ({"policy.way": 16}, "evicts")],
    ids=["not ready", "NaN", "no such way"],
)
def test_so_is_a_choice_that_cannot_be_made(changes, culprit):
    own, workload = {"sm.scheduler": picks, "l2.replacement": evicts}, trace(warp([read(0)]))
    assert run(workload, own).cycles == run(workload, {}).cycles
    with pytest.raises(InputError, match=f":{culprit} must return the number of a"):
        run(workload, own | changes)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"sm.scheduler": "nowhere.py:f"}, "nowhere.py is not a file"),
        ({"sm.scheduler": TWO_LEVEL + "s"}, "does not define a function two_levels"),
        ({"sm.scheduler": TWO_LEVEL, "policy.gruop": 2}, "The parameters are policy.group"),
        ({"policy.group": 2}, "not a parameter of any built-in policy"),
        ({"l2.replacement": "mru"}, "one of lru, or a policy of your own as FILE.py:NAME"),
    ],
)
def test_a_policy_or_parameter_that_does_not_exist(changes, message):
    with pytest.raises(InputError, match=message):
        run(None, changes)


def test_a_file_cannot_make_code_run(tmp_path):
    gpu = design({"sm.scheduler": TWO_LEVEL, "policy.group": 4})
    diffperf.save_gpu(gpu, tmp_path / "gpu.yaml")
    (tmp_path / "designs.csv").write_text(f"design,sm.scheduler\nown,{TWO_LEVEL}\n")
    with pytest.raises(InputError, match=r"gpu\.yaml:\d+: .*a file cannot name code"):
        diffperf.load_gpu(tmp_path / "gpu.yaml")
    with pytest.raises(InputError, match=r"designs\.csv:2: .*a file cannot name code"):
        diffperf.load_designs(design(), tmp_path / "designs.csv")
    assert diffperf.load_gpu(tmp_path / "gpu.yaml", {"sm.scheduler": TWO_LEVEL}) == gpu
    assert pickle.loads(pickle.dumps(gpu)) == gpu


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.py")), ids=lambda path: path.name)
def test_the_manual_shows_the_examples_as_they_are(path):
    assert path.read_text() in (EXAMPLES.parents[1] / "internals/extending.md").read_text()

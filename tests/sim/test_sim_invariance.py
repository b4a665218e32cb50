"""How the work is laid out changes no result."""

from dataclasses import asdict, replace

import jax
import numpy as np
import pytest
from tiny_kernels import (
    BASE,
    EXIT,
    LINE,
    ODD_DESIGNS,
    chase,
    copy,
    design,
    kernel,
    op,
    random_trace,
    read,
    run,
    trace,
    warp,
)

import diffperf
from diffperf.compile.native import function
from diffperf.sim import shapes
from diffperf.sim.figures.summary import kernel_result
from diffperf.sim.layout import Plan
from diffperf.sim.run import run_designs
from diffperf.sim.tables import Tables
from diffperf.trace.kernel import Residency

DESIGNS = [design(changes) for changes in ODD_DESIGNS.values()]


def results(workload, plan):
    """Every number of each design's kernels, by its path. Stretches of time follow the chunks."""
    runs = dict(run_designs(workload, DESIGNS, detailed=True, plan=plan))
    kernels = {
        name: [
            asdict(replace(kernel_result(launch, DESIGNS[index], each), over_time=None))
            for launch, each in zip(workload.kernels, runs[index], strict=True)
        ]
        for index, name in enumerate(ODD_DESIGNS)
    }
    leaves = jax.tree.leaves_with_path(kernels)
    return {jax.tree_util.keystr(path): leaf for path, leaf in leaves if not isinstance(leaf, str)}


@pytest.fixture(scope="module", params=[0, 1])
def workload(request):
    return random_trace(request.param)


@pytest.mark.parametrize(
    "plan",
    [
        Plan(),
        Plan(chunk_rounds=3),
        Plan(in_turns=True, tight=True, chunk_rounds=3),
        Plan(lanes=3),
        Plan(spare_sms=16, spare_rows=4),
    ],
    ids=[
        "again",
        "short chunks",
        "tight and in turns",
        "batched, with designs that wait",
        "padded",
    ],
)
def test_the_plan_changes_nothing(workload, plan):
    expected, found = results(workload, Plan()), results(workload, plan)
    times = [path for path in expected if path.endswith("['time_us']")]
    assert [found[path] for path in times] == [expected[path] for path in times]
    # Stalls are added in float32 within a chunk, so their sums may differ in the last bits.
    assert found == pytest.approx(expected, rel=1e-6, abs=1e-3)


def test_sweep_and_cycles_agree_with_simulate(workload):
    table = diffperf.sweep(workload, dict(zip(ODD_DESIGNS, DESIGNS, strict=True))).table
    for row, gpu in zip(table.to_pylist(), DESIGNS, strict=True):
        result = diffperf.simulate(workload, gpu)
        assert {part: row[part] for part in vars(result.stack)} == pytest.approx(vars(result.stack))
        assert float(diffperf.cycles(workload, gpu)) == pytest.approx(result.cycles, rel=1e-6)


def test_a_design_with_a_larger_l2_does_not_move_anothers_write_backs():
    def lines(block):
        at_once = (read(8 * block + x, 1 + x, stride=4) for x in range(8))
        return [*at_once, *chase(range(9000 + 4 * block, 9004 + 4 * block)), EXIT]

    stream = kernel(*([lines(block)] for block in range(64)))
    dirty = Residency(stream.lines[:0], np.zeros(0, np.int32), np.zeros(0, np.uint8), 0, 0.5)
    workload = trace(replace(stream, l2=dirty))
    alone = diffperf.simulate(workload, design())
    beside = diffperf.sweep(workload, {"own": design(), "larger": design({"l2.slice_kib": 512})})
    assert alone.traffic.dram_writes > 0
    assert beside.table["cycles"][0].as_py() == pytest.approx(alone.cycles, abs=0.01)


def test_designs_share_what_copies_leave_in_l2_only_if_they_agree_on_it():
    workload = trace(copy(3000), warp(chase(range(0, 3000, 100))), copy(64), warp(chase([0, 2999])))
    changes = [{}, {"l2.slice_kib": 8}, {"l2.flush_between_kernels": True}, {"l2.slice_kib": 8}]
    gpus = [design(each | {"launch.copies_warm_l2": True}) for each in changes]
    together = [[x.cycles for x in runs] for _, runs in run_designs(workload, gpus)]
    alone = [[x.cycles for x in next(run_designs(workload, [gpu]))[1]] for gpu in gpus]
    assert together == alone and together[0][0] < together[1][0] and together[0][1] < together[2][1]


def test_fractions_of_a_cycle_survive_a_long_kernel():
    slow = {"units.texture.latency_cycles": 1499.25}
    short, long = (run(warp([op("TEX", 1, 1)] * links), on=slow) for links in (1, 12_001))
    assert long.cycles > 2**24
    assert long.cycles - short.cycles == 12_000 * 1504.25
    assert long.stack.com_data * 46 * 48 == pytest.approx(12_000 * 1503.25, rel=1e-9)


def test_caches_survive_a_long_kernel():
    slow = {"units.texture.latency_cycles": 1500}
    lines = [*chase(range(8)), *[op("TEX", 1, 1)] * 200, *chase(range(8))]
    assert run(warp(lines), on=slow).traffic.l1_misses == 8


def test_a_design_may_hold_jax_arrays():
    gpu, workload = design(), trace(warp(chase(range(4))))
    as_arrays = jax.tree.map(jax.numpy.asarray, gpu)
    assert diffperf.simulate(workload, as_arrays) == diffperf.simulate(workload, gpu)


def test_memory_that_is_never_written_changes_nothing(workload, monkeypatch):
    expected, allocate = results(workload, Plan()), function._allocate

    def soiled(size_bytes):
        block = allocate(size_bytes)
        block[:] = np.frombuffer(np.random.default_rng(0).bytes(len(block)), np.uint8)
        return block

    monkeypatch.setattr(function, "_allocate", soiled)
    assert results(workload, Plan()) == expected


def test_a_shape_without_the_empty_slots_changes_nothing(monkeypatch):
    def block(number):
        return [[read(8 * number + x, 1), op("FFMA", 2, 1, 1), EXIT] for x in range(5)]

    # Some of 30 SMs hold three blocks, which fill four rows but for one slot.
    workload, gpus = trace(kernel(*map(block, range(70)))), [design({"sm.count": 30})]
    [(_, [usual])] = run_designs(workload, gpus)
    monkeypatch.setattr(shapes, "_INSTRUCTIONS_FOR_A_SHAPE", 1)
    assert shapes.groups_of(workload, gpus, [0], False)[0].rows == 4
    [(_, [fitted])] = run_designs(workload, gpus)
    assert fitted.totals == usual.totals


def test_a_tight_state_gives_the_same_cycles_with_its_buffers_full():
    def lines(number):
        first = 4096 * number
        reads = [read(first + 32 * n, 59 - n, stride=LINE) for n in range(12)]
        staged = op("LDGSTS.E.32", None, 1, at=BASE + first * LINE, stride=4)
        uses = [op("FFMA", 255, 59 - n, 255) for n in range(12)]
        return [*reads, staged, op("LDGDEPBAR"), op("DEPBAR.LE"), *uses, EXIT]

    workload = trace(kernel(*([lines(4 * block + x) for x in range(4)] for block in range(16))))
    full = {"l1.mshrs": 128, "l2.mshrs": 255, "dram.return_entries": 95, "clock.dram_mhz": 300}
    gpus = [design(full | {"dram.channels": 1, "l2.slices_per_channel": 1, "sm.count": 16})]
    sizes = dict(Tables(workload, gpus).shape_for(gpus, tight=True).sizes)
    names = "l1_mshrs", "l2_misses", "l2_fills", "general_registers", "other_registers"
    assert [sizes[name] for name in names] == [128, 256, 256, 64, 105]
    usual, tight = (next(run_designs(workload, gpus, plan=Plan(tight=x)))[1] for x in (False, True))
    assert tight[0].totals == usual[0].totals


@pytest.mark.parametrize(
    ("worth", "as_one", "groups"),
    [
        (2, False, [[0, 1, 2, 3]]),
        (1, False, [[0, 1], [2, 3]]),
        (0.5, False, [[0, 1], [2], [3]]),
        (0.1, True, [[0, 1, 2, 3]]),
    ],
)
def test_more_work_is_worth_more_shapes_and_the_nearest_sizes_share_one(
    worth, as_one, groups, monkeypatch
):
    workload = trace(warp([op("FFMA", 1, 1)] * 9))
    work = 4 * workload.kernels[0].warp_instructions
    monkeypatch.setattr(shapes, "_INSTRUCTIONS_FOR_A_SHAPE", int(worth * work))
    gpus = [design({"sm.count": count}) for count in (20, 46, 112, 128)]
    found = shapes.groups_of(workload, gpus, [0, 1, 2, 3], as_one)
    assert sorted(each.designs for each in found) == groups

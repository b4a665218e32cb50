"""Advice on small kernels without line numbers, and what its edits must preserve."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from tiny_kernels import (
    BARRIER,
    EXIT,
    WARM_COPIES,
    chase,
    copy,
    design,
    kernel,
    op,
    random_trace,
    read,
    store,
    trace,
    warp,
)
from trace_samples import BASE, LOCAL_BASE, SHARED_BASE

import diffperf
from diffperf.cli.main import main
from diffperf.diagnose.advice import savings
from diffperf.diagnose.advice.advise import DETECTORS
from diffperf.diagnose.advice.flaw import Launch
from diffperf.report.terminal.findings import print_findings
from diffperf.sim.figures.events import executions
from diffperf.sim.occupancy import occupancy_of
from diffperf.trace import steps

GPU = design({"sm.count": 2})
FMA = op("FFMA", 1, 1)


def advice(*kernels, model="sim", gpu=GPU):
    result = diffperf.simulate(trace(*kernels), gpu)
    return result, diffperf.advise(trace(*kernels), result, model)


def flaws(launched, gpu=GPU):
    result = diffperf.simulate(trace(launched), gpu).kernels[0]
    launch = Launch(launched, gpu, result, executions(launched))
    return [flaw for detector in DETECTORS for flaw in detector(launch)]


def shared_loads(stride, opcode="LDS", blocks=2):
    body = [op(opcode, 1 + k % 8, at=SHARED_BASE, stride=stride) for k in range(40)]
    return kernel(*[[[*body, EXIT]] * 8] * blocks)


def test_without_lines_a_finding_names_the_instruction():
    result, (finding,) = advice(shared_loads(128), model="sim")
    mended, nothing = advice(shared_loads(4))
    assert (finding.kind, finding.place, finding.certain) == ("bank_conflict", "pc 0000 LDS", True)
    assert "32.0 passes where 1" in finding.title
    assert "pc 0010, pc 0020, pc 0030 and 36 more" in finding.evidence
    assert finding.saved_cycles == pytest.approx(result.cycles - mended.cycles)
    assert finding.saved_us == pytest.approx(result.time_us - mended.time_us)
    assert finding.saved_share == pytest.approx(1 - mended.cycles / result.cycles)
    assert nothing == []


@pytest.mark.parametrize(
    "clean",
    [
        op("LDS.128", 4, at=SHARED_BASE, stride=16),
        op("LDSM.16.M88.4", 4, at=SHARED_BASE, stride=16),
        op("LDG.E.128", 4, at=BASE, stride=16),
        op("LDG.E", 4, at=BASE + 4, stride=4),
        op("LDG.E", 4, at=BASE, stride=0),
    ],
)
def test_wide_misaligned_and_broadcast_accesses_are_no_flaw(clean):
    assert flaws(kernel(*[[[clean, EXIT]] * 8] * 2)) == []


@pytest.mark.parametrize("opcode", ["LDG.E.U8", "LDG.E.S8"])
def test_scattered_bytes_are_uncoalesced_whatever_their_sign(opcode):
    (flaw,) = flaws(kernel(*[[[op(opcode, 4, at=BASE, stride=8), EXIT]] * 8] * 2))
    assert "8.0 sectors where 1 would do" in flaw.title


def test_a_flaw_that_costs_little_is_dropped():
    launched = kernel(*[[[op("LDS", 2, at=SHARED_BASE, stride=8), *[FMA] * 200, EXIT]] * 8] * 2)
    assert [flaw.kind for flaw in flaws(launched)] == ["bank_conflict"]
    assert advice(launched)[1] == []


@pytest.mark.parametrize("model", ["scaler", "sim"])
def test_launches_of_a_kernel_are_merged_and_kernels_ranked(model):
    often = replace(shared_loads(128), name="often")
    once = replace(shared_loads(128, blocks=8), name="once")
    _, (alone,) = advice(often, model=model)
    _, (first, second) = advice(once, *[often] * 30, model=model)
    assert (first.kernel, second.kernel) == ("often", "once")
    assert first.saved_cycles == pytest.approx(30 * alone.saved_cycles, rel=0.01)
    assert "all 30" in first.evidence


@pytest.mark.parametrize("before", [0, 1, 3])
def test_by_default_each_saving_is_the_simulators_after_the_same_kernels(before):
    """The first edit must not warm L2 for the second, and the earlier kernels must for both."""

    def launched(stride, spills):
        body = [op("LDS", 2 + k % 8, at=SHARED_BASE, stride=stride) for k in range(20)]
        body += [op("STL", None, 2, at=LOCAL_BASE), op("LDL", 2, at=LOCAL_BASE + 4)] * spills
        return kernel(*[[[*chase([0, 1, 2]), op("FADD", 2, 1), *body, EXIT]] * 8] * 2)

    earlier = [replace(warp(chase([0])), name=f"earlier{each}") for each in range(before)]
    flawed = trace(*earlier, copy(1, first=1), launched(128, 40))
    gpu = design({"sm.count": 2} | WARM_COPIES)
    result = diffperf.simulate(flawed, gpu)
    edited = {
        flaw.kind: diffperf.simulate(trace(*flawed.commands[:-1], flaw.fixed), gpu).cycles
        for flaw in flaws(flawed.kernels[-1], gpu)
    }
    found = {
        each.kind: result.cycles - each.saved_cycles for each in diffperf.advise(flawed, result)
    }
    assert found.keys() == {"bank_conflict", "spill"}
    assert found == pytest.approx(edited, rel=1e-3)


def test_a_kernel_that_is_all_launch_delay_is_not_simulated_again(monkeypatch):
    monkeypatch.delattr(savings, "run_whole_grids")
    gpu = design({"sm.count": 2, "launch.kernel_cycles": 10**6})
    assert advice(shared_loads(128), gpu=gpu)[1] == []


def test_each_array_has_a_finding_and_keeps_the_data_that_it_used():
    def warp(column):
        return [read(1000 + 32 * column, stride=128), op("STG.E", None, 1, **place(column)), EXIT]

    def place(column):
        return {"at": BASE + 4 * column, "stride": 128}

    launched = kernel(*[[warp(16 * block + each) for each in range(16)] for block in range(2)])
    found = {flaw.place: flaw.fixed.requests for flaw in flaws(launched)}
    assert found.keys() == {"pc 0000 LDG.E", "pc 0010 STG.E"}
    # The stores fill a tile, so they still write all of it. The loads skipped 31 words in 32.
    stores, loads = found["pc 0010 STG.E"], found["pc 0000 LDG.E"]
    assert sorted(stores.line[stores.written_words == 0xFFFFFFFF]) == list(range(32))
    assert sorted(loads.line[loads.sectors == 15]) == list(range(32, 64))


def test_work_before_a_barrier_is_shared_out_and_none_is_lost():
    block = [[*[FMA] * 400, store(0), BARRIER, EXIT], *[[FMA, BARRIER, EXIT]] * 3]
    launched = kernel(block, block)
    (flaw,) = flaws(launched)
    assert flaw.fixed.warp_length.tolist() == [[103] * 4] * 2
    assert executions(flaw.fixed).tolist() == executions(launched).tolist()


def test_blocks_of_one_warp_are_merged():
    gpu = design({"sm.count": 2, "sm.blocks": 8})
    blocks = [[[read(block), op("FADD", 1, 1), EXIT]] for block in range(96)]
    _, (finding, other) = advice(kernel(*blocks), gpu=gpu)
    assert other.kind == "few_loads"
    assert "8 of 48 warps" in finding.title
    assert "blocks of 192 threads" in finding.remedy


@pytest.mark.parametrize("model", ["scaler", "sim"])
def test_a_sample_saves_what_its_grid_would(model):
    whole = shared_loads(128, blocks=120)
    sample = replace(shared_loads(128, blocks=36), grid=whole.grid, is_sample=True)
    (expected,), (finding,) = (advice(each, model=model)[1] for each in (whole, sample))
    assert finding.saved_cycles == pytest.approx(expected.saved_cycles, rel=0.03)
    assert finding.evidence == expected.evidence


@pytest.mark.parametrize("seed", range(12))
def test_every_edit_is_a_sound_kernel(seed, monkeypatch):
    monkeypatch.setattr(steps, "_BATCH_STEPS", 100)
    gpu, drawn = design({"sm.count": 3, "sm.blocks": 2 + seed % 2 * 30}), random_trace(seed)
    edits = [flaw.fixed for each in drawn.kernels for flaw in flaws(each, gpu)]
    assert edits
    for fixed in edits:
        warps = zip(fixed.warp_start.ravel(), fixed.warp_length.ravel(), strict=True)
        made = [int(fixed.ops.requests[fixed.stream[at : at + size]].sum()) for at, size in warps]
        bounds = np.append(fixed.warp_request, len(fixed.requests.line))
        assert np.diff(bounds).tolist() == made
        assert ((fixed.requests.sectors > 0) & (fixed.requests.sectors < 16)).all()
    result = diffperf.simulate(drawn, gpu)
    for model in ("scaler", "sim"):
        findings = json.loads(json.dumps(diffperf.advise(drawn, result, model), default=vars))
        saved = [finding["saved_share"] for finding in findings]
        assert saved == sorted(saved, reverse=True)
        assert all(0 < share < 1 for share in saved)


def test_a_wrong_model_or_result_is_refused(example_result):
    with pytest.raises(diffperf.InputError, match="scaler or sim"):
        diffperf.advise(None, example_result, "oracle")
    with pytest.raises(diffperf.InputError, match="is not one of the trace"):
        diffperf.advise(trace(shared_loads(4)), example_result)


def test_names_stay_text_in_the_terminal(capsys):
    print_findings(advice(replace(shared_loads(128), name="[red]k\x1b[2J"))[1])
    assert "[red]k?[2J, pc 0000 LDS" in capsys.readouterr().out


@pytest.mark.parametrize("option", ["advice=scaler", "report=true", "advice=none", "report=false"])
def test_the_command_writes_findings_unless_told_not_to(option, tmp_path, capsys):
    example = Path(__file__).parents[2] / "docs" / "examples" / "flaws" / "tile.yaml"
    traced = diffperf.trace_cuda(example, tmp_path / "trace", parameters={"n": 256}).path
    assert main(["simulate", str(traced), f"out={tmp_path}", option]) == 0
    saved, printed = json.loads((tmp_path / "result.json").read_text()), capsys.readouterr().out
    if option in ("advice=none", "report=false"):
        assert "findings" not in saved
        assert "Advice" not in printed
    else:
        assert saved["findings"][0]["place"].startswith("line 12 ")
        assert "1. Bank conflicts" in printed
        assert ("timed by the simulator" in printed) == (option != "advice=scaler")
        assert saved["sensitivities"]


def test_lanes_that_idle_for_want_of_items_are_no_divergence():
    def kinds(mask):
        body = [op("BSSY"), op("BRA", mask=0), *[op("FFMA", 1, 1, mask=mask)] * 60, op("BSYNC")]
        return [flaw.kind for flaw in flaws(kernel(*[[[*body, EXIT]]] * 2))]

    assert (kinds(0xFFFFFFFF), kinds(0xFFFF), kinds(1)) == ([], ["divergence"], [])


@pytest.mark.parametrize(
    ("header", "remedy"),
    [
        ({"shmem": 40_000}, "at most 7,424 bytes of shared memory"),  # 100 KiB / 12, less 1 KiB
        ({"nregs": 200}, "at most 40 registers"),  # in steps of 8
    ],
)
def test_the_sizes_proposed_for_a_card_fill_its_sm(header, remedy):
    gpu = diffperf.load_gpu("rtx3070", {"sm.count": 2})
    launched = kernel(*[[[FMA, EXIT]] * 4] * 48, **header)
    (flaw,) = (each for each in flaws(launched, gpu) if each.kind == "low_occupancy")
    assert remedy in flaw.remedy
    assert occupancy_of(flaw.fixed, gpu).warps_per_sm == gpu.sm.warps


def masked_tree(masks):
    """At each level a warp has the lanes of `masks(level, warp)`."""

    def warp(index):
        levels = [[*[op("FADD", 1, 1, mask=masks(n, index))] * 6, BARRIER] for n in range(8)]
        return [*(line for level in levels for line in level), EXIT]

    return kernel(*[[warp(index) for index in range(8)]] * 4)


def test_the_top_of_a_tree_is_no_flaw_but_scattered_lanes_are():
    def lanes(works):
        return lambda n, warp: sum(1 << k for k in range(32) if works(n, 32 * warp + k))

    packed = masked_tree(lanes(lambda level, thread: thread < 128 >> level))
    scattered = masked_tree(lanes(lambda level, thread: thread % (2 << level) == 0))
    assert flaws(packed) == []
    assert [each.kind for each in flaws(scattered)] == ["divergence"]


def test_doubles_from_memory_are_meant():
    def kinds(*first):
        body = [*first, *[op("DFMA", 2, 2, 2)] * 20, op("F2F.F32.F64", 2, 2), store(9), EXIT]
        return [each.kind for each in flaws(kernel(*[[body] * 8] * 2))]

    assert kinds(read(0, 4), op("F2F.F64.F32", 2, 4)) == ["fp64"]
    assert kinds(read(0, 2, opcode="LDG.E.64")) == []


def test_atomics_that_are_spread_out_are_no_flaw():
    def kinds(stride):
        def warp(index):
            return [op("RED.E.ADD", None, 2, at=BASE + 32 * stride * index, stride=stride), EXIT]

        launched = kernel(*[[warp(8 * block + each) for each in range(8)] for block in range(2)])
        return [each.kind for each in flaws(launched)]

    assert (kinds(0), kinds(4)) == (["contended_atomics"], [])


def test_no_fewer_registers_are_proposed_than_the_busy_code_needs():
    gpu = diffperf.load_gpu("rtx3070", {"sm.count": 2})
    body = [op("FFMA", 1 + k, 1 + k) for k in range(190)]
    assert flaws(kernel(*[[[*body, EXIT]] * 8] * 24, nregs=200), gpu) == []


def test_lanes_are_counted_for_each_instruction():
    halves = [[op("FADD", 1, 1, mask=mask), EXIT] for mask in (0xFFFF, 0xFF, 0, 0)]
    ops = kernel(halves).ops
    assert (ops.active_share.tolist(), ops.lanes.tolist()) == ([0.5, 1], [12, 32])

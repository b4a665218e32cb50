"""Uncontended timing. The figures are those of Accel-Sim's model of the RTX 3070."""

import pytest
from tiny_kernels import EXIT, ONE_SM, WARM_COPIES, chase, copy, distance, kernel, op, run, warp
from trace_samples import SHARED_BASE

DEPENDENT = {
    "no source": (op("MOV", 1), 6),
    "two sources in a bank": (op("FFMA", 1, 1, 2, 3), 7),
    "three sources in a bank": (op("FFMA", 1, 1, 3, 5), 8),
    "special function": (op("MUFU.EX2", 1, 1), 26),
    "tensor": (op("HMMA.1688.F32", 1, 1, 2, 3), 37),
    "double precision": (op("DADD", 1, 1, 2), 69),
    "texture": (op("TEX", 1, 1), 205),
    "empty mask": (op("MUFU.EX2", 1, 1, mask=0), 26),
    "shared load": (op("LDS", 1, 1, at=SHARED_BASE, stride=4), 34),
    "32-way conflict": (op("LDS", 1, 1, at=SHARED_BASE, stride=128), 65),
}


@pytest.mark.parametrize(("line", "cycles"), DEPENDENT.values(), ids=DEPENDENT)
def test_dependent_issue(line, cycles):
    assert distance(lambda links: [line] * links) == cycles


@pytest.mark.parametrize(("stride", "cycles"), [(0, 43), (4, 43), (128, 74)])
def test_l1_hit(stride, cycles):
    assert distance(lambda links: chase([0] * links, stride=stride)) == cycles


@pytest.mark.parametrize(
    ("opcode", "stride", "cycles"),
    [
        ("LDG.E", 0, 239),
        ("LDG.E", 4, 242),
        ("LDG.E.STRONG.GPU", 0, 199),
        ("LDG.E.STRONG.GPU", 4, 202),
    ],
)
def test_l2_hit(opcode, stride, cycles):
    def chain(links):
        return chase(range(links), opcode=opcode, stride=stride)

    assert distance(chain, copy(16), on=WARM_COPIES) == cycles


def test_loads_can_skip_l1():
    assert distance(lambda links: chase([0] * links), on={"l1.skip_global_loads": True}) == 199


@pytest.mark.parametrize("lines_apart", [1, 32, 4096], ids=["closed bank", "row hit", "conflict"])
def test_dram(lines_apart):
    assert 510 <= distance(lambda links: chase(range(0, links * lines_apart, lines_apart))) <= 532


def test_a_miss_that_bypasses_l1_saves_its_latency():
    cached, direct = (run(warp(chase([0], opcode=name))) for name in ("LDG.E", "LDG.E.STRONG.GPU"))
    assert cached.cycles - direct.cycles == 239 - 199


def test_a_kernel_of_one_exit():
    assert run(warp([])).cycles == 8


def test_a_kernel_of_four_dependent_ffmas():
    assert run(warp([op("FFMA", 1, 1, 2, 3)] * 4)).cycles == 31


@pytest.mark.parametrize(
    ("opcode", "cycles"),
    [("FADD", 1), ("IADD3", 2), ("BRA", 4), ("MUFU.EX2", 8), ("HMMA.1688.F32", 32), ("DADD", 64)],
)
def test_initiation_interval(opcode, cycles):
    assert distance(lambda links: [op(opcode)] * links) == cycles


def test_half_precision_takes_half_the_interval():
    slow = {"units.fp32.latency_cycles": 8, "units.fp32.interval_cycles": 8}
    assert distance(lambda links: [op("HADD2")] * links, on=slow) == 4


@pytest.mark.parametrize(
    ("line", "cycles"),
    [(op("MUFU.EX2"), 8), (op("STS", at=SHARED_BASE, stride=32), 4 * 8)],
    ids=["a unit in each", "one LD/ST unit"],
)
def test_what_four_subcores_share(line, cycles):
    short, long = (run(kernel([[line] * n + [EXIT]] * 4), on=ONE_SM).cycles for n in (10, 20))
    assert long - short == 10 * cycles


def test_a_later_write_does_not_wait_for_a_reader():
    slow = op("DADD", 1, 2)
    assert run(warp([slow, op("MOV", 2)])).cycles == run(warp([slow])).cycles


def test_a_later_write_waits_for_a_writer():
    slow = op("DADD", 1, 2)
    assert run(warp([slow, op("MUFU.EX2", 1, 3)])).cycles == run(warp([slow])).cycles + 26


@pytest.mark.parametrize(("tracked", "cycles"), [(True, 26), (False, 8)])
def test_the_zero_register(tracked, cycles):
    changes = {"sm.zero_register_dependences": tracked}
    assert distance(lambda links: [op("MUFU.EX2", 255, 255)] * links, on=changes) == cycles


@pytest.mark.parametrize(("pipeline", "cycles"), [(2, 4), (3.5, 5.5), (9, 11)])
def test_pipeline_cycles(pipeline, cycles):
    changes = {"sm.pipeline_cycles": pipeline}
    assert distance(lambda links: [op("FFMA", 1, 1, 2, 3)] * links, on=changes) == cycles


@pytest.mark.parametrize(
    ("products", "stride", "cycles"), [(0, 4, 5156), (2, 4, 6404), (1, 8, 10276)]
)
def test_other_results_slow_shared_loads_that_leave_no_gap(products, stride, cycles):
    lines = []
    for register in [*range(10, 26)] * 10:
        lines.append(op("LDS", register, 1, at=SHARED_BASE, stride=stride))
        lines += [op("FFMA", register + 30 + 31 * each, 2, 3) for each in range(products)]
    found = run(kernel([[*lines, EXIT]] * 32), on=ONE_SM).cycles
    assert found == pytest.approx(cycles, rel=0.04)

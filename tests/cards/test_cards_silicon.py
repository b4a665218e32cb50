"""The fields in which real cards differ from Accel-Sim."""

import numpy as np
import pytest
from tiny_kernels import (
    EXIT,
    LINE,
    ONE_SM,
    WARM_COPIES,
    chase,
    copy,
    design,
    distance,
    kernel,
    op,
    read,
    run,
    store,
    warp,
)

from diffperf.sim.placement import Interleaving, place

# Two banks, for the even registers and the odd, each of which serves one read a cycle.
TWO_BANKS = {"sm.register_bank_ports": 1, "sm.register_write_port": True}
PARTITIONS = WARM_COPIES | {"l2.far_cycles": 100}


@pytest.mark.parametrize(("wide", "cycles"), [(False, 0), (True, 69)])
def test_the_second_half_of_a_double_is_awaited(wide, cycles):
    def total(source):
        lines = [op("DADD", 2, 4, 6), op("TEX", 8, source)]
        return run(warp(lines), on={"sm.wide_operands": wide}).cycles

    assert total(3) - total(9) == pytest.approx(cycles, abs=2)


def test_a_wide_source_waits_for_its_last_register():
    lines = [op("MUFU.EX2", 5, 2), op("DADD", 2, 4, 8)]
    assert distance(lambda links: lines * links, on={"sm.wide_operands": True}) == 26 + 69


@pytest.mark.parametrize(("reuse", "cycles"), [(False, 3), (True, 1)])
def test_reused_sources_leave_their_bank_alone(reuse, cycles):
    def products(links):
        return [op("FFMA", 100 + 2 * i, 2, 4, 10 + 2 * i) for i in range(links)]

    assert distance(products, on=TWO_BANKS | {"sm.operand_reuse": reuse}) == cycles


@pytest.mark.parametrize(("own_port", "cycles"), [(False, 3), (True, 2)])
def test_a_result_takes_a_turn_at_its_bank_unless_it_has_a_port(own_port, cycles):
    def sums(links):
        return [op("FADD", 100 + 2 * i, 2, 4) for i in range(links)]

    assert distance(sums, on=TWO_BANKS | {"sm.register_write_port": own_port}) == cycles


@pytest.mark.parametrize(
    ("lanes", "stride", "cycles"), [(32, 4, 1), (16, 4, 2), (16, 8, 2), (32, 16, 4), (16, 16, 4)]
)
def test_a_narrow_ldst_unit_slows_only_accesses_of_one_pass(lanes, stride, cycles):
    def total(loads):
        lines = [op("LDS", 10 + i % 64, 1, at=0, stride=stride) for i in range(loads)]
        return run(kernel([[*lines, EXIT]] * 8), on={"sm.ldst_lanes": lanes}).cycles

    assert (total(256) - total(128)) / (8 * 128) == pytest.approx(cycles, rel=0.02)


@pytest.mark.parametrize(("waits", "cycles"), [(True, 1000), (False, 0)])
def test_a_block_need_not_wait_for_its_stores(waits, cycles):
    def total(blocks, latency):
        changes = {"sm.blocks": 1, "sm.exit_waits_for_stores": waits, "l2.latency_cycles": latency}
        storing = kernel(*([[store(line), EXIT]] for line in range(blocks)))
        return run(storing, on=ONE_SM | changes).cycles

    fast, slow = (total(3, latency) - total(2, latency) for latency in (200, 1200))
    assert slow - fast == cycles


@pytest.mark.parametrize("sector_cycles", [0.5, 1, 4])
def test_an_sm_takes_sectors_at_its_own_rate(sector_cycles):
    def total(lines):
        loads = [
            [*(read(8 * i + first, i, stride=4) for i in range(lines // 8)), EXIT]
            for first in range(8)
        ]
        fast = {"clock.network_mhz": 6000, "l1.mshrs": 2048, "l1.sector_cycles": sector_cycles}
        fast["l1.bank_priority"] = False
        return run(copy(lines), kernel(loads), on=ONE_SM | WARM_COPIES | fast).cycles

    assert (total(1024) - total(512)) / (512 * 4) == pytest.approx(sector_cycles, rel=0.05)


@pytest.mark.parametrize(("filled", "far"), [(0.25, 0), (0.75, 1)])
def test_lines_in_the_older_half_of_l2_are_far(filled, far):
    commands = copy(int(filled * (4 << 20) / LINE)), warp(chase(range(16)))
    whole, parted = (run(*commands, on=on).kernels[0] for on in (WARM_COPIES, PARTITIONS))
    assert parted.traffic.l2_misses == 0
    assert (whole.far_l2_share, parted.far_l2_share) == (0, far)
    assert parted.cycles - whole.cycles == far * 16 * 100


def test_half_of_the_misses_cross_between_partitions():
    misses = warp(chase(range(64)))
    whole, parted = (run(misses, on=on).kernels[0] for on in (WARM_COPIES, PARTITIONS))
    assert parted.far_l2_share == 0.5
    assert parted.cycles - whole.cycles == 32 * 100


@pytest.mark.parametrize(("index", "least", "most"), [("linear", 0.5, 1), ("random", 0, 0.045)])
def test_a_random_index_spreads_a_stride_over_the_slices(index, least, most):
    where = Interleaving.of(design({"l2.slice_index": index}))
    strided = place(np.arange(4096, dtype=np.uint64) * 1024, where)[:, 0]
    assert least <= np.bincount(strided).max() / 4096 <= most
    dense = np.bincount(place(np.arange(1 << 15, dtype=np.uint64), where)[:, 0])
    assert dense == pytest.approx([1024] * 32, rel=0.1)


def test_the_stack_over_time_shows_phases_and_adds_up():
    phases = warp([*[op("MUFU.EX2", 1, 1)] * 2000, *chase(range(200))])
    (result,) = run(phases, on=ONE_SM | {"launch.kernel_cycles": 700}).kernels
    ends, stack = result.over_time.cycles, result.over_time.stack
    assert (ends[0], stack["idle"][0], ends[-1]) == pytest.approx((700, 700, result.cycles))
    assert {name: sum(parts) for name, parts in stack.items()} == pytest.approx(vars(result.stack))
    assert stack["mem_data"][1] == 0 < stack["com_data"][1]
    assert stack["com_data"][-1] < 0.1 * stack["mem_data"][-1]

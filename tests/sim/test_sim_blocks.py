"""Occupancy, dispatch and launch."""

import pytest
from tiny_kernels import EXIT, ONE_SM, design, kernel, op, run, warp

from diffperf import InputError
from diffperf.sim.occupancy import occupancy_of

BLOCK = [[*[op("MUFU.EX2", 1, 1)] * 4, EXIT]]
ONE_PLACE = ONE_SM | {"sm.blocks": 1}


@pytest.mark.parametrize(
    ("blocks", "warps", "header", "resident", "limit", "l1_kib"),
    [
        (40, 7, {}, 6, "warps", 128),
        (40, 1, {}, 32, "block_slots", 128),
        (3, 1, {}, 3, "grid", 128),
        (40, 4, {"nregs": 125}, 4, "registers", 128),
        (40, 4, {"nregs": 101}, 4, "registers", 128),  # five, but for the rounding to 104
        (40, 1, {"shmem": 30_000}, 3, "shared_memory", 28),
        (2, 1, {"shmem": 4096}, 2, "grid", 120),
        (2, 1, {"shmem": 4097}, 2, "grid", 112),
    ],
)
def test_occupancy(blocks, warps, header, resident, limit, l1_kib):
    found = occupancy_of(kernel(*[[[EXIT]] * warps] * blocks, **header), design(ONE_SM))
    assert (found.blocks_per_sm, found.limited_by, found.l1_kib) == (resident, limit, l1_kib)
    assert found.warps_per_sm == resident * warps


def test_without_carveouts_l1_keeps_its_size():
    separate = design({"shared.carveouts_kib": []})
    assert occupancy_of(warp([], shmem=50_000), separate).l1_kib == 128


@pytest.mark.parametrize(
    ("header", "changes", "key"),
    [
        ({}, {"sm.warps": 4}, "gpu.sm.warps"),
        ({"shmem": 102_401}, {}, "gpu.shared.capacity_kib"),
        ({}, {"sm.registers": 1024}, "gpu.sm.registers"),
    ],
)
def test_a_block_that_does_not_fit_is_refused(header, changes, key):
    with pytest.raises(InputError, match=key):
        run(kernel([[EXIT]] * 8, **header), on=changes)


def test_blocks_spread_over_sms():
    assert run(kernel(*[BLOCK] * 46)).cycles == run(kernel(BLOCK)).cycles


def test_an_sm_takes_one_block_a_cycle():
    assert run(kernel(*[BLOCK] * 4), on=ONE_SM).cycles == run(kernel(BLOCK)).cycles + 3


def test_a_block_waits_for_a_place():
    one, four = (run(kernel(*[BLOCK] * count), on=ONE_PLACE).cycles for count in (1, 4))
    assert four - one == 3 * (4 * 26 + 2)


def test_the_first_sm_with_room_takes_the_next_block():
    long = [BLOCK[0][:-1] * 4 + [EXIT]]
    two_places = {"sm.count": 2, "sm.blocks": 1}
    assert run(kernel(long, *[BLOCK] * 3), on=two_places).cycles == run(kernel(long)).cycles


def test_only_a_block_that_replaces_another_pays_the_turnover():
    blocks = kernel(*[BLOCK] * 4)
    slow = run(blocks, on=ONE_PLACE | {"launch.block_turnover_cycles": 50})
    assert slow.cycles == run(blocks, on=ONE_PLACE).cycles + 3 * 50


def test_a_turnover_holds_up_only_its_own_place():
    places, long = {"sm.count": 2, "sm.blocks": 2}, [BLOCK[0][:-1] * 20 + [EXIT]]
    slow = places | {"launch.block_turnover_cycles": 500}
    waves = kernel(*[BLOCK] * 12)
    assert run(waves, on=slow).cycles == pytest.approx(run(waves, on=places).cycles + 1000, abs=2)
    assert run(kernel(long, *[BLOCK] * 9), on=slow).cycles == run(kernel(long)).cycles


def test_the_launch_delay_is_idle_time():
    blocks = kernel(*[BLOCK] * 3)
    delayed = run(blocks, blocks, on={"launch.kernel_cycles": 1000, "launch.per_block_cycles": 10})
    prompt = run(blocks, blocks)
    assert delayed.cycles == prompt.cycles + 2 * 1030
    assert delayed.idle["idle_sms"] == pytest.approx(prompt.idle["idle_sms"] + 2 * 1030)
    assert delayed.tree["idle"]["launch"].cycles == pytest.approx(2 * 1030)


def test_a_block_of_empty_warps_takes_no_time():
    assert run(kernel(BLOCK, [[]], [[]]), on=ONE_PLACE).cycles <= run(kernel(BLOCK)).cycles + 2


def test_a_warp_without_exit_ends_with_its_last_result():
    assert run(kernel([BLOCK[0][:-1]])).cycles == run(kernel(BLOCK)).cycles

"""DRAM's banks pause in turn, which a wide load feels far more than a narrow one."""

import pytest
from tiny_kernels import CARD_SM, design, read, run, trace, warp

from diffperf.engine.chunk import REBASE_CYCLES
from diffperf.engine.uncore.dram_refresh import INTERVAL_NS
from diffperf.sim.layout import Plan
from diffperf.sim.run import run_designs

PAUSE_NS, LINKS = 600, 1000
REFRESHING = CARD_SM | {"dram.refresh_ns": PAUSE_NS, "dram.hashed_banks": True}
APART_LINES = 1021


def chain(stride):
    return warp([read(32 * APART_LINES * i, 1, 1, stride=stride) for i in range(LINKS)])


def wait_ns(stride):
    slow, fast = (run(chain(stride), on=REFRESHING | {"dram.refresh_ns": x}) for x in (PAUSE_NS, 1))
    return 1000 * (slow.time_us - fast.time_us) / LINKS


def test_one_sector_waits_for_half_a_pause_as_often_as_its_bank_pauses():
    assert wait_ns(0) == pytest.approx(PAUSE_NS / INTERVAL_NS * PAUSE_NS / 2, rel=0.25)


def test_a_load_from_many_banks_waits_for_most_of_a_pause():
    assert PAUSE_NS / 2 < wait_ns(128 * APART_LINES) < PAUSE_NS


def test_the_pauses_do_not_depend_on_when_the_origin_of_time_moves():
    workload, gpus = trace(chain(0)), [design(REFRESHING)]
    usual, short = (
        dict(run_designs(workload, gpus, detailed=True, plan=plan))[0][0].cycles
        for plan in (Plan(), Plan(chunk_rounds=3))
    )
    assert usual == short > 4 * REBASE_CYCLES

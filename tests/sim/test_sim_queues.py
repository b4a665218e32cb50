"""The order in which sectors get through L1's banks, the crossbars and DRAM."""

import random

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from tiny_kernels import (
    EXIT,
    ONE_SM,
    WARM_COPIES,
    copy,
    design,
    kernel,
    op,
    random_trace,
    read,
    run,
    warp,
)
from trace_samples import BASE

from diffperf import simulate
from diffperf.engine.arrays import NEVER
from diffperf.engine.buffers import packets
from diffperf.engine.buffers.queues import empty_fifo, empty_pool
from diffperf.engine.shape import Shape
from diffperf.engine.uncore import crossbars, dram_queue
from diffperf.sim.placement import BANK_BITS, Interleaving, place

YES = jnp.array([True])


def test_an_entry_of_a_full_pool_waits_for_its_release():
    pool = empty_pool(8, 1).hold(jnp.array([3]))
    assert (pool.opens(4).item(), pool.opens(3).item()) == (0, pytest.approx(NEVER))
    pool = pool.free(jnp.array([10.0]), YES).free(jnp.array([25.0]), YES)
    assert [pool.opens(3, entries).item() for entries in (1, 2)] == [10, 25]


def test_a_bank_takes_the_oldest_for_its_open_row_or_else_its_oldest():
    sizes = {"dram_queue": 8, "banks": 2, "channels": 1}
    queue = dram_queue.empty_queue(Shape(tuple(sizes.items()), (), (), False))
    insert, take_first = jax.jit(dram_queue.insert), jax.jit(dram_queue.take_first)
    draws, waiting, open_rows = random.Random(0), [[], []], [0, 0]
    for number in range(600):
        bank, row = draws.randrange(2), draws.randrange(3)
        own, banks = waiting[bank], np.array([bank], "i4")
        if sum(map(len, waiting)) < 8 and draws.random() < 0.5:
            transfer = dram_queue.Transfer(*np.array([[row << BANK_BITS | bank], [number]], "i4"))
            queue = insert(queue, transfer, banks, YES & (row == open_rows[bank]), YES)
            own.append((row, number))
            continue
        queue, (location, load), found = take_first(queue, banks, YES)
        assert found.item() == bool(own)
        if own:
            own.remove(first := min(own, key=lambda x: (x[0] != open_rows[bank], x[1])))
            assert (location.item() >> BANK_BITS, load.item()) == first
            open_rows[bank] = first[0]


def crossings(*wanted):
    """Each input has a list of outputs. Returns each output's (cycle, input), in order."""
    inputs, timing = empty_fifo(8, len(wanted)), crossbars.Timing(jnp.float32(1), jnp.float32(0), 8)
    for ports in np.array(wanted, np.int32).T:
        inputs = inputs.push(packets.pack(ports, 0, 0), jnp.full(len(ports), 10.0), ports >= 0)
    link = crossbars.idle_link(inputs, empty_fifo(8, 2))
    while (offers := crossbars.offers(timing, link)).cycle.min() < NEVER:
        link = crossbars.cross(timing, link, offers, offers.cycle < NEVER)
    items, places = link.outputs
    sent = np.stack([places.cycles, packets.port_of(items)], axis=-1).reshape(2, -1, 2)
    return [own[:count].astype(int).tolist() for own, count in zip(sent, places.held, strict=True)]


def test_an_output_takes_its_inputs_in_rotation():
    assert crossings([0, 0], [0, 0]) == [[[10, 0], [11, 1], [12, 0], [13, 1]], []]


def test_a_packet_that_waits_holds_up_one_for_a_free_output():
    assert crossings([1, -1], [1, -1], [1, 0])[0] == [[13, 2]]


@pytest.mark.parametrize(("priority", "low", "high"), [(False, 0, 2), (True, 45, 75)])
def test_later_misses_delay_the_last_sector_of_a_line_only_under_bank_priority(priority, low, high):
    def cycles(later):
        loads = [read(line, line, stride=4) for line in range(8 + later)]
        lines = [*loads, *[op("MUFU.EX2", 7, 7)] * 8]
        design = WARM_COPIES | {"l1.bank_priority": priority, "l1.sector_cycles": 2}
        return run(copy(32), warp(lines), on=design).cycles

    assert low <= cycles(12) - cycles(0) <= high


def test_loads_that_wait_for_one_line_are_written_back_a_sector_a_cycle():
    def cycles(loads):
        each = [*(read(0, register, stride=4) for register in range(loads)), EXIT]
        return run(kernel([each] * 4), on=ONE_SM).cycles

    assert cycles(10) - cycles(2) == pytest.approx(8 * 4 * 4, abs=4)


@pytest.mark.parametrize(("entries", "low", "high"), [(64, 2, 6), (1, 12, 32)])
def test_dram_serves_an_open_row_first(entries, low, high):
    lines = np.arange(1 << 15, dtype=np.uint64)
    l2_slice, _, location, _ = place(lines + np.uint64(BASE // 128), Interleaving.of(design())).T
    bank = location % (1 << BANK_BITS)
    rows = np.unique(location[(l2_slice == 0) & (bank == bank[l2_slice == 0][0])])[:2]
    first, second = (lines[(l2_slice == 0) & (location == row)][:4].tolist() for row in rows)
    loads = [
        op("LDG.E", 1 + 8 * sector + i, at=BASE + 128 * line + 32 * sector)
        for sector in range(4)
        for i, line in enumerate(line for pair in zip(first, second, strict=True) for line in pair)
    ]
    traffic = run(warp(loads), on={"dram.queue_entries": entries}).traffic
    assert traffic.dram_reads == 32
    assert low <= traffic.dram_activations <= high


def test_a_miss_outlives_thousands_of_later_hits():
    hits = [read(0, 1 + i % 100, stride=128) for i in range(200)]
    slow = [read(0, stride=128), op("MOV", 2, 1), read(5000, 200), EXIT]
    result = run(kernel([slow, [*hits, EXIT]]), on={"dram.latency_cycles": 4000})
    assert 2 * 4000 < result.cycles < 2 * 4300 + 200 * 32
    assert result.traffic.l1_misses == 33


EXTREMES = {
    "sm.count": (1, 2, 7),
    "sm.exit_waits_for_stores": (True, False),
    "clock.network_mhz": (100, 1500, 9000),
    "clock.l2_mhz": (100, 1500, 9000),
    "clock.dram_mhz": (100, 3500, 20_000),
    "l1.latency_cycles": (1, 39, 900),
    "l1.sector_cycles": (0.25, 1, 16),
    "l1.mshrs": (1, 5, 60_000),
    "l1.merge_limit": (1, 4096),
    "l1.write_policy": ("through", "evict"),
    "l1.dirty_percent": (0, 100),
    "l1.bank_priority": (True, False),
    "l2.latency_cycles": (1, 187, 3000),
    "l2.slice_kib": (8, 128),
    "l2.mshrs": (1, 60_000),
    "l2.merge_limit": (1, 4096),
    "dram.latency_cycles": (1, 254, 3000),
    "dram.queue_entries": (1, 64),
    "dram.return_entries": (1, 4096),
}


@pytest.mark.parametrize("seed", range(12))
def test_no_stage_waits_for_ever_on_another(seed):
    draw, trace = random.Random(seed), random_trace(seed)
    for _ in range(3):
        result = simulate(trace, design({key: draw.choice(x) for key, x in EXTREMES.items()}))
        assert result.traffic.dram_reads <= result.traffic.l2_misses <= result.traffic.l2_accesses
        assert sum(vars(result.stack).values()) == pytest.approx(result.cycles)

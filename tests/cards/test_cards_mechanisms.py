"""What a card does with local memory, barriers, products and wide shared accesses."""

import random

import pytest
from tiny_kernels import EXIT, ONE_SM, design, kernel, op, run, trace, warp
from trace_samples import LOCAL_BASE, SHARED_BASE

import diffperf

STACK = 0xFFFC00
FRAME = [op("STL", None, 1, 2, at=STACK + 4 * word) for word in range(8)]
FRAME += [op("LDL", 3 + word, 1, at=STACK + 4 * word) for word in range(8)]


@pytest.mark.parametrize("generic", [False, True])
def test_each_thread_has_its_own_local_memory(generic):
    lines = [op("ST.E" if generic else "STL", None, 1, at=STACK + generic * LOCAL_BASE), EXIT]
    traffic = run(kernel(*[[lines] * 3] * 5), on={"sm.count": 2}).traffic
    assert (traffic.l1_accesses, traffic.l2_misses) == (15 * 4, 15 * 4)


def test_local_addresses_that_are_each_threads_already_stay_as_they_are():
    def sectors(at):
        return run(warp([op("STL", None, 1, at=at, stride=4)])).traffic.l1_accesses

    assert (sectors(1 << 24), sectors(STACK), sectors(LOCAL_BASE + STACK)) == (4, 32, 32)


def test_a_block_takes_over_the_local_memory_of_the_one_that_it_replaces():
    traffic = run(kernel(*[[[*FRAME, EXIT]] * 2] * 12), on={"sm.count": 2, "sm.blocks": 1}).traffic
    assert (traffic.l1_accesses, traffic.l2_misses) == (24 * 16 * 4, 4 * 8 * 4)


def test_the_widest_local_access_has_a_line_for_each_word_of_each_lane():
    lines = [
        op("STL.128", None, 1, 4, at=STACK - 512, stride=16),
        op("LDL.128", 8, 1, at=STACK - 512, stride=16),
    ]
    assert run(warp(lines)).traffic.l1_accesses == 2 * 128


def test_local_memory_lies_where_it_does_whatever_else_is_in_the_sweep():
    workload, small = trace(kernel(*[[[*FRAME, EXIT]] * 4] * 40)), design({"sm.count": 3})
    table = diffperf.sweep(workload, {"large": design(), "small": small}).table.sort_by("design")
    assert table["cycles"][1].as_py() == pytest.approx(diffperf.simulate(workload, small).cycles)


CHAIN, LINK = [op("MUFU.EX2", 1, 1)] * 20, 26


def bar(form, number, threads=0, mask=0xFFFFFFFF):
    return f"{op(f'BAR.{form}', mask=mask, immediate=number)} {threads}"


def chains(*warps, blocks=1):
    """How many chains follow each other."""
    cycles = run(
        kernel(*[[[*lines, EXIT] for lines in warps]] * blocks), on=ONE_SM | {"sm.blocks": 2}
    ).cycles
    return round(cycles / (len(CHAIN) * LINK))


def test_a_named_barrier_holds_only_its_own_warps():
    first, second = [*CHAIN, bar("SYNC", 1, 64)], [bar("SYNC", 2, 64), *CHAIN]
    assert chains(first, first, second, second) == 1
    assert chains(first, second, [bar("SYNC", 1, 64), *CHAIN], second) == 2
    assert chains(first, second, [bar("SYNC", 1, 64), *CHAIN], second, blocks=4) == 4


def test_an_arrival_counts_but_does_not_wait():
    assert chains([bar("ARV", 1, 64), *CHAIN], [*CHAIN, bar("SYNC", 1, 64)]) == 1
    assert chains([*CHAIN, bar("ARV", 1, 64), *CHAIN], [bar("SYNC", 1, 64), *CHAIN]) == 2


def test_a_producer_and_a_consumer_overlap_through_two_buffers():
    full, empty, turns = (1, 2), (3, 4), 6
    producer, consumer = [], [bar("ARV", each, 64) for each in empty]
    for turn in range(turns):
        producer += [bar("SYNC", empty[turn % 2], 64), *CHAIN, bar("ARV", full[turn % 2], 64)]
        consumer += [bar("SYNC", full[turn % 2], 64), *CHAIN, bar("ARV", empty[turn % 2], 64)]
    whole = bar("SYNC", 0)
    assert chains([*producer, whole], [*consumer, whole], [whole, *CHAIN]) == turns + 2


def test_a_barrier_that_is_predicated_off_is_none():
    assert chains([*CHAIN, bar("SYNC", 0)], [bar("SYNC", 0, mask=0), *CHAIN, bar("SYNC", 0)]) == 1


@pytest.mark.parametrize("seed", range(6))
def test_no_order_of_barriers_hangs_a_block(seed):
    draw = random.Random(seed)

    def lines():
        forms = draw.choices(["SYNC", "ARV"], k=draw.randrange(8))
        return [*(bar(x, draw.randrange(3), 32 * draw.randrange(10)) for x in forms), EXIT]

    launched = kernel(*([lines() for _ in range(9)] for _ in range(12)))
    assert run(launched, on={"sm.count": 2}).warp_instructions == launched.warp_instructions


BY_SHAPE = {
    **{"units.tensor.by_shape": True, "units.tensor.interval_cycles": 16},
    **{"units.tensor.fp32_sum_factor": 2, "units.tensor.fp64_speedup": 4},
}


@pytest.mark.parametrize(
    ("opcode", "cycles"),
    {
        **{"HMMA.16816.F16": 16, "HMMA.1688.F16": 8, "HMMA.SP.16832.F16": 16},
        **{"HMMA.16816.F32": 32, "HMMA.16816.F32.BF16": 32, "HMMA.1688.F32.TF32": 32},
        **{"HMMA.884.F32.F32.STEP2": 4, "HMMA.884.F16.F16.STEP1": 4},
        **{"IMMA.16832.S8.S8": 16, "IMMA.8816.S8.S8": 4, "IMMA.16864.S4.S4": 16},
        **{"BMMA.168256.AND.POPC": 16, "DMMA.884": 8 * 64 / 4, "DMMA.16x8x4": 16 * 64 / 4},
    }.items(),
)
def test_a_product_takes_the_time_of_its_shape_and_types(opcode, cycles):
    def each(changes):
        few, many = (run(warp([op(opcode, 8 * i) for i in range(n)]), on=changes) for n in (10, 30))
        return (many.cycles - few.cycles) / 20

    assert each(BY_SHAPE) == cycles
    assert each(BY_SHAPE | {"units.tensor.by_shape": False}) == 16


@pytest.mark.parametrize(("stride", "plain", "phased"), [(0, 1, 2), (16, 4, 4), (64, 16, 16)])
def test_a_wide_shared_load_holds_the_unit_for_its_phases(stride, plain, phased):
    loads = kernel(
        [[*(op("LDS.128", 4 * (i % 60), at=SHARED_BASE, stride=stride) for i in range(200)), EXIT]]
        * 8
    )
    for is_on, passes in (False, plain), (True, phased):
        result = run(loads, on=ONE_SM | {"shared.wide_phases": is_on})
        assert result.cycles == pytest.approx(1600 * passes, rel=0.04)
    conflicts = result.tree["stalled"]["mem_struct"]["bank_conflict"].cycles
    assert (conflicts > 0) == (phased > 4)


def test_the_scaler_follows_the_shape_of_a_product():
    workload = trace(kernel([[*(op("HMMA.1688.F16", 8 * (i % 30)) for i in range(200)), EXIT]] * 4))
    gpu = design(BY_SHAPE)
    faster = gpu.replace({"units.tensor.interval_cycles": 8})
    predicted = float(diffperf.scaler_for(workload, gpu)(faster).cycles)
    assert predicted == pytest.approx(diffperf.simulate(workload, faster).cycles, rel=0.1)

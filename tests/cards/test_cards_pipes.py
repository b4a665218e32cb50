"""Where a card runs an instruction, and how its memory system serves one."""

import pytest
from tiny_kernels import (
    CARD_SM,
    EXIT,
    LINE,
    ONE_SM,
    WARM_COPIES,
    copy,
    kernel,
    op,
    read,
    run,
    store,
    warp,
)
from trace_samples import BASE, SHARED_BASE


def interval(opcodes, on=None, warps=4):
    """Cycles in which each sub-core issues all of `opcodes` once."""

    def total(turns):
        lines = [op(x, 2 * (i % 100), 201) for i, x in enumerate(opcodes * turns)]
        return run(kernel([[*lines, EXIT]] * warps), on=CARD_SM | (on or {})).cycles

    return (total(128) - total(64)) / 64


@pytest.mark.parametrize(
    ("opcode", "listed", "real"),
    [
        *(("I2F", 2, 8), ("POPC", 2, 8), ("F2F.F64.F32", 2, 64), ("I2FP.F32.S32", 2, 2)),
        *(("FSETP.GT.AND", 1, 2), ("FMNMX", 1, 2), ("IMAD", 2, 1), ("IMAD.WIDE", 2, 2)),
        *(("HFMA2", 1, 2), ("SHFL.BFLY", 2, 4)),
    ],
)
def test_an_instruction_has_the_rate_of_its_real_pipe(opcode, listed, real):
    assert interval([opcode]) == pytest.approx(real, rel=0.03)
    assert interval([opcode], {"sm.real_pipes": False}) == pytest.approx(listed, rel=0.03)


def test_instructions_of_one_pipe_add_up_and_those_of_two_overlap():
    assert interval(["I2F", "MUFU.EX2"]) == 16
    assert interval(["IMAD", "IADD3"], {"units.fp16.multiplies": True}) == 2
    assert interval(["IMAD", "HFMA2"], {"units.fp16.multiplies": True}) == 4


@pytest.mark.parametrize(("warps", "cycles"), [(1, 16), (4, 64)])
def test_a_lone_warp_gets_all_of_a_shared_fp64_unit(warps, cycles):
    assert interval(["DADD"], {"units.fp64.is_shared": True}, warps) == cycles


def per_access(line, on, warps=8):
    def total(count):
        lines = [[*(line(count * w + i) for i in range(count)), EXIT] for w in range(warps)]
        return run(copy(4096), kernel(lines), on=ONE_SM | WARM_COPIES | on).cycles

    return (total(64) - total(32)) / (32 * warps)


@pytest.mark.parametrize(("stride", "passes"), [(4, 1), (8, 2), (LINE, 32), (LINE + 4, 10)])
def test_a_global_load_that_hits_takes_the_passes_of_its_words_or_its_tags(stride, passes):
    def line(i):
        return read(0, 1 + i % 60, stride=stride)

    assert per_access(line, {"l1.word_banks": True}) == pytest.approx(passes, rel=0.05)


def test_lanes_of_a_shared_atomic_take_turns_at_one_word():
    def each(stride):
        atomic = op("ATOMS.ADD", None, 1, at=SHARED_BASE, stride=stride)
        return per_access(lambda _: atomic, {"shared.wide_phases": True})

    assert (each(4), each(0)) == pytest.approx((1, 63), rel=0.03)


@pytest.mark.parametrize(("opcode", "turns"), [("RED.E.ADD", 1), ("RED.E.ADD.F64.RN", 2)])
def test_a_contended_atomic_holds_its_slice(opcode, turns):
    changes = {"l2.atomic_cycles": 5, "sm.atomics_hold_warp": False}
    cycles = per_access(lambda _: op(opcode, None, 1, at=BASE, mask=1), changes)
    assert cycles == pytest.approx(5 * turns, rel=0.05)


@pytest.mark.parametrize(("pairs", "turns"), [(False, 4), (True, 2)])
def test_an_atomic_on_a_whole_line_takes_its_sectors_singly_or_in_pairs(pairs, turns):
    changes = {"l2.atomic_cycles": 6, "l2.atomic_pairs": pairs, "sm.atomics_hold_warp": False}
    cycles = per_access(lambda _: op("RED.E.ADD", None, 1, at=BASE, stride=4), changes)
    assert cycles == pytest.approx(6 * turns, rel=0.05)


def test_a_slice_serves_loads_beside_its_atomics():
    def line(i):
        if i % 4:
            return read(0, 1 + i % 60, opcode="LDG.E.STRONG.GPU")
        return op("RED.E.ADD", None, 1, at=BASE + 32, mask=1)

    changes = {"l2.atomic_cycles": 50, "sm.atomics_hold_warp": False, "clock.l2_mhz": 150}
    assert 4 * per_access(line, changes, warps=1) == pytest.approx(50, rel=0.05)


def test_a_scattered_store_pays_for_each_line():
    def line(i):
        return op("STG.E", None, 1, at=BASE + i * LINE)

    assert per_access(line, {"l1.store_cycles": 3}) == pytest.approx(4, rel=0.05)


@pytest.mark.parametrize(("stride", "cycles"), [(0, 20), (2, 20), (4, 40)])
def test_a_slice_serves_sectors_in_pairs(stride, cycles):
    def line(i):
        return read(0, 1 + i % 60, stride=stride, opcode="LDG.E.STRONG.GPU")

    slow = {"l2.serves_pairs": True, "clock.l2_mhz": 150}
    assert per_access(line, slow) == pytest.approx(cycles, rel=0.05)


@pytest.mark.parametrize(("stride", "packed", "plain"), [(4, 40, 40), (8, 20, 40)])
def test_a_slice_takes_the_parts_of_two_sectors_at_once(stride, packed, plain):
    line = store(0, stride, mask=0xFFFFFFFF >> 4 * (stride - 4))  # all of a line, or half
    found = [
        per_access(lambda _: line, {"l2.packs_stores": x, "clock.l2_mhz": 150})
        for x in (True, False)
    ]
    assert found == pytest.approx([packed, plain], rel=0.05)


def test_a_wide_operand_is_read_from_both_banks():
    def each(opcode):
        def total(turns):
            lines = [op(opcode, 40 + 2 * (i % 50), 2, 4, 6) for i in range(turns)]
            mixed = [x for line in lines for x in (line, op("FFMA", 9, 1, 3, 5))]
            return run(kernel([[*mixed, EXIT]] * 32), on=banks).cycles

        return (total(64) - total(32)) / (32 * 8)

    banks = CARD_SM | {"sm.wide_operands": True, "sm.register_banks": 8}
    banks |= {"sm.register_bank_ports": 1, "sm.register_write_port": True}
    banks |= {"units.fp64.interval_cycles": 1, "units.fp64.latency_cycles": 4}
    assert each("IADD3") < 4  # three reads from one bank, beside FFMA's from the other
    assert each("DFMA") == pytest.approx(6, rel=0.05)


def test_a_miss_fetches_its_sectors_partner():
    first, partner, other = (op("LDG.E", 1, 1, at=BASE + 32 * sector) for sector in range(3))
    traffic = run(warp([first, partner, other]), on=CARD_SM).traffic
    assert (traffic.l2_misses, traffic.dram_reads) == (2, 4)


@pytest.mark.parametrize(("window", "cycles"), [(0, 4 * 10), (1000, 10)])
def test_loads_of_one_sector_from_several_sms_are_coalesced(window, cycles):
    def total(lines):
        loads = [read(16 * i, 1 + i % 60, opcode="LDG.E.STRONG.GPU") for i in range(lines)]
        changes = {"sm.count": 4, "clock.l2_mhz": 150, "l2.coalescing_cycles": window}
        changes |= {"l2.slice_index": "linear"} | WARM_COPIES
        return run(copy(4096), kernel(*[[[*loads, EXIT]]] * 4), on=changes)

    few, many = total(40), total(80)
    slices = 1 / many.kernels[0].busiest_slice_share
    assert (many.cycles - few.cycles) / 40 * slices == pytest.approx(cycles, rel=0.1)


def test_a_written_line_goes_to_dram_when_it_ages_and_is_still_there():
    small = CARD_SM | {"l2.slice_kib": 32, "l2.set_index": "linear"}  # 8,192 lines in all
    written, others = range(2048), range(2048, 8192)
    lines = [*map(store, written), *(read(x, 1 + x % 60) for x in [*others, *written])]
    early, late = (
        run(warp(lines), on=small | {"l2.write_back_percent": x}).traffic for x in (50, 99)
    )
    assert (early.dram_writes, late.dram_writes) == (4 * len(written), 0)
    assert early.dram_reads == late.dram_reads == 2 * len(others)

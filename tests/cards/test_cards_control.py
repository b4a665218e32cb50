"""When a card's warp may issue: control bits, jumps, barriers, fences, and cold lines."""

import pytest
from tiny_kernels import BARRIER, CARD_SM, EXIT, FENCE, distance, kernel, op, read, run, warp
from trace_samples import SHARED_BASE, grouped, load

from diffperf.isa.control import PREDICATE_CYCLES, Control, constant_line
from diffperf.trace.control import control_text


def scheduled(*lines):
    """One warp of (line, control) pairs."""
    words = [each.pack() for _, each in lines] + [Control().pack()]
    return warp([line for line, _ in lines], control_bits=control_text(words))


def each_further(lines, on=None):
    few, many = (run(scheduled(*lines * n), on=CARD_SM | (on or {})).cycles for n in (8, 16))
    return (many - few) / 8


def at_pcs(folder, pcs):
    lines = [f"{pc:04x} {op('FADD', 1 + i % 32, 40)}" for i, pc in enumerate(pcs)]
    text = grouped(
        {(0, 0, 0): [[*lines, f"{pcs[-1] + 16:04x} {EXIT}"]]}, shmem=0, accelsim_tracer_version=4
    )
    return load(folder, text)


def test_the_word_holds_every_field():
    control = Control(13, 0, 5, 2, 0b100101, constant_line(3, 640))
    assert Control.unpack(control.pack()) == control


@pytest.mark.parametrize(
    ("control", "cycles"), [(Control(), 1), (Control(1, 0), 2), (Control(13), 13)]
)
def test_a_warp_waits_for_its_stall_count_and_yields(control, cycles):
    assert each_further([(op("FADD", None, 2), control)]) == cycles


def test_accel_sims_designs_ignore_the_bits():
    slow = scheduled(*[(op("FADD", None, 2), Control(13))] * 50)
    assert run(slow).cycles == run(warp([op("FADD", None, 2)] * 50)).cycles


def test_a_counter_carries_a_dependence_that_the_trace_does_not_list():
    def pair(awaited):
        raises = op("MUFU.EX2", 1, 2), Control(result_counter=3)
        return each_further([raises, (op("FADD", None, 4), Control(awaited=awaited))])

    listed = each_further([(op("MUFU.EX2", 1, 2), Control()), (op("FADD", None, 1), Control())])
    assert pair(1 << 3) == listed


def test_loads_that_share_a_counter_are_awaited_together():
    def total(counter):
        return run(
            scheduled(
                (read(0, 1), Control(result_counter=0)),
                (op("FADD", 2, 1), Control(awaited=1)),
                (read(0, 3), Control(result_counter=0)),  # it hits
                (read(99, 4), Control(result_counter=counter)),
                *[(op("FADD", None, 3), Control(10, awaited=1))] * 30,
            ),
            on=CARD_SM,
        ).cycles

    assert total(0) - total(1) == pytest.approx(300, abs=15)


def test_without_bits_a_branch_waits_for_the_compare_before_it():
    def turn(first):
        return distance(lambda links: [op(first, None, 2), op("BRA")] * links, on=CARD_SM)

    assert turn("ISETP.GE.AND") - turn("IADD3") == PREDICATE_CYCLES - 1


def test_only_a_taken_branch_pays_and_that_is_a_control_stall(tmp_path):
    def result(pcs, cycles):
        return run(at_pcs(tmp_path, pcs), on=CARD_SM | {"sm.taken_branch_cycles": cycles})

    loop, straight = [0, 16] * 11, range(0, 22 * 16, 16)
    assert result(loop, 25).cycles - result(loop, 5).cycles == 10 * 20
    assert result(loop, 25).stack.control > 0
    assert result(straight, 25).cycles == result(straight, 5).cycles


@pytest.mark.parametrize(("step_lines", "cycles"), [(1, 30), (3, 90), (10, 400)])
def test_cold_instructions_stream_unless_a_jump_is_long(tmp_path, step_lines, cycles):
    def total(lines, is_cold):
        fetch = {"fetch.line_cycles": 30, "fetch.miss_cycles": 400, "l2.empty_at_launch": is_cold}
        pcs = [128 * step_lines * line for line in range(lines)]
        return run(at_pcs(tmp_path, pcs), on=CARD_SM | fetch).cycles

    assert (total(40, True) - total(20, True)) / 20 == pytest.approx(cycles, abs=1)
    assert (total(40, False) - total(20, False)) / 20 < 10


@pytest.mark.parametrize(("lines", "misses"), [(32, False), (64, True)])
def test_constants_beyond_two_kib_miss(lines, misses):
    sweep = [
        (op("FADD", None, 2), Control(constant_line=constant_line(3, 64 * i))) for i in range(lines)
    ]
    cycles = each_further(sweep, {"constants.miss_cycles": 100}) / lines
    assert cycles == pytest.approx(100 if misses else 1, abs=1)


def test_a_barrier_takes_its_arrivals_in_turn_and_then_its_own_time():
    def each(warps, **cycles):
        changes = CARD_SM | {f"sm.{name}_cycles": value for name, value in cycles.items()}
        few, many = (run(kernel([[*[BARRIER] * n, EXIT]] * warps), on=changes) for n in (8, 16))
        return (many.cycles - few.cycles) / 8

    assert each(1, barrier=30, arrival=2) == 32
    assert each(16, barrier=30, arrival=2) == pytest.approx(30 + 16 * 2, abs=2)


@pytest.mark.parametrize(("arrival_cycles", "passes"), [(0, 4), (1, 5)])
def test_an_arrival_takes_a_pass_from_shared_memory(arrival_cycles, passes):
    def total(turns):
        conflict = op("STS", None, 1, at=SHARED_BASE, stride=16)
        blocks = [[[*[conflict, BARRIER] * turns, EXIT]] * 4] * 8
        return run(kernel(*blocks), on=CARD_SM | {"sm.arrival_cycles": arrival_cycles}).cycles

    assert (total(64) - total(32)) / (32 * 32) == pytest.approx(passes, rel=0.03)


def test_a_fence_holds_its_warp():
    def each(cycles):
        lines = [FENCE, op("FADD", None, 2)]
        return distance(lambda links: lines * links, on=CARD_SM | {"sm.fence_cycles": cycles})

    assert each(200) - each(50) == 150


def test_a_fence_of_one_block_has_its_own_latency():
    def each(changes):
        lines = [op("MEMBAR.ALL.CTA", None), op("FADD", None, 2)]
        return distance(lambda links: lines * links, on=CARD_SM | changes)

    assert each({"sm.block_fence_cycles": 80}) - each({"sm.block_fence_cycles": 50}) == 30
    assert each({"sm.fence_cycles": 200}) == each({"sm.fence_cycles": 50})


@pytest.mark.parametrize("cycles", [1, 3])
def test_one_dispatcher_serves_all_sms(cycles):
    def total(blocks):
        changes = {"sm.count": 40, "launch.dispatch_cycles": cycles}
        return run(kernel(*[[[EXIT]]] * blocks), on=changes).cycles

    assert (total(4000) - total(2000)) / 2000 == pytest.approx(cycles, rel=0.02)

"""What bounds a kernel, on kernels whose limit is known."""

from dataclasses import replace

import numpy as np
import pytest
from tiny_kernels import EXIT, ONE_SM, chase, design, kernel, op, read, trace

import diffperf
from diffperf.gpu.peaks import peaks_of
from diffperf.report.terminal.simulate import print_result
from diffperf.results.limit import limit_of
from diffperf.sim.figures.events import events_of
from diffperf.support.names import function_name, short_name
from diffperf.trace.kernel import Part


def simulated(lines, warps=16, changes=ONE_SM):
    return diffperf.simulate(trace(kernel([[*lines, EXIT]] * warps)), design(changes))


def independent(opcode, count=200, **options):
    return [op(opcode, 10 + i % 40, 1, **options) for i in range(count)]


@pytest.mark.parametrize(
    ("lines", "bound"),
    [
        (independent("DFMA", 20), "fp64"),
        (independent("MUFU.EX2", 50), "sfu"),
        (independent("LDS", at=0, stride=8), "shared"),
    ],
)
def test_a_saturated_unit_is_the_bound(lines, bound):
    [launch] = simulated(lines).kernels
    assert launch.bound_by == bound
    assert launch.utilisation[bound] > 0.9


def test_fmas_at_the_peak_reach_its_rate():
    result = simulated(independent("DFMA", 20))
    rate = result.kernels[0].rates["gflop_per_s"]
    assert rate == pytest.approx(16 * 20 * 64 / result.time_us / 1000)
    assert rate == pytest.approx(peaks_of(result.gpu)["fp64"], rel=0.05)


@pytest.mark.parametrize("pairs", [False, True])
def test_a_slow_l2_reaches_its_peak(pairs):
    warps = [[*(read(i % 16, 10 + i % 32, stride=4) for i in range(64)), EXIT] for _ in range(16)]
    changes = {"clock.l2_mhz": 10, "l1.skip_global_loads": True, "l2.serves_pairs": pairs}
    result = diffperf.simulate(trace(kernel(warps)), design(ONE_SM | changes))
    [launch] = result.kernels
    slices = result.gpu.dram.channels * result.gpu.l2.slices_per_channel
    busiest = launch.utilisation["l2"] * launch.busiest_slice_share * slices
    assert busiest == pytest.approx(1, rel=0.1)


def test_a_stream_is_bound_by_dram():
    warps = [
        [*(read(64 * w + i, 10 + i % 32, stride=4) for i in range(64)), EXIT] for w in range(16)
    ]
    result = diffperf.simulate(trace(kernel(warps)), design(ONE_SM | {"clock.dram_mhz": 200}))
    [launch] = result.kernels
    assert launch.bound_by == "dram"
    assert launch.rates["dram_gb_per_s"] == pytest.approx(16 * 64 * 128 / result.time_us / 1000)


@pytest.mark.parametrize(
    ("changes", "bound", "words"),
    [
        (ONE_SM, "latency", "since its warps wait for memory"),
        ({"sm.count": 8}, "latency", "since most SMs have no block"),
        ({"launch.kernel_cycles": 50_000}, "launch", "bound by its launch, which takes 9"),
    ],
)
def test_a_kernel_far_below_every_peak_is_explained(changes, bound, words, capsys, tmp_path):
    result = simulated(chase(range(8)), 1, changes)
    assert result.kernels[0].bound_by == bound
    print_result(result)
    assert words in " ".join(capsys.readouterr().out.split())
    result.save(tmp_path)
    assert words in diffperf.load_report(tmp_path).save_html().read_text(encoding="utf-8")


def test_a_resources_bound_names_a_long_launch_beside_it():
    launch = {
        "name": "k",
        "bound_by": "dram",
        "utilisation": {"dram": 0.5},
    }
    sentence = limit_of(launch, {"all": np.float64(10), "launch": 3})
    assert "at 50% of the peak, with 30% of its time spent on the launch" in sentence


def test_the_roofline_has_the_kernel_at_each_level(tmp_path):
    result = simulated([read(0, 1), *independent("FFMA")])
    result.save(tmp_path)
    lines = diffperf.load_report(tmp_path).figures["roofline"].axes[0].lines
    [dram] = (each for each in lines if each.get_label().startswith("DRAM"))
    rates = result.kernels[0].rates
    assert dram.get_xydata().tolist() == [
        [rates["gflop_per_s"] / rates["dram_gb_per_s"], rates["gflop_per_s"]]
    ]


def test_what_shortened_loops_leave_out_is_counted_as_the_loops_work():
    kept, halved = (kernel([independent("IADD3", 10) + independent("FFMA", n)]) for n in (20, 10))
    part = Part(kept, halved, np.array([110]), 220, 1, executions=np.repeat([1, 5], [10, 20]))
    events = events_of(replace(kept, parts=(part,)))
    assert (events.int_instructions, events.fp32_instructions) == pytest.approx((20, 200))


def test_a_template_keeps_its_functions_name():
    symbol = "_Z6reduceIfENSt9enable_ifIXgtstT_Li2EEvE4typeEPS1_"
    assert (short_name(symbol, 20), function_name(symbol)) == ("reduce<float>", "reduce")

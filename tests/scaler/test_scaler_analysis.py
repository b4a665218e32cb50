"""Intervals, miss curves and smoothing, on cases that can be worked out by hand."""

from dataclasses import replace

import jax
import numpy as np
import pytest
from tiny_kernels import BARRIER, EXIT, chase, design, kernel, op, read, store, warp

from diffperf.scaler import numbers_of, smooth
from diffperf.scaler.hardware import delays_of
from diffperf.scaler.profiling import intervals, reuse
from diffperf.scaler.profiling.sharing import sharing_of, skews_of
from diffperf.trace.kernel import Residency, Unit

DELAYS = np.array(delays_of(numbers_of(design())))
MIDDLE = reuse.CAPACITY_POINTS // 2


def representatives(launch, beyond=(0, 0)):
    shares = np.tile(beyond, (len(launch.ops.pc), 1))
    return intervals.representatives(launch, design(), shares, DELAYS)


def test_a_chain_counts_every_latency():
    path = representatives(warp([op("MUFU.EX2", 1, 1)] * 10)).paths[0, 0]
    assert (path[Unit.SFU], path[intervals.PIPELINE]) == (10, 10)


def test_independent_instructions_count_intervals():
    path = representatives(warp([op("DADD", register) for register in range(20)])).paths[0, 0]
    assert (path[Unit.FP64], path[intervals.INTERVAL + Unit.FP64]) == (1, 19)


def test_loads_in_flight_together_make_one_trip():
    together = [read(0, 1), read(1, 2), read(2, 3), op("FFMA", 4, 1, 2, 3)]
    path = representatives(warp(together * 3), beyond=(1, 0.5)).paths[0, 0]
    assert path[[intervals.L1, intervals.L2, intervals.DRAM]].tolist() == [3, 3, 1.5]
    assert intervals.request_batches(warp(together * 2)).tolist() == [0, 0, 0, 1, 1, 1]


def test_the_longest_path_depends_on_the_design():
    paths = representatives(warp([read(0, 2), op("MUFU.EX2", 1, 1)])).paths[0]
    assert {(path[intervals.L1], path[Unit.SFU]) for path in paths} == {(1, 0), (0, 1)}


def test_blocks_are_weighted_by_their_cluster():
    short, long = ([[*[op("MUFU.EX2", 1, 1)] * count, EXIT]] for count in (2, 50))
    found = representatives(kernel(short, short, long, short))
    by_length = {2: 0.0, 50: 0.0}
    for paths, weight in zip(found.paths, found.weights, strict=True):
        by_length[paths[0, Unit.SFU]] += weight
    assert by_length == {2: 0.75, 50: 0.25}


def test_a_block_waits_at_each_barrier_for_another_warp():
    chain, pause = [op("MUFU.EX2", 1, 1)] * 10, [op("IADD3", 2, 3)] * 10
    relay = kernel([[*chain, BARRIER, *pause, EXIT], [*pause, BARRIER, *chain, EXIT]])
    assert representatives(relay).paths[0, 0, Unit.SFU] >= 19


def test_a_loop_misses_l1_until_it_fits():
    curve = reuse.l1_curves(warp(chase([*range(64)] * 4)), sms=1, resident=1, lines=64)[2, 1]
    assert curve[[0, -1]] == pytest.approx([1, 0.25], abs=1e-3)
    assert curve[MIDDLE - 2] > 0.95 > 0.3 > curve[MIDDLE + 2]


def test_a_stride_that_keeps_to_one_set_needs_a_larger_l1():
    def middle(stride):
        loop = warp(chase([*range(0, 32 * stride, stride)] * 4))
        return reuse.l1_curves(loop, sms=1, resident=1, lines=64, sets=4)[2, 1, MIDDLE]

    assert (middle(1), middle(4)) == pytest.approx((0.25, 1), abs=0.01)


def test_the_curve_of_a_single_round_is_its_busiest_blocks():
    small, large = ([[*chase([*range(lines)] * 4), EXIT]] for lines in (8, 128))
    for blocks in (small, large), (large, small):
        assert reuse.l1_curves(kernel(*blocks), sms=8, resident=1, lines=64)[2, 1, MIDDLE] > 0.95


def test_only_a_first_pass_makes_cold_trips():
    assert reuse.cold_trips(warp(chase([*range(8)] * 4)), sms=1, resident=1) == 0.25


def test_a_curve_is_moved_to_the_simulated_misses_only_from_nearby():
    step = np.where(np.arange(reuse.CAPACITY_POINTS) <= MIDDLE + 1, 1, 0.1)
    assert reuse.fitting_doublings(step, 1) == 0
    assert reuse.fitting_doublings(step, 0.1) == pytest.approx(0.5, abs=0.06)
    distant = np.where(np.arange(reuse.CAPACITY_POINTS) <= MIDDLE + 9, 1, 0.1)
    assert reuse.fitting_doublings(distant, 0.1) == 0


def test_fewer_sms_share_more_lines():
    curves = reuse.l1_curves(kernel(*[[[read(0), EXIT]]] * 8), sms=4, resident=8, lines=64)
    assert curves[:, 1, -1] == pytest.approx([1 / 8, 1 / 4, 1 / 2, 1, 1])


def test_l2_keeps_lines_between_kernels_and_evicts_stores():
    kernels = [warp([store(line) for line in range(64)]), warp(chase(range(64)))]
    (*_, evicted), (reads, *_) = reuse.l2_curves(kernels, [1, 1], lines=64)[:, 1, :, :-1]
    assert reads[[0, -1]] == pytest.approx([64, 0], abs=0.1)
    assert evicted[[0, -1]] == pytest.approx([256, 0], abs=1)


def test_sms_that_get_a_column_of_the_grid_share_its_lines():
    columns = kernel(*[[[read(block % 16), EXIT]] for block in range(256)])
    factors = np.exp(sharing_of(columns, merge_limit=4)[0])
    assert factors[16] < 0.15
    assert factors[17] > 1


def test_readers_beyond_the_merge_limit_are_counted_by_sm():
    unmerged = sharing_of(kernel(*[[[read(0), EXIT]]] * 16), merge_limit=4)[1]
    assert unmerged[[2, 4, 8, 16, 40]].tolist() == [0, 0, 0.5, 0.75, 0.75]


def test_skews_follow_the_blocks_and_warps_that_have_the_work():
    long, short = ([*[op("IADD3", 2, 3)] * count, EXIT] for count in (8, 2))
    launch = kernel(*[[long] * 4, [short] * 4] * 4)
    by_sms, of_subcore = skews_of(launch, np.ones(len(launch.ops.pc)))
    assert np.exp([*by_sms[[1, 2, 8]], of_subcore]) == pytest.approx([1, 1.5, 1.5, 1])
    launch = kernel(*[[long, short, short, short]] * 8)
    by_sms, of_subcore = skews_of(launch, np.ones(len(launch.ops.pc)))
    assert np.exp([by_sms[2], of_subcore]) == pytest.approx([1, 2])


def test_new_lines_push_out_what_earlier_kernels_wrote_whatever_the_capacity():
    launch = warp(chase(range(64)))
    full = Residency(launch.lines[:0], np.zeros(0, int), np.zeros(0, int), 0, 0.5)
    writes = reuse.l2_curves([replace(launch, l2=full)], [1], 1024)[0, 1, -1]
    assert writes[[MIDDLE, -2]] == pytest.approx([128, 128], abs=0.1)


def test_lines_that_l2_holds_at_the_start_miss_only_in_a_smaller_one():
    launch = warp(chase(range(64)))
    copied = reuse.l2_curves([launch], [1], 64, [launch.lines])
    held = Residency(launch.lines, np.arange(64)[::-1], np.full(64, 15), 0, 0)
    for curves in (copied, reuse.l2_curves([replace(launch, l2=held)], [1], 64)):
        assert curves[0, 1, 0, [0, -2]] == pytest.approx([64, 0], abs=0.1)


def test_a_blocks_later_reads_are_counted_apart_since_l1_may_serve_them():
    twice = [[*chase([*range(8)] * 3), EXIT]]
    assert reuse.l2_curves([kernel(twice, twice)], [2], 64)[0, 1, :, -1].tolist() == [8, 8, 32, 0]


def test_a_steep_norm_of_nothing_has_a_slope():
    assert np.isfinite(jax.grad(smooth.norm)(20.0, 0.0, 0.0))


def test_steps_anneal_to_whole_numbers():
    values = np.array([2.0, 2.25, 2.75, 2.99999], np.float32)
    assert smooth.floor(values, 0.0).tolist() == [2, 2, 2, 3]
    assert smooth.floor(values, 0.5) == pytest.approx([2, 2, 2.5, 3], abs=1e-4)
    assert smooth.floor(values, 1.0) == pytest.approx(values, abs=1e-4)
    assert smooth.ceil(values, 0.0).tolist() == [2, 3, 3, 3]


def test_a_norm_lies_between_the_sum_and_the_maximum():
    assert [smooth.norm(power, 3.0, 4.0) for power in (1, 2, 200)] == pytest.approx([7, 5, 4])

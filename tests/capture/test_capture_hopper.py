"""Kernels that use Hopper's asynchronous units: what they compute, and how they are timed."""

import math
from pathlib import Path

import numpy as np
import pytest

import diffperf
from diffperf import InputError
from diffperf.capture.emulator.running import Emulator
from diffperf.capture.launches.description import read_description
from diffperf.capture.launches.loaded import Loaded
from diffperf.capture.launches.module import Module
from diffperf.sim.figures.events import executions
from diffperf.trace.kernel import Residency
from diffperf.trace.recorded.convert import kernel_of
from diffperf.trace.recorded.launch import Excerpt, Launch
from diffperf.trace.recorded.recording import Recording, joined
from diffperf.trace.recorded.thinning import thinned

pytest.importorskip("cuda.bindings.nvrtc", reason="the CUDA extra is not installed")

SOURCE = Path(__file__).parent / "kernels/hopper.cu"
ARCHITECTURES = ["sm_90", "sm_120"]
# The shape of the tests of the engine, so that they share its compilation.
GPU = diffperf.load_gpu("accelsim_rtx3070", {"sm.compute_capability": 90})


def traced(out, kernel, grid, threads, buffers, *numbers, architecture="sm_90", **options):
    launch = {"kernel": kernel, "grid": grid, "block": [threads], "arguments": [*buffers, *numbers]}
    description = {"source": str(SOURCE), "buffers": buffers, "launches": [launch], "l2": "cold"}
    return diffperf.trace_cuda(description, out, architecture=architecture, **options)


def tiles(blocks, count):
    return np.random.default_rng(0).normal(size=(blocks, count * 8, 128)).astype(np.float32)


def digest(data, total=0.0):
    for row in data.swapaxes(0, 1):
        total = np.sin(total) + row
    return total


def pipeline(out, stages, architecture="sm_90"):
    buffers = {"out": np.zeros((3, 128), np.float32), "data": tiles(3, 24)}
    return traced(out, f"pipeline<{stages}>", [3], 160, buffers, 24, architecture=architecture)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_a_consumer_gets_every_tile_of_its_producer(tmp_path, architecture):
    found = pipeline(tmp_path, 3, architecture).buffers["out"]
    np.testing.assert_allclose(found, digest(tiles(3, 24)), atol=1e-4)


def test_three_stages_hide_the_loads_for_which_one_waits(tmp_path):
    one, three = (diffperf.simulate(pipeline(tmp_path / f"{n}", n).path, GPU) for n in (1, 3))
    assert three.cycles < 0.6 * one.cycles
    waits = [each.tree["stalled"]["mem_data"]["bulk_loads"].cycles for each in (one, three)]
    assert waits[1] < 0.2 * waits[0]
    assert one.traffic.l2_accesses == three.traffic.l2_accesses == 3 * (24 * 128 + 16)


def test_a_multicast_reads_once_for_a_cluster(tmp_path):
    buffers = {"out": np.zeros((3, 2, 128), np.float32), "data": tiles(3, 6)}
    capture = traced(tmp_path, "multicast", [3, 2], 128, buffers, 6)
    for rank in (0, 1):
        wanted = digest(tiles(3, 6), float(rank))
        np.testing.assert_allclose(capture.buffers["out"][:, rank], wanted, atol=1e-4)
    result = diffperf.simulate(capture.path, GPU)
    assert result.traffic.l2_accesses == 3 * (6 * 128 + 2 * 16)
    assert result.tree["stalled"]["sync"]["cluster_barriers"].cycles > 0


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_blocks_of_a_cluster_reach_each_others_memory(tmp_path, architecture):
    buffers = {"out": np.zeros((3, 4, 32), np.int32), "sums": np.ones(32, np.int32)}
    capture = traced(tmp_path, "ring", [12], 32, buffers, architecture=architecture)
    wanted = 4 * np.roll(np.arange(12 * 32).reshape(3, 4, 32), 1, axis=1)
    np.testing.assert_array_equal(capture.buffers["out"], wanted)
    np.testing.assert_array_equal(capture.buffers["sums"], 1 + wanted.sum(axis=(0, 1)))
    result = diffperf.simulate(capture.path, GPU.replace({"sm.count": 7, "sm.blocks": 1}))
    assert result.traffic.l2_accesses == 12 * 8
    assert result.tree["stalled"]["mem_data"]["bulk_stores"].cycles > 0


def test_a_sample_has_whole_clusters(tmp_path):
    buffers = {"out": np.zeros(12 * 32, np.int32), "sums": np.ones(32, np.int32)}
    with pytest.warns(diffperf.ModelWarning, match="first 8 of the 12"):
        traced(tmp_path, "ring", [12], 32, buffers, max_blocks=5)


def test_a_try_that_nothing_could_end_fails_and_copies_arrive(tmp_path):
    buffers = {"out": np.zeros(64, np.float32), "data": np.arange(64, dtype=np.float32)}
    capture = traced(tmp_path, "copies", [1], 64, buffers)
    np.testing.assert_array_equal(capture.buffers["out"], np.arange(64)[::-1])
    stalled = diffperf.simulate(capture.path, GPU).tree["stalled"]
    assert stalled["sync"]["mbarriers"].cycles * GPU.sm.count * GPU.sm.warps > 2 * 400


@pytest.mark.parametrize(
    ("kernel", "grid", "buffers", "message"),
    [
        (
            "short_of_bytes",
            [1],
            {"data": tiles(1, 1)},
            r"block \(0,0,0\).*warp 1 waits for ever at PC 0x\w+ for the mbarrier at 0x1400",
        ),
        (
            "short_of_bytes",
            [1],
            {"data": np.zeros(9)},
            "UBLKCP.*out of bounds, at byte 4095 of data",
        ),
        ("too_late", [2], {}, r"\(ST\b.*block of the cluster that has exited"),
        ("too_late", [3], {}, r"clusters of \(2, 1, 1\) must divide the grid"),
    ],
)
def test_faults_are_named(tmp_path, kernel, grid, buffers, message):
    with pytest.raises(InputError, match=message):
        traced(tmp_path, kernel, grid, 64, buffers)


@pytest.mark.parametrize("architecture", ["sm_100", "sm_100a", "sm_103f"])
def test_the_data_centres_blackwell_is_refused_by_name(tmp_path, architecture):
    with pytest.raises(InputError, match=f"{architecture[:6]} is not supported.*gpu=rtx5090"):
        traced(tmp_path, "too_late", [2], 32, {}, architecture=architecture)


def recorded(kernel, *numbers):
    """The header of a launch of two blocks, and its record in the order of execution."""
    buffers = {"out": np.zeros(2 * 128, np.float32), "data": tiles(2, math.prod(numbers))}
    launch = {"kernel": kernel, "grid": [2], "block": [160], "arguments": [*buffers, *numbers]}
    given = {"source": str(SOURCE), "buffers": buffers, "launches": [launch]}
    loaded = Loaded(Module(description := read_description(given, "sm_90")))
    emulator, program = Emulator(loaded.memory), loaded.program(description.launches[0])
    emulator.start(program)
    pieces = (x.recording for pieces in emulator.run(range(2)) for x in pieces)
    copies = [Recording(listing, *(x.copy() for x in arrays)) for listing, *arrays in pieces]
    return program.header(loaded.names), joined(copies)


def timed(kernel):
    return diffperf.simulate(diffperf.Trace("short", (kernel,)), GPU)


@pytest.mark.parametrize("stages", [1, 3])
def test_shortened_loops_keep_whole_laps_of_their_barriers(stages):
    header, whole = recorded(f"pipeline<{stages}>", 100)

    def shortened(share):
        kernel = kernel_of(header, [thinned(whole.by_warp(), 1, share)])
        return len(kernel.requests.line) // 2 // 32, timed(kernel).cycles

    (few, short), (more, long), (every, exact) = map(shortened, (0.25, 0.5, 1))
    assert few < 35 and (every - few) % (2 * stages) == 0
    assert long + (long - short) * (every - more) / (more - few) == pytest.approx(exact, rel=0.02)


def test_the_parts_of_a_record_that_are_shortened_apart_still_fit_together():
    header, whole = recorded("pipeline<2>", 40)
    for share in np.arange(0.1, 0.5, 0.02):
        parts = np.split(np.arange(len(whole.runs)), [int(share * len(whole.runs))])
        halves = [thinned(whole.take(each).by_warp(), 1, 0.5, 2) for each in parts]
        assert 0 < timed(kernel_of(header, halves)).traffic.l2_accesses < 2 * 40 * 128


def test_shortened_laps_can_be_halved_again():
    whole = recorded("pipeline<3>", 64)[1].by_warp()
    short = thinned(whole, 1, 0.1)
    assert thinned(short, 1, 0.5, 2).instructions < 0.8 * short.instructions
    assert short.instructions < 0.4 * whole.instructions


def test_a_persistent_kernels_inner_turns_are_counted_by_their_copies():
    header, whole = recorded("persistent", 4, 60)
    whole, kernel = whole.by_warp(), kernel_of(header, [whole.by_warp()])
    rows = np.bincount(kernel.ops.pc.astype(int) // 16, executions(kernel), len(whole.listing.rows))
    lengths, nothing = (
        kernel.warp_length.sum(axis=1),
        Residency(*(np.zeros(0, x) for x in ("u8", "i4", "u1")), 0, 0),
    )
    counts = lengths, lengths.sum(), 2, len(kernel.lines), 0
    excerpt = Excerpt(
        header, (thinned(whole, 1, 0.3),), nothing, *counts, executions=rows.astype(int)
    )
    [sampled], [exact] = (timed(x).kernels for x in (Launch((excerpt,), 0).kernel, kernel))
    assert excerpt.recorded_instructions < 0.7 * whole.instructions
    assert sampled.cycles == pytest.approx(exact.cycles, rel=0.15)
    flops = [each.rates["gflop_per_s"] * each.time_us for each in (sampled, exact)]
    assert flops[0] == pytest.approx(flops[1])


def test_every_verb_takes_a_kernel_with_copies_and_clusters(tmp_path):
    buffers = {"out": np.zeros((30, 2, 128), np.float32), "data": tiles(30, 4)}
    path = traced(tmp_path, "multicast", [30, 2], 128, buffers, 4).path
    result = diffperf.simulate(path, GPU)
    assert all(each.saved_cycles > 0 for each in diffperf.advise(path, result))
    with pytest.warns(diffperf.ModelWarning, match="bulk copies"):
        diffperf.memory(path, GPU)

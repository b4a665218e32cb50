"""Samples and repeats, with the loads scaled down to a GPU of four SMs."""

import json
import zipfile

import pytest

import diffperf
from diffperf import InputError
from diffperf.capture.timing import device, settling, survey
from diffperf.cli.main import main
from diffperf.results import simulation
from diffperf.results.stored import read_stored
from diffperf.sim.samples import probes
from diffperf.sim.samples.cut import cut_of

THREADS = 128
GPU = diffperf.load_gpu("rtx3070", {"sm.count": 4})


@pytest.fixture
def run(built, tmp_path, capfd, monkeypatch):
    for name in (
        "WHOLE_LOAD",
        "STRETCH_LOAD",
        "THINNED_LOAD",
        "_QUICK_LOAD",
        "_BATCH_INSTRUCTIONS",
    ):
        monkeypatch.setattr(survey, name, getattr(survey, name) / 64)
    monkeypatch.setattr(settling, "FIRST_LOAD", settling.FIRST_LOAD / 64)

    def run(*arguments, **options):
        out = tmp_path / "-".join(map(str, [*arguments, *filter(options.get, options)]))
        done = diffperf.run(built("sizes"), out, GPU, arguments=arguments, **options)
        return done, int(capfd.readouterr().out)

    return run


@pytest.mark.parametrize(
    ("shape", "blocks", "turns"), [("even", 4000, 8), ("even", 100, 500), ("triangle", 1500, 80)]
)
def test_a_sample_has_the_time_and_the_results_of_the_whole(run, shape, blocks, turns):
    (sampled, total), (exact, exact_total) = (
        run(shape, blocks, turns, 1, exact=each) for each in (False, True)
    )
    [kernel], [whole] = sampled.result.kernels, exact.result.kernels
    assert total == exact_total
    assert kernel.warp_instructions == whole.warp_instructions
    assert sampled.trace.kernels[0].warp_instructions < whole.warp_instructions / 2
    assert kernel.cycles == pytest.approx(whole.cycles, rel=0.06)
    assert 0 < kernel.sample_error < 0.25
    assert whole.sample_error is None
    assert sum(vars(kernel.stack).values()) == pytest.approx(kernel.cycles)
    assert diffperf.simulate(sampled.path, GPU).cycles == pytest.approx(kernel.cycles)


@pytest.mark.parametrize(("turns", "reads"), [(100, 1), (400, 2)])
def test_short_loops_find_a_row_again_only_where_whole_ones_do(run, monkeypatch, turns, reads):
    monkeypatch.setattr(survey, "THINNED_LOAD", survey.THINNED_LOAD / 8)
    sampled, exact = (run("twice", 96, turns, 0, exact=each)[0] for each in (False, True))
    [kernel], [whole] = sampled.result.kernels, exact.result.kernels
    assert sampled.trace.kernels[0].warp_instructions < whole.warp_instructions / 4
    assert whole.traffic.dram_reads == pytest.approx(96 * turns * 16 * reads, rel=0.1)
    assert kernel.cycles == pytest.approx(whole.cycles, rel=0.06)
    assert diffperf.simulate(sampled.path, GPU).cycles == pytest.approx(kernel.cycles)
    flushing = GPU.replace({"l2.empty_at_launch": True})
    assert diffperf.simulate(sampled.path, flushing).cycles == pytest.approx(
        kernel.cycles, rel=0.02
    )


@pytest.mark.parametrize("shape", ["fewer_lanes", "fewer_warps"])
def test_short_loops_stand_for_later_turns_that_do_less(run, shape):
    sampled, exact = (run(shape, 24, 512, 0, exact=each)[0] for each in (False, True))
    [kernel], [whole] = sampled.result.kernels, exact.result.kernels
    assert sampled.trace.kernels[0].warp_instructions < whole.warp_instructions / 4
    assert kernel.cycles == pytest.approx(whole.cycles, rel=0.1)
    assert kernel.traffic.l2_misses == pytest.approx(whole.traffic.l2_misses, rel=0.1, abs=10)
    assert diffperf.simulate(sampled.path, GPU).cycles == pytest.approx(kernel.cycles)


@pytest.mark.parametrize(("blocks", "turns"), [(48, 16), (96, 400)])
def test_a_kernel_reads_the_hosts_memory_at_the_rate_of_the_link(run, blocks, turns):
    done, _ = run("mapped", blocks, turns, 0)
    _, on_card, mapped = done.result.kernels
    launch_us = GPU.launch.kernel_cycles / GPU.clock.core_mhz
    crossing_us = 4 * THREADS * blocks * turns / (0.8 * 31.5e3)
    assert mapped.time_us - launch_us == pytest.approx(crossing_us, rel=0.02)
    assert (mapped.bound_by, "link" in on_card.utilisation) == ("link", False)
    assert mapped.stack.mem_data > mapped.cycles / 2
    slower = diffperf.simulate(done.path, GPU.replace({"link.gbytes_per_s": 3.15})).kernels
    assert slower[2].time_us - launch_us == pytest.approx(10 * crossing_us, rel=0.02)
    assert slower[1].cycles == pytest.approx(on_card.cycles)


def test_one_wave_stands_for_blocks_that_are_too_long_for_more(run, monkeypatch):
    monkeypatch.setattr(survey, "THINNED_LOAD", 1e12)
    for module in (survey, probes):
        monkeypatch.setattr(module, "MOST_RUN_LOAD", 3e5)
    sampled, exact = (run("even", 4 * 48, 100, 1, exact=each)[0] for each in (False, True))
    assert [len(x.block_instructions) for x in sampled.trace.kernels[0].parts] == [48]
    [kernel] = sampled.result.kernels
    assert kernel.cycles == pytest.approx(exact.result.cycles, rel=kernel.sample_error)
    assert kernel.sample_error < 0.3


def test_a_sample_serves_other_designs(run):
    paths = [run("even", 4000, 8, 1, exact=each)[0].path for each in (False, True)]
    # Under lrr, the sample's few waves are slower than the grid's later ones.
    for scheduler, within in ("gto", 0.03), ("lrr", 0.13):
        design = GPU.replace({"sm.count": 7, "sm.scheduler": scheduler})
        sampled, exact = (diffperf.simulate(x, design).cycles for x in paths)
        assert sampled == pytest.approx(exact, rel=within)


def test_a_quick_run_skips_blocks_and_keeps_the_time(run):
    (quick, total), (usual, _) = (run("even", 40_000, 8, 1, quick=x) for x in (True, False))
    assert total < 40_000 * THREADS * 8 / 2
    assert quick.result.cycles == pytest.approx(usual.result.cycles, rel=0.03)


@pytest.mark.parametrize("size", [("even", 6000, 8), ("even", 300, 64), ("triangle", 3000, 40)])
def test_a_cut_of_the_gpu_keeps_the_time_and_the_traffic(built, tmp_path, monkeypatch, size):
    monkeypatch.setattr(device, "_CUT_LOAD", 0)
    card = diffperf.load_gpu("rtx3070", profiled=True)
    quick, exact = (
        diffperf.run(built("sizes"), tmp_path / x, card, arguments=[*size, 1], **{x: True})
        for x in ("quick", "exact")
    )
    assert (quick.trace.kernels[0].is_cut, exact.trace.kernels[0].is_cut) == (True, False)
    [cut], [whole] = quick.result.kernels, exact.result.kernels
    assert cut.cycles == pytest.approx(whole.cycles, rel=0.07)
    assert cut.traffic.dram_reads == pytest.approx(whole.traffic.dram_reads, rel=0.15)
    assert sum(vars(cut.stack).values()) == pytest.approx(cut.cycles)
    assert diffperf.simulate(quick.path, card).cycles == pytest.approx(cut.cycles)


def test_a_few_stores_to_one_line_do_not_slow_the_l2_of_a_cut(built, tmp_path):
    done = diffperf.run(built("sizes"), tmp_path, "rtx3070", arguments=["sum", 32, 10, 0])
    whole, cut = done.result.gpu.clock, cut_of(done.trace.kernels[0], done.result.gpu).gpu.clock
    assert cut.l2_mhz / whole.l2_mhz == pytest.approx(cut.network_mhz / whole.network_mhz)


def test_a_repeat_is_executed_but_not_simulated_again(run):
    done, total = run("even", 8, 4, 200)
    assert total == 200 * 8 * THREADS * 4
    assert len(done.result.kernels) == 200
    assert len(list(done.path.glob("*.recorded"))) <= 2
    assert done.result.cycles == pytest.approx(
        run("even", 8, 4, 200, exact=True)[0].result.cycles, rel=0.01
    )


def test_a_quick_run_skips_repeats_but_not_launches_that_change(run):
    done, total = run("even", 8, 4, 500, quick=True)
    assert len(done.result.kernels) == 500
    assert total < 100 * 8 * THREADS * 4
    done, total = run("growing", 1, 2, 12, quick=True)
    assert total == THREADS * 2 * sum(range(13))
    cycles = [each.cycles for each in done.result.kernels]
    assert cycles[1:] == sorted(set(cycles[1:]))


@pytest.mark.parametrize("limit", ["MOST_FULL_KERNELS", "MOST_FULL_INSTRUCTIONS"])
def test_the_details_of_very_many_repeats_are_written_once(run, monkeypatch, limit):
    monkeypatch.setattr(simulation, limit, 5)
    done, _ = run("even", 8, 4, 6)
    last = json.loads((done.path / "result.json").read_text())["kernels"][-1]
    assert "stack" not in last
    assert last["cycles"] == done.result.kernels[last["same_as"]].cycles
    assert read_stored(done.path).fields["kernels"][-1]["stack"] == vars(
        done.result.kernels[-1].stack
    )


def test_an_exact_run_is_exported_as_text(run, tmp_path):
    done, _ = run("triangle", 30, 20, 2, exact=True)
    assert main(["trace", str(done.path), f"out={tmp_path / 'text'}"]) == 0
    exported = diffperf.simulate(tmp_path / "text", GPU)
    assert exported.warp_instructions == done.result.warp_instructions
    assert [x.cycles for x in exported.kernels] == pytest.approx(
        [x.cycles for x in done.result.kernels], rel=0.01
    )


@pytest.mark.parametrize(
    ("size", "fault"), [((4000, 8, 1), "is a sample"), ((8, 4, 9), "stands for")]
)
def test_less_than_the_whole_is_not_exported(run, tmp_path, size, fault):
    with pytest.raises(InputError, match=f"{fault}.*exact=true"):
        diffperf.export_trace(run("even", *size)[0].path, tmp_path / "text")
    assert not (tmp_path / "text").exists()


def test_memory_counts_a_runs_arrays_unless_its_loops_are_cut(run):
    use = diffperf.memory(run("even", 8, 4, 3)[0].path, GPU)
    assert len(use.kernels) == 3
    read = {each.name: each.read_bytes for each in use.kernels[0].arrays}
    assert read == {"totals": 4 * 8 * THREADS, "steps": 4 * 4 * 8 * THREADS}
    with pytest.raises(InputError, match=r"loops of count.* were recorded in part"):
        diffperf.memory(run("even", 100, 500, 1)[0].path, GPU)


def test_a_damaged_or_newer_file_is_named(run):
    folder = run("even", 8, 4, 1)[0].path
    path = folder / "kernel-1.recorded"
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(InputError, match=r"kernel-1.recorded is damaged"):
        diffperf.load_trace(folder)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("index.json", '{"format_version": 2}')
    with pytest.raises(InputError, match=r"format_version 2.*Upgrade diffperf"):
        diffperf.load_trace(folder)

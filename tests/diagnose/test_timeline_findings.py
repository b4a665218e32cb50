"""Each kind of finding, in both formats, against a saving worked out by hand."""

import json
import random

import pytest
from tiny_timelines import Run

import diffperf

MIB = 1 << 20


@pytest.fixture
def run():
    return Run()


@pytest.fixture(params=["json", "sqlite"])
def findings(request, tmp_path):
    def diagnose(run, kind=None):
        result = diffperf.timeline(getattr(run, f"write_{request.param}")(tmp_path / "profile"))
        assert (result.span_us, result.replay_error_us) == (run.span, 0)
        return [each for each in result.findings if kind in (None, each.kind)]

    return diagnose


def summary(finding):
    return finding.kind, finding.certain, finding.events, finding.saved_us


@pytest.mark.parametrize(("host_us", "saved_us"), [(3000, 3006), (30000, 10002)])
def test_a_needless_sync_saves_the_lesser_of_its_wait_and_the_work_after_it(
    run, findings, host_us, saved_us
):
    run.launch(10000)
    run.sync()
    run.work(host_us)
    run.launch(100)
    run.sync()
    # Either the second kernel starts at 10,006 and not at 13,012, or the host gains its 10,002.
    (found,) = findings(run)
    assert summary(found) == ("needless_sync", False, 1, saved_us)
    assert (found.recorded_us, found.saved_share) == (10002, saved_us / run.span)


def certain(found):
    return [summary(each) for each in found if each.certain]


def download(run):
    run.copy("DtoH", 8, 4, api="cudaMemcpy")


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (Run.named_drain, Run.sync),
        (Run.named_drain, Run.named_drain),
        (Run.sync, Run.sync),
        (download, Run.sync),
    ],
)
def test_a_repeated_wait_for_a_named_target_is_certain(run, findings, first, second):
    for _ in range(10):
        run.launch(10)
        first(run)
        run.call("cudaGetLastError", 1)
        second(run)
    assert certain(findings(run)) == [("needless_sync", True, 10, 20)]


def unnamed_target(run):
    run.drain()


def another_stream(run):
    run.sync(8)


def another_context(run):
    run.context = 2
    run.named_drain()
    run.context = 1


def an_event(run):
    run.wait_event(min(run.records))


def a_call_that_was_not_traced(run):
    run.call("untraced", 1)
    run.sync()


def a_second_thread(run):
    run.sync()
    run.thread = 2
    run.call("cudaMemcpyAsync", 1)
    run.thread = 1


def a_line_that_is_needed_at_other_times(run):
    run.sync()
    run.launch(10)
    run.sync()


def after(name):
    def second(run):
        run.call(name, 1)
        run.sync()

    second.__name__ = name
    return second


UNSEEN = [
    "cudaLaunchHostFunc",
    "cudaStreamAddCallback",
    "cudaMemPrefetchAsync",
    "cuStreamWaitValue32",
    "cudaWaitExternalSemaphoresAsync",
    "cudaMemcpyAsync",
]
OTHERS = ["cudaLaunchKernel", "cudaGraphLaunch", "cudaStreamWaitEvent", "cudaFreeAsync"]


@pytest.mark.parametrize(
    "second",
    [
        unnamed_target,
        another_stream,
        another_context,
        an_event,
        a_call_that_was_not_traced,
        a_second_thread,
        a_line_that_is_needed_at_other_times,
        *map(after, [*UNSEEN, *OTHERS, "cudaProfilerStart", "INVALID"]),
    ],
)
def test_no_wait_is_certain_if_its_removal_could_be_a_race(run, findings, second):
    """Each returns at once, so the times cannot tell it from a repeat."""
    run.launch(1, stream=8)
    run.record(8)
    for _ in range(10):
        run.launch(10)
        run.named_drain() if second in (another_context, an_event) else run.sync()
        second(run)
    run.calls = [each for each in run.calls if each["name"] != "untraced"]
    assert not certain(findings(run))


def test_a_repeat_without_names_is_a_candidate(run, findings):
    for _ in range(10):
        run.launch(10)
        run.drain()
        run.drain()
    assert ("needless_sync", False, 10, 20) in map(summary, findings(run))


def test_the_wait_after_an_asynchronous_download_must_not_go_alone(run, findings):
    for _ in range(10):
        run.launch(10)
        run.copy("DtoH", 8, 4, "Pageable")
        run.sync()
    (found,) = findings(run, "needless_sync")
    assert summary(found) == ("needless_sync", False, 10, 20)
    assert "one synchronous copy" in found.remedy


def test_unnamed_waits_for_two_gpus_are_left_alone(run, tmp_path):
    for _ in range(10):
        run.launch(900)
        run.launch(880, stream=13)
        run.drain()
        run.drain()
        run.work(80)
    events = list(run.events())
    for event in events:
        if event["tid"] == 13:
            event["pid"] = event["args"]["device"] = 1
    (tmp_path / "p").write_text(json.dumps(events))
    assert diffperf.timeline(tmp_path / "p").findings == ()


@pytest.mark.parametrize(
    ("before", "wait_us", "then"),
    [
        *((name, 2, "cudaGetDevice") for name in UNSEEN),
        ("cudaMallocManaged", 2, "cudaGetDevice"),
        ("cudaGetDevice", 2, "cudaEventElapsedTime"),
        ("cudaGetDevice", 5000, "cudaGetDevice"),  # for work from before the profile
    ],
)
def test_a_wait_with_a_purpose_is_not_even_a_candidate(run, findings, before, wait_us, then):
    run.launch(1000)
    run.call(before, 1)
    run.drain(then=wait_us)
    run.call(then, 1)
    run.work(500)
    run.launch(100)
    run.drain()
    assert findings(run) == []


def test_pinning_is_not_certain_beside_an_asynchronous_copy(run, findings):
    """Once the buffer is pinned, that copy returns before it is done."""
    for _ in range(10):
        run.copy("HtoD", 10_000_000, 1000, "Pageable", api="cudaMemcpy")
    run.copy("HtoD", 8, 1, "Pageable")
    assert [each.certain for each in findings(run, "pageable_copy")] == [False]


def test_the_last_wait_and_a_busy_gpu_give_no_finding(run, findings):
    for _ in range(20):
        run.launch(1000)
    run.drain()
    assert findings(run) == []


def test_a_misplaced_sync_moves_to_the_next_wait(run, findings):
    run.launch(1000)
    run.copy("DtoH", 8, 10)
    run.sync()
    run.work(400)
    run.launch(100)
    run.drain()
    # The second kernel follows the copy at 1,017, in place of 1,018 + 400 + 5.
    assert [summary(each) for each in findings(run)] == [("misplaced_sync", False, 1, 406)]


def test_an_event_wait_covers_only_what_came_before_the_record(run, findings):
    run.copy("DtoH", 8, 1000)
    event = run.record()
    run.launch(50)
    run.wait_event(event)
    run.work(3000)
    run.launch(100)
    run.drain()
    # The host's 3,000 start at 13, not at 1,007.
    assert [summary(each) for each in findings(run)] == [("misplaced_sync", False, 1, 994)]


def test_a_blocking_copy_hides_a_wait(run, findings):
    run.launch(10000)
    run.copy("DtoH", 10000, 4, "Pageable")
    run.sync()
    run.work(3000)
    run.launch(100)
    run.drain()
    # The second kernel starts at 10,011, in place of 10,014 + 3,000 + 5. Pinning is hidden.
    assert summary(findings(run)[0]) == ("implicit_sync", False, 1, 3008)


def test_a_wait_that_the_next_one_absorbs_is_reported_with_its_ceiling(run, findings):
    run.launch(10000)
    run.copy("DtoH", 8, 4, api="cudaMemcpy")
    run.copy("DtoH", 8, 4, api="cudaMemcpy")
    run.work(3000)
    run.launch(100)
    run.drain()
    # The second copy is still issued after the first, so only its own 5 + 4 + 2 become 2.
    (found,) = findings(run)
    assert (found.kind, found.saved_us, found.ceiling_us) == ("implicit_sync", 9, 3012)
    assert "only" in found.title


def test_a_free_hides_a_wait(run, findings):
    run.call("cudaMalloc", 50)
    run.launch(1000)
    run.drain("cudaFree", 30)
    run.work(200)
    run.launch(100)
    run.drain()
    assert [summary(each) for each in findings(run)] == [("implicit_sync", False, 1, 234)]


@pytest.mark.parametrize(("copies", "saved_us"), [(10, 2000), (1, -2500)])
def test_pinning_pays_only_for_a_buffer_that_is_reused(run, findings, copies, saved_us):
    for _ in range(copies):
        run.copy("HtoD", 10_000_000, 1000, "Pageable", api="cudaMemcpy")
    # Each copy gains 500, and pinning 10 MB costs 3,000.
    (found,) = findings(run, "pageable_copy")
    assert summary(found) == ("pageable_copy", True, copies, saved_us)
    assert ("slower" in found.title) == found.remedy.startswith("Leave") == (saved_us < 0)


def test_the_files_own_pinned_copies_give_the_bandwidth(run, findings):
    run.copy("HtoD", 5_000_000, 100)
    run.work(200)
    for _ in range(10):
        run.copy("HtoD", 10_000_000, 1000, "Pageable")
    assert findings(run)[0].saved_us == 10 * 800 - 3000


def test_copies_without_records_go_by_their_time(run, findings):
    run.call("cudaMemcpy", 1000)
    run.call("cudaMemcpy", 1000)
    with pytest.warns(diffperf.ModelWarning, match="no GPU operations"):
        assert [summary(each) for each in findings(run)] == [("pageable_copy", False, 2, -2000)]


def test_pinning_for_one_copy_is_costly(run, findings):
    run.call("cudaHostAlloc", 2000)
    run.copy("HtoD", 10 * MIB, 500, api="cudaMemcpy")
    run.drain("cudaFreeHost", 1000)
    assert summary(findings(run)[0]) == ("costly_pinning", False, 2, 2500)


def test_small_copies_are_batched_with_their_operators(run, findings):
    for _ in range(10):
        with run.scope("aten::item", "cpu_op"):
            run.work(10)
            run.copy("DtoH", 1000, 3, "Pageable")
            run.sync()
            run.work(6)
        run.work(20)
    run.drain()
    # Nine operators of 10 + 10 + 2 + 6 go, and the copy that stays gains 9,000 bytes.
    found = findings(run)[0]
    assert (*summary(found), found.place) == ("small_copies", False, 10, 251.1, "aten::item")


def test_small_copies_between_kernels_cannot_be_batched(run, findings):
    for _ in range(10):
        run.launch(10)
        run.copy("DtoH", 4, 3, "Pageable")
    assert not findings(run, "small_copies")


@pytest.mark.parametrize(("kind", "events"), [("HtoD", [2]), ("DtoH", [])])
def test_equal_sizes_give_a_ceiling_and_no_estimate(run, findings, kind, events):
    for _ in range(3):
        run.copy(kind, MIB, 100)
        run.launch(50)  # it may change what a download reads
    found = findings(run, "duplicate_transfer")
    assert [(f.events, f.saved_us, f.ceiling_us) for f in found] == [(n, None, 202) for n in events]


def test_equal_addresses_give_an_estimate(run, tmp_path):
    for source in ("0xa", "0xa", "0xb", "0xa"):
        run.copy("HtoD", MIB, 100, src=source, dst="0xd")
        run.launch(50)
    (found,) = diffperf.timeline(run.write_json(tmp_path / "profile")).findings
    assert summary(found) == ("duplicate_transfer", False, 1, 101)


def test_allocation_churn(run, findings):
    run.call("cudaFree", 900)  # starts CUDA
    for _ in range(4):
        run.call("cudaMalloc", 100)
        run.launch(1000)
        run.drain("cudaFree", 50)
    # Three times, the pause between kernels shrinks from 50 + 100 + 5 to 1.
    assert summary(findings(run)[0]) == ("allocation_churn", False, 6, 3 * 154)


@pytest.mark.parametrize("starts_us", [[2_000_000], [40_000, 50_000], [500_000] * 6])
def test_a_librarys_start_is_no_churn(run, findings, starts_us):
    run.call("cudaMalloc", 900)
    for time in starts_us:
        run.launch(100)
        run.drain("cudaFree", time)
        run.call("cudaMalloc", 900)
    assert findings(run, "allocation_churn") == []


@pytest.mark.parametrize(("free_us", "malloc_us"), [(2, 8000), (5000, 300_000)])
def test_a_free_of_nothing_or_a_new_context_is_no_churn(run, findings, free_us, malloc_us):
    run.launch(1)
    run.call("cudaMalloc", 900)
    run.call("cudaFree", free_us)
    run.call("cudaMalloc", malloc_us)
    assert findings(run) == []


def test_slow_frees_that_recur_are_churn_beside_a_start(run, findings):
    run.call("cudaMalloc", 100)
    run.call("cudaFree", 150_000)
    for _ in range(8):
        run.call("cudaMalloc", 100)
        run.launch(1000)
        run.drain("cudaFree", 30_000)
    assert summary(findings(run)[0]) == ("allocation_churn", False, 14, 7 * 30_104)


def test_a_start_inside_a_copy_is_not_saved_by_pinning(run, findings):
    run.free[7] = 500_000
    run.copy("HtoD", MIB, 100, "Pageable")
    assert findings(run) == []


def test_a_start_inside_the_first_pinning_stays(run, findings):
    run.call("cudaHostAlloc", 300_000)
    run.copy("HtoD", 10_000_000, 500, api="cudaMemcpy")
    # Pinning 10 MB explains 3,000 of the call, and the copy takes 500 longer.
    assert summary(findings(run)[0]) == ("costly_pinning", False, 1, 2500)


@pytest.mark.parametrize("name", ["cudaMemsetAsync", "cudaMemcpyAsync", "cudaLaunchKernel"])
def test_calls_without_a_record_do_not_break_a_stretch(run, findings, name):
    for _ in range(20):
        run.launch(3)
        run.call(name, 1)
        run.work(24)
    run.drain()
    # As in the stretch below, which has no such calls.
    assert [summary(each) for each in findings(run)] == [("launch_bound", False, 20, 515)]


@pytest.mark.parametrize(("name", "events"), [("cudaMemsetAsync", [10]), ("cudaLaunchKernel", [])])
def test_an_empty_call_does_not_break_a_batch_but_a_lost_kernel_does(run, findings, name, events):
    for _ in range(10):
        run.copy("HtoD", 8, 2)
        run.call(name, 1)
    assert [each.events for each in findings(run, "small_copies")] == events


def test_a_launch_that_the_profiler_cannot_name_is_known_by_its_kernel(run, findings):
    for _ in range(20):
        run.launch(3)
        run.calls[-1]["name"] = "INVALID"
        run.work(25)
    run.drain()
    assert [summary(each) for each in findings(run)] == [("launch_bound", False, 20, 515)]


def test_a_launch_bound_stretch(run, findings):
    with run.scope("step 12"):
        for _ in range(20):
            with run.scope("aten::add", "cpu_op"):
                run.launch(3, name="add")
            run.work(25)
    run.drain()
    # As a graph, the second kernel starts at 10 and the last ends at 85, so 602 becomes 87.
    (found,) = findings(run)
    assert summary(found) == ("launch_bound", False, 20, 515)
    assert (found.kernel, found.place) == ("add", "step N")


def test_a_stream_that_waits_for_an_event_limits_the_saving(run, findings):
    run.copy("HtoD", MIB, 1000, stream=8)
    event = run.record(8)
    run.launch(600)
    run.sync()
    run.work(500)
    run.stream_wait(7, event)
    run.launch(100)
    run.drain()
    # The last kernel moves from 1,119 only to the end of the upload.
    assert findings(run)[0].saved_us == 1119 - 1006


def test_kernels_that_did_not_overlap_are_not_assumed_to(run, findings):
    run.launch(1000)
    run.sync()
    run.launch(1000, stream=8)
    run.drain()
    assert findings(run)[0].saved_us == 6


def test_a_launch_into_a_full_queue_is_a_wait(run, findings):
    run.launch(10000)
    run.sync()
    run.work(2000)
    for index in range(120):
        run.enqueue(100, 7, name="kernel")
        slot = run.operations[-71]["end"] if index >= 70 else 0
        run.call("cudaLaunchKernel", max(5, slot + 2 - run.now))
    run.work(30000)
    run.drain()
    # The host gains 10,002, but the queue holds it to the pace of kernels that gain 2,006.
    assert findings(run)[0].saved_us == 2006


def test_a_saving_passes_to_a_thread_that_takes_over_but_not_to_one_that_polls(run, findings):
    run.launch(1000)
    run.sync()
    run.work(2000)
    run.thread = 2
    run.launch(100)
    run.thread = 3
    run.call("cudaEventQuery", 1)
    run.thread = 1
    run.drain()
    assert findings(run)[0].saved_us == 1002


def test_sites_are_apart_and_also_together_if_they_mask_each_other(run, findings):
    for step in range(2):
        run.launch(1000)
        with run.scope(f"first {step}"):
            run.sync()
        run.launch(1)
        with run.scope("second"):
            run.sync()
        run.work(500)
    run.launch(1)
    run.drain()
    saved = {each.place: each.saved_us for each in findings(run)}
    assert saved == {"2 call sites together": 1024, "first N": 12, "second": 6}


def random_run(seed, dropped):
    dice, run = random.Random(seed), Run()
    for _ in range(3):
        run.launch(50)
    for _ in range(30):
        run.work(dice.choice([0, 10, 300]))
        run.launch(dice.choice([20, 100, 700]))
        if dice.random() < 0.3:
            run.stream_wait(8, run.record())
            run.copy("DtoD", MIB, dice.choice([50, 900]), "Device", stream=8)
        if dice.random() < 0.5:
            with run.scope("kept" if (kept := dice.random() < 0.4) else "dropped"):
                wait = dice.choice([run.sync, run.drain])
                if kept or not dropped:
                    wait()
    run.launch(10)
    run.drain()
    return run


@pytest.mark.parametrize("seed", range(8))
def test_the_replay_agrees_with_running_the_fixed_program(findings, seed):
    before, after = random_run(seed, False), random_run(seed, True)
    (found,) = [each for each in findings(before, "needless_sync") if each.place == "dropped"]
    assert found.saved_us == pytest.approx(before.span - after.span, abs=2)


def test_the_hosts_work_under_which_the_gpu_idles_is_named(run, findings):
    for step in range(3):
        run.launch(100)
        with run.scope(f"DataLoader {step}"):
            run.work(100)
            with run.scope("decode"):
                run.work(900)
        with run.scope("step"):
            run.launch(100)
            run.sync()
    [finding] = findings(run, "idle_gpu")
    assert (finding.place, finding.ceiling_us, finding.saved_us) == ("DataLoader N", 2700, None)
    assert "num_workers" in finding.remedy


@pytest.mark.parametrize("operator", [None, "aten::copy_"])
def test_a_remedy_is_in_the_terms_of_the_framework(run, findings, operator):
    with run.scope(operator or "upload", "cpu_op"):
        for _ in range(10):
            run.copy("HtoD", 10_000_000, 1000, "Pageable", api="cudaMemcpy")
    (found,) = findings(run, "pageable_copy")
    assert ("non_blocking=True" in found.remedy) == bool(operator)
    assert ("cudaHostAlloc" in found.remedy) != bool(operator)

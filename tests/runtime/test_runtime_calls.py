"""The program checks each call's result against what a card gives, and exits with 3 if not."""

import warnings

import pytest

import diffperf
from diffperf import InputError, ModelWarning

pytestmark = pytest.mark.filterwarnings("ignore:.*as on a card")


@pytest.mark.parametrize(("case", "launches"), [("pitched", 1), ("symbols", 2), ("threads", 20)])
def test_calls_do_what_a_cards_do(run_case, capfd, case, launches):
    done = run_case(case)
    assert (done.status, capfd.readouterr().out) == (0, "")
    assert len(done.result.kernels) == launches


def test_memory_of_every_kind_reaches_kernels(run_case, capfd):
    done = run_case("memory")
    assert (done.status, capfd.readouterr().out) == (0, "")
    assert sum("link" in each.utilisation for each in done.result.kernels) >= 2


def test_a_failed_call_returns_its_error_and_is_named_with_its_line(run_case, capfd):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert (run_case("errors").status, capfd.readouterr().out) == (0, "")
    messages = [str(each.message) for each in caught]
    launches = [each for each in messages if not each.startswith("cases.cu:")]
    assert all("from cudaLaunchKernel" in each for each in launches)
    assert any("add(int*, int) cannot have a grid of (1, 1, 1)" in each for each in launches)
    assert any("reaches byte 260 of numbers, which has 256" in each for each in messages)


def test_properties_are_those_of_the_description(run_case, capfd):
    gpu = diffperf.load_gpu("rtx3070", {"sm.count": 23, "clock.core_mhz": 1000})
    run_case("properties", gpu=gpu)
    assert capfd.readouterr().out == "sm_86 23 1000000 8 3 64\n"


def test_events_and_clocks_read_the_modelled_times(run_case, capfd):
    done = run_case("times", gpu=diffperf.load_gpu("rtx3070", {"link.gbytes_per_s": 10}))
    kernel, copy, other_way, steady, of_day = map(float, capfd.readouterr().out.split())
    assert kernel == pytest.approx(done.result.kernels[0].time_us, rel=1e-3)
    assert copy == pytest.approx(2**26 / 8e3, rel=1e-3)  # at 80% of the link's peak
    assert other_way == pytest.approx(copy, rel=1e-3)  # the two directions overlap
    assert min(steady, of_day) > 2 * copy


def test_kernels_print_when_the_host_waits_for_them(run_case, capfd):
    run_case("printing")
    assert capfd.readouterr().out.splitlines() == [
        *("before the wait", "kernel 1", "after the wait"),
        *("kernel 2", "callback 800", "kernel 3"),
    ]


def test_a_failed_assertion_prints_and_fails_later_calls(run_case, capfd):
    with pytest.warns(ModelWarning, match="An assertion failed in insist"):
        done = run_case("assertion")
    assert (done.status, len(done.result.kernels)) == (0, 1)
    assert "thread: [0,0,0] Assertion `number > 0` failed." in capfd.readouterr().err


def test_clock_counts_the_kernels_before(run_case, capfd):
    done = run_case("clocks")
    first, second = map(int, capfd.readouterr().out.split())
    assert second - first == pytest.approx(done.result.kernels[0].cycles, abs=1)


def test_a_stray_read_warns_once_with_its_line(run_case, capfd):
    with pytest.warns(ModelWarning, match=r"cases.cu, line \d+ .* byte -4 of numbers") as caught:
        assert (run_case("stray").status, capfd.readouterr().out) == (0, "")
    assert len(caught) == 1


def test_any_other_call_is_refused_by_name(run_case):
    with pytest.raises(InputError, match=r"cases.cu:\d+ calls cudaGraphCreate, which diffperf"):
        run_case("graph")


def test_the_timeline_names_the_line_that_wastes_time(run_case):
    timeline = run_case("churn", 30).timeline
    assert timeline.kernels == 30
    [churn] = [each for each in timeline.findings if each.kind == "allocation_churn"]
    assert "cases.cu:" in churn.place

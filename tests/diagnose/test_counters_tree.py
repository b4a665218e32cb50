import json
import shlex

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ncu_exports import TIMED, long, stall_rule, wide

import diffperf
from diffperf.cli.main import main
from diffperf.diagnose.counters.stalls import mapping
from diffperf.diagnose.ncu import names
from diffperf.results.stack import PARTS

SPELLINGS = {key: spellings[0] for key, spellings in names._table()["metrics"].items()}
FAMILIES = {
    "per_issue": "smsp__average_warps_issue_stalled_{}_per_issue_active.ratio",
    "per_issue_old": "smsp__warp_cycles_per_issue_stall_{}",
    "percent": "smsp__warp_issue_stalled_{}_per_warp_active.pct",
    "per_warp": "smsp__average_warp_latency_issue_stalled_{}.ratio",
    "samples": "smsp__pcsamp_warps_issue_stalled_{}",
}
REASONS = [*mapping()["ready"], *(each for part in mapping()["stalled"].values() for each in part)]
# Of 1,000 cycles a scheduler has warps for 800, issues in 200, and has half its slots filled.
BUSY = {
    "sm_active_cycles": 900,
    "scheduler_active_cycles": 800,
    "issuing_pct": 25,
    "warps_per_scheduler": 6,
    "slots_per_scheduler": 12,
}
PERCENTS = {"selected": 4, "not_selected": 6, "long_scoreboard": 45, "barrier": 27, "wait": 18}
STACK = {"base": 200, "mem_data": 150, "sync": 90, "com_data": 60, "idle": 500}


def metrics(**values):
    return {SPELLINGS[key]: ("", f"{value:f}") for key, value in values.items()}


def stalls(family, values, scale=1, reasons=REASONS):
    return {FAMILIES[family].format(r): ("", f"{values.get(r, 0) * scale:f}") for r in reasons}


FULL = TIMED | metrics(**BUSY) | stalls("percent", PERCENTS)


@pytest.fixture(scope="module")
def counters(tmp_path_factory):
    path = tmp_path_factory.mktemp("counters") / "run.csv"

    def run(text):
        path.write_text(text)
        return diffperf.counters(path)

    return run


def leaves(node):
    return {child.name: pytest.approx(child.cycles) for child in node.children if child.cycles}


def assert_adds_up(node):
    assert node.cycles >= 0
    if node.children:
        assert sum(child.cycles for child in node.children) == pytest.approx(node.cycles)
    for child in node.children:
        assert_adds_up(child)


def test_the_mapping_names_only_what_the_reader_reads():
    events = {child["event"] for split in mapping()["splits"].values() for child in split.values()}
    totals = set(mapping()["families"].values()) - {100}
    assert events | totals <= SPELLINGS.keys()
    assert mapping()["families"].keys() == {*names._table()["stalls"], "rules"}
    assert names._table()["rule_reasons"].keys() <= set(REASONS)


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_gives_the_tree_worked_out_by_hand(family, counters):
    scale = 1 if family == "percent" else 7
    result = counters(wide(TIMED | metrics(**BUSY) | stalls(family, PERCENTS, scale)))
    (launch,) = result.launches
    assert vars(launch.stack) == pytest.approx(dict.fromkeys(PARTS, 0) | STACK)
    idle = {"empty_slots": 300, "idle_subcores": 100, "idle_sms": 100}
    assert leaves(launch.tree["idle"]) == idle
    assert (launch.stall_family, launch.stalls["barrier"]) == (family, 27 * scale)
    assert (launch.unexplained_cycles, launch.notes, result.collect_command) == (0, (), None)


def test_a_complete_family_wins_and_is_not_mixed_with_others(counters):
    few = stalls("per_issue", {"drain": 9}, reasons=["drain"]) | metrics(warp_cycles_per_issue=10)
    (launch,) = counters(wide(FULL | few | stalls("samples", {"membar": 5}))).launches
    assert launch.tree == counters(wide(FULL)).launches[0].tree


def test_missing_reasons_stay_unexplained(counters):
    few = stalls("percent", PERCENTS, reasons=["barrier"])
    banner = "==PROF== Connected to process 77 (/my bin/a;b)\n"
    result = counters(banner + long(TIMED | metrics(**BUSY, eligible_per_scheduler=0.6) | few))
    (launch,) = result.launches
    assert leaves(launch.tree) == {"base": 200, "stalled": 90, "idle": 500, "unexplained": 210}
    assert (launch.stack, launch.unexplained_cycles) == (None, pytest.approx(210))
    words = shlex.split(result.collect_command)
    assert (words[0], words[-1]) == ("ncu", "/my bin/a;b")
    assert "WarpStateStats" in words


def test_reasons_that_fall_short_of_their_total_are_not_stretched(counters):
    short = stalls("percent", PERCENTS | {"long_scoreboard": 0})
    (launch,) = counters(wide(FULL | short)).launches
    assert launch.unexplained_cycles == pytest.approx(150)


def test_ratios_without_a_total_explain_nothing(counters):
    few = stalls("per_issue", {"barrier": 3}, reasons=["barrier"])
    (launch,) = counters(wide(TIMED | metrics(**BUSY) | few)).launches
    assert launch.unexplained_cycles == pytest.approx(300)
    assert launch.notes == ("The stall reasons lack their total.",)


def test_an_unknown_reason_is_named_and_unexplained(counters):
    new = stalls("percent", {"novel": 18}, reasons=["wait", "novel"])
    (launch,) = counters(wide(FULL | new)).launches
    assert launch.unexplained_cycles == pytest.approx(60)
    assert "novel" in launch.notes[0]


def test_the_details_page_is_explained_by_its_rules(counters):
    rules = [
        stall_rule("waiting for the L1 instruction queue for local and global (LG) memory", 60.0),
        "It has a total of 300 excessive sectors (75% of the total 400 sectors).",
    ]
    (launch,) = counters(long(TIMED | metrics(**BUSY), rules=rules)).launches
    assert leaves(launch.tree["stalled"]["mem_struct"]) == {"uncoalesced": 135, "throughput": 45}


def test_a_duration_alone_gives_a_tree_in_nanoseconds(counters):
    (launch,) = counters(long({"Duration": ("us", "2.50")})).launches
    assert (launch.tree.name, leaves(launch.tree)) == ("ns", {"unexplained": 2500})
    assert (launch.cycles, launch.unexplained_cycles, launch.stack) == (None, None, None)


def test_loads_divide_by_count_times_penalty(counters):
    def loads(**events):
        return leaves(
            counters(wide(FULL | metrics(**events))).launches[0].tree["stalled"]["mem_data"]
        )

    assert loads(l1_load_hits=50, l2_load_hits=2, l2_load_misses=2) == {
        "l1": 75,
        "l2": 25,
        "dram": 50,
    }
    assert loads(l2_load_hits=2, l2_load_misses=2) == {"loads": 150}


def test_base_divides_by_the_opcodes_units(counters):
    mix = {SPELLINGS["opcodes"]: ("", "10 (FFMA: 5; IADD3: 3; LDG: 1; UTMALDG: 1)")}
    (launch,) = counters(wide(FULL | mix)).launches
    assert leaves(launch.tree["base"]) == {"fp32": 100, "int": 60, "ldst": 40}


AMOUNTS = st.sampled_from([0, 0.01, 1, 12, 99, 100, 101, 2000, 1e12])


@settings(derandomize=True, deadline=None, max_examples=200)
@given(
    st.dictionaries(
        st.sampled_from(sorted(SPELLINGS.keys() - {"duration", "cycles", "clock"})),
        AMOUNTS,
        min_size=20,
    ),
    st.sampled_from(list(FAMILIES)),
    st.dictionaries(st.sampled_from(REASONS), AMOUNTS),
    st.booleans(),
)
def test_any_counters_give_a_tree_that_adds_up(counters, values, family, reasons, complete):
    given = stalls(family, reasons, reasons=REASONS if complete else reasons)
    (launch,) = counters(wide(TIMED | metrics(**values) | given)).launches
    assert_adds_up(launch.tree)
    assert launch.tree.cycles == 1000
    assert launch.stack is None or launch.stack.cycles == pytest.approx(1000)


@pytest.mark.parametrize(
    ("values", "kind", "figure"),
    [
        ({"excess_sectors": 7, "ideal_sectors": 1}, "uncoalesced", "88%"),
        ({"store_requests": 2, "store_sectors": 64}, "uncoalesced", "50%"),
        ({"load_sector_use_pct": 25}, "uncoalesced", "75%"),
        ({"load_sector_bytes": 8}, "uncoalesced", "75%"),
        ({"store_sector_bytes": 4, "store_requests": 1, "store_sectors": 32}, "uncoalesced", "88%"),
        ({"excess_wavefronts": 15, "ideal_wavefronts": 1}, "bank_conflict", "94%"),
        ({"bank_conflicts": 5, "shared_wavefronts": 10}, "bank_conflict", "50%"),
        ({"threads_per_instruction": 8}, "divergence", "75%"),
        ({"local_loads": 6, "local_stores": 4, "instructions": 100}, "spill", "10%"),
        (
            {"possible_occupancy_pct": 25, "blocks_by_shared_memory": 2, "blocks_by_warps": 8},
            "low_occupancy",
            "25% by shared memory",
        ),
        (
            {"possible_occupancy_pct": 25, "blocks_by_barriers": 4, "blocks_by_registers": 8},
            "low_occupancy",
            "25% by barriers",
        ),
        ({"blocks": 8, "sms": 80}, "small_grid", "8 of 80"),
        ({"waves": 2.1}, "tail_wave", "3 waves is 10% full"),
        ({"dram_pct": 91}, "dram_bound", "91%"),
        ({"fp64_pct": 86}, "fp64_bound", "86%"),
    ],
)
def test_each_flaw_is_a_candidate_without_a_saving(values, kind, figure, counters):
    calm = stalls("percent", PERCENTS | {"barrier": 0, "long_scoreboard": 72})
    (finding,) = counters(wide(FULL | calm | metrics(**values))).findings
    assert (finding.kind, finding.certain, finding.saved_us) == (kind, False, None)
    assert figure in finding.title


@pytest.mark.parametrize(
    "values",
    [
        {"load_requests": 2, "load_sectors": 32},  # 16 bytes a lane
        {"load_sector_use_pct": 12, "excess_sectors": 0, "ideal_sectors": 9},  # a broadcast
        {
            "bank_conflicts": 5,
            "shared_wavefronts": 9,
            "excess_wavefronts": 0,
            "ideal_wavefronts": 4,
        },
        {"possible_occupancy_pct": 25, "blocks_by_registers": 1, "issuing_pct": 90},
        {"possible_occupancy_pct": 25, "blocks_by_registers": 1, "compute_pct": 90},  # tensor cores
        {"possible_occupancy_pct": 25, "blocks_by_registers": 2, "waves": 0.5},  # all are resident
        {"load_sector_bytes": 4, "load_requests": 9, "load_sectors": 9},  # a broadcast
        {"load_sector_bytes": 32, "store_sector_bytes": 0},  # no stores
        {"waves": 20.1, "blocks": 132, "sms": 132, "threads_per_instruction": 31},
    ],
)
def test_sound_kernels_get_no_finding(values, counters):
    calm = stalls("percent", PERCENTS | {"barrier": 0, "long_scoreboard": 72})
    assert not counters(wide(FULL | calm | metrics(**values))).findings


def test_barriers_are_no_limit_of_their_own_where_blocks_are_too_small(counters):
    limits = metrics(possible_occupancy_pct=50, blocks_by_barriers=32, blocks_by_block_slots=32)
    (finding,) = [f for f in counters(wide(FULL | limits)).findings if f.kind == "low_occupancy"]
    assert finding.remedy == "Use larger blocks."


def test_a_kernels_launches_share_a_finding_and_the_most_time_comes_first(counters):
    barriers = FULL | stalls("percent", {"selected": 4, "barrier": 96})
    longer = barriers | {"gpu__time_duration.sum": ("us", "1.50")}
    text = wide(longer, name="once") + wide(barriers, longer, name="twice")
    assert [(each.kind, each.kernel, each.place) for each in counters(text).findings] == [
        ("barrier_imbalance", "twice", "launch 1 and 1 more"),
        ("barrier_imbalance", "once", "launch 0"),
    ]


@pytest.mark.parametrize("name", ["<img src=x onerror=f()>", "=1+1", "[bold]a[/b]", 'a\x1b[2J"b'])
def test_the_command_keeps_names_as_text(name, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    banner = f"==PROF== Connected to process 77 ({name})\n"
    (tmp_path / "a.csv").write_text(banner + wide(TIMED | metrics(waves=1.1), name=name))
    assert main(["counters", "a.csv", "report=false"]) == 0
    printed = capsys.readouterr().out
    assert printed.count(name.replace("\x1b", "?")) == 3  # the launch, the finding, the command
    assert "\x1b" not in printed
    result = json.loads((tmp_path / "out/counters/result.json").read_text())
    assert (result["format_version"], result["verb"], result["name"]) == (1, "counters", "a")
    (launch,) = result["launches"]
    assert launch["name"] == result["findings"][0]["kernel"] == name
    assert launch["tree"]["children"][-1] == {"name": "unexplained", "cycles": 1000, "children": []}
    assert shlex.split(result["collect_command"])[-1] == name


def test_real_stacks_follow_the_measured_stalls(real_data):
    for name, facts in json.loads((real_data / "ncu/facts.json").read_text()).items():
        if name.startswith("nvprof"):
            continue
        launches = diffperf.counters(real_data / "ncu" / name).launches
        for launch in launches:
            assert_adds_up(launch.tree)
        for launch, known in zip(launches, facts.get("reference", ()), strict=False):
            stalled, measured = launch.tree["stalled"], known["stalls"]
            total = sum(measured.values()) - measured["selected"] - measured["not_selected"]
            for part, reasons in mapping()["stalled"].items():
                share = sum(measured.get(reason, 0) for reason in reasons) / total
                assert stalled[part].cycles / stalled.cycles == pytest.approx(share, abs=0.001)
            assert launch.stack.cycles == pytest.approx(launch.cycles)


def test_real_transposes_show_their_known_flaws(real_data):
    findings = diffperf.counters(real_data / "ncu/export_wide_rtx4090_transpose.csv").findings
    found = [(each.kind, each.kernel.partition("(")[0]) for each in findings]
    assert found[0] == ("uncoalesced", "naiveGmem")
    assert [each for each in found[1:] if each[0] in ("uncoalesced", "bank_conflict")] == [
        ("bank_conflict", "transposeSmem")
    ]


@pytest.mark.parametrize(
    ("percents", "bound"),
    [
        ({"memory_pct": 87, "dram_pct": 87, "compute_pct": 20}, "dram"),
        ({"memory_pct": 30, "compute_pct": 91, "fp64_pct": 91}, "fp64"),
        ({"memory_pct": 30, "compute_pct": 91}, "compute"),
        ({"memory_pct": 30, "dram_pct": 30, "compute_pct": 25}, "latency"),
        ({"dram_pct": 30}, None),  # any other resource may be the one
    ],
)
def test_a_profile_says_what_bounds_a_launch(counters, percents, bound):
    rate = {SPELLINGS["dram_bytes_per_s"]: ("Gbyte/second", "390.500000")}
    [launch] = counters(wide(FULL | metrics(**percents) | rate)).launches
    assert (launch.bound_by, launch.rates) == (bound, {"dram_gb_per_s": 390.5})


def test_the_summary_and_the_page_open_with_the_limit(tmp_path, capsys):
    (path := tmp_path / "run.csv").write_text(wide(FULL | metrics(memory_pct=9, compute_pct=25)))
    assert main(["counters", str(path), f"out={tmp_path}"]) == 0
    sentence = (
        "bound by latency: no resource is over 22% of its peak, since its warps wait for memory"
    )
    assert sentence in " ".join(capsys.readouterr().out.split())
    assert sentence in (tmp_path / "report.html").read_text()

"""What a report holds, and when it is written."""

import dataclasses
import json
import subprocess
import sys
import warnings
from xml.etree import ElementTree

import numpy as np
import pytest
import stored_results as stored

import diffperf
from diffperf import InputError, ModelWarning
from diffperf.cli.main import VERBS, main
from diffperf.cli.verbs import compare
from diffperf.report.page.charts.svg import svg_of
from diffperf.report.page.sections.stacks import resampled, stack_bars
from diffperf.report.page.sweep.rows import MOST_DESIGNS
from diffperf.results.stack import PARTS
from diffperf.support.outputs.ledger import LEDGER_FILE


def report_of(folder, fields):
    return diffperf.load_report(stored.save(folder, fields))


def test_figures_export_with_names_as_text(hostile_report, tmp_path):
    paths = hostile_report.save_figures("svg", tmp_path)
    assert [path.stem for path in paths] == list(hostile_report.figures)
    elements = [each for path in paths for each in ElementTree.parse(path).iter()]
    assert not [each for each in elements if each.tag.endswith(("img", "script"))]
    if hostile_report.verb not in ("search", "calibrate"):  # whose figures name only fields
        text = "\n".join(each.text or "" for each in elements)
        assert all(name in text for name in stored.HOSTILE[:4])
    with warnings.catch_warnings(action="error"):
        warnings.filterwarnings("ignore", ".*lacks some letters", ModelWarning)
        paths = hostile_report.save_figures("pdf", tmp_path)
    assert all(path.read_bytes().startswith(b"%PDF") for path in paths)


def test_tables_hold_names_as_they_are(hostile_report):
    cells = {str(cell) for each in hostile_report.tables.values() for cell in each.to_numpy().flat}
    assert cells >= set(stored.HOSTILE)


def test_a_pdf_without_a_font_for_a_name_says_so(tmp_path):
    report = report_of(tmp_path, stored.timeline(["\U00013000", "b"]))
    with pytest.warns(ModelWarning, match="kernels.pdf lacks some letters"):
        report.save_figures("pdf")


def test_the_report_of_a_real_simulation(example_result, tmp_path):
    example_result.save(tmp_path)
    report = diffperf.load_report(tmp_path)
    tables, stack = report.tables, example_result.stack
    assert list(report.figures) == ["roofline", "stacks", "gsi", "tree", "over_time"]
    assert tables["kernels"]["cycles"].sum() == pytest.approx(example_result.cycles)
    assert dict(tables["over_time"][list(PARTS)].sum()) == pytest.approx(vars(stack), rel=1e-3)
    assert tables["instructions"]["cost_cycles"].sum() == pytest.approx(
        stack.cycles - stack.idle, rel=1e-3
    )
    again = diffperf.load_report(tmp_path)
    assert list(again.figures) == list(report.figures)
    assert report.save_html().read_bytes() == again.save_html(tmp_path / "again.html").read_bytes()


def test_an_export_leaves_the_page_as_it_is_and_a_changed_figure_shows_in_it(tmp_path):
    report = report_of(tmp_path, stored.simulation([stored.kernel("a")]))
    plain = report.save_html().read_text(encoding="utf-8")
    report.save_figures("svg")
    assert report.save_html().read_text(encoding="utf-8") == plain
    report.figures["stacks"].axes[0].set_title("My own title")
    assert "My own title" in report.save_html().read_text(encoding="utf-8")


def test_the_page_draws_a_bar_where_its_axis_has_the_value():
    page = ElementTree.fromstring(svg_of(stack_bars(["a"], [{"base": 200, "idle": 600}], "us")))
    ticks = {each.text: float(each.get("x")) for each in page.iter("text")}
    spans = [[float(each.get(key)) for key in ("x", "width")] for each in page.iter("rect")]
    assert np.cumsum(spans, axis=1).ravel() == pytest.approx(
        [ticks["0"], ticks["200"], ticks["200"], ticks["400"] + 2 * spans[0][1]], abs=0.3
    )


def test_launches_of_one_kernel_add_up_and_a_wait_is_charged_to_the_load(tmp_path):
    kernels = [stored.kernel("_Z3addPfi"), stored.kernel("other"), stored.kernel("_Z3addPfi")]
    report = report_of(tmp_path, stored.simulation(kernels) | {"name": "trace"})
    top = report.tables["instructions"].iloc[0]
    assert (top.kernel, top.opcode, top.line, top.executed) == (
        "add(float*, int)",
        "LDG.E",
        7,
        1000,
    )
    assert (top.cost_cycles, top.share, top.cause) == (1200, 0.4, "mem_data")
    assert list(report.tables["lines"]["line"]) == [7, 7, 8, 8]
    labels = report.figures["stacks"].axes[0].get_yticklabels()
    assert [each.get_text() for each in labels] == ["add (2x)", "other"]
    page = report.save_html().read_text(encoding="utf-8")
    assert "issue in 20% of the cycles. The largest loss is mem_data, 50%" in page
    assert "_Z3add" not in page


def test_stalls_run_along_the_whole_trace(tmp_path):
    parts = {"base": [200, 0], "mem_data": [0, 500], "idle": [100, 200]}
    over_time = {"cycles": [300, 1000], "stack": {part: parts.get(part, [0, 0]) for part in PARTS}}
    kernels = [stored.kernel("whole"), stored.kernel("parts") | {"over_time": over_time}]
    axes = report_of(tmp_path, stored.simulation(kernels)).figures["over_time"].axes[0]
    base, memory, _ = (patch.get_data() for patch in axes.patches)
    assert list(base.edges) == [0, 1000, 1300, 2000]
    assert base.values == pytest.approx([0.2, 2 / 3, 0])
    assert memory.values - base.values == pytest.approx([0.5, 0, 5 / 7])


def test_many_stretches_are_merged_without_losing_cycles():
    amounts = np.random.default_rng(0).random((3, 32_000))
    edges, merged = resampled(np.append(0, amounts.sum(axis=0).cumsum()), amounts)
    assert len(edges) == 201
    assert merged.sum(axis=1) == pytest.approx(amounts.sum(axis=1))
    assert merged.sum(axis=0) == pytest.approx(np.diff(edges))


def test_a_large_sweep_is_sampled_with_each_designs_traces_weighted(tmp_path):
    names = [f"d{index}" for index in range(MOST_DESIGNS + 5000)]
    stored.save_sweep(tmp_path, names, {"=a": 3.0, "b\nc": 0.5}, batch=7000)
    report = diffperf.load_report(tmp_path)
    designs = report.tables["designs"]
    assert designs["design"].nunique() == MOST_DESIGNS
    places = designs["design"].str[1:].astype(int)
    assert places.max() > MOST_DESIGNS + 4900
    assert np.allclose(designs["time_us"], (3 * 1 + 0.5 * 2) * places.map(stored.sweep_time_us))
    assert np.allclose(designs["idle"], 0.75 * designs["time_us"])
    assert report.figures["fields"].axes[0].get_xlabel() == "sm.count"
    page = report.save_html().read_text(encoding="utf-8")
    assert "off by up to 25.0%" in page
    assert len(page) < 600_000


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: None, "sweep.csv is missing"),
        (lambda text: "", "sweep.csv is damaged"),
        (lambda text: text[:-30], "sweep.csv is damaged"),
        (lambda text: "".join(text.splitlines(True)[:-1]), "2 rows in place of 3"),
    ],
)
def test_a_damaged_sweep_is_named(tmp_path, damage, message):
    path = stored.save_sweep(tmp_path, "abc", {"trace": 1.0}) / "sweep.csv"
    text = damage(path.read_text())
    path.unlink() if text is None else path.write_text(text)
    with pytest.raises(InputError, match=message):
        diffperf.load_report(tmp_path)


def test_a_sweep_of_one_design_has_a_page(tmp_path):
    report = diffperf.load_report(stored.save_sweep(tmp_path, ["only"], {"trace": 1.0}))
    assert "The fastest design is only" in report.save_html().read_text(encoding="utf-8")


def test_counters_without_cycles_are_shown_in_time(tmp_path):
    launches = [stored.launch("k", unexplained=3000.0, has_cycles=False)]
    report = report_of(tmp_path, stored.counters(launches, collect_command="ncu --set full"))
    assert report.figures["stacks"].axes[0].get_xlabel() == "ns"
    page = report.save_html().read_text(encoding="utf-8")
    assert "leave 75% unexplained" in page
    assert "ncu --set full" in page


def test_a_calibration_has_its_two_figures_beside_the_page(tmp_path):
    report = report_of(tmp_path, stored.calibration(["held", "fitted"]))
    report.save_html()
    assert {path.name for path in tmp_path.glob("*.svg")} == {"fit.svg", "loss.svg"}
    axes = report.figures["fit"].axes[0]
    points = {line.get_label(): line.get_xydata().tolist() for line in axes.lines}
    assert (points["after, held out"], points["before"]) == ([[1000, 1050]], [[3000, 4500]])
    assert axes.get_xscale() == axes.get_yscale() == "log"


@pytest.mark.parametrize(
    ("fields", "message"),
    [({"verb": "prophesy"}, "result of prophesy"), ({"verb": "timeline"}, "lacks the key")],
)
def test_a_result_that_has_no_page_is_refused(tmp_path, fields, message):
    with pytest.raises(InputError, match=message):
        report_of(tmp_path, fields)


@pytest.fixture
def command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", sys.argv)
    monkeypatch.setenv("HYDRA_FULL_ERROR", "0")
    stored.save(tmp_path / "a", stored.simulation([stored.kernel("k")]))
    return ["compare", "a", "a", "out=o"]


def files_in(folder):
    paths = (path for path in folder.rglob("*") if path.is_file() and path.name != LEDGER_FILE)
    return {path.relative_to(folder).as_posix() for path in paths}


@pytest.mark.parametrize("form", ["svg", "pdf"])
def test_a_new_result_takes_away_the_old_page_and_figures_only(command, tmp_path, form):
    assert main([*command, f"figures={form}"]) == 0
    figures = {f"figures/{name}.{form}" for name in ("stacks", "kernels")}
    assert files_in(tmp_path / "o") == {"result.json", "report.html", *figures}
    (tmp_path / f"o/figures/stacks.{form}").rename(tmp_path / f"o/figures/kept.{form}")
    (tmp_path / "o/fit.svg").write_text("<svg/>")
    assert main([*command, "report=false"]) == 0
    assert files_in(tmp_path / "o") == {"result.json", f"figures/kept.{form}", "fit.svg"}


@pytest.mark.parametrize("saves_first", [False, True])
def test_a_failed_run_leaves_the_page_only_with_its_result(
    command, tmp_path, monkeypatch, saves_first
):
    def run(job):
        if saves_first:
            diffperf.compare(*job.paths).save(job.out)
        raise InputError("failed")

    assert main(command) == 0
    monkeypatch.setitem(VERBS, "compare", dataclasses.replace(compare.VERB, run=run))
    assert main(command) == 1
    assert (tmp_path / "o/report.html").exists() != saves_first


def test_each_job_of_a_multirun_gets_its_page(command, tmp_path):
    assert main([*command, "figures=null,svg", "--multirun"]) == 0
    assert {"0/report.html", "1/report.html", "1/figures/stacks.svg"} < files_in(tmp_path / "o")


def imported_by(words, afterwards=""):
    code = (
        f"import json, sys, diffperf.cli.main as m; assert m.main({words}) == 0;"
        f"print(json.dumps(list(sys.modules))); {afterwards}"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    return set(json.loads(done.stdout.splitlines()[-1]))


def test_without_a_report_nothing_of_it_is_imported(command):
    # A later job of a multirun may report, and must then get pandas.
    later = "import pyarrow; pyarrow.table({'a': [1]}).to_pandas()"
    modules = imported_by(["memory", "report=false"], later)
    assert "pyarrow" in modules
    assert not {"matplotlib", "jinja2", "pandas", "diffperf.report.page"} & modules


def test_a_verb_that_models_no_gpu_does_not_wait_for_jax(command):
    modules = imported_by(
        command, "import diffperf as d; d.counters, d.timeline; assert 'jax' not in sys.modules"
    )
    assert "jinja2" in modules
    assert not {"jax", "matplotlib"} & modules

"""Rankings: of a program's variants, and of more than two results."""

import json
import shutil
from pathlib import Path

import pytest
from tiny_kernels import EXIT, design, kernel, op, trace

import diffperf
from diffperf.cli.arguments import parse_arguments
from diffperf.cli.main import VERBS, main

TILE = Path(__file__).parents[2] / "docs" / "examples" / "flaws" / "tile.yaml"
PROGRAM = """
#include <cstdlib>
__global__ void fill(float* x) { *x = 1; }
__global__ void chain(float* x, int more) {
  for (int i = 0; i < STEPS + more; i++) *x = *x * *x;
}
static_assert(STEPS != 7, "seven");
int main(int, char** words) {
  float* x;
  cudaMalloc(&x, 4);
  fill<<<1, 1>>>(x);
  chain<<<1, 1>>>(x, atoi(words[1]));
  return STEPS == 8;
}
"""


def entries(folder):
    return json.loads((folder / "result.json").read_text())["entries"]


@pytest.fixture
def source(tmp_path):
    (path := tmp_path / "chain.cu").write_text(PROGRAM)
    return path


def test_variants_are_ranked_and_those_that_fail_are_listed(source, tmp_path, capsys):
    out = tmp_path / "out"
    options = ["defines.STEPS=300,7,8,20", "parameters.more=[0]", "kernel=chain", f"out={out}"]
    assert main(["variants", str(source), *options, "--", "{more}"]) == 0
    first, second, unbuilt, wrong = entries(out)
    assert [each["settings"]["STEPS"] for each in entries(out)] == ["20", "300", "7", "8"]
    assert [each["rank"] for each in entries(out)] == [1, 2, None, None]
    own = json.loads((out / second["folder"] / "result.json").read_text())["kernels"][1]
    assert (second["time_us"], second["launches"]) == (own["time_us"], 1)
    assert second["slowdown"] == pytest.approx(second["time_us"] / first["time_us"])
    assert sum(second["stack_us"].values()) == pytest.approx(second["time_us"])
    assert "seven" in unbuilt["error"]
    assert "status 1" in wrong["error"]
    assert "STEPS=20 more=0 is the fastest on rtx3070" in capsys.readouterr().out
    assert "ranking" in diffperf.load_report(out).figures


def test_a_description_is_ranked_on_each_gpu_and_a_smaller_run_replaces_it(tmp_path):
    gpus = {"few": design({"sm.count": 2}), "more": design({"sm.count": 8})}
    ranking = diffperf.variants(TILE, tmp_path, gpus, parameters={"fixed": [0, 1], "n": 128})
    found = [(each.gpu, each.rank, each.settings["fixed"]) for each in ranking.entries]
    assert found == [("few", 1, 1), ("few", 2, 0), ("more", 1, 1), ("more", 2, 0)]
    diffperf.variants(TILE, tmp_path, {"few": gpus["few"]}, parameters={"n": [64]})
    assert sorted(each.name for each in tmp_path.glob("[!.]*")) == ["0", "result.json"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["parameters.n=1,2"], "would change nothing"),
        (["defines.STEPS=[]"], "must be a name with a list"),
        (["gpus=a100,h100", "gpu=a10"], "either gpus= or gpu="),
        (["gpus=a100,nonesuch"], "nonesuch"),
        (["defines=STEPS"], "must name its values"),
        (["defines.STEPS=7"], "every variant failed"),
        ([f"defines.{x}={','.join(map(str, range(40)))}" for x in "AB"], "1,600 runs"),
    ],
)
def test_wrong_options_get_one_message(options, message, source, tmp_path, capsys):
    assert main(["variants", str(source), *options, f"out={tmp_path / 'out'}"]) == 1
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_a_run_that_fails_leaves_the_earlier_ranking_whole(source, tmp_path):
    def files():
        return {path: path.read_bytes() for path in (tmp_path / "out").rglob("*") if path.is_file()}

    with pytest.warns(diffperf.ModelWarning, match="UNUSED changes no time"):
        defines = {"STEPS": [1], "UNUSED": [1, 1.0]}
        diffperf.variants(source, tmp_path / "out", defines=defines, arguments=[0])
    before = files()
    with pytest.raises(diffperf.InputError, match="not among those that ran: fill, chain"):
        diffperf.variants(
            source, tmp_path / "out", defines={"STEPS": [2]}, kernel="typo", arguments=[0]
        )
    assert files() == before


def test_values_stay_as_typed():
    words = ["defines.X=1,1.0,NULL,1<<2,f(a,b),pair<a,b>", "defines.Y=range(1,6,2)"]
    assert parse_arguments(VERBS["variants"], words).overrides == [
        "++defines.X=['1','1.0','NULL','1<<2','f(a,b)','pair<a,b>']",
        "++defines.Y=['1','3','5']",
    ]


def test_compare_ranks_more_than_two(tmp_path, capsys):
    for steps in (30, 10, 20):
        launched = kernel([[*[op("FFMA", 1, 1)] * steps, EXIT]])
        diffperf.simulate(trace(launched), design({})).save(tmp_path / f"<{steps}>")
    folders = [str(tmp_path / f"<{steps}>") for steps in (30, 10, 20)]
    assert main(["compare", *folders, f"out={tmp_path / 'out'}"]) == 0
    assert [each["name"][-4:] for each in entries(tmp_path / "out")] == ["<10>", "<20>", "<30>"]
    assert "<10>" not in (tmp_path / "out" / "report.html").read_text()


def test_the_page_has_the_source_as_text_with_its_sass(tmp_path):
    for suffix in (".cu", ".yaml"):
        shutil.copy(TILE.with_suffix(suffix), tmp_path)
    text = (tmp_path / "tile.cu").read_text().replace("// flaw", "// </code><script>alert(1)")
    (tmp_path / "tile.cu").write_text(text + "\n" * 9 + "// a secret of the host's\n")
    traced = diffperf.trace_cuda(tmp_path / "tile.yaml", tmp_path / "t", parameters={"n": 64}).path
    (tmp_path / "tile.cu").unlink()
    diffperf.simulate(traced, design({})).save(tmp_path / "out")
    page = diffperf.load_report(tmp_path / "out").save_html().read_text()
    assert "= staged[x][y];  // &lt;/code&gt;&lt;script&gt;alert(1)" in page
    assert "<script>alert" not in page
    assert "LDS R" in page
    assert "secret" not in page + (traced / "kernel-sources.json").read_text()
    (traced / "kernel-sources.json").write_text("{")
    with pytest.raises(diffperf.InputError, match="works without it"):
        diffperf.load_trace(traced)

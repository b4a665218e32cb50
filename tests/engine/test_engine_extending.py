"""The edit that extending.md shows, made to a copy of the package: one file, and no more."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from tiny_kernels import EXIT, kernel_text, op

ROOT = Path(__file__).parents[2]


def apply_documented_edit(package):
    [patch] = re.findall(
        r"```diff\n(.*?)```", (ROOT / "docs/internals/extending.md").read_text(), re.S
    )
    header, *hunks = re.split(r"^@@.*\n", patch, flags=re.M)
    path = package.parent / header.split()[-1]
    source = path.read_text()
    for lines in (hunk.splitlines(keepends=True) for hunk in hunks):
        old, new = ("".join(x[1:] for x in lines if x[0] != other) for other in "+-")
        assert source.count(old) == 1, old
        source = source.replace(old, new)
    path.write_text(source)


def test_a_field_and_a_stall_take_one_file(tmp_path):
    for name in ("diffperf", "conf"):
        shutil.copytree(ROOT / name, tmp_path / name)
    apply_documented_edit(tmp_path / "diffperf")
    (tmp_path / "k.traceg").write_text(kernel_text([[*[op("BRA")] * 10, EXIT]]))

    def simulate(cycles):
        code = "import sys; from diffperf.cli.main import main; sys.exit(main())"
        words = (
            "simulate",
            "k.traceg",
            "gpu=accelsim_rtx3070",
            "gpu.sm.count=1",
            f"gpu.sm.branch_cycles={cycles}",
            "advice=none",
        )
        environment = os.environ | {"PYTHONPATH": str(tmp_path)}
        subprocess.run(
            [sys.executable, "-c", code, *words], cwd=tmp_path, env=environment, check=True
        )
        return json.loads((tmp_path / "out/simulate/result.json").read_text())

    before, after = simulate(50), simulate(100)
    assert after["cycles"] - before["cycles"] == 10 * 50
    assert after["stack"]["control"] == pytest.approx(10 * 99 / 48)
    assert after["gsi"]["stack"]["control"] == pytest.approx(10 * 99 / 4)
    assert sum(after["stack"].values()) == pytest.approx(after["cycles"])
    [control] = [x for x in after["tree"]["children"][1]["children"] if x["name"] == "control"]
    causes = {x["name"]: x["cycles"] for x in control["children"] if x["cycles"]}
    assert causes == {"branches": control["cycles"]}
    assert "branches" in (tmp_path / "out/simulate/report.html").read_text()

"""The layers, and the digests that rely on them."""

import ast
import os
import shutil
import subprocess
import sys
from importlib.util import resolve_name

import pytest

import diffperf
from diffperf.support import sources
from diffperf.support.resources import PACKAGE, example_trace
from diffperf.support.sources import LAYERS, layer_of

PACKAGES = [package for layer in LAYERS for package in layer]


def imports(node, package):
    """The dotted name of everything that running `node` can import."""
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        module = resolve_name("." * node.level + (node.module or ""), package)
        yield from (f"{module}.{alias.name}" for alias in node.names)
    is_for_types = isinstance(node, ast.If) and ast.unparse(node.test) in (
        "TYPE_CHECKING",
        "typing.TYPE_CHECKING",
    )
    for child in node.orelse if is_for_types else ast.iter_child_nodes(node):
        yield from imports(child, package)


def upward(source, package):
    """What a module of `package`, such as `diffperf.engine.sm`, imports and may not."""
    own = package.split(".")[1]

    def is_allowed(name):
        root, other, *_ = *name.split("."), ""
        if root != "diffperf" or other == "__version__":
            return True
        if other in PACKAGES:
            # The table of opcodes stands on nothing but `support`, although `compile` is earlier.
            return layer_of(other) <= layer_of(own) and (own, other) != ("isa", "compile")
        return own == "cli" and other in ("", *diffperf.__all__)

    return [name for name in imports(ast.parse(source), package) if not is_allowed(name)]


def test_every_module_is_in_a_layer():
    modules = (path.relative_to(PACKAGE).parts[0] for path in PACKAGE.rglob("*.py"))
    assert sorted(set(modules) - {"__init__.py"}) == sorted(PACKAGES)


@pytest.mark.parametrize("package", PACKAGES)
def test_a_package_imports_no_later_layer(package):
    found = {
        (path.relative_to(PACKAGE).as_posix(), name)
        for path in (PACKAGE / package).rglob("*.py")
        for name in upward(
            path.read_text("utf-8"), ".".join(path.parent.relative_to(PACKAGE.parent).parts)
        )
    }
    assert found == set()


@pytest.mark.parametrize(
    ("source", "is_allowed"),
    [
        ("from diffperf.isa import decode", True),
        ("from diffperf import __version__", True),
        ("if TYPE_CHECKING:\n import diffperf.sim", True),
        ("if TYPE_CHECKING:\n pass\nelse:\n import diffperf.sim", False),
        ("def f():\n from diffperf.sim.run import run", False),
        ("from ..sim import run", False),
        ("from diffperf import sim", False),
        ("from diffperf import simulate", False),
        ("import diffperf", False),
    ],
)
def test_every_form_of_import_is_seen(source, is_allowed):
    assert (upward(source, "diffperf.trace") == []) == is_allowed


@pytest.fixture
def digest(tmp_path, monkeypatch):
    """Of `engine` in a small package under `tmp_path`, as a new process would find it."""
    for name in ("support/files.py", "engine/sm/warps.py", "engine/l1/cache.py", "sim/run.py"):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text("x = 1\n")
    monkeypatch.setattr(sources, "PACKAGE", tmp_path)
    monkeypatch.setattr(sources, "_digest", sources._digest.__wrapped__)
    return lambda: sources.source_digest("engine")


@pytest.mark.parametrize(
    ("name", "matters"),
    [
        ("engine/sm/warps.py", True),
        ("engine/sm/new/constants.json", True),
        ("support/files.py", True),
        ("sim/run.py", False),
        ("engine/sm/__pycache__/warps.pyc", False),
    ],
)
def test_the_digest_follows_the_files_that_a_package_can_use(tmp_path, digest, name, matters):
    before = digest()
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("x = 2\n")
    assert (digest() != before) == matters


@pytest.mark.parametrize("place", ["engine/l1/warps.py", "engine/sm/lanes.py"])
def test_the_digest_changes_when_a_file_moves(tmp_path, digest, place):
    before = digest()
    (tmp_path / "engine/sm/warps.py").rename(tmp_path / place)
    assert digest() != before


def test_a_changed_parser_does_not_get_the_old_ones_kernels(tmp_path):
    copy = tmp_path / "diffperf"
    shutil.copytree(PACKAGE, copy, ignore=shutil.ignore_patterns("__pycache__"))
    script = (
        "import sys; from diffperf.trace import load_trace; "
        "ops = load_trace(sys.argv[1]).kernels[0].ops; print(ops.unit[ops.opcode == 'EXIT'][0])"
    )
    command = [sys.executable, "-B", "-c", script, next(example_trace().glob("*.xz"))]
    environment = os.environ | {"DIFFPERF_CACHE": str(tmp_path), "PYTHONPATH": str(tmp_path)}

    def unit_of_exit():
        return int(subprocess.check_output(command, cwd=tmp_path, env=environment))

    assert unit_of_exit() == 0
    with (copy / "isa/table.py").open("a") as table:
        table.write('TABLE["EXIT"] = TABLE["EXIT"]._replace(unit=Unit.BRANCH)\n')
    assert unit_of_exit() == 4

import gzip
import subprocess
import sys

import pytest
from trace_samples import EXIT, contents, load, one_warp, raw, write

from diffperf.support.errors import InputError, ModelWarning
from diffperf.trace import Copy, load_trace
from diffperf.trace.files import reader

SHORT = raw({(0, 0, 0): [[EXIT]]})


def lengths(path):
    return [kernel.warp_instructions for kernel in load_trace(path).kernels]


def test_a_list_gives_copies_and_kernels_in_order(tmp_path):
    write(tmp_path, gzip.compress(one_warp().encode()), "kernel-1.traceg.gz")
    write(tmp_path, SHORT, "kernel-7.trace")
    lines = [
        "\ufeffMemcpyHtoD,0x7f00,512,0",
        "cudaMalloc,0x7f00,512",
        "kernel-7.trace.xz ",
        "",
        "MemcpyHtoD,0x10,4",
        "\t./kernel-1.traceg",
    ]
    calls = []
    path = write(tmp_path, "\r\n".join(lines), "kernelslist.g")
    trace = load_trace(str(path), lambda *call: calls.append(call))
    assert trace.name == tmp_path.name
    assert trace.commands[::2] == (Copy(0x7F00, 512), Copy(0x10, 4))
    assert [kernel.warp_instructions for kernel in trace.commands[1::2]] == [1, 4]
    assert calls == [(1, 2), (2, 2)]


@pytest.mark.parametrize(
    "lists",
    [
        {},
        {"kernelslist": "kernel-1.trace", "kernelslist.g": "kernel-1.traceg"},
        {"kernelslist_ctx_0x1": "kernel-1.trace", "kernelslist_ctx_0x1.g": "kernel-1.traceg"},
        {"kernelslist_ctx_0x1.g": "kernel-1.trace", "kernelslist.g": "kernel-1.traceg"},
    ],
)
def test_a_folder_prefers_the_grouped_form(tmp_path, lists):
    write(tmp_path, one_warp())
    write(tmp_path, SHORT, "kernel-1.trace")
    for name, text in lists.items():
        write(tmp_path, text, name)
    assert lengths(tmp_path) == [4]


A, B = "kernel-1-ctx_0xa.trace", "kernel-1-ctx_0xb.trace"


@pytest.mark.parametrize(
    ("lists", "expected"),
    [
        ({".g": f"{A}g", "_ctx_0xb.g": f"{B}g"}, [4, 1]),
        ({".g": f"{B}g", "_ctx_0xa.g": f"{A}g", "_ctx_0xa": A, "_ctx_0xb": B}, [1, 4]),
        ({".g": f"{A}g", "_ctx_0xa": f"{A}\nkernel-2-ctx_0xa.trace", "_ctx_0xb": B}, [4, 1]),
        ({"_ctx_0xa": A, "_ctx_0xb": f"{B}\n{B}", "_ctx_0xc": ""}, [4, 1, 1]),
        ({".g": "MemcpyHtoD,0x0,4", "_ctx_0xa.g": f"{A}g", "_ctx_0xb.g": f"{B}g"}, [4, 1]),
    ],
)
def test_every_context_runs_once(tmp_path, lists, expected):
    for name, text in {A: one_warp(), f"{A}g": one_warp(), B: SHORT, f"{B}g": SHORT}.items():
        write(tmp_path, text, name)
    for name, text in lists.items():
        write(tmp_path, text, f"kernelslist{name}")
    with pytest.warns(ModelWarning, match="2 CUDA contexts"):
        assert lengths(tmp_path) == expected


def test_a_list_that_is_named_runs_alone_and_says_so(tmp_path):
    for name, kernel in {"kernelslist.g": A, "kernelslist_ctx_0xb.g": B}.items():
        write(tmp_path, SHORT, kernel)
        write(tmp_path, kernel, name)
    with pytest.warns(ModelWarning, match="one of several CUDA contexts"):
        assert lengths(tmp_path / "kernelslist.g") == [1]
    write(tmp_path, "", "kernelslist.g")
    assert lengths(tmp_path) == [1]


def test_files_may_have_any_name(tmp_path):
    write(tmp_path, one_warp())
    assert lengths(write(tmp_path, "kernel-1.traceg\n" * 2, "twice.txt")) == [4, 4]
    assert lengths(write(tmp_path, SHORT, "short.txt")) == [1]


def test_a_listed_tracez_may_have_been_converted(tmp_path):
    write(tmp_path, "kernel-1.tracez", "kernelslist.g")
    write(tmp_path, one_warp())
    assert lengths(tmp_path) == [4]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "no kernel list"),
        ({"kernelslist_old": "", "kernelslist_new": ""}, "several kernel lists"),
        ({"a.traceg": "", "b.traceg": ""}, "several kernel files"),
        ({"kernelslist.g": "MemcpyHtoD,0x0,4"}, "lists no kernel"),
        ({"kernelslist.g": "\nMemcpyHtoD,here"}, "line 2: write a copy"),
        ({"kernelslist.g": "kernel-3.traceg"}, "line 1: kernel-3.traceg is not in"),
        ({"kernelslist.g": "kernel" + "x" * 5000}, "too long"),
    ],
)
def test_unusable_folders(tmp_path, files, message):
    for name, text in files.items():
        write(tmp_path, text, name)
    with pytest.raises(InputError, match=message):
        load_trace(tmp_path)


def test_a_wrong_path_gets_a_hint(tmp_path):
    with pytest.raises(InputError, match="does not exist"):
        load_trace(tmp_path / "traces")
    (tmp_path / "traces").mkdir()
    write(tmp_path / "traces", "", "kernelslist.g")
    with pytest.raises(InputError, match=r"Did you mean .*traces"):
        load_trace(tmp_path)


def test_the_cache_goes_by_content(tmp_path, monkeypatch):
    parsed = load(tmp_path, one_warp())
    assert load(tmp_path, SHORT).warp_instructions == 1
    monkeypatch.delattr(reader, "read_kernel")
    assert contents(load(tmp_path, one_warp(), "renamed.traceg")) == contents(parsed)


@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[:-9], lambda data: data[:-8] + b"\xff" * 8]
)
def test_a_damaged_entry_is_replaced(tmp_path, trace_cache, damage):
    parsed = load(tmp_path, one_warp())
    (entry,) = trace_cache.iterdir()
    sound = entry.read_bytes()
    entry.write_bytes(damage(sound))
    assert contents(load(tmp_path, one_warp())) == contents(parsed)
    assert entry.read_bytes() == sound


def test_an_unwritable_cache_is_harmless(tmp_path, monkeypatch):
    monkeypatch.setenv("DIFFPERF_CACHE", str(write(tmp_path, "", "not_a_folder")))
    assert load(tmp_path, one_warp()).warp_instructions == 4


def test_a_cache_hit_imports_nothing_heavy(tmp_path):
    load(tmp_path, one_warp())
    script = (
        "import sys; from diffperf.trace import load_trace; load_trace(sys.argv[1]); "
        "print({'pyarrow', 'jax', 'hydra'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path]).strip() == b"set()"

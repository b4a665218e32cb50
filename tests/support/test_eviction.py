import os

import pytest

from diffperf import InputError, load_trace
from diffperf.compile.entries import entry_for, read_entry, write_entry
from diffperf.support.resources import example_trace

KIB = 1024


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    """Each folder has room for 100 KiB."""
    monkeypatch.setenv("DIFFPERF_CACHE", str(tmp_path))
    monkeypatch.setenv("DIFFPERF_CACHE_GIB", str(200 / 2**20))
    return tmp_path


def store(key, kib, used_s=None):
    write_entry(entry_for(key), bytes(kib * KIB))
    if used_s:
        os.utime(entry_for(key), (used_s, used_s))


def held(*keys):
    return [key for key in keys if entry_for(key).exists()]


def test_the_entry_that_has_gone_unused_for_longest_is_evicted():
    for used_s, key in enumerate("abc", 1):
        store(key, 30, used_s)
    assert read_entry(entry_for("a")) == bytes(30 * KIB)
    store("d", 30)
    assert held(*"abcd") == ["a", "c", "d"]


def test_an_entry_larger_than_the_cache_evicts_no_other():
    store("small", 30, 1)
    store("large", 101)
    assert held("small", "large") == ["small"]


def test_many_small_entries_stay_near_the_limit(cache):
    for key in range(300):
        store(key, 1)
    assert 90 * KIB < sum(x.stat().st_size for x in (cache / "compiled").iterdir()) < 107 * KIB


def test_traces_evict_neither_compiled_code_nor_a_file_of_the_users(cache, monkeypatch):
    store("code", 1)
    (own := cache / "traces" / "kernel-1.traceg").parent.mkdir()
    own.write_text("mine")
    monkeypatch.setenv("DIFFPERF_CACHE_GIB", "0")
    assert len(load_trace(example_trace()).kernels) == 3
    assert list(own.parent.iterdir()) == [own] and held("code")


@pytest.mark.parametrize("limit", ["8GB", "-1", "nan"])
def test_a_limit_that_is_no_size_is_refused(monkeypatch, limit):
    monkeypatch.setenv("DIFFPERF_CACHE_GIB", limit)
    with pytest.raises(InputError, match=f"DIFFPERF_CACHE_GIB is {limit}"):
        load_trace(example_trace())

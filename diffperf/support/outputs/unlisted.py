"""Files that diffperf wrote and no ledger lists, told by their contents.

Release 454dfa6 kept no ledger, and a copy of a folder may lack it.
"""

import csv
import json
import lzma
import re
import zlib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any

from diffperf.support.outputs.ledger import Kind

MULTIRUN_FILE, OVERRIDES_FILE = "multirun.yaml", "overrides.txt"
# As it is now, and as it was for a sweep and for a fit.
CHECKPOINT_STARTS = (
    b'[{"traces":"',
    b'{"format": 1, "traces": "',
    b'{"format_version": 1, "digest": "',
)

# Older results of these verbs have no `verb`, and are told by a key that only they have.
_TELLING_KEYS = {"warp_instructions": "simulate", "fastest": "sweep", "winner": "search"}
_VERBS = "simulate|sweep|search|calibrate|compare|counters|timeline|memory"
_HEAD_BYTES = 1 << 16
_FIGURE_BYTES = 1 << 22
_CHECKPOINT = rb'(%b)[0-9a-f]{64}"' % b"|".join(map(re.escape, CHECKPOINT_STARTS))
_ROWS = rb"trace,design,cycles,time_us,base,mem_struct,"
_PAGE = rb"(?s)\s*<!doctype html>.*? \xc2\xb7 diffperf (%b)</title>" % _VERBS.encode()
_MEASUREMENTS = rb"trace,cycles,time_us,scale,sm.count,clock.core_mhz,spread_pct,l2,outputs,card,"
_Found = Iterator[tuple[str, Kind, bool]]  # a name, and whether it is a folder's


def verb_of(result: Mapping[str, Any]) -> Any:
    """The verb that wrote a `result.json`, if its fields show one."""
    return result.get("verb") or next((v for k, v in _TELLING_KEYS.items() if k in result), None)


def figure_mark(path: Path) -> str:
    """It names the file, so that a figure which was renamed to keep it is kept."""
    return f"diffperf figure {path.name}"


def recognised(folder: Path, has_ledger: bool) -> _Found:
    yield from _jobs(folder)
    yield from ((name, Kind.RESULT, False) for name in _signed(folder))
    if not has_ledger:
        yield from ((name, Kind.RESULT, False) for name in _result(folder))
        yield from ((name, Kind.TRACE, False) for name in _trace(folder))
        yield from _measurements(folder)


def _head(path: Path, size_bytes: int = _HEAD_BYTES) -> bytes:
    """Empty for anything but a file that can be read."""
    with suppress(OSError):
        if path.is_file() and not path.is_symlink():
            with path.open("rb") as file:
                return file.read(size_bytes)
    return b""


def _opening(folder: Path, patterns: Mapping[str, bytes]) -> list[str]:
    return [name for name, form in patterns.items() if re.match(form, _head(folder / name))]


def _signed(folder: Path) -> Iterator[str]:
    checkpoints = dict.fromkeys(("checkpoint.json", "checkpoint.bin"), _CHECKPOINT)
    yield from _opening(folder, {"report.html": _PAGE} | checkpoints)
    for pattern in ("*.svg", "*.pdf", "figures/*.svg", "figures/*.pdf"):
        for path in folder.glob(pattern):
            if figure_mark(path).encode(errors="replace") in _head(path, _FIGURE_BYTES):
                yield path.relative_to(folder).as_posix()


def _result(folder: Path) -> Iterator[str]:
    """A table or a GPU counts only beside its run's other files: alone, it is a user's copy."""
    result: dict[str, Any] = {}
    if _opening(folder, {"result.json": rb'\{\s*"format_version": ?1,'}):
        with suppress(ValueError, RecursionError):
            result = json.loads((folder / "result.json").read_bytes())
    if has_result := re.fullmatch(_VERBS, verb := str(verb_of(result))):
        yield "result.json"
    yield from (
        part := _opening(folder, {"part.json": rb'\{"format_version":1,"part":\d+,"parts"'})
    )
    if has_result or part or _opening(folder, {"checkpoint.bin": _CHECKPOINT}):
        front = rb"design,area_mm2,time_us,simulated_time_us"
        yield from _opening(folder, {"sweep.csv": _ROWS, "part.csv": _ROWS, "pareto.csv": front})
    if verb in ("search", "calibrate") and _is_gpu_of(result, _head(folder / "gpu.yaml")):
        yield "gpu.yaml"
    if verb == "search":
        yield from _opening(folder, {"gpgpusim.config": rb"# Written by diffperf\."})
    if has_result:
        with suppress(zlib.error):
            text = zlib.decompressobj(31).decompress(_head(folder / "perfetto.json.gz"), 64)
            yield from ["perfetto.json.gz"] * text.startswith(b'{"traceEvents":[')


def _is_gpu_of(result: Mapping[str, Any], text: bytes) -> bool:
    """People edit this file, so every value is compared."""
    import yaml

    with suppress(yaml.YAMLError, ValueError, LookupError, TypeError, RecursionError):
        values = result.get("gpu") or result["start"]["gpu"] | result["winner"]["changes"]
        tree = yaml.safe_load(text)
        return all(reduce(getitem, key.split("."), tree) == values[key] for key in values)
    return False


def _trace(folder: Path) -> Iterator[str]:
    listing = _head(folder / "kernelslist.g", 1 << 24).decode(errors="replace")
    kernels = re.sub(r"\A(MemcpyHtoD,0x[0-9a-f]{16},\d+\n)*", "", listing).splitlines()
    if not kernels or kernels != [f"kernel-{n}.traceg.xz" for n in range(1, len(kernels) + 1)]:
        return
    headers = {path.name: _emulated_header(path) for path in folder.glob("kernel-*.traceg.xz")}
    if not all(map(headers.get, kernels)):
        return
    yield "kernelslist.g"
    yield from _opening(folder, {"kernel-sources.json": rb'\{"format_version": 1, "kernels": \{'})
    for name, header in headers.items():
        if (number := re.search(r"-kernel id = (\d+)", header)) and name.startswith(
            f"kernel-{number[1]}."
        ):
            yield name
    arrays = re.findall(r" (\w+),0x[0-9a-f]+,\d+", headers[kernels[0]])
    yield from _opening(folder, {f"buffers/{name}.npy": rb"\x93NUMPY" for name in arrays})


def _emulated_header(path: Path) -> str:
    with suppress(lzma.LZMAError):
        text = lzma.LZMADecompressor().decompress(_head(path), _HEAD_BYTES)
        if b"\n-nvbit version = emulated\n" in (header := text.partition(b"\n#")[0]):
            return header.decode(errors="replace")
    return ""


def _measurements(folder: Path) -> _Found:
    if re.match(_MEASUREMENTS, table := _head(folder / "measurements.csv", 1 << 24)):
        yield "measurements.csv", Kind.MEASUREMENTS, False
        for row in csv.reader(table.decode(errors="replace").splitlines()):
            if row and re.fullmatch(r"traces/(?!\.\.?$)[^/\\]+", row[0]):
                yield row[0], Kind.MEASUREMENTS, True


def _jobs(folder: Path) -> _Found:
    """Hydra's own record of a `--multirun` shows the verb."""
    if kind := _multirun_kind(folder):
        yield MULTIRUN_FILE, kind, False
        for path in folder.glob(f"[0-9]*/{OVERRIDES_FILE}"):
            if path.parent.name.isdecimal():
                yield path.parent.name, kind, True
    is_job = folder.name.isdecimal() and (folder / OVERRIDES_FILE).is_file()
    if is_job and (kind := _multirun_kind(folder.parent)):
        yield OVERRIDES_FILE, kind, False


def _multirun_kind(folder: Path) -> Kind | None:
    verbs = f"{_VERBS}|merge|trace|measure".encode()
    form = rb"(?s)hydra:\n.*\n    config_name: (%b)\n.*\nfigures: " % verbs
    if not (found := re.match(form, _head(folder / MULTIRUN_FILE, 1 << 20))):
        return None
    return {b"trace": Kind.TRACE, b"measure": Kind.MEASUREMENTS}.get(found[1], Kind.RESULT)

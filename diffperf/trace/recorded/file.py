"""A launch's file: a ZIP archive of `index.json` and of arrays, each packed with zstd."""

import json
import zipfile
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from diffperf.support.errors import InputError
from diffperf.trace.header import Header
from diffperf.trace.kernel import Residency
from diffperf.trace.recorded.launch import Excerpt, Launch
from diffperf.trace.recorded.recording import EVENT, PATTERN, RUN, Listing, Recording, Spelled

FORMAT_VERSION = 1

_INDEX = "index.json"
_MOST_ARRAY_BYTES = 1 << 33
_RECORDING = {"runs": RUN, "events": EVENT, "patterns": PATTERN["deltas"]}
_COUNTS = ("instructions", "used_blocks", "used_lines", "missed_lines")
_OPTIONAL = ("paced", "accesses", "most_requests", "wave_blocks", "l1_lines")
_RESIDENCY = {"lines": "u8", "ranks": "i4", "sectors": "u1"}


def write_launch(path: Path, launch: Launch) -> None:
    with zipfile.ZipFile(path, "w") as archive:

        def put(array: np.ndarray) -> tuple[str, int]:
            name, data = str(len(archive.namelist())), array.tobytes()
            archive.writestr(zipfile.ZipInfo(name), pa.compress(data, "zstd", asbytes=True))
            return name, len(data)

        excerpts = [
            {
                "recordings": [
                    {x: put(getattr(one, x)) for x in _RECORDING} for one in each.recordings
                ],
                "l2": vars(each.l2) | {x: put(getattr(each.l2, x)) for x in _RESIDENCY},
                "block_instructions": put(each.block_instructions),
                **{name: getattr(each, name) for name in _COUNTS + _OPTIONAL},
                "executions": None if each.executions is None else put(each.executions),
                "is_cut": bool(each.is_cut),
            }
            for each in launch.excerpts
        ]
        index = {
            "format_version": FORMAT_VERSION,
            "header": asdict(launch.main.header),
            "listing": launch.main.recordings[0].listing.rows,
            "sample_error": launch.sample_error,
            "link_bytes": launch.link_bytes,
            "excerpts": excerpts,
        }
        archive.writestr(zipfile.ZipInfo(_INDEX), json.dumps(index), zipfile.ZIP_DEFLATED)


def read_launch(path: Path) -> Launch:
    try:
        with zipfile.ZipFile(path) as archive:
            index = json.loads(archive.read(_INDEX))
            if (version := index["format_version"]) == FORMAT_VERSION:
                return _launch(archive, index)
    except (zipfile.BadZipFile, OSError, ValueError, LookupError, TypeError) as error:
        raise InputError(
            f"{path} is damaged ({error}). Copy it again, or run the program again."
        ) from None
    raise InputError(
        f"{path} has format_version {version}, but this release reads {FORMAT_VERSION}."
        " Upgrade diffperf."
    )


def _launch(archive: zipfile.ZipFile, index: dict[str, Any]) -> Launch:
    def get(entry: tuple[str, int], dtype: Any) -> np.ndarray:
        name, size_bytes = entry
        if size_bytes > _MOST_ARRAY_BYTES:
            raise ValueError("an array is too large")
        return np.frombuffer(pa.decompress(archive.read(name), size_bytes, "zstd"), dtype)

    def arrays(entries: dict[str, Any], dtypes: dict[str, Any]) -> dict[str, Any]:
        return entries | {name: get(entries[name], dtype) for name, dtype in dtypes.items()}

    fields = index["header"]
    header = Header(
        **fields | {name: tuple(x) for name, x in fields.items() if isinstance(x, list)}
    )
    listing = Listing(tuple(Spelled(*row) for row in index["listing"]))

    def executions(entry: tuple[str, int] | None) -> np.ndarray | None:
        return None if entry is None else get(entry, "i8").reshape(len(listing.rows))

    excerpts = [
        Excerpt(
            header,
            tuple(
                _checked(Recording(listing, **arrays(x, _RECORDING))) for x in each["recordings"]
            ),
            Residency(**arrays(each["l2"], _RESIDENCY)),
            get(each["block_instructions"], "i8"),
            executions=executions(each.get("executions")),
            is_cut=bool(each.get("is_cut")),
            **{name: int(each[name]) for name in _COUNTS},
            **{name: int(each.get(name, 0)) for name in _OPTIONAL},
        )
        for each in index["excerpts"]
    ]
    return Launch(tuple(excerpts), index["sample_error"], int(index.get("link_bytes", 0)))


def _checked(recording: Recording) -> Recording:
    _, runs, events, patterns = recording
    if (
        runs["row"].min() < 0
        or runs["count"].min() < 1
        or recording.event_counts().sum() != len(events)
    ):
        raise ValueError("its runs and its events disagree")
    if events["pattern"].max(initial=0) >= len(patterns):
        raise ValueError("an access has no pattern")
    return recording

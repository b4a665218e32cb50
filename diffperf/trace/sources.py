"""The source and the SASS of a trace's kernels, in a file beside their own."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from diffperf.support.errors import InputError
from diffperf.support.files import write_text

SOURCES_FILE = "kernel-sources.json"
FORMAT_VERSION = 1


@dataclass(frozen=True, eq=False)
class Source:
    file: str  # its name alone
    lines: dict[int, str]  # those of the kernel's code and a few around them, by number
    sass: dict[int, str]  # by PC


def write_sources(folder: Path, by_file: Mapping[str, Source]) -> None:
    """`by_file` has the names of kernel files."""
    distinct = {each: number for number, each in enumerate(dict.fromkeys(by_file.values()))}
    fields = {
        "format_version": FORMAT_VERSION,
        "kernels": {name: distinct[each] for name, each in by_file.items()},
        "sources": list(map(vars, distinct)),
    }
    write_text(folder / SOURCES_FILE, json.dumps(fields) + "\n")


def read_sources(folder: Path) -> dict[str, Source]:
    """Empty for a trace that has none."""
    if not (path := folder / SOURCES_FILE).is_file():
        return {}
    try:
        fields = json.loads(path.read_bytes())
        if (version := fields["format_version"]) == FORMAT_VERSION:
            sources = [
                Source(str(each["file"]), _numbered(each["lines"]), _numbered(each["sass"]))
                for each in fields["sources"]
            ]
            return {name: sources[number] for name, number in fields["kernels"].items()}
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(f"{path} is damaged ({error}). The trace works without it.") from None
    raise InputError(
        f"{path} has format_version {version}, but this release reads {FORMAT_VERSION}."
        " Upgrade diffperf."
    )


def _numbered(texts: Mapping[str, object]) -> dict[int, str]:
    return {int(number): str(text) for number, text in texts.items()}

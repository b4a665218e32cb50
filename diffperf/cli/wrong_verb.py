"""Tell a user who gave a verb another verb's file which one reads it.

Files are looked at only once a run has been refused, so a wrong guess refuses nothing.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from diffperf.cli.verb import Verb
from diffperf.support.errors import InputError

_HEAD_BYTES = 1 << 16
_MOST_FILES = 64  # of a folder


@dataclass(frozen=True)
class _Kind:
    what: str
    use: str
    takers: str  # the verbs whose paths, and the options whose values, may be of this kind
    opening: bytes  # a pattern for the unpacked start of a file
    in_folder: str = ""  # a pattern for the names by which a folder is of this kind
    named: str = ""  # a pattern for the names that tell a file's kind alone


_CELL = rb'(^|[,;|\t]) *"?%b"? *([,;|\t]|\r?$)'
_FIELD = rb"(clock|launch|sm|units|shared|l1|l2|dram|network)"
# The first that fits a file counts.
_KINDS = (
    _Kind(
        "a result of simulate or counters",
        "`diffperf compare` sets it beside another",
        "compare",
        rb'\A\{\s*"format_version": \d+,\s*"(verb": "(simulate|counters)"|name")',
        r"result\.json",
    ),
    _Kind(
        "a part of a sweep",
        "`diffperf merge` joins the parts' folders",
        "merge",
        rb'\A\{"format_version":\d+,"part":',
        r"part\.json",
    ),
    _Kind(
        "a result of diffperf",
        "Its page is report.html, which `diffperf.load_report` also makes",
        "compare",
        rb'\A\{\s*"format_version": \d+,\s*"(verb|model|winner)"',
    ),
    _Kind(
        "a profile of a program's timeline",
        "`diffperf timeline` reads it",
        "timeline",
        rb"\A(SQLite format 3|NVIDIA Tegra Profiler Report)"
        rb'|(?s:\A\s*[{[].*"(traceEvents|schemaVersion|ph)"\s*:)',
        r".*\.(json|json\.gz|sqlite|nsys-rep)",
        r".*\.(nsys-rep|qdrep|xplane\.pb)",
    ),
    _Kind(
        "output of Nsight Compute",
        "`diffperf counters` reads it, and `diffperf calibrate` fits a GPU to it",
        "counters calibrate",
        rb'\ANVR\0|^==PROF==|, Context \d+, Stream|^"?ID"?[,;\t].*Kernel Name',
        named=r".*\.ncu-rep",
    ),
    _Kind(
        "the trace of a program",
        "`diffperf simulate` times it",
        "simulate sweep search memory trace traces=",
        rb"\A(?!)",
        r".*\.recorded",
        r".*\.recorded",
    ),
    _Kind(
        "a trace",
        "`diffperf simulate` times it",
        "simulate sweep search memory traces=",
        rb"^-(kernel name|grid dim) *=|^kernel[^\s,;]*\.trace[\w.]*\r?$|\AMemcpyHtoD,",
        r"kernelslist.*|.*\.trace[gz]?(\.\w+)?",
        r"kernelslist.*|.*\.trace[gz](\.\w+)?|kernel-.*\.trace(\.\w+)?",
    ),
    _Kind(
        "a launch description",
        "`diffperf trace` makes a trace of it, and `diffperf measure` times it on a GPU",
        "variants trace measure",
        rb'^ *"?(launches|source)"? *:',
        r".*\.ya?ml",
    ),
    _Kind(
        "a description of a GPU",
        "Give it as `diffperf simulate gpu_file=PATH`",
        "gpu_file= designs=",
        rb"^-gpgpu_\w+ |^(base|%b(\.\w+)*):" % _FIELD,
        r".*\.(ya?ml|config)",
    ),
    _Kind(
        "a table of measurements",
        "`diffperf calibrate` fits a GPU to it",
        "calibrate",
        rb"(?i)^(?=.*%b).*(cycles|time|duration|elapsed)" % (_CELL % b"trace"),
        r"measurements\.csv",
    ),
    _Kind(
        "a table of designs",
        "Give it as `diffperf sweep designs=PATH`",
        "designs=",
        rb"(?i)^(?!.*\b(cycles|time|duration|elapsed)).*?"
        + _CELL % (rb"(gpu\.)?%b(\.\w+)+" % _FIELD),
    ),
    _Kind(
        "CUDA code",
        "`diffperf trace` takes a launch description that names it as `source`, and"
        " `diffperf run` a whole program",
        "run variants remedy trace measure",
        rb"\b__global__\s",
        named=r".*\.(cu|cubin)",
    ),
)


@contextmanager
def naming_right_verb(
    verb: Verb, paths: Sequence[Path], settings: Mapping[str, Any]
) -> Iterator[None]:
    """Run a verb inside this."""
    try:
        yield
    except InputError:
        keys = [key for key in ("gpu_file", "designs", "traces") if settings.get(key)]
        given = [(verb.name, path) for path in paths]
        for taker, path in given + [(f"{key}=", Path(str(settings[key]))) for key in keys]:
            kinds = _kinds_of(path)
            if kinds and not any(taker in kind.takers.split() for kind in kinds):
                state = "holds" if path.is_dir() else "is"
                raise InputError(
                    f"{path} {state} {kinds[0].what}, which {taker} does not take. {kinds[0].use}."
                ) from None
        raise


def _kinds_of(path: Path) -> list[_Kind]:
    """A folder may hold several, such as a trace and its result."""
    with suppress(OSError):
        if not path.is_dir():
            return [kind] if (kind := _kind_of(path)) else []
        files = sorted(path.iterdir()) + sorted(path.glob("*/part.json"))

        def holds(kind: _Kind) -> bool:
            named = (each for each in files if re.fullmatch(kind.in_folder, each.name))
            return kind in map(_kind_of, islice(named, _MOST_FILES))

        return list(filter(holds, _KINDS))
    return []


def _kind_of(file: Path) -> _Kind | None:
    from xopen import xopen

    if not file.is_file():
        return None
    head = b""
    # Given a descriptor, xopen goes by the content. Each codec has errors of its own.
    with (
        suppress(Exception),
        file.open("rb") as named,
        open(named.fileno(), "rb", closefd=False) as stored,
        xopen(stored, "rb", threads=0) as unpacked,
    ):
        head = unpacked.read(_HEAD_BYTES).removeprefix(b"\xef\xbb\xbf")
    by_name = (kind for kind in _KINDS if re.fullmatch(kind.named, file.name))
    by_content = (kind for kind in _KINDS if re.search(kind.opening, head, re.MULTILINE))
    return next(by_name, None) or next(by_content, None)

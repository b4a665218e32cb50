"""Where in its sources a program makes each call, if it has debugging information."""

import re
import shutil
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path

from diffperf.support.processes import output_of

_BATCH = 2000  # of addresses on one command line
_PLACE = re.compile(r"(.+):(\d+)")
_NOT_THE_USERS = re.compile(r"\?\?|^/usr/|\.stub\.c$|/include/(cuda_|crt/|cccl/)")
_ALLOCATED = re.compile(r"cuda(?:Malloc|HostAlloc)\w*\s*\([^,&]*&[\s(]*(?:\w+(?:\.|->))*(\w+)")


@cache
def _source_text(path: str) -> str:
    with suppress(OSError):
        if Path(path).is_file():
            return Path(path).read_text("utf-8", "replace")
    return ""


class Sites:
    """`base` is the address at which the executable was loaded."""

    def __init__(self, executable: Path, sources: Iterable[Path], base: int) -> None:
        self._executable, self.base = executable, base
        self._sources = {path.name: path for path in sources}
        self._variables: dict[int, str] = {}
        self._seen: Counter[tuple[str, int]] = Counter()

    def places(self, callers: Iterable[int]) -> dict[int, str]:
        return {
            at: f"{Path(file).name}:{line}" for at, (file, line) in self._lines(callers).items()
        }

    def source_named(self, name: str) -> str:
        """The text of one that the user gave, or of a file beside one."""
        beside = (path.with_name(name) for path in self._sources.values() if name)
        path = self._sources.get(name) or next((each for each in beside if each.is_file()), "")
        return _source_text(str(path))

    def variable(self, caller: int) -> str:
        """The one that an allocation sets. Several on a line are taken to run in their order."""
        if caller not in self._variables:
            file, line = place = self._lines([caller]).get(caller, ("", 1))
            names = _ALLOCATED.findall("".join(_source_text(file).split("\n")[line - 1 : line]))
            self._variables[caller] = names[self._seen[place] % len(names)] if names else "buffer"
            self._seen[place] += 1
        return self._variables[caller]

    def _lines(self, callers: Iterable[int]) -> dict[int, tuple[str, int]]:
        """Of the innermost inlined function that is the user's."""
        lines: dict[int, tuple[str, int]] = {}
        # A call returns to the instruction after it, which may be on the next line.
        offsets = [f"{each - 1 - self.base:#x}" for each in callers if each > self.base]
        if not (tool := shutil.which("addr2line")):  # it comes with the linker
            return lines
        for first in range(0, len(offsets), _BATCH):
            command = [tool, "-ai", "-e", str(self._executable), *offsets[first : first + _BATCH]]
            caller = 0
            for row in output_of(command)[1].splitlines():
                if re.fullmatch("0x[0-9a-f]+", row):
                    caller = int(row, 16) + 1 + self.base
                elif (found := _PLACE.match(row)) and not _NOT_THE_USERS.search(found[1]):
                    lines.setdefault(caller, (found[1], int(found[2])))
        return lines

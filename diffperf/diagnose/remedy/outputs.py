"""Whether a fixed program prints what it did before, apart from what varies by itself."""

import difflib
import re
from collections.abc import Sequence
from typing import NamedTuple

_TOKEN = re.compile(rb"[-+]?\.?\d[\d.,]*(?:[eE][-+]?\d+)?|\w+|\S")
_MOST_ALIGNED_LINES = 20_000
_SHOWN = 120  # characters of a line


class Printed(NamedTuple):
    status: int
    output: bytes
    errors: bytes


def difference(plain: Sequence[Printed], other: Printed) -> str | None:
    """The first, in words. What differs among the `plain` runs does not count."""
    if other.status not in [each.status for each in plain]:
        return f"its status is {other.status}, and was {plain[0].status}"
    for field, name in (("output", "output"), ("errors", "standard error")):
        texts = [getattr(each, field) for each in plain]
        if getattr(other, field) not in texts:
            lines = [each.splitlines() for each in texts]
            if found := _in_lines(lines, getattr(other, field).splitlines()):
                return f"its {name} {found}"
    return None


def _in_lines(plain: list[list[bytes]], other: list[bytes]) -> str | None:
    if len(set(map(len, plain))) > 1:
        # Only the lines that all have are known to be results. They must come in order.
        left = iter(other)
        missing = next((line for line in _common(plain) if line not in left), None)
        return None if missing is None else f"lacks the line {_shown(missing)}"
    for number, (line, *before) in enumerate(zip(other, *plain, strict=False), 1):
        if line not in before and not _agrees(line, before):
            return f"has {_shown(line)} in line {number}, which was {_shown(before[0])}"
    if len(other) != len(plain[0]):
        return f"has {len(other):,} lines, and had {len(plain[0]):,}"
    return None


def _agrees(line: bytes, before: list[bytes]) -> bool:
    tokens, earlier = _TOKEN.findall(line), [_TOKEN.findall(each) for each in before]
    if len(set(map(len, earlier))) > 1:
        left = iter(tokens)
        return all(token in left for token in _common(earlier))
    columns = zip(tokens, *earlier, strict=False)
    return len(tokens) == len(earlier[0]) and all(
        len(set(known)) > 1 or token in known for token, *known in columns
    )


def _common(sequences: list[list[bytes]]) -> list[bytes]:
    common = sequences[0]
    for each in sequences[1:]:
        if len(common) > _MOST_ALIGNED_LINES:  # aligning takes quadratic time
            left = iter(each)
            known = set(each)
            common = [item for item in common if item in known and item in left]
        else:
            blocks = difflib.SequenceMatcher(None, common, each, False).get_matching_blocks()
            common = [item for block in blocks for item in common[block.a : block.a + block.size]]
    return common


def varying_lines(plain: Sequence[Printed]) -> tuple[int, int]:
    """Of the first run's output: how many another run lacks, and how many it has."""
    lines, others = plain[0].output.splitlines(), [set(x.output.splitlines()) for x in plain[1:]]
    return sum(not all(line in each for each in others) for line in lines), len(lines)


def _shown(line: bytes) -> str:
    return repr(line.decode(errors="replace")[:_SHOWN])

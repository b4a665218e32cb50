"""Whether a fixed program prints what it did before, apart from what varies by itself."""

import difflib
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

_NUMBER = re.compile(rb"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?")
_TOKEN = re.compile(_NUMBER.pattern + rb"|[A-Za-z_]+|\S")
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
            *lines, own = (each.splitlines(True) for each in (*texts, getattr(other, field)))
            if found := _in_lines(lines, own):
                return f"its {name} {found}"
    return None


def _in_lines(plain: list[list[bytes]], other: list[bytes]) -> str | None:
    if len(set(map(len, plain))) > 1:
        return _in_uneven_lines(plain, other)
    for number, (line, *before) in enumerate(zip(other, *plain, strict=False), 1):
        if line not in before and not _agrees(line, before):
            return f"has {_shown(line)} in line {number}, which was {_shown(before[0])}"
    if len(other) != len(plain[0]):
        return f"has {len(other):,} lines, and had {len(plain[0]):,}"
    return None


def _in_uneven_lines(plain: list[list[bytes]], other: list[bytes]) -> str | None:
    """Lines are matched by their form, which is their text without its numbers."""
    *before, after = (_by_form(each) for each in (*plain, other))
    for form, lines in after.items():
        if not any(form in each for each in before):
            return f"has the new line {_shown(lines[0])}"
    for form, first in before[0].items():
        known, lines = [each.get(form, []) for each in before], after.get(form, [])
        if all(len(each) == len(first) for each in known):  # or how many there are varies too
            if len(lines) != len(first):
                return f"has {len(lines):,} lines like {_shown(first[0])}, and had {len(first):,}"
            for line, *earlier in zip(lines, *known, strict=True):
                if line not in earlier and not _agrees(line, earlier):
                    return f"has {_shown(line)}, which was {_shown(earlier[0])}"
    return None


def _by_form(lines: list[bytes]) -> dict[bytes, list[bytes]]:
    forms = defaultdict(list)
    for line in lines:
        forms[b" ".join(_NUMBER.sub(b"0", line).split())].append(line)
    return forms


def _agrees(line: bytes, before: list[bytes]) -> bool:
    if len(set(before)) == 1:
        return False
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
        blocks = difflib.SequenceMatcher(None, common, each).get_matching_blocks()
        common = [item for block in blocks for item in common[block.a : block.a + block.size]]
    return common


def varying_lines(plain: Sequence[Printed]) -> tuple[int, int]:
    """Of the first run's output: how many another run lacks, and how many it has."""
    lines, others = plain[0].output.splitlines(), [set(x.output.splitlines()) for x in plain[1:]]
    return sum(not all(line in each for each in others) for line in lines), len(lines)


def _shown(line: bytes) -> str:
    return repr(line.decode(errors="replace").rstrip("\n")[:_SHOWN])

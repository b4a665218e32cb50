"""Reductions along a table's rows, such as the search of a cache's set.

Each lane's row is worked on as the vector that it is in memory, and the lanes come together as the
results are reduced. That takes a third of the instructions of first transposing the rows.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from diffperf.compile.native.builder import Builder, literal, vector
from diffperf.compile.native.graph import INT, WIDTH, Graph, Node
from diffperf.compile.native.memory import SEGMENT, Memory

_LENGTHS = WIDTH, 2 * WIDTH, 4 * WIDTH
_MOST_TERMS = 32


class Term(NamedTuple):
    """An operation on whole rows, or the `row` itself, a `list` of constants or an `argument`."""

    op: str
    kind: str
    parts: tuple  # earlier terms by number; the constants; or the argument's number


class Fold(NamedTuple):
    columns: int  # that the index counts, as for a `column`
    length: int
    combine: str
    terms: tuple[Term, ...]  # the last is reduced


class _UnlikeError(Exception):
    pass


def folded(graph: Graph, combine: str, nodes: Sequence[Node]) -> Node | None:
    """The reduction of `nodes`, if they all do the same to the columns of one row."""
    if len(nodes) not in _LENGTHS or nodes[0].kind != INT:
        return None
    terms, numbers, rows, arguments = list[Term](), dict[tuple, int](), list[Node](), list[Node]()

    def number_of(alike: tuple[Node, ...]) -> int:
        if alike not in numbers:
            terms.append(term_of(alike))
            numbers[alike] = len(terms) - 1
        return numbers[alike]

    def term_of(alike: tuple[Node, ...]) -> Term:
        first = alike[0]
        if len(terms) > _MOST_TERMS or any(each.op != first.op for each in alike):
            raise _UnlikeError
        if first.op == "const":
            return Term("list", first.kind, tuple(each.detail for each in alike))
        if all(each is first for each in alike):
            arguments.append(first)
            return Term("argument", first.kind, (len(arguments) - 1,))
        if first.op == "column" and not rows and _is_row(alike):
            rows.append(first)
            return Term("row", first.kind, ())
        if first.buffer or first.detail or first.op in ("lane", "tile"):
            raise _UnlikeError
        operands = zip(*(each.args for each in alike), strict=True)
        return Term(first.op, first.kind, tuple(map(number_of, operands)))

    try:
        number_of(tuple(nodes))
    except _UnlikeError:
        return None
    if not rows:
        return None
    [row], fold = rows, Fold(WIDTH, len(nodes), combine, tuple(terms))
    return graph.pure("fold", INT, *row.args, *arguments, buffer=row.buffer, detail=fold)


def _is_row(reads: tuple[Node, ...]) -> bool:
    """Whether they are neighbours in a table that has not changed since."""
    table, [start] = reads[0].buffer, reads[0].args
    assert table
    return all(
        (read.buffer, read.detail) == (table, (WIDTH, place % WIDTH, table.version))
        and _pieces_after(start, *read.args) == place // WIDTH
        for place, read in enumerate(reads)
    )


def _pieces_after(first: Node, second: Node) -> int | None:
    if first.op == second.op == "add" and first.args[0] is second.args[0]:
        before, after = first.args[1], second.args[1]
        if before.op == after.op == "const":
            return after.detail - before.detail
    return 0 if first is second else None


def fold_text(code: Builder, memory: Memory, node: Node, args: list[str], width: int) -> str:
    fold: Fold = node.detail
    assert node.buffer
    start = memory.starts(node.buffer, fold.columns, args[0], width)
    scalars = [
        memory.scalars(x.kind, name, width) for x, name in zip(node.args[1:], args[1:], strict=True)
    ]

    def value_of(term: Term, lane: int, earlier: list[str]) -> str:
        if term.op == "row":
            return code.emit(f"load {vector(term.kind, fold.length)}, ptr {start(lane)}, align 1")
        if term.op == "list":
            return f"<{', '.join(f'{term.kind} {literal(term.kind, x)}' for x in term.parts)}>"
        if term.op == "argument":
            return code.splat(term.kind, scalars[term.parts[0]](lane), fold.length)
        kinds, operands = [fold.terms[x].kind for x in term.parts], [earlier[x] for x in term.parts]
        return code.arithmetic(term.op, term.kind, kinds, operands, fold.length)

    def row_of(lane: int) -> str:
        values: list[str] = []
        for term in fold.terms:
            values.append(value_of(term, lane, values))
        return values[-1]

    return _reduced(code, fold, row_of, width)


def _reduced(code: Builder, fold: Fold, row_of: Callable[[int], str], width: int) -> str:
    """Two vectors at a time become one, in which each lane has half as many places."""

    def halved(parts: tuple[str, str], length: int, picks: list[int], apart: int) -> str:
        sides = [code.shuffle(INT, length, *parts, [x + by for x in picks]) for by in (0, apart)]
        return code.arithmetic(fold.combine, INT, [INT, INT], sides, len(picks))

    def of(lanes: list[int]) -> str:
        if len(lanes) == 1:
            row, length = row_of(lanes[0]), fold.length
            while length > width:
                row = halved((row, "poison"), length, list(range(length // 2)), length // 2)
                length //= 2
            return row
        places = width // len(lanes)
        picks = [x for x in range(2 * width) if x // places % 2 == 0]
        if places < SEGMENT:  # shuffles that stay within one are quickest
            picks.sort(key=lambda x: x % width // SEGMENT)
        sources = list(zip(lanes, picks[::places], strict=True))
        first, second = ([x for x, at in sources if at // width == side] for side in (0, 1))
        return halved((of(first), of(second)), width, picks, places)

    return of(list(range(width)))

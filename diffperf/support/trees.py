"""`jax.tree` for the host's side, which does without JAX for as long as that is not imported.

Until then, a tree can only be made of tuples, lists, dicts and None.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import count
from operator import itemgetter
from typing import Any

from diffperf.support.deferred import is_imported, jax

_SEQUENCES = tuple, list
_Filler = Callable[[list[Any]], Any]


def leaves(tree: Any) -> list[Any]:
    if is_imported():
        return jax.tree.leaves(tree)
    found: list[Any] = []
    _collect([tree], found)
    return found


def mapped(function: Callable[..., Any], tree: Any, *others: Any) -> Any:
    if is_imported():
        return jax.tree.map(function, tree, *others)
    return filler(tree)(list(map(function, *map(leaves, (tree, *others)))))


def filler(tree: Any) -> _Filler:
    """What puts values in place of its leaves."""
    if is_imported():
        return partial(jax.tree.unflatten, jax.tree.structure(tree))
    return _filler(tree, count())


def _collect(parts: Iterable[Any], found: list[Any]) -> None:
    for part in parts:
        if isinstance(part, _SEQUENCES):
            _collect(part, found)
        elif isinstance(part, dict):
            _collect(map(part.get, sorted(part)), found)
        elif part is not None:
            found.append(part)


def _filler(tree: Any, places: Iterator[int]) -> _Filler:
    if isinstance(tree, _SEQUENCES):
        make, parts = getattr(tree, "_make", type(tree)), [_filler(x, places) for x in tree]
        return lambda values: make([part(values) for part in parts])
    if isinstance(tree, dict):
        named = {key: _filler(tree[key], places) for key in sorted(tree)}
        return lambda values: {key: part(values) for key, part in named.items()}
    return (lambda _: None) if tree is None else itemgetter(next(places))

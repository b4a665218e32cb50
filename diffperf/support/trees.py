"""`jax.tree` for the host's side, which does without JAX for as long as that is not imported.

Until then, a tree can only be made of tuples, lists, dicts and None.
"""

from collections.abc import Callable, Iterable
from typing import Any

from diffperf.support.deferred import is_imported, jax

_SEQUENCES = tuple, list


def leaves(tree: Any) -> list[Any]:
    if is_imported():
        return jax.tree.leaves(tree)
    found: list[Any] = []
    _collect([tree], found)
    return found


def mapped(function: Callable[..., Any], tree: Any, *others: Any) -> Any:
    if is_imported():
        return jax.tree.map(function, tree, *others)
    return filled(tree, map(function, *map(leaves, (tree, *others))))


def filled(tree: Any, values: Iterable[Any]) -> Any:
    """With `values` in place of its leaves."""
    if is_imported():
        return jax.tree.unflatten(jax.tree.structure(tree), values)
    return _rebuilt(tree, iter(values).__next__)


def _collect(parts: Iterable[Any], found: list[Any]) -> None:
    for part in parts:
        if isinstance(part, _SEQUENCES):
            _collect(part, found)
        elif isinstance(part, dict):
            _collect(map(part.get, sorted(part)), found)
        elif part is not None:
            found.append(part)


def _rebuilt(tree: Any, next_leaf: Callable[[], Any]) -> Any:
    if isinstance(tree, _SEQUENCES):
        return getattr(tree, "_make", type(tree))([_rebuilt(part, next_leaf) for part in tree])
    if isinstance(tree, dict):
        return {key: _rebuilt(tree[key], next_leaf) for key in sorted(tree)}
    return None if tree is None else next_leaf()

"""`jax.tree` for the host's side, which does without JAX for as long as that is not imported.

Until then, a tree can only be made of tuples, lists, dicts and None.
"""

from collections.abc import Callable
from typing import Any

from diffperf.support.deferred import is_imported, jax


def leaves(tree: Any) -> list[Any]:
    if is_imported():
        return jax.tree.leaves(tree)
    found: list[Any] = []
    _collect(tree, found)
    return found


def mapped(function: Callable[..., Any], tree: Any, *others: Any) -> Any:
    if is_imported():
        return jax.tree.map(function, tree, *others)
    results = map(function, *map(leaves, (tree, *others)))
    return _rebuilt(tree, results.__next__)


def _collect(tree: Any, found: list[Any]) -> None:
    if isinstance(tree, dict):
        tree = [tree[key] for key in sorted(tree)]
    if isinstance(tree, (tuple, list)):
        for part in tree:
            _collect(part, found)
    elif tree is not None:
        found.append(tree)


def _rebuilt(tree: Any, next_leaf: Callable[[], Any]) -> Any:
    if isinstance(tree, dict):
        return {key: _rebuilt(tree[key], next_leaf) for key in sorted(tree)}
    if isinstance(tree, (tuple, list)):
        return getattr(tree, "_make", type(tree))([_rebuilt(part, next_leaf) for part in tree])
    return None if tree is None else next_leaf()

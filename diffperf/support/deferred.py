"""JAX, which the command imports only once it has something to compile.

The import takes longer than most runs, and cached code for a CPU needs none of it. The library
imports it at once, since its user may pass a `Gpu` to JAX at any time.
"""

import importlib
import sys
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

__all__ = ["Array", "is_imported", "is_traced", "jax", "jnp", "postpone", "registered"]

T = TypeVar("T")
_registrations: list[Callable[[Any], object]] = []
_registering = threading.Lock()
_is_postponed = False


def postpone() -> None:
    global _is_postponed
    _is_postponed = True


def is_imported() -> bool:
    return "jax" in sys.modules


def is_traced(value: Any) -> bool:
    return is_imported() and isinstance(value, jax.core.Tracer)


def registered(kind: T, how: str = "register_dataclass") -> T:
    """Make a class a pytree, with that function of `jax.tree_util`."""
    _registrations.append(lambda jax: getattr(jax.tree_util, how)(kind))
    if is_imported() or not _is_postponed:
        _imported("jax")
    return kind


def _imported(name: str) -> Any:
    module = importlib.import_module(name)
    with _registering:
        while _registrations:
            _registrations.pop()(sys.modules["jax"])
    return module


class _Module:
    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> Any:
        return getattr(_imported(self._name), attribute)


if TYPE_CHECKING:
    import jax
    import jax.numpy as jnp
    from jax import Array
else:
    jax, jnp, Array = _Module("jax"), _Module("jax.numpy"), Any

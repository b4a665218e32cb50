"""A policy is a pure function `policy(view, state, *, parameter=default) -> (choice, state)`.

It is written for one scheduler, set or SM, and runs under `vmap`.
"""

import hashlib
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, NamedTuple, TypeVar

import numpy as np

from diffperf.engine.fields import Values
from diffperf.support.array_types import Bool
from diffperf.support.deferred import Array, jax, jnp
from diffperf.support.errors import InputError
from diffperf.support.user_code import UserFunction, blamed_on

PARAMETERS = "policy."  # the start of a parameter's dotted key
_MOST_STATE_VALUES = 4096
_STATE_TYPES = ("bool", "int32", "float32")
F = TypeVar("F", bound=Callable[..., Any])


def stateful(start: Callable[[int], Any]) -> Callable[[F], F]:
    """Give a policy a state. `start` makes it, from the length of the view's arrays."""

    def decorate(policy: F) -> F:
        policy.start = start  # type: ignore[attr-defined]
        return policy

    return decorate


@dataclass(frozen=True)
class Interface:
    name: str
    choice: str  # what a policy must return first, for messages
    view: Callable[[int], Any]  # one of zeros, with arrays of a length
    sizes: tuple[int, ...]  # every length that padding can give them
    most_choices: int = 1


class Running(NamedTuple):
    """A policy's part of the loop's state."""

    state: Any
    breached: dict[str, Bool[Array, ""]]  # by its field's key; empty for a policy that is built in

    def after(self, state: Any, breaches: Bool[Array, "..."]) -> "Running":
        return Running(state, {key: old | breaches.any() for key, old in self.breached.items()})


def breaches(state: Any) -> dict[str, Bool[Array, ""]]:
    """Of every user's policy in a state, by its field's key."""
    leaves = jax.tree.leaves(state, is_leaf=lambda each: isinstance(each, Running))
    return {key: x for own in leaves if isinstance(own, Running) for key, x in own.breached.items()}


@dataclass(frozen=True)
class Bound:
    """A policy as the loop calls it. Two are equal if they compile to the same code."""

    key: str  # of the field that chose it
    defaults: tuple[tuple[str, float], ...]  # of its parameters, by dotted key
    digest: str  # empty for a policy that is built in
    name: str = field(compare=False, repr=False)
    function: Callable[..., Any] = field(compare=False, repr=False)
    interface: Interface = field(compare=False, repr=False)

    @property
    def title(self) -> str:
        return f"the {self.interface.name} {self.name}"

    def start(self, size: int, lanes: int, axis: int) -> Running:
        def spread(leaf: Array) -> Array:
            return jnp.moveaxis(jnp.broadcast_to(leaf, (lanes, *leaf.shape)), 0, axis)

        state = jax.tree.map(spread, self.first_state(size))
        return Running(state, {self.key: jnp.bool_(False)} if self.digest else {})

    def first_state(self, size: int) -> Any:
        with blamed_on(f"the first state of {self.title}"):
            state = jax.tree.map(jnp.asarray, getattr(self.function, "start", lambda _: ())(size))
        leaves = jax.tree.leaves(state)
        if odd := [leaf.dtype.name for leaf in leaves if leaf.dtype.name not in _STATE_TYPES]:
            raise InputError(
                f"{self.title} has a state of {odd[0]}. Use {', '.join(_STATE_TYPES)}."
            )
        if (values := sum(leaf.size for leaf in leaves)) > _MOST_STATE_VALUES:
            raise InputError(
                f"{self.title} keeps {values:,} values, but may keep {_MOST_STATE_VALUES:,}"
            )
        return jax.tree.map(lambda leaf: leaf.astype(leaf.dtype), state)  # no longer weakly typed

    def __call__(self, machine: Values, view: Any, state: Any, axis: int) -> tuple[Array, Any]:
        """The choice and the next state of every lane. The lanes are on `axis` of each array."""
        parameters = {key.rpartition(".")[2]: machine[key] for key, _ in self.defaults}
        return jax.vmap(self.for_one, (axis, axis, None), axis)(view, state, parameters)

    def for_one(self, view: Any, state: Any, parameters: Mapping[str, Array]) -> tuple[Array, Any]:
        with blamed_on(self.title):
            result = self.function(view, state, **parameters)
            is_pair = isinstance(result, tuple) and len(result) == 2
            if is_pair:
                choice, following = jnp.asarray(result[0]), jax.tree.map(jnp.asarray, result[1])
        interface = self.interface
        if not is_pair:
            raise InputError(
                f"{self.title} must return two things: {interface.choice}, and its state"
            )
        several = (
            choice.ndim == 1 < interface.most_choices and 0 < choice.size <= interface.most_choices
        )
        if not jnp.issubdtype(choice.dtype, jnp.integer) or (choice.ndim and not several):
            raise InputError(
                f"{self.title} must return {interface.choice}, as integers, not {_types(choice)}"
            )
        if _types(following) != _types(state):
            raise InputError(
                f"{self.title} was given the state {_types(state)}, but returns"
                f" {_types(following)}. A state keeps the shapes and types that `stateful` gave it."
            )
        return choice.astype(jnp.int32), following


def _types(tree: Any) -> str:
    return str(jax.tree.map(lambda x: f"{x.dtype}{list(x.shape)}", tree)).replace("'", "")


def built_in(key: str, interface: Interface, function: Callable[..., Any], *fields: str) -> Bound:
    """Its parameters are `fields`, each by the last part of its key."""
    return Bound(
        key, tuple((each, 0) for each in fields), "", function.__name__, function, interface
    )


def bind_policy(key: str, interface: Interface, named: UserFunction) -> Bound:
    """Load a user's policy, and hold it to what can be checked before it runs."""
    function, title = named.load(key), f"the {interface.name} {named}"
    with blamed_on(title):
        declared = inspect.signature(function).parameters.values()
    defaults = {x.name: x.default for x in declared if x.kind == x.KEYWORD_ONLY}
    for name, value in defaults.items():
        if not isinstance(value, Real):
            raise InputError(f"{title} needs a number as the default of its parameter {name}")
    numbers = tuple((PARAMETERS + name, float(value)) for name, value in defaults.items())
    policy = Bound(key, numbers, "", str(named), function, interface)

    def at_every_size(views: list[Any], states: list[Any], parameters: Any) -> Any:
        pairs = zip(views, states, strict=True)
        return first_states(), [policy.for_one(*pair, parameters) for pair in pairs]

    def first_states() -> list[Any]:
        return list(map(policy.first_state, interface.sizes))

    # The digest is of what it computes, wherever its helpers and constants come from.
    with jax.enable_x64(False):
        views = jax.eval_shape(lambda: list(map(interface.view, interface.sizes)))
        given = views, jax.eval_shape(first_states), dict.fromkeys(defaults, np.float32(0))
        digest = hashlib.sha256(jax.jit(at_every_size).lower(*given).as_text().encode()).hexdigest()
    return Bound(key, numbers, digest, str(named), function, interface)


def first_of(allowed: Bool[Array, " n"], priority: Any) -> Array:
    """The allowed place with the lowest priority, and of those the first."""
    priority = jnp.broadcast_to(priority, allowed.shape) * 1
    is_float = jnp.issubdtype(priority.dtype, jnp.floating)
    last = jnp.inf if is_float else jnp.iinfo(jnp.int32).max
    if is_float:
        priority = jnp.where(priority == jnp.inf, jnp.finfo(jnp.float32).max, priority)
    best = jnp.argmin(jnp.where(allowed, priority, last))
    return jnp.where((allowed & jnp.isnan(priority)).any(), -1, best) if is_float else best

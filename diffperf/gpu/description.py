"""The GPU as a pytree, and its flat form by dotted keys. The components declare its fields."""

import dataclasses
import difflib
import functools
from collections.abc import Callable, Mapping
from operator import attrgetter, itemgetter
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple

from diffperf.engine import machine
from diffperf.engine.fields import Field, continuous
from diffperf.engine.policies.contract import PARAMETERS
from diffperf.support.deferred import registered
from diffperf.support.errors import InputError
from diffperf.support.user_code import UserFunction

_PARAMETER = continuous("", -1e30, 1e30, "A parameter of a user's policy")
_Builder = Callable[..., Any]


class Origin(NamedTuple):
    """What a GPU was loaded from. Equality and the pytree ignore it."""

    name: str  # of a preset, or a file's path
    title: str  # what that is
    values: Mapping[str, Any]  # before any change


class _Design:
    """A GPU design. Continuous fields and counts are leaves; choices are static.

    Construction checks nothing, since leaves may be tracers or batches: see `check_gpu`.
    """

    origin: Origin | None = None

    @functools.cached_property
    def _values(self) -> dict[str, Any]:
        return dict(zip(FIELDS, _all_values(self), strict=True))

    def replace(self, changes: Mapping[str, Any]) -> "Gpu":
        """A copy with new values for dotted keys, such as `{"sm.count": 23}`, unchecked."""
        return unflatten(flatten(self) | with_policies(changes), self.origin)

    def __reduce__(self) -> tuple[Any, ...]:
        # Pickle cannot find the groups' classes by name.
        return unflatten, (flatten(self), self.origin)


def _members(prefix: str) -> dict[str, tuple[Any, list[str], _Builder]]:
    """Each name in a group, with its type, the keys below it, and what makes it from values."""
    below = (key.removeprefix(prefix) for key in machine.FIELDS if key.startswith(prefix))
    members: dict[str, tuple[Any, list[str], _Builder]] = {}
    for name in dict.fromkeys(key.partition(".")[0] for key in below):
        field = machine.FIELDS.get(key := prefix + name)
        members[name] = (field, [key], itemgetter(key)) if field else _group(f"{key}.")
    return members


def _group(prefix: str, *more: Any, **options: Any) -> tuple[Any, list[str], _Builder]:
    members = _members(prefix)
    declared = [
        (name, Any, dataclasses.field(metadata={"static": getattr(of, "kind", "") == "choice"}))
        for name, (of, _, _) in members.items()
    ]
    name = prefix.title().replace(".", "") or "Gpu"
    group = dataclasses.make_dataclass(name, [*declared, *more], frozen=True, **options)
    group.__module__ = __name__
    builders = [build for _, _, build in members.values()]
    keys = [key for _, own, _ in members.values() for key in own]
    return registered(group), keys, lambda x, *rest: group(*[b(x) for b in builders], *rest)


_POLICY: Any = "policy", dict, dataclasses.field(default_factory=dict, hash=False)
_gpu_class, _KEYS, _build = _group(
    "", _POLICY, bases=(_Design,), namespace={"__doc__": _Design.__doc__}
)
if TYPE_CHECKING:

    class Gpu(_Design):
        def __getattr__(self, name: str) -> Any: ...

else:
    Gpu = _gpu_class
FIELDS: Mapping[str, Field] = MappingProxyType({key: machine.FIELDS[key] for key in _KEYS})
# What a file or a stored result means by a field that it lacks.
DEFAULTS = MappingProxyType({k: x.default for k, x in FIELDS.items() if x.default is not None})
POLICY_KEYS = tuple(key for key, field in FIELDS.items() if field.interface)
_all_values = attrgetter(*FIELDS)


def flatten(gpu: Any) -> dict[str, Any]:
    """Every value by its dotted key: those of `FIELDS`, and then any parameters of policies."""
    return gpu._values | {PARAMETERS + name: value for name, value in gpu.policy.items()}


def unflatten(values: Mapping[str, Any], origin: Origin | None = None) -> "Gpu":
    """A parameter that is None keeps its policy's default."""
    extra = sorted(values.keys() - FIELDS.keys()) if len(values) > len(FIELDS) else ()
    given = {key.removeprefix(PARAMETERS): values[key] for key in extra if values[key] is not None}
    gpu = _build(values, given)
    object.__setattr__(gpu, "origin", origin)
    return gpu


def named(gpu: "Gpu", name: str, title: str) -> "Gpu":
    """The same design, as the origin of those that are made from it."""
    own = object.__new__(Gpu)  # building its groups again would slow a folder of designs
    vars(own).update(vars(gpu), origin=Origin(name, title, flatten(gpu)))
    return own


def with_policies(changes: Mapping[str, Any]) -> dict[str, Any]:
    """Changes that the user's own command or code gives, and which may therefore name code."""

    def value_of(key: str, value: Any) -> Any:
        is_code = callable(value) or (isinstance(value, str) and UserFunction.is_named_by(value))
        return UserFunction.of(value) if find_field(key).interface and is_code else value

    return {key: value_of(key, value) for key, value in changes.items()}


def find_field(key: str) -> Field:
    """The field of a dotted key, or an error that suggests what was meant."""
    if key in FIELDS:
        return FIELDS[key]
    if is_parameter(key):
        return _PARAMETER
    typed = str(key).lower().removeprefix("gpu.")
    near = [known for known in FIELDS if known.startswith(typed)]
    near = near or difflib.get_close_matches(typed, FIELDS, n=1)
    hint = (
        f"Did you mean {' or '.join(near)}?"
        if near
        else "`diffperf simulate --cfg job` lists them."
    )
    raise InputError(f"{key} is not a GPU field. {hint}")


def is_parameter(key: str) -> bool:
    return str(key).startswith(PARAMETERS) and key.removeprefix(PARAMETERS).isidentifier()


def user_policies(gpu: "Gpu") -> dict[str, UserFunction]:
    chosen = {key: attrgetter(key)(gpu) for key in POLICY_KEYS}
    return {key: each for key, each in chosen.items() if isinstance(each, UserFunction)}

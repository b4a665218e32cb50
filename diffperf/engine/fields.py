"""The vocabulary in which a component declares a hardware field, once, for every use."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from diffperf.engine.policies.contract import Interface

Values = Mapping[str, Any]  # of a design, by dotted key
_CAPACITY_UNITS = ("KiB", "sectors", "%")


@dataclass(frozen=True)
class Field:
    """What is known about one dotted key of a GPU description."""

    kind: Literal["continuous", "count", "choice"]
    type: type
    meaning: str
    unit: str = ""
    low: float = 0
    high: float = 0
    step: int = 1  # a count is a multiple of this
    allowed: tuple[Any, ...] = ()  # if not empty, the only values
    # For a file that omits the field. Where Accel-Sim has no option, it is how that behaves.
    default: Any = None
    # The Accel-Sim option; `name[2]` is its third part, and `name[CL]` the part `CL=...`.
    accelsim: str = ""
    accelsim_scale: int = 1  # Accel-Sim's units per unit of ours
    accelsim_codes: tuple[str, ...] = ()  # Accel-Sim's spelling of each allowed value
    # Its mechanism is compiled in only if some design departs from `off`: see `Shape.on`.
    switch: bool = False
    places_lines: bool = False  # the host works out from it where each line lives
    traced_up_to: float | None = None  # what a shape allows for, if a size's value is not known
    interface: "Interface | None" = None  # of the policies that users can give in place of a name

    @property
    def off(self) -> Any:
        return False if self.type is bool else self.default

    @property
    def is_step(self) -> bool:
        """Whether the simulator's derivative by it is zero."""
        return self.kind != "continuous" or self.unit in _CAPACITY_UNITS


def continuous(
    unit: str, low: float, high: float, meaning: str, accelsim: str = "", **more: Any
) -> Field:
    """A differentiable leaf."""
    return Field("continuous", float, meaning, unit, low, high, accelsim=accelsim, **more)


def counted(unit: str, low: int, high: int, meaning: str, accelsim: str = "", **more: Any) -> Field:
    """A whole-number leaf: designs that differ in it can share a batch."""
    return Field("count", int, meaning, unit, low, high, accelsim=accelsim, **more)


def choice(of: type | Mapping[str, str], meaning: str, accelsim: str = "", **more: Any) -> Field:
    """A static value: any of a type, or one of the names that `of` maps to Accel-Sim's."""
    if isinstance(of, Mapping):
        more |= {"allowed": tuple(of), "accelsim_codes": tuple(of.values())}
        of = str
    return Field("choice", of, meaning, accelsim=accelsim, **more)

"""What is static in a compiled loop. Counts are padded up to its sizes, and masked."""

from dataclasses import dataclass, replace

from diffperf.engine.policies.contract import Bound
from diffperf.isa.terms import SUBCORES as SUBCORES
from diffperf.support.deferred import registered

ASYNCHRONOUS = "asynchronous units"  # in `Shape.on`, for a trace that uses any
NO_COPIES = "no LDGSTS"  # likewise, for a tight shape
IDLE_SMS_SKIPPED = "idle SMs skipped"  # likewise, for the CPU compiler


@dataclass(frozen=True)
class Shape:
    """Each of `sizes`, which the components name, is also an attribute."""

    sizes: tuple[tuple[str, int], ...]
    on: tuple[str, ...]  # the switches whose mechanisms are compiled in
    policies: tuple[Bound, ...]  # those that users wrote
    detailed: bool  # whether to keep GSI's stack and the cycles of each instruction

    def __getattr__(self, name: str) -> int:
        for known, size in vars(self).get("sizes", ()):
            if known == name:
                return size
        raise AttributeError(f"no component declares the size {name}")

    def resized(self, **sizes: int) -> "Shape":
        return replace(self, sizes=tuple((dict(self.sizes) | sizes).items()))

    def policy(self, key: str) -> Bound | None:
        return next((each for each in self.policies if each.key == key), None)


registered(Shape, "register_static")


def padded(count: int, smallest: int, growth: int = 2) -> int:
    """The first of `smallest`, `smallest * growth`, ... that holds `count`."""
    size = smallest
    while size < count:
        size *= growth
    return size

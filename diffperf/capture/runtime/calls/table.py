"""The table from which both the library's entry points and the parent's dispatch are made."""

import re
import struct
from collections.abc import Callable
from typing import NamedTuple, TypeVar

# It takes the context and the arguments. It returns None for success, or else the call's value,
# which is not kept as the last error; for that it raises `Failure`.
Handler = Callable[..., int | None]
_H = TypeVar("_H", bound=Handler)

QUICK_NS = 100  # a call that does not reach the GPU
WAIT_NS = 4_000  # one that finds nothing to wait for
_PER_THREAD = re.compile(r"_pt(sz|ds)$")


class Call(NamedTuple):
    handler: Handler
    codes: list[str]  # of `struct`: Q, I, i, or as in 12s for a structure passed by value
    layout: struct.Struct
    cost_ns: int  # of the host's time, apart from any wait
    survives: bool  # it still works after a kernel has failed


CALLS: dict[str, Call] = {}


def plain_name(name: str) -> str:
    """Without the suffix of `--default-stream per-thread`."""
    return _PER_THREAD.sub("", name)


def serves(
    cost_ns: int = QUICK_NS, survives: bool = False, **signatures: str
) -> Callable[[_H], _H]:
    """Each keyword is a call's name. Its signature may leave out the last arguments."""

    def enter(handler: _H) -> _H:
        for name, codes in signatures.items():
            CALLS[name] = Call(
                handler, codes.split(), struct.Struct(f"={codes}"), cost_ns, survives
            )
        return handler

    return enter

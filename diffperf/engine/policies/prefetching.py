"""Which lines an L1 fetches before they are asked for."""

from typing import NamedTuple

from diffperf.engine.policies.contract import Interface
from diffperf.support.array_types import Bool, Int
from diffperf.support.deferred import Array, jnp

_MOST_LINES = 8


class Load(NamedTuple):
    """One line of a load, as an SM's L1 looks it up."""

    line: Int[Array, ""]  # its address, in lines
    missed: Bool[Array, ""]  # a sector was neither there nor on its way
    pc: Int[Array, ""]
    warp: Int[Array, ""]  # its slot in the SM


def _no_load(_: int) -> Load:
    return Load(jnp.int32(0), jnp.bool_(False), jnp.int32(0), jnp.int32(0))


PREFETCHER = Interface(
    "prefetcher", f"the addresses of 1 to {_MOST_LINES} lines", _no_load, (48, 64, 128), _MOST_LINES
)

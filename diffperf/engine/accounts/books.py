"""The sums of stalls, which belong to no one component."""

from collections.abc import Sequence
from typing import NamedTuple

from diffperf.engine.accounts.detail import ByPart, Detail, empty_detail
from diffperf.engine.component import Stall
from diffperf.engine.shape import SUBCORES, Shape
from diffperf.support.array_types import Float, Int
from diffperf.support.deferred import Array, jnp


class Books(NamedTuple):
    # Of the present round.
    stalls: dict[str, Float[Array, "4 sms"]]  # slot-cycles, by the name of each stall
    issued: Int[Array, "4 sms"]
    # Only for a full report.
    detail: Detail | None
    pending: ByPart | None  # the stalls that each slot has not charged to an op yet


def opened(shape: Shape, stalls: Sequence[Stall]) -> Books:
    lanes = jnp.zeros((SUBCORES, shape.sms), jnp.float32)
    books = Books({each.name: lanes for each in stalls}, lanes.astype(jnp.int32), None, None)
    if not shape.detailed:
        return books
    pending = {each.part: jnp.zeros((shape.rows, *lanes.shape), jnp.float32) for each in stalls}
    return books._replace(detail=empty_detail(shape, pending), pending=pending)

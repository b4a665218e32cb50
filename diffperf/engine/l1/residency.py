"""Which lines each SM's L1 holds.

A real L1 has a few sets of hundreds of ways, too many to search in every step. Lines are kept
in a hashed table with room to spare instead, and one counts as evicted once as many other
lines as its set has ways were used after it.
"""

import math
from typing import Any, NamedTuple

from diffperf.engine.arrays import once, over
from diffperf.engine.buffers import tags
from diffperf.engine.fields import Values, continuous, counted
from diffperf.engine.l1.requests import Request
from diffperf.engine.program import Launch, Setup
from diffperf.engine.shape import Shape, padded
from diffperf.support.array_types import Bool, Float, Int
from diffperf.support.deferred import Array, jnp
from diffperf.trace.kernel import LINE_BYTES

_TABLE_WAYS = 16
_MOST_CLASSES = 4
_AGE_PER_LINE = 64


FIELDS = {
    "l1.capacity_kib": continuous("KiB", 1, 8192, "L1 per SM, before the carve-out is taken", "gpgpu_unified_l1d_size", traced_up_to=256),  # noqa: E501
    "l1.sets": counted("sets", 1, 1024, "Sets of 128-byte lines", "gpgpu_cache:dl1[1]"),
    "l1.dirty_percent": continuous("%", 0, 100, "Written lines are not evicted until they fill this share", "gpgpu_l1_cache_write_ratio"),  # noqa: E501
}  # fmt: skip


class Lines(NamedTuple):
    table: tags.Tags
    age: Int[Array, "classes sms"]
    allocated: Int[Array, " sms"]
    dirtied: Int[Array, " sms"]  # lines that got their first store
    fenced: Int[Array, " sms"]  # the request before which a fence empties the cache, or -1


class Found(NamedTuple):
    resident: Bool[Array, " sms"]
    contents: tags.Line  # blank unless resident
    entry: Int[Array, " sms"]
    depth: Float[Array, " sms"]  # in the order of eviction, as a share of the set
    vacated: Float[Array, " sms"]  # when the entry's other occupant can be replaced


def sizes(values: Values) -> dict[str, int]:
    lines = values["l1.capacity_kib"] * 1024 / LINE_BYTES
    return {"l1_sets": padded(math.ceil(2 * lines / _TABLE_WAYS), 128)}


def no_lines(shape: Shape) -> Lines:
    ages = jnp.zeros((_MOST_CLASSES, shape.sms), jnp.int32)
    table = tags.empty_tags(shape.sms * shape.l1_sets, _TABLE_WAYS)
    return Lines(table, ages, ages[0], ages[0], ages[0] - 1)


def invalidate(lines: Lines, launch: Launch, served: Int[Array, " sms"], due: Array) -> Lines:
    """Empty each cache whose fence has no earlier request left in front of it."""
    due = due & (lines.fenced == served)
    age = lines.age + due * (_MOST_CLASSES * _AGE_PER_LINE * launch.l1_lines)
    return lines._replace(age=age, fenced=jnp.where(due, -1, lines.fenced))


def age_classes(sets: Any) -> Any:
    """The sets that age apart: 1, 2 or 4. Further ones are pooled with these."""
    return 1 + (sets > 1) + 2 * (sets >= _MOST_CLASSES)


def _class_of(setup: Setup, request: Request) -> Bool[Array, "classes sms"]:
    own = request.address & age_classes(setup.machine["l1.sets"]) - 1
    return jnp.arange(_MOST_CLASSES)[:, None] == own


def find(setup: Setup, lines: Lines, request: Request, cycle: Float[Array, " sms"]) -> Found:
    sms = len(request.line)
    sets = len(lines.table.line) // sms
    # Lines of one class share table sets, so that their ages compare. The folds spread strides.
    spread = request.line >> 2
    spread += (spread >> 5) * 5 + (spread >> 10) * 11 + (spread >> 15) * 19
    table_set = ((spread << 2 | request.address & 3) & (sets - 1)) * sms + jnp.arange(sms)
    clock = over(jnp.add, jnp.where(_class_of(setup, request), lines.age, 0))
    probe = tags.probe(lines.table, table_set, request.line, clock)

    classes = age_classes(setup.machine["l1.sets"])
    depth = once(probe.age * classes / (setup.launch.l1_lines * _AGE_PER_LINE))
    life = _life(setup, lines, probe.contents.written != 0)
    filled = tags.last(~tags.is_absent(probe.contents.filled), probe.contents.filled)
    resident = once(probe.found & ((depth >= 0) & (depth < life) | (filled > cycle)))
    vacated = jnp.where(probe.found, 0, filled)
    return Found(resident, once(probe.contents.or_blank(resident)), probe.entry, depth, vacated)


def _kept_dirty(setup: Setup, lines: Lines) -> Float[Array, " sms"]:
    """The share of the cache that written lines hold, and no miss can take."""
    return jnp.minimum(lines.dirtied / setup.launch.l1_lines, setup.machine["l1_dirty_share"])


def replaceable(setup: Setup, lines: Lines) -> Int[Array, " sms"]:
    count = (1 - _kept_dirty(setup, lines)) * setup.launch.l1_lines
    return jnp.maximum(count.astype(jnp.int32), 1)


def _life(setup: Setup, lines: Lines, written: Bool[Array, " sms"]) -> Float[Array, " sms"]:
    """In sets' worth of allocations. Written lines keep a share of the cache to themselves."""
    writes = jnp.minimum((lines.dirtied + 1) / (lines.allocated + 2), 1 - 1 / _AGE_PER_LINE)
    share, held = setup.machine["l1_dirty_share"], _kept_dirty(setup, lines)
    return jnp.where(
        written,
        jnp.clip(share / writes, 1, _MOST_CLASSES),
        jnp.minimum((1 - held) / (1 - writes), 1),
    )


def touch(
    setup: Setup,
    lines: Lines,
    request: Request,
    found: Found,
    contents: tags.Line,
    where: Bool[Array, " sms"],
) -> Lines:
    """Make each line the most recently used of its set, with new contents."""
    # A hit pushes down only the lines that are younger than it: on average, its depth.
    pushed = jnp.where(found.resident, jnp.clip(found.depth, 0, 1), 1) * _AGE_PER_LINE
    member = _class_of(setup, request)
    age = once(lines.age + jnp.where(member, once(pushed.astype(jnp.int32) * where), 0))
    clock = over(jnp.add, jnp.where(member, age, 0))
    return lines._replace(
        table=tags.install(lines.table, found.entry, request.line, clock, contents, where),
        age=age,
        allocated=lines.allocated + (where & ~found.resident),
        dirtied=lines.dirtied + (where & request.is_store & (found.contents.written == 0)),
    )

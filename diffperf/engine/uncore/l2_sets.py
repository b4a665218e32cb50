"""What L2 holds, and where a request finds its line or makes room for it."""

import math
from typing import Any, NamedTuple

import numpy as np

from diffperf.engine.arrays import NEVER, bit, columns, latest, once, put, rows_of, take
from diffperf.engine.buffers import tags
from diffperf.engine.buffers.packets import Flight
from diffperf.engine.fields import Values, choice, continuous, counted
from diffperf.engine.policies.contract import Running
from diffperf.engine.policies.replacement import LRU, REPLACEMENT, Ways
from diffperf.engine.program import Setup
from diffperf.engine.shape import Shape, padded
from diffperf.support.array_types import Bool, Int
from diffperf.support.deferred import Array, jax, jnp
from diffperf.trace.kernel import LINE_BYTES

LINES_PER_KIB = 1024 // LINE_BYTES
MOST_WAYS = 64
_WORD_WAYS = 16

FIELDS = {
    "l2.slice_kib": continuous("KiB", 1, 32_768, "Capacity of one slice: 1 to 64 ways of `l2.sets` lines", "gpgpu_cache:dl2[3]", traced_up_to=512),  # noqa: E501
    "l2.sets": counted("sets", 1, 4096, "Sets of 128-byte lines per slice", "gpgpu_cache:dl2[1]", places_lines=True),  # noqa: E501
    "l2.slices_per_channel": counted("slices", 1, 4, "L2 slices in front of each DRAM channel", "gpgpu_n_sub_partition_per_mchannel", allowed=(1, 2, 4), places_lines=True),  # noqa: E501
    "l2.replacement": choice({"lru": ""}, "Which line a set evicts", default="lru", interface=REPLACEMENT),  # noqa: E501
    "l2.set_index": choice({"linear": "L", "polynomial": "P", "random": "X"}, "How a line picks its set; the polynomial needs 16, 32 or 64 sets, else it is linear", "gpgpu_cache:dl2[8]"),  # noqa: E501
    "l2.slice_index": choice({"linear": "0", "polynomial": "2", "random": "4"}, "How an address picks its slice; the polynomial needs 9 to 64 slices, else it is linear", "gpgpu_memory_partition_indexing"),  # noqa: E501
    "l2.write_back_percent": continuous("%", 1, 100, "A written line goes to DRAM, and is kept, once this share of its set has been used since", default=100.0, switch=True),  # noqa: E501
    "l2.flush_between_kernels": choice(bool, "L2 is emptied after each kernel; later copies still warm it", "gpgpu_flush_l2_cache"),  # noqa: E501
    "l2.empty_at_launch": choice(bool, "Each launch finds L2 empty, even after a copy, and DRAM's rows closed, as under Nsight Compute", default=False),  # noqa: E501
}  # fmt: skip


class Contents(NamedTuple):
    """What outlives a kernel. Set `s` of a slice is row `s * slices + slice`."""

    tags: tags.Tags
    clock: Int[Array, " slices"]  # accesses so far
    policy: Running  # its arrays have a row for each set


class Stale(NamedTuple):
    """The oldest written line of each set."""

    entry: Int[Array, " slices"]
    line: Int[Array, " slices"]
    words: Int[Array, "slices 2"]  # as in `Tags`; all 0 unless it is due for DRAM


class Found(NamedTuple):
    """By one request in each slice."""

    probe: tags.Probe
    location: Int[Array, " slices"]  # of the request's line in DRAM
    policy_state: Any  # of its set, if the request is served
    breaches: Bool[Array, " slices"]
    stale: Stale | None


def sizes(values: Values) -> dict[str, int]:
    sets, per_channel = values["l2.sets"], values["l2.slices_per_channel"]
    ways = math.ceil(round(values["l2.slice_kib"] * LINES_PER_KIB) / sets)
    return {
        "slices": values["dram.channels"] * per_channel,
        "l2_sets": sets,
        "l2_ways": min(padded(ways, 16), MOST_WAYS),
    }


def ways_of(lines: Any, sets: Any, l2_set: Any) -> Any:
    """A capacity that is no whole number of ways gives the first sets one way more."""
    return lines // sets + (l2_set < lines % sets)


def empty_contents(shape: Shape) -> Contents:
    sets, policy = shape.slices * shape.l2_sets, shape.policy("l2.replacement") or LRU
    clock = jnp.zeros(shape.slices, jnp.int32)
    return Contents(
        tags.empty_tags(sets, shape.l2_ways), clock, policy.start(shape.l2_ways, sets, 0)
    )


def find(
    setup: Setup, contents: Contents, flight: Flight, sector: Bool[Array, "4 slices"]
) -> Found:
    table, (slices,), width = contents.tags, contents.clock.shape, setup.shape.l2_ways
    _, l2_set, location, address = columns(take(setup.program.placement, flight.line))
    row, way = (
        l2_set * slices + jnp.arange(slices, dtype=jnp.int32),
        jnp.arange(width, dtype=jnp.int32),
    )
    count = ways_of(setup.machine["l2_slice_lines"], setup.machine["l2.sets"], l2_set)
    used, entries = rows_of(table.used, row), row[:, None] * width + way
    holds = rows_of(table.line, row) == flight.line[:, None]
    hit = tags.way_of(holds)
    filled = take(table.filled, row * width + jnp.maximum(hit, 0)).T
    ways = Ways(
        hit=holds,
        usable=way < once(count)[:, None],
        empty=used == -tags.OLDEST,
        dirty=rows_of(table.words, entries)[..., 0] != 0,
        awaited=tags.is_awaited(rows_of(table.filled, entries)).any(axis=-1),
        age=jnp.clip(once(contents.clock)[:, None] - used, 0, tags.OLDEST),
        line=address,
        is_store=~flight.reads,
        has_sector=(hit >= 0) & tags.any_of(sector & (filled < NEVER)),
    )
    policy = setup.shape.policy("l2.replacement") or LRU
    before = jax.tree.map(lambda sets: take(sets, row), contents.policy.state)
    victim, after = policy(setup.machine, ways, before, axis=0)
    is_usable = (victim >= 0) & (victim < count)
    entry = row * width + jnp.where(hit >= 0, hit, jnp.where(is_usable, victim, 0))
    stale = None
    if "l2.write_back_percent" in setup.shape.on:
        most = count * setup.machine["l2.write_back_percent"] / 100
        entry, stale = jax.lax.optimization_barrier((entry, _stale(table, row, ways, hit, most)))
    probe = tags.read(table, once(entry), hit >= 0, contents.clock)
    return Found(probe, location, after, ~is_usable & (hit < 0), stale)


def _stale(
    table: tags.Tags, row: Int[Array, " slices"], ways: Ways, hit: Array, most: Array
) -> Stale:
    """Each reduction reads one table, so that the CPU can `fold` it."""
    width, merits = table.line.shape[1], []
    own = np.arange(_WORD_WAYS, dtype=np.int32)
    bits = np.stack([1 << own, 0 * own], axis=1).ravel()  # for each `Line.written`
    for first in range(0, width, _WORD_WAYS):
        part = row * (width // _WORD_WAYS) + first // _WORD_WAYS
        words = rows_of(table.words.reshape(-1, len(bits)), part)
        written = jnp.where(words != 0, bits, 0).sum(axis=1, dtype=jnp.int32)
        dirty = once(written & ~bit(hit - first))
        merit = ways.age[:, first : first + _WORD_WAYS] * MOST_WAYS + (first + own)
        merits.append(jnp.where(dirty[:, None] & 1 << own != 0, merit, -1).max(axis=1))
    age, way = jnp.divmod(once(latest(*merits)), MOST_WAYS)
    entry, is_due = row * width + way, (ways.age < age[:, None]).sum(axis=1) >= most
    words = take(table.words, entry) * is_due[:, None]
    return Stale(entry, take(table.line.reshape(-1), entry), words)


def cleaned(table: tags.Tags, stale: Stale, where: Bool[Array, " slices"]) -> tags.Tags:
    words = stale.words * jnp.array([0, 1])
    return table._replace(words=put(table.words, stale.entry, words, where))


def policy_after(
    setup: Setup, policy: Running, found: Found, served: Bool[Array, " slices"]
) -> Running:
    row = found.probe.entry // setup.shape.l2_ways
    state = jax.tree.map(
        lambda sets, new: put(sets, row, new, served), policy.state, found.policy_state
    )
    return policy.after(state, served & found.breaches)

"""A table of sectored cache lines, for L1 and L2."""

from typing import NamedTuple

import numpy as np

from diffperf.engine.arrays import NEVER, columns, once, over, put, rows_of, take
from diffperf.support.array_types import Bool, Float, Int
from diffperf.support.deferred import Array, jax, jnp

SECTORS = 4
WAY_BITS = 6
OLDEST = (1 << 24) - 1
NO_LINE = -1
MOST_MERGED = 255  # a byte counts them
# While the time of a fill is not known, a float beyond NEVER holds the last packet that awaits it.
_FIRST_AWAITED, _AWAITED_STEP = 2.0**100, 2.0**77
SECTOR = np.arange(SECTORS, dtype=np.int32)[:, None]


class Tags(NamedTuple):
    line: Int[Array, "sets ways"]
    used: Int[Array, "sets ways"]  # the owner's clock at the last use; it may wrap
    filled: Float[Array, "sets*ways 4"]  # when each sector's data arrives; see `is_awaited`
    words: Int[Array, "sets*ways 2"]  # `written` and `merged`; see `Line`


class Line(NamedTuple):
    """One entry in each lane."""

    filled: Float[Array, "4 lanes"]
    written: Int[Array, " lanes"]  # a bit for each 4-byte word that a store has changed
    merged: Int[Array, " lanes"]  # a byte for each sector: requests that share its last miss

    def or_blank(self, keep: Bool[Array, " lanes"]) -> "Line":
        return Line(jnp.where(keep, self.filled, NEVER), self.written * keep, self.merged * keep)


class Probe(NamedTuple):
    entry: Int[Array, " lanes"]  # the line's if it was found, else the one to replace
    found: Bool[Array, " lanes"]
    age: Int[Array, " lanes"]
    occupant: Int[Array, " lanes"]  # the line that the entry holds now
    contents: Line


def is_absent(filled: Float[Array, "..."]) -> Bool[Array, "..."]:
    return filled == NEVER


def is_awaited(filled: Float[Array, "..."]) -> Bool[Array, "..."]:
    """The sector has been asked for, and no reply is known yet."""
    return filled > NEVER


def last_waiter(filled: Float[Array, "..."]) -> Int[Array, "..."]:
    """Of a sector that `is_awaited`."""
    return (jnp.maximum(filled - _FIRST_AWAITED, 0) * (1 / _AWAITED_STEP)).astype(jnp.int32)


def empty_tags(sets: int, ways: int) -> Tags:
    return Tags(
        line=jnp.full((sets, ways), NO_LINE, jnp.int32),
        used=jnp.full((sets, ways), -OLDEST, jnp.int32),
        filled=jnp.full((sets * ways, SECTORS), NEVER, jnp.float32),
        words=jnp.zeros((sets * ways, 2), jnp.int32),
    )


def probe(
    tags: Tags,
    set_index: Int[Array, " lanes"],
    line: Int[Array, " lanes"],
    clock: Int[Array, " lanes"],
) -> Probe:
    """Look for `line` in its set, and else for the least recently used way."""
    way = jnp.arange(tags.line.shape[1], dtype=jnp.int32)
    hit = way_of(rows_of(tags.line, set_index) == line[:, None])
    ages = jnp.clip(once(clock)[:, None] - rows_of(tags.used, set_index), 0, OLDEST)
    oldest = once(once(ages << WAY_BITS | way).max(axis=1)) & (1 << WAY_BITS) - 1
    return read(tags, set_index * len(way) + jnp.where(hit >= 0, hit, oldest), hit >= 0, clock)


def way_of(holds: Bool[Array, "lanes ways"]) -> Int[Array, " lanes"]:
    """-1 for none."""
    return once(jnp.where(holds, jnp.arange(holds.shape[1], dtype=jnp.int32), -1).max(axis=1))


def read(
    tags: Tags,
    entry: Int[Array, " lanes"],
    found: Bool[Array, " lanes"],
    clock: Int[Array, " lanes"],
) -> Probe:
    occupant, used = (take(table.reshape(-1), entry) for table in (tags.line, tags.used))
    filled = take(tags.filled, entry).T
    # Tying the entry to this read orders it before `install`, which then needs no copy.
    entry, occupant, age = jax.lax.optimization_barrier((entry, occupant, clock - used))
    return Probe(
        entry=entry,
        found=found,
        age=age,
        occupant=occupant,
        contents=Line(filled, *columns(take(tags.words, entry))),
    )


def install(
    tags: Tags,
    entry: Int[Array, " lanes"],
    line: Int[Array, " lanes"],
    clock: Int[Array, " lanes"],
    contents: Line,
    where: Bool[Array, " lanes"],
) -> Tags:
    return Tags(
        line=put(tags.line.reshape(-1), entry, line, where).reshape(tags.line.shape),
        used=put(tags.used.reshape(-1), entry, clock, where).reshape(tags.used.shape),
        filled=put(tags.filled, entry, contents.filled.T, where),
        words=put(tags.words, entry, jnp.stack(contents[1:], axis=-1), where),
    )


def each_sector(mask: Int[Array, " lanes"]) -> Bool[Array, "4 lanes"]:
    return mask >> SECTOR & 1 == 1


def mask_of(chosen: Bool[Array, "4 lanes"]) -> Int[Array, " lanes"]:
    return over(jnp.add, chosen * (1 << SECTOR))


def any_of(chosen: Bool[Array, "4 lanes"]) -> Bool[Array, " lanes"]:
    return once(over(jnp.logical_or, chosen))


def byte_of(word: Int[Array, " lanes"], sector: Bool[Array, "4 lanes"]) -> Int[Array, " lanes"]:
    return over(jnp.add, sector_bytes(word) * sector)


def count_before(counts: Array) -> Int[Array, "4 lanes"]:
    """For each sector, the sum over those before it."""
    return over(jnp.add, counts[:, None] * (SECTOR[:, None] < SECTOR).astype(np.int32))


def sector_bytes(word: Int[Array, " lanes"]) -> Int[Array, "4 lanes"]:
    """The byte that `Line.written` or `Line.merged` holds for each sector."""
    return word >> 8 * SECTOR & 255


def count(chosen: Bool[Array, "4 lanes"]) -> Int[Array, " lanes"]:
    return once(over(jnp.add, chosen * 1))


def last(chosen: Bool[Array, "4 lanes"], cycles: Float[Array, "4 lanes"]) -> Float[Array, " lanes"]:
    """The latest of the chosen sectors' times, or 0."""
    return once(over(jnp.maximum, jnp.where(chosen, cycles, 0)))


def after_store(line: Line, words: Int[Array, " lanes"], cycle: Float[Array, " lanes"]) -> Line:
    """A store fetches nothing, so a sector can be read only once all of it is written."""
    written = line.written | words
    completed = (sector_bytes(written) == 255) & is_absent(line.filled)
    return line._replace(filled=jnp.where(completed, cycle, line.filled), written=written)


def after_load(
    line: Line, missing: Bool[Array, "4 lanes"], merging: Bool[Array, "4 lanes"], waiter: Array
) -> Line:
    """`waiter`, a number of 23 bits, becomes the last in the lists of those that are awaited."""
    merged = jnp.where(missing, 1, jnp.minimum(sector_bytes(line.merged) + merging, MOST_MERGED))
    waits = missing | (merging & is_awaited(line.filled))
    return line._replace(
        filled=jnp.where(waits, _FIRST_AWAITED + waiter * _AWAITED_STEP, line.filled),
        merged=over(jnp.add, merged << 8 * SECTOR),
    )

"""From L1's four banks, one for each sector of a line, through the miss queue to the crossbar.

A miss needs a place in the queue and, if it is a load, an MSHR. While those are scarce the lowest
bank takes each one that frees, so a burst of lines leaves sector by sector, and all of them late.
"""

from typing import NamedTuple

from diffperf.engine.arrays import NEVER, earliest, latest, once, over, take
from diffperf.engine.buffers.queues import Fifo, Pool, empty_fifo, empty_pool
from diffperf.engine.buffers.tags import SECTOR, SECTORS, count_before
from diffperf.engine.fields import Values, choice, continuous
from diffperf.engine.l1 import backpressure
from diffperf.engine.shape import ASYNCHRONOUS, Shape
from diffperf.engine.sm.pipeline import Blocker
from diffperf.engine.uncore import crossbars
from diffperf.support.array_types import Bool, Float, Int
from diffperf.support.deferred import Array, jax, jnp

_QUEUE_SECTORS = 15
_BANK_SECTORS = 256
_ON_TIME_CYCLES = 2
_ORDER_MASK = (1 << 28) - 1


FIELDS = {
    "l1.sector_cycles": continuous("cycles", 0.25, 16, "Time for a sector to leave for L2, or to come back", default=1.0),  # noqa: E501
    "l1.store_cycles": continuous("cycles", 0, 100, "Further time for each line of a store, or of whatever else passes L1, to leave", default=0.0),  # noqa: E501
    "l1.mshrs": continuous("sectors", 1, 65_536, "Distinct misses in flight per SM", "gpgpu_cache:dl1[10]"),  # noqa: E501
    "l1.bank_priority": choice(bool, "Misses that wait leave by bank, each line's first sector before any second; or else line by line", default=True),  # noqa: E501
}  # fmt: skip


class Miss(NamedTuple):
    packet: Int[Array, "..."]
    request: Int[Array, "..."]  # its number in the SM, twice, plus 1 if it needs an MSHR
    flight: Int[Array, "..."] | None  # kept only where one request can have many lines: a bulk copy


class MissQueue(NamedTuple):
    banks: Fifo  # of `Miss`, with a lane for each bank of each SM
    # The first of each bank, kept at hand; its cycle is NEVER if there is none.
    first: Miss
    first_cycle: Float[Array, "4 sms"]
    mshrs: Pool
    entered: Float[Array, " sms"]  # when the last miss did
    free: Float[Array, " sms"]  # the queue's way out
    last_request: Int[Array, " sms"]  # that took it

    @property
    def waiting(self) -> Int[Array, "4 sms"]:
        return self.banks.places.held

    @property
    def any_waiting(self) -> Bool[Array, " sms"]:
        return over(jnp.maximum, self.waiting) > 0

    @property
    def has_room(self) -> Bool[Array, " sms"]:
        return over(jnp.maximum, self.waiting) < _BANK_SECTORS

    def passed(self, looked_up: Int[Array, " sms"]) -> Int[Array, " sms"]:
        """The requests before the oldest that still has a sector in a bank."""
        oldest = jnp.where(self.first_cycle < NEVER, self.first.request >> 1, looked_up)
        return over(jnp.minimum, oldest)


class Sender(NamedTuple):
    """Everything that a miss changes as it leaves its bank."""

    queue: MissQueue
    outgoing: Fifo
    stages: backpressure.Stages


class Choice(NamedTuple):
    cycle: Float[Array, " sms"]  # at which the next miss enters the queue; NEVER if not known
    bank: Int[Array, " sms"]
    lacks_mshr: Bool[Array, " sms"]


def empty_miss_queue(shape: Shape) -> MissQueue:
    sms, has_bulk = shape.sms, ASYNCHRONOUS in shape.on
    times, numbers = jnp.zeros(sms, jnp.float32), jnp.zeros((SECTORS, sms), jnp.int32)
    miss = Miss(numbers, numbers, numbers if has_bulk else None)
    return MissQueue(
        empty_fifo(_BANK_SECTORS, numbers.shape, miss),
        miss,
        jnp.full(numbers.shape, NEVER, jnp.float32),
        empty_pool(shape.l1_mshrs, sms),
        times,
        times,
        numbers[0] - 1,
    )


def add(queue: MissQueue, miss: Miss, cycle: Array, where: Bool[Array, "4 sms"]) -> MissQueue:
    leads = where & (queue.first_cycle >= NEVER)
    miss = miss._replace(flight=None) if queue.first.flight is None else miss
    return queue._replace(
        banks=queue.banks.push(miss, cycle, where),
        first=jax.tree.map(lambda new, old: jnp.where(leads, new, old), miss, queue.first),
        first_cycle=jnp.where(leads, cycle, queue.first_cycle),
    )


def cleared(machine: Values, queue: MissQueue, sectors: Bool[Array, "4 sms"]) -> Array:
    """About when a hit on `sectors` is past the misses before it in their banks."""
    ahead = queue.waiting + count_before(queue.waiting)
    last = over(jnp.maximum, jnp.where(sectors & (queue.waiting > 0), ahead, 0))
    start = latest(queue.entered, queue.free - _QUEUE_SECTORS * machine["l1.sector_cycles"])
    return start + last * machine["l1.sector_cycles"]


def choose(machine: Values, queue: MissQueue, outgoing: Fifo) -> Choice:
    room = latest(
        queue.entered,
        queue.free - _QUEUE_SECTORS * machine["l1.sector_cycles"],
        outgoing.opens(_QUEUE_SECTORS + crossbars.BUFFER_SECTORS),
    )
    mshr = latest(room, queue.mshrs.opens(machine["l1_mshrs"]))
    needs_mshr = queue.first.request & 1 == 1
    ready = once(latest(queue.first_cycle, jnp.where(needs_mshr, mshr, room)))
    cycle = over(earliest, ready)
    order = queue.first.request >> 1 if queue.first.flight is None else queue.first.flight
    order = jnp.where(machine["l1.bank_priority"], 0, order & _ORDER_MASK)
    rank = jnp.where(ready == cycle, order * SECTORS + SECTOR, jnp.iinfo(jnp.int32).max)
    return once(Choice(cycle, over(jnp.minimum, rank) & (SECTORS - 1), mshr > room))


def step(machine: Values, before: Sender, choice: Choice, due: Bool[Array, " sms"]) -> Sender:
    queue, outgoing, stages = before
    chosen = jnp.where(due, choice.bank, -1) == SECTOR
    packet, request, arrived = (
        over(jnp.add, jnp.where(chosen, each, 0)) for each in (*queue.first[:2], queue.first_cycle)
    )
    leaves = latest(choice.cycle, queue.free)
    late = due & (choice.cycle > arrived + _ON_TIME_CYCLES)
    blocker = jnp.where(choice.lacks_mshr & (request & 1 == 1), Blocker.MSHRS, Blocker.NETWORK)
    opens_store = (request & 1 == 0) & (request != queue.last_request)
    busy_cycles = machine["l1.sector_cycles"] + opens_store * machine["l1.store_cycles"]
    queue = _next_of_bank(queue, chosen)._replace(
        mshrs=queue.mshrs.hold(request & 1),
        entered=jnp.where(due, choice.cycle, queue.entered),
        free=jnp.where(due, leaves + busy_cycles, queue.free),
        last_request=jnp.where(due, request, queue.last_request),
    )
    stages = backpressure.record_delay(stages, request >> 1, choice.cycle, blocker, late)
    return Sender(queue, outgoing.push(packet, leaves, due), stages)


def _next_of_bank(queue: MissQueue, chosen: Bool[Array, "4 sms"]) -> MissQueue:
    banks = queue.banks.drop(chosen)
    places = banks.places
    row = over(jnp.add, jnp.where(chosen, places.row(places.freed), 0))
    following = jax.tree.map(lambda field: take(field, row), banks.items)
    cycle = jnp.where(places.held > 0, take(places.cycles, row), NEVER)
    return queue._replace(
        banks=banks,
        first=jax.tree.map(lambda new, old: jnp.where(chosen, new, old), following, queue.first),
        first_cycle=jnp.where(chosen, cycle, queue.first_cycle),
    )

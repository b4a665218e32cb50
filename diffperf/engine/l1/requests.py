"""What L1 looks up: one line of an access."""

from typing import NamedTuple

from diffperf.engine.arrays import columns, is_any, once, snap, take
from diffperf.engine.buffers.tags import each_sector
from diffperf.engine.fields import continuous
from diffperf.engine.l1.accesses import Access, AccessQueue, oldest
from diffperf.engine.program import OpInfo, Setup
from diffperf.support.array_types import Bool, Float, Int
from diffperf.support.deferred import Array, jax, jnp
from diffperf.trace.kernel import BULK, NO_REGISTER, Kind

FIELDS = {
    "bulk.issue_cycles": continuous("cycles", 0, 1500, "That a bulk copy takes before its lines, which then leave as fast as misses do", default=33.0),  # noqa: E501
}  # fmt: skip


class Request(NamedTuple):
    """The next line of each SM's oldest access."""

    info: OpInfo
    handed_on: Float[Array, " sms"]  # by the LD/ST unit, if nothing stalls
    passes: Float[Array, " sms"]  # its share of the instruction's
    is_store: Bool[Array, " sms"]
    is_bulk: Bool[Array, " sms"]
    is_last: Bool[Array, " sms"]  # of its access
    is_awaited: Bool[Array, " sms"]  # its warp waits for the replies
    line: Int[Array, " sms"]
    sectors: Bool[Array, "4 sms"]
    packets_left: Int[Array, " sms"]  # more than its sectors, if lanes of an atomic collide
    words: Int[Array, " sms"]  # that it changes
    l2_slice: Int[Array, " sms"]
    address: Int[Array, " sms"]  # in lines, modulo ADDRESS_LINES


def next_request(setup: Setup, queue: AccessQueue) -> Request:
    access = oldest(queue)
    row = jnp.where(queue.pushed > queue.popped, access.request + queue.requests_done, 0)
    line, sectors, packets, words = columns(take(setup.program.requests, row))
    line = once(jnp.where(line < 0, _local_line(setup, access, ~line), line))
    info = setup.code.info_of(access.op)
    lines = jnp.maximum(info.requests, 1)
    l2_slice, _, _, address = columns(take(setup.program.placement, line))
    is_store = is_any(info.kind, Kind.STORE, Kind.LOCAL_STORE, Kind.BULK_STORE)
    reduces = (info.kind == Kind.ATOMIC) & (info.destination == NO_REGISTER)
    needs_no_answer = is_store | (reduces & ~setup.machine["sm.atomics_hold_warp"])
    done, is_bulk = queue.requests_done + 1, once(is_any(info.kind, *BULK))
    after_cycles, passes = snap(done * info.passes / lines), snap(info.passes / lines)
    if setup.code.requests is not None:  # a copy's issue also keeps the next copy waiting
        issue_cycles = setup.machine["bulk.issue_cycles"]
        after_cycles = jnp.where(is_bulk, issue_cycles + done, after_cycles)
        passes = jnp.where(is_bulk, jnp.where(done == lines, issue_cycles + 1, 1), passes)
    return Request(
        info,
        once(access.start + after_cycles),
        once(passes),
        once(is_store),
        is_bulk,
        once(done == lines),
        once(~needs_no_answer | setup.machine["sm.exit_waits_for_stores"]),
        line,
        each_sector(sectors),
        packets - queue.packets_done,
        words,
        l2_slice,
        address,
    )


def _local_line(setup: Setup, access: Access, word: Int[Array, " sms"]) -> Int[Array, " sms"]:
    """Local memory belongs to a warp slot, and lies as in Accel-Sim.

    The same word of all resident warps is together: by the block's place, then its SM.
    """
    sms, warps = setup.machine["sm.count"], setup.program.warps_per_block
    lane, member = (
        jnp.arange(len(word), dtype=jnp.int32),
        jax.lax.div(access.slot, len(word)) - access.block_start,
    )
    first = setup.program.first_local_line + word * (setup.launch.resident_blocks * sms * warps)
    return first + access.block_start * sms + lane * warps + member

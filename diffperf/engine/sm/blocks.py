"""Thread blocks: barriers, completion and dispatch."""

import math
from typing import NamedTuple

from diffperf.engine.arrays import NEVER, bit, columns, earliest, is_any, latest, once, over, take
from diffperf.engine.asynchronous import clusters
from diffperf.engine.component import Component, Counts, count, no_counts
from diffperf.engine.fields import Values, choice, continuous, counted
from diffperf.engine.program import Setup
from diffperf.engine.shape import SUBCORES
from diffperf.engine.sm import named_barriers
from diffperf.engine.sm.schedulers import Issue
from diffperf.engine.sm.warps import AT_BARRIER, Cursor, Warps
from diffperf.support.array_types import Bool, Float, Int
from diffperf.support.deferred import Array, jnp
from diffperf.trace.kernel import Kind

SM_STEP = 16  # a whole number of vectors
CUT_CHANNELS = 4
_FIRST_ISSUE_CYCLES = 2  # after a block's dispatch
_SHORTEST_DRAIN_CYCLES = 4  # from a warp's last issue to its retirement


FIELDS = {
    "clock.core_mhz": continuous("MHz", 1, 100_000, "SM clock; a cycle is one of its periods", "gpgpu_clock_domains[0]"),  # noqa: E501
    "clock.base_mhz": continuous("MHz", 0, 100_000, "The SM clock under `profiled=true`; 0 for the same", default=0.0),  # noqa: E501
    "launch.profiled_cycles": continuous("cycles", 0, 1_000_000, "`launch.kernel_cycles` under `profiled=true`; 0 for the same", default=0.0),  # noqa: E501
    "launch.kernel_cycles": continuous("cycles", 0, 1_000_000, "Delay before a kernel's first block", "gpgpu_kernel_launch_latency"),  # noqa: E501
    "launch.per_block_cycles": continuous("cycles", 0, 10_000, "Further launch delay for each block of the grid", "gpgpu_TB_launch_latency"),  # noqa: E501
    "launch.block_turnover_cycles": continuous("cycles", 0, 100_000, "Delay between a block's end and the next one's start in its slot", default=0.0),  # noqa: E501
    "launch.dispatch_cycles": continuous("cycles", 0, 1000, "Time between any two blocks of the whole GPU", default=0.0),  # noqa: E501
    "launch.copies_warm_l2": choice(bool, "Every copy from the host warms L2, not only those below 4 GiB", default=False),  # noqa: E501
    "link.gbytes_per_s": continuous("GB/s", 0.1, 100_000, "Peak of the link to the host, each way. It times a program's copies, and kernels that use the host's memory", default=31.5),  # noqa: E501
    "sm.count": counted("SMs", 1, 512, "Streaming multiprocessors, of four sub-cores each", "gpgpu_n_clusters", traced_up_to=144),  # noqa: E501
    "sm.blocks": counted("blocks", 1, 32, "Block slots per SM", "gpgpu_shader_cta"),
    "sm.barriers": counted("barriers", 16, 512, "Barriers per SM. A block takes all up to the highest that it names", default=512),  # noqa: E501
    "sm.barrier_cycles": continuous("cycles", 1, 1000, "From a barrier's last arrival to its warps' next issue", default=1.0),  # noqa: E501
    "sm.arrival_cycles": continuous("cycles", 0, 100, "Time between the arrivals at an SM's barriers. Unless it is 0, each also takes a pass of the LD/ST unit", default=0.0),  # noqa: E501
    "sm.registers": counted("registers", 1024, 1 << 20, "32-bit registers per SM", "gpgpu_shader_registers"),  # noqa: E501
    "sm.register_granule": counted("registers", 32, 1024, "A warp's registers are rounded up to a multiple of this", step=32, default=128),  # noqa: E501
    "sm.register_files": counted("files", 1, 4, "Equal parts of `sm.registers`, of which a warp uses only one", allowed=(1, 2, 4), default=1),  # noqa: E501
    "sm.compute_capability": counted("", 0, 999, "86 for sm_86, or 0 if unknown. It tells what `run` compiles for, which traces are of another architecture, and whether it has the asynchronous units", "gpgpu_ptx_force_max_capability", default=0),  # noqa: E501
    "shared.capacity_kib": continuous("KiB", 0, 4096, "Most shared memory that an SM's blocks can hold", "gpgpu_shmem_size", accelsim_scale=1024),  # noqa: E501
    "shared.carveouts_kib": choice(tuple, "Sizes that shared memory can take out of L1; empty if the two are separate", "gpgpu_shmem_option", unit="KiB"),  # noqa: E501
    "shared.reserved_bytes": counted("bytes", 0, 65_536, "Shared memory that each block takes beyond its own", default=0),  # noqa: E501
    "shared.granule_bytes": counted("bytes", 1, 4096, "A block's shared memory is rounded up to a multiple of this", default=1),  # noqa: E501
}  # fmt: skip


_COUNTERS = {
    "vacant_subcore_cycles": "For which a sub-core held no warp",
    "vacant_sm_cycles": "For which an SM held none",
}


class Blocks(NamedTuple):
    dispatched: Int[Array, ""]
    next_turn: Float[Array, ""]  # of the one dispatcher
    alive: Int[Array, "4 sms"]  # bit `row`: that warp has instructions left
    running: Int[Array, "4 sms"]  # likewise, and it is not at a barrier
    last_arrival: Float[Array, " sms"]
    dispatcher_free: Float[Array, " sms"]  # an SM takes one block a cycle
    vacancy: Float[Array, " sms"]  # when the SM has room for the next block; NEVER if unknown
    vacant_place: Int[Array, " sms"]
    named: named_barriers.NamedBarriers | None
    counts: Counts


def _no_blocks(setup: Setup, _: None) -> Blocks:
    masks = jnp.zeros((SUBCORES, setup.shape.sms), jnp.int32)
    times, counts = masks[0].astype(jnp.float32), no_counts(_COUNTERS, setup.shape.sms)
    return Blocks(
        jnp.int32(0),
        jnp.float32(0),
        masks,
        masks,
        times,
        times,
        times + NEVER,
        masks[0],
        named_barriers.none_reached(setup.shape),
        counts,
    )


def _sizes(values: Values) -> dict[str, int]:
    """Compiling takes longer than most runs, so the smallest shape is that of the default GPU."""
    # A cut of a GPU, with few SMs and channels, needs its own compilation in any case.
    fewest = SM_STEP if values["dram.channels"] <= CUT_CHANNELS else 48
    return {"sms": max(fewest, math.ceil(values["sm.count"] / SM_STEP) * SM_STEP)}


def _rows_of_block(start: Int[Array, "... sms"], warps: Int[Array, ""]) -> Int[Array, "4 ... sms"]:
    """For each sub-core, a bit for every row that the block with first slot `start` holds."""
    subcore = jnp.arange(SUBCORES, dtype=jnp.int32).reshape((-1,) + (1,) * start.ndim)
    first, end = ((slot - subcore + SUBCORES - 1) >> 2 for slot in (start, start + warps))
    return bit(end) - bit(first)


def synchronise(
    setup: Setup,
    blocks: Blocks,
    warps: Warps,
    issue: Issue,
    op: Int[Array, "4 sms"],
    cursor: Cursor,
    ldst_free: Float[Array, " sms"],
) -> tuple[Blocks, Warps, Float[Array, " sms"]]:
    """Let issuing warps arrive at a barrier or exit, and open the barriers that are complete.

    Also returns when the LD/ST unit is free after their arrivals.
    """
    exits = issue.happens & cursor.finished
    stops = once(exits | (issue.happens & (cursor.last_kind == Kind.BARRIER)))
    alive = once(blocks.alive & ~jnp.where(exits, bit(issue.row), 0))
    running = once(blocks.running & ~jnp.where(stops, bit(issue.row), 0))
    members = once(_rows_of_block(cursor.block_start, setup.program.warps_per_block))
    named, arrives, completed = blocks.named, stops, jnp.int32(0)
    if named is not None:
        at_barrier = issue.happens & is_any(cursor.last_kind, Kind.BARRIER, Kind.ARRIVAL)
        named, completed = named_barriers.arrive(
            setup, named, issue, op, cursor.block_start, members, at_barrier
        )
        completed &= alive & ~running
        running, arrives = running | completed, stops | at_barrier
    last_arrival, ldst_free = _arrive(setup, blocks, issue, arrives, arrives & ~exits, ldst_free)

    opens = once(stops & (over(jnp.bitwise_or, members & running[:, None]) == 0))
    ends = exits & (over(jnp.bitwise_or, members & alive[:, None]) == 0)
    freed = jnp.where(opens, members, 0).swapaxes(0, 1)
    opening = last_arrival + setup.machine["sm.barrier_cycles"]
    released, opening = once((over(jnp.bitwise_or, freed) & alive, opening))
    if named is not None:
        named, released = (
            named_barriers.reset(named, cursor.block_start, opens),
            released | completed,
        )

    row = jnp.arange(len(warps.unit), dtype=jnp.int32)[:, None, None]
    waiting = jnp.where((alive & ~running) >> row & 1 == 1, AT_BARRIER, warps.sync_until)
    sync_until = jnp.where(released >> row & 1 == 1, opening, waiting)
    # The exact time is worked out between rounds; until then the SM must not run past it.
    ended = over(jnp.minimum, once(jnp.where(ends, issue.cycle + _SHORTEST_DRAIN_CYCLES, NEVER)))
    wanted = blocks.dispatched < setup.launch.blocks
    blocks = blocks._replace(
        alive=alive,
        running=running | released,
        last_arrival=last_arrival,
        named=named,
        vacancy=jnp.where(wanted, earliest(blocks.vacancy, ended), NEVER),
    )
    return blocks, warps._replace(sync_until=sync_until), ldst_free


def _arrive(
    setup: Setup,
    blocks: Blocks,
    issue: Issue,
    arrives: Bool[Array, "4 sms"],
    queues: Bool[Array, "4 sms"],
    ldst_free: Float[Array, " sms"],
) -> tuple[Float[Array, " sms"], Float[Array, " sms"]]:
    """An SM takes its warps' arrivals one after another, each after a pass of the LD/ST unit."""
    warps = over(jnp.add, queues * 1)
    first = once(jnp.where(warps > 0, over(jnp.minimum, jnp.where(queues, issue.cycle, NEVER)), 0))
    taken = warps * setup.machine["sm.arrival_cycles"]
    passed = once(jnp.where(taken > 0, latest(ldst_free, first) + warps, 0))
    in_turn = latest(blocks.last_arrival, first) + taken
    arrived = over(jnp.maximum, jnp.where(arrives, issue.cycle, 0))
    return latest(in_turn, passed, arrived), jnp.where(taken > 0, passed, ldst_free)


def find_vacancies(setup: Setup, blocks: Blocks, warps: Warps) -> Blocks:
    """Find the place in each SM whose block retires first."""
    sms = len(blocks.vacancy)
    retires = once(latest(warps.present_until, warps.absent_until)).reshape(-1, sms)
    retires = clusters.over_cluster(setup, latest, retires)
    first, vacant_place = jnp.full(sms, NEVER, jnp.float32), jnp.zeros(sms, jnp.int32)
    end = retires[0]
    size = setup.program.warps_per_block
    places, members = jnp.divmod(jnp.arange(len(retires), dtype=jnp.int32), size)
    last = (members == size - 1) & (places < setup.launch.resident_blocks)
    for retired, place, opens, closes in zip(retires, places, members == 0, last, strict=True):
        end = jnp.where(opens, retired, latest(end, retired))
        sooner = closes & (end < first)
        first, vacant_place = jnp.where(sooner, end, first), jnp.where(sooner, place, vacant_place)
    wanted = (jnp.arange(sms) < clusters.usable_sms(setup)) & (
        blocks.dispatched < setup.launch.blocks
    )
    return blocks._replace(
        vacancy=jnp.where(wanted, latest(first, blocks.dispatcher_free), NEVER),
        vacant_place=vacant_place,
    )


def _turnover_cycles(setup: Setup, block: Int[Array, "..."]) -> Float[Array, "..."]:
    """Only a block that replaces another pays for it."""
    replaces = block >= clusters.usable_sms(setup) * setup.launch.resident_blocks
    return jnp.where(replaces, setup.machine["launch.block_turnover_cycles"], 0)


def next_start(setup: Setup, blocks: Blocks) -> Float[Array, " sms"]:
    """No block starts before this, so an SM need not know its next one any sooner."""
    return blocks.vacancy + _turnover_cycles(setup, blocks.dispatched)


class Arrival(NamedTuple):
    """The blocks that one dispatch hands out, at most one to each SM."""

    warps: Bool[Array, "rows 4 sms"]  # the slots that get a warp
    rows: Int[Array, "4 sms"]  # the same, with a bit for each
    block: Int[Array, " sms"]
    cycle: Float[Array, " sms"]  # from which the block counts as resident


def dispatch(
    setup: Setup,
    blocks: Blocks,
    warps: Warps,
    asking: Bool[Array, " sms"],
) -> tuple[Blocks, Warps, Arrival]:
    """Give the next blocks to the SMs that ask, in the order in which they had room."""
    program, sm = setup.program, jnp.arange(len(asking))
    vacancy = blocks.vacancy
    before = (vacancy[:, None] < vacancy) | ((vacancy[:, None] == vacancy) & (sm[:, None] < sm))
    block = blocks.dispatched + (before & asking[:, None]).sum(axis=0, dtype=jnp.int32)
    served = asking & (block < setup.launch.blocks)

    block_start = blocks.vacant_place * program.warps_per_block
    slot = jnp.arange(len(warps.unit) * SUBCORES, dtype=jnp.int32).reshape(-1, SUBCORES, 1)
    member = slot - block_start
    placed = served & (member >= 0) & (member < program.warps_per_block)
    warp = jnp.where(placed, program.first_warp + block * program.warps_per_block + member, 0)
    # Flat, since code for each row of slots would take long to compile.
    position, end, request, op = columns(take(program.warps, warp.reshape(-1)))
    new = placed & (position < end).reshape(placed.shape)

    turn_cycles = setup.machine["launch.dispatch_cycles"]
    first_turn = latest(blocks.next_turn, jnp.where(served, vacancy, NEVER).min())
    turn = jnp.where(turn_cycles > 0, first_turn + (block - blocks.dispatched) * turn_cycles, 0)
    cycle = latest(vacancy, turn) + _turnover_cycles(setup, block)
    kind, past = jnp.int32(Kind.COMPUTE), jnp.float32(0)
    first_slot = jnp.broadcast_to(block_start, new.shape).reshape(-1)
    fresh = Cursor(
        position, end, request, op, kind, jnp.int32(0), first_slot, jnp.int32(0), past, past
    )
    warps = warps._replace(
        absent_until=jnp.where(new, cycle + _FIRST_ISSUE_CYCLES, warps.absent_until),
        port_until=jnp.where(new, cycle + _FIRST_ISSUE_CYCLES, warps.port_until),
        unit=jnp.where(new, setup.code.info_of(op).unit.reshape(new.shape), warps.unit),
        cursors=warps.cursors.moved(jnp.arange(new.size, dtype=jnp.int32), fresh, new.reshape(-1)),
        blame=warps.blame
        and warps.blame._replace(last_access=jnp.where(new, -1, warps.blame.last_access)),
    )
    rows = bit(jnp.arange(len(new), dtype=jnp.int32))[:, None, None]
    joined = jnp.where(new, rows, 0).sum(axis=0, dtype=jnp.int32)
    given = served.sum(dtype=jnp.int32)
    blocks = blocks._replace(
        dispatched=blocks.dispatched + given,
        next_turn=jnp.where(given > 0, first_turn + given * turn_cycles, blocks.next_turn),
        alive=blocks.alive | joined,
        running=blocks.running | joined,
        dispatcher_free=jnp.where(served, vacancy + 1, blocks.dispatcher_free),
    )
    return blocks, warps, Arrival(new, joined, block, cycle)


def count_vacancy(
    blocks: Blocks, warps: Warps, cycle: Float[Array, "..."], where: Bool[Array, "4 sms"]
) -> Blocks:
    """Count the time up to `cycle` for which the sub-cores of `where` and their SMs were empty."""
    held_until = warps.present_until.max(axis=0)
    subcore = jnp.where(where, latest(cycle - held_until, 0), 0)
    sm = jnp.where(where.any(axis=0), latest(cycle - held_until.max(axis=0), 0), 0)
    counts = count(blocks.counts, vacant_subcore_cycles=subcore.sum(axis=0), vacant_sm_cycles=sm)
    return blocks._replace(counts=counts)


DISPATCHER = Component(
    "Blocks go to the SMs in order, and their warps meet at barriers",
    _no_blocks,
    FIELDS,
    sizes=_sizes,
    next_event=lambda _, state: state.blocks.vacancy,
    holds_issue=lambda setup, state: next_start(setup, state.blocks),
    counters=_COUNTERS,
)

"""A kernel's ops as one design runs them: their operands, bank reads and times in the units."""

from types import ModuleType
from typing import Any

from diffperf.engine.arrays import bit, is_any, latest, snap, take
from diffperf.engine.fields import Values, choice, continuous, counted
from diffperf.engine.program import REUSE_SHIFT, Code, OpColumns, OpInfo
from diffperf.engine.shape import ASYNCHRONOUS, SUBCORES, Shape
from diffperf.engine.sm import control_bits, pipes, tensor
from diffperf.engine.sm.named_barriers import FEATURE
from diffperf.engine.sm.pipes import Route
from diffperf.isa.control import Control
from diffperf.isa.pipes import Pipe
from diffperf.isa.products import GROUP_WARPS
from diffperf.support.array_types import Float, Int
from diffperf.support.deferred import Array, jnp
from diffperf.trace.kernel import (
    FIRST_COPY_GROUP,
    NO_REGISTER,
    WARP_SIZE,
    ZERO_REGISTER,
    Kind,
    Unit,
)

BLOCK_FENCES = "sm.block_fence_cycles"

_ACCELSIM_PIPELINE_CYCLES = 5
_ACCELSIM_UNITS = {
    **{"int": "int", "fp32": "sp", "fp64": "dp", "sfu": "sfu", "branch": "spec_op_1"},
    **{"texture": "spec_op_2", "tensor": "spec_op_3", "uniform": "spec_op_4"},
}

FIELDS = {
    "sm.pipeline_cycles": continuous("cycles", 0, 100, "What a dependent issue pays on top of the unit's latency, with one or two sources per bank", default=5.0),  # noqa: E501
    "sm.ldst_lanes": counted("threads/cycle", 16, 32, "Threads that the LD/ST unit takes at once; with 16, every access holds it for two cycles or more", allowed=(16, 32), default=32),  # noqa: E501
    "sm.zero_register_dependences": choice(bool, "A write to RZ holds up its later readers", default=True),  # noqa: E501
    "sm.wide_operands": choice(bool, "An operand of 64 or 128 bits carries dependences in its other registers too, and is read from two banks", default=False, switch=True),  # noqa: E501
    "sm.operand_reuse": choice(bool, "A source that the instruction before had in the same place needs no read from its bank", default=False),  # noqa: E501
    "units.fp64.is_shared": choice(bool, "An SM's sub-cores share their FP64 lanes, so fewer than four warps get them all", default=False),  # noqa: E501
    "sm.fence_cycles": continuous("cycles", 0, 10_000, "For which a fence holds its warp, beyond the warp's loads", default=0.0),  # noqa: E501
    BLOCK_FENCES: continuous("cycles", 0, 10_000, "For which a fence of a block's scope holds its warp. It waits for no access and leaves L1 alone; 0 for like any other", default=0.0, switch=True),  # noqa: E501
    "l1.word_banks": choice(bool, "A global access goes through shared memory's banks, and has some four tags compared a cycle; or else a bank is a sector of the line", default=False),  # noqa: E501
    "shared.latency_cycles": continuous("cycles", 2, 10_000, "Shared-memory pipeline", "gpgpu_smem_latency"),  # noqa: E501
    "shared.wide_phases": choice(bool, "A shared access of 64 or 128 bits, or of matrices, is served in phases of 16 or 8 lanes, and an atomic lane by lane; or else only each lane's first word counts", default=False),  # noqa: E501
}  # fmt: skip
for _unit, _suffix in _ACCELSIM_UNITS.items():
    _option = f"trace_opcode_latency_initiation_{_suffix}"
    FIELDS[f"units.{_unit}.latency_cycles"] = continuous(
        "cycles", 1, 1500, "Time in the unit, interval included", f"{_option}[0]"
    )
    FIELDS[f"units.{_unit}.interval_cycles"] = continuous(
        "cycles",
        0.25,
        1500,
        "Time between instructions entering a sub-core's unit",
        f"{_option}[1]",
    )


def code_of(
    machine: Values, shape: Shape, ops: Int[Array, "ops columns"], warps: Int[Array, ""]
) -> Code:
    """`warps` are those that an SM holds."""

    def tracked(register: Array) -> Array:
        ignored = (register == ZERO_REGISTER) & ~machine["sm.zero_register_dependences"]
        return jnp.where(ignored, NO_REGISTER, register)

    given = OpColumns.of(ops)
    info, spans = OpInfo.unpack(given.info), given.operands
    passes = passes_of(jnp, machine, info.passes, given.banks & 255, given.banks >> 8)
    info = info._replace(destination=tracked(info.destination), passes=passes)
    route, subcores = _listed_route(machine, info, given.tensor), jnp.minimum(warps, SUBCORES)
    if pipes.SWITCH in shape.on:
        route = pipes.rerouted(jnp, machine, given.pipe, route, given.banks & 255, subcores)
        passes = jnp.maximum(passes, route.port == Unit.LDST)
        info = info._replace(unit=route.port)
    passes = jnp.where((given.pipe == Pipe.BLOCK_FENCE) & (machine[BLOCK_FENCES] > 0), 0, passes)
    info = info._replace(passes=passes)
    is_shared = machine["units.fp64.is_shared"] & (route.port == Unit.FP64)
    share = jnp.where(is_shared, subcores / SUBCORES, 1)
    route = Route(route.port, snap(share * route.interval_cycles), snap(route.latency_cycles))
    requests = products = None
    if ASYNCHRONOUS in shape.on:
        requests, products = given.requests, _product_timing(info, route, given.banks & 255)
        is_queued = info.kind == Kind.GROUP_PRODUCT  # the pipeline only hands it on
        route = Route(route.port, *(jnp.where(is_queued, 1, each) for each in route[1:]))
    cycles = jnp.stack(_timing(machine, info, route), axis=1)
    # From here on, a shared access's passes only say whether it has a conflict.
    is_unhindered = machine["shared.wide_phases"] & (passes == given.banks >> 8) & (passes > 0)
    info = info._replace(passes=jnp.where(is_unhindered, 1, passes))
    # The last of a group does not wait for the earlier group whose stand-in it reuses.
    awaited = jnp.where(info.destination >= FIRST_COPY_GROUP, NO_REGISTER, info.destination)
    sources = [tracked(source) for source in given.sources]
    registers, further_results = [awaited, *sources], None
    reused = (spans >> REUSE_SHIFT) * machine["sm.operand_reuse"]
    bank_reads = _bank_reads(machine, sources, reused)
    if "sm.wide_operands" in shape.on:  # such a one is awaited by its first register and its last
        further = [(spans >> 2 * place & 3) * machine["sm.wide_operands"] for place in range(6)]
        registers += [first + more for first, more in zip(registers, further, strict=True)]
        further_results = further[0]
        pairs = zip(sources, further[1:], strict=True)
        seconds = [jnp.where(more > 0, first + 1, NO_REGISTER) for first, more in pairs]
        bank_reads += _bank_reads(machine, seconds, reused)
    threes = zip(registers[::3], registers[1::3], registers[2::3], strict=True)
    operands = tuple(a | b << 10 | c << 20 for a, b, c in threes)
    padding = [bank_reads] * (len(operands) - 2)  # to a power of two
    words = jnp.stack([info.pack(), bank_reads, *operands, *padding], axis=1)
    control = None
    if control_bits.SWITCH in shape.on:
        control = jnp.where(machine[control_bits.SWITCH], given.control, Control().pack())
    barriers = given.barrier if FEATURE in shape.on else None
    atomic_turns = jnp.where(info.kind == Kind.ATOMIC, 1 + (given.pipe == Pipe.WIDE_ATOMIC), 0)
    return Code(words, further_results, cycles, barriers, control, atomic_turns, requests, products)


def _product_timing(
    info: OpInfo, route: Route, group_passes: Int[Array, " ops"]
) -> Float[Array, "ops 2"]:
    """A product is no faster than the banks give its group's operands."""
    passes = jnp.where(info.kind == Kind.GROUP_PRODUCT, group_passes, 0).astype(jnp.float32)
    cycles = jnp.where(passes > 0, latest(route.interval_cycles, passes), 0)
    in_banks = jnp.where(info.kind == Kind.SHARED, info.passes, passes / GROUP_WARPS)
    return jnp.stack([cycles, in_banks], axis=1)


def passes_of(xp: ModuleType, machine: Values, plain: Any, phased: Any, phases: Any) -> Any:
    """From those columns of `Ops`. `xp` is NumPy, or JAX's."""
    is_phased = xp.where(phases > 0, machine["shared.wide_phases"], machine["l1.word_banks"])
    return xp.where(is_phased & (phased > 0) & (plain > 0), phased, plain)


def _bank_reads(
    machine: Values, sources: list[Int[Array, " ops"]], reused: Int[Array, " ops"]
) -> Int[Array, " ops"]:
    reads = jnp.zeros_like(reused)
    for place, source in enumerate(sources):
        from_bank = (source <= ZERO_REGISTER) & (reused >> place & 1 == 0)
        reads += jnp.where(from_bank, bit(4 * (source % machine["subcore_banks"])), 0)
    return reads


def _listed_route(machine: Values, info: OpInfo, work: Int[Array, " ops"]) -> Route:
    def of_unit(what: str) -> Float[Array, " ops"]:
        cycles = [machine.get(f"units.{unit.name.lower()}.{what}_cycles", 0.0) for unit in Unit]
        return take(jnp.asarray(cycles), info.unit)

    latency, interval = of_unit("latency"), of_unit("interval")
    interval = jnp.where(info.kind == Kind.HALF, jnp.maximum(snap(interval / 2), 1), interval)
    product, on_tensor = snap(tensor.interval_cycles(jnp, machine, work)), info.unit == Unit.TENSOR
    latency = jnp.where(
        on_tensor & machine["units.tensor.by_shape"],
        latest(latency - interval, 0) + product,
        latency,
    )
    interval = jnp.where(on_tensor, product, interval)
    control = is_any(info.kind, Kind.EXIT, Kind.BARRIER, Kind.ARRIVAL)
    return Route(info.unit, jnp.where(control, 1, interval), jnp.where(control, 1, latency))


def _timing(
    machine: Values, info: OpInfo, route: Route
) -> tuple[Float[Array, " ops"], Float[Array, " ops"]]:
    passes = info.passes.astype(jnp.float32)
    shuffles = info.kind == Kind.COMPUTE
    loads_shared = shuffles | ((info.kind == Kind.SHARED) & (info.destination != NO_REGISTER))
    in_ldst = passes + jnp.where(loads_shared, machine["shared.latency_cycles"] + 1, 0)
    fence_cycles = jnp.where(info.is_block_fence, machine[BLOCK_FENCES], machine["sm.fence_cycles"])
    in_ldst += jnp.where(info.kind == Kind.FENCE, fence_cycles, 0)
    on_ldst = info.unit == Unit.LDST
    holds_ldst = jnp.where(passes == 1, snap(WARP_SIZE / machine["sm.ldst_lanes"]), passes)
    extra_cycles = machine["sm.pipeline_cycles"] - _ACCELSIM_PIPELINE_CYCLES  # negative on silicon
    return (
        jnp.where(on_ldst, holds_ldst, route.interval_cycles),
        jnp.where(on_ldst, in_ldst, route.latency_cycles + 2 + extra_cycles),
    )

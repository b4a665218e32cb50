"""Registration, launches, and what a program can ask about a kernel."""

import math
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import PurePath

import numpy as np

from diffperf.capture.emulator.faults import FailedAssertion
from diffperf.capture.emulator.program import Program
from diffperf.capture.runtime.calls.table import serves
from diffperf.capture.runtime.context import Context
from diffperf.capture.runtime.errors import Code, require
from diffperf.capture.runtime.log import Space, Task
from diffperf.capture.runtime.modules import Function
from diffperf.capture.runtime.properties import (
    MOST_BLOCK,
    MOST_GRID,
    MOST_THREADS,
    USUAL_SHARED_BYTES,
)
from diffperf.capture.toolchain.headers import structure
from diffperf.capture.toolchain.shared_names import shared_names
from diffperf.isa.terms import MOST_CLUSTER_BLOCKS, PORTABLE_CLUSTER_BLOCKS, WARP_SIZE
from diffperf.sim.occupancy import Needs, block_limit, most_registers, most_shared_bytes
from diffperf.support.errors import InputError
from diffperf.support.names import demangled
from diffperf.trace.array_names import ArrayNames, Buffer
from diffperf.trace.clusters import NO_CLUSTER, misfit

_LAUNCH_NS = 5_000
_DIM3 = struct.Struct("3I")
_MOST_DYNAMIC_BYTES, _CARVEOUT, _LARGE_CLUSTERS, _CLUSTER_POLICY = (
    8,
    9,
    14,
    15,
)  # of `cudaFuncAttribute`
_COOPERATIVE, _CLUSTER = 2, 4  # of `cudaLaunchAttributeID`
_LAUNCH_ATTRIBUTE = "i4x3i52x"
_READ_ONLY = 8  # a flag of cudaHostRegister

Dim3 = tuple[int, int, int]


@serves(0, True, __cudaRegisterFatBinary="Q")
def register_module(_: Context, wrapper: int) -> int:
    return wrapper


@serves(
    0, True, __cudaRegisterFatBinaryEnd="", __cudaRegisterHostVar="", __cudaRegisterUnifiedTable=""
)
def register_nothing(_: Context) -> None:
    pass


@serves(0, True, __cudaUnregisterFatBinary="Q")
def unregister_module(cuda: Context, module: int) -> None:
    cuda.flush(cuda.schedule.idle_ns)
    cuda.modules.unregister(module)


@serves(0, True, __cudaRegisterFunction="Q Q Q Q", __cudaRegisterVar="Q Q Q Q")
def register(cuda: Context, module: int, twin: int, _: int, name: int) -> None:
    cuda.modules.registered.setdefault(twin, (module, name))  # templates come once for each file


@serves(0, True, __cudaRegisterManagedVar="Q Q Q Q")
def register_managed(cuda: Context, module: int, pointer: int, _: int, name: int) -> None:
    cuda.modules.registered[pointer] = module, name
    cuda.modules.managed.setdefault(module, []).append(pointer)


@serves(0, True, __cudaInitModule="Q")
def start_module(cuda: Context, module: int) -> int:
    cuda.modules.load(module)
    return 1


@serves(0, True, __cudaGetKernel="Q Q", cudaGetKernel="Q Q", cudaGetFuncBySymbol="Q Q")
def get_kernel(cuda: Context, out: int, twin: int) -> None:
    cuda.put(out, "Q", twin)


def _most_dynamic_bytes(cuda: Context, function: Function) -> int:
    if function.most_dynamic_bytes is not None:
        return function.most_dynamic_bytes
    return min(USUAL_SHARED_BYTES, most_shared_bytes(cuda.gpu, 1)) - function.static_shared_bytes


def _resident_blocks(cuda: Context, function: Function, threads: int, dynamic_bytes: int) -> int:
    if threads > _most_threads(cuda, function) or dynamic_bytes > _most_dynamic_bytes(
        cuda, function
    ):
        return 0
    shared_bytes = function.static_shared_bytes + dynamic_bytes
    needs = Needs(-(-threads // WARP_SIZE), function.signature.registers, shared_bytes, 1, 0, 0, 0)
    return int(block_limit(np, needs, cuda.gpu))


def _most_threads(cuda: Context, function: Function) -> int:
    signature = function.signature
    warps = range(min(MOST_THREADS // WARP_SIZE, cuda.gpu.sm.warps), 0, -1)
    fitting = next((n for n in warps if most_registers(cuda.gpu, n) >= signature.registers), 0)
    return min(fitting * WARP_SIZE, signature.max_threads)


def _check_launch(
    cuda: Context, function: Function, grid: Dim3, block: Dim3, dynamic_bytes: int
) -> None:
    def check(condition: object, code: Code, problem: str, *values: object) -> None:
        if not condition:
            require(False, code, f"{demangled(function.name)} {problem.format(*values)}")

    threads = math.prod(block)
    is_within = all(
        0 < n <= most for n, most in zip(grid + block, MOST_GRID + MOST_BLOCK, strict=True)
    )
    check(
        is_within and threads <= MOST_THREADS,
        Code.INVALID_CONFIGURATION,
        "cannot have a grid of {} with blocks of {}",
        grid,
        block,
    )
    if (threads, dynamic_bytes) in function.fitting:
        return
    bound, room = function.signature.max_threads, _most_dynamic_bytes(cuda, function)
    check(
        threads <= bound,
        Code.INVALID_VALUE,
        "has launch bounds of {} threads, not {}",
        bound,
        threads,
    )
    check(
        dynamic_bytes <= room,
        Code.INVALID_VALUE,
        "may have {:,} bytes of dynamic shared memory, not {:,}",
        room,
        dynamic_bytes,
    )
    check(
        _resident_blocks(cuda, function, threads, dynamic_bytes),
        Code.LAUNCH_OUT_OF_RESOURCES,
        "does not fit an SM with {} threads of {} registers",
        threads,
        function.signature.registers,
    )
    function.fitting.add((threads, dynamic_bytes))


def _check_cluster(cuda: Context, function: Function, grid: Dim3, cluster: Dim3) -> None:
    most = min(function.most_cluster_blocks, cuda.gpu.sm.count)
    problem = misfit(cluster, grid)
    if function.loader.cubin.version < 90:
        problem = "clusters need code for sm_90 or later, as on gpu=h100"
    elif math.prod(cluster) > most:
        problem = f"a cluster may have {most} blocks, not {math.prod(cluster)}"
    require(not problem, Code.INVALID_CLUSTER_SIZE, f"in {demangled(function.name)}, {problem}")


def _arguments(cuda: Context, function: Function, pointers: int) -> list[bytes]:
    sizes = [size for _, size in function.signature.parameters]
    require(pointers or not sizes)
    values, heap = cuda.channel.gather(pointers, sizes) if sizes else [], cuda.heap
    for index in (index for index, size in enumerate(sizes) if size == 8):
        address = int.from_bytes(values[index], "little")
        if heap.registrations and (registration := heap.registration_at(address)):
            address, cuda.arrays = heap.copy_of(registration, address), None
            values[index] = address.to_bytes(8, "little")
        allocation = heap.allocation_at(address) if heap.holds(address) else None
        if allocation and allocation.space != Space.DEVICE and allocation.variable != "registered":
            cuda.held.watch(*allocation.buffer[1:])
    return values


def _host_buffers(cuda: Context, arguments: list[bytes]) -> tuple[Buffer, ...]:
    """Those that the arguments point into, also from within structures."""
    whole = (each[: len(each) // 8 * 8] for each in arguments)
    words = {word for each in whole for (word,) in struct.iter_unpack("Q", each)}
    found = map(cuda.heap.allocation_at, filter(cuda.heap.holds, words))
    return tuple(sorted({x.buffer for x in found if x and x.space == Space.PINNED}))


@contextmanager
def _sharing_registered(cuda: Context) -> Iterator[None]:
    shared = [each for each in cuda.heap.registrations.values() if each.copy]
    for each in shared:
        cuda.channel.move(each.copy, each.address, each.size_bytes)
    yield
    for each in shared:
        if not each.flags & _READ_ONLY:
            cuda.channel.move(each.address, each.copy, each.size_bytes)


def _names(cuda: Context, function: Function, program: Program) -> ArrayNames:
    if function.shared_names is None:
        file = PurePath(program.code.instructions[program.code.entry_row].path).name
        function.shared_names = shared_names(cuda.sites.source_named(file))
        cuda.arrays = None  # its module may be new
    if cuda.arrays is None:
        cuda.arrays = [each.buffer for each in cuda.heap.allocations.values()]
        cuda.arrays += cuda.modules.variables()
    return ArrayNames(cuda.arrays, function.shared_names)


def _launch(
    cuda: Context,
    twin: int,
    grid: Dim3,
    block: Dim3,
    pointers: int,
    dynamic_bytes: int,
    stream: int,
    cluster: Dim3 = NO_CLUSTER,
) -> None:
    function, queue, schedule = cuda.modules.function(twin), cuda.stream(stream), cuda.schedule
    _check_launch(cuda, function, grid, block, dynamic_bytes)
    if (cluster := function.signature.cluster or cluster) != NO_CLUSTER:
        _check_cluster(cuda, function, grid, cluster)
    cuda.flush(schedule.called_ns)
    if cuda.assertion_ns is not None:  # the host does not know yet
        return
    arguments = _arguments(cuda, function, pointers)
    program = function.loader.program(function.name, grid, block, dynamic_bytes, arguments, cluster)
    if host_buffers := _host_buffers(cuda, arguments):
        program = replace(program, host_buffers=host_buffers)
    try:
        with _sharing_registered(cuda):
            time_us, printed = cuda.device.launch(program, _names(cuda, function, program))
    except FailedAssertion as failure:
        # A wait for it finds the error, and a check straight after the launch does not.
        cuda.assertion_ns = schedule.hold(queue, schedule.now_ns + 4 * _LAUNCH_NS)
        cuda.printed.append((cuda.assertion_ns, 1, cuda.device.printed()))
        cuda.printed.append((cuda.assertion_ns, 2, f"{failure}\n".encode(errors="replace")))
        cuda.warn_once(
            ("assertion", function.name),
            f"An assertion failed in {demangled(function.name)}, so that launch has no time, and"
            " later calls fail as on a card.",
        )
        return
    end_ns = schedule.issue(queue, Task.KERNEL, function.name, time_us * 1000)
    if printed:
        cuda.printed.append((end_ns, 1, printed))


@serves(_LAUNCH_NS, __cudaLaunchKernel="Q 12s 12s Q Q Q", cudaLaunchKernel="Q 12s 12s Q Q Q")
def launch(
    cuda: Context,
    twin: int,
    grid: bytes,
    block: bytes,
    pointers: int,
    dynamic_bytes: int,
    stream: int,
) -> None:
    _launch(cuda, twin, _DIM3.unpack(grid), _DIM3.unpack(block), pointers, dynamic_bytes, stream)


@serves(_LAUNCH_NS, cudaLaunchKernelExC="Q Q Q")
def launch_with_attributes(cuda: Context, configuration: int, twin: int, pointers: int) -> None:
    require(configuration)
    words = cuda.channel.unpack(configuration, "6IQQQI")
    dynamic_bytes, stream, first, count = words[6:]
    cluster = NO_CLUSTER
    for index in range(count):
        address = first + index * struct.calcsize(_LAUNCH_ATTRIBUTE)
        kind, x, y, z = cuda.channel.unpack(address, _LAUNCH_ATTRIBUTE)
        if kind == _COOPERATIVE and x:
            raise InputError(
                f"the program asks {cuda.name} for a cooperative launch, which diffperf lacks."
            )
        cluster = (x, y, z) if kind == _CLUSTER else cluster
    x, y, z, width, height, depth = words[:6]
    _launch(cuda, twin, (x, y, z), (width, height, depth), pointers, dynamic_bytes, stream, cluster)


@serves(cudaFuncGetParamInfo="Q Q Q Q")
def get_parameter(cuda: Context, twin: int, index: int, offset_out: int, size_out: int) -> None:
    parameters = cuda.modules.function(twin).signature.parameters
    require(index < len(parameters))
    for out, value in zip((offset_out, size_out), parameters[index], strict=True):
        if out:
            cuda.put(out, "Q", value)


@serves(cudaFuncGetAttributes="Q Q")
def get_attributes(cuda: Context, out: int, twin: int) -> None:
    require(out)
    function = cuda.modules.function(twin)
    cubin = function.loader.cubin
    attributes = structure("cudaFuncAttributes")(
        sharedSizeBytes=function.static_shared_bytes,
        constSizeBytes=len(cubin.content(".nv.constant3")),
        maxThreadsPerBlock=_most_threads(cuda, function),
        numRegs=function.signature.registers,
        ptxVersion=function.ptx_version,
        binaryVersion=cubin.version,
        maxDynamicSharedSizeBytes=_most_dynamic_bytes(cuda, function),
        preferredShmemCarveout=function.carveout_percent,
    )
    cuda.channel.write(out, bytes(attributes))


@serves(cudaFuncSetAttribute="Q i i")
def set_attribute(cuda: Context, twin: int, attribute: int, value: int) -> None:
    function = cuda.modules.function(twin)
    if attribute == _MOST_DYNAMIC_BYTES:
        room = most_shared_bytes(cuda.gpu, 1) - function.static_shared_bytes
        reason = f"a block has room for {room:,} bytes of dynamic shared memory, not {value:,}"
        require(0 <= value <= room, reason=reason)
        function.most_dynamic_bytes = value
        function.fitting.clear()
    elif attribute == _CARVEOUT:
        require(-1 <= value <= 100)
        function.carveout_percent = value
    elif attribute == _LARGE_CLUSTERS:
        function.most_cluster_blocks = MOST_CLUSTER_BLOCKS if value else PORTABLE_CLUSTER_BLOCKS
    elif attribute != _CLUSTER_POLICY:  # a hint
        raise InputError(
            f"the program asks {cuda.name} for the attribute {attribute}, which diffperf lacks."
            " Give a cluster's shape with the launch, or with __cluster_dims__."
        )


@serves(cudaFuncSetCacheConfig="Q", cudaFuncSetSharedMemConfig="Q")
def prefer(cuda: Context, twin: int) -> None:
    """A hint. The model gives shared memory what the blocks need, and L1 the rest."""
    require(twin in cuda.modules.registered, Code.INVALID_RESOURCE_HANDLE)


@serves(cudaFuncGetName="Q Q")
def get_name(cuda: Context, out: int, twin: int) -> None:
    cuda.put(out, "Q", cuda.channel.keep(cuda.modules.function(twin).name.encode()))


@serves(
    cudaOccupancyMaxActiveBlocksPerMultiprocessor="Q Q i Q",
    cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags="Q Q i Q",
)
def get_occupancy(cuda: Context, out: int, twin: int, threads: int, dynamic_bytes: int) -> None:
    require(threads > 0)
    cuda.put(out, "i", _resident_blocks(cuda, cuda.modules.function(twin), threads, dynamic_bytes))


@serves(cudaOccupancyAvailableDynamicSMemPerBlock="Q Q i i")
def get_shared_room(cuda: Context, out: int, twin: int, blocks: int, threads: int) -> None:
    function = cuda.modules.function(twin)
    require(threads > 0 and 0 < blocks <= _resident_blocks(cuda, function, threads, 0))
    room = most_shared_bytes(cuda.gpu, blocks) - function.static_shared_bytes
    cuda.put(out, "Q", min(room, _most_dynamic_bytes(cuda, function)))

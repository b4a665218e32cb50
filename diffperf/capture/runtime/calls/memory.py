"""Allocation of every kind of memory."""

import struct

from diffperf.capture.runtime.calls.devices import check_device
from diffperf.capture.runtime.calls.table import serves
from diffperf.capture.runtime.context import Context
from diffperf.capture.runtime.errors import Code, Failure, require
from diffperf.capture.runtime.heap import Registration
from diffperf.capture.runtime.log import Space
from diffperf.capture.runtime.properties import PITCH_BYTES, memory_bytes

_ALLOCATE_NS, _POOLED_NS, _PIN_NS = 200_000, 1_000, 200_000
_PINNED_BYTES_PER_NS = 4
_DEFAULT_POOL = 0x100
_POOL_FLAGS = 3  # the attributes up to this one are `int`s, and the others have 64 bits
_NO_DEVICE = -2


def _allocate(cuda: Context, size_bytes: int, space: Space, flags: int = 0) -> int:
    if not size_bytes:
        return 0
    cuda.arrays = None
    return cuda.heap.allocate(cuda.sites.variable(cuda.caller), size_bytes, space, flags)


def _release(cuda: Context, address: int, *spaces: Space) -> None:
    allocation = cuda.heap.allocations.get(address)
    if not allocation or allocation.space not in spaces:
        raise Failure(Code.INVALID_VALUE, "its pointer is not that of such an allocation")
    cuda.heap.free(address)
    cuda.arrays = None


@serves(_ALLOCATE_NS, cudaMalloc="Q Q")
def allocate(cuda: Context, out: int, size_bytes: int) -> None:
    cuda.put(out, "Q", 0)
    cuda.put(out, "Q", _allocate(cuda, size_bytes, Space.DEVICE))


@serves(_ALLOCATE_NS, cudaMallocManaged="Q Q")
def allocate_managed(cuda: Context, out: int, size_bytes: int) -> None:
    require(out)
    cuda.put(out, "Q", _allocate(cuda, size_bytes, Space.MANAGED))


@serves(_ALLOCATE_NS, cudaMallocPitch="Q Q Q Q")
def allocate_rows(cuda: Context, out: int, pitch_out: int, row_bytes: int, rows: int) -> None:
    require(pitch_out)
    pitch = row_bytes + -row_bytes % PITCH_BYTES
    allocate(cuda, out, pitch * rows)
    cuda.put(pitch_out, "Q", pitch % 2**64)


@serves(_ALLOCATE_NS, cudaMalloc3D="Q 24s")
def allocate_slices(cuda: Context, out: int, extent: bytes) -> None:
    row_bytes, rows, slices = struct.unpack("3Q", extent)
    allocate_rows(cuda, out, out + 8, row_bytes, rows * slices)
    cuda.put(out + 16, "2Q", row_bytes, rows)


@serves(_ALLOCATE_NS, cudaFree="Q")
def free(cuda: Context, address: int) -> None:
    if not address:
        cuda.schedule.now_ns = cuda.schedule.called_ns + _POOLED_NS
        return
    cuda.wait(cuda.schedule.idle_ns)
    _release(cuda, address, Space.DEVICE, Space.MANAGED)


@serves(_POOLED_NS, cudaMallocAsync="Q Q", cudaMallocFromPoolAsync="Q Q")
def allocate_in_stream(cuda: Context, out: int, size_bytes: int) -> None:
    allocate(cuda, out, size_bytes)


@serves(_POOLED_NS, cudaFreeAsync="Q")
def free_in_stream(cuda: Context, address: int) -> None:
    if address:
        _release(cuda, address, Space.DEVICE)


@serves(cudaDeviceGetDefaultMemPool="Q i", cudaDeviceGetMemPool="Q i")
def get_pool(cuda: Context, out: int, device: int) -> None:
    check_device(device)
    cuda.put(
        out,
        "Q",
        cuda.settings.get(("pool", 0), _DEFAULT_POOL)
        if "Default" not in cuda.name
        else _DEFAULT_POOL,
    )


@serves(cudaDeviceSetMemPool="i Q")
def set_pool(cuda: Context, device: int, pool: int) -> None:
    check_device(device)
    cuda.settings["pool", 0] = pool


@serves(cudaMemPoolCreate="Q")
def create_pool(cuda: Context, out: int) -> None:
    cuda.put(out, "Q", next(cuda.handles))


@serves(cudaMemPoolSetAttribute="Q i Q")
def set_pool_attribute(cuda: Context, pool: int, attribute: int, value: int) -> None:
    require(value)
    form = "i" if attribute <= _POOL_FLAGS else "Q"
    (cuda.settings[f"pool {pool}", attribute],) = cuda.channel.unpack(value, form)


@serves(cudaMemPoolGetAttribute="Q i Q")
def get_pool_attribute(cuda: Context, pool: int, attribute: int, out: int) -> None:
    is_flag = attribute <= _POOL_FLAGS
    cuda.put(out, "i" if is_flag else "Q", cuda.settings.get((f"pool {pool}", attribute), is_flag))


@serves(cudaMemPoolDestroy="", cudaMemPoolTrimTo="", cudaMemPoolSetAccess="")
def manage_pool(_: Context) -> None:
    """A pool holds nothing here."""


@serves(_POOLED_NS, cudaMemPrefetchAsync="Q Q", cudaMemAdvise="Q Q")
def advise(cuda: Context, address: int, size_bytes: int) -> None:
    """Managed memory is always on the GPU."""
    require(cuda.heap.space_of(address, size_bytes) in (Space.MANAGED, Space.DEVICE))


@serves(_PIN_NS, cudaMallocHost="Q Q", cudaHostAlloc="Q Q I")
def allocate_pinned(cuda: Context, out: int, size_bytes: int, flags: int = 0) -> None:
    require(out)
    cuda.put(out, "Q", _allocate(cuda, size_bytes, Space.PINNED, flags))
    cuda.schedule.now_ns += size_bytes // _PINNED_BYTES_PER_NS


@serves(_PIN_NS, cudaFreeHost="Q")
def free_pinned(cuda: Context, address: int) -> None:
    if address:
        cuda.wait(cuda.schedule.idle_ns)
        _release(cuda, address, Space.PINNED)


@serves(_PIN_NS, cudaHostRegister="Q Q I")
def register(cuda: Context, address: int, size_bytes: int, flags: int) -> None:
    require(address and 0 < size_bytes < 1 << 47 and not cuda.heap.holds(address))
    for each in cuda.heap.registrations.values():
        is_apart = not -size_bytes < address - each.address < each.size_bytes
        require(is_apart, Code.HOST_MEMORY_ALREADY_REGISTERED)
    cuda.heap.registrations[address] = Registration(address, size_bytes, flags)
    cuda.schedule.now_ns += size_bytes // _PINNED_BYTES_PER_NS


@serves(_PIN_NS, cudaHostUnregister="Q")
def unregister(cuda: Context, address: int) -> None:
    require(address in cuda.heap.registrations, Code.HOST_MEMORY_NOT_REGISTERED)
    cuda.wait(cuda.schedule.idle_ns)
    if copy := cuda.heap.registrations.pop(address).copy:
        _release(cuda, copy, Space.PINNED)


def _mapped(cuda: Context, address: int) -> int:
    if registration := cuda.heap.registration_at(address):
        cuda.arrays = None
        return cuda.heap.copy_of(registration, address)
    return address


@serves(cudaHostGetDevicePointer="Q Q")
def get_mapped(cuda: Context, out: int, address: int) -> None:
    require(cuda.heap.space_of(address) in (Space.PINNED, Space.MANAGED))
    cuda.put(out, "Q", _mapped(cuda, address))


@serves(cudaHostGetFlags="Q Q")
def get_flags(cuda: Context, out: int, address: int) -> None:
    found = cuda.heap.registration_at(address) or cuda.heap.allocation_at(address)
    require(cuda.heap.space_of(address) == Space.PINNED)
    cuda.put(out, "I", found.flags if found else 0)


@serves(cudaPointerGetAttributes="Q Q")
def describe_pointer(cuda: Context, out: int, address: int) -> None:
    is_freed = cuda.heap.holds(address) and not cuda.heap.memory.buffer_at(address)
    space = Space.PAGEABLE if is_freed else cuda.heap.space_of(address)
    if space == Space.PAGEABLE:
        cuda.put(out, "iiQQ", space, _NO_DEVICE, 0, address)
    else:
        on_host = 0 if space == Space.DEVICE else cuda.heap.original(address)
        cuda.put(out, "iiQQ", space, 0, _mapped(cuda, address), on_host)


@serves(cudaMemGetInfo="Q Q")
def get_room(cuda: Context, free_out: int, total_out: int) -> None:
    for out, size_bytes in ((free_out, cuda.heap.free_bytes), (total_out, memory_bytes(cuda.gpu))):
        if out:
            cuda.put(out, "Q", size_bytes)


@serves(cudaGetSymbolAddress="Q Q")
def get_symbol_address(cuda: Context, out: int, symbol: int) -> None:
    cuda.put(out, "Q", cuda.modules.variable(symbol).address)


@serves(cudaGetSymbolSize="Q Q")
def get_symbol_size(cuda: Context, out: int, symbol: int) -> None:
    cuda.put(out, "Q", cuda.modules.variable(symbol).size_bytes)

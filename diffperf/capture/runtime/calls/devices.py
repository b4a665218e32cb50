"""The one device, its properties and settings, and errors."""

from diffperf.capture.runtime.calls.table import WAIT_NS, serves
from diffperf.capture.runtime.context import Context
from diffperf.capture.runtime.errors import Code, require, words_for
from diffperf.capture.runtime.properties import packed_properties

_VERSION = 13_000
# By `cudaLimit`: the stack, printf's buffer, the heap, two of nested launches, and two of L2.
_LIMITS = (1024, 1 << 20, 8 << 20, 2, 2048, 64, 0)
_SETTINGS = {"DeviceFlags": 8, "CacheConfig": 0, "SharedMemConfig": 1}  # and their defaults


def check_device(device: int) -> None:
    require(device == 0, Code.INVALID_DEVICE)


@serves(survives=True, cudaGetDeviceCount="Q")
def count(cuda: Context, out: int) -> None:
    cuda.put(out, "i", 1)


@serves(survives=True, cudaGetDevice="Q", cudaChooseDevice="Q", cudaDeviceGetByPCIBusId="Q")
def current(cuda: Context, out: int) -> None:
    cuda.put(out, "i", 0)


@serves(survives=True, cudaSetDevice="i", cudaInitDevice="i")
def choose(_: Context, device: int) -> None:
    check_device(device)


@serves(survives=True, cudaGetDeviceProperties="Q i")
def get_properties(cuda: Context, out: int, device: int) -> None:
    check_device(device)
    require(out)
    cuda.channel.write(out, packed_properties(cuda.gpu))


@serves(survives=True, cudaDeviceGetAttribute="Q i i")
def get_attribute(cuda: Context, out: int, attribute: int, device: int) -> None:
    check_device(device)
    require(attribute in cuda.attributes)
    cuda.put(out, "i", min(cuda.attributes[attribute], 2**31 - 1))


@serves(cudaDeviceGetPCIBusId="Q i i")
def get_bus(cuda: Context, out: int, size_bytes: int, device: int) -> None:
    check_device(device)
    require(out and size_bytes > 0)
    cuda.channel.write(out, b"0000:00:00.0"[: size_bytes - 1] + b"\0")


@serves(cudaDeviceCanAccessPeer="Q i i")
def can_access_peer(cuda: Context, out: int, device: int, peer: int) -> None:
    check_device(device or peer)
    cuda.put(out, "i", 0)


@serves(cudaDeviceEnablePeerAccess="", cudaDeviceDisablePeerAccess="")
def set_peer(_: Context) -> None:
    require(False, Code.INVALID_DEVICE)


@serves(survives=True, cudaDriverGetVersion="Q", cudaRuntimeGetVersion="Q")
def version(cuda: Context, out: int) -> None:
    cuda.put(out, "i", _VERSION)


def _setting(call: str) -> tuple[str, int]:
    return next(each for each in _SETTINGS.items() if call.endswith(each[0]))


@serves(cudaSetDeviceFlags="i", cudaDeviceSetCacheConfig="i", cudaDeviceSetSharedMemConfig="i")
def set_setting(cuda: Context, value: int) -> None:
    cuda.settings[_setting(cuda.name)] = value


@serves(cudaGetDeviceFlags="Q", cudaDeviceGetCacheConfig="Q", cudaDeviceGetSharedMemConfig="Q")
def get_setting(cuda: Context, out: int) -> None:
    key = _setting(cuda.name)
    cuda.put(out, "i", cuda.settings.get(key, key[1]))


@serves(cudaDeviceSetLimit="I Q")
def set_limit(cuda: Context, limit: int, value: int) -> None:
    require(limit < len(_LIMITS), Code.UNSUPPORTED_LIMIT)
    cuda.settings["limit", limit] = value


@serves(cudaDeviceGetLimit="Q I")
def get_limit(cuda: Context, out: int, limit: int) -> None:
    require(limit < len(_LIMITS), Code.UNSUPPORTED_LIMIT)
    cuda.put(out, "Q", cuda.settings.get(("limit", limit), _LIMITS[limit]))


@serves(
    cudaProfilerStart="",
    cudaProfilerStop="",
    cudaSetValidDevices="",
    cudaCtxResetPersistingL2Cache="",
)
def accept(_: Context) -> None:
    """These change nothing that a program can see."""


@serves(0, True, cudaStandInSpend="Q")
def spend(cuda: Context, time_ns: int) -> None:
    cuda.schedule.now_ns += time_ns
    cuda.schedule.own_ns += time_ns


@serves(WAIT_NS, cudaDeviceSynchronize="")
def synchronize(cuda: Context) -> None:
    cuda.schedule.log.add_wait()
    cuda.wait(cuda.schedule.idle_ns)


@serves(1_000, survives=True, cudaDeviceReset="")
def reset(cuda: Context) -> None:
    cuda.schedule.wait(cuda.schedule.idle_ns)
    cuda.flush(cuda.schedule.now_ns)
    for address in list(cuda.heap.allocations):
        cuda.heap.free(address)
    for table in (cuda.heap.registrations, cuda.streams, cuda.events, cuda.settings):
        table.clear()
    cuda.modules.reset()
    cuda.assertion_ns = cuda.arrays = None


@serves(survives=True, cudaGetLastError="")
def take_error(cuda: Context) -> int:
    code = peek_at_error(cuda)
    cuda.last_errors.pop(cuda.thread, None)
    return code


@serves(survives=True, cudaPeekAtLastError="")
def peek_at_error(cuda: Context) -> int:
    return cuda.last_errors.get(cuda.thread, 0)


@serves(survives=True, cudaGetErrorName="i", cudaGetErrorString="i")
def describe_error(cuda: Context, code: int) -> int:
    return cuda.channel.keep(words_for(cuda.name, code))

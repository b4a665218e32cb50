"""A real GPU, through the CUDA driver API."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import numpy as np

from diffperf.capture.toolchain.compiler import bindings
from diffperf.support.array_types import Shaped
from diffperf.support.errors import InputError


class Card(NamedTuple):
    name: str
    architecture: str
    sm_count: int
    l2_bytes: int


class Call(NamedTuple):
    """A kernel launch."""

    function: Any
    grid: tuple[int, int, int]
    block: tuple[int, int, int]
    shared_bytes: int
    arguments: Sequence[bytes]


def _driver(name: str, *arguments: Any) -> Any:
    """Every binding returns a status and then its results. This gives the first result."""
    status, *results = getattr(bindings("driver"), name)(*arguments)
    if status:
        raise InputError(f"the GPU's driver failed in {name}: {status.name}.")
    return results[0] if results else None


def find_card() -> Card:
    """The first visible GPU."""
    driver = bindings("driver")
    try:
        (status,) = driver.cuInit(0)
    except RuntimeError:  # the bindings found no driver library
        raise InputError("measure needs an NVIDIA GPU, and this machine has no driver.") from None
    if status:
        raise InputError(f"measure needs an NVIDIA GPU, and found none ({status.name}).")
    device = _driver("cuDeviceGet", 0)

    def attribute(name: str) -> int:
        key = getattr(driver.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return int(_driver("cuDeviceGetAttribute", key, device))

    return Card(
        _driver("cuDeviceGetName", 256, device).partition(b"\0")[0].decode(errors="replace"),
        f"sm_{attribute('COMPUTE_CAPABILITY_MAJOR')}{attribute('COMPUTE_CAPABILITY_MINOR')}",
        attribute("MULTIPROCESSOR_COUNT"),
        attribute("L2_CACHE_SIZE"),
    )


@contextmanager
def open_device() -> Iterator["Device"]:
    """Whatever is made on the device is freed afterwards."""
    with ExitStack() as cleanup:
        yield Device(cleanup)


class Device:
    def __init__(self, cleanup: ExitStack) -> None:
        self._cleanup, self._api = cleanup, bindings("driver")
        device = _driver("cuDeviceGet", 0)
        context = _driver("cuDevicePrimaryCtxRetain", device)
        cleanup.callback(self._api.cuDevicePrimaryCtxRelease, device)
        _driver("cuCtxPushCurrent", context)
        cleanup.callback(self._api.cuCtxPopCurrent)
        # A blocking stream, so that it is ordered with the plain copies.
        self._stream = self._make("cuStreamCreate", "cuStreamDestroy", 0)
        self._events = [self._make("cuEventCreate", "cuEventDestroy", 0) for _ in range(2)]

    def _make(self, create: str, destroy: str, *arguments: Any) -> Any:
        handle = _driver(create, *arguments)
        self._cleanup.callback(getattr(self._api, destroy), handle)
        return handle

    def load(self, cubin: bytes) -> Any:
        image = np.frombuffer(cubin, np.uint8).copy()
        self._cleanup.callback(image.view)  # keeps it alive: kernels are loaded on first use
        return self._make("cuModuleLoadData", "cuModuleUnload", image.ctypes.data)

    def function(self, module: Any, name: str, shared_bytes: int = 0) -> Any:
        function = _driver("cuModuleGetFunction", module, name.encode())
        if shared_bytes:  # more than 48 KiB must be asked for
            key = self._api.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            _driver("cuFuncSetAttribute", function, key, shared_bytes)
        return function

    def variable(self, module: Any, name: str) -> int:
        return int(_driver("cuModuleGetGlobal", module, name.encode()))

    def allocate(self, size_bytes: int) -> int:
        return int(self._make("cuMemAlloc", "cuMemFree", size_bytes))

    def write(self, address: int, array: Shaped[np.ndarray, "..."]) -> None:
        _driver("cuMemcpyHtoD", address, array.ctypes.data, array.nbytes)

    def read(self, address: int, like: Shaped[np.ndarray, "..."]) -> Shaped[np.ndarray, "..."]:
        _driver("cuStreamSynchronize", self._stream)
        array = np.empty(like.shape, like.dtype)
        _driver("cuMemcpyDtoH", array.ctypes.data, address, array.nbytes)
        return array

    def launch(self, calls: Sequence[Call]) -> None:
        for call in calls:
            # The driver takes an array of pointers to the values, and copies them at once.
            values = [np.frombuffer(value, np.uint8).copy() for value in call.arguments]
            pointers = np.array([value.ctypes.data for value in values], np.uint64)
            sizes = (*call.grid, *call.block, call.shared_bytes)
            table = pointers.ctypes.data if values else 0
            _driver("cuLaunchKernel", call.function, *sizes, self._stream, table, 0)

    def graph(self, calls: Sequence[Call]) -> Callable[[], None]:
        """Something that replays `calls` with no work on the host between them."""
        mode = self._api.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL
        _driver("cuStreamBeginCapture", self._stream, mode)
        try:
            self.launch(calls)
        finally:
            graph = self._make("cuStreamEndCapture", "cuGraphDestroy", self._stream)
        ready = self._make("cuGraphInstantiate", "cuGraphExecDestroy", graph, 0)
        return lambda: _driver("cuGraphLaunch", ready, self._stream)

    def time_us(self, lead_in: Call, work: Callable[[], None]) -> float:
        """`lead_in` keeps the GPU busy while the host submits, so its delays do not count."""
        start, stop = self._events
        self.launch([lead_in])
        _driver("cuEventRecord", start, self._stream)
        work()
        _driver("cuEventRecord", stop, self._stream)
        _driver("cuEventSynchronize", stop)
        return 1000 * float(_driver("cuEventElapsedTime", start, stop))

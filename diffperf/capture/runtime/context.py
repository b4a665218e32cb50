"""All that the runtime knows about a program, for the handlers of its calls."""

import itertools
import struct
import warnings
from collections import deque
from functools import cached_property

from diffperf.capture.runtime import properties
from diffperf.capture.runtime.channel import Channel
from diffperf.capture.runtime.errors import Code, Failure, require
from diffperf.capture.runtime.heap import Heap
from diffperf.capture.runtime.held import Held
from diffperf.capture.runtime.modules import Modules
from diffperf.capture.runtime.schedule import Event, Schedule, Stream
from diffperf.capture.runtime.sites import Sites
from diffperf.capture.runtime.trial import Trial
from diffperf.capture.timing.device import TimedDevice
from diffperf.gpu import Gpu
from diffperf.support.errors import ModelWarning
from diffperf.trace.array_names import Buffer

_LEGACY_STREAM, _THREAD_STREAM = 1, 2
_FIRST_HANDLE = 0x1000


class Context:
    def __init__(
        self,
        gpu: Gpu,
        channel: Channel,
        heap: Heap,
        device: TimedDevice,
        modules: Modules,
        sites: Sites,
        trial: Trial | None,
    ) -> None:
        self.gpu, self.channel, self.heap, self.device = gpu, channel, heap, device
        self.modules, self.sites, self.schedule = modules, sites, Schedule(gpu)
        self.held, self.pace = Held(heap, trial is not None), trial.pace if trial else 1.0
        # Of the call being served:
        self.name, self.thread, self.caller, self.has_thread_streams = "", 0, 0, False

        self.streams: dict[int, Stream] = {}
        self.events: dict[int, Event] = {}
        self.handles = itertools.count(_FIRST_HANDLE)
        self.settings: dict[tuple[str, int], int] = {}  # that a program can only read back
        self.last_errors: dict[int, int] = {}  # by thread
        self.arrays: list[Buffer] | None = None  # None after a change
        self.printed: deque[tuple[int, int, bytes]] = deque()  # when, to which descriptor, what
        self.assertion_ns: int | None = None  # from then on, calls fail until a reset
        self.polled_since_ns: int | None = None
        self._thread_streams: dict[int, Stream] = {}
        self._stream_numbers = itertools.count(1)
        self._warned: set[object] = set()

    @cached_property
    def attributes(self) -> dict[int, int]:
        return properties.attributes(self.gpu)

    def put(self, address: int, form: str, *values: float) -> None:
        """Set a result that the program asked for."""
        require(address)
        self.channel.write(address, struct.pack(form, *values))

    def new_stream(self, flags: int = 0, priority: int = 0) -> Stream:
        return Stream(next(self._stream_numbers), flags, priority)

    def stream(self, handle: int) -> Stream:
        if handle == _THREAD_STREAM or (not handle and self.has_thread_streams):
            if self.thread not in self._thread_streams:
                self._thread_streams[self.thread] = self.new_stream()
            return self._thread_streams[self.thread]
        if handle <= _LEGACY_STREAM:
            return self.schedule.default_stream
        require(handle in self.streams, Code.INVALID_RESOURCE_HANDLE, "its stream does not exist")
        return self.streams[handle]

    def event(self, handle: int) -> Event:
        require(handle in self.events, Code.INVALID_RESOURCE_HANDLE, "its event does not exist")
        return self.events[handle]

    def wait(self, until_ns: int) -> None:
        self.schedule.wait(until_ns)
        self.flush(self.schedule.now_ns)
        self.check_assertion()

    def flush(self, until_ns: int) -> None:
        """A card holds what kernels print until a launch or a wait that comes after their end."""
        while self.printed and self.printed[0][0] <= until_ns:
            self.channel.print(*self.printed.popleft()[1:])

    @property
    def has_failed(self) -> bool:
        return self.assertion_ns is not None and self.assertion_ns <= self.schedule.now_ns

    def check_assertion(self) -> None:
        if self.has_failed:
            self.flush(self.schedule.now_ns)
            raise Failure(Code.ASSERT)

    def warn_once(self, key: object, message: str) -> None:
        if key not in self._warned:
            self._warned.add(key)
            warnings.warn(message, ModelWarning, stacklevel=1)

    def has_warned(self, key: object) -> bool:
        return key in self._warned

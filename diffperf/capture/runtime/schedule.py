"""When work would run on a card. All of it is done at once; only its times are put in order."""

from dataclasses import dataclass

from diffperf.capture.runtime.log import Log, Space, Task
from diffperf.gpu import Gpu
from diffperf.gpu.peaks import dram_bytes_per_ns
from diffperf.sim.link import LINK_SHARE

NON_BLOCKING = 1  # a stream's flag

# For every host and card. docs/kernels/run.md lists them, with the costs of calls.
_WAKE_NS = 2_000  # from the end of the GPU's work to the end of a wait for it
_TRANSFER_NS = 2_000  # to start a copy or a memset
_DRAM_SHARE = 0.85
_STAGING_BYTES_PER_NS = 10  # at which the driver copies pageable memory to pinned

_ENGINES = {Task.UPLOAD: 1, Task.DOWNLOAD: 2}  # the SMs do the rest


@dataclass
class Stream:
    number: int  # 0 is the legacy default stream
    flags: int = 0
    priority: int = 0
    done_ns: int = 0


@dataclass
class Event:
    flags: int
    time_ns: int | None = None  # until it is recorded
    stream: int = -1
    call: int = -1


class Schedule:
    def __init__(self, gpu: Gpu) -> None:
        self.log = Log()
        self.now_ns = 0  # the host's time
        self.called_ns = 0  # when the call being served began
        self.idle_ns = 0  # when all work so far is done
        self.issued_ns = 0  # when the latest work is done
        self.awaited_ns = 0  # up to which the host has waited
        self.own_ns = 0  # of the interposer's work between calls
        self.default_stream = Stream(0)
        self._blocking_ns = 0  # likewise, in the streams that the default stream waits for
        self._engines_ns = [0, 0, 0]
        self._link_rate = LINK_SHARE * gpu.link.gbytes_per_s
        self._dram_rate = _DRAM_SHARE * dram_bytes_per_ns(gpu)

    def ready_ns(self, stream: Stream) -> int:
        """When all that comes before the stream's next work is done."""
        if stream is self.default_stream:
            return self._blocking_ns
        return max(
            stream.done_ns, 0 if stream.flags & NON_BLOCKING else self.default_stream.done_ns
        )

    def hold(self, stream: Stream, until_ns: int) -> int:
        """Returns when the stream can go on."""
        stream.done_ns = max(self.ready_ns(stream), until_ns)
        self.idle_ns = max(self.idle_ns, stream.done_ns)
        if not stream.flags & NON_BLOCKING:
            self._blocking_ns = max(self._blocking_ns, stream.done_ns)
        return stream.done_ns

    def issue(
        self,
        stream: Stream,
        task: Task,
        name: str,
        duration_ns: float,
        size_bytes: int = 0,
        space: Space = Space.DEVICE,
        ends: tuple[int, int] = (0, 0),
    ) -> int:
        """Returns when it ends. A kernel's time includes its launch, so it counts from the call."""
        engine = _ENGINES.get(task, 0)
        start = max(self.called_ns, self.ready_ns(stream), self._engines_ns[engine])
        end = self._engines_ns[engine] = self.hold(stream, start + round(duration_ns))
        self.log.add_operation(start, end, name, stream.number, task, size_bytes, space, ends)
        self.issued_ns = end
        return end

    def transfer_ns(self, task: Task, size_bytes: int, space: Space) -> float:
        if task in _ENGINES:
            staged = space == Space.PAGEABLE
            rate = min(self._link_rate, _STAGING_BYTES_PER_NS) if staged else self._link_rate
        else:
            rate = self._dram_rate / (2 if task == Task.DEVICE_COPY else 1)
        return _TRANSFER_NS + size_bytes / rate

    def wait(self, until_ns: int) -> None:
        self.awaited_ns = max(self.awaited_ns, until_ns)
        if until_ns > self.now_ns:
            self.now_ns = until_ns + _WAKE_NS

"""Streams, events and callbacks."""

from diffperf.capture.runtime.calls.table import WAIT_NS, serves
from diffperf.capture.runtime.context import Context
from diffperf.capture.runtime.errors import Code, Failure, require
from diffperf.capture.runtime.schedule import NON_BLOCKING, Event

_QUEUE_NS, _CREATE_NS, _EVENT_NS = 500, 2_000, 2_000
_HIGHEST_PRIORITY = -5
_UNTIMED, _EVENT_FLAGS = 2, 7


@serves(
    _CREATE_NS,
    cudaStreamCreate="Q",
    cudaStreamCreateWithFlags="Q I",
    cudaStreamCreateWithPriority="Q I i",
)
def create_stream(cuda: Context, out: int, flags: int = 0, priority: int = 0) -> None:
    require(flags <= NON_BLOCKING)
    cuda.put(out, "Q", handle := next(cuda.handles))
    cuda.streams[handle] = cuda.new_stream(flags, min(max(priority, _HIGHEST_PRIORITY), 0))


@serves(_CREATE_NS, cudaStreamDestroy="Q")
def destroy_stream(cuda: Context, stream: int) -> None:
    require(cuda.streams.pop(stream, None), Code.INVALID_RESOURCE_HANDLE)


@serves(cudaDeviceGetStreamPriorityRange="Q Q")
def get_priorities(cuda: Context, least_out: int, greatest_out: int) -> None:
    for out, priority in ((least_out, 0), (greatest_out, _HIGHEST_PRIORITY)):
        if out:
            cuda.put(out, "i", priority)


@serves(cudaStreamGetFlags="Q Q")
def get_flags(cuda: Context, stream: int, out: int) -> None:
    cuda.put(out, "I", cuda.stream(stream).flags)


@serves(cudaStreamGetPriority="Q Q")
def get_priority(cuda: Context, stream: int, out: int) -> None:
    cuda.put(out, "i", cuda.stream(stream).priority)


@serves(cudaStreamGetId="Q Q")
def get_number(cuda: Context, stream: int, out: int) -> None:
    cuda.put(out, "Q", cuda.stream(stream).number + 1)


@serves(cudaStreamGetDevice="Q Q", cudaStreamIsCapturing="Q Q")
def get_zero(cuda: Context, stream: int, out: int) -> None:
    cuda.stream(stream)
    cuda.put(out, "i", 0)


@serves(_QUEUE_NS, cudaStreamAttachMemAsync="Q")
def attach(cuda: Context, stream: int) -> None:
    cuda.stream(stream)


@serves(WAIT_NS, cudaStreamSynchronize="Q")
def await_stream(cuda: Context, stream: int) -> None:
    queue = cuda.stream(stream)
    cuda.schedule.log.add_wait(queue.number)
    cuda.wait(cuda.schedule.ready_ns(queue))


def _poll(cuda: Context, until_ns: int) -> int | None:
    """Each query in a row takes as long as all before it, so that a busy wait needs few."""
    schedule = cuda.schedule
    if until_ns <= schedule.now_ns:
        cuda.wait(until_ns)
        return None
    if cuda.polled_since_ns is None:
        cuda.polled_since_ns = schedule.now_ns
    schedule.now_ns = min(2 * schedule.now_ns - cuda.polled_since_ns, until_ns)
    return Code.NOT_READY


@serves(_QUEUE_NS, cudaStreamQuery="Q")
def poll_stream(cuda: Context, stream: int) -> int | None:
    return _poll(cuda, cuda.schedule.ready_ns(cuda.stream(stream)))


@serves(_EVENT_NS, cudaStreamWaitEvent="Q Q")
def hold_stream(cuda: Context, stream: int, event: int) -> None:
    queue, awaited = cuda.stream(stream), cuda.event(event)
    cuda.schedule.log.add_wait(queue.number, awaited.stream, awaited.call)
    cuda.schedule.hold(queue, awaited.time_ns or 0)


def _call_back(cuda: Context, stream: int, function: int, arguments: tuple[int, int, int]) -> None:
    """The work before it has been done, so it runs at once. Its time holds up the stream too."""
    schedule, queue = cuda.schedule, cuda.stream(stream)
    require(function)
    start_ns = max(schedule.ready_ns(queue), schedule.now_ns)
    cuda.flush(start_ns)
    before_ns, schedule.now_ns = (
        schedule.now_ns,
        cuda.channel.call(function, arguments, schedule.now_ns),
    )
    schedule.hold(queue, start_ns + schedule.now_ns - before_ns)


@serves(_CREATE_NS, cudaLaunchHostFunc="Q Q Q")
def call_function(cuda: Context, stream: int, function: int, data: int) -> None:
    if cuda.assertion_ns is None:
        _call_back(cuda, stream, function, (data, 0, 0))


@serves(_CREATE_NS, cudaStreamAddCallback="Q Q Q")
def call_back(cuda: Context, stream: int, function: int, data: int) -> None:
    status = 0 if cuda.assertion_ns is None else Code.ASSERT
    _call_back(cuda, stream, function, (stream, status, data))


@serves(_CREATE_NS, cudaEventCreate="Q", cudaEventCreateWithFlags="Q I")
def create_event(cuda: Context, out: int, flags: int = 0) -> None:
    require(flags <= _EVENT_FLAGS)
    cuda.put(out, "Q", handle := next(cuda.handles))
    cuda.events[handle] = Event(flags)


@serves(_QUEUE_NS, cudaEventDestroy="Q")
def destroy_event(cuda: Context, event: int) -> None:
    require(cuda.events.pop(event, None), Code.INVALID_RESOURCE_HANDLE)


@serves(_EVENT_NS, cudaEventRecord="Q Q", cudaEventRecordWithFlags="Q Q")
def record(cuda: Context, event: int, stream: int) -> None:
    recorded, queue, schedule = cuda.event(event), cuda.stream(stream), cuda.schedule
    # Behind work, it is reached as that ends, even if this call has yet to return.
    is_queued = schedule.ready_ns(queue) > schedule.called_ns
    recorded.time_ns = schedule.hold(queue, 0 if is_queued else schedule.now_ns)
    recorded.stream, recorded.call = queue.number, schedule.log.count


@serves(WAIT_NS, cudaEventSynchronize="Q")
def await_event(cuda: Context, event: int) -> None:
    awaited = cuda.event(event)
    cuda.schedule.log.add_wait(-1, awaited.stream, awaited.call)
    cuda.wait(awaited.time_ns or 0)


@serves(_QUEUE_NS, cudaEventQuery="Q")
def poll_event(cuda: Context, event: int) -> int | None:
    return _poll(cuda, cuda.event(event).time_ns or 0)


@serves(_QUEUE_NS, cudaEventElapsedTime="Q Q Q")
def elapsed(cuda: Context, out: int, start: int, end: int) -> None:
    first, last = cuda.event(start), cuda.event(end)
    if first.time_ns is None or last.time_ns is None or (first.flags | last.flags) & _UNTIMED:
        raise Failure(Code.INVALID_RESOURCE_HANDLE, "an event is not recorded, or has no timing")
    if max(first.time_ns, last.time_ns) > cuda.schedule.now_ns:
        raise Failure(Code.NOT_READY, "the program has not waited for the event")
    cuda.put(out, "f", cuda.pace * (last.time_ns - first.time_ns) / 1e6)

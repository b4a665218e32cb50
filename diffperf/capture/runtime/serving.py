"""Start a program on the stand-in, and answer its calls until it ends."""

import io
import os
import socket
import struct
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from functools import cache
from pathlib import Path

from diffperf.capture.emulator.memory import MOST_BYTES
from diffperf.capture.runtime.calls import CALLS
from diffperf.capture.runtime.calls.table import Call, plain_name
from diffperf.capture.runtime.channel import Channel, Ended, Request
from diffperf.capture.runtime.context import Context
from diffperf.capture.runtime.errors import Failure, words_for
from diffperf.capture.runtime.heap import BASE, Heap
from diffperf.capture.runtime.library import entry_points, stand_in
from diffperf.capture.runtime.log import Log
from diffperf.capture.runtime.modules import Modules
from diffperf.capture.runtime.properties import architecture_for, memory_bytes
from diffperf.capture.runtime.sites import Sites
from diffperf.capture.runtime.trial import Trial
from diffperf.capture.timing.device import TimedDevice
from diffperf.capture.toolchain.executable import static_entry_points
from diffperf.gpu import Gpu
from diffperf.support.errors import InputError
from diffperf.support.processes import await_exit, contained, preloading

_POLLING_S = 1  # after which a silent program is taken to spin on a result that is held back
_FLUSH_S = 5  # for a program that is stopped to write what it has printed


class Server:
    """Its `device` and `log` hold what was finished, however `serve` ends."""

    def __init__(
        self,
        executable: Path,
        name: str,
        sources: Sequence[Path],
        gpu: Gpu,
        folder: Path,
        *,
        exact: bool = False,
        quick: bool = False,
        trial: Trial | None = None,
    ) -> None:
        self._executable, self._name, self._gpu, self._folder = executable, name, gpu, folder
        self._sources, self._static = sources, static_entry_points(executable, name)
        self._exact, self._quick, self._trial = exact, quick, trial
        self.cuda: Context | None = None  # until the program has started

    def serve(self, arguments: Sequence[str]) -> int:
        """Returns the exit status, or minus the signal that killed the program."""
        with ExitStack() as stack:
            ours, theirs = map(stack.enter_context, socket.socketpair())
            memory, trial = stack.enter_context(io.FileIO(os.memfd_create("gpu"), "w")), self._trial
            memory.truncate(MOST_BYTES)
            images = filter(None, (trial.interposer if trial else None, stand_in(self._folder)))
            libraries, environment = stack.enter_context(preloading(images))
            environment |= {
                "DIFFPERF_CHANNEL": str(theirs.fileno()),
                "LD_BIND_NOW": "1",  # or the first call of each function would take the time
            }
            if trial:
                environment |= {
                    **trial.environment,
                    "DIFFPERF_CLOCK": f"{trial.date_ns} {trial.pace}",
                }
            sys.stdout.flush()
            process = stack.enter_context(
                contained(
                    [self._name, *arguments],
                    executable=self._executable.absolute(),
                    env=environment,
                    pass_fds=[theirs.fileno(), memory.fileno(), *libraries],
                    **(trial.streams if trial else {}),
                )
            )
            theirs.close()
            channel = Channel(ours)
            try:
                cuda = self._greet(channel, memory.fileno())
                while True:
                    if cuda.held and channel.is_silent_for(_POLLING_S):
                        cuda.held.release()
                    _answer(cuda, channel.request())
            except Ended:
                await_exit(process)
            except InputError:
                if self.cuda:
                    self.cuda.flush(self.cuda.schedule.idle_ns)
                    channel.print(1, self.device.printed())
                channel.stop(_FLUSH_S)
                raise
        return process.returncode

    def _greet(self, channel: Channel, descriptor: int) -> Context:
        (base,) = struct.unpack_from("Q", channel.request().arguments)
        heap = Heap(descriptor, memory_bytes(self._gpu))
        if not channel.map(BASE, MOST_BYTES, descriptor):
            raise InputError(
                f"{self._name} cannot map the GPU's {MOST_BYTES >> 30} GiB of addresses. Lift any"
                " `ulimit -v`, and build it without sanitizers."
            )
        trial = self._trial
        for name in () if trial and trial.interposer else self._static.keys() & entry_points():
            if not channel.redirect(base + self._static[name], name):
                raise InputError(
                    f"the system does not let {self._name} be patched. Rebuild it with"
                    " `nvcc -cudart shared`, or give its sources."
                )
        name = Path(self._name).name
        device = TimedDevice(
            name,
            self._gpu,
            heap.memory,
            self._folder,
            binary=None if self._sources else self._executable,
            exact=self._exact,
            quick=self._quick,
            timings=trial.timings if trial else None,
        )
        modules = Modules(
            self._name, channel, heap.memory, architecture_for(self._gpu), self._folder
        )
        sites = Sites(self._executable, self._sources, base)
        self.cuda = Context(self._gpu, channel, heap, device, modules, sites, trial)
        channel.answer(0, 0)
        return self.cuda

    @property
    def launches(self) -> int:
        """Those that finished."""
        return self.device.launches if self.cuda else 0

    @property
    def device(self) -> TimedDevice:
        assert self.cuda
        return self.cuda.device

    def log(self) -> Log:
        assert self.cuda
        log = self.cuda.schedule.log
        log.places = self.cuda.sites.places(log.callers())
        return log


@cache
def _look_up(padded: bytes) -> tuple[str, Call | None, bool]:
    """Also returns whether the program has a default stream for each thread."""
    name = plain_name(given := padded.rstrip(b"\0").decode())
    return name.removeprefix("__") if "Launch" in name else name, CALLS.get(name), name != given


def _answer(cuda: Context, request: Request) -> None:
    cuda.name, call, cuda.has_thread_streams = _look_up(request.name)
    cuda.thread, cuda.caller, schedule = request.thread, request.caller, cuda.schedule
    if not call:
        raise InputError(
            f"{_place(cuda)} calls {cuda.name}, which diffperf lacks. See docs/kernels/run.md."
        )
    if not cuda.name.endswith("Query"):
        cuda.polled_since_ns = None
    schedule.called_ns = max(request.now_ns, schedule.now_ns)
    schedule.now_ns = schedule.called_ns + call.cost_ns
    cuda.held.reveal()
    try:
        if not call.survives:
            cuda.check_assertion()
        value = call.handler(cuda, *call.layout.unpack_from(request.arguments)) or 0
    except Failure as failure:
        value = cuda.last_errors[cuda.thread] = failure.code
        key = cuda.name, cuda.caller, failure.code
        if failure.reason and not cuda.has_warned(key):
            error = words_for("cudaGetErrorName", value).decode()
            cuda.warn_once(
                key,
                f"{_place(cuda)} gets {error} from {cuda.name}, as on a card: {failure.reason}.",
            )
    cuda.held.hide(schedule.issued_ns, schedule.awaited_ns)
    if call.cost_ns:
        schedule.log.add_call(
            schedule.called_ns, schedule.now_ns, cuda.name, cuda.thread, cuda.caller
        )
    cuda.channel.answer(value, schedule.now_ns)


def _place(cuda: Context) -> str:
    return cuda.sites.places([cuda.caller]).get(cuda.caller, "The program")

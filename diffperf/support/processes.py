"""Other programs, which must not outlive this one."""

import io
import os
import signal
import subprocess
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

# It reads until its pipe closes, which happens however this process ends.
_GUARD = 'read -r group; read -r line; kill -s KILL -- "-$group"'


@contextmanager
def contained(command: Sequence[str], **options: Any) -> Iterator[subprocess.Popen]:
    """Start a command in a session of its own, which is killed on leaving, even by SIGKILL."""
    with subprocess.Popen(
        ["/bin/sh", "-c", _GUARD],
        bufsize=0,
        stdin=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    ) as guard:
        assert guard.stdin
        try:
            with subprocess.Popen(command, start_new_session=True, **options) as process:
                try:
                    guard.stdin.write(b"%d\n" % process.pid)
                    yield process
                finally:
                    with suppress(ProcessLookupError):
                        os.killpg(process.pid, signal.SIGKILL)
                    process.wait()
        finally:
            guard.kill()


@contextmanager
def preloading(images: Iterable[bytes]) -> Iterator[tuple[list[int], dict[str, str]]]:
    """The descriptors to pass on, and the environment, for a program to load these libraries."""
    with ExitStack() as stack:
        descriptors = []
        for image in images:
            file = stack.enter_context(io.FileIO(os.memfd_create("library"), "w"))
            file.write(image)
            descriptors.append(file.fileno())
        # A path of this form has no space or colon, which LD_PRELOAD could not hold.
        paths = [*(f"/proc/self/fd/{each}" for each in descriptors), os.environ.get("LD_PRELOAD")]
        yield descriptors, os.environ | {"LD_PRELOAD": ":".join(filter(None, paths))}


def await_exit(process: subprocess.Popen) -> None:
    """Without reaping it, so that no other process can take the number of its group."""
    os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)


def output_of(command: Sequence[str], **options: Any) -> tuple[int, str]:
    """The exit status, and standard output and error together."""
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with contained(command, **streams, **options) as process:
        assert process.stdout
        output = process.stdout.read()
        await_exit(process)
    return process.returncode, output.decode(errors="replace")

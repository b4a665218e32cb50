"""The `diffperf` command. Nothing slow is imported until there is work to do."""

import atexit
import ctypes
import gc
import io
import os
import sys
from collections.abc import Sequence
from itertools import takewhile

from diffperf import __version__
from diffperf.cli.messages import plain_warnings, print_error
from diffperf.cli.verb import columns
from diffperf.cli.verbs import (
    calibrate,
    compare,
    counters,
    measure,
    memory,
    merge,
    remedy,
    run,
    search,
    simulate,
    sweep,
    timeline,
    trace,
    variants,
)
from diffperf.support import deferred
from diffperf.support.errors import InputError, ProgramFailed, SimulationError

_OBJECTS_PER_COLLECTION = 250_000
_MALLOC_BYTES = {-1: 128 << 20, -3: 32 << 20}  # M_TRIM_THRESHOLD and M_MMAP_THRESHOLD
VERBS = {
    each.VERB.name: each.VERB
    for each in (
        *(run, variants, remedy, simulate, sweep, merge, calibrate, search, trace, measure),
        *(compare, memory, counters, timeline),
    )
}
HELP = f"""usage: diffperf VERB [PATH ...] [key=value ...]

A differentiable GPU performance model: how long a kernel takes, and where its cycles go.

verbs:
{columns({name: verb.summary for name, verb in VERBS.items()})}

`diffperf simulate` runs a bundled example, `diffperf VERB --help` lists a verb's options,
and `diffperf --version` prints the release."""


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command line, by default the process's own, and return its exit status."""
    if argv is None:
        manage_memory_lazily()
        atexit.register(_skip_last_collection)
        deferred.postpone()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # names may hold any character
    try:
        with plain_warnings():
            _dispatch(*(sys.argv[1:] if argv is None else argv))
        sys.stdout.flush()
    except BrokenPipeError:  # as after `| head`; keep the interpreter's last flush quiet too
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (InputError, OSError, SimulationError) as error:
        print_error(error)
        return error.status if isinstance(error, ProgramFailed) else 1
    except MemoryError as error:
        print_error(InputError(f"this input needs more memory than the machine has. {error}"))
        return 1
    except KeyboardInterrupt as stop:
        print("interrupted", *getattr(stop, "__notes__", ()), sep="\n", file=sys.stderr)
        return 130
    return 0


def manage_memory_lazily() -> None:
    """For a process of our own. Together these save nearly a third of a short run."""
    gc.set_threshold(_OBJECTS_PER_COLLECTION)  # what the imports make is never garbage
    if sys.platform == "linux":  # or each large array is mapped and faulted in anew
        for option, size_bytes in _MALLOC_BYTES.items():
            ctypes.CDLL(None).mallopt(option, size_bytes)


def _skip_last_collection() -> None:
    if "triton" not in sys.modules:  # which would print every object of its own as a leak
        gc.freeze()


def _dispatch(name: str = "--help", *words: str) -> None:
    if name in ("--help", "-h"):
        print(HELP)
    elif name == "--version":
        print(f"diffperf {__version__}")
    elif name not in VERBS:
        raise InputError(f"{name} is not a verb. The verbs are {', '.join(VERBS)}.")
    elif {"--help", "-h"} & set(takewhile("--".__ne__, words)):
        print(VERBS[name].help())
    else:
        from diffperf.cli.arguments import parse_arguments
        from diffperf.cli.launch import launch

        launch(VERBS[name], parse_arguments(VERBS[name], words))

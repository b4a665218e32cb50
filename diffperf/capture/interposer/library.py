"""The interposer as a shared library, with a role for each of the runtime's entry points."""

import re
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from diffperf.capture.runtime.library import entry_points, preloadable

# The first match counts. A number is the word that names the call's stream. All others, such as
# graphs and per-thread streams, are FOREIGN: they end the fixes.
_ROLES: dict[str, tuple[str, int] | str] = {
    r"GetDevice(Count|Properties|Flags)?|DeviceGet(Attribute|Limit|\w+Config|StreamPriorityRange)"
    r"|(Get|PeekAt)LastError|GetError\w+|Occupancy\w+|Func\w+|\w+GetVersion|Get(Kernel|Symbol\w+)"
    r"|(Stream|Event)Create\w*|EventDestroy|StreamGet(Flags|Priority|Id)|PointerGetAttributes"
    r"|HostGetFlags|SetDeviceFlags|DeviceSet(Cache|SharedMem)Config": "PASSIVE",
    "SetDevice": "CHOOSE_DEVICE",
    "LaunchKernel": ("LAUNCH", 7),
    "LaunchKernelExC": "LAUNCH_CONFIGURED",
    "Memcpy": "COPY",
    "MemcpyAsync": ("COPY", 4),
    "MemcpyToSymbol": "TO_SYMBOL",
    "MemcpyToSymbolAsync": ("TO_SYMBOL", 5),
    "Memcpy[23]D": "OPAQUE_COPY",
    "Memcpy2DAsync": ("OPAQUE_COPY", 7),
    "Memcpy3DAsync": ("OPAQUE_COPY", 1),
    "Memset": "FILL",
    "MemsetAsync": ("FILL", 3),
    "Memset2D": "FILL",
    "Memset2DAsync": ("FILL", 5),
    "MemcpyFromSymbol": "UNSEEN",
    "MemcpyFromSymbolAsync": ("UNSEEN", 5),
    "LaunchHostFunc|StreamAddCallback": ("UNSEEN", 0),
    "EventRecord(WithFlags)?|FreeAsync": ("IN_STREAM", 1),
    "StreamWaitEvent": ("IN_STREAM", 0),
    "MallocAsync": ("IN_STREAM", 2),
    "DeviceSynchronize": "DEVICE_WAIT",
    "StreamSynchronize": ("STREAM_WAIT", 0),
    r"Event(Synchronize|Query|ElapsedTime)|StreamQuery|Profiler\w+|DeviceSetLimit": "QUERY",
    "StreamDestroy": "END_STREAM",
    "MemGetInfo|Malloc(Pitch|3D)": "ROOM",
    "Malloc": "ALLOCATE",
    "MallocHost|HostAlloc": "PIN",
    "MallocManaged": "MANAGE",
    "HostRegister": "REGISTER",
    "Free": "FREE",
    "FreeHost": "UNPIN",
    "HostUnregister": "UNREGISTER",
    "RegisterManagedVar|HostGetDevicePointer": "EXPOSE",
}


@cache
def entries() -> list[str]:
    """A journal knows a call by its place here. What only registers code is left alone."""
    wanted = re.compile(r"cuda\w+|__cuda(LaunchKernel\w*|RegisterManagedVar)")
    return list(filter(wanted.fullmatch, entry_points()))


def _row(name: str) -> str:
    bare = name.removeprefix("__").removeprefix("cuda")
    found = next((x for pattern, x in _ROLES.items() if re.fullmatch(pattern, bare)), "FOREIGN")
    role, word = (found, -1) if isinstance(found, str) else found
    return f'{{"{name}", {role}, {word}}}'


def interposer(folder: Path) -> bytes:
    """From the cache, or else built in `folder`."""
    rows = ",\n".join(map(_row, entries()))
    text = f"const Entry ENTRIES[] = {{{rows}}};\nconst int ENTRY_COUNT = {len(entries())};\n"
    for index, name in enumerate(entries()):
        text += (
            f'extern "C" Q {name}(WORDS(PARAMETER)) {{\n'
            f"  return enter({index}, __builtin_return_address(0), {{{{WORDS(ARGUMENT)}}}});\n}}\n"
        )
    return preloadable(Path(__file__).with_name("calls.cpp"), text, folder, ["-Wl,-Bsymbolic"])


def redirections(static: Mapping[str, int]) -> dict[str, str]:
    """The environment for an executable with those functions of a runtime linked into it."""
    pairs = [f"{name}={static[name]:x}" for name in entry_points() if name in static]
    return {"DIFFPERF_REDIRECT": ",".join(pairs)} if pairs else {}

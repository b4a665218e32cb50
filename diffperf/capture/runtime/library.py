"""The stand-in as a shared library, with every entry point of the real one."""

import platform
from collections.abc import Sequence
from pathlib import Path

from elftools.elf.elffile import ELFFile

from diffperf.capture.runtime.calls import CALLS
from diffperf.capture.runtime.calls.table import plain_name
from diffperf.capture.toolchain.building import RUNTIME_LIBRARY, host_compiler, real_runtime
from diffperf.capture.toolchain.closed import SERVED_DRIVER_CALL
from diffperf.capture.toolchain.executable import functions
from diffperf.compile.entries import entry_for, read_entry, write_entry
from diffperf.support.errors import InputError
from diffperf.support.processes import output_of

_WRITTEN_OUT = ("__cudaPushCallConfiguration", "__cudaPopCallConfiguration")
_FLAGS = (
    *("-std=gnu++17", "-shared", "-fPIC", "-O1", "-w", "-pthread", "-U_FORTIFY_SOURCE"),
    *("-fno-exceptions", "-fno-threadsafe-statics"),
)


def entry_points() -> list[str]:
    with real_runtime().open("rb") as file:
        return sorted(name for name in functions(ELFFile(file), ".dynsym") if "cuda" in name)


def _definition(name: str) -> str:
    """A call that is not served passes no arguments: the parent refuses it by its name."""
    served = CALLS.get(plain_name(name))
    codes = served.codes if served else []
    typed = [f"{f'Bytes<{x[:-1]}>' if x[-1] == 's' else x} a{n}" for n, x in enumerate(codes)]
    members = "".join(f"{each}; " for each in typed)
    values = ", ".join(f"a{n}" for n in range(len(codes)))
    return (
        f'extern "C" Q {name}({", ".join(typed)}) {{\n'
        f"  struct __attribute__((packed)) {{ {members}}} all = {{{values}}};\n"
        f'  return call("{name}", __builtin_return_address(0), &all, sizeof all);\n}}\n'
    )


def stand_in(folder: Path) -> bytes:
    """From the cache, or else built in `folder`."""
    names = [*entry_points(), SERVED_DRIVER_CALL, "cudaStandInSpend"]
    definitions = "".join(_definition(name) for name in names if name not in _WRITTEN_OUT)
    (versions := folder / "stand_in.map").write_text(
        f"{RUNTIME_LIBRARY} {{ global: cuda*; __cuda*; }};"
    )
    linking = ["-Xlinker", f"--version-script={versions}", f"-Wl,-soname={RUNTIME_LIBRARY}"]
    return preloadable(Path(__file__).with_name("stand_in.cpp"), definitions, folder, linking)


def preloadable(source: Path, more: str, folder: Path, linking: Sequence[str] = ()) -> bytes:
    """A library of a source of ours with `more` after it: from the cache, or built in `folder`."""
    text = source.read_text("utf-8") + more
    headers = [each.read_bytes() for each in sorted(source.parents[1].glob("*/*.h"))]
    entry = entry_for((text, headers, _FLAGS, platform.machine(), platform.libc_ver()))
    if image := read_entry(entry):
        return image
    whole, library = (folder / f"{source.stem}.{each}" for each in ("cpp", "so"))
    whole.write_text(text, "utf-8")
    command = [host_compiler(), *_FLAGS, "-iquote", str(source.parent), str(whole), *linking]
    status, log = output_of([*command, "-Wl,-z,now", "-ldl", "-o", str(library)])
    if status:
        raise InputError(f"{host_compiler()} cannot build diffperf's {source.name}:\n{log}")
    write_entry(entry, image := library.read_bytes())
    return image

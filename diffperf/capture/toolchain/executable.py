"""How an executable reaches the CUDA runtime, and whether a stand-in can take its place."""

import platform
import re
import struct
from pathlib import Path

from elftools.common.exceptions import ELFError
from elftools.elf.dynamic import DynamicSection
from elftools.elf.elffile import ELFFile

from diffperf.capture.toolchain.building import RUNTIME_LIBRARY, SOURCE_SUFFIXES
from diffperf.capture.toolchain.closed import refuse_closed
from diffperf.capture.toolchain.fatbin import has_text
from diffperf.support.errors import InputError

_SYMBOL = struct.Struct("<IBxHQ8x")
_FUNCTION = 2
_ENTRY_POINT = re.compile(r"(__)?cuda[A-Z]\w+")
_OF_OLDER_RUNTIMES = {"cudaGetDeviceProperties_v2", "cudaBindTexture"}
# A library that was linked statically shows in the call with which every use of it starts.
_CLOSED_START = re.compile(
    r"(cu(blas|blasLt|dnn|fft|sparse|solverDn)Create(_v2)?|curandCreateGenerator)"
)


def functions(elf: ELFFile, table: str) -> dict[str, int]:
    """The address of each function that it defines. pyelftools takes seconds over many symbols."""
    if not (section := elf.get_section_by_name(table)):
        return {}
    text = elf.get_section(section["sh_link"]).data()
    return {
        text[name : text.index(0, name)].decode(errors="replace"): address
        for name, info, place, address in _SYMBOL.iter_unpack(section.data())
        if info & 15 == _FUNCTION and place
    }


def static_entry_points(path: Path, name: str) -> dict[str, int]:
    """Those of a runtime that is linked into it, which must be redirected.

    Raises:
        InputError: It cannot run on the stand-in.
    """
    with path.open("rb") as file:
        try:
            elf = ELFFile(file)
            return _entry_points(elf, name)
        except InputError:
            raise
        except (ELFError, OverflowError, ValueError, struct.error):
            sources = ", ".join(SOURCE_SUFFIXES[:5])
            raise InputError(f"{name} is neither a source ({sources}) nor an executable.") from None


def _entry_points(elf: ELFFile, name: str) -> dict[str, int]:
    if elf["e_machine"] == "EM_CUDA":
        raise InputError(f"{name} is a cubin, with no host code. `diffperf trace` launches those.")
    if elf["e_machine"] != f"EM_{platform.machine().upper()}":
        raise InputError(f"{name} is built for another kind of CPU. Rebuild it on this machine.")
    dynamic = elf.get_section_by_name(".dynamic")
    if not isinstance(dynamic, DynamicSection) or not elf.get_section_by_name(".interp"):
        raise InputError(
            f"{name} is a library, or is linked with -static. Link it as a usual program."
        )
    needed = [tag.needed for tag in dynamic.iter_tags("DT_NEEDED")]  # type: ignore[attr-defined]
    refuse_closed(name, [each.removeprefix("lib").partition(".")[0] for each in needed])
    defined = functions(elf, ".symtab")
    refuse_closed(name, filter(_CLOSED_START.fullmatch, defined))
    runtimes = {each for each in needed if each.startswith("libcudart.")}
    if runtimes - {RUNTIME_LIBRARY} or (not runtimes and defined.keys() & _OF_OLDER_RUNTIMES):
        raise InputError(f"{name} was not built with CUDA 13. Rebuild it, or give its sources.")
    if runtimes:
        return {}
    is_patchable = "__cudaRegisterFatBinary" in defined and elf["e_machine"] == "EM_X86_64"
    if elf.get_section_by_name(".nv_fatbin") and not is_patchable:
        raise InputError(
            f"{name} has the CUDA runtime linked into it, and no symbols by which to replace that."
            " Rebuild it with `nvcc -cudart shared`, or give its sources."
        )
    return {
        each: at for each, at in defined.items() if is_patchable and _ENTRY_POINT.fullmatch(each)
    }


def has_device_printf(path: Path) -> bool:
    with path.open("rb") as file:
        section = ELFFile(file).get_section_by_name(".nv_fatbin")
        return section is not None and has_text(section.data(), b"vprintf")

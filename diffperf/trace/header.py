"""The `-key = value` lines that open a kernel file."""

import math
import re
from dataclasses import dataclass

from diffperf.trace.clusters import NO_CLUSTER
from diffperf.trace.control import WORD_DIGITS
from diffperf.trace.files.faults import Fault
from diffperf.trace.kernel import WARP_SIZE

MAX_BLOCK_THREADS = 1024
MAX_GRID_BLOCKS = 1 << 48

_TRIPLE = re.compile(r"\(?\s*([0-9]{1,10})\s*,\s*([0-9]{1,10})\s*,\s*([0-9]{1,10})\s*\)?")


@dataclass(frozen=True)
class Header:
    name: str
    grid: tuple[int, int, int]
    block: tuple[int, int, int]
    shared_bytes: int
    registers: int  # as written, which may be nonsense; -1 if absent
    binary_version: int
    shared_base: int
    local_base: int
    tracer_version: int
    has_source_lines: bool
    is_sample: bool
    device_arrays: str  # these two are in the form of `array_names.py`
    shared_arrays: str
    control_bits: str = ""  # see `control.py`
    cluster: tuple[int, int, int] = NO_CLUSTER  # of a recording. In text, only the blocks tell

    @property
    def block_warps(self) -> int:
        return -(-math.prod(self.block) // WARP_SIZE)


def parse_triple(text: str) -> tuple[int, int, int] | None:
    match = _TRIPLE.fullmatch(text)
    return (int(match[1]), int(match[2]), int(match[3])) if match else None


def parse_header(lines: list[str]) -> Header:
    """`lines` are the file's first ones, so that their positions are rows of the file."""
    fields = {}
    for row, line in enumerate(lines):
        if line.startswith("-"):
            key, _, value = line[1:].partition("=")
            key = " ".join(key.lower().split())
            if key in ("grid dim", "block dim") and key in fields:
                raise Fault(f"-{key} appears twice. Keep one kernel in each file", row)
            fields[key] = (value.strip(), row)

    def dimensions(key: str, limit: int, unit: str) -> tuple[int, int, int]:
        if key not in fields:
            raise Fault(
                f"no '-{key} = (x,y,z)' line at the top, so this is not an Accel-Sim kernel "
                "trace. Give a trace folder, a kernel list or a .traceg or .trace file"
            )
        value, row = fields[key]
        triple = parse_triple(value)
        if triple is None or not 0 < math.prod(triple) <= limit:
            raise Fault(f"-{key} must be (x,y,z) with 1 to {limit} {unit} in all", row)
        return triple

    def number(key: str, default: int = 0, base: int = 10, lowest: int = 0, bits: int = 31) -> int:
        if key not in fields:
            return default
        value, row = fields[key]
        try:
            parsed = int(value.partition(".")[0] if key.endswith("version") else value, base)
        except ValueError:
            parsed = lowest - 1
        if not lowest <= parsed < 1 << bits:
            form = "a hexadecimal address" if base == 16 else f"a whole number below 2^{bits}"
            raise Fault(f"-{key} must be {form}", row)
        return parsed

    control_bits, row = fields.get("control bits", ("", 0))
    if len(control_bits) % WORD_DIGITS or not re.fullmatch("[0-9a-fA-F]*", control_bits):
        raise Fault(f"-control bits must have {WORD_DIGITS} hexadecimal digits for each PC", row)
    return Header(
        name=fields.get("kernel name", ("", 0))[0] or "unnamed",
        grid=dimensions("grid dim", MAX_GRID_BLOCKS, "blocks"),
        block=dimensions("block dim", MAX_BLOCK_THREADS, "threads"),
        shared_bytes=number("shmem"),
        registers=number("nregs", default=-1, lowest=-(1 << 63), bits=64),
        binary_version=number("binary version"),
        shared_base=number("shmem base_addr", base=16, bits=64),
        local_base=number("local mem base_addr", base=16, bits=64),
        tracer_version=number("accelsim tracer version"),
        has_source_lines=number("enable lineinfo") != 0,
        is_sample=number("block sample") != 0,
        device_arrays=fields.get("device arrays", ("", 0))[0],
        shared_arrays=fields.get("shared arrays", ("", 0))[0],
        control_bits=control_bits,
    )

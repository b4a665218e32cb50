"""The functions that a kernel calls and the driver provides: `printf` and `assert`."""

import ctypes
import re
import struct
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from diffperf.capture.emulator.faults import FailedAssertion, Place, refusal
from diffperf.capture.emulator.machine import Unsupported
from diffperf.support.array_types import UInt8, UInt32

_FIRST_ARGUMENT = 4  # the register, which also takes the result
_MOST_TEXT_BYTES = 1 << 16
_CONVERSION = re.compile(
    rb"%([-+ #0]*)(\*|\d{0,4})(\.\*|\.\d{0,4})?(hh|h|ll|l|z|j|t|L)?([a-zA-Z%])"
)


class Call(NamedTuple):
    """One thread's."""

    place: Place
    registers: UInt32[np.ndarray, " registers"]
    bytes_at: Callable[[int], UInt8[np.ndarray, " bytes"]]

    def pointer(self, word: int) -> int:
        low, high = self.registers[_FIRST_ARGUMENT + word :][:2].tolist()
        return high << 32 | low

    def text(self, address: int) -> bytes:
        data = self.bytes_at(address)[:_MOST_TEXT_BYTES].tobytes()
        return data.partition(b"\0")[0] if data else b"(null)"


def serve(address: int, call: Call) -> bytes:
    """Returns what it prints."""
    name = call.place.program.code.externals.get(address)
    if name == "vprintf":
        return _print(call)
    if name == "__assertfail":
        condition, file, function = (
            call.text(call.pointer(x)).decode(errors="replace") for x in (0, 2, 6)
        )
        line, (block, thread) = call.registers[_FIRST_ARGUMENT + 4], call.place.coordinates()
        raise FailedAssertion(
            f"{file}:{line}: {function}: block: [{block}], thread: [{thread}]"
            f" Assertion `{condition}` failed."
        )
    unknown = f"a jump to {address:#x}, outside the kernel"
    raise refusal(call.place, str(Unsupported(f"a call of {name}")) if name else unknown)


def _print(call: Call) -> bytes:
    packed, offset, count = call.bytes_at(call.pointer(2))[:_MOST_TEXT_BYTES].tobytes(), 0, 0

    def take(form: str) -> float:
        """Each argument is aligned to its size."""
        nonlocal offset, count
        size_bytes, count = struct.calcsize(form), count + 1
        offset += -offset % size_bytes + size_bytes
        return struct.unpack(form, packed[offset - size_bytes : offset].ljust(size_bytes, b"\0"))[0]

    def formatted(match: re.Match[bytes]) -> bytes:
        flags, width, precision, length, letter = match.groups(b"")
        if letter not in b"diouxXcpsfFeEgGaA":
            return b"%" if letter == b"%" else match[0]
        width = b"%d" % take("<i") if width == b"*" else width
        precision = b".%d" % take("<i") if precision == b".*" else precision
        value: object
        if letter in b"fFeEgGaA":
            value, length = ctypes.c_double(take("<d")), b""
        elif letter == b"s":
            value, length = call.text(int(take("<Q"))), b""
        elif letter == b"p" or length in (b"l", b"ll", b"z", b"j", b"t"):
            value, length = ctypes.c_uint64(int(take("<Q"))), b"ll" * (letter not in b"pc")
        else:
            value = ctypes.c_int(int(take("<i")))
        text = ctypes.create_string_buffer(_MOST_TEXT_BYTES)
        ctypes.CDLL(None).snprintf(
            text, len(text), b"%" + flags + width + precision + length + letter, value
        )
        return text.value

    printed = _CONVERSION.sub(formatted, call.text(call.pointer(0)))
    call.registers[_FIRST_ARGUMENT] = count
    return printed

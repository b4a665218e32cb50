"""The host's tensors, which have copies in the GPU's memory while a kernel runs."""

import ctypes
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from diffperf.capture.emulator.core import sparse
from diffperf.capture.emulator.memory import MOST_BYTES, GlobalMemory
from diffperf.support.array_types import UInt8
from diffperf.support.errors import InputError
from diffperf.trace.array_names import Buffer

_ALIGNMENT_BYTES = 16  # that Triton compiles a pointer for, so its copy must have the same
_MOST_KEPT_BYTES = 1 << 31  # of copies that the launch does not use; they stand for what is in L2


class Span(NamedTuple):
    """Of the host's addresses."""

    start: int
    stop: int

    def bytes(self) -> UInt8[np.ndarray, " bytes"]:
        memory = (ctypes.c_uint8 * (self.stop - self.start)).from_address(self.start)
        return np.ctypeslib.as_array(memory)


def span_of(name: str, tensor: Any) -> Span:
    """All of its storage, since a view's strides may reach anywhere in that."""
    while not hasattr(tensor, "untyped_storage") and hasattr(
        getattr(tensor, "base", 0), "data_ptr"
    ):
        tensor = tensor.base  # of `triton.reinterpret`
    if (device := getattr(getattr(tensor, "device", None), "type", "cpu")) != "cpu":
        raise InputError(f'{name} is on the device "{device}". Make it with device="cpu".')
    if hasattr(tensor, "untyped_storage"):
        storage = tensor.untyped_storage()
        return Span(storage.data_ptr(), storage.data_ptr() + storage.nbytes())
    if not hasattr(tensor, "nbytes"):
        raise InputError(f"{name} must be a tensor, with `data_ptr()` and `nbytes`.")
    return Span(tensor.data_ptr(), tensor.data_ptr() + tensor.nbytes)


class Mirror:
    """A storage keeps its place from launch to launch, and those that overlap share one."""

    def __init__(self) -> None:
        self.memory = GlobalMemory(sparse(MOST_BYTES, np.uint8))
        self._places: dict[Span, int] = {}  # the last to be used is last
        self._used: dict[Span, str] = {}

    def copy_in(
        self, named: Iterable[tuple[str, Span]], changed: Callable[[int, int], None]
    ) -> None:
        """`changed` hears the address and the bytes of each copy that was out of date."""
        merged: list[tuple[int, str, Span]] = []
        for number, (name, span) in sorted(enumerate(named), key=lambda each: each[1][1]):
            if merged and span.start < (last := merged[-1][2]).stop:
                number, name = min(merged.pop()[:2], (number, name))
                span = Span(last.start, max(last.stop, span.stop))
            merged.append((number, name, span))
        # As given, since the host's addresses differ from run to run.
        self._used = {span: name for _, name, span in sorted(merged)}
        self._make_room()
        for span, name in self._used.items():
            skew = span.start % _ALIGNMENT_BYTES
            place = self._places.pop(span, 0)
            self._places[span] = place or self.memory.allocate(name, span.stop - span.start + skew)
            if not place or not np.array_equal(self._copy(span), span.bytes()):
                self._copy(span)[:] = span.bytes()
                changed(self._places[span], span.stop - span.start)

    def copy_out(self) -> None:
        for span in self._used:
            if not np.array_equal(self._copy(span), span.bytes()):  # or it may be read-only
                span.bytes()[:] = self._copy(span)

    def address_of(self, pointer: int) -> int:
        """0 for that of an empty tensor."""
        span = next((x for x in self._used if x.start <= pointer < x.stop), None)
        return (
            self._places[span] + span.start % _ALIGNMENT_BYTES + pointer - span.start if span else 0
        )

    def buffers(self) -> list[Buffer]:
        return [
            Buffer(name, self.address_of(x.start), x.stop - x.start)
            for x, name in self._used.items()
            if x.stop > x.start
        ]

    def _copy(self, span: Span) -> UInt8[np.ndarray, " bytes"]:
        return self.memory.view(
            self._places[span] + span.start % _ALIGNMENT_BYTES, span.stop - span.start
        )

    def _make_room(self) -> None:
        kept_bytes = 0
        for span in [each for each in reversed(self._places) if each not in self._used]:
            kept_bytes += span.stop - span.start
            is_gone = any(x.start < span.stop and span.start < x.stop for x in self._used)
            if is_gone or kept_bytes > _MOST_KEPT_BYTES:
                self.memory.release(self._places.pop(span))

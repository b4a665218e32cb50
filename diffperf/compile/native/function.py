"""Load machine code, and call it on NumPy arrays."""

import ctypes
import math
import threading
from collections.abc import Sequence
from typing import Any, NamedTuple

import llvmlite.binding as llvm
import numpy as np

from diffperf.compile.host import target_machine

ENTRY = "run"
ALIGNMENT_BYTES = 64
_SIGNATURE = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p)


class Output(NamedTuple):
    shape: tuple[int, ...]
    dtype: np.dtype
    argument: int  # a donated input, or else a new array after the inputs


class MachineCode(NamedTuple):
    object_file: bytes
    scratch_bytes: int
    donated: list[bool]
    outputs: list[Output]


def _allocate(size_bytes: int) -> np.ndarray:
    """Aligned memory, which NumPy backs with huge pages if there is much."""
    block = np.empty(size_bytes + ALIGNMENT_BYTES, np.uint8)
    return block[-block.ctypes.data % ALIGNMENT_BYTES :]


def _address(array: np.ndarray) -> int:
    """A call has hundreds of arrays, and NumPy's own way is thrice as slow."""
    if array.flags.writeable and array.size:
        return ctypes.addressof(ctypes.c_char.from_buffer(array))  # type: ignore[arg-type]
    return array.ctypes.data


class Function:
    """Loaded machine code. Several threads can run it at once."""

    def __init__(self, code: MachineCode) -> None:
        self._code, self._local = code, threading.local()
        # One block for code and constants: LLVM aborts if they happen to land 2 GiB apart.
        empty = llvm.parse_assembly("")
        self._engine = llvm.create_mcjit_compiler(empty, target_machine(), use_lmm=True)
        self._engine.add_object_file(llvm.ObjectFileRef.from_data(code.object_file))
        self._engine.finalize_object()
        self._run = _SIGNATURE(self._engine.get_function_address(ENTRY))
        # Outputs that do not take the place of an input are parts of one block.
        self._fresh = [output for output in code.outputs if output.argument >= len(code.donated)]
        sizes = np.array([math.prod(x.shape) * x.dtype.itemsize for x in self._fresh], np.intp)
        bounds: list[int] = [0, *np.cumsum(sizes + -sizes % ALIGNMENT_BYTES).tolist()]
        self._offsets, self._fresh_bytes = bounds[:-1], bounds[-1]

    def __call__(self, inputs: Sequence[Any]) -> list[np.ndarray]:
        """The inputs must have the shapes and types that the code was compiled for."""
        arrays = [np.asarray(each, order="C") for each in inputs]
        given = zip(arrays, self._code.donated, strict=True)
        arrays = [x.copy() if donated and not x.flags.writeable else x for x, donated in given]
        block = _allocate(self._fresh_bytes)
        start = block.ctypes.data
        addresses = [*map(_address, arrays), *map(start.__add__, self._offsets)]
        if not hasattr(self._local, "scratch"):
            self._local.scratch = _allocate(self._code.scratch_bytes)
        pointers = np.array(addresses, np.uintp)
        self._run(pointers.ctypes.data, self._local.scratch.ctypes.data)
        parts = zip(self._fresh, self._offsets, strict=True)
        arrays += [np.ndarray(each.shape, each.dtype, block, offset) for each, offset in parts]
        return [arrays[argument].reshape(shape) for shape, _, argument in self._code.outputs]

"""A kernel's warps written out instruction by instruction, and whose each request is."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from diffperf.support.array_types import Int
from diffperf.trace.kernel import Kernel
from diffperf.trace.ragged import spans, starts_of

_BATCH_STEPS = 1 << 20  # bounds the memory of the passes over them


class Steps(NamedTuple):
    """The instructions of some whole blocks, warp after warp."""

    op: Int[np.ndarray, " steps"]
    warp: Int[np.ndarray, " steps"]  # counted over the kernel

    def first_requests(self, kernel: Kernel) -> Int[np.ndarray, " steps"]:
        first = kernel.warp_request.ravel()[self.warp[0]]
        return first + starts_of(kernel.ops.requests[self.op].astype(np.int64))


def steps_of(kernel: Kernel, together: int = 1) -> Iterator[Steps]:
    """So many blocks that follow each other are never parted."""
    start, length = kernel.warp_start.ravel(), kernel.warp_length.ravel()
    batch = starts_of(kernel.warp_length.sum(axis=1))[::together] // _BATCH_STEPS
    cuts = (np.flatnonzero(np.diff(batch)) + 1) * together * kernel.warp_length.shape[1]
    for warps in np.split(np.arange(len(start)), cuts):
        if length[warps].any():
            op = kernel.stream[spans(start[warps], length[warps])]
            yield Steps(op, np.repeat(warps, length[warps]))


def accesses_of(kernel: Kernel) -> Int[np.ndarray, " accesses"]:
    """The op of every step that makes requests, in the order of `kernel.requests`."""
    return np.concatenate([op[kernel.ops.requests[op] > 0] for op, _ in steps_of(kernel)])


def request_ops(kernel: Kernel) -> Int[np.ndarray, " requests"]:
    access = accesses_of(kernel)
    return np.repeat(access, kernel.ops.requests[access])


def request_warps(kernel: Kernel) -> Int[np.ndarray, " requests"]:
    counts = np.diff(kernel.warp_request.ravel(), append=len(kernel.requests.line))
    return np.repeat(np.arange(len(counts)), counts)

"""On the host: which kernels use the asynchronous units, and which warp waits for ever."""

from typing import Any

import numpy as np

from diffperf.engine.asynchronous.mbarriers import BARRIERS, NOTHING, Cause
from diffperf.engine.sm.warps import Cursor
from diffperf.gpu import Gpu
from diffperf.support.array_types import Int32
from diffperf.support.errors import InputError
from diffperf.trace.kernel import BULK, CLUSTER_BARRIER, Kernel, Kind, Signal

FIRST_ARCHITECTURE = 90  # with bulk copies, mbarriers and clusters. Only it has wgmma
_NEEDS_UNITS = np.isin(np.arange(max(Kind) + 1), (*BULK, Kind.GROUP_PRODUCT))  # by kind


def uses_units(kernel: Kernel) -> bool:
    has_ops = _NEEDS_UNITS[kernel.ops.kind].any()
    return bool(has_ops) or len(kernel.signals) > 1 or kernel.cluster_blocks > 1


def check_units(kernel: Kernel, gpu: Gpu) -> None:
    if not uses_units(kernel):
        return
    ops, capability = kernel.ops, gpu.sm.compute_capability
    is_product = ops.kind == Kind.GROUP_PRODUCT
    if capability >= FIRST_ARCHITECTURE and (capability < 100 or not is_product.any()):
        if kernel.cluster_blocks > gpu.sm.count:
            raise InputError(
                f"kernel {kernel.name}: a cluster of {kernel.cluster_blocks} blocks needs as many"
                " SMs. Raise gpu.sm.count, or pick a larger GPU."
            )
        return
    needing = is_product if is_product.any() else np.isin(ops.kind, BULK) | (ops.signal != 0)
    what = ops.opcode[needing.argmax()].partition(".")[0] if needing.any() else "clusters"
    raise InputError(
        f"kernel {kernel.name} uses {what}, for which this GPU has no unit: its"
        f" sm.compute_capability is {capability}. Use gpu=h100, or add the units with"
        f" gpu.sm.compute_capability={FIRST_ARCHITECTURE}."
    )


def _addresses(kernel: Kernel) -> Int32[np.ndarray, " barriers"]:
    """By their numbers in the loop."""
    return np.union1d(Signal(*kernel.signals[1:].T).address, CLUSTER_BARRIER)


def signal_columns(kernel: Kernel) -> list[Int32[np.ndarray, " signals"]]:
    """Of `Program.signals`."""
    signals, ops = Signal(*kernel.signals.T), kernel.ops
    loaded = signals.address[ops.signal[(ops.kind == Kind.BULK_LOAD) & (ops.signal != 0)]]
    cause = np.select(
        [signals.address == CLUSTER_BARRIER, np.isin(signals.address, loaded)],
        [Cause.CLUSTER, Cause.BULK_LOAD],
        Cause.MBARRIER,
    )
    number = np.searchsorted(_addresses(kernel), signals.address) % BARRIERS
    return [*signals._replace(address=number), cause]


def endless_wait(kernel: Kernel, state: Any) -> str | None:
    """In words, from the state of one design whose loop has stopped."""
    own = state.mbarriers
    if own is None or not (slots := np.flatnonzero(own.awaited != NOTHING)).size:
        return None
    cursor = Cursor(*(column for table in state.warps.cursors for column in table[slots].T))
    blocks = state.schedulers.block.ravel()[slots]
    warps = slots // own.awaited.shape[-1] - cursor.block_start
    first = np.lexsort((warps, blocks))[0]
    row, op = own.awaited.ravel()[slots[first]], kernel.stream[cursor.position[first] - 1]
    address, (needed, pending, size_bytes, _) = _addresses(kernel)[row % BARRIERS], own.numbers[row]
    barrier = "its cluster's barrier" if address < 0 else f"the mbarrier at {address:#x}"
    lack = f"lacks {pending} of {needed} arrivals and {size_bytes:,} bytes"
    line = kernel.ops.source_line[op]
    return (
        f"warp {warps[first]} of block {blocks[first]} waits for ever at PC"
        f" {int(kernel.ops.pc[op]):#06x}{f' (source line {line})' * bool(line)} for {barrier},"
        f" which {lack if needed else 'was never initialised'}. Check the barrier's count, its"
        " expected bytes and the wait's parity"
    )

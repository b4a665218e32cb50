"""The ends of the lines that use mbarriers or copy in bulk, in version 6 of the tracer's text.

Their events' patterns hold a `BULK_COPY`, or else each lane's value above its barrier's address.
"""

import numpy as np

from diffperf.isa import Signalling, decode
from diffperf.isa.terms import WARP_SIZE
from diffperf.support.array_types import UInt64
from diffperf.trace.costs.addresses import LISTED
from diffperf.trace.costs.bulk import BULK_DELTAS
from diffperf.trace.kernel import SECTOR_BYTES

# The counts and strides are of what is in bounds, from the event's base on. The first count bytes.
BULK_COPY = np.dtype(
    [("barrier", "u8"), ("rank_mask", "u8"), ("size_bytes", "u8")]
    + [(name, "i8", 5) for name in ("counts", "strides")]
)


def signal_text(
    opcode: str, targets: int, mask: int, words: UInt64[np.ndarray, " 32"], base: int
) -> str:
    """From the memory width on."""
    signalling = decode(opcode).signalling
    if signalling == Signalling.BULK:
        return _bulk_text(np.frombuffer((words * bool(mask)).tobytes(), BULK_COPY, 1)[0], base)
    lanes = [lane for lane in range(WARP_SIZE) if mask >> lane & 1]
    if not lanes:
        return " 0 0 0 NoVal"
    addresses = words if signalling == Signalling.STORE else words & 0xFFFFFFFF
    text = f" 8 {LISTED} {' '.join(f'{addresses[lane]:#x}' for lane in lanes)} 0 0"
    if signalling != Signalling.MBARRIER:
        return f"{text} NoVal"
    values = words >> 32
    values = values[lanes[:1]] if len(set(values[lanes].tolist())) == 1 else values
    listed = " ".join(f"{each:08x}" for each in values)
    return f"{text} Val{' 1 00000000' * (targets + 1)} {len(values)} {listed}"


def _bulk_text(copy: np.void, base: int) -> str:
    """Its elements are as wide as its alignment allows, which keeps the line short."""
    (row_bytes, *counts), strides = copy["counts"].tolist(), copy["strides"][1:].tolist()
    used = [stride for stride, count in zip(strides, counts, strict=True) if count > 1]
    width = int(np.gcd.reduce([SECTOR_BYTES, base % SECTOR_BYTES, row_bytes, *used]))
    offsets = np.arange(0, row_bytes, width)
    for count, stride in zip(counts, strides, strict=True):
        offsets = np.add.outer(np.arange(count) * stride, offsets).ravel()
    multicast = f"1 {copy['rank_mask']:#x}" if copy["rank_mask"] else "0"
    sizes = f"{copy['size_bytes']} {copy['size_bytes'] - width * len(offsets)}"
    deltas = "".join(f" {each}" for each in np.diff(offsets).tolist())
    return (
        f" {width} {copy['barrier']:#x} {multicast} {sizes} {BULK_DELTAS} {base:#x} {len(offsets)}"
        f"{deltas} 0 0 NoVal"
    )

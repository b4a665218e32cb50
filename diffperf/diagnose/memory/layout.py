"""Which arrays a kernel has, from the known buffers and the addresses that instructions cover."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from diffperf.diagnose.memory.address_ranges import cut, union
from diffperf.diagnose.memory.lanes import SHARED_START, SITE, Lanes
from diffperf.support.array_types import Int64, Shaped
from diffperf.trace.array_names import ArrayNames
from diffperf.trace.files.tokens import distinct_records
from diffperf.trace.kernel import Kernel

_ALLOCATION_BYTES = 256  # cudaMalloc's alignment: two allocations never share such a stretch
_RESERVED_BYTES = 1024  # from sm_90 on, shared memory starts with the system's part
_SITE_IN_INTERVAL = np.dtype([("interval", "i8"), ("site", SITE)])


@dataclass(frozen=True)
class Array:
    start: int  # of the accessed addresses
    end: int
    sites: Shaped[np.ndarray, " sites"]  # of dtype SITE
    name: str = ""
    origin: str = "inferred"
    address: int = 0  # where it is taken to begin: on the device, or within shared memory
    size_bytes: int = 0

    @property
    def is_shared(self) -> bool:
        return self.start < 0

    @property
    def element_bytes(self) -> int:
        """The narrowest access."""
        return int(min(self.sites["width_bytes"], default=4))


def find_arrays(
    chunks: Iterable[Lanes],
    kernel: Kernel,
    names: ArrayNames,
    copies: Int64[np.ndarray, "copies 2"],
) -> list[Array]:
    """The arrays, by address. Every access starts in exactly one."""
    buffers = {each.address: each for each in names.buffers}
    given = np.array([(at, at + each.size_bytes) for at, each in buffers.items()], np.int64)
    known = union(given) if buffers else copies
    edges = np.append(0, known)
    shared, device = [], []
    for interval, pieces in sorted(_pieces_by_interval(chunks, edges).items()):
        if interval == 0:
            shared = _merged(pieces, 1)
        elif interval % 2:  # between known ranges
            device += [
                replace(each, address=each.start, size_bytes=each.end - each.start)
                for each in _merged(pieces, _ALLOCATION_BYTES)
            ]
        else:
            start, end = edges[interval - 1 : interval + 1].tolist()
            array = replace(_joined(pieces), address=start, size_bytes=end - start, origin="copy")
            if start in buffers:
                array = replace(array, name=buffers[start].name, origin="source")
            device.append(array)
    device = [replace(each, name=each.name or f"{each.address:#x}") for each in device]
    return _placed(_named(shared, names), kernel) + device


def _pieces_by_interval(
    chunks: Iterable[Lanes], edges: Int64[np.ndarray, " edges"]
) -> dict[int, list[Array]]:
    """What each static instruction covers between each two edges."""
    covered: dict[bytes, tuple[int, int]] = {}
    for lanes in chunks:
        pieces = cut(lanes.address, edges)
        records = np.empty(len(pieces.line), _SITE_IN_INTERVAL)
        records["interval"], records["site"] = pieces.interval, lanes.site[pieces.line]
        found, index = distinct_records(records)
        starts, ends = np.empty((2, len(found)), np.int64)
        starts[index] = ends[index] = pieces.lowest
        np.minimum.at(starts, index, pieces.lowest)
        np.maximum.at(ends, index, pieces.highest + records["site"]["width_bytes"])
        for key, start, end in zip(found.to_pylist(), starts.tolist(), ends.tolist(), strict=True):
            earlier = covered.get(key, (start, end))
            covered[key] = min(start, earlier[0]), max(end, earlier[1])
    grouped: dict[int, list[Array]] = {}
    for key, (start, end) in covered.items():
        record = np.frombuffer(key, _SITE_IN_INTERVAL)
        grouped.setdefault(int(record["interval"][0]), []).append(Array(start, end, record["site"]))
    return grouped


def _joined(pieces: list[Array]) -> Array:
    start, end = min(each.start for each in pieces), max(each.end for each in pieces)
    sites = np.frombuffer(b"".join(each.sites.tobytes() for each in pieces), SITE)
    return replace(pieces[0], start=start, end=end, sites=sites)


def _merged(pieces: list[Array], granule_bytes: int) -> list[Array]:
    groups: list[list[Array]] = []
    last_granule = SHARED_START - 1
    for piece in sorted(pieces, key=lambda each: each.start):
        if piece.start // granule_bytes > last_granule:
            groups.append([])
        groups[-1].append(piece)
        last_granule = max(last_granule, (piece.end - 1) // granule_bytes)
    return [_joined(group) for group in groups]


def _named(arrays: list[Array], names: ArrayNames) -> list[Array]:
    """An array is the one variable that all its lines mention. Neighbours of one name join."""
    groups: list[list[Array]] = []
    for array in arrays:
        lines = set(array.sites["source_line"].tolist()) & names.shared.keys()
        mentions = [names.shared[line] for line in lines]
        common = reduce(frozenset.intersection, mentions) if mentions else frozenset()
        if len(common) == 1:
            array = replace(array, name=min(common), origin="source")
        if not (groups and array.name and groups[-1][0].name == array.name):
            groups.append([])
        groups[-1].append(array)
    return [_joined(group) for group in groups]


def _placed(arrays: list[Array], kernel: Kernel) -> list[Array]:
    """Divide a block's shared memory: space that nothing touches goes to the array below it."""
    if not arrays and not kernel.shared_bytes:
        return []
    arrays = arrays or [Array(SHARED_START, SHARED_START, np.empty(0, SITE))]
    base = SHARED_START
    if kernel.binary_version >= 90 and arrays[0].start >= base + _RESERVED_BYTES:
        base += _RESERVED_BYTES
    starts = [0, *(each.start - base for each in arrays[1:])]
    ends = [*starts[1:], max(kernel.shared_bytes, arrays[-1].end - base)]
    uses = Counter(each.name for each in arrays)
    return [
        replace(
            each,
            name=each.name
            if each.name and uses[each.name] == 1
            else f"{each.name or 'shared'}+{start:#x}",
            address=start,
            size_bytes=end - start,
        )
        for each, start, end in zip(arrays, starts, ends, strict=True)
    ]

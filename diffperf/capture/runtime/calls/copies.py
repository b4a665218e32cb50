"""Copies and memsets, in one, two or three dimensions. A stream of None is a blocking call's."""

import math
import struct
from typing import NamedTuple

import numpy as np

from diffperf.capture.runtime.calls.devices import check_device
from diffperf.capture.runtime.calls.table import serves
from diffperf.capture.runtime.context import Context
from diffperf.capture.runtime.errors import Code, require
from diffperf.capture.runtime.log import Space, Task

_COPY_NS = 4_000
_UNSTAGED_BYTES = 64 << 10  # up to here, the driver takes an upload with the call and returns
_TO_DEVICE, _TO_HOST, _WITHIN_DEVICE, _BY_POINTERS = 1, 2, 3, 4  # `cudaMemcpyKind`
_ON_GPU = (Space.DEVICE, Space.MANAGED)
_TASKS = {(False, True): Task.UPLOAD, (True, False): Task.DOWNLOAD, (True, True): Task.DEVICE_COPY}
_NAMES = {Task.UPLOAD: "Memcpy HtoD", Task.DOWNLOAD: "Memcpy DtoH", Task.DEVICE_COPY: "Memcpy DtoD"}

Extent = tuple[int, ...]  # bytes of a row, rows, and slices


class _Region(NamedTuple):
    address: int
    pitch: int = 0
    slice_pitch: int = 0

    def span_bytes(self, extent: Extent) -> int:
        return extent[0] + (extent[1] - 1) * self.pitch + (extent[2] - 1) * self.slice_pitch


def _locate(cuda: Context, region: _Region, extent: Extent) -> tuple[_Region, Space]:
    require(region.address, reason="a pointer is null")
    space = cuda.heap.space_of(region.address, region.span_bytes(extent))
    return region._replace(address=cuda.heap.original(region.address)), space


def _copy(
    cuda: Context, to: _Region, source: _Region, extent: Extent, kind: int, stream: int | None
) -> None:
    require(0 <= kind <= _BY_POINTERS, Code.INVALID_MEMCPY_DIRECTION, f"{kind} is no kind of copy")
    queue, size_bytes = cuda.stream(stream or 0), math.prod(extent)
    if not size_bytes:
        return
    (to, to_space), (source, from_space) = (_locate(cuda, each, extent) for each in (to, source))
    for space, kinds, end in (
        (to_space, _TO_DEVICE, "destination"),
        (from_space, _TO_HOST, "source"),
    ):
        is_right = space != Space.PAGEABLE or kind not in (kinds, _WITHIN_DEVICE)
        require(is_right, reason=f"its {end} is not on the GPU")
    require(size_bytes < 1 << 47)
    if to_space != Space.DEVICE:
        cuda.held.watch(to.address, to.span_bytes(extent))
    for depth in range(extent[2]):
        into, out_of = (each.address + depth * each.slice_pitch for each in (to, source))
        cuda.channel.move(into, out_of, extent[0], extent[1], (to.pitch, source.pitch))
    if from_space in _ON_GPU:
        cuda.device.read(source.address, source.span_bytes(extent))
    if to_space in _ON_GPU:
        cuda.device.written(to.address, to.span_bytes(extent))

    schedule = cuda.schedule
    if (task := _TASKS.get((from_space in _ON_GPU, to_space in _ON_GPU))) is None:
        cuda.wait(schedule.ready_ns(queue))
        schedule.now_ns += round(schedule.transfer_ns(Task.UPLOAD, size_bytes, Space.PAGEABLE))
        schedule.issued_ns = 0  # the host has made this copy itself
        return
    space = from_space if task == Task.UPLOAD else to_space
    duration_ns = schedule.transfer_ns(task, size_bytes, space)
    ends = source.address, to.address
    end_ns = schedule.issue(queue, task, _NAMES[task], duration_ns, size_bytes, space, ends)
    is_staged = space == Space.PAGEABLE and (task == Task.DOWNLOAD or size_bytes > _UNSTAGED_BYTES)
    is_managed = Space.MANAGED in (from_space, to_space)
    if is_staged or (stream is None and (task != Task.DEVICE_COPY or is_managed)):
        cuda.wait(end_ns)


@serves(_COPY_NS, cudaMemcpy="Q Q Q i", cudaMemcpyAsync="Q Q Q i Q")
def copy(
    cuda: Context, to: int, source: int, size_bytes: int, kind: int, stream: int | None = None
) -> None:
    _copy(cuda, _Region(to), _Region(source), (size_bytes, 1, 1), kind, stream)


@serves(_COPY_NS, cudaMemcpyPeer="Q i Q i Q", cudaMemcpyPeerAsync="Q i Q i Q Q")
def copy_between_devices(
    cuda: Context,
    to: int,
    to_device: int,
    source: int,
    from_device: int,
    size_bytes: int,
    stream: int | None = None,
) -> None:
    check_device(to_device or from_device)
    copy(cuda, to, source, size_bytes, _WITHIN_DEVICE, stream)


def _in_symbol(cuda: Context, symbol: int, offset: int, size_bytes: int) -> int:
    name, address, room = cuda.modules.variable(symbol)
    end = offset + size_bytes
    require(end <= room, reason=f"it reaches byte {end:,} of {name}, which has {room:,}")
    return address + offset


@serves(_COPY_NS, cudaMemcpyToSymbol="Q Q Q Q i", cudaMemcpyToSymbolAsync="Q Q Q Q i Q")
def copy_to_symbol(
    cuda: Context,
    symbol: int,
    source: int,
    size_bytes: int,
    offset: int,
    kind: int,
    stream: int | None = None,
) -> None:
    require(kind not in (0, _TO_HOST), Code.INVALID_MEMCPY_DIRECTION, "its kind is not to the GPU")
    copy(cuda, _in_symbol(cuda, symbol, offset, size_bytes), source, size_bytes, kind, stream)


@serves(_COPY_NS, cudaMemcpyFromSymbol="Q Q Q Q i", cudaMemcpyFromSymbolAsync="Q Q Q Q i Q")
def copy_from_symbol(
    cuda: Context,
    to: int,
    symbol: int,
    size_bytes: int,
    offset: int,
    kind: int,
    stream: int | None = None,
) -> None:
    require(kind > _TO_DEVICE, Code.INVALID_MEMCPY_DIRECTION, "its kind is not from the GPU")
    copy(cuda, to, _in_symbol(cuda, symbol, offset, size_bytes), size_bytes, kind, stream)


def _check_pitch(row_bytes: int, *pitches: int) -> None:
    require(row_bytes <= min(pitches), Code.INVALID_PITCH_VALUE, "a row is longer than the pitch")


@serves(_COPY_NS, cudaMemcpy2D="Q Q Q Q Q Q i", cudaMemcpy2DAsync="Q Q Q Q Q Q i Q")
def copy_rows(
    cuda: Context,
    to: int,
    to_pitch: int,
    source: int,
    from_pitch: int,
    row_bytes: int,
    rows: int,
    kind: int,
    stream: int | None = None,
) -> None:
    _check_pitch(row_bytes, to_pitch, from_pitch)
    _copy(
        cuda, _Region(to, to_pitch), _Region(source, from_pitch), (row_bytes, rows, 1), kind, stream
    )


@serves(_COPY_NS, cudaMemcpy3D="Q", cudaMemcpy3DAsync="Q Q")
def copy_slices(cuda: Context, parameters: int, stream: int | None = None) -> None:
    require(parameters)
    words = cuda.channel.unpack(parameters, "19Qi")
    extent, regions = words[16:19], []
    for array, x, y, z, address, pitch, _, rows in (words[8:16], words[:8]):
        require(not array)  # none can have been allocated
        _check_pitch(extent[0], pitch)
        regions.append(_Region(address + x + (y + z * rows) * pitch, pitch, pitch * rows))
    _copy(cuda, regions[0], regions[1], extent, words[19], stream)


def _fill(cuda: Context, region: _Region, value: int, extent: Extent, stream: int | None) -> None:
    queue, size_bytes = cuda.stream(stream or 0), math.prod(extent)
    if not size_bytes:
        return
    original, space = _locate(cuda, region, extent)
    require(space != Space.PAGEABLE, reason="its destination is not on the GPU")
    span_bytes = region.span_bytes(extent)
    address = region.address
    if registration := cuda.heap.registration_at(original.address):
        require(original.address + span_bytes <= registration.address + registration.size_bytes)
        address = cuda.heap.copy_of(registration, original.address)
        cuda.channel.move(address, original.address, span_bytes)
    elif space != Space.DEVICE:
        cuda.held.watch(address, span_bytes)
    data = cuda.heap.memory.view(address, span_bytes)
    strides = [
        pitch * (count > 1) for pitch, count in zip(region[:0:-1], extent[:0:-1], strict=True)
    ]
    np.lib.stride_tricks.as_strided(data, extent[::-1], (*strides, 1))[:] = value & 0xFF
    if registration:
        cuda.channel.move(original.address, address, span_bytes)
    cuda.device.written(address, span_bytes)
    duration_ns = cuda.schedule.transfer_ns(Task.MEMSET, size_bytes, space)
    end_ns = cuda.schedule.issue(queue, Task.MEMSET, "Memset", duration_ns, size_bytes)
    if stream is None and space != Space.DEVICE:
        cuda.wait(end_ns)


@serves(_COPY_NS, cudaMemset="Q i Q", cudaMemsetAsync="Q i Q Q")
def fill(cuda: Context, to: int, value: int, size_bytes: int, stream: int | None = None) -> None:
    _fill(cuda, _Region(to), value, (size_bytes, 1, 1), stream)


@serves(_COPY_NS, cudaMemset2D="Q Q i Q Q", cudaMemset2DAsync="Q Q i Q Q Q")
def fill_rows(
    cuda: Context,
    to: int,
    pitch: int,
    value: int,
    row_bytes: int,
    rows: int,
    stream: int | None = None,
) -> None:
    require(row_bytes <= pitch or rows <= 1, reason="a row is longer than the pitch")
    _fill(cuda, _Region(to, pitch), value, (row_bytes, rows, 1), stream)


@serves(_COPY_NS, cudaMemset3D="32s i 24s", cudaMemset3DAsync="32s i 24s Q")
def fill_slices(
    cuda: Context, pitched: bytes, value: int, extent: bytes, stream: int | None = None
) -> None:
    to, pitch, _, rows = struct.unpack("4Q", pitched)
    _fill(cuda, _Region(to, pitch, pitch * rows), value, struct.unpack("3Q", extent), stream)

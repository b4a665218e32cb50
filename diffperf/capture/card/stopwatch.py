"""A module's launches on a real GPU: their results, and how long they take.

Events cost microseconds, so one run is too short to time. A graph holds many rounds of a reset
and the launches, a second graph holds the resets alone, and the difference is what counts.
"""

import struct
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from diffperf.capture.card.device import Call, Card, Device
from diffperf.capture.launches.module import Module
from diffperf.capture.toolchain.compiler import compile_source
from diffperf.support.array_types import Shaped
from diffperf.support.errors import InputError

_GRAPH_US = 4000
_MAX_ROUNDS = 100
_WARM_UPS = 3
_LEAD_IN_CYCLES = 2_000_000
_CLOCK_CYCLES = 40_000_000  # about 20 ms, which makes the events' overhead negligible
_EVICTED_L2S = 4  # replacement is not exactly LRU
_VECTOR_BYTES = 16


class Timing(NamedTuple):
    time_us: float
    spread_pct: float  # between the quartiles
    clock_mhz: float


@cache
def _helpers(architecture: str) -> bytes:
    path = Path(__file__).with_suffix(".cu")
    return compile_source(path.read_text(encoding="utf-8"), path, architecture)[0]


class Run:
    """Uploads a module with its buffers, and runs its launches once."""

    def __init__(self, device: Device, card: Card, module: Module) -> None:
        self._device, self._card, self._description = device, card, module.description
        buffers, launches = module.description.buffers, module.description.launches
        code = device.load(module.cubin.image)
        self._helpers = device.load(_helpers(card.architecture))
        self._addresses = {name: self._upload(array) for name, array in buffers.items()}
        for symbol, content in module.symbol_contents():
            device.write(device.variable(code, symbol.name), np.frombuffer(content, np.uint8))
        self._calls = []
        for launch in launches:
            most_bytes = max(each.shared_bytes for each in launches if each.kernel == launch.kernel)
            function = device.function(code, module.symbol_name(launch), most_bytes)
            arguments = module.arguments(launch, self._addresses.__getitem__)
            self._calls.append(
                Call(function, launch.grid, launch.block, launch.shared_bytes, arguments)
            )
        device.launch(self._calls)
        self.buffers = {
            name: device.read(at, buffers[name]) for name, at in self._addresses.items()
        }

    def _upload(self, array: Shaped[np.ndarray, "..."]) -> int:
        address = self._device.allocate(_vectors(array.nbytes) * _VECTOR_BYTES)
        self._device.write(address, array)
        return address

    def _helper(self, name: str, threads: int, *arguments: int) -> Call:
        block = min(max(threads, 1), 256)
        blocks = min(max(threads // block, 1), 8 * self._card.sm_count)
        function = self._device.function(self._helpers, name)
        packed = [struct.pack("<Q", each) for each in arguments]
        return Call(function, (blocks, 1, 1), (block, 1, 1), 0, packed)

    def _reset(self) -> list[Call]:
        """Brings back the buffers that the launches change, and the state of L2."""
        calls = []
        for name, original in self._description.buffers.items():
            if original.tobytes() != self.buffers[name].tobytes():
                count, copy = _vectors(original.nbytes), self._upload(original)
                calls.append(self._helper("restore", count, self._addresses[name], copy, count))
        if not self._description.is_l2_warm:
            count = _vectors(_EVICTED_L2S * self._card.l2_bytes)
            scratch = self._device.allocate(count * _VECTOR_BYTES)
            calls.append(self._helper("evict", count, scratch, count))
        return calls or [self._helper("spin", 1, 0)]  # both graphs then start alike

    def time(self, repeats: int) -> Timing:
        device, reset = self._device, self._reset()
        lead_in, spin = (self._helper("spin", 1, n) for n in (_LEAD_IN_CYCLES, _CLOCK_CYCLES))
        # The long spin also brings an idle card up to its working clock.
        round_us = device.time_us(spin, lambda: device.launch(reset + self._calls))
        rounds = int(np.clip(_GRAPH_US // max(round_us, 1), 1, _MAX_ROUNDS))
        full, empty = device.graph(rounds * (reset + self._calls)), device.graph(rounds * reset)
        samples = [
            (device.time_us(lead_in, full) - device.time_us(lead_in, empty)) / rounds
            for _ in range(_WARM_UPS + repeats)
        ]
        clock_mhz = _CLOCK_CYCLES / device.time_us(lead_in, lambda: device.launch([spin]))
        low, median, high = np.percentile(samples[_WARM_UPS:], [25, 50, 75]).tolist()
        if median <= 0:
            raise InputError("the launches are too short to time. Lengthen them, or raise repeats.")
        return Timing(median, 100 * (high - low) / median, clock_mhz)


def _vectors(size_bytes: int) -> int:
    return -(-size_bytes // _VECTOR_BYTES)

"""One launch of a kernel."""

import math
from dataclasses import dataclass

import numpy as np

from diffperf.capture.emulator.code import Code
from diffperf.capture.emulator.memory import LOCAL_BASE, SHARED_BASE
from diffperf.isa.terms import WARP_SIZE
from diffperf.support.array_types import UInt8
from diffperf.trace.array_names import ArrayNames, Buffer
from diffperf.trace.clusters import NO_CLUSTER, Triple
from diffperf.trace.header import Header


@dataclass(frozen=True)
class Program:
    """One launch, ready to run."""

    code: Code
    grid: tuple[int, int, int]
    block: tuple[int, int, int]
    shared_bytes: int  # static and dynamic
    constants: UInt8[np.ndarray, " bytes"]  # its banks, as `Code.banks` lays them out
    cluster: Triple = NO_CLUSTER
    host_buffers: tuple[Buffer, ...] = ()  # that it reaches over the link

    @property
    def name(self) -> str:
        return self.code.name

    @property
    def blocks(self) -> int:
        return math.prod(self.grid)

    @property
    def cluster_blocks(self) -> int:
        return math.prod(self.cluster)

    @property
    def block_warps(self) -> int:
        return -(-math.prod(self.block) // WARP_SIZE)

    def header(self, names: ArrayNames, is_sample: bool = False) -> Header:
        arrays = names.header_fields()
        return Header(
            name=self.name,
            grid=self.grid,
            block=self.block,
            shared_bytes=self.shared_bytes,
            registers=self.code.registers,
            binary_version=self.code.version,
            shared_base=SHARED_BASE,
            local_base=LOCAL_BASE,
            tracer_version=self.code.listing.tracer_version,
            has_source_lines=any(op.line for op in self.code.instructions),
            is_sample=is_sample,
            device_arrays=arrays.get("device arrays", ""),
            shared_arrays=arrays.get("shared arrays", ""),
            control_bits=self.code.control_bits,
            cluster=self.cluster,
        )

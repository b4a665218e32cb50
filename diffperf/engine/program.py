"""A kernel as the timing loop reads it: tables of a few padded sizes."""

from typing import Any, NamedTuple

from diffperf.engine.arrays import columns, rows_of, take
from diffperf.engine.fields import Values
from diffperf.engine.shape import Shape
from diffperf.isa.control import Control
from diffperf.support.array_types import Float, Int
from diffperf.support.deferred import Array
from diffperf.trace.kernel import MAX_SOURCES, Kind

# An op's word on its operands has two bits for each, with its registers beyond the first, and
# from here on a bit for each source that can be reused.
REUSE_SHIFT = 12
PAGE_LINES = 512  # 64 KiB
ADDRESS_LINES = 1 << 30  # a line's address is known to the loop modulo this


class OpColumns(NamedTuple):
    """Of `Program.ops`."""

    info: Any  # the word of `OpInfo`
    sources: Any  # five of them
    operands: Any
    banks: Any  # `phased_passes`, and from bit 8 on `phases`
    tensor: Any  # see `tensor.work_of`
    barrier: Any
    pc: Any
    pipe: Any
    control: Any
    signal: Any
    requests: Any  # `info` has no room for those of a bulk copy

    def flat(self) -> list[Any]:
        return [self.info, *self.sources, *self[2:]]

    @classmethod
    def of(cls, rows: Int[Array, "... columns"]) -> "OpColumns":
        info, *others = columns(rows)
        return cls(info, others[:MAX_SOURCES], *others[MAX_SOURCES:])


class Program(NamedTuple):
    """The same for every design of a batch."""

    ops: Int[Array, "ops columns"]
    stream: Int[Array, " stored"]
    warps: Int[Array, "warps 4"]  # start and end in `stream`, first request, first op
    # Line, sectors, packets and words written. For local memory, the line is ~n for the nth word.
    requests: Int[Array, "requests 4"]
    placement: Int[Array, "lines 4"]  # L2 slice and set, DRAM row and bank, and address
    pages: Int[Array, "pages 2"] | None  # for a prefetcher: each page's address and first line
    signals: Int[Array, "signals 8"] | None  # see `mbarriers.signal_at`
    first_local_line: Int[Array, ""]
    first_warp: Int[Array, ""]  # the tables may hold other kernels too
    warps_per_block: Int[Array, ""]
    cluster_blocks: Int[Array, ""]

    def of_kernel(self, number: Any) -> "Program":
        """From tables that hold several, and an entry for each in the last three members."""
        return self._replace(**{x: getattr(self, x)[number] for x in self._fields[-3:]})


class Launch(NamedTuple):
    """What a kernel and a design decide together."""

    blocks: Int[Array, ""]  # to run, from the first on
    resident_blocks: Int[Array, ""]  # per SM
    l1_lines: Int[Array, ""]  # what the shared-memory carve-out leaves


class OpInfo(NamedTuple):
    """The fields of one word."""

    unit: Int[Array, "..."]
    kind: Int[Array, "..."]
    passes: Int[Array, "..."]
    requests: Int[Array, "..."]
    destination: Int[Array, "..."]

    @property
    def is_block_fence(self) -> Any:
        return (self.kind == Kind.FENCE) & (self.passes == 0)

    def pack(self) -> Any:
        low = self.unit | self.kind << 4 | self.destination << 8
        return low | self.passes << 17 | self.requests << 24

    @classmethod
    def unpack(cls, word: Int[Array, "..."]) -> "OpInfo":
        return cls(word & 15, word >> 4 & 15, word >> 17 & 127, word >> 24 & 255, word >> 8 & 511)


class Code(NamedTuple):
    """The ops of a kernel as one design runs them."""

    # `OpInfo`, the bank reads, and the registers that must be free before it issues, three a word.
    words: Int[Array, "ops words"]
    further_results: Int[Array, " ops"] | None  # registers that it writes beyond the first
    cycles: Float[Array, "ops 2"]
    barriers: Int[Array, " ops"] | None  # as in `Ops.barrier`, if the trace has named ones
    control: Int[Array, " ops"] | None  # the word of `Control`, for designs that follow it
    atomic_turns: Int[Array, " ops"]  # that each packet takes in L2; 0 for other ops
    # Only if the trace uses asynchronous units:
    requests: Int[Array, " ops"] | None
    products: (
        Float[Array, "ops 2"] | None
    )  # a warpgroup product's cycles, and any op's in the banks

    def info_of(self, op: Int[Array, "..."]) -> OpInfo:
        info = OpInfo.unpack(columns(rows_of(self.words, op))[0])
        return info if self.requests is None else info._replace(requests=rows_of(self.requests, op))

    def bank_reads_of(self, op: Int[Array, "..."]) -> Int[Array, "..."]:
        """Four bits for each bank, for a warp in the first row."""
        return columns(rows_of(self.words, op))[1]

    def operands_of(self, op: Int[Array, "*lanes"]) -> list[Int[Array, "*lanes"]]:
        words = columns(rows_of(self.words, op))[2 : 4 if self.further_results is None else 6]
        return [word >> shift & 1023 for word in words for shift in (0, 10, 20)]

    def control_of(self, op: Int[Array, "..."]) -> Control:
        assert self.control is not None
        return Control.unpack(take(self.control, op))

    def timing_of(self, op: Int[Array, "..."]) -> tuple[Array, ...]:
        """For how long it holds its unit, and from entering that to releasing its destination."""
        return columns(rows_of(self.cycles, op))


class Setup(NamedTuple):
    """Everything that a stage reads and never changes."""

    machine: Values  # every field by its dotted key, and what the components derive from them
    launch: Launch
    program: Program
    code: Code
    shape: Shape

"""Which instructions use which results, and where the loops are, from a kernel's own warps.

A trace lists general registers alone, so nothing is known to flow through a predicate.
"""

from typing import NamedTuple

import numpy as np

from diffperf.isa import Flow, decode
from diffperf.support.array_types import Bool, Float, Int
from diffperf.trace.kernel import MAX_SOURCES, ZERO_REGISTER, Kernel, Ops
from diffperf.trace.operands import operand_registers
from diffperf.trace.ragged import changes, spans

ADDRESS = 0  # the place of an access's address among its sources
OLD_VALUE = MAX_SOURCES  # in place of a source: what a guarded instruction may leave unchanged
_SAMPLED_STEPS = 1 << 18

Chosen = Bool[np.ndarray, " ops"]


class Loop(NamedTuple):
    first_pc: int
    last_pc: int

    def body(self, ops: Ops) -> Chosen:
        return (self.first_pc <= ops.pc) & (ops.pc <= self.last_pc)


class Dataflow:
    """Each choice is of static instructions: it has all the ops of one, or none."""

    def __init__(self, kernel: Kernel, executed: Int[np.ndarray, " ops"]) -> None:
        self._ops = ops = kernel.ops
        _, self._first, self._static = np.unique(ops.pc, return_index=True, return_inverse=True)
        names, name = np.unique(ops.opcode, return_inverse=True)
        meanings = list(map(decode, names.tolist()))
        self.mnemonics = np.array([each.mnemonic for each in meanings])[name]
        self.is_onward = np.array([each.flow == Flow.ONWARD for each in meanings])[name]
        self.is_guarded = self._guarded(executed)
        op, warp = _sample(kernel)
        self._writer, self._reader, self._place = self._edges(op, warp)
        branches = np.array([each.flow == Flow.BRANCH for each in meanings])[name]
        pc = ops.pc[op]
        back = branches[op[:-1]] & (warp[1:] == warp[:-1]) & (pc[1:] <= pc[:-1])
        pairs = np.unique(np.stack([pc[1:][back], pc[:-1][back]], axis=1), axis=0)
        self.loops = [Loop(*pair) for pair in pairs.tolist()]

    def _guarded(self, executed: Int[np.ndarray, " ops"]) -> Chosen:
        """Those with fewer lanes than others in the same straight stretch of code."""
        lanes = (self._ops.lanes * self._ops.active_share * self.is_onward)[self._first]
        begins = changes(np.bincount(self._static, executed))
        begins |= np.roll(~self.is_onward[self._first], 1)
        most = np.maximum.reduceat(lanes, np.flatnonzero(begins))[begins.cumsum() - 1]
        return (lanes < 0.99 * most)[self._static] & self.is_onward

    def _edges(
        self, op: Int[np.ndarray, " steps"], warp: Int[np.ndarray, " steps"]
    ) -> Int[np.ndarray, "3 edges"]:
        """The writer, the reader and the source's place. A source's usual writer is its last."""
        ops, size = self._ops, len(op)
        # These name a predicate first, so a trace lists their result among the sources.
        is_shifted = np.isin(self.mnemonics, ("SHFL", "ATOM", "ATOMG")) & (
            ops.destination > ZERO_REGISTER
        )
        result = np.where(is_shifted, ops.sources[:, 0], ops.destination)
        shifted = np.column_stack([ops.sources[:, 1:], ops.destination])
        sources = np.where(is_shifted[:, None], shifted, ops.sources)
        sources = np.column_stack([sources, np.where(self.is_guarded, result, ZERO_REGISTER)])

        def keys(step: Int[np.ndarray, " n"], register: Int[np.ndarray, " n"]) -> np.ndarray:
            return (warp[step] * (ZERO_REGISTER + 1) + register) * size + step

        span = (operand_registers(ops)[:, 0] * (result < ZERO_REGISTER))[op]
        written = np.sort(keys(np.repeat(np.arange(size), span), spans(result[op], span)))
        written = np.append(-1, written)
        step, place = np.nonzero(sources[op] < ZERO_REGISTER)
        read = keys(step, sources[op[step], place])
        last = written[np.searchsorted(written, read) - 1]
        found = last // size == read // size
        shape = len(self._first), len(self._first), OLD_VALUE + 1
        edges = self._static[op[last % size]], self._static[op[step]], place
        known, counts = np.unique(np.ravel_multi_index(edges, shape)[found], return_counts=True)
        return np.array(np.unravel_index(known[np.argsort(counts, kind="stable")], shape))

    def _step(
        self, chosen: Chosen, start: np.ndarray, end: np.ndarray, edges: np.ndarray
    ) -> Chosen:
        reached = np.zeros(len(self._first), bool)
        reached[end[chosen[self._first][start] & edges]] = True
        return reached[self._static]

    def _edges_at(self, places: tuple[int, ...]) -> Bool[np.ndarray, " edges"]:
        return np.isin(self._place, places or range(OLD_VALUE + 1))

    def readers(self, chosen: Chosen, *places: int) -> Chosen:
        """Of the results of the chosen, as a source in one of those places, or else in any."""
        return self._step(chosen, self._writer, self._reader, self._edges_at(places))

    def writers(self, chosen: Chosen, *places: int) -> Chosen:
        """Of the sources of the chosen, likewise."""
        return self._step(chosen, self._reader, self._writer, self._edges_at(places))

    def after(self, chosen: Chosen, within: Chosen | bool = True) -> Chosen:
        """The chosen and all that depend on them, through instructions `within`."""
        return self._closure(chosen, within, self._writer, self._reader)

    def before(self, chosen: Chosen, within: Chosen | bool = True) -> Chosen:
        """The chosen and all that they depend on, likewise."""
        return self._closure(chosen, within, self._reader, self._writer)

    def _closure(
        self, chosen: Chosen, within: Chosen | bool, start: np.ndarray, end: np.ndarray
    ) -> Chosen:
        allowed = np.broadcast_to(within, chosen.shape)[self._first]
        nexts: list[list[int]] = [[] for _ in self._first]
        for one, other in zip(
            start[allowed[end]].tolist(), end[allowed[end]].tolist(), strict=True
        ):
            nexts[one].append(other)
        reached = chosen[self._first]
        pending = np.flatnonzero(reached).tolist()
        while pending:
            for other in nexts[pending.pop()]:
                if not reached[other]:
                    reached[other] = True
                    pending.append(other)
        return reached[self._static]

    def carried(self, within: Chosen) -> Chosen:
        """Those whose result is read in the next turn of a loop."""
        back = (self._reader <= self._writer) & within[self._first][self._writer]
        return self._step(within, self._reader, self._writer, back)

    def usual_writers(self) -> Int[np.ndarray, "ops 5"]:
        """For each source, an op of the instruction that mostly writes it; -1 for none."""
        table = np.full((len(self._first), OLD_VALUE + 1), -1)
        table[self._reader, self._place] = self._first[self._writer]
        return table[self._static, :MAX_SOURCES]

    def totals(self, values: Float[np.ndarray, " ops"]) -> Float[np.ndarray, " ops"]:
        """For each op, the sum over all the ops of its instruction."""
        return np.bincount(self._static, values)[self._static]

    def instructions(self, chosen: Chosen) -> Int[np.ndarray, " instructions"]:
        """An op of each, in the order of the code."""
        return self._first[chosen[self._first]]


def _sample(kernel: Kernel) -> tuple[Int[np.ndarray, " steps"], Int[np.ndarray, " steps"]]:
    """The ops and the warps of some distinct stretches, from the longest to the shortest."""
    starts, first = np.unique(kernel.warp_start[kernel.warp_length > 0], return_index=True)
    lengths = kernel.warp_length[kernel.warp_length > 0][first].clip(max=_SAMPLED_STEPS)
    chosen = np.argsort(-lengths, kind="stable")[:: 1 + lengths.sum() // _SAMPLED_STEPS]
    op = kernel.stream[spans(starts[chosen], lengths[chosen])]
    return op, np.repeat(np.arange(len(chosen)), lengths[chosen])

"""What each op costs on a design, for the models that do not run the engine's decoder."""

import numpy as np

from diffperf.engine.sm import pipes, tensor
from diffperf.engine.sm.decoder import passes_of
from diffperf.gpu import Gpu, flatten
from diffperf.isa import decode
from diffperf.isa.pipes import Pipe, pipe_of
from diffperf.support.array_types import Float, Int32, Integer, UInt8
from diffperf.trace.kernel import Kind, Ops, Unit


def pipes_of(ops: Ops) -> Int32[np.ndarray, " ops"]:
    names, name = np.unique(ops.opcode, return_inverse=True)
    return np.array(list(map(pipe_of, names.tolist())), np.int32)[name]


def ports_of(ops: Ops, gpu: Gpu) -> Integer[np.ndarray, " ops"]:
    if not gpu.sm.real_pipes:
        return ops.unit
    return pipes.rerouted(np, flatten(gpu), pipes_of(ops), pipes.Route(ops.unit, 0, 0)).port


def units_of(ops: Ops, gpu: Gpu) -> UInt8[np.ndarray, " ops"]:
    return pipes.unit_of(np, ports_of(ops, gpu)).astype(np.uint8)


def ldst_passes(ops: Ops, gpu: Gpu) -> UInt8[np.ndarray, " ops"]:
    passes = passes_of(np, flatten(gpu), ops.passes, ops.phased_passes, ops.phases)
    return np.maximum(passes, units_of(ops, gpu) == Unit.LDST)


def tensor_work(ops: Ops) -> Int32[np.ndarray, " ops"]:
    """See `tensor.work_of`."""
    work, products = np.zeros(len(ops.pc), np.int32), ops.unit == Unit.TENSOR
    work[products] = [tensor.work_of(decode(text)) for text in ops.opcode[products].tolist()]
    return work


def unit_intervals(ops: Ops, gpu: Gpu) -> Float[np.ndarray, " ops"]:
    """For how many of its unit's initiation intervals each op holds it; for LD/ST, its passes."""
    products = tensor.interval_cycles(np, flatten(gpu), tensor_work(ops))
    pipe = pipes_of(ops) * gpu.sm.real_pipes
    products = np.where(pipe == Pipe.TENSOR_HALF, gpu.units.fp16.interval_cycles, products)
    units = units_of(ops, gpu)
    return np.select(
        [
            units == Unit.LDST,
            units == Unit.TENSOR,
            (ops.kind == Kind.HALF) & (pipe == Pipe.AS_LISTED),
            pipe == Pipe.WIDE_MULTIPLY,
        ],
        [ldst_passes(ops, gpu), products / gpu.units.tensor.interval_cycles, 0.5, 2.0],
        1.0,
    )

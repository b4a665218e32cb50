"""What stops a kernel, in words."""

from typing import NamedTuple

from diffperf.capture.emulator.layout import Outcome
from diffperf.capture.emulator.machine import Unsupported
from diffperf.capture.emulator.memory import GlobalMemory
from diffperf.capture.emulator.program import Program
from diffperf.support.errors import InputError
from diffperf.support.names import function_name
from diffperf.trace.clusters import place_of


class KernelFault(InputError):
    """A kernel cannot go on."""


class Deadlock(KernelFault):
    pass


class FailedAssertion(KernelFault):
    """Its message is the one that CUDA prints."""


class Place(NamedTuple):
    program: Program
    row: int
    block: int
    thread: int

    def coordinates(self) -> tuple[str, str]:
        """Of the block and of the thread."""
        block = place_of(self.block, self.program.grid, self.program.cluster)
        return ",".join(map(str, block)), ",".join(
            map(str, place_of(self.thread, self.program.block))
        )

    def __str__(self) -> str:
        op, (block, thread) = self.program.code.instructions[self.row], self.coordinates()
        kernel = function_name(self.program.name)
        return f"{op.place} ({op.opcode} in {kernel}, block ({block}), thread ({thread}))"


def refusal(place: Place, problem: str, kind: type[KernelFault] = KernelFault) -> KernelFault:
    return kind(f"{place}: {problem}.")


def describe_fault(outcome: Outcome, address: int, place: Place, memory: GlobalMemory) -> str:
    """A shared `address` counts from the start of the block's memory."""
    program = place.program
    match outcome:
        case Outcome.UNSUPPORTED:
            return program.code.refusal(place.row)
        case Outcome.SPLIT_EXCHANGE:
            return str(Unsupported("an exchange between lanes in different branches, on sm_90,"))
        case Outcome.TRAPPED:
            return "the kernel trapped"
        case Outcome.MISALIGNED:
            return "an access is not aligned to its size"
        case Outcome.OUTSIDE_GLOBAL:
            return f"global access out of bounds, {memory.describe(address)}"
        case Outcome.OUTSIDE_SHARED:
            return (
                f"shared access out of bounds, at byte {address - (address >> 63 << 64)} of the "
                f"block's {program.shared_bytes}. Check the index and the launch's shared bytes"
            )
        case Outcome.ABSENT_BLOCK:
            return (
                "the shared memory of a block of the cluster that has exited, or has not started."
                " Synchronise the cluster before the first such access and after the last"
            )
        case Outcome.BAD_TENSOR_MAP:
            return str(Unsupported("a tensor map that is interleaved, or not of the copy's rank,"))
        case Outcome.OUTSIDE_LOCAL:
            room = program.code.stack_bytes
            return f"local access out of bounds, or the stack is over {room} bytes. Check the index"
    return "constant access out of bounds"

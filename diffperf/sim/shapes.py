"""Which designs share compiled code. Padding costs time on a CPU, and each shape a compilation."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

from diffperf.engine.machine import sizes_of
from diffperf.engine.shape import SUBCORES
from diffperf.gpu import Gpu, flatten
from diffperf.gpu.description import user_policies
from diffperf.sim.occupancy import needs_of, occupancy_of
from diffperf.trace.kernel import Kernel, Trace

# Of all designs. Less work runs in the usual shape, and each doubling is worth one more.
_INSTRUCTIONS_FOR_A_SHAPE = 4_000_000
_ROW_STEP, _FEWEST_ROWS = 2, 4
_MOST_COMPARED = 48


class Sizes(NamedTuple):
    """Those of `Shape` that decide the time of a step."""

    sms: int
    rows: int
    l2_ways: int

    @property
    def cost(self) -> int:
        """In the time that a row of warp slots takes in an SM."""
        return self.sms * (self.rows + 20) + 4 * self.l2_ways


class Group(NamedTuple):
    designs: list[int]
    rows: int | None  # None for the usual shape; else it is also tight


def groups_of(trace: Trace, gpus: Sequence[Gpu], designs: list[int], as_one: bool) -> list[Group]:
    """For `designs`, which are places in `gpus` and share their policies."""
    work = len(designs) * sum(kernel.warp_instructions for kernel in trace.kernels)
    doublings = (work // _INSTRUCTIONS_FOR_A_SHAPE).bit_length()
    if not doublings:
        return [Group(designs, None)]
    # A program's launches come one by one and share a shape, and a policy sees every slot.
    is_fitted = not (trace.kernels[0].l2 or user_policies(gpus[designs[0]]))
    kernels = {id(kernel): kernel for kernel in trace.kernels}.values() if is_fitted else ()
    members = defaultdict(list)
    for index in designs:
        sizes = sizes_of(flatten(gpus[index]))
        rows = max((_filled_rows(x, gpus[index]) for x in kernels), default=sizes["rows"])
        members[Sizes(sizes["sms"], rows, sizes["l2_ways"])].append(index)
    while len(members) > (1 if as_one else 1 + doublings):
        _join_nearest(members)
    return [Group(sorted(own), x.rows if is_fitted else None) for x, own in members.items()]


def _filled_rows(kernel: Kernel, gpu: Gpu) -> int:
    """A grid that fits at once goes out to the SMs in turn."""
    needs = needs_of(kernel)
    even_share = -(-len(kernel.warp_length) // needs.usable_sms(gpu))
    warps = needs.warps * min(occupancy_of(kernel, gpu).blocks_per_sm, even_share)
    return max(-(-warps // (SUBCORES * _ROW_STEP)) * _ROW_STEP, _FEWEST_ROWS)


def _join_nearest(members: dict[Sizes, list[int]]) -> None:
    def added_cost(pair: tuple[Sizes, Sizes]) -> int:
        both = Sizes(*map(max, *pair))
        return sum((both.cost - each.cost) * len(members[each]) for each in pair)

    smallest = sorted(members, key=lambda each: len(members[each]))[:_MOST_COMPARED]
    first, second = min(combinations(smallest, 2), key=added_cost)
    joined = members.pop(first) + members.pop(second)
    members.setdefault(Sizes(*map(max, first, second)), []).extend(joined)

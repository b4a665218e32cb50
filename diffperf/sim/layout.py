"""How the designs of a run are laid out over cores, devices and lanes. No result depends on it."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from diffperf.compile.devices import device_count, on_cpu
from diffperf.compile.executables import wants_xla
from diffperf.engine import loop
from diffperf.engine.machine import bind, design_keys
from diffperf.engine.program import Launch, Program
from diffperf.engine.shape import Shape
from diffperf.support.deferred import jax

_BATCHES_AT_ONCE = 16  # that share each kernel's tables, and hold their L2 between kernels
# A lane of an accelerator is tens of times slower than a core, so fewer stay on the host.
_DESIGNS_PER_CORE, _ALWAYS_ACCELERATED = 64, 1024
_DESIGNS_PER_LANE = 4  # that take it in turn; each holds its L2 meanwhile
_MEMORY_SHARE = 0.25  # for the lanes' states: XLA may hold a second copy, and seating a third
_UNKNOWN_MEMORY_BYTES = 8 << 30


@dataclass(frozen=True)
class Plan:
    """In place of the usual layout."""

    lanes: int | None = None  # designs at once; by default one for each CPU device, else many
    chunk_rounds: int | None = None  # between returns to the host
    in_turns: bool | None = None  # see `control.Turn`; by default on an accelerator
    tight: bool = False  # see `Tables.shape_for`; for a small run on a CPU too
    spare_sms: int = 0  # padding beyond the usual
    spare_rows: int = 0
    spare_sets: int = 0  # of L2; only for kernels that know what it holds


def is_accelerated(designs: int) -> bool:
    is_worth_it = (
        designs >= min(_DESIGNS_PER_CORE * usable_cores(), _ALWAYS_ACCELERATED) or wants_xla()
    )
    return not on_cpu() and is_worth_it


def host_lanes(designs: int, derived: bool) -> int:
    """One for each CPU device: the work in a step decides, and `vmap` would only add steps."""
    return _devices(designs, derived) if on_cpu() else 1


def accelerator_lanes(design_bytes: int, designs: int, derived: bool) -> int:
    """As many as are wanted and fit, in four sizes to each doubling: each is compiled apart."""
    devices, stats = _devices(designs, derived), jax.local_devices()[0].memory_stats() or {}
    room_bytes = _MEMORY_SHARE * stats.get("bytes_limit", _UNKNOWN_MEMORY_BYTES)
    most, wanted = max(int(room_bytes / design_bytes / (1 + derived)), 1), -(-designs // devices)
    step, most_step = (1 << max(each.bit_length() - 3, 0) for each in (wanted, most))
    return devices * min(-(-wanted // step) * step, most // most_step * most_step)


def _devices(designs: int, derived: bool) -> int:
    """`loop_for` shards a multiple of the devices. One design stays whole, as do derivatives."""
    return device_count() if designs > 1 and not derived else 1


def state_bytes(shape: Shape, program: Program) -> int:
    design, launch = np.zeros(len(design_keys(shape)), np.float32), Launch(*np.ones(3, np.int32))
    state = jax.eval_shape(loop.init, jax.eval_shape(partial(bind, shape), design, launch, program))
    return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(state))


def batches_of(indices: list[int], lanes: int, sharded: bool) -> Iterator[list[list[int]]]:
    """Split designs into batches, a few batches at a time."""
    size = lanes if lanes == 1 or sharded else lanes * _DESIGNS_PER_LANE
    batches = [indices[first : first + size] for first in range(0, len(indices), size)]
    count = _BATCHES_AT_ONCE if lanes == 1 or on_cpu() else 1
    return (batches[first : first + count] for first in range(0, len(batches), count))


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1

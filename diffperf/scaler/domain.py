"""The designs for which the scaler answers. Any number here may be a tracer."""

import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from diffperf.engine.uncore.l2_sets import LINES_PER_KIB, MOST_WAYS
from diffperf.gpu import FIELDS
from diffperf.gpu.address_map import parse_address_map
from diffperf.gpu.checks import FieldError
from diffperf.scaler.anchor import Profile
from diffperf.scaler.geometry import allocation_of
from diffperf.support.deferred import is_traced

_ROUNDING = 3e-6  # so that a value at its bound survives exp(log(value)) in single precision


class _Range(NamedTuple):
    key: str
    low: Any = 0
    high: Any = math.inf
    reason: str = ""


def is_possible(values: Mapping[str, Any], kernels: Profile, temperature: Any) -> Any:
    """Whether the design with `values` can be built and holds a block of every kernel.

    What is known to be impossible is refused, so the answer is true or a tracer.
    """
    values = {**values, "temperature": temperature}
    possible: Any = True
    for key, low, high, reason in _ranges(values, kernels):
        value = values[key]
        holds = (value >= low * (1 - _ROUNDING)) & (value <= high * (1 + _ROUNDING))
        if is_traced(holds):
            possible = possible & holds
        elif not holds:
            span = f"at least {low:.7g}" if high == math.inf else f"from {low:.7g} to {high:.7g}"
            raise FieldError(key, float(f"{value:.7g}"), f"must be {span} {reason}".rstrip())
    return possible


def _ranges(values: Mapping[str, Any], kernels: Profile) -> Iterator[_Range]:
    """The rules of `check_gpu` and `occupancy_of`, except that a count need not be whole."""
    yield _Range("temperature", high=1)
    for key, field in FIELDS.items():
        if field.kind != "choice":
            yield _Range(key, field.low, field.high, field.unit)
    largest_kib = max(values["shared.carveouts_kib"], default=0)
    if values["shared.carveouts_kib"]:
        yield _Range("shared.capacity_kib", 0, largest_kib, "KiB, as in shared.carveouts_kib")
    least_kib = largest_kib + values["l1.sets"] / LINES_PER_KIB
    yield _Range("l1.capacity_kib", least_kib, reason="KiB, for shared.carveouts_kib and l1.sets")
    way_kib = values["l2.sets"] / LINES_PER_KIB
    ways = f"KiB (1 to {MOST_WAYS} ways of l2.sets)"
    yield _Range("l2.slice_kib", way_kib, MOST_WAYS * way_kib, ways)
    yield _Range("dram.banks", values["dram.bank_groups"], reason="to fill dram.bank_groups")
    try:
        bank_bits = parse_address_map(values["dram.address_map"]).bank_bits
    except ValueError as problem:
        raise FieldError("dram.address_map", values["dram.address_map"], str(problem)) from None
    yield _Range("l2.slices_per_channel", 1, 1 << len(bank_bits), "with this dram.address_map")
    block = kernels.block_warps, kernels.thread_registers, kernels.block_shared_bytes
    for key, needs in allocation_of(values).least_sizes(*block).items():
        yield _Range(key, needs.max(), reason="to hold a block of every kernel")

"""What `counters` returns."""

import os
from collections.abc import Mapping
from dataclasses import dataclass

from diffperf.diagnose.finding import Finding
from diffperf.diagnose.ncu.launch import Dimensions
from diffperf.results.stack import Stack
from diffperf.results.stored import write_result
from diffperf.results.tree import Node


@dataclass(frozen=True)
class LaunchResult:
    name: str
    id: int  # as Nsight Compute numbers launches
    duration_us: float | None
    cycles: float | None
    clock_mhz: float | None
    grid: Dimensions | None
    block: Dimensions | None
    tree: Node  # in nanoseconds, and with the root `ns`, if `cycles` is None
    stack: Stack | None  # only if the counters explain every cycle
    unexplained_cycles: float | None
    stall_family: str | None
    stalls: Mapping[str, float]  # that family's values, as the export has them
    notes: tuple[str, ...]  # what the tree had to do without
    # As for a simulated kernel, as far as the export gives them.
    rates: Mapping[str, float]
    utilisation: Mapping[str, float]
    bound_by: str | None


@dataclass(frozen=True)
class Counters:
    name: str
    launches: tuple[LaunchResult, ...]
    collect_command: str | None  # if counters are missing
    findings: tuple[Finding, ...]

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write `result.json`."""
        write_result(folder, "counters", vars(self))

"""From an export to its trees and findings."""

import os
from pathlib import Path

from diffperf.diagnose.counters.accounting import cycle_tree
from diffperf.diagnose.counters.findings import findings
from diffperf.diagnose.counters.limits import bound_of, rates_of, utilisation_of
from diffperf.diagnose.counters.result import Counters, LaunchResult
from diffperf.diagnose.counters.stalls import best_stalls
from diffperf.diagnose.ncu import Launch, collect_command, read_launches
from diffperf.results.stack import Stack


def counters(path: str | os.PathLike[str]) -> Counters:
    """The cycle tree of each launch in the output of Nsight Compute, and likely flaws."""
    launches = read_launches(path)
    results = tuple(map(_account, launches))
    pairs = list(zip(launches, results, strict=True))
    lacking = next((launch for launch, result in pairs if result.notes), None)
    return Counters(
        name=Path(path).stem,
        launches=results,
        collect_command=collect_command(lacking.program) if lacking else None,
        findings=findings(pairs),
    )


def _account(launch: Launch) -> LaunchResult:
    stalls = best_stalls(launch)
    tree, notes = cycle_tree(launch, stalls)
    utilisation = utilisation_of(launch)
    explained = not (notes or tree["unexplained"].cycles)
    parts = (tree["base"], *tree["stalled"].children, tree["idle"])
    return LaunchResult(
        name=launch.name,
        id=launch.id,
        duration_us=launch.duration_us,
        cycles=launch.cycles,
        clock_mhz=launch.clock_mhz,
        grid=launch.grid,
        block=launch.block,
        tree=tree,
        stack=Stack(**{part.name: part.cycles for part in parts}) if explained else None,
        unexplained_cycles=tree["unexplained"].cycles if launch.cycles else None,
        stall_family=stalls.family,
        stalls=launch.stalls[stalls.family] if stalls.family else {},
        notes=tuple(notes),
        rates=rates_of(launch),
        utilisation=utilisation,
        bound_by=bound_of(launch, utilisation),
    )

"""What `remedy` returns."""

from dataclasses import dataclass
from pathlib import Path

from diffperf.diagnose.timeline.findings.suspects import TimelineFinding
from diffperf.results.gpu_label import GpuLabel


@dataclass(frozen=True)
class Fix:
    """A line of the plan."""

    kind: str  # as in a timeline's findings
    action: str
    call: str
    site: int  # in the executable
    place: str | None  # its source line
    calls: int  # in the fixed run
    applied: int  # those for which the check at run time allowed it


@dataclass(frozen=True)
class Remedy:
    name: str
    arguments: tuple[str, ...]
    is_measured: bool  # the times are of whole processes on a real GPU; else they are the model's
    gpu_label: GpuLabel | None
    before_us: float
    after_us: float
    outputs_equal: bool
    difference: str | None  # the first, if they are not
    fixes: tuple[Fix, ...]
    findings: tuple[TimelineFinding, ...]  # those that are certain were applied
    notes: tuple[str, ...]
    script: Path | None  # which starts the fixed program, if its outputs are equal

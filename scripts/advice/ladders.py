"""The advice on kernels from naive to tuned, against the simulated time of each next step.

Usage: python scripts/advice/ladders.py [GPU [LADDER ...]], where a ladder may also be `tuned`.
"""

import sys
import tempfile
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import diffperf
from diffperf.diagnose.finding import Finding
from diffperf.support.names import function_name

LADDERS = Path(__file__).resolve().parents[2] / "docs" / "examples" / "ladders"
TUNED = Path(__file__).with_name("tuned.cu")
STEPS, TUNED_KERNELS = 4, 10

Advised = tuple[diffperf.Result, list[Finding]]


def advised(source: Path, define: str, gpu: object, *arguments: object) -> Advised:
    with tempfile.TemporaryDirectory() as folder:
        done = diffperf.run(source, folder, gpu, nvcc=f"-D{define}", arguments=arguments)
    if done.status:
        sys.exit(f"{source.name} fails its own check with {define}")
    return done.result, diffperf.advise(done.trace, done.result)


def ladder_rows(name: str, gpu: str) -> Iterator[tuple[str, ...]]:
    steps = (advised(LADDERS / f"{name}.cu", f"STEP={step}", gpu) for step in range(STEPS))
    for step, ((before, found), (after, _)) in enumerate(pairwise(steps)):
        saved = 1 - after.cycles / before.cycles
        top = (f"`{found[0].kind}`", f"{found[0].saved_share:.0%}") if found else ("none", "")
        error = f"{found[0].saved_share / saved - 1:+.0%}" if found else ""
        yield name, f"{step} to {step + 1}", f"{before.time_us:,.1f}", *top, f"{saved:.0%}", error


def tuned_rows(gpu: str) -> Iterator[tuple[str, ...]]:
    for number in range(TUNED_KERNELS):
        result, found = advised(TUNED, f"KERNEL={number}", gpu)
        [kernel] = result.kernels
        name = function_name(kernel.name)
        promises = ", ".join(f"`{each.kind}` {each.saved_share:.0%}" for each in found)
        yield name, kernel.bound_by, f"{max(kernel.utilisation.values()):.0%}", promises


def main() -> None:
    gpu, *names = sys.argv[1:] or ["a100"]
    for name in names or [*sorted(path.stem for path in LADDERS.glob("*.cu")), "tuned"]:
        for cells in tuned_rows(gpu) if name == "tuned" else ladder_rows(name, gpu):
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()

"""Time diffperf by phase, by batch size and on a long trace, and measure its error.

Every figure is of a whole `diffperf` process on JAX's default devices, with report=false but in
`start`. Seconds are CPU time on a CPU and wall time on an accelerator. For one core, start it under
`taskset -c 0`.
"""

import argparse
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

MIRROR = "accelsim_rtx3070"
ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT))

from benchmarking.long_trace import write_long_trace  # noqa: E402
from benchmarking.processes import PHASES, Run, Runner, read_rows  # noqa: E402

from diffperf.support.resources import example_trace  # noqa: E402

SECTIONS = ("start", "phases", "batch", "scaler", "error", "long")
FULL = {"designs": [1, 8, 64, 256], "scaled": [1000, 1_000_000], "long": 50_000_000}
QUICK = {"designs": [1, 8, 64], "scaled": [1000, 100_000], "long": 5_000_000}
# Fields that leave the compiled loop's shape alone.
RANGES = (
    "random.sm.count=[23,46]",
    "random.l1.latency_cycles=[20,60]",
    "random.l2.latency_cycles=[120,280]",
    "random.dram.latency_cycles=[150,380]",
    "random.clock.dram_mhz=[2500,5000]",
)
BUSY = ("base", "mem_struct", "mem_data", "sync", "com_struct", "com_data", "control")
Row = dict[str, str]


class Benchmark:
    """Each section yields the rows of its table."""

    def __init__(self, options: argparse.Namespace, runner: Runner) -> None:
        self._options, self._runner = options, runner
        self._reference_s: dict[Path, float] = {}
        self.simulated = {trace: runner.warm("simulate", trace) for trace in options.traces}

    def reference(self) -> Iterator[Row]:
        """The reference simulator, on the base GPU."""
        for trace, run in self.simulated.items():
            usage, cycles = self._runner.reference(self._options.reference, trace)
            self._reference_s[trace] = usage.cpu_s
            yield {
                "Trace": trace.name,
                "CPU (s)": f"{usage.cpu_s:,.1f}",
                "Peak (MiB)": f"{usage.peak_mib:,.0f}",
                "Cycles": f"{cycles:,}",
                "diffperf's error": f"{run.result()['cycles'] / cycles - 1:+.1%}",
            }

    def start(self) -> Iterator[Row]:
        """`simulate` of the bundled example with its report, from an empty cache and then again."""
        for checkout in [ROOT, *self._options.beside]:
            first, *later = self._runner.from_nothing(checkout, 4)
            yield {
                "Checkout": checkout.name,
                "First run (s)": f"{first.cpu_s:.1f}",
                "Later runs (s)": f"{statistics.median(each.cpu_s for each in later):.1f}",
            }

    def phases(self) -> Iterator[Row]:
        """`simulate`. With cached code, compiling is the time to load it."""
        first = self._options.traces[0]
        runs = [(first, "compiled anew", self._runner.once("simulate", first, cold=True))]
        runs += [(trace, "cached", run) for trace, run in self.simulated.items()]
        for trace, code, run in runs:
            size = {"Warp instructions": f"{run.result()['warp_instructions']:,}"}
            yield {"Trace": trace.name, **size, "Code": code} | _cost(run) | self._ratio(trace, run)

    def batch(self) -> Iterator[Row]:
        """`sweep model=sim` on random designs."""
        return self._sweeps(self._options.designs, "scan", *RANGES)

    def scaler(self) -> Iterator[Row]:
        """`sweep model=scaler` on Sobol designs."""
        options = ("model=scaler", "random=resources", "sampler=sobol")
        return self._sweeps(self._options.scaled, "scaler", *options)

    def error(self) -> Iterator[Row]:
        """Against the corpus's results. The stack's is a share of the cycles that are not idle."""
        corpus, wanted = self._options.corpus, defaultdict(dict)
        named = {trace.name for trace in self._options.traces}
        for row in read_rows(corpus / "results.csv"):
            if row["workload"] in named or not self._options.quick:
                wanted[row["workload"]][row["design"]] = row
        if not wanted:
            sys.exit(f"{corpus / 'results.csv'} has no result for {', '.join(sorted(named))}")
        for model in ("sim", "scaler"):
            cycles, stacks = [], []
            for workload, truths in wanted.items():
                designs = self._runner.folder()
                for name in truths:
                    shutil.copy(corpus / "designs" / f"{name}.config", designs)
                options = f"designs={designs}", f"model={model}"
                for got in self._runner.once(
                    "sweep", corpus / "traces" / workload, *options
                ).rows():
                    want = truths[got["design"]]
                    cycles.append(abs(float(got["cycles"]) / float(want["cycles"]) - 1))
                    misplaced = sum(abs(float(got[key]) - float(want[key])) for key in BUSY)
                    stacks.append(misplaced / sum(float(want[key]) for key in BUSY))
            yield {
                "Model": model,
                "Points": f"{len(cycles):,}",
                "Cycles: mean": f"{statistics.fmean(cycles):.1%}",
                "Cycles: 95th percentile": f"{sorted(cycles)[int(0.95 * len(cycles))]:.1%}",
                "Stack: mean": f"{statistics.fmean(stacks):.1%}",
            }

    def long(self) -> Iterator[Row]:
        """`simulate` on a generated trace, and a tenth of it. The factor leaves compiling out."""
        tenth_s = None
        for instructions in (self._options.long // 10, self._options.long):
            run = self._runner.once(
                "simulate", write_long_trace(self._runner.folder(), instructions)
            )
            result, seconds = run.result(), run.seconds - run.phases_s["compiling"]
            tenth_s = tenth_s or seconds
            size = {"Warp instructions": f"{result['warp_instructions']:,}"}
            size["Cycles"] = f"{result['cycles']:,.0f}"
            yield size | _cost(run) | {"Factor": f"{seconds / tenth_s:.1f}"}

    def _sweeps(self, counts: list[int], phase: str, *options: str) -> Iterator[Row]:
        for trace, single in self.simulated.items():
            for count in counts:
                run = self._runner.warm("sweep", trace, *options, f"samples={count}")
                designs = run.result()["designs"]
                shutil.rmtree(run.out)
                row = {"Trace": trace.name, "Designs": f"{designs:,}"} | _cost(run)
                row["Designs/s"] = f"{designs / run.seconds:,.1f}"
                if phase == "scan":
                    work = designs * single.result()["warp_instructions"]
                    scan_s = run.phases_s["scan"] or run.seconds  # too short for a sample
                    row["Scan (M warp instructions/s)"] = f"{work / scan_s / 1e6:,.2f}"
                yield row | self._ratio(trace, run, designs)

    def _ratio(self, trace: Path, run: Run, designs: int = 1) -> Row:
        """Every design is taken to cost the reference as much as the base GPU did."""
        if trace not in self._reference_s:
            return {}
        return {"Times the reference": f"{designs * self._reference_s[trace] / run.seconds:,.1f}"}


def _cost(run: Run) -> Row:
    row = {phase.capitalize(): f"{run.phases_s[phase]:,.2f}" for phase in PHASES}
    row |= {"Total (s)": f"{run.seconds:,.2f}", "Wall (s)": f"{run.usage.wall_s:,.2f}"}
    return row | {"Peak (MiB)": f"{run.usage.peak_mib:,.0f}"}


def print_table(rows: Iterable[Row]) -> None:
    for number, row in enumerate(rows):
        if number == 0:
            print(f"| {' | '.join(row)} |\n{'|---' * len(row)}|")
        print(f"| {' | '.join(row.values())} |", flush=True)


def existing(text: str) -> Path:
    if not Path(text).exists():
        raise argparse.ArgumentTypeError(f"{text} does not exist")
    return Path(text).resolve()


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("traces", type=existing, nargs="*", default=[example_trace()], help="default: the example")
    add("--reference", type=existing, help="a built accel-sim.out, to time on the same traces")
    add("--config", type=existing, help="the base GPU's file (default: accelsim_rtx3070)")
    add("--corpus", type=existing, help="results.csv, traces/WORKLOAD and designs/DESIGN.config")
    add("--beside", type=existing, nargs="+", default=[], help="other checkouts, for `start`")
    add("--only", choices=SECTIONS, nargs="+", help="the sections to run")
    add(
        "--quick", action="store_true", help="smaller sizes, and the error on the given traces only"
    )
    add("--designs", type=int, nargs="+", help="the simulator's batch sizes")
    add("--scaled", type=int, nargs="+", help="the scaler's")
    add("--long", type=int, help="the long trace's warp instructions")
    parser.set_defaults(**QUICK if parser.parse_args().quick else FULL)
    options = parser.parse_args()
    if "error" in (options.only or ()) and not options.corpus:
        parser.error("the error section needs --corpus")
    if min(*options.designs, *options.scaled, options.long // 10) < 1:
        parser.error("sizes must be positive, and --long at least 10")
    options.only = options.only or [each for each in SECTIONS if each != "error" or options.corpus]
    return options


def main() -> None:
    options = parse_options()
    with tempfile.TemporaryDirectory() as scratch:
        config = options.config or Path(scratch, "rtx3070.config")
        if (
            not options.config
        ):  # in a process of its own: JAX would add to every child's peak memory
            export = "import diffperf as d, sys; d.save_gpu(d.load_gpu(sys.argv[2]), sys.argv[1])"
            subprocess.run([sys.executable, "-c", export, config, MIRROR], cwd=ROOT, check=True)
        benchmark = Benchmark(options, Runner(Path(scratch), config))
        print(benchmark.simulated[options.traces[0]].machine)
        for name in ["reference"] * bool(options.reference) + options.only:
            section = getattr(benchmark, name)
            print(f"\n## {name.capitalize()}\n\n{section.__doc__}\n", flush=True)
            print_table(section())


if __name__ == "__main__":
    main()

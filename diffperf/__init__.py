"""A differentiable GPU performance model in JAX."""

import importlib
from typing import TYPE_CHECKING, Any

from diffperf.support.errors import InputError, ModelWarning, SimulationError

__version__ = "0.1.0"

if TYPE_CHECKING:
    from diffperf.capture.export import export_trace
    from diffperf.capture.measuring import Measurement, measure
    from diffperf.capture.tracing import Capture, trace_cuda
    from diffperf.diagnose.advice.advise import advise
    from diffperf.diagnose.compare import compare
    from diffperf.diagnose.compare_result import Comparison
    from diffperf.diagnose.counters.analysis import counters
    from diffperf.diagnose.counters.result import Counters
    from diffperf.diagnose.memory.analysis import memory
    from diffperf.diagnose.memory.result import MemoryUse
    from diffperf.diagnose.programs import ProgramRun, run
    from diffperf.diagnose.ranking import Ranking
    from diffperf.diagnose.remedy.remedy import remedy
    from diffperf.diagnose.remedy.result import Remedy
    from diffperf.diagnose.timeline.analysis import timeline
    from diffperf.diagnose.timeline.result import Timeline
    from diffperf.diagnose.triton import TritonRun, triton_gpu
    from diffperf.diagnose.variants import variants
    from diffperf.engine.policies import stateful
    from diffperf.explore.designs.files import load_designs
    from diffperf.explore.designs.generated import grid_designs, random_designs
    from diffperf.explore.designs.sets import Designs
    from diffperf.explore.search.result import Search
    from diffperf.explore.search.search import search
    from diffperf.explore.sensitivity import sensitivities
    from diffperf.explore.suite import Suite, simulate_suite
    from diffperf.explore.sweep.parts import merge
    from diffperf.explore.sweep.result import Sweep
    from diffperf.explore.sweep.sweep import sweep
    from diffperf.fit.calibrate import calibrate
    from diffperf.fit.result import Calibration
    from diffperf.gpu import Gpu, load_gpu, save_gpu
    from diffperf.gpu.area import area_mm2
    from diffperf.gpu.energy import energy_joules
    from diffperf.report.page import Report, load_report
    from diffperf.results.simulation import Result
    from diffperf.results.stack import Stack
    from diffperf.scaler.anchored import scaler_for
    from diffperf.sim.functions.api import cycles, setup_for, stalls
    from diffperf.sim.simulate import simulate
    from diffperf.trace import Trace, load_trace

# Imported on first use, so that `diffperf --help` does not wait for JAX.
_EXPORTS = {
    "capture.export": ("export_trace",),
    "capture.measuring": ("Measurement", "measure"),
    "capture.tracing": ("Capture", "trace_cuda"),
    "diagnose.advice.advise": ("advise",),
    "diagnose.compare": ("compare",),
    "diagnose.compare_result": ("Comparison",),
    "diagnose.counters.analysis": ("counters",),
    "diagnose.counters.result": ("Counters",),
    "diagnose.memory.analysis": ("memory",),
    "diagnose.memory.result": ("MemoryUse",),
    "diagnose.programs": ("ProgramRun", "run"),
    "diagnose.ranking": ("Ranking",),
    "diagnose.variants": ("variants",),
    "diagnose.remedy.remedy": ("remedy",),
    "diagnose.remedy.result": ("Remedy",),
    "diagnose.timeline.analysis": ("timeline",),
    "diagnose.timeline.result": ("Timeline",),
    "diagnose.triton": ("TritonRun", "triton_gpu"),
    "explore.designs.files": ("load_designs",),
    "explore.designs.sets": ("Designs",),
    "explore.designs.generated": ("grid_designs", "random_designs"),
    "explore.sweep.parts": ("merge",),
    "explore.search.search": ("search",),
    "explore.search.result": ("Search",),
    "explore.sensitivity": ("sensitivities",),
    "explore.suite": ("Suite", "simulate_suite"),
    "explore.sweep.sweep": ("sweep",),
    "explore.sweep.result": ("Sweep",),
    "engine.policies": ("stateful",),
    "fit.calibrate": ("calibrate",),
    "fit.result": ("Calibration",),
    "gpu": ("Gpu", "load_gpu", "save_gpu"),
    "gpu.area": ("area_mm2",),
    "gpu.energy": ("energy_joules",),
    "report.page": ("Report", "load_report"),
    "results.simulation": ("Result",),
    "sim.functions.api": ("cycles", "setup_for", "stalls"),
    "sim.simulate": ("simulate",),
    "scaler.anchored": ("scaler_for",),
    "results.stack": ("Stack",),
    "trace": ("Trace", "load_trace"),
}

__all__ = [
    "Calibration",
    "Capture",
    "Comparison",
    "Counters",
    "Designs",
    "Gpu",
    "InputError",
    "Measurement",
    "MemoryUse",
    "ModelWarning",
    "ProgramRun",
    "Ranking",
    "Remedy",
    "Report",
    "Result",
    "Search",
    "SimulationError",
    "Stack",
    "Suite",
    "Sweep",
    "Timeline",
    "Trace",
    "TritonRun",
    "advise",
    "area_mm2",
    "calibrate",
    "compare",
    "counters",
    "cycles",
    "energy_joules",
    "export_trace",
    "grid_designs",
    "load_designs",
    "load_gpu",
    "load_report",
    "load_trace",
    "measure",
    "memory",
    "merge",
    "random_designs",
    "remedy",
    "run",
    "save_gpu",
    "scaler_for",
    "search",
    "sensitivities",
    "setup_for",
    "simulate",
    "simulate_suite",
    "stalls",
    "stateful",
    "sweep",
    "timeline",
    "trace_cuda",
    "triton_gpu",
    "variants",
]


def __getattr__(name: str) -> Any:
    for module, names in _EXPORTS.items():
        if name in names:
            return getattr(importlib.import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__

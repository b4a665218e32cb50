"""How a run differs when it is one of several that are compared."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from diffperf.capture.timing.device import Timings


@dataclass(frozen=True)
class Trial:
    streams: Mapping[str, Any]  # as `subprocess.Popen` takes them
    date_ns: int  # at which the program starts, so that it seeds its random numbers alike
    timings: Timings  # which all the runs share
    pace: float = 1.0  # of its clocks and events, which tells its own timings from its results
    interposer: bytes | None = None  # it replaces a static runtime itself
    environment: Mapping[str, str] = field(default_factory=dict)

"""How many lanes each static instruction has active."""

import numpy as np

from diffperf.support.array_types import Float, Float32, Integer, UInt64


class LaneTally:
    def __init__(self) -> None:
        self._pc = np.zeros(0, np.uint64)
        self._sums = np.zeros((3, 0))  # executions, those with any lane, and lanes

    def add(
        self,
        pc: Integer[np.ndarray, " rows"],
        executed: Float[np.ndarray, " rows"],
        active: Float[np.ndarray, " rows"],
        lanes: Float[np.ndarray, " rows"],
    ) -> None:
        self._pc, row = np.unique(np.append(self._pc, pc.astype(np.uint64)), return_inverse=True)
        columns = np.append(self._sums, [executed, active, lanes], axis=1)
        self._sums = np.array([np.bincount(row, each) for each in columns])

    @property
    def total(self) -> int:
        return round(self._sums[2].sum())

    def columns(self, pc: UInt64[np.ndarray, " ops"]) -> dict[str, Float32[np.ndarray, " ops"]]:
        """As in `Ops`."""
        executed, active, lanes = self._sums[:, np.searchsorted(self._pc, pc)]
        return {
            "active_share": (active / executed).astype(np.float32),
            "lanes": (lanes / np.maximum(active, 1)).astype(np.float32),
        }

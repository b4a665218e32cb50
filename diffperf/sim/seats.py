"""Which design each lane of a batch runs, where there may be more designs than lanes."""

from typing import Any

import numpy as np

from diffperf.support.array_types import Bool
from diffperf.support.deferred import jax, jnp

_IDLE_SHARE = 1 / 8  # of the lanes; seating designs costs as much for one as for all


class Seats:
    """Values "by design" have a row for each design, or for each lane if those are more."""

    def __init__(self, lanes: int, designs: int) -> None:
        self.rows, self._seated, self._designs = np.arange(lanes), lanes, designs

    @property
    def _are_shared(self) -> bool:
        return self._designs > len(self.rows)

    def taken(self) -> list[tuple[int, int]]:
        """Each lane that is no padding, with its design."""
        return list(enumerate(self.rows.tolist()))[: self._designs]

    def by_lane(self, by_design: Any) -> Any:
        return jax.tree.map(lambda x: x[self.rows], by_design) if self._are_shared else by_design

    def stored(self, by_design: Any, by_lane: Any, where: Bool[np.ndarray, " lanes"]) -> Any:
        if not self._are_shared:
            return by_lane
        rows = np.where(where, self.rows, self._designs)
        return jax.tree.map(
            lambda old, new: jnp.asarray(old).at[rows].set(new, mode="drop"), by_design, by_lane
        )

    def are_wanted(self, idle: Bool[np.ndarray, " lanes"]) -> bool:
        waiting = self._designs - self._seated
        return waiting > 0 and idle.sum() >= min(waiting, _IDLE_SHARE * len(idle))

    def fill(self, idle: Bool[np.ndarray, " lanes"]) -> Bool[np.ndarray, " lanes"]:
        """Returns the lanes that have a new design."""
        following = self._seated + np.cumsum(idle) - 1
        new = idle & (following < self._designs)
        self.rows, self._seated = np.where(new, following, self.rows), self._seated + new.sum()
        return new

"""From where descents end to the best design nearby that can be built within the budget."""

from collections.abc import Callable

import numpy as np

from diffperf.explore.search.descent import coordinates, point_of
from diffperf.explore.search.space import Rungs, Space
from diffperf.support.array_types import Float

Score = Callable[[Rungs], Float[np.ndarray, " designs"]]  # lower is better
_MOST_MOVES = 40
_LONG_MOVE = 0.25  # in the logarithm: far enough to cross a flat step of waves or occupancy


class Rounding:
    """Rounds within two corners. The field that moves most area, the pivot, keeps the budget."""

    def __init__(self, space: Space, centre: Rungs, corners: tuple[Rungs, Rungs]) -> None:
        self._space, self._centre, (self._low, self._high) = space, centre, corners
        ends = [np.where(np.eye(len(centre), dtype=bool), corner, centre) for corner in corners]
        self._pivot = int(abs(space.areas_mm2(ends[1]) - space.areas_mm2(ends[0])).argmax())

    def nearest(self, points: Float[np.ndarray, "designs fields"]) -> Rungs:
        ladders = zip(points.T, coordinates(self._space), strict=True)
        rungs = [abs(column[:, None] - ladder).argmin(axis=1) for column, ladder in ladders]
        return np.clip(np.transpose(rungs), self._low, self._high)

    def spending(self, rungs: Rungs) -> Rungs:
        """Each design, with its pivot where it takes the most area that the budget allows."""
        places = np.arange(self._low[self._pivot], self._high[self._pivot] + 1)
        lines = np.repeat(rungs[:, None], len(places), axis=1)
        lines[:, :, self._pivot] = places
        areas = self._space.areas_mm2(lines)
        spent = np.where(areas <= self._space.budget_mm2, areas, -areas)
        return lines[np.arange(len(rungs)), spent.argmax(axis=1)]

    def best_near(self, points: Float[np.ndarray, "starts fields"], score: Score) -> Rungs | None:
        """Round every point, then improve the best by single moves. None if all are ruled out."""
        candidates = self._affordable(self.nearest(points))
        if not len(candidates) or not np.isfinite(score(candidates)).any():
            smallest = self._space.smallest(self._low, self._high)
            candidates = self._affordable(np.stack([self._centre, smallest]))
        best, least = None, np.inf
        for _ in range(_MOST_MOVES):
            if not len(candidates) or (scores := score(candidates)).min() >= least:
                break
            best, least = candidates[scores.argmin()], scores.min()
            candidates = self._affordable(self._moves(best))
        return best

    def _affordable(self, rungs: Rungs) -> Rungs:
        both = np.unique(np.concatenate([rungs, self.spending(rungs)]), axis=0)
        return both[self._space.areas_mm2(both) <= self._space.budget_mm2]

    def _moves(self, rungs: Rungs) -> Rungs:
        """For each field: a rung or a stride either way, and back to the centre."""
        strides = self.nearest(point_of(self._space, rungs) + np.array([[-1], [1]]) * _LONG_MOVE)
        targets = np.clip([rungs - 1, rungs + 1, *strides, self._centre], self._low, self._high)
        alone = np.eye(len(rungs), dtype=bool)
        return np.where(alone, targets[:, None], rungs).reshape(-1, len(rungs))

"""Blocks are numbered cluster after cluster, and within one by rank. In both, x is fastest."""

import math
from typing import Any

import numpy as np

from diffperf.isa.terms import MOST_CLUSTER_BLOCKS
from diffperf.support.array_types import Int64
from diffperf.trace.files.faults import Fault

Triple = tuple[int, int, int]
NO_CLUSTER = (1, 1, 1)


def place_of(number: Any, grid: Any, cluster: Any = NO_CLUSTER) -> tuple[Any, ...]:
    """In the grid. It is plain arithmetic, so that it also takes arrays."""
    size = cluster[0] * cluster[1] * cluster[2]
    index, rank, place = number // size, number % size, []
    for blocks, members in zip(grid, cluster, strict=True):
        place.append(index % (blocks // members) * members + rank % members)
        index, rank = index // (blocks // members), rank // members
    return tuple(place)


def misfit(cluster: Triple, grid: Triple) -> str | None:
    """Why a grid cannot have such clusters."""
    if 0 < math.prod(cluster) <= MOST_CLUSTER_BLOCKS and not np.mod(grid, cluster).any():
        return None
    return (
        f"clusters of {cluster} must divide the grid {grid}, and have at most"
        f" {MOST_CLUSTER_BLOCKS} blocks"
    )


def numbers_of(
    places: Int64[np.ndarray, "blocks 3"], grid: Triple, cluster: Triple
) -> Int64[np.ndarray, " blocks"]:
    """Of all the blocks of a file, which must make whole clusters."""
    if problem := misfit(cluster, grid):
        raise Fault(f"{problem}. Correct the blocks' places in their clusters")
    size, counts = math.prod(cluster), np.floor_divide(grid, cluster)
    outer, inner = np.divmod(places, cluster)
    index = np.ravel_multi_index(outer.T, counts, order="F")
    if (np.unique(index, return_counts=True)[1] != size).any():
        raise Fault(f"a cluster lacks some of its {size} blocks. Trace whole clusters")
    return np.asarray(index * size + np.ravel_multi_index(inner.T, cluster, order="F"))

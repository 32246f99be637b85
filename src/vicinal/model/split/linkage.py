"""Average linkage on vicinal's own search, in near linear time."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal.model.split.groups import Codes
from vicinal.search.index import Index


def average_linkage(points: NDArray[Any], radii: Iterable[float]) -> Iterator[Codes]:
    """Give the clusters at each of some rising radii.

    Clusters merge while the root mean square distance between their rows is within the radius, so
    unlike chains of near rows they cannot spread. Each round merges all mutual nearest pairs.
    """
    centers, variances = points.astype(np.float64), np.zeros(len(points))
    sizes, parents = np.ones(len(points)), np.arange(len(points))
    for radius in radii:
        active = np.flatnonzero(parents == np.arange(len(points)))
        while len(active) > 1:
            nearest, distances = _nearest_clusters(centers[active], np.sqrt(variances[active]))
            places, near = np.arange(len(active)), distances <= radius
            mutual = near & (nearest[nearest] == places) & (places < nearest)
            if not mutual.any():
                break
            kept, gone = active[mutual], active[nearest[mutual]]
            share, shift = sizes[gone] / (sizes[kept] + sizes[gone]), centers[gone] - centers[kept]
            variances[kept] += share * (variances[gone] - variances[kept])
            variances[kept] += share * (1 - share) * np.square(shift).sum(axis=1)
            centers[kept] += share[:, None] * shift
            sizes[kept] += sizes[gone]
            parents[gone], near[nearest[mutual]] = kept, False
            active = active[near]
        while (parents != (grandparents := parents[parents])).any():
            parents = grandparents
        yield (np.cumsum(parents == np.arange(len(points))) - 1)[parents]


def _nearest_clusters(centers: NDArray[Any], spreads: NDArray[Any]) -> tuple[Codes, NDArray[Any]]:
    """The mean squared distance of two clusters is that of their centers, plus both variances."""
    rows = np.column_stack([centers, spreads]).astype(np.float32)
    queries = np.column_stack([centers, np.zeros(len(centers))]).astype(np.float32)
    distances, found = Index(rows).query(queries, 2)
    places = np.arange(len(centers))
    other = (found[:, 0] == places).astype(np.intp)
    return found[places, other], np.hypot(distances[places, other], spreads)

"""Intrinsic dimension, from how quickly the distance to the j-th neighbor grows with j.

Where rows fill d dimensions, the mean of ln(distance) is digamma(j) / d plus a constant. Each
estimator reads d from other ranks. All take the rising distances from distinct rows to the others.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import digamma

from vicinal.base.arrays import Floats

FEWEST_DISTINCT_ROWS = 100
POOLED_RANKS = 20

_DEEPEST, _FIRST_WIDE_RANK = 100, 5
# Equal steps of a grid come out of float32 this far apart.
_TIE = 1e-4
_MOST_TIED = 0.05
_FEWEST_STEPS = 5
_AGREEMENT = 1.5
_HIGHEST_TRUSTED = 10


@dataclass(frozen=True)
class IntrinsicDimension:
    """An `estimate` of the directions in which rows vary locally. `at_least` says that it runs low.

    It is `levina_bickel`, unless there is a `reason`. Then it is withheld, or for "ties" and
    disagreeing "scales" it is the rougher `wide`. `tied` is the share of rows whose two nearest
    neighbors are equally far, which breaks `two_nn` and `levina_bickel`.
    """

    estimate: float | None
    at_least: bool = False
    reason: Literal["few rows", "discrete", "ties", "scales"] | None = None
    two_nn: float | None = None
    levina_bickel: float | None = None
    wide: float | None = None
    tied: float | None = None

    @property
    def whole(self) -> int | None:
        """The estimate as a whole number, rounded down if it follows "at least"."""
        if self.estimate is None:
            return None
        return max(1, int(self.estimate) if self.at_least else round(self.estimate))


def depth_for(rows: int) -> int:
    """How many neighbors to find among so many distinct rows."""
    return min(_DEEPEST, rows // 4) if rows >= FEWEST_DISTINCT_ROWS else 1


def intrinsic_dimension(distances: Floats, rows: int, coordinates: int) -> IntrinsicDimension:
    """Estimate from the `depth_for(rows)` nearest distances of some of the `rows`."""
    distances = distances[distances[:, 0] > 0]
    if rows < FEWEST_DISTINCT_ROWS or not len(distances):
        return IntrinsicDimension(None, reason="few rows")
    steps = np.diff(np.log(distances), axis=1) > _TIE
    tied = float(np.mean(~steps[:, 0]))
    if np.median(steps.sum(axis=1)) < _FEWEST_STEPS:
        return IntrinsicDimension(None, reason="discrete", tied=tied)
    estimate = wide = wide_dimension(distances)
    reason: Literal["ties", "scales"] | None = "ties"
    nearest = pooled = None
    if tied <= _MOST_TIED:
        nearest, pooled = two_nn(distances), levina_bickel(distances)
        agree = max(nearest, pooled, wide) <= _AGREEMENT * min(nearest, pooled, wide)
        estimate, reason = (pooled, None) if agree else (wide, "scales")
    # With fewer than two rows to each corner of a cube, nearly every row lies at an edge.
    at_least = bool(min(_HIGHEST_TRUSTED, np.log2(rows / 2)) < estimate < coordinates)
    estimate = float(min(estimate, coordinates))
    return IntrinsicDimension(estimate, at_least, reason, nearest, pooled, wide, tied)


def two_nn(distances: Floats) -> float:
    """Facco, d'Errico, Rodriguez and Laio's estimator."""
    return levina_bickel(distances, 2)


def levina_bickel(distances: Floats, k: int = POOLED_RANKS) -> float:
    """Levina and Bickel's estimator, pooled over the rows as MacKay and Ghahramani advise."""
    logs = np.log(distances[:, :k])
    return float(1 / np.mean(logs[:, -1:] - logs[:, :-1]))


def wide_dimension(distances: Floats) -> float:
    """Fit a line through many ranks, which evens out a grid's steps and skips near duplicates."""
    ranks = np.arange(_FIRST_WIDE_RANK, distances.shape[1] + 1)
    logs = np.log(distances[:, ranks - 1]).mean(axis=0)
    # Each doubling of the rank counts equally.
    return float(1 / np.polyfit(digamma(ranks), logs, 1, w=ranks**-0.5)[0])

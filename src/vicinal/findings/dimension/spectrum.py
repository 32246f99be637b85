"""The principal components of the model's own vectors, and a map on the first two."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from vicinal.base.arrays import Floats, midranks
from vicinal.data.dataset import Label, Target
from vicinal.learning.pca.solvers import Decomposition, decompose

MOST_OF_THE_VARIANCE = 0.9

_ALL_IF_FEWER = 1000
_SOUGHT_OF_MANY = 30
_MOST_LISTED = 200
_FEWEST_TO_COMPARE = 30


@dataclass(frozen=True)
class Spectrum:
    """How the variance of the sampled training rows divides among principal components.

    Attributes
    ----------
    shares : array of float
        The share of each leading component, for at most 200.
    needed : int or None
        How many hold 90% of the variance. None if those that were found hold less.
    """

    shares: Floats
    needed: int | None


@dataclass(frozen=True)
class Map:
    """Some distinct rows on the training rows' first two components.

    Attributes
    ----------
    part : {"training", "test"}
        Where the rows come from.
    flattered : bool
        Whether their own targets helped to shape the space.
    points : array of shape (rows, 2)
        In units of the first component's standard deviation.
    targets : tuple
        Each row's class or value. None for a class that the model does not know.
    agreement : float or None
        The share of a class's points whose nearest point has that class too, averaged over the
        classes with two or more. For regression, the rank correlation with the nearest point's
        value. None for under 30 points, or without two targets to compare.
    chance : float or None
        What `agreement` would be with the targets shuffled.
    """

    part: Literal["training", "test"]
    flattered: bool
    points: Floats
    targets: tuple[Label | None, ...]
    agreement: float | None
    chance: float | None


def leading_axes(vectors: Any, seed: int) -> Decomposition:
    """All axes where that is cheap, and else the first few."""
    side = min(vectors.shape)
    if side <= (_ALL_IF_FEWER if isinstance(vectors, np.ndarray) else _SOUGHT_OF_MANY):
        return decompose(vectors, side)
    return decompose(vectors, _SOUGHT_OF_MANY, solver="randomized", seed=seed)


def spectrum_of(found: Decomposition) -> Spectrum:
    shares = found.shares[found.shares > 0]
    needed = int(np.searchsorted(shares.cumsum(), MOST_OF_THE_VARIANCE)) + 1
    return Spectrum(shares[:_MOST_LISTED], needed if needed <= len(shares) else None)


def map_of(
    found: Decomposition,
    vectors: Any,
    targets: NDArray[Any],
    target: Target,
    part: Literal["training", "test"],
    flattered: bool,
) -> Map:
    axes = found.components[:2].T / found.spreads[0]
    if isinstance(vectors, np.ndarray):
        points = (vectors - found.mean) @ axes
    else:
        points = vectors @ axes - found.mean @ axes
    names = targets.tolist()
    if target.classes:
        names = [target.classes[number] if number >= 0 else None for number in names]
    agreement, chance = _agreement(points, targets, bool(target.classes))
    return Map(part, flattered, points.round(4), tuple(names), agreement, chance)


def _agreement(
    points: Floats, targets: NDArray[Any], are_classes: bool
) -> tuple[float, float] | tuple[None, None]:
    n = len(points)
    if n < _FEWEST_TO_COMPARE or targets.min() == targets.max():
        return None, None
    gaps = np.hypot(*(points[:, None] - points).T)
    np.fill_diagonal(gaps, np.inf)
    nearest = gaps.argmin(axis=1)
    if are_classes:
        # Classes count equally, or a rare one could not move the figure.
        _, which, counts = np.unique(targets, return_inverse=True, return_counts=True)
        shares, paired = np.bincount(which, targets[nearest] == targets) / counts, counts > 1
        if np.count_nonzero(paired) < 2:
            return None, None
        return float(shares[paired].mean()), float((counts[paired].mean() - 1) / (n - 1))
    ranks = midranks(targets)
    own, others = ranks - ranks.mean(), ranks[nearest] - ranks[nearest].mean()
    return float(own @ others / (np.linalg.norm(own) * np.linalg.norm(others) or 1)), 0.0

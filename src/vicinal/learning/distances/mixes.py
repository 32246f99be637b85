"""Linear maps of principal components that bring rows with the same target together."""

from typing import NamedTuple

import numpy as np

from vicinal.base.arrays import Floats, Integers
from vicinal.learning.distances.subspace import Method, Singles

_POWERS = {"principal": 0.0, "softened": 0.25, "whitened": 0.5}


class Recipe(NamedTuple):
    """`shrinkage` is how far the within-class scatter is moved toward a sphere."""

    method: Method
    cosine: bool
    shrinkage: float = 0.0


class Scatter(NamedTuple):
    """The codes' variances, and their covariances within and between the classes."""

    variances: Floats
    within: Floats
    between: Floats
    n_classes: int


def scatter_of(codes: Singles, labels: Integers | None) -> Scatter:
    values = codes.astype(np.float64)
    values -= values.mean(axis=0)
    total = values.T @ values / len(values)
    if labels is None:
        return Scatter(total.diagonal(), total, np.zeros_like(total), 0)
    _, classes, counts = np.unique(labels, return_inverse=True, return_counts=True)
    sums = np.array([np.bincount(classes, column) for column in values.T])
    between = sums / counts @ sums.T / len(values)
    return Scatter(total.diagonal(), total - between, between, len(counts))


def learn_mix(scatter: Scatter, recipe: Recipe, count: int) -> Singles:
    """Map the first `count` codes to coordinates whose largest variance is about 1."""
    variances = scatter.variances[:count]
    # The floor keeps a direction in which these rows do not vary from being blown up.
    floor = variances.max() * 1e-9 or 1.0
    if recipe.method in _POWERS:
        mix = np.diag(np.maximum(variances, floor) ** -_POWERS[recipe.method])
    else:
        spreads, directions = np.linalg.eigh(scatter.within[:count, :count])
        shrunk = (1 - recipe.shrinkage) * spreads + recipe.shrinkage * spreads.mean()
        mix = directions / np.sqrt(np.maximum(shrunk, floor))
    if recipe.method == "discriminant":
        _, directions = np.linalg.eigh(mix.T @ scatter.between[:count, :count] @ mix)
        mix = mix @ directions[:, ::-1][:, : max(1, scatter.n_classes - 1)]
    return (mix / np.sqrt((variances @ mix**2).max() or 1.0)).astype(np.float32)

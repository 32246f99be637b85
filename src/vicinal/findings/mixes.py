"""The part of a subspace that was learned from labels, and so flatters its own training rows."""

from dataclasses import replace
from typing import Any

from numpy.typing import NDArray

from vicinal.learning.distances.mixes import Recipe, learn_mix, scatter_of
from vicinal.learning.distances.subspace import Subspace


def has_mix(subspace: Subspace | None) -> bool:
    return subspace is not None and subspace.method in ("within-class", "discriminant")


def remixed(subspace: Subspace, codes: NDArray[Any], targets: NDArray[Any]) -> Subspace:
    """The same axes and kind of mix, learned from these rows alone."""
    recipe = Recipe(subspace.method, subspace.cosine, subspace.shrinkage)
    return replace(subspace, mix=learn_mix(scatter_of(codes, targets), recipe, codes.shape[1]))

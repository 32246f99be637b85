"""Turning a vote into answers by another rule than the majority's."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from vicinal.base.arrays import Array, Floats, Integers, Mask

NEVER = 2.0
"""A threshold that no score reaches."""


@dataclass(frozen=True)
class Decision:
    """Give the answer of least expected cost, where missing each class has one of the `costs`.

    Or, with no costs, answer the class `sought` wherever its score reaches `threshold`, and
    follow the vote elsewhere. The test rows chose that threshold among this many `candidates`.
    """

    costs: tuple[float, ...] = ()
    sought: int | None = None
    threshold: float = NEVER
    candidates: int = 1

    def is_sound(self, n_classes: int) -> bool:
        if self.sought is None:
            return 0 < len(self.costs) == n_classes and all(0 <= x < np.inf for x in self.costs)
        return (
            0 <= self.sought < n_classes and 0 <= self.threshold <= NEVER and self.candidates >= 1
        )


def scores(shares: Floats, margins: Floats) -> Floats:
    """Order rows by a share of the vote, and those with equal shares by margins from 0 to 1.

    Such ties are common: they hold every row on which the neighbors all agree.
    """
    levels = _levels(shares)
    return levels + margins * (np.spacing(levels) / np.float64(4))


def reaches(threshold: float, shares: Floats, margins: Callable[[Integers], Floats]) -> Mask:
    """Compare the `scores` with a threshold. Margins take a search, so only ties ask for them."""
    levels, level = _levels(shares), np.float32(threshold)
    result = levels > level
    if len(tied := np.flatnonzero(levels == level)):
        result[tied] = scores(shares[tied], margins(tied)) >= threshold
    return result


def _levels(shares: Floats) -> Array:
    """Rounding leaves room for a margin in the last bits."""
    return np.maximum(shares, 2.0**-100).astype(np.float32)

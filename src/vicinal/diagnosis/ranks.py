"""Ranks, without the second that it takes to import scipy.stats."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def midranks(values: NDArray[Any]) -> NDArray[np.float64]:
    """Rank from 1. Equal values share the mean of their ranks."""
    _, which, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (counts.cumsum() - (counts - 1) / 2)[which]

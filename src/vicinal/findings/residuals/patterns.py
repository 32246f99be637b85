"""Tests for patterns in residuals of independent rows. Each aims at 1% of false alarms."""

import numpy as np
from scipy.special import chdtrc, stdtrit

from vicinal.base.arrays import Floats, Integers, midranks

LEVEL = 0.01


def sign_of_mean(values: Floats) -> int:
    """1 or -1 if the mean is clearly above or below 0, and else 0.

    Skewed values fool a plain t test, so the first Edgeworth term widens its threshold.
    """
    n, mean, spread = len(values), values.mean(), values.std(ddof=1)
    if not spread:
        return int(np.sign(mean))
    usual = stdtrit(n - 1, 1 - LEVEL / 2)
    skew = np.mean(((values - mean) / spread) ** 3)
    threshold = usual + abs(skew) * (2 * usual**2 + 1) / (6 * np.sqrt(n))
    return int(np.sign(mean)) if abs(mean) > threshold * spread / np.sqrt(n) else 0


def sign_of_trend(predicted: Floats, residuals: Floats) -> int:
    """As `sign_of_mean`, for their covariance. It needs no even spread."""
    if predicted.min() == predicted.max():
        return 0
    return sign_of_mean((predicted - predicted.mean()) * (residuals - residuals.mean()))


def sizes_differ(sizes: Floats, bands: Integers) -> bool:
    """Kruskal and Wallis's test, with ties."""
    ranks = midranks(sizes) - (len(sizes) + 1) / 2
    _, which, counts = np.unique(bands, return_inverse=True, return_counts=True)
    if len(counts) < 2 or not ranks.any():
        return False
    between = np.sum(np.bincount(which, ranks) ** 2 / counts)
    return bool(chdtrc(len(counts) - 1, (len(ranks) - 1) * between / np.sum(ranks**2)) < LEVEL)

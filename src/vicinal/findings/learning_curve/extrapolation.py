"""From a few noisy points of a learning curve to where it may go.

Many curves a + b * rows**-gamma are drawn, and each is weighted by how well it explains the points.
Everything is in logarithms of the mean loss, so the level of a curve is one added constant.
"""

from typing import NamedTuple

import numpy as np

from vicinal.base.arrays import Floats

_CURVES, _DRAWS = 40_000, 8000
_EXPONENTS = (0.1, 0.9)
# Well separated classes lose their errors faster than any theory of smooth noise allows.
_STEEP_EXPONENTS, _STEEP_SHARE = (0.9, 2.5), 0.1
# A beta distribution for the share of today's loss that rows can remove. Both ends are common.
_REMOVABLE = (0.5, 0.5)
# Real curves are not power laws. A point may miss by this share of its height above the last.
_MISFIT = 0.1
# The spread of the logarithm of a factor on the fall to come, as when a better distance is found.
_BEND = 0.35
# Two fits to equally many rows differ by about this share of their loss, however many rows.
_LUCK = 0.015
# Degrees of freedom. The noise is itself estimated, and squared errors have long tails.
_FREEDOM = 6


class Futures(NamedTuple):
    """Equally likely log losses: `today`, and `later` with one row for each factor on the rows."""

    today: Floats
    later: Floats


def extrapolate(
    shares: Floats, logs: Floats, covariance: Floats, factors: Floats, rng: np.random.Generator
) -> Futures:
    """`logs` were measured with these `shares` of the rows, which rise to 1."""
    usual, steep = (rng.uniform(*ends, _CURVES) for ends in (_EXPONENTS, _STEEP_EXPONENTS))
    exponents = np.where(rng.random(_CURVES) < _STEEP_SHARE, steep, usual)
    removable = rng.beta(*_REMOVABLE, _CURVES)

    def heights(sizes: Floats) -> Floats:
        return np.log1p(removable * (sizes[:, None] ** -exponents - 1))

    misfit = _MISFIT * np.abs(logs - logs[-1])
    # A covariance from few mistakes is itself rough. Trusted fully, it can pull the level outside
    # all the points. A variance of v rests on about 1 / v mistakes.
    roughness = covariance.diagonal() ** 1.5 / 2
    precision = np.linalg.inv(covariance + np.diag(misfit**2 + roughness + _LUCK**2))
    gaps, pull = logs[:, None] - heights(shares), precision.sum(axis=0)
    levels = np.einsum("i,ic->c", pull, gaps) / pull.sum()
    gaps -= levels
    misses = np.einsum("ic,ij,jc->c", gaps, precision, gaps)
    freedom = _FREEDOM + len(logs) - 1
    weights = (1 + misses / _FREEDOM) ** (-freedom / 2)
    drawn = rng.choice(_CURVES, _DRAWS, p=weights / weights.sum())
    # Points that no curve explains well were noisier than they claimed, but never less so.
    noise = np.sqrt(np.maximum(1, (_FREEDOM + misses[drawn]) / freedom) / pull.sum())
    today = levels[drawn] + noise * rng.standard_t(freedom, _DRAWS)
    falls = heights(factors)[:, drawn] * rng.lognormal(0, _BEND, _DRAWS)
    return Futures(today, today + falls + rng.normal(0, _LUCK, _DRAWS))

"""How large a regression's error tends to be near a row, and which values its target can take."""

from dataclasses import dataclass

import numpy as np

from vicinal.base.arrays import Floats
from vicinal.data.dataset import Target
from vicinal.learning.curves import locate, on_curves
from vicinal.learning.distances.base import has_form
from vicinal.learning.votes import weighted_means

_SIGNALS, _KNOTS = 3, 31
_DISTANCE_RANK = 5
_PREDICTION_KNOTS = 7
_QUANTILE = 0.9
_RIDGE = 3.0
_ITERATIONS = 30
# An extreme that so many rows share is a cap, such as the top of a rating scale.
_CAP_SHARE, _CAP_ROWS = 0.01, 5


@dataclass(frozen=True)
class Spread:
    """A product of piecewise linear curves, one through `knots[j]` and `heights[j]` for each of a
    row's `signals`. `floors` and `ceilings` are natural limits that no training target crosses.
    """

    knots: Floats
    heights: Floats
    floors: Floats
    ceilings: Floats

    def at(self, signals: Floats) -> Floats:
        first, second, third = on_curves(self.heights, *locate(signals, self.knots)).T
        return first * second * third

    def is_sound(self) -> bool:
        return bool(
            all(has_form(each, float, _SIGNALS, _KNOTS) for each in (self.knots, self.heights))
            and all(has_form(each, float, len(each)) for each in (self.floors, self.ceilings))
            and (np.diff(self.knots) >= 0).all()
            and (self.heights > 0).all()
        )


def signals(predictions: Floats, targets: Floats, distances: Floats, weights: Floats) -> Floats:
    """Each row's prediction, its voters' mean deviation from that, and how far away they are."""
    deviations = weighted_means(np.abs(targets - predictions[:, None]), weights)
    reach = distances[:, :_DISTANCE_RANK][:, -1].clip(max=1e300)
    return np.column_stack([predictions, deviations, reach])


def fit_spread(signals: Floats, errors: Floats, targets: Floats, target: Target) -> Spread:
    """Model a high quantile of held-out rows' absolute `errors`, on a logarithmic scale.

    It is a free curve in the prediction, times a power of each other signal.
    """
    knots = np.quantile(signals, np.linspace(0, 1, _KNOTS), axis=0, method="nearest").T.copy()
    # Typical sizes, below which a logarithm would only magnify noise.
    small_error = 0.02 * errors.mean() or 1.0
    small = np.array([small_error, 0.1 * knots[2, _KNOTS // 2] or 1.0])

    def terms(values: Floats) -> Floats:
        places = np.add(*locate(values[:, :1], knots[:1]))[:, 0]
        peaks = np.linspace(0, _KNOTS - 1, _PREDICTION_KNOTS)
        hats = [np.interp(places, peaks, each) for each in np.eye(_PREDICTION_KNOTS)]
        return np.column_stack([*hats, np.log(values[:, 1:] + small) - np.log(small)])

    parts = terms(knots.T) * _quantile_slopes(terms(signals), np.log1p(errors / small_error))
    logs = np.array([parts[:, :-2].sum(axis=1), parts[:, -2], parts[:, -1]])
    heights = np.exp((logs - logs[:, _KNOTS // 2, None]).clip(-10, 10))
    return Spread(knots, heights, *_limits(targets, target))


def _quantile_slopes(terms: Floats, values: Floats) -> Floats:
    """Ridge quantile regression, by iteratively reweighted least squares."""
    design = np.column_stack([np.ones(len(terms)), terms])
    penalty = np.diag([0.0] + [_RIDGE] * terms.shape[1])
    residuals = values - np.quantile(values, _QUANTILE)
    for _ in range(_ITERATIONS):
        weights = 1 / np.maximum(np.abs(residuals), 0.05)
        moments = design.T @ (weights * values + 2 * _QUANTILE - 1)
        slopes = np.linalg.solve(design.T * weights @ design + penalty, moments)
        residuals = values - design @ slopes
    return slopes[1:]


def _limits(targets: Floats, target: Target) -> tuple[Floats, Floats]:
    low, high = targets.min(), targets.max()
    many = max(_CAP_ROWS, _CAP_SHARE * len(targets))
    limits = [0.0, *(end for end in (low, high) if np.count_nonzero(targets == end) >= many)]
    if low >= 0:
        limits += [1.0] * bool(high <= 1) + [100.0] * bool(high <= 100 and target.unit == "%")
    found = np.unique(limits)
    return found[found <= low], found[found >= high]

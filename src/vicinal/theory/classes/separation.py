"""Separate labeled points by a hyperplane, or find labels that none separates.

Floats only propose. An answer is checked in integers or by a bound on the rounding error, and
where that fails, exact elimination decides.
"""

import math
from collections.abc import Iterator
from fractions import Fraction
from operator import mul

import numpy as np
from numpy.typing import NDArray

from vicinal.theory.classes.elimination import Row, dependence, positive_direction
from vicinal.theory.classes.points import Labels, PointSet, mask_of, simplest_between

_EPSILON = float(np.finfo(float).eps)
_LENGTHS = np.array([1, 2, 3, 4, 5, 7, 10, 20, 50, *np.logspace(2, 14, 13)])


def separate(points: PointSet, labels: Labels) -> tuple[Row, Fraction] | None:
    """Find small whole weights w and a threshold t with w . x > t at just the ones."""
    if len(set(labels)) == 1:
        values, sign = points.levels[0].values, 1 if labels[0] else -1
        span = values[-1] - values[0] or Fraction(2)
        end = values[0] if labels[0] else values[-1]
        ends = sorted([end, end - sign * span])
        return [1] + [0] * (points.dimension - 1), simplest_between(*ends)
    for weights in _proposals(points, labels):
        common = math.gcd(*weights) or 1
        weights = [w // common for w in weights]
        sums: tuple[Row, Row] = [], []
        for point, label in zip(points.grid, labels, strict=True):
            sums[label].append(sum(map(mul, weights, point)))
        low, high = max(sums[0]), min(sums[1])
        if low < high:
            gap = Fraction(low, points.scale), Fraction(high, points.scale)
            return weights, simplest_between(*gap)
    return None


def radon_mask(points: PointSet) -> int | None:
    """Split the points into two parts whose convex hulls meet. None if they are independent.

    Any dimension + 2 points have weights that sum to zero, with a weighted sum of zero. The
    points of positive weight are one part.
    """
    points = points.first(points.dimension + 2)
    if len(points) == 1:
        return None
    with np.errstate(all="ignore"):
        columns = np.vstack([points.normalized.T, np.ones(len(points))])
        basis = columns[:, : points.dimension + 1]
        inverse = _proven_inverse(basis)
        if inverse is not None and basis.shape == columns.shape:
            return None
        signs = None if inverse is None else _proven_signs(basis, inverse, columns[:, -1])
    if signs is not None:
        return mask_of(signs)
    weights = dependence([[*point, 1] for point in points.grid])
    if weights is None:
        return None
    last = next(filter(None, reversed(weights)))
    return mask_of(weight * last < 0 for weight in weights)


def _proposals(points: PointSet, labels: Labels) -> Iterator[Row]:
    yield from _rounded_wide_margin(points, np.array(labels, bool))
    signed = [
        [x if label else -x for x in (*point, 1)]
        for point, label in zip(points.grid, labels, strict=True)
    ]
    if direction := positive_direction(signed):
        weights = direction[:-1]
        largest, length = max(map(abs, weights)), 1
        while length < largest:
            yield [round(Fraction(w * length, largest)) for w in weights]
            length *= max(10, math.isqrt(length))
        yield weights


def _rounded_wide_margin(points: PointSet, ones: NDArray[np.bool_]) -> Iterator[Row]:
    """Roundings of a wide-margin direction, the coarsest first, that keep half of the margin."""
    from scipy.optimize import nnls

    # The point nearest to zero in the hull of the signed rows is the direction.
    signed = np.c_[points.normalized, np.full(len(ones), 10)] * np.where(ones, 1, -1)[:, None]
    system = np.vstack([signed.T, np.ones(len(ones))])
    try:
        shares = nnls(system, np.r_[np.zeros(len(system) - 1), 1])[0]
    except RuntimeError:
        return
    # Solving on the rows that touch the margin is far more accurate than averaging them.
    touching = signed[shares > 0]
    direction = np.linalg.lstsq(touching, np.ones(len(touching)))[0][:-1]
    varies = np.ptp(points.normalized, axis=0) > 0
    widest = max(points.spans)
    widths = np.array([max(span / widest, 1e-200) for span in points.spans])
    weights = direction * varies / widths
    if not weights.any():
        return
    weights /= np.abs(weights).max()
    rounded = np.round(_LENGTHS[:, None] * weights)
    tried = np.vstack([rounded, weights]) * widths
    sums = points.normalized @ (tried / np.abs(tried).max(axis=1, keepdims=True)).T
    margins = sums[ones].min(axis=0) - sums[~ones].max(axis=0)
    for row in rounded[margins[:-1] > max(0, margins[-1] / 2)]:
        yield [int(w) for w in row]


def _proven_inverse(matrix: NDArray[np.float64]) -> NDArray[np.float64] | None:
    """R with |I - RA| < 1/2 in the row-sum norm, for the exact A that `matrix` rounds."""
    inverse = np.linalg.pinv(matrix).astype(np.float64)
    rounding = (len(matrix) + 4) * _EPSILON * (np.abs(inverse) @ np.abs(matrix))
    defect = np.abs(np.eye(len(inverse)) - inverse @ matrix) + rounding
    return inverse if defect.sum(axis=1).max() < 0.4 else None


def _proven_signs(
    matrix: NDArray[np.float64], inverse: NDArray[np.float64], target: NDArray[np.float64]
) -> NDArray[np.bool_] | None:
    """Which entries of the solution are positive, if its error is too small to change that."""
    solution = inverse @ target
    rounding = (len(matrix) + 4) * _EPSILON * (np.abs(matrix) @ np.abs(solution) + np.abs(target))
    residual = np.abs(target - matrix @ solution) + rounding
    error = 2 * (np.abs(inverse) @ residual).max()
    return solution > 0 if np.abs(solution).min() > error else None

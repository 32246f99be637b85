"""Half-spaces in any dimension: the perceptron.

A separating hyperplane, or a labeling that has none, is first sought in floating point. That answer
is then checked in integers or by a bound on the rounding error. If the check fails, exact
elimination decides.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from itertools import islice
from operator import mul

import numpy as np
from numpy.typing import NDArray

from vicinal.base.errors import InputError
from vicinal.theory.classes.base import MOST_DICHOTOMIES, Hypothesis, HypothesisClass
from vicinal.theory.classes.counting import log_sauer_bound, sauer_bound
from vicinal.theory.classes.linear_algebra import (
    MatrixRow,
    generic_share,
    independent_rows,
    linear_dependence,
    positive_direction,
    sign_patterns,
)
from vicinal.theory.classes.points import (
    Labeling,
    PointSet,
    checked_dimension,
    labels_of,
    mask_of,
    number_text,
    simplest_between,
)

_MOST_STEPS = 50_000_000
_EPSILON = float(np.finfo(float).eps)
_LENGTHS = np.array([1, 2, 3, 4, 5, 7, 10, 20, 50, *np.logspace(2, 14, 13)])


@dataclass(frozen=True, repr=False)
class HalfSpace(Hypothesis):
    """Labels a point 1 if the weighted sum of its coordinates exceeds the threshold."""

    weights: tuple[int, ...]
    threshold: Fraction

    @property
    def dimension(self) -> int:
        return len(self.weights)

    def _label(self, points: PointSet) -> list[bool]:
        threshold = math.floor(self.threshold * points.scale)
        return [sum(map(mul, self.weights, point)) > threshold for point in points.grid]

    def __repr__(self) -> str:
        names = "xyz" if self.dimension <= 3 else [f"x{i + 1}" for i in range(self.dimension)]
        sign = 1 if next(filter(None, self.weights), 1) > 0 else -1
        terms = [
            f"{'+' if w * sign > 0 else '-'} {'' if abs(w) == 1 else f'{number_text(abs(w))} '}{x}"
            for w, x in zip(self.weights, names, strict=False)
            if w
        ]
        relation = ">" if sign > 0 else "<"
        return f"{' '.join(terms)[2:]} {relation} {number_text(self.threshold * sign)}"


class HalfSpaces(HypothesisClass):
    """The rules w . x > t on `dimension` coordinates. Their VC dimension is `dimension` + 1.

    >>> planes = HalfSpaces(2)
    >>> planes.growth(4), planes.shattering([(0, 0), (1, 0), (0, 1), (1, 1)]).impossible
    (14, (0, 1, 1, 0))
    >>> len(planes.dichotomies([(0.1, 0.3), (0.2, 0.6), (0.3, 0.9)]))
    6
    """

    def __init__(self, dimension: int = 2) -> None:
        self.dimension = checked_dimension(dimension)
        self._vc_dimension = self.dimension + 1
        names = {1: "half-lines", 2: "half-planes"}
        self.name = names.get(self.dimension, f"half-spaces in {self.dimension:,} dimensions")

    def _growth(self, n: int) -> int:
        """Cover's count for points in general position."""
        return 2 * sauer_bound(n - 1, self.dimension + 1) if n else 1

    def _log_growth(self, n: int) -> float:
        return math.log(2) + log_sauer_bound(n - 1, self.dimension + 1) if n else 0.0

    def _growth_is_exact(self, n: int) -> bool:
        return True

    def _missing(self, points: PointSet) -> int | None:
        return _radon_partition(points)

    def _realize(self, points: PointSet, mask: int) -> HalfSpace | None:
        found = _separate(points, labels_of(mask, len(points)))
        return None if found is None else HalfSpace(tuple(found[0]), found[1])

    def _masks(self, points: PointSet) -> Iterable[int]:
        distinct = list(dict.fromkeys(points.grid))
        self._check_size(points, 2 * len(distinct), "at least ")
        functions = _affine_functions(distinct)
        basis = list(islice(independent_rows(functions), MOST_DICHOTOMIES.bit_length()))
        # That many of the points are independent, and so shattered.
        self._check_size(points, 1 << len(basis), "at least ")
        if len(basis) == len(points):
            return range(1 << len(points))
        self._check_work(points, [functions[i] for i in basis])
        functions = _affine_functions(points.grid)
        return sign_patterns([functions[i] for i in basis])

    def _check_work(self, points: PointSet, table: list[MatrixRow]) -> None:
        rank, distinct = len(table), len(table[0])
        share = Fraction(generic_share(table))
        self._check_size(points, round(share * 2 * sauer_bound(distinct - 1, rank)), "about ")
        rows = sum(math.comb(distinct, depth) * (rank - depth) for depth in range(rank - 1))
        steps = round(share * rows * len(points))
        if steps > _MOST_STEPS:
            raise InputError(
                f"Listing the dichotomies of these {len(points):,} points would take about "
                f"{steps:,} steps, and the limit is {_MOST_STEPS:,}. Give fewer points."
            )


def _separate(points: PointSet, labels: Labeling) -> tuple[MatrixRow, Fraction] | None:
    """Find small whole weights w and a threshold t, with w . x > t just where the label is 1."""
    if len(set(labels)) == 1:
        values, sign = points.ranked_axes[0].values, 1 if labels[0] else -1
        span = values[-1] - values[0] or Fraction(2)
        end = values[0] if labels[0] else values[-1]
        ends = sorted([end, end - sign * span])
        return [1] + [0] * (points.dimension - 1), simplest_between(*ends)
    for weights in _candidate_weights(points, labels):
        common = math.gcd(*weights) or 1
        weights = [w // common for w in weights]
        sums: tuple[MatrixRow, MatrixRow] = [], []
        for point, label in zip(points.grid, labels, strict=True):
            sums[label].append(sum(map(mul, weights, point)))
        low, high = max(sums[0]), min(sums[1])
        if low < high:
            gap = Fraction(low, points.scale), Fraction(high, points.scale)
            return weights, simplest_between(*gap)
    return None


def _radon_partition(points: PointSet) -> int | None:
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
    weights = linear_dependence([[*point, 1] for point in points.grid])
    if weights is None:
        return None
    last = next(filter(None, reversed(weights)))
    return mask_of(weight * last < 0 for weight in weights)


def _affine_functions(grid: list[tuple[int, ...]]) -> list[MatrixRow]:
    """The values of the constant 1, and of each coordinate, at the points."""
    return [[1] * len(grid), *map(list, zip(*grid, strict=True))]


def _candidate_weights(points: PointSet, labels: Labeling) -> Iterator[MatrixRow]:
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


def _rounded_wide_margin(points: PointSet, ones: NDArray[np.bool_]) -> Iterator[MatrixRow]:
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

"""Rays, intervals and rectangles. Only the order of the points along each axis matters."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from itertools import accumulate, combinations

from vicinal.theory.classes.base import Hypothesis, HypothesisClass
from vicinal.theory.classes.points import (
    PointSet,
    RankedAxis,
    labels_of,
    masks_below,
    number_text,
    simplest_between,
)

Side = tuple[Fraction | None, Fraction | None]

# The most over all n! orders of the y values. Ties never help: a rectangle can grow a little.
_RECTANGLE_GROWTH = (1, 2, 4, 8, 16, 28, 49, 77, 121, 176)


@dataclass(frozen=True, repr=False)
class Box(Hypothesis):
    """Labels a point 1 if it is strictly between two ends on each axis. An end of None is open."""

    sides: tuple[Side, ...]

    @property
    def dimension(self) -> int:
        return len(self.sides)

    def _label(self, points: PointSet) -> list[bool]:
        return [
            all(
                (low is None or low < x) and (high is None or x < high)
                for x, (low, high) in zip(point, self.sides, strict=True)
            )
            for point in points.exact
        ]

    def __repr__(self) -> str:
        return " and ".join(map(_side_text, "xy", self.sides))


class _OnALine(HypothesisClass):
    dimension = 1

    def _growth_is_exact(self, n: int) -> bool:
        return True

    def _prefixes(self, points: PointSet) -> list[int]:
        """For each cut of the line, the mask of the points to its left."""
        self._check_size(points, self.growth(len(points.ranked_axes[0].values)))
        return masks_below(points.ranked_axes[0].ranks)


class PositiveRays(_OnALine):
    """The rules x > a on a line. They have N + 1 dichotomies, and VC dimension 1.

    >>> PositiveRays().growth(10), PositiveRays().break_point
    (11, 2)
    """

    name, _vc_dimension = "positive rays", 1

    def _masks(self, points: PointSet) -> list[int]:
        below = self._prefixes(points)
        return [below[-1] ^ each for each in below]

    def _realize(self, points: PointSet, mask: int) -> Box | None:
        return _ray(points, mask, rightward=True)


class Rays(_OnALine):
    """The rules x > a and x < a on a line. They have 2N dichotomies, and VC dimension 2.

    >>> print(Rays().realize([1, 3], [1, 0]))
    x < 2
    """

    name, _vc_dimension = "rays in either direction", 2

    def _growth(self, n: int) -> int:
        return max(1, 2 * n)

    def _log_growth(self, n: int) -> float:
        return math.log(self._growth(n))

    def _masks(self, points: PointSet) -> list[int]:
        below = self._prefixes(points)
        return below + [below[-1] ^ each for each in below[1:-1]]

    def _realize(self, points: PointSet, mask: int) -> Box | None:
        return _ray(points, mask, rightward=True) or _ray(points, mask, rightward=False)


class Intervals(_OnALine):
    """The rules a < x < b on a line. They have N(N+1)/2 + 1 dichotomies, and VC dimension 2.

    >>> len(Intervals().dichotomies([1, 2, 3])), len(Intervals().dichotomies([1, 2, 2]))
    (7, 4)
    """

    name, _vc_dimension = "intervals", 2

    def _masks(self, points: PointSet) -> list[int]:
        return [0, *(a ^ b for a, b in combinations(self._prefixes(points), 2))]

    def _realize(self, points: PointSet, mask: int) -> Box | None:
        return _tightest_box(points, mask)


class Rectangles(HypothesisClass):
    """Axis-parallel rectangles in the plane. Their VC dimension is 4.

    The growth function is exact up to 9 points. Beyond that it is Sauer's bound.

    >>> Rectangles().shatters([(0, 1), (1, 0), (2, 1), (1, 2)])
    True
    >>> [(Rectangles().growth(n), Rectangles().growth_is_exact(n)) for n in (9, 10)]
    [(176, True), (386, False)]
    """

    name, dimension, _vc_dimension = "axis-parallel rectangles", 2, 4

    def _growth(self, n: int) -> int:
        return _RECTANGLE_GROWTH[n] if self._growth_is_exact(n) else super()._growth(n)

    def _log_growth(self, n: int) -> float:
        return math.log(self._growth(n))

    def _growth_is_exact(self, n: int) -> bool:
        return n < len(_RECTANGLE_GROWTH)

    def _masks(self, points: PointSet) -> Iterator[int]:
        # Any two distinct points have a bounding box, which at most one other pair shares.
        self._check_size(points, len(set(points.grid)) ** 2 // 4, "at least ")
        for count in accumulate((len(tops) for *_, tops in _bounding_boxes(points)), initial=1):
            self._check_size(points, count, "at least ")
        left_of, below = (masks_below(axis.ranks) for axis in points.ranked_axes)
        yield 0
        for (left, right), bottom, tops in _bounding_boxes(points):
            above = (left_of[right + 1] ^ left_of[left]) & ~below[bottom]
            yield from (above & below[top + 1] for top in tops)

    def _realize(self, points: PointSet, mask: int) -> Box | None:
        return _tightest_box(points, mask)


def _bounding_boxes(points: PointSet) -> Iterator[tuple[tuple[int, int], int, list[int]]]:
    """Give, in ranks, the rectangles with a point on each edge: one for each dichotomy."""
    across, up = points.ranked_axes
    columns: list[list[int]] = [[] for _ in across.values]
    for x, y in sorted(set(zip(across.ranks, up.ranks, strict=True))):
        columns[x].append(y)
    for left, first in enumerate(columns):
        heights: list[int] = []
        for right, last in enumerate(columns[left:], left):
            for y in last:
                heights[bisect_left(heights, y) : bisect_right(heights, y)] = [y]
            for bottom in heights[: bisect_left(heights, min(first[-1], last[-1])) + 1]:
                lowest = max(first[bisect_left(first, bottom)], last[bisect_left(last, bottom)])
                yield (left, right), bottom, heights[bisect_left(heights, lowest) :]


def _ray(points: PointSet, mask: int, rightward: bool) -> Box | None:
    axis = points.ranked_axes[0]
    labels = labels_of(mask, len(points))
    right = [label == rightward for label in labels]
    start = min((r for r, on in zip(axis.ranks, right, strict=True) if on), default=None)
    start = len(axis.values) if start is None else start
    if [rank >= start for rank in axis.ranks] != right:
        return None
    end = _edge_before(axis, start)
    return Box(((end, None) if rightward else (None, end),))


def _tightest_box(points: PointSet, mask: int) -> Box | None:
    if not mask:
        ends = [_edge_before(axis, len(axis.values)) for axis in points.ranked_axes]
        return Box(tuple((end, end + 1) for end in ends))
    labels = labels_of(mask, len(points))
    inside = [True] * len(points)
    sides = []
    for axis in points.ranked_axes:
        chosen = [rank for rank, label in zip(axis.ranks, labels, strict=True) if label]
        low, high = min(chosen), max(chosen)
        inside = [on and low <= rank <= high for on, rank in zip(inside, axis.ranks, strict=True)]
        sides.append((_edge_before(axis, low), _edge_before(axis, high + 1)))
    return Box(tuple(sides)) if sum(inside) == mask.bit_count() else None


def _edge_before(axis: RankedAxis, rank: int) -> Fraction:
    values = axis.values
    usual_gap = (values[-1] - values[0]) / max(len(values) - 1, 1) or Fraction(2)
    low = values[rank - 1] if rank else values[0] - usual_gap
    high = values[rank] if rank < len(values) else values[-1] + usual_gap
    return simplest_between(low, high)


def _side_text(name: str, side: Side) -> str:
    low, high = (None if end is None else number_text(end) for end in side)
    if low and high:
        return f"{low} < {name} < {high}"
    return f"{name} > {low}" if low else f"{name} < {high}"

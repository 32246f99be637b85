"""Convex sets in the plane. Each dichotomy is the convex hull of its ones."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import compress, pairwise
from typing import Any, TypeVar

from vicinal.theory.classes.base import Hypothesis, HypothesisClass
from vicinal.theory.classes.linear_algebra import rotating_line
from vicinal.theory.classes.points import (
    Point,
    PointSet,
    bits,
    labels_of,
    mask_of,
    masks_below,
    point_text,
)

_Pair = TypeVar("_Pair", bound=tuple[Any, ...])


@dataclass(frozen=True, repr=False)
class Hull(Hypothesis):
    """Labels a point 1 in a polygon or on its edge. Its 0 or more corners run counterclockwise."""

    corners: tuple[Point, ...]

    dimension = 2

    def _label(self, points: PointSet) -> list[bool]:
        # Integers are many times quicker than fractions.
        grid = PointSet(self.corners + points.exact, 2).grid
        return _covered(grid[: len(self.corners)], grid[len(self.corners) :])

    def __repr__(self) -> str:
        corners = ", ".join(map(point_text, self.corners))
        kinds = ("the empty set", "the point ", "the segment ", "the polygon ")
        return kinds[min(len(self.corners), 3)] + corners


class ConvexSets(HypothesisClass):
    """Convex sets in the plane. They shatter any number of points on a circle.

    >>> ConvexSets().vc_dimension, ConvexSets().break_point, ConvexSets().growth(10)
    (inf, None, 1024)
    >>> ConvexSets().shattering([(0, 0), (3, 0), (0, 3), (1, 1)]).impossible
    (1, 1, 1, 0)
    """

    name, dimension, _vc_dimension = "convex sets", 2, math.inf

    def _missing(self, points: PointSet) -> int | None:
        corners = set(_corners(points.grid))
        return None if len(corners) == len(points) else mask_of(p in corners for p in points.grid)

    def _realize(self, points: PointSet, mask: int) -> Hull | None:
        corners = _corners(compress(points.grid, labels_of(mask, len(points))))
        if mask_of(_covered(corners, points.grid)) != mask:
            return None
        exact = dict(zip(points.grid, points.exact, strict=True))
        return Hull(tuple(exact[corner] for corner in corners))

    def _masks(self, points: PointSet) -> Iterator[int]:
        distinct = len(set(points.grid))
        least = max(math.comb(distinct + 1, 2) + 1, 1 << len(_corners(points.grid)))
        self._check_size(points, least, "at least ")
        polygons = _Polygons(points)
        count = 1
        for start in bits(polygons.distinct):
            count += self._count(points, polygons, start)
            self._check_size(points, count, "at least ")
        yield 0
        for start in bits(polygons.distinct):
            yield from polygons.starting_at(start)

    def _count(self, points: PointSet, polygons: "_Polygons", start: int) -> int:
        """Count without listing, and stop as soon as there are too many."""
        known: dict[tuple[int, int], int] = {}

        def ways(previous: int, last: int, corners: int) -> int:
            if (previous, last) not in known:
                following = bits(polygons.next_corners(start, previous, last))
                self._check_size(points, 1 << corners, "at least ")
                count = 1 + sum(ways(last, each, corners + 1) for each in following)
                self._check_size(points, count, "at least ")
                known[previous, last] = count
            return known[previous, last]

        return 1 + sum(ways(start, second, 2) for second in bits(polygons.after(start)))


class _Polygons:
    """Convex polygons on the points, each built counterclockwise from its leftmost corner."""

    def __init__(self, points: PointSet) -> None:
        self._grid = points.grid
        index = {point: i for i, point in enumerate(points.grid)}
        rank = {point: i for i, point in enumerate(sorted(index))}
        self._ranks = [rank[point] for point in points.grid]
        self._before = masks_below(self._ranks)
        self._sides: dict[int, dict[int, tuple[int, int]]] = {}
        self.distinct = sum(1 << i for i in index.values())

    def after(self, point: int) -> int:
        return self.distinct & ~self._before[self._ranks[point] + 1]

    def next_corners(self, start: int, previous: int, last: int) -> int:
        return self.after(start) & self._edge(start, last)[0] & self._edge(previous, last)[0]

    def starting_at(self, start: int) -> Iterator[int]:
        before = self._before[self._ranks[start]]
        yield self._before[self._ranks[start] + 1] ^ before
        for second in bits(self.after(start)):
            left, right = self._edge(start, second)
            yield (self._before[self._ranks[second] + 1] ^ before) & ~(left | right)
            chains = [(start, second, self._before[-1] & ~right)]
            while chains:
                previous, last, inside = chains.pop()
                for corner in bits(self.next_corners(start, previous, last)):
                    narrowed = inside & ~self._edge(last, corner)[1]
                    yield narrowed & ~self._edge(start, corner)[0]
                    chains.append((last, corner, narrowed))

    def _edge(self, tail: int, head: int) -> tuple[int, int]:
        """The masks of the points strictly to the left of an edge, and strictly to its right."""
        if tail not in self._sides:
            x, y = self._grid[tail]
            offsets = [p[0] - x for p in self._grid], [p[1] - y for p in self._grid]
            others = mask_of(point != (x, y) for point in self._grid)
            sides = self._sides[tail] = {}
            for left, ahead, back in rotating_line(*offsets):
                right = others ^ left ^ ahead ^ back
                sides |= dict.fromkeys(bits(ahead), (left, right))
                sides |= dict.fromkeys(bits(back), (right, left))
        return self._sides[tail][head]


def _turn(a: _Pair, b: _Pair, c: _Pair) -> int:
    return (b[0] - a[0]) * (c[1] - a[1]) - (b[1] - a[1]) * (c[0] - a[0])


def _corners(points: Iterable[_Pair]) -> list[_Pair]:
    """The strict corners of the convex hull, by Andrew's monotone chain."""
    ordered = sorted(set(points))
    corners: list[_Pair] = []
    for run in (ordered, ordered[::-1]):
        chain: list[_Pair] = []
        for point in run:
            while len(chain) > 1 and _turn(chain[-2], chain[-1], point) <= 0:
                chain.pop()
            chain.append(point)
        corners += chain[:-1]
    return corners or ordered


def _covered(corners: list[_Pair], points: list[_Pair]) -> list[bool]:
    if not corners:
        return [False] * len(points)
    edges = list(pairwise([*corners, corners[0]]))
    first, last = min(corners), max(corners)
    return [first <= p <= last and all(_turn(a, b, p) >= 0 for a, b in edges) for p in points]

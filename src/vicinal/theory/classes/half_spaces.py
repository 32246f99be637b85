"""Half-spaces in any dimension: the perceptron."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction
from itertools import islice
from operator import mul

from vicinal.base.checks import checked_dimension
from vicinal.base.errors import InputError
from vicinal.theory.classes.arrangement import generic_share, sign_patterns
from vicinal.theory.classes.base import MOST_DICHOTOMIES, HypothesisClass
from vicinal.theory.classes.elimination import Row, independent_rows
from vicinal.theory.classes.points import PointSet, labels_of, number_text
from vicinal.theory.classes.results import Hypothesis
from vicinal.theory.classes.separation import radon_mask, separate
from vicinal.theory.counting import log_sauer_bound, sauer_bound

_MOST_STEPS = 50_000_000


@dataclass(frozen=True, repr=False)
class HalfSpace(Hypothesis):
    """1 where the weighted sum of the coordinates exceeds the threshold."""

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
    """The rules w . x > t, which a perceptron learns. Their VC dimension is `dimension` + 1.

    Parameters
    ----------
    dimension : int, default=2
        The number of coordinates of a point.

    Examples
    --------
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
        return radon_mask(points)

    def _realize(self, points: PointSet, mask: int) -> HalfSpace | None:
        found = separate(points, labels_of(mask, len(points)))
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

    def _check_work(self, points: PointSet, table: list[Row]) -> None:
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


def _affine_functions(grid: list[tuple[int, ...]]) -> list[Row]:
    """The values of the constant 1, and of each coordinate, at the points."""
    return [[1] * len(grid), *map(list, zip(*grid, strict=True))]

"""What every hypothesis class offers."""

import math
from collections.abc import Iterable
from functools import partial
from itertools import islice
from typing import Any

from vicinal.base.checks import checked_points
from vicinal.base.errors import InputError
from vicinal.theory.classes.points import PointSet, exact_points, read_mask
from vicinal.theory.classes.results import Dichotomies, Hypothesis, Shattering
from vicinal.theory.counting import log_sauer_bound, sauer_bound

MOST_DICHOTOMIES = 2_000_000
MOST_LABELS = 2_000_000_000


class HypothesisClass:
    """A set of rules that label points 1 or 0. `CustomClass` makes one of your own.

    Attributes
    ----------
    name : str
    dimension : int
        The number of coordinates of a point.
    vc_dimension : int, math.inf or None
        The most points that the class can shatter. None where that is not known.
    break_point : int or None
        The fewest points that it never shatters. None where there is none, or none is known.
    complete : bool
        False where hypotheses are found by trial, so that some may be missed.
    """

    name: str
    dimension: int
    complete = True
    _vc_dimension: float | None = None

    @property
    def vc_dimension(self) -> float | None:
        return self._vc_dimension

    @property
    def break_point(self) -> int | None:
        largest = self.vc_dimension
        return None if largest is None or largest == math.inf else int(largest) + 1

    def growth(self, n: int) -> int:
        """Count the most dichotomies on any `n` points, or bound them: see `growth_is_exact`."""
        return self._growth(checked_points(n))

    def log_growth(self, n: int) -> float:
        """Take the natural logarithm of `growth`, quickly at any size."""
        return self._log_growth(checked_points(n))

    def growth_is_exact(self, n: int) -> bool:
        """Tell whether some `n` points attain `growth`. If not, it is an upper bound."""
        return self._growth_is_exact(checked_points(n))

    def dichotomies(self, points: Any) -> Dichotomies:
        """List the labelings that the class gives these points, each with a hypothesis.

        Parameters
        ----------
        points : array-like of shape (n, dimension), or (n,) on a line
            Integers, fractions, floats, or text such as "1/3". A float means the decimal that
            it prints as: 0.1 is exactly one tenth.

        Returns
        -------
        Dichotomies
            A sequence of (labels, hypothesis).

        Examples
        --------
        >>> from vicinal.theory import PositiveRays
        >>> for labels, hypothesis in PositiveRays().dichotomies([1, 3]):
        ...     print(labels, hypothesis)
        (0, 0) x > 4
        (0, 1) x > 2
        (1, 1) x > 0
        """
        read = self._read(points)
        if not read:
            return Dichotomies(self, read, [0], lambda _: self._any_hypothesis())
        return self._dichotomies(read)

    def shatters(self, points: Any) -> bool:
        """Tell whether the class gives these points every labeling.

        Parameters
        ----------
        points : array-like
            As for `dichotomies`.

        Returns
        -------
        bool
            In a class that is not `complete`, False means that some labeling was not found.

        Examples
        --------
        >>> from vicinal.theory import Intervals
        >>> Intervals().shatters([1, 2]), Intervals().shatters([1, 2, 3])
        (True, False)
        """
        return self.shattering(points).shattered

    def shattering(self, points: Any) -> Shattering:
        """Tell whether these points are shattered, and if not, which labeling they lack.

        Parameters
        ----------
        points : array-like
            As for `dichotomies`.

        Returns
        -------
        Shattering
            Its `impossible` is a labeling that no hypothesis gives.

        Examples
        --------
        >>> from vicinal.theory import Intervals
        >>> Intervals().shattering([1, 2, 3]).impossible
        (1, 0, 1)
        """
        read = self._read(points)
        return Shattering(self, read, lambda: self._missing(read) if read else None)

    def realize(self, points: Any, labels: Any) -> Hypothesis | None:
        """Find a hypothesis that gives these points these labels.

        Parameters
        ----------
        points : array-like
            As for `dichotomies`.
        labels : array-like of 1 and 0, or of 1 and -1

        Returns
        -------
        Hypothesis or None
            None if there is none, or, in a class that is not `complete`, if none was found.

        Examples
        --------
        >>> from vicinal.theory import Intervals
        >>> print(Intervals().realize([1, 3, 5], [0, 1, 0]))
        2 < x < 4
        """
        read = self._read(points)
        if (mask := read_mask(labels, len(read))) is None:
            raise InputError(f"Give one label, 1 or 0, for each of the {len(read):,} points.")
        return self._realize(read, mask) if read else self._any_hypothesis()

    def __repr__(self) -> str:
        return f"<{self.name}>"

    def _read(self, points: Any) -> PointSet:
        return exact_points(points, self.dimension)

    def _any_hypothesis(self) -> Hypothesis:
        """No points have one labeling, the empty one, and every hypothesis gives it."""
        return self.dichotomies([[0] * self.dimension])[0].hypothesis

    def _masks(self, points: PointSet) -> Iterable[int]:
        """Give each dichotomy once."""
        raise NotImplementedError

    def _realize(self, points: PointSet, mask: int) -> Hypothesis | None:
        raise NotImplementedError

    def _dichotomies(self, points: PointSet) -> Dichotomies:
        masks = list(islice(self._masks(points), most_dichotomies(points) + 1))
        self._check_size(points, len(masks), "at least ")
        return Dichotomies(self, points, masks, partial(self._realize, points))

    def _missing(self, points: PointSet) -> int | None:
        """Find a labeling of distinct points that is no dichotomy. A few of them settle it."""
        return self._dichotomies(points.first(self.break_point or len(points))).first_missing()

    def _check_size(self, points: PointSet, count: int, qualifier: str = "") -> None:
        if count > most_dichotomies(points):
            size = f"{count:,}" if count < 10**18 else f"10^{math.floor(math.log10(count)):,}"
            raise InputError(
                f"These {len(points):,} points have {qualifier}{size} dichotomies under "
                f"{self.name}, and the limit for a list is {most_dichotomies(points):,}. "
                "Give fewer points, or ask only whether they are shattered."
            )

    # With no more known than a break point, Sauer's sum is the best bound.

    def _growth(self, n: int) -> int:
        return sauer_bound(n, self.break_point or n + 1)

    def _log_growth(self, n: int) -> float:
        return log_sauer_bound(n, self.break_point) if self.break_point else n * math.log(2)

    def _growth_is_exact(self, n: int) -> bool:
        return n <= (self.vc_dimension or 0)


def most_dichotomies(points: PointSet) -> int:
    return min(MOST_DICHOTOMIES, MOST_LABELS // len(points))

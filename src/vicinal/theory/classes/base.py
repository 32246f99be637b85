"""The interface of a hypothesis class, and the answers that it gives about some points.

A subclass supplies `_masks` and `_realize`, and overrides the growth function if it knows better
than Sauer's bound.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from fractions import Fraction
from functools import cached_property, partial
from itertools import islice
from typing import Any, NamedTuple, overload

import numpy as np
from numpy.typing import NDArray

from vicinal.base.errors import InputError
from vicinal.theory.classes.counting import checked_points, log_sauer_bound, sauer_bound
from vicinal.theory.classes.points import (
    Labeling,
    PointSet,
    exact_points,
    items_of,
    labels_of,
    read_mask,
)

MOST_DICHOTOMIES = 2_000_000
MOST_LABELS = 2_000_000_000


class HypothesisClass:
    """A set of rules that label points 1 or 0. `CustomClass` makes one of your own.

    The methods take `points` as an array-like of shape (n, dimension), or (n,) on a line, with at
    most 1,000,000 coordinates. These may be integers, fractions, floats, or text such as "1/3". A
    float means the decimal that it prints as, so 0.1 is exactly one tenth, and the answers are
    exact for collinear, repeated and nearly degenerate points.

    Attributes
    ----------
    name : str
    dimension : int
        The number of coordinates of a point.
    vc_dimension, break_point : int or None
        The most points that the class can shatter, which may be `math.inf`, and the fewest that it
        never shatters. None where there is no such number, or it is not known.
    complete : bool
        False where hypotheses are found by trial. A labeling that is not found may then exist.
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

    def dichotomies(self, points: Any) -> "Dichotomies":
        """List the labelings that the class gives these points, each with a hypothesis.

        More than 2,000,000 dichotomies, or 2 billion labels in all, are refused.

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
        """Tell whether every labeling of these points was found. It need not list them.

        >>> from vicinal.theory import Intervals
        >>> Intervals().shatters([1, 2]), Intervals().shatters([1, 2, 3])
        (True, False)
        """
        return self.shattering(points).shattered

    def shattering(self, points: Any) -> "Shattering":
        """Tell whether these points are shattered, and if not, which labeling they lack.

        >>> from vicinal.theory import Intervals
        >>> Intervals().shattering([1, 2, 3]).impossible
        (1, 0, 1)
        """
        read = self._read(points)
        return Shattering(self, read, lambda: self._missing(read) if read else None)

    def realize(self, points: Any, labels: Any) -> "Hypothesis | None":
        """Find a hypothesis that gives the points these `labels` (1 and 0, or 1 and -1), or None.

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

    def _any_hypothesis(self) -> "Hypothesis":
        """Every hypothesis gives the one labeling of an empty set of points."""
        return self.dichotomies([[0] * self.dimension])[0].hypothesis

    def _masks(self, points: PointSet) -> Iterable[int]:
        """Give each dichotomy once."""
        raise NotImplementedError

    def _realize(self, points: PointSet, mask: int) -> "Hypothesis | None":
        """Find a hypothesis that gives this labeling, if there is one."""
        raise NotImplementedError

    def _dichotomies(self, points: PointSet) -> "Dichotomies":
        masks = list(islice(self._masks(points), most_dichotomies(points) + 1))
        self._check_size(points, len(masks), "at least ")
        return Dichotomies(self, points, masks, partial(self._realize, points))

    def _missing(self, points: PointSet) -> int | None:
        """Find a labeling of distinct points that is no dichotomy.

        The first `break_point` of them lack one already, so only those are listed.
        """
        return self._dichotomies(points.first(self.break_point or len(points))).first_missing()

    def _check_size(self, points: PointSet, count: int, qualifier: str = "") -> None:
        """Refuse to list too many dichotomies. `qualifier` says how well `count` is known."""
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


class Hypothesis:
    """A rule that labels points 1 or 0. It prints as the condition for a 1.

    Call it with one point for an int, or with a list of points for an array.
    """

    @property
    def dimension(self) -> int:
        raise NotImplementedError

    def __call__(self, points: Any) -> Any:
        items = points if isinstance(points, PointSet) else items_of(points)
        if items is None or (self.dimension > 1 and _is_flat(items)):
            return int(self._label(self._read([points if items is None else items]))[0])
        read = self._read(items)
        return np.array(self._label(read) if read else [], dtype=int)

    def _read(self, points: Any) -> PointSet:
        return exact_points(points, self.dimension)

    def _label(self, points: PointSet) -> Sequence[bool]:
        raise NotImplementedError


class Dichotomy(NamedTuple):
    """A label, 1 or 0, for each point, and a hypothesis that gives those labels."""

    labels: Labeling
    hypothesis: Hypothesis


class Dichotomies(Sequence[Dichotomy]):
    """The dichotomies of a class on some points, those with the fewest ones first.

    Each item is a `Dichotomy`. ``in``, ``==`` and `numpy.array` go by the labels alone, since many
    hypotheses give the same ones. `complete` is False if a search by trial may have missed some.
    """

    def __init__(
        self,
        hypothesis_class: HypothesisClass,
        points: PointSet,
        masks: Sequence[int],
        realize: Callable[[int], Hypothesis | None],
    ) -> None:
        self.hypothesis_class, self.points, self._realize = hypothesis_class, points, realize
        self.masks = sorted(sorted(masks), key=int.bit_count)
        self.complete = hypothesis_class.complete or self.shattered

    @property
    def shattered(self) -> bool:
        return len(self) == 1 << len(self.points)

    @property
    def labels(self) -> NDArray[np.uint8]:
        """A table with one row for each dichotomy, and one column for each point."""
        width = (len(self.points) + 7) // 8
        packed = np.frombuffer(b"".join(m.to_bytes(width, "little") for m in self.masks), np.uint8)
        return np.unpackbits(packed.reshape(len(self), width), 1, len(self.points), "little")

    def first_missing(self) -> int | None:
        """The least mask that is not among these."""
        small = {mask for mask in self.masks if mask <= len(self)}
        return None if self.shattered else min(set(range(len(self) + 1)) - small)

    def __len__(self) -> int:
        return len(self.masks)

    def __contains__(self, labels: object) -> bool:
        given = labels.labels if isinstance(labels, Dichotomy) else labels
        return read_mask(given, len(self.points)) in self.masks

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Dichotomies):
            return (len(self.points), self.masks) == (len(other.points), other.masks)
        if not isinstance(other, list | tuple | set | frozenset):
            return NotImplemented
        rows = (each.labels if isinstance(each, Dichotomy) else each for each in other)
        masks = {read_mask(row, len(self.points)) for row in rows}
        return len(other) == len(self) and masks == set(self.masks)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self.labels, dtype)

    @overload
    def __getitem__(self, index: int) -> Dichotomy: ...
    @overload
    def __getitem__(self, index: slice) -> list[Dichotomy]: ...
    def __getitem__(self, index: int | slice) -> Dichotomy | list[Dichotomy]:
        if isinstance(index, slice):
            return [self[i] for i in range(len(self))[index]]
        hypothesis = self._realize(self.masks[index])
        assert hypothesis is not None
        return Dichotomy(labels_of(self.masks[index], len(self.points)), hypothesis)

    def __repr__(self) -> str:
        count = f"{'' if self.complete else 'at least '}{len(self):,}"
        return f"<{count} dichotomies of {self.hypothesis_class.name} on {len(self.points)} points>"


class Shattering:
    """Whether a class shatters some points. Its truth value is `shattered`.

    `certain` is False where a search by trial found no hypothesis for some labeling, though one
    may exist.
    """

    def __init__(
        self, hypothesis_class: HypothesisClass, points: PointSet, find: Callable[[], int | None]
    ) -> None:
        self.hypothesis_class, self.points, self._find = hypothesis_class, points, find
        self._splits_duplicate = _splitting_a_duplicate(points)
        largest = hypothesis_class.vc_dimension
        settled = bool(self._splits_duplicate) or (largest is not None and len(points) > largest)
        self.shattered = not settled and self.missing is None
        self.certain = self.shattered or settled or hypothesis_class.complete

    @cached_property
    def missing(self) -> Labeling | None:
        """A labeling for which no hypothesis was found, or None if the points are shattered."""
        mask = self._splits_duplicate or self._find()
        return None if mask is None else labels_of(mask, len(self.points))

    @property
    def impossible(self) -> Labeling | None:
        """A labeling that no hypothesis gives. None if there is none, or none is proved so."""
        return self.missing if self.hypothesis_class.complete or self._splits_duplicate else None

    def __bool__(self) -> bool:
        return self.shattered

    def __repr__(self) -> str:
        if self.shattered:
            return "<shattered>"
        try:
            reason = "is impossible" if self.impossible else "was not found"
        except InputError:
            return "<not shattered>"
        verdict = "not shattered" if self.certain else "not shown to be shattered"
        return f"<{verdict}: {self.missing} {reason}>"


def _splitting_a_duplicate(points: PointSet) -> int | None:
    """A labeling that differs on a point and its duplicate, which no hypothesis can give."""
    seen = set()
    for i, point in enumerate(points.exact):
        key = tuple(map(Fraction.as_integer_ratio, point))  # a fraction is slow to hash
        if key in seen:
            return 1 << i
        seen.add(key)
    return None


def _is_flat(items: Any) -> bool:
    return not isinstance(items, PointSet) and len(items) > 0 and items_of(items[0]) is None

"""What a class answers about given points."""

from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, overload

import numpy as np
from numpy.typing import NDArray

from vicinal.base.errors import InputError
from vicinal.theory.classes.points import (
    Labels,
    PointSet,
    exact_points,
    items_of,
    labels_of,
    read_mask,
)

if TYPE_CHECKING:
    from vicinal.theory.classes.base import HypothesisClass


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

    labels: Labels
    hypothesis: Hypothesis


class Dichotomies(Sequence[Dichotomy]):
    """The dichotomies of a class on some points, those with the fewest ones first.

    Each item is a pair of labels and a hypothesis. `in`, `==` and `numpy.array` go by the labels
    alone, since many hypotheses give the same ones.

    Attributes
    ----------
    complete : bool
        False where they were found by trial, so that there may be more.
    """

    def __init__(
        self,
        hypothesis_class: "HypothesisClass",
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
    """Whether a class shatters some points. It is true if so.

    Attributes
    ----------
    shattered : bool
    certain : bool
        False where a trial found no hypothesis for some labeling, though one may exist.
    """

    def __init__(
        self, hypothesis_class: "HypothesisClass", points: PointSet, find: Callable[[], int | None]
    ) -> None:
        self.hypothesis_class, self.points, self._find = hypothesis_class, points, find
        self._twin = _split_twins(points)
        largest = hypothesis_class.vc_dimension
        settled = bool(self._twin) or (largest is not None and len(points) > largest)
        self.shattered = not settled and self.missing is None
        self.certain = self.shattered or settled or hypothesis_class.complete

    @cached_property
    def missing(self) -> Labels | None:
        """A labeling for which no hypothesis was found, or None if the points are shattered."""
        mask = self._twin or self._find()
        return None if mask is None else labels_of(mask, len(self.points))

    @property
    def impossible(self) -> Labels | None:
        """A labeling that no hypothesis gives. None if there is none, or none is proved so."""
        return self.missing if self.hypothesis_class.complete or self._twin else None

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


def _split_twins(points: PointSet) -> int | None:
    """No hypothesis tells a point from its repeat."""
    seen = set()
    for i, point in enumerate(points.exact):
        key = tuple(map(Fraction.as_integer_ratio, point))  # a fraction is slow to hash
        if key in seen:
            return 1 << i
        seen.add(key)
    return None


def _is_flat(items: Any) -> bool:
    return not isinstance(items, PointSet) and len(items) > 0 and items_of(items[0]) is None

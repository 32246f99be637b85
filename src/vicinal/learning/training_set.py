"""The labeled rows from which a distance is learned."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from vicinal.base.arrays import Floats, Integers, error_unit

FOLDS = 5


@dataclass(frozen=True)
class Cells:
    """Rows of `numbers` (NaN where missing), `categories` (from 0, or -1 if unknown) and `words`
    (a sparse or dense matrix of unit rows, or None)."""

    numbers: NDArray[Any]
    categories: NDArray[np.int32]
    words: Any = None

    def __len__(self) -> int:
        return len(self.numbers)

    def take(self, rows: NDArray[Any] | slice) -> "Cells":
        words = None if self.words is None else self.words[rows]
        return Cells(self.numbers[rows], self.categories[rows], words)


@dataclass(frozen=True)
class Lesson:
    """Rows in random order, with class numbers or, if `n_classes` is 0, values as `targets`.

    Rows with the same number in `groups` never vouch for each other. With `times`, only earlier
    rows vouch for later ones. `balanced` makes every class count equally.
    """

    cells: Cells
    targets: NDArray[Any]
    n_classes: int
    groups: Integers
    times: Floats | None = None
    balanced: bool = False

    def __len__(self) -> int:
        return len(self.targets)

    def take(self, rows: NDArray[Any] | slice) -> Self:
        return replace(
            self,
            cells=self.cells.take(rows),
            targets=self.targets[rows],
            groups=numbered(self.groups[rows]),
            times=None if self.times is None else self.times[rows],
        )

    def sample(self, most: int) -> Self:
        """At most this many rows, at random, but favoring rare classes if they count equally."""
        if len(self) <= most:
            return self
        return self.take(self.first(np.arange(len(self)), most))

    def first(self, rows: Integers, most: int) -> Integers:
        """The first of these rows, or of each class's rows if classes count equally."""
        if not self.balanced:
            return rows[:most]
        places = places_among_equals(self.targets[rows])
        return rows[np.sort(np.argsort(places, kind="stable")[:most])]

    @property
    def folds(self) -> Integers:
        return self.groups % FOLDS

    @cached_property
    def typical_rows(self) -> Integers:
        """The rows worth asking about: no more of a group than a typical group has.

        So a thousand copies of one row count once, while a few large groups still give many rows.
        """
        most = np.ceil(np.median(np.bincount(self.groups)))
        return np.flatnonzero(places_among_equals(self.groups) < most)

    @cached_property
    def class_weights(self) -> Floats:
        return balancing_weights(self.targets, self.n_classes)

    @cached_property
    def standard_targets(self) -> Floats:
        """Values with mean 0 and variance 1."""
        values = self.targets / error_unit(self.targets)
        return (values - values.mean()) / (values.std() or 1.0)

    def importance(self, rows: Integers) -> Floats:
        """How much each of these rows counts in their mean loss. The sum is 1."""
        weights = np.ones(len(rows))
        if self.balanced:
            weights /= np.bincount(self.targets[rows])[self.targets[rows]]
        return weights / weights.sum()


def balancing_weights(labels: Integers, n_classes: int) -> Floats:
    """The weight of a row of each class that makes the classes' totals equal."""
    counts = np.bincount(labels, minlength=n_classes)
    return len(labels) / np.count_nonzero(counts) / np.maximum(counts, 1)


def numbered(groups: NDArray[Any]) -> Integers:
    """Number groups from 0 as they appear. One group of all rows is taken for no groups."""
    _, firsts, inverse = np.unique(groups, return_index=True, return_inverse=True)
    if len(firsts) == 1:
        return np.arange(len(groups))
    return firsts.argsort().argsort()[inverse]


def places_among_equals(values: Integers) -> Integers:
    """For each value, how many earlier ones equal it."""
    order = np.argsort(values, kind="stable")
    counts = np.bincount(values)
    places = np.empty(len(values), np.intp)
    places[order] = np.arange(len(values)) - np.repeat(counts.cumsum() - counts, counts)
    return places

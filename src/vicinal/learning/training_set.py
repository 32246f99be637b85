"""The labeled rows from which a distance and a vote are learned."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from vicinal.base.arrays import Array, Floats, Integers, Mask, error_unit
from vicinal.data.dataset import Examples, Features, Target

FOLDS = 5
_SKEWED = 1.0
_LONG_RUN = 1 / 8


@dataclass(frozen=True)
class TrainingSet:
    """Rows in random order, with class numbers or, if `n_classes` is 0, values as `targets`.

    A row is never predicted from rows with the same number in `groups` and, with `times`, only
    from earlier ones. `balanced` makes every class count equally. The texts count only through
    `features.embedded`, so that they are tokenized once: see `Vocabulary.with_vectors`.
    """

    features: Features
    targets: Array
    n_classes: int
    groups: Integers
    times: Floats | None = None
    balanced: bool = False

    @classmethod
    def of(
        cls, rows: Examples, target: Target, groups: Array, times: Floats | None, balanced: bool
    ) -> Self:
        """Take any codes as `groups`, and NaN for a missing time."""
        n_classes, balanced = len(target.classes), balanced and bool(target.classes)
        # A row with no time cannot be said to come later than any other.
        times = None if times is None else np.nan_to_num(times, nan=-np.inf)
        return cls(rows.features, rows.targets, n_classes, numbered_groups(groups), times, balanced)

    def __len__(self) -> int:
        return len(self.targets)

    def take(self, rows: Array | slice) -> Self:
        return replace(
            self,
            features=self.features.take(rows),
            targets=self.targets[rows],
            groups=numbered_groups(self.groups[rows]),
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
    def n_columns(self) -> int:
        """How many number and category columns there are."""
        return self.features.numbers.shape[1] + self.features.categories.shape[1]

    @property
    def has_texts(self) -> bool:
        return self.features.embedded.shape[1] > 0

    @property
    def folds(self) -> Integers:
        return self.groups % FOLDS

    @cached_property
    def typical_rows(self) -> Integers:
        """The rows to use as queries: no more of a group than a typical group has.

        So a thousand equal rows count once, while a few large groups still give many rows.
        """
        most = np.ceil(np.median(np.bincount(self.groups)))
        return np.flatnonzero(places_among_equals(self.groups) < most)

    @cached_property
    def constant_tail(self) -> Mask:
        """The latest rows, if many of them in a run have one target, as over a closed weekend."""
        if self.times is not None and np.ptp(self.targets):
            others = self.targets != self.targets[self.times.argmax()]
            if (run := self.times > self.times[others].max()).mean() >= _LONG_RUN:
                return run
        return np.zeros(len(self), bool)

    @cached_property
    def row_weights(self) -> Floats:
        """The factor on each row's vote, which is 1 unless the classes are balanced."""
        return self.class_weights[self.targets] if self.balanced else np.ones(len(self))

    @cached_property
    def class_weights(self) -> Floats:
        return balancing_weights(self.targets, self.n_classes)

    @cached_property
    def standard_targets(self) -> Floats:
        """Values with mean 0 and variance 1."""
        values = self.targets / error_unit(self.targets)
        return (values - values.mean()) / (values.std() or 1.0)

    @cached_property
    def log_offset(self) -> float:
        """What to add before a logarithm, if the targets have a long tail as prices and counts do.

        It is 0 for other targets.
        """
        if self.n_classes or self.targets.min() < 0 or np.mean(self.standard_targets**3) < _SKEWED:
            return 0.0
        return float(np.quantile(self.targets[self.targets > 0], 0.5, method="lower")) / 2

    @cached_property
    def with_log_targets(self) -> Self:
        """These rows with a logarithm of skewed targets, whose few largest would dominate."""
        if not self.log_offset:
            return self
        return replace(self, targets=np.log(self.targets / 2 + self.log_offset / 2))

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


def numbered_groups(groups: Array) -> Integers:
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

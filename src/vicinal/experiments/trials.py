"""What the nearest-neighbor experiments share: their steps, their limits and their estimates."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from vicinal.base.arrays import Floats
from vicinal.base.checks import whole
from vicinal.base.errors import InputError
from vicinal.theory.distributions import Classification
from vicinal.theory.distributions.interface import check_memory

Counts = NDArray[np.int64]
Steps = int | Iterable[int]
"""The values to try, or the largest of a series that runs ..., 10, 20, 50, 100, ..."""

_MOST_REPEATS = 10_000
_MOST_STEPS = 1000
# Either takes some minutes.
_MOST_DRAWN, _MOST_COMPARED = 2 * 10**9, 10**13


@dataclass(frozen=True)
class Measured:
    """Means over independent repeats, one for each step, and their standard errors."""

    mean: Floats
    standard_error: Floats

    @classmethod
    def over(cls, repeats: Floats) -> Self:
        return cls(repeats.mean(axis=0), repeats.std(axis=0, ddof=1) / np.sqrt(len(repeats)))


def steps(name: str, given: Steps, first: int) -> Counts:
    if isinstance(given, Iterable) and not isinstance(given, str):
        values = [whole(name, each) for each, _ in zip(given, range(_MOST_STEPS + 1), strict=False)]
        if not 0 < len(values) <= _MOST_STEPS:
            raise InputError(f"Give {name} as one number, or as a list of 1 to {_MOST_STEPS:,}.")
        return np.unique(values)
    last = whole(name, given)
    series = (lead * 10**power for power in range(len(str(last))) for lead in (1, 2, 5))
    return np.array([*(each for each in series if first <= each < last), last])


def checked_repeats(repeats: int) -> int:
    return whole("For a standard error, repeats", repeats, 2, _MOST_REPEATS)


def check_work(repeats: int, shapes: Iterable[tuple[Any, Any]], test_rows: int) -> None:
    """Refuse too many trials, each of which fits on tables of these shapes and tests them."""
    drawn = compared = 0
    for rows, width in (map(int, shape) for shape in shapes):
        check_memory(max(rows, test_rows), width)
        drawn += repeats * (rows + test_rows) * width
        compared += repeats * rows * test_rows * width
    if drawn > _MOST_DRAWN or compared > _MOST_COMPARED:
        raise InputError(
            f"This would read {drawn:,} numbers and compare up to {compared:,} pairs of them, and "
            f"the limits are {_MOST_DRAWN:,} and {_MOST_COMPARED:,}. "
            "Ask for fewer rows, dimensions or repeats."
        )


def of_classes(distribution: object) -> Classification:
    if not isinstance(distribution, Classification):
        raise InputError(
            "This experiment needs a distribution of classes, such as wave (in Python, "
            f"theory.distributions.Wave()), not {distribution!r}."
        )
    return distribution


def one_nn_trial(distribution: Classification, X: Floats, queries: Floats) -> tuple[float, float]:
    """Measure 1-NN's risk, averaged exactly over all labels, and its mean neighbor distance."""
    from vicinal.search.index import Index

    distances, nearest = Index(X).query(queries, k=1)
    here, there = map(distribution.probabilities, (queries, X[nearest[:, 0]]))
    lost = here.max(axis=1) - (here * there).sum(axis=1)
    return distribution.bayes_error + float(lost.mean()), float(distances.mean())

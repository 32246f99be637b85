"""What the simulations share: checks, limits on work, and estimates with standard errors."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from vicinal.base.arrays import Floats, Integers
from vicinal.base.checks import whole
from vicinal.base.errors import InputError
from vicinal.base.progress import task
from vicinal.base.wording import counted, quantity
from vicinal.theory.distributions import Classification
from vicinal.theory.distributions.base import check_memory

Steps = int | Iterable[int]
"""The values to try, or the largest of a series that runs ..., 10, 20, 50, 100, ..."""

_MOST_REPEATS = 10_000
_MOST_STEPS = 1000
_MOST_MINUTES = 5
# Either takes some minutes.
_MOST_DRAWN, _MOST_COMPARED = 2 * 10**9, 10**13


@dataclass(frozen=True)
class Measured:
    """For each value tried, the `mean` over independent repeats and its standard error."""

    mean: Floats
    standard_error: Floats

    @classmethod
    def over(cls, repeats: Floats) -> Self:
        return cls(repeats.mean(axis=0), repeats.std(axis=0, ddof=1) / np.sqrt(len(repeats)))


def repeated(description: str, repeats: int, trial: Callable[[], ArrayLike]) -> list[Measured]:
    """Run a trial that gives a row of numbers for each quantity, and average each quantity."""
    results = []
    with task(description, repeats) as advance:
        for _ in range(repeats):
            results.append(np.asarray(trial()))
            advance(1)
    return [Measured.over(each) for each in np.stack(results, axis=1)]


def checked_steps(name: str, given: Steps, first: int) -> Integers:
    """Give the values to try in order. A series that only has its end given starts at `first`."""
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


def check_k(k: int, rows: int) -> None:
    if k > rows:
        raise InputError(f"k is {k:,}, but there are {rows:,} training rows. Lower k.")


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


def check_time(work: str, seconds: float, trials_are: str) -> None:
    if seconds > 60 * _MOST_MINUTES:
        raise InputError(
            f"{work} would take roughly {math.ceil(seconds / 60):,} minutes on one core, and the "
            f"limit is {_MOST_MINUTES}. Ask for fewer rows, dimensions or {trials_are}."
        )


def checked_classification(distribution: object) -> Classification:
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


def how_measured(repeats: int, test_rows: int) -> str:
    return (
        f"averages over {repeats:,} training sets, each tested on {counted(test_rows, 'row')}, "
        "with standard errors."
    )


def estimates(measured: Measured) -> list[str]:
    """Write each mean down to the second digit of its standard error, but to at most 6 places."""
    cells = []
    for mean, error in zip(measured.mean, measured.standard_error, strict=True):
        if error <= 1e-12 * abs(mean):
            cells.append(f"{quantity(mean)} \N{PLUS-MINUS SIGN} 0")
            continue
        most = max(6, 1 - math.floor(math.log10(max(abs(mean), error))))
        places = min(most, max(0, 1 - math.floor(math.log10(error))))
        shown_error = max(error, 10.0**-places)
        cells.append(f"{mean:z.{places}f} \N{PLUS-MINUS SIGN} {shown_error:.{places}f}")
    return cells

"""Signs that rows are not independent, which no random split can mend."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal.data.dataset import Dataset, Task

_STANDARD_ERRORS = 4
_LEAST_CORRELATION = 0.05
_FEWEST_EXCESS_PAIRS = 5
_BANDS = 4


def dependence_caveats(data: Dataset) -> list[str]:
    """Warn of targets that follow a date or the row order, and of identifiers that recur."""
    caveats = [
        f"Some rows share a value of {name!r}, and a random split puts them on both sides. "
        f"For rows with a new {name!r} the error may exceed the bound. To measure that, keep "
        "some of its values out of the data and give their rows to --test."
        for name in data.repeated_identifiers
    ]
    targets, task = data.examples.targets, data.schema.target.task
    for name, instants in data.dates.items():
        if follows_predecessor(targets[_by_date(instants)], task):
            return [
                *caveats,
                f"The target changes with {name!r}, so rows close in time are not independent. "
                "The bound describes rows from the same period, and the error on later rows "
                "may be higher. To measure that, give the latest rows to --test.",
            ]
    return caveats + order_caveats(data)


def order_caveats(data: Dataset) -> list[str]:
    if not follows_predecessor(data.examples.targets, data.schema.target.task):
        return []
    return [
        f"In {data.name}, adjacent rows have similar targets. That is harmless if the rows were "
        "only sorted. If adjacent rows are related (same time, place or person), the error on "
        "unrelated rows may exceed the bound."
    ]


def follows_predecessor(targets: NDArray[Any], task: Task) -> bool:
    """Tell whether adjacent targets agree clearly more often than in a random order."""
    n_pairs = len(targets) - 1
    if n_pairs < 1:
        return False
    if task == "regression":
        # Bands of equal count make the test blind to heavy tails.
        edges = np.quantile(targets, np.arange(1, _BANDS) / _BANDS, method="lower")
        targets = np.searchsorted(np.unique(edges), targets)
    shares = np.unique(targets, return_counts=True)[1] / len(targets)
    chance = np.sum(shares**2)
    excess = np.count_nonzero(targets[1:] == targets[:-1]) - n_pairs * chance
    variance = n_pairs * max(0.0, chance + chance**2 - 2 * np.sum(shares**3))
    least = _LEAST_CORRELATION * n_pairs * (1 - chance)
    return bool(excess > max(_STANDARD_ERRORS * np.sqrt(variance), least, _FEWEST_EXCESS_PAIRS))


def _by_date(instants: NDArray[np.float64]) -> NDArray[np.intp]:
    # Rows of one date go in random order, or a file sorted by its target would implicate the date.
    rows = np.random.default_rng(0).permutation(np.flatnonzero(~np.isnan(instants)))
    return rows[np.argsort(instants[rows], kind="stable")]

"""Signs that rows are not independent, which no random split can mend."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal.data.dataset import Dataset, Task
from vicinal.model.split.groups import one_row_each

_STANDARD_ERRORS = 4
_LEAST_CORRELATION = 0.05
_FEWEST_EXCESS_PAIRS = 5
_BANDS = 4
# A target that changes with age says nothing about when its row was recorded.
_BIRTH = re.compile(r"birth|(?<![a-z])(dob|born)(?![a-z])", re.IGNORECASE)


def drifting_date(data: Dataset, related: NDArray[Any]) -> str | None:
    """Name the first date column along which targets resemble their predecessors.

    Rows with one value in `related`, such as copies, count once: they agree whatever the date.
    """
    names = [name for name in data.dates if not _BIRTH.search(name)]
    rows = one_row_each(related) if names else np.arange(0)
    targets, task = data.examples.targets[rows], data.schema.target.task
    for name in names:
        if follows_predecessor(targets[_by_date(data.dates[name][rows])], task):
            return name
    return None


def order_caveats(data: Dataset, related: NDArray[Any] | None = None) -> list[str]:
    """Warn if targets follow the row order, more than the `related` rows explain."""
    if data.examples.files is not None:
        return []  # Files are listed folder by folder, and so class by class.
    rows = slice(None) if related is None else one_row_each(related)
    if not follows_predecessor(data.examples.targets[rows], data.schema.target.task):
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

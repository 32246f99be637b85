"""Groups of rows that are not independent of each other, such as one patient's visits."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Codes = NDArray[np.int64]
"""For each row, a number that stands for its group."""
Rows = NDArray[np.intp]


@dataclass(frozen=True)
class Separation:
    """Which training rows tuning keeps apart, as the test does.

    Rows with the same value in `groups` are never each other's neighbors. With `times`, later rows
    are predicted from earlier ones. Where either is a guess, `certain` holds the groups that remain
    if the guess is wrong.
    """

    groups: NDArray[np.uint64]
    times: NDArray[np.float64] | None = None
    certain: Codes | None = None

    def take(self, rows: Rows) -> "Separation":
        parts: list[Any] = [each if each is None else each[rows] for each in vars(self).values()]
        return Separation(*parts)


def connect(n_rows: int, first: NDArray[Any], second: NDArray[Any]) -> Codes:
    """Number the groups that result from linking each row in `first` to its row in `second`."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    links = coo_array((np.ones(len(first), bool), (first, second)), (n_rows, n_rows))
    return connected_components(links, directed=False)[1].astype(np.int64)


def joined(first: NDArray[Any], second: NDArray[Any]) -> Codes:
    """Merge two groupings of the same rows, so that the groups of both stay whole."""
    first, second = renumbered(first), renumbered(second)
    start = int(first.max()) + 1
    return connect(start + int(second.max()) + 1, first, start + second)[first]


def renumbered(groups: NDArray[Any]) -> Codes:
    """Number the groups from 0, with no gaps."""
    return np.unique(groups, return_inverse=True)[1].astype(np.int64)


def group_sizes(groups: NDArray[Any]) -> NDArray[np.intp]:
    """Give each row the size of its group."""
    which = renumbered(groups)
    return np.bincount(which)[which]


def count_groups(groups: NDArray[Any]) -> int:
    return len(np.unique(groups, return_counts=True)[1])


def one_row_each(groups: NDArray[Any]) -> Rows:
    """Draw one row of each group. Such rows are independent if the groups are."""
    rows = np.random.default_rng(0).permutation(len(groups))
    return np.sort(rows[np.unique(groups[rows], return_index=True)[1]])


def group_means(values: NDArray[Any], groups: NDArray[Any]) -> NDArray[np.float64]:
    which = renumbered(groups)
    return np.bincount(which, values) / np.bincount(which)


def sample_rows(n_rows: int, most: int) -> Rows:
    """Draw at most so many different rows, in random order."""
    return np.random.default_rng(0).choice(n_rows, min(n_rows, most), replace=False)

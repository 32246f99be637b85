"""Groups of rows that are not independent of each other, such as one patient's visits."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal.model.split.duplicates import Fingerprints

Codes = NDArray[np.int64]
"""For each row, a number that stands for its group."""


def count_groups(groups: Codes) -> int:
    return len(np.unique(groups))


def one_row_each(groups: NDArray[Any]) -> NDArray[np.intp]:
    """Draw one row of each group. Such rows are independent if the groups are."""
    rows = np.random.default_rng(0).permutation(len(groups))
    return np.sort(rows[np.unique(groups[rows], return_index=True)[1]])


def group_means(values: NDArray[Any], groups: Codes) -> NDArray[np.float64]:
    which = np.unique(groups, return_inverse=True)[1]
    return np.bincount(which, values) / np.bincount(which)


def joined_with_twins(groups: Codes, prints: Fingerprints) -> Fingerprints:
    """Merge the groups that share a twin, unless that chains most rows into one group."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    which = np.unique(groups, return_inverse=True)[1]
    _, firsts, twins = np.unique(prints, return_index=True, return_inverse=True)
    n_groups = int(which.max()) + 1
    links = coo_array((np.ones(len(which)), (which, which[firsts[twins]])), (n_groups, n_groups))
    joined = connected_components(links, directed=False)[1][which]
    return (which if np.bincount(joined).max() > len(joined) / 2 else joined).astype(np.uint64)

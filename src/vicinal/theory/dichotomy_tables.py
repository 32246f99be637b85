"""Tables with one row for each dichotomy and one column for each point."""

from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vicinal.base.checks import checked_break_point, checked_points
from vicinal.base.errors import InputError
from vicinal.theory.classes.points import label_of
from vicinal.theory.classes.results import Dichotomies
from vicinal.theory.counting import log_sauer_bound, sauer_bound

LabelTable = NDArray[np.uint8]

_MOST_CELLS = 20_000_000


class Split(NamedTuple):
    """The patterns on all points but the last, by how many labels the last point takes.

    `once` holds the alpha whole rows whose pattern extends one way. `twice` holds the beta
    patterns, without the last point, that extend both ways. The table has alpha + 2 beta rows.
    """

    once: LabelTable
    twice: LabelTable

    @property
    def alpha(self) -> int:
        return len(self.once)

    @property
    def beta(self) -> int:
        return len(self.twice)


def sauer_dichotomies(n: int, break_point: int) -> LabelTable:
    """List B(N, k) dichotomies that shatter no k points: all those with fewer than k ones.

    Parameters
    ----------
    n, break_point : int
        N and k.

    Returns
    -------
    ndarray of shape (sauer_bound(n, break_point), n)

    Examples
    --------
    >>> sauer_dichotomies(3, 2).tolist()
    [[0, 0, 0], [0, 0, 1], [0, 1, 0], [1, 0, 0]]
    """
    n, k = checked_points(n, 1), checked_break_point(break_point)
    digits = log_sauer_bound(n, k) / np.log(10)
    if digits > 15 or n * sauer_bound(n, k) > _MOST_CELLS:
        rows = f"about 10^{digits:,.0f}" if digits > 15 else f"{sauer_bound(n, k):,}"
        raise InputError(
            f"The table would have {rows} rows of {n:,} labels, and the limit is "
            f"{_MOST_CELLS:,} labels. Give fewer points or a lower break point."
        )
    blocks = [np.zeros((1, n), np.uint8)]
    for ones in range(1, min(k, n + 1)):
        places = np.array(list(combinations(range(n), ones)))[::-1]
        blocks.append(np.zeros((len(places), n), np.uint8))
        np.put_along_axis(blocks[-1], places, 1, axis=1)
    return np.vstack(blocks)


def split_by_last_point(table: Any) -> Split:
    """Split a table as the proof of B(N, k) <= B(N-1, k) + B(N-1, k-1) does.

    If the table shatters no k points, then its alpha + beta patterns on the first N - 1 points
    shatter no k, and its beta patterns shatter no k - 1.

    Parameters
    ----------
    table : array-like of 1 and 0, or the result of `dichotomies`
        Repeated rows count once.

    Returns
    -------
    Split

    Examples
    --------
    >>> split = split_by_last_point(sauer_dichotomies(4, 3))
    >>> split.alpha, split.beta
    (3, 4)
    """
    rows = label_table(table)
    rows = rows[np.unique(_row_keys(rows), return_index=True)[1]]
    # The rows are now in order, so two that differ only at the last point are neighbors.
    first = np.r_[(rows[1:, :-1] == rows[:-1, :-1]).all(axis=1), False]
    return Split(rows[~first & ~np.roll(first, 1)], rows[first, :-1])


def label_table(table: Any) -> LabelTable:
    """Read rows of 1 and 0, 1 and -1, or True and False, or strings such as "0110"."""
    if isinstance(table, Dichotomies):
        return table.labels
    try:
        cells = np.asarray(table)
        if cells.ndim == 1 and cells.dtype.kind == "U":
            cells = np.array([list(row) for row in cells])
    except ValueError:
        raise InputError("The table's rows differ in length. Give each point a label.") from None
    if cells.ndim != 2 or not cells.size:
        raise InputError(
            "Give a table with one row for each hypothesis and one column for each point. "
            "For a file, use vicinal.experiments.read_finite_class."
        )
    values, codes = np.unique(
        cells.astype(str) if cells.dtype.kind == "O" else cells, return_inverse=True
    )
    labels = np.array([{0: 0, 1: 1, None: 2}[label_of(each)] for each in values], np.uint8)[codes]
    if labels.max() > 1:
        row, column = np.argwhere(labels > 1)[0]
        raise InputError(
            f"Row {row + 1}, column {column + 1} of the table holds {str(cells[row, column])!r}. "
            "Give 1 or 0."
        )
    if {"1", "0", "-1"} <= {str(each).removesuffix(".0") for each in values}:
        raise InputError("The table holds 1, 0 and -1. Give two labels: 1 and 0, or 1 and -1.")
    return labels


def _row_keys(rows: LabelTable) -> NDArray[np.void]:
    packed = np.ascontiguousarray(np.packbits(rows, axis=1))
    return packed.view(f"V{packed.shape[1]}").ravel()

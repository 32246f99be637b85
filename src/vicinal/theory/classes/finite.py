"""Tables with a row of labels for each hypothesis and a column for each point.

`FiniteClass` takes one as a hypothesis class. The functions build and split the tables that prove
Sauer's bound.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vicinal.base.errors import InputError
from vicinal.theory.classes.base import Dichotomies, Hypothesis, HypothesisClass, Shattering
from vicinal.theory.classes.counting import (
    checked_break_point,
    checked_points,
    log_sauer_bound,
    sauer_bound,
)
from vicinal.theory.classes.points import PointSet, items_of, label_of

LabelTable = NDArray[np.uint8]

_MOST_STEPS = 10_000_000
_MOST_CELLS = 20_000_000


@dataclass(frozen=True, repr=False)
class TableRow(Hypothesis):
    """One row of a finite class. Call it with the names of columns."""

    owner: "FiniteClass"
    row: int

    dimension = 1

    def _read(self, points: Any) -> PointSet:
        return self.owner._read(points)

    def _label(self, points: PointSet) -> list[bool]:
        return self.owner.table[self.row, _columns(points)].tolist()

    def __repr__(self) -> str:
        return self.owner.hypothesis_names[self.row]


class FiniteClass(HypothesisClass):
    """A class with one row of labels for each hypothesis, and one column for each point.

    Its points are the names of its columns. Where a search of its subsets would take more than
    seconds, `vc_dimension` is None and `growth` is an upper bound.

    Parameters
    ----------
    table : array-like or data frame of 1 and 0, 1 and -1, or True and False
        `vicinal.experiments.read_finite_class` reads one from a file.
    point_names : sequence, optional
        By default a data frame's columns, or else 0, 1, 2, ...
    hypothesis_names : sequence, optional
        By default h1, h2, h3, ...
    name : str, default="the table"

    Examples
    --------
    >>> puzzle = FiniteClass([[0, 0, 0], [0, 0, 1], [0, 1, 0], [1, 0, 0]])
    >>> puzzle.vc_dimension, puzzle.growth(2), puzzle.shattering([0, 2]).impossible
    (1, 3, (1, 1))
    """

    dimension = 1

    def __init__(
        self,
        table: Any,
        point_names: Sequence[object] | None = None,
        hypothesis_names: Sequence[object] | None = None,
        name: str = "the table",
    ) -> None:
        self.name, self.table = name, label_table(table)
        rows, columns = self.table.shape
        if point_names is None:
            point_names = getattr(table, "columns", range(columns))
        if hypothesis_names is None:
            hypothesis_names = [f"h{i + 1}" for i in range(rows)]
        self.point_names = tuple(map(str, point_names))
        self.hypothesis_names = tuple(map(str, hypothesis_names))
        self._column_of = {each: i for i, each in enumerate(self.point_names)}
        if not len(self._column_of) == len(self.point_names) == columns:
            raise InputError(f"Give each of the {columns:,} points a name of its own.")
        if len(self.hypothesis_names) != rows:
            raise InputError(f"Give one name for each of the {rows:,} hypotheses.")
        distinct = {mask: row for row, mask in enumerate(_row_masks(self.table))}
        self._rows = list(distinct)
        self._ones = _row_masks(self.table[list(distinct.values())].T)
        self._counts: dict[int, int] = {}

    def dichotomies(self, points: Any = None) -> Dichotomies:
        """List the distinct rows on the columns with these names, or on all columns."""
        return super().dichotomies(self.point_names if points is None else points)

    def shatters(self, points: Any = None) -> bool:
        """Tell whether the columns with these names, or all columns, show every labeling."""
        return super().shatters(points)

    def shattering(self, points: Any = None) -> Shattering:
        """Give the answer of `shatters`, with a labeling that no row shows."""
        return super().shattering(self.point_names if points is None else points)

    @property
    def vc_dimension(self) -> int | None:
        columns, finished = self._largest_shattered
        return len(columns) if finished else None

    def shattered_points(self) -> list[str]:
        """Name the points of the largest shattered set that the search found."""
        return [self.point_names[column] for column in self._largest_shattered[0]]

    @cached_property
    def _largest_shattered(self) -> tuple[list[int], bool]:
        """Grow shattered sets depth first. A column must split the rows of every labeling."""
        best: list[int] = []
        steps, step_cost = 0, 1 + len(self._rows) // 1000
        ceiling = len(self._rows).bit_length() - 1

        def grow(chosen: list[int], groups: list[int], candidates: list[int]) -> None:
            nonlocal best, steps
            best = max(best, chosen, key=len)
            steps += (len(groups) + 5) * len(candidates) * step_cost
            usable = [c for c in candidates if all(0 != g & self._ones[c] != g for g in groups)]
            room = min(map(int.bit_count, groups)).bit_length() - 1
            for i, column in enumerate(usable):
                reach = len(chosen) + min(room, len(usable) - i)
                if reach <= len(best) or steps > _MOST_STEPS:
                    return
                ones = self._ones[column]
                halves = [half for g in groups for half in (g & ones, g & ~ones)]
                grow([*chosen, column], halves, usable[i + 1 :])

        distinct = {ones: column for column, ones in reversed(list(enumerate(self._ones)))}
        grow([], [(1 << len(self._rows)) - 1], sorted(distinct.values()))
        return best, steps <= _MOST_STEPS or len(best) == ceiling

    def _growth(self, n: int) -> int:
        n = min(n, len(self._ones))
        if n == len(self._ones):
            return len(self._rows)
        if n <= len(self._largest_shattered[0]):
            return 1 << n
        if not self._growth_is_exact(n):
            k = self.break_point or n + 1
            is_looser = log_sauer_bound(n, k) > math.log(2 * len(self._rows))
            return len(self._rows) if is_looser else min(len(self._rows), sauer_bound(n, k))
        if n not in self._counts:
            subsets = map(sum, combinations([1 << i for i in range(len(self._ones))], n))
            self._counts[n] = max(len({row & each for row in self._rows}) for each in subsets)
        return self._counts[n]

    def _log_growth(self, n: int) -> float:
        return math.log(self._growth(n))

    def _growth_is_exact(self, n: int) -> bool:
        columns = len(self._ones)
        if n >= columns or n <= len(self._largest_shattered[0]):
            return True
        subsets = math.comb(columns, min(n, columns - n, 30))
        return subsets * (len(self._rows) + n + 10) * (1 + columns // 500) <= _MOST_STEPS

    def _read(self, points: Any) -> PointSet:
        if isinstance(points, PointSet):
            return points
        items = items_of(points)
        names = [] if items is None else [str(each) for each in items]
        unknown = [name for name in names if name not in self._column_of]
        if unknown or items is None:
            known = ", ".join(self.point_names[:12]) + ", ..." * (len(self.point_names) > 12)
            cause = f"The table has no point {unknown[0]!r}. " if unknown else ""
            raise InputError(f"{cause}Give a list of the table's columns: {known}.")
        return PointSet([(Fraction(self._column_of[name]),) for name in names], 1, names)

    def _any_hypothesis(self) -> TableRow:
        return TableRow(self, 0)

    def _first_rows(self, points: PointSet) -> dict[int, int]:
        masks = _row_masks(self.table[:, _columns(points)])
        return {mask: row for row, mask in reversed(list(enumerate(masks)))}

    def _dichotomies(self, points: PointSet) -> Dichotomies:
        rows = self._first_rows(points)
        return Dichotomies(self, points, list(rows), lambda mask: TableRow(self, rows[mask]))

    def _realize(self, points: PointSet, mask: int) -> TableRow | None:
        row = self._first_rows(points).get(mask)
        return None if row is None else TableRow(self, row)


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


def sauer_dichotomies(n: int, break_point: int) -> LabelTable:
    """List B(N, k) dichotomies of `n` points that shatter no k: those with fewer than k ones.

    k is `break_point`. The array has a row for each dichotomy, and at most 20,000,000 labels.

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


class LastPointSplit(NamedTuple):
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


def split_by_last_point(table: Any) -> LastPointSplit:
    """Split a table as the proof of B(N, k) <= B(N-1, k) + B(N-1, k-1) does.

    `table` has rows of 1 and 0, or is the result of `dichotomies`. Repeated rows count once. If it
    shatters no k points, then its alpha + beta patterns on the first N - 1 points shatter no k, and
    its beta patterns shatter no k - 1.

    >>> split = split_by_last_point(sauer_dichotomies(4, 3))
    >>> split.alpha, split.beta
    (3, 4)
    """
    rows = label_table(table)
    rows = rows[np.unique(_row_keys(rows), return_index=True)[1]]
    # The rows are now in order, so two that differ only at the last point are neighbors.
    first = np.r_[(rows[1:, :-1] == rows[:-1, :-1]).all(axis=1), False]
    return LastPointSplit(rows[~first & ~np.roll(first, 1)], rows[first, :-1])


def _columns(points: PointSet) -> list[int]:
    return [int(point[0]) for point in points.exact]


def _row_masks(table: NDArray[np.uint8]) -> list[int]:
    packed = np.packbits(table, axis=1, bitorder="little")
    return [int.from_bytes(row.tobytes(), "little") for row in packed]


def _row_keys(rows: LabelTable) -> NDArray[np.void]:
    packed = np.ascontiguousarray(np.packbits(rows, axis=1))
    return packed.view(f"V{packed.shape[1]}").ravel()

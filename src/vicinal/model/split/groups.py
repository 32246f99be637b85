"""Groups of rows that are not independent of each other, such as one patient's visits.

A grouping is an array with one code for each row. The detectors share the ways to join linked rows,
and measures of how much rows resemble each other, on scales that no outlier can stretch.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal.base.arrays import Array, Floats, Integers, midranks
from vicinal.search.duplicates import connect

_SMALLEST_PIECE, _SHARE_OF_A_PIECE = 20, 0.1
_LARGEST_SHARE_OF_A_CLASS = 0.6


@dataclass(frozen=True)
class Separation:
    """Which training rows tuning keeps apart, as the test does.

    Rows with the same value in `groups` are never each other's neighbors. With `times`, later rows
    are predicted from earlier ones. Where either is a guess, `certain` holds the groups that remain
    if the guess is wrong.
    """

    groups: NDArray[np.uint64]
    times: Floats | None = None
    certain: Integers | None = None

    def take(self, rows: Integers) -> "Separation":
        parts: list[Any] = [each if each is None else each[rows] for each in vars(self).values()]
        return Separation(*parts)


def connect_without_chains(
    n_rows: int, first: Integers, second: Integers, largest: int
) -> Integers:
    """Group the linked rows, but cut a group of over `largest` rows into pieces of a tenth of all.

    Links that chain most rows together, as the frames of one film do, would leave none to test.
    The links come strongest first, so that the cuts fall on the weakest.
    """
    groups = connect(n_rows, first, second)
    piece = max(_SMALLEST_PIECE, int(_SHARE_OF_A_PIECE * n_rows))
    kept = np.bincount(groups)[groups[first]] <= max(largest, piece)
    parents, sizes = list(range(n_rows)), [1] * n_rows

    def root(row: int) -> int:
        while parents[row] != row:
            parents[row] = row = parents[parents[row]]
        return row

    for link in np.flatnonzero(~kept):
        one, other = root(first[link]), root(second[link])
        if one != other and sizes[one] + sizes[other] <= piece:
            parents[other] = one
            sizes[one] += sizes[other]
            kept[link] = True
    return connect(n_rows, first[kept], second[kept])


def joined(first: Array, second: Array) -> Integers:
    """Merge two groupings of the same rows, so that the groups of both stay whole."""
    first, second = renumbered(first), renumbered(second)
    start = int(first.max()) + 1
    return connect(start + int(second.max()) + 1, first, start + second)[first]


def renumbered(groups: Array) -> Integers:
    """Number the groups from 0, with no gaps."""
    return np.unique(groups, return_inverse=True)[1].astype(np.int64)


def group_sizes(groups: Array) -> Integers:
    """Give each row the size of its group."""
    which = renumbered(groups)
    return np.bincount(which)[which]


def members(groups: Array) -> dict[int, Integers]:
    """Give each group's rows, with both in rising order."""
    order = np.argsort(groups, kind="stable")
    codes, starts = np.unique(groups[order], return_index=True)
    return dict(zip(codes.tolist(), np.split(order, starts)[1:], strict=True))


def count_groups(groups: Array) -> int:
    return len(np.unique(groups, return_counts=True)[1])


def one_row_each(groups: Array) -> Integers:
    """Draw one row of each group. Such rows are independent if the groups are."""
    rows = np.random.default_rng(0).permutation(len(groups))
    return np.sort(rows[np.unique(groups[rows], return_index=True)[1]])


def places_among(rows: Integers, groups: Integers) -> Integers:
    """Given one of the `rows` for each group, give every row the place of its group's."""
    return np.argsort(groups[rows])[groups]


def first_rows(groups: Array) -> tuple[Integers, Integers]:
    """Give the first row of each group in rising order, and every row's place among those."""
    _, firsts, which = np.unique(groups, return_index=True, return_inverse=True)
    return np.sort(firsts), np.argsort(np.argsort(firsts))[which]


def group_means(values: Array, groups: Array) -> Floats:
    which = renumbered(groups)
    return np.bincount(which, values) / np.bincount(which)


def usual_values(values: Array, groups: Array) -> Array:
    """Give each group's mean value or, where the values are codes, its commonest one."""
    if values.dtype.kind == "f":
        return group_means(values, groups)
    n_codes = values.max() + 1
    pairs, counts = np.unique(renumbered(groups) * n_codes + values, return_counts=True)
    pairs = pairs[np.argsort(-counts, kind="stable")]
    return pairs[np.unique(pairs // n_codes, return_index=True)[1]] % n_codes


def sample_rows(n_rows: int, most: int) -> Integers:
    """Draw up to `most` different rows, in random order."""
    return np.random.default_rng(0).choice(n_rows, min(n_rows, most), replace=False)


def percentile_ranks(values: Array) -> Floats:
    """Give each value the share of values below it, with half of its ties. NaN is the largest."""
    return (midranks(values) - 0.5) / len(values)


def comparable(targets: Array) -> Array:
    """Prepare targets for `differences`: classes stay as they are, and values become ranks."""
    return percentile_ranks(targets) if targets.dtype.kind == "f" else targets


def differences(values: Array, first: Integers, second: Integers) -> Floats:
    """Compare pairs of rows: 1 where their codes differ, or the squared gap between their ranks."""
    if values.dtype.kind == "f":
        return np.square(values[first] - values[second])
    return (values[first] != values[second]).astype(np.float64)


def chance_difference(values: Array) -> float:
    """The mean of `differences` over all pairs."""
    if values.dtype.kind == "f":
        return 2 * float(values.var())
    return 1 - float(np.square(np.unique(values, return_counts=True)[1] / values.size).sum())


def standard_errors(values: Floats) -> float:
    """Say by how many standard errors the mean of independent values lies above 0."""
    if len(values) < 2:
        return 0.0
    return float(values.mean() * np.sqrt(len(values) - 1) / (values.std() + 1e-12))


def adjacent_pairs(values: Array) -> tuple[Integers, Integers]:
    """Pair each row with the next by its value. Ties go in random order, not in the file's."""
    rows = np.random.default_rng(0).permutation(len(values))
    rows = rows[np.argsort(values[rows], kind="stable")]
    return rows[:-1], rows[1:]


def targets_agree(targets: Array, groups: Integers) -> bool:
    """Tell whether the `comparable` targets agree within groups clearly more than by chance."""
    first, second = adjacent_pairs(groups)
    same = groups[first] == groups[second]
    inside = differences(targets, first[same], second[same])
    # Chance is each linked row against a random row, since the linked rows may be of one class.
    others = np.random.default_rng(0).integers(len(targets), size=len(inside))
    gains = differences(targets, first[same], others) - inside
    return bool(same.any()) and standard_errors(group_means(gains, groups[first[same]])) > 3


def are_the_classes(groups: Integers, targets: Array) -> bool:
    """Tell whether most of a class lies in one group, so that holding it out would test nothing."""
    if targets.dtype.kind == "f":
        return False
    in_usual_group = groups == usual_values(groups, targets)[renumbered(targets)]
    return bool(in_usual_group.sum() > _LARGEST_SHARE_OF_A_CLASS * len(groups))

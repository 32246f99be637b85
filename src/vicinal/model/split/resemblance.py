"""How much rows resemble each other, on scales that no outlier can stretch."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal.base.arrays import Floats
from vicinal.model.split.groups import Codes, Rows, group_means, renumbered

_LARGEST_SHARE_OF_A_CLASS = 0.6


def ranks(values: NDArray[Any]) -> Floats:
    """Give each value the share of values below it, with half of its ties. NaN is the largest."""
    _, which, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (np.cumsum(counts) - counts / 2)[which] / len(values)


def comparable(targets: NDArray[Any]) -> NDArray[Any]:
    """Prepare targets for `differences`: classes stay as they are, and values become ranks."""
    return ranks(targets) if targets.dtype.kind == "f" else targets


def differences(values: NDArray[Any], first: Rows, second: Rows) -> Floats:
    """Compare pairs of rows: 1 where their codes differ, or the squared gap between their ranks."""
    if values.dtype.kind == "f":
        return np.square(values[first] - values[second])
    return (values[first] != values[second]).astype(np.float64)


def chance_difference(values: NDArray[Any]) -> float:
    """The mean of `differences` over all pairs."""
    if values.dtype.kind == "f":
        return 2 * float(values.var())
    return 1 - float(np.square(np.unique(values, return_counts=True)[1] / values.size).sum())


def standard_errors(values: Floats) -> float:
    """Say by how many standard errors the mean of independent values lies above 0."""
    if len(values) < 2:
        return 0.0
    return float(values.mean() * np.sqrt(len(values) - 1) / (values.std() + 1e-12))


def adjacent_pairs(values: NDArray[Any]) -> tuple[Rows, Rows]:
    """Pair each row with the next by its value. Ties go in random order, not in the file's."""
    rows = np.random.default_rng(0).permutation(len(values))
    rows = rows[np.argsort(values[rows], kind="stable")]
    return rows[:-1], rows[1:]


def targets_agree(targets: NDArray[Any], groups: Codes) -> bool:
    """Tell whether the `comparable` targets agree within groups clearly more than by chance."""
    first, second = adjacent_pairs(groups)
    same = groups[first] == groups[second]
    inside = differences(targets, first[same], second[same])
    # Chance is each linked row against a random row, since the linked rows may be of one class.
    others = np.random.default_rng(0).integers(len(targets), size=len(inside))
    gains = differences(targets, first[same], others) - inside
    return bool(same.any()) and standard_errors(group_means(gains, groups[first[same]])) > 3


def are_the_classes(groups: Codes, targets: NDArray[Any]) -> bool:
    """Tell whether most of a class lies in one group, so that holding it out would test nothing."""
    if targets.dtype.kind == "f":
        return False
    classes = renumbered(targets)
    pairs, counts = np.unique(classes * len(groups) + groups, return_counts=True)
    largest = np.zeros(classes.max() + 1, np.intp)
    np.maximum.at(largest, pairs // len(groups), counts)
    return bool(largest.sum() > _LARGEST_SHARE_OF_A_CLASS * len(groups))

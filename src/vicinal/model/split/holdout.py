"""Which rows are held out for the test. Each row's chance is the same, whatever its target."""

from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vicinal.data.dataset import Examples, Features
from vicinal.model.split.duplicates import Fingerprints, fingerprints, with_targets

SplitKind = Literal["random", "group", "time", "file"]

_FEW_NEW_ROWS = 30
_FEW_NEW_SHARE = 0.1
_COARSE_TOLERANCE = 0.15
_FEWEST_MEASURED_VALUES = 30
_STEPS_PER_MEASURED_VALUE = 10


class Split(NamedTuple):
    """Row numbers in random order, so that ties by index favor no part of a sorted file.

    `coarse` says that almost all rows repeat because the columns allow few different rows.
    """

    kind: SplitKind
    coarse: bool
    training: NDArray[np.intp]
    test: NDArray[np.intp]


def held_out_count(n_rows: int) -> int:
    """Hold out a fifth, but 300 rows where 30% allows it, and never more than 50,000."""
    return max(1, min(3 * n_rows // 10, max(300, n_rows // 5), 50_000))


def split_rows(examples: Examples, prints: Fingerprints, rng: np.random.Generator) -> Split:
    """Split at random and unstratified, which the binomial law needs.

    Where that would leave almost no test row without a twin in training, and the twins look
    like copies, each row's copies stay together instead.
    """
    features = examples.features
    order = rng.permutation(len(features))
    n_test = held_out_count(len(order))
    test, training = order[:n_test], order[n_test:]
    new_share = _share_without_twin(prints, test, training)
    few_new = new_share < _FEW_NEW_SHARE or (new_share < 0.5 and new_share * n_test < _FEW_NEW_ROWS)
    if not few_new:
        return Split("random", False, training, test)
    # Shuffling each column alone destroys copies, but not the repeats of a coarse table.
    scrambled = Features(
        rng.permuted(features.numbers, axis=0),
        rng.permuted(features.categories, axis=0),
        rng.permuted(features.texts, axis=0),
    )
    gain = _share_without_twin(fingerprints(scrambled), test, training) - new_share
    if gain <= _COARSE_TOLERANCE and not _are_copied_measurements(examples, prints):
        return Split("random", True, training, test)
    return split_groups(prints, rng)


def split_groups(codes: NDArray[Any], rng: np.random.Generator) -> Split:
    """Hold out whole groups, each with the same chance whatever its size."""
    order = rng.permutation(len(codes))
    _, groups = np.unique(codes, return_inverse=True)
    n_groups = int(groups.max()) + 1
    held_out = (rng.permutation(n_groups) < held_out_count(n_groups))[groups[order]]
    return Split("group", False, order[~held_out], order[held_out])


def _are_copied_measurements(examples: Examples, prints: Fingerprints) -> bool:
    """See the copies that survive shuffling, because one column alone tells the rows apart.

    Copies always agree on the target, and chance repeats neither a finely measured number nor a
    free text.
    """
    if len(np.unique(with_targets(examples, prints))) > len(np.unique(prints)):
        return False
    features = examples.features
    return bool(features.texts.size) or any(map(_is_finely_measured, features.numbers.T))


def _is_finely_measured(column: NDArray[Any]) -> bool:
    """Tell whether many values fill only a little of the grid that their closest two imply."""
    values = np.unique(column[~np.isnan(column)]).astype(np.float64)
    if len(values) < _FEWEST_MEASURED_VALUES:
        return False
    gaps = np.diff(values / 2)  # Halved, so that no difference overflows.
    return bool(gaps.mean() / _STEPS_PER_MEASURED_VALUE > gaps.min())


def _share_without_twin(
    prints: Fingerprints, test: NDArray[np.intp], training: NDArray[np.intp]
) -> float:
    return float(np.mean(~np.isin(prints[test], prints[training])))

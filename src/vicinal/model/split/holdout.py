"""Which rows are held out for the test. Each row's chance is the same, whatever its target."""

from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vicinal.data.dataset import Examples
from vicinal.model.split.duplicates import (
    Fingerprints,
    fingerprints,
    is_among,
    labeled_fingerprints,
    scrambled,
)
from vicinal.model.split.groups import Codes, RowNumbers, count_groups, renumbered

SplitKind = Literal["random", "group", "time", "file"]
Repeats = Literal["some", "copies", "chance"]
"""Whether few rows have a duplicate, or nearly all do: by being copied, or in a coarse table."""

_TEST_ROWS_PER_GAP_ROW = 10
_LATE_SHARE_OF_LASTING_GROUPS = 0.3
_FEW_NEW_ROWS = 30
_FEW_NEW_SHARE = 0.1
_COARSE_TOLERANCE = 0.15
_FEWEST_MEASURED_VALUES = 30
_STEPS_PER_MEASURED_VALUE = 10


class Split(NamedTuple):
    """Row numbers in random order, so that ties by index favor no part of a sorted file."""

    kind: SplitKind
    training: RowNumbers
    test: RowNumbers


def held_out_count(n_rows: int) -> int:
    """Hold out a fifth, but 300 rows where 30% allows it, and never more than 50,000."""
    return max(1, min(3 * n_rows // 10, max(300, n_rows // 5), 50_000))


def split_rows(n_rows: int, rng: np.random.Generator) -> Split:
    """Split at random and unstratified, which the binomial law needs."""
    order, n_test = rng.permutation(n_rows), held_out_count(n_rows)
    return Split("random", order[n_test:], order[:n_test])


def judge_repeats(
    examples: Examples, prints: Fingerprints, split: Split, rng: np.random.Generator
) -> Repeats:
    """Where almost every test row has a duplicate in training, tell copies from chance."""
    features, (_, training, test) = examples.features, split
    new_share = _new_share(prints, test, training)
    if new_share >= 0.5 or new_share >= max(_FEW_NEW_SHARE, _FEW_NEW_ROWS / len(test)):
        return "some"
    gain = _new_share(fingerprints(scrambled(features, rng)), test, training) - new_share
    copied = gain > _COARSE_TOLERANCE or _are_copied_measurements(examples, prints)
    return "copies" if copied else "chance"


def split_groups(codes: NDArray[Any], rng: np.random.Generator) -> Split:
    """Hold out whole groups, each with the same chance whatever its size."""
    order = rng.permutation(len(codes))
    groups = renumbered(codes)
    n_groups = int(groups.max()) + 1
    held_out = (rng.permutation(n_groups) < held_out_count(n_groups))[groups[order]]
    return Split("group", order[~held_out], order[held_out])


def split_by_time(
    times: NDArray[np.float64], groups: Codes | None, rng: np.random.Generator
) -> Split | None:
    """Split between two instants, or give None if that leaves either side too few rows.

    Rows with no time train. The gap's rows, which most resemble the first test rows, are unused.
    """
    instants, counts = np.unique(times[~np.isnan(times)], return_counts=True)
    if len(instants) < 2:
        return None
    from_here_on = np.cumsum(counts[::-1])[::-1]
    start = 1 + int(np.abs(from_here_on[1:] - held_out_count(int(counts.sum()))).argmin())
    # The gap holds whole instants only, so a column of years does not lose a year to it.
    most = from_here_on[start] + from_here_on[start] // _TEST_ROWS_PER_GAP_ROW
    gap_start = max(1, int(np.argmax(from_here_on <= most)))
    late, early = times >= instants[start], ~(times >= instants[gap_start])
    if groups is not None:
        late, early = _with_whole_groups(late, early, groups, rng)
    order = rng.permutation(len(times))
    training, test = order[early[order]], order[late[order]]
    return Split("time", training, test) if len(training) > 1 and len(test) else None


def _with_whole_groups(
    late: NDArray[np.bool_], early: NDArray[np.bool_], groups: Codes, rng: np.random.Generator
) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Give each group that spans the gap to one side, and drop its rows on the other."""
    which = renumbered(groups)
    has_late = np.bincount(which, late) > 0
    lasting = rng.permutation(np.flatnonzero(has_late & (np.bincount(which, early) > 0)))
    has_late[lasting[int(np.ceil(_LATE_SHARE_OF_LASTING_GROUPS * len(lasting))) :]] = False
    return late & has_late[which], early & ~has_late[which]


def _are_copied_measurements(examples: Examples, prints: Fingerprints) -> bool:
    """See the copies that survive shuffling, because one column alone tells the rows apart.

    Copies always agree on the target, and chance repeats neither a finely measured number nor a
    free text.
    """
    if count_groups(labeled_fingerprints(examples)) > count_groups(prints):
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


def _new_share(prints: Fingerprints, test: NDArray[np.intp], training: NDArray[np.intp]) -> float:
    return float(np.mean(~is_among(prints[test], prints[training])))

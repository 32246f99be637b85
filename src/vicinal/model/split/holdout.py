"""Which rows are held out for the test. Each row's chance is the same, whatever its target."""

from typing import Literal, NamedTuple

import numpy as np

from vicinal.base.arrays import Array, Floats, Integers, Mask
from vicinal.model.split.groups import renumbered

SplitKind = Literal["random", "group", "time", "file"]

_TEST_ROWS_PER_GAP_ROW = 10
_LATE_SHARE_OF_LASTING_GROUPS = 0.3


class Split(NamedTuple):
    """Row numbers in random order, so that ties by index favor no part of a sorted file."""

    kind: SplitKind
    training: Integers
    test: Integers


def held_out_count(n_rows: int) -> int:
    """Hold out a fifth, but 300 rows where 30% allows it, and never more than 50,000."""
    return max(1, min(3 * n_rows // 10, max(300, n_rows // 5), 50_000))


def split_rows(n_rows: int, rng: np.random.Generator) -> Split:
    """Split at random and unstratified, which the binomial law needs."""
    order, n_test = rng.permutation(n_rows), held_out_count(n_rows)
    return Split("random", order[n_test:], order[:n_test])


def split_groups(codes: Array, rng: np.random.Generator) -> Split:
    """Hold out whole groups, each with the same chance whatever its size."""
    order = rng.permutation(len(codes))
    groups = renumbered(codes)
    n_groups = int(groups.max()) + 1
    held_out = (rng.permutation(n_groups) < held_out_count(n_groups))[groups[order]]
    return Split("group", order[~held_out], order[held_out])


def split_by_time(times: Floats, groups: Integers | None, rng: np.random.Generator) -> Split | None:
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
    late: Mask, early: Mask, groups: Integers, rng: np.random.Generator
) -> tuple[Mask, Mask]:
    """Give each group that spans the gap to one side, and drop its rows on the other."""
    which = renumbered(groups)
    has_late = np.bincount(which, late) > 0
    lasting = rng.permutation(np.flatnonzero(has_late & (np.bincount(which, early) > 0)))
    has_late[lasting[int(np.ceil(_LATE_SHARE_OF_LASTING_GROUPS * len(lasting))) :]] = False
    return late & has_late[which], early & ~has_late[which]

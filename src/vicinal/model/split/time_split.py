"""Testing on the latest rows, after a gap."""

import numpy as np
from numpy.typing import NDArray

from vicinal.model.split.groups import Codes
from vicinal.model.split.holdout import Split, held_out_count

_TEST_ROWS_PER_GAP_ROW = 10
_LATE_SHARE_OF_LASTING_GROUPS = 0.3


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
    return Split("time", False, training, test) if len(training) > 1 and len(test) else None


def _with_whole_groups(
    late: NDArray[np.bool_], early: NDArray[np.bool_], groups: Codes, rng: np.random.Generator
) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Give each group that spans the gap to one side, and drop its rows on the other."""
    which = np.unique(groups, return_inverse=True)[1]
    has_late = np.bincount(which, late) > 0
    lasting = rng.permutation(np.flatnonzero(has_late & (np.bincount(which, early) > 0)))
    has_late[lasting[int(np.ceil(_LATE_SHARE_OF_LASTING_GROUPS * len(lasting))) :]] = False
    return late & has_late[which], early & ~has_late[which]

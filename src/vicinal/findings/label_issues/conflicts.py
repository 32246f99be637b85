"""Equal rows with different targets, and whether they are equal by chance."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal.base.arrays import Integers
from vicinal.data.dataset import Features
from vicinal.findings.label_issues.records import Conflict
from vicinal.findings.label_issues.survey import Survey

# An export may change a number's last digits.
_ROUNDING = 1e-6
_NEAR_MISS_SHARE = 0.2
_LARGE_SET, _ROWS_SEARCHED = 15, 30
_FEWEST_STEPS = 10
_MOST_SEARCHES = 2000


def find_conflicts(survey: Survey) -> tuple[tuple[Conflict, ...], int]:
    """Give the conflicts among copies, and count those among natural repeats."""
    kin, targets = survey.kin, survey.rows.targets
    order = np.lexsort((targets, kin))
    sizes = np.bincount(kin)
    ends = sizes.cumsum()
    least, most = targets[order[ends - sizes]], targets[order[ends - 1]]
    rounding = 0 if survey.fitted.schema.target.classes else _ROUNDING
    mixed = np.flatnonzero(most / 2 - least / 2 > rounding * np.abs(most / 2))
    natural = _repeat_by_chance(survey, order[ends[mixed] - 1], sizes[mixed])
    copied = mixed[~natural][np.argsort(-sizes[mixed[~natural]], kind="stable")]
    found = (_conflict(survey, order[ends[each] - sizes[each] : ends[each]]) for each in copied)
    return tuple(found), int(natural.sum())


def _conflict(survey: Survey, rows: Integers) -> Conflict:
    _, which, counts = np.unique(survey.rows.targets[rows], return_inverse=True, return_counts=True)
    members = tuple(map(survey.row, rows[np.argsort(counts[which], kind="stable")].tolist()))
    return Conflict(members, members[-1].target if 2 * counts.max() > len(rows) else None)


def _repeat_by_chance(survey: Survey, rows: Integers, sizes: Integers) -> NDArray[np.bool_]:
    """Chance repeats only common values, and it makes near misses as well as twins."""
    fitted, features = survey.fitted, survey.rows.features
    if fitted.provenance.coarse:
        return np.ones(len(rows), bool)
    if fitted.schema.pictures or len(fitted.schema.row_shape or ()) > 1:
        return np.zeros(len(rows), bool)
    # Nobody enters one case so many times.
    large = sizes >= _LARGE_SET
    unsure = ~large
    for column in (*features.texts.T, *features.numbers.T, *features.categories.T):
        if unsure.any():
            unsure &= _are_common(column, rows, sizes)
    natural = large | unsure
    # So many repeats of common values need no further sign.
    if 0 < np.count_nonzero(unsure) <= _MOST_SEARCHES:
        own = features.take(rows[unsure])
        found = fitted.predictor.neighbors(own, min(_ROWS_SEARCHED, len(fitted.training)))[1]
        shares = np.array([_differing_share(own, features.take(each)) for each in found.T])
        natural[unsure] = ((shares > 0) & (shares <= 1)).any(axis=0)
    return natural


def _are_common(column: NDArray[Any], rows: Integers, sizes: Integers) -> NDArray[np.bool_]:
    """Whether each set's value occurs outside it or, on a grid such as cents, the next one does."""
    values, which, counts = np.unique(column, return_inverse=True, return_counts=True)
    common = counts[which[rows]] > sizes
    if column.dtype.kind == "f" and len(values) > 1:
        gaps = np.nan_to_num(np.diff(values / 2), nan=np.inf)
        steps = np.r_[False, gaps / 1.5 < gaps.min(), False]
        # The closest two values alone make no grid.
        common |= (steps[:-1] | steps[1:])[which[rows]] & (steps.sum() >= _FEWEST_STEPS)
    return common


def _differing_share(ours: Features, theirs: Features) -> NDArray[np.float64]:
    """The cells in which each pair of rows differs, as a share of those that a near miss may."""
    blank = np.isnan(ours.numbers) & np.isnan(theirs.numbers)
    numbers = (ours.numbers != theirs.numbers) & ~blank
    cells = np.hstack([numbers, ours.categories != theirs.categories, ours.texts != theirs.texts])
    return cells.sum(axis=1) / max(1, _NEAR_MISS_SHARE * cells.shape[1])

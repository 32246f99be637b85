"""Rows to review: label issues, conflicting duplicates and outliers."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from vicinal.base import progress
from vicinal.base.arrays import Array, Floats, Integers, Mask
from vicinal.data.dataset import Features, Label
from vicinal.findings.context import ReportContext, first_reason
from vicinal.findings.label_issues.labels import (
    LabelIssue,
    LabelIssues,
    find_far_targets,
    find_label_issues,
)
from vicinal.findings.label_issues.neighborhoods import (
    NeighborTable,
    RowReference,
    neighborhoods_of,
)
from vicinal.findings.label_issues.outliers import Outlier, find_outliers

METHOD = """
For classification, each label is compared with up to 100 nearest training rows, outside its own
group and duplicates. It is modeled as following their votes, or as an error that ignores them, and
both parts are fitted by maximum likelihood. The list of probably wrong labels ends where about 90%
of it is expected to be wrong, though on a few hundred rows far fewer may be. A label is ambiguous
if another is at least twice as likely. Where classes overlap, most wrong labels count as ambiguous,
and a mistake that the neighbors share is not seen.

For regression, each target is compared with the median of its 10 nearest training rows, outside its
own group and duplicates. It is listed if it misses by at least 8 times the usual amount there, lies
beyond an exponential tail fitted to all misses, and fewer than 3 of 30 neighbors have a similar
target. Heavy-tailed noise gives such targets too.

All rows are searched for conflicting duplicates. Equal rows are put down to chance if the columns
allow few different rows, if there are 15 or more, or if their values are common and another row
nearly equals them. An outlier lies well beyond the fitted tail of a column, of the distance to the
second neighbor, or of the PCA reconstruction error of pictures and embeddings.
"""

NoLabelCheck = Literal["too_few_rows", "groups_unknown"]

_FEWEST_NEIGHBORS = 20
# An export may change a number's last digits.
_ROUNDING = 1e-6
_NEAR_MISS_SHARE = 0.2
_LARGE_SET, _ROWS_SEARCHED = 15, 30
_FEWEST_STEPS = 10
_MOST_SEARCHES = 2000


@dataclass(frozen=True)
class Conflict:
    """Equal `rows`, or versions of one picture, with different targets: the rarest come first.

    `suggestion` is the target that more than half of them have, if any.
    """

    rows: tuple[RowReference, ...]
    suggestion: Label | None


@dataclass(frozen=True)
class Review:
    """Rows of `source` and `test_source` that deserve a second look, the most suspect first.

    All `rows` are searched for `conflicts` and extreme cells, and `natural_conflicts` counts
    further sets that chance explains. The `examined` rows were compared with their neighbors,
    though the labels of the `unjudged` ones are too rare to judge, and `withheld` says why no
    target was judged. With `test_differs`, later or separate test rows contradict their neighbors
    far more often than training rows. The pattern may have changed, so their labels count as
    `ambiguous`.
    """

    source: str
    test_source: str
    rows: int
    examined: int
    unjudged: int
    probably_wrong: tuple[LabelIssue, ...]
    ambiguous: tuple[LabelIssue, ...]
    far_targets: tuple[LabelIssue, ...]
    conflicts: tuple[Conflict, ...]
    natural_conflicts: int
    outliers: tuple[Outlier, ...]
    test_differs: bool
    withheld: NoLabelCheck | None


def rows_to_review(context: ReportContext) -> Review:
    """Search the training and test rows alike. Neighbors are always training rows."""
    fitted, classes = context.fitted, context.fitted.schema.target.classes
    with progress.task("Looking for rows to review"):
        data = neighborhoods_of(context)
        obstacles: dict[NoLabelCheck, bool] = {
            "groups_unknown": fitted.provenance.group is not None and fitted.groups_unknown,
            "too_few_rows": min(data.indices.shape) < _FEWEST_NEIGHBORS,
        }
        withheld, issues = first_reason(obstacles), LabelIssues()
        if classes and not withheld:
            issues = find_label_issues(data, context.rng())
        conflicts, natural_conflicts = _find_conflicts(data)
        return Review(
            source=fitted.provenance.source,
            test_source=fitted.provenance.test_source,
            rows=len(data.rows),
            examined=len(data.examined),
            far_targets=() if classes or withheld else find_far_targets(data),
            conflicts=conflicts,
            natural_conflicts=natural_conflicts,
            outliers=find_outliers(data),
            withheld=withheld,
            **issues._asdict(),
        )


def _find_conflicts(data: NeighborTable) -> tuple[tuple[Conflict, ...], int]:
    """Give the conflicts among duplicated rows, and count those among rows equal by chance."""
    sets, targets = data.duplicate_sets, data.rows.targets
    order = np.lexsort((targets, sets))
    sizes = np.bincount(sets)
    ends = sizes.cumsum()
    least, most = targets[order[ends - sizes]], targets[order[ends - 1]]
    rounding = 0 if data.fitted.schema.target.classes else _ROUNDING
    mixed = np.flatnonzero(most / 2 - least / 2 > rounding * np.abs(most / 2))
    natural = _repeat_by_chance(data, order[ends[mixed] - 1], sizes[mixed])
    copied = mixed[~natural][np.argsort(-sizes[mixed[~natural]], kind="stable")]
    found = (_conflict(data, order[ends[each] - sizes[each] : ends[each]]) for each in copied)
    return tuple(found), int(natural.sum())


def _conflict(data: NeighborTable, rows: Integers) -> Conflict:
    _, which, counts = np.unique(data.rows.targets[rows], return_inverse=True, return_counts=True)
    members = tuple(map(data.row, rows[np.argsort(counts[which], kind="stable")].tolist()))
    return Conflict(members, members[-1].target if 2 * counts.max() > len(rows) else None)


def _repeat_by_chance(data: NeighborTable, rows: Integers, sizes: Integers) -> Mask:
    """Chance repeats only common values, and it makes near misses as well as duplicates."""
    fitted, features = data.fitted, data.rows.features
    if fitted.provenance.coarse:
        return np.ones(len(rows), bool)
    if fitted.schema.is_multidimensional:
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


def _are_common(column: Array, rows: Integers, sizes: Integers) -> Mask:
    """Whether each set's value occurs outside it or, on a grid such as cents, the next one does."""
    values, which, counts = np.unique(column, return_inverse=True, return_counts=True)
    common = counts[which[rows]] > sizes
    if column.dtype.kind == "f" and len(values) > 1:
        gaps = np.nan_to_num(np.diff(values / 2), nan=np.inf)
        steps = np.r_[False, gaps / 1.5 < gaps.min(), False]
        # The closest two values alone make no grid.
        common |= (steps[:-1] | steps[1:])[which[rows]] & (steps.sum() >= _FEWEST_STEPS)
    return common


def _differing_share(ours: Features, theirs: Features) -> Floats:
    """The cells in which each pair of rows differs, as a share of those that a near miss may."""
    blank = np.isnan(ours.numbers) & np.isnan(theirs.numbers)
    numbers = (ours.numbers != theirs.numbers) & ~blank
    cells = np.hstack([numbers, ours.categories != theirs.categories, ours.texts != theirs.texts])
    return cells.sum(axis=1) / max(1, _NEAR_MISS_SHARE * cells.shape[1])

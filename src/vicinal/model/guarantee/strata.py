"""Which classes are calibrated alone, and which together (Mondrian conformal prediction)."""

import math
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from vicinal.base.arrays import Floats, Integers
from vicinal.model.fitted import Fitted
from vicinal.model.guarantee.conformal import threshold
from vicinal.model.guarantee.uncertainty import fold_splits

_MOST_TRAINING_ROWS = 200


class Stratum(NamedTuple):
    """Classes that share a threshold, and the positions of their test rows in one sample."""

    classes: tuple[int, ...]
    rows: Integers


def fewest_rows(coverage: float) -> int:
    """How many test rows it takes to promise this coverage."""
    share = Fraction(str(coverage))
    return max(1, math.ceil(share / (1 - share)))


def fewest_rows_for_unknown(fitted: Fitted, coverage: float) -> int:
    """A stranger passes if any class accepts it, so many classes need steadier thresholds."""
    return max(fewest_rows(coverage), 2 * len(fitted.schema.target.classes))


def strata(fitted: Fitted, enough: int) -> Iterator[Stratum]:
    """For each sample: each trained class that has `enough` test rows, and then the rest."""
    if not fitted.predictor.by_class:
        return
    trained = np.unique(fitted.training.targets)
    for sample in fitted.calibration:
        labels = fitted.test.targets[sample]
        counts = np.bincount(labels[labels >= 0], minlength=trained[-1] + 1)[trained]
        order = np.argsort(labels, kind="stable")
        starts, alone = np.searchsorted(labels[order], trained), counts >= enough
        for each, start, count in zip(trained[alone], starts[alone], counts[alone], strict=True):
            yield Stratum((int(each),), sample[order[start : start + count]])
        if (counts < enough).any():
            # Classes with just enough rows join too. Counting the new row, they are no larger than
            # its class may be, and exchangeability needs a rule that treats all rows alike.
            pooled = trained[counts <= enough]
            yield Stratum(tuple(pooled.tolist()), sample[np.isin(labels, pooled)])


def stratum_threshold(
    fitted: Fitted,
    stratum: Stratum,
    scores: Floats,
    coverage: float,
    held_out_scores: Callable[[Integers, Integers], Floats],
) -> float:
    """The threshold that the `scores` of a stratum's test rows set.

    Too few rows promise less than was asked, by their largest score. Training rows then help to
    estimate the rest: `held_out_scores` scores some of them, given the others that may vote.
    """
    if len(scores) >= fewest_rows(coverage):
        return threshold(scores, [np.arange(len(scores))], coverage)
    turns = _turns(fitted, stratum.classes)
    more = np.concatenate([scores, *(held_out_scores(*each) for each in turns)])
    estimate = min(threshold(more, [np.arange(len(more))], coverage), more.max(initial=-np.inf))
    return float(scores.max(initial=estimate))


def _turns(fitted: Fitted, classes: Sequence[int]) -> Iterator[tuple[Integers, Integers]]:
    labels, separation = fitted.training.targets, fitted.separation
    rows = np.flatnonzero(np.isin(labels, classes))
    for _, queries in fold_splits(separation, rows, _MOST_TRAINING_ROWS):
        voters = np.flatnonzero(~np.isin(separation.groups, separation.groups[queries]))
        # A class's only row would look as strange as a row can.
        queries = queries[np.isin(labels[queries], labels[voters])]
        if len(queries):
            yield voters, queries

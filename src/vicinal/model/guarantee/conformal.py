"""Split conformal prediction. The test rows calibrate it, since the model never saw them.

Classes with enough test rows are also calibrated alone, and the rest together, as in Mondrian
conformal prediction. Each such set of classes is a stratum.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vicinal.base.arrays import Floats, Integers
from vicinal.data.dataset import Examples, Features
from vicinal.learning.predictor import Answers, Predictor
from vicinal.learning.votes import class_shares, class_slots
from vicinal.model.fitted import Fitted
from vicinal.model.guarantee.uncertainty import fold_splits

_RANKED_NEIGHBORS = 100
_ROWS_PER_BLOCK = 4000
_MOST_TRAINING_ROWS = 200


def calibration_scores(predictor: Predictor, test: Examples) -> Floats:
    """How badly the model fits each test row's true target."""
    if predictor.target.task == "regression":
        answers = predictor.answer(test.features)
        return np.abs(answers.values - test.targets) / predictor.spreads(answers)
    scores = np.empty(len(test))
    for block, _, classes, by_class in _class_scores(predictor, test.features):
        is_true = classes == test.targets[block, None]
        scores[block] = by_class.min(axis=1, where=is_true, initial=_farthest_score(predictor))
    # No set can hold a label that the model does not know.
    return np.where(test.targets < 0, np.inf, scores)


def threshold(scores: Floats, samples: Sequence[NDArray[np.intp]], coverage: float) -> float:
    """The score that a new row stays within with this probability, or inf if rows are too few.

    It holds if any one of the `samples` of test rows is exchangeable with the new row.
    """
    thresholds = []
    for sample in samples:
        rank = math.ceil(Fraction(str(coverage)) * (len(sample) + 1))
        thresholds.append(np.sort(scores[sample])[rank - 1] if rank <= len(sample) else np.inf)
    return float(max(thresholds))


def intervals(predictor: Predictor, answers: Answers, most: float) -> Floats:
    """For each row, the lowest and highest value that scores at most `most`."""
    # Outward, so that rounding cannot exclude a value whose score equals the threshold.
    with np.errstate(over="ignore"):
        widths = np.nextafter(most, np.inf) * predictor.spreads(answers)
        ends = answers.values[:, None] + widths[:, None] * [-1, 1]
    return np.nextafter(ends, [-np.inf, np.inf])


def within_limits(fitted: Fitted, scores: Floats) -> tuple[Floats, tuple[float, float]]:
    """The test rows' scores, and the range to which intervals may then be cut at no loss.

    A limit holds until a test row crosses it. A new row that is the first to cross is missed, so
    by symmetry a test row that crosses alone counts as missed too.
    """
    spread, truth = fitted.predictor.spread, fitted.test.targets
    if spread is None:
        return scores, (-np.inf, np.inf)
    scores = scores.copy()
    for sample in fitted.calibration:
        values = truth[sample]
        for crossed in (*(values < spread.floors[:, None]), *(values > spread.ceilings[:, None])):
            if np.count_nonzero(crossed) == 1:
                scores[sample[crossed]] = np.inf
    seen = np.concatenate([truth, fitted.saved.training.targets])
    floor = spread.floors[spread.floors <= seen.min()].max(initial=-np.inf)
    return scores, (floor, spread.ceilings[spread.ceilings >= seen.max()].min(initial=np.inf))


@dataclass(frozen=True)
class ClassSets:
    """Each row's classes from among its neighbors, and those that every set holds."""

    near: list[NDArray[np.intp]]
    everywhere: NDArray[np.intp]

    def of(self, row: int) -> NDArray[np.intp]:
        near, rest = self.near[row], self.everywhere
        return np.concatenate([near, rest[~np.isin(rest, near)]]) if len(rest) else near


def class_sets(predictor: Predictor, rows: Features, most: Floats) -> ClassSets:
    """For each row, its predicted class and then the others that score at most their `most`."""
    near: list[NDArray[np.intp]] = []
    for _, predicted, classes, scores in _class_scores(predictor, rows, most.max()):
        scores[(classes == predicted[:, None]) & np.isfinite(scores)] = -1
        owners, places = np.nonzero(np.isfinite(scores) & (scores <= most[classes]))
        found = classes[owners, places]
        order = np.lexsort((found, scores[owners, places], owners))
        near += np.split(found[order], np.cumsum(np.bincount(owners))[:-1])
    return ClassSets(near, np.flatnonzero(most >= _farthest_score(predictor)))


def _farthest_score(predictor: Predictor) -> int:
    """The score of a class that has no row among the ranked neighbors."""
    return 1 + min(_RANKED_NEIGHBORS, len(predictor.training))


def _class_scores(
    predictor: Predictor, rows: Features, most: float = np.inf
) -> Iterator[tuple[slice, NDArray[np.intp], NDArray[np.intp], Floats]]:
    """Blocks of rows, with their predictions, their neighbors' classes and a score for each.

    The score is 1 less the class's share of the vote. Classes with no share would all tie, and so
    enter a set together; they follow in the order of their nearest training rows. A class's
    repeats score inf, and classes that score above `most` may be missing.
    """
    farthest = _farthest_score(predictor)
    # An approximate search for fewer neighbors might find others.
    depth = farthest - 1 if predictor.search else int(np.clip(most, 0, farthest - 1))
    for start in range(0, len(rows), _ROWS_PER_BLOCK):
        block = slice(start, start + _ROWS_PER_BLOCK)
        part = rows.take(block)
        answers = predictor.answer(part)
        ranked = answers.indices[:, :depth]
        if ranked.shape[1] < depth or predictor.search:
            ranked = predictor.neighbors(part, depth)[1]
        classes = predictor.training.targets[np.hstack([ranked, answers.indices])]
        slots, places = class_slots(classes), np.arange(classes.shape[1])
        shares = class_shares(slots[:, depth:], answers.weights, len(places))
        scores = np.where(shares > 0, 1 - shares, np.where(places < depth, 1 + places, farthest))
        yield block, answers.values, classes, np.where(slots == places, scores, np.inf)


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
    folds = _stratum_folds(fitted, stratum.classes)
    more = np.concatenate([scores, *(held_out_scores(*each) for each in folds)])
    estimate = min(threshold(more, [np.arange(len(more))], coverage), more.max(initial=-np.inf))
    return float(scores.max(initial=estimate))


def _stratum_folds(fitted: Fitted, classes: Sequence[int]) -> Iterator[tuple[Integers, Integers]]:
    labels, separation = fitted.training.targets, fitted.separation
    rows = np.flatnonzero(np.isin(labels, classes))
    for _, queries in fold_splits(separation, rows, _MOST_TRAINING_ROWS):
        voters = np.flatnonzero(~np.isin(separation.groups, separation.groups[queries]))
        # A class's only row would look as strange as a row can.
        queries = queries[np.isin(labels[queries], labels[voters])]
        if len(queries):
            yield voters, queries

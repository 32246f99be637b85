"""Split conformal prediction: nonconformity scores, and the sets and intervals below a threshold.

If a new row is exchangeable with the n test rows, its score is at most their
ceil(coverage * (n + 1))-th smallest with a probability of at least `coverage`. That is an average
over new rows and over test samples, and does not hold for each row. A value scores its absolute
error over its local spread, and for "unknown" a row scores its distance from the training rows.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from vicinal.base.arrays import Floats, Integers, Mask
from vicinal.base.threads import spans
from vicinal.data.dataset import Examples, Features
from vicinal.learning.predictor import Answers, Predictor
from vicinal.learning.votes import class_shares, class_slots
from vicinal.model.fitted import Fitted
from vicinal.search.index import Index

Classes = tuple[int, ...]

_RANKED_NEIGHBORS = 100
_ROWS_PER_BLOCK = 4000
# A stranger shows mostly in the nearest distance, so the residual has to stand out more.
_RESIDUAL_HANDICAP = 0.5


def calibration_scores(predictor: Predictor, test: Examples) -> Floats:
    """The nonconformity of each test row's true target."""
    if predictor.target.task == "regression":
        answers = predictor.answer(test.features)
        return np.abs(answers.values - test.targets) / predictor.spreads(answers)
    scores = np.empty(len(test))
    for block, _, classes, by_class in _class_scores(predictor, test.features):
        is_true = classes == test.targets[block, None]
        scores[block] = by_class.min(axis=1, where=is_true, initial=_farthest_score(predictor))
    # No set can hold a label that the model does not know.
    return np.where(test.targets < 0, np.inf, scores)


def threshold(scores: Floats, samples: Sequence[Integers], coverage: float) -> float:
    """The score that a new row stays within with this probability, or inf if rows are too few.

    It holds if any one of the `samples` of test rows is exchangeable with the new row.
    """
    thresholds = []
    for sample in samples:
        rank = math.ceil(Fraction(str(coverage)) * (len(sample) + 1))
        thresholds.append(np.sort(scores[sample])[rank - 1] if rank <= len(sample) else np.inf)
    return float(max(thresholds))


def fewest_rows(coverage: float) -> int:
    """How many test rows it takes to guarantee this coverage."""
    share = Fraction(str(coverage))
    return max(1, math.ceil(share / (1 - share)))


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

    near: list[Integers]
    everywhere: Integers

    def of(self, row: int) -> Integers:
        near, rest = self.near[row], self.everywhere
        return np.concatenate([near, rest[~np.isin(rest, near)]]) if len(rest) else near


def class_sets(predictor: Predictor, rows: Features, most: Floats) -> ClassSets:
    """For each row, its predicted class and then the others that score at most their `most`."""
    near: list[Integers] = []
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
) -> Iterator[tuple[slice, Integers, Integers, Floats]]:
    """Blocks of rows, with their predictions, their neighbors' classes and a score for each.

    The score is 1 less the class's share of the vote. Classes with no share would all tie, and so
    enter a set together; they follow in the order of their nearest training rows. A class's
    repeats score inf, and classes that score above `most` may be missing.
    """
    farthest, has_trend = _farthest_score(predictor), bool(predictor.trend_share)
    labels = predictor.training.targets
    # An approximate search for fewer neighbors might find others.
    depth = farthest - 1 if predictor.search else int(np.clip(most, 0, farthest - 1))
    for block in spans(len(rows), _ROWS_PER_BLOCK):
        part = rows.take(block)
        answers = predictor.answer(part, with_shares=has_trend)
        ranked = answers.indices[:, :depth]
        if ranked.shape[1] < depth or predictor.search:
            ranked = predictor.neighbors(part, depth)[1]
        voters, weights = labels[answers.indices], answers.weights
        if has_trend:  # It may give a share to a class that has no neighbor, so each class votes.
            voters, weights = np.indices(answers.shares.shape)[1], answers.shares
        classes = np.hstack([labels[ranked], voters])
        slots, places = class_slots(classes), np.arange(classes.shape[1])
        shares = class_shares(slots[:, depth:], weights, len(places))
        scores = np.where(shares > 0, 1 - shares, np.where(places < depth, 1 + places, farthest))
        yield block, answers.values, classes, np.where(slots == places, scores, np.inf)


class Novelty:
    """How far rows lie from a predictor's rows, or from some classes. See `Tuning.usual`."""

    def __init__(self, predictor: Predictor, usual: Floats) -> None:
        self._predictor, self._distance, self._usual = predictor, predictor.distance, usual
        self._indexes: dict[Classes, Index] = {}

    def strangeness(self, rows: Features, nearest: Floats) -> Floats:
        """The `nearest` distance or, with a subspace, the more unusual of that and the residual.

        The residual sees what the components are blind to, such as a face behind a pattern.
        """
        residuals = self._distance.residuals(rows)
        if residuals is None:
            return nearest
        middle, high = self._usual.T
        # Where the axes span all rows, a residual is only rounding.
        spread = np.maximum(high - middle, 0.05 * high + [1e-300, 0.01])
        with np.errstate(over="ignore"):
            sizes = np.column_stack([nearest, residuals])
            return np.max((sizes - middle) / spread - [0, _RESIDUAL_HANDICAP], axis=1)

    def from_classes(self, rows: Features, classes: Classes) -> Floats:
        if not len(rows):
            return np.empty(0)
        if classes not in self._indexes:
            voters = np.flatnonzero(np.isin(self._predictor.training.targets, classes))
            self._indexes[classes] = self._predictor.among(voters).index
        distances, _ = self._indexes[classes].query(self._distance.transform(rows), 1)
        return self.strangeness(rows, distances[:, 0])

    def beyond(self, rows: Features, thresholds: Mapping[Classes, float]) -> Mask:
        """Mark the rows that are stranger to each set of classes than its threshold allows."""
        strange = np.ones(len(rows), bool)
        for classes, most in thresholds.items():
            left = np.flatnonzero(strange)
            strange[left] = self.from_classes(rows.take(left), classes) > most
        return strange

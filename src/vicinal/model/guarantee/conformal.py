"""Split conformal prediction. The test rows calibrate it, since the model never saw them."""

import math
from collections.abc import Iterator, Sequence
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from vicinal.data.dataset import Examples, Features
from vicinal.model.fitted import Fitted
from vicinal.model.predictor import Answers, Predictor

Floats = NDArray[np.float64]

_RANKED_NEIGHBORS = 100
_SCORES_PER_BLOCK = 1 << 22


def calibration_scores(predictor: Predictor, test: Examples) -> Floats:
    """How badly the model fits each test row's true target."""
    if predictor.target.task == "regression":
        answers = predictor.answer(test.features)
        return np.abs(answers.values - test.targets) / predictor.spreads(answers)
    scores = np.empty(len(test))
    for block, _, by_class in _class_scores(predictor, test.features):
        scores[block] = by_class[np.arange(len(by_class)), test.targets[block]]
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


def class_sets(predictor: Predictor, rows: Features, most: Floats) -> list[NDArray[np.intp]]:
    """For each row, its predicted class and then the others that score at most their `most`."""
    sets: list[NDArray[np.intp]] = []
    for _, predicted, scores in _class_scores(predictor, rows):
        scores[np.arange(len(scores)), predicted] = -1
        owners, classes = np.nonzero(scores <= most)
        order = np.lexsort((scores[owners, classes], owners))
        sets += np.split(classes[order], np.cumsum(np.bincount(owners))[:-1])
    return sets


def _class_scores(
    predictor: Predictor, rows: Features
) -> Iterator[tuple[slice, NDArray[np.intp], Floats]]:
    """Blocks of rows, with their predictions and a score for every class.

    The score is 1 less the class's share of the vote. Classes with no share would all tie, and so
    enter a set together; they follow in the order of their nearest training rows.
    """
    depth = min(_RANKED_NEIGHBORS, len(predictor.training))
    step = max(1, _SCORES_PER_BLOCK // max(depth, len(predictor.target.classes)))
    for start in range(0, len(rows), step):
        block = slice(start, start + step)
        part = rows.take(block)
        answers = predictor.answer(part, with_shares=True)
        labels = predictor.training.targets[predictor.space.neighbors(part, depth)[1]]
        ranks = np.full(answers.shares.shape, float(depth))
        for rank in reversed(range(depth)):
            ranks[np.arange(len(part)), labels[:, rank]] = rank
        yield block, answers.values, np.where(answers.shares > 0, 1 - answers.shares, 1 + ranks)

"""Split conformal prediction. The test rows calibrate it, since the model never saw them."""

import math
from collections.abc import Iterator, Sequence
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from vicinal.data.dataset import Examples, Features
from vicinal.model.predictor import Predictor

Floats = NDArray[np.float64]

_RANKED_NEIGHBORS = 100
_SCORES_PER_BLOCK = 1 << 22


def calibration_scores(predictor: Predictor, test: Examples) -> Floats:
    """How badly the model fits each test row's true target."""
    if predictor.target.task == "regression":
        return np.abs(predictor.answer(test.features).values - test.targets)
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


def class_sets(predictor: Predictor, rows: Features, most: float) -> list[NDArray[np.intp]]:
    """For each row, its predicted class and then the others that score at most `most`."""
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

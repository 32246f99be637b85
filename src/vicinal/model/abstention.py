"""Answering only where an error rate is guaranteed, by Learn then Test.

An answer's confidence is its share of the vote. Held-out training rows fix thresholds from strict
to loose, and the test rows test each in turn by the binomial tail. The loosest that passes is used.
The guarantee is on all answered rows of the source, and not on each class or batch. At 95%
confidence, an error of 5% needs 59 independent test rows, and one of 2% needs 149.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from vicinal.base.arrays import Floats, Integers, Mask
from vicinal.data.dataset import Features
from vicinal.learning.decision import NEVER, reaches, scores
from vicinal.learning.predictor import Answers, Predictor
from vicinal.model.fitted import Fitted
from vicinal.model.guarantee.uncertainty import held_out_answers

_HELD_OUT_ROWS = 3000
_SHARES = np.r_[np.geomspace(0.001, 0.25, 120), np.linspace(0.26, 1, 75)]
_STRICTER, _ROOM = np.array([0.1, 0.35, 0.7]), 1.25


def fewest_rows(max_error: float, delta: float) -> int:
    """How many answers, all of them right, it takes to bound their error."""
    return math.ceil(math.log(delta) / math.log1p(-max_error))


def is_sure(predictor: Predictor, rows: Features, answers: Answers, threshold: float) -> Mask:
    def margins(tied: Integers) -> Floats:
        return predictor.answer_margins(rows.take(tied), answers.take(tied))

    return reaches(threshold, answers.confidences[:, 0], margins)


def _scores(predictor: Predictor, rows: Features, answers: Answers) -> Floats:
    return scores(answers.confidences[:, 0], predictor.answer_margins(rows, answers))


def confidence_threshold(
    fitted: Fitted, samples: Sequence[Integers], max_error: float, delta: float
) -> float:
    """The least confidence from which the error is bounded, on each of the samples of test rows."""
    predictor, test = fitted.predictor, fitted.test
    seed = fitted.provenance.seed
    held_out = held_out_answers(predictor, fitted.separation, _HELD_OUT_ROWS, seed, by_group=True)
    parts = [
        (_scores(voting, asked.features, answers), answers.values != asked.targets)
        for voting, asked, answers in held_out
    ]
    usual, was_wrong = map(np.concatenate, zip(*parts, ([0.0], [True]), strict=True))
    fewest = _ROOM * fewest_rows(max_error, delta) / min(map(len, samples))
    thresholds, weights = _sequence(usual, was_wrong, max_error, fewest)
    answers = predictor.answer(test.features, nearest_only=True, with_confidence=True)
    own, wrong = _scores(predictor, test.features, answers), answers.values != test.targets
    tested = [(own[rows], wrong[rows]) for rows in samples]
    return min(_passed(thresholds, delta * weights, tested, max_error), default=NEVER)


def _sequence(
    confidences: Floats, wrong: Mask, max_error: float, least_share: float
) -> tuple[Floats, Floats]:
    """From training rows: falling thresholds, and the share of the risk that each test adds.

    The tests start where they are most likely to pass, which takes at least `least_share` of the
    rows. Training rows flatter the model, so there are stricter starts too if rows are plenty.
    """
    order = np.argsort(-confidences, kind="stable")
    counts = np.arange(1, len(order) + 1)
    evidence = (max_error * counts - wrong[order].cumsum()) / np.sqrt(counts)
    best = counts[evidence.argmax()] / len(order)
    stricter = best * _STRICTER
    starts = np.r_[stricter[stricter >= 2 * least_share], min(max(best, least_share), 1)]
    if evidence[-1] > 0:  # It may be safe to answer all.
        starts = np.unique(np.r_[starts, 1])
    shares = np.unique(np.r_[starts, _SHARES[starts.min() < _SHARES]])
    weights = np.bincount(np.searchsorted(shares, starts), minlength=len(shares)) / len(starts)
    return np.quantile(confidences, 1 - shares, method="lower"), weights


def _passed(
    thresholds: Floats, risks: Floats, tested: list[tuple[Floats, Mask]], max_error: float
) -> Iterator[float]:
    """Wiens's fallback procedure: a test that passes hands its risk on to the next."""
    from scipy.special import bdtr  # other predictions do without SciPy

    risk = 0.0
    for threshold, more in zip(thresholds, risks, strict=True):
        risk += more
        errors = (wrong[confidences >= threshold] for confidences, wrong in tested)
        if risk and all(bdtr(each.sum(), len(each), max_error) <= risk for each in errors):
            yield float(threshold)
        else:
            risk = 0.0

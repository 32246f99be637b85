"""Answering only where an error rate is guaranteed, by Learn then Test. See docs/decisions.md."""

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
_STEP, _SHARES = 1.04, np.linspace(0.02, 1, 50)
_ROOM, _BETWEEN_STARTS = 1.25, 4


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
    held_out = held_out_answers(
        predictor, fitted.separation, _HELD_OUT_ROWS, fitted.provenance.seed
    )
    usual = [_scores(voting, asked.features, answers) for voting, asked, answers in held_out]
    shares, risks = _schedule(min(map(len, samples)), max_error, delta)
    thresholds = np.quantile(np.concatenate([[0], *usual]), 1 - shares, method="lower")
    answers = predictor.answer(test.features, nearest_only=True, with_confidence=True)
    own, wrong = _scores(predictor, test.features, answers), answers.values != test.targets
    tested = [(own[rows], wrong[rows]) for rows in samples]
    return min(_passed(thresholds, risks, tested, max_error), default=NEVER)


def _schedule(n_rows: int, max_error: float, delta: float) -> tuple[Floats, Floats]:
    """The rising shares of rows that the thresholds are to accept, and the risk that each adds.

    One early mistake would end a single sequence of tests, so there are a few starts.
    """
    for count in range(1, 10):
        first = _ROOM * fewest_rows(max_error, delta / count) / n_rows
        if first * _BETWEEN_STARTS**count > 1:
            break
    starts = np.minimum(first * float(_BETWEEN_STARTS) ** np.arange(count), 1)
    steps = starts[0] * _STEP ** np.arange(math.log(1 / starts[0], _STEP))
    shares = np.unique(np.r_[starts, steps[steps < 0.5], _SHARES[starts[0] < _SHARES]])
    return shares, np.bincount(
        np.searchsorted(shares, starts), minlength=len(shares)
    ) * delta / count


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

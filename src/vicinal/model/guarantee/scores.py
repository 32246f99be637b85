"""Estimates of a model's quality besides its error: of its ranking, probabilities and residuals."""

import numpy as np

from vicinal.base.arrays import Floats, Integers, Mask, error_unit, midranks
from vicinal.learning.decision import Decision

_RARE = 0.4
_LEAST_PROBABILITY = 1e-15


def positive_class(trained: Integers, n_classes: int, decision: Decision | None) -> int | None:
    """The one of two classes that is to be found. By default, a rare one or the second."""
    if n_classes != 2:
        return None
    if decision and decision.sought is not None:
        return decision.sought
    if decision and np.ptp(decision.costs):
        return int(np.argmax(decision.costs))
    return int(np.mean(trained == 0) >= _RARE)


def value_scores(answers: Floats, truth: Floats) -> dict[str, float]:
    unit = max(error_unit(answers), error_unit(truth))
    errors, variance = np.sort(np.abs(answers / unit - truth / unit)), np.var(np.sort(truth) / unit)
    scores = {"mae": float(errors.mean() * unit)}
    if variance > 0 and np.isfinite(share := float(np.mean(errors**2)) / float(variance)):
        scores["r2"] = 1 - share
    return scores


def class_scores(
    answers: Integers, truth: Integers, probabilities: Floats | None, positive: int | None
) -> dict[str, float]:
    """Score the `positive` class, or average the tested ones. Undefined scores are absent."""
    known, scores = truth >= 0, {}
    size = max(answers.max(), truth.max(), positive or 0) + 1
    rows, given, hits = (
        np.bincount(each[each >= 0], minlength=size)
        for each in (truth, answers, truth[answers == truth])
    )
    classes = np.flatnonzero(rows) if positive is None else np.array([positive])
    if not rows[classes].any():
        classes = classes[:0]
    if probabilities is not None and known.any():
        if len(classes) > 0 and rows.max() < len(truth):
            rankings = [_ranking_scores(probabilities[:, each], truth == each) for each in classes]
            scores["auc"], scores["average_precision"] = np.mean(rankings, axis=0)
        own = np.sort(probabilities[known, truth[known]]).clip(_LEAST_PROBABILITY)
        scores["log_loss"] = np.log(1 / own).mean()
    if given[classes].any():
        scores["precision"] = np.mean(hits[classes] / given[classes].clip(1))
    if len(classes):
        scores["recall"] = np.mean(hits[classes] / rows[classes])
    return {name: float(value) for name, value in scores.items()}


def _ranking_scores(probabilities: Floats, is_positive: Mask) -> tuple[float, float]:
    """The area under the ROC curve, and the average precision."""
    count = np.count_nonzero(is_positive)
    wins = midranks(probabilities)[is_positive].sum() - count * (count + 1) / 2
    own = np.sort(probabilities[is_positive])
    flagged = len(probabilities) - np.searchsorted(np.sort(probabilities), own)
    precisions = (count - np.searchsorted(own, own)) / flagged
    return wins / count / (len(probabilities) - count), precisions.mean()

"""Whether two models differ by more than chance on the same independent rows."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal.base.arrays import Floats, error_unit
from vicinal.model.guarantee.records import Metric


def row_losses(answers: NDArray[Any], truth: NDArray[Any], metric: Metric) -> Floats:
    """Mistakes as ones or, for values, the size of each error."""
    if metric != "rmse":
        return (answers != truth).astype(np.float64)
    with np.errstate(over="ignore"):
        return np.nan_to_num(np.abs(answers - truth))


def row_weights(truth: NDArray[Any], metric: Metric) -> Floats:
    """How much each row counts in the metric. The balanced error ignores unknown classes."""
    if metric != "balanced_error_rate":
        return np.full(len(truth), 1 / len(truth))
    _, which, counts = np.unique(truth, return_inverse=True, return_counts=True)
    weights = (truth >= 0) / counts[which]
    return weights / (weights.sum() or 1.0)


def paired_test(
    first: Floats, second: Floats, truth: NDArray[Any], metric: Metric
) -> tuple[float, float]:
    """Give the sign of the first model's excess loss, and its two-sided p-value.

    For the error rate this is McNemar's exact test. Otherwise it is a normal approximation, whose
    variance is taken about 0, so that a few large differences cannot decide it.
    """
    from scipy.special import bdtr, ndtr

    if metric == "error_rate":
        worse, better = np.count_nonzero(first > second), np.count_nonzero(first < second)
        chance = 2 * bdtr(min(worse, better), worse + better, 0.5) if worse != better else 1.0
        return float(np.sign(worse - better)), min(1.0, float(chance))
    weights, unseen = row_weights(truth, metric), 0.0
    if metric == "rmse":
        unit = error_unit(np.maximum(first, second))
        first, second = np.square(first / unit), np.square(second / unit)
    else:
        # A small class can hide a difference, so each is given one more row that shows one.
        unseen = np.square(weights[np.unique(truth, return_index=True)[1]]).sum()
    gaps = weights * (first - second)
    spread = np.sqrt(np.square(gaps).sum() + unseen)
    return float(np.sign(gaps.sum())), float(2 * ndtr(-abs(gaps.sum()) / spread)) if spread else 1.0

"""The loss of each answer, the mean loss with its noise, and a test between two models."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import bdtr, ndtr

from vicinal.base.arrays import Array, Floats, Integers, Mask, error_unit
from vicinal.model.guarantee.records import ErrorMetric

FEWEST_SCORED_ROWS = 10


@dataclass(frozen=True)
class Scorer:
    """Scores answers to some rows, whose class numbers or values are the `truth`.

    A loss is 1 for a wrong class, or the squared error in a `unit` that keeps it in range. Rows of
    one cluster err together. `inflation` multiplies a row's share of the noise, for rows whose
    clusters are not known.
    """

    metric: ErrorMetric
    truth: Array
    unit: float
    clusters: Integers
    inflation: Floats | float = 1.0

    def losses(self, answers: Array, rows: Mask | slice = slice(None)) -> Floats:
        """The loss of each row, or NaN if it is not among the `rows` that were answered."""
        losses, truth = np.full(len(self.truth), np.nan), self.truth[rows]
        if self.metric == "rmse":
            losses[rows] = np.square(answers / self.unit - truth / self.unit)
        else:
            losses[rows] = answers != truth
        return losses

    def as_error(self, losses: Any) -> Any:
        """Turn mean losses into errors by the metric."""
        if self.metric == "rmse":
            return np.sqrt(np.maximum(losses, 0)) * self.unit
        return np.clip(losses, 0, 1)

    def as_loss(self, error: float) -> float:
        return float(np.square(error / self.unit)) if self.metric == "rmse" else error

    def weights(self, answered: Mask | bool = True) -> Floats:
        """How much each row counts in the mean. In the balanced error, each class counts alike."""
        weights = (counts_in_error(self.metric, self.truth) & answered).astype(np.float64)
        if self.metric == "balanced_error_rate":
            classes = self.truth.clip(0)
            weights /= np.maximum(np.bincount(classes, weights), 1)[classes]
        return weights / (weights.sum() or 1.0)

    @property
    def effective_rows(self) -> int:
        """How many independent rows of equal weight would give as steady a mean."""
        return max(1, round(1 / (np.square(np.bincount(self.clusters, self.weights())).sum() or 1)))

    def mean(self, losses: Floats) -> float:
        return float(self.weights() @ losses)

    def means(self, series: Floats) -> tuple[Floats, Floats]:
        """The mean of each series of losses, and the covariance of those means."""
        weights = np.array([self.weights(~np.isnan(each)) for each in series])
        series = np.nan_to_num(series)
        means = (weights * series).sum(axis=1)
        influences = weights * (series - means[:, None]) * self.inflation
        sums = np.array([np.bincount(self.clusters, each) for each in influences])
        return means, np.einsum("ic,jc->ij", sums, sums)

    def paired_test(self, first: Floats, second: Floats) -> tuple[float, float]:
        """The sign of the first model's excess loss, and a two-sided p-value for independent rows.

        For the error rate this is McNemar's exact test. Otherwise it is a normal approximation,
        whose variance is taken about 0, so that a few large differences cannot decide it.
        """
        if self.metric == "error_rate":
            worse, better = np.count_nonzero(first > second), np.count_nonzero(first < second)
            chance = 2 * bdtr(min(worse, better), worse + better, 0.5) if worse != better else 1.0
            return float(np.sign(worse - better)), min(1.0, float(chance))
        weights, unseen = self.weights(), 0.0
        gaps = weights * (first - second)
        if self.metric == "rmse":
            gaps /= error_unit(gaps)
        else:
            # A small class can hide a difference, so each is given one more row that shows one.
            unseen = np.square(weights[np.unique(self.truth, return_index=True)[1]]).sum()
        excess, spread = gaps.sum(), np.sqrt(np.square(gaps).sum() + unseen)
        return float(np.sign(excess)), float(2 * ndtr(-abs(excess) / spread)) if spread else 1.0


def counts_in_error(metric: ErrorMetric, targets: Array) -> Mask:
    """The balanced error leaves out classes that the model does not know."""
    return targets >= 0 if metric == "balanced_error_rate" else np.ones(len(targets), bool)


def guesses(targets: Array, count: int) -> Array:
    """Answer `count` rows with the most frequent class, or the mean value."""
    if targets.dtype.kind != "f":
        return np.full(count, np.bincount(targets).argmax())
    is_constant = np.all(targets == targets[0])
    return np.full(count, targets[0] if is_constant else np.sum(targets / len(targets)))

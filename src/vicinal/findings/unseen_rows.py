"""The rows on which smaller models are scored, and the mean of their losses with its noise."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vicinal.base.arrays import Floats, Integers, error_unit
from vicinal.findings.graph import searchable_rows
from vicinal.findings.study import Study
from vicinal.learning.training_set import numbered_groups
from vicinal.model.fitted import Fitted
from vicinal.model.split.duplicates import fingerprints, fresh_rows
from vicinal.model.split.groups import one_row_each

FEWEST_ROWS = 10
_ALWAYS_AFFORDABLE = 2000
_SHARE_OF_TIME = 0.4


class Scoring(NamedTuple):
    """How the losses on some rows are averaged. With `classes`, each class counts equally.

    Rows of one cluster err together. `inflation` multiplies a row's share of the noise, for rows
    whose clusters are not known.
    """

    classes: Integers | None
    clusters: Integers
    inflation: Floats

    def weights(self, asked: NDArray[np.bool_]) -> Floats:
        weights = asked.astype(np.float64)
        if self.classes is not None:
            weights /= np.maximum(np.bincount(self.classes, asked), 1)[self.classes]
        return weights / weights.sum()

    def means(self, losses: Floats) -> tuple[Floats, Floats]:
        """The mean of each series of losses, and their covariance. NaN is a row not asked."""
        weights = np.array([self.weights(~np.isnan(each)) for each in losses])
        losses = np.nan_to_num(losses)
        means = (weights * losses).sum(axis=1)
        pulls = weights * (losses - means[:, None]) * self.inflation
        sums = np.array([np.bincount(self.clusters, each) for each in pulls])
        return means, np.einsum("ic,jc->ij", sums, sums)


def scoring_of(study: Study, test: Integers, training: Integers) -> Scoring:
    """Score these test rows, followed by these training rows."""
    fitted = study.fitted
    targets = np.r_[fitted.test.targets[test], fitted.training.targets[training]]
    groups = numbered_groups(study.fitted.separation.groups[training])
    # A model keeps only the number of its test groups, so assume the worst: each errs as one.
    per_group = max(1.0, len(test) / (fitted.evaluation.all_rows.groups or len(fitted.test)))
    return Scoring(
        targets if fitted.balanced else None,
        np.r_[np.arange(len(test)), len(test) + groups],
        np.r_[np.full(len(test), np.sqrt(per_group)), np.ones(len(training))],
    )


def unseen_test_rows(study: Study) -> Integers:
    """The distinct test rows with no twin in training, in random order. Empty if reused."""
    fitted, origin = study.fitted, study.fitted.provenance
    if not fitted.calibration:
        return np.empty(0, np.intp)
    if origin.coarse:
        rows = np.arange(len(fitted.test))
    elif origin.group is None and origin.split != "file":
        rows = study.independent_test_rows
    else:
        rows = fresh_rows(*(fingerprints(part.features) for part in (fitted.test, fitted.training)))
    return study.rng().permutation(rows[counts_in_error(fitted, fitted.test.targets[rows])])


def distinct_training_rows(study: Study) -> Integers:
    """The training rows that are like `unseen_test_rows` to a model that lacks their group."""
    fitted = study.fitted
    if fitted.provenance.coarse:
        return np.arange(len(fitted.training))
    named = fitted.provenance.group is not None
    return one_row_each(
        fingerprints(fitted.training.features) if named else study.fitted.separation.groups
    )


def counts_in_error(fitted: Fitted, targets: NDArray[Any]) -> NDArray[np.bool_]:
    """The balanced error leaves out classes that the model does not know."""
    return targets >= 0 if fitted.balanced else np.ones(len(targets), bool)


def affordable_queries(study: Study, most: int) -> int:
    """How many rows can be searched for among all the training rows in a few seconds."""
    return int(min(most, max(_ALWAYS_AFFORDABLE, _SHARE_OF_TIME * searchable_rows(study.fitted))))


def is_ordered(study: Study) -> bool:
    """Whether rows follow each other in time, and so are not independent."""
    scope = study.fitted.evaluation.guarantee.scope
    return scope == "test_period" or study.fitted.separation.times is not None


def loss_unit(fitted: Fitted) -> float:
    """The unit of values in which squared errors stay in range."""
    return max(error_unit(fitted.training.targets), error_unit(fitted.test.targets))


def row_losses(fitted: Fitted, answers: NDArray[Any], truth: NDArray[Any]) -> Floats:
    """1 for a wrong class, or the squared error in `loss_unit`."""
    if fitted.evaluation.metric != "rmse":
        return (answers != truth).astype(np.float64)
    unit = loss_unit(fitted)
    return np.square(answers / unit - truth / unit)


def as_error(fitted: Fitted, losses: Floats) -> Floats:
    """Mean losses in the model's own metric."""
    if fitted.evaluation.metric == "rmse":
        return np.sqrt(np.maximum(losses, 0)) * loss_unit(fitted)
    return losses.clip(0, 1)

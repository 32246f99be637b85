"""Regression by the mean of the nearest training rows."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import RegressorMixin

from vicinal.base.arrays import Floats
from vicinal.base.checks import check_unmasked
from vicinal.base.errors import InputError
from vicinal.estimators.parameters import constrained, store_parameters
from vicinal.estimators.voting import KNeighborsVote, NeighborVote, Votes, Weights
from vicinal.learning.votes import weighted_means


class NeighborRegressor(RegressorMixin, NeighborVote):
    """Base of the regressors, whichever rows vote."""

    _no_answer = np.nan

    def predict(self, X: ArrayLike | None) -> Floats:
        """Return the weighted mean of each query's neighbors, in float64.

        `X=None` means the training rows, each with itself left out.
        """
        means = self._answers(X)
        return means if self._outputs_2d else means[:, 0]

    def score(
        self, X: ArrayLike | None, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> float:
        """Return R² on X. `X=None` means the training rows, each with itself left out."""
        check_unmasked(y=y, sample_weight=sample_weight)
        return super().score(X, y, sample_weight)

    def _learn_targets(self, y: NDArray[Any]) -> Floats:
        try:
            targets = np.array(y.reshape(len(y), -1).T, dtype=np.float64, order="C")
        except (TypeError, ValueError) as error:
            raise InputError(
                f"y must hold numbers ({error}). To predict labels, use a classifier."
            ) from error
        if not np.isfinite(targets).all():
            raise InputError("y contains NaN, None or infinity. Drop those rows before fitting.")
        self._outputs_2d = y.ndim == 2
        return targets

    def _vote(self, votes: Votes) -> Floats:
        return weighted_means(votes.targets, votes.weights)


@constrained()
class KNeighborsRegressor(NeighborRegressor, KNeighborsVote):
    """Predict the weighted mean target of a query's exact nearest neighbors.

    A drop-in for `sklearn.neighbors.KNeighborsRegressor`, with the differences that
    `NearestNeighbors` lists. It adds `search_recall`, `include_ties` and the `sample_weight` of
    `fit`, all as in `KNeighborsClassifier`. `KNeighborsRegressorCV` chooses k and the weights.

    Examples
    --------
    >>> from vicinal import KNeighborsRegressor
    >>> X, y = [[0], [1], [2], [3]], [0, 10, 20, 30]
    >>> KNeighborsRegressor(2).fit(X, y).predict([[1.25]])
    array([15.])
    >>> KNeighborsRegressor(2, weights="distance").fit(X, y).predict([[1.25], [3]])
    array([12.5, 30. ])
    """

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: Weights = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = 2,
        metric: Any = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        include_ties: bool = False,
        search_recall: float | None = None,
    ):
        store_parameters(locals())

"""Regression by the mean of the nearest training rows."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import RegressorMixin

from vicinal.base.arrays import Floats
from vicinal.base.checks import check_unmasked
from vicinal.base.errors import InputError
from vicinal.estimators.voting import KNeighborsVote, NeighborVote, Votes, Weights
from vicinal.learning.votes import weighted_means


class NeighborRegressor(RegressorMixin, NeighborVote):
    """Base of the regressors, whichever rows vote."""

    _no_answer = np.nan

    def predict(self, X: ArrayLike | None) -> Floats:
        """Return the weighted mean of each query's neighbors.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features) or None
            The queries. None means the training rows, each with itself left out.

        Returns
        -------
        ndarray of shape (n_queries,) or (n_queries, n_outputs)
            In float64, with as many dimensions as the `y` given to `fit`.
        """
        means = self._answers(X)
        return means if self._outputs_2d else means[:, 0]

    def score(
        self, X: ArrayLike | None, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> float:
        """Return R² on X. None means the training rows, each with itself left out."""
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


class KNeighborsRegressor(NeighborRegressor, KNeighborsVote):
    """Predict the weighted mean target of a query's exact nearest neighbors.

    Parameters
    ----------
    n_neighbors : int, default=5
        How many neighbors vote.
    weights : {"uniform", "distance"}, callable or None, default="uniform"
        Equal weights, inverse distances (exact matches take all the weight), or a function from
        an array of distances to weights of the same shape. None means uniform.
    algorithm, leaf_size, p, metric, metric_params, n_jobs, search_recall
        As in `NearestNeighbors`.
    include_ties : bool, default=False
        Let every row at the k-th distance vote, so that the order of the training rows has no
        effect. Otherwise earlier rows are preferred.

    Attributes
    ----------
    n_features_in_, feature_names_in_, n_samples_fit_, effective_metric_, effective_metric_params_
        As in scikit-learn.

    See Also
    --------
    KNeighborsRegressorCV : Chooses `n_neighbors` and `weights` by leave-one-out.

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
        self.n_neighbors = n_neighbors
        self.weights = weights
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.p = p
        self.metric = metric
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.include_ties = include_ties
        self.search_recall = search_recall

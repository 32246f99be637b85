"""Outliers as the rows that lie less densely than their neighbors do."""

import warnings
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import OutlierMixin
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from vicinal.base.arrays import Floats, Integers
from vicinal.estimators.queries import KNeighborsSearch

# These three are scikit-learn's, so that the answers are too.
_AUTO_OFFSET = -1.5
_LEAST_REACH = 1e-10  # added, or a row among its own copies would have an infinite density
_DUPLICATES_SCORE = -1e7  # only such copies explain a lower score

_FARTHEST = 1e290  # stands in for an infinite distance, so that no score is NaN


def _needs_novelty(wanted: bool, advice: str) -> Callable[[Callable[..., Any]], Any]:
    """Hide a method under the other setting, since scikit-learn's tools go by `hasattr`."""

    def decorate(method: Callable[..., Any]) -> Any:
        def check(self: "LocalOutlierFactor") -> bool:
            if bool(self.novelty) != wanted:
                raise AttributeError(
                    f"{method.__name__} is not available when novelty={not wanted}. {advice}"
                )
            return True

        return available_if(check)(method)

    return decorate


_for_training_rows = _needs_novelty(False, "Use fit, and then predict on new rows.")
_for_new_rows = _needs_novelty(
    True, "For the training rows, use fit_predict and negative_outlier_factor_."
)


class LocalOutlierFactor(OutlierMixin, KNeighborsSearch):
    """Score each row by how much less dense its surroundings are than those of its neighbors.

    Parameters
    ----------
    n_neighbors : int, default=20
        How many neighbors measure a row's density, or all other rows if there are fewer.
    algorithm, leaf_size, metric, p, metric_params, n_jobs, search_recall
        As in `NearestNeighbors`.
    contamination : "auto" or float, default="auto"
        The share of the training rows to call outliers, up to 0.5. With "auto", an outlier is a
        row whose factor is above 1.5.
    novelty : bool, default=False
        Whether to judge new rows, by `predict`, `decision_function` and `score_samples`, and not
        the training rows, by `fit_predict`.

    Attributes
    ----------
    negative_outlier_factor_ : ndarray of shape (n_samples,)
        The score of each training row: about -1 for an ordinary row, and lower for an outlier.
    offset_ : float
        The score below which a row is an outlier.
    n_neighbors_ : int
        The number of neighbors in use.
    n_features_in_, feature_names_in_, n_samples_fit_, effective_metric_, effective_metric_params_
        As in `NearestNeighbors`.

    Examples
    --------
    >>> from vicinal import LocalOutlierFactor
    >>> LocalOutlierFactor(2).fit_predict([[0], [1], [2], [3], [20]])
    array([ 1,  1,  1,  1, -1])
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **KNeighborsSearch._parameter_constraints,
        "n_neighbors": [Interval(Integral, 1, None, closed="left")],
        "contamination": [StrOptions({"auto"}), Interval(Real, 0, 0.5, closed="right")],
        "novelty": ["boolean"],
    }

    def __init__(
        self,
        n_neighbors: int = 20,
        *,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Any = "minkowski",
        p: float | None = 2,
        metric_params: dict[str, Any] | None = None,
        contamination: float | Literal["auto"] = "auto",
        novelty: bool = False,
        n_jobs: int | None = None,
        search_recall: float | None = None,
    ):
        self.n_neighbors = n_neighbors
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.contamination = contamination
        self.novelty = novelty
        self.n_jobs = n_jobs
        self.search_recall = search_recall

    def fit(self, X: Any, y: Any = None) -> Self:
        """Index a copy of the training rows, and score each with itself left out.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The training rows, at least two, in any form that `NearestNeighbors` takes.
        y : ignored

        Returns
        -------
        self
        """
        super().fit(X)
        # scikit-learn's tests match the last words of this warning, and all of the next.
        if self.n_neighbors > self.n_samples_fit_:
            warnings.warn(
                f"X has only {self.n_samples_fit_} rows, so n_neighbors will be set to "
                "(n_samples - 1).",
                stacklevel=2,
            )
        self.n_neighbors_ = max(1, min(int(self.n_neighbors), self.n_samples_fit_ - 1))
        distances, indices = self.kneighbors(None, self.n_neighbors_)
        self._k_distances = distances[:, -1].copy()
        reaches = self._mean_reaches(distances, indices)
        self._densities = 1 / reaches
        scores = self.negative_outlier_factor_ = self._scores(reaches, indices)
        share = self.contamination
        self.offset_ = (
            _AUTO_OFFSET if share == "auto" else float(np.percentile(scores, 100 * share))
        )
        if not self.novelty and scores.min() < _DUPLICATES_SCORE and not self._k_distances.all():
            warnings.warn(
                "Duplicate values are leading to incorrect results. Increase the number of "
                "neighbors for more accurate results.",
                stacklevel=2,
            )
        return self

    @_for_training_rows
    def fit_predict(self, X: Any, y: Any = None) -> Integers:
        """Fit, and return -1 for each training row that is an outlier, and 1 for the others."""
        return self.fit(X)._predict()

    @_for_new_rows
    def predict(self, X: ArrayLike | None = None) -> Integers:
        """Return -1 for each query that is an outlier, and 1 for the others.

        None means the training rows, each with itself left out.
        """
        return self._predict(X)

    @_for_new_rows
    def decision_function(self, X: ArrayLike | None) -> Floats:
        """Return each query's score less `offset_`, which is negative for an outlier."""
        return self._score_samples(X) - self.offset_

    @_for_new_rows
    def score_samples(self, X: ArrayLike | None) -> Floats:
        """Return each query's negative outlier factor: about -1, or lower for an outlier."""
        return self._score_samples(X)

    def _predict(self, X: ArrayLike | None = None) -> Integers:
        return np.where(self._score_samples(X) < self.offset_, -1, 1)

    def _score_samples(self, X: ArrayLike | None) -> Floats:
        check_is_fitted(self)
        if X is None:
            return self.negative_outlier_factor_.copy()
        distances, indices = self.kneighbors(X, self.n_neighbors_)
        return self._scores(self._mean_reaches(distances, indices), indices)

    def _mean_reaches(self, distances: Floats, indices: Integers) -> Floats:
        """Return each query's mean reachability distance, the inverse of its local density.

        That to a neighbor is at least the distance from the neighbor to its own k-th neighbor.
        """
        reaches = self._k_distances[indices]
        np.maximum(reaches, distances, out=reaches)
        return np.minimum(reaches, _FARTHEST, out=reaches).mean(axis=1) + _LEAST_REACH

    def _scores(self, reaches: Floats, indices: Integers) -> Floats:
        return -self._densities[indices].mean(axis=1) * reaches

"""Outliers as the rows that lie less densely than their neighbors do."""

import warnings
from collections.abc import Callable
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import OutlierMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from vicinal.base.arrays import Floats, Integers
from vicinal.estimators.parameters import COUNT, constrained, store_parameters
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


@constrained(n_neighbors=[COUNT])
class LocalOutlierFactor(OutlierMixin, KNeighborsSearch):
    """Score each row by how much less dense its surroundings are than those of its neighbors.

    A drop-in for `sklearn.neighbors.LocalOutlierFactor`, with the differences and the added
    `search_recall` of `NearestNeighbors`. Scores are always float64. With `novelty=True`, `X=None`
    means the training rows, each with itself left out.

    Examples
    --------
    >>> from vicinal import LocalOutlierFactor
    >>> LocalOutlierFactor(2).fit_predict([[0], [1], [2], [3], [20]])
    array([ 1,  1,  1,  1, -1])
    """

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
        store_parameters(locals())

    def fit(self, X: Any, y: Any = None) -> Self:
        """Index at least two rows, score each with itself left out, and return the estimator."""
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
        """Return -1 for each query that is an outlier, and 1 for the others."""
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

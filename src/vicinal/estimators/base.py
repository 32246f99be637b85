"""The base of the neighbors estimators: fitting an `Index`, and checking its queries.

Some of scikit-learn's private names have no public stand-in. Its functions recognize a neighbors
estimator by the classes of `neighbors._base`, and its estimator checks and error messages rest on
`_fit_context` and `_param_validation`.
"""

import warnings
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import _fit_context
from sklearn.metrics import DistanceMetric
from sklearn.neighbors import BallTree, KDTree
from sklearn.neighbors._base import NeighborsBase
from sklearn.utils.validation import check_is_fitted

from vicinal.base.errors import InputError
from vicinal.estimators import metric_choice
from vicinal.estimators.inputs import checked_rows, familiar_errors, is_dask_array, is_distributed
from vicinal.estimators.metric_choice import MetricSpec, chosen_metric
from vicinal.search.index import Index


class NeighborSearch(NeighborsBase):
    """Base of the estimators that own an index. It knows nothing of targets."""

    algorithm: str
    metric: Any
    p: float | None
    metric_params: dict[str, Any] | None
    n_jobs: int | None
    search_recall: float | None = None
    _index: Any  # an `Index`, or a distributed one

    # A scikit-learn estimator that is fitted on this one copies these and `_fit_X`.
    _fit_method = "brute"
    _tree = None

    @_fit_context(prefer_skip_nested_validation=True)
    def fit(self, X: Any, y: Any = None) -> Self:
        """Index a copy of the rows `X`, and return the estimator. `y` is ignored.

        `X` may also be a `KDTree`, a `BallTree` or a fitted neighbors estimator, whose metric
        replaces the default one, or a `vicinal.distributed.Index`, which is searched where it is.
        """
        self._build_index(*self._training_rows(X))
        return self

    @property
    def _fit_X(self) -> Any:
        return self._index.rows

    def _training_rows(self, X: Any) -> tuple[Any, MetricSpec]:
        """Begin a fit: return the checked rows, or a distributed index, and the metric.

        Until `_build_index` ends the fit, the estimator counts as not fitted.
        """
        if self.p is not None and "p" in (self.metric_params or {}):
            warnings.warn(
                "Parameter p is found in metric_params, so the estimator's own p is ignored. "
                "Set p=None, or give the power only once.",
                SyntaxWarning,
                stacklevel=4,
            )
        metric = chosen_metric(self.metric, self.p, self.metric_params)
        names, is_default = None, self.metric == "minkowski" and metric.name == "euclidean"
        index: Any = getattr(X, "_index", None) if isinstance(X, NeighborsBase) else X
        if is_distributed(index):
            if self.search_recall is not None:
                raise InputError("A distributed index is always exact. Leave out search_recall.")
            metric = metric_choice.distributed_metric(index, None if is_default else metric)
            for stale in ("n_samples_fit_", "feature_names_in_"):
                self.__dict__.pop(stale, None)
            self.n_features_in_ = index.shape[1]
            return index, metric
        if isinstance(X, KDTree | BallTree | NeighborsBase):
            names = getattr(X, "feature_names_in_", None)
            X, their_metric = _rows_and_metric(X)
            if is_default:
                metric = their_metric
        # Otherwise a failed refit could pair the old index with new targets.
        self.__dict__.pop("n_samples_fit_", None)
        rows = checked_rows(self, X, metric.name, reset=True)
        if names is not None:
            self.feature_names_in_ = names
        if not sparse.issparse(rows):
            metric_choice.check_algorithm(self.algorithm, metric)
        return rows, metric

    def _build_index(self, rows: Any, metric: MetricSpec) -> None:
        self._index = rows if is_distributed(rows) else self._new_index(rows, metric)
        self._prepare_search()
        is_object = isinstance(self.metric, DistanceMetric)
        self.effective_metric_ = self.metric if is_object else metric.name
        self.effective_metric_params_ = {**metric.params, **self._index.metric_params}
        self.n_samples_fit_: int = rows.shape[0]

    def _prepare_search(self) -> None:
        """Finish the index, before the estimator counts as fitted."""

    def _new_index(self, rows: Any, metric: MetricSpec) -> Index:
        with familiar_errors(self, rows, metric.name):
            options: dict[str, Any] = {"recall": self.search_recall, "n_jobs": self.n_jobs}
            return Index(rows, metric.name, metric_params=metric.params, **options)

    def _checked_queries(self, X: Any) -> Any:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        if X is None:
            return None
        if is_distributed(self._index) and is_dask_array(X):
            return self._index._queries(X)  # it stays on the cluster
        wants_tree = self.algorithm in ("kd_tree", "ball_tree")
        if wants_tree and sparse.issparse(X) and not sparse.issparse(self._fit_X):
            raise InputError(
                f"{self.algorithm} does not work with sparse matrices. Use algorithm='auto'."
            )
        return checked_rows(self, X, self._index.metric, reset=False)

    def _count(self, queries: Any) -> int:
        return self.n_samples_fit_ if queries is None else queries.shape[0]

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "n_samples_fit_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        inputs = tags.input_tags
        inputs.pairwise = inputs.positive_only = self.metric == "precomputed"
        inputs.allow_nan = metric_choice.allows_nan(self.metric)
        inputs.string = metric_choice.allows_text(self.metric)
        is_minkowski = self.metric == "minkowski" or isinstance(self.metric, DistanceMetric)
        inputs.sparse = is_minkowski or metric_choice.allows_sparse(self.metric)
        return tags


def _rows_and_metric(source: Any) -> tuple[Any, MetricSpec]:
    """Return the rows and the metric of a scikit-learn tree or a fitted neighbors estimator."""
    if isinstance(source, NeighborsBase):
        check_is_fitted(source, "n_samples_fit_")
        metric = chosen_metric(source.effective_metric_, 2, source.effective_metric_params_)
        return source._fit_X, metric
    # A tree shows its metric only in its pickled state, just before the sample weights.
    return np.asarray(source.data), metric_choice.described_metric(source.__getstate__()[-2])

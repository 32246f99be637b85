"""The base of the neighbors estimators: scikit-learn's search methods, on top of `Index`.

Some of scikit-learn's private names have no public stand-in. Its functions recognize a neighbors
estimator by the classes of `neighbors._base`, and its estimator checks and error messages rest on
`_fit_context` and `_param_validation`.
"""

import warnings
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn import get_config
from sklearn.base import _fit_context
from sklearn.metrics import DistanceMetric
from sklearn.neighbors import BallTree, KDTree
from sklearn.neighbors._base import KNeighborsMixin, NeighborsBase
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_is_fitted

from vicinal.base.errors import InputError
from vicinal.estimators.inputs import checked_rows, familiar_errors, is_dask_array, is_distributed
from vicinal.estimators.metric_choice import (
    METRIC_NAMES,
    MetricSpec,
    allows_nan,
    allows_sparse,
    allows_text,
    check_algorithm,
    chosen_metric,
    described_metric,
    distributed_metric,
)
from vicinal.kernels.neighborhoods import Neighborhoods, flattened
from vicinal.search.index import Index

MODES = ("connectivity", "distance")


class NeighborSearch(KNeighborsMixin, NeighborsBase):
    """Base of the estimators that own an index. It knows nothing of targets.

    scikit-learn's functions recognize a neighbors estimator by these two bases. Each of their
    searching methods is replaced here.
    """

    n_neighbors: int
    algorithm: str
    metric: Any
    p: float | None
    metric_params: dict[str, Any] | None
    n_jobs: int | None
    search_recall: float | None = None
    _index: Any  # an `Index`, or a distributed one

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "n_neighbors": [Interval(Integral, 1, None, closed="left"), None],
        "algorithm": [StrOptions({"auto", "ball_tree", "kd_tree", "brute"})],
        "leaf_size": [Interval(Integral, 1, None, closed="left")],
        "p": [Interval(Real, 0, None, closed="right"), None],
        "metric": [StrOptions(METRIC_NAMES), callable, DistanceMetric],
        "metric_params": [dict, None],
        "n_jobs": [
            Interval(Integral, 1, None, closed="left"),
            Interval(Integral, None, -1, closed="right"),
            None,
        ],
        "search_recall": [Interval(Real, 0, 1, closed="right"), None],
    }

    # A scikit-learn estimator that is fitted on this one copies these and `_fit_X`.
    _fit_method = "brute"
    _tree = None

    @_fit_context(prefer_skip_nested_validation=True)
    def fit(self, X: Any, y: Any = None) -> Self:
        """Index a copy of the training rows.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The training rows, or a `KDTree`, `BallTree` or fitted estimator that holds them.
            A `vicinal.distributed.Index` is used as it is.
        y : ignored

        Returns
        -------
        self
        """
        self._build_index(*self._training_rows(X))
        return self

    def kneighbors(
        self,
        X: ArrayLike | None = None,
        n_neighbors: int | None = None,
        return_distance: bool = True,
    ) -> Any:
        """Find each query's nearest training rows, ordered by distance and then training index.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features), optional
            The queries. None means the training rows, each with itself left out.
        n_neighbors : int, optional
            How many neighbors to return, exactly, whatever the ties. Defaults to the estimator's.
        return_distance : bool, default=True
            Whether to return the distances too.

        Returns
        -------
        distances : ndarray of shape (n_queries, n_neighbors)
            In float64. Left out if `return_distance` is false.
        indices : ndarray of shape (n_queries, n_neighbors)
            Positions in the training set.

        Examples
        --------
        >>> from vicinal import KNeighborsRegressor
        >>> model = KNeighborsRegressor(2).fit([[0], [1], [5]], [0, 10, 50])
        >>> model.kneighbors([[4]])
        (array([[1., 3.]]), array([[2, 1]]))
        """
        queries = self._checked_queries(X)
        k = self._checked_k(n_neighbors)
        self._check_row_count(k, queries)
        with familiar_errors(self, queries, self._index.metric):
            distances, indices = self._index.query(queries, k)
        return (distances, indices) if return_distance else indices

    def kneighbors_graph(
        self,
        X: ArrayLike | None = None,
        n_neighbors: int | None = None,
        mode: str = "connectivity",
    ) -> Any:
        """Return the neighbors of `kneighbors` as a sparse graph.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features), optional
            The queries. None means the training rows, each with itself left out.
        n_neighbors : int, optional
            Entries in each row of the graph. Defaults to the estimator's.
        mode : {"connectivity", "distance"}, default="connectivity"
            Store ones, or distances. A distance of 0 is stored explicitly.

        Returns
        -------
        CSR matrix of shape (n_queries, n_samples_fit_)
            A `csr_array` if scikit-learn's `sparse_interface` setting asks for one.

        Examples
        --------
        >>> from vicinal import KNeighborsRegressor
        >>> model = KNeighborsRegressor(2).fit([[0], [1], [5]], [0, 10, 50])
        >>> model.kneighbors_graph([[4]], mode="distance").toarray()
        array([[0., 3., 1.]])
        """
        check_mode(mode)
        return as_graph(flattened(*self.kneighbors(X, n_neighbors)), self.n_samples_fit_, mode)

    def _graph_with_self_edges(self, k: int, mode: str) -> Any:
        """Return the graph of the training rows, each counted among its own k neighbors."""
        rows = self._index.rows
        self._check_row_count(k, rows)
        distances, indices = self._index.query(rows, k)
        # Earlier copies can crowd a row out of its own list, so it takes the last one's place.
        crowded_out = (indices != np.arange(len(indices))[:, None]).all(axis=1)
        if callable(self._index.metric) or self._index.metric == "precomputed":
            # Under these, a row need not be nearest to itself.
            crowded_out &= distances[:, -1] == 0
        indices[crowded_out, -1] = np.flatnonzero(crowded_out)
        return as_graph(flattened(distances, indices), self.n_samples_fit_, mode)

    @property
    def _fit_X(self) -> Any:
        return self._index.rows

    @property
    def _k(self) -> int:
        """The default number of neighbors, which a tuned estimator chooses itself."""
        return self.n_neighbors

    @property
    def _k_at_fit(self) -> int | None:
        """The most neighbors that `fit` expects to be asked for."""
        return self.n_neighbors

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
            metric = distributed_metric(index, None if is_default else metric)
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
            check_algorithm(self.algorithm, metric)
        return rows, metric

    def _build_index(self, rows: Any, metric: MetricSpec) -> None:
        self._index = rows if is_distributed(rows) else self._new_index(rows, metric)
        self._freeze_search(self._k_at_fit)
        is_object = isinstance(self.metric, DistanceMetric)
        self.effective_metric_ = self.metric if is_object else metric.name
        self.effective_metric_params_ = {**metric.params, **self._index.metric_params}
        self.n_samples_fit_: int = rows.shape[0]

    def _new_index(self, rows: Any, metric: MetricSpec) -> Index:
        with familiar_errors(self, rows, metric.name):
            return Index(
                rows,
                metric.name,
                metric_params=metric.params,
                recall=self.search_recall,
                n_jobs=self.n_jobs,
            )

    def _freeze_search(self, k: int | None) -> None:
        """Fix an approximate search, so that no answer depends on the other queries of a call."""
        self.recall_bound_ = None
        if self.search_recall is not None:
            self.recall_bound_ = self._index.freeze(min(k or 1, len(self._index)))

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

    def _checked_k(self, k: int | None) -> int:
        k = self._k if k is None else k
        if not isinstance(k, int | np.integer):
            raise TypeError(f"n_neighbors does not take {type(k)} value: it must be an integer.")
        if k < 1:
            raise InputError(f"Expected n_neighbors > 0. Got {k}.")
        return int(k)

    def _check_row_count(self, k: int, queries: Any) -> None:
        own = queries is None
        if k > self.n_samples_fit_ - own:
            raise InputError(
                f"Expected n_neighbors {'<' if own else '<='} n_samples_fit, but n_neighbors = "
                f"{k}, n_samples_fit = {self.n_samples_fit_}, n_samples = {self._count(queries)}"
                f"{', and each row is left out of its own list' if own else ''}. "
                "Ask for fewer neighbors, or fit on more rows."
            )

    def _count(self, queries: Any) -> int:
        return self.n_samples_fit_ if queries is None else queries.shape[0]

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "n_samples_fit_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        inputs = tags.input_tags
        inputs.pairwise = inputs.positive_only = self.metric == "precomputed"
        inputs.allow_nan = allows_nan(self.metric)
        inputs.string = allows_text(self.metric)
        is_minkowski = self.metric == "minkowski" or isinstance(self.metric, DistanceMetric)
        inputs.sparse = is_minkowski or allows_sparse(self.metric)
        return tags


def check_mode(mode: str) -> None:
    if mode not in MODES:
        raise InputError(
            f'Unsupported mode, must be one of "connectivity", or "distance" but got "{mode}" '
            "instead."
        )


def as_graph(found: Neighborhoods, n_rows: int, mode: str) -> Any:
    """Return a CSR graph that keeps the neighbors' order, and stores distances of 0."""
    edges = found.distances if mode == "distance" else np.ones(len(found.indices))
    wants_array = get_config().get("sparse_interface") == "sparray"
    container = sparse.csr_array if wants_array else sparse.csr_matrix
    return container((edges, found.indices, found.offsets), shape=(len(found.offsets) - 1, n_rows))


def _rows_and_metric(source: Any) -> tuple[Any, MetricSpec]:
    """Return the rows and the metric of a scikit-learn tree or a fitted neighbors estimator."""
    if isinstance(source, NeighborsBase):
        check_is_fitted(source, "n_samples_fit_")
        metric = chosen_metric(source.effective_metric_, 2, source.effective_metric_params_)
        return source._fit_X, metric
    # A tree shows its metric only in its pickled state, just before the sample weights.
    return np.asarray(source.data), described_metric(source.__getstate__()[-2])

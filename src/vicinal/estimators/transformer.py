"""Rows to their neighbor graph, as a pipeline step and as a function."""

from numbers import Integral, Real
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.neighbors._base import NeighborsBase
from sklearn.utils._param_validation import Interval, StrOptions, validate_params
from sklearn.utils.validation import check_is_fitted

from vicinal.base.errors import InputError
from vicinal.estimators.base import NeighborSearch
from vicinal.estimators.queries import MODES, KNeighborsSearch, RadiusNeighborsSearch
from vicinal.estimators.unsupervised import NearestNeighbors

_MODE = {"mode": [StrOptions(set(MODES))]}
_GRAPH_OPTIONS = {**_MODE, "include_self": ["boolean", StrOptions({"auto"})]}


class _GraphTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, NeighborSearch):
    @property
    def _n_features_out(self) -> int:
        return self.n_samples_fit_


class KNeighborsTransformer(_GraphTransformer, KNeighborsSearch):
    """Turn rows into the sparse graph of their exact nearest training rows.

    Estimators with `metric="precomputed"`, such as `TSNE` and `Isomap`, read the graph.
    `DBSCAN` needs that of `RadiusNeighborsTransformer` instead.

    Parameters
    ----------
    mode : {"distance", "connectivity"}, default="distance"
        Store distances, or ones.
    n_neighbors : int, default=5
        Neighbors of each row. Distance mode stores one more, as a training row counts itself.
    algorithm, leaf_size, metric, p, metric_params, n_jobs, search_recall
        As in `NearestNeighbors`.

    Attributes
    ----------
    n_features_in_, feature_names_in_, n_samples_fit_, effective_metric_, effective_metric_params_
        As in `NearestNeighbors`.

    Examples
    --------
    >>> from vicinal import KNeighborsTransformer
    >>> KNeighborsTransformer(n_neighbors=1).fit_transform([[0], [1], [5]]).toarray()
    array([[0., 1., 0.],
           [1., 0., 0.],
           [0., 4., 0.]])
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **KNeighborsSearch._parameter_constraints,
        **_MODE,
    }

    def __init__(
        self,
        *,
        mode: str = "distance",
        n_neighbors: int = 5,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Any = "minkowski",
        p: float | None = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        search_recall: float | None = None,
    ):
        self.mode = mode
        self.n_neighbors = n_neighbors
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.search_recall = search_recall

    def transform(self, X: ArrayLike) -> Any:
        """Return the graph from some queries to the training rows.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features)
            The queries.

        Returns
        -------
        CSR matrix of shape (n_queries, n_samples_fit_)
            Each row's entries are ordered by distance and then by index.
        """
        return self.kneighbors_graph(X, self._edges_per_row(), self.mode)

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Fit, and return the graph of the training rows.

        It equals `transform(X)`, except that a row keeps its edge to itself however many copies
        of it come earlier.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The training rows.
        y : ignored

        Returns
        -------
        CSR matrix of shape (n_samples, n_samples)
        """
        self.fit(X)
        return self._graph_with_self_edges(self._edges_per_row(), self.mode)

    def _edges_per_row(self) -> int:
        return self._checked_k(None) + (self.mode == "distance")


class RadiusNeighborsTransformer(_GraphTransformer, RadiusNeighborsSearch):
    """Turn rows into the sparse graph of the training rows within a distance of them.

    `DBSCAN(metric="precomputed")` reads the graph, if `radius` is at least its `eps`.

    Parameters
    ----------
    mode : {"distance", "connectivity"}, default="distance"
        Store distances, or ones.
    radius : float, default=1.0
        The largest distance of a neighbor.
    algorithm, leaf_size, metric, p, metric_params, n_jobs
        As in `NearestNeighbors`.

    Attributes
    ----------
    n_features_in_, feature_names_in_, n_samples_fit_, effective_metric_, effective_metric_params_
        As in `NearestNeighbors`.

    Examples
    --------
    >>> from vicinal import RadiusNeighborsTransformer
    >>> RadiusNeighborsTransformer(radius=2).fit_transform([[0], [2], [5]]).toarray()
    array([[0., 2., 0.],
           [2., 0., 0.],
           [0., 0., 0.]])
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **RadiusNeighborsSearch._parameter_constraints,
        **_MODE,
    }

    def __init__(
        self,
        *,
        mode: str = "distance",
        radius: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Any = "minkowski",
        p: float | None = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ):
        self.mode = mode
        self.radius = radius
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.n_jobs = n_jobs

    def transform(self, X: ArrayLike) -> Any:
        """Return the graph from some queries to the training rows.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features)
            The queries.

        Returns
        -------
        CSR matrix of shape (n_queries, n_samples_fit_)
            Each row's entries are ordered by distance and then by index.
        """
        return self.radius_neighbors_graph(X, mode=self.mode, sort_results=True)

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Fit, and return the graph of the training rows, each with an edge to itself."""
        self.fit(X)
        return self._radius_graph_with_self_edges(self.radius, self.mode, by_distance=True)


@validate_params(
    {"n_neighbors": [Interval(Integral, 1, None, closed="left")], **_GRAPH_OPTIONS},
    prefer_skip_nested_validation=False,
)
def kneighbors_graph(
    X: Any,
    n_neighbors: int,
    *,
    mode: str = "connectivity",
    metric: Any = "minkowski",
    p: float | None = 2,
    metric_params: dict[str, Any] | None = None,
    include_self: bool | Literal["auto"] = False,
    n_jobs: int | None = None,
) -> Any:
    """Return the graph from each row to its exact nearest rows.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
        The rows, or a fitted neighbors estimator with the same metric parameters.
    n_neighbors : int
        Entries in each row of the graph.
    mode : {"connectivity", "distance"}, default="connectivity"
        Store ones, or distances. A distance of 0 is stored explicitly.
    metric, p, metric_params, n_jobs
        As in `NearestNeighbors`.
    include_self : bool or "auto", default=False
        Whether a row counts among its own neighbors. "auto" means only in connectivity mode.

    Returns
    -------
    CSR matrix of shape (n_samples, n_samples)
        A `csr_array` if scikit-learn's `sparse_interface` setting asks for one.

    Examples
    --------
    >>> from vicinal import kneighbors_graph
    >>> kneighbors_graph([[0], [1], [5]], 2, include_self=True).toarray()
    array([[1., 1., 0.],
           [1., 1., 0.],
           [0., 1., 1.]])
    """
    search = _search(X, KNeighborsSearch, n_jobs, metric=metric, p=p, metric_params=metric_params)
    if _has_self_edges(include_self, mode):
        return search._graph_with_self_edges(int(n_neighbors), mode)
    return search.kneighbors_graph(None, n_neighbors, mode)


@validate_params(
    {"radius": [Interval(Real, 0, None, closed="both")], **_GRAPH_OPTIONS},
    prefer_skip_nested_validation=False,
)
def radius_neighbors_graph(
    X: Any,
    radius: float,
    *,
    mode: str = "connectivity",
    metric: Any = "minkowski",
    p: float | None = 2,
    metric_params: dict[str, Any] | None = None,
    include_self: bool | Literal["auto"] = False,
    n_jobs: int | None = None,
) -> Any:
    """Return the graph from each row to the rows within a distance of it.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
        The rows, or a fitted neighbors estimator with the same metric parameters.
    radius : float
        The largest distance of a neighbor.
    mode, metric, p, metric_params, include_self, n_jobs
        As in `kneighbors_graph`.

    Returns
    -------
    CSR matrix of shape (n_samples, n_samples)
        Each row's entries are ordered by index.

    Examples
    --------
    >>> from vicinal import radius_neighbors_graph
    >>> radius_neighbors_graph([[0], [2], [5]], 2).toarray()
    array([[0., 1., 0.],
           [1., 0., 0.],
           [0., 0., 0.]])
    """
    search = _search(
        X, RadiusNeighborsSearch, n_jobs, metric=metric, p=p, metric_params=metric_params
    )
    if _has_self_edges(include_self, mode):
        return search._radius_graph_with_self_edges(radius, mode, by_distance=False)
    return search.radius_neighbors_graph(None, radius, mode)


def _search(X: Any, kind: type[NeighborSearch], n_jobs: int | None, **options: Any) -> Any:
    """Return X if it is a fitted estimator of that kind, or else one that is fitted on X."""
    if isinstance(X, NeighborsBase):
        check_is_fitted(X)
        for name, asked in options.items():
            if not _same_setting(asked, held := getattr(X, name)):
                raise InputError(
                    f"Got {asked} for {name}, while the estimator has {held} for the same "
                    "parameter. Pass the estimator's value, or pass its rows instead."
                )
    return X if isinstance(X, kind) else NearestNeighbors(**options, n_jobs=n_jobs).fit(X)


def _has_self_edges(include_self: bool | Literal["auto"], mode: str) -> bool:
    return mode == "connectivity" if include_self == "auto" else bool(include_self)


def _same_setting(first: Any, second: Any) -> bool:
    if isinstance(first, dict) and isinstance(second, dict):
        return first.keys() == second.keys() and all(
            np.array_equal(first[name], second[name]) for name in first
        )
    return bool(first == second)

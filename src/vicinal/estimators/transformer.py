"""Rows to their neighbor graph, as a pipeline step and as a function."""

from numbers import Real
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.neighbors._base import NeighborsBase
from sklearn.utils._param_validation import Interval, StrOptions, validate_params
from sklearn.utils.validation import check_is_fitted

from vicinal.base.errors import InputError
from vicinal.estimators.base import NeighborSearch
from vicinal.estimators.parameters import CONSTRAINTS, COUNT, constrained, store_parameters
from vicinal.estimators.queries import KNeighborsSearch, RadiusNeighborsSearch
from vicinal.estimators.unsupervised import NearestNeighbors

_GRAPH_OPTIONS = {"mode": CONSTRAINTS["mode"], "include_self": ["boolean", StrOptions({"auto"})]}


class _GraphTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, NeighborSearch):
    @property
    def _n_features_out(self) -> int:
        return self.n_samples_fit_


@constrained()
class KNeighborsTransformer(_GraphTransformer, KNeighborsSearch):
    """Turn rows into the sparse graph of their exact nearest training rows.

    A drop-in for `sklearn.neighbors.KNeighborsTransformer`, with the differences and the added
    `search_recall` of `NearestNeighbors`. Estimators with `metric="precomputed"`, such as `TSNE`
    and `Isomap`, read the graph. `DBSCAN` needs that of `RadiusNeighborsTransformer` instead.

    Examples
    --------
    >>> from vicinal import KNeighborsTransformer
    >>> KNeighborsTransformer(n_neighbors=1).fit_transform([[0], [1], [5]]).toarray()
    array([[0., 1., 0.],
           [1., 0., 0.],
           [0., 4., 0.]])
    """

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
        store_parameters(locals())

    def transform(self, X: ArrayLike) -> Any:
        """Return the CSR graph from the queries to the training rows, nearest first.

        In distance mode a row has `n_neighbors + 1` entries, as a training row counts itself.
        """
        return self.kneighbors_graph(X, self._edges_per_row(), self.mode)

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Fit and transform. A row keeps its edge to itself, however many copies precede it."""
        self.fit(X)
        return self._graph_with_self_edges(self._edges_per_row(), self.mode)

    def _edges_per_row(self) -> int:
        return self._checked_k(None) + (self.mode == "distance")


@constrained()
class RadiusNeighborsTransformer(_GraphTransformer, RadiusNeighborsSearch):
    """Turn rows into the sparse graph of the training rows within a distance of them.

    A drop-in for `sklearn.neighbors.RadiusNeighborsTransformer`, with the differences that
    `NearestNeighbors` lists. `DBSCAN(metric="precomputed")` reads the graph, if `radius` is at
    least its `eps`.

    Examples
    --------
    >>> from vicinal import RadiusNeighborsTransformer
    >>> RadiusNeighborsTransformer(radius=2).fit_transform([[0], [2], [5]]).toarray()
    array([[0., 2., 0.],
           [2., 0., 0.],
           [0., 0., 0.]])
    """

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
        store_parameters(locals())

    def transform(self, X: ArrayLike) -> Any:
        """Return the CSR graph from the queries to the training rows, nearest first."""
        return self.radius_neighbors_graph(X, mode=self.mode, sort_results=True)

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Fit, and return the graph of the training rows, each with an edge to itself."""
        self.fit(X)
        return self._radius_graph_with_self_edges(self.radius, self.mode, by_distance=True)


@validate_params({"n_neighbors": [COUNT], **_GRAPH_OPTIONS}, prefer_skip_nested_validation=False)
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
    """Return the CSR graph from each row to its exact nearest rows.

    A drop-in for `sklearn.neighbors.kneighbors_graph`, with the differences that `NearestNeighbors`
    lists. With `include_self`, a row keeps its own edge however many copies precede it.

    Examples
    --------
    >>> from vicinal import kneighbors_graph
    >>> kneighbors_graph([[0], [1], [5]], 2, include_self=True).toarray()
    array([[1., 1., 0.],
           [1., 1., 0.],
           [0., 1., 1.]])
    """
    search = _search(X, KNeighborsSearch, metric, p, metric_params, n_jobs)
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
    """Return the CSR graph from each row to the rows within a distance of it, in training order.

    A drop-in for `sklearn.neighbors.radius_neighbors_graph`, with the differences that
    `NearestNeighbors` lists.

    Examples
    --------
    >>> from vicinal import radius_neighbors_graph
    >>> radius_neighbors_graph([[0], [2], [5]], 2).toarray()
    array([[0., 1., 0.],
           [1., 0., 0.],
           [0., 0., 0.]])
    """
    search = _search(X, RadiusNeighborsSearch, metric, p, metric_params, n_jobs)
    if _has_self_edges(include_self, mode):
        return search._radius_graph_with_self_edges(radius, mode, by_distance=False)
    return search.radius_neighbors_graph(None, radius, mode)


def _search(X: Any, kind: type, metric: Any, p: Any, metric_params: Any, n_jobs: Any) -> Any:
    """Return X if it is a fitted estimator of that kind, or else one that is fitted on X."""
    options = {"metric": metric, "p": p, "metric_params": metric_params}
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

"""scikit-learn's searching methods, by count and by radius, on top of `Index`.

Its functions recognize each kind of estimator by a mixin, all of whose methods are replaced here.
"""

from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn import get_config
from sklearn.neighbors._base import KNeighborsMixin, RadiusNeighborsMixin
from sklearn.utils._param_validation import Interval

from vicinal.base.errors import InputError
from vicinal.estimators.base import NeighborSearch
from vicinal.estimators.inputs import familiar_errors
from vicinal.kernels.neighborhoods import Neighborhoods, flattened, one_array_each

MODES = ("connectivity", "distance")


class KNeighborsSearch(KNeighborsMixin, NeighborSearch):
    """Base of the estimators that find a number of neighbors."""

    n_neighbors: int

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **NeighborSearch._parameter_constraints,
        "n_neighbors": [Interval(Integral, 1, None, closed="left"), None],
        "search_recall": [Interval(Real, 0, 1, closed="right"), None],
    }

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
    def _k(self) -> int:
        """The default number of neighbors, which a tuned estimator chooses itself."""
        return self.n_neighbors

    @property
    def _k_at_fit(self) -> int | None:
        """The most neighbors that `fit` expects to be asked for."""
        return self.n_neighbors

    def _prepare_search(self) -> None:
        self._freeze_search(self._k_at_fit)

    def _freeze_search(self, k: int | None) -> None:
        """Fix an approximate search, so that no answer depends on the other queries of a call."""
        self.recall_bound_ = None
        if self.search_recall is not None:
            self.recall_bound_ = self._index.freeze(min(k or 1, len(self._index)))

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


class RadiusNeighborsSearch(RadiusNeighborsMixin, NeighborSearch):
    """Base of the estimators that find the neighbors within a distance."""

    radius: float

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **NeighborSearch._parameter_constraints,
        "radius": [Interval(Real, 0, None, closed="both"), None],
    }

    def radius_neighbors(
        self,
        X: ArrayLike | None = None,
        radius: ArrayLike | None = None,
        return_distance: bool = True,
        sort_results: bool = False,
    ) -> Any:
        """Find the training rows within a distance of each query, the boundary included.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features), optional
            The queries. None means the training rows, each with itself left out.
        radius : float or array-like of shape (n_queries,), optional
            Defaults to the estimator's.
        return_distance : bool, default=True
            Whether to return the distances too.
        sort_results : bool, default=False
            Order each query's neighbors by distance and then index, instead of by index alone.

        Returns
        -------
        distances : object array of shape (n_queries,)
            One float64 array a query. Left out if `return_distance` is false.
        indices : object array of shape (n_queries,)
            One array of training positions a query.

        Examples
        --------
        >>> from vicinal import NearestNeighbors
        >>> search = NearestNeighbors(radius=2).fit([[0], [1], [5]])
        >>> distances, indices = search.radius_neighbors([[2]], sort_results=True)
        >>> distances[0], indices[0]
        (array([1., 2.]), array([1, 0]))
        """
        if sort_results and not return_distance:
            raise InputError("return_distance must be True if sort_results is True.")
        found = self._within(X, radius, sort_results)
        indices = one_array_each(found.indices, found.offsets)
        if not return_distance:
            return indices
        return one_array_each(found.distances, found.offsets), indices

    def radius_neighbors_graph(
        self,
        X: ArrayLike | None = None,
        radius: ArrayLike | None = None,
        mode: str = "connectivity",
        sort_results: bool = False,
    ) -> Any:
        """Return the neighbors of `radius_neighbors` as a sparse graph.

        Parameters
        ----------
        X, radius, sort_results
            As in `radius_neighbors`.
        mode : {"connectivity", "distance"}, default="connectivity"
            Store ones, or distances. A distance of 0 is stored explicitly.

        Returns
        -------
        CSR matrix of shape (n_queries, n_samples_fit_)
            A `csr_array` if scikit-learn's `sparse_interface` setting asks for one.

        Examples
        --------
        >>> from vicinal import NearestNeighbors
        >>> search = NearestNeighbors(radius=2).fit([[0], [1], [5]])
        >>> search.radius_neighbors_graph([[2]], mode="distance").toarray()
        array([[2., 1., 0.]])
        """
        check_mode(mode)
        return as_graph(self._within(X, radius, sort_results), self.n_samples_fit_, mode)

    def _radius_graph_with_self_edges(self, radius: float, mode: str, by_distance: bool) -> Any:
        """Return the graph of the training rows, none left out of its own neighbors."""
        found = self._index.neighborhoods(self._index.rows, radius, by_index=not by_distance)
        return as_graph(found, self.n_samples_fit_, mode)

    def _within(self, X: Any, radius: Any, by_distance: bool) -> Neighborhoods:
        queries = self._checked_queries(X)
        with familiar_errors(self, queries, self._index.metric):
            radius = self.radius if radius is None else radius
            return self._index.neighborhoods(queries, radius, by_index=not by_distance)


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

"""scikit-learn's searching methods, by count and by radius, on top of `Index`.

Its functions recognize each kind of estimator by a mixin, all of whose methods are replaced here.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn import get_config
from sklearn.neighbors._base import KNeighborsMixin, RadiusNeighborsMixin

from vicinal.base.errors import InputError
from vicinal.estimators.base import NeighborSearch
from vicinal.estimators.inputs import familiar_errors
from vicinal.estimators.parameters import MODES
from vicinal.kernels.neighborhoods import Neighborhoods, flattened, one_array_each


class KNeighborsSearch(KNeighborsMixin, NeighborSearch):
    """Base of the estimators that find a number of neighbors."""

    n_neighbors: int

    def kneighbors(
        self,
        X: ArrayLike | None = None,
        n_neighbors: int | None = None,
        return_distance: bool = True,
    ) -> Any:
        """Find each query's nearest training rows, ordered by distance and then training index.

        Return the distances, unless `return_distance` is false, and the indices. Each has the shape
        (n_queries, n_neighbors), whatever the ties. `X=None` means the training rows, each with
        itself left out, and `n_neighbors` defaults to the estimator's.
        """
        queries = self._checked_queries(X)
        k = self._checked_k(n_neighbors)
        self._check_row_count(k, queries)
        with familiar_errors(self, queries, self._index.metric):
            distances, indices = self._index.query(queries, k)
        return (distances, indices) if return_distance else indices

    def kneighbors_graph(
        self, X: ArrayLike | None = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> Any:
        """Return the result of `kneighbors` as a CSR graph of shape (n_queries, n_samples_fit_).

        It holds ones or, with `mode="distance"`, distances, of which 0 is stored explicitly.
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

    def _prepare_search(self) -> None:
        self._freeze_search(self.n_neighbors)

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

    def radius_neighbors(
        self,
        X: ArrayLike | None = None,
        radius: ArrayLike | None = None,
        return_distance: bool = True,
        sort_results: bool = False,
    ) -> Any:
        """Find the training rows within a distance of each query, the boundary included.

        Return the distances, unless `return_distance` is false, and the indices, each as an object
        array with one array for each query. They are in training order or, with `sort_results`,
        ordered by distance first. `X=None` means the training rows, each with itself left out.
        `radius` is one number or one for each query, and defaults to the estimator's.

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
        """Return the result of `radius_neighbors` as a CSR graph, as `kneighbors_graph` does."""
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

"""scikit-learn's neighbor-search surface, on top of `Index`."""

import os
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_is_fitted, validate_data

from vicinal.base.errors import InputError
from vicinal.estimators.votes import Floats, Integers
from vicinal.search.index import Index


class NeighborSearch(BaseEstimator):
    """Base of the estimators that own an index. It knows nothing of targets."""

    n_neighbors: int
    metric: str
    p: float | None
    metric_params: dict[str, Any] | None
    n_jobs: int | None

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "algorithm": [StrOptions({"auto", "ball_tree", "kd_tree", "brute"})],
        "leaf_size": [Interval(Integral, 1, None, closed="left")],
        "p": [Interval(Real, 0, None, closed="right"), None],
        "metric": [str, callable],
        "metric_params": [dict, None],
        "n_jobs": [
            Interval(Integral, 1, None, closed="left"),
            Interval(Integral, None, -1, closed="right"),
            None,
        ],
    }

    def kneighbors(
        self,
        X: ArrayLike | None = None,
        n_neighbors: int | None = None,
        return_distance: bool = True,
    ) -> tuple[Floats, Integers] | Integers:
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
        distances, indices = self._index.query(queries, self._checked_k(n_neighbors, queries))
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
        if mode not in ("connectivity", "distance"):
            raise InputError(f'Unsupported mode {mode!r}: use "connectivity" or "distance".')
        distances, indices = self.kneighbors(X, n_neighbors)
        n_queries, k = indices.shape
        edges = distances.ravel() if mode == "distance" else np.ones(indices.size)
        graph = sparse.csr_matrix(
            (edges, indices.ravel(), k * np.arange(n_queries + 1)),
            shape=(n_queries, self.n_samples_fit_),
        )
        return sparse.csr_array(graph) if get_config()["sparse_interface"] == "sparray" else graph

    @property
    def _k(self) -> int:
        return self.n_neighbors

    def _check_parameters(self) -> None:
        self._validate_params()
        extras = dict(self.metric_params or {})
        p = extras.pop("p", self.p)
        if self.metric not in ("euclidean", "l2") and (self.metric != "minkowski" or p != 2):
            asked = f"metric={self.metric!r}" + (f", p={p}" if self.metric == "minkowski" else "")
            raise InputError(
                f"Only Euclidean distance is supported, but got {asked}. Use metric='euclidean'."
            )
        if unused := [name for name, value in extras.items() if value is not None]:
            raise InputError(
                f"Euclidean distance takes no metric_params, but got {unused}. "
                "To weight columns, scale them before fitting."
            )

    def _build_index(self, rows: NDArray[Any]) -> None:
        self._index = Index(rows, metric="euclidean", n_jobs=_thread_count(self.n_jobs))
        self.effective_metric_ = "euclidean"
        self.effective_metric_params_: dict[str, Any] = {}
        self.n_samples_fit_ = len(rows)

    def _checked_queries(self, X: ArrayLike | None) -> NDArray[Any] | None:
        check_is_fitted(self, "n_samples_fit_")
        return None if X is None else validate_data(self, X, reset=False)

    def _checked_k(self, k: int | None, queries: NDArray[Any] | None) -> int:
        k = self._k if k is None else k
        if not isinstance(k, int | np.integer):
            raise TypeError(f"n_neighbors must be an integer, but got {k!r}.")
        if k < 1:
            raise InputError(f"Expected n_neighbors > 0, but got {k}.")
        if k > self.n_samples_fit_ - (queries is None):
            limit = "< n_samples_fit, as each row is left out"
            raise InputError(
                f"Expected n_neighbors {limit if queries is None else '<= n_samples_fit'}, "
                f"but n_neighbors = {k}, n_samples_fit = {self.n_samples_fit_}. "
                "Ask for fewer neighbors, or fit on more rows."
            )
        return int(k)


def _thread_count(n_jobs: int | None) -> int | None:
    """Translate scikit-learn's negative counts: -1 is every core, -2 all but one, and so on."""
    if n_jobs is None or n_jobs == -1:
        return None
    if n_jobs > 0:
        return int(n_jobs)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(1, (cores or 1) + 1 + int(n_jobs))

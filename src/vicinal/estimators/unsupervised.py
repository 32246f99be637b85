"""Neighbor queries with no targets."""

from numbers import Real
from typing import Any, ClassVar

from numpy.typing import ArrayLike
from sklearn.neighbors._base import RadiusNeighborsMixin
from sklearn.utils._param_validation import Interval

from vicinal.base.errors import InputError
from vicinal.estimators.base import NeighborSearch, as_graph, check_mode
from vicinal.estimators.inputs import familiar_errors
from vicinal.kernels.neighborhoods import Neighborhoods, one_array_each


class NearestNeighbors(RadiusNeighborsMixin, NeighborSearch):
    """Find the exact nearest training rows, by count or by radius.

    Parameters
    ----------
    n_neighbors : int, default=5
        The default count for `kneighbors`.
    radius : float, default=1.0
        The default radius for `radius_neighbors`.
    algorithm, leaf_size
        Checked as in scikit-learn, and otherwise ignored: the index chooses its own method.
    metric : str, callable or DistanceMetric, default="minkowski"
        Any of scikit-learn's metrics, "gower" for mixed columns, or a function of two rows.
        With "precomputed", X holds distances to the training rows, dense or as a sparse graph.
    p : float, default=2
        The power of the Minkowski metric: 1 is Manhattan distance and 2 is Euclidean.
    metric_params : dict, optional
        The metric's keyword arguments. A missing `V` or `VI` is estimated from the training rows.
    n_jobs : int, optional
        Threads for the search. None means every core that OMP_NUM_THREADS and threadpoolctl allow.
    search_recall : float, optional
        Search approximately where that is faster, finding this share of the `n_neighbors` nearest
        rows on average, for queries like the training rows. `fit` freezes the search.

    Attributes
    ----------
    effective_metric_ : str, callable or DistanceMetric
        The metric in use: "euclidean" for "minkowski" with p=2, and so on.
    effective_metric_params_ : dict
        Its keyword arguments, with the estimated ones.
    recall_bound_ : RecallBound or None
        What the search is known to find, if `search_recall` was given.
    n_features_in_, feature_names_in_, n_samples_fit_
        As in scikit-learn.

    Examples
    --------
    >>> from vicinal import NearestNeighbors
    >>> search = NearestNeighbors(n_neighbors=2).fit([[0, 0], [3, 4], [6, 8]])
    >>> search.kneighbors([[6, 8]])
    (array([[0., 5.]]), array([[2, 1]]))
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **NeighborSearch._parameter_constraints,
        "radius": [Interval(Real, 0, None, closed="both"), None],
    }

    def __init__(
        self,
        *,
        n_neighbors: int = 5,
        radius: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Any = "minkowski",
        p: float | None = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        search_recall: float | None = None,
    ):
        self.n_neighbors = n_neighbors
        self.radius = radius
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.search_recall = search_recall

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

    def _within(self, X: Any, radius: Any, by_distance: bool) -> Neighborhoods:
        queries = self._checked_queries(X)
        with familiar_errors(self, queries, self._index.metric):
            radius = self.radius if radius is None else radius
            return self._index.neighborhoods(queries, radius, by_index=not by_distance)

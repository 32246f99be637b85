"""Neighbor queries with no targets."""

from typing import Any, ClassVar

from vicinal.estimators.queries import KNeighborsSearch, RadiusNeighborsSearch


class NearestNeighbors(KNeighborsSearch, RadiusNeighborsSearch):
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
        **KNeighborsSearch._parameter_constraints,
        **RadiusNeighborsSearch._parameter_constraints,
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

"""Neighbor queries with no targets."""

from typing import Any

from vicinal.estimators.parameters import constrained, store_parameters
from vicinal.estimators.queries import KNeighborsSearch, RadiusNeighborsSearch


@constrained()
class NearestNeighbors(KNeighborsSearch, RadiusNeighborsSearch):
    """Find the exact nearest training rows, by count or by radius.

    A drop-in for `sklearn.neighbors.NearestNeighbors`, whose documentation describes the parameters
    and attributes that are not listed here. What follows holds for every neighbors estimator.

    Parameters
    ----------
    algorithm, leaf_size
        Checked as in scikit-learn, and otherwise ignored: the index chooses its own method.
    metric : str, callable or DistanceMetric, default="minkowski"
        Any of scikit-learn's, "gower" for tables of numbers and categories with missing values, or
        a function of two rows. Sparse rows need a Minkowski, squared Euclidean or cosine distance,
        or a function. "inner_product" is refused, since its distances can be negative.
    metric_params : dict, optional
        A missing `V` or `VI` is estimated in `fit`, and shown in `effective_metric_params_`.
    n_jobs : int, optional
        Threads for the search. None means every core that OMP_NUM_THREADS and threadpoolctl allow.
    search_recall : float, optional
        Search approximately where that is faster, finding this share of the `n_neighbors` nearest
        rows on average, for queries like the training rows. `fit` freezes the search. Searches by
        radius are always exact.

    Attributes
    ----------
    recall_bound_ : RecallBound or None
        What the search is known to find, if `search_recall` was given.

    Notes
    -----
    The other differences from scikit-learn:

    - Of equally distant rows, the earlier always comes first. Distances are always float64.
    - The training rows are copied, unless they are a large memory map. Masked values are an error.
    - "haversine" refuses degrees, and "mahalanobis" a `VI` that is not positive semidefinite. With
      "nan_euclidean", a row that shares no column with the query is at infinity, not NaN.
    - A sparse "precomputed" graph need not be sorted, and `X=None` drops only its diagonal.
    - On a distributed index, the metric is the index's and `n_jobs` is ignored. Queries may be a
      Dask array, and `search_recall` and pickling are refused.

    Examples
    --------
    >>> from vicinal import NearestNeighbors
    >>> search = NearestNeighbors(n_neighbors=2).fit([[0, 0], [3, 4], [6, 8]])
    >>> search.kneighbors([[6, 8]])
    (array([[0., 5.]]), array([[2, 1]]))
    """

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
        store_parameters(locals())

"""The public index."""

from numbers import Integral

from numpy.typing import ArrayLike

from vicinal.base.errors import InputError
from vicinal.search.arrays import Floats, Integers
from vicinal.search.backend import Backend
from vicinal.search.minkowski import MinkowskiSearch
from vicinal.search.values import as_matrix


class Index:
    """Exact nearest neighbors, ordered by distance and then by training index.

    Parameters
    ----------
    X : array-like of shape (rows, columns)
        The training rows. The index keeps its own copy.
    metric : str, default="euclidean"
    n_jobs : int, optional
        Threads. The default is all cores.

    Examples
    --------
    >>> index = Index([[0, 0], [3, 4], [6, 8]])
    >>> index.query([[0, 0]], k=2)
    (array([[0., 5.]]), array([[0, 1]]))
    """

    def __init__(self, X: ArrayLike, metric: str = "euclidean", *, n_jobs: int | None = None):
        if metric != "euclidean":
            raise InputError(f"Unknown metric {metric!r}. Use 'euclidean'.")
        matrix = as_matrix(X, "X")
        self.shape = matrix.shape
        self._backend: Backend = MinkowskiSearch(matrix, 2, n_jobs)

    def __len__(self) -> int:
        return self.shape[0]

    def query(self, Q: ArrayLike | None = None, k: int = 10) -> tuple[Floats, Integers]:
        """The distances and indices of each query's k nearest rows, both of shape (queries, k).

        With Q=None the queries are the training rows, and each is left out of its own answer.
        """
        queries = None if Q is None else as_matrix(Q, "Q", self.shape[1])
        self._check_k(k, own=queries is None)
        return self._backend.nearest(queries, int(k))

    def _check_k(self, k: int, own: bool) -> None:
        if not isinstance(k, Integral) or k < 1:
            raise InputError(f"k must be a whole number of at least 1, not {k!r}.")
        if k > len(self) - own:
            others = f", so each has {len(self) - 1} others" if own else ""
            raise InputError(f"k is {k}, but the index has {len(self)} rows{others}. Lower k.")

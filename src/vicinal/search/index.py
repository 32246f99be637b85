"""The public index."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from vicinal.base.errors import InputError
from vicinal.base.files import PathLike
from vicinal.search.approximate.backends import WithRecall
from vicinal.search.approximate.policy import Frozen
from vicinal.search.approximate.recall import RecallBound, check_recall
from vicinal.search.arrays import Array, Floats, Integers
from vicinal.search.backend import Backend, Neighborhoods, one_array_each
from vicinal.search.metrics.catalog import Metric, build_backend, main_name, own_parameters
from vicinal.search.metrics.dense_queries import ExpandingQueries
from vicinal.search.metrics.reading import is_sparse, read_rows
from vicinal.search.threads import thread_count


class Index:
    """Nearest neighbors, ordered by distance and then by training index. Exact by default.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (rows, columns)
        The training rows. The index keeps its own copy.
    metric : str or callable, default="euclidean"
        A name in `vicinal.search.metrics.METRICS`, or a function of a query and a row.
    metric_params : dict, optional
        The metric's parameters, such as Minkowski's `p` and `w`.
    recall : float, optional
        Let `query` miss some neighbors where that is faster, as long as it finds this share of
        them on average, such as 0.95. Distances stay true, and searches by radius stay exact.
    seed : int, default=0
        Fixes the random choices of an approximate search.
    n_jobs : int, optional
        Threads. The default is all cores.

    Attributes
    ----------
    shape : tuple of int
        The numbers of rows and columns.
    metric : str or callable
        The metric as it was given.
    metric_params : dict
        Its parameters, with those that were estimated from `X` filled in.

    Examples
    --------
    >>> index = Index([[0, 0], [3, 4], [6, 8]])
    >>> index.query([[0, 0]], k=2)
    (array([[0., 5.]]), array([[0, 1]]))
    """

    def __init__(
        self,
        X: Any,
        metric: Metric = "euclidean",
        *,
        metric_params: Mapping[str, Any] | None = None,
        recall: float | None = None,
        seed: int = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.recall, self.seed = check_recall(recall), _checked_seed(seed)
        self.metric, self._n_jobs = metric, n_jobs
        self.metric_params = own_parameters(metric, metric_params)
        thread_count(n_jobs)
        self._name = main_name(metric)
        matrix = read_rows(X, self._name, "X")
        self._sparse = is_sparse(matrix)
        self.shape: tuple[int, int] = matrix.shape
        self._backend = build_backend(metric, matrix, self._sparse, self.metric_params, n_jobs)
        self._approximate: WithRecall | None = None
        if self.recall is not None:
            self._backend = self._approximate = WithRecall(self._backend, self.recall, self.seed)

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        return f"<Index of {len(self):,} rows and {self.shape[1]:,} columns by {self.metric!r}>"

    def __getstate__(self) -> tuple[Any, ...]:
        exact = self._backend.rows(), self.metric, self.metric_params, self._n_jobs
        return (*exact, self.recall, self.seed, self._frozen)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        rows, metric, parameters, n_jobs, *later = state
        recall, seed, frozen = later or (None, 0, None)  # Pickles from 0.1 end after n_jobs.
        Index.__init__(
            self, rows, metric, metric_params=parameters, recall=recall, seed=seed, n_jobs=n_jobs
        )
        self._restore(frozen)

    @property
    def recall_bound(self) -> RecallBound | None:
        """What the latest `query` found, or what `freeze` fixed. None without a `recall`."""
        return self._approximate.latest if self._approximate else None

    @property
    def rows(self) -> Any:
        """The training rows, read-only. Their type may differ from that of `X`."""
        rows = self._backend.rows()
        if not self._sparse:
            return _read_only(rows)
        parts = tuple(map(_read_only, (rows.data, rows.indices, rows.indptr)))
        return type(rows)(parts, shape=rows.shape)

    def query(self, Q: Any = None, k: int = 10) -> tuple[Floats, Integers]:
        """Find each query's k nearest rows.

        Parameters
        ----------
        Q : array-like or sparse matrix of shape (queries, columns), optional
            By default the queries are the training rows, each left out of its own answer.
        k : int, default=10

        Returns
        -------
        distances : float64 array of shape (queries, k)
        indices : int64 array of shape (queries, k)
        """
        queries = self._read(Q)
        self._check_k(k, own=queries is None)
        return self._backend_for(queries).nearest(queries, int(k))

    def freeze(self, k: int = 10) -> RecallBound:
        """Fix the effort from the training rows, so that no answer depends on its batch.

        Single queries then gain too. The recall is bounded only for this `k`, and only for queries
        that are like the training rows. A query for more than `k` + 2 rows is exact.

        Parameters
        ----------
        k : int, default=10

        Returns
        -------
        RecallBound
        """
        if self._approximate is None:
            raise InputError("An exact index has no effort to freeze. Build it with a recall.")
        self._check_k(k, own=False)
        return self._approximate.freeze(int(k))

    def query_radius(self, Q: Any, radius: ArrayLike) -> tuple[Array, Array]:
        """Find the rows at a distance of at most `radius` from each query, nearest first.

        Parameters
        ----------
        Q : array-like or sparse matrix of shape (queries, columns), or None
            With None the queries are the training rows, each left out of its own answer.
        radius : float or array-like of shape (queries,)

        Returns
        -------
        distances, indices : object arrays of shape (queries,)
            Each element is the array for one query.
        """
        offsets, distances, indices = self.neighborhoods(Q, radius)
        return one_array_each(distances, offsets), one_array_each(indices, offsets)

    def neighborhoods(self, Q: Any, radius: ArrayLike, *, by_index: bool = False) -> Neighborhoods:
        """Answer as `query_radius` does, but in flat arrays.

        With `by_index`, each query's neighbors are in training order and not nearest first.

        Returns
        -------
        Neighborhoods
            A named tuple of `offsets`, `distances` and `indices`. Query i's neighbors are at
            `offsets[i]:offsets[i + 1]`, as in a CSR matrix.
        """
        queries = self._read(Q)
        count = len(self) if queries is None else queries.shape[0]
        return self._backend_for(queries).within(queries, _radii(radius, count), by_index)

    def save(self, path: PathLike) -> None:
        """Write the rows, the metric and its parameters to one file, which holds no code.

        Parameters
        ----------
        path : str or path-like
            An existing file is replaced only if vicinal wrote it.
        """
        from vicinal.search.storage import Approximation, save_index

        save_index(
            path,
            self._backend.rows(),
            self.metric,
            self.metric_params,
            Approximation(self.recall, self.seed, self._frozen),
        )

    @classmethod
    def load(cls, path: PathLike, *, n_jobs: int | None = None) -> Self:
        """Read a file that `save` wrote, in this release or any earlier one.

        Parameters
        ----------
        path : str or path-like
        n_jobs : int, optional
            Threads. The default is all cores.

        Returns
        -------
        Index
        """
        from vicinal.search.storage import Approximation, load_index

        thread_count(n_jobs)  # or its error would be blamed on the file

        def build(rows: Any, metric: str, given: Mapping[str, Any], how: Approximation) -> Any:
            index = cls(
                rows, metric, metric_params=given, recall=how.recall, seed=how.seed, n_jobs=n_jobs
            )
            index._restore(how.frozen)
            return index

        return load_index(path, build)

    @property
    def _frozen(self) -> Frozen | None:
        return self._approximate.frozen if self._approximate else None

    def _restore(self, frozen: Frozen | None) -> None:
        if frozen and self._approximate:
            self._approximate.restore(frozen)

    def _read(self, Q: Any) -> Any:
        return None if Q is None else read_rows(Q, self._name, "Q", self.shape[1])

    def _backend_for(self, queries: Any) -> Backend:
        # A graph's missing entries are not zeros, so it is never expanded.
        expand = is_sparse(queries) and not self._sparse and self._name != "precomputed"
        if expand and self._approximate and not self._frozen:
            # They are expanded in parts, and no one part's recall would describe them all.
            return ExpandingQueries(self._approximate.exactly("the queries are sparse"))
        return ExpandingQueries(self._backend) if expand else self._backend

    def _check_k(self, k: int, own: bool) -> None:
        if not isinstance(k, Integral) or k < 1:
            raise InputError(f"k must be a whole number of at least 1, not {k!r}.")
        if k > len(self) - own:
            others = f", so each has {len(self) - 1} others" if own else ""
            raise InputError(f"k is {k}, but the index has {len(self)} rows{others}. Lower k.")


def _checked_seed(seed: object) -> int:
    if isinstance(seed, bool) or not isinstance(seed, Integral) or int(seed) < 0:
        raise InputError(f"The seed must be a whole number from 0 up, not {seed!r}.")
    return int(seed)


def _read_only(array: Array) -> Array:
    view = array.view()
    view.flags.writeable = False
    return view


def _radii(radius: ArrayLike, count: int) -> Floats:
    given = np.asarray(radius)
    if given.dtype.kind not in "iuf" or not (given >= 0).all():
        raise InputError(f"radius must be a number of at least 0, not {radius!r}.")
    if given.shape not in ((), (count,)):
        raise InputError(
            f"radius has the shape {given.shape}, but there are {count} queries. "
            "Give one number, or one for each query."
        )
    return np.full(count, given, np.float64)

"""The index: it checks the arguments of a query, and hands it to a backend."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from vicinal.base.arrays import Array, Floats, Integers, is_sparse
from vicinal.base.checks import checked_seed
from vicinal.base.errors import InputError
from vicinal.base.files import PathLike
from vicinal.base.mapping import MappedFile, file_behind
from vicinal.base.memory import checked_memory
from vicinal.kernels.neighborhoods import Neighborhoods, one_array_each
from vicinal.kernels.row_filter import EVERY_ROW, RowFilter, own_rows
from vicinal.search.approximate.policy import Frozen, WithRecall, with_recall
from vicinal.search.approximate.recall import RecallBound, check_recall
from vicinal.search.backend import Backend, ExactBackend, Route, Watched
from vicinal.search.batches import Batches, ExpandingQueries
from vicinal.search.engine import Engine
from vicinal.search.gpu.devices import checked_device
from vicinal.search.metrics.catalog import (
    SIGNED_METRICS,
    Metric,
    build_backend,
    check_takes_sparse,
    main_name,
    own_parameters,
)
from vicinal.search.plan import Plan
from vicinal.search.segments.streamed import file_backend
from vicinal.search.validation import checked_rows


class Searchable(ABC):
    """The questions that any index answers, whether its rows are here or on a cluster."""

    shape: tuple[int, int]

    def __init__(self, metric: Metric, plan: Plan) -> None:
        self.metric, self._name, self._plan = metric, main_name(metric), plan

    @abstractmethod
    def _backend_for(self, queries: Any) -> Backend: ...

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        return f"<Index of {len(self):,} rows and {self.shape[1]:,} columns by {self.metric!r}>"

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
        return self.nearest(Q, k, EVERY_ROW)

    def nearest(self, Q: Any, k: int, row_filter: RowFilter) -> tuple[Floats, Integers]:
        """Answer as `query` does, among the rows that a filter permits. For vicinal's own use."""
        queries, row_filter = self._queries(Q), self._with_own_rows(Q, row_filter)
        self._check_k(k, row_filter.fewest_rows(len(self)))
        return self._backend_for(queries).nearest(queries, int(k), row_filter)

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

    def count_radius(self, Q: Any, radius: ArrayLike) -> Integers:
        """Count the rows that `query_radius` would find, without holding them all.

        Returns
        -------
        int64 array of shape (queries,)

        Examples
        --------
        >>> from vicinal import Index
        >>> Index([[0], [3], [4]]).count_radius([[0], [3]], 1)
        array([1, 2])
        """
        queries = self._queries(Q)
        return self._count(queries, _radii(radius, queries.shape[0], self._name), Q is None)

    def _count(self, queries: Any, radii: Floats, own: bool) -> Integers:
        parts = [np.diff(part.offsets) for part in self._batches(queries, own).within(radii)]
        return np.concatenate(parts)

    def neighborhoods(self, Q: Any, radius: ArrayLike, *, by_index: bool = False) -> Neighborhoods:
        """Answer as `query_radius` does, but in flat arrays.

        With `by_index`, each query's neighbors are in training order and not nearest first.

        Returns
        -------
        Neighborhoods
            A named tuple of `offsets`, `distances` and `indices`. Query i's neighbors are at
            `offsets[i]:offsets[i + 1]`, as in a CSR matrix.
        """
        return self.within(Q, radius, by_index, EVERY_ROW)

    def within(
        self, Q: Any, radius: ArrayLike, by_index: bool, row_filter: RowFilter
    ) -> Neighborhoods:
        """Answer as `neighborhoods` does, with a filter. For vicinal's own use."""
        queries, row_filter = self._queries(Q), self._with_own_rows(Q, row_filter)
        radii = _radii(radius, queries.shape[0], self._name).copy()
        return self._backend_for(queries).within(queries, radii, by_index, row_filter)

    def query_batches(self, Q: Any = None, k: int = 10) -> Iterator[tuple[Floats, Integers]]:
        """Answer as `query` does, but for one batch of the queries after another.

        A batch fits the index's `memory`, so `Q` can be a memory map of any size.

        Examples
        --------
        >>> from vicinal import Index
        >>> for distances, indices in Index([[0], [3], [4]]).query_batches(k=1):
        ...     print(indices.tolist())
        [[1], [2], [1]]
        """
        queries = self._queries(Q)
        self._check_k(k, len(self) - (Q is None))
        return self._batches(queries, Q is None).nearest(int(k))

    def neighborhood_batches(self, Q: Any, radius: ArrayLike) -> Iterator[Neighborhoods]:
        """Answer as `neighborhoods` does, but for one batch of the queries after another."""
        queries = self._queries(Q)
        return self._batches(queries, Q is None).within(
            _radii(radius, queries.shape[0], self._name)
        )

    def _batches(self, queries: Any, own: bool) -> Batches:
        backend = self._backend_for(queries)
        return Batches(backend, len(self), self._name, queries, own, self._plan.budget())

    def _queries(self, Q: Any) -> Any:
        return self._rows() if Q is None else self._read(Q, "Q", self.shape[1])

    def _with_own_rows(self, Q: Any, row_filter: RowFilter) -> RowFilter:
        if Q is None and not len(row_filter.excluded):
            return row_filter._replace(excluded=np.arange(len(self)))
        return row_filter

    def _rows(self) -> Any:
        return self._backend_for(None).rows()

    def _read(self, values: Any, name: str, width: int | None = None) -> Any:
        if is_sparse(values):
            check_takes_sparse(self._name, name)
        return checked_rows(values, self._name, name, width)

    def _check_k(self, k: int, available: int) -> None:
        if not isinstance(k, (int, Integral)) or k < 1:
            raise InputError(f"k must be a whole number of at least 1, not {k!r}.")
        if k > available:
            others = f", so each has {available} others" if available < len(self) else ""
            raise InputError(f"k is {k}, but the index has {len(self)} rows{others}. Lower k.")


class Index(Searchable):
    """Nearest neighbors, ordered by distance and then by training index. Exact by default.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (rows, columns)
        The training rows. The index keeps its own copy, except of a read-only memory map of over
        10 MB, or of any map that is too large to copy. That stays mapped, and must not change.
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
        Threads. The default is all cores, or as many as OMP_NUM_THREADS or threadpoolctl allow.
    device : str, optional
        "cuda" or "cuda:N" screens on a GPU, through PyTorch. The answers are the same.
    memory : int or str, optional
        The bytes that the search of a memory map may use, such as "2GB". The default is half of
        what is free. Rows that need more are searched a part at a time, with the same answers.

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
        device: Any = None,
        memory: int | str | None = None,
    ) -> None:
        self.recall, self.seed = check_recall(recall), checked_seed(seed)
        self.metric_params = own_parameters(metric, metric_params)
        plan = Plan(n_jobs, checked_device(device), checked_memory(memory))
        if plan.device and self.recall is not None:
            raise InputError("A search on a GPU is always exact. Leave out the recall.")
        super().__init__(metric, plan)
        matrix = self._read(X, "X")
        self.shape, self._sparse = matrix.shape, is_sparse(matrix)
        self._exact, self._file = self._build(matrix)
        self._approximate: WithRecall | None = None
        if self.recall is not None:
            self._approximate = with_recall(self._exact, self.recall, self.seed)

    def _build(self, matrix: Any) -> tuple[ExactBackend, MappedFile | None]:
        """The backend, and the file that it may go on reading."""
        settings = self.metric_params, self._plan
        if file := file_behind(matrix):
            return file_backend(self.metric, matrix, file, *settings, self.recall is not None)
        return build_backend(self.metric, matrix, *settings), None

    def __getstate__(self) -> tuple[Any, ...]:
        exact = self._rows(), self.metric, self.metric_params, self._plan.n_jobs
        return (*exact, self.recall, self.seed, self.frozen, self._plan.device, self._plan.memory)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        rows, metric, parameters, n_jobs, recall, seed, frozen, device, memory = state
        Index.__init__(
            self,
            rows,
            metric,
            metric_params=parameters,
            recall=recall,
            seed=seed,
            n_jobs=n_jobs,
            device=device,
            memory=memory,
        )
        self.restore(frozen)

    @property
    def route(self) -> Route:
        """How exact queries are answered for now. docs/architecture.md lists the routes."""
        return self._exact.route

    @property
    def recall_bound(self) -> RecallBound | None:
        """What the latest `query` found, or what `freeze` fixed. None without a `recall`."""
        return self._approximate.latest if self._approximate else None

    @property
    def rows(self) -> Any:
        """The training rows, read-only. Their type may differ from that of `X`."""
        rows = self._rows()
        if not self._sparse:
            return _read_only(rows)
        parts = tuple(map(_read_only, (rows.data, rows.indices, rows.indptr)))
        return type(rows)(parts, shape=rows.shape)

    def query_batches(self, Q: Any = None, k: int = 10) -> Iterator[tuple[Floats, Integers]]:
        """Answer as `query` does, but for one batch of the queries after another.

        A batch fits the index's `memory`, so `Q` can be a memory map of any size. A search that
        calibrates its recall makes one batch, which `recall_bound` then describes.
        """
        if self._approximate and self._approximate.calibrates:
            return iter([self.query(Q, k)])
        return super().query_batches(Q, k)

    def freeze(self, k: int = 10) -> RecallBound:
        """Fix how many cells a query probes, so that no answer depends on its batch.

        The training rows decide, and single queries then gain too. The recall is bounded only for
        this `k` and for queries like those rows. A query for more than `k` + 2 rows is exact.

        Parameters
        ----------
        k : int, default=10

        Returns
        -------
        RecallBound
        """
        if self._approximate is None:
            raise InputError("An exact index has nothing to freeze. Build it with a recall.")
        self._check_k(k, len(self))
        if self._file:
            self._file.check_unchanged()
        return self._approximate.freeze(int(k))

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
            self._rows(),
            self.metric,
            self.metric_params,
            Approximation(self.recall, self.seed, self.frozen),
        )

    @classmethod
    def load(
        cls, path: PathLike, *, n_jobs: int | None = None, memory: int | str | None = None
    ) -> Self:
        """Read a file that `save` wrote, in this release or any earlier one.

        Parameters
        ----------
        path : str or path-like
        n_jobs : int, optional
            Threads. The default is all cores, or as many as OMP_NUM_THREADS or threadpoolctl allow.
        memory : int or str, optional
            As for a new index. If it is given, or if they do not fit, dense rows may stay in the
            file. That must then not change, except by `save`.

        Returns
        -------
        Index
        """
        from vicinal.search.storage import Approximation, load_index

        # Checked first, or these errors would be blamed on the file.
        plan = Plan(n_jobs, memory=checked_memory(memory))

        def build(rows: Any, metric: str, given: Mapping[str, Any], how: Approximation) -> Any:
            settings: dict[str, Any] = {"recall": how.recall, "seed": how.seed}
            index = cls(rows, metric, metric_params=given, n_jobs=n_jobs, memory=memory, **settings)
            if index._file and not memory and index.route != "streamed":  # a copy has room
                return build(rows.copy(), metric, given, how)
            index.restore(how.frozen)
            return index

        return load_index(path, build, plan.budget())

    @property
    def frozen(self) -> Frozen | None:
        """What `freeze` fixed, in the form that is stored."""
        return self._approximate.frozen if self._approximate else None

    def restore(self, frozen: Frozen | None) -> None:
        """Take up what was `frozen` on the same rows. Raise ValueError if it does not fit them."""
        if frozen and self._approximate:
            self._approximate.restore(frozen)

    def _count(self, queries: Any, radii: Floats, own: bool) -> Integers:
        if not isinstance(self._exact, Engine) or is_sparse(queries):
            return super()._count(queries, radii, own)
        row_filter = own_rows(slice(0, len(self))) if own else EVERY_ROW
        count = partial(self._exact.count, queries, radii.copy(), row_filter)
        return self._file.reading(count) if self._file else count()

    def _backend_for(self, queries: Any) -> Backend:
        backend: Backend = self._approximate or self._exact
        # A graph's missing entries are not zeros, so it is never expanded.
        if is_sparse(queries) and not self._sparse and self._name != "precomputed":
            if self._approximate and not self.frozen:
                # They are expanded in parts, and no one part's recall would describe them all.
                backend = self._approximate.exactly("the queries are sparse")
            backend = ExpandingQueries(backend)
        return Watched(backend, self._file) if self._file else backend


def _read_only(array: Array) -> Array:
    view = array.view()
    view.flags.writeable = False
    return view


def _radii(radius: ArrayLike, count: int, metric: str) -> Floats:
    given, least = np.asarray(radius), -np.inf if metric in SIGNED_METRICS else 0
    if given.dtype.kind not in "iuf" or not (given >= least).all():
        wanted = "a number" if least else "a number of at least 0"
        raise InputError(f"radius must be {wanted}, not {radius!r}.")
    if given.shape not in ((), (count,)):
        raise InputError(
            f"radius has the shape {given.shape}, but there are {count} queries. "
            "Give one number, or one for each query."
        )
    return np.broadcast_to(given.astype(np.float64, copy=False), count)

"""The index whose rows are on this machine: building it, changing it and storing it."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from vicinal.base.arrays import Array, Mask, integers, is_sparse
from vicinal.base.checks import checked_seed
from vicinal.base.errors import InputError
from vicinal.base.files import PathLike, user_path
from vicinal.base.mapping import file_behind
from vicinal.base.memory import checked_memory
from vicinal.search.approximate.policy import ApproximateSearch, Frozen
from vicinal.search.approximate.recall import RecallBound, check_recall
from vicinal.search.exact.searcher import Route
from vicinal.search.gpu.devices import checked_device
from vicinal.search.metrics.catalog import Metric, build_backend, own_parameters
from vicinal.search.plan import Plan
from vicinal.search.searchable import Searchable, check_enough_rows, checked_k
from vicinal.search.segments.ids import as_ids, ids_for
from vicinal.search.segments.mutable import MutableRows
from vicinal.search.segments.shard import ShardSpec
from vicinal.search.segments.snapshot import Snapshot, narrowed
from vicinal.search.segments.streamed import file_backend
from vicinal.search.storage import Stored, load_index, save_index

_CHANGED = "rows have been added or removed"
_ESTIMATED = ("V", "VI", "categorical", "ranges")


class Index(Searchable):
    """A nearest-neighbor index. The search is exact unless you give a `recall`.

    Neighbors are ordered by distance (before any square root is taken), and ties by the rows'
    order. Exact answers have the same bits for any batch size and number of threads. The index can
    be pickled, and threads may query and change it at once. Bad input raises `InputError`.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (rows, columns)
        The rows to search. Those of uint8, int8, float16 or float32 keep their type, and give the
        answers that float64 would. An empty index starts from `numpy.empty((0, columns))`.
        The index keeps its own copy, except of a memory map, for which see `memory`.
    metric : str or callable, default="euclidean"
        One of the names under Notes, or a function `metric(query, row, **metric_params)`. That is
        called on every pair, from the calling thread, and a result of NaN counts as infinity.
    ids : array-like of integers or of strings, optional
        A distinct id for each row, which answers then give. By default rows are numbered from 0.
    metric_params : dict, optional
        The metric's parameters, which are listed under Notes.
    recall : float, optional
        Let `query` miss some neighbors where that is faster, provided that it finds this share of
        them on average, such as 0.95. Distances stay true. See `recall_bound` and `freeze`.
    seed : int, default=0
        With the same seed, rows, batch and k, an approximate search on the same kind of CPU gives
        the same answer.
    n_jobs : int, optional
        The number of threads, where -1 means all cores and -2 all but one. The default is all
        cores, or as many as OMP_NUM_THREADS or threadpoolctl allow at the time of each query.
    device : str or torch.device, optional
        "cuda" or "cuda:N" screens the rows on an NVIDIA GPU through PyTorch, with the same answers.
        It needs dense rows, no `recall`, and a metric that reduces to the Euclidean distance.
        This is experimental. CUDA does not survive a fork, so spawn any worker processes.
    memory : int or str, optional
        The bytes that the search of a memory map may use, such as "2GB". The default is half of
        what is free. Rows that need more are searched in shards, with the same answers, so send
        large batches. A map that fits is copied if it is writable or, by default, of at most 10 MB.
        Any other stays mapped, and its file must not change.

    Attributes
    ----------
    metric : str or callable
        The metric as it was given.
    metric_params : dict
        Its parameters, with those that were estimated from `X` filled in.

    Notes
    -----
    The metrics follow scikit-learn's definitions and aliases. `w` is a weight for each column. A
    metric with weights or variances first subtracts a `center`, which affects only the rounding.

    - "euclidean", "sqeuclidean", "manhattan" and "chebyshev" take `w`, and "minkowski" also takes
      any `p` above 0.
    - "cosine" puts a row of zeros at distance 1 from every row, as "correlation" does a constant
      row.
    - "seuclidean" takes the variances `V`, and "mahalanobis" the covariance `V` or its inverse
      `VI`. By default they are estimated from `X`, and a constant column gets no weight.
    - "haversine" takes latitude and longitude in radians, and gives radians.
    - "inner_product" is the negative dot product, so distances may be negative.
    - "dice", "jaccard", "rogerstanimoto", "russellrao", "sokalsneath" and "yule" count any value
      but 0 as true. "hamming", "canberra" and "braycurtis" take `w`.
    - "nan_euclidean" takes `missing_values` and `squared`. "gower" takes data frames with text,
      dates and missing cells, and `w`, `ranges`, the names of the `columns`, and more `categorical`
      columns by name, position or mask. Rows that share no column are at an infinite distance.
    - "precomputed" takes a square `X`, and each query is a row of distances to the indexed rows. In
      a sparse graph, only stored entries are neighbors.

    The metrics up to "inner_product" skip rows by proven bounds, and the others measure every pair.
    Weights, variances, "correlation" and "haversine" make the index hold its rows twice.
    Sparse rows take "euclidean", "sqeuclidean", "manhattan", "cosine" and "minkowski" with a `p`
    of 1 or 2, all without weights, and also "precomputed" or a function.
    "nan_euclidean", "gower" and "precomputed" need all their rows in memory.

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
        ids: Any = None,
        metric_params: Mapping[str, Any] | None = None,
        recall: float | None = None,
        seed: int = 0,
        n_jobs: int | None = None,
        device: Any = None,
        memory: int | str | None = None,
    ) -> None:
        plan = Plan(n_jobs, checked_device(device), checked_memory(memory))
        self._set_up(Stored(X, ids, 0, metric, metric_params, recall, seed), plan, copy=True)

    def _set_up(self, given: Stored, plan: Plan, copy: bool) -> None:
        self.recall, self.seed = check_recall(given.recall), checked_seed(given.seed)
        self.metric_params = own_parameters(metric := given.metric, given.parameters)
        if plan.device and self.recall is not None:
            raise InputError("A search on a GPU is always exact. Leave out the recall.")
        super().__init__(metric, plan)
        shape: tuple[int, ...] = getattr(given.rows, "shape", ())
        is_empty = len(shape) == 2 and shape[0] == 0 < shape[1]
        matrix = self._read(given.rows, "X", shape[1] if is_empty else None)
        self._width, self._sparse = matrix.shape[1], is_sparse(matrix)
        spec = ShardSpec(metric, self.metric_params, plan)
        self._mutable = MutableRows(spec, given.next_id)
        self._was_frozen, self._type = False, getattr(matrix, "dtype", np.dtype(float))
        ids = None if given.ids is None else ids_for(matrix.shape[0], given.ids)
        if is_empty:
            self._check_parameters(matrix)
        else:
            if file := file_behind(matrix):
                backend, file = file_backend(spec, matrix, file, bool(self.recall))
            else:
                backend = build_backend(metric, matrix, self.metric_params, plan, copy)
            self._mutable.start(backend, matrix, ids, file)
            self._allow_recall(self._now())
        self.restore(given.frozen)

    def _check_parameters(self, no_rows: Any) -> None:
        """Check an empty index's metric parameters on a row of zeros. None may need estimating."""
        self._check_can_change()
        row = type(no_rows)((1, self._width)) if self._sparse else np.zeros((1, self._width))
        build_backend(self.metric, row, tried := dict(self.metric_params), self._plan)
        given = set(self.metric_params) | ({"VI"} if "V" in self.metric_params else set())
        if missing := [key for key in _ESTIMATED if key in tried and key not in given]:
            raise InputError(
                f"The metric {self.metric!r} estimates {' and '.join(missing)} from X, which has "
                "no rows. Start with typical rows, or give that in metric_params."
            )
        self.metric_params.update(tried)

    def _allow_recall(self, rows: Snapshot) -> None:
        """Give a compact snapshot its approximate search. Any other is searched exactly."""
        if self.recall is not None and rows.is_compact and not rows.approximate:
            approximate = ApproximateSearch(rows.segments[0].backend, self.recall, self.seed)
            if frozen := self._frozen(rows):
                approximate.restore(frozen)
            rows.approximate = approximate

    def __len__(self) -> int:
        return len(self._mutable)

    def _now(self) -> Snapshot:
        return self._mutable.now()

    def _now_among(self, among: Array) -> tuple[Snapshot, Mask]:
        return self._mutable.now_among(among)

    def __getstate__(self) -> tuple[Any, ...]:
        now, plan = self._now(), self._plan
        exact = self._rows(now), self.metric, self.metric_params, plan.n_jobs
        approximate = self.recall, self.seed, self._frozen(now)
        return *exact, *approximate, plan.device, plan.memory, *self._ids_to_store(now)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        rows, metric, parameters, n_jobs, recall, seed, frozen, device, memory, *names = state
        ids, next_id = names or (None, 0)  # which 0.3.0 did not store
        stored = Stored(rows, ids, next_id, metric, parameters, recall, seed, frozen)
        self._set_up(stored, Plan(n_jobs, checked_device(device), memory), copy=True)

    @property
    def route(self) -> Route:
        """How exact queries are answered for now, which never affects an answer.

        An index starts by "scan", and builds a "screen" of int8 codes once the queries would repay
        it. That is "projected" if it is on principal axes. The others are "device" for a GPU,
        "streamed" for a file in shards, and "pairwise" for sparse rows and the remaining metrics.
        The inner product is "pairwise" until it builds its "screen".
        """
        segments = self._now().segments
        return segments[0].backend.route if segments else "scan"

    @property
    def recall_bound(self) -> RecallBound | None:
        """The recall of the latest `query` by any thread, or of `freeze`. None without a `recall`.

        Each batch answers a sample of its queries exactly, to choose how many cells of an inverted
        file to probe. The search is exact instead, and the bound says why, for a small batch (under
        about 500 queries at 0.95), a small job, sparse rows, shards, a filter, changed rows, and
        the metrics "haversine", "inner_product" and those that measure every pair.
        """
        if approximate := self._now().approximate:
            return approximate.latest
        return None if self.recall is None else RecallBound.exact(self.recall, _CHANGED)

    @property
    def rows(self) -> Any:
        """The training rows in order, read-only. Their type may differ from that of `X`."""
        rows = self._rows(self._now())
        if not self._sparse:
            return _read_only(rows)
        parts = tuple(map(_read_only, (rows.data, rows.indices, rows.indptr)))
        return type(rows)(parts, shape=rows.shape)

    @property
    def ids(self) -> Array:
        """The id of each of `rows`."""
        return (now := self._now()).ids_at(now.permitted_places())

    def add(self, rows: Any, ids: Any = None) -> Array:
        """Add rows at the end. If a row or an id is refused, nothing changes.

        A query sees the rows as they were when it began. What the metric estimated from the first
        rows stays fixed. An index of precomputed distances, or one in shards, cannot change.

        Parameters
        ----------
        rows : array-like or sparse matrix of shape (rows, columns)
            The index takes a wider type if its own cannot hold these values exactly.
        ids : array-like of integers or of strings, optional
            By default the rows get the integers after the largest that any row has had.

        Returns
        -------
        array
            The rows' ids.

        Examples
        --------
        >>> index = Index([[0, 0], [3, 4]], ids=["home", "shop"])
        >>> _ = index.add([[1, 0]], ids=["park"])
        >>> index.remove(["home"])
        >>> index.query([[0, 0]], k=2)
        (array([[1., 5.]]), array([['park', 'shop']], dtype=object))
        """
        self._check_can_change()
        matrix = self._read(rows, "rows", self._width)
        ids = None if ids is None else ids_for(matrix.shape[0], ids)
        if not matrix.shape[0]:
            return self._now().ids_at(integers(0))
        if self._sparse != is_sparse(matrix):
            matrix = _as_sparse(matrix) if self._sparse else matrix.toarray()
        if not len(self) and isinstance(matrix, np.ndarray):
            self._type = (matrix := narrowed(matrix, self._type)).dtype
        added = self._mutable.add(matrix, ids)
        self._keep_center()
        return added

    def remove(self, ids: Any) -> None:
        """Remove the rows with these `ids`, or with one id.

        If an id is unknown or repeated, no row is removed. To replace a row, remove it and add it.
        """
        self._check_can_change()
        if len(ids := as_ids(ids, "ids")):
            self._mutable.remove(ids)
            self._keep_center()

    def compact(self) -> None:
        """Drop the removed rows and index the added ones now, which lets a `recall` apply again.

        Otherwise a background thread compacts them once a sixteenth have changed, or queries have
        lost as much time as it takes. Either way, the rows are held twice meanwhile.
        """
        self._mutable.compact()
        with self._mutable.lock():
            self._allow_recall(self._now())

    def _check_can_change(self) -> None:
        if self._name == "precomputed":
            raise InputError(
                "Precomputed distances have a column for each row, so their index cannot be empty "
                "or change. Build it from the new matrix, or query it with among."
            )
        if self._mutable.is_streamed:
            raise InputError(
                "This index's rows do not fit in memory and stay in their file, so it cannot "
                "change. Allow more memory, build it from a new file, or query it with among."
            )

    def _keep_center(self) -> None:
        """Record the metric's center, which a copy could no longer find from the changed rows."""
        if (space := self._mutable.spec.space) and space.center is not None:
            self.metric_params.setdefault("center", space.center)

    def _rows(self, rows: Snapshot) -> Any:
        if rows.permitted:
            return rows.rows()
        nothing = np.empty((0, self._width), self._type)
        return _as_sparse(nothing) if self._sparse else nothing

    def _ids_to_store(self, now: Snapshot) -> tuple[Array | None, int]:
        """The ids, unless they are the rows' numbers, and the next one to give."""
        if now.ids is None and not len(now.mask):
            return None, self._mutable.next_id
        ids = now.ids_at(now.permitted_places())
        is_plain = ids.dtype.kind == "i" and np.array_equal(ids, np.arange(len(ids)))
        return None if is_plain else ids, self._mutable.next_id

    def freeze(self, k: int = 10) -> RecallBound:
        """Fix how many cells a query probes, so that no answer depends on its batch.

        A sample of the index's rows decides, and single queries then gain too. The returned
        `RecallBound` holds only for this `k` and for queries like those rows: unlike ones can lose
        recall unnoticed. It covers queries from new groups of similar rows, such as a new patient's
        visits, if the groups have at most 768 rows and show in the distances.

        A query for more than `k` + 2 rows is exact, and so is every query after `add` or `remove`,
        until the index is frozen again. A saved copy gives the same answers on any machine.
        """
        if self.recall is None:
            raise InputError("An exact index has nothing to freeze. Build it with a recall.")
        check_enough_rows(k := checked_k(k), len(self), len(self))
        self.compact()
        self._was_frozen, now = True, self._now()
        if not now.approximate:  # another thread has changed the rows meanwhile
            return RecallBound.exact(self.recall, _CHANGED)
        return now.reading(now.approximate.freeze, k)

    def save(self, path: PathLike) -> None:
        """Write the rows, their ids, the metric and what was frozen to one file, with no code.

        An existing file at `path` is replaced only if vicinal wrote it. An index whose metric is a
        function cannot be saved. The file may also cache the screen for this release and CPU. That
        is trusted, so a file that was altered on purpose can give wrong neighbors.
        """
        now = self._now()
        whole, frozen, screen = now.compacted(), self._frozen(now), {}
        if whole.segments and not (frozen and frozen.centroids):
            screen = whole.segments[0].backend.to_cache()
        rows, (ids, next_id) = self._rows(whole), self._ids_to_store(now)
        settings = self.metric, self.metric_params, self.recall, self.seed
        save_index(user_path(path), Stored(rows, ids, next_id, *settings, frozen, screen))

    @classmethod
    def load(
        cls, path: PathLike, *, n_jobs: int | None = None, memory: int | str | None = None
    ) -> Self:
        """Read the index that `save` wrote to `path`, in this release or any earlier one.

        `n_jobs` and `memory` are as for a new index. If `memory` is given, or if they do not fit,
        dense rows may stay in the file. That must then not change, except by `save`.
        """
        # Checked first, or these errors would be blamed on the file.
        plan, index = Plan(n_jobs, memory=checked_memory(memory)), cls.__new__(cls)

        def build(stored: Stored) -> None:
            index._set_up(stored, plan, copy=False)
            if index._now().file and not memory and index.route != "streamed":  # a copy has room
                index._set_up(stored._replace(rows=stored.rows.copy()), plan, copy=False)
            now, frozen = index._now(), stored.frozen
            if now.approximate and frozen and frozen.centroids and index.route != "streamed":
                now.approximate.cells(frozen.centroids, False)
            elif now.segments:
                now.segments[0].backend.warm(stored.screen)

        load_index(user_path(path), build, plan)
        return index

    @property
    def frozen(self) -> Frozen | None:
        """:meta private: What `freeze` fixed, in the form that is stored."""
        return self._frozen(self._now())

    def _frozen(self, now: Snapshot) -> Frozen | None:
        if now.approximate:
            return now.approximate.frozen
        if self.recall is None or not self._was_frozen:
            return None
        return Frozen(RecallBound.exact(self.recall, _CHANGED), None)

    def restore(self, frozen: Frozen | None) -> None:
        """:meta private: Take up what was `frozen` on the same rows, or raise ValueError."""
        self._was_frozen = frozen is not None
        if frozen and (approximate := self._now().approximate):
            approximate.restore(frozen)


def _as_sparse(rows: Array) -> Any:
    from scipy.sparse import csr_array

    return csr_array(rows.astype(np.float64))


def _read_only(array: Array) -> Array:
    view = array.view()
    view.flags.writeable = False
    return view

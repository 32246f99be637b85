"""The index whose rows are on this machine: building it, changing it and storing it."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from vicinal.base.arrays import Array, Mask, integers, is_sparse
from vicinal.base.checks import checked_seed
from vicinal.base.errors import InputError
from vicinal.base.files import PathLike
from vicinal.base.mapping import file_behind
from vicinal.base.memory import checked_memory
from vicinal.search.approximate.policy import Frozen, with_recall
from vicinal.search.approximate.recall import RecallBound, check_recall
from vicinal.search.backend import Route, Screening
from vicinal.search.engine import Engine
from vicinal.search.gpu.devices import checked_device
from vicinal.search.metrics.catalog import Metric, build_backend, own_parameters
from vicinal.search.plan import Plan
from vicinal.search.searchable import Searchable, check_enough_rows, checked_k
from vicinal.search.segments.ids import as_ids, ids_for
from vicinal.search.segments.joining import narrowed
from vicinal.search.segments.living import LivingRows
from vicinal.search.segments.snapshot import Builder, Snapshot
from vicinal.search.segments.streamed import file_backend
from vicinal.search.storage import Stored, load_index, save_index

_CHANGED = "rows have been added or removed"
_ESTIMATED = ("V", "VI", "categorical", "ranges")


class Index(Searchable):
    """Nearest neighbors, ordered by distance and then by training index. Exact by default.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (rows, columns)
        The training rows. The index keeps its own copy, except of a read-only memory map of over
        10 MB, or of any map that is too large to copy. That stays mapped, and must not change.
        An index that starts empty takes `numpy.empty((0, columns))`.
    metric : str or callable, default="euclidean"
        A name in `vicinal.search.metrics.METRICS`, or a function of a query and a row.
    ids : array-like of integers or of strings, optional
        A name for each row, by which answers give it. By default rows are numbered from 0.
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
        self._living = LivingRows(Builder(metric, self.metric_params, None, plan))
        self._was_frozen, self._type = False, getattr(matrix, "dtype", np.dtype(float))
        ids = None if given.ids is None else ids_for(matrix.shape[0], given.ids)
        if is_empty:
            self._check_parameters(matrix)
        else:
            settings, file = (self.metric_params, plan), file_behind(matrix)
            if file:
                backend, file = file_backend(metric, matrix, file, *settings, bool(self.recall))
            else:
                backend = build_backend(metric, matrix, *settings, copy)
            self._living.start(backend, matrix, ids, file)
            self._allow_recall(self._now())
        self._living.skip_ids_below(given.next_id)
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
            approximate = with_recall(rows.segments[0].backend, self.recall, self.seed)
            if frozen := self._frozen(rows):
                approximate.restore(frozen)
            rows.approximate = approximate

    def __len__(self) -> int:
        return len(self._living)

    def _now(self) -> Snapshot:
        return self._living.now()

    def _now_among(self, among: Array) -> tuple[Snapshot, Mask]:
        return self._living.now_among(among)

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
        """How exact queries are answered for now. docs/architecture.md lists the routes."""
        segments = self._now().segments
        return segments[0].backend.route if segments else "scan"

    @property
    def recall_bound(self) -> RecallBound | None:
        """What the latest `query` found, or what `freeze` fixed. None without a `recall`."""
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
        return self._now().permitted_ids()

    def add(self, rows: Any, ids: Any = None) -> Array:
        """Put rows after those that the index has. Other threads may query it meanwhile.

        Parameters
        ----------
        rows : array-like or sparse matrix of shape (rows, columns)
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
        added = self._living.add(matrix, ids)
        self._keep_center()
        return added

    def remove(self, ids: Any) -> None:
        """Take out the rows with these ids. Other threads may query the index meanwhile.

        Parameters
        ----------
        ids : collection of ids, or one id
            If one is unknown or repeated, no row is removed.
        """
        self._check_can_change()
        if len(ids := as_ids(ids, "ids")):
            self._living.remove(ids)
            self._keep_center()

    def compact(self) -> None:
        """Drop the removed rows and index the added ones now, not later in the background."""
        self._living.compact()
        with self._living.lock():
            self._allow_recall(self._now())

    def _check_can_change(self) -> None:
        if self._name == "precomputed":
            raise InputError(
                "Precomputed distances have a column for each row, so their index cannot be empty "
                "or change. Build it from the new matrix, or query it with among."
            )
        if self._living.is_streamed:
            raise InputError(
                "This index's rows do not fit in memory and stay in their file, so it cannot "
                "change. Allow more memory, build it from a new file, or query it with among."
            )

    def _keep_center(self) -> None:
        """Record the metric's center, which a copy could no longer find from the changed rows."""
        if (space := self._living.build.space) and space.center is not None:
            self.metric_params.setdefault("center", space.center)

    def _rows(self, rows: Snapshot) -> Any:
        if rows.permitted:
            return rows.rows()
        nothing = np.empty((0, self._width), self._type)
        return _as_sparse(nothing) if self._sparse else nothing

    def _ids_to_store(self, now: Snapshot) -> tuple[Array | None, int]:
        """The ids, unless they are the rows' numbers, and the next one to give."""
        if now.ids is None and not len(now.mask):
            return None, self._living.next_id
        ids = now.permitted_ids()
        is_plain = ids.dtype.kind == "i" and np.array_equal(ids, np.arange(len(ids)))
        return None if is_plain else ids, self._living.next_id

    def freeze(self, k: int = 10) -> RecallBound:
        """Fix how many cells a query probes, so that no answer depends on its batch.

        The training rows decide, and single queries then gain too. The recall is bounded only for
        this `k` and for queries like those rows. A query for more than `k` + 2 rows is exact,
        and so is every query after `add` or `remove`, until the index is frozen again.

        Parameters
        ----------
        k : int, default=10

        Returns
        -------
        RecallBound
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
        """Write the rows, their ids, the metric and its parameters to one file, with no code.

        Parameters
        ----------
        path : str or path-like
            An existing file is replaced only if vicinal wrote it.
        """
        now = self._now()
        whole = now.compacted()
        frozen, screen = self._frozen(now), {}
        if isinstance(engine := whole.backend, Engine) and not (frozen and frozen.centroids):
            screen = engine.planner.to_cache()
        rows, (ids, next_id) = self._rows(whole), self._ids_to_store(now)
        settings = self.metric, self.metric_params, self.recall, self.seed
        save_index(path, Stored(rows, ids, next_id, *settings, frozen, screen))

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
        # Checked first, or these errors would be blamed on the file.
        plan, index = Plan(n_jobs, memory=checked_memory(memory)), cls.__new__(cls)

        def build(stored: Stored) -> None:
            index._set_up(stored, plan, copy=False)
            if index._now().file and not memory and index.route != "streamed":  # a copy has room
                index._set_up(stored._replace(rows=stored.rows.copy()), plan, copy=False)
            index._warm(stored.screen)

        load_index(path, build, plan)
        return index

    def _warm(self, cache: Mapping[str, Array]) -> None:
        """Be ready to answer at full speed."""
        now = self._now()
        if now.approximate and (frozen := now.approximate.frozen) and frozen.centroids:
            now.approximate.warm()
        elif isinstance(backend := now.backend, Screening):
            if isinstance(backend, Engine):
                own = {
                    name: each.copy() if file_behind(each) else each for name, each in cache.items()
                }
                backend.planner.restore(own)
            backend.warm()

    @property
    def frozen(self) -> Frozen | None:
        """What `freeze` fixed, in the form that is stored."""
        return self._frozen(self._now())

    def _frozen(self, now: Snapshot) -> Frozen | None:
        if now.approximate:
            return now.approximate.frozen
        if self.recall is None or not self._was_frozen:
            return None
        return Frozen(RecallBound.exact(self.recall, _CHANGED), None)

    def restore(self, frozen: Frozen | None) -> None:
        """Take up what was `frozen` on the same rows. Raise ValueError if it does not fit them."""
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

"""The public index."""

from collections.abc import Iterator, Mapping
from numbers import Integral
from typing import Any, Self

from vicinal.base.arrays import Array, Floats, Integers
from vicinal.base.errors import InputError
from vicinal.base.files import PathLike
from vicinal.base.mapping import MappedFile, file_behind
from vicinal.base.memory import checked_memory
from vicinal.base.threads import thread_count
from vicinal.search.approximate.backends import WithRecall
from vicinal.search.approximate.policy import Frozen
from vicinal.search.approximate.recall import RecallBound, check_recall
from vicinal.search.backend import Backend
from vicinal.search.gpu.devices import checked_device
from vicinal.search.metrics.catalog import Metric, build_backend, main_name, own_parameters
from vicinal.search.metrics.dense_queries import ExpandingQueries
from vicinal.search.metrics.reading import is_sparse, read_rows
from vicinal.search.queries import Searchable
from vicinal.search.shards.streamed import StreamedSearch, budget_of, file_backend
from vicinal.search.shards.watched import Watched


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
        Threads. The default is all cores.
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
        self.recall, self.seed = check_recall(recall), _checked_seed(seed)
        self.metric, self._n_jobs = metric, n_jobs
        self.metric_params = own_parameters(metric, metric_params)
        thread_count(n_jobs)
        self._memory, self._device = checked_memory(memory), checked_device(device)
        if self._device and self.recall is not None:
            raise InputError("A search on a GPU is always exact. Leave out the recall.")
        self._name = main_name(metric)
        matrix = read_rows(X, self._name, "X")
        self._sparse = is_sparse(matrix)
        self.shape = matrix.shape
        self._backend, self._file = self._build(matrix)
        self._streams = isinstance(self._backend, StreamedSearch)
        self._approximate: WithRecall | None = None
        self._set_aside: Frozen | None = None
        if self.recall is not None:
            self._backend = self._approximate = WithRecall(self._backend, self.recall, self.seed)

    def _build(self, matrix: Any) -> tuple[Backend, MappedFile | None]:
        """The backend, and the file that it may go on reading."""
        settings = self.metric_params, self._n_jobs, self._device
        if (file := file_behind(matrix)) is None:
            return build_backend(self.metric, matrix, self._sparse, *settings), None
        approximate = self.recall is not None
        return file_backend(self.metric, matrix, file, *settings, self._memory, approximate)

    def __getstate__(self) -> tuple[Any, ...]:
        exact = self._rows(), self.metric, self.metric_params, self._n_jobs
        return (*exact, self.recall, self.seed, self._frozen, self._device, self._memory)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        # Pickles from 0.1 end after n_jobs, and those from 0.2 after the frozen effort.
        state += (None, 0, None, None, None)[len(state) - 4 :]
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
        self._restore(frozen)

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
        if self._file:
            self._file.check_unchanged()
        self._set_aside = None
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
            Approximation(self.recall, self.seed, self._frozen),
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
            Threads. The default is all cores.
        memory : int or str, optional
            As for a new index. If it is given, or if they do not fit, dense rows may stay in the
            file. That must then not change, except by `save`.

        Returns
        -------
        Index
        """
        from vicinal.search.storage import Approximation, load_index

        thread_count(n_jobs)  # or these errors would be blamed on the file
        memory = checked_memory(memory)

        def build(rows: Any, metric: str, given: Mapping[str, Any], how: Approximation) -> Any:
            settings: dict[str, Any] = {"recall": how.recall, "seed": how.seed}
            index = cls(rows, metric, metric_params=given, n_jobs=n_jobs, memory=memory, **settings)
            if index._file and not (index._streams or memory):  # there is room for its own copy
                return build(rows.copy(), metric, given, how)
            index._restore(how.frozen)
            return index

        return load_index(path, build, budget_of(memory))

    @property
    def _frozen(self) -> Frozen | None:
        return self._set_aside or (self._approximate.frozen if self._approximate else None)

    def _restore(self, frozen: Frozen | None) -> None:
        if not (frozen and self._approximate):
            return
        if self._streams and frozen.centroids:  # shards have no cells, but a later copy may
            self._set_aside = frozen
            self._approximate.freeze(frozen.recall.k)
        else:
            self._approximate.restore(frozen)

    def _rows(self) -> Any:
        return self._backend_for(None).rows()

    def _backend_for(self, queries: Any) -> Backend:
        backend = self._backend_that_reads(queries)
        return Watched(backend, self._file) if self._file else backend

    def _backend_that_reads(self, queries: Any) -> Backend:
        # A graph's missing entries are not zeros, so it is never expanded.
        expand = is_sparse(queries) and not self._sparse and self._name != "precomputed"
        if expand and self._approximate and not self._frozen:
            # They are expanded in parts, and no one part's recall would describe them all.
            return ExpandingQueries(self._approximate.exactly("the queries are sparse"))
        return ExpandingQueries(self._backend) if expand else self._backend


def _checked_seed(seed: object) -> int:
    if isinstance(seed, bool) or not isinstance(seed, Integral) or int(seed) < 0:
        raise InputError(f"The seed must be a whole number from 0 up, not {seed!r}.")
    return int(seed)


def _read_only(array: Array) -> Array:
    view = array.view()
    view.flags.writeable = False
    return view

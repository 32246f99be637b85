"""The public index over a Dask array."""

import pickle
from collections.abc import Mapping
from typing import Any, NoReturn, Self

import cloudpickle
import dask
import dask.array as da
from distributed import Client

from vicinal.base.arrays import Array, Mask
from vicinal.base.errors import InputError
from vicinal.distributed.client import checked_client
from vicinal.distributed.inputs import Chunks, check_fixed_order, checked_array
from vicinal.distributed.queries import DaskRows, RemoteRows, ShardRows
from vicinal.distributed.search import ClusterSearch
from vicinal.distributed.shards import Shards
from vicinal.distributed.tasks import TaskGroup, result_of
from vicinal.search.gpu.devices import checked_device
from vicinal.search.metrics.catalog import Metric, own_parameters
from vicinal.search.plan import Plan
from vicinal.search.searchable import Searchable
from vicinal.search.segments.ids import IdTable
from vicinal.search.segments.shard import shard_spec
from vicinal.search.segments.snapshot import Segment, Snapshot


class Index(Searchable):
    """Exact nearest neighbors among rows that stay on the workers of a Dask cluster.

    It has the query methods of `vicinal.Index` and gives the same answers, bit for bit. Queries
    may also be a Dask array. Answers come to the client, so use `query_batches` for one that it
    cannot hold at once. The estimators accept this index in place of `X`.

    `close`, the end of a `with` block or dropping the last reference frees the workers' memory.
    There is no approximate search, no saving or pickling, and no adding or removing of rows.

    Parameters
    ----------
    X : dask.array.Array of shape (rows, columns)
        Dense numbers in any chunks, even of unknown size. Let the workers load them, as by
        `read_shards`: `dask.array.from_array` sends every row through the scheduler. A lazy Dask
        frame that is shuffled, sorted or joined is refused, since its row order can vary. Persist
        the frame first, and take `X` and the targets from the result.
    metric : str or callable, default="euclidean"
        As in `vicinal.Index`, except "gower", "nan_euclidean" and "precomputed".
    metric_params : dict, optional
        The metric's parameters, such as Minkowski's `p` and `w`.
    client : dask.distributed.Client, optional
        The default is the current client.
    device : str, optional
        "cuda" or "cuda:N" searches on each worker's GPU, with the same answers. It is experimental.

    Attributes
    ----------
    shape : tuple of int
        The numbers of rows and columns.
    metric : str or callable
        The metric as it was given.
    metric_params : dict
        Its parameters, with those that were estimated from `X` filled in.
    client : dask.distributed.Client

    Notes
    -----
    **A Dask scheduler runs any code that is sent to it.** Keep it and its workers on a trusted
    network, or give them TLS. All need the same versions of Python, vicinal and Dask. Start one
    worker on each machine, with all its threads. Between unlike machines, the last bits can differ
    for metrics that use sines or powers, and for an estimated `VI`.

    Each worker holds its rows in shards of up to 2 GiB or an eighth of its memory limit. A shard
    that Dask spills to disk is indexed again when it is read back, so give the workers room.
    Workers that join later get no shards unless others leave. Under glibc, Dask's default of
    `MALLOC_TRIM_THRESHOLD_` can add a third to the time of a search. To avoid that, set the Dask
    option `distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_` to None before the workers
    start. They then keep more of the memory that they have freed.

    If a worker dies, Dask computes its chunks again and the query goes on. If they come out
    differently, or if scattered data or the scheduler is lost, queries raise `InputError` and the
    index must be built again. A query also raises it after 60 seconds without progress while
    there is no worker or one is paused for lack of memory, but the index stays usable.

    Examples
    --------
    With a scheduler and its workers already running::

        from vicinal.distributed import Index, connected, read_shards

        with connected("tcp://127.0.0.1:8786"), Index(read_shards("shards/"), "cosine") as index:
            distances, indices = index.query(queries, k=10)
    """

    def __init__(
        self,
        X: da.Array,
        metric: Metric = "euclidean",
        *,
        metric_params: Mapping[str, Any] | None = None,
        client: Client | None = None,
        device: Any = None,
    ) -> None:
        if not isinstance(X, da.Array):
            raise InputError(
                f"X must be a Dask array, not {type(X).__name__}. Make one with read_shards, "
                "dask.array.from_array or a frame's to_dask_array, or use vicinal.Index."
            )
        self.metric_params = own_parameters(metric, metric_params)
        _check_picklable(metric, self.metric_params)
        self.client = checked_client(client)
        device = None if device is None or str(device) == "cpu" else str(device)
        super().__init__(metric, Plan(n_jobs=1, device=device))  # a worker gives its own threads
        with TaskGroup(self.client) as loading:
            if device:  # before any row is read. Each shard checks it again on its own worker.
                result_of(loading.submit(checked_device, device))
            chunks = Chunks(loading, checked_array(self.client, X, "X"), "X")
            spec = shard_spec(metric, chunks, self.metric_params, self._plan)
            self._shards = Shards(loading, chunks, spec)
        self._width = self._shards.shape[1]

    def __len__(self) -> int:
        return self._shards.shape[0]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> NoReturn:
        raise InputError(
            "A distributed index, or an estimator fitted on one, cannot be pickled or copied: its "
            "rows are on the workers. Keep the data, and build it again."
        )

    def close(self) -> None:
        """Free the workers' memory. The client stays open."""
        self._shards.close()

    @property
    def rows(self) -> RemoteRows:
        """A handle to the rows on the workers. It and its slices can be queries to this index."""
        return ShardRows(self._shards)

    def _queries(self, Q: Any) -> Any:
        if isinstance(Q, ShardRows) and Q.shards is not self._shards:
            raise InputError("These are the rows of another index. Query with its Dask array.")
        if isinstance(Q, RemoteRows):
            return Q
        if isinstance(Q, da.Array):
            Q = checked_array(self.client, Q, "Q", self.shape[1])
            return DaskRows(Q, self._shards.shard_spec)
        return super()._queries(Q)

    def _computed(self, values: Any, name: str) -> Any:
        """A Dask collection brought to the client, or anything else as it is."""
        if not dask.is_dask_collection(values):
            return values
        check_fixed_order(values, name)
        with TaskGroup(self.client) as tasks:
            tasks.add([future := self.client.compute(values)])
            return result_of(future)

    def _now(self) -> Snapshot:
        self._shards.check_open()
        return Snapshot((Segment(ClusterSearch(self._shards), 0, len(self)),))

    def _now_among(self, among: Array) -> tuple[Snapshot, Mask]:
        return self._now(), IdTable(len(self), None, 0).mask_of(among)


def _check_picklable(metric: Metric, parameters: dict[str, Any]) -> None:
    try:
        cloudpickle.dumps((metric, parameters))
    except (pickle.PicklingError, TypeError) as error:
        raise InputError(
            f"The metric cannot be sent to the workers ({error}). Give a function and parameters "
            "that can be pickled."
        ) from None

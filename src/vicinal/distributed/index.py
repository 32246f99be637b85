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
from vicinal.distributed.inputs import Chunks, ChunkSource, check_fixed_order, checked_array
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

    It has the queries of `vicinal.Index`, and gives the same bits. They also take a Dask array.
    The workers' memory is freed by `close`, by leaving a `with` block, or with the last reference.

    Parameters
    ----------
    X : dask.array.Array of shape (rows, columns)
        The training rows, in any chunks. If a worker dies, its chunks are computed again. Should
        they then differ, queries are refused.
    metric : str or callable, default="euclidean"
        As in `vicinal.Index`, except "gower", "nan_euclidean" and "precomputed".
    metric_params : dict, optional
        The metric's parameters, such as Minkowski's `p` and `w`.
    client : dask.distributed.Client, optional
        The default is the current one.
    device : str, optional
        "cuda" or "cuda:N" screens on each worker's GPU. The answers are the same.

    Attributes
    ----------
    shape : tuple of int
        The numbers of rows and columns.
    metric : str or callable
        The metric as it was given.
    metric_params : dict
        Its parameters, with those that were estimated from `X` filled in.
    client : dask.distributed.Client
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
            spec = shard_spec(
                metric, ChunkSource(self.client, chunks), self.metric_params, self._plan
            )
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
        """A stand-in for the training rows. It and its slices serve as queries to this index."""
        return ShardRows(self._shards)

    def _queries(self, Q: Any) -> Any:
        if isinstance(Q, ShardRows) and not Q.belong_to(self._shards):
            raise InputError("These are the rows of another index. Query with its Dask array.")
        if isinstance(Q, RemoteRows):
            return Q
        if isinstance(Q, da.Array):
            return DaskRows(
                checked_array(self.client, Q, "Q", self.shape[1]), self._shards.shard_spec
            )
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

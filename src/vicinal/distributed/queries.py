"""Queries on their way to the workers: from the client, from a Dask array or from the shards."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NoReturn

import dask.array as da
import numpy as np
from distributed import Future

from vicinal.base.arrays import Array, Integers
from vicinal.base.errors import InputError
from vicinal.base.threads import spans
from vicinal.distributed.inputs import Chunks, ChunkSpec
from vicinal.distributed.shards import Shards
from vicinal.distributed.tasks import MESSAGE_BYTES, TaskGroup
from vicinal.distributed.worker import take_rows
from vicinal.search.metrics.catalog import main_name
from vicinal.search.segments.shard import ShardSpec
from vicinal.search.validation import check_finite

# Called with a task group, the shards' locations, a slice of the queries and a worker. It returns
# those queries, checked, or their future on that worker.
QueryLoader = Callable[[TaskGroup, Sequence[str], slice, str], Any]

_INLINE_BYTES = 1 << 14  # smaller queries go inside each task, which saves a transfer


class RemoteRows(ABC):
    """Rows that stay on the cluster. A slice or ascending positions select some of them."""

    shape: tuple[int, int]

    @abstractmethod
    def __getitem__(self, chosen: slice | Integers) -> "RemoteRows": ...

    @abstractmethod
    def loader(self, tasks: TaskGroup) -> QueryLoader:
        """Return a loader of these rows, which can be used as long as `tasks` lasts."""

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        return f"<{len(self):,} rows of {self.shape[1]:,} columns on a cluster>"

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        raise InputError(
            "The rows of a distributed index stay on its workers. To have them here, compute the "
            "Dask array that it was built from."
        )


class DaskRows(RemoteRows):
    """Queries in a Dask array. `first` is the number of its first row in error messages."""

    def __init__(self, array: da.Array, shard_spec: ShardSpec, first: int = 0) -> None:
        self._array, self._shard_spec, self._first = array, shard_spec, first
        self.shape = array.shape

    def __getitem__(self, chosen: slice | Integers) -> "DaskRows":
        start = (chosen.start or 0) if isinstance(chosen, slice) else 0
        return DaskRows(self._array[chosen], self._shard_spec, self._first + start)

    def loader(self, tasks: TaskGroup) -> QueryLoader:
        return partial(self._load, Chunks(tasks, self._array, "Q"))

    def _load(
        self, chunks: Chunks, tasks: TaskGroup, _locations: Sequence[str], span: slice, worker: str
    ) -> Future:
        first = None if main_name(self._shard_spec.metric) == "pyfunc" else self._first + span.start
        return tasks.relay(worker, _join_queries, *chunks.parts(tasks, span), first)


class ShardRows(RemoteRows):
    """Some or all of the index's own rows, as queries."""

    def __init__(self, shards: Shards, numbers: range | Integers | None = None) -> None:
        self.shards = shards
        self._numbers = range(shards.shape[0]) if numbers is None else numbers
        self.shape = len(self._numbers), shards.shape[1]

    def __getitem__(self, chosen: slice | Integers) -> "ShardRows":
        numbers = self._numbers
        if isinstance(chosen, slice) and chosen.step in (None, 1):
            return ShardRows(self.shards, numbers[chosen])
        chosen = np.asarray(chosen)
        are_positions = chosen.ndim == 1 and chosen.dtype.kind in "iu"
        if not (are_positions and (np.diff([-1, *chosen.tolist(), len(self)]) > 0).all()):
            raise InputError("Select rows on a cluster by a slice, or by ascending positions.")
        chosen = chosen.astype(np.int64)
        some = chosen + numbers.start if isinstance(numbers, range) else numbers[chosen]
        return ShardRows(self.shards, some)

    def loader(self, tasks: TaskGroup) -> QueryLoader:
        return self._load

    def _load(self, tasks: TaskGroup, locations: Sequence[str], span: slice, worker: str) -> Future:
        shards, numbers = self.shards, self._numbers[span]
        parts = [
            tasks.pin(locations[i], take_rows, shards.futures[i], shards.checksums[i], numbers)
            for i in shards.containing(numbers)
        ]
        return tasks.relay(worker, _join_in_row_order, parts)


def local_loader(queries: Array, shard_spec: ShardSpec) -> QueryLoader:
    """Return a loader of queries that are in the client's memory."""

    def load(tasks: TaskGroup, _locations: Sequence[str], span: slice, worker: str) -> Any:
        rows = np.ascontiguousarray(queries[span])
        shard_spec.check(rows, "Q", span.start)
        if rows.nbytes <= _INLINE_BYTES:
            return rows
        pieces = [rows[some] for some in spans(len(rows), MESSAGE_BYTES // rows[0].nbytes)]
        parts = [tasks.send(piece, worker) for piece in pieces]
        return parts[0] if len(parts) == 1 else tasks.relay(worker, np.concatenate, parts)

    return load


def _join_queries(spec: ChunkSpec, parts: list[Any], sizes: list[int], first: int | None) -> Array:
    rows = spec.joined(parts, sizes)
    if first is not None:
        check_finite(rows, "Q", first)
    return rows


def _join_in_row_order(parts: list[tuple[Integers, Array]]) -> Array:
    if len(parts) == 1:
        return parts[0][1]
    numbers, rows = map(np.concatenate, zip(*parts, strict=True))
    return rows[np.argsort(numbers, kind="stable")]

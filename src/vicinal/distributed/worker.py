"""What runs on a worker: a shard in its memory, and the tasks that build and search it."""

import zlib
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from threading import Lock
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from distributed import Worker, get_worker

from vicinal.base.arrays import Array, Integers
from vicinal.base.errors import InputError
from vicinal.base.progress import shown_by
from vicinal.base.threads import in_threads, spans
from vicinal.distributed.inputs import ChunkSpec
from vicinal.kernels.neighborhoods import Ranked, merged, nothing_found
from vicinal.search.gpu.devices import checked_device
from vicinal.search.segments.shard import Request, Shard, ShardSpec
from vicinal.search.validation import stored_type

_SCREEN_BYTES_A_VALUE, _SCREEN_BYTES_A_ROW = 1.5, 16
_CHECKSUM_VALUES = 1 << 20

_locks: WeakKeyDictionary[Worker, Lock] = WeakKeyDictionary()


class WorkerShard:
    """Some runs of consecutive rows of the index, joined into one array, and their search.

    A pickle, as when Dask spills or moves it, holds the rows alone. They are indexed again when
    they are next searched.
    """

    def __init__(
        self, shard_spec: ShardSpec, rows: Array, runs: list[slice], checksum: int
    ) -> None:
        self.shard_spec, self.rows, self.runs, self.checksum = shard_spec, rows, runs, checksum
        self._shard: Shard | None = None
        self._nbytes = rows.nbytes

    def __reduce__(self) -> tuple[Any, ...]:
        return WorkerShard, (self.shard_spec, self.rows, self.runs, self.checksum)

    def __sizeof__(self) -> int:
        """Dask asks only once, so this counts the screen that the first large query builds."""
        screen = _SCREEN_BYTES_A_VALUE * self.rows.size + _SCREEN_BYTES_A_ROW * len(self.rows)
        return self._nbytes + int(screen if self.shard_spec.space else 0)

    def __repr__(self) -> str:
        return f"<Shard of {len(self.rows):,} rows>"

    def check(self, first_checksum: int) -> None:
        """Refuse a shard that was built again from other rows than at first."""
        if self.checksum != first_checksum:
            raise InputError(
                "A worker was lost, and its rows of X came out differently when they were computed "
                "again, as when a file has changed. Build the index again."
            )

    def indexed(self, threads: int) -> Shard:
        if self._shard is None:
            plan = self.shard_spec.plan
            plan = replace(plan, n_jobs=threads, device=checked_device(plan.device))
            self._shard = Shard(self.shard_spec, self.rows, self.runs, plan)
            self._nbytes += self._shard.nbytes
        return self._shard


def build_shard(
    shard_spec: ShardSpec, spec: ChunkSpec, parts: list[Any], sizes: list[int], runs: list[slice]
) -> WorkerShard:
    space = shard_spec.space
    # Joined in the type that the search stores, the rows need no second copy.
    as_stored = space and not space.row_map and shard_spec.scale.offsets is None
    with worker_lock() as threads:
        rows = spec.joined(parts, sizes, stored_type(spec.dtype) if as_stored else None)
        shard = WorkerShard(shard_spec, rows, runs, _checksum(rows, threads))
        shard.indexed(threads)
    return shard


def checksum_of(shard: WorkerShard) -> int:
    return shard.checksum


def take_rows(
    shard: WorkerShard, checksum: int, numbers: range | Integers
) -> tuple[Integers, Array]:
    """Of some ascending row numbers, return those that are in this shard, and their rows."""
    shard.check(checksum)
    if isinstance(numbers, range):
        numbers = np.arange(numbers.start, numbers.stop)
    starts, stops = np.array([(run.start, run.stop) for run in shard.runs]).T
    runs, shifts = starts.searchsorted(numbers, "right") - 1, stops - np.cumsum(stops - starts)
    here = (runs >= 0) & (numbers < stops[runs])
    return numbers[here], shard.rows[numbers[here] - shifts[runs[here]]]


def search_shard(
    shard: WorkerShard,
    checksum: int,
    queries: Array,
    request: Request,
    so_far: Ranked | None,
    is_last: bool,
) -> Any:
    """Search a shard, and merge its answer with that of the shards searched `so_far`."""
    shard.check(checksum)
    with worker_lock() as threads:
        so_far = so_far or nothing_found(len(queries))
        found = shard.indexed(threads).search(queries, request, so_far)
        return found.final(request.k, request.by_index) if is_last else found


def merge_results(parts: list[Ranked], k: int | None, by_index: bool, is_last: bool) -> Any:
    """The last merge of some queries gives what the client receives."""
    found = merged(parts, k)
    return found.final(k, by_index) if is_last else found


@contextmanager
def worker_lock() -> Iterator[int]:
    """Let one task at a time use all of the worker's threads, and yield their number.

    Dask cannot stop a running task, so the search looks for its own cancellation whenever it
    reports progress.
    """
    worker = get_worker()
    state = worker.state.tasks[worker.get_current_task()]

    def stop_if_cancelled(_done: int) -> None:
        if state.state == "cancelled":
            raise CancelledError

    with _locks.setdefault(worker, Lock()), shown_by(lambda *_: nullcontext(stop_if_cancelled)):
        stop_if_cancelled(0)
        yield worker.state.nthreads


def _checksum(rows: Array, threads: int) -> int:
    def of_piece(span: slice) -> int:
        with np.errstate(all="ignore"):  # a long double has padding, which holds anything
            return zlib.crc32((rows[span].astype(float) if rows.itemsize > 8 else rows[span]).data)

    pieces = spans(len(rows), _CHECKSUM_VALUES // rows.shape[1])
    sums = in_threads(of_piece, pieces, threads, 4e-10 * rows.nbytes)
    return zlib.crc32(np.fromiter(sums, np.uint32).data)

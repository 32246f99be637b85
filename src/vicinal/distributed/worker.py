"""What runs on a worker: a shard in its memory, and the tasks that build and search it."""

import zlib
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, nullcontext
from threading import Lock
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from distributed import Worker, get_worker

from vicinal.base.arrays import Array, Floats, Integers
from vicinal.base.errors import InputError
from vicinal.base.progress import shown_by
from vicinal.base.threads import in_threads, spans
from vicinal.distributed.inputs import ChunkSpec
from vicinal.search.gpu.devices import checked_device
from vicinal.search.shards.ranked import Ranked, merged
from vicinal.search.shards.shard import Recipe, Shard
from vicinal.search.values import stored_type

# Turns the last merged result of some queries into what the client receives. None on earlier tasks.
Finish = Callable[[Ranked], Any] | None

_SCREEN_BYTES_A_VALUE, _SCREEN_BYTES_A_ROW = 1.5, 16
_CHECKSUM_VALUES = 1 << 20

_locks: WeakKeyDictionary[Worker, Lock] = WeakKeyDictionary()


class WorkerShard:
    """Some runs of consecutive rows of the index, joined into one array, and their search.

    A pickle, as when Dask spills or moves it, holds the rows alone. They are indexed again when
    they are next searched.
    """

    def __init__(self, recipe: Recipe, rows: Array, runs: list[slice], checksum: int) -> None:
        self.recipe, self.rows, self.runs, self.checksum = recipe, rows, runs, checksum
        self._starts = np.array([run.start for run in runs])
        self._stops = np.array([run.stop for run in runs])
        self._local_stops = np.cumsum(self._stops - self._starts)
        self._shifts = self._stops - self._local_stops
        self._shard: Shard | None = None
        self._nbytes = rows.nbytes

    def __reduce__(self) -> tuple[Any, ...]:
        return WorkerShard, (self.recipe, self.rows, self.runs, self.checksum)

    def __sizeof__(self) -> int:
        """Dask asks only once, so this counts the screen that the first large query builds."""
        screen = _SCREEN_BYTES_A_VALUE * self.rows.size + _SCREEN_BYTES_A_ROW * len(self.rows)
        return self._nbytes + int(screen if self.recipe.space else 0)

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
            device = self.recipe.device and checked_device(self.recipe.device)
            self._shard = self.recipe._replace(device=device).shard(self.rows, 0, threads)
            self._nbytes += self._shard.nbytes
        return self._shard

    def renumbered(self, found: Ranked) -> Ranked:
        """Turn positions in this shard into row numbers of the whole index."""
        runs = np.searchsorted(self._local_stops[:-1], found.indices, "right")
        return found._replace(indices=found.indices + self._shifts[runs])

    def find_rows(self, numbers: Integers) -> tuple[Integers, Array]:
        """Of some ascending row numbers, return those that are in this shard, and their rows."""
        runs = np.searchsorted(self._starts, numbers, "right") - 1
        here = (runs >= 0) & (numbers < self._stops[runs])
        return numbers[here], self.rows[numbers[here] - self._shifts[runs[here]]]


def build_shard(
    recipe: Recipe, spec: ChunkSpec, parts: list[Any], sizes: list[int], runs: list[slice]
) -> WorkerShard:
    space = recipe.space
    # Joined in the type that the search stores, the rows need no second copy.
    as_stored = space and not space.row_map and recipe.scale.offsets is None
    with worker_lock() as threads:
        rows = spec.joined(parts, sizes, stored_type(spec.dtype) if as_stored else None)
        shard = WorkerShard(recipe, rows, runs, _checksum(rows, threads))
        try:
            shard.indexed(threads)
        except InputError:
            _check_runs(shard)
            raise
    return shard


def checksum_of(shard: WorkerShard) -> int:
    return shard.checksum


def take_rows(
    shard: WorkerShard, checksum: int, numbers: range | Integers
) -> tuple[Integers, Array]:
    shard.check(checksum)
    if isinstance(numbers, range):
        numbers = np.arange(numbers.start, numbers.stop)
    return shard.find_rows(numbers)


def search_nearest(
    shard: WorkerShard, checksum: int, queries: Array, k: int, so_far: Ranked | None, finish: Finish
) -> Any:
    """Search a shard, and merge its answer with that of the shards searched `so_far`."""
    shard.check(checksum)
    with worker_lock() as threads:
        thresholds = None if so_far is None else so_far.thresholds(k)
        found = shard.renumbered(shard.indexed(threads).nearest(queries, k, thresholds))
        return merge_results([found] if so_far is None else [so_far, found], k, finish)


def search_within(
    shard: WorkerShard,
    checksum: int,
    queries: Array,
    radii: Floats,
    so_far: Ranked | None,
    finish: Finish,
) -> Any:
    shard.check(checksum)
    with worker_lock() as threads:
        found = shard.renumbered(shard.indexed(threads).within(queries, radii))
        return merge_results([found] if so_far is None else [so_far, found], None, finish)


def merge_results(parts: list[Ranked], k: int | None, finish: Finish) -> Any:
    found = merged(parts, k)
    return finish(found) if finish else found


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


def _check_runs(shard: WorkerShard) -> None:
    """Name the first NaN or infinity by its row in the whole index.

    The error also gets a `run_start`, by which the client picks the first among all the shards.
    """
    stops = np.cumsum([run.stop - run.start for run in shard.runs])
    for run, rows in zip(shard.runs, np.split(shard.rows, stops[:-1]), strict=True):
        try:
            shard.recipe.check(rows, "X", run.start)
        except InputError as error:
            vars(error)["run_start"] = run.start
            raise error from None

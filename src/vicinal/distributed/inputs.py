"""A Dask array of rows or queries: checked, and held in chunks on the workers."""

import re
from bisect import bisect
from collections import deque
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
from dask.utils import key_split
from distributed import Client, Future, futures_of

from vicinal.base.arrays import Array, is_sparse
from vicinal.base.errors import InputError
from vicinal.base.progress import task
from vicinal.distributed.tasks import TaskGroup, locate, result_of, wait_for
from vicinal.search.exact.scaling import Result, RowSource, with_one_blas_thread
from vicinal.search.validation import as_matrix, check_real, check_shape

_BLOCKS_A_TASK, _TASKS_AHEAD = 16, 32
_RESULT_VALUES = 1 << 20  # in a task's results, if each is a square matrix
# The inner tasks of a Dask frame's shuffles. Their names are all that Dask shows of them.
_SHUFFLING = re.compile(r"(shuffle|hash-join)-transfer|split-\w*shuffle|shuffle-partition")


def checked_array(client: Client, array: da.Array, name: str, width: int | None = None) -> da.Array:
    """Check an array's type and shape, and return it with chunks of known sizes.

    Finding unknown sizes computes the array, so then it is persisted.
    """
    check_real(array.dtype, name)
    check_fixed_order(array, name)
    if array.ndim == 2 and np.isnan(array.shape).any():
        array = client.persist(array)
        by_key = {future.key: future for future in futures_of(array)}
        with TaskGroup(client) as tasks:
            down = [by_key[array.name, i, 0] for i in range(array.numblocks[0])]
            across = [by_key[array.name, 0, j] for j in range(array.numblocks[1])]
            tasks.add(shapes := client.map(np.shape, down + across, pure=False))
            heights, widths = zip(*map(result_of, shapes), strict=True)
        sizes = heights[: len(down)], widths[len(down) :]
        array = da.Array(array.dask, array.name, sizes, meta=np.empty((0, 0), array.dtype))
    check_shape(array.shape, name, width)
    return array


def check_fixed_order(collection: Any, name: str) -> None:
    """Refuse a lazy frame after a shuffle. Dask may order each of its columns differently."""
    if any(map(_SHUFFLING.search, set(map(key_split, collection.__dask_graph__())))):
        raise InputError(
            f"{name} comes from a Dask frame that is shuffled, sorted or joined, so its rows can "
            "come in another order each time. Run frame = client.persist(frame), or save the "
            "frame, and take all the columns from that."
        )


class ChunkSpec(NamedTuple):
    """What a Dask array declares about its chunks, which each is checked against on its worker."""

    name: str  # of the array, in messages
    width: int
    dtype: np.dtype[Any]

    def checked(self, chunk: Any, size: int) -> Array:
        if is_sparse(chunk):
            raise InputError(
                f"{self.name} has sparse chunks, and a cluster needs dense ones. Convert them with "
                "map_blocks, or use vicinal.Index."
            )
        rows = as_matrix(chunk, f"Each chunk of {self.name}", self.width)
        if len(rows) != size or not np.can_cast(rows.dtype, self.dtype):
            raise InputError(
                f"A chunk of {self.name} has {len(rows)} rows of {rows.dtype}, but the Dask array "
                f"declares {size} of {self.dtype}. Give it its true chunks and dtype."
            )
        return rows

    def joined(self, parts: list[Any], sizes: list[int], dtype: Any = None) -> Array:
        """Check some chunks or parts of chunks, and copy them into one array in C order."""
        rows = np.empty((sum(sizes), self.width), dtype or self.dtype)
        return np.concatenate(list(map(self.checked, parts, sizes)), out=rows)


class Chunks(RowSource):
    """A checked array in the workers' memory, addressed by row. It lasts as long as `tasks`.

    The statistics that a metric needs of all the rows are computed on the workers.
    """

    def __init__(self, tasks: TaskGroup, array: da.Array, name: str) -> None:
        super().__init__(array.shape, array.dtype.newbyteorder("="))
        self._client, self.spec = tasks.client, ChunkSpec(name, self.width, self.dtype)
        array = tasks.client.persist(array.rechunk({1: -1}, method="tasks"))
        tasks.add(futures := futures_of(array))
        by_key, sizes = {future.key: future for future in futures}, array.chunks[0]
        self._futures = [by_key[array.name, i, 0] for i, size in enumerate(sizes) if size]
        self._bounds = [0, *accumulate(map(int, filter(None, sizes)))]
        self.spans = [slice(*ends) for ends in pairwise(self._bounds)]

    @cached_property
    def locations(self) -> list[str]:
        """The worker that first held each chunk."""
        with task("Reading", len(self._futures)) as advance:
            wait_for(self._client, self._futures, advance)
        return locate(self._client, self._futures)

    def parts(self, tasks: TaskGroup, *wanted: slice, step: int = 1) -> tuple[Any, ...]:
        """Return the arguments of `ChunkSpec.joined` for the wanted rows.

        A chunk is cut on its own worker, so that only the wanted rows are transferred.
        """
        parts, sizes = [], []
        for span in wanted:
            row = span.start
            while row < span.stop:
                number = bisect(self._bounds, row) - 1
                whole, part = self.spans[number], self._futures[number]
                rows = range(row, min(span.stop, whole.stop), step)
                if len(rows) < (size := whole.stop - whole.start):
                    cut = slice(row - whole.start, rows.stop - whole.start, step)
                    part = tasks.relay(self.locations[number], _cut, part, self.spec, size, cut)
                parts.append(part)
                sizes.append(len(rows))
                row = rows[-1] + step
        return self.spec, parts, sizes

    def every(self, step: int) -> Array:
        with TaskGroup(self._client) as tasks:
            parts = self.parts(tasks, slice(0, self.size), step=step)
            return result_of(tasks.submit(ChunkSpec.joined, *parts))

    def over_blocks(self, function: Callable[[Array], Result]) -> Iterator[Result]:
        """Each task takes several blocks, and a few tasks run ahead of the caller."""
        size = self.block_size * max(1, min(_BLOCKS_A_TASK, _RESULT_VALUES // self.width**2))
        with TaskGroup(self._client) as tasks:
            work, ahead = (tasks.send_pickled(function), self.block_size), deque[Future]()
            for start in range(0, self.size, size):
                parts = self.parts(tasks, span := slice(start, min(start + size, self.size)))
                location = self.locations[bisect(self._bounds, (start + span.stop) // 2) - 1]
                ahead.append(tasks.submit(_map_blocks, *parts, *work, worker=location))
                if len(ahead) == _TASKS_AHEAD:
                    yield from result_of(ahead.popleft())
            for future in ahead:
                yield from result_of(future)


def _cut(chunk: Any, spec: ChunkSpec, size: int, cut: slice) -> Array:
    return spec.checked(chunk, size)[cut]


def _map_blocks(
    spec: ChunkSpec,
    parts: list[Any],
    sizes: list[int],
    function: Callable[[Array], Result],
    block_size: int,
) -> list[Result]:
    rows = spec.joined(parts, sizes)
    starts = range(0, len(rows), block_size)
    return [with_one_blas_thread(function, rows[start : start + block_size]) for start in starts]

"""A Dask array's rows in the memory of the workers, addressed by their numbers."""

import re
from collections import deque
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
from dask.utils import key_split
from distributed import Client, futures_of

from vicinal.base.arrays import Array
from vicinal.base.errors import InputError
from vicinal.base.progress import task
from vicinal.base.threads import spans
from vicinal.distributed.waiting import homes_of, result_of, settle
from vicinal.distributed.work import Work
from vicinal.search.metrics.reading import is_sparse
from vicinal.search.survey import Result, Survey, of_block
from vicinal.search.values import as_matrix, check_finite, check_shape

_BLOCKS_A_TASK, _TASKS_AHEAD = 16, 32
_RESULT_VALUES = 1 << 20  # in a task's results, if each is a square matrix
# The inner tasks of a Dask frame's shuffles. Their names are all that Dask shows of them.
_SHUFFLING = re.compile(r"(shuffle|hash-join)-transfer|split-\w*shuffle|shuffle-partition")


class Form(NamedTuple):
    """What a Dask array says of its chunks, and its name in messages."""

    name: str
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
        """A new array in C order."""
        rows = np.empty((sum(sizes), self.width), dtype or self.dtype)
        return np.concatenate(list(map(self.checked, parts, sizes)), out=rows)


def check_fixed_order(collection: Any, name: str) -> None:
    """Dask plans each use of a lazy frame anew, so after a shuffle its columns do not line up."""
    if any(map(_SHUFFLING.search, set(map(key_split, collection.__dask_graph__())))):
        raise InputError(
            f"{name} comes from a Dask frame that is shuffled, sorted or joined, so its rows can "
            "come in another order each time. Run frame = client.persist(frame), or save the "
            "frame, and take all the columns from that."
        )


def checked_array(client: Client, array: da.Array, name: str, width: int | None = None) -> da.Array:
    """The array with chunks of known sizes. Finding them out computes it, so then it is kept."""
    if array.dtype.kind not in "biuf":
        raise InputError(f"{name} must hold real numbers, not {array.dtype}. Encode it first.")
    check_fixed_order(array, name)
    if array.ndim == 2 and np.isnan(array.shape).any():
        array = client.persist(array)
        by_key = {future.key: future for future in futures_of(array)}
        with Work(client) as work:
            down = [by_key[array.name, i, 0] for i in range(array.numblocks[0])]
            across = [by_key[array.name, 0, j] for j in range(array.numblocks[1])]
            work.adopt(shapes := client.map(np.shape, down + across, pure=False))
            heights, widths = zip(*map(result_of, shapes), strict=True)
        sizes = heights[: len(down)], widths[len(down) :]
        array = da.Array(array.dask, array.name, sizes, meta=np.empty((0, 0), array.dtype))
    check_shape(array.shape, name, width)
    return array


class Chunks:
    """Computes a checked array, which stays on the workers as long as the `work` lasts."""

    def __init__(self, work: Work, array: da.Array, name: str) -> None:
        self._client = work.client
        self.form = Form(name, array.shape[1], array.dtype.newbyteorder("="))
        array = work.client.persist(array.rechunk({1: -1}, method="tasks"))
        work.adopt(futures := futures_of(array))
        by_key, sizes = {future.key: future for future in futures}, array.chunks[0]
        self._futures = [by_key[array.name, i, 0] for i, size in enumerate(sizes) if size]
        self._bounds = np.cumsum([0, *filter(None, sizes)])
        self.spans = [slice(*ends) for ends in pairwise(self._bounds.tolist())]

    @cached_property
    def homes(self) -> list[str]:
        """The worker that first held each chunk."""
        with task("Reading", len(self._futures)) as advance:
            settle(self._client, self._futures, advance)
        return homes_of(self._client, self._futures)

    def home_of(self, row: int) -> str:
        return self.homes[self._chunk_of(row)]

    def _chunk_of(self, row: int) -> int:
        return int(np.searchsorted(self._bounds, row, "right")) - 1

    def parts(self, work: Work, *wanted: slice, step: int = 1) -> tuple[list[Any], list[int]]:
        """Futures of the wanted rows, and their sizes. Chunks are cut where they are, so that only
        these rows travel."""
        parts, sizes = [], []
        for span in wanted:
            row = span.start
            while row < span.stop:
                number = self._chunk_of(row)
                whole, part = self.spans[number], self._futures[number]
                rows = range(row, min(span.stop, whole.stop), step)
                if len(rows) < (size := whole.stop - whole.start):
                    cut = slice(row - whole.start, rows.stop - whole.start, step)
                    part = work.submit(
                        _cut, part, self.form, size, cut, worker=self.homes[number], urgent=True
                    )
                parts.append(part)
                sizes.append(len(rows))
                row = rows[-1] + step
        return parts, sizes


def _cut(chunk: Any, form: Form, size: int, cut: slice) -> Array:
    return form.checked(chunk, size)[cut]


class ChunkSurvey(Survey):
    def __init__(self, client: Client, chunks: Chunks) -> None:
        super().__init__((chunks.spans[-1].stop, chunks.form.width), chunks.form.dtype)
        self._client, self._chunks = client, chunks

    def every(self, step: int) -> Array:
        with Work(self._client) as work:
            parts, sizes = self._chunks.parts(work, slice(0, self.size), step=step)
            return result_of(work.submit(_joined, self._chunks.form, parts, sizes))

    def over_blocks(self, function: Callable[[Array], Result]) -> Iterator[Result]:
        blocks = max(1, min(_BLOCKS_A_TASK, _RESULT_VALUES // self.width**2))
        size = blocks * self.block_size
        starts = range(0, self.size, size)
        with Work(self._client) as work:
            stretches = [slice(start, min(start + size, self.size)) for start in starts]
            sent = work.send_pickled(function)
            for results in self._in_order(work, stretches, _each_block, sent, self.block_size):
                yield from results

    def check_finite(self) -> None:
        """The workers name the row, so that no block comes to the client."""
        if self.dtype.kind == "f":
            with Work(self._client) as work:
                stretches = spans(self.size, _BLOCKS_A_TASK * self.block_size)
                list(self._in_order(work, stretches, _check_finite))

    def _in_order(
        self, work: Work, stretches: list[slice], function: Callable[..., Any], *arguments: Any
    ) -> Iterator[Any]:
        chunks, ahead = self._chunks, deque[Any]()
        for span in stretches:
            rows = chunks.form, *chunks.parts(work, span)
            home = chunks.home_of((span.start + span.stop) // 2)
            ahead.append(work.submit(function, *rows, span.start, *arguments, worker=home))
            if len(ahead) == _TASKS_AHEAD:
                yield result_of(ahead.popleft())
        yield from map(result_of, ahead)


def _joined(form: Form, parts: list[Any], sizes: list[int]) -> Array:
    return form.joined(parts, sizes)


def _each_block(
    form: Form,
    parts: list[Any],
    sizes: list[int],
    _first: int,
    function: Callable[[Array], Result],
    block_size: int,
) -> list[Result]:
    rows = form.joined(parts, sizes)
    starts = range(0, len(rows), block_size)
    return [of_block(function, rows[start : start + block_size]) for start in starts]


def _check_finite(form: Form, parts: list[Any], sizes: list[int], first: int) -> None:
    for part, size in zip(parts, sizes, strict=True):
        check_finite(form.checked(part, size), form.name, first)
        first += size

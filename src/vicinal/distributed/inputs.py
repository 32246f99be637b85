"""The Dask array to search: read from a folder, checked, and held in chunks on the workers."""

import re
from collections import deque
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from itertools import pairwise
from pathlib import Path
from tokenize import TokenError
from typing import Any, NamedTuple
from uuid import uuid4

import dask.array as da
import numpy as np
from dask.utils import key_split
from distributed import Client, futures_of

from vicinal.base.arrays import Array, is_sparse
from vicinal.base.errors import InputError
from vicinal.base.files import PathLike
from vicinal.base.progress import task
from vicinal.base.threads import spans
from vicinal.distributed.tasks import TaskGroup, locate, result_of, wait_for
from vicinal.search.exact.scaling import Result, RowSource, with_one_blas_thread
from vicinal.search.validation import as_matrix, check_finite, check_shape, has_wide_integers

_FILE_CHUNK_BYTES = 1 << 26
_BLOCKS_A_TASK, _TASKS_AHEAD = 16, 32
_RESULT_VALUES = 1 << 20  # in a task's results, if each is a square matrix
# The inner tasks of a Dask frame's shuffles. Their names are all that Dask shows of them.
_SHUFFLING = re.compile(r"(shuffle|hash-join)-transfer|split-\w*shuffle|shuffle-partition")


def read_shards(folder: PathLike) -> da.Array:
    """The rows of a folder's `.npy` files as one Dask array. Only their headers are read here.

    Parameters
    ----------
    folder : str or path-like
        Every worker must see it at the same absolute path. The files are taken in natural order,
        with part-2 before part-10. Hidden files and subfolders are left out.

    Returns
    -------
    dask.array.Array
        Its type holds the values of all the files.
    """
    files = [_read_header(path) for path in _npy_paths(Path(folder).absolute())]
    first, width = files[0].path, files[0].shape[1]
    for file in files:
        if file.shape[1] != width:
            raise InputError(
                f"{file.path} has {file.shape[1]} columns, but {first} has {width}. "
                "All shards must have the same columns."
            )
    if not (files := [file for file in files if file.shape[0]]):
        raise InputError(f"The .npy files in {folder} have no rows.")
    dtype = np.result_type(*{file.dtype for file in files}).newbyteorder("=")
    most = _FILE_CHUNK_BYTES // (width * dtype.itemsize)
    pieces = [(file, span) for file in files for span in spans(file.shape[0], most)]
    name = f"read-shards-{uuid4().hex}"
    graph = {(name, i, 0): (partial(_read_chunk, *piece, dtype),) for i, piece in enumerate(pieces)}
    sizes = tuple(span.stop - span.start for _, span in pieces)
    return da.Array(graph, name, (sizes, (width,)), meta=np.empty((0, 0), dtype))


class _NpyFile(NamedTuple):
    path: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]


def _npy_paths(folder: Path) -> list[Path]:
    try:
        paths = [
            path
            for path in folder.iterdir()
            if path.suffix.lower() == ".npy" and not path.name.startswith(".") and not path.is_dir()
        ]
    except OSError as error:
        raise InputError(
            f"Cannot list {folder}: {error.strerror}. Give a folder of .npy files."
        ) from None
    if not paths:
        raise InputError(f"{folder} has no .npy files. Write each shard there with numpy.save.")
    return sorted(paths, key=_natural_order)


def _natural_order(path: Path) -> tuple[list[Any], str]:
    parts = re.split(r"([0-9]+)", path.stem)
    return [int(part) if i % 2 else part for i, part in enumerate(parts)], path.name


def _read_header(path: Path) -> _NpyFile:
    try:
        rows = _mapped(path)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    if rows.dtype.kind not in "biuf":
        raise InputError(f"{path} must hold real numbers, not {rows.dtype}. Encode it first.")
    if rows.ndim != 2 or not rows.shape[1]:
        raise InputError(
            f"{path} must be 2-D, one point a row, but its shape is {rows.shape}. Reshape it."
        )
    return _NpyFile(str(path), rows.shape, rows.dtype)


def _read_chunk(file: _NpyFile, span: slice, dtype: np.dtype[Any]) -> Array:
    try:
        whole = _mapped(Path(file.path))
    except OSError as error:
        raise InputError(
            f"A worker cannot read {file.path}: {error.strerror}. "
            "Every worker must see the folder at this same path."
        ) from None
    if (whole.shape, whole.dtype) != (file.shape, file.dtype):
        raise InputError(
            f"A worker finds {whole.dtype} of shape {whole.shape} in {file.path}, which held "
            f"{file.dtype} of shape {file.shape}. The files must be the same for every worker, "
            "and must not change."
        )
    given, rows = whole[span], np.array(whole[span], dtype, order="C")
    with np.errstate(invalid="ignore"):
        if dtype.kind == "f" and has_wide_integers(given) and not _is_lossless(rows, given):
            raise InputError(
                f"{file.path} has integers too large for {dtype}, the type that the other shards "
                "need. Save all the shards with one type."
            )
    return rows


def _mapped(path: Path) -> Array:
    """Map a file into memory. This reads only its header, and refuses pickled objects."""
    try:
        with np.errstate(over="raise"):
            rows = np.lib.format.open_memmap(path, mode="r")
        if rows.offset + rows.nbytes != path.stat().st_size:
            raise ValueError("it is longer than its header says")
    except (ValueError, TypeError, SyntaxError, TokenError, ArithmeticError) as error:
        raise InputError(
            f"{path} is damaged, or is not an array of plain numbers ({error}). "
            "Write it again with numpy.save."
        ) from None
    return rows


def _is_lossless(floats: Array, integers: Array) -> bool:
    in_range = floats.max() < float(np.iinfo(integers.dtype).max)  # which rounds up
    return bool(in_range and (floats.astype(integers.dtype) == integers).all())


def checked_array(client: Client, array: da.Array, name: str, width: int | None = None) -> da.Array:
    """Check an array's type and shape, and return it with chunks of known sizes.

    Finding unknown sizes computes the array, so then it is persisted.
    """
    if array.dtype.kind not in "biuf":
        raise InputError(f"{name} must hold real numbers, not {array.dtype}. Encode it first.")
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


class Chunks:
    """A checked array in the workers' memory, addressed by row. It lasts as long as `tasks`."""

    def __init__(self, tasks: TaskGroup, array: da.Array, name: str) -> None:
        self._client = tasks.client
        self.spec = ChunkSpec(name, array.shape[1], array.dtype.newbyteorder("="))
        array = tasks.client.persist(array.rechunk({1: -1}, method="tasks"))
        tasks.add(futures := futures_of(array))
        by_key, sizes = {future.key: future for future in futures}, array.chunks[0]
        self._futures = [by_key[array.name, i, 0] for i, size in enumerate(sizes) if size]
        self._bounds = np.cumsum([0, *filter(None, sizes)])
        self.spans = [slice(*ends) for ends in pairwise(self._bounds.tolist())]

    @cached_property
    def locations(self) -> list[str]:
        """The worker that first held each chunk."""
        with task("Reading", len(self._futures)) as advance:
            wait_for(self._client, self._futures, advance)
        return locate(self._client, self._futures)

    def location_of(self, row: int) -> str:
        return self.locations[self._chunk_of(row)]

    def _chunk_of(self, row: int) -> int:
        return int(np.searchsorted(self._bounds, row, "right")) - 1

    def parts(self, tasks: TaskGroup, *wanted: slice, step: int = 1) -> tuple[list[Any], list[int]]:
        """Return futures of the wanted rows, and their sizes.

        A chunk is cut on its own worker, so that only the wanted rows are transferred.
        """
        parts, sizes = [], []
        for span in wanted:
            row = span.start
            while row < span.stop:
                number = self._chunk_of(row)
                whole, part = self.spans[number], self._futures[number]
                rows = range(row, min(span.stop, whole.stop), step)
                if len(rows) < (size := whole.stop - whole.start):
                    cut = slice(row - whole.start, rows.stop - whole.start, step)
                    part = tasks.submit(
                        _cut, part, self.spec, size, cut, worker=self.locations[number], urgent=True
                    )
                parts.append(part)
                sizes.append(len(rows))
                row = rows[-1] + step
        return parts, sizes


def _cut(chunk: Any, spec: ChunkSpec, size: int, cut: slice) -> Array:
    return spec.checked(chunk, size)[cut]


class ChunkSource(RowSource):
    """Computes the statistics that a metric needs of all the rows, on the workers."""

    def __init__(self, client: Client, chunks: Chunks) -> None:
        super().__init__((chunks.spans[-1].stop, chunks.spec.width), chunks.spec.dtype)
        self._client, self._chunks = client, chunks

    def every(self, step: int) -> Array:
        with TaskGroup(self._client) as tasks:
            parts, sizes = self._chunks.parts(tasks, slice(0, self.size), step=step)
            return result_of(tasks.submit(ChunkSpec.joined, self._chunks.spec, parts, sizes))

    def over_blocks(self, function: Callable[[Array], Result]) -> Iterator[Result]:
        blocks = max(1, min(_BLOCKS_A_TASK, _RESULT_VALUES // self.width**2))
        size = blocks * self.block_size
        starts = range(0, self.size, size)
        with TaskGroup(self._client) as tasks:
            ranges = [slice(start, min(start + size, self.size)) for start in starts]
            sent = tasks.send_pickled(function)
            for results in self._map_ranges(tasks, ranges, _map_blocks, sent, self.block_size):
                yield from results

    def check_finite(self) -> None:
        """The workers name the row, so that no block comes to the client."""
        if self.dtype.kind == "f":
            with TaskGroup(self._client) as tasks:
                ranges = spans(self.size, _BLOCKS_A_TASK * self.block_size)
                list(self._map_ranges(tasks, ranges, _check_finite))

    def _map_ranges(
        self, tasks: TaskGroup, ranges: list[slice], function: Callable[..., Any], *arguments: Any
    ) -> Iterator[Any]:
        """Yield a function's result for each range of rows, with a few tasks running ahead."""
        chunks, ahead = self._chunks, deque[Any]()
        for span in ranges:
            rows = chunks.spec, *chunks.parts(tasks, span)
            location = chunks.location_of((span.start + span.stop) // 2)
            ahead.append(tasks.submit(function, *rows, span.start, *arguments, worker=location))
            if len(ahead) == _TASKS_AHEAD:
                yield result_of(ahead.popleft())
        yield from map(result_of, ahead)


def _map_blocks(
    spec: ChunkSpec,
    parts: list[Any],
    sizes: list[int],
    _first: int,
    function: Callable[[Array], Result],
    block_size: int,
) -> list[Result]:
    rows = spec.joined(parts, sizes)
    starts = range(0, len(rows), block_size)
    return [with_one_blas_thread(function, rows[start : start + block_size]) for start in starts]


def _check_finite(spec: ChunkSpec, parts: list[Any], sizes: list[int], first: int) -> None:
    for part, size in zip(parts, sizes, strict=True):
        check_finite(spec.checked(part, size), spec.name, first)
        first += size

"""The pairs that a search finds, as CSV or as an .npz file, written a batch at a time."""

import os
import tempfile
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from vicinal.base.files import replacing
from vicinal.base.progress import Advance, task
from vicinal.data.table import Origin
from vicinal.kernels.neighborhoods import Neighborhoods
from vicinal.render.export import csv_header, csv_lines

_PAIRS_PER_BLOCK = 1 << 14
_TYPES = {"distances": "<f8", "indices": "<i8", "offsets": "<i8"}
_CHUNK_BYTES = 1 << 20


class PairTable:
    """CSV for one batch of queries after another.

    Rows are counted from 0, as in an `Index`. Those of a text file also get their line, and
    pictures their file.
    """

    def __init__(self, queries: Origin, rows: Origin) -> None:
        self._query_origin, self._row_origin = queries, rows
        self.n_queries = self.n_pairs = 0  # so far

    def blocks(self, found: Neighborhoods) -> Iterator[bytes]:
        """The lines of the next batch. The first batch also gets the header."""
        if not self.n_queries:
            yield csv_header(list(self._columns(found, 0, 0)))
        for start in range(0, len(found.indices), _PAIRS_PER_BLOCK):
            stop = min(start + _PAIRS_PER_BLOCK, len(found.indices))
            yield csv_lines(list(self._columns(found, start, stop).values()))
        self.n_queries += len(found.offsets) - 1
        self.n_pairs += len(found.indices)

    def _columns(self, found: Neighborhoods, start: int, stop: int) -> dict[str, NDArray[Any]]:
        first, last = np.searchsorted(found.offsets, [start, stop], "right") - 1
        offsets = found.offsets[first : last + 2]
        counts = np.diff(offsets.clip(start, stop))
        queries = np.repeat(np.arange(len(counts)) + first + self.n_queries, counts)
        neighbors = found.indices[start:stop]
        columns = {
            "query": queries,
            "rank": np.arange(start + 1, stop + 1) - np.repeat(offsets[:-1], counts),
            "neighbor": neighbors,
            "distance": found.distances[start:stop],
        }
        if self._query_origin.separator:
            columns["query_line"] = self._query_origin.lines[queries]
        if self._row_origin.separator:
            columns["neighbor_line"] = self._row_origin.lines[neighbors]
        if self._query_origin.files is not None:
            columns["query_file"] = self._query_origin.files[queries]
        if self._row_origin.files is not None:
            columns["neighbor_file"] = self._row_origin.files[neighbors]
        return columns


def write_arrays(batches: Iterable[Neighborhoods], path: Path, k: int | None) -> int:
    """Write `distances` and `indices` with k columns, or else flat with their `offsets`.

    Return the number of pairs.
    """
    names, pairs = list(_TYPES)[: 2 if k else 3], 0
    # A zip takes one member at a time, and a member starts with its length, so the values first go
    # to files of their own. Those are beside the result, as a temporary folder may be in memory.
    with replacing(path) as stream, ExitStack() as stack:
        folder = path.resolve().parent
        parts = {name: stack.enter_context(tempfile.TemporaryFile(dir=folder)) for name in names}
        if not k:
            parts["offsets"].write(bytes(8))
        for found in batches:
            values = found._replace(offsets=found.offsets[1:] + pairs)
            for name, file in parts.items():
                file.write(np.ascontiguousarray(getattr(values, name), _TYPES[name]).data)
            pairs += len(found.indices)
        total = sum(file.tell() for file in parts.values())
        with zipfile.ZipFile(stream, "w") as archive, task(f"Writing {path}", total) as advance:
            for name, file in parts.items():
                with file, archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    _copy_as_npy(file, member, _TYPES[name], k, advance)
    return pairs


def _copy_as_npy(
    file: IO[bytes], member: IO[bytes], dtype: str, k: int | None, advance: Advance
) -> None:
    count = file.seek(0, os.SEEK_END) // np.dtype(dtype).itemsize
    shape = (count // k, k) if k else (count,)
    header = {"descr": dtype, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(member, header)
    file.seek(0)
    while chunk := file.read(_CHUNK_BYTES):
        advance(member.write(chunk))

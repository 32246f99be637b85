"""Neighbors as a table with one line for each pair."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal.base.threads import in_threads, thread_count
from vicinal.data.table import Origin
from vicinal.render.number_lines import number_lines
from vicinal.render.predictions import csv_header, csv_lines
from vicinal.search.backend import Neighborhoods

_PAIRS_PER_BLOCK = 1 << 14
_BLOCKS_AT_ONCE = 16
_PAIRS_WORTH_COMPILING = 2000
_SECONDS_PER_PAIR = 1e-7


class PairTable:
    """CSV for one batch of queries after another.

    Rows are counted from 0, as in an `Index`. Those of a text file also get their line, and
    pictures their file.
    """

    def __init__(self, queries: Origin, rows: Origin) -> None:
        self._asked, self._rows = queries, rows
        self.queries = self.pairs = 0  # so far

    def blocks(self, found: Neighborhoods) -> Iterator[bytes]:
        """The lines of the next batch. The first batch also gets the header."""
        if not self.queries:
            yield csv_header(list(self._columns(found, 0, 0)))
        starts = range(0, len(found.indices), _PAIRS_PER_BLOCK)
        # A few at a time, or the text would pile up before a slow reader.
        for first in range(0, len(starts), _BLOCKS_AT_ONCE):
            some = starts[first : first + _BLOCKS_AT_ONCE]
            seconds = _SECONDS_PER_PAIR * _PAIRS_PER_BLOCK * len(some)
            yield from in_threads(partial(self._lines, found), some, thread_count(None), seconds)
        self.queries += len(found.offsets) - 1
        self.pairs += len(found.indices)

    def _lines(self, found: Neighborhoods, start: int) -> bytes:
        stop = min(start + _PAIRS_PER_BLOCK, len(found.indices))
        columns = list(self._columns(found, start, stop).values())
        are_numbers = all(values.dtype in (np.int64, np.float64) for values in columns)
        if are_numbers and len(found.indices) >= _PAIRS_WORTH_COMPILING:
            return number_lines(columns)
        return csv_lines(columns)

    def _columns(self, found: Neighborhoods, start: int, stop: int) -> dict[str, NDArray[Any]]:
        first, last = np.searchsorted(found.offsets, [start, stop], "right") - 1
        offsets = found.offsets[first : last + 2]
        counts = np.diff(offsets.clip(start, stop))
        owners = np.repeat(np.arange(len(counts)) + first + self.queries, counts)
        neighbors = found.indices[start:stop]
        columns = {
            "query": owners,
            "rank": np.arange(start + 1, stop + 1) - np.repeat(offsets[:-1], counts),
            "neighbor": neighbors,
            "distance": found.distances[start:stop],
        }
        if self._asked.separator:
            columns["query_line"] = self._asked.lines[owners]
        if self._rows.separator:
            columns["neighbor_line"] = self._rows.lines[neighbors]
        if self._asked.files is not None:
            columns["query_file"] = self._asked.files[owners]
        if self._rows.files is not None:
            columns["neighbor_file"] = self._rows.files[neighbors]
        return columns

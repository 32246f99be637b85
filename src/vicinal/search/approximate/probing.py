"""A searcher that finds the nearest rows within each query's nearest cells."""

from typing import Any

import numpy as np

from vicinal.search.approximate.cells import Cells
from vicinal.search.arrays import Array, Integers, integers, round_up
from vicinal.search.collect import Found
from vicinal.search.compiler import inline, kernel
from vicinal.search.rows import Rows
from vicinal.search.threads import run, spans
from vicinal.search.traverse import Passes
from vicinal.search.vectors import (
    bits,
    count_bits,
    largest,
    load,
    lowest_bit,
    maximum,
    minimum,
    select,
    splat,
    without_lowest_bit,
)

_TASK_QUERIES = 256


class Probing:
    """Each query searches its `probes` nearest cells, or all if those hold fewer than k rows.

    It serves one call, since `search` uses what the latest `arrange` found.
    """

    def __init__(self, cells: Cells, probes: int, k: int) -> None:
        self._cells, self._probes, self._k = cells, min(probes, len(cells.sizes)), k
        self.task_size = cells.task_size
        self._marks = np.empty((0, 0), np.uint8)

    def arrange(self, queries: Rows, threads: int) -> tuple[Integers, Integers]:
        cells, nearest = self._cells, integers(queries.size)
        self._marks = np.zeros((queries.size, -(-len(cells.sizes) // 8)), np.uint8)

        def mark(span: slice) -> None:
            scores = cells.ranking.scores(queries, np.arange(span.start, span.stop))
            nearest[span] = scores.argmin(axis=1)
            _mark_nearest(scores, cells.sizes, self._probes, self._k, self._marks[span])

        seconds = 1e-11 * queries.size * len(cells.sizes) * queries.width
        run(mark, spans(queries.size, _TASK_QUERIES), threads, seconds)
        return cells.grouped(nearest)

    def probed(self, queries: Rows) -> Array:
        """For each query and cell, whether the one searches the other."""
        self.arrange(queries, 1)
        count = len(self._cells.sizes)
        return np.unpackbits(self._marks, axis=1, count=count, bitorder="little").view(bool)

    def search(
        self, queries: Rows, members: Integers, homes: Integers, found: Found, stop: Array
    ) -> None:
        masks = np.zeros((round_up(len(self._cells.sizes), 8), -(-len(members) // 8)), np.uint8)
        _transpose(self._marks, members, masks)
        passes = Passes(self._cells.cell_of_node, masks)
        self._cells.search(queries, members, homes, found, stop, passes)


@inline
def _threshold(scores: Array, count: int) -> Any:
    """A value that the `count` least scores reach, and no others but those that tie with them."""
    lows, highs = splat(np.float32(np.inf), 16), splat(np.float32(-np.inf), 16)
    for start in range(0, len(scores), 16):
        values = load(scores, start, 16)
        lows = minimum(lows, values)
        highs = maximum(highs, select(values < np.inf, values, highs))
    low, high = np.nextafter(-largest(lows * -1), np.float32(-np.inf)), largest(highs)
    while True:
        middle, within = np.float32((np.float64(low) + high) / 2), 0
        if not low < middle < high:
            return high
        for start in range(0, len(scores), 16):
            within += count_bits(bits(load(scores, start, 16) <= middle))
        if within == count:
            return middle
        low, high = (middle, high) if within < count else (low, middle)


@kernel
def _mark_nearest(scores: Array, sizes: Integers, probes: int, k: int, marks: Array) -> None:
    for query in range(len(marks)):
        most, rows = _threshold(scores[query], probes), 0
        for byte in range(marks.shape[1]):
            mask = marks[query, byte] = bits(load(scores[query], 8 * byte, 8) <= most)
            while mask:
                rows += sizes[8 * byte + lowest_bit(mask)]
                mask = without_lowest_bit(mask)
        for byte in range(marks.shape[1] if rows < k else 0):
            marks[query, byte] = 255


@kernel
def _transpose(marks: Array, members: Integers, masks: Array) -> None:
    for i, member in enumerate(members):
        for byte in range(marks.shape[1]):
            mask = np.int64(marks[member, byte])
            while mask:
                masks[8 * byte + lowest_bit(mask), i >> 3] |= 1 << (i & 7)
                mask = without_lowest_bit(mask)

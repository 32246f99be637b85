"""A searcher that finds the nearest rows within each query's nearest cells."""

from typing import Any

import numpy as np

from vicinal.base.arrays import Array, Integers, integers, round_up
from vicinal.base.threads import run, spans
from vicinal.kernels.compiler import inline, kernel
from vicinal.kernels.simd import (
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
from vicinal.search.approximate.cells import Cells
from vicinal.search.collect import Found
from vicinal.search.rows import Rows
from vicinal.search.traverse import Passes

_TASK_QUERIES = 256


class Probing:
    """Each query searches its `probes` nearest cells, or all if those hold fewer than k rows.

    It serves one call, since `search` uses what the latest `arrange` found.
    """

    task_size = 512

    def __init__(self, cells: Cells, probes: int, k: int) -> None:
        self.cells, self._probes, self._k = cells, probes, k
        self.marks = np.empty((0, 0), np.uint8)

    def arrange(self, queries: Rows, threads: int) -> tuple[Integers, Integers]:
        ids = np.arange(queries.size)
        self.marks, nearest = mark_cells(self.cells, queries, ids, self._probes, self._k, threads)
        return self.cells.grouped(nearest)

    def probed(self, queries: Rows) -> Array:
        """For each query and cell, whether the one searches the other."""
        self.arrange(queries, 1)
        count = len(self.cells.sizes)
        return np.unpackbits(self.marks, axis=1, count=count, bitorder="little").view(bool)

    def search(
        self, queries: Rows, members: Integers, homes: Integers, found: Found, stop: Array
    ) -> None:
        masks = np.zeros((round_up(len(self.cells.sizes), 8), -(-len(members) // 8)), np.uint8)
        _transpose(self.marks, members, masks)
        passes = Passes(self.cells.cell_of_node, masks)
        self.cells.search(queries, members, homes, found, stop, passes)


def mark_cells(
    cells: Cells, queries: Rows, ids: Integers, probes: int, k: int, threads: int
) -> tuple[Array, Integers]:
    """For each of these queries, a bit for each cell that it searches, and its nearest cell."""
    count, nearest = len(cells.sizes), integers(len(ids))
    marks = np.empty((len(ids), -(-count // 8)), np.uint8)

    def mark(span: slice) -> None:
        scores = cells.ranking.scores(queries, ids[span])
        nearest[span] = scores.argmin(axis=1)
        _mark_nearest(scores, cells.sizes, min(probes, count), k, marks[span])

    run(mark, spans(len(ids), _TASK_QUERIES), threads, 1e-11 * len(ids) * count * queries.width)
    return marks, nearest


@inline
def _threshold(scores: Array, count: int) -> Any:
    """A value that the `count` least scores reach, and no others but those that tie with them."""
    lows, highs = splat(np.float32(np.inf), 16), splat(np.float32(-np.inf), 16)
    for start in range(0, len(scores), 16):
        values = load(scores, start, 16)
        lows = minimum(lows, values)
        highs = maximum(highs, select(values < np.inf, values, highs))
    low, high = np.nextafter(-largest(lows * -1), np.float32(-np.inf)), largest(highs)
    if count <= 16:
        high = min(high, largest(lows))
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

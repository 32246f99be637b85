"""A searcher that finds the nearest rows within each query's nearest cells."""

import numpy as np

from vicinal.search.approximate.cells import Cells
from vicinal.search.arrays import Array, Floats, Integers, integers, round_up
from vicinal.search.collect import Found
from vicinal.search.compiler import inline, kernel
from vicinal.search.heaps import replace_greatest
from vicinal.search.rows import Rows
from vicinal.search.threads import run, spans
from vicinal.search.traverse import Passes
from vicinal.search.vectors import bits, load, lowest_bit, without_lowest_bit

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
            heap = np.empty(self._probes), integers(self._probes)
            _mark_nearest(scores, cells.sizes, self._k, *heap, self._marks[span])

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
def _threshold(scores: Array, keys: Floats, ids: Integers) -> float:
    """The greatest of the len(keys) least scores."""
    for i in range(len(keys)):
        keys[i], ids[i] = np.inf, 0
    for start in range(0, len(scores), 16):
        mask = bits(load(scores, start, 16) < keys[0])
        while mask:
            score = np.float64(scores[start + lowest_bit(mask)])
            if score < keys[0]:
                replace_greatest(keys, ids, score, 0)
            mask = without_lowest_bit(mask)
    return keys[0]


@kernel
def _mark_nearest(
    scores: Array, sizes: Integers, k: int, keys: Floats, ids: Integers, marks: Array
) -> None:
    for query in range(len(marks)):
        most, rows = _threshold(scores[query], keys, ids), 0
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

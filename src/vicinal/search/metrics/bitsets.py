"""Metrics on sets, with 64 columns to a word. Each is one division of two exact counts."""

from typing import NamedTuple

import numpy as np

from vicinal.base.arrays import Array, Floats, round_up
from vicinal.base.threads import spans
from vicinal.kernels.compiler import inline, kernel
from vicinal.kernels.simd import count_bits
from vicinal.search.backend import Backend
from vicinal.search.metrics.catalog import Parameters
from vicinal.search.metrics.tiles import Goal, TileScan
from vicinal.search.values import check_finite

_HAMMING, _JACCARD, _DICE, _ROGERS, _RUSSELL, _SOKAL, _YULE = range(7)
_FORMULAS = {
    "dice": _DICE,
    "hamming": _HAMMING,
    "jaccard": _JACCARD,
    "rogerstanimoto": _ROGERS,
    "russellrao": _RUSSELL,
    "sokalsneath": _SOKAL,
    "yule": _YULE,
}
_PIECE_VALUES = 1 << 20
_CHUNK = 512  # rows whose counts stay in the first-level cache


class Sets(NamedTuple):
    words: Array  # int64, of shape (words, rows), so that vectors run across rows
    sizes: Floats


def as_sets(truths: Array) -> Sets:
    packed = np.zeros((len(truths), round_up(truths.shape[1], 64) // 8), np.uint8)
    packed[:, : -(-truths.shape[1] // 8)] = np.packbits(truths, axis=1)
    sizes = np.bitwise_count(packed.view(np.uint64)).sum(axis=1, dtype=np.float64)
    return Sets(np.ascontiguousarray(packed.view(np.int64).T), sizes)


def joined_sets(parts: list[Sets]) -> Sets:
    words, sizes = zip(*parts, strict=True)
    return Sets(np.concatenate(words, axis=1), np.concatenate(sizes))


def build(name: str, matrix: Array, parameters: Parameters, n_jobs: int | None) -> Backend:
    return BitSearch(matrix, name, n_jobs)


def holds_bits(matrix: Array) -> bool:
    pieces = (matrix[span] for span in spans(len(matrix), _PIECE_VALUES // matrix.shape[1]))
    return matrix.dtype == bool or all(((rows == 0) | (rows == 1)).all() for rows in pieces)


class BitSearch(TileScan):
    """Any value but 0 is in the set. For Hamming, the rows must hold 0 and 1 only."""

    def __init__(self, matrix: Array, name: str, n_jobs: int | None) -> None:
        super().__init__(len(matrix), n_jobs)
        self._rows, self._formula, self._width = matrix.copy(), _FORMULAS[name], matrix.shape[1]
        parts = []
        for span in spans(len(matrix), _PIECE_VALUES // self._width):
            check_finite(matrix[span], "X", span.start)
            parts.append(as_sets(matrix[span].astype(bool, copy=False)))
        self._sets = joined_sets(parts)
        self.pair_seconds = 1e-9 + 4e-12 * self._width

    def rows(self) -> Array:
        return self._rows

    def prepare(self, queries: Array | None, span: slice) -> tuple[Sets, Sets]:
        """The queries' sets, and the columns where they hold a value that no row can match."""
        values = (self._rows if queries is None else queries)[span]
        check_finite(values, "Q", span.start)
        sets = as_sets(values.astype(bool, copy=False))
        if self._formula != _HAMMING or holds_bits(values):
            return sets, Sets(sets.words[:0], sets.sizes)
        return sets._replace(words=as_sets(values == 1).words), as_sets(values * (values != 1) != 0)

    def measure(self, batch: tuple[Sets, Sets], rows: slice, goal: Goal, keys: Floats) -> None:
        queries, strays = batch
        counts = np.empty(_CHUNK, np.int64)
        _measure(self._formula, self._width, self._sets, rows.start, queries, counts, keys)
        if len(strays.words):
            # Where a row has a 1 there, the column was counted for the row and for the query.
            twice = count_shared(self._sets, rows, strays)
            keys[:] = (np.rint(keys * self._width) - twice) / self._width


def count_shared(sets: Sets, rows: slice, queries: Sets) -> Floats:
    """The size of each query's intersection with each of these rows."""
    shared = np.empty((len(queries.sizes), rows.stop - rows.start))
    _count_tile(sets, rows.start, queries, np.empty(_CHUNK, np.int64), shared)
    return shared


@inline
def _count(sets: Sets, first: int, queries: Sets, query: int, counts: Array) -> None:
    for i in range(len(counts)):
        counts[i] = 0
    for word in range(len(sets.words)):
        mask, words = queries.words[word, query], sets.words[word][first:]
        if mask:
            for i in range(len(counts)):
                counts[i] += count_bits(words[i] & mask)


@kernel
def _count_tile(sets: Sets, first: int, queries: Sets, room: Array, tile: Floats) -> None:
    for start in range(0, tile.shape[1], _CHUNK):
        counts = room[: tile.shape[1] - start]
        for query in range(len(tile)):
            _count(sets, first + start, queries, query, counts)
            out = tile[query][start:]
            for i in range(len(counts)):
                out[i] = np.int32(counts[i])


@inline
def _distance(formula: int, both: float, one: float, other: float, width: float) -> float:
    """A denominator of 0 comes with a numerator of 0, and then the distance is 0."""
    differ = one + other - 2 * both
    if formula == _HAMMING:
        return differ / width
    if formula == _JACCARD:
        return differ / max(differ + both, 1.0)
    if formula == _DICE:
        return differ / max(one + other, 1.0)
    if formula == _ROGERS:
        return 2 * differ / (width + differ)
    if formula == _RUSSELL:
        return (width - both) / width
    if formula == _SOKAL:
        return 2 * differ / max(2 * differ + both, 1.0)
    crossed = (one - both) * (other - both)
    return 2 * crossed / max(crossed + both * (width - both - differ), 1.0)


@inline
def _fill(formula: int, counts: Array, sizes: Floats, size: float, width: int, out: Floats) -> None:
    for i in range(len(counts)):
        # AVX2 converts 32-bit integers to floats in vectors, and 64-bit ones only singly.
        both = np.float64(np.int32(counts[i]))
        out[i] = _distance(formula, both, sizes[i], size, np.float64(width))


@kernel
def _measure(
    formula: int, width: int, sets: Sets, first: int, queries: Sets, room: Array, tile: Floats
) -> None:
    for start in range(0, tile.shape[1], _CHUNK):
        counts, sizes = room[: tile.shape[1] - start], sets.sizes[first + start :]
        for query in range(len(tile)):
            _count(sets, first + start, queries, query, counts)
            size, out = queries.sizes[query], tile[query][start:]
            # A constant formula gives each of the tuned metrics a loop of its own.
            if formula == _HAMMING:
                _fill(_HAMMING, counts, sizes, size, width, out)
            elif formula == _JACCARD:
                _fill(_JACCARD, counts, sizes, size, width, out)
            else:
                _fill(formula, counts, sizes, size, width, out)

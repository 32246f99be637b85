"""The kernels of metrics that measure every pair: sums by column, counts of sets, and the heaps.

Vectors run across rows, so each pair's terms are summed from left to right.
"""

from typing import Annotated, NamedTuple

import numpy as np

from vicinal.base.arrays import Array, Floats, Floats2D, Integers, Integers2D, integers, round_up
from vicinal.base.threads import spans
from vicinal.kernels import simd, sorting
from vicinal.kernels.library import kernel
from vicinal.kernels.row_filter import RowFilter, permitted

_STRIDE = 16
# GAP, SQUARED_GAP and MISMATCH are 0 where either value is NaN.
GAP, SQUARED_GAP, MISMATCH, PRESENT, SIZE, CANBERRA = range(6)
_CHUNK_ROWS, _CHUNK_COLUMNS = 256, 16  # a block that stays in cache while the queries pass
_PIECE_VALUES = 1 << 15
HAMMING, _JACCARD, _DICE, _ROGERS, _RUSSELL, _SOKAL, _YULE, _SHARED = range(8)
SET_FORMULAS = {
    "dice": _DICE,
    "hamming": HAMMING,
    "jaccard": _JACCARD,
    "rogerstanimoto": _ROGERS,
    "russellrao": _RUSSELL,
    "sokalsneath": _SOKAL,
    "yule": _YULE,
}
# Queries are float64, unless they are hashes or identifiers of the same type as the rows.
_WHOLE = (np.int64, np.uint64)
_Columns = Annotated[Array, 2, (np.uint8, np.float32, np.float64, *_WHOLE, *_WHOLE)]
_Points = Annotated[Array, 2, (np.float64,) * 5 + _WHOLE]
_ByColumn = Annotated[Array, 2, np.float32]
SET_CHUNK = 512  # rows whose counts stay in the first-level cache


@kernel
def keep_nearest(
    tile: Floats2D, first: int, row_filter: RowFilter, keys: Floats2D, ids: Integers2D
) -> None:
    width = tile.shape[1]
    for query in range(len(tile)):
        heap_keys, heap_ids = keys[query], ids[query]
        for start in range(0, width, _STRIDE):
            stop = min(start + _STRIDE, width)
            is_whole = stop - start == _STRIDE
            if is_whole and not simd.bits(simd.load(tile[query], start, _STRIDE) <= heap_keys[0]):
                continue
            for at in range(start, stop):
                key, row = tile[query, at], first + at
                nearer = sorting.comes_after(heap_keys[0], heap_ids[0], key, row)
                if nearer and permitted(row_filter, query, row):
                    sorting.replace_greatest(heap_keys, heap_ids, key, row)


@kernel
def sort_heaps(keys: Floats2D, ids: Integers2D) -> None:
    for query in range(len(keys)):
        sorting.sort_heap(keys[query], ids[query])


def as_columns(matrix: Array, dtype: np.dtype[np.generic]) -> Array:
    """A transposed copy, made in pieces that fit the cache."""
    columns = np.empty(matrix.shape[::-1], dtype)
    for span in spans(len(matrix), max(16, _PIECE_VALUES // matrix.shape[1])):
        columns[:, span] = matrix[span].T
    return columns


def _term(kind: int, value: float, other: float) -> float:
    if kind == MISMATCH:
        return 1.0 if (value < other) | (value > other) else 0.0
    if kind == PRESENT:
        return 1.0 if value == value else 0.0
    if kind == SIZE:
        return abs(np.float64(value)) + abs(other)
    gap = np.float64(value) - other
    if kind == CANBERRA:
        term = abs(gap) / (abs(np.float64(value)) + abs(other))
    else:
        term = gap * gap if kind == SQUARED_GAP else abs(gap)
    return term if term > 0 else 0.0


def _add(kind: int, values: Array, other: float, weight: float, sums: Floats) -> None:
    for i in range(len(sums)):
        sums[i] += weight * _term(kind, values[i], other)


def _add_column(kind: int, values: Array, other: float, weight: float, sums: Floats) -> None:
    # A constant kind gives each term a loop of its own.
    if kind == GAP:
        _add(GAP, values, other, weight, sums)
    elif kind == SQUARED_GAP:
        _add(SQUARED_GAP, values, other, weight, sums)
    elif kind == MISMATCH:
        _add(MISMATCH, values, other, weight, sums)
    elif kind == PRESENT:
        _add(PRESENT, values, other, weight, sums)
    elif kind == SIZE:
        _add(SIZE, values, other, weight, sums)
    elif kind == CANBERRA:
        _add(CANBERRA, values, other, weight, sums)


@kernel
def sum_terms(
    kinds: Integers, weights: Floats, columns: _Columns, first: int, points: _Points, tile: Floats2D
) -> None:
    """Set tile[q, i] to the weighted sum of terms between points[q] and the row first + i."""
    tile[:] = 0.0
    chunk = _CHUNK_ROWS * max(1, 8 // len(tile))
    for start in range(0, tile.shape[1], chunk):
        for left in range(0, len(columns), _CHUNK_COLUMNS):
            for query in range(len(tile)):
                sums = tile[query][start : start + chunk]
                for j in range(left, min(left + _CHUNK_COLUMNS, len(columns))):
                    other = points[query, j]
                    if other == other and weights[j]:
                        _add_column(kinds[j], columns[j][first + start :], other, weights[j], sums)


@kernel
def divide(tile: Floats2D, denominators: Floats2D, when_empty: float) -> None:
    """Divide in place. 0 / 0 gives `when_empty`."""
    for query in range(len(tile)):
        for i in range(tile.shape[1]):
            ratio = tile[query, i] / denominators[query, i]
            tile[query, i] = ratio if ratio == ratio else when_empty


@kernel
def spread_to_cells(
    owners: Integers, columns: Integers, penalties: _ByColumn, first: int, tile: Floats2D
) -> None:
    """Set tile[c, i] to tile[owners[c], i] + penalties[columns[c], first + i], in place.

    No owner may be greater than its c.
    """
    for cell in range(len(tile) - 1, -1, -1):
        keys, added, out = tile[owners[cell]], penalties[columns[cell]][first:], tile[cell]
        if owners[cell] == cell:  # two names for one array would cost the loop its vectors
            for i in range(len(out)):
                out[i] += added[i]
        else:
            for i in range(len(out)):
                out[i] = keys[i] + added[i]


class Sets(NamedTuple):
    words: Integers2D  # of shape (words, rows), so that vectors run across rows
    sizes: Floats


def as_sets(truths: Array) -> Sets:
    packed = np.zeros((len(truths), round_up(truths.shape[1], 64) // 8), np.uint8)
    packed[:, : -(-truths.shape[1] // 8)] = np.packbits(truths, axis=1)
    sizes = np.bitwise_count(packed.view(np.uint64)).sum(axis=1, dtype=np.float64)
    return Sets(np.ascontiguousarray(packed.view(np.int64).T), sizes)


def joined_sets(parts: list[Sets]) -> Sets:
    words, sizes = zip(*parts, strict=True)
    return Sets(np.concatenate(words, axis=1), np.concatenate(sizes))


def count_shared(sets: Sets, rows: slice, queries: Sets) -> Floats:
    """The size of each query's intersection with each of these rows."""
    shared = np.empty((len(queries.sizes), rows.stop - rows.start))
    measure_sets(_SHARED, 0, sets, rows.start, queries, integers(SET_CHUNK), shared)
    return shared


def _distance(formula: int, both: float, one: float, other: float, width: float) -> float:
    """Give two sets' distance. A denominator of 0 has a numerator of 0, and then it is 0."""
    differ = one + other - 2 * both
    if formula == _SHARED:
        return both
    if formula == HAMMING:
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


def _fill(
    formula: int, counts: Integers, sizes: Floats, size: float, width: int, out: Floats
) -> None:
    for i in range(len(counts)):
        # AVX2 converts 32-bit integers to floats in vectors, and 64-bit ones only one by one.
        both = np.float64(np.int32(counts[i]))
        out[i] = _distance(formula, both, sizes[i], size, np.float64(width))


@kernel
def measure_sets(
    formula: int, width: int, sets: Sets, first: int, queries: Sets, room: Integers, tile: Floats2D
) -> None:
    for start in range(0, tile.shape[1], SET_CHUNK):
        counts, sizes = room[: tile.shape[1] - start], sets.sizes[first + start :]
        for query in range(len(tile)):
            counts[:] = 0
            for word in range(len(sets.words)):
                mask, words = queries.words[word, query], sets.words[word][first + start :]
                for i in range(len(counts) if mask else 0):
                    counts[i] += simd.count_bits(words[i] & mask)
            size, out = queries.sizes[query], tile[query][start:]
            # A constant formula gives each of the tuned metrics a loop of its own.
            if formula == HAMMING:
                _fill(HAMMING, counts, sizes, size, width, out)
            elif formula == _JACCARD:
                _fill(_JACCARD, counts, sizes, size, width, out)
            elif formula == _SHARED:
                _fill(_SHARED, counts, sizes, size, width, out)
            else:
                _fill(formula, counts, sizes, size, width, out)

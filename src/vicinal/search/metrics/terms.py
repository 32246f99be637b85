"""Sums of one term for each column, from left to right. Vectors run across rows."""

import numpy as np

from vicinal.base.arrays import Array, Floats, Integers
from vicinal.base.threads import spans
from vicinal.kernels.compiler import inline, kernel

# GAP, SQUARED_GAP and MISMATCH are 0 where either value is NaN.
GAP, SQUARED_GAP, MISMATCH, PRESENT, SIZE, CANBERRA = range(6)

_CHUNK_ROWS, _CHUNK_COLUMNS = 256, 16  # a block that stays in cache while the queries pass
_PIECE_VALUES = 1 << 15


def as_columns(matrix: Array, dtype: np.dtype[np.generic]) -> Array:
    """A transposed copy, made in pieces that fit the cache."""
    columns = np.empty(matrix.shape[::-1], dtype)
    for span in spans(len(matrix), max(16, _PIECE_VALUES // matrix.shape[1])):
        columns[:, span] = matrix[span].T
    return columns


@inline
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


@inline
def _add(kind: int, values: Array, other: float, weight: float, sums: Floats) -> None:
    for i in range(len(sums)):
        sums[i] += weight * _term(kind, values[i], other)


@inline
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
    else:
        _add(CANBERRA, values, other, weight, sums)


@kernel
def sum_terms(
    kinds: Integers, weights: Floats, columns: Array, first: int, points: Array, tile: Floats
) -> None:
    """Set tile[q, i] to the weighted sum of terms between points[q] and the row first + i."""
    for query in range(len(tile)):
        for i in range(tile.shape[1]):
            tile[query, i] = 0.0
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
def divide(tile: Floats, denominators: Floats, when_empty: float) -> None:
    """Divide in place. 0 / 0 gives `when_empty`."""
    for query in range(len(tile)):
        for i in range(tile.shape[1]):
            ratio = tile[query, i] / denominators[query, i]
            tile[query, i] = ratio if ratio == ratio else when_empty

"""The defining function on sparse rows, and the screen that spares most pairs from it.

Sums run in the dense search's lanes. A column that neither row has would add 0, so the keys have
the same bits as those of the dense rows. `docs/search.md` proves the screen's bound.
"""

from typing import Annotated, NamedTuple

import numpy as np

from vicinal.base.arrays import (
    Array,
    Floats,
    Floats2D,
    Integers,
)
from vicinal.kernels.library import inline, kernel, subroutine
from vicinal.kernels.row_filter import RowFilter, permitted
from vicinal.kernels.rows import UNDERFLOW
from vicinal.kernels.simd import bits, load, splat, store, total
from vicinal.kernels.sorting import replace_greatest

_STRIDE = 8
_TRUTHS = np.array([0.0, 1.0])  # a look-up, which the compiler cannot turn into a branch
LANES = 16


class Compressed(NamedTuple):
    """Rows with their columns in order, or columns with their rows."""

    starts: Integers
    places: Annotated[Array, (np.int32, np.int64)]
    values: Floats


class SparseRows(NamedTuple):
    lists: Compressed
    factors: Floats  # row i stands for its values times factors[i]
    sizes: Floats  # its key against a row of zeros, roughly


class Inverted(NamedTuple):
    """The rows by column. Common columns are also written out, for vectors to run along."""

    lists: Compressed
    common: Floats2D  # of shape (common columns, rows)
    common_places: Annotated[Array, np.int32]  # each column's place there, or -1


class SparseNorm(NamedTuple):
    squared: bool  # the key sums squares, or else absolute values
    whole: int  # the columns before this go to lanes
    slack: float  # more than the relative rounding of a key and its estimate together


class SparseBuffers(NamedTuple):
    lanes: Floats
    heap: Floats  # k long, or empty in a search by radius
    ids: Integers
    row_filter: RowFilter


@kernel
def invert_lengths(rows: Compressed, lanes: Floats, factors: Floats) -> None:
    """What makes each row a unit vector, or 0 for a row with no direction."""
    for row in range(len(factors)):
        peak = 0.0
        for at in range(rows.starts[row], rows.starts[row + 1]):
            peak = max(peak, abs(np.float64(rows.values[at])))
        shrink = 1 / peak
        store(lanes, 0, splat(0.0, 8))
        for at in range(rows.starts[row], rows.starts[row + 1]):
            value = rows.values[at] * shrink
            lanes[rows.places[at] & 7] += value * value
        factors[row] = shrink / np.sqrt(total(load(lanes, 0, 8))) if shrink < np.inf else 0.0


@kernel
def measure_sizes(rows: SparseRows, squared: bool) -> None:
    for row in range(len(rows.sizes)):
        size = 0.0
        for at in range(rows.lists.starts[row], rows.lists.starts[row + 1]):
            value = rows.lists.values[at] * rows.factors[row]
            size += value * value if squared else abs(value)
        rows.sizes[row] = size


@inline
def _add_gap(norm: SparseNorm, lanes: Floats, column: int, gap: float) -> None:
    """Each of the last columns has a lane to itself, after the eight."""
    lane = np.uint64((column & 7) + 8 * (column >= norm.whole))
    lanes[lane] += gap * gap if norm.squared else abs(gap)


@subroutine
def _key(
    norm: SparseNorm,
    rows: SparseRows,
    row: int,
    queries: SparseRows,
    query: int,
    scale: float,
    lanes: Floats,
) -> float:
    """The pair's key, with each difference multiplied by `scale`."""
    left, right, one = rows.lists, queries.lists, np.uint64(1)
    factor, other = rows.factors[row], queries.factors[query]
    # Unsigned positions spare the test for a negative index.
    i, end = np.uint64(left.starts[row]), np.uint64(left.starts[row + 1])
    j, stop = np.uint64(right.starts[query]), np.uint64(right.starts[query + 1])
    store(lanes, 0, splat(0.0, LANES))
    while i < end and j < stop:
        # Which list is next is unpredictable, so this multiplies where it might branch.
        column, other_column = left.places[i], right.places[j]
        mine, theirs = np.uint64(column <= other_column), np.uint64(other_column <= column)
        gap = left.values[i] * factor * _TRUTHS[mine] - right.values[j] * other * _TRUTHS[theirs]
        _add_gap(norm, lanes, min(column, other_column), gap * scale)
        i, j = i + mine, j + theirs
    while i < end:
        _add_gap(norm, lanes, left.places[i], left.values[i] * factor * scale)
        i += one
    while j < stop:
        _add_gap(norm, lanes, right.places[j], right.values[j] * other * scale)
        j += one
    key = ((lanes[0] + lanes[1]) + (lanes[2] + lanes[3])) + (
        (lanes[4] + lanes[5]) + (lanes[6] + lanes[7])
    )
    for lane in range(8, LANES):
        key += lanes[lane]
    return key


@inline
def _overlap(squared: bool, value: float, other: float) -> float:
    return value * other if squared else max(0.0, min(value * np.sign(other), abs(other)))


@inline
def _add_column(squared: bool, columns: Inverted, slot: int, value: float, sums: Floats) -> None:
    if columns.common_places[slot] >= 0:
        values = columns.common[columns.common_places[slot]]
        for row in range(len(sums)):
            sums[row] += _overlap(squared, values[row], value)
        return
    start, stop = columns.lists.starts[slot], columns.lists.starts[slot + 1]
    rows, values = columns.lists.places[start:stop], columns.lists.values[start:stop]
    for i in range(len(rows)):
        sums[np.uint64(rows[i])] += _overlap(squared, values[i], value)


@inline
def _add_overlaps(
    norm: SparseNorm,
    columns: Inverted,
    queries: SparseRows,
    slots: Integers,
    query: int,
    sums: Floats,
) -> None:
    """Sum what each row shares with the query: a key is the two sizes less twice this."""
    for row in range(len(sums)):
        sums[row] = 0.0
    for at in range(queries.lists.starts[query], queries.lists.starts[query + 1]):
        value = queries.lists.values[at] * queries.factors[query]
        if norm.squared:
            _add_column(True, columns, slots[at], value, sums)
        else:
            _add_column(False, columns, slots[at], value, sums)


@inline
def _kth_upper_bound(
    norm: SparseNorm, sizes: Floats, size: float, sums: Floats, query: int, buffers: SparseBuffers
) -> float:
    heap, ids = buffers.heap, buffers.ids
    for i in range(len(heap)):
        heap[i], ids[i] = np.inf, 0
    for row in range(len(sums)):
        upper = (sizes[row] + size) * (1 + norm.slack) - 2 * sums[row]
        if upper < heap[0] and permitted(buffers.row_filter, query, row):
            replace_greatest(heap, ids, upper, 0)
    return heap[0] + UNDERFLOW


@kernel
def screened_keys(
    norm: SparseNorm,
    rows: SparseRows,
    columns: Inverted,
    queries: SparseRows,
    slots: Integers,
    limits: Floats,
    buffers: SparseBuffers,
    tile: Floats2D,
) -> None:
    """Each pair's key, or NaN where it is proven to be past the limit or the k-th key.

    A negative limit marks a query that `careful_distances` will answer.
    """
    for query in range(len(tile)):
        keys, size, limit = tile[query], queries.sizes[query], limits[query]
        if not queries.factors[query] or limit < 0:
            keys[:] = 2.0
            continue
        _add_overlaps(norm, columns, queries, slots, query, keys)
        if len(buffers.heap):
            limit = _kth_upper_bound(norm, rows.sizes, size, keys, query, buffers)
        limit += UNDERFLOW
        for start in range(0, len(keys), _STRIDE):
            stop = min(start + _STRIDE, len(keys))
            if stop - start == _STRIDE:
                sizes = (load(rows.sizes, start, _STRIDE) + size) * (1 - norm.slack)
                if not bits(sizes - load(keys, start, _STRIDE) * 2.0 <= limit):
                    store(keys, start, splat(np.nan, _STRIDE))
                    continue
            for row in range(start, stop):
                if (rows.sizes[row] + size) * (1 - norm.slack) - 2 * keys[row] > limit:
                    keys[row] = np.nan
                elif rows.factors[row]:
                    keys[row] = _key(norm, rows, row, queries, query, 1.0, buffers.lanes)
                else:
                    keys[row] = 2.0  # a row with no direction is at right angles to every row


@kernel
def careful_distances(
    norm: SparseNorm,
    rows: SparseRows,
    queries: SparseRows,
    query: int,
    buffers: SparseBuffers,
    distances: Floats,
) -> None:
    """One query's distances, not keys, with each pair scaled by its own power of two."""
    for row in range(len(distances)):
        key = _key(norm, rows, row, queries, query, 1.0, buffers.lanes)
        scale = 2.0**-600 if key > 2.0**800 else 2.0**600 if key < 2.0**-800 else 1.0
        if norm.squared and scale != 1:
            key = _key(norm, rows, row, queries, query, scale, buffers.lanes)
        distances[row] = np.sqrt(key) / scale if norm.squared else key

"""The defining function on sparse rows, and the screen that spares most pairs from it.

Sums run in the dense search's lanes. A column that neither row has would add 0, so the keys have
the same bits as those of the dense rows. `docs/search.md` proves the screen's bound.
"""

from typing import NamedTuple

import numpy as np

from vicinal.search.arrays import Array, Floats, Integers
from vicinal.search.compiler import inline, kernel, subroutine
from vicinal.search.heaps import replace_greatest
from vicinal.search.vectors import bits, load, splat, store, total

_UNDERFLOW = 2.0**-1000
_STRIDE = 8


class Lists(NamedTuple):
    """Rows with their columns in order, or columns with their rows."""

    starts: Integers
    places: Array
    values: Array


class SparseRows(NamedTuple):
    lists: Lists
    factors: Floats  # row i stands for its values times factors[i]
    sizes: Floats  # its key against a row of zeros, roughly


class Shape(NamedTuple):
    squared: bool  # the key sums squares, or else absolute values
    whole: int  # the columns before this go to lanes
    slack: float  # more than the relative rounding of a key and its estimate together


@kernel
def invert_lengths(rows: Lists, lanes: Floats, factors: Floats) -> None:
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


@subroutine
def _gaps(rows: SparseRows, row: int, queries: SparseRows, query: int, gaps: Lists) -> int:
    """List the pair's differences by column, and return their number."""
    left, right, factor, other = (
        rows.lists,
        queries.lists,
        rows.factors[row],
        queries.factors[query],
    )
    i, end, j, stop = (
        left.starts[row],
        left.starts[row + 1],
        right.starts[query],
        right.starts[query + 1],
    )
    count = 0
    while i < end and j < stop:
        # Which list is next is unpredictable, so this multiplies where it might branch.
        mine, theirs = left.places[i] <= right.places[j], right.places[j] <= left.places[i]
        gaps.places[count] = min(left.places[i], right.places[j])
        gaps.values[count] = left.values[i] * factor * mine - right.values[j] * other * theirs
        i, j, count = i + mine, j + theirs, count + 1
    for at in range(i, end):
        gaps.places[count], gaps.values[count] = left.places[at], left.values[at] * factor
        count += 1
    for at in range(j, stop):
        gaps.places[count], gaps.values[count] = right.places[at], right.values[at] * other
        count += 1
    return count


@subroutine
def _key(shape: Shape, gaps: Lists, count: int, lanes: Floats) -> float:
    store(lanes, 0, splat(0.0, 8))
    at = 0
    while at < count and gaps.places[at] < shape.whole:
        gap = gaps.values[at]
        lanes[gaps.places[at] & 7] += gap * gap if shape.squared else abs(gap)
        at += 1
    key = total(load(lanes, 0, 8))
    for gap in gaps.values[at:count]:
        key += gap * gap if shape.squared else abs(gap)
    return key


@inline
def _add_overlaps(
    shape: Shape, columns: Lists, queries: SparseRows, slots: Integers, query: int, sums: Floats
) -> None:
    """Sum what each row shares with the query: a key is the two sizes less twice this."""
    for row in range(len(sums)):
        sums[row] = 0.0
    for at in range(queries.lists.starts[query], queries.lists.starts[query + 1]):
        value = queries.lists.values[at] * queries.factors[query]
        start, stop = columns.starts[slots[at]], columns.starts[slots[at] + 1]
        rows, values = columns.places[start:stop], columns.values[start:stop]
        if shape.squared:
            for i in range(len(rows)):
                sums[np.uint64(rows[i])] += values[i] * value
        else:
            sign, size = np.sign(value), abs(value)
            for i in range(len(rows)):
                sums[np.uint64(rows[i])] += max(0.0, min(values[i] * sign, size))


@inline
def _kth_upper_bound(
    shape: Shape, sizes: Floats, size: float, sums: Floats, heap: Floats, ids: Integers
) -> float:
    for i in range(len(heap)):
        heap[i], ids[i] = np.inf, 0
    for row in range(len(sums)):
        upper = (sizes[row] + size) * (1 + shape.slack) - 2 * sums[row]
        if upper < heap[0]:
            replace_greatest(heap, ids, upper, 0)
    return heap[0] + _UNDERFLOW


class Room(NamedTuple):
    gaps: Lists
    lanes: Floats
    heap: Floats  # k long, or empty in a search by radius
    ids: Integers


@kernel
def screened_keys(
    shape: Shape,
    rows: SparseRows,
    columns: Lists,
    queries: SparseRows,
    slots: Integers,
    limits: Floats,
    room: Room,
    tile: Floats,
) -> None:
    """Each pair's key, or NaN where it is proven to be past the limit or the k-th key."""
    for query in range(len(tile)):
        keys, size, limit = tile[query], queries.sizes[query], limits[query]
        if not queries.factors[query] or limit < 0:
            keys[:] = 2.0
            continue
        _add_overlaps(shape, columns, queries, slots, query, keys)
        if len(room.heap):
            limit = _kth_upper_bound(shape, rows.sizes, size, keys, room.heap, room.ids)
        limit += _UNDERFLOW
        for start in range(0, len(keys), _STRIDE):
            stop = min(start + _STRIDE, len(keys))
            if stop - start == _STRIDE:
                sizes = (load(rows.sizes, start, _STRIDE) + size) * (1 - shape.slack)
                if not bits(sizes - load(keys, start, _STRIDE) * 2.0 <= limit):
                    store(keys, start, splat(np.nan, _STRIDE))
                    continue
            for row in range(start, stop):
                if (rows.sizes[row] + size) * (1 - shape.slack) - 2 * keys[row] > limit:
                    keys[row] = np.nan
                elif rows.factors[row]:
                    count = _gaps(rows, row, queries, query, room.gaps)
                    keys[row] = _key(shape, room.gaps, count, room.lanes)
                else:
                    keys[row] = 2.0  # a row with no direction is at right angles to every row


@kernel
def careful_distances(
    shape: Shape, rows: SparseRows, queries: SparseRows, query: int, room: Room, distances: Floats
) -> None:
    """One query's distances, not keys, with each pair scaled by its own power of two."""
    gaps = room.gaps.values
    for row in range(len(distances)):
        count, peak = _gaps(rows, row, queries, query, room.gaps), 0.0
        for at in range(count):
            peak = max(peak, abs(gaps[at]))
        scale = 2.0**-600 if peak > 2.0**400 else 2.0**600 if peak < 2.0**-400 else 1.0
        for at in range(count):
            gaps[at] *= scale
        key = _key(shape, room.gaps, count, room.lanes)
        distances[row] = (np.sqrt(key) if shape.squared else key) / scale

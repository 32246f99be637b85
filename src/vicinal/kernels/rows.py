"""Dense rows as kernels read them, and the defining function of their distance.

Rows are bytes, float32 or float64 behind one type, so that one compile serves them all.

A pair's key is its distance before the root (scikit-learn's reduced distance), and keys alone give
the order. Differences are taken in float64 and no operation is fused. Squares and absolute values
are summed in eight lanes, column j in lane j % 8; the lanes are added in pairs; the last
`width % 8` columns follow one by one. Other powers are summed from left to right.
"""

from typing import Any, NamedTuple

import numpy as np

from vicinal.base.arrays import (
    CACHE_LINE,
    Array,
    Bytes,
    Floats,
    Floats2D,
    Integers,
    round_up,
)
from vicinal.base.threads import run, spans
from vicinal.kernels.library import inline, kernel, subroutine
from vicinal.kernels.simd import (
    absolute,
    convert,
    largest,
    load,
    maximum,
    prefetch,
    reinterpret,
    splat,
    store,
    total,
)

NO_FACTORS = np.empty(0)
MARGIN = 1 + 2.0**-20  # more than the relative rounding of any sum of up to 2**30 terms
UNDERFLOW = 2.0**-1000  # more than any sum can lose to terms that vanish
ZERO_ROW_KEY = 2.0  # a row with no direction is at right angles to every row


class Rows(NamedTuple):
    data: Bytes  # the bytes of a C-ordered array
    itemsize: int  # 1 for uint8, 4 for float32, 8 for float64
    size: int
    width: int
    factors: Floats  # if not empty, row i stands for its values times factors[i]


def as_rows(array: Array, factors: Floats = NO_FACTORS) -> Rows:
    data = array.reshape(-1).view(np.uint8)
    return Rows(data, array.itemsize, len(array), array.shape[1], factors)


def as_array(rows: Rows) -> Array:
    """The stored values, before their factors."""
    dtype = {1: np.uint8, 4: np.float32, 8: np.float64}[rows.itemsize]
    return rows.data.view(dtype).reshape(rows.size, rows.width)


def some_rows(rows: Rows, ids: Integers) -> Rows:
    """A copy of these rows, with their factors."""
    return as_rows(as_array(rows)[ids], rows.factors[ids] if len(rows.factors) else rows.factors)


@inline
def eight_values(rows: Rows, at: int) -> Any:
    if rows.itemsize == 4:
        return convert(reinterpret(load(rows.data, 4 * at, 32), np.float32), np.float64)
    if rows.itemsize == 8:
        return reinterpret(load(rows.data, 8 * at, 64), np.float64)
    return convert(load(rows.data, at, 8), np.float64)


@inline
def one_value(rows: Rows, at: int) -> float:
    if rows.itemsize == 4:
        return np.float64(total(reinterpret(load(rows.data, 4 * at, 4), np.float32)))
    if rows.itemsize == 8:
        return total(reinterpret(load(rows.data, 8 * at, 8), np.float64))
    return np.float64(total(load(rows.data, at, 1)))


@inline
def factor_of(rows: Rows, row: int) -> float:
    return rows.factors[row] if len(rows.factors) else 1.0


@inline
def prefetch_row(rows: Rows, row: int) -> None:
    """Fetch the start of a row. The CPU follows on from there."""
    size = rows.width * rows.itemsize
    for at in range(0, min(size, 8 * CACHE_LINE), CACHE_LINE):
        prefetch(rows.data, row * size + at)


@inline
def read_row(rows: Rows, row: int, out: Floats, at: int) -> None:
    first, factor, whole = row * rows.width, factor_of(rows, row), rows.width & -8
    for j in range(0, whole, 8):
        store(out, at + j, eight_values(rows, first + j) * factor)
    for j in range(whole, rows.width):
        out.flat[at + j] = one_value(rows, first + j) * factor


@subroutine
def rows_equal(rows: Rows, one: int, other: int) -> bool:
    for j in range(rows.width):
        if one_value(rows, one * rows.width + j) != one_value(rows, other * rows.width + j):
            return False
    return True


@kernel
def _read_rows(rows: Rows, ids: Integers, out: Floats2D) -> None:
    for i in range(len(ids)):
        prefetch_row(rows, ids[min(i + 8, len(ids) - 1)])
        read_row(rows, ids[i], out, i * out.shape[1])


def read_rows(rows: Rows, ids: Integers) -> Floats:
    """The chosen rows in float64, with zeros up to a multiple of eight columns."""
    allocate = np.zeros if rows.width % 8 else np.empty
    out = allocate((len(ids), round_up(rows.width, 8)))
    _read_rows(rows, ids, out)
    return out


@kernel
def _invert_lengths(rows: Rows, start: int, stop: int, point: Floats) -> None:
    for row in range(start, stop):
        rows.factors[row] = 1.0
        read_row(rows, row, point, 0)
        peaks = squares = splat(0.0, 8)
        for j in range(0, len(point), 8):
            peaks = maximum(peaks, absolute(load(point, j, 8)))
        shrink = 1 / largest(peaks)  # so that no square overflows or vanishes
        for j in range(0, len(point), 8):
            values = load(point, j, 8) * shrink
            squares = squares + values * values
        rows.factors[row] = shrink / np.sqrt(total(squares)) if shrink < np.inf else 0.0


def as_unit_rows(array: Array, threads: int) -> Rows:
    """Rows that stand for their directions. One too short to have any gets the factor 0."""
    rows = as_rows(array, np.empty(len(array)))

    def invert(span: slice) -> None:
        _invert_lengths(rows, span.start, span.stop, np.zeros(round_up(rows.width, 8)))

    run(invert, spans(rows.size, (1 << 20) // rows.width), threads, 5e-10 * array.size)
    return rows


class Norm(NamedTuple):
    """A Minkowski distance. Its bounds are Manhattan if power <= 1, and Euclidean if not."""

    power: float
    stretch: float  # the distance of the bounds is at most this times the distance itself


def norm_for(power: float, width: int) -> Norm:
    return Norm(float(power), float(width) ** (0.5 - 1 / power) if power > 2 else 1.0)


def distances_from(keys: Floats, power: float) -> Floats:
    """Take the root in place."""
    if power == 2:
        return np.sqrt(keys, out=keys)
    return keys if power in (1, np.inf) else np.power(keys, 1 / power, out=keys)


@inline
def search_radius(key: float, norm: Norm) -> float:
    """How far away, by the distance of the bounds, a row with at most this key can be."""
    key = key * MARGIN + UNDERFLOW
    if norm.power == 2:
        return np.sqrt(key) * MARGIN
    if norm.power != 1 and norm.power != np.inf:
        key = key ** (1 / norm.power)
    return key * norm.stretch * MARGIN + 2.0**-500


@inline
def _sum_of_gaps(rows: Rows, row: int, points: Floats2D, at: int, squared: bool) -> float:
    first, factor, whole = row * rows.width, factor_of(rows, row), rows.width & -8
    key = 0.0
    if whole:
        sums = splat(0.0, 8)
        for j in range(0, whole, 8):
            gaps = eight_values(rows, first + j) * factor - load(points, at + j, 8)
            sums = sums + (gaps * gaps if squared else absolute(gaps))
        key = total(sums)
    for j in range(whole, rows.width):
        gap = one_value(rows, first + j) * factor - total(load(points, at + j, 1))
        key += gap * gap if squared else abs(gap)
    return key if factor else ZERO_ROW_KEY


@inline
def squared_key(rows: Rows, row: int, points: Floats2D, query: int) -> float:
    return _sum_of_gaps(rows, row, points, query * points.shape[1], True)


@inline
def _largest_gap(rows: Rows, row: int, points: Floats2D, at: int) -> float:
    first, whole = row * rows.width, rows.width & -8
    most = splat(0.0, 8)
    for j in range(0, whole, 8):
        most = maximum(most, absolute(eight_values(rows, first + j) - load(points, at + j, 8)))
    key = largest(most)
    for j in range(whole, rows.width):
        key = max(key, abs(one_value(rows, first + j) - points.flat[at + j]))
    return key


@subroutine
def compute_keys(
    rows: Rows,
    power: float,
    points: Floats2D,
    owners: Integers,
    ids: Integers,
    count: int,
    keys: Floats,
) -> None:
    """Set keys[i] for the query points[owners[i]] and the row ids[i], for each i below count."""
    stride = points.shape[1]
    if power == 2:
        for i in range(count):
            keys[i] = _sum_of_gaps(rows, ids[i], points, owners[i] * stride, True)
    elif power == 1:
        for i in range(count):
            keys[i] = _sum_of_gaps(rows, ids[i], points, owners[i] * stride, False)
    elif power == np.inf:
        for i in range(count):
            keys[i] = _largest_gap(rows, ids[i], points, owners[i] * stride)
    else:
        for i in range(count):
            keys[i] = 0.0
            for j in range(rows.width):
                gap = one_value(rows, ids[i] * rows.width + j) - points[owners[i], j]
                keys[i] += abs(gap) ** power


@kernel
def _fill_keys(
    rows: Rows, power: float, points: Floats2D, owners: Integers, ids: Integers, keys: Floats
) -> None:
    compute_keys(rows, power, points, owners, ids, len(ids), keys)


def keys_of(rows: Rows, points: Floats2D, owners: Integers, ids: Integers, power: float) -> Floats:
    """The key of each pair of points[owners[i]] and the row ids[i]."""
    keys = np.empty(len(ids))
    _fill_keys(rows, power, points, owners, ids, keys)
    return keys


def keys_from(rows: Rows, point: Array, power: float) -> Floats:
    """The key of every row."""
    owners, ids = np.zeros(rows.size, np.int64), np.arange(rows.size)
    return keys_of(rows, np.array(point[None], np.float64), owners, ids, power)

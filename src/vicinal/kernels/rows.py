"""Dense rows as kernels read them, and the defining function of their distance.

Rows are uint8, int8 or floats of any size behind one type, so that one compile serves them all.

A pair's key is its distance before the root (scikit-learn's reduced distance), and keys alone give
the order. Differences are taken in float64 and no operation is fused. Squares and absolute values
are summed in eight lanes, column j in lane j % 8; the lanes are added in pairs; the last
`width % 8` columns follow one by one. Other powers are summed from left to right.
"""

from typing import Annotated, Any, NamedTuple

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
    bits,
    convert,
    from_halves,
    largest,
    load,
    load_some,
    maximum,
    prefetch,
    reinterpret,
    splat,
    store,
    total,
    totals,
)

NO_FACTORS = np.empty(0)
STORED_TYPES = (np.uint8, np.int8, np.float16, np.float32, np.float64)
_TYPE_OF_SIZE = {1: np.uint8, 2: np.float16, 4: np.float32, 8: np.float64}
_BYTE, _SIGNED_BYTE = np.dtype(np.uint8), np.dtype(np.int8)
MARGIN = 1 + 2.0**-20  # more than the relative rounding of any sum of up to 2**30 terms
UNDERFLOW = 2.0**-1000  # more than any sum can lose to terms that vanish
TINY_KEY = 2.0**-800  # above this, the terms that vanish are too small to show in the sum
MAX_WIDTH = 32_768  # for codes. It keeps integer sums below 2**31, and float32 sums within 0.1%.
INT16_LENGTH = 32_000  # of a row's codes, so that no dot product of two leaves int32
ZERO_ROW_KEY = 2.0  # a row with no direction is at right angles to every row


class Rows(NamedTuple):
    data: Bytes  # the bytes of a C-ordered array
    itemsize: int  # 1 for integers, and more for floats
    size: int
    width: int
    factors: Floats  # if not empty, row i stands for its values times factors[i]
    is_int8: bool


def as_rows(array: Array, factors: Floats = NO_FACTORS) -> Rows:
    size, width = array.shape
    is_int8 = array.dtype == _SIGNED_BYTE
    return Rows(array.ravel().view(_BYTE), array.itemsize, size, width, factors, is_int8)


def as_array(rows: Rows) -> Array:
    """The stored values, before their factors."""
    dtype = np.int8 if rows.is_int8 else _TYPE_OF_SIZE[rows.itemsize]
    return rows.data.view(dtype).reshape(rows.size, rows.width)


def some_rows(rows: Rows, ids: Integers) -> Rows:
    """A copy of these rows, with their factors."""
    return as_rows(as_array(rows)[ids], rows.factors[ids] if len(rows.factors) else rows.factors)


@inline
def widened(rows: Rows, raw: Any, dtype: type) -> Any:
    """Some of the rows' bytes as wider integers. One code serves both signs, with no branch."""
    return convert(reinterpret(raw, np.int8), dtype) & (-1 if rows.is_int8 else 0xFF)


@inline
def eight_values(rows: Rows, at: int) -> Any:
    if rows.itemsize == 4:
        return convert(reinterpret(load(rows.data, 4 * at, 32), np.float32), np.float64)
    if rows.itemsize == 8:
        return reinterpret(load(rows.data, 8 * at, 64), np.float64)
    if rows.itemsize == 1:
        return convert(widened(rows, load(rows.data, at, 8), np.int32), np.float64)
    return convert(from_halves(reinterpret(load(rows.data, 2 * at, 16), np.int16)), np.float64)


@inline
def some_singles(rows: Rows, at: int, count: int, zeros: Any) -> Any:
    """As `some_values`, but in float32, for rows that are no wider than that."""
    if rows.itemsize == 4:
        return load_some(rows.data, at, count, convert(zeros, np.float32))
    if rows.itemsize == 1:
        raw = load_some(rows.data, at, count, convert(zeros, np.uint8))
        return convert(widened(rows, raw, np.int32), np.float32)
    return from_halves(load_some(rows.data, at, count, convert(zeros, np.int16)))


@inline
def some_values(rows: Rows, at: int, count: int, zeros: Any) -> Any:
    """The first `count` values from here on, in a vector of float64 that is otherwise `zeros`."""
    if rows.itemsize == 8:
        return load_some(rows.data, at, count, zeros)
    return convert(some_singles(rows, at, count, zeros), np.float64)


@inline
def row_values(rows: Rows, row: int, column: int) -> Any:
    """Eight of a row's values, times its factor, with zeros past its end."""
    values = some_values(rows, row * rows.width + column, rows.width - column, splat(0.0, 8))
    return values * factor_of(rows, row)


@inline
def one_value(rows: Rows, at: int) -> float:
    if rows.itemsize == 4:
        return np.float64(total(reinterpret(load(rows.data, 4 * at, 4), np.float32)))
    if rows.itemsize == 8:
        return total(reinterpret(load(rows.data, 8 * at, 8), np.float64))
    if rows.itemsize == 1:
        return np.float64(total(widened(rows, load(rows.data, at, 1), np.int32)))
    return np.float64(total(from_halves(reinterpret(load(rows.data, 2 * at, 2), np.int16))))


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
    """Write it with zeros up to a multiple of eight columns."""
    first, factor, whole = row * rows.width, factor_of(rows, row), rows.width & -8
    for j in range(0, whole, 8):
        store(out, at + j, eight_values(rows, first + j) * factor)
    if whole < rows.width:
        store(out, at + whole, row_values(rows, row, whole))


@subroutine
def rows_equal(rows: Rows, one: int, other: int) -> bool:
    for j in range(0, rows.width, 8):
        left = some_values(rows, one * rows.width + j, rows.width - j, splat(0.0, 8))
        right = some_values(rows, other * rows.width + j, rows.width - j, splat(0.0, 8))
        if bits((left < right) | (right < left)):
            return False
    return True


@kernel
def read_points(rows: Rows, ids: Integers, out: Floats2D) -> None:
    for i in range(len(ids)):
        prefetch_row(rows, ids[min(i + 16, len(ids) - 1)])
        read_row(rows, ids[i], out, i * out.shape[1])


def read_rows(rows: Rows, ids: Integers) -> Floats:
    """The chosen rows in float64, with zeros up to a multiple of eight columns."""
    out = np.empty((len(ids), round_up(rows.width, 8)))
    read_points(rows, ids, out)
    return out


@kernel
def all_finite(values: Annotated[Array, 2, (np.float32, np.float64)]) -> bool:
    zeros, whole = splat(values.dtype.type(0), 64), values.size & -64
    for at in range(0, whole, 64):
        zeros = zeros + load(values, at, 64) * 0
    return total(zeros + load_some(values, whole, values.size - whole, zeros) * 0) == 0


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
def _add_gaps(
    sums: Any, rows: Rows, row: int, points: Floats2D, at: int, j: int, squared: bool
) -> Any:
    values = eight_values(rows, row * rows.width + j) * factor_of(rows, row)
    gaps = values - load(points, at + j, 8)
    return sums + (gaps * gaps if squared else absolute(gaps))


@inline
def _with_last_columns(
    key: float, rows: Rows, row: int, points: Floats2D, at: int, squared: bool
) -> float:
    factor = factor_of(rows, row)
    for j in range(rows.width & -8, rows.width):
        gap = one_value(rows, row * rows.width + j) * factor - total(load(points, at + j, 1))
        key += gap * gap if squared else abs(gap)
    return key if factor else ZERO_ROW_KEY


@inline
def _sum_of_gaps(rows: Rows, row: int, points: Floats2D, at: int, squared: bool) -> float:
    sums = splat(0.0, 8)
    for j in range(0, rows.width & -8, 8):
        sums = _add_gaps(sums, rows, row, points, at, j, squared)
    return _with_last_columns(
        total(sums) if rows.width >= 8 else 0.0, rows, row, points, at, squared
    )


@inline
def _squared_keys(
    rows: Rows, points: Floats2D, owners: Integers, ids: Integers, count: int, keys: Floats
) -> None:
    """Long rows go four at a time, since each addition must wait for the one before it."""
    stride, fours = points.shape[1], count & -4 if rows.width >= 32 else 0
    for i in range(0, fours, 4):
        a = b = c = d = splat(0.0, 8)
        for j in range(0, rows.width & -8, 8):
            a = _add_gaps(a, rows, ids[i], points, owners[i] * stride, j, True)
            b = _add_gaps(b, rows, ids[i + 1], points, owners[i + 1] * stride, j, True)
            c = _add_gaps(c, rows, ids[i + 2], points, owners[i + 2] * stride, j, True)
            d = _add_gaps(d, rows, ids[i + 3], points, owners[i + 3] * stride, j, True)
        store(keys, i, totals(a, b, c, d))
    for i in range(fours if rows.width % 8 or len(rows.factors) else 0):
        keys[i] = _with_last_columns(keys[i], rows, ids[i], points, owners[i] * stride, True)
    for i in range(fours, count):
        keys[i] = _sum_of_gaps(rows, ids[i], points, owners[i] * stride, True)


@inline
def plain_rows(rows: Rows, itemsize: int) -> Rows:
    """Rows of this size with no factors. Code that is given them is compiled for them alone."""
    return Rows(rows.data, itemsize, rows.size, rows.width, rows.factors[:0], rows.is_int8)


@inline
def squared_key(rows: Rows, row: int, points: Floats2D, query: int) -> float:
    return _sum_of_gaps(rows, row, points, query * points.shape[1], True)


@inline
def largest_gap(rows: Rows, row: int, points: Floats2D, at: int) -> float:
    most = splat(0.0, 8)
    for j in range(0, rows.width, 8):
        point = load_some(points, at + j, rows.width - j, splat(0.0, 8))
        most = maximum(most, absolute(row_values(rows, row, j) - point))
    return largest(most)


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
    if power == 2 and rows.itemsize == 4 and not len(rows.factors):
        _squared_keys(plain_rows(rows, 4), points, owners, ids, count, keys)
    elif power == 2 and rows.itemsize == 8 and not len(rows.factors):
        _squared_keys(plain_rows(rows, 8), points, owners, ids, count, keys)
    elif power == 2 and rows.itemsize == 1 and not len(rows.factors):
        _squared_keys(plain_rows(rows, 1), points, owners, ids, count, keys)
    elif power == 2:
        _squared_keys(rows, points, owners, ids, count, keys)
    elif power == 1:
        for i in range(count):
            keys[i] = _sum_of_gaps(rows, ids[i], points, owners[i] * stride, False)
    elif power == np.inf:
        for i in range(count):
            keys[i] = largest_gap(rows, ids[i], points, owners[i] * stride)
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

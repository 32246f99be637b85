"""Dense rows as kernels read them, and the defining function of their distance.

Rows are uint8, int8 or floats of any size behind one type, so that one compile serves them all.

A pair's key is its distance before the root (scikit-learn's reduced distance), and keys alone give
the order. Differences are taken in float64 and no operation is fused. Squares and absolute values
are summed in eight lanes, column j in lane j % 8; the lanes are added in pairs; the last
`width % 8` columns follow one by one. Other powers are summed from left to right.
"""

from typing import Annotated, Any, NamedTuple

import numpy as np

from vicinal.base.arrays import CACHE_LINE, Array, Bytes, Floats, Floats2D, Integers, round_up
from vicinal.base.threads import run, spans
from vicinal.kernels import simd
from vicinal.kernels.library import kernel, subroutine
from vicinal.kernels.sorting import Pairs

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


def widened(rows: Rows, raw: Any, dtype: type) -> Any:
    """Some of the rows' bytes as wider integers. One code serves both signs, with no branch."""
    return simd.convert(simd.reinterpret(raw, np.int8), dtype) & (-1 if rows.is_int8 else 0xFF)


def eight_values(rows: Rows, at: int) -> Any:
    if rows.itemsize == 4:
        values = simd.reinterpret(simd.load(rows.data, 4 * at, 32), np.float32)
        return simd.convert(values, np.float64)
    if rows.itemsize == 8:
        return simd.reinterpret(simd.load(rows.data, 8 * at, 64), np.float64)
    if rows.itemsize == 1:
        return simd.convert(widened(rows, simd.load(rows.data, at, 8), np.int32), np.float64)
    halves = simd.reinterpret(simd.load(rows.data, 2 * at, 16), np.int16)
    return simd.convert(simd.from_halves(halves), np.float64)


def some_singles(rows: Rows, row: int, column: int, zeros: Any) -> Any:
    """As `some_values`, but in float32, for rows that are no wider than that."""
    at, count = row * rows.width + column, rows.width - column
    if rows.itemsize == 4:
        return simd.load_some(rows.data, at, count, simd.convert(zeros, np.float32))
    if rows.itemsize == 1:
        raw = simd.load_some(rows.data, at, count, simd.convert(zeros, np.uint8))
        return simd.convert(widened(rows, raw, np.int32), np.float32)
    return simd.from_halves(simd.load_some(rows.data, at, count, simd.convert(zeros, np.int16)))


def some_values(rows: Rows, row: int, column: int, zeros: Any) -> Any:
    """A row's values from `column` on, in a vector of float64 that is otherwise `zeros`."""
    if rows.itemsize == 8:
        return simd.load_some(rows.data, row * rows.width + column, rows.width - column, zeros)
    return simd.convert(some_singles(rows, row, column, zeros), np.float64)


def row_values(rows: Rows, row: int, column: int) -> Any:
    """Eight of a row's values, times its factor, with zeros past its end."""
    return some_values(rows, row, column, simd.splat(0.0, 8)) * factor_of(rows, row)


def one_value(rows: Rows, at: int) -> float:
    if rows.itemsize == 4:
        return np.float64(simd.total(simd.reinterpret(simd.load(rows.data, 4 * at, 4), np.float32)))
    if rows.itemsize == 8:
        return simd.total(simd.reinterpret(simd.load(rows.data, 8 * at, 8), np.float64))
    if rows.itemsize == 1:
        return np.float64(simd.total(widened(rows, simd.load(rows.data, at, 1), np.int32)))
    half = simd.reinterpret(simd.load(rows.data, 2 * at, 2), np.int16)
    return np.float64(simd.total(simd.from_halves(half)))


def factor_of(rows: Rows, row: int) -> float:
    return rows.factors[row] if len(rows.factors) else 1.0


def prefetch_bytes(array: Array, start: int, size: int) -> None:
    for at in range(0, size, CACHE_LINE):
        simd.prefetch(array, start + at)


def prefetch_row(rows: Rows, row: int) -> None:
    """Fetch the start of a row. The CPU follows on from there."""
    size = rows.width * rows.itemsize
    prefetch_bytes(rows.data, row * size, min(size, 8 * CACHE_LINE))


def read_row(rows: Rows, row: int, out: Floats, at: int) -> None:
    """Write the row in float64, with zeros up to a multiple of eight columns."""
    first, factor, whole = row * rows.width, factor_of(rows, row), rows.width & -8
    for j in range(0, whole, 8):
        simd.store(out, at + j, eight_values(rows, first + j) * factor)
    if whole < rows.width:
        simd.store(out, at + whole, row_values(rows, row, whole))


@subroutine
def rows_equal(rows: Rows, one: int, other: int) -> bool:
    for j in range(0, rows.width, 8):
        left = some_values(rows, one, j, simd.splat(0.0, 8))
        right = some_values(rows, other, j, simd.splat(0.0, 8))
        if simd.bits((left < right) | (right < left)):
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
    zeros, whole = simd.splat(values.dtype.type(0), 64), values.size & -64
    for at in range(0, whole, 64):
        zeros = zeros + simd.load(values, at, 64) * 0
    return simd.total(zeros + simd.load_some(values, whole, values.size - whole, zeros) * 0) == 0


@kernel
def _invert_lengths(rows: Rows, start: int, stop: int, point: Floats) -> None:
    for row in range(start, stop):
        rows.factors[row] = 1.0
        read_row(rows, row, point, 0)
        peaks = squares = simd.splat(0.0, 8)
        for j in range(0, len(point), 8):
            peaks = simd.maximum(peaks, simd.absolute(simd.load(point, j, 8)))
        shrink = 1 / simd.largest(peaks)  # so that no square overflows or vanishes
        for j in range(0, len(point), 8):
            values = simd.load(point, j, 8) * shrink
            squares = squares + values * values
        rows.factors[row] = shrink / np.sqrt(simd.total(squares)) if shrink < np.inf else 0.0


def as_unit_rows(array: Array, threads: int) -> Rows:
    """Give each row the factor that makes it a unit vector, or 0 if it is too short for that."""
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


def search_radius(key: float, norm: Norm) -> float:
    """How far away, by the distance of the bounds, a row with at most this key can be."""
    key = key * MARGIN + UNDERFLOW
    if norm.power == 2:
        return np.sqrt(key) * MARGIN
    if norm.power != 1 and norm.power != np.inf:
        key = key ** (1 / norm.power)
    return key * norm.stretch * MARGIN + 2.0**-500


def add_gaps(sums: Any, gaps: Any, manhattan: bool) -> Any:
    """Add absolute values or squares. The squares may be fused, so this is never for a key."""
    return sums + simd.absolute(gaps) if manhattan else simd.add_product(sums, gaps, gaps)


def _add_terms(sums: Any, rows: Rows, row: int, point: Floats, j: int, squared: bool) -> Any:
    gaps = eight_values(rows, row * rows.width + j) * factor_of(rows, row) - simd.load(point, j, 8)
    return sums + (gaps * gaps if squared else simd.absolute(gaps))


def _with_last_columns(key: float, rows: Rows, row: int, point: Floats, squared: bool) -> float:
    factor = factor_of(rows, row)
    for j in range(rows.width & -8, rows.width):
        gap = one_value(rows, row * rows.width + j) * factor - point[j]
        key += gap * gap if squared else abs(gap)
    return key if factor else ZERO_ROW_KEY


def summed_key(rows: Rows, row: int, point: Floats, squared: bool) -> float:
    """The key of the Euclidean distance if `squared`, and otherwise of the Manhattan distance."""
    sums = simd.splat(0.0, 8)
    for j in range(0, rows.width & -8, 8):
        sums = _add_terms(sums, rows, row, point, j, squared)
    key = simd.total(sums) if rows.width >= 8 else 0.0
    return _with_last_columns(key, rows, row, point, squared)


def _squared_keys(rows: Rows, points: Floats2D, pairs: Pairs, count: int) -> None:
    """Long rows go four at a time, since each addition must wait for the one before it."""
    (owners, ids, keys), fours = pairs, count & -4 if rows.width >= 32 else 0
    for i in range(0, fours, 4):
        a = b = c = d = simd.splat(0.0, 8)
        for j in range(0, rows.width & -8, 8):
            a = _add_terms(a, rows, ids[i], points[owners[i]], j, True)
            b = _add_terms(b, rows, ids[i + 1], points[owners[i + 1]], j, True)
            c = _add_terms(c, rows, ids[i + 2], points[owners[i + 2]], j, True)
            d = _add_terms(d, rows, ids[i + 3], points[owners[i + 3]], j, True)
        simd.store(keys, i, simd.totals(a, b, c, d))
    for i in range(fours if rows.width % 8 or len(rows.factors) else 0):
        keys[i] = _with_last_columns(keys[i], rows, ids[i], points[owners[i]], True)
    for i in range(fours, count):
        keys[i] = summed_key(rows, ids[i], points[owners[i]], True)


def plain_rows(rows: Rows, itemsize: int) -> Rows:
    """Rows of this size with no factors. Code that is given them is compiled for them alone."""
    return Rows(rows.data, itemsize, rows.size, rows.width, rows.factors[:0], rows.is_int8)


def largest_gap(rows: Rows, row: int, point: Floats) -> float:
    most = simd.splat(0.0, 8)
    for j in range(0, rows.width, 8):
        values = simd.load_some(point, j, rows.width - j, simd.splat(0.0, 8))
        most = simd.maximum(most, simd.absolute(row_values(rows, row, j) - values))
    return simd.largest(most)


@kernel
def compute_keys(rows: Rows, power: float, points: Floats2D, pairs: Pairs, count: int) -> None:
    """Set keys[i] for the query points[owners[i]] and the row ids[i], for each i below count."""
    owners, ids, keys = pairs
    if power == 2 and rows.itemsize == 4 and not len(rows.factors):
        _squared_keys(plain_rows(rows, 4), points, pairs, count)
    elif power == 2 and rows.itemsize == 8 and not len(rows.factors):
        _squared_keys(plain_rows(rows, 8), points, pairs, count)
    elif power == 2 and rows.itemsize == 1 and not len(rows.factors):
        _squared_keys(plain_rows(rows, 1), points, pairs, count)
    elif power == 2:
        _squared_keys(rows, points, pairs, count)
    elif power == 1:
        for i in range(count):
            keys[i] = summed_key(rows, ids[i], points[owners[i]], False)
    elif power == np.inf:
        for i in range(count):
            keys[i] = largest_gap(rows, ids[i], points[owners[i]])
    else:
        for i in range(count):
            keys[i] = 0.0
            for j in range(rows.width):
                gap = one_value(rows, ids[i] * rows.width + j) - points[owners[i], j]
                keys[i] += abs(gap) ** power


def keys_of(rows: Rows, points: Floats2D, owners: Integers, ids: Integers, power: float) -> Floats:
    """The key of each pair of points[owners[i]] and the row ids[i]."""
    compute_keys(rows, power, points, pairs := Pairs(owners, ids, np.empty(len(ids))), len(ids))
    return pairs.keys


def keys_from(rows: Rows, point: Array, power: float) -> Floats:
    """The key of every row."""
    owners, ids = np.zeros(rows.size, np.int64), np.arange(rows.size)
    return keys_of(rows, np.array(point[None], np.float64), owners, ids, power)

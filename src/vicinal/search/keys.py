"""The defining function. A pair's key is its distance before the root, and keys alone give order.

Differences are taken in float64 and no operation is fused. Squares and absolute values are summed
in eight lanes, column j in lane j % 8; the lanes are added in pairs; the last `width % 8` columns
follow one by one. Other powers are summed from left to right.
"""

from typing import NamedTuple

import numpy as np

from vicinal.base.arrays import Floats, Integers
from vicinal.kernels.compiler import inline, subroutine
from vicinal.kernels.simd import absolute, largest, load, maximum, splat, total
from vicinal.search.rows import Rows, eight_values, factor_of, one_value

MARGIN = 1 + 2.0**-20  # more than the relative rounding of any sum of up to 2**30 terms
UNDERFLOW = 2.0**-1000  # more than any sum can lose to terms that vanish
ZERO_ROW_KEY = 2.0  # a row with no direction is at right angles to every row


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
def reach_of(key: float, norm: Norm) -> float:
    """How far away, by the distance of the bounds, a row with at most this key can be."""
    key = key * MARGIN + UNDERFLOW
    if norm.power == 2:
        return np.sqrt(key) * MARGIN
    if norm.power != 1 and norm.power != np.inf:
        key = key ** (1 / norm.power)
    return key * norm.stretch * MARGIN + 2.0**-500


@inline
def _sum_of_gaps(rows: Rows, row: int, points: Floats, at: int, squared: bool) -> float:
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
def squared_key(rows: Rows, row: int, points: Floats, query: int) -> float:
    return _sum_of_gaps(rows, row, points, query * points.shape[1], True)


@inline
def _largest_gap(rows: Rows, row: int, points: Floats, at: int) -> float:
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
    points: Floats,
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

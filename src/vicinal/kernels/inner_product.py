"""The defining function of the inner product, and the search that measures every pair by it.

A pair's key is its product, negated. The terms are float64, nothing is fused, and they are summed
in the lanes of `rows.py`. So a key depends on its pair alone.
"""

from typing import Any

from vicinal.base.arrays import Floats, Floats2D, Integers, Mask
from vicinal.kernels import simd, topk
from vicinal.kernels.library import kernel, subroutine
from vicinal.kernels.row_filter import permitted
from vicinal.kernels.rows import Norm, Rows, eight_values, one_value, plain_rows
from vicinal.kernels.sorting import Pairs
from vicinal.kernels.topk import Answers, Collector

LARGEST_VALUE = 1e140  # no sum of 2**30 products of such values comes near overflow
NO_NORM = Norm(1.0, 1.0)  # the bounds read a collector's limits, and never its search radii
SCAN_ROWS = 64  # rows that stay in cache while the queries pass over them


def _add_products(sums: Any, rows: Rows, row: int, point: Floats, j: int) -> Any:
    return sums + eight_values(rows, row * rows.width + j) * simd.load(point, j, 8)


def _fill_keys(rows: Rows, points: Floats2D, pairs: Pairs, count: int) -> None:
    """Pairs go four at a time, since each addition must wait for the one before it."""
    owners, ids, keys = pairs
    for i in range(0, count, 4):
        second, third, fourth = min(i + 1, count - 1), min(i + 2, count - 1), min(i + 3, count - 1)
        a = b = c = d = simd.splat(0.0, 8)
        for j in range(0, rows.width & -8, 8):
            a = _add_products(a, rows, ids[i], points[owners[i]], j)
            b = _add_products(b, rows, ids[second], points[owners[second]], j)
            c = _add_products(c, rows, ids[third], points[owners[third]], j)
            d = _add_products(d, rows, ids[fourth], points[owners[fourth]], j)
        simd.store(keys, i, simd.totals(a, b, c, d))
    for i in range(count):
        product = keys[i]
        for j in range(rows.width & -8, rows.width):
            product += one_value(rows, ids[i] * rows.width + j) * points[owners[i], j]
        keys[i] = 0.0 - product  # which is never -0.0


@subroutine
def verify_products(
    rows: Rows, points: Floats2D, pairs: Pairs, count: int, found: Collector
) -> None:
    """Offer the first `count` pairs with their keys. `pairs` has room for three more."""
    if rows.itemsize == 4:
        _fill_keys(plain_rows(rows, 4), points, pairs, count)
    elif rows.itemsize == 8:
        _fill_keys(plain_rows(rows, 8), points, pairs, count)
    else:
        _fill_keys(rows, points, pairs, count)
    for i in range(count):
        topk.offer(found, NO_NORM, pairs.owners[i], pairs.keys[i], pairs.ids[i])


@kernel
def scan_products(
    rows: Rows,
    points: Floats2D,
    pairs: Pairs,
    queries: Rows,
    members: Integers,
    found: Collector,
    answers: Answers,
    stop: Mask,
) -> None:
    """Offer each of the queries `members` all the rows of the collector's share."""
    topk.begin_answers(found, queries, members, points, answers)
    for start in range(found.share * SCAN_ROWS, rows.size, found.shares * SCAN_ROWS):
        for query in range(0 if stop[0] else len(members)):
            count = 0
            for row in range(start, min(start + SCAN_ROWS, rows.size)):
                pairs.owners[count], pairs.ids[count] = query, row
                count += permitted(found.row_filter, query, row)
            verify_products(rows, points, pairs, count, found)
    if answers.keys.size:
        topk.write_heaps(found, members, answers.keys, answers.ids)

"""The scan, which needs no build: float32 differences screen every pair, eight rows at a time."""

import math
from typing import Any, NamedTuple

import numpy as np

from vicinal.base.arrays import (
    Floats,
    Floats2D,
    Integers,
    Mask,
    Singles2D,
    aligned,
    round_up,
)
from vicinal.kernels.library import inline, kernel, subroutine
from vicinal.kernels.rows import (
    Norm,
    Rows,
    eight_values,
    factor_of,
    one_value,
    read_rows,
    rows_equal,
)
from vicinal.kernels.simd import (
    absolute,
    add_product,
    bits,
    convert,
    load,
    lowest_bit,
    splat,
    store,
    total,
    totals,
)
from vicinal.kernels.topk import Collector, Pairs, k_with_own_row, new_pairs, verify

_BLOCK_VALUES = 1 << 12
_LONG_STEP = 56  # rows in one mask


class RowBlock(NamedTuple):
    """Rows that stay in the nearest cache while each query passes over them."""

    center: Floats
    rows: Singles2D  # less the center
    ids: Integers
    queries: Singles2D  # likewise
    errors: Floats  # for each query, the rounding of it and of a row at its place
    hits: Pairs


def scan_center(rows: Rows) -> Floats:
    return np.sort(read_rows(rows, np.arange(3) * (rows.size - 1) // 2), axis=0)[1]


def new_block(rows: Rows, center: Floats, queries: int) -> RowBlock:
    size = round_up(min(rows.size, 1 + _BLOCK_VALUES // len(center)), 8)
    values = aligned((size + queries, len(center)), np.float32)
    values[:size] = 0
    ids, hits = np.empty(size, np.int64), new_pairs(2 * _LONG_STEP)
    return RowBlock(center, values[:size], ids, values[size:], np.empty(queries), hits)


@subroutine
def load_queries(block: RowBlock, points: Floats2D, queries: Integers, manhattan: bool) -> None:
    for query in queries:
        sums = splat(0.0, 8)
        for j in range(0, len(block.center), 8):
            gaps = load(points[query], j, 8) - load(block.center, j, 8)
            sums = sums + (absolute(gaps) if manhattan else gaps * gaps)
            store(block.queries[query], j, convert(gaps, np.float32))
        block.errors[query] = 2.0**-22 * (total(sums) if manhattan else np.sqrt(total(sums)))


@inline
def _load_rows(block: RowBlock, rows: Rows, count: int) -> None:
    whole, stride = rows.width & -8, len(block.center)
    for i in range(count):
        first, factor = block.ids[i] * rows.width, factor_of(rows, block.ids[i])
        for j in range(0, whole, 8):
            gaps = eight_values(rows, first + j) * factor - load(block.center, j, 8)
            store(block.rows, i * stride + j, convert(gaps, np.float32))
        for j in range(whole, rows.width):
            block.rows[i, j] = one_value(rows, first + j) * factor - block.center[j]


@inline
def _add(sums: Any, gaps: Any, manhattan: bool) -> Any:
    return sums + absolute(gaps) if manhattan else add_product(sums, gaps, gaps)


@inline
def _estimates(block: RowBlock, first: int, query: int, manhattan: bool) -> Any:
    rows, stride = block.rows, len(block.center)
    a = b = c = d = e = f = g = h = splat(np.float32(0), 8)
    for j in range(0, stride, 8):
        point, at = load(block.queries, query * stride + j, 8), first * stride + j
        a = _add(a, point - load(rows, at, 8), manhattan)
        b = _add(b, point - load(rows, at + stride, 8), manhattan)
        c = _add(c, point - load(rows, at + 2 * stride, 8), manhattan)
        d = _add(d, point - load(rows, at + 3 * stride, 8), manhattan)
        e = _add(e, point - load(rows, at + 4 * stride, 8), manhattan)
        f = _add(f, point - load(rows, at + 5 * stride, 8), manhattan)
        g = _add(g, point - load(rows, at + 6 * stride, 8), manhattan)
        h = _add(h, point - load(rows, at + 7 * stride, 8), manhattan)
    return totals(a, b, c, d, e, f, g, h)


@inline
def _near_rows(
    block: RowBlock, first: int, count: int, query: int, ceiling: Any, manhattan: bool
) -> int:
    """A mask of the rows from `first` on whose estimates are not above the ceiling, or are NaN."""
    far = 0
    for i in range(0, count, 8):
        if manhattan:
            estimates = _estimates(block, first + i, query, True)
        else:
            estimates = _estimates(block, first + i, query, False)
        far |= bits(splat(ceiling, 8) < estimates) << i
    return ~far & ((1 << count) - 1)


@inline
def _ceiling(radius: float, width: int, manhattan: bool) -> float:
    """No row in range has a larger estimate."""
    radius = radius * (1 + (width // 8 + 16) * 2.0**-22) + 2.0**-55
    return (
        (radius if manhattan else radius * radius)
        if radius < 2.0**60 and width < 1 << 24
        else np.inf
    )


@subroutine
def scan_block(
    rows: Rows,
    norm: Norm,
    block: RowBlock,
    count: int,
    points: Floats2D,
    queries: Integers,
    found: Collector,
) -> None:
    """Offer the rows block.ids[:count] to each of the queries, which have been loaded."""
    _load_rows(block, rows, count)
    hits, manhattan = block.hits, norm.power <= 1
    for query in queries:
        # A first search radius shrinks with each hit, so take those few at a time.
        first, step = 0, _LONG_STEP if found.radii[query] < np.inf else 8
        while first < count:
            radius, taken = found.radii[query] + block.errors[query], 0
            ceiling = np.float32(_ceiling(radius, rows.width, manhattan))
            while first < count and taken < step:
                near = _near_rows(block, first, min(step, count - first), query, ceiling, manhattan)
                while near:
                    hits.owners[taken], hits.ids[taken] = query, block.ids[first + lowest_bit(near)]
                    taken, near = taken + 1, near & (near - 1)
                first += step
            if taken:
                verify(rows, norm, points, hits, taken, found)


@inline
def _choose_rows(rows: Rows, start: int, found: Collector, ids: Integers) -> int:
    """List a block's allowed rows, with only as many duplicates of its first as can be neighbors.

    Where groups are excluded, any number of the duplicates may be, so all of them are listed.
    """
    stop, count, copies = min(start + len(ids), rows.size), 0, 0
    allowed, most = found.row_filter.allowed, k_with_own_row(found)
    common = most > 0 and not len(found.row_filter.groups) and rows_equal(rows, start, stop - 1)
    for row in range(start, stop):
        if not len(allowed) or allowed[row]:
            copy = common and rows_equal(rows, start, row)
            ids[count], copies = row, copies + copy
            count += not copy or copies <= most
    return count


@kernel
def scan_rows(
    rows: Rows,
    norm: Norm,
    block: RowBlock,
    points: Floats2D,
    queries: Integers,
    found: Collector,
    stop: Mask,
) -> None:
    load_queries(block, points, queries, norm.power <= 1)
    blocks = (rows.size - 1) // len(block.ids) + 1
    # In sorted rows each could beat all before it, so heaps take the blocks in scattered order.
    leap = int(0.618 * blocks) + 1 if found.k else 1
    while math.gcd(leap, blocks) > 1:
        leap += 1
    for turn in range(blocks):
        if stop[0]:
            return
        start = turn * leap % blocks * len(block.ids)
        count = _choose_rows(rows, start, found, block.ids)
        scan_block(rows, norm, block, count, points, queries, found)

"""Rows and queries as the scan rounds them, and the scores that a distance can then have."""

from typing import Annotated, Any, NamedTuple

import numpy as np

from vicinal.base.arrays import (
    Floats,
    Floats2D,
    Integers,
    Integers2D,
    Mask,
    Singles,
    Singles2D,
    aligned,
    integers,
    round_up,
)
from vicinal.kernels import simd, topk
from vicinal.kernels.library import subroutine
from vicinal.kernels.rows import (
    INT16_LENGTH,
    MAX_WIDTH,
    Norm,
    Rows,
    add_gaps,
    factor_of,
    plain_rows,
    row_values,
    some_singles,
    some_values,
)
from vicinal.kernels.sorting import Pairs
from vicinal.kernels.target import chosen_target
from vicinal.kernels.topk import Collector

LANES = max(16, chosen_target().register // 2)
LONG_ROW = 32  # columns from which products pay
STEP, SQUARED_LENGTH, LENGTH = range(3)
PAIRS_AT_ONCE = 64
NEAREST_CACHE_VALUES = 1 << 12
_SHORTEST, _LONGEST = 2.0**-56, 2.0**60
_GROUPS_FOR_A_NEIGHBOR = 6
_CACHED_WORDS, _BYTES_AHEAD = 1 << 16, 4096


class RowBlock(NamedTuple):
    """A word holds one float32 value, or two int16 codes."""

    center: Floats
    values: Singles2D  # a few points, less the center
    ids: Integers
    words: Singles2D  # [row, word]
    measures: Singles2D  # [measure, row]
    panels: Singles2D  # [panel, word and lane]
    query_measures: Singles2D  # [measure, query]
    ceilings: Singles  # for each lane, the largest score of a row in range
    # The rows that are in some lane's range, for each panel unless one at a time is finished.
    scores: Annotated[Singles, 3]  # [panel, kept row, lane]
    kept: Integers2D
    counts: Integers2D  # for each panel, of those rows and of the pairs in range
    minima: Singles2D
    own_scores: Singles2D  # [query, row], without panels
    marks: Integers  # rows to verify, each above a mask of its lanes
    hits: Pairs
    verified: Integers  # how many pairs so far


class Scan(NamedTuple):
    rows: Rows
    norm: Norm
    block: RowBlock
    points: Floats2D
    queries: Integers  # rows of `points` and of `found`
    found: Collector
    stop: Mask


def verify_hits(scan: Scan, count: int) -> None:
    topk.verify(scan.rows, scan.norm, scan.points, scan.block.hits, count, scan.found)
    scan.block.verified[0] += count


def is_coded(width: int, norm: Norm) -> bool:
    return norm.power > 1 and width >= LONG_ROW


def few_queries(width: int) -> int:
    """Give the most queries that are scanned one by one, and not in panels."""
    return 4 if width < 24 else 8 if width <= MAX_WIDTH else 1 << 20


def takes_panels(width: int, queries: int) -> bool:
    return queries > few_queries(width)


def new_block(rows: int, width: int, norm: Norm, queries: int, k: int) -> RowBlock:
    """The more rows a block has for each neighbor, the fewer are verified and later displaced."""
    padded, size = round_up(width, 16), min(rows, max(512, min(128 * k, 8192)))
    words = padded // 2 if is_coded(width, norm) else padded
    panels = -(-queries // LANES) if takes_panels(width, queries) else 0
    cached = min(size, round_up(max(32, _CACHED_WORDS // words), 4)) if panels else 0
    stores = panels if cached < size else 1
    return RowBlock(
        np.empty(padded),
        aligned((max(1, min(16, NEAREST_CACHE_VALUES // padded)), padded), np.float32),
        integers(size),
        aligned((cached, words), np.float32),
        np.empty((2, cached), np.float32),
        aligned((panels, words * LANES), np.float32),
        np.empty((3, max(queries, panels * LANES)), np.float32),
        np.empty(LANES, np.float32),
        aligned((stores, size + 1, LANES), np.float32),
        integers(max(1, stores), size + 1),
        integers(panels, 2),
        aligned((min(size, _GROUPS_FOR_A_NEIGHBOR * (k + 2)) if panels else 0, LANES), np.float32),
        np.empty((min(queries, few_queries(width)), size + 32), np.float32),
        integers(size + 1),
        topk.new_pairs(PAIRS_AT_ONCE),
        np.zeros(1, np.int64),
    )


def is_narrow(rows: Rows) -> bool:
    """Does float32 hold each value exactly?"""
    return rows.itemsize <= 4 and not len(rows.factors)


def gaps_from(rows: Rows, row: int, column: int, point: Any, narrow: bool) -> Any:
    """Sixteen of a row's values less a point's, in float32. If `narrow`, the point is rounded."""
    at, zeros = (row * rows.width + column) * rows.itemsize, simd.splat(0.0, 16)
    simd.prefetch(rows.data, at + max(_BYTES_AHEAD, 4 * rows.width * rows.itemsize))
    if narrow:
        return some_singles(rows, row, column, zeros) - simd.convert(point, np.float32)
    values = some_values(rows, row, column, zeros)
    return simd.convert(values * factor_of(rows, row) - point, np.float32)


def _center_row(block: RowBlock, rows: Rows, row: int, out: Singles, narrow: bool) -> float:
    """Write a row less the center, and return its length. A `narrow` center is exact already."""
    sums = others = simd.splat(np.float32(0), 16)  # They take turns, so that neither waits.
    for j in range(0, rows.width, 16):
        gaps = gaps_from(rows, row, j, simd.load(block.center, j, 16), narrow)
        simd.store(out, j, gaps)
        sums, others = others, simd.add_product(sums, gaps, gaps)
    return np.sqrt(simd.total(sums + others))


def _encode(values: Singles, length: float, out: Singles, measures: Singles2D, at: int) -> None:
    """Round a point to int16 codes. `out` may be `values`."""
    if not length < 4 * _LONGEST:  # out of range of each query that has a ceiling
        measures[STEP, at], measures[SQUARED_LENGTH, at] = 0, np.inf
        return
    step = np.float32(max(length, _SHORTEST) * (1 / INT16_LENGTH))
    scale = np.float32(1) / step
    squares = others = simd.splat(np.int32(0), 8)
    for j in range(0, len(values), 16):
        nearest = simd.rounded(simd.load(values, j, 16) * scale)
        codes = simd.convert(simd.convert(nearest, np.int32), np.int16)
        squares, others = others, simd.add_word_products(squares, codes, codes)
        simd.store(out, j // 2, simd.reinterpret(codes, np.float32))
    measures[STEP, at] = step
    measures[SQUARED_LENGTH, at] = np.float32(simd.total(squares + others)) * step * step


@subroutine
def load_queries(scan: Scan, typical: Any) -> None:
    """Center on the median of three `typical` rows, and fill the panels."""
    rows, norm, block, points, queries, _, _ = scan
    in_panels = takes_panels(rows.width, len(queries))
    for j in range(0, len(block.center), 8):
        median = simd.splat(0.0, 8)
        if in_panels:
            a, b = row_values(rows, typical[0], j), row_values(rows, typical[1], j)
            c = row_values(rows, typical[2], j)
            median = simd.maximum(simd.minimum(a, b), simd.minimum(simd.maximum(a, b), c))
        simd.store(block.center, j, median)
    values, coded = block.values[0], is_coded(rows.width, norm)
    words = (rows.width + 1) // 2 if coded else rows.width
    for i in range(len(queries) + -len(queries) % LANES * in_panels):
        length = np.inf
        if i < len(queries):
            sums = simd.splat(np.float32(0), 16)
            for j in range(0, rows.width, 16):
                point = simd.load_some(points[queries[i]], j, rows.width - j, simd.splat(0.0, 16))
                gaps = simd.convert(point - simd.load(block.center, j, 16), np.float32)
                simd.store(values, j, gaps)
                sums = add_gaps(sums, gaps, norm.power <= 1)
            length = simd.total(sums) if norm.power <= 1 else np.sqrt(simd.total(sums))
        block.query_measures[LENGTH, i] = length
        if not in_panels:
            continue
        if not length < _LONGEST:  # it has no ceiling, and must only not give NaN
            length, values[:] = 0.0, 0
        if coded:
            _encode(values, length, values, block.query_measures, i)
        for word in range(words):
            block.panels[i // LANES, word * LANES + i % LANES] = values[word]


def load_rows(block: RowBlock, rows: Rows, norm: Norm, ids: Integers) -> None:
    narrow, values, lengths = is_narrow(rows), block.values, block.measures[STEP]
    if not is_coded(rows.width, norm):
        for i, row in enumerate(ids):
            _center_row(block, rows, row, block.words[i], narrow)
        return
    # A row's codes must wait for its length, so other rows are measured meanwhile.
    for first in range(0, len(ids), len(values)):
        some = range(first, min(len(ids), first + len(values)))
        for i in some:
            row, out = ids[i], values[i - first]
            if narrow and rows.itemsize == 4:
                lengths[i] = _center_row(block, plain_rows(rows, 4), row, out, True)
            else:
                lengths[i] = _center_row(block, rows, row, out, narrow)
        for i in some:
            _encode(values[i - first], lengths[i], block.words[i], block.measures, i)


def _rounding(radius: float, length: float, width: int, coded: bool) -> tuple[float, float]:
    """How far rounding can move a distance of `radius`, and then its square.

    `length` is the query's distance from the center, so `lengths` bounds the sum of that and the
    row's. Float32 differences take at most width + 3 roundings. Codes are within half a step in
    each column, their product is exact, and five roundings turn it into a score.
    """
    lengths = radius + 2.01 * length
    if not (lengths < _LONGEST and width < 1 << 18):
        return np.inf, np.inf
    if coded:
        return (np.sqrt(width) / 63_000 + 2.0**-19) * lengths + 2.0**-55, 2.0**-20 * lengths**2
    return 2.0**-22 * (lengths + (width + 16) * radius) + 2.0**-55, 0.0


def ceiling_for(scan: Scan, radius: float, length: float, coded: bool) -> float:
    """Give a score that no row within the radius exceeds."""
    error, slack = _rounding(radius, length, scan.rows.width, coded)
    return radius + error if scan.norm.power <= 1 else (radius + error) ** 2 + slack


def floor_for(scan: Scan, radius: float, length: float, coded: bool) -> float:
    """Give a score that every row beyond the radius exceeds."""
    error, slack = _rounding(radius, length, scan.rows.width, coded)
    floor = radius - error if scan.norm.power <= 1 else (radius - error) ** 2 - slack
    return floor if radius > 2 * abs(error) and floor > 0 else -np.inf

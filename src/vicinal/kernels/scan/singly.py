"""The scan for a few queries, which reads the rows where they are."""

from typing import Any

import numpy as np

from vicinal.base.arrays import (
    Floats,
    Floats2D,
    Integers,
    Singles,
)
from vicinal.kernels.library import inline
from vicinal.kernels.rows import (
    Norm,
    Rows,
    plain_rows,
)
from vicinal.kernels.scan.block import (
    LENGTH,
    NEAREST_CACHE_VALUES,
    PAIRS_AT_ONCE,
    RowBlock,
    add_gaps,
    ceiling_for,
    floor_for,
    gaps_from,
    is_narrow,
)
from vicinal.kernels.simd import (
    bits,
    count_bits,
    load,
    load_some,
    lowest_bit,
    minimum,
    splat,
    store,
    totals,
    without_lowest_bit,
)
from vicinal.kernels.topk import (
    Collector,
    k_with_own_row,
    sure_radius,
    tallies_in_bulk,
    verify,
)


@inline
def _score_rows(
    rows: Rows, ids: Integers, point: Floats, out: Singles, manhattan: bool, narrow: bool
) -> None:
    last = len(ids) - 1
    for i in range(0, len(ids), 4):
        p, q, r = ids[min(i + 1, last)], ids[min(i + 2, last)], ids[min(i + 3, last)]
        a = b = c = d = splat(np.float32(0), 16)
        for j in range(0, rows.width, 16):
            values = load_some(point, j, rows.width - j, splat(0.0, 16))
            a = add_gaps(a, gaps_from(rows, ids[i], j, values, narrow), manhattan)
            b = add_gaps(b, gaps_from(rows, p, j, values, narrow), manhattan)
            c = add_gaps(c, gaps_from(rows, q, j, values, narrow), manhattan)
            d = add_gaps(d, gaps_from(rows, r, j, values, narrow), manhattan)
        store(out, i, minimum(totals(a, b, c, d), np.inf))  # which NaN becomes too


@inline
def _count_within(scores: Singles, most: Any) -> int:
    count = 0
    for i in range(0, len(scores), 32):
        count += count_bits(bits(load(scores, i, 32) <= most))
    return count


@inline
def _cap(scores: Singles, rank: int, ceiling: Any) -> Any:
    """A score that `rank` rows reach and not many more, or else the ceiling."""
    low, high = 0, int(np.float32(ceiling).view(np.int32))  # floats have the order of their bits
    within = _count_within(scores, ceiling)
    while within > rank + rank // 8 + 1 and low + 256 < high:
        middle = (low + high) // 2
        count = _count_within(scores, np.int32(middle).view(np.float32))
        low, high, within = (middle, high, within) if count < rank else (low, middle, count)
    return np.int32(high).view(np.float32)


@inline
def scan_one_by_one(
    rows: Rows,
    norm: Norm,
    block: RowBlock,
    count: int,
    points: Floats2D,
    queries: Integers,
    found: Collector,
) -> None:
    hits, manhattan, narrow = block.hits, norm.power <= 1, is_narrow(rows)
    step = max(8, NEAREST_CACHE_VALUES // rows.width & -4)
    for first in range(0, count, step):
        ids = block.ids[first : min(count, first + step)]
        for i, query in enumerate(queries):
            point, out = points[query], block.own_scores[i, first:]
            if manhattan or not narrow:
                _score_rows(rows, ids, point, out, manhattan, narrow)
            elif rows.itemsize == 4:
                _score_rows(plain_rows(rows, 4), ids, point, out, False, True)
            else:
                _score_rows(rows, ids, point, out, False, True)
    for i, query in enumerate(queries):
        scores, rank = block.own_scores[i, : count + -count % 32], k_with_own_row(found)
        store(block.own_scores[i], count, splat(np.float32(np.nan), 32))
        length, floor = block.query_measures[LENGTH, i] if narrow else 0.0, np.float32(-1)
        if tallies_in_bulk(found, rows, norm):
            sure = sure_radius(found, norm, query)
            floor = np.float32(floor_for(sure, length, rows.width, manhattan, False))
            found.tallies[query] += _count_within(scores, floor)
        while True:  # the likely nearest first, so that their search radius can rule out the rest
            cap = np.float32(ceiling_for(found.radii[query], length, rows.width, manhattan, False))
            if cap <= floor:
                break
            if rank and (floor < 0 or cap == np.inf):
                cap = max(floor, _cap(scores, rank, cap))
            taken = 0
            for first in range(0, count, 32):
                own = load(scores, first, 32)
                near = bits((splat(floor, 32) < own) & (own <= cap))
                while near:
                    hits.owners[taken], hits.ids[taken] = query, block.ids[first + lowest_bit(near)]
                    taken, near = taken + 1, without_lowest_bit(near)
                if taken >= PAIRS_AT_ONCE - 32 or (taken and first + 32 >= count):
                    verify(rows, norm, points, hits, taken, found)
                    block.verified[0] += taken
                    taken = 0
            floor, rank = cap, 2 * rank

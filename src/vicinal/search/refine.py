"""The second stage for long rows: bounds from both sides, from a full-length sketch.

Upper bounds tighten a query's reach without a look at the rows themselves. Rows wait with their
lower bounds, and only those still in reach at the end meet the defining function.
"""

from typing import NamedTuple

import numpy as np

from vicinal.base.arrays import CACHE_LINE, Floats, Integers, integers
from vicinal.kernels.compiler import inline, subroutine
from vicinal.kernels.simd import add_word_products, convert, load, prefetch, splat, total
from vicinal.search.collect import Found, Pairs, verify
from vicinal.search.heaps import replace_greatest
from vicinal.search.keys import MARGIN, Norm
from vicinal.search.rows import Rows, prefetch_row
from vicinal.search.sketches import ERROR, NO_BYTES, NO_WORDS, SQUARED_LENGTH, STEP, Sketches


class Refiner(NamedTuple):
    rows: Sketches  # bytes, by position in the tree
    queries: Sketches  # words
    ceilings: Floats  # for each query, a heap of the k least upper bounds
    ceiling_ids: Integers
    waiting: Integers  # for each query, the rows that its reach has not ruled out
    floors: Floats  # their lower bounds
    counts: Integers


def new_refiner(rows: Sketches, queries: Sketches, k: int) -> Refiner:
    """k is 0 in a search by radius."""
    count, room = len(queries.codes), 4 * k + 128
    return Refiner(
        rows,
        queries,
        np.full((count, k), np.inf),
        np.zeros((count, k), np.int64),
        integers(count, room),
        np.empty((count, room)),
        np.zeros(count, np.int64),
    )


NO_REFINER = new_refiner(NO_BYTES, NO_WORDS, 0)


@inline
def _squared_distance(rows: Sketches, position: int, queries: Sketches, query: int) -> float:
    width = rows.codes.shape[1]
    sums = splat(np.int32(0), 8)
    for j in range(0, width, 16):
        row = convert(load(rows.codes, position * width + j, 16), np.int16)
        sums = add_word_products(sums, row, load(queries.codes, query * width + j, 16))
    one, other = rows.measures[position], queries.measures[query]
    product = total(sums) * one[STEP] * other[STEP]
    return one[SQUARED_LENGTH] + other[SQUARED_LENGTH] - 2 * product


@subroutine
def settle(
    refiner: Refiner, query: int, rows: Rows, norm: Norm, points: Floats, pairs: Pairs, found: Found
) -> None:
    """Verify the query's waiting rows that are still in reach."""
    count = 0
    for i in range(refiner.counts[query]):
        if refiner.floors[query, i] <= found.reaches[query]:
            pairs.owners[count], pairs.ids[count] = query, refiner.waiting[query, i]
            prefetch_row(rows, pairs.ids[count])
            count += 1
    verify(rows, norm, points, pairs, count, found)
    refiner.counts[query] = 0


@inline
def prefetch_sketch(rows: Sketches, position: int) -> None:
    width = rows.codes.shape[1]
    prefetch(rows.measures, 3 * position)
    for at in range(0, min(width, 16 * CACHE_LINE), CACHE_LINE):
        prefetch(rows.codes, position * width + at)


@subroutine
def measure_hits(refiner: Refiner, hits: Pairs, count: int) -> None:
    """Set each hit's key to the distance between the sketches. The hits' ids are positions."""
    for at in range(count):
        squared = _squared_distance(refiner.rows, hits.ids[at], refiner.queries, hits.owners[at])
        hits.keys[at] = np.sqrt(max(0.0, squared))


@inline
def admit(
    refiner: Refiner, query: int, position: int, distance: float, order: Integers, found: Found
) -> bool:
    """Let a measured hit wait if it may be in reach. Says whether that used the last room."""
    error = refiner.rows.measures[position, ERROR] + refiner.queries.measures[query, ERROR]
    if distance - error > found.reaches[query]:
        return False
    ceiling = (distance + error) * MARGIN
    if refiner.ceilings.shape[1] and ceiling < refiner.ceilings[query, 0]:
        replace_greatest(refiner.ceilings[query], refiner.ceiling_ids[query], ceiling, position)
        found.reaches[query] = min(found.reaches[query], refiner.ceilings[query, 0])
    slot = refiner.counts[query]
    refiner.waiting[query, slot], refiner.floors[query, slot] = order[position], distance - error
    refiner.counts[query] = slot + 1
    return slot + 1 == refiner.waiting.shape[1]

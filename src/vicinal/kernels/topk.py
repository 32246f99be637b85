"""Where measured pairs go: each query's k nearest, or a list of all those within a limit.

A small k keeps a heap of (key, id) pairs for each query, with the greatest in column 0. A large k
appends to a row of 2k places, which is sorted and cut back to k when it fills.
"""

from typing import NamedTuple

import numpy as np

from vicinal.base.arrays import (
    Floats,
    Floats2D,
    Integers,
    Integers2D,
    integers,
)
from vicinal.kernels.library import inline, kernel, subroutine
from vicinal.kernels.row_filter import RowFilter, permitted
from vicinal.kernels.rows import Norm, Rows, compute_keys, search_radius
from vicinal.kernels.simd import bits, load, maximum, minimum, select, shifted, splat, store

# Up to this size a heap is kept fully sorted, which costs fewer mispredicted branches.
SORTED_SIZE = 32
LANES = 16
NO_ROW = np.iinfo(np.int64).max
PADDING = 8  # spare entries after the last query's, since vectors read eight at a time


@inline
def comes_after(key: float, row: int, other_key: float, other_row: int) -> bool:
    return (key > other_key) | ((key == other_key) & (row > other_row))


@inline
def _sink(keys: Floats, ids: Integers, at: int, size: int, key: float, row: int) -> None:
    while 2 * at + 1 < size:
        child = 2 * at + 1
        right = min(child + 1, size - 1)
        child += comes_after(keys[right], ids[right], keys[child], ids[child])
        if not comes_after(keys[child], ids[child], key, row):
            break
        keys[at], ids[at] = keys[child], ids[child]
        at = child
    keys[at], ids[at] = key, row


@inline
def replace_greatest(keys: Floats, ids: Integers, key: float, row: int) -> None:
    size, at = len(keys), 0
    if size > SORTED_SIZE:
        _sink(keys, ids, at, size, key, row)
        return
    while at + 1 < size and comes_after(keys[at + 1], ids[at + 1], key, row):
        keys[at], ids[at] = keys[at + 1], ids[at + 1]
        at += 1
    keys[at], ids[at] = key, row


@inline
def replace_greatest_in_lanes(keys: Floats, ids: Integers, key: float, row: int) -> bool:
    """The same without branches, for a sorted heap that is padded to LANES with keys of -inf.

    Says whether it could, which it cannot if the key is there already.
    """
    old_keys, old_ids, new_keys = load(keys, 0, LANES), load(ids, 0, LANES), splat(key, LANES)
    if bits((new_keys <= old_keys) & (old_keys <= new_keys)):
        return False
    # Each greater entry moves down a lane, and the new one fills the gap.
    next_keys, in_gap = shifted(old_keys), select(new_keys < old_keys, splat(row, LANES), old_ids)
    store(keys, 0, maximum(next_keys, minimum(old_keys, new_keys)))
    store(ids, 0, select(new_keys < next_keys, shifted(old_ids), in_gap))
    return True


@subroutine
def sort_pairs(keys: Floats, ids: Integers) -> None:
    """Put any pairs in ascending order."""
    size = len(keys)
    for at in range(size // 2 - 1, -1, -1):
        _sink(keys, ids, at, size, keys[at], ids[at])
    for last in range(size - 1, 0, -1):
        key, row = keys[last], ids[last]
        keys[last], ids[last] = keys[0], ids[0]
        _sink(keys, ids, 0, last, key, row)


@subroutine
def sort_by_buckets(
    keys: Floats, ids: Integers, ends: Integers, out_keys: Floats, out_ids: Integers
) -> None:
    """Write the pairs in ascending order, in linear time if the keys are spread out.

    `ends` is scratch, one longer than the pairs.
    """
    size, low, high = len(keys), np.inf, 0.0
    for i in range(size):
        low, high, ends[i] = min(low, keys[i]), max(high, keys[i]), 0
    ends[size], scale = 0, (size - 1) / (high - low)
    spread = 0 < scale < np.inf
    for i in range(size):
        ends[int((keys[i] - low) * scale) + 1 if spread else 1] += 1
    for i in range(size):
        ends[i + 1] += ends[i]
    for i in range(size):
        bucket = int((keys[i] - low) * scale) if spread else 0
        out_keys[ends[bucket]], out_ids[ends[bucket]] = keys[i], ids[i]
        ends[bucket] += 1
    for bucket in range(size):
        start = ends[bucket - 1] if bucket else 0
        if ends[bucket] - start > SORTED_SIZE:
            sort_pairs(out_keys[start : ends[bucket]], out_ids[start : ends[bucket]])
    for i in range(1, size):
        key, row, at = out_keys[i], out_ids[i], i
        while at and comes_after(out_keys[at - 1], out_ids[at - 1], key, row):
            out_keys[at], out_ids[at] = out_keys[at - 1], out_ids[at - 1]
            at -= 1
        out_keys[at], out_ids[at] = key, row


@inline
def sort_heap(keys: Floats, ids: Integers) -> None:
    size = len(keys)
    if size > SORTED_SIZE:
        sort_pairs(keys, ids)
        return
    for low in range(size // 2):
        high = size - 1 - low
        keys[low], keys[high], ids[low], ids[high] = keys[high], keys[low], ids[high], ids[low]


class Pairs(NamedTuple):
    """Room for (query, row) pairs and their keys."""

    owners: Integers
    ids: Integers
    keys: Floats


class Collector(NamedTuple):
    """The results so far for some queries: a heap for each, or one list for a search by radius."""

    k: int  # 0 for a list
    limits: Floats  # for each query, the largest key that may still enter
    last_ids: Integers  # and the largest index that may enter with that key
    radii: Floats  # the search radius: no row of the query's answer is farther than this
    keys: Floats2D  # a row for each query
    ids: Integers2D
    counts: Integers  # the places used in each row, or the one count of pairs offered to the list
    pairs: Pairs  # the list, or scratch for sorting a row
    row_filter: RowFilter


def new_pairs(size: int) -> Pairs:
    return Pairs(integers(size), integers(size), np.empty(size))


def new_heaps(queries: int, k: int, row_filter: RowFilter) -> Collector:
    limits, radii = np.full((2, queries + PADDING), np.inf)
    if k <= SORTED_SIZE:
        keys, ids = (
            np.full((queries, max(k, LANES)), -np.inf),
            np.full((queries, max(k, LANES)), NO_ROW),
        )
        keys[:, :k] = np.inf
    else:
        keys, ids = np.empty((queries, 2 * k)), integers(queries, 2 * k)
    last_ids, counts = np.full(queries, NO_ROW), np.zeros(queries, np.int64)
    return Collector(
        k, limits, last_ids, radii, keys, ids, counts, new_pairs(2 * k + 1), row_filter
    )


def with_own_scratch(found: Collector) -> Collector:
    """The same heaps for another thread, which must keep to queries of its own."""
    return found._replace(pairs=new_pairs(len(found.pairs.ids)))


@kernel
def set_search_radii(limits: Floats, norm: Norm, radii: Floats) -> None:
    for query in range(len(limits)):
        radii[query] = search_radius(limits[query], norm)


def new_list(limits: Floats, norm: Norm, row_filter: RowFilter, size: int) -> Collector:
    """If more than `size` pairs are offered, only their count is of use."""
    last_ids, radii = np.full(len(limits), NO_ROW), np.zeros(len(limits) + PADDING)
    set_search_radii(limits, norm, radii)
    rows, count = (np.empty((0, 0)), integers(0, 0)), np.zeros(1, np.int64)
    return Collector(0, limits, last_ids, radii, *rows, count, new_pairs(size), row_filter)


@subroutine
def _keep_least(keys: Floats, ids: Integers, k: int, scratch: Pairs) -> None:
    sort_by_buckets(keys, ids, scratch.owners, scratch.keys, scratch.ids)
    for i in range(min(k, len(keys))):
        keys[i], ids[i] = scratch.keys[i], scratch.ids[i]


@inline
def offer(found: Collector, norm: Norm, query: int, key: float, row: int) -> bool:
    """Say whether the row entered."""
    if not (key <= found.limits[query] and permitted(found.row_filter, query, row)):
        return False
    if not found.k:
        pairs, at = found.pairs, min(found.counts[0], len(found.pairs.ids) - 1)
        pairs.owners[at], pairs.keys[at], pairs.ids[at] = query, key, row
        found.counts[0] += 1
        return True
    if key == found.limits[query] and row > found.last_ids[query]:
        return False
    keys, ids, last = found.keys[query], found.ids[query], 0
    if found.k <= SORTED_SIZE:
        if not (found.k < LANES and replace_greatest_in_lanes(keys, ids, key, row)):
            replace_greatest(keys[: found.k], ids[: found.k], key, row)
    else:
        count = found.counts[query] = found.counts[query] + 1
        keys[count - 1], ids[count - 1] = key, row
        if count != found.k and count != len(keys):
            return True
        _keep_least(keys[:count], ids[:count], found.k, found.pairs)
        found.counts[query], last = found.k, found.k - 1
    found.limits[query], found.last_ids[query] = keys[last], ids[last]
    found.radii[query] = min(found.radii[query], search_radius(keys[last], norm))
    return True


@inline
def k_with_own_row(found: Collector) -> int:
    """k, and one more if a query's own row may be among the nearest. It is 0 for a list."""
    return found.k + (len(found.row_filter.excluded) > 0) if found.k else 0


@inline
def holds(found: Collector, query: int, row: int) -> bool:
    """Is the row among those that the query has taken?"""
    ids = found.ids[query]
    if found.k <= LANES:
        own, wanted = load(ids, 0, LANES), splat(row, LANES)
        return bits((own <= wanted) & (wanted <= own)) != 0
    matches = 0
    for i in range(found.k if found.k <= SORTED_SIZE else found.counts[query]):
        matches += ids[i] == row
    return matches > 0


@inline
def offer_duplicates(
    found: Collector, norm: Norm, query: int, key: float, ids: Integers, may_hold: bool
) -> None:
    """Offer equal rows in index order. Once a permitted one is turned away, so are all after it."""
    if key <= found.limits[query]:
        for row in ids:
            excluded = not permitted(found.row_filter, query, row)
            if excluded or (may_hold and holds(found, query, row)):
                continue
            if not offer(found, norm, query, key, row):
                break


@subroutine
def verify(
    rows: Rows, norm: Norm, points: Floats2D, pairs: Pairs, count: int, found: Collector
) -> None:
    """Offer the first `count` pairs with their keys."""
    compute_keys(rows, norm.power, points, pairs.owners, pairs.ids, count, pairs.keys)
    for i in range(count):
        offer(found, norm, pairs.owners[i], pairs.keys[i], pairs.ids[i])


@kernel
def write_heaps(found: Collector, members: Integers, keys: Floats2D, ids: Integers2D) -> None:
    """Write each query's nearest, in order, to its member's row. Empty places get NO_ROW."""
    for query, member in enumerate(members):
        own_keys, own_ids, count = found.keys[query], found.ids[query], found.counts[query]
        if found.k <= SORTED_SIZE:
            sort_heap(own_keys[: found.k], own_ids[: found.k])
        elif count != found.k:
            _keep_least(own_keys[:count], own_ids[:count], found.k, found.pairs)
            for rank in range(count, found.k):
                own_keys[rank], own_ids[rank] = np.inf, NO_ROW
        for rank in range(found.k):
            keys[member, rank], ids[member, rank] = own_keys[rank], own_ids[rank]


@kernel
def _group(pairs: Pairs, offsets: Integers, keys: Floats, ids: Integers) -> None:
    for i in range(len(keys)):
        offsets[pairs.owners[i]] += 1
    for query in range(1, len(offsets)):
        offsets[query] += offsets[query - 1]
    for i in range(len(keys) - 1, -1, -1):
        at = offsets[pairs.owners[i]] = offsets[pairs.owners[i]] - 1
        keys[at], ids[at] = pairs.keys[i], pairs.ids[i]


def grouped_list(found: Collector) -> tuple[Integers, Floats, Integers]:
    """The list by query, in the order offered: where each query's part starts, keys and ids."""
    size, offsets = int(found.counts[0]), np.zeros(len(found.limits) + 1, np.int64)
    keys, ids = np.empty(size), integers(size)
    _group(found.pairs, offsets, keys, ids)
    return offsets, keys, ids

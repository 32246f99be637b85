"""Where verified pairs go: each query's k nearest, or a list of all within a limit.

A small k keeps a heap for each query. A large k appends to a row of 2k places, which is sorted and
cut back to k when it fills.
"""

from typing import NamedTuple

import numpy as np

from vicinal.base.arrays import Floats, Integers, integers
from vicinal.kernels.compiler import inline, kernel, subroutine
from vicinal.kernels.simd import bits, load, splat
from vicinal.search.heaps import (
    LANES,
    SORTED_SIZE,
    replace_greatest,
    replace_greatest_in_lanes,
    sort_by_buckets,
    sort_heap,
)
from vicinal.search.keys import Norm, compute_keys, reach_of
from vicinal.search.rows import Rows

NO_ROW = np.iinfo(np.int64).max
PADDING = 8  # spare entries after the last query's, since vectors read eight at a time


class Pairs(NamedTuple):
    """Room for (query, row) pairs and their keys."""

    owners: Integers
    ids: Integers
    keys: Floats


class Found(NamedTuple):
    k: int  # 0 for a list
    limits: Floats  # for each query, the largest key that may still enter
    last_ids: Integers  # and the largest index that may enter with that key
    reaches: Floats  # no row of the query's answer is farther than this
    keys: Floats  # a row for each query
    ids: Integers
    counts: Integers  # the places used in each row, or the one count of pairs offered to the list
    pairs: Pairs  # the list, or scratch for sorting a row


def new_pairs(size: int) -> Pairs:
    return Pairs(integers(size), integers(size), np.empty(size))


def new_heaps(queries: int, k: int) -> Found:
    limits, reaches = np.full((2, queries + PADDING), np.inf)
    if k <= SORTED_SIZE:
        keys, ids = (
            np.full((queries, max(k, LANES)), -np.inf),
            np.full((queries, max(k, LANES)), NO_ROW),
        )
        keys[:, :k] = np.inf
    else:
        keys, ids = np.empty((queries, 2 * k)), integers(queries, 2 * k)
    last_ids, counts = np.full(queries, NO_ROW), np.zeros(queries, np.int64)
    return Found(k, limits, last_ids, reaches, keys, ids, counts, new_pairs(2 * k + 1))


def with_own_scratch(found: Found) -> Found:
    """The same heaps for another thread, which must keep to queries of its own."""
    return found._replace(pairs=new_pairs(len(found.pairs.ids)))


@kernel
def set_reaches(limits: Floats, norm: Norm, reaches: Floats) -> None:
    for query in range(len(limits)):
        reaches[query] = reach_of(limits[query], norm)


def new_list(limits: Floats, norm: Norm, size: int) -> Found:
    """If more than `size` pairs are offered, only their count is of use."""
    last_ids, reaches = np.full(len(limits), NO_ROW), np.zeros(len(limits) + PADDING)
    set_reaches(limits, norm, reaches)
    rows = np.empty((0, 0)), integers(0, 0)
    return Found(0, limits, last_ids, reaches, *rows, np.zeros(1, np.int64), new_pairs(size))


@subroutine
def _keep_least(keys: Floats, ids: Integers, k: int, scratch: Pairs) -> None:
    sort_by_buckets(keys, ids, scratch.owners, scratch.keys, scratch.ids)
    for i in range(min(k, len(keys))):
        keys[i], ids[i] = scratch.keys[i], scratch.ids[i]


@inline
def offer(found: Found, norm: Norm, query: int, key: float, row: int) -> bool:
    """Say whether the row entered."""
    if not key <= found.limits[query]:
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
    found.reaches[query] = min(found.reaches[query], reach_of(keys[last], norm))
    return True


@inline
def holds(found: Found, query: int, row: int) -> bool:
    """Is the row among those that the query has taken?"""
    ids = found.ids[query]
    if found.k <= LANES:
        own, wanted = load(ids, 0, LANES), splat(row, LANES)
        return bits((own <= wanted) & (wanted <= own)) != 0
    matches = 0
    for i in range(found.k if found.k <= SORTED_SIZE else found.counts[query]):
        matches += ids[i] == row
    return matches > 0


@subroutine
def verify(rows: Rows, norm: Norm, points: Floats, pairs: Pairs, count: int, found: Found) -> None:
    """Offer the first `count` pairs with their keys."""
    compute_keys(rows, norm.power, points, pairs.owners, pairs.ids, count, pairs.keys)
    for i in range(count):
        offer(found, norm, pairs.owners[i], pairs.keys[i], pairs.ids[i])


@kernel
def write_heaps(
    found: Found, members: Integers, first_own: int, keys: Floats, ids: Integers
) -> None:
    """Write each query's nearest, in order, to its member's row.

    Unless `first_own` is -1, member m is the row first_own + m, and is left out of its answer.
    Places that no row took get NO_ROW.
    """
    for query, member in enumerate(members):
        own_keys, own_ids, count = found.keys[query], found.ids[query], found.counts[query]
        if found.k <= SORTED_SIZE:
            sort_heap(own_keys[: found.k], own_ids[: found.k])
        elif count != found.k:
            _keep_least(own_keys[:count], own_ids[:count], found.k, found.pairs)
            for rank in range(count, found.k):
                own_keys[rank], own_ids[rank] = np.inf, NO_ROW
        taken = 0
        for rank in range(keys.shape[1]):
            taken += first_own >= 0 and own_ids[taken] == first_own + member
            keys[member, rank], ids[member, rank] = own_keys[taken], own_ids[taken]
            taken += 1


@kernel
def _group(pairs: Pairs, offsets: Integers, keys: Floats, ids: Integers) -> None:
    for i in range(len(keys)):
        offsets[pairs.owners[i]] += 1
    for query in range(1, len(offsets)):
        offsets[query] += offsets[query - 1]
    for i in range(len(keys) - 1, -1, -1):
        at = offsets[pairs.owners[i]] = offsets[pairs.owners[i]] - 1
        keys[at], ids[at] = pairs.keys[i], pairs.ids[i]


def grouped_list(found: Found) -> tuple[Integers, Floats, Integers]:
    """The list by query, in the order offered: where each query's part starts, keys and ids."""
    size, offsets = int(found.counts[0]), np.zeros(len(found.limits) + 1, np.int64)
    keys, ids = np.empty(size), integers(size)
    _group(found.pairs, offsets, keys, ids)
    return offsets, keys, ids

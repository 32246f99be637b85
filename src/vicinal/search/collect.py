"""Where verified pairs go: each query's k nearest, or a list of all within a limit."""

from typing import NamedTuple

import numpy as np

from vicinal.search.arrays import Floats, Integers, integers
from vicinal.search.compiler import inline, kernel, subroutine
from vicinal.search.heaps import replace_greatest, sort_by_buckets, sort_heap
from vicinal.search.keys import Norm, compute_keys, reach_of
from vicinal.search.rows import Rows

NO_ROW = np.iinfo(np.int64).max
PADDING = 8  # spare entries after the last query's, since vectors read eight at a time
_NO_OWNERS = integers(0)


class Found(NamedTuple):
    limits: Floats  # for each query, the largest key that may still enter
    reaches: Floats  # for each query, no row of the answer is farther than this
    keys: Floats  # a heap for each query, or one row for the list
    ids: Integers
    owners: Integers  # the query of each entry in the list; empty with heaps
    listed: Integers  # how many entries the list was offered, which may be more than it holds


class Pairs(NamedTuple):
    """Room for (query, row) pairs on their way to the defining function."""

    owners: Integers
    ids: Integers
    keys: Floats


def new_pairs(size: int) -> Pairs:
    return Pairs(integers(size), integers(size), np.empty(size))


def new_heaps(queries: int, k: int) -> Found:
    limits, reaches = np.full((2, queries + PADDING), np.inf)
    keys, ids = np.full((queries, k), np.inf), np.full((queries, k), NO_ROW)
    return Found(limits, reaches, keys, ids, _NO_OWNERS, _NO_OWNERS)


@kernel
def _set_reaches(found: Found, norm: Norm) -> None:
    for query in range(len(found.limits)):
        found.reaches[query] = reach_of(found.limits[query], norm)


def new_list(limits: Floats, norm: Norm, size: int) -> Found:
    reaches, listed = np.zeros(len(limits) + PADDING), np.zeros(1, np.int64)
    found = Found(limits, reaches, np.empty((1, size)), integers(1, size), integers(size), listed)
    _set_reaches(found, norm)
    return found


@inline
def offer(found: Found, norm: Norm, query: int, key: float, row: int) -> bool:
    """Say whether the row entered."""
    if not key <= found.limits[query]:
        return False
    if len(found.owners):
        at = min(found.listed[0], len(found.owners) - 1)
        found.owners[at], found.keys[0, at], found.ids[0, at] = query, key, row
        found.listed[0] += 1
        return True
    if key == found.limits[query] and row > found.ids[query, 0]:
        return False
    replace_greatest(found.keys[query], found.ids[query], key, row)
    limit = found.limits[query] = found.keys[query, 0]
    found.reaches[query] = min(found.reaches[query], reach_of(limit, norm))
    return True


@subroutine
def verify(rows: Rows, norm: Norm, points: Floats, pairs: Pairs, count: int, found: Found) -> None:
    """Offer the first `count` pairs with their keys."""
    compute_keys(rows, norm.power, points, pairs.owners, pairs.ids, count, pairs.keys)
    for i in range(count):
        offer(found, norm, pairs.owners[i], pairs.keys[i], pairs.ids[i])


@kernel
def _write_heaps(
    found: Found, members: Integers, first_own: int, scratch: Pairs, keys: Floats, ids: Integers
) -> None:
    for query, member in enumerate(members):
        sort_heap(found.keys[query], found.ids[query], scratch.owners, scratch.keys, scratch.ids)
        taken = 0
        for rank in range(keys.shape[1]):
            taken += first_own >= 0 and scratch.ids[taken] == first_own + member
            keys[member, rank], ids[member, rank] = scratch.keys[taken], scratch.ids[taken]
            taken += 1


def write_heaps(
    found: Found, members: Integers, first_own: int, keys: Floats, ids: Integers
) -> None:
    """Write each heap in order to its member's row.

    Unless `first_own` is -1, member m is the row first_own + m, and is left out of its answer.
    """
    _write_heaps(found, members, first_own, new_pairs(found.keys.shape[1] + 1), keys, ids)


@kernel
def _write_list(found: Found, offsets: Integers, keys: Floats, ids: Integers, out: Pairs) -> None:
    for i in range(len(keys)):
        offsets[found.owners[i]] += 1
    for query in range(1, len(offsets)):
        offsets[query] += offsets[query - 1]
    for i in range(len(keys)):
        at = offsets[found.owners[i]] = offsets[found.owners[i]] - 1
        keys[at], ids[at] = found.keys[0, i], found.ids[0, i]
    for query in range(len(offsets) - 1):
        start, stop = offsets[query], offsets[query + 1]
        sort_by_buckets(keys[start:stop], ids[start:stop], out.owners, out.keys, out.ids)
        for i in range(stop - start):
            keys[start + i], ids[start + i] = out.keys[i], out.ids[i]


def write_list(found: Found) -> tuple[Integers, Floats, Integers]:
    """The list grouped by query, each part in order: where the parts start, keys and ids."""
    size, offsets = int(found.listed[0]), np.zeros(len(found.limits) + 1, np.int64)
    keys, ids = np.empty(size), integers(size)
    _write_list(found, offsets, keys, ids, new_pairs(size + 1))
    return offsets, keys, ids

"""Where measured pairs go: each query's k nearest, or a list of all those within a limit.

A small k keeps sorted (key, id) pairs for each query, with the greatest in column 0. A larger k
appends to a row of 2k places, which is sorted and cut back to k when it fills.
"""

from typing import Annotated, NamedTuple

import numpy as np

from vicinal.base.arrays import Floats, Floats2D, Integers, Integers2D, integers
from vicinal.kernels import simd, sorting
from vicinal.kernels.library import kernel, subroutine
from vicinal.kernels.row_filter import RowFilter, permitted
from vicinal.kernels.rows import (
    MARGIN,
    TINY_KEY,
    Norm,
    Rows,
    all_finite,
    compute_keys,
    largest_gap,
    read_points,
    search_radius,
)
from vicinal.kernels.sorting import HEAP_LANES, SORT_PADDING, Pairs

NO_ROW = np.iinfo(np.int64).max
_BELOW_EVERY_KEY = -np.iinfo(np.int64).max  # in the integers of `in_key_order`
PADDING = 8  # spare entries after the last query's, since vectors read eight at a time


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
    # Where threads divide the rows, a search need only offer this one of so many shares.
    share: int = 0
    shares: int = 1
    # A count lists only the pairs above each query's safe key, and tallies the others.
    safe_keys: Floats = np.empty(0)
    tallies: Integers = integers(0)


def new_pairs(size: int) -> Pairs:
    return Pairs(integers(size), integers(size), np.empty(size))


def new_heaps(queries: int, k: int, row_filter: RowFilter) -> Collector:
    shape, scratch = (queries, HEAP_LANES if k < HEAP_LANES else 2 * k), 2 * k + SORT_PADDING
    limits = np.empty(queries + PADDING), integers(queries), np.zeros(queries + PADDING)
    heaps = np.empty(shape), integers(*shape), integers(queries)
    _clear_heaps(found := Collector(k, *limits, *heaps, new_pairs(scratch), row_filter), queries)
    return found


@kernel
def _clear_heaps(found: Collector, queries: int) -> None:
    for query in range(queries):
        found.limits[query] = found.radii[query] = np.inf
        found.last_ids[query], found.counts[query] = NO_ROW, 0
        for rank in range(HEAP_LANES if found.k < HEAP_LANES else 0):
            found.keys[query, rank] = np.inf if rank < found.k else -np.inf
            found.ids[query, rank] = NO_ROW


def with_own_scratch(found: Collector) -> Collector:
    """The same heaps for another thread, which must keep to queries of its own."""
    return found._replace(pairs=new_pairs(len(found.pairs.ids)))


@kernel
def set_search_radii(limits: Floats, norm: Norm, radii: Floats) -> None:
    for query in range(len(limits)):
        radii[query] = search_radius(limits[query], norm)


def new_list(limits: Floats, norm: Norm, row_filter: RowFilter, size: int) -> Collector:
    """Make a collector for a search by radius. Past `size` pairs, only their count is of use."""
    last_ids, radii = np.full(len(limits), NO_ROW), np.zeros(len(limits) + PADDING)
    set_search_radii(limits, norm, radii)
    rows, count = (np.empty((0, 0)), integers(0, 0)), np.zeros(1, np.int64)
    return Collector(0, limits, last_ids, radii, *rows, count, new_pairs(size), row_filter)


def offer(found: Collector, norm: Norm, query: int, key: float, row: int) -> bool:
    """Offer a row to a query's heap or to the list, and say whether it entered."""
    if not (key <= found.limits[query] and permitted(found.row_filter, query, row)):
        return False
    if not found.k:
        if len(found.tallies) and key <= found.safe_keys[query]:
            found.tallies[query] += 1
            return True
        pairs, at = found.pairs, min(found.counts[0], len(found.pairs.ids) - 1)
        pairs.owners[at], pairs.keys[at], pairs.ids[at] = query, key, row
        found.counts[0] += 1
        return True
    if key == found.limits[query] and row > found.last_ids[query]:
        return False
    keys, ids, last = found.keys[query], found.ids[query], 0
    if found.k < HEAP_LANES:
        sorting.replace_greatest_in_lanes(keys, ids, key, row)
    else:
        count = found.counts[query] = found.counts[query] + 1
        keys[count - 1], ids[count - 1] = key, row
        if count == found.k:
            # Any row may tie with the greatest key, until a sort has shown the last id.
            as_bits, greatest = keys.view(np.int64), _BELOW_EVERY_KEY
            for i in range(count):
                greatest = max(greatest, sorting.in_key_order(as_bits[i]))
            as_bits[count], ids[count], last = sorting.in_key_order(greatest), NO_ROW, count
        elif count == len(keys):
            sorting.keep_least(keys, ids, found.k, found.pairs)
            found.counts[query], last = found.k, found.k - 1
        else:
            return True
    found.limits[query], found.last_ids[query] = keys[last], ids[last]
    found.radii[query] = min(found.radii[query], search_radius(keys[last], norm))
    return True


def k_with_own_row(found: Collector) -> int:
    """k, and one more if a query's own row may be among the nearest. It is 0 for a list."""
    return found.k + (len(found.row_filter.excluded) > 0) if found.k else 0


def tallies_in_bulk(found: Collector, rows: Rows, norm: Norm) -> bool:
    """May rows be counted without being measured, by an upper bound on their distance?"""
    allowed, _, excluded = found.row_filter
    is_plain = not (len(allowed) or len(excluded) or len(rows.factors))
    return len(found.tallies) > 0 and is_plain and (norm.power == 1 or norm.power == 2)


def safe_radius(found: Collector, norm: Norm, query: int) -> float:
    """Give a distance within which every row has at most the query's safe key."""
    key = found.safe_keys[query]
    return (np.sqrt(key) if norm.power == 2 else key) / MARGIN


def holds(found: Collector, query: int, row: int) -> bool:
    """Is the row among those that the query has taken?"""
    ids = found.ids[query]
    if found.k < HEAP_LANES:
        own, wanted = simd.load(ids, 0, HEAP_LANES), simd.splat(row, HEAP_LANES)
        return simd.bits((own <= wanted) & (wanted <= own)) != 0
    matches = 0
    for i in range(found.counts[query]):
        matches += ids[i] == row
    return matches > 0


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


def countable_key(key: float, rows: Rows, row: int, point: Floats, found: Collector) -> float:
    """Raise a key that underflowed to 0, since a count takes a key of 0 for an equal row."""
    return 2.0**-1074 if key == 0 and len(found.tallies) and largest_gap(rows, row, point) else key


@subroutine
def verify(
    rows: Rows, norm: Norm, points: Floats2D, pairs: Pairs, count: int, found: Collector
) -> None:
    """Offer the first `count` pairs with their keys."""
    compute_keys(rows, norm.power, points, pairs, count)
    for i in range(count):
        query, row = pairs.owners[i], pairs.ids[i]
        key = countable_key(pairs.keys[i], rows, row, points[query], found)
        offer(found, norm, query, key, row)


@kernel
def write_heaps(found: Collector, members: Integers, keys: Floats2D, ids: Integers2D) -> None:
    """Write each query's nearest, in order, to its member's row. Empty places get NO_ROW."""
    k, last, scratch = found.k, found.k - 1, found.pairs
    for query, member in enumerate(members):
        later = members[min(query + 8, len(members) - 1)] * k
        for at in (later, later + min(last, 8)):
            simd.prefetch(keys, at)
            simd.prefetch(ids, at)
        own_keys, own_ids, count = found.keys[query], found.ids[query], found.counts[query]
        if k < HEAP_LANES:
            for rank in range(k):
                keys[member, rank], ids[member, rank] = own_keys[last - rank], own_ids[last - rank]
            continue
        sorting.sort_into(own_keys[:count], own_ids[:count], scratch)
        for rank in range(count, k):
            scratch.keys[rank], scratch.ids[rank] = np.inf, NO_ROW
        for rank in range(k):
            keys[member, rank], ids[member, rank] = scratch.keys[rank], scratch.ids[rank]


@kernel
def merge_shares(
    shared_keys: Annotated[Floats, 3],
    shared_ids: Annotated[Integers, 3],
    places: Integers,
    members: Integers,
    keys: Floats2D,
    ids: Integers2D,
) -> None:
    """Write the nearest of the shares' sorted answers. A row that several found counts once."""
    for query, member in enumerate(members):
        places[:] = 0
        for rank in range(keys.shape[1]):
            key, row = np.inf, NO_ROW
            for share, at in enumerate(places):
                own_key, own_row = shared_keys[share, query, at], shared_ids[share, query, at]
                if sorting.comes_after(key, row, own_key, own_row):
                    key, row = own_key, own_row
            keys[member, rank], ids[member, rank] = key, row
            for share, at in enumerate(places):
                places[share] += shared_ids[share, query, at] == row


class Answers(NamedTuple):
    """Where a search that has heaps of its own writes them. It is empty for any other search."""

    keys: Floats2D
    ids: Integers2D


NO_ANSWERS = Answers(np.empty((0, 0)), integers(0, 0))


@subroutine
def begin_answers(
    found: Collector, queries: Rows, members: Integers, points: Floats2D, answers: Answers
) -> bool:
    """Read the queries into `points`, empty any own heaps, and say whether the search can go on."""
    read_points(queries, members, points)
    if not answers.keys.size:
        return True
    _clear_heaps(found, len(members))
    return all_finite(points[: len(members)])


@subroutine
def finish_answers(
    found: Collector, rows: Rows, points: Floats2D, members: Integers, answers: Answers
) -> bool:
    """Write the heaps, and say whether no key has overflowed or vanished."""
    if not answers.keys.size:
        return True
    write_heaps(found, members, answers.keys, answers.ids)
    for query, member in enumerate(members):
        if answers.keys[member, found.k - 1] == np.inf:
            return False
        for rank in range(found.k):
            if answers.keys[member, rank] >= TINY_KEY:
                break
            if largest_gap(rows, answers.ids[member, rank], points[query]):
                return False
    return True

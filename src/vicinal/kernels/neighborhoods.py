"""Lists of neighbors, end to end: sorting them, joining batches, and merging shards' answers."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from vicinal.base.arrays import Array, Floats, Floats2D, Integers, integers
from vicinal.kernels import sorting, topk
from vicinal.kernels.library import kernel
from vicinal.kernels.row_filter import RowFilter, permitted
from vicinal.kernels.sorting import SORT_PADDING, Pairs


class Neighborhoods(NamedTuple):
    """The neighbors of several queries in flat arrays, laid out as in a CSR matrix.

    Attributes
    ----------
    offsets : ndarray of shape (queries + 1,)
        The neighbors of query `i` are the entries `offsets[i]:offsets[i + 1]`.
    distances, indices : ndarray of shape (entries,)
        Each neighbor's distance from its query, and its id, which by default is its row number.
    """

    offsets: Integers
    distances: Floats
    indices: Integers

    def owners(self) -> Integers:
        """Return the number of the query that each entry belongs to."""
        return np.repeat(np.arange(len(self.offsets) - 1), np.diff(self.offsets))

    def keeping(self, wanted: Array) -> "Neighborhoods":
        """Return the lists with only the entries where the mask `wanted` is true."""
        dropped = np.flatnonzero(~wanted)
        if not len(dropped):
            return self
        offsets = self.offsets - np.searchsorted(dropped, self.offsets)
        return Neighborhoods(offsets, self.distances[wanted], self.indices[wanted])

    def filtered(self, row_filter: RowFilter) -> "Neighborhoods":
        """:meta private: Return the lists with only the entries that a filter permits."""
        return self.keeping(permitted(row_filter, self.owners(), self.indices))


def flattened(distances: Floats, indices: Integers) -> Neighborhoods:
    """Lists from a table with k neighbors in each row."""
    count, k = indices.shape
    return Neighborhoods(k * np.arange(count + 1), distances.ravel(), indices.ravel())


def one_array_each(values: Array, offsets: Integers) -> Array:
    """An object array with each query's part of the values."""
    pieces = (values[start:stop] for start, stop in pairwise(offsets.tolist()))
    return np.fromiter(pieces, object, len(offsets) - 1)


@kernel
def _group(pairs: Pairs, lists: Neighborhoods) -> None:
    offsets, keys, ids = lists
    for i in range(len(keys)):
        offsets[pairs.owners[i]] += 1
    for query in range(1, len(offsets)):
        offsets[query] += offsets[query - 1]
    for i in range(len(keys) - 1, -1, -1):
        at = offsets[pairs.owners[i]] = offsets[pairs.owners[i]] - 1
        keys[at], ids[at] = pairs.keys[i], pairs.ids[i]


def by_query(pairs: Pairs, count: int, queries: int) -> Neighborhoods:
    """Group the first `count` pairs, and keep their order. Their keys stand in the `distances`."""
    lists = Neighborhoods(np.zeros(queries + 1, np.int64), np.empty(count), integers(count))
    _group(pairs, lists)
    return lists


def collected(found: topk.Collector) -> Neighborhoods:
    """Group by query the pairs that a search by radius has listed."""
    return by_query(found.pairs, int(found.counts[0]), len(found.limits))


@kernel
def _sort_lists(offsets: Integers, keys: Floats, ids: Integers, scratch: Pairs) -> None:
    for query in range(len(offsets) - 1):
        start, stop = offsets[query], offsets[query + 1]
        at = start + 1
        while at < stop and not sorting.comes_after(keys[at - 1], ids[at - 1], keys[at], ids[at]):
            at += 1
        if at < stop:
            sorting.keep_least(keys[start:stop], ids[start:stop], stop - start, scratch)


def sort_lists(found: Neighborhoods, by_index: bool) -> None:
    """Sort each list in place, by index or else by (distance, index)."""
    scratch = topk.new_pairs(int(np.diff(found.offsets).max(initial=0)) + SORT_PADDING)
    if by_index:  # the indices take the keys' part, and the distances travel as their bits
        indices = found.indices.astype(np.float64)
        _sort_lists(found.offsets, indices, found.distances.view(np.int64), scratch)
        found.indices[:] = indices
    else:
        _sort_lists(*found, scratch)


@kernel
def _place(members: Integers, part: Neighborhoods, whole: Neighborhoods) -> None:
    for i, member in enumerate(members):
        source, target = part.offsets[i], whole.offsets[member]
        for j in range(part.offsets[i + 1] - source):
            whole.distances[target + j] = part.distances[source + j]
            whole.indices[target + j] = part.indices[source + j]


def in_query_order(count: int, parts: list[tuple[Integers, Neighborhoods]]) -> Neighborhoods:
    """Join the answers to sets of queries, emptying `parts` so that memory is not doubled."""
    offsets = np.zeros(count + 1, np.int64)
    for members, part in parts:
        offsets[members + 1] += np.diff(part.offsets)
    np.cumsum(offsets, out=offsets)
    whole = Neighborhoods(offsets, np.empty(offsets[-1]), integers(offsets[-1]))
    while parts:
        _place(*parts.pop(), whole)
    return whole


class Ranked(NamedTuple):
    """Lists that can be merged, each in the order of (ranks, index).

    Two distances can be equal after the root although one key is less, so each neighbor carries its
    rank: two numbers that order it as its key does, at any magnitude.
    """

    offsets: Integers
    distances: Floats
    indices: Integers
    ranks: Floats2D  # of shape (entries, 2)

    def lists(self) -> Neighborhoods:
        return Neighborhoods(self.offsets, self.distances, self.indices)

    def final(self, k: int | None, by_index: bool) -> tuple[Floats, Integers] | Neighborhoods:
        """Give a backend's answer: tables if every query has k neighbors, and otherwise lists."""
        if k:
            return self.distances.reshape(-1, k), self.indices.reshape(-1, k)
        if by_index:
            sort_lists(self.lists(), by_index)
        return self.lists()

    def thresholds(self, k: int) -> Floats:
        """How far a row of another shard can be, and still be among each query's k nearest."""
        full = np.diff(self.offsets) == k
        thresholds = np.full(len(full), np.inf)
        thresholds[full] = self.distances[self.offsets[1:][full] - 1]
        return thresholds


def nothing_found(queries: int) -> Ranked:
    return Ranked(np.zeros(queries + 1, np.int64), np.empty(0), integers(0), np.empty((0, 2)))


def merged(parts: Sequence[Ranked], k: int | None = None) -> Ranked:
    """Join answers to the same queries, in any order, and keep each query's first k."""
    if len(parts) == 1:
        return parts[0]
    one, other = merged(parts[: len(parts) // 2], k), merged(parts[len(parts) // 2 :], k)
    offsets = one.offsets + other.offsets
    if k is not None:
        offsets[1:] = np.minimum(np.diff(offsets), k).cumsum()
    size = offsets[-1]
    both = Ranked(offsets, np.empty(size), integers(size), np.empty((size, 2)))
    _merge(one, other, both)
    return both


def _precedes(one: Ranked, at: int, other: Ranked, other_at: int) -> bool:
    for j in range(2):
        if one.ranks[at, j] != other.ranks[other_at, j]:
            return one.ranks[at, j] < other.ranks[other_at, j]
    return one.indices[at] < other.indices[other_at]


def _copy(source: Ranked, at: int, target: Ranked, to: int) -> None:
    target.distances[to], target.indices[to] = source.distances[at], source.indices[at]
    target.ranks[to, 0], target.ranks[to, 1] = source.ranks[at, 0], source.ranks[at, 1]


@kernel
def _merge(one: Ranked, other: Ranked, both: Ranked) -> None:
    for query in range(len(both.offsets) - 1):
        at, end = one.offsets[query], one.offsets[query + 1]
        other_at, other_end = other.offsets[query], other.offsets[query + 1]
        for to in range(both.offsets[query], both.offsets[query + 1]):
            if other_at == other_end or (at < end and _precedes(one, at, other, other_at)):
                _copy(one, at, both, to)
                at += 1
            else:
                _copy(other, other_at, both, to)
                other_at += 1

"""Sorting and joining lists of neighbors."""

import numpy as np

from vicinal.base.arrays import Floats, Integers, integers
from vicinal.kernels.compiler import kernel
from vicinal.search.backend import Neighborhoods
from vicinal.search.collect import Pairs, new_pairs
from vicinal.search.heaps import comes_after, sort_by_buckets


@kernel
def _sort_lists(offsets: Integers, keys: Floats, ids: Integers, scratch: Pairs) -> None:
    for query in range(len(offsets) - 1):
        start, stop = offsets[query], offsets[query + 1]
        at = start + 1
        while at < stop and not comes_after(keys[at - 1], ids[at - 1], keys[at], ids[at]):
            at += 1
        if at < stop:
            part_keys, part_ids = keys[start:stop], ids[start:stop]
            sort_by_buckets(part_keys, part_ids, scratch.owners, scratch.keys, scratch.ids)
            for i in range(stop - start):
                part_keys[i], part_ids[i] = scratch.keys[i], scratch.ids[i]


def sort_lists(found: Neighborhoods, by_index: bool) -> None:
    """Sort each list in place, by index or else by (distance, index)."""
    scratch = new_pairs(int(np.diff(found.offsets).max(initial=0)) + 1)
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

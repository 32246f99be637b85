"""Pairs of a key and a row, in order: heaps that keep the least, and sorts. No key is NaN."""

from typing import NamedTuple

import numpy as np

from vicinal.base.arrays import Floats, Integers
from vicinal.kernels import simd
from vicinal.kernels.library import subroutine
from vicinal.kernels.target import chosen_target

# Up to this size a heap is kept fully sorted, which costs fewer mispredicted branches.
SORTED_SIZE = 32
HEAP_LANES = 16
SORT_PADDING = 33
_MAGNITUDE = 2**63 - 1
_RANKED_BITS, _RANKED_LANES = 9, 32
_MOST_RANKED = 8 * chosen_target().register  # the time to count grows as their square


class Pairs(NamedTuple):
    """Room for (query, row) pairs and their keys. A sort uses `owners` as scratch space."""

    owners: Integers
    ids: Integers
    keys: Floats


def comes_after(key: float, row: int, other_key: float, other_row: int) -> bool:
    return (key > other_key) | ((key == other_key) & (row > other_row))


def in_key_order(as_bits: int) -> int:
    """Turn a key's bits into an integer that is ordered as the key is, or turn that back."""
    return as_bits ^ (as_bits >> 63 & _MAGNITUDE)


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


def replace_greatest(keys: Floats, ids: Integers, key: float, row: int) -> None:
    size, at = len(keys), 0
    if size > SORTED_SIZE:
        _sink(keys, ids, at, size, key, row)
        return
    while at + 1 < size and comes_after(keys[at + 1], ids[at + 1], key, row):
        keys[at], ids[at] = keys[at + 1], ids[at + 1]
        at += 1
    keys[at], ids[at] = key, row


def replace_greatest_in_lanes(keys: Floats, ids: Integers, key: float, row: int) -> None:
    """As `replace_greatest` without branches, for a sorted heap whose spare keys are -inf."""
    old_keys, old_ids = simd.load(keys, 0, HEAP_LANES), simd.load(ids, 0, HEAP_LANES)
    new_keys, new_ids = simd.splat(key, HEAP_LANES), simd.splat(row, HEAP_LANES)
    next_keys, next_ids = simd.shifted(old_keys), simd.shifted(old_ids)
    # Each greater entry moves down a lane, and the new one fills the gap.
    greater = (new_keys < old_keys) | ((new_keys <= old_keys) & (new_ids < old_ids))
    next_greater = (new_keys < next_keys) | ((new_keys <= next_keys) & (new_ids < next_ids))
    simd.store(keys, 0, simd.maximum(next_keys, simd.minimum(old_keys, new_keys)))
    simd.store(ids, 0, simd.select(next_greater, next_ids, simd.select(greater, new_ids, old_ids)))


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


def sort_heap(keys: Floats, ids: Integers) -> None:
    size = len(keys)
    if size > SORTED_SIZE:
        sort_pairs(keys, ids)
        return
    for low in range(size // 2):
        high = size - 1 - low
        keys[low], keys[high], ids[low], ids[high] = keys[high], keys[low], ids[high], ids[low]


def _place_by_counting(keys: Floats, ids: Integers, out: Pairs) -> None:
    """Sort roughly, by counting how many keys have smaller leading bits. That needs no branches."""
    size, codes, low, high = len(keys), out.owners.view(np.int32), 1 << 62, -1 << 62
    as_bits = keys.view(np.int64)  # which spread evenly over any scale
    for i in range(size):
        half = in_key_order(as_bits[i]) >> 1  # so that no difference overflows
        low, high = min(low, half), max(high, half)
    shift = max(0, 64 - simd.leading_zeros(high - low) + _RANKED_BITS - 31)
    for i in range(size):
        codes[i] = ((in_key_order(as_bits[i]) >> 1) - low) >> shift << _RANKED_BITS | i
    for first in range(0, size, _RANKED_LANES):
        own = simd.load(codes, first, _RANKED_LANES)
        ranks = others = simd.splat(np.int32(0), _RANKED_LANES)
        for i in range(size):
            is_below = simd.splat(codes[i], _RANKED_LANES) < own
            ranks, others = others, simd.select(is_below, ranks + 1, ranks)
        simd.store(codes, size, ranks + others)
        for lane in range(min(_RANKED_LANES, size - first)):
            out.keys[codes[size + lane]] = keys[first + lane]
            out.ids[codes[size + lane]] = ids[first + lane]


def _place_in_buckets(keys: Floats, ids: Integers, out: Pairs) -> None:
    """Sort roughly, into buckets of equal width. That takes linear time if keys are spread out."""
    size, ends, low, high = len(keys), out.owners, np.inf, -np.inf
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
        out.keys[ends[bucket]], out.ids[ends[bucket]] = keys[i], ids[i]
        ends[bucket] += 1
    for bucket in range(size):
        start = ends[bucket - 1] if bucket else 0
        if ends[bucket] - start > SORTED_SIZE:
            sort_pairs(out.keys[start : ends[bucket]], out.ids[start : ends[bucket]])


@subroutine
def sort_into(keys: Floats, ids: Integers, out: Pairs) -> None:
    """Write the pairs in ascending order. `out.owners` is SORT_PADDING longer than they are."""
    size = len(keys)
    if size <= _MOST_RANKED:
        _place_by_counting(keys, ids, out)
    else:
        _place_in_buckets(keys, ids, out)
    for i in range(1, size):
        key, row, at = out.keys[i], out.ids[i], i
        if key <= out.keys[i - 1]:
            while at and comes_after(out.keys[at - 1], out.ids[at - 1], key, row):
                out.keys[at], out.ids[at] = out.keys[at - 1], out.ids[at - 1]
                at -= 1
            out.keys[at], out.ids[at] = key, row


@subroutine
def keep_least(keys: Floats, ids: Integers, k: int, scratch: Pairs) -> None:
    """Put the k least pairs first, in ascending order, and leave the rest undefined."""
    sort_into(keys, ids, scratch)
    for i in range(min(k, len(keys))):
        keys[i], ids[i] = scratch.keys[i], scratch.ids[i]

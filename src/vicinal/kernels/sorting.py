"""Pairs of a key and a row, in order: heaps that keep the least, and sorts. No key is NaN."""

import numpy as np

from vicinal.base.arrays import Floats, Integers
from vicinal.kernels.library import inline, subroutine
from vicinal.kernels.simd import (
    leading_zeros,
    load,
    maximum,
    minimum,
    select,
    shifted,
    splat,
    store,
)
from vicinal.kernels.target import chosen_target

# Up to this size a heap is kept fully sorted, which costs fewer mispredicted branches.
SORTED_SIZE = 32
HEAP_LANES = 16
SORT_PADDING = 33
_MAGNITUDE = 2**63 - 1
_RANKED_BITS, _RANKED_LANES = 9, 32
_MOST_RANKED = 8 * chosen_target().register  # the time to count grows as their square


@inline
def comes_after(key: float, row: int, other_key: float, other_row: int) -> bool:
    return (key > other_key) | ((key == other_key) & (row > other_row))


@inline
def in_key_order(as_bits: int) -> int:
    """Turn a key's bits into an integer that is ordered as the key is, or turn that back."""
    return as_bits ^ (as_bits >> 63 & _MAGNITUDE)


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
def replace_greatest_in_lanes(keys: Floats, ids: Integers, key: float, row: int) -> None:
    """The same without branches, for a sorted heap whose spare lanes have keys of -inf."""
    old_keys, old_ids = load(keys, 0, HEAP_LANES), load(ids, 0, HEAP_LANES)
    new_keys, new_ids = splat(key, HEAP_LANES), splat(row, HEAP_LANES)
    next_keys, next_ids = shifted(old_keys), shifted(old_ids)
    # Each greater entry moves down a lane, and the new one fills the gap.
    greater = (new_keys < old_keys) | ((new_keys <= old_keys) & (new_ids < old_ids))
    next_greater = (new_keys < next_keys) | ((new_keys <= next_keys) & (new_ids < next_ids))
    store(keys, 0, maximum(next_keys, minimum(old_keys, new_keys)))
    store(ids, 0, select(next_greater, next_ids, select(greater, new_ids, old_ids)))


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


@inline
def sort_heap(keys: Floats, ids: Integers) -> None:
    size = len(keys)
    if size > SORTED_SIZE:
        sort_pairs(keys, ids)
        return
    for low in range(size // 2):
        high = size - 1 - low
        keys[low], keys[high], ids[low], ids[high] = keys[high], keys[low], ids[high], ids[low]


@inline
def _place_by_counting(
    keys: Floats, ids: Integers, scratch: Integers, out_keys: Floats, out_ids: Integers
) -> None:
    """Count the smaller keys of each, by their leading bits. That takes no branches."""
    size, codes, low, high = len(keys), scratch.view(np.int32), 1 << 62, -1 << 62
    as_bits = keys.view(np.int64)  # which spread evenly over any scale
    for i in range(size):
        half = in_key_order(as_bits[i]) >> 1  # so that no difference overflows
        low, high = min(low, half), max(high, half)
    shift = max(0, 64 - leading_zeros(high - low) + _RANKED_BITS - 31)
    for i in range(size):
        codes[i] = ((in_key_order(as_bits[i]) >> 1) - low) >> shift << _RANKED_BITS | i
    for first in range(0, size, _RANKED_LANES):
        own = load(codes, first, _RANKED_LANES)
        ranks = others = splat(np.int32(0), _RANKED_LANES)
        for i in range(size):
            ranks, others = others, select(splat(codes[i], _RANKED_LANES) < own, ranks + 1, ranks)
        store(codes, size, ranks + others)
        for lane in range(min(_RANKED_LANES, size - first)):
            out_keys[codes[size + lane]] = keys[first + lane]
            out_ids[codes[size + lane]] = ids[first + lane]


@inline
def _place_in_buckets(
    keys: Floats, ids: Integers, ends: Integers, out_keys: Floats, out_ids: Integers
) -> None:
    """That takes linear time if the keys are spread out."""
    size, low, high = len(keys), np.inf, -np.inf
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


@subroutine
def sort_into(
    keys: Floats, ids: Integers, scratch: Integers, out_keys: Floats, out_ids: Integers
) -> None:
    """Write the pairs in ascending order. `scratch` is SORT_PADDING longer than they are."""
    size = len(keys)
    if size <= _MOST_RANKED:
        _place_by_counting(keys, ids, scratch, out_keys, out_ids)
    else:
        _place_in_buckets(keys, ids, scratch, out_keys, out_ids)
    for i in range(1, size):
        key, row, at = out_keys[i], out_ids[i], i
        if key <= out_keys[i - 1]:
            while at and comes_after(out_keys[at - 1], out_ids[at - 1], key, row):
                out_keys[at], out_ids[at] = out_keys[at - 1], out_ids[at - 1]
                at -= 1
            out_keys[at], out_ids[at] = key, row

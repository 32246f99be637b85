"""The k least (key, id) pairs, one heap a row of two arrays, with the greatest in column 0."""

import numpy as np

from vicinal.base.arrays import Floats, Integers
from vicinal.kernels.compiler import inline, subroutine
from vicinal.kernels.simd import bits, load, maximum, minimum, select, shifted, splat, store

# Up to this size a heap is kept fully sorted, which costs fewer mispredicted branches.
SORTED_SIZE = 32
LANES = 16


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

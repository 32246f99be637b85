"""The k least (key, id) pairs, one heap a row of two arrays, with the greatest in column 0."""

from vicinal.search.arrays import Floats, Integers
from vicinal.search.compiler import inline, subroutine

# Up to this size a heap is kept fully sorted, which costs fewer mispredicted branches.
_SORTED_SIZE = 32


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
    if size > _SORTED_SIZE:
        _sink(keys, ids, at, size, key, row)
        return
    while at + 1 < size and comes_after(keys[at + 1], ids[at + 1], key, row):
        keys[at], ids[at] = keys[at + 1], ids[at + 1]
        at += 1
    keys[at], ids[at] = key, row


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
    if size > _SORTED_SIZE:
        sort_pairs(keys, ids)
        return
    for low in range(size // 2):
        high = size - 1 - low
        keys[low], keys[high], ids[low], ids[high] = keys[high], keys[low], ids[high], ids[low]

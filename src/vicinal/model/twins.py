"""Twins: rows whose features are all equal, whatever their targets.

A twin may be a copy or a natural repeat, and the data cannot in general tell which.
"""

from hashlib import blake2b

import numpy as np
from numpy.typing import NDArray

from vicinal.data.dataset import Examples, Features

Fingerprints = NDArray[np.uint64]

_CELLS_PER_BLOCK = 1 << 20
_FEWEST_TELLING_LINES = 20


def fingerprints(features: Features) -> Fingerprints:
    """Hash each row to 64 bits, equally for any number type, either zero and any NaN."""
    step = max(1, _CELLS_PER_BLOCK // (features.numbers.shape[1] + features.categories.shape[1]))
    digests = bytearray()
    for start in range(0, len(features), step):
        part = features.take(slice(start, start + step))
        block = np.hstack([part.numbers, part.categories], dtype=np.float64) + 0.0
        block[np.isnan(block)] = np.nan
        for row in np.ascontiguousarray(block):
            digests += blake2b(row.data, digest_size=8).digest()
    return np.frombuffer(digests, np.uint64)


def fresh_rows(test: Fingerprints, training: Fingerprints) -> NDArray[np.intp]:
    """Find the distinct test rows that have no twin in training: the first of each."""
    distinct, first = np.unique(test, return_index=True)
    return np.sort(first[~np.isin(distinct, training)])


def repeats_source(
    new: Examples, new_prints: Fingerprints, old: Examples, old_prints: Fingerprints
) -> bool:
    """Tell whether `new` is `old` again: the same rows on the same lines, or in another order.

    This is the one sign of reuse that remains where rows repeat naturally.
    """
    _, here, there = np.intersect1d(new.lines, old.lines, return_indices=True)
    alike = (new_prints[here] == old_prints[there]) & (new.targets[here] == old.targets[there])
    if len(alike) >= _FEWEST_TELLING_LINES and alike.all():
        return True
    if len(new) != len(old):
        return False
    here, there = np.lexsort((new.targets, new_prints)), np.lexsort((old.targets, old_prints))
    same_rows = np.array_equal(new_prints[here], old_prints[there])
    return same_rows and np.array_equal(new.targets[here], old.targets[there])

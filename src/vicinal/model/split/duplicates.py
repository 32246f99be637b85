"""Duplicates: rows whose features are all equal, whatever their targets.

A duplicate may be a copy or a natural repeat, and the data cannot in general tell which.
"""

from hashlib import blake2b
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal.data.dataset import Examples, Features

Fingerprints = NDArray[np.uint64]

_CELLS_PER_BLOCK = 1 << 16
_FEWEST_TELLING_LINES = 20
_NEARLY_ALL = 0.9


def fingerprints(features: Features, *, rounded: bool = False) -> Fingerprints:
    """Hash each row to 64 bits, equally for any number type, either zero and any NaN."""
    width = features.numbers.shape[1] + features.categories.shape[1] + features.texts.shape[1]
    salts = np.random.default_rng(0).integers(2**64, size=width, dtype=np.uint64)
    prints, step = np.empty(len(features), np.uint64), max(1, _CELLS_PER_BLOCK // width)
    for start in range(0, len(features), step):
        part = features.take(slice(start, start + step))
        block = np.hstack([part.numbers, part.categories], dtype=np.float64) + 0.0
        block = _rounded(block) if rounded else block
        block[np.isnan(block)] = np.nan
        digests = (
            blake2b(t.encode(errors="replace"), digest_size=8) for t in part.texts.ravel().tolist()
        )
        texts = np.frombuffer(b"".join(each.digest() for each in digests), np.uint64)
        cells = np.hstack([block.view(np.uint64), texts.reshape(part.texts.shape)])
        prints[start : start + step] = _mixed(cells + salts).sum(axis=1)
    return prints


def _mixed(bits: Fingerprints) -> Fingerprints:
    """Mix the bits by the finalizer of SplitMix64."""
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1):
        bits ^= bits >> np.uint64(shift)
        bits *= np.uint64(factor)
    return bits


def fresh_rows(test: NDArray[Any], training: NDArray[Any]) -> NDArray[np.intp]:
    """Find the first test row of each fingerprint or group that no training row has."""
    distinct, first = np.unique(test, return_index=True)
    return np.sort(first[~is_among(distinct, training)])


def is_among(codes: NDArray[Any], known: NDArray[Any]) -> NDArray[np.bool_]:
    """As `numpy.isin`, which is many times slower on hashes."""
    known = np.sort(known)
    return np.searchsorted(known, codes, "right") > np.searchsorted(known, codes)


def with_targets(examples: Examples, prints: Fingerprints) -> Fingerprints:
    """Extend fingerprints to the targets."""
    return prints ^ (examples.targets + 0.0).view(np.uint64)


def repeats_source(
    new: Examples, new_prints: Fingerprints, old: Examples, old_prints: Fingerprints
) -> bool:
    """Tell whether `new` is `old` again: the same rows on the same lines, or in another order.

    This is the one sign of reuse that remains where rows repeat naturally.
    """
    new_keys, old_keys = _keys_across_files(new, new_prints, old, old_prints)
    if _on_the_same_lines(new, new_keys, old, old_keys).any():
        return True
    return np.array_equal(np.sort(new_keys), np.sort(old_keys))


def rows_taken_from(
    old: Examples, new: Examples, new_prints: Fingerprints, *, coarse: bool
) -> NDArray[np.bool_]:
    """Mark the rows of `new` that are `old`'s very rows, and no mere duplicates of them.

    They show by standing on the same lines. Unless the table is `coarse`, they also show by
    being nearly all there, and then each old row accounts for one new row.
    """
    new_keys, old_keys = _keys_across_files(new, new_prints, old, fingerprints(old.features))
    taken = _on_the_same_lines(new, new_keys, old, old_keys)
    if taken.any() or coarse or np.isin(np.unique(old_keys), new_keys).mean() < _NEARLY_ALL:
        return taken
    order, old_keys = np.argsort(new_keys, kind="stable"), np.sort(old_keys)
    keys = new_keys[order]
    earlier_copies = np.arange(len(keys)) - np.searchsorted(keys, keys)
    old_copies = np.searchsorted(old_keys, keys, "right") - np.searchsorted(old_keys, keys)
    taken[order] = earlier_copies < old_copies
    return taken


def _keys_across_files(
    new: Examples, new_prints: Fingerprints, old: Examples, old_prints: Fingerprints
) -> tuple[Fingerprints, Fingerprints]:
    """Key rows with their targets, overlooking the last digits, which an export may change.

    The keys are exact if only those digits tell some of the old rows apart.
    """
    old_keys = with_targets(old, old_prints)
    if np.float64 in (new.features.numbers.dtype, old.features.numbers.dtype, old.targets.dtype):
        rounded = _rounded_keys(old)
        if len(np.unique(rounded)) == len(np.unique(old_keys)):
            return _rounded_keys(new), rounded
    return with_targets(new, new_prints), old_keys


def _rounded_keys(examples: Examples) -> Fingerprints:
    targets = _rounded(examples.targets + 0.0)
    return fingerprints(examples.features, rounded=True) ^ targets.view(np.uint64)


def _rounded(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Round fractions to the precision of float32, at any size. Whole numbers stay exact."""
    fractions, exponents = np.frexp(values)
    with np.errstate(over="ignore"):
        near = np.ldexp(fractions.astype(np.float32).astype(np.float64), exponents)
    return np.where(values == np.trunc(values), values, near)


def _on_the_same_lines(
    new: Examples, new_keys: Fingerprints, old: Examples, old_keys: Fingerprints
) -> NDArray[np.bool_]:
    """Mark the new rows on lines that `old` has too, if enough do and every one is equal."""
    _, here, there = np.intersect1d(new.lines, old.lines, return_indices=True)
    same = np.zeros(len(new), bool)
    same[here] = len(here) >= _FEWEST_TELLING_LINES and (new_keys[here] == old_keys[there]).all()
    return same

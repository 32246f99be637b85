"""Duplicates: rows whose features are all equal, whatever their targets.

A duplicate may be a copy or a natural repeat, and the data cannot in general tell which. Only where
almost every row has one is that decided: if shuffling each column alone leaves them repeating, the
table is coarse and they repeat by chance.

Training rows in a test file are recognized if at least 20 stand unchanged on their original lines,
or if 90% of them are present in any order and the table is not coarse.
"""

from hashlib import blake2b
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from vicinal.base.arrays import Array, Floats, Integers, Mask
from vicinal.base.threads import spans
from vicinal.data.dataset import Examples, Features
from vicinal.learning.training_set import places_among_equals
from vicinal.model.split.groups import count_groups, renumbered
from vicinal.model.split.holdout import Split

Fingerprints = NDArray[np.uint64]
Repeats = Literal["some", "copies", "chance"]
"""Whether few rows have a duplicate, or nearly all do: by being copied, or in a coarse table."""

_FEW_NEW_ROWS, _FEW_NEW_SHARE = 30, 0.1
_COARSE_TOLERANCE = 0.15
_FEWEST_MEASURED_VALUES, _STEPS_PER_MEASURED_VALUE = 30, 10
_CELLS_PER_BLOCK = 1 << 16
_FEWEST_TELLING_LINES = 20
_NEARLY_ALL = 0.9


def fingerprints(features: Features, *, rounded: bool = False) -> Fingerprints:
    """Hash each row to 64 bits, equally for any number type, either zero and any NaN."""
    width = features.numbers.shape[1] + features.categories.shape[1] + features.texts.shape[1]
    salts = np.random.default_rng(0).integers(2**64, size=width, dtype=np.uint64)
    prints = np.empty(len(features), np.uint64)
    for rows in spans(len(features), _CELLS_PER_BLOCK // max(width, 1)):
        part = features.take(rows)
        block = np.hstack([part.numbers, part.categories], dtype=np.float64) + 0.0
        block = _rounded(block) if rounded else block
        block[np.isnan(block)] = np.nan
        digests = (
            blake2b(t.encode(errors="replace"), digest_size=8) for t in part.texts.ravel().tolist()
        )
        texts = np.frombuffer(b"".join(each.digest() for each in digests), np.uint64)
        cells = np.hstack([block.view(np.uint64), texts.reshape(part.texts.shape)])
        prints[rows] = _mixed(cells + salts).sum(axis=1)
    return prints


def _mixed(bits: Fingerprints) -> Fingerprints:
    """Mix the bits by the finalizer of SplitMix64."""
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1):
        bits ^= bits >> np.uint64(shift)
        bits *= np.uint64(factor)
    return bits


def scrambled(features: Features, rng: np.random.Generator) -> Features:
    """Shuffle each column alone, which destroys copies but not the repeats of a coarse table."""
    parts = features.numbers, features.categories, features.texts
    return Features(*(rng.permuted(each, axis=0) for each in parts))


def judge_repeats(
    examples: Examples, prints: Fingerprints, split: Split, rng: np.random.Generator
) -> Repeats:
    """Where almost every test row has a duplicate in training, tell copies from chance."""

    def new_share(keys: Fingerprints) -> float:
        return float(np.mean(~is_among(keys[split.test], keys[split.training])))

    features, share = examples.features, new_share(prints)
    if share >= min(0.5, max(_FEW_NEW_SHARE, _FEW_NEW_ROWS / len(split.test))):
        return "some"
    if new_share(fingerprints(scrambled(features, rng))) - share > _COARSE_TOLERANCE:
        return "copies"
    # Copies survive shuffling if one column alone tells the rows apart. But they always agree on
    # the target, and chance repeats neither a finely measured number nor a free text.
    agree = count_groups(labeled_fingerprints(examples)) <= count_groups(prints)
    copied = agree and (features.texts.size or any(map(_is_finely_measured, features.numbers.T)))
    return "copies" if copied else "chance"


def _is_finely_measured(column: Array) -> bool:
    """Tell whether many values fill only a little of the grid that their closest two imply."""
    values = np.unique(column[~np.isnan(column)]).astype(np.float64)
    if len(values) < _FEWEST_MEASURED_VALUES:
        return False
    gaps = np.diff(values / 2)  # Halved, so that no difference overflows.
    return bool(gaps.mean() / _STEPS_PER_MEASURED_VALUE > gaps.min())


def fresh_rows(test: Array, training: Array) -> Integers:
    """Find the first test row of each fingerprint or group that no training row has."""
    distinct, first = np.unique(test, return_index=True)
    return np.sort(first[~is_among(distinct, training)])


def is_among(codes: Array, known: Array) -> Mask:
    """As `numpy.isin`, which is many times slower on hashes."""
    return _counts_among(codes, known) > 0


def _counts_among(codes: Array, known: Array) -> Integers:
    known = np.sort(known)
    return np.searchsorted(known, codes, "right") - np.searchsorted(known, codes)


def labeled_fingerprints(examples: Examples, *, rounded: bool = False) -> Fingerprints:
    """Hash each row with its target."""
    targets = _rounded(examples.targets + 0.0) if rounded else examples.targets + 0.0
    return fingerprints(examples.features, rounded=rounded) ^ targets.view(np.uint64)


def repeats_source(new: Examples, old: Examples) -> bool:
    """Tell whether `new` is `old` again: the same rows on the same lines, or in another order.

    This is the one sign of reuse that remains where rows repeat naturally.
    """
    new_keys, old_keys = _keys_across_files(new, old)
    if on_the_same_lines(new.lines, new_keys, old.lines, old_keys).any():
        return True
    return np.array_equal(np.sort(new_keys), np.sort(old_keys))


def rows_taken_from(old: Examples, new: Examples, *, coarse: bool) -> Mask:
    """Mark the rows of `new` that are `old`'s very rows, and no mere duplicates of them.

    They show by standing on the same lines. Unless the table is `coarse`, they also show by
    being nearly all there, and then each old row accounts for one new row.
    """
    new_keys, old_keys = _keys_across_files(new, old)
    taken = on_the_same_lines(new.lines, new_keys, old.lines, old_keys)
    if taken.any() or coarse or is_among(np.unique(old_keys), new_keys).mean() < _NEARLY_ALL:
        return taken
    return places_among_equals(renumbered(new_keys)) < _counts_among(new_keys, old_keys)


def _keys_across_files(new: Examples, old: Examples) -> tuple[Fingerprints, Fingerprints]:
    """Key rows with their targets, overlooking the last digits, which an export may change.

    The keys are exact if only those digits tell some of the old rows apart.
    """
    old_keys = labeled_fingerprints(old)
    if np.float64 in (new.features.numbers.dtype, old.features.numbers.dtype, old.targets.dtype):
        rounded = labeled_fingerprints(old, rounded=True)
        if count_groups(rounded) == count_groups(old_keys):
            return labeled_fingerprints(new, rounded=True), rounded
    return labeled_fingerprints(new), old_keys


def _rounded(values: Floats) -> Floats:
    """Round fractions to the precision of float32, at any size. Whole numbers stay exact."""
    fractions, exponents = np.frexp(values)
    with np.errstate(over="ignore"):
        near = np.ldexp(fractions.astype(np.float32).astype(np.float64), exponents)
    return np.where(values == np.trunc(values), values, near)


def on_the_same_lines(
    new: Integers, new_keys: Fingerprints, old: Integers, old_keys: Fingerprints
) -> Mask:
    """Mark the new rows on lines that `old` has too, if enough do and every one is equal."""
    _, here, there = np.intersect1d(new, old, return_indices=True)
    same = np.zeros(len(new), bool)
    same[here] = len(here) >= _FEWEST_TELLING_LINES and (new_keys[here] == old_keys[there]).all()
    return same

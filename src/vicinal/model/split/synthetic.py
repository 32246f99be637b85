"""Rows made by SMOTE and its variants: each lies on the segment between two rows of its class.

A sample decides whether a class has any. They are then peeled off in rounds, since a row's nearest
neighbors may be synthetic too, until the ends of the segments are left. The pairs of neighbors that
narrowly miss a row show how many fit one by chance. This needs three finely measured columns. It
misses some rows where many cells are missing, and most that were truncated to whole numbers.
"""

import math
from typing import NamedTuple

import numpy as np

from vicinal.base.arrays import Array, Floats, Integers, Mask
from vicinal.base.threads import spans
from vicinal.data.dataset import UNKNOWN, Examples, Schema
from vicinal.model.split.groups import members
from vicinal.search.index import Index

INTERPOLATED = "seem to be interpolated, as by SMOTE"

_FEWEST_COLUMNS, _MOST_COLUMNS = 3, 128
_ROWS_FOR_RESOLUTION, _SAMPLED = 1000, 144
_LEAST_SPREAD = 4  # in steps of a column's resolution
_TRUNCATION = 1.6  # times the error of rounding
_FEWEST_HITS, _FEWEST_ROWS, _LEAST_SHARE = 3, 10, 0.03
_NEIGHBORS = 32, 160
_WEAKEST, _CERTAIN = 2, 16  # evidence: about minus the log of the chance that a pair fits
_LEAST_ODDS = 4  # of a fit against chance
_LOPSIDED = 1.25  # times the rows of the next largest class
_CELLS_PER_BLOCK = 1 << 18


class _Table(NamedTuple):
    """`points` are in steps of each column's resolution, so rounding moves them by at most half.

    `spaces` hold the rows as the oversampler may have searched them, with the classes far apart.
    Only the `trusted` columns of the points need to lie on a segment.
    """

    points: Floats
    classes: Integers
    spaces: list[Array]
    trusted: Mask

    def take(self, rows: Array) -> "_Table":
        spaces = [each[rows] for each in self.spaces]
        return _Table(self.points[rows], self.classes[rows], spaces, self.trusted)


class _Segments(NamedTuple):
    """Each row's best pair of `ends`, with its `position` between them. `evidence` is 0 for none.

    `counts` has the pairs within 1, 1 to 2 and 2 to 4 tolerances of their row, by their evidence.
    """

    ends: Integers
    position: Floats
    evidence: Floats
    counts: Integers


def interpolated_rows(examples: Examples, schema: Schema) -> Mask:
    """Mark the rows that an oversampler interpolated between two rows of their class."""
    marked, classes = np.zeros(len(examples), bool), examples.targets - UNKNOWN  # from 0
    numbers = examples.features.numbers[:, : None if schema.row_shape else len(schema.numbers)]
    if schema.target.task != "classification" or min(numbers.shape) < _FEWEST_COLUMNS:
        return marked
    rng, sizes = np.random.default_rng(0), np.bincount(classes)
    # Every class gets an equal share of the sample, as far as its rows go.
    keys = rng.random(len(classes)) * sizes[classes]
    sample = np.argpartition(keys, min(len(keys) - 1, _ROWS_FOR_RESOLUTION))[:_ROWS_FOR_RESOLUTION]
    sample = sample[np.argsort(keys[sample])]
    table = _measure(numbers, classes, sample)
    screened = max(_SAMPLED, min(_SAMPLED * len(sizes) // 3, len(classes) // 10))
    if table is None or not _interpolated_columns(table, sample[:screened]).any():
        return marked
    for rows in members(classes).values():
        if len(rows) > _FEWEST_ROWS:
            part = table.take(rows)
            columns = _interpolated_columns(part, rng.permutation(len(rows))[: 2 * _SAMPLED])
            if columns.any():
                found = _mark_class(part._replace(trusted=columns))
                # Nobody adds a few rows to the largest class, but a series has rows between others.
                outweighs = len(rows) > _LOPSIDED * np.sort(sizes)[-2]
                marked[rows] = found & (found.mean() > 0.5 or not outweighs)
    return marked


def _measure(numbers: Array, classes: Integers, sample: Integers) -> _Table | None:
    """Keep the columns that are fine enough to show a segment, if there are enough of them."""
    values = np.sort(numbers[sample].astype(np.float64), axis=0)
    with np.errstate(all="ignore"):
        counts = np.count_nonzero(~np.isnan(values), axis=0)
        centers = np.nansum(values, axis=0) / counts
        spreads = np.sqrt(np.nansum((values - centers) ** 2, axis=0) / counts)
        spreads[~np.isfinite(spreads)] = 0
        # No resolution is taken as finer than float32, or than about six significant digits.
        finest = np.maximum(2e-7 * np.fmax.reduce(np.abs(values)), 2e-5 * spreads)
        gaps = np.diff(values, axis=0)
        steps = np.min(gaps, axis=0, where=gaps > finest / 2, initial=np.inf).clip(min=finest)
        whole = np.count_nonzero(np.abs(values - np.round(values)) > 0, axis=0) == 0
        steps[whole] *= _TRUNCATION
        levels = spreads / steps
    fine = levels >= _LEAST_SPREAD
    if fine.sum() < _FEWEST_COLUMNS:
        return None
    widest = np.argsort(-spreads, kind="stable")[: np.count_nonzero(spreads)]
    columns, widest = np.sort(widest[fine[widest]][:_MOST_COLUMNS]), np.sort(widest[:_MOST_COLUMNS])
    points = np.take(numbers, columns, axis=1) - centers[columns]
    points /= steps[columns]
    # On a line or a plane, rows lie between others by nature.
    extents = np.linalg.eigvalsh(np.cov(np.nan_to_num(points[sample]), rowvar=False))
    if extents[-_FEWEST_COLUMNS] < 1:
        return None
    spaces = [_space(points, levels[columns], classes)]
    if spreads.max() > 2 * spreads[columns].min() or not fine[spreads.argmax()]:
        raw = np.take(numbers, widest, axis=1) - centers[widest]
        spaces.append(_space(raw, spreads.max(), classes))
    # Whole numbers may be codes of categories, which are copied, so they are trusted only in need.
    enough = np.log(np.sort(levels[fine & ~whole])[:-1]).sum() > _CERTAIN - 3
    return _Table(points, classes, spaces, ~(whole[columns] & enough))


def _space(centered: Floats, scale: Floats, classes: Integers) -> Array:
    space = np.empty((len(centered), centered.shape[1] + 1), np.float32)
    with np.errstate(over="ignore"):
        np.divide(centered, scale, out=space[:, 1:], casting="same_kind")
    space[:, 0] = 100 * classes
    space[~np.isfinite(space)] = 0
    return space


def _interpolated_columns(table: _Table, sample: Integers) -> Mask:
    """The columns in which the sample shows segments, if it shows any."""
    for space in table.spaces:
        found = _search(table, space, sample, _NEIGHBORS[0])
        if len(hits := sample[_beats_chance(found)]) < _FEWEST_HITS:
            continue
        # An interpolated series has such rows too, but between their neighbors in the file.
        adjacent = np.c_[hits - 1, hits + 1] % len(space)
        if np.mean(_best_segments(table, hits, adjacent).evidence > 0) > 0.5:
            break
        # In any order, a row of a regular series is midway between its two nearest rows.
        nearest = table.points[_nearest(table, space, hits, 3, None)]
        if np.mean((np.abs(nearest.mean(axis=1) - table.points[hits]) < 0.7).all(axis=1)) > 0.7:
            break
        surest = np.argsort(-found.evidence)[: len(hits) // 2 + 1]
        one, other = table.points[found.ends[surest].T]
        errors = one + found.position[surest, None] * (other - one) - table.points[sample[surest]]
        return table.trusted | ((np.abs(errors) > 1).mean(axis=0) < 0.05)
    return np.zeros_like(table.trusted)


def _beats_chance(found: _Segments) -> Mask:
    """Mark the rows with so much evidence that few of the pairs with as much fit by chance."""
    fits, misses, wide = found.counts
    # Chance pairs multiply by a constant factor, of at least 2, whenever the tolerance doubles.
    chance = misses / np.clip(wide.sum() / max(1, misses.sum()) - 1, 1, 100)
    gains = np.cumsum((fits - _LEAST_ODDS * chance)[::-1])[::-1]
    least = _WEAKEST + gains[_WEAKEST:].argmax()
    return (found.evidence >= least) & (gains[least] > 0)


def _mark_class(table: _Table) -> Mask:
    """Mark the synthetic rows of one class. Equal rows share their fate."""
    as_bytes = np.ascontiguousarray(table.points).view(f"V{table.points[0].nbytes}").ravel()
    _, distinct, which = np.unique(as_bytes, return_index=True, return_inverse=True)
    table = table.take(distinct)
    marked, nothing = _peel(table), np.zeros(len(which), bool)
    left = np.flatnonzero(~marked)
    if marked.mean() < _LEAST_SHARE or len(left) < _FEWEST_HITS:
        return nothing
    rows = np.random.default_rng(0).permutation(np.flatnonzero(marked))[: 16 * len(left)]
    searches = [(_search(table, each, rows, _NEIGHBORS[0], left), each) for each in table.spaces]
    found, space = max(searches, key=lambda each: np.count_nonzero(each[0].evidence))
    placed = found.evidence > 0
    ends, positions = found.ends[placed], found.position[placed]
    if len(ends) < max(_FEWEST_ROWS, len(rows) / 2):
        return nothing
    points = np.nan_to_num(table.points[:, table.trusted])
    distances, near = Index(points[left]).query(points[left], min(8, len(left)))
    uses = np.bincount(ends.ravel(), minlength=len(marked))[left[near]]

    def hubs_within(radius: float) -> Integers:
        """For each row that is left, the one within the radius at which most segments end."""
        return left[near[range(len(left)), np.where(distances <= radius, uses, -1).argmax(axis=1)]]

    length = np.median(np.linalg.norm(np.subtract(*points[ends.T]), axis=1))
    if _is_series(hubs_within(length / 5)[np.searchsorted(left, ends)], positions):
        return nothing
    some = rows[: 2 * _SAMPLED]
    around = _nearest(table, space, some, _NEIGHBORS[0], left)
    if _decoys_that_fit(table, some, around, found.ends[: len(some)]) > placed.mean() / 2:
        return nothing
    # Within a few roundings of an end, no direction shows.
    marked[left] = hubs_within(3 * math.sqrt(_tolerance(points.shape[1]))) != left[near[:, 0]]
    return marked[which]


def _peel(table: _Table) -> Mask:
    marked = np.zeros(len(table.points), bool)
    for k in _NEIGHBORS:
        before = np.inf
        while _FEWEST_HITS <= (count := int(np.sum(~marked))) < 0.98 * before:
            before = count
            for which in range(len(table.spaces)):
                part = table.take(left := np.flatnonzero(~marked))
                found = _search(part, part.spaces[which], np.arange(len(left)), k)
                likely = _beats_chance(found)
                # An original can seem to lie between the rows around it, but is more often an end.
                uses = np.bincount(found.ends[likely].ravel(), minlength=len(left))
                nearer = np.where(found.position < 0.5, *found.ends.T)
                marked[left] = (found.evidence > _CERTAIN) | (likely & (uses < uses[nearer]))
    return marked


def _is_series(ends: Integers, positions: Floats) -> bool:
    """SMOTE divides its segments at random, and they branch once they hold several rows each."""
    parts = np.outer([4, 5, 6], positions)
    if (np.abs(parts - parts.round()).min(axis=0) < 0.03).mean() > 0.6:
        return True
    segments, counts = np.unique(np.sort(ends), axis=0, return_counts=True)
    main = segments[4 * counts >= np.median(np.repeat(counts, counts))]
    hubs = np.bincount(main.ravel()) > 2
    return counts.mean() > 1.5 and (hubs.sum() < 3 or hubs[main].any(axis=1).mean() < 0.4)


def _decoys_that_fit(table: _Table, rows: Integers, near: Integers, ends: Integers) -> float:
    """Moved toward a third row, a row leaves its segment, but no curve, surface or dense grid."""
    third = table.points[near[range(len(near)), np.arange(len(near)) % min(12, near.shape[1])]]
    one, other = table.points[ends.T]
    gaps = np.nansum((third - [one, other]) ** 2, axis=2).min(axis=0)
    apart = gaps > 0.1 * np.nansum((one - other) ** 2, axis=1)
    decoys = (0.6 * table.points[rows] + 0.4 * third)[apart]
    table, first = table._replace(points=np.r_[table.points, decoys]), len(table.points)
    found = _best_segments(table, first + np.arange(len(decoys)), near[apart])
    return int(np.sum(found.evidence > 0)) / max(1, len(decoys))


def _nearest(
    table: _Table, space: Array, rows: Integers, k: int, among: Integers | None
) -> Integers:
    """Each row's nearest rows. It takes the place of those of another class itself."""
    index = Index(space if among is None else space[among])
    near = index.query(space[rows], min(k, index.shape[0]))[1]
    near = near if among is None else among[near]
    return np.where(table.classes[near] == table.classes[rows, None], near, rows[:, None])


def _search(
    table: _Table, space: Array, rows: Integers, k: int, among: Integers | None = None
) -> _Segments:
    """Seek each row's ends among the k nearest rows of its class."""
    near = _nearest(table, space, rows, k, among)
    blocks = spans(len(rows), _CELLS_PER_BLOCK // (k * max(k, table.points.shape[1])))
    parts = [_best_segments(table, rows[at], near[at]) for at in blocks]
    ends, position, evidence, counts = zip(*parts, strict=True)
    return _Segments(np.vstack(ends), np.hstack(position), np.hstack(evidence), np.sum(counts, 0))


def _tolerance(width: Array | int) -> Array:
    """The squared distance from its segment that rounding hardly ever gives a row."""
    across = np.maximum(width - 1, 1)
    return 0.17 * across + 0.55 * np.sqrt(across)


def _best_segments(table: _Table, rows: Integers, near: Integers) -> _Segments:
    """Try the pairs of each row's neighbors, on the cells that all three rows have."""
    arms = (table.points[near] - table.points[rows, None]).compress(table.trusted, axis=2)
    known = ~np.isnan(arms)
    anchors = max(8, near.shape[1] // 4)  # One end is nearly always among the very nearest.
    if known.all():
        second = np.einsum("ijk,ijk->ij", arms, arms)[:, None]
        first, tolerance = second.mT[:, :anchors], _tolerance(arms.shape[2])
    else:
        arms[~known], mask = 0, known.astype(np.float64)
        first, second = arms[:, :anchors] ** 2 @ mask.mT, mask[:, :anchors] @ arms.mT**2
        tolerance = _tolerance(mask[:, :anchors] @ mask.mT)
    products = arms[:, :anchors] @ arms.mT
    lengths = np.maximum(first + second - 2 * products, 1)
    offsets = (first * second - products**2) / (lengths * tolerance)
    later = np.arange(near.shape[1]) > np.arange(products.shape[1])[:, None]
    row, one, other = pairs = np.nonzero((offsets < 16) & (products < 0) & later)
    offsets, position = offsets[pairs], (first - products)[pairs] / lengths[pairs]
    # A chance fit is as likely as rounding is coarse beside the shorter arm, in every column but
    # the one that fixes the position.
    sides = np.abs(arms[row, one] - arms[row, other]) * (known[row, one] & known[row, other])
    logs = np.log(np.maximum(2 * sides * (position * (1 - position))[:, None], 1))
    evidence = logs.sum(axis=1) - logs.max(axis=1)
    counts = np.zeros((3, _CERTAIN + 1), np.int64)
    fitting = np.flatnonzero(offsets < 1)
    fitting = fitting[np.argsort(-evidence[fitting], kind="stable")]
    at, firsts = np.unique(row[fitting], return_index=True)
    best = fitting[firsts]
    found = _Segments(np.c_[rows, rows], np.zeros(len(rows)), np.zeros(len(rows)), counts)
    found.ends[at] = np.c_[near[at, one[best]], near[at, other[best]]]
    found.position[at], found.evidence[at] = position[best], evidence[best]
    # Segments that meet narrowly miss each other's rows, so a row with a better fit shows no miss.
    counted = np.r_[best, np.flatnonzero((offsets >= 1) & (evidence > found.evidence[row] + 1))]
    bins = evidence[counted].clip(max=_CERTAIN).astype(int)
    np.add.at(counts, (np.digitize(offsets[counted], [1, 4]), bins), 1)
    return found

"""Rows that repeat other rows, by those of the split's links that need no target.

A false link costs the split only a looser bound, but here it may cost a row. So a link must hold in
every column. A near-copy lies before a fivefold gap in a row's neighbor distances, and the
Benjamini-Hochberg rule keeps false ones to about 1%. That needs 33 distinct rows, and finds few
copies in few columns. A natural cluster that is as small and tight is reported too.
"""

from collections.abc import Iterator
from dataclasses import replace
from statistics import median_low
from typing import Literal, NamedTuple

import numpy as np

from vicinal.base import progress
from vicinal.base.arrays import Floats, Integers, Mask, Singles
from vicinal.base.threads import spans
from vicinal.data.dataset import Examples, Features, Schema
from vicinal.kernels.row_filter import RowFilter
from vicinal.model.split.clusters import measurements, neighbor_gaps
from vicinal.model.split.duplicates import fingerprints, scrambled
from vicinal.model.split.groups import (
    count_groups,
    first_rows,
    group_sizes,
    renumbered,
    sample_rows,
)
from vicinal.model.split.pictures import picture_groups
from vicinal.model.split.templates import template_groups
from vicinal.search.duplicates import connect
from vicinal.search.index import Index

Likeness = Literal["exact", "near", "template", "picture", "radius"]

_NEIGHBORS, _MOST_COPIES = 32, 16
_LEAST_GAP = 5
_FALSE_SHARE = 0.01  # of the near-copies that are found
_AXES, _SLACK = 16, 1.25
_QUERIES_FOR_SCALE, _QUERIES_PER_BLOCK = 1000, 1 << 15
_SHUFFLED_ROWS, _MOST_SHUFFLES, _COLUMNS_TRIED = 10_000, 20, 7
_MOST_BY_CHANCE, _MOST_NEAR_MISSES = 0.1, 0.25
_ROWS_PER_COARSE_VALUE = 10
_LONG_TEXT = 30  # characters


class Copies(NamedTuple):
    """The `groups` of one `kind`, and the number of alike rows that another column kept apart."""

    kind: Likeness
    groups: Integers
    n_kept_apart: int = 0


def find_copies(examples: Examples, schema: Schema) -> Iterator[Copies]:
    """Give the groups of equal rows, and then those of each looser kind that suits the rows."""
    features = examples.features
    equal = renumbered(fingerprints(features))
    yield Copies("exact", equal)
    if schema.is_multidimensional:
        yield Copies("picture", picture_groups([examples], schema, strict=True))
    if schema.pictures:
        return
    firsts, places = first_rows(equal)
    distinct = features if len(firsts) == len(equal) else features.take(firsts)

    def where_equal(kind: Likeness, groups: Integers, others: Features) -> Copies:
        split = renumbered(groups * len(groups) + renumbered(fingerprints(others)))
        return Copies(kind, split[places], int(split.max()) + 1 - count_groups(groups))

    if schema.texts:
        others = Features(distinct.numbers, distinct.categories)
        yield where_equal("template", template_groups(distinct.texts), others)
    points, fine = measurements(distinct, schema)
    if points is not None and len(points) > _NEIGHBORS:
        blanks = np.isnan(distinct.numbers)  # which the points show as usual values
        coarse = np.delete(distinct.numbers, fine, axis=1)
        others = replace(distinct, numbers=np.hstack([coarse, blanks[:, blanks.any(axis=0)]]))
        yield where_equal("near", near_copy_groups(points), others)


def near_copy_groups(points: Singles) -> Integers:
    """Link each row to its neighbors before a wide gap that chance would not leave."""
    index, n_rows = Index(points), len(points)

    def nearest(rows: Integers) -> tuple[Floats, Integers]:
        with progress.silenced():
            return index.nearest(points[rows], _NEIGHBORS, RowFilter(excluded=rows))

    # Outliers also leave a wide gap, so copies must be close by the usual row's measure too.
    radius = np.median(nearest(sample_rows(n_rows, _QUERIES_FOR_SCALE))[0][:, -1]) / _LEAST_GAP
    candidates = _with_a_close_row(points, radius)
    chances = np.empty((len(candidates), _MOST_COPIES), np.float32)
    nearby = np.empty(chances.shape, np.intp)
    with progress.task("Checking close rows", len(candidates)) as advance:
        for block in spans(len(candidates), _QUERIES_PER_BLOCK):
            distances, neighbors = nearest(candidates[block])
            chances[block] = _gap_chances(distances, radius)
            nearby[block] = neighbors[:, :_MOST_COPIES]
            advance(len(distances))
    # Benjamini and Hochberg's rule: the more copies there are, the less each one must show.
    least = np.sort(chances.min(axis=1))
    passing = least[least * n_rows <= _FALSE_SHARE * np.arange(1, len(least) + 1)]
    edges = chances <= passing.max(initial=-1)
    which, ranks = np.nonzero(np.logical_or.accumulate(edges[:, ::-1], axis=1)[:, ::-1])
    return connect(n_rows, candidates[which], nearby[which, ranks])


def _gap_chances(distances: Floats, radius: float) -> Floats:
    """Give the chance of the gap after each of the first neighbors, or 1 if it is narrow or far."""
    distances, gaps, scaled = neighbor_gaps(distances)
    # The gaps beyond each one tell the dimension, so their ratio follows an F distribution.
    beyond = np.cumsum(scaled[:, :0:-1], axis=1)[:, ::-1] + 1e-30
    chances = (1 + scaled[:, :-1] / beyond) ** -np.arange(beyond.shape[1], 0, -1)
    eligible = (gaps[:, :-1] >= np.log(_LEAST_GAP)) & (distances[:, :-2] <= radius)
    return np.where(eligible, chances, 1.0)[:, :_MOST_COPIES]


def _with_a_close_row(points: Singles, radius: float) -> Integers:
    """Search on a few random axes, where a tree can prune. That loses a few pairs at the radius."""
    if (width := points.shape[1]) > _AXES:
        axes = np.linalg.qr(np.random.default_rng(0).standard_normal((width, _AXES)))[0]
        points, radius = points @ axes.astype(np.float32), _SLACK * radius * (_AXES / width) ** 0.5
    return np.flatnonzero(group_sizes(Index(points).duplicates(radius)) > 1)


def equal_by_chance(features: Features) -> Mask:
    """Mark the rows that hold too little for equal ones to be copies.

    A long text never repeats by chance. Rows of zeros and blanks may, even where the others do not.
    """
    lengths = sum(np.fromiter(map(len, column), int) for column in features.texts.T)
    terse = np.broadcast_to(lengths < _LONG_TEXT, len(features))
    for rows in (terse, terse & ~(abs(features.numbers) > 0).any(axis=1)):
        if rows.any() and _repeat_by_chance(features if rows.all() else features.take(rows)):
            return rows
    return np.zeros(len(features), bool)


def _repeat_by_chance(features: Features) -> bool:
    """Tell whether chance explains a good part of the equal rows, as it does in a coarse table."""
    _, firsts, sizes = np.unique(fingerprints(features), return_index=True, return_counts=True)
    if sizes.max() == 1:
        return False
    rng, rounds = np.random.default_rng(0), min(_MOST_SHUFFLES, _SHUFFLED_ROWS // len(features)) + 1
    expected = np.mean([_repeats(scrambled(features, rng)) for _ in range(rounds)])
    if expected > _MOST_BY_CHANCE * (len(features) - len(firsts)):
        return True
    cells = np.hstack([features.numbers[firsts], features.categories[firsts]])
    if any(count_groups(column) > len(cells) / _ROWS_PER_COARSE_VALUE for column in cells.T):
        return False
    # Coarse columns that vary together repeat more than shuffled ones. Unlike copies, such repeats
    # come with many rows that differ in just one column, whichever it is.
    near_misses = [
        _repeats(Features(np.delete(cells, column, axis=1), features.categories[firsts, :0]))
        for column in sample_rows(cells.shape[1], _COLUMNS_TRIED)
    ]
    return bool(median_low(near_misses) > _MOST_NEAR_MISSES * np.count_nonzero(sizes > 1))


def _repeats(features: Features) -> int:
    return len(features) - count_groups(fingerprints(features))

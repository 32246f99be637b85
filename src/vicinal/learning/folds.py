"""Predicting training rows as if they were new: the folds, and each query's neighbors in them.

Tuning keeps rows apart as the test does. A row is never predicted from its own group and, where
rows have times, only from earlier periods.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from vicinal.base.arrays import Array, Floats, Integers, Mask
from vicinal.kernels.row_filter import RowFilter
from vicinal.learning.distances.base import Distance
from vicinal.learning.training_set import FOLDS, TrainingSet
from vicinal.search.index import Index

# Searching past a larger group costs more than building an index without it.
_LARGE_GROUP = 64
_HELD_OUT_PARTS = 4


class Fold(NamedTuple):
    """The `queries` are predicted by the `voters`. Only the `known` rows' labels may be learned."""

    queries: Integers
    voters: Mask
    known: Mask


class Neighbors(NamedTuple):
    """The neighbors of one fold's queries. `points` holds the coordinates of every row."""

    queries: Integers
    distances: Floats
    indices: Integers
    points: Array


def held_out_folds(training: TrainingSet, most_queries: int) -> Iterator[Fold]:
    """Set aside each quarter of the groups in turn or, where rows have times, each late period."""
    rows = training.typical_rows
    if periods := _late_periods(training):
        for early, late in periods:
            yield _period_fold(training, early, late, most_queries // len(periods))
        return
    for part in range(min(_HELD_OUT_PARTS, training.groups.max() + 1)):
        aside = training.groups % _HELD_OUT_PARTS == part
        yield Fold(training.first(rows[aside[rows]], most_queries), ~aside, ~aside)


def leave_one_out_folds(
    training: TrainingSet, most_queries: int, *, hide_labels: bool
) -> list[Fold]:
    """Leave out each query's group or, where rows have times, each late period.

    With `hide_labels`, the queries are not among their fold's known rows.
    """
    if _late_periods(training):
        return list(held_out_folds(training, most_queries))
    rows, folds = training.typical_rows, training.folds
    large = np.bincount(training.groups)[training.groups] > _LARGE_GROUP
    if not hide_labels and large[rows].mean() < 0.01:
        everyone = np.ones(len(training), bool)
        return [Fold(training.first(rows[~large[rows]], most_queries), everyone, everyone)]
    # Each fold needs an index of its own, so take no more folds than fill the queries.
    queries = training.first(rows[np.argsort(folds[rows], kind="stable")], most_queries)
    return [
        Fold(queries[folds[queries] == fold], ~(large & (folds == fold)), folds != fold)
        for fold in range(FOLDS)
        if (folds[queries] == fold).any()
    ]


def leave_one_out(
    training: TrainingSet, distance: Distance, most_queries: int, most_neighbors: int
) -> Iterator[Neighbors]:
    """The neighbors of a sample of the rows, each left out with its group."""
    folds = leave_one_out_folds(training, most_queries, hide_labels=distance.has_target_means)
    return find_neighbors(training, distance, folds, most_neighbors)


def find_neighbors(
    training: TrainingSet, distance: Distance, folds: list[Fold], most_neighbors: int
) -> Iterator[Neighbors]:
    """Find equally many neighbors for each query of these folds."""
    rows, k, points = training.features, common_depth(training, folds, most_neighbors), None
    for fold in folds:
        if points is None or distance.has_target_means:
            points = distance.for_fold(training, fold.known).coordinates(rows)
        vectors = distance.with_texts(points, rows)
        yield search_fold(training, fold, vectors, k, distance.metric)._replace(points=points)


def search_fold(
    training: TrainingSet, fold: Fold, vectors: Any, k: int, metric: str = "euclidean"
) -> Neighbors:
    """Find each query's `k` nearest voters outside its group. `vectors` has one for every row."""
    queries, voters, groups = fold.queries, np.flatnonzero(fold.voters), training.groups
    index = Index(vectors if fold.voters.all() else vectors[voters], metric)
    other_groups = RowFilter(groups=groups[voters], excluded=groups[queries])
    distances, found = index.nearest(vectors[queries], k, other_groups)
    return Neighbors(queries, distances, voters[found], vectors)


def common_depth(training: TrainingSet, folds: list[Fold], most: int) -> int:
    """How many neighbors, up to `most`, every query has outside its own group."""
    groups = training.groups
    filters = (RowFilter(each.voters, groups, groups[each.queries]) for each in folds)
    return int(min(most, *(each.fewest_rows(len(groups)) for each in filters)))


def _late_periods(training: TrainingSet) -> list[tuple[Mask, Mask]]:
    """The rows before, and the rows in, each of the last two quarters in which the target varies.

    One with a single target, such as a closed weekend, would reward a model that never changes its
    answer. So a run of one target at the end is not counted. Rows with no order have no periods.
    """
    times = training.times
    if times is None or times.min() == times.max():
        return []
    counted = times[~training.constant_tail]
    counted = np.sort(counted if counted.min() < counted.max() else times)
    quarters = counted[len(counted) - 1 - np.array([3, 2, 1]) * (len(counted) // 4)]
    cuts = np.unique(np.minimum(quarters, counted[counted < counted[-1]].max()))
    periods = np.where(times <= counted[-1], np.searchsorted(cuts, times), len(cuts) + 1)
    pairs = [(periods < each, periods == each) for each in range(1, len(cuts) + 1)]
    return [pair for pair in pairs if np.ptp(training.targets[pair[1]])][-2:] or pairs[-1:]


def _period_fold(training: TrainingSet, early: Mask, late: Mask, most: int) -> Fold:
    # A group that spans the cut stays on its early side, unless that leaves few queries.
    new = late & ~np.isin(training.groups, training.groups[early])
    if 4 * np.count_nonzero(new) >= np.count_nonzero(late):
        typical = training.typical_rows[new[training.typical_rows]]
        asked = training.first(typical, most) if len(typical) else np.flatnonzero(new)
        return Fold(asked, early, early)
    aside = training.groups % _HELD_OUT_PARTS == training.groups[late][0] % _HELD_OUT_PARTS
    voters = early & ~aside if (early & ~aside).any() else ~aside
    return Fold(training.first(np.flatnonzero(late & aside), most), voters, voters)

"""Asking about rows as if they were new: their neighbors among the rows that may vouch for them."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vicinal.base.arrays import Floats, Integers, Mask
from vicinal.learning.distances.embedding import Embedding
from vicinal.learning.distances.plain import as_they_are
from vicinal.learning.distances.target_means import with_means
from vicinal.learning.training_set import FOLDS, Cells, Lesson
from vicinal.search.index import Index

# Searching past a larger group costs more than building an index without it.
_LARGE_GROUP = 64
_HELD_OUT_PARTS = 4


class Question(NamedTuple):
    """`queries` are answered by the `voters`, with level means from the `known` rows."""

    queries: Integers
    voters: Mask
    known: Mask


class Neighbors(NamedTuple):
    """The answer to one question. `points` holds every row's coordinates before the words."""

    queries: Integers
    distances: Floats
    indices: Integers
    points: NDArray[Any]


def hold_outs(lesson: Lesson, most: int) -> Iterator[Question]:
    """Set aside each quarter of the groups in turn or, where rows have times, each late period."""
    rows = lesson.typical_rows
    if periods := _late_periods(lesson):
        yield from (_about_period(lesson, *each, most // len(periods)) for each in periods)
        return
    for part in range(min(_HELD_OUT_PARTS, lesson.groups.max() + 1)):
        aside = lesson.groups % _HELD_OUT_PARTS == part
        yield Question(lesson.first(rows[aside[rows]], most), ~aside, ~aside)


def _about_period(lesson: Lesson, early: Mask, late: Mask, most: int) -> Question:
    # A group that spans the cut stays on its early side, unless that leaves little to ask about.
    new = late & ~np.isin(lesson.groups, lesson.groups[early])
    if 4 * np.count_nonzero(new) >= np.count_nonzero(late):
        typical = lesson.typical_rows[new[lesson.typical_rows]]
        asked = lesson.first(typical, most) if len(typical) else np.flatnonzero(new)
        return Question(asked, early, early)
    aside = lesson.groups % _HELD_OUT_PARTS == lesson.groups[late][0] % _HELD_OUT_PARTS
    voters = early & ~aside if (early & ~aside).any() else ~aside
    return Question(lesson.first(np.flatnonzero(late & aside), most), voters, voters)


def leave_one_out(lesson: Lesson, most: int, *, in_folds: bool) -> list[Question]:
    """Ask about each row without its group or, where rows have times, about the latest ones.

    `in_folds` suits a distance that holds labels, which must not be those of the queries.
    """
    if _late_periods(lesson):
        return list(hold_outs(lesson, most))
    rows, folds = lesson.typical_rows, lesson.folds
    large = np.bincount(lesson.groups)[lesson.groups] > _LARGE_GROUP
    if not in_folds and large[rows].mean() < 0.01:
        everyone = np.ones(len(lesson), bool)
        return [Question(lesson.first(rows[~large[rows]], most), everyone, everyone)]
    # Each fold needs an index of its own, so take no more folds than fill the queries.
    queries = lesson.first(rows[np.argsort(folds[rows], kind="stable")], most)
    return [
        Question(queries[folds[queries] == fold], ~(large & (folds == fold)), folds != fold)
        for fold in range(FOLDS)
        if (folds[queries] == fold).any()
    ]


def find_neighbors(
    lesson: Lesson, embedding: Embedding, questions: list[Question], most: int
) -> Iterator[Neighbors]:
    """Find equally many neighbors for each query, up to `most`, all outside its own group."""
    groups, k = lesson.groups, common_depth(lesson, questions, most)
    for question in questions:
        (queries, voting, known), own = question, _largest_own_group(lesson, question)
        points = with_means(embedding, lesson, known).dense(lesson.cells)
        vectors, voters = embedding.with_words(points, lesson.cells), np.flatnonzero(voting)
        index = Index(vectors if voting.all() else vectors[voters], embedding.metric)
        distances, found = index.query(vectors[queries], k + own)
        found = voters[found]
        kept = np.argsort(groups[found] == groups[queries, None], axis=1, kind="stable")[:, :k]
        rows = np.arange(len(queries))[:, None]
        yield Neighbors(queries, distances[rows, kept], found[rows, kept], points)


def find_among(lesson: Lesson, points: NDArray[Any], question: Question, most: int) -> Neighbors:
    """Answer one question by the Euclidean distance between `points`, one for each row."""
    mapped = replace(lesson, cells=Cells(points, lesson.cells.categories))
    (found,) = find_neighbors(mapped, as_they_are(points[:1]), [question], most)
    return found


def common_depth(lesson: Lesson, questions: list[Question], most: int) -> int:
    """How many neighbors, up to `most`, every query has outside its own group."""
    others = [int(each.voters.sum()) - _largest_own_group(lesson, each) for each in questions]
    return int(min(most, *others))


def _largest_own_group(lesson: Lesson, question: Question) -> int:
    groups = lesson.groups
    sizes = np.bincount(groups[question.voters], minlength=len(groups))
    return int(sizes[groups[question.queries]].max())


def _late_periods(lesson: Lesson) -> list[tuple[Mask, Mask]]:
    """The rows before, and the rows in, each of the last two quarters in which the target varies.

    One with a single target, such as a closed weekend, would reward a model that never changes its
    answer. Rows with no order have no periods.
    """
    times = lesson.times
    if times is None or times.min() == times.max():
        return []
    quarters = np.sort(times)[len(times) - 1 - np.array([3, 2, 1]) * (len(times) // 4)]
    cuts = np.unique(np.minimum(quarters, times[times < times.max()].max()))
    periods = np.searchsorted(cuts, times)
    pairs = [(periods < each, periods == each) for each in range(1, len(cuts) + 1)]
    return [pair for pair in pairs if np.ptp(lesson.targets[pair[1]])][-2:] or pairs[-1:]

"""The neighbors of training and test rows, found as if each row were new."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vicinal.base import progress
from vicinal.base.arrays import Floats, Integers
from vicinal.data.dataset import Examples
from vicinal.findings.mixes import has_mix, remixed
from vicinal.learning import folds
from vicinal.learning.training_set import Lesson
from vicinal.model.encoding import wide_rows
from vicinal.model.fitted import Fitted

DEPTH = 100
_FEWEST_ROWS, _MOST_ROWS = 4000, 100_000
_MOST_PAIRS, _MOST_PRODUCTS = 2e10, 1e12
_WIDTH_OF_WORDS = 1000
_ROWS_FOR_A_MIX = 20_000


class Graph(NamedTuple):
    """For each of some `rows`, up to 100 training rows outside its own group, nearest first.

    The rows are all, or a random sample, of the training rows and then of the test rows. Of a
    large group of training rows, such as many twins, only a few are here. `positions` count
    within a row's own part. A training row's label shaped neither the level means nor the mix by
    which it was placed, but it did help to choose the column weights. Time is not respected:
    a training row's neighbors may be later ones.
    """

    rows: Examples
    in_test: NDArray[np.bool_]
    positions: Integers
    distances: Floats
    indices: Integers


def neighbor_graph(fitted: Fitted, lesson: Lesson) -> Graph:
    share = min(1.0, _affordable_rows(fitted) / (len(fitted.training) + len(fitted.test)))
    with progress.task("Finding each row's neighbors"):
        # Rare classes are not favored, so that a share of these rows is a share of all.
        plain = replace(lesson, times=None, balanced=False)
        found = list(_training_neighbors(fitted, plain, round(share * len(lesson))))
        depth = found[0].indices.shape[1]
        count = max(round(share * len(fitted.test)), min(len(fitted.test), _FEWEST_ROWS // 2))
        tested = np.sort(np.random.default_rng(0).permutation(len(fitted.test))[:count])
        test = fitted.test.take(tested)
        distances, indices = fitted.predictor.space.neighbors(test.features, depth)
    asked = np.concatenate([each.queries for each in found])
    return Graph(
        fitted.training.take(asked).followed_by(test),
        np.arange(len(asked) + len(test)) >= len(asked),
        np.concatenate([asked, tested]),
        np.concatenate([*(each.distances for each in found), distances]),
        np.concatenate([*(each.indices for each in found), indices]),
    )


def search_width(fitted: Fitted, of_words: int = _WIDTH_OF_WORDS) -> int:
    """About how many coordinates a distance takes, if a text's words count as so many."""
    embedding = fitted.predictor.space.encoding.embedding
    words = fitted.schema.n_embedded or of_words
    return max(1, embedding.width + words * bool(embedding.text_weight))


def searchable_rows(fitted: Fitted) -> float:
    """How many rows can be searched for among all the training rows in some ten seconds."""
    return min(_MOST_PAIRS, _MOST_PRODUCTS / search_width(fitted)) / len(fitted.training)


def _affordable_rows(fitted: Fitted) -> float:
    return min(max(searchable_rows(fitted), _FEWEST_ROWS), _MOST_ROWS)


def _training_neighbors(fitted: Fitted, lesson: Lesson, most: int) -> Iterator[folds.Neighbors]:
    encoding = fitted.predictor.space.encoding
    embedding, subspace = encoding.embedding, encoding.subspace
    if subspace is None or not has_mix(subspace):
        questions = folds.leave_one_out(lesson, most, in_folds=bool(len(embedding.means)))
        for each in folds.find_neighbors(lesson, embedding, questions, DEPTH):
            yield each._replace(points=each.points[:0].copy())
        return
    # The model's own mix has drawn each row toward its label, right or wrong.
    codes = subspace.codes(wide_rows(fitted.training.features))
    questions = folds.leave_one_out(lesson, most, in_folds=True)
    depth = folds.common_depth(lesson, questions, DEPTH)
    for question in questions:
        known = np.flatnonzero(question.known)[:_ROWS_FOR_A_MIX]
        points = remixed(subspace, codes[known], lesson.targets[known]).mixed(codes)
        each = folds.find_among(lesson, points, question, depth)
        yield each._replace(points=points[:0].copy())

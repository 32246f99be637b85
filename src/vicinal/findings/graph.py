"""The neighbors of training and test rows, found as if each row were new."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vicinal.base import progress
from vicinal.base.arrays import Floats, Integers
from vicinal.data.dataset import Examples
from vicinal.learning.folds import common_depth, leave_one_out, leave_one_out_folds, search_fold
from vicinal.learning.training_set import TrainingSet
from vicinal.model.fitted import Fitted

DEPTH = 100
_FEWEST_ROWS, _MOST_ROWS = 4000, 100_000
_MOST_PAIRS, _MOST_PRODUCTS = 2e10, 1e12
_WIDTH_OF_WORDS = 1000


class Graph(NamedTuple):
    """For each of some `rows`, up to 100 training rows outside its own group, nearest first.

    The rows are all, or a random sample, of the training rows and then of the test rows. Of a
    large group of training rows, such as many duplicates, only a few are here. `positions` count
    within a row's own part. A training row's label shaped neither the target means nor the subspace
    map by which it was placed, but it did help to choose the column weights. Time is not
    respected: a training row's neighbors may be later ones.
    """

    rows: Examples
    in_test: NDArray[np.bool_]
    positions: Integers
    distances: Floats
    indices: Integers


def neighbor_graph(fitted: Fitted, training: TrainingSet) -> Graph:
    share = min(1.0, _affordable_rows(fitted) / (len(fitted.training) + len(fitted.test)))
    with progress.task("Finding each row's neighbors"):
        # Rare classes are not favored, so that a share of these rows is a share of all.
        plain = replace(training, times=None, balanced=False)
        found = _training_neighbors(fitted, plain, round(share * len(training)))
        asked, near, neighbors = map(np.concatenate, zip(*found, strict=True))
        count = max(round(share * len(fitted.test)), min(len(fitted.test), _FEWEST_ROWS // 2))
        tested = np.sort(np.random.default_rng(0).permutation(len(fitted.test))[:count])
        test = fitted.test.take(tested)
        distances, indices = fitted.predictor.neighbors(test.features, neighbors.shape[1])
    return Graph(
        fitted.training.take(asked).followed_by(test),
        np.arange(len(asked) + len(test)) >= len(asked),
        np.concatenate([asked, tested]),
        np.concatenate([near, distances]),
        np.concatenate([neighbors, indices]),
    )


def search_width(fitted: Fitted, of_words: int = _WIDTH_OF_WORDS) -> int:
    """About how many coordinates a distance takes, if a text's words count as so many."""
    distance = fitted.predictor.distance
    words = fitted.schema.n_embedded or of_words
    return max(1, distance.width + words * distance.uses_texts)


def searchable_rows(fitted: Fitted) -> float:
    """How many rows can be searched for among all the training rows in some ten seconds."""
    return min(_MOST_PAIRS, _MOST_PRODUCTS / search_width(fitted)) / len(fitted.training)


def _affordable_rows(fitted: Fitted) -> float:
    return min(max(searchable_rows(fitted), _FEWEST_ROWS), _MOST_ROWS)


def _training_neighbors(
    fitted: Fitted, training: TrainingSet, most: int
) -> Iterator[tuple[Integers, Floats, Integers]]:
    """Each fold's queries, with the distances and positions of their neighbors."""
    distance = fitted.predictor.distance
    if (vectors_for := distance.cross_fitter(training)) is None:
        yield from (each[:3] for each in leave_one_out(training, distance, most, DEPTH))
        return
    # The model's own distance has drawn each row toward its label, right or wrong.
    folds = leave_one_out_folds(training, most, hide_labels=True)
    depth = common_depth(training, folds, DEPTH)
    for fold in folds:
        yield search_fold(training, fold, vectors_for(fold.known), depth, distance.metric)[:3]

"""Categories as the smoothed mean target of each level."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from vicinal.base.arrays import Floats
from vicinal.learning.distances.embedding import Embedding
from vicinal.learning.training_set import Lesson

_PRIOR_ROWS = 10
_MOST_CODES = 8


def columns_worth_means(lesson: Lesson) -> NDArray[np.int32]:
    """Each category column that has more levels than means, once for each of its means."""
    width = _width(lesson.n_classes)
    levels = np.array([len(np.unique(column)) for column in lesson.cells.categories.T])
    return np.repeat(np.flatnonzero(levels > width + 1), width).astype(np.int32)


def with_means(embedding: Embedding, lesson: Lesson, known: NDArray[np.bool_]) -> Embedding:
    """Take the means from the `known` rows alone, so that the others can be asked about."""
    if not len(embedding.mean_columns):
        return embedding
    categories = lesson.cells.categories
    means = np.zeros((len(embedding.mean_columns), categories.max() + 2))
    codes = _target_codes(lesson, known)
    weights = np.ones(len(codes))
    if lesson.balanced:
        weights = lesson.class_weights[lesson.targets[known]]
    codes = (codes - weights @ codes / weights.sum()) * weights[:, None]
    for position, column in enumerate(embedding.mean_columns):
        levels = categories[known, column] % means.shape[1]
        sums = np.bincount(levels, codes[:, position % codes.shape[1]], means.shape[1])
        means[position] = sums / (np.bincount(levels, weights, means.shape[1]) + _PRIOR_ROWS)
    return replace(embedding, means=means)


def _width(n_classes: int) -> int:
    return 1 if n_classes <= 2 else min(n_classes, _MOST_CODES)


def _target_codes(lesson: Lesson, rows: NDArray[np.bool_]) -> Floats:
    """The numbers that are averaged, with shape (rows, width)."""
    classes = lesson.n_classes
    if not classes:
        return lesson.standard_targets[rows, None]
    if classes <= _MOST_CODES:
        codes = 2 * np.eye(classes)[:, : _width(classes)]
    else:
        # A random projection of the class shares keeps their distances, and reads no label.
        codes = np.random.default_rng(0).normal(size=(classes, _MOST_CODES))
    return codes[lesson.targets[rows]]

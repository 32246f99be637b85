"""Learning a weight for each coordinate, and a rising curve for each number column.

A number enters as its z-score plus its rank. Both rise with it, so under Manhattan distance their
sum is as good as two coordinates. The rank is linear between knots, and each segment's rise is
learned too, which stretches the ranges where the target changes.
"""

from dataclasses import replace

import numpy as np

from vicinal.base.arrays import Floats
from vicinal.learning.distances.embedding import Embedding, Metric, locate, on_curves
from vicinal.learning.distances.nca import Adam, SoftVote
from vicinal.learning.distances.plain import common_levels
from vicinal.learning.distances.target_means import columns_worth_means, with_means
from vicinal.learning.training_set import FOLDS, Lesson

_MOST_LEVELS = 12
_SEGMENTS = 32
_RATE = 0.13
# Precisions of normal priors on the logarithms. They matter less as rows accumulate.
_WEIGHT_PRIOR = 1.0
_SEGMENT_PRIOR = 2.0
# A charge on each coordinate's spread, which drives the useless ones to 0.
_SPARSITY = 0.08
_FLAG_START = 0.3
_NEGLIGIBLE = 0.02


def learn_weights(
    lesson: Lesson, plain: Embedding, metric: Metric, all_rows: int, rng: np.random.Generator
) -> Embedding:
    """Learn from `lesson`, a sample of `all_rows` rows that `plain` turns into z-scores."""
    start, rises = _starting_point(lesson, plain, metric, all_rows)
    n_numbers, width = len(start.fill), len(start.weights)
    raw = start.raw(lesson.cells).astype(np.float32)
    segments, fractions = locate(start.curve_inputs(lesson.cells.numbers), start.knots)
    fractions32 = fractions.astype(np.float32)
    # Each batch's level means come from outside its queries' fold, as they do for new rows.
    means = [
        with_means(start, lesson, lesson.folds != fold).level_means(lesson.cells).astype(np.float32)
        for fold in range(FOLDS if len(start.means) else 0)
    ]

    # The logarithms of factors: on everything, each coordinate, each curve and each segment.
    sizes = [1, width, n_numbers, rises.size]
    logs = np.zeros(sum(sizes))
    overall, by_coordinate, by_curve, by_segment = np.split(logs, np.cumsum(sizes)[:-1])
    priors = np.repeat([0, _WEIGHT_PRIOR, _WEIGHT_PRIOR, _SEGMENT_PRIOR], sizes)
    priors = priors / len(lesson.typical_rows)
    charge, spreads = _SPARSITY / np.sqrt(len(lesson.typical_rows)), raw.std(axis=0)

    def current() -> tuple[Floats, Floats]:
        factors = np.exp(overall + by_curve[:, None] + by_segment.reshape(rises.shape))
        return start.weights * np.exp(overall + by_coordinate), rises * factors

    vote = SoftVote(lesson, metric, width)
    descent = Adam(logs, _RATE, vote.steps)
    for batch in vote.batches(rng, by_fold=bool(means)):
        weights, steps = current()
        inputs, where, along = raw[batch.rows], segments[batch.rows], fractions32[batch.rows]
        if means:
            inputs[:, width - len(start.means) :] = means[batch.fold][batch.rows]
        vectors = inputs * weights.astype(np.float32)
        vectors[:, :n_numbers] += on_curves(_heights(steps).astype(np.float32), where, along)
        pulls = vote.gradient(batch, vectors)
        on_weights = (np.einsum("ij,ij->j", pulls, inputs) + charge * spreads) * weights
        on_steps = _rise_gradient(pulls[:, :n_numbers], where, along, start.knots.shape)
        on_steps = (on_steps + charge / np.sqrt(12)) * steps
        parts = [on_weights.sum() + on_steps.sum()], on_weights, on_steps.sum(1), on_steps.ravel()
        descent.step(np.concatenate(parts) + priors * logs)
    weights, steps = current()
    return _pruned(replace(start, weights=weights, heights=_heights(steps)), lesson)


def _starting_point(
    lesson: Lesson, plain: Embedding, metric: Metric, all_rows: int
) -> tuple[Embedding, Floats]:
    """An embedding in which all columns count about equally, and its curves' rises."""
    cells = lesson.cells
    curves = [_rank_curve(column) for column in plain.curve_inputs(cells.numbers).T]
    knots, ranks = np.array(curves).reshape(len(curves), 2, _SEGMENTS + 1).transpose(1, 0, 2)
    start = replace(
        plain,
        scaling="weighted",
        metric=metric,
        precision="float32",
        flagged=np.flatnonzero(np.isnan(cells.numbers).any(axis=0)).astype(np.int32),
        indicators=common_levels(cells.categories, _MOST_LEVELS, all_rows),
        mean_columns=columns_worth_means(lesson),
        knots=knots.copy(),
    )
    start = with_means(start, lesson, np.ones(len(lesson), bool))
    n_flags = len(start.flagged) + len(start.indicators)
    n_columns = cells.numbers.shape[1] + cells.categories.shape[1]
    unit = 2 / np.sqrt(n_columns) if metric == "manhattan" else 2.0
    per_column = np.bincount(start.mean_columns)[start.mean_columns]
    weights = np.r_[np.full(len(curves), 0.5), np.full(n_flags, _FLAG_START), 2 / per_column**0.5]
    # Ranks from 0 to 1 have a standard deviation of 1 / sqrt(12).
    return replace(start, weights=unit * weights), unit * 0.5 * np.sqrt(12) * np.diff(ranks)


def _rank_curve(column: Floats) -> tuple[Floats, Floats]:
    """Knots and their ranks from 0 to 1. The last knot is repeated to fill the array."""
    ordered = np.sort(column)
    knots = np.unique(ordered)
    if len(knots) > _SEGMENTS + 1:
        # Quantiles of the distinct values as well, or a column of mostly zeros would get none.
        shares = np.linspace(0, 1, _SEGMENTS // 2 + 1)
        picks = [each[(shares * (len(each) - 1)).astype(np.intp)] for each in (ordered, knots)]
        knots = np.union1d(*picks)
    ranks = (ordered.searchsorted(knots) + ordered.searchsorted(knots, "right")) / len(ordered) / 2
    ranks = 0.75 * ranks + 0.25 * np.arange(len(knots)) / len(knots)
    padded = np.minimum(np.arange(_SEGMENTS + 1), len(knots) - 1)
    return knots[padded], ranks[padded]


def _heights(rises: Floats) -> Floats:
    heights = np.zeros((len(rises), _SEGMENTS + 1))
    np.cumsum(rises, axis=1, out=heights[:, 1:])
    return heights


def _rise_gradient(
    pulls: np.ndarray, segments: np.ndarray, fractions: np.ndarray, shape: tuple[int, ...]
) -> Floats:
    """A segment's rise lifts all values beyond it, and those on it by their fractions."""
    size = shape[0] * shape[1]
    whole = np.bincount(segments.ravel(), pulls.ravel(), size).reshape(shape)
    partial = np.bincount(segments.ravel(), (pulls * fractions).ravel(), size).reshape(shape)
    return (whole.sum(axis=1, keepdims=True) - whole.cumsum(axis=1) + partial)[:, :-1]


def _pruned(embedding: Embedding, lesson: Lesson) -> Embedding:
    """Drop the coordinates that hardly add to any distance, since they slow the search."""
    spreads = embedding.dense(lesson.cells).std(axis=0)
    matters = spreads >= _NEGLIGIBLE * min(spreads.max(), 1.0)
    return replace(embedding, weights=embedding.weights * matters)

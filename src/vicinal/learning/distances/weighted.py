"""The candidates that are learned by gradient descent: weights and curves, then a linear map.

A number enters as its z-score plus its rank. Both rise with it, so under Manhattan distance their
sum is as good as two coordinates. The rank is linear between knots, and each segment's rise is
learned too, which stretches the ranges where the target changes. A category enters as flags for
its commonest levels, and as its level's target mean.

Both candidates descend the loss of `nca`. Priors pull toward equal weights and the identity matrix,
and fade as rows accumulate.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from vicinal.base.arrays import Array, Floats
from vicinal.base.threads import one_blas_thread
from vicinal.data.dataset import Schema
from vicinal.learning.curves import locate, on_curves, quantile_knots
from vicinal.learning.distances.base import Candidate, Context, SearchMetric
from vicinal.learning.distances.columns import ColumnDistance, columns_worth_means, common_levels
from vicinal.learning.distances.nca import Adam, SoftVote
from vicinal.learning.distances.plain import ZScores
from vicinal.learning.training_set import FOLDS, TrainingSet

_FEWEST_TO_WEIGH, _FEWEST_TO_MAP = 60, 400
_WIDEST_WEIGHTED, _WIDEST_MANHATTAN, _WIDEST_MAP = 2000, 128, 128
_COLUMNS_NAMED = 3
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
_MAP_RATE = 0.15
# The precision of a normal prior on each entry's departure from the identity.
_MAP_PRIOR = 20.0


class _Learned(ColumnDistance):
    uses_labels = True

    def describe_coordinates(self, schema: Schema, shares: dict[str, float]) -> Iterator[str]:
        leaders = [name for name in list(shares)[:_COLUMNS_NAMED] if shares[name]]
        yield f"The learned distance gives most weight to {', '.join(leaders)}."


class Weighted(_Learned):
    """A weight for each coordinate, and a rising curve for each number column."""

    name = "weighted"

    @classmethod
    def applies(cls, training: TrainingSet, context: Context) -> bool:
        enough_rows = len(training.typical_rows) >= _FEWEST_TO_WEIGH
        return enough_rows and training.n_columns <= _WIDEST_WEIGHTED

    @classmethod
    def margin(cls, n_queries: int) -> float:
        """Learning is the likelier winner once there are many rows."""
        return min(1, 200 / n_queries)

    @classmethod
    def fit(cls, training: TrainingSet, context: Context) -> "Weighted":
        # Euclidean distance searches many coordinates faster, and it is the one for texts.
        is_wide = training.has_texts or training.n_columns > _WIDEST_MANHATTAN
        metric = context.metric or ("euclidean" if is_wide else "manhattan")
        return _learn_weights(training, metric, context)

    def refit(self, training: TrainingSet, context: Context) -> Candidate:
        # The columns that decided its metric may have been dropped since.
        return super().refit(training, replace(context, metric=self.metric))


class Mapped(_Learned):
    """The weighted coordinates times a square matrix, under Euclidean distance."""

    name = "mapped"

    @classmethod
    def applies(cls, training: TrainingSet, context: Context) -> bool:
        return (
            Weighted.applies(training, context)
            and len(training.typical_rows) >= _FEWEST_TO_MAP
            and context.metric != "manhattan"
        )

    @classmethod
    def margin(cls, n_queries: int) -> float:
        return 0.5

    @classmethod
    def fit(cls, training: TrainingSet, context: Context) -> Candidate:
        weighted: Weighted = context.fit(Weighted, training)
        if not 1 < weighted.width <= _WIDEST_MAP:
            return weighted
        matrix = _learn_matrix(training, weighted, context.rng)
        return cls.like(weighted, metric="euclidean", matrix=matrix)


def untrained_distance(training: TrainingSet, most_levels: int) -> Weighted:
    """The learned distances' form before any learning: only its target means depend on labels."""
    context = Context(np.random.default_rng(0), len(training))
    start, rises = _starting_point(training, "euclidean", context, most_levels)
    return replace(start, heights=_heights(rises))


def _learn_weights(training: TrainingSet, metric: SearchMetric, context: Context) -> Weighted:
    start, rises = _starting_point(training, metric, context, _MOST_LEVELS)
    n_numbers, width = len(start.fill), len(start.weights)
    rows = training.features
    raw = start.raw(rows).astype(np.float32)
    segments, fractions = locate(start.curve_inputs(rows.numbers), start.knots)
    fractions32 = fractions.astype(np.float32)
    # Each batch's target means come from outside its queries' fold, as they do for new rows.
    means = [
        start.for_fold(training, training.folds != fold).target_means(rows).astype(np.float32)
        for fold in range(FOLDS if len(start.means) else 0)
    ]

    # The logarithms of factors: on everything, each coordinate, each curve and each segment.
    sizes = [1, width, n_numbers, rises.size]
    logs = np.zeros(sum(sizes))
    overall, by_coordinate, by_curve, by_segment = np.split(logs, np.cumsum(sizes)[:-1])
    priors = np.repeat([0, _WEIGHT_PRIOR, _WEIGHT_PRIOR, _SEGMENT_PRIOR], sizes)
    priors = priors / len(training.typical_rows)
    charge, spreads = _SPARSITY / np.sqrt(len(training.typical_rows)), raw.std(axis=0)

    def current() -> tuple[Floats, Floats]:
        factors = np.exp(overall + by_curve[:, None] + by_segment.reshape(rises.shape))
        return start.weights * np.exp(overall + by_coordinate), rises * factors

    vote = SoftVote(training.with_log_targets, metric, width)
    descent = Adam(logs, _RATE, vote.steps)
    for batch in vote.batches(context.rng, by_fold=bool(means)):
        weights, steps = current()
        inputs, where = raw.take(batch.rows, 0), segments.take(batch.rows, 0)
        along = fractions32.take(batch.rows, 0)
        if means:
            inputs[:, width - len(start.means) :] = means[batch.fold].take(batch.rows, 0)
        vectors = inputs * weights.astype(np.float32)
        vectors[:, :n_numbers] += on_curves(_heights(steps).astype(np.float32), where, along)
        on_vectors = vote.gradient(batch, vectors)
        on_weights = (np.einsum("ij,ij->j", on_vectors, inputs) + charge * spreads) * weights
        on_steps = _rise_gradient(on_vectors[:, :n_numbers], where, along, start.knots.shape)
        on_steps = (on_steps + charge / np.sqrt(12)) * steps
        parts = [on_weights.sum() + on_steps.sum()], on_weights, on_steps.sum(1), on_steps.ravel()
        descent.step(np.concatenate(parts) + priors * logs)
    weights, steps = current()
    return _pruned(replace(start, weights=weights, heights=_heights(steps)), training)


def _starting_point(
    training: TrainingSet, metric: SearchMetric, context: Context, most_levels: int
) -> tuple[Weighted, Floats]:
    """A distance in which all columns count about equally, and its curves' rises."""
    rows, plain = training.features, context.fit(ZScores, training)
    curves = [_rank_curve(column) for column in plain.curve_inputs(rows.numbers).T]
    knots, ranks = np.array(curves).reshape(len(curves), 2, _SEGMENTS + 1).transpose(1, 0, 2)
    start = Weighted.like(
        plain,
        metric=metric,
        precision="float32",
        flagged=np.flatnonzero(np.isnan(rows.numbers).any(axis=0)).astype(np.int32),
        indicators=common_levels(rows.categories, most_levels, context.total_rows),
        mean_columns=columns_worth_means(training),
        knots=knots.copy(),
    ).for_fold(training)
    n_flags = len(start.flagged) + len(start.indicators)
    unit = 2 / np.sqrt(training.n_columns) if metric == "manhattan" else 2.0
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
        knots = np.union1d(*(quantile_knots(each, _SEGMENTS // 2 + 1) for each in (ordered, knots)))
    ranks = (ordered.searchsorted(knots) + ordered.searchsorted(knots, "right")) / len(ordered) / 2
    ranks = 0.75 * ranks + 0.25 * np.arange(len(knots)) / len(knots)
    padded = np.minimum(np.arange(_SEGMENTS + 1), len(knots) - 1)
    return knots[padded], ranks[padded]


def _heights(rises: Floats) -> Floats:
    heights = np.zeros((len(rises), _SEGMENTS + 1))
    np.cumsum(rises, axis=1, out=heights[:, 1:])
    return heights


def _rise_gradient(
    on_curve: Array, segments: Array, fractions: Array, shape: tuple[int, ...]
) -> Floats:
    """A segment's rise lifts all values beyond it, and those on it by their fractions."""
    size = shape[0] * shape[1]
    whole = np.bincount(segments.ravel(), on_curve.ravel(), size).reshape(shape)
    partial = np.bincount(segments.ravel(), (on_curve * fractions).ravel(), size).reshape(shape)
    return (whole.sum(axis=1, keepdims=True) - whole.cumsum(axis=1) + partial)[:, :-1]


def _pruned(distance: Weighted, training: TrainingSet) -> Weighted:
    """Drop the coordinates that hardly add to any distance, since they slow the search."""
    spreads = distance.coordinates(training.features).std(axis=0)
    matters = spreads >= _NEGLIGIBLE * min(spreads.max(), 1.0)
    return replace(distance, weights=distance.weights * matters)


def _learn_matrix(training: TrainingSet, weighted: Weighted, rng: np.random.Generator) -> Floats:
    """Start from the identity, so that what the weights have learned is kept."""
    width = weighted.width
    inputs = [
        weighted.for_fold(training, training.folds != fold).coordinates(training.features)
        for fold in range(FOLDS if weighted.has_target_means else 1)
    ]
    center = inputs[0].mean(axis=0)
    for each in inputs:
        each -= center
    # Euclidean distances are shorter than the Manhattan ones that the weights were sized for.
    size = width**0.4 if weighted.metric == "manhattan" else 1.0
    change, log_factor = np.zeros((width, width)), np.zeros(1)
    vote = SoftVote(training.with_log_targets, "euclidean", width)
    on_change = Adam(change, _MAP_RATE / np.sqrt(width), vote.steps)
    on_factor = Adam(log_factor, 0.05, vote.steps)
    prior = _MAP_PRIOR / len(training.typical_rows)

    def current() -> Array:
        return size * np.exp(log_factor) * (np.eye(width) + change)

    for batch in vote.batches(rng, by_fold=len(inputs) > 1):
        rows, matrix = inputs[batch.fold].take(batch.rows, 0), current()
        with one_blas_thread(wait=True):
            gradient = rows.T @ vote.gradient(batch, rows @ matrix.astype(np.float32))
        on_change.step(gradient * size * np.exp(log_factor) + prior * change)
        on_factor.step(np.array([np.sum(gradient * matrix)]))
    return current()

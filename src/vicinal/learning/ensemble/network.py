"""A small neural distance, trained on the soft vote as in ModernNCA (Ye, Yin and Zhan, 2024).

A number also enters as ramps between its quantiles, so that it traces a curve in the learned space.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from vicinal.base.arrays import Array, Integers, Singles
from vicinal.kernels.ensemble import LANES
from vicinal.kernels.products import product
from vicinal.learning.curves import quantile_knots
from vicinal.learning.distances.base import has_form
from vicinal.learning.distances.nca import Adam, Batch, SoftVote
from vicinal.learning.training_set import TrainingSet

_RAMPS, _MOST_RAMPED = 8, 128
_RAMP_HEIGHT, _RAMP_START, _MOST_DEVIATIONS = 0.7, 0.1, 5
_FARTHEST, _LARGEST_WEIGHT = 1e4, 1e12
_QUERIES, _VOTERS, _FEWEST_NEIGHBORHOODS = 256, 768, 200
_FEWEST_STEPS, _ROWS_PER_STEP = 60, 7
_RATE, _GATE_RATE, _DECAY, _DROPOUT, _AVERAGING = 0.015, 0.04, 0.1, 0.1, 0.03
_CHECKS, _CHECKED_QUERIES, _CHECKED_VOTERS = 12, 800, 2000
# Within this factor of the least held-out loss, a later network is likely the better one.
_AS_GOOD = 1.02


class Size(NamedTuple):
    """How many coordinates and hidden units a network has, and its most steps of training."""

    width: int
    hidden: int
    steps: int


@dataclass(frozen=True)
class Inputs:
    """What the networks read: column `columns[j]` of a row, clipped to `lows[j]` and `highs[j]`,
    less `centers[j]`, times `slopes[j]`."""

    columns: Integers
    lows: Singles
    highs: Singles
    centers: Singles
    slopes: Singles

    @classmethod
    def of(cls, rows: Singles, n_numbers: int, scale: float) -> Self:
        """Standardize and ramp the first `n_numbers` columns, and only `scale` the others."""
        parts = [(j, -_FARTHEST / scale, _FARTHEST / scale, scale) for j in range(rows.shape[1])]
        for j, column in enumerate(rows[:, :n_numbers].T.astype(np.float64)):
            mean, spread = column.mean(), column.std() or 1.0
            reach = _MOST_DEVIATIONS * spread
            parts[j] = j, mean - reach, mean + reach, 1 / spread
            if n_numbers <= _MOST_RAMPED:
                parts += [(j, a, b, _RAMP_HEIGHT / (b - a)) for a, b in _ramps(column)]
        columns = np.array([each[0] for each in parts], np.int64)
        _, lows, highs, slopes = np.array(parts, np.float32).T.copy()
        centers = rows[:_CHECKED_VOTERS, columns].clip(lows, highs).mean(axis=0)
        return cls(columns, lows, highs, centers, slopes)

    def at(self, rows: Singles) -> Singles:
        values = rows.take(self.columns, 1)
        np.minimum(np.maximum(values, self.lows, out=values), self.highs, out=values)
        values -= self.centers
        values *= self.slopes
        return values

    def is_sound(self, width: int) -> bool:
        columns, *numbers = vars(self).values()
        return (
            has_form(columns, np.int64, len(columns))
            and bool(((columns >= 0) & (columns < width)).all())
            and all(has_form(each, np.float32, len(columns)) for each in numbers)
        )


@dataclass(frozen=True)
class Network:
    """A row's vector is a linear map of its inputs, plus one of a hidden layer of rectifiers.

    `first` holds the linear map, and then the hidden layer's weights.
    """

    first: Singles
    bias: Singles
    second: Singles

    @property
    def width(self) -> int:
        return self.second.shape[1]

    def at(self, inputs: Singles, multiply: Callable[..., Array] = product) -> Singles:
        """`np.matmul` is quicker, but its rounding depends on the batch."""
        return self.layers(inputs, multiply)[1]

    def layers(self, inputs: Singles, multiply: Callable[..., Array]) -> tuple[Singles, Singles]:
        """The hidden layer and the vectors."""
        both = multiply(inputs, self.first)
        hidden = np.maximum(both[:, self.width :] + self.bias, 0)
        return hidden, both[:, : self.width] + multiply(hidden, self.second)

    def is_sound(self, n_inputs: int) -> bool:
        hidden, width = self.second.shape
        shapes = (n_inputs, width + hidden), (hidden,), (hidden, width)
        fills_lanes = width > 0 and width % LANES == 0
        return fills_lanes and all(
            has_form(each, np.float32, *shape) and np.abs(each).max() < _LARGEST_WEIGHT
            for each, shape in zip(vars(self).values(), shapes, strict=True)
        )


def learn_network(
    training: TrainingSet,
    inputs: Singles,
    n_plain: int,
    size: Size,
    known: Integers,
    held_out: Integers,
    neighborhoods: Integers,
    rng: np.random.Generator,
) -> Network:
    """Descend the soft vote's loss on the `known` rows, and stop where the `held_out` ones say.

    The inputs after the first `n_plain` are ramps. Each row of `neighborhoods` holds known rows
    that are near each other.
    """
    steps = min(_FEWEST_STEPS + len(known) // _ROWS_PER_STEP, size.steps)
    training = training.with_log_targets
    weights, vote = _Weights(inputs.shape[1], size), SoftVote(training, "euclidean", size.width)
    weights.start(inputs[known[:_CHECKED_VOTERS], :n_plain].var(axis=0).sum(), n_plain, rng)
    slopes, averaged, rates, decays = (_Weights(inputs.shape[1], size) for _ in range(4))
    rates.all[:], rates.gates[:], rates.scale[:] = _RATE, _GATE_RATE, _GATE_RATE
    decays.all[:], decays.gates[:], decays.scale[:] = _DECAY, 0, 0
    descent = Adam(weights.all, rates.all, steps, decays.all)
    checked = np.r_[held_out[:_CHECKED_QUERIES], training.first(known, _CHECKED_VOTERS)]
    check = Batch(0, checked, min(len(held_out), _CHECKED_QUERIES))
    least, best, best_step = np.inf, weights.network(), 0
    for step, (rows, n_queries) in enumerate(_batches(training, known, neighborhoods, steps, rng)):
        kept = (rng.random(size.hidden, np.float32) > _DROPOUT) / np.float32(1 - _DROPOUT)
        weights.backpropagate(inputs[rows], kept, vote, rows, n_queries, slopes)
        descent.step(slopes.all)
        averaged.all += (weights.all - averaged.all) * max(_AVERAGING, 1 / (step + 1))
        if (steps - 1 - step) % (steps // _CHECKS) == 0:
            network = averaged.network()
            loss = vote.squared_error(check, network.at(inputs[checked], np.matmul))
            if loss < least * _AS_GOOD:
                least, best, best_step = min(loss, least), network, step
            elif step > best_step + steps // 4:
                break
    return best


class _Weights:
    """A network as it is trained, in one array. `gates` and `scale` are logarithms of factors on
    each input and on the result, which let those change much faster than single weights do."""

    def __init__(self, n_inputs: int, size: Size) -> None:
        width, hidden, _ = size
        shapes = (n_inputs, width + hidden), (hidden,), (hidden, width), (n_inputs, 1), (1,)
        ends = np.cumsum([np.prod(each) for each in shapes])
        self.all = np.zeros(ends[-1], np.float32)
        parts = map(np.reshape, np.split(self.all, ends[:-1]), shapes)
        self.first, self.bias, self.second, self.gates, self.scale = parts
        self._width = width

    def start(self, variance: float, n_plain: int, rng: np.random.Generator) -> None:
        """Start as a random projection of inputs with this total variance."""
        self.first[:] = rng.normal(size=self.first.shape) / np.sqrt(variance or 1.0)
        self.first[:, : self._width] *= 2 / np.sqrt(self._width)
        self.first[n_plain:, : self._width] *= _RAMP_START
        self.first[n_plain:, self._width :] *= np.sqrt(_RAMP_START)
        self.bias[:] = 0.3 * rng.normal(size=self.bias.shape)

    def network(self, kept: Array | float = 1.0) -> Network:
        scale, first = np.exp(self.scale), self.first * np.exp(self.gates)
        first[:, : self._width] *= scale
        return Network(first, self.bias.copy(), (self.second.T * kept).T * scale)

    def backpropagate(
        self,
        inputs: Singles,
        kept: Array,
        vote: SoftVote,
        rows: Integers,
        n_queries: int,
        slopes: "_Weights",
    ) -> None:
        """Fill `slopes` with the gradient of a batch's loss, with the hidden units times `kept`."""
        network, scale = self.network(kept), np.exp(self.scale)
        hidden, vectors = network.layers(inputs, np.matmul)
        on_vectors = vote.shared_gradient(rows, n_queries, vectors)
        on_hidden = on_vectors @ network.second.T
        on_hidden *= hidden > 0
        slopes.scale[:] = np.vdot(on_vectors, vectors)
        slopes.second[:] = hidden.T @ on_vectors * (kept * scale)[:, None]
        slopes.bias[:] = np.ones(len(rows), np.float32) @ on_hidden
        slopes.first[:] = inputs.T @ np.hstack([on_vectors * scale, on_hidden]) * np.exp(self.gates)
        slopes.gates[:, 0] = np.einsum("ij,ij->i", slopes.first, self.first)


def _batches(
    training: TrainingSet,
    known: Integers,
    neighborhoods: Integers,
    steps: int,
    rng: np.random.Generator,
) -> Iterator[tuple[Integers, int]]:
    """Each batch's rows, and how many of the first are its queries.

    A random sample of a large table hides its fine structure, so every other batch is made of
    whole neighborhoods.
    """
    typical = np.intersect1d(known, training.typical_rows)
    pool = typical if len(typical) >= _QUERIES else known
    count = min(_VOTERS, len(pool) // 2 + _QUERIES // 2, len(pool))
    chances = training.importance(pool)
    for step in range(steps):
        if training.balanced:
            queries = rng.choice(pool, _QUERIES, p=chances)
            yield np.r_[queries, rng.choice(pool, count, replace=False)], _QUERIES
            continue
        if step % 2 and len(neighborhoods) >= _FEWEST_NEIGHBORHOODS:
            chosen = rng.choice(neighborhoods, count // neighborhoods.shape[1], replace=False)
            rows = rng.permutation(np.unique(chosen))
        else:
            rows = rng.choice(pool, count, replace=False)
        yield rows, min(_QUERIES, len(rows))


def _ramps(column: Array) -> list[tuple[float, float]]:
    """The stretches between a column's quantiles, or those of its values if most rows share one."""
    knots = quantile_knots(np.sort(column), _RAMPS + 1)
    if len(knots) <= _RAMPS // 2:
        knots = np.union1d(knots, quantile_knots(np.unique(column), _RAMPS + 1))
    return [(a, b) for a, b in pairwise(knots) if b - a > 1e-6] if len(knots) > 2 else []

"""The loss that a distance is trained on: a soft leave-one-out vote, on random batches.

Each voter's weight is exp(-distance), as in neighborhood components analysis. The loss is the
negative log of the true class's share or, for values, half the log of the mean squared error.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vicinal.base.arrays import Floats, Integers, Singles, round_up
from vicinal.base.cores import thread_count
from vicinal.base.threads import run, spans
from vicinal.kernels.learning import add_gradients, pairwise_sums
from vicinal.learning.distance import SearchMetric
from vicinal.learning.training_set import FOLDS, TrainingSet

_QUERIES = 128
_MOST_VOTERS = 4096
_ROWS_PER_STEP = 16
_FEWEST_STEPS = 25
_MOST_STEPS = 300
_WIDTH_TIMES_STEPS = 75_000
_CELLS_PER_STEP = 4096 * 40
_PAIRS_IN_CACHE = 1 << 17
_PERIODS = 8
# Keeps one mislabeled row from dominating a batch.
_LEAST_SHARE = 0.01
# Pairs that pull less than this share of a query's strongest pull are skipped.
_WEAKEST_PULL = 1e-3


class Batch(NamedTuple):
    """`rows` holds the queries, all from one fold, and then the voters."""

    fold: int
    rows: Integers
    n_queries: int


class SoftVote:
    """Draws batches from a training set, and gives the gradient of their loss."""

    def __init__(self, training: TrainingSet, metric: SearchMetric, width: int) -> None:
        self._training, self._squared = training, metric == "euclidean"
        self._groups = training.groups.astype(np.int32)
        self._periods = _periods(training)
        self._n_voters = min(len(training), _MOST_VOTERS, max(512, _CELLS_PER_STEP // width))
        # An odd number of 32s, since rows a power of two apart evict each other from the cache.
        self._room = np.zeros((2, _QUERIES, round_up(self._n_voters, 32) | 32), np.float32)
        self._typical_rows = training.typical_rows
        wanted = min(
            len(self._typical_rows) // _ROWS_PER_STEP, _MOST_STEPS, _WIDTH_TIMES_STEPS // width
        )
        self.steps = max(wanted, _FEWEST_STEPS)

    def batches(self, rng: np.random.Generator, by_fold: bool) -> Iterator[Batch]:
        training = self._training
        folds = training.folds[self._typical_rows] * by_fold
        pools = [(fold, self._typical_rows[folds == fold]) for fold in range(FOLDS)]
        chances = [(fold, pool, training.importance(pool)) for fold, pool in pools if len(pool)]
        for step in range(self.steps):
            fold, pool, chance = chances[step % len(chances)]
            count = min(_QUERIES, len(pool), max(48, len(training) // 8))
            if training.balanced:
                queries = rng.choice(pool, count, p=chance)
            else:
                queries = rng.permutation(pool)[:count]
            voters = rng.permutation(len(training))[: self._n_voters]
            yield Batch(fold, np.concatenate([queries, voters]), count)

    def gradient(self, batch: Batch, vectors: Singles) -> Singles:
        """The gradient of the batch's mean loss with respect to each of its rows' vectors."""
        count = batch.n_queries
        queries, voters = batch.rows[:count], batch.rows[count:]
        # The kernels take voters by 32 and coordinates by 8. What fills them up has no pull.
        (size, width), distances, pulls = vectors.shape, *self._room[:, :count]
        padded = np.zeros((count + pulls.shape[1], round_up(width, 8)), np.float32)
        padded[:size, :width] = vectors
        columns, means = padded[count:, :width].T.copy(), np.empty(count, np.float32)

        def weigh(part: slice) -> None:
            pairwise_sums(vectors[part], columns, self._squared, distances[part])
            if self._squared:
                distances[part] += np.float32(1e-6)
                np.sqrt(distances[part], out=distances[part])
            shares = self._shares(queries[part], voters, distances[part, : len(voters)])
            means[part] = self._center(queries[part], voters, shares)
            pulls[part, : len(voters)] = shares

        # Each query's part is its own, so the threads change no bit.
        parts = spans(count, _PAIRS_IN_CACHE // len(voters))
        run(weigh, parts, thread_count(None), 2e-9 * pulls.size)
        pulls *= self._slopes(queries, means)[:, None]
        floors = np.maximum(pulls.max(axis=1), -pulls.min(axis=1)) * np.float32(_WEAKEST_PULL)
        gradient = np.zeros_like(padded)
        add_gradients(padded, pulls, floors, distances, self._squared, gradient)
        return np.divide(gradient[:size, :width], count, dtype=np.float32)

    def _shares(self, queries: Integers, voters: Integers, distances: Singles) -> Singles:
        barred = self._groups[queries, None] == self._groups[voters]
        if self._periods is not None:
            barred |= self._periods[queries, None] <= self._periods[voters]
        shares, places = -distances, np.flatnonzero(barred)
        shares.reshape(-1)[places] = -1e30
        shares -= shares.max(axis=1, keepdims=True)
        # The floor keeps clear of subnormal numbers, which are slow.
        np.exp(np.maximum(shares, np.float32(-30), out=shares), out=shares)
        if (training := self._training).balanced:
            shares *= training.class_weights[training.targets[voters]].astype(np.float32)
        shares /= shares.sum(axis=1, keepdims=True)
        shares.reshape(-1)[places] = 0
        return shares

    def _center(self, queries: Integers, voters: Integers, shares: Singles) -> Singles:
        """Return each query's vote, and turn the shares into its fall with each distance."""
        training = self._training
        if training.n_classes:
            labels = training.targets[voters].astype(np.int32)
            values = (training.targets[queries, None].astype(np.int32) == labels).astype(np.float32)
            means = np.einsum("qv,qv->q", shares, values)
            values -= means[:, None]
            shares *= values
        else:
            values = training.standard_targets[voters].astype(np.float32)
            means = np.einsum("qv,v->q", shares, values)
            shares *= values - means[:, None]
        return means

    def _slopes(self, queries: Integers, means: Singles) -> Singles:
        """How fast each query's loss falls as its vote rises."""
        if self._training.n_classes:
            return 1 / (means + np.float32(_LEAST_SHARE))
        errors = self._training.standard_targets[queries].astype(np.float32) - means
        return errors / (np.mean(errors**2) + np.float32(1e-4))


class Adam:
    """Gradient descent on one array, in place, at a rate that falls to 0 in `steps` steps."""

    def __init__(self, values: Floats, rate: float, steps: int) -> None:
        self._values, self._rate, self._steps = values, rate, steps
        self._mean, self._square = np.zeros_like(values), np.zeros_like(values)
        self._done = 0

    def step(self, gradient: NDArray[Any]) -> None:
        rate = self._rate * min(1.0, 2 * (1 - self._done / self._steps))
        self._done += 1
        self._mean += 0.2 * (gradient - self._mean)
        self._square += 0.02 * (gradient**2 - self._square)
        size = np.sqrt(self._square / (1 - 0.98**self._done)) + 1e-8
        self._values -= rate / (1 - 0.8**self._done) * self._mean / size


def _periods(training: TrainingSet) -> NDArray[np.int8] | None:
    """Cut time into periods, since a row's predecessor would be too easy a neighbor."""
    if training.times is None:
        return None
    cuts = np.sort(training.times)[np.arange(1, _PERIODS) * len(training) // _PERIODS]
    return np.searchsorted(cuts, training.times, "right").astype(np.int8)

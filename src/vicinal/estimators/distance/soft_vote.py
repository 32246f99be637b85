"""The loss that a distance is trained on: a soft leave-one-out vote, on random batches.

Each voter's weight is exp(-distance), as in neighborhood components analysis. The loss is the
negative log of the true class's share or, for values, half the log of the mean squared error.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vicinal.estimators.distance.embedding import Metric
from vicinal.estimators.distance.lesson import FOLDS, Lesson
from vicinal.estimators.votes import Floats, Integers
from vicinal.search.compiler import kernel

Singles = NDArray[np.float32]

_QUERIES = 128
_MOST_VOTERS = 4096
_ROWS_PER_STEP = 16
_FEWEST_STEPS = 25
_MOST_STEPS = 300
_WIDTH_TIMES_STEPS = 75_000
_CELLS_PER_STEP = 4096 * 40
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
    """Draws batches from a lesson, and gives the gradient of their loss."""

    def __init__(self, lesson: Lesson, metric: Metric, width: int) -> None:
        self._lesson, self._squared = lesson, metric == "euclidean"
        self._groups = lesson.groups.astype(np.int32)
        self._periods = _periods(lesson)
        self._n_voters = min(len(lesson), _MOST_VOTERS, max(512, _CELLS_PER_STEP // width))
        self._askable = lesson.typical_rows
        wanted = min(len(self._askable) // _ROWS_PER_STEP, _MOST_STEPS, _WIDTH_TIMES_STEPS // width)
        self.steps = max(wanted, _FEWEST_STEPS)

    def batches(self, rng: np.random.Generator, by_fold: bool) -> Iterator[Batch]:
        lesson = self._lesson
        folds = lesson.folds[self._askable] * by_fold
        pools = [(fold, self._askable[folds == fold]) for fold in range(FOLDS)]
        chances = [(fold, pool, lesson.importance(pool)) for fold, pool in pools if len(pool)]
        for step in range(self.steps):
            fold, pool, chance = chances[step % len(chances)]
            count = min(_QUERIES, len(pool), max(48, len(lesson) // 8))
            if lesson.balanced:
                queries = rng.choice(pool, count, p=chance)
            else:
                queries = rng.permutation(pool)[:count]
            voters = rng.permutation(len(lesson))[: self._n_voters]
            yield Batch(fold, np.concatenate([queries, voters]), count)

    def gradient(self, batch: Batch, vectors: Singles) -> Singles:
        """The gradient of the batch's mean loss with respect to each of its rows' vectors."""
        count = batch.n_queries
        queries, voters = batch.rows[:count], batch.rows[count:]
        distances = np.zeros((count, len(voters)), np.float32)
        _add_terms(vectors[:count], vectors[count:].T.copy(), self._squared, distances)
        if self._squared:
            np.sqrt(distances + np.float32(1e-6), out=distances)
        pulls = self._pulls(queries, voters, self._shares(queries, voters, distances))
        floors = np.abs(pulls).max(axis=1) * np.float32(_WEAKEST_PULL)
        gradient = np.zeros_like(vectors)
        _add_pulls(vectors, pulls, floors, distances, self._squared, gradient)
        return gradient / np.float32(count)

    def _shares(self, queries: Integers, voters: Integers, distances: Singles) -> Singles:
        barred = self._groups[queries, None] == self._groups[voters]
        if self._periods is not None:
            barred |= self._periods[queries, None] <= self._periods[voters]
        shares = -distances
        shares[barred] = -1e30
        shares -= shares.max(axis=1, keepdims=True)
        # The floor keeps clear of subnormal numbers, which are slow.
        np.exp(np.maximum(shares, np.float32(-30), out=shares), out=shares)
        if self._lesson.balanced:
            shares *= self._lesson.class_weights[self._lesson.targets[voters]].astype(np.float32)
        shares /= shares.sum(axis=1, keepdims=True)
        shares[barred] = 0
        return shares

    def _pulls(self, queries: Integers, voters: Integers, shares: Singles) -> Singles:
        """The derivative of each query's loss with respect to its distance from each voter."""
        lesson = self._lesson
        if lesson.n_classes:
            labels = lesson.targets[voters].astype(np.int32)
            values = (lesson.targets[queries, None].astype(np.int32) == labels).astype(np.float32)
            means = np.einsum("qv,qv->q", shares, values)
            slopes = 1 / (means + np.float32(_LEAST_SHARE))
        else:
            values = lesson.standard_targets[voters].astype(np.float32)
            means = np.einsum("qv,v->q", shares, values)
            errors = lesson.standard_targets[queries].astype(np.float32) - means
            slopes = errors / (np.mean(errors**2) + np.float32(1e-4))
        shares *= values - means[:, None]
        shares *= slopes[:, None]
        return shares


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


def _periods(lesson: Lesson) -> NDArray[np.int8] | None:
    """Cut time into periods, since a row's predecessor would be too easy a neighbor."""
    if lesson.times is None:
        return None
    cuts = np.sort(lesson.times)[np.arange(1, _PERIODS) * len(lesson) // _PERIODS]
    return np.searchsorted(cuts, lesson.times, "right").astype(np.int8)


@kernel
def _add_terms(queries: Singles, columns: Singles, squared: bool, out: Singles) -> None:
    """Sum absolute or squared differences. `columns` has one voter a column."""
    for i in range(queries.shape[0]):
        sums = out[i]
        for j in range(columns.shape[0]):
            own, theirs = queries[i, j], columns[j]
            for voter in range(len(theirs)):
                gap = abs(own - theirs[voter])
                sums[voter] += gap * gap if squared else gap


@kernel
def _add_pulls(
    vectors: Singles,
    pulls: Singles,
    floors: Singles,
    distances: Singles,
    squared: bool,
    out: Singles,
) -> None:
    """Carry derivatives by distance back to both ends. `vectors` starts with the queries."""
    count = pulls.shape[0]
    for i in range(count):
        own, own_out = vectors[i], out[i]
        for voter in range(pulls.shape[1]):
            pull = pulls[i, voter]
            if abs(pull) <= floors[i]:
                continue
            if squared:
                pull /= distances[i, voter]
            theirs, their_out = vectors[count + voter], out[count + voter]
            for j in range(len(own)):
                gap = own[j] - theirs[j]
                term = pull * (gap if squared else np.float32(gap > 0) - np.float32(gap < 0))
                own_out[j] += term
                their_out[j] -= term

"""The loss that a distance is trained on: a soft leave-one-out vote, on random batches.

Each voter's weight is exp(-distance), as in neighborhood components analysis. The loss is the
negative log of the true class's share or, for values, half the log of the mean squared error.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from vicinal.base.arrays import Array, Integers, Singles, aligned, round_up
from vicinal.kernels import learning as kernels
from vicinal.kernels.learning import LANES, TILE, SoftBallots
from vicinal.learning.distances.base import SearchMetric
from vicinal.learning.training_set import FOLDS, TrainingSet

_QUERIES = 128
_MOST_VOTERS = 4096
# The first half of the steps only comes near the result, and fewer voters do for that. A thinner
# sample of a large table would hide its fine structure for too long.
_EARLY_VOTERS, _EARLY_SHARE = 1024, 1 / 6
_ROWS_PER_STEP = 16
_FEWEST_STEPS = 25
_MOST_STEPS = 300
_WIDTH_TIMES_STEPS = 75_000
_CELLS_PER_STEP = 4096 * 40
_PERIODS = 8


class Batch(NamedTuple):
    """`rows` holds the queries, all from one fold, and then the voters."""

    fold: int
    rows: Integers
    n_queries: int


class SoftVote:
    """Draws batches from a training set, and gives the gradient of their loss."""

    def __init__(self, training: TrainingSet, metric: SearchMetric, width: int) -> None:
        self._training, self._squared = training, metric == "euclidean"
        self._asking, self._voting = _ballots(training)
        self._n_voters = min(len(training), _MOST_VOTERS, max(512, _CELLS_PER_STEP // width))
        self._typical_rows = training.typical_rows
        wanted = min(len(self._typical_rows) // _ROWS_PER_STEP, _WIDTH_TIMES_STEPS // width)
        self.steps = int(np.clip(wanted, _FEWEST_STEPS, _MOST_STEPS))

    def batches(self, rng: np.random.Generator, by_fold: bool) -> Iterator[Batch]:
        training = self._training
        folds = training.folds[self._typical_rows] * by_fold
        pools = [(fold, self._typical_rows[folds == fold]) for fold in range(FOLDS)]
        chances = [(fold, pool, training.importance(pool)) for fold, pool in pools if len(pool)]
        early = min(self._n_voters, max(_EARLY_VOTERS, int(_EARLY_SHARE * len(training))))
        for step in range(self.steps):
            fold, pool, chance = chances[step % len(chances)]
            count = min(_QUERIES, len(pool), max(48, len(training) // 8))
            if training.balanced:
                queries = rng.choice(pool, count, p=chance)
            else:
                queries = rng.choice(pool, count, replace=False, shuffle=False)
            size = early if 2 * step < self.steps else self._n_voters
            voters = rng.choice(len(training), size, replace=False, shuffle=False)
            yield Batch(fold, np.concatenate([queries, voters]), count)

    def gradient(self, batch: Batch, vectors: Singles) -> Singles:
        """The gradient of the batch's mean loss with respect to each of its rows' vectors."""
        return self._cast(batch, vectors)[0]

    def shared_gradient(self, rows: Integers, n_queries: int, vectors: Singles) -> Singles:
        """The same where the first rows ask and also vote, unless they were drawn by class."""
        if self._training.balanced:
            return self.gradient(Batch(0, rows, n_queries), vectors)
        twice = np.r_[:n_queries, : len(rows)]
        gradient = self.gradient(Batch(0, rows[twice], n_queries), vectors[twice])
        gradient[n_queries : 2 * n_queries] += gradient[:n_queries]
        return np.ascontiguousarray(gradient[n_queries:])

    def squared_error(self, batch: Batch, vectors: Singles) -> float:
        """The mean squared error of the queries' values, or of their own classes' shares."""
        queries, votes = batch.rows[: batch.n_queries], self._cast(batch, vectors)[1]
        truth = 1 if self._training.n_classes else self._asking.targets[queries]
        return float(self._training.importance(queries) @ np.square(votes - truth))

    def _cast(self, batch: Batch, vectors: Singles) -> tuple[Singles, Singles]:
        """The gradient, and the queries' votes."""
        count, (size, width) = batch.n_queries, vectors.shape
        # An odd number of lanes, since rows a power of two apart evict each other from the cache.
        n_asking, n_voting = round_up(count, TILE), round_up(size - count, LANES) | LANES
        asking = _padded(self._asking, batch.rows[:count], n_asking)
        voting = _padded(self._voting, batch.rows[count:], n_voting)
        queries, on_queries = np.zeros((2, n_asking, width), np.float32)
        columns, on_columns = aligned((2, width, n_voting), np.float32, zeros=True)
        queries[:count], columns[:, : size - count] = vectors[:count], vectors[count:].T
        votes, classify = np.empty(n_asking, np.float32), self._training.n_classes > 0
        buffers = kernels.SoftVoteBuffers(*aligned((2, TILE, n_voting), np.float32, zeros=True))
        given = queries, asking, columns, voting, self._squared, classify
        kernels.add_soft_vote_gradients(*given, buffers, votes, on_queries, on_columns)
        gradient = np.hstack([on_queries[:count].T, on_columns[:, : size - count]]).T
        errors = asking.targets[:count] - votes[:count]
        gradient /= count if classify else count * (np.mean(errors**2) + 1e-4)
        return gradient, votes[:count]


def _padded(ballots: SoftBallots, rows: Integers, count: int) -> SoftBallots:
    """The ballots of these rows, filled up to `count` with the one that is paired with none."""
    rows = np.concatenate([rows, np.full(count - len(rows), -1)])
    return SoftBallots._make(each[rows] for each in ballots)


class Adam:
    """Gradient descent on one array, in place, at a rate that falls to 0 in `steps` steps."""

    def __init__(
        self, values: Array, rate: Array | float, steps: int, decay: Array | float = 0.0
    ) -> None:
        self._values, self._rate, self._steps, self._decay = values, rate, steps, decay
        self._mean, self._square = np.zeros_like(values), np.zeros_like(values)
        self._done = 0

    def step(self, gradient: Array) -> None:
        rate = self._rate * min(1.0, 2 * (1 - self._done / self._steps))
        self._done += 1
        self._mean += 0.2 * (gradient - self._mean)
        self._square += 0.02 * (gradient**2 - self._square)
        size = np.sqrt(self._square / (1 - 0.98**self._done)) + 1e-8
        direction = self._mean / (1 - 0.8**self._done) / size
        self._values -= rate * (direction + self._decay * self._values)


def _ballots(training: TrainingSet) -> tuple[SoftBallots, SoftBallots]:
    """All rows as queries and as voters, followed by one that is paired with none."""
    targets = training.targets if training.n_classes else training.standard_targets
    asking: Integers = np.ones(len(training), np.intp)
    voting = asking - 1
    if training.times is not None:
        # Time is cut into periods, since a row's predecessor would be too easy a neighbor.
        cuts = np.sort(training.times)[np.arange(1, _PERIODS) * len(training) // _PERIODS]
        asking = voting = np.searchsorted(cuts, training.times, "right")
    shared = (
        np.append(targets, 0).astype(np.float32),
        np.append(training.row_weights, 0).astype(np.float32),
        np.append(training.groups, 0).astype(np.int32),
    )
    return (
        SoftBallots(*shared, np.append(asking, 0).astype(np.int32)),
        SoftBallots(*shared, np.append(voting, _PERIODS).astype(np.int32)),
    )

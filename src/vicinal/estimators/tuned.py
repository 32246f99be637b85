"""Estimators that choose k and the weighting by exact leave-one-out, from one search.

The search finds each row's K nearest other rows. The first k of them are the k nearest, so running
sums give the vote at every k <= K, bit for bit. A table of losses has shape (2, K), and
`losses[w, k - 1]` is the loss of k neighbors under `WEIGHTINGS[w]`.
"""

from abc import abstractmethod
from collections.abc import Iterator
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils._param_validation import StrOptions

from vicinal.base.arrays import Floats, Integers, error_unit
from vicinal.base.errors import InputError
from vicinal.estimators.classifier import ClassWeight, KNeighborsClassifier
from vicinal.estimators.parameters import constrained, store_parameters
from vicinal.estimators.regressor import KNeighborsRegressor
from vicinal.estimators.voters import Voters
from vicinal.estimators.voting import KNeighborsVote, Votes
from vicinal.learning.votes import (
    WEIGHTINGS,
    TieBreak,
    Weighting,
    class_slots,
    neighbor_weights,
    tie_ranks,
)

_WEIGHTS = [StrOptions({"auto", *WEIGHTINGS})]


class _TunedVote(KNeighborsVote):
    """Tunes the plain estimator that follows it among a class's bases."""

    max_neighbors: int

    # No sample_weight: it counts copies, and leaving out one copy of several tests nothing.
    def fit(self, X: Any, y: ArrayLike) -> Self:
        """Index at least two rows, choose `n_neighbors_` and `weights_`, and return self."""
        super().fit(X, y)
        if self.n_samples_fit_ < 2:
            raise InputError("Leave-one-out needs at least 2 rows, but X has 1 sample.")
        graph = self._stored_graph(None)
        known = self.n_samples_fit_ if graph is None else int(np.diff(graph.indptr).min())
        losses = self._losses(max(1, min(int(self.max_neighbors), known - 1)))
        self.losses_ = {}
        for weighting, row in zip(WEIGHTINGS, losses, strict=True):
            if self.weights in ("auto", weighting):
                self.losses_[weighting] = row
            else:
                row[:] = np.inf
        self.n_neighbors_, self.weights_, self.best_loss_ = best_choice(losses)
        self._freeze_search(self.n_neighbors_)
        return self

    @abstractmethod
    def _losses(self, largest_k: int) -> Floats:
        """Return the leave-one-out loss of each weighting and k."""

    @abstractmethod
    def _vote_by_k(self, distances: Floats, targets: NDArray[Any], output: int) -> NDArray[Any]:
        """Return what `_vote` gives at each weighting, query and k."""

    @property
    def _k(self) -> int:
        return self.n_neighbors_

    @property
    def _weighting(self) -> Weighting:
        return self.weights_

    def _prepare_search(self) -> None:
        self._freeze_search(self.max_neighbors)

    def _left_out_answers(self, largest_k: int) -> Iterator[tuple[Integers, NDArray[Any]]]:
        """Yield some rows' positions, and the answers by output, weighting, row and k."""
        for voters in self._voters(None, len(self._targets) * largest_k, k=largest_k):
            votes = zip(*(self._votes(voters, each) for each in WEIGHTINGS), strict=True)
            answers = [self._answers_by_k(voters, each, largest_k) for each in votes]
            yield voters.positions, np.stack(answers)

    def _answers_by_k(
        self, voters: Voters, votes: tuple[Votes, ...], largest_k: int
    ) -> NDArray[Any]:
        """Return one output's answers, from its votes under each weighting."""
        distances, (output, targets, _) = voters.distances, votes[0]
        answers = self._vote_by_k(distances[:, :largest_k], targets[:, :largest_k], output)
        if not self.include_ties:
            return answers
        # Each k answers as the end of its tie does. Only the last tie can end past the largest
        # k, perhaps far past it, so one direct vote stands for all the columns out there.
        answers = np.dstack([answers, np.stack([self._vote(each) for each in votes])])
        ends = _tie_ends(distances[:, : largest_k + 1])[:, :largest_k]
        return np.take_along_axis(answers, ends[None], axis=2)


@constrained(weights=_WEIGHTS)
class KNeighborsClassifierCV(_TunedVote, KNeighborsClassifier):
    """A `KNeighborsClassifier` that chooses k and the weighting by exact leave-one-out.

    One search gives the prediction for each left-out row at every k, under the same tie rules as
    `predict`. Class weights and a metric's estimated parameters come from all rows. Each error
    counts by its class's weight, so `class_weight="balanced"` tunes for the balanced error rate.
    `fit` takes no `sample_weight`.

    Parameters
    ----------
    max_neighbors : int, default=50
        Every k from 1 to this is tried, up to one less than the number of training rows, or than
        the shortest row of a precomputed graph. Raise it if `n_neighbors_` comes near it.
    weights : {"auto", "uniform", "distance"}, default="auto"
        The weighting to use, or "auto" to try both.

    Attributes
    ----------
    n_neighbors_, weights_
        The choice. Among equal losses it is the smallest k, and then uniform weights.
    losses_ : dict of str to ndarray
        `losses_[weighting][k - 1]` is the leave-one-out error rate. With several outputs, a row
        is wrong if any of them is.
    best_loss_ : float
        The lowest of those. It is an optimistic estimate of the error on new rows, the more so with
        duplicate rows, or after preprocessing that was fitted to the same labels.

    Examples
    --------
    >>> from vicinal import KNeighborsClassifierCV
    >>> X = [[0], [1], [2], [3], [4], [20], [21], [22], [23]]
    >>> y = ["a", "a", "b", "a", "a", "b", "b", "b", "b"]
    >>> model = KNeighborsClassifierCV().fit(X, y)
    >>> model.n_neighbors_, model.weights_, round(model.best_loss_, 2)
    (2, 'uniform', 0.11)
    """

    def __init__(
        self,
        max_neighbors: int = 50,
        *,
        weights: Weighting | Literal["auto"] = "auto",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = 2,
        metric: Any = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        tie_break: TieBreak = "first",
        include_ties: bool = False,
        class_weight: ClassWeight = None,
        search_recall: float | None = None,
    ):
        store_parameters(locals())

    def _vote_by_k(self, distances: Floats, targets: Integers, output: int) -> Integers:
        weights = None if self._class_weights is None else self._class_weights[output]
        return winners_by_k(distances, targets, self.tie_break, weights)

    def _losses(self, largest_k: int) -> Floats:
        costs = np.ones(self.n_samples_fit_)
        for weights, labels in zip(self._class_weights or (), self._targets, strict=False):
            costs *= weights[labels]
        # Whole counts at each cost keep equal losses equal, whatever the order of the rows.
        levels, row_levels = np.unique(costs, return_inverse=True)
        mistakes = np.zeros((len(levels), len(WEIGHTINGS), largest_k), np.int64)
        for positions, answers in self._left_out_answers(largest_k):
            wrong = (answers != self._targets[:, None, positions, None]).any(axis=0)
            block_levels = row_levels[positions]
            for level in np.unique(block_levels):
                mistakes[level] += wrong[:, block_levels == level].sum(axis=1)
        return (levels[:, None, None] * mistakes).sum(axis=0) / (levels @ np.bincount(row_levels))


@constrained(weights=_WEIGHTS)
class KNeighborsRegressorCV(_TunedVote, KNeighborsRegressor):
    """A `KNeighborsRegressor` that chooses k and the weighting by exact leave-one-out.

    `max_neighbors`, `weights` and the fitted attributes are as in `KNeighborsClassifierCV`. The
    loss is the root mean squared error, pooled over the outputs.

    Examples
    --------
    >>> from vicinal import KNeighborsRegressorCV
    >>> X, y = [[0], [1], [2], [3], [4], [5]], [0, 10, 20, 30, 40, 50]
    >>> model = KNeighborsRegressorCV().fit(X, y)
    >>> model.n_neighbors_, model.weights_
    (2, 'distance')
    """

    def __init__(
        self,
        max_neighbors: int = 50,
        *,
        weights: Weighting | Literal["auto"] = "auto",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = 2,
        metric: Any = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        include_ties: bool = False,
        search_recall: float | None = None,
    ):
        store_parameters(locals())

    def _vote_by_k(self, distances: Floats, targets: Floats, output: int) -> Floats:
        return means_by_k(distances, targets)

    def _losses(self, largest_k: int) -> Floats:
        unit = error_unit(self._targets)
        squares = np.zeros((len(WEIGHTINGS), largest_k))
        for positions, answers in self._left_out_answers(largest_k):
            errors = answers - self._targets[:, None, positions, None]
            squares += np.square(errors / unit).sum(axis=(0, 2))
        return np.sqrt(squares / self._targets.size) * unit


def best_choice(losses: Floats) -> tuple[int, Weighting, float]:
    """Return the best k, weighting and loss. Ties go to the smallest k, then uniform weights."""
    column, row = divmod(int(losses.T.argmin()), len(WEIGHTINGS))
    return column + 1, WEIGHTINGS[row], float(losses[row, column])


def winners_by_k(
    distances: Floats, labels: Integers, tie_break: TieBreak, class_weights: Floats | None = None
) -> Integers:
    """Return the winning class at each weighting, query and k, with shape (2, queries, K)."""
    slots = class_slots(labels)
    ranks = tie_ranks(labels, slots, tie_break)
    weights = [neighbor_weights(distances, each) for each in WEIGHTINGS]
    if class_weights is not None:
        weights = [each * class_weights[labels] for each in weights]
    leaders = [_leaders(slots, ranks, each) for each in weights]
    return np.take_along_axis(labels[None], np.stack(leaders), axis=2)


def means_by_k(distances: Floats, targets: Floats) -> Floats:
    """Return the weighted mean at each weighting, query and k, with shape (2, queries, K)."""
    weights = np.stack([neighbor_weights(distances, each) for each in WEIGHTINGS])
    return (weights * targets).cumsum(axis=2) / weights.cumsum(axis=2)


def _tie_ends(distances: Floats) -> Integers:
    """For each neighbor, return the last column of its row that has the same distance."""
    last = distances.shape[1] - 1
    ends = np.full(distances.shape, last)
    ends[:, :-1] = np.where(distances[:, :-1] < distances[:, 1:], np.arange(last), last)
    return np.minimum.accumulate(ends[:, ::-1], axis=1)[:, ::-1]


def _leaders(slots: Integers, ranks: Integers, weights: Floats) -> Integers:
    """Return the column of a neighbor from the leading class, after each neighbor has voted."""
    n_queries, width = slots.shape
    cells = slots + width * np.arange(n_queries)[:, None]
    totals = np.zeros(n_queries * width)
    leaders = np.empty((width, n_queries), np.intp)
    leader = np.zeros(n_queries, np.intp)
    top_total = np.full(n_queries, -1.0)
    top_rank = np.zeros(n_queries, np.intp)
    # Totals only grow, so the lead can pass only to the class that has just had a vote.
    for column, (cell, rank, weight) in enumerate(zip(cells.T, ranks.T, weights.T, strict=True)):
        total = totals[cell] + weight
        totals[cell] = total
        overtakes = (total > top_total) | ((total == top_total) & (rank < top_rank))
        leaders[column] = leader = np.where(overtakes, column, leader)
        top_rank = np.where(overtakes, rank, top_rank)
        top_total = np.maximum(total, top_total)
    return leaders.T

"""The frozen model: training rows, an encoding, and how the neighbors vote."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vicinal.base.arrays import error_unit
from vicinal.data.dataset import Examples, Features, Target
from vicinal.learning import votes
from vicinal.learning.plane import plane_shifts
from vicinal.learning.training_set import Cells, balancing_weights
from vicinal.learning.voting import Vote
from vicinal.model.encoding import Encoding
from vicinal.model.guarantee.spread import Spread, signals
from vicinal.search.approximate.policy import Frozen
from vicinal.search.index import Index

_ROWS_PER_BLOCK = 20_000


@dataclass(frozen=True)
class Space:
    """The training rows under one encoding. Its index is built on first use and never stored.

    With an `effort`, the search may be approximate, but in the same way for any batch.
    """

    training: Examples
    encoding: Encoding
    effort: Frozen | None = None

    @cached_property
    def _index(self) -> Index:
        index = self._new_index(self.effort and self.effort.recall.asked, 0)
        index._restore(self.effort)
        return index

    def _new_index(self, recall: float | None, seed: int) -> Index:
        vectors = self.encoding.vectors(self.training.features)
        return Index(vectors, self.encoding.embedding.metric, recall=recall, seed=seed)

    def with_recall(self, recall: float, k: int, seed: int) -> "Space":
        index = self._new_index(recall, seed)
        index.freeze(k)
        return replace(self, effort=index._frozen)

    @cached_property
    def training_points(self) -> NDArray[Any]:
        return self.points(self.training.features)

    def points(self, rows: Features) -> NDArray[Any]:
        """The coordinates of the numbers and categories, in which a plane is fitted."""
        encoding = self.encoding
        cells = encoding.cells(rows) if encoding.subspace else Cells(rows.numbers, rows.categories)
        return encoding.embedding.dense(cells)

    def neighbors(self, rows: Features, k: int) -> tuple[NDArray[np.float64], NDArray[np.intp]]:
        return self._index.query(self.encoding.vectors(rows), k)


class Answers(NamedTuple):
    """For each row: a class number or value, each class's share of the vote if that was asked
    for, and the distances, positions and vote weights of its neighbors among the training rows."""

    values: NDArray[Any]
    shares: NDArray[np.float64]
    distances: NDArray[np.float64]
    indices: NDArray[np.intp]
    weights: NDArray[np.float64]


@dataclass(frozen=True)
class Predictor:
    """The last three fields change no prediction, and hold for any voters in `space`."""

    space: Space
    vote: Vote
    target: Target
    smoothing: float = 0.0
    """The class prior's share in a probability."""
    by_class: bool = False
    """Whether sets and "unknown" are calibrated for each class, besides all rows together."""
    spread: Spread | None = None
    """What scales an interval. Without it, all have one width and no limits."""

    @property
    def training(self) -> Examples:
        return self.space.training

    def with_recall(self, recall: float, seed: int) -> "Predictor":
        k = max(self.vote.k, self.vote.plane_rows)
        return replace(self, space=self.space.with_recall(recall, k, seed))

    def answer(self, rows: Features, *, with_shares: bool = False) -> Answers:
        if len(rows) <= _ROWS_PER_BLOCK:
            return self._answer(rows, with_shares)
        # In blocks, so that only the result grows with the number of rows.
        answers = None
        for start in range(0, len(rows), _ROWS_PER_BLOCK):
            block = slice(start, start + _ROWS_PER_BLOCK)
            part = self._answer(rows.take(block), with_shares)
            answers = answers or Answers(
                *(np.empty((len(rows), *a.shape[1:]), a.dtype) for a in part)
            )
            for whole, piece in zip(answers, part, strict=True):
                whole[block] = piece
        assert answers is not None
        return answers

    def probabilities(self, answers: Answers) -> NDArray[np.float64]:
        """The shares of the vote, moved toward the prior but never past the winner's."""
        if not self.smoothing:
            return answers.shares
        winners = np.arange(len(answers.values)), answers.values
        mixed = (1 - self.smoothing) * answers.shares + self.smoothing * self.prior
        top = mixed[winners]
        # The margin outlasts rounding, so that even a tied vote has its winner as the argmax.
        np.minimum(mixed, top[:, None] * (1 - 1e-12), out=mixed)
        mixed[winners] = top
        return mixed / mixed.sum(axis=1, keepdims=True)

    def signals(self, answers: Answers) -> NDArray[np.float64]:
        targets = self.training.targets[answers.indices]
        return signals(answers.values, targets, answers.distances, answers.weights)

    def spreads(self, answers: Answers) -> NDArray[np.float64]:
        """How large each row's error tends to be, up to a common factor."""
        if self.spread is None:
            return np.ones(len(answers.values))
        return self.spread.at(self.signals(answers))

    @cached_property
    def prior(self) -> NDArray[np.float64]:
        """Each class's share of the training rows, or equal shares if the vote is balanced."""
        counts = np.bincount(self.training.targets, minlength=len(self.target.classes)) + 1.0
        return (
            np.full(len(counts), 1 / len(counts)) if self.vote.balanced else counts / counts.sum()
        )

    def _answer(self, rows: Features, with_shares: bool) -> Answers:
        vote = self.vote
        near, found = self.space.neighbors(rows, max(vote.k, vote.plane_rows))
        distances, indices = near[:, : vote.k], found[:, : vote.k]
        weights, shares = vote.weigh(distances), np.empty((len(rows), 0))
        if self.target.task == "regression":
            return Answers(self._values(rows, found, weights), shares, distances, indices, weights)
        labels = self.training.targets[indices]
        if vote.balanced:
            weights *= self._class_weights[labels]
        if with_shares:
            shares = votes.class_shares(labels, weights, len(self.target.classes))
        winners = votes.winning_classes(labels, weights, vote.tie_break)
        return Answers(winners, shares, distances, indices, weights)

    def _values(
        self, rows: Features, found: NDArray[np.intp], weights: NDArray[np.float64]
    ) -> NDArray[np.float64]:
        vote, space = self.vote, self.space
        unit = error_unit(self._target_range)
        targets = self.training.targets[found] / unit
        if vote.plane_rows:
            targets += vote.blend * plane_shifts(
                space.points(rows),
                space.training_points,
                found,
                targets,
                vote.plane_rows,
                vote.ridge,
            )
        means = votes.weighted_means(targets[:, : vote.k], weights)
        # A plane could otherwise answer a count with a negative number.
        return means.clip(*self._target_range / unit) * unit

    @cached_property
    def _class_weights(self) -> NDArray[np.float64]:
        return balancing_weights(self.training.targets, len(self.target.classes))

    @cached_property
    def _target_range(self) -> NDArray[np.float64]:
        return np.array([self.training.targets.min(), self.training.targets.max()])

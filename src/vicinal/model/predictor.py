"""The frozen model: training rows, an encoding, and how the neighbors vote."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vicinal.data.dataset import Examples, Features, Target
from vicinal.estimators import votes
from vicinal.model.encoding import Encoding
from vicinal.search.index import Index

METRIC = "euclidean"


@dataclass(frozen=True)
class Space:
    """The training rows under one encoding. Its index is built on first use and never stored."""

    training: Examples
    encoding: Encoding

    @cached_property
    def _index(self) -> Index:
        return Index(self.encoding.vectors(self.training.features), METRIC)

    def neighbors(self, rows: Features, k: int) -> tuple[NDArray[np.float64], NDArray[np.intp]]:
        return self._index.query(self.encoding.vectors(rows), k)


@dataclass(frozen=True)
class Vote:
    k: int
    weights: votes.Weighting
    tie_break: votes.TieBreak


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
    space: Space
    vote: Vote
    target: Target

    @property
    def training(self) -> Examples:
        return self.space.training

    def answer(self, rows: Features, *, with_shares: bool = False) -> Answers:
        distances, indices = self.space.neighbors(rows, self.vote.k)
        targets = self.training.targets[indices]
        weights = votes.neighbor_weights(distances, self.vote.weights)
        shares = np.empty((len(rows), 0))
        if with_shares:
            shares = votes.class_shares(targets, weights, len(self.target.classes))
        return Answers(self.decide(targets, weights), shares, distances, indices, weights)

    def decide(self, targets: NDArray[Any], weights: NDArray[np.float64]) -> NDArray[Any]:
        """Turn ballots into class numbers or values."""
        if self.target.task == "regression":
            return votes.weighted_means(targets, weights)
        return votes.winning_classes(targets, weights, self.vote.tie_break)

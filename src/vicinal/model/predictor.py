"""The frozen model: training rows, an encoding, and how the neighbors vote."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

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


@dataclass(frozen=True)
class Predictor:
    space: Space
    vote: Vote
    target: Target

    def ballots(self, rows: Features) -> tuple[NDArray[Any], NDArray[np.float64]]:
        """Return the targets and weights of each row's neighbors."""
        distances, indices = self.space.neighbors(rows, self.vote.k)
        weights = votes.neighbor_weights(distances, self.vote.weights)
        return self.space.training.targets[indices], weights

    def decide(self, targets: NDArray[Any], weights: NDArray[np.float64]) -> NDArray[Any]:
        """Turn ballots into class numbers or values."""
        if self.target.task == "regression":
            return votes.weighted_means(targets, weights)
        return votes.winning_classes(targets, weights, self.vote.tie_break)

    def shares(self, targets: NDArray[Any], weights: NDArray[np.float64]) -> NDArray[np.float64]:
        """Turn ballots into each class's share of the vote."""
        return votes.class_shares(targets, weights, len(self.target.classes))

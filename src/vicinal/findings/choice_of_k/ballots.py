"""The model's vote, stopped after each number of neighbors."""

from typing import Any, NamedTuple

from numpy.typing import NDArray

from vicinal.base.arrays import Floats, Integers, error_unit
from vicinal.data.dataset import Features
from vicinal.learning import votes
from vicinal.learning.plane import plane_shifts
from vicinal.learning.training_set import balancing_weights
from vicinal.model.predictor import Predictor


class Ballots(NamedTuple):
    """What each neighbor of some rows votes for, and with what weight, nearest first.

    No weight depends on k, so at the model's own k the answers are the model's, bit for bit.
    Values are in `unit`, and have been moved along the model's plane.
    """

    model: Predictor
    choices: NDArray[Any]
    weights: Floats
    unit: float = 1.0

    def answers(self, k: int) -> NDArray[Any]:
        choices, weights, target = self.choices[:, :k], self.weights[:, :k], self.model.target
        if target.task != "regression":
            tie_break = self.model.vote.tie_break
            return votes.winning_classes(choices, weights, tie_break, len(target.classes))
        known, means = self.model.training.targets, votes.weighted_means(choices, weights)
        return means.clip(known.min() / self.unit, known.max() / self.unit) * self.unit


def cast_ballots(model: Predictor, rows: Features, distances: Floats, indices: Integers) -> Ballots:
    """`indices` must hold as many neighbors as the model's plane needs, or all that there are."""
    vote, space, known = model.vote, model.space, model.training.targets
    weights = vote.weigh(distances)
    if model.target.task != "regression":
        if vote.balanced:
            weights *= balancing_weights(known, len(model.target.classes))[known[indices]]
        return Ballots(model, known[indices], weights)
    unit = error_unit(known)
    values = known[indices] / unit
    if vote.plane_rows:
        points = space.points(rows), space.training_points
        values += vote.blend * plane_shifts(*points, indices, values, vote.plane_rows, vote.ridge)
    return Ballots(model, values, weights, unit)

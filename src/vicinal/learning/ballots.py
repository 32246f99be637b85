"""The ballots of some rows' neighbors, and how they are counted."""

from typing import NamedTuple

import numpy as np

from vicinal.base.arrays import Array, Floats
from vicinal.learning import votes
from vicinal.learning.votes import TieBreak


class Rules(NamedTuple):
    """How a model counts. Values, if `n_classes` is 0, are in `unit` and stay within `limits`."""

    n_classes: int
    tie_break: TieBreak
    limits: Floats
    unit: float


class Ballots(NamedTuple):
    """What each neighbor of some rows votes for, and with what weight, nearest first.

    `adjustments` has the shape (rows, outputs, neighbors). A voter moves by them, from its value or
    from a vote of 1 for its class. With no outputs, no voter moves.
    """

    rules: Rules
    choices: Array
    weights: Floats
    adjustments: Floats

    def answers(self, k: int) -> Array:
        """Count the first `k` ballots of each row."""
        choices, weights = self.choices[:, :k], self.weights[:, :k]
        n_classes, tie_break, limits, unit = self.rules
        if not n_classes:
            if self.adjustments.shape[1]:
                choices = choices + self.adjustments[:, 0, :k]
            # A moved voter could otherwise answer a count with a negative number.
            return votes.weighted_means(choices, weights).clip(*limits) * unit
        winners = votes.winning_classes(choices, weights, tie_break, n_classes)
        if not self.adjustments.shape[1]:
            return winners
        shares = self.shares(k)
        still_leads = shares[np.arange(len(shares)), winners] == shares.max(axis=1)
        return np.where(still_leads, winners, shares.argmax(axis=1))

    def shares(self, k: int) -> Floats:
        """Each class's share of each row's first `k` ballots. None is negative."""
        weights = self.weights[:, :k]
        shares = votes.class_shares(self.choices[:, :k], weights, self.rules.n_classes)
        if outputs := self.adjustments.shape[1]:
            moves = votes.weighted_means(self.adjustments[:, :, :k], weights[:, None])
            shares[:, :outputs] = np.maximum(shares[:, :outputs] + moves, 0)
            shares /= shares.cumsum(axis=1)[:, -1:]
        return shares

    def adjustments_to(self, answers: Array, k: int) -> Floats:
        """How far each voter has moved, in the target's unit or in its vote for the answered class.

        With them, the weighted mean of the voters is the answer, or that class's share of the vote.
        """
        rows, choices, unit = np.arange(len(answers)), self.choices[:, :k], self.rules.unit
        if not (outputs := self.adjustments.shape[1]):
            return np.zeros(choices.shape)
        if self.rules.n_classes:
            own = self.adjustments[rows, answers % outputs, :k] * (answers < outputs)[:, None]
            choices, means = choices == answers[:, None], self.shares(k)[rows, answers]
        else:
            own, means = self.adjustments[:, 0, :k], answers / unit
        # Where an answer was cut to its range, all voters move back by the same amount.
        cut = means - votes.weighted_means(choices + own, self.weights[:, :k])
        return (own + cut[:, None]) * unit

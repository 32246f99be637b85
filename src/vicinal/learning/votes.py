"""Counting votes: from a query's neighbors to its answer.

Every table here has one row a query and one column a neighbor, nearest first. Labels are class
numbers from 0. Sums run left to right, never pairwise, so the running sums of the tuned estimators
reproduce them bit for bit, and trailing neighbors of zero weight change nothing.
"""

from typing import Literal, NamedTuple

import numpy as np

from vicinal.base.arrays import Array, Floats, Integers
from vicinal.kernels.learning import add_by_bin

Weighting = Literal["uniform", "distance"]
TieBreak = Literal["first", "last", "nearest"]
WEIGHTINGS: tuple[Weighting, ...] = ("uniform", "distance")
TIE_BREAKS: tuple[TieBreak, ...] = ("first", "last", "nearest")


class Rules(NamedTuple):
    """How a model counts. Values, if `n_classes` is 0, are in `unit` and stay within `limits`."""

    n_classes: int
    tie_break: TieBreak
    limits: Floats
    unit: float


class Ballots(NamedTuple):
    """What each neighbor of some rows votes for, and with what weight, nearest first.

    `adjustments` has the shape (rows, outputs, neighbors), and may have no outputs. They are added
    to a voter's value, or to its vote of 1 for its class and 0 for the others.
    """

    rules: Rules
    choices: Array
    weights: Floats
    adjustments: Floats

    def answers(self, k: int) -> Array:
        """Count the first `k` ballots of each row."""
        choices, weights = self.choices[:, :k], self.weights[:, :k]
        n_classes, tie_break, limits, unit = self.rules
        is_adjusted = self.adjustments.shape[1] > 0
        if n_classes and is_adjusted:
            return self.winners_and_shares(k)[0]
        if n_classes:
            return winning_classes(choices, weights, tie_break, n_classes)
        values = choices + self.adjustments[:, 0, :k] if is_adjusted else choices
        # An adjusted voter could otherwise answer a count with a negative number.
        return weighted_means(values, weights).clip(*limits) * unit

    def shares(self, k: int) -> Floats:
        """Each class's share of each row's first `k` ballots. None is negative."""
        return self.winners_and_shares(k)[1]

    def winners_and_shares(self, k: int) -> tuple[Integers, Floats]:
        choices, weights = self.choices[:, :k], self.weights[:, :k]
        shares = _totals(choices, weights, self.rules.n_classes)
        winners = _leaders(choices, shares, self.rules.tie_break)
        shares /= _ordered_sums(weights)[:, None]
        if outputs := self.adjustments.shape[1]:
            moves = weighted_means(self.adjustments[:, :, :k], weights[:, None])
            shares[:, :outputs] = np.maximum(shares[:, :outputs] + moves, 0)
            shares /= _ordered_sums(shares)[:, None]
            still_leads = shares[np.arange(len(shares)), winners] == shares.max(axis=1)
            winners = np.where(still_leads, winners, shares.argmax(axis=1))
        return winners, shares

    def adjustments_to(self, answers: Array, k: int) -> Floats:
        """Each voter's adjustment, in the target's unit or in its vote for the answered class.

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
        cut = means - weighted_means(choices + own, self.weights[:, :k])
        return (own + cut[:, None]) * unit


def neighbor_weights(distances: Floats, weighting: Weighting) -> Floats:
    """Weigh neighbors equally, or by inverse distance with exact matches taking all the weight.

    Inverse distances are multiplied by the nearest distance. That keeps them in [0, 1] where
    1/distance would overflow, and makes a neighbor's weight the same at every k.
    Under either weighting, a neighbor at infinity has no weight unless none is nearer.
    """
    if weighting not in WEIGHTINGS:
        raise ValueError(f"weighting must be one of {WEIGHTINGS}, got {weighting!r}.")
    weights = np.ones(distances.shape)
    nearest = distances[:, :1]
    if weighting == "distance":
        # Skipping the neighbors as near as the nearest avoids 0/0 and inf/inf.
        np.divide(nearest, distances, out=weights, where=distances > nearest)
    elif (distances[:, -1:] == np.inf).any():
        weights[(distances == np.inf) & (nearest < np.inf)] = 0
    return weights


def class_shares(labels: Integers, weights: Floats, n_classes: int) -> Floats:
    """Return each class's share of each query's vote, with shape (queries, classes)."""
    shares = _totals(labels, weights, n_classes)
    shares /= _ordered_sums(weights)[:, None]
    return shares


def winning_classes(
    labels: Integers, weights: Floats, tie_break: TieBreak = "first", n_classes: int | None = None
) -> Integers:
    """Return the class with the most weight for each query.

    A tied vote goes to the lowest class ("first"), the highest ("last"), or the tied class that
    holds the nearest neighbor ("nearest"). Giving `n_classes` only saves time.
    """
    if n_classes and n_classes <= 8 * labels.shape[1] and tie_break in TIE_BREAKS:
        return _leaders(labels, _totals(labels, weights, n_classes), tie_break)
    slots = class_slots(labels)
    queries = np.arange(len(labels))
    support = _totals(slots, weights, labels.shape[1])[queries[:, None], slots]
    leading = support == support.max(axis=1, keepdims=True)
    ranks = np.where(leading, tie_ranks(labels, slots, tie_break), np.iinfo(np.intp).max)
    return labels[queries, ranks.argmin(axis=1)]


def weighted_means(targets: Floats, weights: Floats) -> Floats:
    """Return the weighted mean of each query's neighbor targets."""
    return _ordered_sums(weights * targets) / _ordered_sums(weights)


def class_slots(labels: Integers) -> Integers:
    """For each neighbor, return the column where its class first appears in its row.

    Tallying by slot takes one cell a neighbor, however many classes there are.
    """
    queries = np.arange(len(labels))[:, None]
    order = labels.argsort(axis=1, kind="stable")
    grouped = labels[queries, order]
    group_starts = np.zeros(labels.shape, np.intp)
    group_starts[:, 1:] = (grouped[:, 1:] != grouped[:, :-1]) * np.arange(1, labels.shape[1])
    np.maximum.accumulate(group_starts, axis=1, out=group_starts)
    slots = np.empty(labels.shape, np.intp)
    slots[queries, order] = order[queries, group_starts]
    return slots


def tie_ranks(labels: Integers, slots: Integers, tie_break: TieBreak) -> Integers:
    """Rank each neighbor's class: of classes with equal votes, the lowest rank wins."""
    if tie_break not in TIE_BREAKS:
        raise ValueError(f"tie_break must be one of {TIE_BREAKS}, got {tie_break!r}.")
    if tie_break == "nearest":
        return slots
    ranks = labels.astype(np.intp, copy=False)
    return ranks if tie_break == "first" else -ranks


def _leaders(labels: Integers, totals: Floats, tie_break: TieBreak) -> Integers:
    """The `winning_classes`, given every class's total."""
    if tie_break == "first":
        return totals.argmax(axis=1)
    if tie_break == "last":
        return totals.shape[1] - 1 - totals[:, ::-1].argmax(axis=1)
    queries = np.arange(len(labels))
    return labels[queries, totals[queries[:, None], labels].argmax(axis=1)]


def _totals(bins: Integers, weights: Floats, n_bins: int) -> Floats:
    """Sum each row's weights by bin."""
    bins, weights = np.ascontiguousarray(bins, np.int64), np.ascontiguousarray(weights, np.float64)
    totals = np.zeros((len(bins), n_bins))
    if bins.shape != weights.shape or not add_by_bin(bins, weights, totals):
        raise ValueError(f"Each weight needs a label from 0 to {n_bins - 1}.")
    return totals


def _ordered_sums(values: Floats) -> Floats:
    # np.sum adds pairwise, in an order that depends on the number of columns.
    return values.cumsum(axis=-1)[..., -1]

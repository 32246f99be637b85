"""The loss of every k and both weightings, from one table of neighbors.

The caller finds each query's K nearest training rows, leaving out the query's own row (and its
twins, if it likes). The first k of them are the k nearest, so running sums give the answer of
`votes` at every k <= K, bit for bit. A table of losses has shape (2, K): `losses[w, k - 1]` is
the loss of k neighbors under `WEIGHTINGS[w]`.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from vicinal.base.arrays import Floats, Integers, error_unit
from vicinal.learning.votes import (
    WEIGHTINGS,
    TieBreak,
    Weighting,
    class_slots,
    neighbor_weights,
    tie_ranks,
)

# Small enough that a block's temporaries stay in cache.
_CELLS_PER_BLOCK = 1 << 17


class Choice(NamedTuple):
    """The best setting. Its loss was chosen for being lowest, so it is an optimistic estimate."""

    k: int
    weights: Weighting
    loss: float


def best_choice(losses: Floats) -> Choice:
    """Pick the lowest loss; among equals the smallest k, and then uniform weights."""
    column, row = divmod(int(losses.T.argmin()), len(WEIGHTINGS))
    return Choice(column + 1, WEIGHTINGS[row], float(losses[row, column]))


def classification_losses(
    distances: Floats,
    neighbor_labels: Integers,
    own_labels: Integers,
    tie_break: TieBreak = "first",
) -> Floats:
    """Return the error rate of each weighting and k.

    `distances` and `neighbor_labels` have shape (queries, K), and `own_labels` (queries,).
    """
    mistakes = np.zeros((len(WEIGHTINGS), distances.shape[1]))
    for block in query_blocks(distances):
        winners = winners_by_k(distances[block], neighbor_labels[block], tie_break)
        mistakes += (winners != own_labels[block, None]).sum(axis=1)
    return mistakes / len(distances)


def regression_losses(distances: Floats, neighbor_targets: Floats, own_targets: Floats) -> Floats:
    """Return the root mean squared error of each weighting and k.

    `distances` and `neighbor_targets` have shape (queries, K), and `own_targets` (queries,).
    """
    unit = max(error_unit(neighbor_targets), error_unit(own_targets))
    squares = np.zeros((len(WEIGHTINGS), distances.shape[1]))
    for block in query_blocks(distances):
        means = means_by_k(distances[block], neighbor_targets[block])
        squares += np.square((means - own_targets[block, None]) / unit).sum(axis=1)
    return np.sqrt(squares / len(distances)) * unit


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


def tie_ends(distances: Floats) -> Integers:
    """For each neighbor, return the last column of its row that has the same distance."""
    last = distances.shape[1] - 1
    ends = np.full(distances.shape, last)
    ends[:, :-1] = np.where(distances[:, :-1] < distances[:, 1:], np.arange(last), last)
    return np.minimum.accumulate(ends[:, ::-1], axis=1)[:, ::-1]


def query_blocks(distances: Floats) -> Iterator[slice]:
    """Split a table's queries into blocks, to bound the memory of the running sums."""
    if distances.size == 0:
        raise ValueError("Leave-one-out needs at least one query with at least one neighbor.")
    step = max(256, _CELLS_PER_BLOCK // distances.shape[1])
    for start in range(0, len(distances), step):
        yield slice(start, start + step)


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

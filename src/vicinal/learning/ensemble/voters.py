"""An ensemble at work: how it weighs and moves the neighbors that a search has found."""

from typing import Any

import numpy as np

from vicinal.base.arrays import Array, Floats, Integers, Mask, Singles
from vicinal.base.threads import spans
from vicinal.data.dataset import Examples, Features
from vicinal.kernels.ensemble import add_neural_weights
from vicinal.learning.ballots import Ballots
from vicinal.learning.ensemble.members import Ensemble, Mix
from vicinal.learning.vote_tuning import Vote

_ROWS_PER_BLOCK, _MOST_PLACED_AT_ONCE = 20_000, 100_000
# Fewer rows say too little of a level to be worth the loss of the ensemble near them.
_ROWS_OF_A_LEVEL = 5


class Voters:
    """The training rows as an ensemble sees them. Each is placed when it is first needed."""

    def __init__(self, ensemble: Ensemble, training: Examples, unit: float) -> None:
        self._ensemble, self._training, self._unit = ensemble, training, unit
        self._placed = ensemble.empty_placement(len(training))
        self._is_placed = np.zeros(len(training), bool)
        self._new_levels = _new_levels(training.features.categories, len(ensemble.left_out))
        self._is_new = self._have_new_levels(training.features)
        if ensemble.n_classes:
            self._is_new |= training.targets >= ensemble.n_classes

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle may be mapped to read-only memory, so it holds nothing that is filled later."""
        return Voters, (self._ensemble, self._training, self._unit)

    def place(self, indices: Integers) -> None:
        new, (vectors, trend) = np.unique(indices[~self._is_placed[indices]]), self._placed
        # A command asks only once. A program that asks again is quicker with all rows placed.
        if len(new) and len(vectors) <= _MOST_PLACED_AT_ONCE and self._is_placed.any():
            new = np.flatnonzero(~self._is_placed)
        for block in spans(len(new), _ROWS_PER_BLOCK):
            rows = self._training.features.take(new[block])
            vectors[new[block]], trend[new[block]] = self._ensemble.place(rows, self._unit)
            self._is_placed[new[block]] = True

    def ballots(
        self, rows: Features, indices: Integers, vote: Vote, plain: Ballots, factors: Floats
    ) -> Ballots:
        """Mix the ensemble into the ballots of the plain `vote`, whose weights hold the `factors`.

        Their adjustments must be the local linear fit's whole shifts.
        """
        self.place(indices)
        mix, own = self._ensemble.mix, self._ensemble.place(rows, self._unit)
        shares, shifts = vote.shares(plain.weights), plain.adjustments
        if vote.k < mix.k:
            shares[:, vote.k :] = 0
        weights, adjustments = (1 - mix.neural) * shares, mix.blend * shifts
        # The ensemble would overrule a class or a level that joined after it was learned.
        is_new = self._is_new[indices]
        is_plain = is_new[:, : vote.k].any(axis=1) | self._have_new_levels(rows)
        if mix.neural:
            factors = factors * (~is_new | is_plain[:, None])
            neural = neural_weights(own.vectors, self._placed.vectors, indices, factors, mix)
            weights += mix.neural * neural
        if self._ensemble.trends:
            moves, pulls = moves_and_pulls(own.trend, self._placed.trend, indices, plain.choices)
            adjustments = (adjustments if vote.plane_rows else 0) + mix.move * moves
            adjustments += mix.pull * pulls
        if is_plain.any():
            weights[is_plain] = shares[is_plain]
            adjustments[is_plain] = vote.blend * shifts[is_plain] if vote.plane_rows else 0
        return plain._replace(weights=weights, adjustments=adjustments)

    def _have_new_levels(self, rows: Features) -> Mask:
        found = np.zeros(len(rows), bool)
        for column, levels in self._new_levels.items():
            found |= np.isin(rows.categories[:, column], levels)
        return found


def _new_levels(categories: Array, n_learned: int) -> dict[int, Array]:
    """By category column, the levels that only the rows after the first `n_learned` have."""
    learned, later = np.split(categories, [n_learned])
    levels = {}
    for column in range(later.shape[1] if len(later) else 0):
        found, counts = np.unique(later[:, column], return_counts=True)
        if len(new := np.setdiff1d(found[counts >= _ROWS_OF_A_LEVEL], learned[:, column])):
            levels[column] = new
    return levels


def neural_weights(
    queries: Singles, voters: Singles, indices: Integers, factors: Floats, mix: Mix
) -> Floats:
    """The mean of the weights that the networks give each neighbor, times its factor.

    Those of a query's first `mix.k` neighbors sum to 1.
    """
    weights, (_, depth) = np.zeros(indices.shape), indices.shape
    found = np.ascontiguousarray(indices, np.int64), np.ascontiguousarray(factors)
    squarings, k = mix.power.bit_length() - 1, min(mix.k, depth)
    add_neural_weights(queries, voters, *found, mix.offset, squarings, k, np.empty(depth), weights)
    return weights / queries.shape[1]


def moves_and_pulls(
    queries: Floats, voters: Floats, indices: Integers, targets: Array
) -> tuple[Floats, Floats]:
    """The trend's rise from each voter to its query, and the gap from the voter's target to it.

    `queries` and `voters` hold the trend's values. The results have the shape (queries, outputs,
    neighbors).
    """
    here, there = queries[:, :, None], voters.take(indices, 0).transpose(0, 2, 1)
    own = targets[:, None]
    if queries.shape[1] > 1:
        own = own == np.arange(queries.shape[1])[:, None]
    return here - there, here - own

"""The frozen ensemble, and how it weighs and adjusts the neighbors that a search has found.

Each network weighs the k nearest rows by its own distance. It does not search, since a search for
each network changed the error by less than 1%. With T for the mean of the trends, a voter's target
y then becomes

    y + move * (T(query) - T(voter)) + pull * (T(query) - y) + blend * (the local fit's rise).

`move` keeps the voter's own residual, and `pull` shrinks it, which helps where targets are noisy.
For classes, y is 1 for the voter's class and 0 for the others, and T gives probabilities. So the
answer is still a weighted vote of real training rows.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from vicinal.base.arrays import Array, Floats, Integers, Mask, Singles, is_sparse
from vicinal.base.cores import thread_count
from vicinal.base.threads import run, spans
from vicinal.data.dataset import Examples, Features, Schema
from vicinal.kernels.ensemble import add_neural_weights
from vicinal.learning.distances.base import Distance, has_form
from vicinal.learning.ensemble.network import Inputs, Network
from vicinal.learning.ensemble.trend import Trend
from vicinal.learning.training_set import TrainingSet
from vicinal.learning.vote_tuning import Vote
from vicinal.learning.votes import Ballots

NO_MEMBER, EVERY_MEMBER = -1, -2
POWERS = (8, 64)

_ROWS_PER_BLOCK, _SECONDS_PER_ROW = 512, 1e-5
_VOTERS_PER_BLOCK, _MOST_VOTERS_AT_ONCE = 20_000, 100_000
_FARTHEST = 1e30
# Fewer rows say too little of a level to be worth the loss of the ensemble near them.
_ROWS_OF_A_LEVEL = 5


@dataclass(frozen=True)
class Mix:
    """How much each part of an ensemble counts among the `k` nearest rows.

    The neural distances give the share `neural` of each weight, in proportion to
    `(distance + offset) ** -power`, and the plain vote gives the rest.
    """

    k: int
    neural: float
    power: int
    offset: float
    blend: float = 0.0
    move: float = 0.0
    pull: float = 0.0

    @property
    def trend_share(self) -> float:
        """How much of a change in the trend at the query reaches the answer."""
        return round(self.move + self.pull, 6)


class Outputs(NamedTuple):
    """For some rows, the vector that each network gives, and the mean of the trends."""

    vectors: Singles
    trend: Floats


@dataclass(frozen=True)
class Ensemble:
    """Networks and trends that read the vectors of an `encoder`, which hardly any label has shaped.

    Member i is the i-th of each list, and either may be empty. `left_out` names, for each training
    row, the member that did not learn from it, or else `NO_MEMBER` or `EVERY_MEMBER`. Classes past
    the first `n_classes` were added later.
    """

    encoder: Distance
    inputs: Inputs
    networks: tuple[Network, ...]
    trends: tuple[Trend, ...]
    mix: Mix
    left_out: Array
    n_classes: int

    @property
    def trend_width(self) -> int:
        return self.trends[0].width if self.trends else 0

    def at(self, rows: Features, unit: float) -> Outputs:
        """A trend's values are in `unit`."""
        outputs = self.zeros(len(rows))

        def fill(block: slice) -> None:
            encoded = encode(self.encoder, rows.take(block))
            inputs = self.inputs.at(encoded)
            for member, network in enumerate(self.networks):
                outputs.vectors[block, member] = network.at(inputs)
            for trend in self.trends:
                outputs.trend[block] += trend.at(encoded, unit) / len(self.trends)

        blocks = spans(len(rows), _ROWS_PER_BLOCK)
        run(fill, blocks, thread_count(None), len(rows) * _SECONDS_PER_ROW)
        return outputs

    def zeros(self, count: int) -> Outputs:
        shape = count, len(self.networks), self.networks[0].width if self.networks else 0
        return Outputs(np.zeros(shape, np.float32), np.zeros((count, self.trend_width)))

    def only(self, member: int, training: TrainingSet) -> Self:
        """One member, which is fit to answer the training rows that it left out."""
        known = np.ones(len(training), bool)
        known[: len(self.left_out)] = self.left_out != member
        own, encoder = slice(member, member + 1), self.encoder.for_fold(training, known)
        return replace(self, encoder=encoder, networks=self.networks[own], trends=self.trends[own])

    def with_times_of(self, rows: Features) -> Self:
        """The same ensemble, for voters that more rows have joined."""
        return replace(self, encoder=self.encoder.with_times_of(rows))

    def without_columns(self, schema: Schema, names: Collection[str]) -> Self:
        return replace(self, encoder=self.encoder.without_columns(schema, names))

    def is_sound(self, schema: Schema, rows: Features) -> bool:
        if not self.encoder.is_sound(schema):
            return False
        mix, networks, trends, classes = self.mix, self.networks, self.trends, schema.target.classes
        width = encode(self.encoder, rows.take(slice(1))).shape[1]
        return bool(
            self.inputs.is_sound(width)
            and all(each.is_sound(len(self.inputs.columns)) for each in networks)
            and all(each.is_sound(width) for each in trends)
            and len({each.width for each in networks}) == bool(mix.neural)
            and len({each.link for each in trends}) == bool(mix.trend_share)
            and all((each.link in ("logit", "softmax")) == bool(classes) for each in trends)
            and all(each.width == max(1, self.n_classes) for each in trends)
            and self.n_classes in range(bool(classes), len(classes) + 1)
            and mix.power in POWERS
            and 0 < mix.offset < np.inf
            and all(0 <= each <= 1 for each in (mix.neural, mix.blend, mix.move, mix.pull))
            and has_form(self.left_out, np.int8, len(rows))
            and np.isin(self.left_out, range(EVERY_MEMBER, max(len(networks), len(trends)))).all()
        )


class EnsembleVote:
    """Applies an ensemble. It keeps each training row's outputs from when they are first needed."""

    def __init__(self, ensemble: Ensemble, training: Examples, unit: float) -> None:
        self._ensemble, self._training, self._unit = ensemble, training, unit
        self._outputs, self._is_ready = ensemble.zeros(len(training)), np.zeros(len(training), bool)
        self._new_levels = _new_levels(training.features.categories, len(ensemble.left_out))
        self._is_new = self._have_new_levels(training.features)
        if ensemble.n_classes:
            self._is_new |= training.targets >= ensemble.n_classes

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle may be mapped to read-only memory, so it holds nothing that is filled later."""
        return EnsembleVote, (self._ensemble, self._training, self._unit)

    def prepare(self, indices: Integers) -> None:
        new, (vectors, trend) = np.unique(indices[~self._is_ready[indices]]), self._outputs
        # A command asks only once. A program that asks again is quicker with all rows ready.
        if len(new) and len(vectors) <= _MOST_VOTERS_AT_ONCE and self._is_ready.any():
            new = np.flatnonzero(~self._is_ready)
        for block in spans(len(new), _VOTERS_PER_BLOCK):
            rows = self._training.features.take(new[block])
            vectors[new[block]], trend[new[block]] = self._ensemble.at(rows, self._unit)
            self._is_ready[new[block]] = True

    def ballots(
        self,
        rows: Features,
        indices: Integers,
        vote: Vote,
        plain: Ballots,
        class_weights: Floats,
        local_shifts: Callable[[], Floats],
    ) -> Ballots:
        """Mix the ensemble into the `plain` ballots of the `vote`, which have no adjustments."""
        self.prepare(indices)
        mix, own, voters = self._ensemble.mix, self._ensemble.at(rows, self._unit), self._outputs
        # The ensemble would overrule a class or a level that joined after it was learned.
        is_new, fit = self._is_new[indices], vote.local_fit
        is_plain = is_new[:, : vote.k].any(axis=1) | self._have_new_levels(rows)
        shares, shifts = vote.shares(plain.weights), plain.adjustments
        if vote.k < mix.k:
            shares[:, vote.k :] = 0
        if fit.neighbors:
            is_needed = mix.blend or is_plain.any()
            shifts = local_shifts() if is_needed else np.zeros_like(shares)[:, None]
        weights, adjustments = (1 - mix.neural) * shares, mix.blend * shifts
        if mix.neural:
            factors = class_weights * (~is_new | is_plain[:, None])
            neural = neural_weights(own.vectors, voters.vectors, indices, factors, mix)
            weights += mix.neural * neural
        if self._ensemble.trends:
            moves, pulls = moves_and_pulls(own.trend, voters.trend, indices, plain.choices)
            adjustments = (adjustments if fit.neighbors else 0) + mix.move * moves
            adjustments += mix.pull * pulls
        if is_plain.any():
            weights[is_plain] = shares[is_plain]
            adjustments[is_plain] = fit.blend * shifts[is_plain] if fit.neighbors else 0
        return plain._replace(weights=weights, adjustments=adjustments)

    def _have_new_levels(self, rows: Features) -> Mask:
        found = np.zeros(len(rows), bool)
        for column, levels in self._new_levels.items():
            found |= np.isin(rows.categories[:, column], levels)
        return found


def encode(encoder: Distance, rows: Features) -> Singles:
    """The encoder's vectors, as the dense rows that the networks and trends read."""
    if is_sparse(rows.embedded):  # These are TF-IDF vectors by the model's larger vocabulary.
        rows = Features(rows.numbers, rows.categories, rows.texts)
    vectors = encoder.transform(rows)
    vectors = vectors.toarray() if is_sparse(vectors) else vectors
    return vectors.clip(-_FARTHEST, _FARTHEST).astype(np.float32, "C")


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

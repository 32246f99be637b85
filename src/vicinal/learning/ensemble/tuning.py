"""Learning an ensemble, and choosing on held-out rows how much each of its parts counts.

Each of four members learns without one fold, and stops when its loss there no longer falls. That
fold's rows, answered by the member and the distance that did not learn from them, then choose the
`Mix`. The ensemble is kept only if it beats the plain vote on them.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np

from vicinal.base import progress
from vicinal.base.arrays import Array, Floats, Integers, Mask, Singles, error_unit
from vicinal.base.cores import thread_count
from vicinal.base.threads import in_threads, one_blas_thread
from vicinal.data.dataset import Schema
from vicinal.learning.distances.base import Distance
from vicinal.learning.distances.weighted import untrained_distance
from vicinal.learning.ensemble.members import (
    EVERY_MEMBER,
    NO_MEMBER,
    POWERS,
    Ensemble,
    Mix,
    encode,
    moves_and_pulls,
    neural_weights,
)
from vicinal.learning.ensemble.network import Inputs, Network, Size, learn_network
from vicinal.learning.ensemble.trend import MOST_CLASSES, Trend, learn_trend
from vicinal.learning.folds import Fold, Neighbors, common_depth, find_neighbors, held_out_folds
from vicinal.learning.training_set import FOLDS, TrainingSet
from vicinal.learning.vote_tuning import K_TOLERANCE, KS, Vote, tolerated_loss
from vicinal.learning.votes import class_shares
from vicinal.learning.words import learn_vocabulary
from vicinal.search.index import Index

MOST_ROWS = 60_000

_FEWEST_ROWS, _ROWS_FOR_AN_ENCODER = 100, 20_000
_MOST_LEVELS, _MOST_COLUMNS, _MOST_TERMS = 32, 1000, 1000
_FLAG_SCALE, _TEXT_WEIGHT, _WIDE_VARIANCE = 2.0, 2.0, 32
_FOR_TABLES, _FOR_WIDE_ROWS = Size(16, 64, 800), Size(32, 256, 2500)
_MOST_CELLS, _MOST_QUERIES, _MEMBERS = 25_000_000, 4000, 4
_MOST_SHARES = 400_000
_FEWEST_FOR_NEIGHBORHOODS, _NEIGHBORHOODS, _NEIGHBORHOOD = 1500, 1500, 24
_FEWER_VOTERS = (10, 30)
_SHARPNESS = (0.5, 0.7, 1, 1.4, 2, 3, 4, 6)
_TENTHS = np.linspace(0, 1, 11)
_MOST_PULL = 0.5  # so that the voters decide at least half of the residual
# The neural share, blend, move and pull that usually do well, and how many rows that is worth.
_USUAL, _USUAL_ROWS = np.array([0.6, 0.3, 0.3, 0.15]), 50
# The members have not seen the latest rows, so they must earn the shares that overrule those.
_USUAL_IN_TIME = _USUAL * [0, 1, 1, 0]


class _Member(NamedTuple):
    """What was learned without a fold's rows, and its outputs for every row."""

    network: Network
    trend: Trend | None
    vectors: Singles
    values: Floats


class _HeldOutFold(NamedTuple):
    """Held-out rows with their neighbors, the local linear fit's shifts, and their member."""

    found: Neighbors
    shifts: Floats
    member: _Member


def table_encoder(
    training: TrainingSet, distance: Distance, schema: Schema, instants: Integers
) -> Distance | None:
    """Encode the columns on which the model's `distance` depends, since it keeps no others."""
    if training.n_columns > _MOST_COLUMNS:
        return None
    encoder = untrained_distance(training.sample(_ROWS_FOR_AN_ENCODER), _MOST_LEVELS)
    encoder = encoder.with_time_limits(instants, training.features)
    encoder = encoder.ignoring(schema, distance.unweighted_columns(schema))
    count, weight = (_ROWS_FOR_AN_ENCODER, _TEXT_WEIGHT) if distance.uses_texts else (0, 0.0)
    texts = training.features.texts[:count, : len(distance.vocabulary.terms)]
    return replace(encoder, text_weight=weight, vocabulary=learn_vocabulary(texts, _MOST_TERMS))


def learn_ensemble(
    training: TrainingSet,
    distance: Distance,
    vote: Vote,
    encoder: Distance,
    rng: np.random.Generator,
    held_out: Sequence[Distance] = (),
    known: TrainingSet | None = None,
    mix: Mix | None = None,
) -> Ensemble | None:
    """Learn a member without each fold. Give None unless they improve the vote on held-out rows.

    `held_out` holds the distance as it was learned without each of the first folds. Where the
    groups are a guess, `known` holds the same rows with only the certain groups. A `mix` that is
    given is kept without a test.
    """
    width = encode(encoder, training.features.take(slice(1))).shape[1]
    rows = training.first(np.arange(len(training)), min(MOST_ROWS, _MOST_CELLS // width))
    sample = training.take(rows)
    if len(sample.typical_rows) < _FEWEST_ROWS or not np.ptp(sample.targets):
        return None
    most = min(_MOST_QUERIES, _MOST_SHARES // max(1, sample.n_classes))
    folds = [fold for fold in held_out_folds(sample, max(2, most)) if len(fold.queries)]
    if not folds or min(fold.known.sum() for fold in folds) < _FEWEST_ROWS // 4:
        return None
    # Rows in time have only two folds, which then give two members each.
    inputs, members = _learn_members(sample, distance, encoder, (folds * _MEMBERS)[:_MEMBERS], rng)
    if mix is None:
        depth = common_depth(sample, folds, KS[-1])
        asked = list(zip(folds, held_out or [distance] * len(folds), members, strict=False))
        views = [sample] if known is None else [sample, known.take(rows)]
        tests = [[_held_out_fold(view, vote, depth, *each) for each in asked] for view in views]
        if (mix := _choose_mix(sample, vote, tests)) is None:
            return None
    left_out = _left_out(training, rows, folds)
    networks = tuple(each.network for each in members if mix.neural)
    trends = tuple(each.trend for each in members if each.trend and mix.trend_share)
    mix = replace(mix, k=min(max(mix.k, vote.k), len(training)))
    encoder = encoder.for_fold(training)
    return Ensemble(encoder, inputs, networks, trends, mix, left_out, training.n_classes)


def _left_out(training: TrainingSet, sampled: Integers, folds: list[Fold]) -> Array:
    """For each row, the last member that learned only from other groups and earlier times."""
    unseen = []
    for fold in folds:
        known = sampled[fold.known]
        unseen.append(~np.isin(training.groups, training.groups[known]))
        if training.times is not None and training.times[known].max() < training.times.max():
            unseen[-1] &= training.times > training.times[known].max()
    last = len(folds) - 1 - np.argmax(unseen[::-1], axis=0)
    kinds = np.all(unseen, axis=0), np.any(unseen, axis=0)
    return np.select(kinds, [EVERY_MEMBER, last], NO_MEMBER).astype(np.int8)


# The members


def _learn_members(
    training: TrainingSet,
    distance: Distance,
    encoder: Distance,
    folds: list[Fold],
    rng: np.random.Generator,
) -> tuple[Inputs, list[_Member]]:
    encoded = encode(encoder, training.features)
    scale, size, n_for_trees = _FLAG_SCALE, _FOR_TABLES, encoder.width  # Trees split on no text.
    if encoder.takes_wide_rows:
        scale = np.sqrt(_WIDE_VARIANCE / (encoded.var(axis=0).sum() or 1))
        size, n_for_trees = _FOR_WIDE_ROWS, 0
    inputs, nearest = Inputs.of(encoded, encoder.n_numbers, scale), _nearest(training, distance)
    n_plain = encoded.shape[1]
    shared = None if encoder.has_target_means else inputs.at(encoded)

    def learn(job: tuple[Fold, np.random.Generator]) -> _Member:
        (held_out, _, is_known), rng = job
        known, around = np.flatnonzero(is_known), _neighborhoods(nearest, is_known)
        learned, voting = _cross_fitted(training, encoder, is_known, encoded)
        read = inputs.at(learned) if shared is None else shared
        network = learn_network(training, read, n_plain, size, known, held_out, around, rng)
        vectors = network.at(inputs.at(voting) if shared is None else shared, np.matmul)[:, None]
        if not n_for_trees or training.n_classes > MOST_CLASSES:
            return _Member(network, None, vectors, np.empty((len(training), 0)))
        trend = learn_trend(training, learned[:, :n_for_trees], known, held_out, rng)
        return _Member(network, trend, vectors, trend.at(voting, error_unit(training.targets)))

    members, jobs = [], list(zip(folds, rng.spawn(len(folds)), strict=True))
    with progress.task("Learning the ensemble", len(jobs)) as advance, one_blas_thread(wait=True):
        for member in in_threads(learn, jobs, thread_count(None), seconds=1.0):
            members.append(member)
            advance(1)
    return inputs, members


def _cross_fitted(
    training: TrainingSet, encoder: Distance, known: Mask, encoded: Singles
) -> tuple[Singles, Singles]:
    """The rows as a member learns from them, and as it sees them afterward.

    Target means come from the `known` rows. In learning, they also lack the row's own group.
    """
    if not encoder.has_target_means:
        return encoded, encoded
    voting = encode(encoder.for_fold(training, known), training.features)
    learned = voting.copy()
    for part in range(FOLDS):
        own = known & (training.folds == part)
        if own.any() and (others := known & ~own).any():
            learned[own] = encode(encoder.for_fold(training, others), training.features.take(own))
    return learned, voting


def _nearest(training: TrainingSet, distance: Distance) -> Integers:
    """The nearest rows of some rows by the model's own distance, or none in a small table."""
    typical = training.typical_rows
    if len(typical) < _FEWEST_FOR_NEIGHBORHOODS:
        return np.empty((0, _NEIGHBORHOOD), np.int64)
    vectors = distance.transform(training.features.take(typical))
    index = Index(vectors, distance.metric)
    return typical[index.query(vectors[:_NEIGHBORHOODS], 2 * _NEIGHBORHOOD)[1]]


def _neighborhoods(nearest: Integers, known: Mask) -> Integers:
    """Those lists of nearest rows that have enough `known` ones, cut down to them."""
    first = np.argsort(~known[nearest], axis=1, kind="stable")[:, :_NEIGHBORHOOD]
    return np.take_along_axis(nearest, first, 1)[known[nearest].sum(axis=1) >= _NEIGHBORHOOD]


# The mix


def _held_out_fold(
    training: TrainingSet, vote: Vote, depth: int, fold: Fold, distance: Distance, member: _Member
) -> _HeldOutFold:
    """The fold's other groups vote too, unless rows have times."""
    if training.times is None:
        fold = fold._replace(voters=np.ones(len(training), bool))
    (found,) = find_neighbors(training, distance, [fold], depth)
    fit, shifts = vote.local_fit, np.zeros(found.indices.shape)
    if fit.neighbors and found.points.shape[1]:
        shifts = fit.fold_shifts(training, found)
    return _HeldOutFold(found, shifts, member)


class _Validation:
    """The losses of mixes on some folds. An answer is linear in the weights and in the shares."""

    def __init__(self, training: TrainingSet, vote: Vote, folds: list[_HeldOutFold]) -> None:
        self.training, self._folds = training, folds
        self.queries = np.concatenate([each.found.queries for each in folds])
        self.importance = training.importance(self.queries)
        targets = training.targets
        self._targets: Array = targets if training.n_classes else targets / error_unit(targets)
        self.variance = 1.0 if training.n_classes else np.var(self._targets)
        plain = [
            vote.shares(vote.weigh(found.distances) * training.row_weights[found.indices])
            for found, _, _ in folds
        ]
        self.plain = self._terms(plain, vote.k)
        self.plain_losses = self._row_losses(self.plain, vote.local_fit.blend, 0, 0)

    def neural(self, mix: Mix, with_trend: bool = True) -> Floats:
        weights = []
        for found, _, member in self._folds:
            vectors, indices = member.vectors, found.indices[:, : mix.k]
            factors = self.training.row_weights[indices]
            weights.append(neural_weights(vectors[found.queries], vectors, indices, factors, mix))
        return self._terms(weights, mix.k, with_trend)

    def losses(self, mix: Mix) -> Floats:
        terms = (1 - mix.neural) * self.plain + mix.neural * self.neural(mix)
        return self._row_losses(terms, mix.blend, mix.move, mix.pull)

    def is_about_as_good(self, mix: Mix) -> bool:
        plain = float(self.importance @ self.plain_losses / self.variance)
        return bool(self.importance @ self.losses(mix) / self.variance <= tolerated_loss(plain))

    def _row_losses(self, terms: Floats, *shares: float) -> Floats:
        return np.square(np.tensordot(np.r_[1, shares], terms, 1)).sum(axis=1)

    def _terms(self, weights: list[Floats], k: int, with_trend: bool = True) -> Floats:
        """By query and output: the vote's error, and what a whole blend, move or pull adds."""
        parts, n_classes = [], self.training.n_classes
        for (found, shifts, member), own in zip(self._folds, weights, strict=True):
            own, indices, truth = own[:, :k], found.indices[:, :k], self._targets[found.queries]
            targets, trend = self._targets[indices], member.values
            terms = np.zeros((4, len(own), n_classes or 1))
            if n_classes:
                terms[0] = class_shares(targets, own, n_classes)
                terms[0, np.arange(len(own)), truth] -= 1
            else:
                terms[0, :, 0] = (own * targets).sum(axis=1) - truth
                terms[1, :, 0] = (own * shifts[:, :k]).sum(axis=1)
            if member.trend and with_trend:
                changes = moves_and_pulls(trend[found.queries], trend, indices, targets)
                terms[2:] = [np.einsum("qck,qk->qc", each, own) for each in changes]
            parts.append(terms)
        return np.concatenate(parts, axis=1)


def _choose_mix(training: TrainingSet, vote: Vote, tests: list[list[_HeldOutFold]]) -> Mix | None:
    """The mix must win on the first test, and lose next to nothing on any other."""
    first, *others = all_tests = [_Validation(training, vote, folds) for folds in tests]
    depth = tests[0][0].found.indices.shape[1]
    # After a run of one target, a new row's neighbors may all come from that run, and no fold can
    # show the harm. Only voters that move the whole way are safe from it.
    must_move = bool(tests[0][0].member.trend and training.constant_tail.any())

    def neural_loss(mix: Mix) -> float:
        errors = first.neural(mix, with_trend=False)[0]
        return float(first.importance @ np.square(errors).sum(axis=1))

    falloffs = product(POWERS, _SHARPNESS)
    mix = min((Mix(depth, 1.0, power, power / each) for power, each in falloffs), key=neural_loss)
    ks = [k for k in _FEWER_VOTERS if vote.k <= k < depth] + [depth]
    options = [_best_shares(all_tests, replace(mix, k=k), must_move) for k in ks]
    least = min(loss for _, loss in options)
    mix = next(mix for mix, loss in options if loss <= least * K_TOLERANCE)
    wins = must_move or first.importance @ (first.plain_losses - first.losses(mix)) > 0
    is_safe = all(test.is_about_as_good(mix) for test in others)
    if not (wins and is_safe and (mix.neural or mix.trend_share)):
        return None
    return mix if mix.neural else replace(mix, k=vote.k)


def _best_shares(tests: list[_Validation], mix: Mix, must_move: bool) -> tuple[Mix, float]:
    """Try a grid of the shares. A loss is a quadratic form in them, so each is quick to find."""
    grid = np.array([*product(_TENTHS, _TENTHS, _TENTHS, _TENTHS[_TENTHS <= _MOST_PULL])])
    is_idle = np.r_[False, ~tests[0].plain[1:].any(axis=(1, 2))]
    is_idle[2:] &= not must_move
    trend_shares = grid[:, 2:].sum(axis=1).round(2)
    is_allowed = trend_shares == 1 if must_move else trend_shares <= 1
    grid = grid[is_allowed & ~grid[:, is_idle].any(axis=1)].round(2)
    shares = np.column_stack([np.ones(len(grid)), grid[:, 1:]])
    factors = np.hstack([(1 - grid[:, :1]) * shares, grid[:, :1] * shares])
    losses = np.zeros(len(grid))
    for test in tests:
        terms = np.concatenate([test.plain, test.neural(mix)])
        terms = (terms * np.sqrt(test.importance)[:, None]).reshape(len(terms), -1)
        losses += np.einsum("gi,ij,gj->g", factors, np.einsum("in,jn->ij", terms, terms), factors)
    usual = _USUAL if must_move or tests[0].training.times is None else _USUAL_IN_TIME
    unusual = np.square(grid - usual)[:, ~is_idle].sum(axis=1)
    best = np.argmin(losses * (1 + _USUAL_ROWS * unusual / len(tests[0].queries)))
    neural, blend, move, pull = grid[best].tolist()
    return replace(mix, neural=neural, blend=blend, move=move, pull=pull), float(losses[best])

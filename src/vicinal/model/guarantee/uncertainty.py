"""What sets, intervals and probabilities learn from held-out training rows, before the test."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import numpy as np

from vicinal.base.arrays import Integers
from vicinal.data.dataset import Examples, Schema
from vicinal.learning.error_spread import fit_spread
from vicinal.learning.predictor import Answers, Predictor
from vicinal.learning.training_set import FOLDS, numbered_groups
from vicinal.model.split.groups import Separation

HeldOut = Iterator[tuple[Predictor, Examples, Answers]]

# A sample saves time, but in too thin a one the neighbors would lie much farther than they do.
_SAMPLE_ROWS, _SAMPLE_SHARE = 50_000, 0.25
_QUERIES = {"regression": 2000, "classification": 500}
_LEAST_SMOOTHING = 0.002


def with_uncertainty(
    predictor: Predictor, separation: Separation, schema: Schema, seed: int
) -> Predictor:
    """Learn a regression's local spread, or a classifier's smoothing. No prediction changes."""
    task, training = schema.target.task, predictor.training
    held_out = held_out_answers(predictor, separation, _QUERIES[task], seed)
    if task == "classification":
        return replace(predictor, smoothing=_smoothing(predictor, held_out), by_class=True)
    if separation.certain is not None:
        # The groups are a guess, so the spread must also know how near rows narrow it.
        known = Separation(separation.certain.astype(np.uint64))
        held_out = chain(held_out, held_out_answers(predictor, known, _QUERIES[task], seed))
    parts = [
        (voting.signals(answers), np.abs(answers.values - asked.targets))
        for voting, asked, answers in held_out
    ]
    if not parts:
        return predictor
    signals, errors = map(np.concatenate, zip(*parts, strict=True))
    return replace(predictor, spread=fit_spread(signals, errors, training.targets, schema.target))


def fold_splits(
    separation: Separation, rows: Integers, most: int
) -> Iterator[tuple[Integers, Integers]]:
    """Split `rows` into voters and queries, fold by fold, up to `most` queries in all.

    Groups stay whole. Where rows have times, each fold is a period, the latest first.
    """
    groups = numbered_groups(separation.groups[rows])
    places = groups
    if separation.times is not None:
        starts = np.full(groups.max() + 1, np.inf)
        np.minimum.at(starts, groups, separation.times[rows])
        places = np.argsort(-starts, kind="stable").argsort()[groups]
    parts = places * FOLDS // (places.max() + 1)
    for part in np.unique(parts):
        voters, queries = rows[parts != part], rows[parts == part][:most]
        if len(voters) and len(queries):
            most -= len(queries)
            yield voters, queries


def held_out_answers(
    predictor: Predictor, separation: Separation, most: int, seed: int, by_group: bool = False
) -> HeldOut:
    """Answer up to `most` training rows, a fold at a time, by a predictor that lacks that fold.

    With `by_group`, one row of each group is answered, and a large group has no better chance.
    """
    size = len(predictor.training)
    rows = np.random.default_rng(seed).permutation(size)
    rows = rows[: max(_SAMPLE_ROWS, int(_SAMPLE_SHARE * size))]
    askable = rows
    if by_group:
        firsts = np.unique(separation.groups[rows], return_index=True)[1]
        askable = np.random.default_rng(seed).permutation(rows[firsts])
        rows = np.r_[askable, np.delete(rows, firsts)]
    for voters, queries in fold_splits(separation, rows, most):
        queries = queries[np.isin(queries, askable)]
        for voting, asked in predictor.held_out(voters, queries):
            answers = voting.answer(asked.features, with_shares=True, with_confidence=True)
            yield voting, asked, answers


def _smoothing(predictor: Predictor, held_out: HeldOut) -> float:
    """The prior's share with the least Brier score, up to half a vote.

    Where classes barely overlap, half a vote among few would cost more than it gains.
    """
    gain = cost = 0.0
    for voting, asked, answers in held_out:
        shares = voting.unweighted_shares(answers)
        moves = predictor.prior - shares
        own = moves[np.arange(len(asked)), asked.targets]
        gain += own.sum() - (moves * shares).sum()
        cost += (moves**2).sum()
    half_a_vote = 0.5 / (predictor.vote.k + 0.5)
    return float(min(max(gain / (cost or 1.0), _LEAST_SMOOTHING), half_a_vote))

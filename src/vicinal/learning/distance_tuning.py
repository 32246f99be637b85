"""Choosing a table's distance among the candidates, on rows that none of them was learned from.

The candidates are learned on three quarters of the groups and compared, row by row, on the last.
On a small table the other quarters follow. The winner is then learned again from all rows, unless
it has had enough and they are in no time order.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from vicinal.base.arrays import Floats
from vicinal.learning.distances.base import Candidate, Context, Distance, SearchMetric
from vicinal.learning.distances.plain import SharedScale, ZScores
from vicinal.learning.distances.subspace import Subspace
from vicinal.learning.distances.weighted import Mapped, Weighted
from vicinal.learning.folds import Fold, find_neighbors, held_out_folds
from vicinal.learning.training_set import TrainingSet
from vicinal.learning.vote_tuning import COARSE_FALLOFFS, KS, LOCAL_FITS, choose_vote
from vicinal.learning.words import NO_VOCABULARY, Vocabulary

CANDIDATES: tuple[type[Candidate], ...] = (ZScores, SharedScale, Weighted, Mapped)
"""The distances for tables, the simplest first: each must beat the best one before it."""

_MOST_ROWS = 40_000
_MOST_CELLS = 5_000_000
_MOST_QUERIES = 4000
_ENOUGH_QUERIES = 1000
_ENOUGH_TO_KEEP = 2500
# The lengths of the texts to try, in units of a typical distance between neighbors without them.
_TEXT_WEIGHTS = (0.5, 1.5, 4, 10)


class _Result(NamedTuple):
    """A distance, its loss on each held-out row, and how far those are from their neighbors."""

    distance: Candidate
    losses: Floats
    typical_distance: float


class Choice(NamedTuple):
    """The winner, and the same kind of distance as learned without each of the first folds."""

    distance: Candidate
    held_out: Sequence[Candidate] = ()


def choose_distance(
    training: TrainingSet,
    rng: np.random.Generator,
    metric: SearchMetric | None = None,
    vocabulary: Vocabulary = NO_VOCABULARY,
) -> Choice:
    """With a `metric`, only distances under it compete. `vocabulary` made the texts' vectors."""
    most_rows = int(np.clip(_MOST_CELLS // max(1, training.n_columns), 2000, _MOST_ROWS))
    sample, context = training.sample(most_rows), Context(rng, len(training), metric)
    plain: ZScores = context.fit(ZScores, sample)
    if not training.n_columns:
        return Choice(replace(plain, text_weight=1.0, vocabulary=vocabulary))
    unlearned = _fit((each for each in CANDIDATES if not each.uses_labels), sample, context)

    rounds, asked = [], np.empty(0, np.intp)
    for fold in held_out_folds(sample, _MOST_QUERIES):
        known = sample.take(np.flatnonzero(fold.known))
        learned = _fit((each for each in CANDIDATES if each.uses_labels), known, context.copy())
        candidates = unlearned | learned
        rounds.append({name: _try(sample, fold, each) for name, each in candidates.items()})
        asked = np.concatenate([asked, fold.queries])
        if len(asked) >= _ENOUGH_QUERIES and training.times is None:
            break
    winner = _winner(rounds, sample.importance(asked))
    best = rounds[-1][winner].distance  # as it was learned from the last fold's `known` rows
    if training.has_texts:
        best = _with_text_weight(sample, fold, rounds[-1][winner], plain)
    held_out = [replace(each[winner].distance, text_weight=best.text_weight) for each in rounds]
    # With times, only the final distance sees the latest rows, so an ensemble has to beat that one.
    held_out = held_out if best.is_learned and training.times is None else []
    is_enough = len(known) >= _ENOUGH_TO_KEEP and training.times is None
    if not is_enough and best.applies(sample, context):
        again = best.refit(sample, context)
        best = again if again.name == best.name else best
    return Choice(replace(best.for_fold(training), vocabulary=vocabulary), held_out)


def distance_named(name: str) -> type[Distance]:
    kinds: list[type[Distance]] = [*CANDIDATES, Subspace]
    return {each.name: each for each in kinds}[name]


def _fit(
    kinds: Iterable[type[Candidate]], training: TrainingSet, context: Context
) -> dict[str, Candidate]:
    fitted = [context.fit(kind, training) for kind in kinds if kind.applies(training, context)]
    return {each.name: each for each in fitted}


def _try(training: TrainingSet, fold: Fold, distance: Candidate) -> _Result:
    (found,) = find_neighbors(training, distance, [fold], KS[-1])
    losses = choose_vote(training, [found], LOCAL_FITS[:1], COARSE_FALLOFFS).row_losses
    return _Result(distance, losses, float(np.median(found.distances[:, :10])))


def _winner(rounds: list[dict[str, _Result]], importance: Floats) -> str:
    """Each candidate must beat the best before it by its margin, so that a few lucky rows do not
    unseat a likelier one."""
    losses = {
        name: np.concatenate([results[name].losses for results in rounds])
        for name in rounds[0]
        if all(name in results for results in rounds)
    }
    winner, *others = losses
    for name in others:
        distance, gains = rounds[0][name].distance, losses[winner] - losses[name]
        mean = np.sum(importance * gains)
        errors = mean / (np.hypot.reduce(importance * (gains - mean)) + 1e-12)
        if errors > distance.margin(len(importance)):
            winner = name
    return winner


def _with_text_weight(
    training: TrainingSet, fold: Fold, without: _Result, plain: ZScores
) -> Candidate:
    """Choose the one weight of the texts, from none to all."""
    # Rows that are equal in all else are at a distance of 0, which is no unit.
    unit = max(without.typical_distance, 0.3)
    candidates = [replace(without.distance, text_weight=unit * each) for each in _TEXT_WEIGHTS]
    candidates.append(replace(plain, weights=np.zeros_like(plain.weights), text_weight=1.0))
    results = [without, *(_try(training, fold, each) for each in candidates)]
    importance = training.importance(fold.queries)
    return min(results, key=lambda each: float(np.sum(importance * each.losses))).distance

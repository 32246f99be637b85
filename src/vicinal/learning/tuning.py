"""Learning the distance and the vote from the training rows."""

from dataclasses import dataclass, replace

import numpy as np

from vicinal.base import progress
from vicinal.base.arrays import Floats, Integers
from vicinal.data.dataset import Schema
from vicinal.learning.distances.choice import choose_distance
from vicinal.learning.distances.interface import Distance
from vicinal.learning.distances.subspace_choice import choose_subspace, suits_subspace
from vicinal.learning.training_set import TrainingSet, numbered_groups
from vicinal.learning.voting import TunedVote, Vote, tolerated_loss, tune_vote
from vicinal.learning.words import Vocabulary, learn_vocabulary

MOST_QUERIES = 10_000
_FEWEST_QUERIES = 3000
_MOST_PAIRS = 2_000_000_000
_NEGLIGIBLE_LOSS = 0.01
_USUAL_SHARES = (0.5, 0.95)


@dataclass(frozen=True)
class Tuning:
    """The loss of each falloff and k under the chosen distance, on rows left out of the vote.

    It is an optimistic estimate, since the distance was learned or chosen on the same rows.
    With a subspace, `usual` holds quantiles of those rows' nearest distances and residuals.
    """

    queries: int
    losses: Floats
    usual: Floats


def learn_distance_and_vote(
    training: TrainingSet,
    schema: Schema,
    *,
    certain_groups: Integers | None,
    instants: Integers,
    seed: int,
) -> tuple[Distance, Vote, Tuning]:
    """Where the groups or times are a guess, `certain_groups` are those that remain without it.

    `instants` are the positions of the numbers that only grow as time passes.
    """
    rows = training.features
    distance: Distance
    if suits_subspace(rows, schema):
        distance, tuned, nearest, residuals = choose_subspace(training, seed)
        usual = np.quantile([nearest, residuals], _USUAL_SHARES, axis=1).T
    else:
        vocabulary = learn_vocabulary(rows.texts[:, :0] if schema.embedder else rows.texts)
        training = replace(training, features=vocabulary.with_vectors(rows))
        if certain_groups is None:
            distance, tuned = _learn(training, vocabulary, seed)
        else:
            known = replace(training, groups=numbered_groups(certain_groups), times=None)
            distance, tuned = _learn_with_guessed_groups(training, known, vocabulary, seed)
        distance = distance.with_time_limits(instants, rows)
        usual = np.empty((0, len(_USUAL_SHARES)))
    return distance, tuned.vote, Tuning(len(tuned.queries), tuned.losses, usual)


def _learn(training: TrainingSet, vocabulary: Vocabulary, seed: int) -> tuple[Distance, TunedVote]:
    distance = _learn_distance(training, vocabulary, seed)
    most_queries = min(MOST_QUERIES, max(_FEWEST_QUERIES, _MOST_PAIRS // len(training)))
    with progress.task("Choosing k"):
        return distance, tune_vote(training, distance, most_queries)


def _learn_with_guessed_groups(
    training: TrainingSet, known: TrainingSet, vocabulary: Vocabulary, seed: int
) -> tuple[Distance, TunedVote]:
    """Where the groups are a guess, later rows may as well come from the known ones.

    So of the models that do about the best on those, take the best for new groups.
    """
    models = []
    for rows in (training, known):
        distance = _learn_distance(rows, vocabulary, seed)
        with progress.task("Choosing k"):
            models.append((distance, tune_vote(training, distance, _FEWEST_QUERIES, known=known)))
        if models[0][1].known_loss <= _NEGLIGIBLE_LOSS:
            break
    limit = tolerated_loss(min(tuned.known_loss for _, tuned in models))
    return min(models, key=lambda each: (each[1].known_loss > limit, each[1].loss))


def _learn_distance(training: TrainingSet, vocabulary: Vocabulary, seed: int) -> Distance:
    with progress.task("Learning the distance"):
        return choose_distance(training, np.random.default_rng(seed), vocabulary=vocabulary)

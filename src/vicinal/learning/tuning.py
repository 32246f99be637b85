"""Learning the distance and the vote from the training rows."""

from dataclasses import dataclass, replace

import numpy as np

from vicinal.base import progress
from vicinal.base.arrays import Floats, Integers
from vicinal.data.dataset import Schema
from vicinal.learning.distance import Distance
from vicinal.learning.distances.choice import choose_distance
from vicinal.learning.distances.subspace_choice import choose_subspace, suits_subspace
from vicinal.learning.training_set import TrainingSet, numbered_groups
from vicinal.learning.vote_tuning import TunedVote, Vote, tolerated_loss, tune_vote
from vicinal.learning.words import Vocabulary, learn_vocabulary

MOST_QUERIES = 10_000
_FEWEST_QUERIES = 3000
_MOST_PAIRS = 2_000_000_000
_NEGLIGIBLE_LOSS = 0.01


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
        distance, tuned, usual = choose_subspace(training, seed)
    else:
        vocabulary = learn_vocabulary(rows.texts[:, :0] if schema.embedder else rows.texts)
        training = replace(training, features=vocabulary.with_vectors(rows))
        distance, tuned = _learn(training, certain_groups, vocabulary, seed)
        distance, usual = distance.with_time_limits(instants, rows), np.empty((0, 2))
    return distance, tuned.vote, Tuning(len(tuned.queries), tuned.losses, usual)


def _learn(
    training: TrainingSet, certain_groups: Integers | None, vocabulary: Vocabulary, seed: int
) -> tuple[Distance, TunedVote]:
    """Where the groups are a guess, later rows may as well come from the known ones.

    So of the models that do about the best on those, take the best for new groups.
    """
    known, queries = None, min(MOST_QUERIES, max(_FEWEST_QUERIES, _MOST_PAIRS // len(training)))
    if certain_groups is not None:
        known = replace(training, groups=numbered_groups(certain_groups), times=None)
        queries = _FEWEST_QUERIES
    models = []
    for rows in [training] if known is None else [training, known]:
        with progress.task("Learning the distance"):
            distance = choose_distance(rows, np.random.default_rng(seed), vocabulary=vocabulary)
        with progress.task("Choosing k"):
            models.append((distance, tune_vote(training, distance, queries, known=known)))
        if models[0][1].known_loss <= _NEGLIGIBLE_LOSS:
            break
    limit = tolerated_loss(min(tuned.known_loss for _, tuned in models))
    return min(models, key=lambda each: (each[1].known_loss > limit, each[1].loss))

"""Learning the distance, the vote and the ensemble from the training rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from vicinal.base import progress
from vicinal.base.arrays import Floats, Integers
from vicinal.data.dataset import Schema
from vicinal.learning.distance_tuning import Choice, choose_distance
from vicinal.learning.distances.base import Distance
from vicinal.learning.ensemble.members import Ensemble
from vicinal.learning.ensemble.tuning import learn_ensemble, table_encoder
from vicinal.learning.subspace_tuning import choose_subspace, suits_subspace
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
    With a subspace, `usual` holds the median and the 95th percentile of those rows' nearest
    distances, and then of their residuals.
    """

    queries: int
    losses: Floats
    usual: Floats


def learn_predictor(
    training: TrainingSet,
    schema: Schema,
    *,
    certain_groups: Integers | None,
    instants: Integers,
    seed: int,
) -> tuple[Distance, Vote, Ensemble | None, Tuning]:
    """Where the groups or times are a guess, `certain_groups` are those that remain without it.

    `instants` are the positions of the numbers that only grow as time passes.
    """
    rows, usual = training.features, np.empty((0, 2))
    distance: Distance
    encoder: Distance | None
    held_out: Sequence[Distance] = ()
    if suits_subspace(rows, schema):
        distance, tuned, usual, encoder = choose_subspace(training, seed)
        known = _with_groups(training, certain_groups)
    else:
        vocabulary = learn_vocabulary(rows.texts[:, :0] if schema.embedder else rows.texts)
        training = replace(training, features=vocabulary.with_vectors(rows))
        known = _with_groups(training, certain_groups)
        (distance, held_out), tuned = _learn(training, known, vocabulary, seed)
        distance = distance.with_time_limits(instants, rows)
        encoder = table_encoder(training, distance, schema, instants)
    ensemble, rng = None, np.random.default_rng(seed)
    if encoder:
        ensemble = learn_ensemble(training, distance, tuned.vote, encoder, rng, held_out, known)
    return distance, tuned.vote, ensemble, Tuning(len(tuned.queries), tuned.losses, usual)


def _with_groups(training: TrainingSet, groups: Integers | None) -> TrainingSet | None:
    return None if groups is None else replace(training, groups=numbered_groups(groups), times=None)


def _learn(
    training: TrainingSet, known: TrainingSet | None, vocabulary: Vocabulary, seed: int
) -> tuple[Choice, TunedVote]:
    """Where the groups are a guess, later rows may as well come from the `known` ones.

    So of the models that do about the best on those, take the best for new groups.
    """
    queries = min(MOST_QUERIES, max(_FEWEST_QUERIES, _MOST_PAIRS // len(training)))
    queries = queries if known is None else _FEWEST_QUERIES
    models = []
    for rows in [training] if known is None else [training, known]:
        with progress.task("Learning the distance"):
            choice = choose_distance(rows, np.random.default_rng(seed), vocabulary=vocabulary)
        if rows is known:  # Its folds are not those of the ensemble's members.
            choice = Choice(choice.distance)
        with progress.task("Choosing k"):
            models.append((choice, tune_vote(training, choice.distance, queries, known=known)))
        if models[0][1].known_loss <= _NEGLIGIBLE_LOSS:
            break
    limit = tolerated_loss(min(tuned.known_loss for _, tuned in models))
    return min(models, key=lambda each: (each[1].known_loss > limit, each[1].loss))

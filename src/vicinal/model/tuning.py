"""Learning the distance and the vote from the training rows."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from vicinal.base import progress
from vicinal.data.dataset import Examples, Features, Schema
from vicinal.estimators.distance import held_out, plain
from vicinal.estimators.distance.choice import choose_distance
from vicinal.estimators.distance.lesson import Cells, Lesson, numbered
from vicinal.estimators.distance.voting import KS, choose_vote
from vicinal.model.encoding import Encoding
from vicinal.model.predictor import Predictor, Space
from vicinal.model.separation import Separation
from vicinal.model.words import learn_vocabulary

MOST_QUERIES = 10_000
_FEWEST_QUERIES = 3000
_MOST_PAIRS = 2_000_000_000
_FEWEST_PIXELS = 64
_LARGEST_K_FOR_PIXELS = 50


@dataclass(frozen=True)
class Tuning:
    """The leave-one-out loss of each falloff and k under the chosen distance.

    It is an optimistic estimate, since the distance was learned from the same rows.
    """

    queries: int
    losses: NDArray[np.float64]


def tune(
    training: Examples,
    schema: Schema,
    separation: Separation,
    *,
    balanced: bool = False,
    seed: int = 0,
) -> tuple[Predictor, Tuning]:
    """Tune on `training`, whose rows must be in random order.

    With `balanced`, every class counts equally, in the tuning and in the vote.
    """
    features, n_classes = training.features, len(schema.target.classes)
    vocabulary = learn_vocabulary(features.texts)
    cells = Cells(features.numbers, features.categories, vocabulary.vectors(features.texts))
    # A row with no time cannot be said to come later than any other.
    times = None if separation.times is None else np.nan_to_num(separation.times, nan=-np.inf)
    groups = numbered(separation.groups)
    lesson = Lesson(cells, training.targets, n_classes, groups, times, balanced and n_classes > 0)
    largest_k = KS[-1]
    if _are_pixels(features, schema):
        sample = cells.take(slice(MOST_QUERIES))
        embedding = plain.shared_scale(plain.z_scores(sample, "euclidean", len(cells)), sample)
        largest_k = _LARGEST_K_FOR_PIXELS
    else:
        with progress.task("Learning the distance"):
            embedding = choose_distance(lesson, np.random.default_rng(seed))
    with progress.task("Choosing k"):
        most = min(MOST_QUERIES, max(_FEWEST_QUERIES, _MOST_PAIRS // len(lesson)))
        questions = held_out.leave_one_out(lesson, embedding, most)
        found = held_out.find_neighbors(lesson, embedding, questions, largest_k)
        verdict = choose_vote(lesson, found)
    space = Space(training, Encoding(vocabulary, embedding))
    tuning = Tuning(len(verdict.queries), verdict.losses)
    return Predictor(space, verdict.vote, schema.target), tuning


def _are_pixels(training: Features, schema: Schema) -> bool:
    """Z-scores would magnify the noise in pixels that hardly vary, at the price of a search."""
    is_picture = len(schema.row_shape or ()) > 1 or training.numbers.dtype == np.uint8
    return is_picture and training.numbers.shape[1] >= _FEWEST_PIXELS

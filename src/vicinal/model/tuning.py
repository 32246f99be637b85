"""Learning the distance and the vote from the training rows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal.base import progress
from vicinal.data.dataset import Examples, Features, Schema
from vicinal.learning import folds
from vicinal.learning.distances import plain
from vicinal.learning.distances.choice import choose_distance
from vicinal.learning.distances.embedding import Embedding
from vicinal.learning.distances.subspace_choice import choose_subspace
from vicinal.learning.training_set import Cells, Lesson, numbered
from vicinal.learning.voting import KS, Verdict, choose_vote, choose_vote_for_both, tolerated_loss
from vicinal.model.encoding import Encoding, wide_rows, word_vectors
from vicinal.model.predictor import Predictor, Space
from vicinal.model.split.groups import Codes, Separation
from vicinal.model.split.time import instant_columns
from vicinal.model.words import learn_vocabulary

MOST_QUERIES = 10_000
_FEWEST_QUERIES = 3000
_MOST_PAIRS = 2_000_000_000
_NEGLIGIBLE_LOSS = 0.01
_FEWEST_PIXELS = 64
_ROWS_FOR_MEANS = 1000
USUAL_SHARES = (0.5, 0.95)


@dataclass(frozen=True)
class Tuning:
    """The loss of each falloff and k under the chosen distance, on rows left out of the vote.

    It is an optimistic estimate, since the distance was learned or chosen on the same rows.
    With a subspace, `usual` holds quantiles of those rows' nearest distances and residuals.
    """

    queries: int
    losses: NDArray[np.float64]
    usual: NDArray[np.float64]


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
    features = training.features
    vocabulary = learn_vocabulary(features.texts[:, :0] if schema.embedder else features.texts)
    cells = Cells(features.numbers, features.categories, word_vectors(features, vocabulary))
    lesson = lesson_of(cells, training, schema, separation, balanced)
    if _wants_subspace(features, schema):
        rows = _filled(wide_rows(features))
        choice = choose_subspace(replace(lesson, cells=Cells(rows, features.categories)), seed)
        embedding = plain.as_they_are(choice.subspace.points(rows[:_ROWS_FOR_MEANS]))
        encoding, verdict = Encoding(vocabulary, embedding, choice.subspace), choice.verdict
        usual = np.quantile([choice.nearest, choice.residuals], USUAL_SHARES, axis=1).T
    else:
        embedding, verdict = _tune_columns(lesson, separation.certain, seed)
        instants = instant_columns(training, schema).astype(np.int32)
        embedding = replace(embedding, instants=instants).limited_to(features.numbers)
        encoding, usual = Encoding(vocabulary, embedding), np.empty((0, len(USUAL_SHARES)))
    predictor = Predictor(Space(training, encoding), verdict.vote, schema.target)
    return predictor, Tuning(len(verdict.queries), verdict.losses, usual)


def lesson_of(
    cells: Cells, training: Examples, schema: Schema, separation: Separation, balanced: bool
) -> Lesson:
    n_classes, groups = len(schema.target.classes), numbered(separation.groups)
    # A row with no time cannot be said to come later than any other.
    times = None if separation.times is None else np.nan_to_num(separation.times, nan=-np.inf)
    return Lesson(cells, training.targets, n_classes, groups, times, balanced and n_classes > 0)


def _tune_columns(lesson: Lesson, certain: Codes | None, seed: int) -> tuple[Embedding, Verdict]:
    """Where the groups are a guess, later rows may as well come from the known ones.

    So of the models that do about the best on those, take the best for new groups.
    """
    if certain is None:
        embedding = _learn_distance(lesson, seed)
        most = min(MOST_QUERIES, max(_FEWEST_QUERIES, _MOST_PAIRS // len(lesson)))
        with progress.task("Choosing k"):
            return embedding, choose_vote(lesson, _neighbors(lesson, embedding, most))
    known = replace(lesson, groups=numbered(certain), times=None)
    candidates = []
    for rows in (lesson, known):
        embedding = _learn_distance(rows, seed)
        with progress.task("Choosing k"):
            of_new, of_known = (
                _neighbors(each, embedding, _FEWEST_QUERIES) for each in (lesson, known)
            )
            candidates.append((embedding, choose_vote_for_both(lesson, of_new, of_known)))
        if candidates[0][1].known_loss <= _NEGLIGIBLE_LOSS:
            break
    limit = tolerated_loss(min(verdict.known_loss for _, verdict in candidates))
    return min(candidates, key=lambda each: (each[1].known_loss > limit, each[1].loss))


def _learn_distance(lesson: Lesson, seed: int) -> Embedding:
    with progress.task("Learning the distance"):
        return choose_distance(lesson, np.random.default_rng(seed))


def _neighbors(lesson: Lesson, embedding: Embedding, most: int) -> Iterator[folds.Neighbors]:
    questions = folds.leave_one_out(lesson, most, in_folds=bool(len(embedding.means)))
    return folds.find_neighbors(lesson, embedding, questions, KS[-1])


def _wants_subspace(training: Features, schema: Schema) -> bool:
    """Pixels and embeddings share one unit, and no single one of them means much."""
    if schema.embedder:
        alone = not (training.numbers.size or training.categories.size)
        return alone or schema.embedder.takes == "pictures"
    is_picture = len(schema.row_shape or ()) > 1 or training.numbers.dtype == np.uint8
    return schema.pictures or (is_picture and training.numbers.shape[1] >= _FEWEST_PIXELS)


def _filled(rows: NDArray[Any]) -> NDArray[Any]:
    """Put a column's mean in place of its missing cells."""
    if rows.dtype.kind != "f" or not (missing := np.isnan(rows)).any():
        return rows
    counts = np.maximum(1, np.count_nonzero(~missing, axis=0))
    return np.where(missing, np.nansum(rows / counts, axis=0).astype(rows.dtype), rows)

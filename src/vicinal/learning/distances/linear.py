"""Learning a full linear map of the weighted coordinates, under Euclidean distance."""

from dataclasses import replace

import numpy as np

from vicinal.learning.distances.embedding import Embedding
from vicinal.learning.distances.nca import Adam, SoftVote
from vicinal.learning.distances.products import product
from vicinal.learning.distances.target_means import with_means
from vicinal.learning.training_set import FOLDS, Lesson

_RATE = 0.15
# The precision of a normal prior on each entry's departure from the identity.
_PRIOR = 20.0


def learn_map(lesson: Lesson, weighted: Embedding, rng: np.random.Generator) -> Embedding:
    """Start from the identity, so that what the weights have learned is kept."""
    width = weighted.width
    inputs = [
        with_means(weighted, lesson, lesson.folds != fold).dense(lesson.cells)
        for fold in range(FOLDS if len(weighted.means) else 1)
    ]
    center = inputs[0].mean(axis=0)
    # Euclidean distances are shorter than the Manhattan ones that the weights were sized for.
    size = width**0.4 if weighted.metric == "manhattan" else 1.0
    change, log_factor = np.zeros((width, width)), np.zeros(1)
    vote = SoftVote(lesson, "euclidean", width)
    on_change = Adam(change, _RATE / np.sqrt(width), vote.steps)
    on_factor = Adam(log_factor, 0.05, vote.steps)
    prior = _PRIOR / len(lesson.typical_rows)

    def current() -> np.ndarray:
        return size * np.exp(log_factor) * (np.eye(width) + change)

    for batch in vote.batches(rng, by_fold=len(inputs) > 1):
        rows, matrix = inputs[batch.fold][batch.rows] - center, current()
        gradient = product(rows.T, vote.gradient(batch, product(rows, matrix)))
        on_change.step(gradient * size * np.exp(log_factor) + prior * change)
        on_factor.step(np.sum(gradient * matrix))
    return replace(weighted, scaling="mapped", metric="euclidean", matrix=current())

"""Choosing the scaling, k and the weights by leave-one-out on the training rows."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from vicinal.base import progress
from vicinal.data.dataset import Examples, Schema, Target
from vicinal.estimators import leave_one_out
from vicinal.estimators.votes import TieBreak, neighbor_weights
from vicinal.model.encoding import candidate_encodings
from vicinal.model.predictor import Predictor, Space, Vote
from vicinal.model.separation import Separation
from vicinal.model.twins import Fingerprints

LARGEST_K = 50
MOST_QUERIES = 20_000
_STANDARD_ERRORS = 2


@dataclass(frozen=True)
class Tuning:
    """The leave-one-out loss of each weighting and k under the chosen scaling: an estimate."""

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
    """Tune on `training`, whose rows must be in random order."""
    groups = separation.groups
    if (groups == groups[0]).all():
        groups = np.arange(len(training), dtype=np.uint64)
    _, firsts, sizes = np.unique(groups, return_index=True, return_counts=True)
    # Not the earliest first rows, which would favor the largest groups.
    chosen = np.random.default_rng(seed).permutation(len(firsts))[:MOST_QUERIES]
    queries, sizes = firsts[chosen], sizes[chosen]
    tie_break: TieBreak = "last" if len(schema.target.classes) == 2 else "nearest"
    best: tuple[NDArray[np.float64], Predictor, Tuning] | None = None
    for encoding in candidate_encodings(training.features, schema):
        with progress.task(f"Choosing k, with {encoding.scaling} scaling"):
            space = Space(training, encoding)
            distances, indices = _other_neighbors(space, queries, groups, sizes)
            losses = _losses(training, schema.target, queries, distances, indices, tie_break)
        choice = leave_one_out.best_choice(losses)
        predictor = Predictor(space, Vote(choice.k, choice.weights, tie_break), schema.target)
        row_losses = _row_losses(predictor, queries, distances, indices)
        if best is None or _is_clear_gain(best[0] - row_losses):
            best = row_losses, predictor, Tuning(len(queries), losses)
    assert best is not None
    return best[1:]


def _row_losses(
    predictor: Predictor,
    queries: NDArray[np.intp],
    distances: NDArray[np.float64],
    indices: NDArray[np.intp],
) -> NDArray[np.float64]:
    """Return each query's leave-one-out loss under the predictor's own vote."""
    targets, vote = predictor.space.training.targets, predictor.vote
    weights = neighbor_weights(distances[:, : vote.k], vote.weights)
    answers = predictor.decide(targets[indices[:, : vote.k]], weights)
    if predictor.target.task == "regression":
        return np.square((answers - targets[queries]) / leave_one_out.error_unit(targets))
    return (answers != targets[queries]).astype(np.float64)


def _is_clear_gain(gains: NDArray[np.float64]) -> bool:
    """A paired test. A few lucky rows must not unseat the likelier scaling."""
    return bool(gains.mean() > _STANDARD_ERRORS * gains.std() / np.sqrt(len(gains)))


def _other_neighbors(
    space: Space, queries: NDArray[np.intp], groups: Fingerprints, sizes: NDArray[np.intp]
) -> tuple[NDArray[np.float64], NDArray[np.intp]]:
    """Find each query's nearest rows outside its own group, which has `sizes` rows."""
    k = min(LARGEST_K, len(groups) - int(sizes.max()))
    distances = np.empty((len(queries), k))
    indices = np.empty((len(queries), k), np.intp)
    # Queries are batched by group size, so one huge group does not deepen every search.
    batches = np.ceil(np.log2(sizes) / 3)
    for batch in np.unique(batches):
        rows = np.flatnonzero(batches == batch)
        features = space.training.features.take(queries[rows])
        near, found = space.neighbors(features, k + int(sizes[rows].max()))
        own_group = groups[found] == groups[queries[rows], None]
        others = np.argsort(own_group, axis=1, kind="stable")[:, :k]
        distances[rows] = np.take_along_axis(near, others, axis=1)
        indices[rows] = np.take_along_axis(found, others, axis=1)
    return distances, indices


def _losses(
    training: Examples,
    target: Target,
    queries: NDArray[np.intp],
    distances: NDArray[np.float64],
    indices: NDArray[np.intp],
    tie_break: TieBreak,
) -> NDArray[np.float64]:
    theirs, own = training.targets[indices], training.targets[queries]
    if target.task == "regression":
        return leave_one_out.regression_losses(distances, theirs, own)
    return leave_one_out.classification_losses(distances, theirs, own, tie_break)

"""Choosing k, how fast a neighbor's weight falls with distance, and a regression's plane."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from vicinal.base.arrays import Floats, Integers
from vicinal.kernels.compiler import kernel
from vicinal.learning.folds import Neighbors
from vicinal.learning.plane import MOST_COORDINATES, plane_shifts
from vicinal.learning.training_set import Lesson
from vicinal.learning.votes import TieBreak, Weighting

KS = (1, 2, 3, 4, 5, 7, 10, 15, 20, 30, 50, 70, 100)
FALLOFFS = (
    (0, 0.0),
    *((power, 0.05) for power in (1, 2, 4, 8, 16)),
    *((power, 1.0) for power in (2, 4, 8, 16, 32)),
)
"""Pairs of a power and an offset, the latter as a share of a typical neighbor's distance."""
PLANES = ((100, 0.3), (100, 0.02), (30, 0.3))
"""Pairs of how many neighbors a plane is fitted to, and its ridge."""

# Fewer neighbors are quicker to find and to read, so they win if they lose no more than this.
_TOLERANCE = 1.002


@dataclass(frozen=True)
class Vote:
    """The k nearest rows vote, with weights in proportion to `(distance + offset) ** -power`.

    If `balanced`, each weight is also divided by the size of the voter's class.
    For regression, a plane with the penalty `ridge` is fitted to the `plane_rows` nearest, and
    each voter's target first moves toward the query by `blend` times the plane's rise.
    """

    k: int
    power: int
    offset: float
    tie_break: TieBreak
    balanced: bool = False
    plane_rows: int = 0
    ridge: float = 0.0
    blend: float = 0.0

    @property
    def weights(self) -> Weighting:
        return "distance" if self.power else "uniform"

    def weigh(self, distances: Floats) -> Floats:
        """Each neighbor's weight, where the nearest has 1."""
        padded = distances + self.offset
        ratios = np.ones(distances.shape)
        # Skipping the neighbors as near as the nearest avoids 0/0 and inf/inf.
        np.divide(padded[:, :1], padded, out=ratios, where=padded > padded[:, :1])
        # Squaring rounds each cell alike wherever it lies in the batch; a vectorized pow may not.
        for _ in range(self.power.bit_length() - 1):
            ratios *= ratios
        return ratios if self.power else np.ones(distances.shape)


class Verdict(NamedTuple):
    """The best vote, with its loss on each query and the mean loss of each falloff and k.

    The loss is the Brier score or, for values, the squared error over the targets' variance.
    `loss` is the vote's own mean, and `known_loss` its mean on any queries from known groups.
    """

    vote: Vote
    queries: Integers
    row_losses: Floats
    losses: Floats
    loss: float
    known_loss: float


def choose_vote(
    lesson: Lesson,
    found: Iterable[Neighbors],
    planes: Iterable[tuple[int, float]] = PLANES,
    falloffs: Sequence[tuple[int, float]] = FALLOFFS,
) -> Verdict:
    """Pick the vote with the least loss. The Brier score is less noisy than the error rate."""
    return choose_vote_for_both(lesson, found, (), planes, falloffs)


def choose_vote_for_both(
    lesson: Lesson,
    found: Iterable[Neighbors],
    known: Iterable[Neighbors],
    planes: Iterable[tuple[int, float]] = PLANES,
    falloffs: Sequence[tuple[int, float]] = FALLOFFS,
) -> Verdict:
    """Pick it among the votes that are about the best for `known` queries, whose groups vote."""
    planes = () if lesson.n_classes else tuple(planes)
    parts: list[Any] = [(*each[:3], _all_shifts(lesson, each, planes)) for each in found]
    count = sum(len(part[0]) for part in parts)
    parts += [(*each[:3], _all_shifts(lesson, each, planes)) for each in known]
    queries, depth = np.concatenate([part[0] for part in parts]), min(p[1].shape[1] for p in parts)
    distances, indices, shifts = (
        np.concatenate([part[i][..., :depth] for part in parts], axis=-2) for i in (1, 2, 3)
    )
    ks = np.array([k for k in KS if k < depth] + [depth])
    typical = _typical_distance(distances)
    tie_break: TieBreak = "last" if lesson.n_classes == 2 else "nearest"
    importance = lesson.importance(queries[:count]), lesson.importance(queries[count:])
    losses, known_losses = np.empty((2, len(falloffs), len(ks)))
    options = []
    for row, (power, share) in enumerate(falloffs):
        vote = Vote(1, power, share * typical, tie_break, lesson.balanced)
        weights = vote.weigh(distances)
        plane, blend = np.zeros(len(ks), np.intp), np.zeros(len(ks))
        if lesson.n_classes:
            row_losses = _brier_scores(lesson, queries, indices, weights, ks)
        else:
            errors = lesson.standard_targets[indices] - lesson.standard_targets[queries, None]
            row_losses, plane, blend = _squared_errors(errors, shifts, weights, ks)
        losses[row] = np.einsum("q,qk->k", importance[0], row_losses[:count])
        known_losses[row] = np.einsum("q,qk->k", importance[1], row_losses[count:])
        options.append((vote, row_losses, plane, blend))
    allowed = np.where(known_losses <= tolerated_loss(known_losses.min()), losses, np.inf)
    column = int(np.argmax(allowed.min(axis=0) <= allowed.min() * _TOLERANCE))
    row = int(allowed[:, column].argmin())
    vote, row_losses, plane, blend = options[row]
    vote = replace(vote, k=int(ks[column]))
    if blend[column]:
        rows, ridge = planes[plane[column]]
        vote = replace(vote, plane_rows=min(rows, depth), ridge=ridge, blend=float(blend[column]))
    both = losses[row, column], known_losses[row, column]
    return Verdict(vote, queries[:count], row_losses[:count, column], losses, *both)


def tolerated_loss(loss: float) -> float:
    """The largest loss that is as good as this one for all practical purposes."""
    return 1.03 * loss + 0.005


def _typical_distance(distances: Floats) -> float:
    near = distances[:, :10]
    apart = near[(near > 0) & (near < 1e300)]
    return float(np.median(apart)) if len(apart) else 1.0


def _all_shifts(lesson: Lesson, found: Neighbors, planes: tuple[tuple[int, float], ...]) -> Floats:
    """Each plane's shifts, with shape (planes, queries, neighbors)."""
    queries, _, indices, points = found
    if not planes or not 0 < points.shape[1] <= MOST_COORDINATES:
        return np.empty((0, *indices.shape))
    targets = lesson.standard_targets[indices]
    return np.array([plane_shifts(points[queries], points, indices, targets, *p) for p in planes])


def _squared_errors(
    errors: Floats, shifts: Floats, weights: Floats, ks: Integers
) -> tuple[Floats, Integers, Floats]:
    """Each query's loss at each k, and the plane and blend that give it."""

    def sums(values: Floats) -> Floats:
        return np.add.reduceat(values, np.r_[0, ks[:-1]], axis=-1).cumsum(axis=-1)

    totals = sums(weights)
    misses = sums(weights * errors) / totals
    if not len(shifts):
        return misses**2, np.zeros(len(ks), np.intp), np.zeros(len(ks))
    moves = sums(weights * shifts) / totals
    blends = (-(moves * misses).sum(axis=1) / ((moves**2).sum(axis=1) + 1e-12)).clip(0, 1)
    squares = (misses + blends[:, None] * moves) ** 2
    best, columns = squares.sum(axis=1).argmin(axis=0), np.arange(len(ks))
    return squares[best, :, columns].T, best, blends[best, columns]


def _brier_scores(
    lesson: Lesson, queries: Integers, indices: Integers, weights: Floats, ks: Integers
) -> Floats:
    labels, own = (lesson.targets[rows].astype(np.intp) for rows in (indices, queries))
    if lesson.balanced:
        weights = weights * lesson.class_weights[labels]
    scores = np.empty((len(queries), len(ks)))
    _fill_brier_scores(labels, own, weights, ks, np.zeros(lesson.n_classes), scores)
    return scores


@kernel
def _fill_brier_scores(
    labels: Integers, own: Integers, weights: Floats, ks: Integers, totals: Floats, out: Floats
) -> None:
    """`totals` is scratch, with a zero for each class. The last of `ks` takes all neighbors."""
    for i in range(labels.shape[0]):
        total, squares, column = 0.0, 0.0, 0
        for rank in range(labels.shape[1]):
            label, weight = labels[i, rank], weights[i, rank]
            squares += weight * (2 * totals[label] + weight)
            totals[label] += weight
            total += weight
            if rank + 1 == ks[column]:
                out[i, column] = max(0.0, 1 - 2 * totals[own[i]] / total + squares / total**2)
                column += 1
        for rank in range(labels.shape[1]):
            totals[labels[i, rank]] = 0.0

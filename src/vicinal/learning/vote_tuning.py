"""The rule by which neighbors vote, and its tuning by leave-one-out.

Tuning chooses k, how fast a neighbor's weight falls with distance and, for regression, a local
linear fit that corrects for the neighbors' lying to one side of the query. One search gives the
loss of every choice. That is the squared error or, for classes, the Brier score, which is less
noisy than the error rate.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from vicinal.base.arrays import Array, Floats, Integers, aligned, error_unit, round_up
from vicinal.base.cores import thread_count
from vicinal.base.threads import run, spans
from vicinal.kernels.learning import PLANE_LANES, fill_brier_scores, fill_plane_shifts
from vicinal.learning.distances.base import Distance
from vicinal.learning.folds import Neighbors, leave_one_out
from vicinal.learning.training_set import TrainingSet
from vicinal.learning.votes import TieBreak, neighbor_weights

KS = (1, 2, 3, 4, 5, 7, 10, 15, 20, 30, 50, 70, 100)
FALLOFFS = (
    (0, 0.0),
    *((power, 0.05) for power in (1, 2, 4, 8, 16)),
    *((power, 1.0) for power in (2, 4, 8, 16, 32)),
)
"""Pairs of a power and an offset, the latter as a share of a typical neighbor's distance."""
COARSE_FALLOFFS = FALLOFFS[2::2]
"""Enough of them to rank distances."""

# Fewer neighbors are quicker to find and to read, so they win if they lose no more than this.
K_TOLERANCE = 1.002
_WIDEST_LOCAL_FIT = 128
_CELLS_PER_BLOCK = 1 << 20


@dataclass(frozen=True)
class LocalFit:
    """A linear model with the penalty `ridge`, fitted to a query's nearest `neighbors`, if any.

    Each voter's target moves by `blend` times the model's rise from that voter to the query. With a
    `log_offset`, the model is of the logarithm of the target plus that offset, so it moves a voter
    by a factor. The answer is still a mean in the target's unit, and needs no correction for bias.
    """

    neighbors: int = 0
    ridge: float = 0.0
    blend: float = 0.0
    log_offset: float = 0.0

    def shifts(
        self, queries: Array, points: Array, indices: Integers, targets: Floats, unit: float
    ) -> Floats:
        """The model's rise from each neighbor, whose `targets` are in this `unit`."""
        rises = partial(local_linear_shifts, queries, points, indices)
        if not self.log_offset:
            return rises(targets, self.neighbors, self.ridge)
        sizes = np.maximum(targets, 0) + self.log_offset / unit
        return sizes * np.expm1(rises(np.log(sizes), self.neighbors, self.ridge))

    def fold_shifts(self, training: TrainingSet, found: Neighbors) -> Floats:
        """The `shifts` of a fold's neighbors, in the targets' `error_unit`."""
        queries, _, indices, points = found
        unit = error_unit(training.targets)
        return self.shifts(points[queries], points, indices, training.targets[indices] / unit, unit)


LOCAL_FITS = LocalFit(100, 0.3), LocalFit(100, 0.02), LocalFit(30, 0.3)


@dataclass(frozen=True)
class Vote:
    """The k nearest rows vote, with weights in proportion to `(distance + offset) ** -power`.

    If `balanced`, each weight is also divided by the size of the voter's class.
    """

    k: int
    power: int
    offset: float
    tie_break: TieBreak
    balanced: bool = False
    local_fit: LocalFit = LocalFit()

    @property
    def depth(self) -> int:
        """How many neighbors an answer needs."""
        return max(self.k, self.local_fit.neighbors)

    def weigh(self, distances: Floats) -> Floats:
        """Each neighbor's weight, where the nearest has 1."""
        if not self.power:
            return np.ones(distances.shape)
        ratios = neighbor_weights(distances + self.offset, "distance")
        # Squaring rounds each cell alike wherever it lies in the batch; a vectorized pow may not.
        for _ in range(self.power.bit_length() - 1):
            ratios *= ratios
        return ratios

    def shares(self, weights: Floats) -> Floats:
        """Scale each row's weights so that the first k have 1 in all."""
        return weights / weights[:, : self.k].cumsum(axis=1)[:, -1:]

    def is_sound(self) -> bool:
        numbers = self.offset, *vars(self.local_fit).values()
        are_finite = all(0 <= each < np.inf for each in numbers)
        return self.k >= 1 and self.power in dict(FALLOFFS) and are_finite


class TunedVote(NamedTuple):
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


def tune_vote(
    training: TrainingSet,
    distance: Distance,
    most_queries: int,
    local_fits: Sequence[LocalFit] = LOCAL_FITS,
    falloffs: Sequence[tuple[int, float]] = FALLOFFS,
    *,
    known: TrainingSet | None = None,
) -> TunedVote:
    """Where the groups are a guess, `known` holds these rows with only the certain groups."""
    found = leave_one_out(training, distance, most_queries, KS[-1])
    of_known = () if known is None else leave_one_out(known, distance, most_queries, KS[-1])
    return choose_vote(training, found, local_fits, falloffs, of_known)


def choose_vote(
    training: TrainingSet,
    found: Iterable[Neighbors],
    local_fits: Sequence[LocalFit] = LOCAL_FITS,
    falloffs: Sequence[tuple[int, float]] = FALLOFFS,
    known: Iterable[Neighbors] = (),
) -> TunedVote:
    """Pick the vote with the least loss among those that are about the best for any `known`
    queries, whose guessed groups may vote."""
    offsets = [] if training.n_classes else sorted({0.0, training.log_offset})
    fits = [replace(fit, log_offset=offset) for offset in offsets for fit in local_fits]
    parts: list[tuple[Array, ...]] = [
        (*each[:3], _all_shifts(training, each, fits)) for each in found
    ]
    count = sum(len(part[0]) for part in parts)
    parts += [(*each[:3], _all_shifts(training, each, fits)) for each in known]
    queries, depth = np.concatenate([part[0] for part in parts]), min(p[1].shape[1] for p in parts)
    distances, indices, shifts = (
        np.concatenate([part[i][..., :depth] for part in parts], axis=-2) for i in (1, 2, 3)
    )
    ks = np.array([k for k in KS if k < depth] + [depth])
    typical = _typical_distance(distances)
    tie_break: TieBreak = "last" if training.n_classes == 2 else "nearest"
    importance = training.importance(queries[:count]), training.importance(queries[count:])
    losses, known_losses = np.empty((2, len(falloffs), len(ks)))
    options = []
    for row, (power, share) in enumerate(falloffs):
        vote = Vote(1, power, share * typical, tie_break, training.balanced)
        weights = vote.weigh(distances)
        fit, blend = np.zeros(len(ks), np.intp), np.zeros(len(ks))
        if training.n_classes:
            row_losses = _brier_scores(training, queries, indices, weights, ks)
        else:
            errors = training.standard_targets[indices] - training.standard_targets[queries, None]
            row_losses, fit, blend = _squared_errors(errors, shifts, weights, ks)
        losses[row] = np.einsum("q,qk->k", importance[0], row_losses[:count])
        known_losses[row] = np.einsum("q,qk->k", importance[1], row_losses[count:])
        options.append((vote, row_losses, fit, blend))
    allowed = np.where(known_losses <= tolerated_loss(known_losses.min()), losses, np.inf)
    column = int(np.argmax(allowed.min(axis=0) <= allowed.min() * K_TOLERANCE))
    row = int(allowed[:, column].argmin())
    vote, row_losses, fit, blend = options[row]
    vote = replace(vote, k=int(ks[column]))
    if blend[column]:
        best = replace(fits[fit[column]], blend=float(blend[column]))
        vote = replace(vote, local_fit=replace(best, neighbors=min(best.neighbors, depth)))
    both = losses[row, column], known_losses[row, column]
    return TunedVote(vote, queries[:count], row_losses[:count, column], losses, *both)


def tolerated_loss(loss: float) -> float:
    """The largest loss that is as good as this one for all practical purposes."""
    return 1.03 * loss + 0.005


def local_linear_shifts(
    queries: Array, points: Array, indices: Integers, targets: Floats, rows: int, ridge: float
) -> Floats:
    """How far a linear fit rises from each neighbor to its query, with the shape of `indices`.

    `targets` has that shape too, and must be in a unit whose squares do not overflow. The fit is
    to the nearest `rows`, with a penalty of `ridge` times their mean variance.
    """
    count, width = min(rows, indices.shape[1]), points.shape[1]
    weights = np.zeros(round_up(count, PLANE_LANES))
    weights[:count] = 1 / (1 + 8 * np.arange(count) / count) ** 2
    weights /= weights.sum()
    shifts, points = np.empty(indices.shape), np.ascontiguousarray(points)
    queries, targets = (np.ascontiguousarray(each, np.float64) for each in (queries, targets))
    indices = np.ascontiguousarray(indices, np.int64)

    def fit(block: slice) -> None:
        near, system = aligned((width + 1, len(weights)), np.float64), np.empty((width, width + 1))
        found = queries[block], points, indices[block], targets[block]
        fill_plane_shifts(*found, weights, ridge, near, system, shifts[block])

    blocks = spans(len(indices), _CELLS_PER_BLOCK // (count * width))
    run(fit, blocks, thread_count(None), 2e-9 * len(indices) * count * width)
    # A fit says little about a query far outside the neighbors that shaped it.
    span = np.ptp(targets[:, :count], axis=1, keepdims=True)
    return np.nan_to_num(shifts).clip(-span, span)


def _typical_distance(distances: Floats) -> float:
    near = distances[:, :10]
    apart = near[(near > 0) & (near < 1e300)]
    return float(np.median(apart)) if len(apart) else 1.0


def _all_shifts(training: TrainingSet, found: Neighbors, fits: Sequence[LocalFit]) -> Floats:
    """Each local fit's shifts in standard deviations, with shape (fits, queries, neighbors)."""
    if not fits or not 0 < found.points.shape[1] <= _WIDEST_LOCAL_FIT:
        return np.empty((0, *found.indices.shape))
    spread = np.std(training.targets / error_unit(training.targets))
    return np.array([fit.fold_shifts(training, found) for fit in fits]) / (spread or 1.0)


def _squared_errors(
    errors: Floats, shifts: Floats, weights: Floats, ks: Integers
) -> tuple[Floats, Integers, Floats]:
    """Each query's loss at each k, and the local fit and blend that give it."""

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
    training: TrainingSet, queries: Integers, indices: Integers, weights: Floats, ks: Integers
) -> Floats:
    labels, own = (training.targets[rows].astype(np.intp, "C") for rows in (indices, queries))
    if training.balanced:
        weights = weights * training.row_weights[indices]
    scores = np.empty((len(queries), len(ks)))
    weights = np.ascontiguousarray(weights)
    fill_brier_scores(labels, own, weights, ks, np.zeros(training.n_classes), scores)
    return scores

"""Choosing a `Subspace`: its number of components, its map, and the vote.

Each fold learns the axes and the map without its queries, since a discriminant separates its own
training rows perfectly. Every map is compared at one size, and then the best few at all sizes.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from vicinal.base import progress
from vicinal.base.arrays import Array, Floats, Singles, error_unit
from vicinal.data.dataset import Features, Schema
from vicinal.learning.distances.subspace import (
    Scatter,
    Subspace,
    SubspaceMethod,
    scatter_of,
    wide_rows,
)
from vicinal.learning.folds import Fold, Neighbors, common_depth, held_out_folds, search_fold
from vicinal.learning.pca.solvers import decompose
from vicinal.learning.training_set import TrainingSet
from vicinal.learning.vote_tuning import COARSE_FALLOFFS, TunedVote, choose_vote


class _MapVariant(NamedTuple):
    """The settings of a `Subspace` that are chosen, besides its number of components."""

    method: SubspaceMethod
    cosine: bool
    shrinkage: float = 0.0


COUNTS = (5, 10, 20, 40, 80, 160, 320)
_FIRST_COUNT = 80
_UNCHANGED = _MapVariant("none", False)
_UNLABELED = (
    _MapVariant("principal", False),
    _MapVariant("principal", True),
    _MapVariant("softened", True),
    _MapVariant("whitened", True),
)
_LABELED = (
    _MapVariant("within-class", False, 0.3),
    _MapVariant("within-class", True, 0.3),
    _MapVariant("within-class", True, 0.05),
    _MapVariant("discriminant", True, 0.3),
)
_FOR_AN_ENSEMBLE = _MapVariant("softened", False), 160
_VARIANTS_FOLLOWED = 3
_MOST_ROWS = 60_000
_MOST_ROWS_FOR_AXES = 15_000
# Exact axes cost the cube of the shorter side. Rough ones take about three passes over the rows.
_LONGEST_EXACT_SIDE = 3000
_ROUGH_TOLERANCE = 0.2
_MOST_QUERIES = 4000
_ENOUGH_QUERIES = 1500
_LARGEST_K = 50
_FEWEST_PIXELS = 64
_ROWS_FOR_MEANS = 1000
_USUAL_SHARES = (0.5, 0.95)


class _Basis(NamedTuple):
    """A fold's principal axes, the codes of all rows, and the scatter of the known ones."""

    fold: Fold
    principal: Subspace
    codes: Singles
    scatter: Scatter

    def subspace(self, variant: _MapVariant, count: int) -> Subspace:
        count = min(count, self.principal.components)
        axes = np.ascontiguousarray(self.principal.axes[:, :count])
        subspace = replace(self.principal, axes=axes, **variant._asdict())
        return subspace if variant == _UNCHANGED else subspace.with_matrix(self.scatter)


def suits_subspace(rows: Features, schema: Schema) -> bool:
    """Pixels and embeddings share one unit, and no single one of them means much."""
    if schema.embedder:
        alone = not (rows.numbers.size or rows.categories.size)
        return alone or schema.embedder.takes == "pictures"
    is_picture = schema.is_multidimensional or rows.numbers.dtype == np.uint8
    return schema.pictures or (is_picture and rows.numbers.shape[1] >= _FEWEST_PIXELS)


def choose_subspace(
    training: TrainingSet, seed: int
) -> tuple[Subspace, TunedVote, Floats, Subspace]:
    """Return the subspace, its vote, `Tuning.usual`, and an encoder that has read no label."""
    rows = training.features
    training = replace(training, features=Features(_with_means(wide_rows(rows)), rows.categories))
    sample = _stratified(training.sample(_MOST_ROWS))
    bases: list[_Basis] = []
    with progress.task("Finding the principal components"):
        for fold in held_out_folds(sample, _MOST_QUERIES):
            bases.append(_learn_basis(sample, fold, seed))
            enough = sum(len(each.fold.queries) for each in bases) >= _ENOUGH_QUERIES
            if enough and training.times is None:
                break
    variant, count = _best_variant(sample, bases)
    with progress.task("Choosing k"):
        found = _find_neighbors(sample, bases, variant, count)
        tuned = choose_vote(sample, found)
        residuals = [
            each.subspace(variant, count).residuals(sample.features.take(each.fold.queries))
            for each in bases
        ]
        everything = fold._replace(known=np.ones(len(sample), bool))
        final = _learn_basis(sample, everything, seed, bases[-1])
    nearest = np.concatenate([each.distances[:, 0] for each in found])
    usual = np.quantile([nearest, np.concatenate(residuals)], _USUAL_SHARES, axis=1).T
    chosen = final.subspace(variant, count)
    if variant == _UNCHANGED:
        some = training.features.numbers[:_ROWS_FOR_MEANS]
        chosen = replace(chosen, fill=(some / len(some)).sum(axis=0, dtype=np.float64))
    return chosen, tuned, usual, final.subspace(*_FOR_AN_ENSEMBLE)


def _best_variant(training: TrainingSet, bases: list[_Basis]) -> tuple[_MapVariant, int]:
    rank = min(each.principal.components for each in bases)
    variants = _UNLABELED + (_LABELED if training.n_classes else ())
    counts, first = sorted({min(each, rank) for each in COUNTS}), min(_FIRST_COUNT, rank)
    losses: dict[tuple[_MapVariant, int], float] = {}
    total = 1 + len(variants) + _VARIANTS_FOLLOWED * (len(counts) - 1)
    with progress.task("Comparing distances", total) as advance:

        def measure(candidates: Iterable[tuple[_MapVariant, int]]) -> None:
            for candidate in candidates:
                found = _find_neighbors(training, bases, *candidate)
                losses[candidate] = choose_vote(training, found, (), COARSE_FALLOFFS).losses.min()
                advance(1)

        measure((variant, first) for variant in (_UNCHANGED, *variants))
        leaders = sorted(variants, key=lambda variant: losses[variant, first])[:_VARIANTS_FOLLOWED]
        measure((variant, count) for variant in leaders for count in counts if count != first)
    return min(losses, key=losses.__getitem__)


def _find_neighbors(
    training: TrainingSet, bases: list[_Basis], variant: _MapVariant, count: int
) -> list[Neighbors]:
    found: list[Neighbors] = []
    # More voters than the largest class has rows would only lengthen the explanations.
    most = np.bincount(training.targets).max() if training.n_classes else _LARGEST_K
    depth = common_depth(training, [each.fold for each in bases], min(most, _LARGEST_K))
    for basis in bases:
        points, subspace = training.features.numbers, basis.subspace(variant, count)
        if variant != _UNCHANGED:
            points = subspace.mapped(basis.codes[:, : subspace.components])
        found.append(search_fold(training, basis.fold, points, depth))
    return found


def _learn_basis(
    training: TrainingSet, fold: Fold, seed: int, earlier: _Basis | None = None
) -> _Basis:
    """Learn from the fold's known rows. An `earlier` fold's axes are kept if it had rows enough."""
    rows, known = training.features.numbers, fold.known
    if earlier and np.count_nonzero(earlier.fold.known) >= _MOST_ROWS_FOR_AXES:
        principal, codes = earlier.principal, earlier.codes
    else:
        sample = rows[np.flatnonzero(known)[:_MOST_ROWS_FOR_AXES]]
        # One scale for all folds, so that their distances can be compared.
        principal = _principal_subspace(sample, _scale_of(rows), seed)
        codes = principal.codes(training.features)
    labels = training.targets[known] if training.n_classes else None
    return _Basis(fold, principal, codes, scatter_of(codes[known], labels))


def _scale_of(rows: Array) -> float:
    """A power of two that is about the widest range of a column."""
    halves = rows.max(axis=0) / np.float64(2) - rows.min(axis=0) / np.float64(2)
    return error_unit(halves)


def _principal_subspace(rows: Array, scale: float, seed: int) -> Subspace:
    # Only float64 has numbers whose variance float64 cannot hold.
    unit = scale if rows.dtype == np.float64 else 1.0
    rows = rows / unit if unit != 1 else rows
    rows = rows if len(rows) > 1 else np.repeat(rows, 2, axis=0)
    count = min(COUNTS[-1], len(rows) - 1, rows.shape[1])
    solver = "randomized" if min(rows.shape) > _LONGEST_EXACT_SIDE else "auto"
    found = decompose(rows, count, solver=solver, tolerance=_ROUGH_TOLERANCE, seed=seed)
    axes = found.components[: max(1, np.count_nonzero(found.variances))]
    return Subspace(scale=scale, mean=found.mean * unit, axes=axes.T.astype(np.float32, "C"))


def _stratified(training: TrainingSet) -> TrainingSet:
    """Number the groups class by class, so that each fold takes a like share of every class."""
    if not training.n_classes:
        return training
    firsts = np.unique(training.groups, return_index=True)[1]
    numbers = np.argsort(training.targets[firsts], kind="stable").argsort()
    return replace(training, groups=numbers[training.groups])


def _with_means(rows: Array) -> Array:
    """Put a column's mean in place of its missing cells."""
    if rows.dtype.kind != "f" or not (missing := np.isnan(rows)).any():
        return rows
    counts = np.maximum(1, np.count_nonzero(~missing, axis=0))
    return np.where(missing, np.nansum(rows / counts, axis=0).astype(rows.dtype), rows)

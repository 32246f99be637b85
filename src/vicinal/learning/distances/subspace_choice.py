"""Choosing the number of components, their map and the vote, on rows that shaped none of them."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vicinal.base import progress
from vicinal.base.arrays import Floats, error_unit
from vicinal.learning import folds as held_out
from vicinal.learning.distances.mixes import Recipe, Scatter, learn_mix, scatter_of
from vicinal.learning.distances.subspace import Singles, Subspace
from vicinal.learning.pca.solvers import principal_axes
from vicinal.learning.training_set import Lesson
from vicinal.learning.voting import FALLOFFS, Verdict, choose_vote

COUNTS = (5, 10, 20, 40, 80, 160, 320)
_FIRST_COUNT = 80
_UNCHANGED = Recipe("none", False)
_UNLABELED = (
    Recipe("principal", False),
    Recipe("principal", True),
    Recipe("softened", True),
    Recipe("whitened", True),
)
_LABELED = (
    Recipe("within-class", False, 0.3),
    Recipe("within-class", True, 0.3),
    Recipe("within-class", True, 0.05),
    Recipe("discriminant", True, 0.3),
)
_RECIPES_FOLLOWED = 3
_MOST_ROWS = 60_000
_MOST_ROWS_FOR_AXES = 15_000
# Exact axes cost the cube of the shorter side. Rough ones take about three passes over the rows.
_LONGEST_EXACT_SIDE = 3000
_ROUGH_TOLERANCE = 0.2
_MOST_QUERIES = 4000
_ENOUGH_QUERIES = 1500
_LARGEST_K = 50


class Choice(NamedTuple):
    """The subspace and vote, with each held-out row's nearest distance and residual."""

    subspace: Subspace
    verdict: Verdict
    nearest: Floats
    residuals: Floats


class _Basis(NamedTuple):
    """Principal axes, the codes of all rows, and the scatter of the rows that may be learned."""

    principal: Subspace
    codes: Singles
    scatter: Scatter

    def subspace(self, recipe: Recipe, count: int) -> Subspace:
        count = min(count, self.principal.components)
        axes = np.ascontiguousarray(self.principal.axes[:, :count])
        if recipe == _UNCHANGED:
            return replace(self.principal, axes=axes)
        mix = learn_mix(self.scatter, recipe, count)
        return replace(self.principal, axes=axes, mix=mix, **recipe._asdict())


_Fold = tuple[held_out.Question, _Basis]


def choose_subspace(lesson: Lesson, seed: int) -> Choice:
    """Compare every recipe at one size, then the best at all sizes. No number may be missing."""
    sample = _stratified(lesson.sample(_MOST_ROWS))
    folds: list[_Fold] = []
    with progress.task("Finding the principal components"):
        for question in held_out.hold_outs(sample, _MOST_QUERIES):
            folds.append((question, _learn_basis(sample, question.known, seed)))
            enough = sum(len(each.queries) for each, _ in folds) >= _ENOUGH_QUERIES
            if enough and lesson.times is None:
                break
    rank = min(basis.principal.components for _, basis in folds)
    recipe, count = _best_candidate(sample, folds, rank)
    with progress.task("Choosing k"):
        found = _find_neighbors(sample, folds, recipe, count)
        verdict = choose_vote(sample, found)
        residuals = [
            basis.subspace(recipe, count).residuals(sample.cells.numbers[question.queries])
            for question, basis in folds
        ]
        final = _learn_basis(sample, np.ones(len(sample), bool), seed, folds[-1])
    nearest = np.concatenate([each.distances[:, 0] for each in found])
    return Choice(final.subspace(recipe, count), verdict, nearest, np.concatenate(residuals))


def _best_candidate(lesson: Lesson, folds: list[_Fold], rank: int) -> tuple[Recipe, int]:
    recipes = _UNLABELED + (_LABELED if lesson.n_classes else ())
    counts, first = sorted({min(each, rank) for each in COUNTS}), min(_FIRST_COUNT, rank)
    losses: dict[tuple[Recipe, int], float] = {}
    total = 1 + len(recipes) + _RECIPES_FOLLOWED * (len(counts) - 1)
    with progress.task("Comparing distances", total) as advance:

        def measure(candidates: Iterable[tuple[Recipe, int]]) -> None:
            for candidate in candidates:
                found = _find_neighbors(lesson, folds, *candidate)
                losses[candidate] = choose_vote(lesson, found, (), FALLOFFS[2::2]).losses.min()
                advance(1)

        measure((recipe, first) for recipe in (_UNCHANGED, *recipes))
        leaders = sorted(recipes, key=lambda recipe: losses[recipe, first])[:_RECIPES_FOLLOWED]
        measure((recipe, count) for recipe in leaders for count in counts if count != first)
    return min(losses, key=losses.__getitem__)


def _find_neighbors(
    lesson: Lesson, folds: list[_Fold], recipe: Recipe, count: int
) -> list[held_out.Neighbors]:
    found: list[held_out.Neighbors] = []
    # More voters than the largest class has rows would only lengthen the explanations.
    most = min(_LARGEST_K, np.bincount(lesson.targets).max() if lesson.n_classes else _LARGEST_K)
    depth = held_out.common_depth(lesson, [question for question, _ in folds], most)
    for question, basis in folds:
        points, subspace = lesson.cells.numbers, basis.subspace(recipe, count)
        if recipe != _UNCHANGED:
            points = subspace.mixed(basis.codes[:, : subspace.components])
        found.append(held_out.find_among(lesson, points, question, depth))
    return found


def _learn_basis(
    lesson: Lesson, known: NDArray[np.bool_], seed: int, earlier: _Fold | None = None
) -> _Basis:
    """Learn from the `known` rows. An `earlier` fold's axes are kept if it had rows enough."""
    rows = lesson.cells.numbers
    if earlier and np.count_nonzero(earlier[0].known) >= _MOST_ROWS_FOR_AXES:
        principal, codes, _ = earlier[1]
    else:
        teachers = rows[np.flatnonzero(known)[:_MOST_ROWS_FOR_AXES]]
        # One scale for all folds, so that their distances can be compared.
        principal = _principal_subspace(teachers, _scale_of(rows), seed)
        codes = principal.codes(rows)
    labels = lesson.targets[known] if lesson.n_classes else None
    return _Basis(principal, codes, scatter_of(codes[known], labels))


def _scale_of(rows: NDArray[Any]) -> float:
    """A power of two that is about the widest range of a column."""
    halves = rows.max(axis=0) / np.float64(2) - rows.min(axis=0) / np.float64(2)
    return error_unit(halves)


def _principal_subspace(rows: NDArray[Any], scale: float, seed: int) -> Subspace:
    # Only float64 has numbers whose variance float64 cannot hold.
    unit = scale if rows.dtype == np.float64 else 1.0
    rows = rows / unit if unit != 1 else rows
    rows = rows if len(rows) > 1 else np.repeat(rows, 2, axis=0)
    count = min(COUNTS[-1], len(rows) - 1, rows.shape[1])
    solver = "randomized" if min(rows.shape) > _LONGEST_EXACT_SIDE else "auto"
    found = principal_axes(rows, count, solver=solver, tolerance=_ROUGH_TOLERANCE, seed=seed)
    axes = found.components[: max(1, np.count_nonzero(found.variances))]
    no_mix = np.empty((0, 0), np.float32)
    return Subspace(
        "none", False, 0.0, scale, found.mean * unit, axes.T.astype(np.float32, "C"), no_mix
    )


def _stratified(lesson: Lesson) -> Lesson:
    """Number the groups class by class, so that each fold takes a like share of every class."""
    if not lesson.n_classes:
        return lesson
    firsts = np.unique(lesson.groups, return_index=True)[1]
    numbers = np.argsort(lesson.targets[firsts], kind="stable").argsort()
    return replace(lesson, groups=numbers[lesson.groups])

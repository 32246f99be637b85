"""Predicting a model's own training rows without themselves, their duplicates and their groups.

The distance was still learned with these rows, so the answers remain a little optimistic.
"""

from dataclasses import dataclass, field, fields, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from vicinal.base.arrays import Array, Floats, Integers
from vicinal.data.dataset import Examples, Features
from vicinal.kernels.row_filter import EVERY_ROW, RowFilter
from vicinal.learning.predictor import Predictor
from vicinal.learning.training_set import FOLDS, TrainingSet
from vicinal.learning.votes import Ballots
from vicinal.model.fitted import Fitted
from vicinal.model.split.duplicates import fingerprints, on_the_same_lines
from vicinal.model.split.groups import joined, members, renumbered

_NEW = -1


@dataclass(frozen=True)
class OwnRows(Features):
    """Rows that each know their position and their group among the voters, if they have one."""

    positions: Integers = field(kw_only=True)
    groups: Integers = field(kw_only=True)

    def take(self, rows: Array | slice) -> "OwnRows":
        cells = vars(super().take(rows))
        return OwnRows(**cells, positions=self.positions[rows], groups=self.groups[rows])


@dataclass(frozen=True, kw_only=True)
class LeavingOut(Predictor):
    """Answers `OwnRows` without their groups, which did not shape the target means or ensemble."""

    groups: Integers

    def neighbors(
        self, rows: Features, k: int, row_filter: RowFilter = EVERY_ROW
    ) -> tuple[Floats, Integers]:
        """Where a query has too few rows left, the last one fills its list."""
        own = rows.groups if isinstance(rows, OwnRows) else np.full(len(rows), _NEW)
        folds = np.where((own != _NEW) & self.distance.has_target_means, own % FOLDS, _NEW)
        excluded = np.where(own == _NEW, self.groups.max() + 1, own)
        distances, indices = np.full((len(rows), k), np.inf), np.zeros((len(rows), k), np.int64)
        for fold, part in members(folds).items():
            others = row_filter._replace(groups=self.groups, excluded=excluded[part])
            if count := min(k, others.fewest_rows(len(self.groups))):
                found = Predictor.neighbors(self._folds[fold], rows.take(part), count, others)
                padding = (0, 0), (0, k - count)
                distances[part], indices[part] = (np.pad(each, padding, "edge") for each in found)
        return distances, indices

    def ballots(self, rows: Features, distances: Floats, indices: Integers) -> Ballots:
        if isinstance(rows, OwnRows):
            return self.own_ballots(rows, rows.positions, distances, indices)
        return super().ballots(rows, distances, indices)

    @cached_property
    def _folds(self) -> dict[int, Predictor]:
        if not self.distance.has_target_means:
            return {_NEW: self}
        rows = TrainingSet.of(self.training, self.target, self.groups, None, self.vote.balanced)
        distances = (self.distance.for_fold(rows, self.groups % FOLDS != f) for f in range(FOLDS))
        return {_NEW: self} | {
            fold: replace(self, distance=distance, search=None)
            for fold, distance in enumerate(distances)
        }


def leaving_out(fitted: Fitted, rows: Features, lines: Integers) -> tuple[LeavingOut, OwnRows]:
    """Pair the rows that the model holds with their groups. A guess makes no group here."""
    saved, separation = fitted.saved, fitted.separation
    known = renumbered(separation.groups if separation.certain is None else separation.certain)
    groups = np.r_[known, len(known) + renumbered(fitted.joined_groups)]
    prints = fingerprints(saved.training.features)
    if not fitted.provenance.coarse:
        groups = joined(groups, prints)
    groups = renumbered(groups)
    voters = _equal_voters(saved.training, prints, rows, lines, fitted.provenance.coarse)
    own = np.where(voters == _NEW, _NEW, groups[voters])
    left = max(1, len(groups) - int(np.bincount(groups)[own[own != _NEW]].max(initial=0)))
    parts = {each.name: getattr(saved, each.name) for each in fields(saved)}
    predictor = LeavingOut(**parts, groups=groups).with_most_voters(left)
    return predictor, OwnRows(**vars(rows), positions=voters, groups=own)


def _equal_voters(
    training: Examples, prints: NDArray[np.uint64], rows: Features, lines: Integers, coarse: bool
) -> Integers:
    """For each row, the voter on its line if the file is the model's own, or else an equal one."""
    own, voters = fingerprints(rows), np.full(len(rows), _NEW)
    same = on_the_same_lines(lines, own, training.lines, prints)
    if not (coarse and same.any()):
        order = np.argsort(prints, kind="stable")
        first = order[np.searchsorted(prints[order], own).clip(max=len(order) - 1)]
        return np.where(prints[first] == own, first, _NEW)
    _, here, there = np.intersect1d(lines, training.lines, return_indices=True)
    voters[here] = there
    return voters

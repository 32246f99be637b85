"""Training and test rows in one sequence, with neighbors for those that the graph leaves out."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from vicinal.base.arrays import Floats, Integers
from vicinal.data.dataset import UNKNOWN, Examples, Label
from vicinal.findings.graph import neighbor_graph
from vicinal.findings.label_issues.records import Row
from vicinal.findings.study import Study
from vicinal.kernels.row_filter import RowFilter
from vicinal.learning.training_set import TrainingSet
from vicinal.model.fitted import Fitted
from vicinal.model.split.duplicates import fingerprints
from vicinal.model.split.pictures import picture_groups

NEIGHBORS_KEPT = 3
# A graph of all rows still skips up to 1% of them, in large groups.
_NEARLY_ALL = 0.98
_FARTHEST = 1e150


@dataclass(frozen=True)
class Survey:
    """`rows` holds the training rows and then the test rows, and all numbers count within it.

    `kin` numbers the sets of duplicates, or of copies of a picture. `distances` and `indices` have
    a line for each of the `asked` rows, and `answers` gives each row's line, or -1 if it was not
    examined. Duplicates share a line.
    """

    fitted: Fitted
    rows: Examples
    kin: Integers
    asked: Integers
    answers: Integers
    distances: Floats
    indices: Integers

    @cached_property
    def examined(self) -> Integers:
        return np.flatnonzero(self.answers >= 0)

    def in_test(self, numbers: Integers) -> NDArray[np.bool_]:
        return numbers >= len(self.fitted.training)

    def written(self, target: float) -> Label:
        classes = self.fitted.schema.target.classes
        return classes[int(target)] if classes else float(target)

    def row(self, number: int) -> Row:
        rows, start = self.rows, len(self.fitted.training)
        in_test, target = number >= start, rows.targets[number]
        # Only one of the two parts may be a folder.
        files = (self.fitted.test if in_test else self.fitted.training).files
        position = int(number - start * in_test)
        unknown = target == UNKNOWN and self.fitted.schema.target.classes
        return Row(
            "test" if in_test else "training",
            position,
            int(rows.lines[number]),
            None if files is None else str(files[position]),
            None if unknown else self.written(target),
        )

    def neighbors(self, numbers: Integers) -> list[tuple[Row, ...]]:
        lines = self.answers[numbers]
        found = self.indices[lines, :NEIGHBORS_KEPT]
        if (unexamined := lines < 0).any():
            predictor, rows, kin = self.fitted.predictor, numbers[unexamined], self.kin
            queries = predictor.distance.transform(self.rows.features.take(rows))
            others = RowFilter(groups=kin[: len(predictor.index)], excluded=kin[rows])
            if others.fewest_rows(len(predictor.index)) < found.shape[1]:
                others = RowFilter()  # nearly all rows are its duplicates
            found[unexamined] = predictor.index.nearest(queries, found.shape[1], others)[1]
        return [tuple(map(self.row, line)) for line in found.tolist()]


@dataclass(frozen=True)
class _Leftovers(TrainingSet):
    """A training set whose queries are the given rows."""

    wanted: Integers = field(default_factory=lambda: np.empty(0, np.intp))

    @cached_property
    def typical_rows(self) -> Integers:
        return self.wanted


def survey_of(study: Study) -> Survey:
    fitted, graph, start = study.fitted, study.graph, len(study.fitted.training)
    rows = fitted.training.followed_by(fitted.test)
    pictures = fitted.schema.pictures
    keys = picture_groups([rows], fitted.schema) if pictures else fingerprints(rows.features)
    kin = np.unique(keys, return_inverse=True)[1]
    # In a coarse table, duplicates are rows like any other, and count as neighbors.
    sets = np.arange(len(rows)) if fitted.provenance.coarse else kin
    asked = graph.positions + start * graph.in_test
    distances, indices = graph.distances, graph.indices
    if np.count_nonzero(~graph.in_test) >= _NEARLY_ALL * len(study.training_set.typical_rows):
        firsts = np.sort(np.unique(sets[:start], return_index=True)[1])
        if len(left := firsts[~np.isin(sets[firsts], sets[asked[~graph.in_test]])]):
            parts = {
                name: getattr(study.training_set, name) for name in TrainingSet.__dataclass_fields__
            }
            untested = replace(fitted, test=fitted.test.take(np.arange(1)))
            more = neighbor_graph(untested, _Leftovers(**parts, wanted=left))
            new, depth = ~more.in_test, min(indices.shape[1], more.indices.shape[1])
            asked = np.r_[asked, more.positions[new]]
            distances = np.vstack([distances[:, :depth], more.distances[new, :depth]])
            indices = np.vstack([indices[:, :depth], more.indices[new, :depth]])
    # A training row speaks for its duplicates, since a test row's neighbors may be those.
    order = np.argsort(asked >= start, kind="stable")
    kept = order[np.sort(np.unique(sets[asked[order]], return_index=True)[1])]
    asked, distances, indices = _without_duplicates(
        sets, asked[kept], distances[kept], indices[kept]
    )
    lines = np.full(len(rows), -1)
    lines[sets[asked]] = np.arange(len(asked))
    return Survey(fitted, rows, kin, asked, lines[sets], distances.clip(max=_FARTHEST), indices)


def _without_duplicates(
    sets: Integers, asked: Integers, distances: Floats, indices: Integers
) -> tuple[Integers, Floats, Integers]:
    """Take a row's duplicates from its neighbors, and let each other set of them vote once.

    The neighbors that remain are repeated to fill the line, at the last distance.
    """
    depth = indices.shape[1]
    voters = sets[indices]
    duplicates = voters == sets[asked, None]
    duplicates[:, 1:] |= voters[:, 1:] == voters[:, :-1]
    others = depth - duplicates.sum(axis=1)
    lines = np.flatnonzero((others > 0) & (others < depth))[:, None]
    ranks = np.argsort(duplicates[lines[:, 0]], axis=1, kind="stable")
    ranks = np.take_along_axis(ranks, np.arange(depth) % others[lines], axis=1)
    indices[lines[:, 0]] = indices[lines, ranks]
    distances[lines[:, 0]] = np.maximum.accumulate(distances[lines, ranks], axis=1)
    return asked[others > 0], distances[others > 0], indices[others > 0]

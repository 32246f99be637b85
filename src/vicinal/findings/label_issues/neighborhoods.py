"""Training and test rows in one sequence, each with neighbors that are not its duplicates."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from vicinal.base.arrays import Floats, Integers, Mask
from vicinal.data.dataset import UNKNOWN, Examples, Label
from vicinal.findings.context import ReportContext
from vicinal.kernels.row_filter import RowFilter
from vicinal.model.fitted import Fitted
from vicinal.model.split.duplicates import fingerprints
from vicinal.model.split.pictures import picture_groups

_NEIGHBORS_KEPT = 3
# A graph of all rows still skips up to 1% of them, in large groups.
_NEARLY_ALL = 0.98
_FARTHEST = 1e150


@dataclass(frozen=True)
class RowReference:
    """A row of the data, at this `position` from 0 within its `part`.

    `line` counts from 1 in its source, and `file` is its path if the source is a folder. `target`
    is None for a test label that the model does not know.
    """

    part: Literal["training", "test"]
    position: int
    line: int
    file: str | None
    target: Label | None


@dataclass(frozen=True)
class NeighborTable:
    """`rows` holds the training rows and then the test rows, and all numbers count within it.

    `duplicate_sets` numbers the sets of equal rows, or of versions of one picture. `distances` and
    `indices` have a line for each of the `queries`, and `query_of` gives each row's line, or -1 if
    it was not examined. Duplicates share a line.
    """

    fitted: Fitted
    rows: Examples
    duplicate_sets: Integers
    queries: Integers
    query_of: Integers
    distances: Floats
    indices: Integers

    @cached_property
    def examined(self) -> Integers:
        return np.flatnonzero(self.query_of >= 0)

    def in_test(self, numbers: Integers) -> Mask:
        return numbers >= len(self.fitted.training)

    def written(self, target: float) -> Label:
        classes = self.fitted.schema.target.classes
        return classes[int(target)] if classes else float(target)

    def row(self, number: int) -> RowReference:
        rows, start = self.rows, len(self.fitted.training)
        in_test, target = number >= start, rows.targets[number]
        # Only one of the two parts may be a folder.
        files = (self.fitted.test if in_test else self.fitted.training).files
        position = int(number - start * in_test)
        unknown = target == UNKNOWN and self.fitted.schema.target.classes
        return RowReference(
            "test" if in_test else "training",
            position,
            int(rows.lines[number]),
            None if files is None else str(files[position]),
            None if unknown else self.written(target),
        )

    def neighbors(self, numbers: Integers) -> list[tuple[RowReference, ...]]:
        lines = self.query_of[numbers]
        found = self.indices[lines, :_NEIGHBORS_KEPT]
        if (unexamined := lines < 0).any():
            predictor, rows, sets = self.fitted.predictor, numbers[unexamined], self.duplicate_sets
            queries = predictor.distance.transform(self.rows.features.take(rows))
            others = RowFilter(groups=sets[: len(predictor.index)], excluded=sets[rows])
            if others.fewest_rows(len(predictor.index)) < found.shape[1]:
                others = RowFilter()  # nearly all rows are its duplicates
            found[unexamined] = predictor.index.nearest(queries, found.shape[1], others)[1]
        return [tuple(map(self.row, line)) for line in found.tolist()]


def neighborhoods_of(context: ReportContext) -> NeighborTable:
    """Take the shared graph, and add the training rows that it leaves out of large groups."""
    fitted, graph, start = context.fitted, context.graph, len(context.fitted.training)
    rows = fitted.training.followed_by(fitted.test)
    pictures = fitted.schema.pictures
    keys = picture_groups([rows], fitted.schema) if pictures else fingerprints(rows.features)
    duplicates = np.unique(keys, return_inverse=True)[1]
    # In a coarse table, duplicates are rows like any other, and count as neighbors.
    sets = np.arange(len(rows)) if fitted.provenance.coarse else duplicates
    queries = graph.positions + start * graph.in_test
    distances, indices = graph.distances, graph.indices
    if np.count_nonzero(~graph.in_test) >= _NEARLY_ALL * len(context.training_set.typical_rows):
        firsts = np.sort(np.unique(sets[:start], return_index=True)[1])
        if len(left := firsts[~np.isin(sets[firsts], sets[queries[~graph.in_test]])]):
            more, near, found = context.training_neighbors(left, round(context.most_graph_rows))
            queries, depth = np.r_[queries, more], min(indices.shape[1], found.shape[1])
            distances = np.vstack([distances[:, :depth], near[:, :depth]])
            indices = np.vstack([indices[:, :depth], found[:, :depth]])
    # A set of duplicates is represented by a training row, as a test row would find the set itself.
    order = np.argsort(queries >= start, kind="stable")
    kept = order[np.sort(np.unique(sets[queries[order]], return_index=True)[1])]
    queries, distances, indices = _without_duplicates(
        sets, queries[kept], distances[kept], indices[kept]
    )
    lines = np.full(len(rows), -1)
    lines[sets[queries]] = np.arange(len(queries))
    return NeighborTable(
        fitted, rows, duplicates, queries, lines[sets], distances.clip(max=_FARTHEST), indices
    )


def _without_duplicates(
    sets: Integers, queries: Integers, distances: Floats, indices: Integers
) -> tuple[Integers, Floats, Integers]:
    """Take a row's duplicates from its neighbors, and let each other set of them vote once.

    The neighbors that remain are repeated to fill the line, at the last distance.
    """
    depth = indices.shape[1]
    voters = sets[indices]
    duplicates = voters == sets[queries, None]
    duplicates[:, 1:] |= voters[:, 1:] == voters[:, :-1]
    others = depth - duplicates.sum(axis=1)
    lines = np.flatnonzero((others > 0) & (others < depth))[:, None]
    ranks = np.argsort(duplicates[lines[:, 0]], axis=1, kind="stable")
    ranks = np.take_along_axis(ranks, np.arange(depth) % others[lines], axis=1)
    indices[lines[:, 0]] = indices[lines, ranks]
    distances[lines[:, 0]] = np.maximum.accumulate(distances[lines, ranks], axis=1)
    return queries[others > 0], distances[others > 0], indices[others > 0]

"""Answers in the user's terms: labels, sets of labels, the neighbors that voted, and reasons."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vicinal.base.arrays import Floats, Integers
from vicinal.base.wording import counted, quantity
from vicinal.data.dataset import UNKNOWN, Features, Schema, readable_columns
from vicinal.learning.predictor import Answers, Predictor
from vicinal.model.conformal import ClassSets
from vicinal.render.export import CsvColumn, side_by_side
from vicinal.render.text import short

UNKNOWN_LABEL = "unknown"


def as_written(targets: NDArray[Any], schema: Schema) -> NDArray[Any]:
    """Class numbers as the user's own labels. Quantities stay as they are."""
    classes = schema.target.classes
    if not classes:
        return targets
    return np.array(classes, object if isinstance(classes[0], str) else None)[targets]


def class_labels(schema: Schema) -> NDArray[Any]:
    return as_written(np.arange(len(schema.target.classes)), schema)


def neighbor_table(
    rows: Features,
    answers: Answers,
    predictor: Predictor,
    schema: Schema,
    files: NDArray[np.object_] | None,
) -> dict[str, NDArray[Any]]:
    """A row for each neighbor of each answer. `files` names the rows that were answered."""
    count, k = answers.indices.shape
    training = predictor.training
    if schema.row_shape is not None:  # An array's numbers are not shown, so they are not copied.
        unseen = np.empty((len(training), 0), np.int32)
        training = replace(training, features=Features(unseen, unseen))
    neighbors = training.take(answers.indices.ravel())
    columns = [
        ("row", np.repeat(np.arange(count), k)),
        *([] if files is None else [("file", np.repeat(files, k))]),
        ("prediction", np.repeat(as_written(answers.values, schema), k)),
        ("rank", np.tile(np.arange(1, k + 1), count)),
        ("line", neighbors.lines)
        if neighbors.files is None
        else ("neighbor_file", neighbors.files),
        ("distance", answers.distances.ravel()),
        ("weight", (answers.weights / answers.weights.sum(axis=1, keepdims=True)).ravel()),
        (schema.target.name, as_written(neighbors.targets, schema)),
        *readable_columns(neighbors.features, schema).items(),
        ("adjustment", predictor.adjustments(rows, answers).ravel()),
    ]
    return side_by_side([], columns)


def neighbor_cells(
    indices: Integers, distances: Floats, predictor: Predictor, schema: Schema
) -> list[CsvColumn]:
    """Each answer's neighbors in three cells, nearest first."""
    training = predictor.training
    targets = as_written(training.targets[indices], schema)
    name, places = (
        ("lines", training.lines) if training.files is None else ("files", training.files)
    )
    return [
        (f"neighbor_{name}", joined(map(np.ndarray.tolist, places[indices]))),
        ("neighbor_targets", joined(map(np.ndarray.tolist, targets))),
        ("neighbor_distances", joined(map(np.ndarray.tolist, distances), "%.4g")),
    ]


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class LabelSet:
    """One row's prediction set. It iterates over its labels, and prints them joined by "|".

    The labels are looked up on demand, since every row's set may hold thousands of classes.
    """

    _sets: ClassSets
    _row: int
    _labels: NDArray[Any]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._labels[self._sets.of(self._row)].tolist())

    def __len__(self) -> int:
        return len(self._sets.of(self._row))

    def __repr__(self) -> str:
        return "|".join(map(str, self))


def set_cells(sets: ClassSets, schema: Schema) -> NDArray[np.object_]:
    labels = class_labels(schema)
    return np.fromiter((LabelSet(sets, row, labels) for row in range(len(sets.near))), object)


def joined(lists: Iterable[Iterable[Any]], style: str = "%s") -> NDArray[np.object_]:
    return np.array(["|".join([style] * len(row)) % row for row in map(tuple, lists)], object)


class Reasons(NamedTuple):
    """The columns with the most effect. Each array has a row for each answer, strongest first."""

    columns: NDArray[np.object_]
    values: NDArray[np.object_]
    effects: Floats

    @classmethod
    def strongest(
        cls, effects: Floats, names: list[str], rows: Features, schema: Schema, count: int
    ) -> "Reasons":
        order: Integers = np.argsort(-np.abs(effects), axis=1, kind="stable")[:, :count]
        shown = _shown_columns(rows, schema)
        values = np.column_stack([shown[name].astype(object) for name in names])
        picked = np.arange(len(rows))[:, None], order
        return cls(np.array(names, object)[order], values[picked], effects[picked])

    def table(self) -> dict[str, NDArray[Any]]:
        rows, count = self.effects.shape
        cells = zip(("column", "value", "effect"), map(np.ravel, self), strict=True)
        return {"row": np.repeat(np.arange(rows), count), **dict(cells)}

    def cells(self, labels: NDArray[Any] | None) -> list[CsvColumn]:
        """One column for each rank. `labels` are the predicted classes, if there are classes."""
        answers = [None] * len(self.effects) if labels is None else labels.tolist()
        return [
            (f"reason_{rank}", np.array([*map(_phrase, *parts, answers)], object))
            for rank, parts in enumerate(zip(*(each.T for each in self), strict=True), 1)
        ]


def _shown_columns(rows: Features, schema: Schema) -> dict[str, NDArray[Any]]:
    if schema.row_shape is not None:
        return dict(zip(schema.used, rows.numbers.T, strict=True))
    columns = readable_columns(rows, schema)
    for category, codes in zip(schema.categories, rows.categories.T, strict=True):
        columns[category.name][codes == UNKNOWN] = "an unseen category"
    return columns


def _phrase(column: str, value: object, effect: float, label: object) -> str:
    """As in "Contract is Month-to-month (+18 points for Yes)". It is empty if nothing moved."""
    if label is None:
        size = quantity(abs(effect)) if effect else ""
    else:
        points = round(100 * abs(effect))
        size = f"{counted(points, 'point')} for {short(label)}" if points else ""
    if not size:
        return ""
    if isinstance(value, float):
        value = "" if np.isnan(value) else f"{value:.7g}"
    name = f"column {column}" if column.isdigit() else short(column)
    return f"{name} is {short(value) or 'empty'} ({'+' if effect > 0 else '-'}{size})"

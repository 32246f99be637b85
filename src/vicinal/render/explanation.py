"""The training rows behind answers."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal.data.dataset import Features, Schema
from vicinal.data.restoring import readable_columns
from vicinal.data.table import distinct_names
from vicinal.model.guarantee.conformal import ClassSets
from vicinal.model.predictor import Answers, Predictor
from vicinal.render.predictions import Column

UNKNOWN_LABEL = "unknown"


def as_written(targets: NDArray[Any], schema: Schema) -> NDArray[Any]:
    """Class numbers as the user's own labels. Quantities stay as they are."""
    classes = schema.target.classes
    if not classes:
        return targets
    return np.array(classes, object if isinstance(classes[0], str) else None)[targets]


def neighbor_table(
    answers: Answers, predictor: Predictor, schema: Schema, files: NDArray[np.object_] | None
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
    ]
    names = distinct_names([name for name, _ in columns])
    return {name: values for name, (_, values) in zip(names, columns, strict=True)}


def neighbor_cells(answers: Answers, predictor: Predictor, schema: Schema) -> list[Column]:
    """Each answer's neighbors in three cells, nearest first."""
    training = predictor.training
    targets = as_written(training.targets[answers.indices], schema)
    name, places = (
        ("lines", training.lines) if training.files is None else ("files", training.files)
    )
    return [
        (f"neighbor_{name}", joined(places[answers.indices].tolist())),
        ("neighbor_targets", joined(targets.tolist())),
        ("neighbor_distances", joined(answers.distances.tolist(), ".4g")),
    ]


@dataclass(frozen=True, slots=True)
class _SetCell:
    """Spelled out only when it is written, since every set may hold thousands of classes."""

    sets: ClassSets
    row: int
    names: NDArray[np.object_]

    def __str__(self) -> str:
        return "|".join(self.names[self.sets.of(self.row)].tolist())


def set_cells(sets: ClassSets, schema: Schema) -> NDArray[np.object_]:
    names = joined(as_written(np.arange(len(schema.target.classes)), schema)[:, None].tolist())
    return np.array([_SetCell(sets, row, names) for row in range(len(sets.near))], object)


def joined(lists: Iterable[Iterable[Any]], style: str = "") -> NDArray[np.object_]:
    return np.array(["|".join(format(each, style) for each in row) for row in lists], object)

"""The training rows behind answers."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal.data.dataset import Schema
from vicinal.data.restoring import readable_columns
from vicinal.data.table import distinct_names
from vicinal.model.predictor import Answers, Predictor
from vicinal.report.predictions import Column


def as_written(targets: NDArray[Any], schema: Schema) -> NDArray[Any]:
    """Class numbers as the user's own labels. Quantities stay as they are."""
    classes = schema.target.classes
    if not classes:
        return targets
    return np.array(classes, object if isinstance(classes[0], str) else None)[targets]


def neighbor_table(
    answers: Answers, predictor: Predictor, schema: Schema
) -> dict[str, NDArray[Any]]:
    """A row for each neighbor of each answer."""
    count, k = answers.indices.shape
    neighbors = predictor.training.take(answers.indices.ravel())
    columns = [
        ("row", np.repeat(np.arange(count), k)),
        ("prediction", np.repeat(as_written(answers.values, schema), k)),
        ("rank", np.tile(np.arange(1, k + 1), count)),
        ("line", neighbors.lines),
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
    return [
        ("neighbor_lines", joined(training.lines[answers.indices].tolist())),
        ("neighbor_targets", joined(targets.tolist())),
        ("neighbor_distances", joined(answers.distances.tolist(), ".4g")),
    ]


def joined(lists: Iterable[Iterable[Any]], style: str = "") -> NDArray[np.object_]:
    return np.array(["|".join(format(each, style) for each in row) for row in lists], object)

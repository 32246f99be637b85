"""Typed rows back to columns that a person can read."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal.data.dataset import Features, Schema


def readable_columns(features: Features, schema: Schema) -> dict[str, NDArray[Any]]:
    """The columns that the model uses, in their original order. An array's rows have none."""
    if schema.row_shape is not None:
        return {}
    columns = {each.name: features.numbers[:, i] for i, each in enumerate(schema.numbers)}
    for column, codes in zip(schema.categories, features.categories.T, strict=True):
        columns[column.name] = np.array([*column.levels, ""], object)[codes]
    return {name: columns[name] for name in schema.used}

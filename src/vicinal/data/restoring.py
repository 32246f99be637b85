"""Typed rows back to columns that a person can read."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal.data.dataset import DateColumn, Features, Schema


def readable_columns(features: Features, schema: Schema) -> dict[str, NDArray[Any]]:
    """The columns that the model uses, in their original order. An array's rows have none."""
    if schema.row_shape is not None:
        return {}
    columns = {each.name: features.numbers[:, i] for i, each in enumerate(schema.numbers)}
    start = len(schema.numbers)
    for date in schema.dates:
        if date.parts:
            columns[date.name] = _written(features.numbers[:, start], date)
        start += len(date.parts)
    for vector in schema.vectors:
        rows = features.numbers[:, start : start + vector.width]
        shown = [", ".join(f"{each:.4g}" for each in row[:3]) for row in rows]
        columns[vector.name] = np.array(
            [f"[{s}{', ...' * (vector.width > 3)}]" for s in shown], object
        )
        start += vector.width
    columns |= {each.name: features.texts[:, i] for i, each in enumerate(schema.texts)}
    for column, codes in zip(schema.categories, features.categories.T, strict=True):
        columns[column.name] = np.array([*column.levels, ""], object)[codes]
    return {name: columns[name] for name in schema.used}


def _written(seconds: NDArray[np.float64], column: DateColumn) -> NDArray[np.object_]:
    """Dates in ISO 8601, and clock times as hours, minutes and seconds."""
    whole = np.nan_to_num(seconds).astype(np.int64)
    if column.is_clock:
        texts = [f"{each // 3600:02}:{each // 60 % 60:02}:{each % 60:02}" for each in whole]
    else:
        texts = np.datetime_as_string(whole.astype("datetime64[s]"), unit="auto").tolist()
    return np.where(np.isnan(seconds), "", np.array(texts, object))

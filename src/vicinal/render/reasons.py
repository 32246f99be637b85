"""The columns that most moved each answer, as a long table and as phrases for a spreadsheet."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vicinal.base.arrays import Floats, Integers
from vicinal.base.wording import quantity
from vicinal.data.dataset import UNKNOWN, Features, Schema, readable_columns
from vicinal.render.export import CsvColumn
from vicinal.render.text import short


class Reasons(NamedTuple):
    """Each has a row for each answer, with its strongest reason first."""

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
        size = f"{points} point{'s' * (points != 1)} for {short(label)}" if points else ""
    if not size:
        return ""
    if isinstance(value, float):
        value = "" if np.isnan(value) else f"{value:.7g}"
    name = f"column {column}" if column.isdigit() else short(column)
    return f"{name} is {short(value) or 'empty'} ({'+' if effect > 0 else '-'}{size})"

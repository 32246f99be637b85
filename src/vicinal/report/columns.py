"""What each column was taken for."""

from collections.abc import Iterator
from typing import Any

from vicinal.data.dataset import Schema
from vicinal.report.lines import Line, listing


def column_lines(schema: Schema) -> Iterator[Line]:
    if schema.row_shape is not None:
        yield "Numbers", " x ".join(f"{side:,}" for side in schema.row_shape) + " in each row"
    if schema.numbers:
        yield "Numbers", listing([column.name for column in schema.numbers])
    if schema.categories:
        yield "Categories", listing([column.name for column in schema.categories])
    if schema.dropped:
        yield "Dropped", listing([f"{name} ({why})" for name, why in schema.dropped.items()])


def columns_summary(schema: Schema) -> dict[str, Any]:
    return {
        "used": schema.used,
        "categories": [column.name for column in schema.categories],
        "dropped": dict(schema.dropped),
    }

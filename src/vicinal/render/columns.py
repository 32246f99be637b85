"""What each column was taken for."""

from collections.abc import Iterator
from typing import Any

from vicinal.data.dataset import DateColumn
from vicinal.data.pictures.shapes import describe_shape
from vicinal.model.fitted import Fitted
from vicinal.render.lines import Line

_MOST_NAMES = 60


def column_lines(fitted: Fitted) -> Iterator[Line]:
    schema = fitted.as_read
    if schema.pictures:
        yield "Pictures", describe_shape(schema.row_shape or ())
    elif schema.row_shape is not None:
        yield "Numbers", " x ".join(f"{side:,}" for side in schema.row_shape) + " in each row"
    if schema.numbers:
        yield "Numbers", _listing([column.name for column in schema.numbers])
    if schema.vectors:
        yield (
            "Vectors",
            _listing([f"{each.name} ({each.width:,} numbers)" for each in schema.vectors]),
        )
    if schema.categories:
        yield "Categories", _listing([column.name for column in schema.categories])
    if dates := [_date(column) for column in schema.dates if column.parts]:
        yield "Dates", _listing(dates)
    if schema.texts:
        yield "Text", _listing([column.name for column in schema.texts])
    if schema.dropped:
        yield "Dropped", _listing([f"{name} ({why})" for name, why in schema.dropped.items()])
    if names := fitted.unweighted:
        needed = "" if schema.row_shape else ", and not needed to predict"
        yield "No weight", f"{_listing(names)} (not stored{needed})"


def _listing(names: list[str]) -> str:
    """Name every column of any table that a person could look through."""
    rest = f" and {len(names) - _MOST_NAMES:,} more" if len(names) > _MOST_NAMES else ""
    return ", ".join(names[:_MOST_NAMES]) + rest


def _date(column: DateColumn) -> str:
    order = {"dmy": ["day first"], "mdy": ["month first"]}.get(column.order, [])
    cycles = [part.removesuffix(" sine") for part in column.parts if part.endswith(" sine")]
    details = order + (["with " + ", ".join(cycles)] if cycles else [])
    if column.is_clock:
        details = ["clock time"]
    return f"{column.name} ({'; '.join(details)})" if details else column.name


def columns_summary(fitted: Fitted) -> dict[str, Any]:
    schema = fitted.as_read
    shape = schema.row_shape if schema.pictures else None
    picture = shape and {"width": shape[1], "height": shape[0], "color": len(shape) == 3}
    return {
        "used": ["picture"] if picture else schema.used,
        **({"picture": picture} if picture else {}),
        "categories": [column.name for column in schema.categories],
        "vectors": {column.name: column.width for column in schema.vectors},
        "dates": [column.name for column in schema.dates if column.parts],
        "texts": [column.name for column in schema.texts],
        "dropped": dict(schema.dropped),
        "unweighted": fitted.unweighted,
    }

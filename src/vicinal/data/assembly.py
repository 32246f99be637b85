"""A table's columns, read one by one and put together as a schema and features."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vicinal.base import progress
from vicinal.base.errors import InputError
from vicinal.base.threads import run, spans, thread_count
from vicinal.data.columns.dates import date_features, holds_dates
from vicinal.data.columns.infer import Dropped, Reading, allow_unlabeled_cells, interpret, read_as
from vicinal.data.dataset import (
    CategoryColumn,
    DateColumn,
    Features,
    NumberColumn,
    Schema,
    Target,
    TextColumn,
    VectorColumn,
)
from vicinal.data.options import Kind
from vicinal.data.table import Cells, Table

_ROWS_PER_BLOCK = 8192

Readings = dict[str, Reading | Dropped]


class Choices(NamedTuple):
    """What the user said about columns, under the table's own spelling of their names."""

    target: str | None
    drop: set[str]
    kinds: dict[str, Kind]
    group: str | None
    time: str | None


def choose_columns(
    table: Table,
    target: str | None,
    drop: Sequence[str],
    kinds: Mapping[str, Kind],
    group: str | None = None,
    time: str | None = None,
) -> Choices:
    def named(names: Sequence[str], option: str) -> list[str]:
        found = [cells.name for cells in table.select(names, f"Give one of those to {option}.")]
        if target in found:
            cure = "--task says how to read it" if option == "--kind" else "--target picks another"
            raise InputError(f"{target!r} is the target, so it cannot go to {option}. {cure}.")
        return found

    choices = Choices(
        target,
        set(named(drop, "--drop")),
        dict(zip(named(list(kinds), "--kind"), kinds.values(), strict=True)),
        None if group is None else named([group], "--group")[0],
        None if time is None else named([time], "--time")[0],
    )
    for name in choices.kinds:
        if name in choices.drop or name == choices.group:
            option = "--drop" if name in choices.drop else "--group"
            raise InputError(f"--kind uses {name!r}, and {option} leaves it out. Give only one.")
    return choices


def read_columns(
    table: Table, choices: Choices, notes: list[str], labeled: NDArray[np.bool_] | None = None
) -> Readings:
    """Decide what each column but the target means in the `labeled` rows.

    Rows that have no labels at all are not for a model, and their dates are left out unread.
    """

    def read(cells: Cells, leads_unnamed: bool) -> Reading | Dropped:
        if cells.name == choices.group:
            return Dropped("group", repeats=True)
        if cells.name in choices.drop:
            return Dropped("as asked")
        kind = choices.kinds.get(cells.name)
        if labeled is None and (kind == "date" or (not kind and holds_dates(cells))):
            return Dropped("date")
        return read_as(cells, kind, notes) if kind else interpret(cells, notes, leads_unnamed)

    columns = [cells for cells in table.columns if cells.name != choices.target]
    is_unnamed = table.origin.written and not table.has_header
    readings: Readings = {}
    with progress.task("Reading the columns", len(columns)) as advance:
        for cells in columns:  # One at a time, since a copy of them all doubles the memory.
            known = cells if labeled is None else cells.take(labeled)
            reading = read(known, is_unnamed and cells is table.columns[0])
            if labeled is not None and known is not cells and isinstance(reading, Reading):
                reading = reading._replace(
                    column=allow_unlabeled_cells(reading.column, cells.take(~labeled))
                )
            readings[cells.name] = reading
            advance(1)
    return readings


def table_schema(target: Target, table: Table, readings: Readings) -> Schema:
    def of(kind: type) -> tuple[Any, ...]:
        columns = (each.column for each in readings.values() if isinstance(each, Reading))
        return tuple(column for column in columns if isinstance(column, kind))

    return Schema(
        target,
        names=tuple(table.names),
        has_header=table.has_header,
        numbers=of(NumberColumn),
        categories=of(CategoryColumn),
        dropped={name: r.reason for name, r in readings.items() if isinstance(r, Dropped)},
        dates=of(DateColumn),
        texts=of(TextColumn),
        vectors=of(VectorColumn),
        file_format=table.origin.file_format,
    )


def table_features(schema: Schema, values: Mapping[str, Any], n_rows: int) -> Features:
    """Lay out the `values` that were read from the schema's columns."""
    numbers, categories, texts = list[Any](), list[Any](), list[Any]()
    for column in schema.columns:
        if isinstance(column, DateColumn):
            numbers += date_features(values[column.name], column)
        elif isinstance(column, CategoryColumn):
            categories.append(values[column.name])
        else:
            (texts if isinstance(column, TextColumn) else numbers).append(values[column.name])
    return Features(
        side_by_side(numbers, n_rows, np.float64),
        side_by_side(categories, n_rows, np.int32),
        side_by_side(texts, n_rows, object),
    )


def side_by_side(columns: Sequence[NDArray[Any]], n_rows: int, kind: Any) -> NDArray[Any]:
    """Join columns and matrices a block of rows at a time, which keeps to the cache."""
    if len(columns) == 1 and columns[0].dtype in (np.float32, kind):
        return columns[0].reshape(n_rows, -1).copy()
    matrices = [each.reshape(n_rows, -1) for each in columns]
    result = np.empty((n_rows, sum(each.shape[1] for each in matrices)), kind)

    def join(rows: slice) -> None:
        np.concatenate([each[rows] for each in matrices], axis=1, out=result[rows])

    run(
        join,
        spans(n_rows, _ROWS_PER_BLOCK) if columns else [],
        thread_count(None),
        result.size * 1e-8,
    )
    return result


def reasons(dropped: Mapping[str, str], most: int = 10) -> str:
    return ", ".join(f"{name!r} ({reason})" for name, reason in list(dropped.items())[:most])

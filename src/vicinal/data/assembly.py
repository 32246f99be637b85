"""A table's columns, read one by one and put together as a schema and features.

A column can later be left out of a dataset, or become an identifier, without being read again.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from vicinal.base import progress
from vicinal.base.arrays import Array, Mask
from vicinal.base.cores import thread_count
from vicinal.base.errors import InputError
from vicinal.base.threads import run, spans
from vicinal.base.wording import option
from vicinal.data.columns.dates import date_features, holds_dates
from vicinal.data.columns.identifiers import value_codes
from vicinal.data.columns.infer import Dropped, Reading, allow_unlabeled_cells, interpret, read_as
from vicinal.data.dataset import (
    CategoryColumn,
    Dataset,
    DateColumn,
    Features,
    NumberColumn,
    Schema,
    Target,
    TextColumn,
    VectorColumn,
)
from vicinal.data.options import Kind
from vicinal.data.table import Cells, RawArray, Table

Readings = dict[str, Reading | Dropped]

NO_WEIGHT = "no weight"
"""The reason for dropping a column to which the learned distance gave no weight."""
_ROWS_PER_BLOCK = 8192


class ColumnRoles(NamedTuple):
    """The columns that the user named, in the table's own spelling of their names."""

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
) -> ColumnRoles:
    def named(names: Sequence[str], argument: str) -> list[str]:
        role = option(argument)
        found = [cells.name for cells in table.select(names, f"Give one of those to {role}.")]
        if target in found:
            hint = f"{option('target')} picks another"
            if argument == "kinds":
                hint = f"{option('task')} says how to read it"
            raise InputError(f"{target!r} is the target, so it cannot go to {role}. {hint}.")
        return found

    roles = ColumnRoles(
        target,
        set(named(drop, "drop")),
        dict(zip(named(list(kinds), "kinds"), kinds.values(), strict=True)),
        None if group is None else named([group], "group")[0],
        None if time is None else named([time], "time")[0],
    )
    for name in roles.kinds:
        if name in roles.drop or name == roles.group:
            kind, other = option("kinds"), option("drop" if name in roles.drop else "group")
            raise InputError(f"{kind} uses {name!r}, and {other} leaves it out. Give only one.")
    return roles


def read_columns(
    table: Table, roles: ColumnRoles, notes: list[str], labeled: Mask | None = None
) -> Readings:
    """Decide what each column but the target means in the `labeled` rows.

    Without `labeled` the rows are not for a model, and date columns are dropped unread.
    """

    def read(cells: Cells, is_first: bool) -> Reading | Dropped:
        if cells.name == roles.group:
            return Dropped("group", repeats=True)
        if cells.name in roles.drop:
            return Dropped("as asked")
        kind = roles.kinds.get(cells.name)
        if labeled is None and (kind == "date" or (not kind and holds_dates(cells))):
            return Dropped("date")
        return read_as(cells, kind, notes) if kind else interpret(cells, notes, is_first)

    columns = [cells for cells in table.columns if cells.name != roles.target]
    is_unnamed = table.origin.written and not table.has_header
    readings: Readings = {}
    with progress.task("Reading the columns", len(columns)) as advance:
        for cells in columns:  # One at a time, since a copy of them all doubles the memory.
            known = cells if labeled is None else cells.take(labeled)
            reading = read(known, is_unnamed and cells is table.columns[0])
            if labeled is not None and known is not cells and isinstance(reading, Reading):
                column = allow_unlabeled_cells(reading.column, cells.take(~labeled))
                reading = Reading(column, reading.values)
            readings[cells.name] = reading
            advance(1)
    return readings


def array_schema(target: Target, array: RawArray) -> Schema:
    shape, pictures = array.values.shape[1:] or (1,), bool(array.originals)
    schema = Schema(target, row_shape=shape, pictures=pictures, white=array.white)
    return replace(schema, file_format=array.origin.file_format)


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
    """Arrange each column's `values` in the order that the schema gives the features."""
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


def side_by_side(columns: Sequence[Array], n_rows: int, kind: Any) -> Array:
    """Stack columns and matrices horizontally, in blocks of rows that fit the CPU's cache."""
    if len(columns) == 1 and columns[0].dtype in (np.float32, kind):
        return columns[0].reshape(n_rows, -1).copy()
    matrices = [each.reshape(n_rows, -1) for each in columns]
    result = np.empty((n_rows, sum(each.shape[1] for each in matrices)), kind)

    def join(rows: slice) -> None:
        np.concatenate([each[rows] for each in matrices], axis=1, out=result[rows])

    if columns:
        run(join, spans(n_rows, _ROWS_PER_BLOCK), thread_count(None), result.size * 1e-8)
    return result


def reasons(dropped: Mapping[str, str], most: int = 10) -> str:
    named = ", ".join(f"{name!r} ({reason})" for name, reason in list(dropped.items())[:most])
    return named if len(dropped) <= most else f"{named} and {len(dropped) - most:,} more"


def without_columns(data: Dataset, reasons: Mapping[str, str]) -> Dataset:
    """Leave columns out of the features. Their dates and groups still order and link the rows."""
    schema, features = data.schema, data.examples.features
    if schema.row_shape is not None:  # An array's columns are named by their positions.
        names = tuple(schema.used)
        schema = replace(schema, names=names, numbers=(*map(NumberColumn, names),), row_shape=None)
    numbers = [name not in reasons for name in schema.number_sources]
    categories = [column.name not in reasons for column in schema.categories]
    texts = [column.name not in reasons for column in schema.texts]
    if schema.embedder and not all(texts):  # The texts that remain have length 1 together again.
        embedded = features.embedded[:, np.repeat(texts, schema.embedder.width)]
        features = replace(features, embedded=embedded * (len(texts) / max(1, sum(texts))) ** 0.5)
        schema = replace(schema, embedder=schema.embedder if any(texts) else None)
    schema = replace(
        schema,
        numbers=tuple(compress(schema.numbers, numbers)),
        categories=tuple(compress(schema.categories, categories)),
        texts=tuple(compress(schema.texts, texts)),
        vectors=tuple(column for column in schema.vectors if column.name not in reasons),
        dates=tuple(replace(c, parts=()) if c.name in reasons else c for c in schema.dates),
        dropped={**schema.dropped, **reasons},
    )
    features = replace(
        features,
        numbers=features.numbers.compress(numbers, axis=1),
        categories=features.categories.compress(categories, axis=1),
        texts=features.texts.compress(texts, axis=1),
    )
    return replace(data, schema=schema, examples=replace(data.examples, features=features))


def as_identifier(data: Dataset, name: str) -> Dataset:
    """Let a column's values group the rows. Numbers become categories, which have no order."""
    schema, features = data.schema, data.examples.features
    if name in schema.number_sources:
        column = features.numbers[:, schema.number_sources.index(name)]
        values, codes = np.unique(column, return_inverse=True)
        levels = tuple("" if np.isnan(value) else f"{value:.0f}" for value in values)
        rest = without_columns(data, {name: ""})
        categories = (*rest.schema.categories, CategoryColumn(name, levels))
        schema = replace(rest.schema, categories=categories, dropped=schema.dropped)
        codes = np.c_[features.categories, codes].astype(np.int32)
        features = replace(rest.examples.features, categories=codes)
    at = [each.name for each in schema.categories].index(name)
    groups = {name: value_codes(features.categories[:, at], schema.categories[at].levels)}
    schema = replace(schema, groups=(*schema.groups, name))
    examples = replace(data.examples, features=features)
    return replace(data, schema=schema, examples=examples, groups=data.groups | groups)

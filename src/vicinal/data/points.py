"""Rows with no target, as the numbers that a neighbor search reads."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vicinal.base.errors import InputError
from vicinal.base.wording import counted
from vicinal.data.columns.dates import DateReading, holds_dates
from vicinal.data.columns.infer import (
    CategoryReading,
    Dropped,
    NumberReading,
    TextReading,
    interpret,
    read_as,
    read_category_column,
    read_number_column,
)
from vicinal.data.columns.numbers import read_numbers
from vicinal.data.dataset import CategoryColumn, NumberColumn, Schema, Target
from vicinal.data.formats.arrays import array_features, blocks, flat_rows, infinite_value, rewritten
from vicinal.data.formats.detect import map_file, open_source
from vicinal.data.match import expected_by, open_new_rows
from vicinal.data.options import Expected, FileFormat, Kind
from vicinal.data.pictures.file_rows import is_folder, open_files, open_new_files
from vicinal.data.pictures.shapes import WantedSize
from vicinal.data.table import Array, Cells, Origin, Source, Table

_NO_TARGET = Target("", "regression")


class Points(NamedTuple):
    """`values` has the schema's used columns: a category as its level number, NaN if missing.

    Values that are mapped from a file are unchecked until `first_missing` reads them.
    """

    values: NDArray[Any]
    origin: Origin
    schema: Schema

    @property
    def categorical(self) -> list[bool]:
        names = {column.name for column in self.schema.categories}
        return [name in names for name in self.schema.used]

    def first_missing(self) -> str | None:
        """Name a missing cell, to start a message, and refuse an infinite one."""
        if self.values.dtype.kind != "f":
            return None
        missing = None
        for first, block in blocks(self.values, f"Checking {self.origin.name}"):
            if np.isfinite(block).all():
                continue
            if (infinite := np.isinf(block).any(axis=1)).any():
                raise infinite_value(self.origin, first + int(infinite.argmax()))
            row, column = divmod(int(np.isnan(block).argmax()), block.shape[1])
            missing = missing or self.missing(first + row, column)
        return missing

    def missing(self, row: int, column: int) -> str:
        return f"{self.origin.place(row)}: column {self.schema.used[column]!r} has no value"


def mapped_points(array: Array) -> Points:
    """Take the rows of `map_file` without reading them."""
    return Points(flat_rows(array), array.origin, _array_schema(array.values.shape))


def sharded_points(shards: Any, name: str) -> Points:
    """Describe a Dask array, whose values are not on this machine."""
    return Points(shards, Origin.unlisted(name), _array_schema(shards.shape))


def read_points(
    path: Path,
    drop: Sequence[str],
    kinds: Mapping[str, Kind],
    file_format: FileFormat,
    notes: list[str],
    size: WantedSize = None,
) -> Points:
    """Read the rows to search in, and decide what each column means."""
    if (drop or kinds) and is_folder(path):
        raise InputError("Pictures have no columns for --drop or --kind to name. Leave those out.")
    rows = open_files(path, str(path), file_format, size, labeled=False)
    source = open_source(rows, str(path), file_format, Expected())
    if isinstance(source, Array) and not (drop or kinds):
        notes += source.notes
        schema = _array_schema(source.values.shape, bool(source.originals))
        return Points(_array_values(source), source.origin, schema)
    table = source.as_table() if isinstance(source, Array) else source
    notes += table.notes
    unwanted = {cells.name for cells in table.select(drop, "Give one of those to --drop.")}
    named = table.select(kinds, "Give one of those to --kind.")
    kind_of = {cells.name: kind for cells, kind in zip(named, kinds.values(), strict=True)}
    if {"text", "date"} & {*kinds.values()}:
        raise InputError("A search measures numbers and categories. Give one of those to --kind.")
    readings = {
        cells.name: Dropped("as asked")
        if cells.name in unwanted
        else _reading(cells, kind_of.get(cells.name), notes)
        for cells in table.columns
    }
    dropped = {name: each.reason for name, each in readings.items() if isinstance(each, Dropped)}
    shown = ", ".join(f"{name!r} ({reason})" for name, reason in list(dropped.items())[:25])
    if len(dropped) == len(readings):
        raise InputError(
            f"{path} has no column to measure distance by. Left out: {shown}. "
            "Add columns of numbers or categories."
        )
    if dropped:
        notes.append(f"Left out {counted(len(dropped), 'column')}: {shown}.")
    schema = Schema(
        _NO_TARGET,
        names=tuple(table.names),
        has_header=table.has_header,
        numbers=tuple(r.column for r in readings.values() if isinstance(r, NumberReading)),
        categories=tuple(r.column for r in readings.values() if isinstance(r, CategoryReading)),
        dropped=dropped,
        decimal=table.columns[0].decimal,
        file_format=file_format,
    )
    columns = [
        each.values if isinstance(each, NumberReading) else _levels(each.codes, each.column)
        for each in readings.values()
        if not isinstance(each, Dropped)
    ]
    return Points(np.column_stack(columns), table.origin, schema)


def read_queries(path: Path, schema: Schema, file_format: FileFormat, notes: list[str]) -> Points:
    """Read more rows, with their columns matched by name or else by position.

    Those of an uncompressed .npy file are mapped.
    """
    rows = open_new_files(path, str(path), file_format, schema, None, labeled=False)
    mapped = map_file(path) if rows is path else None
    source = mapped or open_source(rows, str(path), file_format, expected_by(schema))
    width = source.values[0].size if isinstance(source, Array) else len(source.columns)
    by_name = isinstance(source, Table) and source.has_header and schema.has_header
    if not by_name and width not in (len(schema.names), len(schema.used)):
        raise InputError(
            f"{path} has {counted(width, 'column')}, but the search uses {len(schema.used):,}. "
            "Give the queries the same columns as DATA."
        )
    if mapped and schema.row_shape is None:
        values = rewritten(mapped, lambda part: _query_values(open_new_rows(part, schema), schema))
        return Points(values, mapped.origin, schema)
    source = open_new_rows(source, schema)
    notes += source.notes
    values = flat_rows(mapped) if mapped else _query_values(source, schema)
    return Points(values, source.origin, schema)


def _array_schema(shape: tuple[int, ...], pictures: bool = False) -> Schema:
    return Schema(_NO_TARGET, row_shape=shape[1:] or (1,), pictures=pictures)


def _query_values(source: Source, schema: Schema) -> NDArray[Any]:
    if isinstance(source, Array):
        return _array_values(source)
    known = {column.name: column for column in schema.numbers + schema.categories}
    found = source.select(schema.used, "Add it, or leave it out with --drop.")
    columns = [
        _query_column(cells, known.get(name, NumberColumn(name)))
        for name, cells in zip(schema.used, found, strict=True)
    ]
    return np.column_stack(columns)


def _array_values(array: Array) -> NDArray[Any]:
    # The search holds large integers exactly, so they must not pass through float64.
    return array.flat() if array.values.dtype.kind != "f" else array_features(array).numbers


def _reading(
    cells: Cells, kind: Kind | None, notes: list[str]
) -> NumberReading | CategoryReading | Dropped:
    """A constant tells a model nothing, but it is part of a distance. So is an array's column."""
    if not kind and not cells.is_numeric and holds_dates(cells.texts().tolist()):
        return Dropped("date")  # before its day and month could be a reason to refuse the file
    reading = read_as(cells, kind, notes) if kind else interpret(cells, notes)
    if isinstance(reading, DateReading | TextReading):
        return Dropped("date" if isinstance(reading, DateReading) else "free text")
    if isinstance(reading, Dropped) and (reading.reason == "constant" or cells.is_numeric):
        numbers = read_numbers(cells)
        if numbers.share() == 1:
            return NumberReading(NumberColumn(cells.name, numbers.unit), numbers.values)
    return reading


def _query_column(cells: Cells, column: NumberColumn | CategoryColumn) -> NDArray[np.float64]:
    if isinstance(column, NumberColumn):
        return read_number_column(cells, column)
    if "" not in column.levels:  # or a missing cell would pass for an unseen category
        column = CategoryColumn(column.name, (*column.levels, ""))
    return _levels(read_category_column(cells, column), column)


def _levels(codes: NDArray[np.int32], column: CategoryColumn) -> NDArray[np.float64]:
    missing = "" in column.levels and codes == column.levels.index("")
    return np.where(missing, np.nan, codes)

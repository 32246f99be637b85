"""Rows with no target, as the numbers that a neighbor search reads."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from vicinal.base.arrays import Array, is_sparse
from vicinal.base.errors import InputError
from vicinal.base.wording import counted, listing, option
from vicinal.data.assembly import (
    ColumnRoles,
    Readings,
    array_schema,
    choose_columns,
    read_columns,
    reasons,
    side_by_side,
    table_schema,
)
from vicinal.data.columns.infer import Dropped, Reading, read_as, read_column
from vicinal.data.columns.numbers import are_whole, read_numbers
from vicinal.data.columns.vectors import vector_width
from vicinal.data.dataset import CategoryColumn, Column, DateColumn, NumberColumn, Schema, Target
from vicinal.data.formats.arrays import array_features, blocks, flat_rows, infinite_value, rewritten
from vicinal.data.formats.detect import map_file, open_source
from vicinal.data.match import open_new_rows
from vicinal.data.options import Expected, FileFormat, Kind
from vicinal.data.pictures.file_rows import TEXT_COLUMN, is_folder, open_files
from vicinal.data.pictures.files import WantedSize
from vicinal.data.table import Cells, Origin, RawArray, Source

_MOST_LABELS = 20
_NO_TARGET = Target("", "regression")


class Points(NamedTuple):
    """`values` has the schema's used columns: a category as its level number, NaN if missing.

    Texts are objects, and an array may be sparse. Values that are mapped from a file are unchecked
    until `first_missing` reads them.
    """

    values: Array
    origin: Origin
    schema: Schema
    identifiers: Sequence[Cells] = ()

    @property
    def categorical(self) -> list[bool]:
        names = {column.name for column in self.schema.categories}
        return [name in names for name in self._names]

    @property
    def _names(self) -> list[str]:
        widths = {column.name: column.width for column in self.schema.vectors}
        return [name for name in self.schema.used for _ in range(widths.get(name, 1))]

    def first_missing(self) -> str | None:
        """Name a missing cell, to start a message, and refuse an infinite one."""
        if self.values.dtype.kind != "f" or is_sparse(self.values):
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
        return f"{self.origin.place(row)}: column {self._names[column]!r} has no value"


def mapped_points(array: RawArray) -> Points:
    """Take the rows of `map_file` without reading them."""
    return Points(flat_rows(array), array.origin, array_schema(_NO_TARGET, array))


def sharded_points(shards: Any, name: str) -> Points:
    """Describe a Dask array, whose values are not on this machine."""
    array = RawArray(shards, Origin.unlisted(name))
    return Points(shards, array.origin, array_schema(_NO_TARGET, array))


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
        raise InputError(
            f"Pictures have no columns for {option('drop')} or {option('kinds')} to name. "
            "Leave those out."
        )
    rows = open_files(path, str(path), file_format, size, labeled=False)
    expected = Expected(verbatim=bool(kinds), sparse=not (drop or kinds))
    source = open_source(rows, str(path), file_format, expected)
    notes += source.notes
    if isinstance(source, RawArray) and not (drop or kinds):
        return Points(_array_values(source), source.origin, array_schema(_NO_TARGET, source))
    table = source.as_table()
    roles = choose_columns(table, None, drop, {TEXT_COLUMN: "text"} if is_folder(path) else kinds)
    readings = measured_columns(source, roles, notes)
    schema = table_schema(_NO_TARGET, table, readings)
    asked = {name for name, kind in roles.kinds.items() if kind == "text"}
    # Texts are compared unless there are several measured columns, beside which they are remarks.
    n_measured = sum(not _is_a_label(readings[name]) for name in {*schema.number_sources})
    if texts := asked or {each.name for each in schema.texts if n_measured < 2}:
        readings = _only(readings, lambda column: column.name in texts, "beside text")
    else:
        readings = _only(readings, lambda column: column not in schema.texts, "free text")
        for cells in table.columns:  # A query may differ from a constant column, so that stays.
            if schema.dropped.get(cells.name) == "constant" and read_numbers(cells).share() == 1:
                readings[cells.name] = read_as(cells, "number", notes)
    schema = table_schema(_NO_TARGET, table, readings)
    used = [each for each in readings.values() if isinstance(each, Reading)]
    guessed = {*schema.dropped.values()} - {"as asked", "row number"}
    if not used or (guessed and not kinds and len(used) <= 2 and all(map(_is_a_label, used))):
        label = f" but {listing(schema.used)}, which may be labels" if used else ""
        raise InputError(
            f"{path} has no column to measure distance by{label}. Left out: "
            f"{reasons(schema.dropped, 25)}. Say what to measure, as in "
            f"{option('kinds', {'COL': 'text'})}, or give those columns to {option('drop')}."
        )
    if schema.dropped:
        count = counted(len(schema.dropped), "column")
        notes.append(f"Left out {count}: {reasons(schema.dropped)}.")
    return Points(_matrix(used), table.origin, schema, table.select(schema.identifiers))


def measured_columns(source: Source, roles: ColumnRoles, notes: list[str]) -> Readings:
    """Read columns for a distance. If vectors give most of the numbers, the rest is dropped."""
    if isinstance(source, RawArray):  # Its columns are all numbers, even one that counts the rows.
        table = source.as_table()
        features = (c for c in table.columns if c.name != roles.target)
        plain = {c.name: Reading(NumberColumn(c.name), c.values) for c in features}
        named = tuple(c for c in table.columns if c.name in roles.drop or c.name in roles.kinds)
        return plain | read_columns(replace(table, columns=named), roles, notes)
    others = [c for c in source.columns if c.name not in {*roles.drop, roles.target}]
    widths = {c.name: vector_width(c) or 0 for c in others if c.name not in roles.kinds}
    if sum(widths.values()) < len(others) or "text" in roles.kinds.values():
        readings = read_columns(source, roles, notes)
        return _only(readings, lambda column: not isinstance(column, DateColumn), "date")
    beside = {c.name: Dropped("beside vectors") for c in others if not widths.get(c.name)}
    return read_columns(source, roles._replace(drop={*roles.drop, *beside}), notes) | beside


def read_queries(path: Path, schema: Schema, file_format: FileFormat, notes: list[str]) -> Points:
    """Read more rows, with their columns matched by name or else by position.

    An uncompressed .npy file is memory-mapped.
    """
    mapped = None if schema.pictures or path.is_dir() else map_file(path)
    if mapped and schema.row_shape is None:
        values = rewritten(mapped, lambda part: _query_values(open_new_rows(part, schema), schema))
        return Points(values, mapped.origin, schema)
    is_array = schema.row_shape is not None
    source = open_new_rows(mapped or path, schema, file_format, str(path), sparse=is_array)
    notes += source.notes
    values = flat_rows(mapped) if mapped else _query_values(source, schema)
    return Points(values, source.origin, schema)


def _only(readings: Readings, is_kept: Callable[[Column], bool], reason: str) -> Readings:
    return {
        name: Dropped(reason) if isinstance(each, Reading) and not is_kept(each.column) else each
        for name, each in readings.items()
    }


def _is_a_label(reading: Reading | Dropped) -> bool:
    if isinstance(reading, Reading) and isinstance(reading.column, NumberColumn):
        most = min(_MOST_LABELS, len(reading.values) / 2)
        return are_whole(reading.values) and len(np.unique(reading.values)) <= most
    return isinstance(reading, Reading) and isinstance(reading.column, CategoryColumn)


def _array_values(array: RawArray) -> Array:
    # The search holds large integers exactly, so they must not pass through float64.
    is_as_stored = array.values.dtype.kind != "f" or is_sparse(array.values)
    return array.flat() if is_as_stored else array_features(array).numbers


def _query_values(source: Source, schema: Schema) -> Array:
    if isinstance(source, RawArray):
        return _array_values(source)
    known = {column.name: column for column in schema.columns}
    found = source.select(schema.used, f"Add it, or leave it out with {option('drop')}.")
    readings = []
    for name, cells in zip(schema.used, found, strict=True):
        column = known[name]
        if isinstance(column, CategoryColumn) and "" not in column.levels:
            # Otherwise a missing cell would pass for an unseen category.
            column = CategoryColumn(name, (*column.levels, ""))
        readings.append(Reading(column, read_column(cells, column)))
    return _matrix(readings)


def _matrix(readings: list[Reading]) -> Array:
    columns = [
        np.where(values == column.levels.index(""), np.nan, values)
        if isinstance(column, CategoryColumn) and "" in column.levels
        else values
        for column, values in readings
    ]
    return side_by_side(columns, len(columns[0]), object if columns[0].dtype == object else float)

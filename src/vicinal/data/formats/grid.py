"""Records of text, from a delimited file or a sheet, to a `Table`."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice
from typing import Any

import numpy as np
from numpy.dtypes import StringDType
from numpy.typing import NDArray

from vicinal.base import progress
from vicinal.base.errors import InputError
from vicinal.base.wording import counted, numbered
from vicinal.data import limits
from vicinal.data.columns.numbers import shown_decimal_mark
from vicinal.data.formats.layout import (
    Record,
    find_header,
    find_start,
    has_rule,
    is_footer,
    is_total,
)
from vicinal.data.options import DecimalMark, Expected
from vicinal.data.table import Cells, Origin, Table, distinct_names

_SAMPLED_RECORDS = 200
_CELLS_PER_BLOCK = 20_000


def read_grid(
    records: Iterator[Record], most_rows: int, origin: Origin, expected: Expected, notes: list[str]
) -> Table:
    """Find the table among the records, noting what is left out. `origin` has no lines yet."""
    records = _without_empty_rows(records, origin, notes)
    head = []
    for record in islice(records, _SAMPLED_RECORDS):
        limits.check_count(origin.name, len(record[1]), limits.MOST_COLUMNS, "columns")
        head.append(record)
    if not head:
        below = " below the skipped lines" if origin.file_format.skip else ""
        raise InputError(
            f"{origin.name} is empty{below}. Give a file with one row for each example."
        )
    head, width = find_start(head, origin, expected, notes)
    limits.check_count(origin.name, width * most_rows, limits.MOST_CELLS, "cells")
    even = _evened(chain(head, records), width, origin, notes)
    with progress.task(f"Reading {origin.name}", most_rows) as advance:
        columns, lines = _gather(even, most_rows, width, advance)
    return _name_columns(columns, replace(origin, lines=lines), expected, notes)


def _gather(
    records: Iterator[Record], most_rows: int, width: int, advance: progress.Advance
) -> tuple[list[NDArray[Any]], NDArray[np.int64]]:
    """Fill columns of compact strings in place, so that no cell is ever held twice."""
    columns = [np.empty(most_rows, StringDType()) for _ in range(width)]
    lines, end = np.empty(most_rows, np.int64), 0
    while block := list(islice(records, max(100, _CELLS_PER_BLOCK // width))):
        rows = slice(end, end + len(block))
        lines[rows] = [line for line, _ in block]
        block_columns = zip(*(fields for _, fields in block), strict=True)
        for column, cells in zip(columns, block_columns, strict=True):
            column[rows] = list(map(str.strip, cells))
        end = rows.stop
        advance(len(block))
    return [column[:end] for column in columns], lines[:end]


def _without_empty_rows(
    records: Iterator[Record], origin: Origin, notes: list[str]
) -> Iterator[Record]:
    empty = []
    for line, fields in records:
        if any(map(str.strip, fields)):
            yield line, fields
        else:
            empty.append(line)
    if empty:
        where = numbered(origin.unit, empty)
        notes.append(f"Skipped {counted(len(empty), 'empty row')} in {origin.name}: {where}.")


def _evened(
    records: Iterator[Record], width: int, origin: Origin, notes: list[str]
) -> Iterator[Record]:
    """Yield records of equal width. Only a remark below the table may have another."""
    footer: list[Record] = []
    for line, fields in records:
        if len(fields) != width and is_footer(fields, width):
            footer.append((line, fields))
            continue
        if footer and origin.separator:
            raise _ragged(origin.name, footer[0], width)
        # In a sheet, a lone cell with rows after it is a row whose other cells are empty.
        yield from ((above, lone + [""] * (width - 1)) for above, lone in footer)
        footer.clear()
        if len(fields) != width:
            if len(fields) < width or any(map(str.strip, fields[width:])):
                raise _ragged(origin.name, (line, fields), width)
            fields = fields[:width]
        yield line, fields
    if footer:
        notes.append(
            f"Skipped {numbered(origin.unit, [line for line, _ in footer])} below the table in "
            f"{origin.name}: {footer[0][1][0][:40]!r}."
        )


def _ragged(name: str, record: Record, width: int) -> InputError:
    return InputError(
        f"{name}, line {record[0]} has {counted(len(record[1]), 'cell')}, but the table has "
        f"{counted(width, 'column')}. Complete or remove that line, and put quotation marks "
        "around any cell that contains the separator. --separator and --skip say how the "
        "file is laid out."
    )


def _name_columns(
    columns: list[NDArray[Any]], origin: Origin, expected: Expected, notes: list[str]
) -> Table:
    # Trailing separators make empty columns, but a model that reads by position may need them.
    while len(columns) > expected.width and (columns[-1] == "").all():
        columns.pop()
    if origin.file_format.header is None:
        header = find_header(columns, expected.header)
    else:
        header = [str(column[0]) for column in columns] if origin.file_format.header else None
    kept = np.ones(len(origin.lines), bool)
    if header is not None:
        kept = ~_equal_to_first_row(columns)
        if len(repeats := origin.lines[~kept][1:]):
            where = numbered(origin.unit, repeats.tolist())
            notes.append(f"Skipped the repeated header in {origin.name}: {where}.")
        if has_rule(columns):
            kept[1] = False
            notes.append(f"Skipped the dashes under the header in {origin.place(1)}.")
    if is_total(columns):
        kept[-1] = False
        notes.append(f"Skipped the totals in {origin.place(-1)}.")
    if not kept.any():
        raise InputError(f"{origin.name} has a header and no rows. Add one row for each example.")
    first, count = int(kept.argmax()), int(kept.sum())
    rows = slice(first, first + count) if kept[first : first + count].all() else kept
    origin = replace(origin, lines=origin.lines[rows])
    for position, column in enumerate(columns):
        columns[position] = column[rows]
    names = distinct_names(header or [str(i + 1) for i in range(len(columns))])
    decimal = origin.file_format.decimal or _decimal(columns, origin)
    cells = (Cells(*pair, origin, decimal) for pair in zip(names, columns, strict=True))
    return Table(tuple(cells), origin, header is not None, tuple(notes))


def _equal_to_first_row(columns: list[NDArray[Any]]) -> NDArray[np.bool_]:
    equal = np.ones(len(columns[0]), bool)
    for column in columns:
        rows = np.flatnonzero(equal)
        equal[rows] = column[rows] == column[0]
    return equal


def _decimal(columns: list[NDArray[Any]], origin: Origin) -> DecimalMark | None:
    if not origin.separator:
        return None  # a sheet's true numbers say nothing about the numbers typed in it as text
    return shown_decimal_mark(columns) or ("." if origin.separator == "," else None)

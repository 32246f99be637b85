"""Records of text, from a delimited file or a sheet, to a `Table`."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import chain, islice
from typing import Any

import numpy as np
from numpy.dtypes import StringDType
from numpy.typing import NDArray

from vicinal.base import progress
from vicinal.base.errors import InputError
from vicinal.data import limits
from vicinal.data.columns.numbers import shows_decimal_commas
from vicinal.data.columns.numerals import parse_numeral
from vicinal.data.columns.spelling import factorize, is_missing_number
from vicinal.data.formats.layout import Layout, Record, data_rows, find_layout
from vicinal.data.options import Expected
from vicinal.data.table import Cells, Origin, Table, distinct_names

_SAMPLED_RECORDS, _FEWEST_SAMPLED, _SAMPLED_CELLS = 1000, 40, 200_000
_CELLS_PER_BLOCK = 20_000
_TOTALS = ("total", "totals", "grand total", "sum")


def read_grid(
    records: Iterator[Record],
    most_rows: int,
    origin: Origin,
    expected: Expected,
    notes: list[str],
    read_fast: Callable[[Layout, Origin], list[Cells] | None] = lambda *_: None,
    check: Callable[[Layout], None] = lambda _: None,
) -> Table:
    """Find the table among the records, noting what is left out. `origin` has no lines yet.

    `read_fast` may give the columns of a table that is nothing but rows. `check` is called once
    the records have been read.
    """
    head = _first_records(records, origin)
    layout = find_layout([record for record in head if any(record[1])], origin, expected, notes)
    limits.check_count(origin.name, layout.width * most_rows, limits.MOST_CELLS, "cells")
    # Another column can raise a doubt about a mark, though it never settles one.
    marks = "" if any(map(shows_decimal_commas, layout.body.seen)) else origin.usual_marks
    has_words = any(map(str.isalnum, "".join(chain(*layout.heading_rows[1:]))))
    said = replace(origin.file_format, has_subheadings=has_words)
    origin = replace(origin, usual_marks=marks, file_format=said)
    first = layout.records[0][0] if layout.records else np.inf
    if not layout.header and layout.records:  # It may have been padded.
        head = [layout.records[0] if line == first else (line, cells) for line, cells in head]
    below = (record for record in head if record[0] >= first)
    with progress.task(f"Reading {origin.name}", most_rows) as advance:
        rows = data_rows(chain(below, records), layout, origin, notes)
        columns = read_fast(layout, origin) or _gather(
            rows, most_rows, layout.width, origin, advance
        )
    check(layout)
    if not len(columns[0].stored):
        raise InputError(f"{origin.name} has a header and no rows. Add one row for each example.")
    header = layout.header or [""] * len(columns)
    # Trailing separators make empty columns, but a model that reads by position may need them.
    while len(columns) > max(1, expected.width) and not header[len(columns) - 1]:
        if not (columns[-1].is_text and (columns[-1].values == "").all()):
            break
        columns.pop()
    if _ends_with_total(columns):
        notes.append(f"Skipped the totals in {columns[0].origin.place(-1)}.")
        columns = [cells.take(np.arange(len(cells.stored) - 1)) for cells in columns]
    names = distinct_names(layout.header or [str(i + 1) for i in range(len(columns))])
    origin = columns[0].origin
    named = (replace(c, name=name, origin=origin) for c, name in zip(columns, names, strict=False))
    return Table(tuple(named), origin, layout.header is not None, tuple(notes))


def _first_records(records: Iterator[Record], origin: Origin) -> list[Record]:
    head, n_filled, n_cells = [], 0, 0
    for record in records:
        limits.check_count(origin.name, len(record[1]), limits.MOST_COLUMNS, "columns")
        head.append(record)
        n_filled, n_cells = n_filled + any(record[1]), n_cells + len(record[1])
        if n_filled >= (_SAMPLED_RECORDS if n_cells < _SAMPLED_CELLS else _FEWEST_SAMPLED):
            break
    if not n_filled:
        below = " below the skipped lines" if origin.file_format.skip else ""
        raise InputError(f"{origin.name} is empty{below}. Give one row for each example.")
    return head


def _gather(
    rows: Iterator[Record], most_rows: int, width: int, origin: Origin, advance: progress.Advance
) -> list[Cells]:
    """Fill the columns in place, with compact strings unless they may be a `StoredNumber`."""
    kind = StringDType() if origin.separator else np.dtype(object)
    columns = [np.empty(most_rows, kind) for _ in range(width)]
    lines, end = np.empty(most_rows, np.int64), 0
    while block := list(islice(rows, max(100, _CELLS_PER_BLOCK // width))):
        span = slice(end, end + len(block))
        lines[span] = [line for line, _ in block]
        for column, cells in zip(columns, zip(*(f for _, f in block), strict=True), strict=True):
            column[span] = cells
        end = span.stop
        advance(len(block))
    origin = replace(origin, lines=lines[:end])
    return [_encoded(column[:end], origin) for column in columns]


def _encoded(texts: NDArray[Any], origin: Origin) -> Cells:
    """Number the texts of a column that has few, so that each is looked at once."""
    if len({*texts[:_SAMPLED_RECORDS].tolist()}) > _SAMPLED_RECORDS / 2:
        return Cells("", texts, origin)
    positions, levels = factorize(texts)
    return Cells("", positions, origin, levels=levels)


def _ends_with_total(columns: list[Cells]) -> bool:
    """A last row headed "Total" sums up the others, unless it is a whole row with other words."""
    if len(columns[0].stored) < 3:
        return False
    last = (str(cells.take(np.array([-1])).texts()[0]) for cells in columns)
    if (label := next(last)).casefold().rstrip(":") not in _TOTALS:
        return False
    others = [*last]
    is_row = all(others) and not all(is_missing_number(t) or parse_numeral(t) for t in others)
    return not is_row and np.count_nonzero(columns[0].values == label) == 1

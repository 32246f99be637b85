"""JSON Lines, or one JSON list of objects, to a `Table`."""

import json
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any, TextIO

import numpy as np
from numpy.dtypes import StringDType
from numpy.typing import NDArray

from vicinal.base import progress
from vicinal.base.errors import InputError
from vicinal.data import limits
from vicinal.data.formats.text import count_lines, read_lines
from vicinal.data.table import Cells, Origin, Table, distinct_names

# Numbers stay as they were written, as in any other text file.
_DECODER = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str)
_ROWS_PER_BLOCK = 1000


def read_json(text: TextIO, origin: Origin, notes: list[str], is_list: bool) -> Table:
    """Read one object a row. A key that a row lacks is a missing cell."""
    name = origin.name
    if is_list:
        objects = _decode(text.read(), name, 1)
        most_rows, origin = len(objects), replace(origin, unit="row")
        records: Iterator[tuple[int, Any]] = enumerate(objects, 1)
    else:
        most_rows = count_lines(text, name)
        numbered = enumerate(read_lines(text, name), 1)
        records = ((at, _decode(line.rstrip(), name, at)) for at, line in numbered if line.strip())
    columns: dict[str, NDArray[Any]] = {}
    lines: list[int] = []
    with progress.task(f"Reading {name}", most_rows) as advance:
        while block := list(islice(records, _ROWS_PER_BLOCK)):
            if len(block) == 1 and not lines:
                _check_not_columns(block[0][1], name)
            rows = [_row(value, f"{name}, {origin.unit} {at}") for at, value in block]
            keys = dict.fromkeys(key for row in rows for key in row)
            width = len(keys.keys() | columns.keys())
            limits.check_count(name, width, limits.MOST_COLUMNS, "columns")
            limits.check_count(name, width * most_rows, limits.MOST_CELLS, "cells")
            for key in keys:
                if key not in columns:
                    columns[key] = np.full(most_rows, "", StringDType())
                cells = [row.get(key, "") for row in rows]
                columns[key][len(lines) : len(lines) + len(rows)] = cells
            lines += [at for at, _ in block]
            advance(len(block))
    if not columns:
        raise InputError(f"{name} holds no values. Give one object with keys for each row.")
    origin = replace(origin, lines=np.array(lines, np.int64))
    named = zip(distinct_names([_text(key) for key in columns]), columns.values(), strict=True)
    table = tuple(Cells(heading, values[: len(lines)], origin) for heading, values in named)
    return Table(table, origin, has_header=True, notes=tuple(notes))


def _decode(content: str, name: str, first_line: int) -> Any:
    try:
        return _DECODER.decode(content)
    except json.JSONDecodeError as error:
        raise InputError(
            f"{name}, line {first_line + error.lineno - 1} is not valid JSON ({error.msg}). "
            "Give one whole object on each line, or one list of objects."
        ) from None
    except RecursionError:
        raise _too_deep(f"{name}, line {first_line}") from None


def _row(value: Any, place: str) -> dict[str, str]:
    if not isinstance(value, dict):
        raise InputError(f'{place} is not an object. Write each row as in {{"age": 30}}.')
    try:
        return dict(_cells(value, ""))
    except RecursionError:
        raise _too_deep(place) from None


def _check_not_columns(only: Any, name: str) -> None:
    """Refuse a lone object of columns by row number, which pandas writes by default."""
    parts = list(only.values()) if isinstance(only, dict) else []
    if len(parts) > 1 and all(
        isinstance(part, dict) and part and all(map(str.isdecimal, part)) for part in parts
    ):
        raise InputError(
            f"{name} holds one object for each column. Give one for each row, as pandas does with "
            "to_json(orient='records')."
        )


def _cells(record: dict[str, Any], prefix: str) -> Iterator[tuple[str, str]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _cells(value, f"{prefix}{key}.")
        else:
            yield prefix + key, _text(value)


def _text(value: Any) -> str:
    if isinstance(value, str):
        # JSON can spell half a surrogate pair, which is no character.
        return (value if value.isascii() else value.encode(errors="replace").decode()).strip()
    if isinstance(value, list):
        return ", ".join(map(_text, value))
    return "" if value is None else json.dumps(value)


def _too_deep(place: str) -> InputError:
    return InputError(f"{place} is nested too deeply. Give each row as one flat object.")

"""JSON Lines, or one JSON document of rows or columns, to a `Table`."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from vicinal.base import progress
from vicinal.base.errors import InputError
from vicinal.data import limits
from vicinal.data.formats.input_file import InputFile, count_lines, read_lines
from vicinal.data.spelling import name_key
from vicinal.data.table import Cells, Origin, StoredNumber, Table, distinct_names

# After a comment or a code fence too, so that the message can say that these are not JSON.
_JSON_START = re.compile(rb'\s*(?:(?:#|//|```).*\n+)*(?:(?:\[\s*)?\{\s*"|\[\s*\[[^\]]*\]\s*[,\]])')
_FIRST_OF_SEVERAL_LINES = re.compile(rb"\s*+([^\n]*+)\n\s*\S")
# Numbers stay as they were written, as in any other text file.
_DECODER = json.JSONDecoder(parse_float=StoredNumber, parse_int=str, parse_constant=str)
_ALWAYS_SMALL_CELLS, _MOST_CELLS_A_VALUE = 10_000_000, 100


def is_json(file: InputFile) -> bool:
    return bool(_JSON_START.match(file.head))


def read_json(file: InputFile) -> Table:
    """Read one row from each object or list. A key that a row lacks is a missing cell."""
    name, content, origin = file.name, file.text, file.origin("line")
    records: Iterator[tuple[int, Any]]
    try:
        first = _FIRST_OF_SEVERAL_LINES.match(content)
        if first and first[1].rstrip().endswith((b"}", b"]")):
            count_lines(content, name)  # which refuses too many
            lines = enumerate(read_lines(content, name), 1)
            records = ((at, _decode(text.rstrip(), name, at)) for at, text in lines if text.strip())
        else:
            records = enumerate(_rows(_decode(content.decode(), name, 1), file), 1)
            origin = file.origin("row")
        with progress.task(f"Reading {name}"):
            return _table(records, origin)
    except RecursionError:
        raise InputError(f"{name} is nested too deeply. Give each row as a flat object.") from None


def _decode(content: str, name: str, first_line: int) -> Any:
    try:
        return _DECODER.decode(content)
    except json.JSONDecodeError as error:
        raise InputError(
            f"{name}, line {first_line + error.lineno - 1} is not valid JSON ({error.msg}). "
            "Give one whole object on each line, or one list of objects."
        ) from None


def _rows(document: Any, file: InputFile) -> list[Any]:
    """Find the rows in any of the orientations that pandas writes, or under one key."""
    if isinstance(document, list):
        return document
    name, parts, names = file.name, list(document.values()), document.get("columns")
    if isinstance(names, list) and _is_list_of(list, document.get("data")):
        if any(len(row) != len(names) for row in document["data"]):
            raise InputError(f"{name} has rows of another length than its columns. Complete them.")
        headings = distinct_names([*map(_text, names)])
        return [dict(zip(headings, row, strict=True)) for row in document["data"]]
    tables = [key for key, part in document.items() if _is_list_of(dict, part)]
    wanted = {*map(name_key, file.expected.headings)}
    if len(tables) == 1 and not wanted & {*map(name_key, document)}:
        if len(document) > 1 and "schema" not in document:
            file.notes.append(f"Read the rows under {tables[0]!r} in {name}, and no other key.")
        return document[tables[0]]
    if len(parts) > 1 and _is_list_of(list, parts) and len({*map(len, parts)}) == 1:
        return [dict(zip(document, row, strict=True)) for row in zip(*parts, strict=True)]
    if not _is_list_of(dict, parts):
        return [document]
    inner = parts[0]
    if all(map(str.isdecimal, document)) and not all(map(str.isdecimal, inner)):
        return parts
    if any(part.keys() != inner.keys() for part in parts):
        return [document]
    if wanted and wanted <= {name_key(key) for key, _ in _cells(document, "")}:
        return [document]
    # The rows are the keys that name no wanted column, that count, or else that are more.
    ranks = [
        (not wanted & {*map(name_key, keys)}, all(map(str.isdecimal, keys)), len(keys))
        for keys in (document, inner)
    ]
    if ranks[0][:2] == ranks[1][:2]:
        side = "outer" if ranks[0] >= ranks[1] else "inner"
        file.notes.append(f"The {side} keys of {name} are at least as many, so they name its rows.")
    if ranks[0] >= ranks[1]:
        return parts
    return [{heading: column[key] for heading, column in document.items()} for key in inner]


def _is_list_of(kind: type, value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(v, kind) for v in value)


def _table(records: Iterator[tuple[int, Any]], origin: Origin) -> Table:
    name, lines, has_header = origin.name, [], False
    found: defaultdict[str, tuple[list[int], list[str]]] = defaultdict(lambda: ([], []))
    for row, (at, record) in enumerate(records):
        has_header = has_header or isinstance(record, dict)
        if isinstance(record, list) and not has_header:
            record = {str(position): cell for position, cell in enumerate(record, 1)}
        elif not isinstance(record, dict):
            raise InputError(
                f'{name}, {origin.unit} {at} is not an object. Write each row as in {{"age": 30}}.'
            )
        lines.append(at)
        for key, text in _cells(record, ""):
            found[key][0].append(row)
            found[key][1].append(text)
        limits.check_count(name, len(found), limits.MOST_COLUMNS, "columns")
    limits.check_count(name, len(found) * len(lines), limits.MOST_CELLS, "cells")
    n_values = sum(len(rows) for rows, _ in found.values())
    if not n_values:
        raise InputError(f"{name} holds no values. Give one object with keys for each row.")
    if len(found) * len(lines) > max(_ALWAYS_SMALL_CELLS, _MOST_CELLS_A_VALUE * n_values):
        raise InputError(
            f"The {len(lines):,} rows of {name} have {len(found):,} different keys, so nearly "
            "every cell would be empty. Give the rows the same keys, or a sparse .npz file."
        )
    origin, columns = replace(origin, lines=np.array(lines, np.int64)), []
    headings = distinct_names([*map(_text, found)])
    for heading, (rows, texts) in zip(headings, found.values(), strict=True):
        columns.append(Cells(heading, np.full(len(lines), "", object), origin))
        columns[-1].values[rows] = np.array(texts, object)
    return Table(tuple(columns), origin, has_header)


def _cells(record: dict[str, Any], prefix: str) -> Iterator[tuple[str, str]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _cells(value, f"{prefix}{key}.")
        else:
            yield prefix + key, _text(value)


def _text(value: Any) -> str:
    if isinstance(value, StoredNumber):
        return value
    if isinstance(value, str):
        # JSON can spell half a surrogate pair, which is no character.
        return (value if value.isascii() else value.encode(errors="replace").decode()).strip()
    if isinstance(value, list):
        texts = [_text(each) for each in value]
        if any(texts) and all(text[-1:] in "0123456789]N" for text in texts):  # numbers
            return f"[{', '.join(text or 'NaN' for text in texts)}]"
        return ", ".join(texts)
    return "" if value is None else json.dumps(value)

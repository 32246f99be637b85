"""Results for other programs: CSV that is safe to open in a spreadsheet, and strict JSON."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import fields, is_dataclass
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal.data.table import distinct_names

CsvColumn = tuple[str, NDArray[Any]]

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\n")
# Spreadsheets in many countries split at these, whatever the file meant.
_FORMULA_AFTER_SEPARATOR = re.compile(r"(?<=[;\t])(?=[-+=@])")
_HARMLESS = re.compile(r"[-+](?:[\d.,]+(?:[eE][-+]?\d+)?%?)?")
_BYTES_PER_BLOCK = 1 << 20


def side_by_side(kept: Sequence[CsvColumn], added: Sequence[CsvColumn]) -> dict[str, NDArray[Any]]:
    """Join the user's columns and ours. Where two have one name, the user's gets a number."""
    names = distinct_names([name for name, _ in (*added, *kept)])
    names = names[len(added) :] + names[: len(added)]
    return {name: values for name, (_, values) in zip(names, (*kept, *added), strict=True)}


def csv_blocks(kept: Sequence[CsvColumn], added: Sequence[CsvColumn]) -> Iterator[bytes]:
    """Yield the header line and then blocks of rows, in UTF-8."""
    table = side_by_side(kept, added)
    yield csv_header(list(table))
    columns = list(table.values())
    start, step = 0, 1
    while start < len(columns[0]):
        yield (block := csv_lines([values[start : start + step] for values in columns]))
        # Sized by the last block, since a cell may be of any length.
        start, step = start + step, max(1, min(2 * step, step * _BYTES_PER_BLOCK // len(block)))


def csv_header(names: Sequence[str]) -> bytes:
    return _encoded([[_defused(name) for name in names]])


def csv_lines(columns: Sequence[NDArray[Any]]) -> bytes:
    rows = zip(*map(_cells, columns), strict=True)
    # Numbers need no quotes, but a line's only cell does if it is empty.
    if len(columns) > 1 and all(values.dtype.kind in "iuf" for values in columns):
        return "\n".join([*map(",".join, rows), ""]).encode()
    return _encoded(rows)


def _cells(values: NDArray[Any]) -> list[str]:
    if values.dtype.kind in "iu":
        return list(map(str, values.tolist()))
    if values.dtype.kind == "f":
        # Python's floats print faster, but would give a narrower type too many digits.
        numbers = values.tolist() if values.dtype == np.float64 else values
        return ["" if text == "nan" else text for text in map(str, numbers)]
    return [_defused(str(value)) for value in values.tolist()]


def _defused(text: str) -> str:
    """Mark as text a cell that a spreadsheet would run. Signed numbers stay as they are."""
    # The CSV writer would leave a carriage return unquoted, where it starts a new row.
    text = _FORMULA_AFTER_SEPARATOR.sub("'", text.replace("\r", "\n"))
    risky = text.startswith(_FORMULA_STARTS) and not _HARMLESS.fullmatch(text)
    return f"'{text}" if risky else text


def _encoded(rows: Iterable[Sequence[str]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue().encode()


def as_data(value: Any) -> Any:
    """A record as what strict JSON can hold, with null for a number that is not finite.

    A dataclass's field is left out if its metadata has {"json": False}.
    """
    if is_dataclass(value):
        names = [each.name for each in fields(value) if each.metadata.get("json", True)]
        value = {name: getattr(value, name) for name in names}
    elif isinstance(value, tuple) and hasattr(value, "_asdict"):
        value = value._asdict()
    elif isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): as_data(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [as_data(each) for each in value]
    if isinstance(value, float):
        return value if np.isfinite(value) else None
    return str(value) if isinstance(value, Fraction) else value

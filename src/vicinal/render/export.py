"""Results for other programs: CSV that is safe to open in a spreadsheet, and strict JSON."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import fields, is_dataclass
from fractions import Fraction
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from vicinal.data.table import distinct_names

CsvColumn = tuple[str, NDArray[Any]]

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\n")
# Spreadsheets in many countries split at these, whatever the file meant.
_FORMULA_AFTER_SEPARATOR = re.compile(r"(?<=[;\t])(?=[-+=@])")
_UNSIGNED = r"(?:[\d.,]+(?:[eE][-+]?\d+)?%?)?"
_HARMLESS = re.compile(f"[-+]{_UNSIGNED}")
# Each starts with its sign, and not with the line feed, since `re` skips quickly to a rare start.
_FORMULA_LINES = [
    *(re.compile(rf"\{sign}(?<=\n.)(?!{_UNSIGNED}\n)") for sign in "-+"),
    *(re.compile(rf"{sign}(?<=\n.)") for sign in "=@"),
]
_MARKS = ',"\r\t;'
_SUSPECT = re.compile(rf"[{_MARKS}\n]|\A[-+=@]")
_FIRST_WITHOUT_EXPONENT = 1e-4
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
    return csv_lines([np.array([name], object) for name in names])


def csv_lines(columns: Sequence[NDArray[Any]]) -> bytes:
    cells = [(_numerals if each.dtype.kind in "iuf" else _texts)(each) for each in columns]
    if len(cells) == 1:  # An empty line would be no row.
        cells = [[cell or '""' for cell in cells[0]]]
    return "\n".join([*map(",".join, zip(*cells, strict=True)), ""]).encode()


def _numerals(values: NDArray[Any]) -> list[str]:
    """Spell numbers as `str` does. orjson finds the same digits ten times as fast."""
    values = np.ascontiguousarray(values, values.dtype.newbyteorder("="))
    if values.dtype.char in "eg" or not len(values):
        return ["" if np.isnan(value) else str(value) for value in values]
    texts = orjson.dumps(values, option=orjson.OPT_SERIALIZE_NUMPY)[1:-1].decode().split(",")
    if values.dtype.kind == "f":
        # It spells exponents differently, and JSON has no NaN or infinity.
        sizes, limit = np.abs(values), 10.0 ** np.finfo(values.dtype).precision
        is_plain = (sizes == 0) | ((sizes > _FIRST_WITHOUT_EXPONENT) & (sizes < limit))
        for row in np.flatnonzero(~is_plain).tolist():
            text = str(values[row])
            texts[row] = "" if text == "nan" else text
    return texts


def _texts(values: NDArray[Any]) -> list[str]:
    """Look at all the cells at once, and at each distinct one only if some may need a change."""
    texts = values.tolist()
    try:
        lines = "\n".join(["", *texts, ""])
    except TypeError:
        texts = [*map(str, texts)]
        lines = "\n".join(["", *texts, ""])
    if (
        any(mark in lines for mark in _MARKS)
        or any(formula.search(lines) for formula in _FORMULA_LINES)
        or lines.count("\n") > len(texts) + 1
    ):
        changed = {text: _quoted(_defused(text)) for text in filter(_SUSPECT.search, {*texts})}
        return [changed.get(text, text) for text in texts]
    return texts


def _defused(text: str) -> str:
    """Mark as text a cell that a spreadsheet would run. Signed numbers stay as they are."""
    text = text.replace("\r", "\n")  # which would start a new row
    if ";" in text or "\t" in text:
        text = _FORMULA_AFTER_SEPARATOR.sub("'", text)
    risky = text.startswith(_FORMULA_STARTS) and not _HARMLESS.fullmatch(text)
    return f"'{text}" if risky else text


def _quoted(text: str) -> str:
    needs_quotes = "," in text or '"' in text or "\n" in text
    return '"' + text.replace('"', '""') + '"' if needs_quotes else text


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

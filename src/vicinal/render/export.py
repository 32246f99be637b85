"""Results for other programs: CSV that is safe to open in a spreadsheet, and strict JSON."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import fields, is_dataclass
from fractions import Fraction
from functools import reduce
from itertools import islice
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from vicinal.data.table import RowLines, distinct_names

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
_FEW_LINES = 100


def side_by_side(kept: Sequence[CsvColumn], added: Sequence[CsvColumn]) -> dict[str, NDArray[Any]]:
    """Join the user's columns and ours. Where two have one name, the user's gets a number."""
    names = distinct_names([name for name, _ in (*added, *kept)])
    names = names[len(added) :] + names[: len(added)]
    return {name: values for name, (_, values) in zip(names, (*kept, *added), strict=True)}


def csv_blocks(
    kept: Sequence[CsvColumn], added: Sequence[CsvColumn], read_from: RowLines | None = None
) -> Iterator[bytes]:
    """Yield the header line and then blocks of rows, in UTF-8.

    The lines that the first columns were `read_from` only save time. More columns must follow.
    """
    table = side_by_side(kept, added)
    yield csv_header(list(table))
    columns, lines = list(table.values()), iter(read_from or ())
    start, step = 0, 1
    while start < len(columns[0]):
        part = [values[start : start + step] for values in columns]
        if read_from:
            content, width = b"".join(islice(lines, len(part[0]))), read_from.width
            copied, n_written = _copied(content, part[:width])
            block = _joined([copied, *map(_cells, part[width:])])
            if n_written > max(_FEW_LINES, len(copied) / 3):  # as in a file that quotes every text
                read_from = None
        else:
            block = csv_lines(part)
        yield block
        # Sized by the last block, since a cell may be of any length.
        start, step = start + step, max(1, min(2 * step, step * _BYTES_PER_BLOCK // len(block)))


def csv_header(names: Sequence[str]) -> bytes:
    return csv_lines([np.array([name], object) for name in names])


def csv_lines(columns: Sequence[NDArray[Any]]) -> bytes:
    cells = [*map(_cells, columns)]
    if len(cells) == 1:  # An empty line would be no row.
        cells = [[cell or '""' for cell in cells[0]]]
    return _joined(cells)


def _joined(cells: Sequence[list[str]]) -> bytes:
    return "\n".join([*map(",".join, zip(*cells, strict=True)), ""]).encode()


def _cells(values: NDArray[Any]) -> list[str]:
    return (_numerals if values.dtype.kind in "iuf" else _texts)(values)


def _copied(content: bytes, columns: Sequence[NDArray[Any]]) -> tuple[list[str], int]:
    """Each row's cells, joined, and how many rows were written anew since their line may differ."""
    content = content if content.endswith(b"\n") else content + b"\n"
    *lines, _ = content.decode().split("\n")
    if len(rows := _doubtful_lines(np.frombuffer(content, np.uint8))):
        written = zip(*(_cells(values[rows]) for values in columns), strict=True)
        for row, cells in zip(rows.tolist(), written, strict=True):
            lines[row] = ",".join(cells)
    return lines, len(rows)


def _doubtful_lines(codes: NDArray[np.uint8]) -> NDArray[np.intp]:
    """Find each line with a cell that reading may have trimmed or unquoted, or that is suspect."""

    def is_in(marks: bytes) -> NDArray[np.bool_]:
        return reduce(np.logical_or, (codes == mark for mark in marks))

    is_end = is_in(b",\n")
    is_first, is_last = np.roll(is_end, 1), np.roll(is_end, -1)
    may_be_space = ((codes <= ord(" ")) | (codes > ord("~"))) & ~is_end
    doubts = is_in(b'";\t') | (is_first & is_in(b"=@")) | ((is_first | is_last) & may_be_space)
    if (is_sign := is_first & is_in(b"-+")).any():
        # A sign is harmless if only digits and points follow it.
        others = np.flatnonzero(((codes < ord("0")) | (codes > ord("9"))) & (codes != ord(".")))
        doubts[others[:-1][is_sign[others[:-1]] & ~is_end[others[1:]]]] = True
    places = np.flatnonzero(doubts)
    if not len(places):
        return places
    return np.unique(np.flatnonzero(codes == ord("\n")).searchsorted(places))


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
        texts = ["" if each is None else str(each) for each in texts]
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

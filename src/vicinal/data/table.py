"""Input as it was read, before any column has a meaning."""

import io
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.dtypes import StringDType

from vicinal.base.arrays import Array, Integers
from vicinal.base.errors import InputError
from vicinal.base.files import user_path
from vicinal.base.wording import listing, numbered, option, shortened
from vicinal.data.options import GUESSED, FileFormat
from vicinal.data.spelling import factorize, name_key, value_key

_MOST_LINES_ABOVE_HEADER = 10
_MOST_RUNS = 10
_URL = re.compile(r"(?:https?|ftp|s3|gs|hf):/")  # A Path keeps only one of the two slashes.
# What keeps a spreadsheet from changing a cell: ="007" or '007.
_WRAPPER = re.compile(r"""="(.*)"|[='](-?[.,]?\d[\d.,]*)""")

Distinct = tuple[Array, list[str]]
"""Each cell's position among a column's distinct texts, and those texts."""


class StoredNumber(str):
    """The text of a number that its source held as one, so that its decimal point is certain."""

    __slots__ = ()


@dataclass(frozen=True)
class RowLines:
    """A file whose lines from the byte `start` on are rows of `width` cells between commas."""

    content: bytes = field(repr=False)
    start: int
    width: int

    def __iter__(self) -> Iterator[bytes]:
        stream = io.BytesIO(self.content)
        stream.seek(self.start)
        return stream


@dataclass(frozen=True)
class Origin:
    """Where rows came from: lines of a text file, or rows of anything else, counted from 1.

    A `written` source, a text file or a sheet, gives its cells as text and not as typed values.
    `file_format` holds the user's options for it. Where each row is a file, `files` names them.
    An ambiguous 1.234 or 1,234 is read as in English if its mark is among the `english_marks`.
    """

    name: str
    lines: Integers
    separator: str | None = None
    unit: str = "row"
    written: bool = False
    file_format: FileFormat = GUESSED
    files: Array | None = None
    english_marks: str = ".,"
    row_lines: RowLines | None = None

    @classmethod
    def counted(cls, name: str, n_rows: int) -> "Origin":
        return cls(name, np.arange(1, n_rows + 1, dtype=np.int64))

    @classmethod
    def unlisted(cls, name: str) -> "Origin":
        """Make an origin with no `lines`, for very many rows. `place` then counts them from 1."""
        return cls(name, np.empty(0, np.int64))

    def place(self, row: int) -> str:
        listed = self.lines if self.files is None else self.files
        return f"{self.name}, {self.unit} {listed[row] if len(listed) else row + 1}"

    def listed(self, lines: Any) -> str:
        """Name some lines briefly enough for a note, as in "lines 3, 8-12"."""
        return numbered(self.unit, lines, _MOST_RUNS)

    def with_format(self, **changes: Any) -> "Origin":
        return replace(self, file_format=replace(self.file_format, **changes))

    def take(self, rows: Array) -> "Origin":
        files = None if self.files is None else self.files[rows]
        lines = self.lines[rows] if len(self.lines) else self.lines
        return replace(self, lines=lines, files=files, row_lines=None)


@dataclass(frozen=True)
class Cells:
    """The cells of one column, as they were read.

    `values` is numeric, Boolean, text without surrounding spaces, or a matrix.

    A missing cell turns integers into floats and Booleans into text. `given_as` then still says
    "integer" or "boolean". Text with `levels` is `stored` as each cell's position among those.
    """

    name: str
    stored: Array
    origin: Origin
    declared_category: bool = False
    given_as: str = ""
    levels: list[str] | None = None

    @cached_property
    def values(self) -> Array:
        return self.stored if self.levels is None else np.array(self.levels, object)[self.stored]

    @property
    def is_numeric(self) -> bool:
        return self.stored.dtype.kind in "iuf" and self.stored.ndim == 1 and self.levels is None

    @property
    def is_text(self) -> bool:
        return self.stored.dtype.kind in "OT" or self.levels is not None

    def sample(self, count: int) -> list[str]:
        """Give about `count` evenly spaced cells, as `distinct` spells them."""
        rows = np.arange(0, len(self.stored), max(1, len(self.stored) // count))
        positions, texts = self.take(rows).distinct()
        return [texts[position] for position in positions]

    def texts(self) -> Array:
        """Return the values as text, with NaN as an empty cell."""
        if self.values.ndim > 1:
            return np.array([f"[{', '.join(map(str, row))}]" for row in self.values], object)
        if self.values.dtype.kind == "f":
            texts = self.values.astype(StringDType())
            if self.values.itemsize < 8 and (large := abs(self.values) >= 1000).any():
                # From 2.3 on, NumPy writes a float32 million as 1e+06, which is another category.
                texts = np.where(large, texts.astype(np.float64).astype(StringDType()), texts)
            return np.where(np.isnan(self.values), "", texts)
        return self.values if self.is_text else self.values.astype(StringDType())

    def flat(self) -> Array:
        """Return one value for each row, with a vector as text, for output."""
        return self.texts() if self.values.ndim > 1 else self.values

    def distinct(self) -> Distinct:
        """Factorize the cells as text. Missing codes become "", and ="007" becomes 007."""
        positions: Array
        if self.is_numeric:
            values, positions = np.unique(self.values, return_inverse=True)
            written = replace(self, stored=values).texts().tolist()
            texts = [text.removesuffix(".0") for text in written]
        elif self.levels is None:
            positions, texts = factorize(self.texts())
        else:
            positions, texts = self.stored, self.levels
        if "\n=" in (joined := "\n" + "\n".join(texts)) or "\n'" in joined:
            texts = [m[1] or m[2] or "" if (m := _WRAPPER.fullmatch(t)) else t for t in texts]
        if codes := {*map(value_key, self.origin.file_format.missing or ())}:
            texts = ["" if value_key(text) in codes else text for text in texts]
        return positions, texts

    def also_missing(self, codes: Sequence[str]) -> "Cells":
        missing = (*(self.origin.file_format.missing or ()), *codes)
        return replace(self, origin=self.origin.with_format(missing=missing)) if codes else self

    def quoted(self, row: int | np.integer[Any]) -> str:
        text = self.take(np.array([row])).texts()[0]
        return repr(text if len(text) <= 40 else f"{text[:37]}...")

    def cite(self, row: int | np.integer[Any]) -> str:
        """Name a cell and its content, to start a message."""
        return f"{self.origin.place(int(row))}: column {self.name!r} holds {self.quoted(row)}"

    def take(self, rows: Array) -> "Cells":
        if rows.dtype.kind == "b" and rows.all():
            return self
        stored, levels = self.stored[rows], self.levels
        if levels is not None:
            used, stored = np.unique(stored, return_inverse=True)
            levels = [levels[position] for position in used]
        return replace(self, stored=stored, origin=self.origin.take(rows), levels=levels)


@dataclass(frozen=True)
class Table:
    """Named columns of equal length. `notes` says what the reader skipped or assumed.

    `labels` are those that come with the rows but are no column, such as their folders' names.
    """

    columns: tuple[Cells, ...]
    origin: Origin
    has_header: bool
    notes: tuple[str, ...] = ()
    labels: Cells | None = None
    other_sheets: tuple[str, ...] = ()
    originals: ClassVar[Sequence[Any]] = ()

    def as_table(self) -> "Table":
        return self

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    def select(self, names: Iterable[str], hint: str = "Use one of those names.") -> list[Cells]:
        """Find each of the columns, or refuse with the `hint`."""
        found = [(name, self.find(name)) for name in names]
        if absent := [name for name, column in found if column is None]:
            raise InputError(
                f"{self.origin.name} has no column {listing(absent)}. "
                + self._suggestion(absent[0])
                + ("Its columns" if self.has_header else "It has no header, so its columns")
                + f" are {listing(self.names, 25)}. {hint}"
            )
        return [column for _, column in found if column is not None]

    def find(self, name: str) -> Cells | None:
        """Find a column by name, overlooking case and spacing where that leaves no doubt."""
        alike = self._by_name_key.get(name_key(name), [])
        return alike[0] if len(alike) == 1 else next((c for c in alike if c.name == name), None)

    @cached_property
    def _by_name_key(self) -> dict[str, list[Cells]]:
        columns: dict[str, list[Cells]] = {}
        for cells in self.columns:
            columns.setdefault(name_key(cells.name), []).append(cells)
        return columns

    def _suggestion(self, absent: str) -> str:
        is_heading = self.origin.written and not absent.isdecimal()
        for row, line in enumerate(self.origin.lines[:_MOST_LINES_ABOVE_HEADER]):
            if is_heading and any(each.values[row] == absent for each in self.columns):
                hint = f"{option('skip', int(line) - 1)} {option('header', True)}"
                return f"If {self.origin.unit} {line} is the header, give {hint}. "
        if "," in absent and all(map(self.find, absent.split(","))):
            return "Name one column at a time, and repeat the option for more (in Python, a list). "
        if self.has_header and (close := get_close_matches(absent, self.names, n=1)):
            return f"Did you mean {close[0]!r}? "
        if self.other_sheets:
            return f"{option('sheet')} picks another: {listing(self.other_sheets)}. "
        return ""

    def replaced(self, names: Sequence[str], origin: Origin) -> "Table":
        """The same cells under other names, or with another origin."""
        pairs = zip(self.columns, names, strict=True)
        columns = (replace(cells, name=name, origin=origin) for cells, name in pairs)
        return replace(self, columns=tuple(columns), origin=origin)


@dataclass(frozen=True)
class RawArray:
    """Numeric rows of any shape, such as vectors or images, with any labels stored beside them.

    Pictures that were brought to one size keep their `originals`: paths or Pillow images.
    `white` is as in the schema.
    """

    values: Array
    origin: Origin
    labels: Cells | None = None
    notes: tuple[str, ...] = ()
    originals: Sequence[Any] = ()
    white: float | None = None

    def flat(self) -> Array:
        return self.values if self.values.ndim == 2 else self.values.reshape(len(self.values), -1)

    def as_table(self) -> Table:
        columns = (Cells(str(i), each, self.origin) for i, each in enumerate(self.flat().T, 1))
        return Table(tuple(columns), self.origin, False, self.notes, self.labels)


Source = Table | RawArray


def as_path(data: Any) -> Path | None:
    """Return the path that `data` names, or None for data in memory."""
    if not isinstance(data, str | os.PathLike):
        return None
    path = user_path(data)
    try:
        if not path.exists() and _URL.match(name := os.fspath(data)):
            raise InputError(f"{name} is a URL, and vicinal reads only local files. Download it.")
    except OSError as error:  # A file's content may have been given in place of its name.
        name = shortened(path, 100)
        raise InputError(f"Cannot read {name}: {error.strerror}. Check the path.") from None
    return path


def distinct_names(names: Sequence[str]) -> list[str]:
    """Name blank headings by their position, and number the repeats of a heading."""
    result: dict[str, None] = {}
    repeats: Counter[str] = Counter()
    for position, heading in enumerate(names, 1):
        name = base = " ".join(heading.split()) or f"unnamed {position}"
        while name in result:
            repeats[base] += 1
            name = f"{base} ({repeats[base] + 1})"
        result[name] = None
    return list(result)

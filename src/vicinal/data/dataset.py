"""Typed rows, and the schema by which more of them are read."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from vicinal.data.options import GUESSED, FileFormat

Task = Literal["classification", "regression"]
Label = str | int | float | bool
UNKNOWN = -1
"""The code of a category or class that the schema does not list."""
UNNAMED_DATA, UNNAMED_TEST_DATA = "the data", "the test data"
"""What messages call rows that came from memory, where they would give a file's name."""


@dataclass(frozen=True)
class NumberColumn:
    """A column of numbers, with the `unit` written in its cells, such as "%".

    With `words_are_missing`, other text counts as missing. That holds if the user declared the
    column numeric despite such text, or if the rows with no target had some.
    `decimal` and `thousands` are the marks that the training cells used, or "" if they used none.
    `missing` lists further cells that stand for no value, such as -9999.
    """

    name: str
    unit: str = ""
    words_are_missing: bool = False
    decimal: str = ""
    thousands: str = ""
    missing: tuple[str, ...] = ()


@dataclass(frozen=True)
class CategoryColumn:
    """A column of categories. A missing cell is the level ""."""

    name: str
    levels: tuple[str, ...]


@dataclass(frozen=True)
class DateColumn:
    """A column of dates or clock times, and the `parts` of them that are features.

    `order` is "dmy" or "mdy" for dates such as 01/02/2024, and "" if the training rows had no
    such dates. A dropped column has no parts, but still orders the rows. A year of two digits is
    one of the hundred that end with `last_year`.
    """

    name: str
    order: str = ""
    parts: tuple[str, ...] = ()
    is_clock: bool = False
    last_year: int = 2068
    words_are_missing: bool = False


@dataclass(frozen=True)
class TextColumn:
    """A column of free text."""

    name: str


@dataclass(frozen=True)
class VectorColumn:
    """A column in which each cell is a list of `width` numbers."""

    name: str
    width: int


Column = NumberColumn | CategoryColumn | DateColumn | TextColumn | VectorColumn


@dataclass(frozen=True)
class Target:
    """What is predicted. `classes` is empty for regression.

    The other fields are those of its `column`, laid out as model files store them.
    """

    name: str
    task: Task
    classes: tuple[Label, ...] = ()
    unit: str = ""
    decimal: str = ""
    thousands: str = ""
    missing: tuple[str, ...] = ()

    @property
    def column(self) -> NumberColumn:
        """How the target's cells are read as numbers."""
        return NumberColumn(self.name, self.unit, False, self.decimal, self.thousands, self.missing)


@dataclass(frozen=True)
class EmbedderRecord:
    """The pretrained model that turns texts or pictures into vectors of this `width`.

    `name` is a hub's name or a folder, `revision` the hub's commit or "", and `digest` a hash of
    every file that shapes the vectors. The `prompt` goes before each text.
    """

    name: str
    revision: str
    digest: str
    takes: Literal["texts", "pictures"]
    width: int
    prompt: str = ""


@dataclass(frozen=True)
class Schema:
    """What the training data's columns were taken for.

    A table has `names`, all its columns in order. An array has the `row_shape` of one row.
    `groups` names the columns whose values group the rows. `group` and `time` are the columns
    that the user named, and `file_format` is what the user said about the file.
    `pictures` says that the rows were read from picture files, at the size `row_shape`.
    `white` is the value that stood for white in those of more than 8 bits. If it is negative,
    the values are signed, and run from it up to its opposite.
    """

    target: Target
    names: tuple[str, ...] = ()
    has_header: bool = False
    numbers: tuple[NumberColumn, ...] = ()
    categories: tuple[CategoryColumn, ...] = ()
    dropped: dict[str, str] = field(default_factory=dict)
    row_shape: tuple[int, ...] | None = None
    dates: tuple[DateColumn, ...] = ()
    texts: tuple[TextColumn, ...] = ()
    vectors: tuple[VectorColumn, ...] = ()
    groups: tuple[str, ...] = ()
    group: str | None = None
    time: str | None = None
    file_format: FileFormat = GUESSED
    pictures: bool = False
    embedder: EmbedderRecord | None = None
    white: float | None = None

    @property
    def identifiers(self) -> list[str]:
        """The columns that were dropped because they name the rows."""
        return [name for name, why in self.dropped.items() if why in ("identifier", "row number")]

    @property
    def is_multidimensional(self) -> bool:
        """Whether each row has several axes, as a picture does."""
        return len(self.row_shape or ()) > 1

    @property
    def n_numbers(self) -> int:
        """The width of `Features.numbers`: plain numbers, the dates' parts, then the vectors."""
        if self.row_shape is not None:
            return int(np.prod(self.row_shape))
        n_parts = sum(len(column.parts) for column in self.dates)
        return len(self.numbers) + n_parts + sum(column.width for column in self.vectors)

    @property
    def n_embedded(self) -> int:
        """The width of `Features.embedded`: one vector for the picture, or for each text column."""
        return self.embedder.width * max(1, len(self.texts)) if self.embedder else 0

    @property
    def number_sources(self) -> list[str]:
        """The name of the column that each number feature comes from."""
        if self.row_shape is not None:
            return self.used
        parts = [column.name for column in self.dates for _ in column.parts]
        coordinates = [column.name for column in self.vectors for _ in range(column.width)]
        return [column.name for column in self.numbers] + parts + coordinates

    @property
    def columns(self) -> tuple[Column, ...]:
        """How each used column is read, in the order of the features."""
        if self.row_shape is not None:
            return tuple(map(NumberColumn, self.used))
        dates = (column for column in self.dates if column.parts)
        return (*self.numbers, *dates, *self.vectors, *self.categories, *self.texts)

    def is_feature(self, name: str) -> bool:
        """Tell whether a column other than the target has this name, even if it was dropped."""
        return name in self.dropped or name in self.used

    @property
    def used(self) -> list[str]:
        """The columns that the model reads, in their original order."""
        if self.row_shape is not None:
            return [str(i + 1) for i in range(self.n_numbers)]
        used = {column.name for column in self.columns}
        return [name for name in self.names if name in used]


@dataclass(frozen=True)
class Features:
    """Rows of `numbers` (NaN where missing), `categories` (level numbers, or UNKNOWN) and
    `texts` (str objects, "" where missing). `embedded` holds what a pretrained model made of them.
    """

    numbers: NDArray[Any]
    categories: NDArray[np.int32]
    texts: NDArray[np.object_] = field(default_factory=lambda: np.empty((0, 0), object))
    embedded: NDArray[np.float32] = field(default_factory=lambda: np.empty((0, 0), np.float32))

    def __post_init__(self) -> None:
        if self.embedded.shape == (0, 0):
            object.__setattr__(self, "embedded", np.empty((len(self.numbers), 0), np.float32))
        if self.texts.shape == (0, 0):
            object.__setattr__(self, "texts", np.empty((len(self.numbers), 0), object))

    def __len__(self) -> int:
        return len(self.numbers)

    def take(self, rows: NDArray[Any] | slice) -> "Features":
        return Features(
            self.numbers[rows], self.categories[rows], self.texts[rows], self.embedded[rows]
        )


@dataclass(frozen=True)
class Examples:
    """Labeled rows. `targets` holds class numbers or values, and `lines` each row's source line.

    Where each row is a file in a folder, `files` holds their paths within it, with forward slashes.
    """

    features: Features
    targets: NDArray[Any]
    lines: NDArray[np.int64]
    files: NDArray[np.object_] | None = None

    def __len__(self) -> int:
        return len(self.targets)

    def take(self, rows: NDArray[Any]) -> "Examples":
        files = None if self.files is None else self.files[rows]
        return Examples(self.features.take(rows), self.targets[rows], self.lines[rows], files)

    def followed_by(self, other: "Examples") -> "Examples":
        """Join two sets of rows. They keep their `files` only if both have them."""
        pairs = zip(vars(self.features).values(), vars(other.features).values(), strict=True)
        named = [part.files for part in (self, other) if part.files is not None]
        return Examples(
            Features(*map(np.concatenate, pairs)),
            np.concatenate([self.targets, other.targets]),
            np.concatenate([self.lines, other.lines]),
            np.concatenate(named) if len(named) == 2 else None,
        )


@dataclass(frozen=True)
class Dataset:
    """Labeled rows from one source, with what their columns tell about their independence.

    `dates` holds each date column as seconds (NaN where missing), and the schema's `time` column
    even if it holds plain numbers. `groups` holds a code for each row, for the schema's `group`
    column and each identifier whose values recur. Equal values have equal codes in any file.
    `notes` says what was skipped or assumed in reading.
    """

    name: str
    schema: Schema
    examples: Examples
    notes: tuple[str, ...] = ()
    dates: dict[str, NDArray[np.float64]] = field(default_factory=dict)
    groups: dict[str, NDArray[np.int64]] = field(default_factory=dict)

    def take(self, rows: NDArray[Any]) -> "Dataset":
        dates = {name: values[rows] for name, values in self.dates.items()}
        groups = {name: codes[rows] for name, codes in self.groups.items()}
        return replace(self, examples=self.examples.take(rows), dates=dates, groups=groups)


def readable_columns(features: Features, schema: Schema) -> dict[str, NDArray[Any]]:
    """The columns that the model uses, in their original order. An array's rows have none."""
    if schema.row_shape is not None:
        return {}
    numbers, sources = features.numbers, schema.number_sources
    columns = {each.name: numbers[:, i] for i, each in enumerate(schema.numbers)}
    for date in schema.dates:
        if date.parts:
            columns[date.name] = _written_dates(numbers[:, sources.index(date.name)], date)
    for vector in schema.vectors:
        rows = numbers[:, sources.index(vector.name) :][:, : min(3, vector.width)]
        starts = (", ".join(f"{each:.4g}" for each in row) for row in rows)
        end = ", ...]" if vector.width > 3 else "]"
        columns[vector.name] = np.array([f"[{start}{end}" for start in starts], object)
    columns |= {each.name: features.texts[:, i] for i, each in enumerate(schema.texts)}
    for column, codes in zip(schema.categories, features.categories.T, strict=True):
        columns[column.name] = np.array([*column.levels, ""], object)[codes]
    return {name: columns[name] for name in schema.used}


def _written_dates(seconds: NDArray[np.float64], column: DateColumn) -> NDArray[np.object_]:
    """Dates in ISO 8601, and clock times as hours, minutes and seconds."""
    whole = np.nan_to_num(seconds).astype(np.int64)
    if column.is_clock:
        texts = [f"{each // 3600:02}:{each // 60 % 60:02}:{each % 60:02}" for each in whole]
    else:
        texts = np.datetime_as_string(whole.astype("datetime64[s]"), unit="auto").tolist()
    return np.where(np.isnan(seconds), "", np.array(texts, object))

"""Typed rows, and the schema by which more of them are read."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Task = Literal["classification", "regression"]
Label = str | int | float | bool
UNKNOWN = -1
"""The code of a category or class that the schema does not list."""
UNNAMED_DATA, UNNAMED_TEST_DATA = "the data", "the test data"
"""What messages call rows that came from memory, where they would give a file's name."""


@dataclass(frozen=True)
class NumberColumn:
    """A column of numbers, with the `unit` written in its cells, such as "%"."""

    name: str
    unit: str = ""


@dataclass(frozen=True)
class CategoryColumn:
    """A column of categories. A missing cell is the level ""."""

    name: str
    levels: tuple[str, ...]


@dataclass(frozen=True)
class Target:
    """What is predicted. `classes` is empty for regression."""

    name: str
    task: Task
    classes: tuple[Label, ...] = ()
    unit: str = ""


@dataclass(frozen=True)
class Schema:
    """What the training data's columns were taken for.

    A table has `names`, all its columns in order. An array has the `row_shape` of one row.
    """

    target: Target
    names: tuple[str, ...] = ()
    has_header: bool = False
    numbers: tuple[NumberColumn, ...] = ()
    categories: tuple[CategoryColumn, ...] = ()
    dropped: dict[str, str] = field(default_factory=dict)
    decimal: Literal[".", ","] | None = None
    row_shape: tuple[int, ...] | None = None

    @property
    def n_numbers(self) -> int:
        return len(self.numbers) if self.row_shape is None else int(np.prod(self.row_shape))

    def is_feature(self, name: str) -> bool:
        """Tell a column, used or dropped, from separate labels that merely share its name."""
        return name in self.dropped or name in self.used

    @property
    def used(self) -> list[str]:
        """The columns that the model reads, in their original order."""
        if self.row_shape is not None:
            return [str(i + 1) for i in range(self.n_numbers)]
        used = {column.name for column in self.numbers + self.categories}
        return [name for name in self.names if name in used]


@dataclass(frozen=True)
class Features:
    """Rows of `numbers` (NaN where missing) and of `categories` (level numbers, or UNKNOWN)."""

    numbers: NDArray[Any]
    categories: NDArray[np.int32]

    @classmethod
    def from_columns(
        cls, n_rows: int, numbers: list[NDArray[np.float64]], categories: list[NDArray[np.int32]]
    ) -> "Features":
        return cls(
            np.column_stack(numbers) if numbers else np.empty((n_rows, 0)),
            np.column_stack(categories) if categories else np.empty((n_rows, 0), np.int32),
        )

    def __len__(self) -> int:
        return len(self.numbers)

    def take(self, rows: NDArray[Any] | slice) -> "Features":
        return Features(self.numbers[rows], self.categories[rows])


@dataclass(frozen=True)
class Examples:
    """Labeled rows. `targets` holds class numbers or values, and `lines` each row's source line."""

    features: Features
    targets: NDArray[Any]
    lines: NDArray[np.int64]

    def __len__(self) -> int:
        return len(self.targets)

    def take(self, rows: NDArray[Any]) -> "Examples":
        return Examples(self.features.take(rows), self.targets[rows], self.lines[rows])


@dataclass(frozen=True)
class Dataset:
    """Labeled rows from one source, with what the unused columns tell about their independence.

    `dates` holds each date column as seconds. `repeated_identifiers` names the identifier
    columns whose values recur. `notes` says what was skipped or assumed in reading.
    """

    name: str
    schema: Schema
    examples: Examples
    notes: tuple[str, ...] = ()
    dates: dict[str, NDArray[np.float64]] = field(default_factory=dict)
    repeated_identifiers: tuple[str, ...] = ()

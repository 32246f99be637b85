"""`find_duplicates`, and the `Duplicates` that it returns."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from inspect import signature
from math import ceil
from pathlib import Path
from typing import Any, Unpack

import numpy as np
from numpy.typing import NDArray

from vicinal.base.arrays import Floats, Integers
from vicinal.base.errors import InputError
from vicinal.base.wording import counted, listing, option, percent, shortened
from vicinal.data.assembly import array_schema, choose_columns
from vicinal.data.columns.numerals import parse_numeral
from vicinal.data.dataset import UNNAMED_DATA, Dataset, Examples, Features, Target
from vicinal.data.formats.arrays import array_features
from vicinal.data.formats.detect import open_source
from vicinal.data.options import FileOptions, Kind, checked_format
from vicinal.data.pictures.file_rows import TEXT_COLUMN, open_files
from vicinal.data.pictures.files import WantedSize
from vicinal.data.read import expected_of, table_dataset
from vicinal.data.spelling import is_missing_number
from vicinal.data.table import Cells, Origin, RawArray, Table
from vicinal.model.arguments import checked_columns
from vicinal.model.split.copies import Copies, equal_by_chance, find_copies
from vicinal.model.split.duplicates import fingerprints
from vicinal.model.split.groups import group_sizes, joined, renumbered
from vicinal.model.split.time import dates_in_numbers
from vicinal.render.export import csv_blocks
from vicinal.render.text import Line, in_words, layout, short

_NO_TARGET = Target("", "regression")
_LONG_INTEGER = 2**53  # from which on a float loses the last digits
_DESCRIPTIONS = {
    "exact": ("exact copy", "exact copies"),
    "near": ("near-copy", "near-copies"),
    "template": ("variant of a template", "variants of a template"),
    "picture": ("edited version", "edited versions"),
    "radius": ("row within the radius", "rows within the radius"),
}
_EXAMPLES, _LONGEST_EXAMPLE = 3, 60
_NOTABLE_SHARE = 0.02


class Duplicates:
    """The result of `find_duplicates`. It prints as a summary with examples.

    Attributes
    ----------
    groups : int64 array of shape (rows,)
        Each row's group, numbered from 0 by first appearance. Most groups are of one row, and a
        chain of links can join rows that are not alike themselves.
    keep : bool array of shape (rows,)
        True for one row of each group: the first or, of pictures, the largest file.
    originals : int64 array of shape (rows,)
        The row that each one repeats, or its own number if it is kept.
    kinds : object array of shape (rows,)
        How a row repeats it: "exact", "near", "template" or "picture", or "" if it is kept.
    files : object array of shape (rows,), or None
        The rows' paths within their folder.
    notes : list of str
        What was assumed or left out.
    """

    def __init__(
        self,
        copies: Sequence[Copies],
        origin: Origin,
        notes: Sequence[str] = (),
        identifiers: Sequence[Cells] = (),
        texts: NDArray[Any] | None = None,
        pictures: Sequence[Any] = (),
    ) -> None:
        self._origin, self._identifiers, self._texts = origin, identifiers, texts
        self.files, self.notes = origin.files, list(notes)
        self.groups = rows = np.arange(len(copies[0].groups))
        self.originals, self.kinds = rows.copy(), np.full(len(rows), "", object)
        best_first = np.argsort(-_file_sizes(pictures), kind="stable") if pictures else rows
        for each in copies:
            self.groups = joined(self.groups, each.groups)
            best = best_first[np.unique(self.groups[best_first], return_index=True)[1]][self.groups]
            new = (self.originals == rows) & (best != rows)
            self.kinds[new], self.originals[new] = each.kind, best[new]
            if each.n_kept_apart >= _NOTABLE_SHARE * len(rows):
                self.notes.append(
                    f"{_described(each.n_kept_apart, each.kind)} went unlisted, because other "
                    f"columns differ. {option('drop')} leaves a column out."
                )
        self.keep = self.originals == rows

    def __repr__(self) -> str:
        return layout(self.lines())

    def lines(self) -> list[Line]:
        """Return the summary as pairs of a heading and a text."""
        n_rows, sizes = len(self.groups), np.bincount(self.groups)
        n_repeats, notes = n_rows - len(sizes), [("Note", each) for each in self.notes]
        if not n_repeats:
            return [("Duplicates", f"None among {counted(n_rows, 'row')}."), *notes]
        found = (
            f"{n_repeats:,} of {n_rows:,} rows ({percent(n_repeats / n_rows)}), in "
            f"{counted(np.count_nonzero(sizes > 1), 'group')} of up to {sizes.max():,} rows. "
            f"Keeping one row of each group leaves {len(sizes):,}."
        )
        counts = {kind: np.bincount(self.originals[self.kinds == kind]) for kind in _DESCRIPTIONS}
        counts = {kind: each for kind, each in counts.items() if len(each)}
        kinds = in_words([_described(each.sum(), kind) for kind, each in counts.items()])
        examples = [
            ("Example", self._example(row, kind))
            for kind, each in counts.items()
            for row in np.argsort(-each, kind="stable")[: ceil(_EXAMPLES / len(counts))]
            if each[row]
        ]
        return [("Duplicates", found), ("Kinds", f"{kinds}."), *examples, *notes]

    def _example(self, row: int, kind: str) -> str:
        repeats = np.flatnonzero((self.originals == row) & (self.kinds == kind))
        unit, names = self._names(np.append(row, repeats))
        first, *others = map(short, names)
        text = "" if self._texts is None else f' "{shortened(self._texts[row], _LONGEST_EXAMPLE)}"'
        found = f"{unit.title()} {first}{text} has {_described(len(others), kind)}"
        return f"{found}: {in_words(others)}{', counting from 0' * (unit == 'row')}."

    def _names(self, rows: NDArray[Any]) -> tuple[str, NDArray[Any]]:
        if self.files is not None:
            return "file", self.files[rows]
        return ("line", self._origin.lines[rows]) if self._origin.written else ("row", rows)

    def csv_blocks(self) -> Iterator[bytes]:
        """Yield the CSV that ``vicinal duplicates`` writes, in blocks of UTF-8."""
        rows = np.flatnonzero(group_sizes(self.groups) > 1)
        rows = rows[np.lexsort((~self.keep[rows], self.groups[rows]))]
        unit, names = self._names(rows)
        ours = {
            "row": rows,
            unit: names,  # the same column, unless the rows are lines or files
            "group": self.groups[rows],
            "keep": self.keep[rows],
            "kind": self.kinds[rows],
            "original": self.originals[rows],
        }
        theirs = [(each.name, _as_written(each.take(rows))) for each in self._identifiers]
        return csv_blocks(theirs, [*ours.items()])


def find_duplicates(
    data: Any,
    *,
    drop: str | int | Sequence[str | int] = (),
    kinds: Mapping[Any, Kind] | None = None,
    size: WantedSize = None,
    **file_options: Unpack[FileOptions],
) -> Duplicates:
    """Find exact copies, near-copies, texts from one template and versions of one picture.

    Exact copies have equal values as they are read, so 1.0 equals 1. Near-copies have measurements
    at least five times closer to each other than to the next row, and are equal in all other
    columns. Identifiers may differ, unless rows could then be equal by chance. Even equal rows may
    be two customers who are alike, so look at the groups before you delete any.

    For the rows within a distance of your choice, use `Index.duplicates`.

    Parameters
    ----------
    data : path, data frame or array-like
        A table, an array, or a folder or list of pictures or texts. It needs no target.
    drop : column name or sequence of them
        Columns in which duplicates may differ.
    kinds : mapping of column name to kind, optional
        As for `fit`. Copies must agree exactly in a "category", such as a postal code.
    size, **file_options
        As for `fit`.

    Returns
    -------
    Duplicates
        Its arrays have an entry for each row, so ``frame[found.keep]`` removes the duplicates.

    Examples
    --------
    >>> import vicinal
    >>> vicinal.find_duplicates([[1.5, 2.0], [0.5, 7.0], [1.5, 2.0]]).keep
    array([ True,  True, False])
    """
    file_format = checked_format(file_options, signature(find_duplicates).parameters)
    columns = checked_columns(None, drop, kinds, None, None)
    drop, kinds = columns["drop"], columns["kinds"]
    files = open_files(data, UNNAMED_DATA, file_format, size, labeled=False)
    source = open_source(files, UNNAMED_DATA, file_format, expected_of(None, kinds))
    if source.origin.files is not None and (drop or kinds):
        raise InputError(
            f"Each row of {source.origin.name} is a picture or a text, with no columns for "
            f"{option('drop')} or {option('kinds')} to name. Leave those out."
        )
    if isinstance(source, RawArray) and not (drop or kinds):
        rows, identifiers = _array_rows(source), list[Cells]()
    else:
        rows, identifiers = _table_rows(source.as_table(), drop, kinds)
    copies = [*find_copies(rows.examples, rows.schema)]
    texts = rows.examples.features.texts
    shown = texts[:, 0] if texts.size else None
    return Duplicates(copies, source.origin, rows.notes, identifiers, shown, source.originals)


def _array_rows(array: RawArray) -> Dataset:
    features = array_features(array)
    if array.values.dtype.kind in "iu" and array.values.itemsize == 8:
        lost = np.where(abs(features.numbers) >= _LONG_INTEGER, array.flat() & 0xFFFF, 0)
        features = replace(features, categories=lost[:, lost.any(axis=0)].astype(np.int32))
    schema = array_schema(_NO_TARGET, array)
    examples = Examples(features, np.zeros(len(features)), array.origin.lines)
    return Dataset(array.origin.name, schema, examples, array.notes)


def _table_rows(
    table: Table, drop: Sequence[str], kinds: Mapping[str, Kind]
) -> tuple[Dataset, list[Cells]]:
    """Read the columns in which copies must agree, and also give those that name the rows."""
    kinds = {TEXT_COLUMN: "text"} if table.origin.files is not None else kinds
    roles, n_rows = choose_columns(table, None, drop, kinds), len(table.origin.lines)
    if roles.drop >= {*table.names}:
        raise InputError(f"{option('drop')} leaves no column to compare. Keep at least one.")
    everyone, notes = np.ones(n_rows, bool), list(table.notes)
    rows = table_dataset(table, everyone, roles, _NO_TARGET, np.zeros(n_rows), notes, False)
    dropped, identifying = rows.schema.dropped, rows.schema.identifiers
    identifiers = table.select(identifying)
    # A column that is constant where it is filled in tells a model nothing, but its blanks differ.
    others = table.select(sorted(dropped.keys() - roles.drop - {*identifying}))
    features = _with_codes(_comparable(rows, table), [each.distinct()[0] for each in others])
    names, by_chance = listing(identifying), equal_by_chance(features)
    if identifiers and not by_chance.all():
        cure = option("kinds", {identifying[0]: "category"})
        notes.append(f"Copies may differ in {names}, taken for an identifier. {cure} compares it.")
    if by_chance.any():
        codes = [np.where(by_chance, each.distinct()[0], -1) for each in identifiers]
        features = _with_codes(features, codes)
        which = "so few values" if by_chance.all() else "only short texts, zeros or blanks"
        notes.append(
            f"Rows with {which} can be equal by chance, so their copies must agree in {names} "
            f"too. {option('drop')} leaves a column out."
            if identifiers
            else f"Rows with {which} can be equal by chance, and so need not be copies."
        )
    examples = replace(rows.examples, features=features)
    return replace(rows, examples=examples, notes=tuple(notes)), identifiers


def _comparable(rows: Dataset, table: Table) -> Features:
    """Undo what suits only a model: dates are no measurements, and no two values become one."""
    schema, features = rows.schema, rows.examples.features
    columns = table.select([each.name for each in schema.numbers])
    codes = [*map(_lost_in_reading, columns, features.numbers.T)]
    sources = np.array(schema.number_sources, object)
    dates = [*(each.name for each in schema.dates), *dates_in_numbers(rows.examples, schema)]
    for name in dates:
        parts = Features(features.numbers[:, sources == name], features.categories[:, :0])
        codes.append(renumbered(fingerprints(parts)))
    if dates:
        features = replace(features, numbers=features.numbers[:, ~np.isin(sources, dates)])
    return _with_codes(features, [each for each in codes if np.ptp(each)])


def _lost_in_reading(cells: Cells, numbers: Floats) -> Integers:
    """Give a code to each long integer, each limit such as <5, and each sign for no value."""
    inexact, codes = ~(abs(numbers) < _LONG_INTEGER), np.full(len(numbers), -1)
    if len(rows := np.flatnonzero(inexact | cells.is_text)):
        positions, texts = cells.take(rows).distinct()
        limits = np.array([bool(each and each.is_limit) for each in map(parse_numeral, texts)])
        blanks = np.array([*map(is_missing_number, texts)])
        codes[rows] = np.where(
            (inexact[rows] | limits[positions]) & ~blanks[positions], positions, -1
        )
    return codes


def _with_codes(features: Features, codes: Sequence[NDArray[Any]]) -> Features:
    categories = np.column_stack([features.categories, *codes])
    return replace(features, categories=categories.astype(np.int32))


def _as_written(identifiers: Cells) -> NDArray[Any]:
    """The whole numbers of a large file are read as floats, and must not come out as 17.0."""
    if not identifiers.is_numeric:
        return identifiers.flat()
    positions, texts = identifiers.distinct()
    return np.array(texts, object)[positions]


def _described(count: int, kind: str) -> str:
    return f"{count:,} {_DESCRIPTIONS[kind][int(count != 1)]}"


def _file_sizes(pictures: Sequence[Any]) -> NDArray[np.int64]:
    """Of a picture's versions, the largest file has usually lost the least."""
    sizes = np.zeros(len(pictures), np.int64)
    for row, picture in enumerate(pictures):
        with suppress(TypeError, OSError):  # It is in memory, or its name is not UTF-8.
            sizes[row] = Path(picture).stat().st_size
    return sizes

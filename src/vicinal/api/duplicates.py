"""From data with no target to its duplicates."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from inspect import signature
from pathlib import Path
from typing import Any, Unpack

import numpy as np
from numpy.typing import NDArray

from vicinal.base.arrays import Floats, Integers
from vicinal.base.errors import InputError
from vicinal.base.wording import listing, option
from vicinal.data.assembly import choose_columns
from vicinal.data.columns.numerals import parse_numeral
from vicinal.data.dataset import UNNAMED_DATA, Dataset, Examples, Features, Schema, Target
from vicinal.data.formats.arrays import array_features
from vicinal.data.formats.detect import open_source
from vicinal.data.options import FileOptions, Kind, checked_format
from vicinal.data.pictures.file_rows import TEXT_COLUMN, open_files
from vicinal.data.pictures.files import WantedSize
from vicinal.data.read import expected_of, table_dataset
from vicinal.data.spelling import is_missing_number
from vicinal.data.table import Cells, RawArray, Table
from vicinal.model.arguments import checked_columns
from vicinal.model.split.copies import equal_by_chance, find_copies
from vicinal.model.split.duplicates import fingerprints
from vicinal.model.split.groups import renumbered
from vicinal.model.split.time import dates_in_numbers
from vicinal.render.duplicates import Duplicates

_NO_TARGET = Target("", "regression")
_LONG_INTEGER = 2**53  # from which on a float loses the last digits


def find_duplicates(
    data: Any,
    *,
    drop: str | int | Sequence[str | int] = (),
    kinds: Mapping[Any, Kind] | None = None,
    size: WantedSize = None,
    **file_options: Unpack[FileOptions],
) -> Duplicates:
    """Find exact copies, near-copies, texts from one template and versions of one picture.

    For the rows within a distance of your choice, use `Index.duplicates`.

    Parameters
    ----------
    data : path, data frame or array-like
        A table, an array, or a folder of pictures or texts. It needs no target.
    drop : column name or sequence of them
        Columns in which duplicates may differ.
    kinds, size, **file_options
        As for `fit`.

    Returns
    -------
    Duplicates
        Its arrays `groups`, `keep` and `kinds` have an entry for each row, and it prints a summary.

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
        table = source.as_table() if isinstance(source, RawArray) else source
        rows, identifiers = _table_rows(table, drop, kinds)
    copies = [*find_copies(rows.examples, rows.schema)]
    texts = rows.examples.features.texts
    shown = texts[:, 0] if texts.size else None
    sizes = (
        file_sizes(source.originals) if isinstance(source, RawArray) and source.originals else None
    )
    return Duplicates(copies, source.origin, rows.notes, identifiers, shown, sizes)


def _array_rows(array: RawArray) -> Dataset:
    features, pictures = array_features(array), bool(array.originals)
    if array.values.dtype.kind in "iu" and array.values.itemsize == 8:
        lost = np.where(abs(features.numbers) >= _LONG_INTEGER, array.flat() & 0xFFFF, 0)
        features = replace(features, categories=lost[:, lost.any(axis=0)].astype(np.int32))
    schema = Schema(_NO_TARGET, row_shape=array.values.shape[1:] or (1,), pictures=pictures)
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
    identifiers = table.select(identifying := identifiers_in(rows.schema))
    # A column that is constant where it is filled in tells a model nothing, but its blanks differ.
    others = table.select(sorted(rows.schema.dropped.keys() - roles.drop - {*identifying}))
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


def identifiers_in(schema: Schema) -> list[str]:
    return [name for name, why in schema.dropped.items() if why in ("identifier", "row number")]


def file_sizes(pictures: Sequence[Any]) -> NDArray[np.int64]:
    """Of a picture's versions, the largest file has usually lost the least."""
    sizes = np.zeros(len(pictures), np.int64)
    for row, picture in enumerate(pictures):
        with suppress(TypeError, OSError):  # It is in memory, or its name is not UTF-8.
            sizes[row] = Path(picture).stat().st_size
    return sizes

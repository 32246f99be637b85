"""Reading new rows by a stored schema."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from vicinal.base.arrays import Array, Floats, Integers
from vicinal.base.errors import InputError
from vicinal.base.wording import counted, listing, option
from vicinal.data.assembly import NO_WEIGHT, table_features
from vicinal.data.columns.dates import read_date_column
from vicinal.data.columns.identifiers import group_codes
from vicinal.data.columns.infer import read_column, read_with_new_levels
from vicinal.data.columns.numbers import read_numbers
from vicinal.data.columns.targets import labeled_rows, read_targets, read_with_new_classes
from vicinal.data.columns.vectors import read_vectors, vector_width
from vicinal.data.dataset import (
    UNKNOWN,
    UNNAMED_TEST_DATA,
    CategoryColumn,
    Column,
    Dataset,
    Examples,
    Features,
    NumberColumn,
    Schema,
)
from vicinal.data.formats.arrays import array_features
from vicinal.data.formats.detect import open_source, separate_labels
from vicinal.data.formats.frames import check_same_order, row_as_record
from vicinal.data.notes import note_column
from vicinal.data.options import GUESSED, Expected, FileFormat
from vicinal.data.pictures.file_rows import check_no_labels, is_folder, open_new_files
from vicinal.data.pretrained.embedder import Embedder, embedded_features
from vicinal.data.spelling import is_missing_number
from vicinal.data.table import Cells, RawArray, Source, Table, as_path

_NEW = "the new data"
_ADD_COLUMN = "The model needs it: add it, with empty cells where a value is unknown."


def _expected_by(schema: Schema, verbatim: bool, sparse: bool) -> Expected:
    levels = (level for column in schema.categories for level in column.levels)
    # As floats, the code 1.10 would be 1.1, and the price 1.900 would be 1.9.
    verbatim |= any("." in level and level[-1] == "0" for level in levels)
    verbatim |= "." in {schema.target.thousands, *(each.thousands for each in schema.numbers)}
    if schema.has_header:
        return Expected(True, 0, tuple(schema.used), schema.file_format, verbatim=verbatim)
    one_text = len(schema.used) == len(schema.texts) == 1
    width = len(schema.names or schema.used)
    return Expected(False, width, (), schema.file_format, one_text, verbatim, sparse)


def open_new_rows(
    data: Any,
    schema: Schema,
    file_format: FileFormat = GUESSED,
    name: str = _NEW,
    *,
    training: Examples | None = None,
    labeled: bool = False,
    verbatim: bool = False,
    sparse: bool = False,
) -> Source:
    """Read new rows, and give their columns the schema's names where they go by position.

    The `training` rows show whether the model takes files. A `labeled` folder has class folders.
    `verbatim` keeps numbers as they were written, and `sparse` keeps a sparse matrix sparse.
    """
    data = open_new_files(data, name, file_format, schema, training, labeled=labeled)
    data = row_as_record(data, schema.used)
    if isinstance(data, Source):
        return _matched(data, schema)
    known, expected = schema.file_format, _expected_by(schema, verbatim, sparse)
    if known.missing:
        file_format = replace(file_format, missing=(*known.missing, *(file_format.missing or ())))
    try:
        return _matched(open_source(data, name, file_format, expected), schema)
    except InputError as error:
        if known.skip and file_format.skip is None and as_path(data):
            skipping = replace(file_format, skip=known.skip)
            with suppress(InputError):  # The file may start with the training file's preamble.
                return _matched(open_source(data, name, skipping, expected), schema)
        raise error from None


def _matched(source: Source, schema: Schema) -> Source:
    if isinstance(source, RawArray):
        if schema.row_shape is not None:
            _check_shape(source, schema)
            return source
        if len(schema.used) == len(schema.vectors) == 1:
            cells = Cells(schema.used[0], source.flat(), source.origin)
            return Table((cells,), source.origin, False, source.notes, source.labels)
        source = source.as_table()
    elif schema.row_shape and len(vectors := [*filter(vector_width, source.columns)]) == 1:
        values = read_vectors(vectors[0], schema.n_numbers)
        return RawArray(values, source.origin, source.labels, source.notes)
    if schema.has_header and source.has_header:
        return source
    return _named_by_position(source, schema)


def read_features(
    source: Source,
    schema: Schema,
    notes: list[str],
    embedder: Embedder | None = None,
    quotes: bool = True,
    known: Mapping[str, Any] = {},
) -> Features:
    """Read the columns that the model uses from the result of `open_new_rows`.

    Without `quotes`, no note quotes a cell, so that a saved model may keep the notes. `known` holds
    the values of any columns that have been read already.
    """
    notes += source.notes
    if isinstance(source, RawArray):
        features = array_features(source)
    else:
        columns, values = [each for each in schema.columns if each.name not in known], {**known}
        found = source.select([column.name for column in columns], _ADD_COLUMN)
        for column, cells in zip(columns, found, strict=True):
            values[column.name] = read_column(cells, column)
            _note_new_cells(cells, column, values[column.name], notes, quotes)
        features = table_features(schema, values, len(source.origin.lines))
    return embedded_features(features, source.originals, schema, embedder) if embedder else features


def _note_new_cells(
    cells: Cells, column: Column, values: Array, notes: list[str], quotes: bool
) -> None:
    file, name = cells.origin.name, column.name
    if isinstance(column, NumberColumn) and len(values) > 1 and np.isnan(values).all():
        note_column(notes, f"Every row of {file} is empty", name)
    elif getattr(column, "words_are_missing", False) and cells.is_text:
        if count := sum(not is_missing_number(text) for text in cells.values[np.isnan(values)]):
            note_column(notes, f"Words in {file} count as missing", name, counted(count, "row"))
    elif isinstance(column, CategoryColumn) and (unseen := values == UNKNOWN).any():
        row, count = int(unseen.argmax()), int(unseen.sum())
        cell = f"{cells.quoted(row)} " if quotes else ""
        hint = f"The first is {cell}in {cells.origin.place(row)}."
        note_column(notes, "Unseen categories count as rare", name, counted(count, "row"), hint)


def read_labeled_rows(
    data: Any,
    labels: Any,
    schema: Schema,
    file_format: FileFormat = GUESSED,
    name: str = _NEW,
    trained_groups: Iterable[Integers] = (),
    training: Examples | None = None,
    embedder: Embedder | None = None,
    grow: bool = False,
) -> Dataset:
    """Read rows to test on. Their groups take the codes in `trained_groups` where they match.

    With `grow`, their schema lists their new classes and levels after the known ones.
    """
    check_same_order(data, labels)
    if is_folder(data):
        check_no_labels(data, labels)
    source = open_new_rows(data, schema, file_format, name, training=training, labeled=True)
    notes, levels, is_test = list[str](), {}, name == UNNAMED_TEST_DATA
    if grow and isinstance(source, Table) and schema.categories:
        own = source.select([each.name for each in schema.categories], _ADD_COLUMN)
        grown = [*map(read_with_new_levels, own, schema.categories)]
        schema = replace(schema, categories=tuple(column for column, _ in grown))
        levels = {column.name: codes for column, codes in grown}
    features = read_features(source, schema, notes, embedder, quotes=not is_test, known=levels)
    encoding = file_format.encoding or schema.file_format.encoding
    answers = separate_labels(source, labels, replace(source.origin.file_format, encoding=encoding))
    answers = answers or _target_column(source, schema, "test_labels" if is_test else "y")
    labeled = labeled_rows(answers, schema.target, notes)
    if grow and schema.target.classes:
        target, targets = read_with_new_classes(answers.take(labeled), schema.target)
        schema = replace(schema, target=target)
    else:
        targets = read_targets(answers.take(labeled), schema.target, notes)
    origin = source.origin.take(labeled)
    examples = Examples(features.take(labeled), targets, origin.lines, origin.files)
    rows = Dataset(source.origin.name, schema, examples, tuple(notes))
    if isinstance(source, RawArray):
        return rows
    dates = {name: seconds[labeled] for name, seconds in _dates(source, schema).items()}
    found = {name: source.find(name) for name in schema.groups}
    known = {code for codes in trained_groups for code in codes.tolist()}
    groups = {name: group_codes(cells, known)[labeled] for name, cells in found.items() if cells}
    return replace(rows, dates=dates, groups=groups)


def _dates(table: Table, schema: Schema) -> dict[str, Floats]:
    dates = {}
    for column in schema.dates:
        cells = table.find(column.name)
        if cells is None or (column.is_clock and column.name != schema.time):
            continue
        # A column that the model does not use is no reason to refuse a file.
        with suppress(*(() if column.parts or column.name == schema.time else (InputError,))):
            dates[column.name] = read_date_column(cells, column)
    if schema.time and schema.time not in dates and (cells := table.find(schema.time)):
        known = next((each for each in schema.numbers if each.name == schema.time), None)
        dates[schema.time] = read_numbers(cells, known).values
    return dates


def _target_column(source: Source, schema: Schema, labels_argument: str) -> Cells:
    how = f"with {option(labels_argument)}"
    if source.origin.files is not None:
        how = f"as a folder with one folder for each class, or {how}"
    if isinstance(source, RawArray) or schema.row_shape or schema.is_feature(schema.target.name):
        raise InputError(f"{source.origin.name} comes with no labels. Give them {how}.")
    return source.select([schema.target.name], f"Add the true answers, or give them {how}.")[0]


def _check_shape(array: RawArray, schema: Schema) -> None:
    shape, known = array.values.shape[1:] or (1,), schema.row_shape or ()
    # Flattened images are welcome, but a transposed image has the same size and another meaning.
    if np.prod(shape) != schema.n_numbers or (min(len(shape), len(known)) > 1 and shape != known):
        raise InputError(
            f"The rows of {array.origin.name} have the shape {shape}, but the model was fitted on "
            f"rows of shape {known}. Give an array of such rows, even for a single one."
        )


def _named_by_position(table: Table, schema: Schema) -> Table:
    everything = list(schema.names or schema.used)
    target = schema.target.name
    no_target = [name for name in everything if name != target or schema.is_feature(name)]
    as_read = [name for name in no_target if schema.dropped.get(name, NO_WEIGHT) == NO_WEIGHT]
    for names in (everything, no_target, as_read, schema.used):
        if len(names) == len(table.columns):
            return table.replaced(names, table.origin)
    is_flat_list = len(table.columns) == 1 and not table.origin.written
    raise InputError(
        f"{table.origin.name} has {counted(len(table.columns), 'column')}, and is matched by "
        f"position. There should be {len(no_target):,}, in this order: {listing(no_target, 25)}."
        + (" A single row goes in a list of rows, as in [[1, 2]]." if is_flat_list else "")
    )

"""Reading new rows by a stored schema."""

from dataclasses import replace
from typing import Any

import numpy as np

from vicinal.base.errors import InputError
from vicinal.data.columns import read_category_column, read_number_column
from vicinal.data.dataset import UNKNOWN, Dataset, Examples, Features, NumberColumn, Schema
from vicinal.data.layout import Expected
from vicinal.data.memory import check_same_order, row_as_record
from vicinal.data.options import GUESSED, FileFormat
from vicinal.data.sources import array_features, open_source, separate_labels
from vicinal.data.spelling import counted, listing
from vicinal.data.table import Array, Cells, Source, Table
from vicinal.data.targets import labeled_rows, read_targets

_NEW = "the new data"
_ADD_COLUMN = "The model needs it: add it, with empty cells where a value is unknown."


def open_new_rows(
    data: Any, schema: Schema, file_format: FileFormat = GUESSED, name: str = _NEW
) -> Source:
    """Read new rows, and give their columns the schema's names where they go by position."""
    width = 0 if schema.has_header else len(schema.names or schema.used)
    data = row_as_record(data, schema.used)
    source = open_source(data, name, file_format.encoding, Expected(schema.has_header, width))
    if isinstance(source, Array):
        if schema.row_shape is not None:
            _check_shape(source, schema)
            return source
        source = source.as_table()
    if source.origin.separator and source.columns[0].decimal is None:
        columns = tuple(replace(cells, decimal=schema.decimal) for cells in source.columns)
        source = replace(source, columns=columns)
    if schema.has_header and source.has_header:
        return source
    return _named_by_position(source, schema)


def read_features(source: Source, schema: Schema, notes: list[str]) -> Features:
    """Read the columns that the model uses from the result of `open_new_rows`."""
    if isinstance(source, Array):
        return array_features(source)
    notes += source.notes
    wanted = schema.numbers if schema.row_shape is None else tuple(map(NumberColumn, schema.used))
    found = dict(zip(schema.used, source.select(schema.used, _ADD_COLUMN), strict=True))
    numbers = [read_number_column(found[column.name], column) for column in wanted]
    categories = [read_category_column(found[column.name], column) for column in schema.categories]
    for column, values in zip(wanted, numbers, strict=True):
        if len(values) > 1 and np.isnan(values).all():
            notes.append(f"Column {column.name!r} is empty in every row of {source.origin.name}.")
    for category, codes in zip(schema.categories, categories, strict=True):
        if (unseen := codes == UNKNOWN).any():
            notes.append(
                f"{found[category.name].cite(int(unseen.argmax()))}, which the model has not seen. "
                f"Such cells count as a rare category ({counted(int(unseen.sum()), 'row')})."
            )
    return Features.from_columns(len(source.origin.lines), numbers, categories)


def read_labeled_rows(
    data: Any, labels: Any, schema: Schema, file_format: FileFormat = GUESSED, name: str = _NEW
) -> Dataset:
    """Read rows to test on."""
    check_same_order(data, labels)
    source = open_new_rows(data, schema, file_format, name)
    notes: list[str] = []
    features = read_features(source, schema, notes)
    answers = separate_labels(source, labels, file_format.encoding) or _target_column(
        source, schema
    )
    labeled = labeled_rows(answers, schema.target.task, notes, schema.target.classes)
    targets = read_targets(answers.take(labeled), schema.target, notes)
    examples = Examples(features.take(labeled), targets, source.origin.lines[labeled])
    return Dataset(source.origin.name, schema, examples, tuple(notes))


def _target_column(source: Source, schema: Schema) -> Cells:
    how = "with --labels (for a test file, --test-labels; in Python, y)"
    if isinstance(source, Array) or schema.row_shape or schema.is_feature(schema.target.name):
        raise InputError(f"{source.origin.name} comes with no labels. Give them {how}.")
    return source.select([schema.target.name], f"Add the true answers, or give them {how}.")[0]


def _check_shape(array: Array, schema: Schema) -> None:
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
    for names in (everything, no_target, schema.used):
        if len(names) == len(table.columns):
            return table.renamed(names)
    is_flat_list = len(table.columns) == 1 and not table.origin.separator
    raise InputError(
        f"{table.origin.name} has {counted(len(table.columns), 'column')}, and is matched by "
        f"position. The model needs {len(no_target):,}, in this order: {listing(no_target, 25)}."
        + (" A single row goes in a list of rows, as in [[1, 2]]." if is_flat_list else "")
    )

"""Reading training data, which decides the schema."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np

from vicinal.base.arrays import Array, Mask
from vicinal.base.errors import InputError
from vicinal.base.wording import listing, option
from vicinal.data.assembly import (
    ColumnRoles,
    array_schema,
    choose_columns,
    read_columns,
    reasons,
    table_features,
    table_schema,
)
from vicinal.data.columns.dates import describe_dates, holds_dates
from vicinal.data.columns.identifiers import group_codes
from vicinal.data.columns.infer import Dropped, Reading, read_as
from vicinal.data.columns.numbers import looks_like_code, read_numbers, without_codes
from vicinal.data.columns.targets import read_targets, read_training_targets, with_classes
from vicinal.data.dataset import UNNAMED_DATA, Dataset, DateColumn, Examples, Target, Task
from vicinal.data.formats.arrays import array_features
from vicinal.data.formats.detect import open_source, separate_labels
from vicinal.data.formats.frames import check_same_order, has_dated_index
from vicinal.data.options import GUESSED, Expected, FileFormat, Kind
from vicinal.data.pictures.file_rows import TEXT_COLUMN, check_no_labels, is_folder, open_files
from vicinal.data.pictures.files import WantedSize
from vicinal.data.pretrained.embedder import Embedder, embedded_dataset
from vicinal.data.spelling import value_key
from vicinal.data.table import Cells, RawArray, Table

FEWEST_ROWS = 10


def read_training_data(
    data: Any,
    labels: Any = None,
    *,
    target: str | None = None,
    drop: Sequence[str] = (),
    task: Task | None = None,
    kinds: Mapping[str, Kind] | None = None,
    group: str | None = None,
    time: str | None = None,
    file_format: FileFormat = GUESSED,
    size: WantedSize = None,
    embedder: Embedder | None = None,
    has_test: bool = False,
    needs_features: bool = True,
) -> Dataset:
    """Read labeled rows, and decide what each column means. With `has_test`, none is held out."""
    if labels is not None and target is not None:
        raise InputError("Both a target column and separate labels were given. Give only one.")
    check_same_order(data, labels)
    names_columns = bool(target is not None or drop or kinds or group or time)
    if is_folder(data):
        check_no_labels(data, labels)
        if names_columns:
            raise _no_columns(data)
    rows = open_files(data, UNNAMED_DATA, file_format, size, labeled=True)
    source = open_source(rows, UNNAMED_DATA, file_format, expected_of(target, kinds))
    if source.originals and names_columns:
        raise _no_columns(source.origin.name)
    are_files = bool(source.originals) or source.origin.files is not None
    answers = separate_labels(source, labels, file_format) if target is None else None
    if are_files and labels is None and source.labels is None:
        raise InputError(f"The pictures or texts have no labels. Give them with {option('y')}.")
    if isinstance(source, RawArray) and answers is None and target is None:
        raise InputError(
            f"{source.origin.name} is an array with no labels. Give them with {option('y')}, "
            f"or name the column that holds them with {option('target')}, counting from 1."
        )
    source = source.as_table() if names_columns else source
    notes, target_column = list(source.notes), None
    if has_dated_index(data):
        notes.append(
            "The dates in the frame's index were not read. Give frame.reset_index() to use them "
            "as features and to check for a dependence on time."
        )
    if answers is None:
        answers = _target_column(source.as_table(), target, notes, needs_features)
        target_column = answers.name
    elif isinstance(source, Table) and are_files:
        kinds = {TEXT_COLUMN: "text"}
    elif isinstance(source, Table) and (target_column := _copy_of(answers, source)):
        if target_column != answers.name:
            notes.append(f"Column {target_column!r} equals the labels, so it is the target.")
        answers = replace(answers, name=target_column)
    described, labeled = read_training_targets(answers, task, notes)
    if labeled.sum() < FEWEST_ROWS:
        raise InputError(
            f"{source.origin.name} has too few {'pictures' if source.originals else 'rows'} to "
            f"learn from and test on: {labeled.sum()} with a target. Give at least {FEWEST_ROWS}, "
            "and about 100 for a useful guarantee."
        )
    answers = answers.take(labeled)
    described = with_classes(described, answers, notes, are_files and has_test)
    targets = read_targets(answers, described, notes)
    if isinstance(source, RawArray):
        dataset = array_dataset(source, labeled, described, targets, notes)
    else:
        roles = choose_columns(source, target_column, drop, kinds or {}, group, time)
        dataset = table_dataset(source, labeled, roles, described, targets, notes, needs_features)
    originals = list(compress(source.originals, labeled))
    return embedded_dataset(dataset, originals, embedder) if embedder else dataset


def expected_of(target: str | None, kinds: Mapping[str, Kind] | None) -> Expected:
    verbatim = bool({"category", "text"} & {*(kinds or {}).values()})
    return Expected(headings=() if target is None else (target,), verbatim=verbatim)


def array_dataset(
    array: RawArray,
    labeled: Mask,
    target: Target,
    targets: Array,
    notes: list[str],
) -> Dataset:
    array = _without_codes(array, notes)
    origin = array.origin.take(labeled)
    examples = Examples(array_features(array, labeled), targets, origin.lines, origin.files)
    return Dataset(origin.name, array_schema(target, array), examples, tuple(notes))


def table_dataset(
    table: Table,
    labeled: Mask,
    roles: ColumnRoles,
    target: Target,
    targets: Array,
    notes: list[str],
    needs_features: bool = True,
) -> Dataset:
    readings = read_columns(table, roles, notes, labeled)
    columns = {cells.name: cells for cells in table.columns}
    if needs_features and all(isinstance(each, Dropped) for each in readings.values()):
        name = _row_number_column(table_schema(target, table, readings).dropped, table.origin.name)
        readings[name] = read_as(columns[name].take(labeled), "number", notes)
    schema, dates, instants, groups = table_schema(target, table, readings), [], {}, {}
    for name, reading in readings.items():
        if isinstance(reading, Dropped) and reading.repeats:
            groups[name] = group_codes(columns[name].take(labeled))
        column, seconds = reading if isinstance(reading, Reading) else (None, None)
        if not isinstance(column, DateColumn) and (name == roles.time or name in roles.drop):
            column, seconds = _ordering(columns[name].take(labeled), name == roles.time)
        if isinstance(column, DateColumn):
            dates.append(column)
        # A clock time does not say which row came first.
        if name == roles.time or (isinstance(column, DateColumn) and not column.is_clock):
            instants[name] = np.asarray(seconds)
    schema = replace(
        schema, dates=tuple(dates), groups=tuple(groups), group=roles.group, time=roles.time
    )
    values = {name: each.values for name, each in readings.items() if isinstance(each, Reading)}
    features, origin = table_features(schema, values, len(targets)), table.origin.take(labeled)
    examples = Examples(features, targets, origin.lines, origin.files)
    return Dataset(table.origin.name, schema, examples, tuple(notes), instants, groups)


def _without_codes(array: RawArray, notes: list[str]) -> RawArray:
    """Replace a code such as -9999 with NaN. All of an array's columns share the same codes."""
    values = array.values
    if values.dtype.kind not in "if" or not looks_like_code(min(np.fmin.reduce(values, None), 0)):
        return array
    cells = Cells("", values.ravel(), array.origin)
    if not (codes := [code for code in read_numbers(cells).missing_codes() if code < 0]):
        return array
    names = tuple(f"{code:.15g}" for code in codes)
    keep = f"{option('missing', '')} keeps it as a number."
    notes.append(f"The value {listing(names)} in the array counts as missing. {keep}")
    origin = cells.also_missing(names).origin
    return replace(array, values=without_codes(values, codes), origin=origin)


def _ordering(cells: Cells, is_time: bool) -> tuple[DateColumn | None, Array | None]:
    """Read a column only for the order of its rows: as dates, or if it `is_time`, as numbers."""
    if holds_dates(cells):
        with suppress(*(() if is_time else (InputError,))):
            column, seconds = describe_dates(cells, [])
            return replace(column, parts=()), seconds
    if not is_time:
        return None, None
    if not (numbers := read_numbers(cells)).share():
        raise InputError(
            f"{cells.cite(0)}, but {option('time')} takes a column of dates or numbers."
        )
    numbers.check("")
    return None, numbers.values


def _row_number_column(dropped: Mapping[str, str], origin: str) -> str:
    """Find a dropped column of row numbers. If no other is left, it is the x of a curve."""
    for name, reason in dropped.items():
        if reason == "row number":
            return name
    raise InputError(
        f"{origin} has no column to learn from. Dropped: {reasons(dropped)}. "
        f"Add other columns, or keep one of these with {option('kinds')}."
    )


def _no_columns(name: object) -> InputError:
    others = ", ".join(map(option, ("target", "drop", "kinds", "group")))
    return InputError(
        f"Each row of {name} is a picture or a text, with no columns for {others} or "
        f"{option('time')} to name. Leave those out, or give a table."
    )


def _target_column(
    table: Table, target: str | None, notes: list[str], needs_features: bool
) -> Cells:
    if len(table.columns) < 1 + needs_features:
        separators = (
            ", separated by commas, semicolons, tabs, bars or spaces. "
            f"{option('separator')} names any other separator"
        )
        raise InputError(
            f"{table.origin.name} has {'only one column' if table.columns else 'no columns'}. "
            "Give a target and at least one column to predict it from"
            f"{separators if table.origin.separator else ''}."
        )
    is_guessed = table.origin.written and table.origin.file_format.header is None
    if not table.has_header and table.origin.written:
        notes.append(f"{table.origin.name} has no header, so its columns are named 1, 2, 3, ...")
    if table.has_header and is_guessed and all(map(str.isdecimal, table.names)):
        notes.append(
            f"The first line of {table.origin.name} was read as a header of numbers. "
            f"{option('header', False)} reads it as a row."
        )
    if target is not None:
        return table.select([target], f"Give one of those to {option('target')}.")[0]
    notes.append(
        f"The target is the last column, {table.names[-1]!r}. {option('target')} picks another."
    )
    return table.columns[-1]


def _copy_of(answers: Cells, table: Table) -> str | None:
    """Name the column that the labels were taken from, as in fit(frame, frame["y"].values)."""
    if len(answers.values) < FEWEST_ROWS:
        return None

    def keys(cells: Cells) -> list[str]:
        return [value_key(text) for text in cells.texts().tolist()]

    top = np.arange(FEWEST_ROWS)
    start = keys(answers.take(top))
    # A column of the same name first, and then from the right, where targets usually are.
    for cells in sorted(table.columns, key=lambda each: each.name == answers.name)[::-1]:
        if keys(cells.take(top)) == start and keys(cells) == keys(answers):
            return cells.name
    return None

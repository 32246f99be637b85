"""Reading training data, which decides the schema."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vicinal.base import progress
from vicinal.base.errors import InputError
from vicinal.data.columns.dates import DateReading, date_features, describe_dates, holds_dates
from vicinal.data.columns.identifiers import group_codes
from vicinal.data.columns.infer import (
    CategoryReading,
    Dropped,
    NumberReading,
    Reading,
    TextReading,
    interpret,
    read_as,
)
from vicinal.data.columns.numbers import check_finite, check_no_strays, read_numbers
from vicinal.data.columns.spelling import value_key
from vicinal.data.columns.targets import describe_target, guess_task, labeled_rows, read_targets
from vicinal.data.dataset import UNNAMED_DATA, Dataset, Examples, Features, Schema, Target, Task
from vicinal.data.formats.arrays import array_features
from vicinal.data.formats.detect import open_source, separate_labels
from vicinal.data.formats.frames import check_same_order, has_dated_index
from vicinal.data.options import GUESSED, Expected, FileFormat, Kind
from vicinal.data.pictures.file_rows import TEXT_COLUMN, check_no_labels, is_folder, open_files
from vicinal.data.pictures.shapes import WantedSize
from vicinal.data.pretrained import Embedder
from vicinal.data.pretrained.features import embedded_dataset
from vicinal.data.table import Array, Cells, Table

FEWEST_ROWS = 10
_FIRST_ROWS = np.arange(FEWEST_ROWS)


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
) -> Dataset:
    """Read labeled rows, and decide what each column means. With `has_test`, none is held out."""
    encoding = file_format.encoding
    if labels is not None and target is not None:
        raise InputError("Both a target column and separate labels were given. Give only one.")
    check_same_order(data, labels)
    names_columns = bool(target is not None or drop or kinds or group or time)
    if is_folder(data):
        check_no_labels(data, labels)
    if names_columns and is_folder(data):
        raise _no_columns(data)
    rows = open_files(data, UNNAMED_DATA, file_format, size, labeled=True)
    source = open_source(rows, UNNAMED_DATA, file_format, Expected())
    pictures = isinstance(source, Array) and bool(source.originals)
    if pictures and names_columns:
        raise _no_columns(source.origin.name)
    of_files = pictures or source.origin.files is not None
    if of_files and labels is None and source.labels is None:
        raise InputError("The pictures or texts have no labels. Give one for each, as y.")
    answers = separate_labels(source, labels, encoding) if target is None else None
    if isinstance(source, Array) and answers is None and target is None:
        raise InputError(
            f"{source.origin.name} is an array with no labels. Give them with --labels (in Python, "
            "as y), or name the column that holds them with --target, counting from 1."
        )
    if isinstance(source, Array) and names_columns:
        source = source.as_table()
    notes = list(source.notes)
    if has_dated_index(data):
        notes.append(
            "The frame's index holds dates, and an index is not read. Give frame.reset_index() "
            "to use them as features and to check whether the rows depend on time."
        )
    target_column = None
    if answers is None:
        assert isinstance(source, Table)
        answers = _target_column(source, target, notes)
        target_column = answers.name
    elif isinstance(source, Table) and source.origin.files is not None:
        kinds = {TEXT_COLUMN: "text"}
    elif isinstance(source, Table) and (target_column := _copy_of(answers, source)):
        if target_column != answers.name:
            notes.append(f"Column {target_column!r} equals the labels, so it is the target.")
        answers = replace(answers, name=target_column)
    task = task or guess_task(answers, notes)
    labeled = labeled_rows(answers, task, notes)
    _check_enough(source.origin.name, int(labeled.sum()), "pictures" if pictures else "rows")
    answers = answers.take(labeled)
    described = describe_target(answers, task, notes, of_files and has_test)
    targets = read_targets(answers, described, notes)
    if isinstance(source, Array):
        origin = source.origin.take(labeled)
        examples = Examples(array_features(source, labeled), targets, origin.lines, origin.files)
        shape = source.values.shape[1:] or (1,)
        schema = Schema(described, row_shape=shape, pictures=pictures, white=source.white)
        dataset = Dataset(source.origin.name, schema, examples, tuple(notes))
        originals = list(compress(source.originals, labeled))
    else:
        choices = choose_columns(source, target_column, drop, kinds or {}, group, time)
        dataset, originals = assemble(source, labeled, choices, described, targets, notes), []
    return embedded_dataset(dataset, originals, embedder) if embedder else dataset


def _no_columns(name: object) -> InputError:
    return InputError(
        f"Each row of {name} is a picture or a text, with no columns for --target, --drop, --kind, "
        "--group or --time to name. Leave those out, or give a table's file as DATA."
    )


def _target_column(table: Table, target: str | None, notes: list[str]) -> Cells:
    if len(table.columns) < 2:
        raise InputError(
            f"{table.origin.name} has only one column. Give a target and at least one column to "
            "predict it from, separated by commas, semicolons, tabs, bars or spaces. "
            "--separator names any other."
        )
    guessed = table.origin.file_format.header is None
    if not table.has_header and table.origin.written:
        notes.append(f"{table.origin.name} has no header, so its columns are named 1, 2, 3, ...")
    if (
        table.has_header
        and table.origin.written
        and guessed
        and all(map(str.isdecimal, table.names))
    ):
        notes.append(
            f"The first line of {table.origin.name} was read as a header of numbers. "
            "--no-header reads it as a row."
        )
    if target is not None:
        return table.select([target], "Give one of those to --target.")[0]
    notes.append(f"The target is the last column, {table.names[-1]!r}. --target picks another.")
    return table.columns[-1]


def _copy_of(answers: Cells, table: Table) -> str | None:
    """Name the column that the labels were taken from, as in fit(frame, frame["y"].values)."""
    if len(answers.values) < FEWEST_ROWS:
        return None
    start = _keys(answers.take(_FIRST_ROWS))
    # A namesake first, and then from the right, where targets usually are.
    for cells in sorted(table.columns, key=lambda each: each.name == answers.name)[::-1]:
        if _keys(cells.take(_FIRST_ROWS)) == start and _keys(cells) == _keys(answers):
            return cells.name
    return None


def _keys(cells: Cells) -> list[str]:
    return [value_key(text) for text in cells.texts().tolist()]


def _check_enough(name: str, n_rows: int, units: str) -> None:
    if n_rows < FEWEST_ROWS:
        raise InputError(
            f"{name} has too few {units} to learn from and test on: {n_rows} with a target. "
            f"Give at least {FEWEST_ROWS}, and about 100 for a useful guarantee."
        )


class Choices(NamedTuple):
    """What the user said about columns, under the table's own spelling of their names."""

    target: str | None
    drop: set[str]
    kinds: dict[str, Kind]
    group: str | None
    time: str | None


def choose_columns(
    table: Table,
    target: str | None,
    drop: Sequence[str],
    kinds: Mapping[str, Kind],
    group: str | None,
    time: str | None,
) -> Choices:
    def named(names: Sequence[str], option: str) -> list[str]:
        found = [cells.name for cells in table.select(names, f"Give one of those to {option}.")]
        if target in found:
            cure = "--task says how to read it" if option == "--kind" else "--target picks another"
            raise InputError(f"{target!r} is the target, so it cannot go to {option}. {cure}.")
        return found

    choices = Choices(
        target,
        set(named(drop, "--drop")),
        dict(zip(named(list(kinds), "--kind"), kinds.values(), strict=True)),
        None if group is None else named([group], "--group")[0],
        None if time is None else named([time], "--time")[0],
    )
    for name in choices.kinds:
        if name in choices.drop or name == choices.group:
            option = "--drop" if name in choices.drop else "--group"
            raise InputError(f"--kind uses {name!r}, and {option} leaves it out. Give only one.")
    return choices


def assemble(
    table: Table,
    labeled: NDArray[np.bool_],
    choices: Choices,
    target: Target,
    targets: NDArray[Any],
    notes: list[str],
) -> Dataset:
    """Decide what each column means in the `labeled` rows."""
    columns = {cells.name: cells for cells in table.columns if cells.name != choices.target}
    readings: dict[str, Reading] = {}
    dates: list[DateReading] = []
    groups = {}
    with progress.task("Reading the columns", len(columns)) as advance:
        for name, whole in columns.items():
            cells = whole.take(
                labeled
            )  # one at a time, since a copy of them all doubles the memory
            leads = whole is table.columns[0] and table.origin.written and not table.has_header
            reading = readings[name] = _read(cells, choices, leads, notes)
            if isinstance(reading, DateReading):
                dates.append(reading)
            elif name == choices.time or name in choices.drop:
                dates += _unused_dates(cells, required=name == choices.time)
            if isinstance(reading, Dropped) and reading.repeats:
                groups[name] = group_codes(cells)
            advance(1)
    if all(isinstance(each, Dropped) for each in readings.values()):
        name = _last_resort(readings, table.origin.name)
        readings[name] = read_as(columns[name].take(labeled), "number", notes)
    numbers = [each for each in readings.values() if isinstance(each, NumberReading)]
    categories = [each for each in readings.values() if isinstance(each, CategoryReading)]
    texts = [each for each in readings.values() if isinstance(each, TextReading)]
    schema = Schema(
        target,
        names=tuple(table.names),
        has_header=table.has_header,
        numbers=tuple(each.column for each in numbers),
        categories=tuple(each.column for each in categories),
        dropped={name: r.reason for name, r in readings.items() if isinstance(r, Dropped)},
        decimal=table.columns[0].decimal,
        dates=tuple(each.column for each in dates),
        texts=tuple(each.column for each in texts),
        groups=tuple(groups),
        group=choices.group,
        time=choices.time,
        file_format=table.origin.file_format,
    )
    parts = [part for each in dates for part in date_features(each.seconds, each.column)]
    features = Features.from_columns(
        len(targets),
        [each.values for each in numbers] + parts,
        [each.codes for each in categories],
        [each.texts for each in texts],
    )
    # A clock time does not say which row came first.
    instants = {c.name: seconds for c, seconds in dates if not c.is_clock or c.name == choices.time}
    if choices.time and choices.time not in instants:
        instants[choices.time] = _time_numbers(columns[choices.time].take(labeled))
    origin = table.origin.take(labeled)
    examples = Examples(features, targets, origin.lines, origin.files)
    return Dataset(table.origin.name, schema, examples, tuple(notes), instants, groups)


def _read(cells: Cells, choices: Choices, leads_unnamed: bool, notes: list[str]) -> Reading:
    if cells.name == choices.group:
        return Dropped("group", repeats=True)
    if cells.name in choices.drop:
        return Dropped("as asked")
    if kind := choices.kinds.get(cells.name):
        return read_as(cells, kind, notes)
    return interpret(cells, notes, leads_unnamed)


def _unused_dates(cells: Cells, required: bool) -> list[DateReading]:
    """Dates that are no feature still say in what order the rows came."""
    if not cells.is_numeric and holds_dates(cells.texts().tolist()):
        with suppress(*(() if required else (InputError,))):
            column, seconds = describe_dates(cells, [])
            return [DateReading(replace(column, parts=()), seconds)]
    return []


def _time_numbers(cells: Cells) -> NDArray[np.float64]:
    numbers = read_numbers(cells)
    if not numbers.share():
        raise InputError(f"{cells.cite(0)}, but --time takes a column of dates or numbers.")
    check_no_strays(cells, numbers)
    check_finite(cells, numbers)
    return numbers.values


def _last_resort(readings: Mapping[str, Reading], origin: str) -> str:
    """Name a count, which is the x of a curve where it stands alone."""
    reasons = {name: each.reason for name, each in readings.items() if isinstance(each, Dropped)}
    for name, reason in reasons.items():
        if reason == "row number":
            return name
    shown = ", ".join(f"{name!r} ({reason})" for name, reason in list(reasons.items())[:10])
    raise InputError(
        f"{origin} has no column to learn from. Dropped: {shown}. "
        "Add other columns, or keep one of these with --kind."
    )

"""Reading training data, which decides the schema."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from vicinal.base import progress
from vicinal.base.errors import InputError
from vicinal.data.columns import CategoryReading, Dropped, NumberReading, interpret
from vicinal.data.dataset import (
    UNNAMED_DATA,
    Dataset,
    Examples,
    Features,
    NumberColumn,
    Schema,
    Target,
    Task,
)
from vicinal.data.groups import group_codes
from vicinal.data.layout import Expected
from vicinal.data.memory import check_same_order
from vicinal.data.numerals import read_numbers
from vicinal.data.options import GUESSED, FileFormat, Kind
from vicinal.data.sources import array_features, open_source, separate_labels
from vicinal.data.table import Array, Cells, Table
from vicinal.data.targets import describe_target, guess_task, labeled_rows, read_targets

FEWEST_ROWS = 10
Reading = NumberReading | CategoryReading | Dropped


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
) -> Dataset:
    """Read labeled rows, and decide what each column means."""
    encoding = file_format.encoding
    if labels is not None and target is not None:
        raise InputError("Both a target column and separate labels were given. Give only one.")
    check_same_order(data, labels)
    source = open_source(data, UNNAMED_DATA, encoding, Expected())
    answers = separate_labels(source, labels, encoding) if target is None else None
    if isinstance(source, Array) and answers is None and target is None:
        raise InputError(
            f"{source.origin.name} is an array with no labels. Give them with --labels (in Python, "
            "as y), or name the column that holds them with --target, counting from 1."
        )
    if isinstance(source, Array) and (target is not None or drop or group or time):
        source = source.as_table()
    notes = list(source.notes) if isinstance(source, Table) else []
    target_column = None
    if answers is None:
        assert isinstance(source, Table)
        answers = _target_column(source, target, notes)
        target_column = answers.name
    elif isinstance(source, Table):
        target_column = _copy_of(answers, source)
    task = task or guess_task(answers, notes)
    labeled = labeled_rows(answers, task, notes)
    _check_enough(source.origin.name, int(labeled.sum()))
    answers = answers.take(labeled)
    described = describe_target(answers, task, notes)
    targets = read_targets(answers, described, notes)
    if isinstance(source, Array):
        examples = Examples(array_features(source, labeled), targets, source.origin.lines[labeled])
        schema = Schema(described, row_shape=source.values.shape[1:] or (1,))
        return Dataset(source.origin.name, schema, examples, tuple(notes))
    table = source if labeled.all() else source.take(labeled)
    group = group and table.select([group], "Give one of those to --group.")[0].name
    time = time and table.select([time], "Give one of those to --time.")[0].name
    readings = _interpret_columns(table, target_column, drop, notes)
    if group:
        readings[group] = Dropped("group", repeats=True)
    rows = _assemble(table, readings, described, targets, notes)
    if time and time not in rows.dates:
        rows.dates[time] = read_numbers(table.select([time])[0]).values
    return replace(rows, schema=replace(rows.schema, group=group, time=time))


def _target_column(table: Table, target: str | None, notes: list[str]) -> Cells:
    if len(table.columns) < 2:
        raise InputError(
            f"{table.origin.name} has only one column. Give a target and at least one column to "
            "predict it from, separated by commas, semicolons, tabs, bars or spaces."
        )
    if not table.has_header and table.origin.separator:
        notes.append(f"{table.origin.name} has no header, so its columns are named 1, 2, 3, ...")
    if table.has_header and table.origin.separator and all(map(str.isdecimal, table.names)):
        notes.append(f"The first line of {table.origin.name} was read as a header of numbers.")
    if target is not None:
        return table.select([target], "Give one of those to --target.")[0]
    notes.append(f"The target is the last column, {table.names[-1]!r}. --target picks another.")
    return table.columns[-1]


def _copy_of(answers: Cells, table: Table) -> str | None:
    """Name the column that the labels were taken from, as in fit(frame, frame["y"])."""
    namesakes = (cells for cells in table.columns if cells.name == answers.name)
    return next((each.name for each in namesakes if (each.texts() == answers.texts()).all()), None)


def _check_enough(name: str, n_rows: int) -> None:
    if n_rows < FEWEST_ROWS:
        raise InputError(
            f"{name} has too few rows to learn from and test on: {n_rows} with a target. "
            f"Give at least {FEWEST_ROWS}, and about 100 for a useful guarantee."
        )


def _interpret_columns(
    table: Table, target: str | None, drop: Sequence[str], notes: list[str]
) -> dict[str, Reading]:
    unwanted = {cells.name for cells in table.select(drop, "Give one of those to --drop.")}
    if target in unwanted:
        raise InputError(
            f"{target!r} is the target, so it cannot be dropped. Choose another with --target."
        )
    features = [cells for cells in table.columns if cells.name != target]
    readings: dict[str, Reading] = {}
    with progress.task("Reading the columns", len(features)) as advance:
        for cells in features:
            wanted = cells.name not in unwanted
            readings[cells.name] = interpret(cells, notes) if wanted else Dropped("as asked")
            advance(1)
    reasons = {name: each.reason for name, each in readings.items() if isinstance(each, Dropped)}
    if len(reasons) < len(readings):
        return readings
    for cells in features:
        # A count that stands alone is the x of a curve.
        if reasons[cells.name] == "row number":
            numbers = read_numbers(cells)
            column = NumberColumn(cells.name, numbers.unit)
            return readings | {cells.name: NumberReading(column, numbers.values)}
    shown = ", ".join(f"{name!r} ({reason})" for name, reason in list(reasons.items())[:10])
    raise InputError(
        f"{table.origin.name} has no column to learn from. Dropped: {shown}. "
        "Add columns of numbers or categories."
    )


def _assemble(
    table: Table, readings: dict[str, Reading], target: Target, targets: Any, notes: list[str]
) -> Dataset:
    numbers = [each for each in readings.values() if isinstance(each, NumberReading)]
    categories = [each for each in readings.values() if isinstance(each, CategoryReading)]
    dropped = {name: each for name, each in readings.items() if isinstance(each, Dropped)}
    schema = Schema(
        target,
        names=tuple(table.names),
        has_header=table.has_header,
        numbers=tuple(each.column for each in numbers),
        categories=tuple(each.column for each in categories),
        dropped={name: each.reason for name, each in dropped.items()},
        decimal=table.columns[0].decimal,
    )
    features = Features.from_columns(
        len(targets), [each.values for each in numbers], [each.codes for each in categories]
    )
    return Dataset(
        table.origin.name,
        schema,
        Examples(features, np.asarray(targets), table.origin.lines),
        tuple(notes),
        dates={name: each.instants for name, each in dropped.items() if each.instants is not None},
        groups={
            name: group_codes(table.select([name])[0])
            for name, each in dropped.items()
            if each.repeats
        },
    )

"""A training table's columns, read one by one and put together as a `Dataset`."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vicinal.base import progress
from vicinal.base.errors import InputError
from vicinal.data.columns import (
    CategoryReading,
    Dropped,
    NumberReading,
    Reading,
    TextReading,
    interpret,
    read_as,
)
from vicinal.data.dataset import Dataset, Examples, Features, Schema, Target
from vicinal.data.date_columns import DateReading, date_features, describe_dates, holds_dates
from vicinal.data.groups import group_codes
from vicinal.data.numerals import check_finite, check_no_strays, read_numbers
from vicinal.data.options import Kind
from vicinal.data.table import Cells, Table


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

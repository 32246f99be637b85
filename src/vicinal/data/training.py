"""Reading training data, which decides the schema."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np

from vicinal.base.errors import InputError
from vicinal.data.assembly import assemble, choose_columns
from vicinal.data.dataset import UNNAMED_DATA, Dataset, Examples, Schema, Task
from vicinal.data.embedded import embedded_dataset
from vicinal.data.embedders import Embedder
from vicinal.data.file_rows import TEXT_COLUMN, check_no_labels, is_folder, open_files
from vicinal.data.layout import Expected
from vicinal.data.memory import check_same_order, has_dated_index
from vicinal.data.options import GUESSED, FileFormat, Kind
from vicinal.data.picture_shapes import WantedSize
from vicinal.data.sources import array_features, open_source, separate_labels
from vicinal.data.spelling import value_key
from vicinal.data.table import Array, Cells, Table
from vicinal.data.targets import describe_target, guess_task, labeled_rows, read_targets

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
        schema = Schema(described, row_shape=source.values.shape[1:] or (1,), pictures=pictures)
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

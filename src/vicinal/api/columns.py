"""The columns that `vicinal predict` writes."""

from collections.abc import Sequence
from pathlib import Path

from vicinal.api.model import Model
from vicinal.data.matching import open_new_rows
from vicinal.data.options import FileFormat, FileOptions
from vicinal.data.table import Array, Table
from vicinal.report.explanation import joined, neighbor_cells
from vicinal.report.predictions import Column


def prediction_columns(
    model: Model,
    path: Path,
    *,
    keep: Sequence[str] | None,
    proba: bool,
    coverage: float | None,
    explain: bool,
    file_options: FileOptions,
) -> tuple[list[Column], list[Column]]:
    """Return the columns copied from the file, and those added."""
    fitted = model._fitted
    source = open_new_rows(path, fitted.schema, FileFormat(**file_options))
    if keep:
        table = source.as_table() if isinstance(source, Array) else source
        kept = table.select(keep, "Give one of those to --keep.")
    else:
        kept = (
            list(source.columns)
            if isinstance(source, Table) and (source.origin.written or source.has_header)
            else []
        )
    rows = model._read(source, file_options)
    answers = model._answer(rows, with_shares=proba)
    added = [("prediction", model._labels(answers.values))]
    if proba:
        names = (f"probability_{label}" for label in model.classes)
        added += zip(names, answers.shares.T, strict=True)
    if coverage is not None and model.task == "regression":
        added += zip(("lower", "upper"), model._intervals(answers, coverage).T, strict=True)
    elif coverage is not None:
        added.append(("prediction_set", joined(model._sets(rows, coverage))))
    if explain:
        added += neighbor_cells(answers, fitted.predictor, fitted.schema)
    return [(cells.name, cells.values) for cells in kept], added

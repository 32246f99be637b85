"""The columns that `vicinal predict` writes."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from PIL.Image import Image

from vicinal.api import drawing
from vicinal.api.model import Model
from vicinal.base.errors import InputError
from vicinal.data.options import FileOptions
from vicinal.data.pictures.files import is_picture
from vicinal.data.table import Array, Cells, Source, Table
from vicinal.render.explanation import neighbor_cells, set_cells
from vicinal.render.predictions import Column


class Predictions(NamedTuple):
    """The columns copied from the data and those added, and a drawing if one was asked for."""

    kept: list[Column]
    added: list[Column]
    drawing: Image | None


def prediction_columns(
    model: Model,
    paths: Sequence[Path],
    *,
    keep: Sequence[str] | None,
    proba: bool,
    coverage: float | None,
    unknown: float | None,
    explain: bool,
    draw: bool,
    file_options: FileOptions,
) -> Predictions:
    """Answer the rows of one file or folder, or several pictures or text files."""
    fitted = model._fitted
    if draw:
        drawing.check_drawable(fitted.schema)
    if len(paths) > 1 and not all(map(_is_one_row, paths)):
        raise InputError(
            "Give one DATA. Only pictures or .txt files can be given several at a time."
        )
    source = model._open(paths[0] if len(paths) == 1 else list(paths), file_options, verbatim=True)
    kept = _kept(source, keep)
    rows = model._features(source)
    answers = model._answer(rows, with_shares=proba)
    predictions = model._predictions(rows, answers, unknown)
    added = [("prediction", predictions)]
    if proba:
        names = (f"probability_{label}" for label in model.classes)
        added += zip(names, fitted.saved.probabilities(answers).T, strict=True)
    if coverage is not None and model.task == "regression":
        ends = model._calibration.intervals(answers, coverage)
        added += zip(("lower", "upper"), ends.T, strict=True)
    elif coverage is not None:
        added.append(
            ("prediction_set", set_cells(model._calibration.sets(rows, coverage), fitted.schema))
        )
    if explain:
        added += neighbor_cells(answers, fitted.saved, fitted.schema)
    picture = drawing.draw(fitted, rows, predictions, source.origin.files) if draw else None
    return Predictions([(cells.name, cells.flat()) for cells in kept], added, picture)


def _is_one_row(path: Path) -> bool:
    return path.suffix.lower() == ".txt" or is_picture(path)


def _kept(source: Source, keep: Sequence[str] | None) -> list[Cells]:
    origin = source.origin
    if origin.files is not None:
        names = Cells("file", origin.files, origin)
        if not keep:
            return [names]
        source = Table(
            (names, *(source.columns if isinstance(source, Table) else ())), origin, True
        )
    if keep:
        table = source.as_table() if isinstance(source, Array) else source
        return table.select(keep, "Give one of those to --keep.")
    if isinstance(source, Table) and (origin.written or source.has_header):
        return list(source.columns)
    return []

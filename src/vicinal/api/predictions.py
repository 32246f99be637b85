"""What a model says of new rows. Each of `Model`'s ways to predict takes its part from here."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL.Image import Image

from vicinal.base import progress
from vicinal.base.arrays import Floats
from vicinal.base.errors import InputError
from vicinal.base.wording import option
from vicinal.data.dataset import Features, Schema
from vicinal.data.table import Cells, Origin, RowLines, Source, Table
from vicinal.learning.predictor import Answers, Predictor
from vicinal.learning.reasons import column_effects
from vicinal.model.batch_check import FEWEST_ROWS, BatchCheck
from vicinal.model.calibration import Calibration
from vicinal.model.fitted import Fitted
from vicinal.render import explanation
from vicinal.render.explanation import Reasons
from vicinal.render.export import CsvColumn

USUAL_NEIGHBORS, MOST_NEIGHBORS = 5, 20
USUAL_REASONS, _MOST_COLUMNS_TRIED = 3, 30
_MOST_PICTURES = 24


class PredictionTable(dict[str, NDArray[Any]]):
    """The result of `Model.predict_table`: a dict of columns, which `pandas.DataFrame` accepts.

    A copied column with the name of an added one gets a number, as in "prediction (2)". A cell of
    "prediction_set" iterates over its labels, and prints them joined by "|".

    Attributes
    ----------
    drawing : PIL.Image.Image or None
        What `Model.show` draws, if it was asked for.
    """

    drawing: Image | None = None
    row_lines: RowLines | None = None  # which the first columns were read from, for the writer


@dataclass(frozen=True)
class Predictions:
    """The results for some new `rows`. They share one search, which is made on first use.

    Probabilities take memory for every row and class, so they are available only
    `with_probabilities`. Likewise, intervals and explanations need the predictions to be made
    `with_neighbors`.
    """

    fitted: Fitted
    calibration: Calibration
    batch_check: BatchCheck
    predictor: Predictor
    rows: Features
    origin: Origin
    with_probabilities: bool
    with_neighbors: bool
    max_error: float | None

    @property
    def schema(self) -> Schema:
        return self.fitted.schema

    @cached_property
    def answers(self) -> Answers:
        rows, check = self.rows, self.batch_check
        answers = self.predictor.answer(
            rows,
            with_shares=self.with_probabilities,
            with_confidence=self.max_error is not None,
            nearest_only=not self.with_neighbors,
        )
        if len(rows) >= FEWEST_ROWS:
            nearest, are_new = answers.distances[:, 0], self.predictor is self.fitted.saved
            reuse = are_new and check.reuse(rows, self.origin.lines, nearest)
            if said := reuse or check.shift(rows, nearest):
                progress.notice(said)
        return answers

    def values(self, unknown: float | None) -> NDArray[Any]:
        """The predicted labels or quantities, with "unknown" or None where that is asked for."""
        labels = explanation.as_written(self.answers.values, self.schema)
        if self.max_error is not None:
            sure = self.calibration.sure(self.rows, self.answers, self.max_error)
            return np.where(sure, labels.astype(object), np.array(None))
        if unknown is None:
            return labels
        strange = self.calibration.unknown(self.rows, self.answers, unknown)
        return np.where(strange, explanation.UNKNOWN_LABEL, labels.astype(object))

    def probabilities(self) -> Floats:
        return self.predictor.probabilities(self.answers)

    def sets(self, coverage: float) -> NDArray[np.object_]:
        found = self.calibration.sets(self.predictor, self.rows, coverage)
        return explanation.set_cells(found, self.schema)

    def intervals(self, coverage: float) -> Floats:
        return self.calibration.intervals(self.answers, coverage)

    def neighbors(self) -> dict[str, NDArray[Any]]:
        files = self.origin.files
        return explanation.neighbor_table(
            self.rows, self.answers, self.predictor, self.schema, files
        )

    def reasons(self, count: int = USUAL_REASONS) -> Reasons:
        rows, schema, predictor = self.rows, self.schema, self.predictor
        if predictor.distance.takes_wide_rows or schema.is_multidimensional:
            raise InputError(
                "This model compares whole pictures or vectors, so no single column is a reason. "
                f"{option('explain')} gives the nearest training rows."
            )
        names = [*self.fitted.column_shares][:_MOST_COLUMNS_TRIED]
        effects = column_effects(predictor, rows, self.answers.values, schema, names)
        return Reasons.strongest(effects, names, rows, schema, count)

    def columns(self, coverage: float | None, reasons: bool, explain: bool) -> list[CsvColumn]:
        """The columns that follow `prediction` in a `PredictionTable`."""
        columns: list[CsvColumn] = []
        if self.with_probabilities:
            names = (f"probability_{label}" for label in explanation.class_labels(self.schema))
            columns += zip(names, self.probabilities().T, strict=True)
        if coverage is not None and self.schema.target.task == "regression":
            columns += zip(("lower", "upper"), self.intervals(coverage).T, strict=True)
        elif coverage is not None:
            columns.append(("prediction_set", self.sets(coverage)))
        if reasons:
            labels = explanation.as_written(self.answers.values, self.schema)
            columns += self.reasons().cells(labels if self.schema.target.classes else None)
        if explain:
            indices, distances = self.answers.indices, self.answers.distances
            nearest = indices[:, :USUAL_NEIGHBORS], distances[:, :USUAL_NEIGHBORS]
            columns += explanation.neighbor_cells(*nearest, self.predictor, self.schema)
        return columns

    def drawing(self, values: NDArray[Any], neighbors: int = USUAL_NEIGHBORS) -> Image:
        """Draw the rows and their predicted `values` beside the nearest training pictures."""
        from vicinal.render.nearest_pictures import draw_nearest  # matplotlib is slow to import

        rows, predictor, files = self.rows, self.predictor, self.origin.files
        shown = np.linspace(0, len(rows) - 1, min(len(rows), _MOST_PICTURES)).round().astype(int)
        if len(shown) < len(rows):
            progress.notice(f"Drew {len(shown)} of the {len(rows):,} pictures, evenly spaced.")
        names = [f"row {row}" for row in shown] if files is None else files[shown].tolist()
        count = min(neighbors, len(predictor.training))
        with progress.task("Drawing"):
            return draw_nearest(
                rows.take(shown), names, values[shown], predictor, self.schema, count
            )


def check_one_promise(unknown: float | None, max_error: float | None, leave_one_out: bool) -> None:
    values = {"unknown": unknown, "max_error": max_error, "leave_one_out": leave_one_out or None}
    if len(names := [option(name) for name, value in values.items() if value is not None]) > 1:
        raise InputError(
            f"The guarantee of {names[0]} would not hold with {names[1]}. Give only one."
        )


def check_drawable(schema: Schema) -> None:
    shape = schema.row_shape or ()
    if len(shape) < 2 or shape[2:] not in ((), (1,), (3,), (4,)):
        raise InputError(
            f"This model's rows are not pictures, so they cannot be drawn. Use {option('explain')}"
            ", or fit on a folder of pictures or an array of shape (rows, height, width)."
        )


def kept_columns(source: Source, keep: object) -> list[CsvColumn]:
    """The columns to copy from the input: those named, or by default those that identify a row."""
    origin = source.origin
    files = () if origin.files is None else (Cells("file", origin.files, origin),)
    own = source.columns if isinstance(source, Table) else ()
    if keep is None:
        is_table = isinstance(source, Table) and (origin.written or source.has_header)
        kept = list(files or (own if is_table else ()))
    else:
        table = Table((*files, *own), origin, True) if files else source.as_table()
        names = keep if isinstance(keep, Iterable) and not isinstance(keep, str) else [keep]
        kept = table.select(map(str, names), f"Give one of those to {option('keep')}.")
    return [(cells.name, cells.flat()) for cells in kept]

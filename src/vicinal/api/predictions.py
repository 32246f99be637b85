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
from vicinal.data.table import Cells, RawArray, RowLines, Source, Table
from vicinal.learning.predictor import Answers, Predictor
from vicinal.model.calibration import Calibration
from vicinal.render import explanation
from vicinal.render.export import CsvColumn

USUAL_NEIGHBORS, MOST_NEIGHBORS = 5, 20
_MOST_PICTURES = 24


class PredictionTable(dict[str, NDArray[Any]]):
    """Columns by name, each with one entry for each row. `pandas.DataFrame` accepts it.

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

    `files` names the rows, if each is a file. Probabilities take memory for every row and class,
    so they are available only `with_probabilities`. Likewise, intervals and explanations need the
    predictions to be made `with_neighbors`.
    """

    calibration: Calibration
    predictor: Predictor
    schema: Schema
    rows: Features
    files: NDArray[np.object_] | None
    with_probabilities: bool
    with_neighbors: bool

    @cached_property
    def answers(self) -> Answers:
        return self.predictor.answer(
            self.rows, with_shares=self.with_probabilities, nearest_only=not self.with_neighbors
        )

    def values(self, unknown: float | None) -> NDArray[Any]:
        """The predicted labels or quantities, with "unknown" for strange rows if that is asked."""
        labels = explanation.as_written(self.answers.values, self.schema)
        if unknown is None:
            return labels
        strange = self.calibration.unknown(self.rows, self.answers, unknown)
        return np.where(strange, explanation.UNKNOWN_LABEL, labels.astype(object))

    def probabilities(self) -> Floats:
        return self.predictor.probabilities(self.answers)

    def sets(self, coverage: float) -> NDArray[np.object_]:
        return explanation.set_cells(self.calibration.sets(self.rows, coverage), self.schema)

    def intervals(self, coverage: float) -> Floats:
        return self.calibration.intervals(self.answers, coverage)

    def neighbors(self) -> dict[str, NDArray[Any]]:
        return explanation.neighbor_table(self.answers, self.predictor, self.schema, self.files)

    def columns(self, coverage: float | None, explain: bool) -> list[CsvColumn]:
        """The columns that follow `prediction` in a `PredictionTable`."""
        columns: list[CsvColumn] = []
        if self.with_probabilities:
            names = (f"probability_{label}" for label in explanation.class_labels(self.schema))
            columns += zip(names, self.probabilities().T, strict=True)
        if coverage is not None and self.schema.target.task == "regression":
            columns += zip(("lower", "upper"), self.intervals(coverage).T, strict=True)
        elif coverage is not None:
            columns.append(("prediction_set", self.sets(coverage)))
        if explain:
            columns += explanation.neighbor_cells(self.answers, self.predictor, self.schema)
        return columns

    def drawing(self, values: NDArray[Any], neighbors: int = USUAL_NEIGHBORS) -> Image:
        """Draw the rows and their predicted `values` beside the nearest training pictures."""
        from vicinal.render.nearest_pictures import draw_nearest  # matplotlib is slow to import

        rows, predictor, files = self.rows, self.predictor, self.files
        shown = np.linspace(0, len(rows) - 1, min(len(rows), _MOST_PICTURES)).round().astype(int)
        if len(shown) < len(rows):
            progress.notice(f"Drew {len(shown)} of the {len(rows):,} pictures, evenly spaced.")
        names = [f"row {row}" for row in shown] if files is None else files[shown].tolist()
        count = min(neighbors, len(predictor.training))
        with progress.task("Drawing"):
            return draw_nearest(
                rows.take(shown), names, values[shown], predictor, self.schema, count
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
        if files:
            source = Table((*files, *own), origin, True)
        table = source.as_table() if isinstance(source, RawArray) else source
        names = keep if isinstance(keep, Iterable) and not isinstance(keep, str) else [keep]
        kept = table.select(map(str, names), f"Give one of those to {option('keep')}.")
    return [(cells.name, cells.flat()) for cells in kept]

"""A fitted model, and loading one."""

import os
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path, PureWindowsPath
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
from numpy.typing import NDArray

from vicinal.api.predictions import (
    MOST_NEIGHBORS,
    USUAL_NEIGHBORS,
    USUAL_REASONS,
    Predictions,
    PredictionTable,
    check_drawable,
    check_one_promise,
    kept_columns,
)
from vicinal.base import progress
from vicinal.base.checks import whole
from vicinal.base.errors import InputError
from vicinal.base.files import PathLike, user_path
from vicinal.base.wording import counted, option
from vicinal.data.dataset import Dataset, EmbedderRecord, Task
from vicinal.data.match import open_new_rows, read_features, read_labeled_rows
from vicinal.data.options import FileOptions, checked_format
from vicinal.data.pretrained import Embedder, reopen_embedder
from vicinal.data.table import Source
from vicinal.model.arguments import check_confidence
from vicinal.model.batch_check import BatchCheck
from vicinal.model.calibration import Calibration
from vicinal.model.fitted import Fitted
from vicinal.model.guarantee.records import Evaluation, Guarantee
from vicinal.model.leave_one_out import leaving_out
from vicinal.model.storage import load_fitted, save_fitted
from vicinal.render.explanation import class_labels
from vicinal.render.export import side_by_side
from vicinal.render.summary import fit_json, summary_parts
from vicinal.render.text import Line, as_html, paragraphs

if TYPE_CHECKING:
    import pandas as pd
    from PIL.Image import Image

    from vicinal.model.addition import Addition


class Model:
    """A fitted and tested nearest-neighbor model, made by `fit` or `load`.

    Printing it gives the summary of ``vicinal fit``. A notebook displays the same without the
    notes, which may quote cells of the data.

    New rows may be a path, a data frame, an array, a dict of columns, or one or more dicts of
    cells. Columns are matched by name, ignoring case, spaces and underscores, or by position if
    they have no names. Extra columns, missing cells and new categories are allowed. New pictures
    may be a file, a folder, a Pillow image, an array or a list of those, in any size and color.

    If a batch looks unlike the training rows, a notice on standard error says so.

    Attributes
    ----------
    addition : Addition or None
        For a model that `add` returned, what was added, and how the earlier model did on it.
    """

    def __init__(self, fitted: Fitted, embedder_path: PathLike | None = None) -> None:
        self._fitted = fitted
        self._embedder_path = None if embedder_path is None else os.fspath(embedder_path)
        self._calibration, self._batch_check = Calibration(fitted), BatchCheck(fitted)
        self.addition: Addition | None = None

    @property
    def guarantee(self) -> Guarantee:
        """The bound on the error on new rows. It prints as a sentence."""
        return self.evaluation.guarantee

    @property
    def evaluation(self) -> Evaluation:
        """The result of the test at the fit, with the estimated error and the scores."""
        return self._fitted.evaluation

    @property
    def task(self) -> Task:
        """Either "classification" or "regression"."""
        return self._fitted.schema.target.task

    @property
    def classes(self) -> NDArray[Any]:
        """The labels, in the order of `predict_proba`'s columns. Empty for regression."""
        return class_labels(self._fitted.schema)

    @property
    def k(self) -> int:
        """The number of neighbors that vote."""
        return self._fitted.saved.k

    def predict(
        self,
        rows: Any,
        *,
        unknown: float | None = None,
        max_error: float | None = None,
        leave_one_out: bool = False,
        **file_options: Unpack[FileOptions],
    ) -> NDArray[Any]:
        """Predict a label or value for each row.

        Parameters
        ----------
        rows : path, data frame or array-like
        unknown : float, optional
            Predict "unknown" for rows that are far from all training rows. On average, at most
            this share of the new rows of known classes gets that answer. A share of 0.05 needs 19
            test rows, and also holds within a class that has enough test rows of its own. Nothing
            is promised about how many rows of other classes are caught.
        max_error : float, optional
            Give None for uncertain rows. With the guarantee's confidence, at most this share of
            the other predictions for new rows is wrong, though not within each class or batch.
            A share of 0.05 needs 59 test rows. After a refit or a split by time it is an estimate.
        leave_one_out : bool, default=False
            Predict each training row without the votes of itself, its duplicates and its group.
            The distance was learned from these rows, so the result is still a little optimistic.
            Give at most one of `unknown`, `max_error` and `leave_one_out`.
        **file_options
            As for `fit`, where a file is written differently from the training data.

        Returns
        -------
        ndarray of shape (n_rows,)
            Labels keep their type. Those of a text file are strings, or integers if all are.
        """
        check_one_promise(unknown, max_error, leave_one_out)
        source = self._open(rows, file_options)
        found = self._predict(source, max_error=max_error, leave_one_out=leave_one_out)
        return found.values(unknown)

    def predict_proba(
        self, rows: Any, *, leave_one_out: bool = False, **file_options: Unpack[FileOptions]
    ) -> NDArray[np.float64]:
        """Estimate each class's probability by its share of the neighbors' vote.

        A little of the class prior is mixed in, so that no probability is exactly 0. The largest
        is that of the prediction, unless the fit had `costs`, `min_recall` or `class_weight`.

        Parameters
        ----------
        rows, leave_one_out, **file_options
            As for `predict`.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            The columns follow `classes`.
        """
        source = self._open(rows, file_options)
        return self._predict(source, proba=True, leave_one_out=leave_one_out).probabilities()

    def predict_set(
        self, rows: Any, coverage: float = 0.9, **file_options: Unpack[FileOptions]
    ) -> list[list[Any]]:
        """Give each row a set of labels that holds the true one with probability `coverage`.

        This is split conformal prediction, calibrated on the test rows. The probability is an
        average over new rows and test samples, under the guarantee's condition, and does not hold
        for each row. It does hold within each class that has enough test rows (9 for a coverage of
        0.9), and a notice names the others. After a refit or a split by time it is an estimate.

        Parameters
        ----------
        rows, **file_options
            As for `predict`.
        coverage : float, default=0.9
            At most n / (n + 1) for n test rows.

        Returns
        -------
        list of lists
            Each starts with the prediction, and goes on to less likely labels.
        """
        if self.task == "regression":
            raise InputError("This model predicts a quantity, not labels. Use predict_interval.")
        found = self._predict(self._open(rows, file_options))
        return [list(labels) for labels in found.sets(coverage)]

    def predict_interval(
        self, rows: Any, coverage: float = 0.9, **file_options: Unpack[FileOptions]
    ) -> NDArray[np.float64]:
        """Give each row an interval that holds the true value with probability `coverage`.

        The probability is an average, as for `predict_set`. An interval is wider where the model
        tends to err more, and stays within the target's natural range, such as 0 and up for counts.

        Parameters
        ----------
        rows, coverage, **file_options
            As for `predict_set`.

        Returns
        -------
        ndarray of shape (n_rows, 2)
            The lower and upper ends.
        """
        if self.task == "classification":
            raise InputError("This model predicts labels, not a quantity. Use predict_set.")
        return self._predict(self._open(rows, file_options), neighbors=True).intervals(coverage)

    def predict_table(
        self,
        rows: Any,
        *,
        keep: str | int | Sequence[str | int] | None = None,
        proba: bool = False,
        coverage: float | None = None,
        unknown: float | None = None,
        max_error: float | None = None,
        leave_one_out: bool = False,
        reasons: bool = False,
        explain: bool = False,
        show: bool = False,
        **file_options: Unpack[FileOptions],
    ) -> PredictionTable:
        """Give the columns that ``vicinal predict`` writes, reading the rows only once.

        Parameters
        ----------
        rows, unknown, max_error, leave_one_out, **file_options
            As for `predict`.
        keep : column name or sequence of them, optional
            The columns to copy from `rows`, ahead of `prediction`. By default these are all of a
            table's, or `file` for pictures and text files. An empty list copies none.
        proba : bool, default=False
            Add `predict_proba`'s columns, as `probability_CLASS`.
        coverage : float, optional
            Add `prediction_set`, or for regression `lower` and `upper`.
        reasons : bool, default=False
            Add the three strongest `reasons` in words, as `reason_1` to `reason_3`.
        explain : bool, default=False
            Add `neighbor_lines` (or `neighbor_files`), `neighbor_targets` and `neighbor_distances`,
            each with the five nearest training rows joined by "|".
        show : bool, default=False
            Put what `show` draws in the table's `drawing`.

        Returns
        -------
        PredictionTable
            A dict of arrays, with one entry in each for each row.

        Examples
        --------
        >>> import numpy as np, vicinal
        >>> X = np.random.default_rng(0).normal(size=(300, 2))
        >>> model = vicinal.fit(X, np.where(X[:, 0] > 0, "right", "left"))
        >>> list(model.predict_table(X[:5], proba=True, coverage=0.9))
        ['prediction', 'probability_left', 'probability_right', 'prediction_set']
        """
        check_one_promise(unknown, max_error, leave_one_out)
        if show:
            check_drawable(self._fitted.schema)
        source = self._open(rows, file_options, verbatim=True)
        kept = kept_columns(source, keep)
        neighbors = explain or (coverage is not None and self.task == "regression")
        found = self._predict(source, proba, neighbors, max_error, leave_one_out)
        values = found.values(unknown)
        added = [("prediction", values), *found.columns(coverage, reasons, explain)]
        table = PredictionTable(side_by_side(kept, added))
        table.drawing = found.drawing(values) if show else None
        if keep is None and (lines := source.origin.row_lines) and lines.width == len(kept):
            table.row_lines = lines
        return table

    def reasons(
        self,
        rows: Any,
        count: int = USUAL_REASONS,
        *,
        leave_one_out: bool = False,
        **file_options: Unpack[FileOptions],
    ) -> "pd.DataFrame":
        """Name the columns with the most effect on each prediction.

        An effect is the row's answer, less its mean answer with five typical values in that
        column. It describes the model, not causes, and correlated columns share or hide effects.
        Only the 30 columns with the most weight are tried, each with up to five more searches.

        Parameters
        ----------
        rows, leave_one_out, **file_options
            As for `predict`.
        count : int, default=3
            How many columns to name for each row.

        Returns
        -------
        DataFrame
            For each row, strongest first: its position `row`, a `column`, its `value` there, and
            the `effect` on the predicted value or on the predicted class's probability.

        Examples
        --------
        >>> import numpy as np, vicinal
        >>> X = np.random.default_rng(0).normal(size=(300, 2))
        >>> model = vicinal.fit(X, X[:, 1] > 0)
        >>> model.reasons([[0.1, 1.5]], 1)["column"].tolist()
        ['2']
        """
        import pandas as pd  # slow to import, and the commands do without it

        count = whole("count", count, 1)
        found = self._predict(self._open(rows, file_options), leave_one_out=leave_one_out)
        return pd.DataFrame(found.reasons(count).table())

    def explain(
        self, rows: Any, *, leave_one_out: bool = False, **file_options: Unpack[FileOptions]
    ) -> "pd.DataFrame":
        """Show the training rows behind each answer.

        Parameters
        ----------
        rows, leave_one_out, **file_options
            As for `predict`.

        Returns
        -------
        DataFrame
            It has `k` lines for each of the rows, nearest first, with these columns:

            - `row`, `prediction`: the row's position, from 0, and the model's answer.
            - `rank`, `distance`, `weight`: the neighbor's rank, distance and share of the vote.
            - `line`: its line in the training file, or its position in a frame, from 1. Pictures
              and text files are named instead, in `file` and `neighbor_file`.
            - Its target, and its values in the columns that the model uses.
            - `adjustment`: the correction of its target by gradient boosting or a linear fit.

            The sum of ``weight * (target + adjustment)`` is the prediction. For classes, count a
            target as 1 if it is the predicted class, and the sum is that class's share of the vote.
        """
        import pandas as pd

        source = self._open(rows, file_options)
        found = self._predict(source, neighbors=True, leave_one_out=leave_one_out)
        return pd.DataFrame(found.neighbors())

    def show(
        self, pictures: Any, neighbors: int = USUAL_NEIGHBORS, *, unknown: float | None = None
    ) -> "Image":
        """Draw each picture and its prediction beside the nearest training pictures.

        Parameters
        ----------
        pictures : path, Pillow image, array-like, or a list of them
            Of more than 24, that many are drawn, evenly spaced.
        neighbors : int, default=5
            How many training pictures to draw for each, up to 20.
        unknown : float, optional
            As for `predict`.

        Returns
        -------
        PIL.Image.Image
            A notebook displays it, and its `save` method writes it to a file.

        Examples
        --------
        >>> import vicinal
        >>> from sklearn.datasets import load_digits
        >>> digits = load_digits()
        >>> model = vicinal.fit(digits.images[3:], digits.target[3:])
        >>> model.show(digits.images[:3]).mode
        'RGB'
        """
        check_drawable(self._fitted.schema)
        neighbors = whole("neighbors", neighbors, 1, MOST_NEIGHBORS)
        found = self._predict(self._open(pictures, {}))
        return found.drawing(found.values(unknown), neighbors)

    def evaluate(
        self,
        data: Any,
        y: Any = None,
        *,
        confidence: float | None = None,
        **file_options: Unpack[FileOptions],
    ) -> Evaluation:
        """Measure and bound the error on more labeled rows, and test the model's own bound on them.

        Rows and groups that are recognized as trained on are left out, with a note. The result is
        `broken` if the rows refute the model's guarantee. For independent rows, that test stays
        valid however often it is run on a growing set. For a time series it is only a hint.

        Parameters
        ----------
        data : path, data frame or array-like
            The rows, with the target column unless `y` is given.
        y : path or array-like, optional
            One true label or value for each row.
        confidence : float, optional
            By default, the confidence with which the model was fitted.
        **file_options
            As for `predict`.

        Returns
        -------
        Evaluation
        """
        from vicinal.model.fitting import evaluate_on  # predicting does without SciPy

        confidence = self.guarantee.confidence if confidence is None else confidence
        check_confidence(confidence)
        return evaluate_on(self._fitted, self._labeled(data, y, file_options), float(confidence))

    def add(self, data: Any, y: Any = None, **file_options: Unpack[FileOptions]) -> "Model":
        """Give a new model that also has these labeled rows as neighbors, without retraining.

        The rows may bring new classes and categories, and a new class needs about k / 2 rows to
        win a vote. They first test this model, which stays as it is. The guarantee remains that of
        the model as it was fitted, so the coverage of sets and intervals becomes an estimate.

        Parameters
        ----------
        data, y, **file_options
            As for `evaluate`. Rows that the model already holds are left out.

        Returns
        -------
        Model
            Its `addition` says what was added, and how this model did on it.

        Examples
        --------
        >>> import numpy as np, vicinal
        >>> X = np.random.default_rng(0).normal(size=(300, 2))
        >>> model = vicinal.fit(X, np.where(X[:, 0] > 0, "right", "left"))
        >>> model.add(X[:30] + 20, ["far"] * 30).predict([[20, 20]]).tolist()
        ['far']
        """
        from vicinal.model.addition import add_rows

        fitted, addition = add_rows(self._fitted, self._labeled(data, y, file_options, grow=True))
        bigger = Model(fitted, self._embedder_path)
        bigger.addition = addition
        return bigger

    def save(self, path: PathLike) -> None:
        """Write the model, which includes its training and test rows, to one file.

        Parameters
        ----------
        path : path
            An existing file is replaced only if vicinal saved it, and only by a complete one.
        """
        save_fitted(self._fitted, user_path(path))

    def to_dict(self) -> dict[str, Any]:
        """Return the object that ``vicinal fit --json`` prints, without the paths and findings.

        Returns
        -------
        dict
            A value that does not apply is None. The keys are:

            - `task`, `target`, `classes`, and the number of labeled `rows`.
            - `columns`: those `used`, and which of them are `categories`, `dates`, `texts`,
              `vectors` or `unweighted`. `dropped` maps each other column to the reason.
            - `model`: `k`, `metric`, `weights`, `scaling`, `column_weights`, `subspace`,
              `embedder`, `search`, `decision`, `training_rows` and `added_rows`. `plane` says if
              there is a local linear fit, and `neural_share` and `trend_share` are the weights of
              the neural networks and of gradient boosting.
            - `split` ("random", "group", "time" or "file"), `seed`, `group`, `time`, `unused_rows`,
              `synthetic_rows` (left out as interpolated), `links` (the signs of related rows) and
              `leaks` (lists of columns that give the target away, or nearly).
            - `test`: `rows`, `metric`, `error`, `guess_error`, `scores`, `positive`, `classes`,
              `groups`, `group_error`, `repeats`, `known`, `naive` and `reused`, from `Evaluation`.
            - `guarantee`, `recall` and `notes`, as in `Evaluation`.
        """
        return fit_json(self._fitted)

    def summary(self, width: int = 100) -> str:
        """Give the summary that ``vicinal fit`` prints, in lines of at most `width`."""
        return paragraphs(summary_parts(self._fitted), width)

    def __str__(self) -> str:
        return self.summary()

    def __repr__(self) -> str:
        target = self._fitted.schema.target
        return f"<vicinal.Model: {target.task} of {target.name!r}, k={self.k}>"

    def _repr_pretty_(self, printer: Any, _cycle: bool) -> None:
        printer.text(paragraphs(self._displayed()))

    def _repr_html_(self) -> str:
        return as_html(repr(self).strip("<>"), self._displayed())

    def _displayed(self) -> list[list[Line]]:
        """A notebook keeps what it displays and is passed on, and notes may quote cells."""
        result, setup = summary_parts(self._fitted)
        setup = [line for line in setup if line[0] != "Note"]
        if count := len(self.evaluation.notes):
            setup.append(
                ("Notes", f"Use print(model) to see {counted(count, 'note')} on the data.")
            )
        return [result, setup]

    def _open(self, rows: Any, file_options: FileOptions, verbatim: bool = False) -> Source:
        schema, training = self._fitted.schema, self._fitted.saved.training
        file_format = checked_format(file_options)
        return open_new_rows(rows, schema, file_format, training=training, verbatim=verbatim)

    def _labeled(self, data: Any, y: Any, file_options: FileOptions, grow: bool = False) -> Dataset:
        return read_labeled_rows(
            data,
            y,
            self._fitted.schema,
            checked_format(file_options),
            trained_groups=[self._fitted.trained_groups],
            training=self._fitted.saved.training,
            embedder=self._embedder(),
            grow=grow,
        )

    def _predict(
        self,
        source: Source,
        proba: bool = False,
        neighbors: bool = False,
        max_error: float | None = None,
        leave_one_out: bool = False,
    ) -> Predictions:
        schema, notes = self._fitted.schema, list[str]()
        features = read_features(source, schema, notes, self._embedder())
        for note in notes:
            progress.notice(note)
        if proba and self.task == "regression":
            raise InputError(
                "This model predicts a quantity, so it has no class probabilities. "
                f"Ask for predictions alone, or fit with {option('task', 'classification')}."
            )
        if max_error is not None and self.task == "regression":
            raise InputError(
                "This model predicts a quantity, so its answers are not right or wrong. In place "
                f"of {option('max_error')}, ask for intervals with {option('coverage', 0.9)}."
            )
        fitted, predictor, origin = self._fitted, self._fitted.saved, source.origin
        if leave_one_out:
            predictor, features = leaving_out(fitted, features, origin.lines)
        checks = self._calibration, self._batch_check
        return Predictions(
            fitted, *checks, predictor, features, origin, proba, neighbors, max_error
        )

    def _embedder(self) -> Embedder | None:
        record = self._fitted.schema.embedder
        return _reopened(record, self._embedder_path) if record else None


# Kept outside the model, since an onnxruntime session cannot be pickled or copied.
_reopened = lru_cache(maxsize=2)(reopen_embedder)


def load(path: PathLike, *, embed: PathLike | None = None) -> Model:
    """Open a saved model. Nothing in the file is run as code.

    Parameters
    ----------
    path : path
        A file written by `Model.save` or ``vicinal fit``, in this or any earlier release.
    embed : path, optional
        Where the model's pretrained embedder is, if it has moved or cannot be downloaded.

    Returns
    -------
    Model
    """
    fitted = load_fitted(user_path(path))
    if embed is not None and fitted.as_read.embedder is None:
        raise InputError(f"{path} was fitted without an embedder. Leave out {option('embed')}.")
    return Model(fitted, embed or _embedder_near(user_path(path), fitted.schema.embedder))


def _embedder_near(path: Path, record: EmbedderRecord | None) -> Path | None:
    """Find an embedder that was named by a relative folder: here, or else beside the model."""
    if record is None or record.revision or PureWindowsPath(record.name).anchor:
        return None
    places = (start.absolute() / record.name for start in (Path(), path.parent))
    return next(filter(os.path.isdir, places), None)

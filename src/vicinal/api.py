"""`fit`, `load` and the `Model` that they return, composed from the layers below."""

from collections.abc import Sequence
from numbers import Integral, Real
from pathlib import Path
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from vicinal.base import progress
from vicinal.base.errors import InputError
from vicinal.base.figures import printable
from vicinal.base.files import PathLike
from vicinal.data.dataset import UNNAMED_TEST_DATA, Task
from vicinal.data.matching import open_new_rows, read_features, read_labeled_rows
from vicinal.data.table import Array, Table
from vicinal.data.training import read_training_data
from vicinal.model.fitting import Fitted, evaluate_on, fit_and_certify
from vicinal.model.guarantee import Evaluation, Guarantee
from vicinal.model.storage import load_fitted, save_fitted
from vicinal.report.predictions import Column
from vicinal.report.summary import fit_summary
from vicinal.report.text import fit_text

ColumnName = str | int


class Model:
    """A tuned, frozen and certified nearest-neighbor model, made by `fit` or `load`.

    Printing a model gives the summary that the command line shows. New rows may be a path, a
    data frame, an array, a dict of columns, or one or more dicts of cells. Named columns are
    matched by name, and others by position.
    """

    def __init__(self, fitted: Fitted) -> None:
        self._fitted = fitted

    @property
    def guarantee(self) -> Guarantee:
        """The bound on the error on new rows. It prints as a sentence."""
        return self.evaluation.guarantee

    @property
    def evaluation(self) -> Evaluation:
        """The result of the one test that certified the model."""
        return self._fitted.evaluation

    @property
    def task(self) -> Task:
        """Either "classification" or "regression"."""
        return self._fitted.schema.target.task

    @property
    def classes(self) -> NDArray[Any]:
        """The labels, in the order of `predict_proba`'s columns. Empty for regression."""
        classes = self._fitted.schema.target.classes
        return np.array(classes, object if classes and isinstance(classes[0], str) else None)

    @property
    def k(self) -> int:
        """The number of neighbors that vote."""
        return self._fitted.predictor.vote.k

    def predict(self, rows: Any, *, encoding: str | None = None) -> NDArray[Any]:
        """Predict a label or value for each row.

        Parameters
        ----------
        rows : path, data frame or array-like
            Missing cells and categories that the model has not seen are allowed.
        encoding : str, optional
            The text encoding of a file that is not in UTF-8, UTF-16 or Windows-1252.

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        return self._answer(rows, encoding, with_shares=False)[0]

    def predict_proba(self, rows: Any, *, encoding: str | None = None) -> NDArray[np.float64]:
        """Give each class's share of the neighbors' vote, an estimate of its probability.

        Parameters
        ----------
        rows, encoding
            As for `predict`.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            The columns follow `classes`.
        """
        return self._answer(rows, encoding, with_shares=True)[1]

    def evaluate(
        self,
        data: Any,
        y: Any = None,
        *,
        confidence: float | None = None,
        encoding: str | None = None,
    ) -> Evaluation:
        """Measure and bound the error on more labeled rows.

        Rows that are recognized as the training rows are left out, with a note.

        Parameters
        ----------
        data : path, data frame or array-like
            The rows, with the target column unless `y` is given.
        y : path or array-like, optional
            One true label or value for each row.
        confidence : float, optional
            By default, the confidence with which the model was fitted.
        encoding : str, optional
            As for `predict`.

        Returns
        -------
        Evaluation
        """
        confidence = self.guarantee.confidence if confidence is None else confidence
        _check_confidence(confidence)
        rows = read_labeled_rows(data, y, self._fitted.schema, encoding)
        return evaluate_on(self._fitted, rows, float(confidence))

    def save(self, path: PathLike) -> None:
        """Write the model, which includes its training and test rows, to one file.

        Parameters
        ----------
        path : path
            An existing file is replaced only if vicinal saved it, and only by a complete one.
        """
        save_fitted(self._fitted, Path(path).expanduser())

    def to_dict(self) -> dict[str, Any]:
        """Return the object that ``vicinal fit --json`` prints, without its `path`."""
        return fit_summary(self._fitted)

    def summary(self, width: int = 100) -> str:
        """Describe the data, the model and its guarantee, in lines of at most `width`."""
        return fit_text(self._fitted, width)

    def __str__(self) -> str:
        return self.summary()

    def __repr__(self) -> str:
        target = self._fitted.schema.target
        return f"<vicinal.Model: {target.task} of {target.name!r}, k={self.k}>"

    def _answer(
        self, rows: Any, encoding: str | None, *, with_shares: bool
    ) -> tuple[NDArray[Any], NDArray[np.float64]]:
        """Predict, and if asked give the vote shares too, from one search."""
        schema, predictor = self._fitted.schema, self._fitted.predictor
        if with_shares and self.task == "regression":
            raise InputError(
                "This model predicts a quantity, so it has no class probabilities. "
                "Ask for predictions alone, or fit with --task classification."
            )
        notes: list[str] = []
        features = read_features(open_new_rows(rows, schema, encoding), schema, notes)
        for note in notes:
            progress.notice(printable(note))
        ballots = predictor.ballots(features)
        answers = predictor.decide(*ballots)
        shares = predictor.shares(*ballots) if with_shares else np.empty((len(answers), 0))
        return answers if self.task == "regression" else self.classes[answers], shares


def fit(
    data: Any,
    y: Any = None,
    *,
    target: ColumnName | None = None,
    test: Any = None,
    test_labels: Any = None,
    drop: ColumnName | Sequence[ColumnName] = (),
    task: Task | None = None,
    confidence: float = 0.95,
    seed: int = 0,
    encoding: str | None = None,
) -> Model:
    """Fit a nearest-neighbor model, and bound its error on new rows.

    Test rows are set aside first. The scaling, k and the vote weights are chosen on the other
    rows. The model is then frozen and tested once.

    Parameters
    ----------
    data : path, data frame or array-like
        A delimited table, an .npy, .npz or IDX file, or rows in memory.
    y : path or array-like, optional
        One label or value for each row, if `data` does not hold them.
    target : str or int, optional
        The column to predict, by default the last. Unnamed columns are named 1, 2, 3, ...
    test : path, data frame or array-like, optional
        Rows to test on. All of `data` is then used for training.
    test_labels : path or array-like, optional
        The labels of `test`, if it does not hold them.
    drop : column name or sequence of them
        Columns to leave out.
    task : {"classification", "regression"}, optional
        By default, text, up to 20 whole numbers, and labels numbered from 0 or 1 are classes.
    confidence : float, default=0.95
        The least chance that the bound is true.
    seed : int, default=0
        Fixes the split. Trying several seeds and keeping the best voids the guarantee.
    encoding : str, optional
        The text encoding of files that are not in UTF-8, UTF-16 or Windows-1252.

    Returns
    -------
    Model

    Raises
    ------
    InputError
        If the input cannot be used. The message names the cause and the cure.

    Examples
    --------
    >>> import numpy as np, vicinal
    >>> X = np.random.default_rng(0).normal(size=(1000, 2))
    >>> model = vicinal.fit(X, np.where(X[:, 0] > 0, "right", "left"))
    >>> model.predict([[1.5, 0.0]]).tolist()
    ['right']
    >>> model.guarantee.bound < 0.1
    True
    """
    _check_confidence(confidence)
    if not isinstance(seed, Integral) or seed < 0:
        raise InputError(f"The seed must be a whole number from 0 up, not {seed!r}.")
    if task not in (None, *get_args(Task)):
        raise InputError(f"The task must be classification or regression, not {task!r}.")
    if test is None and test_labels is not None:
        raise InputError("Test labels were given without test rows. Give those with --test.")
    if isinstance(y, str) and not Path(y).expanduser().exists():
        raise InputError(
            f"The labels file {y} does not exist. To name a column, use --target "
            f"(in Python, target={y!r})."
        )
    dropped = [str(name) for name in np.atleast_1d(np.array(drop, object))]
    column = None if target is None else str(target)
    rows = read_training_data(data, y, target=column, drop=dropped, task=task, encoding=encoding)
    given = None
    if test is not None:
        given = read_labeled_rows(test, test_labels, rows.schema, encoding, UNNAMED_TEST_DATA)
    return Model(fit_and_certify(rows, given, float(confidence), int(seed)))


def load(path: PathLike) -> Model:
    """Open a saved model. Nothing in the file is run as code.

    Parameters
    ----------
    path : path
        A file written by `Model.save` or ``vicinal fit``, in this or any earlier release.

    Returns
    -------
    Model
    """
    return Model(load_fitted(Path(path).expanduser()))


def prediction_columns(
    model: Model, path: Path, keep: Sequence[str] | None, proba: bool, encoding: str | None
) -> tuple[list[Column], list[Column]]:
    """Return the columns that ``vicinal predict`` copies from a file, and those that it adds."""
    source = open_new_rows(path, model._fitted.schema, encoding)
    if keep:
        table = source.as_table() if isinstance(source, Array) else source
        kept = table.select(keep, "Give one of those to --keep.")
    else:
        kept = list(source.columns) if source.origin.separator and isinstance(source, Table) else []
    answers, shares = model._answer(source, encoding, with_shares=proba)
    added = [("prediction", answers)]
    if proba:
        added += zip((f"probability_{label}" for label in model.classes), shares.T, strict=True)
    return [(cells.name, cells.values) for cells in kept], added


def _check_confidence(confidence: object) -> None:
    if not isinstance(confidence, Real) or not 0.5 <= float(confidence) < 1:
        raise InputError(
            f"The confidence must be at least 0.5 and below 1, not {confidence!r}. "
            "For 95%, give 0.95."
        )

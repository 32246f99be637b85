"""From data to a certified model."""

from collections.abc import Sequence
from numbers import Integral
from pathlib import Path
from typing import Any, get_args

import numpy as np

from vicinal.api.model import Model, check_confidence
from vicinal.base.errors import InputError
from vicinal.data.dataset import UNNAMED_TEST_DATA, Task
from vicinal.data.matching import read_labeled_rows
from vicinal.data.training import read_training_data
from vicinal.model.fitting import fit_and_certify

ColumnName = str | int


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
    check_confidence(confidence)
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

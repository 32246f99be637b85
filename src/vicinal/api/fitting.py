"""From data to a certified model."""

from collections.abc import Mapping, Sequence
from inspect import signature
from pathlib import Path
from typing import Any, Literal, Unpack

from vicinal.api.model import Model
from vicinal.base.checks import checked_seed
from vicinal.base.errors import InputError
from vicinal.base.files import PathLike
from vicinal.base.wording import option
from vicinal.data.dataset import UNNAMED_TEST_DATA, Dataset, Task
from vicinal.data.match import read_labeled_rows
from vicinal.data.options import FileOptions, Kind, checked_format
from vicinal.data.pictures.files import WantedSize
from vicinal.data.pretrained import open_embedder
from vicinal.data.read import read_training_data
from vicinal.model.arguments import (
    by_class_number,
    check_confidence,
    check_decision,
    check_labels,
    check_split,
    check_task,
    check_test,
    checked_columns,
    checked_trust,
)
from vicinal.model.split.structure import Order
from vicinal.search.approximate.recall import check_recall

ColumnName = str | int


def fit(
    data: Any,
    y: Any = None,
    *,
    target: ColumnName | None = None,
    test: Any = None,
    test_labels: Any = None,
    drop: ColumnName | Sequence[ColumnName] = (),
    trust: ColumnName | Sequence[ColumnName] = (),
    kinds: Mapping[Any, Kind] | None = None,
    group: ColumnName | None = None,
    time: ColumnName | None = None,
    split: Order | None = None,
    refit: bool | None = None,
    class_weight: Literal["balanced"] | None = None,
    costs: Mapping[Any, float] | None = None,
    min_recall: Mapping[Any, float] | None = None,
    task: Task | None = None,
    size: WantedSize = None,
    embed: PathLike | None = None,
    prompt: str | None = None,
    search_recall: float | None = None,
    confidence: float = 0.95,
    seed: int = 0,
    **file_options: Unpack[FileOptions],
) -> Model:
    """Fit a nearest-neighbor model, and bound its error on new rows.

    Test rows are set aside first. The scaling, k and the vote weights are chosen on the other
    rows. The model is then frozen and tested once.

    Parameters
    ----------
    data : path, data frame or array-like
        A table (delimited text, Excel, Parquet, JSON or ARFF), an .npy, .npz, IDX or LIBSVM file,
        or rows in memory. Or a folder with a folder of pictures or .txt files for each class, or a
        list of pictures as paths or Pillow images.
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
    trust : column name or sequence of them
        Columns to keep although they give the target away, since they are known before it is.
        A short text that seems to say nothing about the target is kept in the same way.
    kinds : mapping of column name to {"number", "category", "text", "date"}, optional
        What to take columns for, in place of the guess. Only a leak, or a column that gets no
        weight, is then dropped.
    group : str or int, optional
        A column, such as a patient's number, whose rows stay on one side of the split.
    time : str or int, optional
        A column of dates or numbers. The latest rows by it are the test rows.
    split : {"random", "ordered"}, optional
        Test on random rows, or on the last ones. By default the test is on the latest rows if the
        target changes with a date, and rows that seem related stay on one side.
    refit : bool, optional
        Whether the test rows join the saved model afterward. By default they do after a split by
        time, where groups were inferred, and where classes have very few rows.
        `guarantee.covers` then says that the bound is for the model as it was tested.
    class_weight : {"balanced"}, optional
        Tune for and bound the mean of the classes' errors, so that a rare class counts fully.
    costs : mapping of class to float, optional
        The cost of missing a row of each class, which is 1 for any other. The model then gives the
        answer of least expected cost.
    min_recall : mapping of one class to float, optional
        The share of that class which the model is guaranteed to find, as in ``{"Yes": 0.9}``.
        `evaluation.recall` bounds the false alarms.
    task : {"classification", "regression"}, optional
        By default, text, up to 20 whole numbers, and labels numbered from 0 or 1 are classes.
    size : int, or pair of int, optional
        The longer side to which pictures are brought, or their width and height. By default it
        is their typical size, shrunk to at most 16,384 values.
    embed : str or path, optional
        A pretrained ONNX model, by its hub name or folder, that turns the texts or pictures into
        vectors. It needs the `embed` extra.
    prompt : str, optional
        A prefix for each text that is embedded, such as "query: " for the e5 models. It is
        stored in the model, and goes before new texts too.
    search_recall : float, optional
        Predict faster on large data, by finding only this share of the nearest rows, such as 0.95.
        The search is fixed before the test, so the guarantee covers what it misses.
    confidence : float, default=0.95
        The least chance that the bound is true.
    seed : int, default=0
        Fixes the split. Trying several seeds and keeping the best voids the guarantee.
    **file_options
        How the file is written, in place of a guess: `encoding` (such as "cp1251"), `sheet` (a
        name, or a number from 1), `header` (bool), `separator`, `decimal` ("." or ","),
        `day_first` (bool), `skip` (a number of lines) and `missing` (a list of cells that stand
        for no value, such as [-9999]).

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
    file_format = checked_format(file_options, signature(fit).parameters)
    check_confidence(confidence)
    recall = check_recall(search_recall)
    seed = checked_seed(seed)
    check_task(task)
    check_split(split, time, data)
    if not (class_weight is None or (isinstance(class_weight, str) and class_weight == "balanced")):
        raise InputError(f"The class weight must be 'balanced' or None, not {class_weight!r}.")
    check_decision(costs, min_recall, class_weight is not None)
    if not isinstance(refit, bool | None):
        raise InputError(f"refit must be True, False or None, not {refit!r}.")
    check_test(test, test_labels)
    if not isinstance(prompt, str | None):
        raise InputError(f"The prompt must be a text, such as 'query: ', not {prompt!r}.")
    if prompt and embed is None:
        raise InputError(
            f"A prompt is for an embedder. Name one with {option('embed')}, or leave it out."
        )
    check_labels(y)
    columns = checked_columns(target, drop, kinds, group, time)
    embedder = None if embed is None else open_embedder(embed, prompt or "")
    rows = read_training_data(
        data,
        y,
        **columns,
        task=task,
        file_format=file_format,
        size=size,
        embedder=embedder,
        has_test=test is not None,
    )

    def read_test(training: Dataset) -> Dataset:
        return read_labeled_rows(
            test,
            test_labels,
            training.schema,
            name=UNNAMED_TEST_DATA,
            trained_groups=training.groups.values(),
            training=training.examples,
            embedder=embedder,
        )

    from vicinal.model.fitting import Choices, fit_and_certify  # predicting does without SciPy

    trusted, balanced = checked_trust(trust, rows.schema.used), class_weight is not None
    goal = rows.schema.target
    priced = by_class_number(costs or {}, goal, "costs")
    choices = Choices(
        float(confidence),
        seed,
        split,
        balanced,
        recall,
        refit,
        trusted,
        costs=tuple(priced.get(each, 1.0) for each in range(len(goal.classes)) if priced),
        min_recall=next(iter(by_class_number(min_recall or {}, goal, "min_recall").items()), None),
    )
    fitted = fit_and_certify(rows, choices, None if test is None else read_test)
    # The model's own name for a folder is relative, and this process may change directory.
    is_local = embedder is not None and not embedder.record.revision
    return Model(fitted, Path(embed).expanduser().absolute() if embed and is_local else None)

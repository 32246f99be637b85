"""From data to a certified model."""

from collections.abc import Mapping, Sequence
from inspect import signature
from typing import Any, Literal, Unpack

from vicinal.api.model import Model
from vicinal.base.checks import checked_seed
from vicinal.base.errors import InputError
from vicinal.base.files import PathLike, user_path
from vicinal.base.wording import option
from vicinal.data.dataset import UNNAMED_TEST_DATA, Dataset, Task
from vicinal.data.match import read_labeled_rows
from vicinal.data.options import FileOptions, Kind, checked_format
from vicinal.data.pictures.files import WantedSize
from vicinal.data.pretrained import open_embedder
from vicinal.data.read import read_training_data
from vicinal.model import arguments
from vicinal.model.fitting import Choices, fit_and_certify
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

    Test rows are set aside first, with related rows kept together. The distance, k and the
    neighbors' weights are learned from the other rows, without identifiers or columns that leak
    the target. The model is then tested once. Nothing is written: `Model.save` stores the model,
    and `diagnose` makes the report.

    Parameters
    ----------
    data : path, data frame or array-like
        A table (delimited text, Excel, Parquet, JSON or ARFF), an .npy, .npz, IDX or LIBSVM file,
        a pandas or polars frame, an array, a dict of columns or a list of dicts. Or a folder with
        a subfolder of pictures or .txt files for each class, or a list of paths or Pillow images.
    y : path or array-like, optional
        One label or value for each row, paired by position, if `data` does not hold them.
    target : str or int, optional
        The column to predict, by default the last. Unnamed columns are named 1, 2, 3, ...
    test : path, data frame or array-like, optional
        Rows to test on. All of `data` is then used for training. By default, 20% to 30% of `data`
        is held out, up to 50,000 rows.
    test_labels : path or array-like, optional
        The labels of `test`, if it does not hold them.
    drop : column name or sequence of them
        Columns to leave out.
    trust : column name or sequence of them
        Columns to keep that would be dropped as a leak or as uninformative text. A leak is safe
        only if it is known at prediction time.
    kinds : mapping of column name to {"number", "category", "text", "date"}, optional
        How to read these columns, in place of the guess. They are then dropped only as a leak, or
        if they get no weight.
    group : str or int, optional
        A column, such as a patient's number, whose rows stay on one side of the split. It is not
        a feature, and the bound is then for new groups.
    time : str or int, optional
        A column of dates or numbers. The latest rows are the test rows, and the bound is then for
        that period only.
    split : {"random", "ordered"}, optional
        Test on random rows, or on the last ones. By default the test is on the latest rows if the
        target changes with a date, and rows that seem related stay on one side.
    refit : bool, optional
        Whether the test rows join the saved model afterward. By default they do after a split by
        time or by detected groups, and where classes have very few rows. `Guarantee.covers` then
        says that the bound is for the model as it was tested.
    class_weight : {"balanced"}, optional
        Tune for and bound the mean of the classes' errors, so that a rare class counts fully.
        Give at most one of `class_weight`, `costs` and `min_recall`. They change the predictions,
        and do not bias the probabilities.
    costs : mapping of class to float, optional
        The cost of missing a row of each class, as in ``{"Yes": 5}``, where others cost 1. The
        model predicts the class with the largest probability times cost.
    min_recall : mapping of one class to float, optional
        The recall to guarantee, as in ``{"Yes": 0.9}``, which needs at least 36 test rows of that
        class. `Evaluation.recall` also bounds the false positive rate.
    task : {"classification", "regression"}, optional
        By default, text, up to 20 whole numbers, and labels numbered from 0 or 1 are classes.
    size : int, or pair of int, optional
        The longer side to which pictures are resized, or their width and height. By default it
        is their typical size, reduced to at most 16,384 values.
    embed : str or path, optional
        A pretrained ONNX model that turns the texts or pictures into vectors, on the CPU: a
        Hugging Face name ("owner/model" or "owner/model@revision"), a folder or an .onnx file.
        It needs the `embed` extra. Vectors are cached on disk, unless the environment variable
        `VICINAL_CACHE` is "off", and it may also name the cache's folder.
    prompt : str, optional
        A prefix for each text that is embedded, such as "query: " for the e5 models. It is stored
        in the model. By default it is the embedder's own, if it has one.
    search_recall : float, optional
        Predict faster on large data, by finding only this share of the nearest rows, such as 0.95.
        The search is fixed before the test, so the guarantee covers what it misses.
    confidence : float, default=0.95
        The bound is true with at least this probability, which is from 0.5 to below 1.
    seed : int, default=0
        Seeds the split and the training. Trying several seeds or options and keeping the best
        voids the guarantee, until `Model.evaluate` tests that model on new rows.
    **file_options
        How the file is written, in place of a guess: `encoding` (such as "cp1251"), `sheet` (a
        name, or a number from 1), `header` (bool), `separator`, `decimal` ("." or ","),
        `day_first` (bool), `skip` (a number of lines) and `missing` (a list of values that mean
        missing, such as [-9999]).

    Returns
    -------
    Model

    Raises
    ------
    InputError
        If the input cannot be used. It is a `ValueError` that says what to change.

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
    arguments.check_protocol(data, y, confidence, split, time, task, test, test_labels)
    arguments.check_decision(costs, min_recall, class_weight)
    recall, seed = check_recall(search_recall), checked_seed(seed)
    if not isinstance(refit, bool | None):
        raise InputError(f"refit must be True, False or None, not {refit!r}.")
    if not isinstance(prompt, str | None):
        raise InputError(f"The prompt must be a text, such as 'query: ', not {prompt!r}.")
    if prompt and embed is None:
        raise InputError(
            f"A prompt is for an embedder. Name one with {option('embed')}, or leave it out."
        )
    columns = arguments.checked_columns(target, drop, kinds, group, time)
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

    trusted = arguments.checked_trust(trust, rows.schema.used)
    classes = range(len(rows.schema.target.classes))
    priced = arguments.by_class_number(costs or {}, rows.schema.target, "costs")
    sought = arguments.by_class_number(min_recall or {}, rows.schema.target, "min_recall")
    choices = Choices(
        float(confidence),
        seed,
        split,
        class_weight is not None,
        recall,
        refit,
        trusted,
        costs=tuple(priced.get(each, 1.0) for each in classes if priced),
        min_recall=next(iter(sought.items()), None),
    )
    fitted = fit_and_certify(rows, choices, None if test is None else read_test)
    # The model's own name for a folder is relative, and this process may change directory.
    is_local = embedder is not None and not embedder.record.revision
    return Model(fitted, user_path(embed).absolute() if embed and is_local else None)

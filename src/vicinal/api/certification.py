"""`certify`, which bounds any model's error, and the `Certification` that it returns."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from inspect import signature
from types import SimpleNamespace
from typing import Any, Unpack

import numpy as np

from vicinal.api import any_estimator, any_predictions
from vicinal.api.fitting import ColumnName
from vicinal.base.checks import checked_seed
from vicinal.base.errors import InputError
from vicinal.base.wording import counted, option
from vicinal.data.dataset import UNNAMED_DATA, UNNAMED_TEST_DATA, Dataset, Task
from vicinal.data.formats.detect import open_source
from vicinal.data.formats.frames import check_same_order
from vicinal.data.match import open_new_rows, read_labeled_rows
from vicinal.data.options import FileOptions, Kind, checked_format
from vicinal.data.read import expected_of, read_training_data
from vicinal.data.spelling import name_key
from vicinal.data.table import Source
from vicinal.findings.baselines import show as baselines
from vicinal.findings.confusion import show as confusion
from vicinal.findings.context import ReportContext
from vicinal.findings.finding import Records
from vicinal.findings.residuals import show as residuals
from vicinal.learning.distances.plain import ZScores
from vicinal.learning.predictor import Predictor
from vicinal.learning.tuning import Tuning
from vicinal.learning.vote_tuning import Vote
from vicinal.learning.words import learn_vocabulary
from vicinal.model import arguments
from vicinal.model.fitted import Fitted
from vicinal.model.fitting import Choices, Setup, set_aside
from vicinal.model.guarantee import certify as bounds
from vicinal.model.guarantee.baseline import with_baseline
from vicinal.model.guarantee.records import Evaluation, Guarantee
from vicinal.model.guarantee.trials import whole_trial
from vicinal.model.privacy import without_folders
from vicinal.model.split.plan import plan_split
from vicinal.model.split.structure import Order
from vicinal.render.export import as_data
from vicinal.render.page.content import Plot
from vicinal.render.summary import brief_result, fit_json, setup_lines
from vicinal.render.text import WIDTH, Line, paragraphs, quoted

_MOST_CONFUSIONS = 3
_ROWS_FOR_SCALES = 2000


class Certification:
    """The test of a model from any library, made by `certify`. It prints as a summary.

    Attributes
    ----------
    evaluation : Evaluation
        The test's estimates, class bounds and scores.
    guarantee : Guarantee
        The bound, with its conditions.
    estimator : sklearn.pipeline.Pipeline or None
        The model that the bound belongs to, for new rows in the form of the data. Its first step
        takes their columns, and its last is the fitted clone. None for predictions.
    findings : namespace
        `confusion`, `residuals` and `rivals` (the baselines), as in `Report.findings`. One that
        does not apply is None. They are measured on first use, since the baselines take a while.
    """

    def __init__(self, setup: Setup, tested: bounds.Tested, evaluation: Evaluation, estimator: Any):
        self._setup, self._tested = setup, tested
        self.evaluation, self.estimator = evaluation, estimator

    @property
    def guarantee(self) -> Guarantee:
        return self.evaluation.guarantee

    @property
    def findings(self) -> SimpleNamespace:
        return SimpleNamespace(**{each.key: record for each, record in self._records.items()})

    def to_dict(self) -> dict[str, Any]:
        """Return the object that ``vicinal certify --json`` prints."""
        result = fit_json(self._fitted)
        result |= {"model": self._model_name, "dropped": result.pop("columns")["dropped"]}
        if self.estimator is None:  # Only the model's maker knows its split and its columns.
            rows = (self._setup.given or self._setup.plan.data).examples
            result |= {"rows": len(rows), "split": None, "dropped": None}
        return result | {each.key: as_data(record) for each, record in self._records.items()}

    def summary(self, width: int = WIDTH) -> str:
        """Give the result, the findings and the data as text, in lines of at most `width`."""
        parts = brief_result(self.evaluation), self._finding_lines(), self._setup_lines()
        return paragraphs(parts, width)

    def __str__(self) -> str:
        return self.summary()

    def __repr__(self) -> str:
        return f"<vicinal.Certification of a model of {self._tested.target.name!r}>"

    def _repr_pretty_(self, printer: Any, _cycle: bool) -> None:
        printer.text(str(self))

    @property
    def _model_name(self) -> str | None:
        if self.estimator is None:
            return None
        steps = getattr(self.estimator[-1], "steps", self.estimator.steps[-1:])
        return ", then ".join(type(step).__name__ for _, step in steps if hasattr(step, "fit"))

    @property
    def _has_training_rows(self) -> bool:
        return self.estimator is not None or self._setup.given is not None

    def _setup_lines(self) -> Iterator[Line]:
        for heading, text in setup_lines(self._fitted, brief=True):
            if heading == "Data" and not self._has_training_rows:
                source = self._setup.plan.data.name
                named = f" from {source}" * (source != UNNAMED_DATA)
                yield heading, f"{counted(self.evaluation.rows, 'prediction')}{named}"
            elif heading in ("Data", "Target", "Note"):
                yield heading, text
            elif self._model_name and heading in ("Dropped", "Model"):
                yield heading, text if heading == "Dropped" else self._model_name

    def _finding_lines(self) -> Iterator[Line]:
        fitted, records = self._fitted, self._records
        if by_class := records[confusion.FINDING]:
            wrong = [pair for pair in by_class.pairs if pair.true not in (None, pair.predicted)]
            if shown := [
                f"{quoted(each.true)} for {quoted(each.predicted)} ({counted(each.rows, 'row')})"
                for each in wrong[:_MOST_CONFUSIONS]
            ]:
                yield "Mistakes", f"Most often, the model mistook {', then '.join(shown)}."
        if by_value := records[residuals.FINDING]:
            blocks = residuals.FINDING.blocks(by_value, fitted, False)
            if said := [each.conclusion for each in blocks if isinstance(each, Plot)]:
                yield "Residuals", " ".join(said)
        if rivals := records[baselines.FINDING]:
            yield from baselines.summary(rivals, fitted)

    @cached_property
    def _records(self) -> Records:
        context = ReportContext(self._fitted)
        # Baselines that lacked some of the model's columns would flatter it.
        schema = self._fitted.schema
        has_columns = bool(schema.used) and any_predictions.ABSENT not in schema.dropped.values()
        can_compare = self._has_training_rows and has_columns
        return {
            each: context.record(each.measure)
            if can_compare or each is not baselines.FINDING
            else None
            for each in (confusion.FINDING, residuals.FINDING, baselines.FINDING)
        }

    @cached_property
    def _fitted(self) -> Fitted:
        """The record that findings read. Its untuned predictor only holds the training rows."""
        (plan, leaks, given, trial), target = self._setup, self._tested.target
        rows, schema = plan.training, replace(plan.data.schema, target=target)
        distance = ZScores.of(rows.features.take(slice(_ROWS_FOR_SCALES)), len(rows))
        distance = replace(distance, vocabulary=learn_vocabulary(rows.features.texts))
        fitted = Fitted(
            schema=schema,
            as_read=schema,
            predictor=Predictor(rows, distance, Vote(1, 0, 0.0, "first"), target),
            tuning=Tuning(0, np.empty(0), np.empty(0)),
            provenance=plan.provenance(given),
            test=trial.examples,
            evaluation=self.evaluation,
            calibration=trial.samples,
            trained_groups=plan.training_groups(),
            leaks=leaks,
            separation=plan.separation,
        )
        vars(fitted)["test_answers"] = self._tested.answers
        return fitted


def certify(
    data: Any,
    y: Any = None,
    *,
    target: ColumnName | None = None,
    model: Any = None,
    predictions: Any = None,
    train: Any = None,
    test: Any = None,
    test_labels: Any = None,
    drop: ColumnName | Sequence[ColumnName] = (),
    trust: ColumnName | Sequence[ColumnName] = (),
    kinds: Mapping[Any, Kind] | None = None,
    group: ColumnName | None = None,
    time: ColumnName | None = None,
    split: Order | None = None,
    task: Task | None = None,
    confidence: float = 0.95,
    seed: int = 0,
    **file_options: Unpack[FileOptions],
) -> Certification:
    """Bound the error on new rows of a scikit-learn estimator, or of any model's predictions.

    An estimator is cloned, fitted on the rows that `fit` would train on, and tested once on the
    others. Trying several and keeping the best voids the bound, so give a `GridSearchCV` and let
    it choose on the training rows. If its `cv` is a group splitter, it gets the split's groups.

    With predictions, every row is a test row, and the bound holds only if these rows had no part
    in training or choosing the model. That is the way to certify a model that is already fitted.

    Parameters
    ----------
    data : path, data frame or array-like
        A table or an array, as for `fit`.
    y : path or array-like, optional
        One label or value for each row, if `data` does not hold them.
    target : str or int, optional
        The column of true answers, by default the last.
    model : estimator, optional
        A scikit-learn estimator or pipeline. One with a `ColumnTransformer` gets every column that
        is not in `drop`, and has no bound if shuffling shows that it relies on a leak or an
        identifier. Any other gets no such column, and gets the rest encoded (z-scores, one-hot
        and TF-IDF) if it cannot take them as they are.
    predictions : str, int or array-like, optional
        In place of `model`: the column that holds a model's classes or values, or one for each row.
        Probabilities and blanks are refused, and a class that the target lacks counts as wrong.
    train : path, data frame or array-like, optional
        The rows that the model of the `predictions` was trained on, with their target. Rows of
        `data` that are equal or related to them are left out, a leak among their columns voids
        the bound, and baselines are fitted to them for comparison.
    test, test_labels : optional
        For `model`, rows to test on, as for `fit`.
    drop : column name or sequence of them
        Columns that the model does not use.
    trust : column name or sequence of them
        Leaks or identifiers that the model may use, since they are known at prediction time.
    kinds, group, time, split : optional
        As for `fit`.
    task : {"classification", "regression"}, optional
        By default it follows the estimator, or else the target's values.
    confidence : float, default=0.95
        The bound is true with at least this probability.
    seed : int, default=0
        Seeds the split, and each `random_state` of the estimator that is None.
    **file_options
        How the files are written, as for `fit`.

    Returns
    -------
    Certification

    Raises
    ------
    InputError
        If the input cannot be used. It is a `ValueError` that says what to change.

    Examples
    --------
    >>> import numpy as np, vicinal
    >>> from sklearn.linear_model import LogisticRegression
    >>> X = np.random.default_rng(0).normal(size=(1000, 2))
    >>> result = vicinal.certify(X, X[:, 0] > 0, model=LogisticRegression())
    >>> result.guarantee.bound < 0.05
    True
    >>> result.estimator.predict([[1.5, 0.0]]).tolist()
    [True]
    """
    file_format = checked_format(file_options, signature(certify).parameters)
    arguments.check_protocol(data, y, confidence, split, time, task, test, test_labels)
    check_same_order(data, y)
    check_same_order(test, test_labels)
    columns = arguments.checked_columns(target, drop, kinds, group, time)
    _check_roles(model, predictions, train, test, y, columns["target"])
    seed, confidence = checked_seed(seed), float(confidence)
    task = task if model is None else any_estimator.task_of(model, task)
    expected = expected_of(columns["target"], columns["kinds"])
    source = open_source(data, UNNAMED_DATA, file_format, expected)

    def read(rows: Source) -> tuple[Dataset, Choices]:
        found = read_training_data(
            rows, y, **columns, task=task, file_format=file_format, needs_features=model is not None
        )
        names = [*found.schema.used, *found.schema.dropped]
        return found, Choices(confidence, seed, split, trust=arguments.checked_trust(trust, names))

    if model is not None:
        dataset, choices = read(source)
        own = tested_on = any_estimator.Rows(data, source)
        if test is not None:
            opened = open_new_rows(test, dataset.schema, name=UNNAMED_TEST_DATA)
            tested_on = any_estimator.Rows(test, opened)
        setup = _set_aside(
            dataset, choices, None if test is None else tested_on.source, test_labels
        )
        estimator, setup, tested = any_estimator.train_and_test(
            model, dataset, setup, own, tested_on, choices.trust
        )
    else:
        source, cells = any_predictions.take_predictions(data, source, predictions)
        if train is None:
            dataset, choices = read(source)
            plan = plan_split(without_folders(dataset), seed, split, hold_out=False)
            setup = Setup(plan, plan.leaks(choices.trust), None, whole_trial(plan))
        else:
            known = open_source(train, "the training data", file_format, expected)
            dataset, choices = read(any_predictions.without_column(known, predictions))
            dataset, leaks = any_predictions.comparable_rows(dataset, source, choices)
            setup = _set_aside(dataset, choices, source, None, known)
            setup = setup._replace(leaks=setup.leaks + leaks)
        estimator, (setup, tested) = None, any_predictions.tested_rows(setup, source, cells)
        if train is not None:
            setup, tested = any_predictions.without_overlap(setup, tested, confidence)
    evaluation = bounds.certify(tested, setup.trial, confidence, False)
    if model is not None or train is not None:
        evaluation = with_baseline(evaluation, setup.plan, setup.given)
    if model is None:
        evaluation = any_predictions.with_condition(evaluation, train is not None)
    return Certification(setup, tested, evaluation, estimator)


def _set_aside(
    data: Dataset, choices: Choices, test: Source | None, labels: Any, train: Source | None = None
) -> Setup:
    def read_test(training: Dataset) -> Dataset:
        groups = training.groups.values()
        rows = read_labeled_rows(
            test, labels, training.schema, name=UNNAMED_TEST_DATA, trained_groups=groups
        )
        return any_predictions.without_known_ids(rows, test, train) if test and train else rows

    return set_aside(data, choices, None if test is None else read_test)


def _check_roles(
    model: Any, predictions: Any, train: Any, test: Any, y: Any, target: str | None
) -> None:
    if (model is None) == (predictions is None):
        raise InputError(
            f"Give either an estimator as {option('model')}, or a model's answers as "
            f"{option('predictions')}."
        )
    if model is not None and train is not None:
        raise InputError(
            f"{option('train')} is for {option('predictions')}. To train an estimator on one file "
            f"and test it on another, give the first as the data and the other as {option('test')}."
        )
    if model is None and test is not None:
        raise InputError(
            f"With {option('predictions')}, the data is the test. Leave out {option('test')}, and "
            f"give any training rows to {option('train')}."
        )
    if train is not None and (y is not None or target is None):
        raise InputError(
            f"With {option('train')}, both tables must hold the true answers. Name their column "
            f"with {option('target')}."
        )
    if isinstance(predictions, str | int) and name_key(str(predictions)) == name_key(target or ""):
        raise InputError(
            f"{option('target')} and {option('predictions')} name the same column. Give the true "
            "answers to the first, and the model's to the second."
        )

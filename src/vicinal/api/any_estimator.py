"""Training a scikit-learn estimator under the protocol, and deciding what it is given."""

from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.compose import ColumnTransformer
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import check_is_fitted, has_fit_parameter

from vicinal.api.any_predictions import positions_in, read_answers
from vicinal.base.arrays import Array, Floats, Integers, error_unit, is_sparse
from vicinal.base.errors import InputError
from vicinal.base.wording import option
from vicinal.data.assembly import reasons
from vicinal.data.dataset import Dataset, Schema, Target, Task
from vicinal.data.formats.frames import wrap_labels
from vicinal.data.table import RawArray, Source
from vicinal.estimators.column_steps import encoding_step, reading_step
from vicinal.findings.losses import Scorer
from vicinal.model.fitting import Setup
from vicinal.model.guarantee.certify import Tested, metric_for
from vicinal.model.split.leaks import leak_caveats

_NAMES_OF_ROWS = ("identifier", "row number", "group")
_AS_ASKED = "as asked"
_ANSWER = "the estimator's answer"
_CHANCE = 0.01
_ENCODED = (
    "The estimator cannot take these columns as they are, so they were encoded: z-scores, one-hot "
    "categories, indicators of missing cells, and TF-IDF for text."
)
_FITTED_ANEW = (
    "The estimator was already fitted, perhaps on the test rows, so a new copy was trained, and "
    "the bound is for that copy. It holds only if these rows did not choose its settings."
)


class Rows(NamedTuple):
    """The user's own `data`, and the `source` that was read from it."""

    data: Any
    source: Source

    def own(self, rows: Integers) -> Any:
        return _safe_indexing(self.data.tocsr() if is_sparse(self.data) else self.data, rows)

    def read(self, rows: Integers) -> Source:
        source, origin = self.source, self.source.origin.take(rows)
        if isinstance(source, RawArray):
            return RawArray(source.values[rows], origin)
        columns = tuple(each.take(rows) for each in source.columns)
        return replace(source, columns=columns, origin=origin, labels=None)


class _Route(NamedTuple):
    """A way to the estimator: the form in which rows are taken, and the step that they pass."""

    take: Callable[[Rows, Integers], Any]
    step: Any
    notes: tuple[str, ...] = ()


def task_of(model: Any, task: Task | None) -> Task | None:
    """Check the estimator, and let it say what the target is."""
    methods = ("fit", "predict", "get_params")
    if isinstance(model, type) or not all(hasattr(model, name) for name in methods):
        raise InputError(
            f"{option('model')} takes a scikit-learn estimator with fit and predict, such as "
            f"LogisticRegression(), not {model!r:.60}. Give another model's answers to "
            f"{option('predictions')}."
        )
    own: Task | None = None
    with suppress(AttributeError):  # An estimator with no tags says nothing.
        own = "regression" if is_regressor(model) else None
        own = "classification" if is_classifier(model) else own
    if own and task and own != task:
        raise InputError(
            f"{type(model).__name__} is for {own}. Leave out {option('task', task)}, or give "
            f"an estimator for {task}."
        )
    return own or task


def train_and_test(
    model: Any, data: Dataset, setup: Setup, rows: Rows, test: Rows, trusted: Collection[str]
) -> tuple[Any, Setup, Tested]:
    """Train a clone, and give it with its answers. The setup gains what there is to say of it."""
    plan, trial, schema = setup.plan, setup.trial, setup.plan.data.schema
    # In the order of time, or else the user's, on which an inner TimeSeriesSplit relies.
    order = np.sort(plan.split.training)
    if timeline := plan.structure.timeline:
        order = order[np.argsort(timeline.times[order], kind="stable")]
    training, target = plan.data.examples.take(order), schema.target
    y = np.array(target.classes)[training.targets] if target.classes else training.targets
    known, asked = positions_in(rows.source, training), positions_in(test.source, trial.examples)
    splitter = type(getattr(model, "cv", None)).__name__
    takes_groups = has_fit_parameter(model, "groups") or "Group" in splitter
    extra = {"groups": plan.structure.groups[order]} if takes_groups else {}

    # A ColumnTransformer finds its columns by name or position, so none may go missing.
    chooses = any(isinstance(part, ColumnTransformer) for part in _parts(model))
    unread = {
        name: why for name, why in schema.dropped.items() if name not in trusted or why == _AS_ASKED
    }
    withheld = {name: why for name, why in unread.items() if why == _AS_ASKED or not chooses}
    features = filter(data.schema.is_feature, data.schema.names or data.schema.used)
    names = [name for name in features if name not in withheld]
    offered = schema if withheld and data.schema.row_shape else data.schema
    routes = [*_routes(offered, names, rows, test)]
    if not chooses:
        routes.append(_Route(Rows.read, encoding_step(schema), (_ENCODED,)))
    errors: list[Exception] = []
    for route in routes:
        copy = _unfitted_copy(model, plan.seed)
        try:
            copy.fit(route.step.fit_transform(route.take(rows, known)), y, **extra)
            X = route.step.transform(route.take(test, asked))
            predicted = copy.predict(X)
            break
        except (ValueError, TypeError, LookupError, AttributeError) as error:
            errors.append(error)
    else:
        raise _failure(model, errors, withheld) from errors[0]

    notes = [*route.notes, *[_FITTED_ANEW] * _is_fitted(model)]
    target, answers = read_answers(wrap_labels(predicted, _ANSWER), target, notes)
    tested = Tested(target, training.targets, answers, _probabilities(copy, X, target))
    leaks = [leak for leak in setup.leaks if not (leak.dropped and chooses)]
    trial = replace(
        trial, notes=(*trial.notes, *notes), caveats=(*leak_caveats(leaks), *trial.caveats)
    )
    if chooses and not trial.refusal:
        suspects = {name: why for name, why in unread.items() if why in ("leak", *_NAMES_OF_ROWS)}
        places = {names.index(name): (name, why) for name, why in suspects.items() if name in names}
        trial = replace(trial, refusal=_reliance(copy, X, tested, trial.examples.targets, places))
    withheld = schema.dropped if _ENCODED in route.notes else withheld
    plan = replace(plan, data=replace(plan.data, schema=replace(schema, dropped=withheld)))
    estimator = Pipeline([("columns", route.step), ("model", copy)])
    return estimator, setup._replace(plan=plan, trial=trial), tested


def _routes(schema: Schema, names: list[str], rows: Rows, test: Rows) -> Iterator[_Route]:
    """The user's own rows where the columns can be taken from them, and else those rows as read."""
    data, everything = rows.data, [*(schema.names or schema.used)]
    is_alike = type(data) is type(test.data)
    if is_alike and hasattr(data, "columns") and hasattr(data, "dtypes"):
        headings = [[*data.columns][everything.index(name)] for name in names]
        route = _Route(Rows.own, FunctionTransformer(itemgetter(headings)))
    elif is_alike and names == everything and _is_array_like(data):
        headings, route = [], _Route(Rows.own, FunctionTransformer())
    else:
        headings, route = [*names], _Route(Rows.read, reading_step(schema, rows.source, names))
    yield route
    if len(headings) == len(schema.texts) == 1:  # A vectorizer takes texts, and not a frame.
        yield route._replace(
            step=make_pipeline(route.step, FunctionTransformer(itemgetter(*headings)))
        )


def _is_array_like(data: Any) -> bool:
    return not isinstance(data[0], dict) if isinstance(data, list) else hasattr(data, "dtype")


def _parts(model: Any) -> list[Any]:
    parts = [model, *model.get_params(deep=True).values()]
    return [each for each in parts if hasattr(each, "fit") and not isinstance(each, type)]


def _unfitted_copy(model: Any, seed: int) -> Any:
    copy = clone(model)
    if {*map(id, _parts(copy))} & {*map(id, _parts(model))}:
        raise InputError(
            "The estimator, or a part of it, is frozen, so it may know the test rows. Give one "
            f"that can be fitted anew, or give its answers to {option('predictions')} and its "
            f"training rows to {option('train')}."
        )
    unset = [name for name, value in copy.get_params(deep=True).items() if value is None]
    seeds = [name for name in unset if name.split("__")[-1] == "random_state"]
    return copy.set_params(**dict.fromkeys(seeds, seed % 2**32))


def _is_fitted(model: Any) -> bool:
    with suppress(NotFittedError, AttributeError):
        check_is_fitted(model)
        return True
    return False


def _failure(model: Any, errors: list[Exception], withheld: dict[str, str]) -> InputError:
    first_lines = (str(each).strip().partition("\n")[0][:300].rstrip(".") for each in errors)
    why = ". With the columns in another form: ".join(dict.fromkeys(first_lines))
    lacking = f"It was not given {reasons(withheld)}. " * bool(withheld)
    if {*withheld.values()} - {_AS_ASKED}:
        lacking += f"{option('trust')} keeps a column that vicinal left out. "
    return InputError(
        f"{type(model).__name__} failed on these rows: {why}. {lacking}"
        "Change the estimator or the data so that its own fit and predict work."
    )


def _probabilities(model: Any, X: Any, target: Target) -> Floats | None:
    """Give a column to each class, also to one that the training rows lack."""
    if not (target.classes and hasattr(model, "predict_proba") and hasattr(model, "classes_")):
        return None
    own = np.asarray(model.predict_proba(X), np.float64)
    probabilities = np.zeros((len(own), len(target.classes)))
    probabilities[:, read_answers(wrap_labels(model.classes_, "classes_"), target, [])[1]] = own
    return probabilities if np.isfinite(own).all() else None


def _reliance(
    model: Any, X: Any, tested: Tested, truth: Array, suspects: dict[int, tuple[str, str]]
) -> str | None:
    """Say so if the model reads a leak or gains from an identifier, as shuffling the column shows.

    To withhold a bound because of what the test rows show cannot make a wrong one likelier.
    """
    metric, rows = metric_for(tested.target, False), np.arange(len(truth))
    scorer = Scorer(metric, truth, error_unit(truth), rows)
    for place, (name, why) in suspects.items():
        predicted = model.predict(_shuffled(X, place, np.random.default_rng(0).permutation(rows)))
        _, answers = read_answers(wrap_labels(predicted, _ANSWER), tested.target, [])
        sign, p_value = scorer.paired_test(scorer.losses(answers), scorer.losses(tested.answers))
        if why == "leak" and not np.array_equal(answers, tested.answers):
            found = f"The model uses {name!r}, which gives the target away"
        elif sign > 0 and p_value < _CHANCE:
            found = f"The model gains from {name!r}, which only names or numbers the rows"
        else:
            continue
        return (
            f"{found}, so its error here may say nothing about new rows. Take that column out of "
            "the pipeline, or if it tells as much at prediction time, give "
            f"{option('trust', [name])}."
        )
    return None


def _shuffled(X: Any, place: int, order: Integers) -> Any:
    if hasattr(X, "with_columns"):
        return X.with_columns(X[:, place][order])
    X = X.copy() if hasattr(X, "shape") else np.array(X, object)
    if hasattr(X, "iloc"):
        X.isetitem(place, X.iloc[order, place].set_axis(X.index))
    else:
        X[:, [place]] = X[order][:, [place]]
    return X

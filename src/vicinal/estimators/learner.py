"""The whole learner of `vicinal.fit` as estimators, which hold no rows back."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, _fit_context
from sklearn.utils import Tags, assert_all_finite, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import (
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    validate_data,
)

from vicinal.base.checks import check_unmasked
from vicinal.base.errors import InputError
from vicinal.base.wording import listing, option
from vicinal.data.assembly import choose_columns
from vicinal.data.columns.identifiers import group_codes
from vicinal.data.dataset import Dataset, Target
from vicinal.data.formats.detect import open_source
from vicinal.data.formats.frames import wrap_labels
from vicinal.data.match import open_new_rows, read_features
from vicinal.data.options import GUESSED, Expected, Kind, checked_kinds
from vicinal.data.read import array_dataset, table_dataset
from vicinal.data.table import RawArray
from vicinal.estimators.inputs import checked_rows
from vicinal.learning.predictor import Answers
from vicinal.model.fitting import tune
from vicinal.model.guarantee.uncertainty import with_uncertainty
from vicinal.model.privacy import left_out, uninformative_texts
from vicinal.model.split.plan import plan_split, split_notes

# No heading of a column is blank, so this one is free.
_GROUPS = " "


class _Learner(BaseEstimator):
    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "kinds": [Mapping, None],
        "random_state": ["random_state"],
    }

    def __init__(self, *, kinds: Mapping[Any, Kind] | None = None, random_state: Any = 0):
        self.kinds = kinds
        self.random_state = random_state

    @_fit_context(prefer_skip_nested_validation=True)
    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Read the columns, learn the distance and the vote from all rows, and return self.

        Parameters
        ----------
        X : data frame or array-like of shape (rows, columns)
            Numbers, categories, dates and text, with any cell missing. Sparse rows are made dense.
        y : array-like of shape (rows,)
        groups : array-like of shape (rows,), optional
            In tuning, a row is never predicted from rows of its own group. These groups replace
            those of any identifier column. Duplicates are detected with or without them.
        """
        check_unmasked(y=y, groups=groups)
        rows, y = self._checked(X, reset=True), column_or_1d(y, warn=True)
        check_consistent_length(rows, y, groups)
        assert_all_finite(y, input_name="y")
        if len(y) < 2:
            raise InputError(f"{type(self).__name__} cannot learn from 1 sample. Give more rows.")
        data = self._read(rows, *self._targets(y))
        if groups is not None:
            codes = {_GROUPS: group_codes(wrap_labels(groups, "groups"))}
            data = replace(data, schema=replace(data.schema, group=_GROUPS), groups=codes)
        seed = int(check_random_state(self.random_state).randint(2**31 - 1))
        plan = plan_split(data, seed, None, hold_out=False)
        plan = replace(plan, data=left_out(plan.data, uninformative_texts(plan, ())))
        schema, balanced = plan.data.schema, plan.synthetic > 0
        predictor, _ = tune(plan.training, schema, plan.separation, balanced=balanced, seed=seed)
        if schema.target.classes:
            predictor = with_uncertainty(predictor, plan.separation, schema, seed)
        self._schema, self._predictor = schema, predictor
        self.n_neighbors_, self.dropped_ = predictor.k, dict(schema.dropped)
        self.notes_ = split_notes(plan)
        if counters := [name for name, why in schema.dropped.items() if why == "row number"]:
            warnings.warn(
                f"{listing(counters)} only counts the rows, so it was left out. To use it, give "
                f"{option('kinds', {counters[0]: 'number'})}.",
                stacklevel=2,
            )
        return self

    def _targets(self, y: NDArray[Any]) -> tuple[Target, NDArray[Any]]:
        raise NotImplementedError

    def _checked(self, X: Any, *, reset: bool) -> Any:
        if not hasattr(X, "columns"):
            return checked_rows(self, X, "gower", reset=reset)  # which takes any cells
        return validate_data(self, X, reset=reset, skip_check_array=True)

    def _read(self, X: Any, target: Target, targets: NDArray[Any]) -> Dataset:
        source, kinds = open_source(X, "X", GUESSED, Expected()), checked_kinds(self.kinds)
        every_row = np.ones(len(targets), bool)
        if isinstance(source, RawArray) and not kinds:
            return array_dataset(source, every_row, target, targets, [])
        table = source.as_table()
        roles = choose_columns(table, None, (), kinds)
        return table_dataset(table, every_row, roles, target, targets, [])

    def _answers(self, X: Any, *, with_shares: bool = False) -> Answers:
        check_is_fitted(self)
        rows = self._checked(X, reset=False)
        features = read_features(open_new_rows(rows, self._schema, name="X"), self._schema, [])
        return self._predictor.answer(features, with_shares=with_shares, nearest_only=True)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.sparse = True
        return tags


class Classifier(ClassifierMixin, _Learner):
    """The classifier of `vicinal.fit` as an estimator, which is trained on every row.

    It decides what each column means, learns a distance, and tunes the neighbors' vote. It holds no
    rows back, so it has no guarantee, and it does not look for leaks: `vicinal.certify` adds both.
    If it finds rows made by SMOTE, it leaves them out and weights the classes, so `predict` can
    differ from the most probable class. A pickle holds the training rows, and is only for the
    release that wrote it.

    Parameters
    ----------
    kinds : mapping of column name to {"number", "category", "text", "date"}, optional
        The kinds of some columns, in place of the guess. An array's columns are named 1, 2, 3, ...
    random_state : int, RandomState or None, default=0
        Fixes the folds and the batches.

    Attributes
    ----------
    n_neighbors_ : int
        How many neighbors vote.
    dropped_ : dict of str to str
        The columns that were left out, such as identifiers, each with the reason.
    notes_ : tuple of str
        What was skipped or assumed in reading the rows.
    classes_, n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> import numpy as np, pandas as pd, vicinal
    >>> X = pd.DataFrame({"size": np.random.default_rng(0).normal(size=90), "shop": [*"abc"] * 30})
    >>> model = vicinal.Classifier().fit(X, np.where(X["size"] > 0, "large", "small"))
    >>> model.predict(pd.DataFrame({"size": [1.5], "shop": [None]})).tolist()
    ['large']
    """

    def predict(self, X: Any) -> NDArray[Any]:
        """Return each row's class."""
        numbers = self._answers(X).values
        return self.classes_[numbers]

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """Return the classes' shares of the vote, smoothed toward their prior so that none is 0."""
        answers = self._answers(X, with_shares=True)
        return self._predictor.probabilities(answers)

    def _targets(self, y: NDArray[Any]) -> tuple[Target, NDArray[Any]]:
        check_classification_targets(y)
        self.classes_, numbers = np.unique(y, return_inverse=True)
        return Target("y", "classification", tuple(range(len(self.classes_)))), numbers


class Regressor(RegressorMixin, _Learner):
    """The regressor of `vicinal.fit` as an estimator, which is trained on every row.

    It has no guarantee. Its parameters, attributes and limits are those of `Classifier`.

    Examples
    --------
    >>> import numpy as np, vicinal
    >>> X = np.random.default_rng(0).normal(size=(200, 3))
    >>> vicinal.Regressor().fit(X, 2 * X[:, 0]).predict([[0.5, 0, 0]]).round(1).tolist()
    [1.0]
    """

    def predict(self, X: Any) -> NDArray[np.float64]:
        """Return each row's value, which never leaves the range of the training targets."""
        return self._answers(X).values

    def _targets(self, y: NDArray[Any]) -> tuple[Target, NDArray[Any]]:
        values = y.astype(np.float64)
        assert_all_finite(values, input_name="y")
        return Target("y", "regression"), values

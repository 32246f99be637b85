"""The learned distance as a pipeline step."""

import re
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
    _fit_context,
)
from sklearn.utils import Tags, _safe_indexing, check_random_state
from sklearn.utils._param_validation import StrOptions
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import (
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    validate_data,
)

from vicinal.base.checks import check_unmasked
from vicinal.base.errors import InputError
from vicinal.data.dataset import UNKNOWN, Features
from vicinal.data.spelling import UNSPACED
from vicinal.learning.distance_tuning import choose_distance
from vicinal.learning.distances.base import SearchMetric
from vicinal.learning.training_set import TrainingSet, numbered_groups
from vicinal.model.split.duplicates import fingerprints

_MOST_NUMBERED_CLASSES = 20
_ROWS_PER_CLASS = 5
_FEWEST_TEXTS = 10
# In scripts that leave no spaces, about three characters make a word.
_WORD = re.compile(rf"[{UNSPACED}]{{1,3}}|\S+")


class LearnedDistance(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Map rows to vectors whose nearest neighbors tend to share their target.

    This is the distance of `vicinal.fit`, and takes the place of scikit-learn's
    `NeighborhoodComponentsAnalysis`. It also takes regression targets, categories and missing
    cells. From about 80 distinct rows it learns a weight and a rising curve for each column and,
    from about 530 under Euclidean distance, a full linear map. It keeps them only if they beat
    plain scaling on held-out rows. It has seen `y`, so a later step's leave-one-out score on the
    same rows is optimistic: cross-validate the whole pipeline.

    Parameters
    ----------
    metric : {"euclidean", "manhattan"}, default="euclidean"
        The distance by which the vectors will be compared. Give the next step the same one.
    task : {"auto", "classification", "regression"}, default="auto"
        "auto" means classification if `y` is text or has two whole values. So it does if `y` has up
        to 20 whole values, or counts from 0 or 1 with no gap, and has five rows a value on average.
        Ratings and counts can meet that rule, so give "regression" for those.
    categorical_features : array-like of int or str, optional
        The positions or names of the columns that hold categories, as numbers or text. A data
        frame's columns of text or of the type `category` are categories in any case, but one
        of free text is refused unless it is named here or has that type.
    class_weight : {"balanced"}, optional
        Let every class count equally.
    random_state : int, RandomState or None, default=0
        Fixes the held-out rows and the batches.

    Attributes
    ----------
    scaling_ : {"z-score", "shared", "weighted", "mapped"}
        The candidate that won: standardized numbers, numbers at their relative sizes, learned
        weights and curves, or those followed by a linear map.
    task_ : {"classification", "regression"}
        What the target was taken for.
    categories_ : dict of int to list
        The levels of each category column, by the column's position.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.pipeline import make_pipeline
    >>> from vicinal import KNeighborsClassifier, LearnedDistance
    >>> X = np.random.default_rng(0).normal(size=(600, 20))
    >>> y = X[:, 0] * X[:, 1] > 0
    >>> model = make_pipeline(LearnedDistance(), KNeighborsClassifier()).fit(X[:500], y[:500])
    >>> model.score(X[500:], y[500:]) > 0.85
    True
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "metric": [StrOptions({"euclidean", "manhattan"})],
        "task": [StrOptions({"auto", "classification", "regression"})],
        "categorical_features": ["array-like", None],
        "class_weight": [StrOptions({"balanced"}), None],
        "random_state": ["random_state"],
    }

    def __init__(
        self,
        *,
        metric: SearchMetric = "euclidean",
        task: str = "auto",
        categorical_features: Any = None,
        class_weight: str | None = None,
        random_state: Any = 0,
    ):
        self.metric = metric
        self.task = task
        self.categorical_features = categorical_features
        self.class_weight = class_weight
        self.random_state = random_state

    @_fit_context(prefer_skip_nested_validation=True)
    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Learn the distance from the rows `X` and their classes or values `y`, and return self.

        A row is never predicted from rows with the same entry in `groups`, as in `GroupKFold`. By
        default, duplicate rows form a group.
        """
        check_unmasked(X=X, y=y, groups=groups)
        positions = self._category_positions(X)
        table, y = validate_data(self, X, y, ensure_min_samples=2, **_array_options(positions))
        self.categories_ = {i: list(dict.fromkeys(_levels(table[:, i]))) for i in positions}
        rows = self._features(table)
        self.task_ = _guess_task(y) if self.task == "auto" else self.task
        if self.task_ == "classification":
            classes, targets = np.unique(y, return_inverse=True)
        elif self.class_weight:
            raise InputError("class_weight needs classes. If y holds them, set the task.")
        else:
            classes, targets = np.empty(0), y.astype(np.float64)
        groups = fingerprints(rows) if groups is None else groups
        check_consistent_length(y, groups)
        codes = numbered_groups(column_or_1d(groups))
        training = TrainingSet(rows, targets, len(classes), codes, balanced=bool(self.class_weight))
        rng = np.random.default_rng(check_random_state(self.random_state).randint(2**31 - 1))
        shuffled = training.take(rng.permutation(len(y)))
        self._distance = choose_distance(shuffled, rng, self.metric).distance
        self.scaling_ = self._distance.name
        self._n_features_out = self._distance.width
        return self

    def transform(self, X: Any) -> NDArray[np.float64]:
        """Return each row's vector. Columns that the distance ignores have no coordinate.

        `X` may have missing values and unseen categories.
        """
        check_is_fitted(self)
        check_unmasked(X=X)
        table = validate_data(self, X, reset=False, **_array_options(list(self.categories_)))
        return self._distance.transform(self._features(table)).astype(np.float64)

    def _category_positions(self, X: Any) -> list[int]:
        names = list(getattr(X, "columns", ()))
        types = getattr(X, "dtypes", ()) if names else ()
        positions = {i for i, each in enumerate(types) if _is_category_type(each)}
        for column in () if self.categorical_features is None else self.categorical_features:
            if isinstance(column, str) and column in names:
                positions.add(names.index(column))
            elif np.asarray(column).dtype.kind in "iu" and 0 <= column < np.shape(X)[-1]:
                positions.add(int(column))
            else:
                raise InputError(f"categorical_features has {column!r}, which is no column of X.")
        for position, dtype in enumerate(types):
            if position not in positions and _is_text_type(dtype):
                _check_not_free_text(names[position], _safe_indexing(X, position, axis=1))
                positions.add(position)
        return sorted(positions)

    def _features(self, table: NDArray[Any]) -> Features:
        numbers = np.delete(table, list(self.categories_), axis=1)
        if numbers.dtype == object:
            numbers[_missing(numbers)] = np.nan
        numbers = numbers.astype(np.float64, copy=False)
        if np.isinf(numbers).any():
            raise InputError("X contains infinity. Replace it with a number, or with NaN.")
        categories = np.empty((len(table), len(self.categories_)), np.int32)
        for codes, (position, levels) in zip(categories.T, self.categories_.items(), strict=True):
            known = {level: code for code, level in enumerate(levels)}
            codes[:] = [known.get(level, UNKNOWN) for level in _levels(table[:, position])]
        return Features(numbers, categories)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.target_tags.required = True
        return tags


def _array_options(category_positions: list[int]) -> dict[str, Any]:
    return {"dtype": object if category_positions else np.float64, "ensure_all_finite": False}


def _is_category_type(dtype: Any) -> bool:
    return str(dtype).startswith(("category", "Categorical", "Enum"))


def _is_text_type(dtype: Any) -> bool:
    """pandas gives text the kind "O", or "U" in Arrow. polars has only names for its types."""
    return getattr(dtype, "kind", "") in ("O", "U") or str(dtype) == "String"


def _check_not_free_text(name: Any, column: Any) -> None:
    """Phrases that seldom recur would be categories that no new row has."""
    texts = [cell for cell in column.to_list() if isinstance(cell, str) and cell.strip()]
    distinct = set(texts)
    if len(distinct) < _FEWEST_TEXTS:
        return
    words = sum(len(_WORD.findall(text)) for text in distinct) / len(distinct)
    # The names of places or products have a few words too, so short phrases must be rarer.
    if words >= 3 and len(distinct) >= (0.5 if words >= 6 else 0.8) * len(texts):
        raise InputError(
            f"Column {name!r} holds free text, which LearnedDistance cannot compare. Use "
            "vicinal.fit, which compares texts, or drop the column. If its values are "
            "categories, name it in categorical_features."
        )


def _missing(cells: NDArray[Any]) -> NDArray[np.bool_]:
    import pandas as pd

    return pd.isna(cells)


def _levels(column: NDArray[Any]) -> list[Any]:
    """The cells, with None for every kind of missing value, since NaN does not equal itself."""
    return np.where(_missing(column), np.array(None), column).tolist()


def _guess_task(y: NDArray[Any]) -> str:
    if type_of_target(y, raise_unknown=True) == "continuous":
        return "regression"
    values = np.unique(y)
    if y.dtype.kind not in "iuf" or len(values) <= 2:
        return "classification"
    counted = values[0] in (0, 1) and values[-1] - values[0] == len(values) - 1
    few = len(values) <= _MOST_NUMBERED_CLASSES or counted
    return "classification" if few and len(y) >= _ROWS_PER_CLASS * len(values) else "regression"

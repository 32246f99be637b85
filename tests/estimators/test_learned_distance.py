import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.datasets import load_breast_cancer, load_diabetes, load_iris, load_wine
from sklearn.model_selection import ShuffleSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from vicinal import InputError, KNeighborsClassifier, KNeighborsRegressor, LearnedDistance


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_scikit_learn_estimator_checks(metric):
    results = check_estimator(LearnedDistance(metric=metric), on_skip=None)
    assert sum(result["status"] == "passed" for result in results) >= 40


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_it_finds_the_columns_that_matter(metric):
    X = np.random.default_rng(0).uniform(-2, 2, size=(1500, 15))
    y = np.sin(2 * X[:, 0]) + X[:, 1] ** 2
    model = make_pipeline(LearnedDistance(metric=metric), KNeighborsRegressor(metric=metric))
    assert model.fit(X[:1000], y[:1000]).score(X[1000:], y[1000:]) > 0.9
    assert model[0].task_ == "regression"


@pytest.mark.parametrize("load", [load_iris, load_wine, load_breast_cancer, load_diabetes])
@pytest.mark.slow
def test_it_keeps_up_with_plain_scaling_on_small_tables(load):
    last = KNeighborsRegressor(15) if load is load_diabetes else KNeighborsClassifier()
    splits = ShuffleSplit(10, test_size=0.3, random_state=0)
    learned, scaled = (
        cross_val_score(make_pipeline(first, last), *load(return_X_y=True), cv=splits).mean()
        for first in (LearnedDistance(), StandardScaler())
    )
    assert learned > scaled - 0.01


@pytest.mark.parametrize("kind", ["str", "category", "codes"])
def test_categories_missing_cells_and_unseen_levels(kind):
    rng = np.random.default_rng(0)
    level, x = rng.integers(40, size=900), rng.normal(size=900)
    frame = pd.DataFrame({"x": pd.array(x, "Float64"), "shop": level.astype(float)})
    frame.loc[::50, ["x", "shop"]] = None
    frame.loc[899, "shop"] = 99
    if kind != "codes":
        frame["shop"] = frame["shop"].astype(kind)
    step = LearnedDistance(categorical_features=["shop"] if kind == "codes" else None)
    model, y = make_pipeline(step, KNeighborsClassifier()), np.where(level % 2, "odd", "even")
    assert model.fit(frame[:700], y[:700]).score(frame[700:], y[700:]) > 0.95
    assert len(step.categories_[1]) == 41


def phrases(count, length, words=tuple("abcdefghijklmnop"), space=" "):
    return [space.join(row) for row in np.random.default_rng(0).choice(words, (count, length))]


@pytest.mark.parametrize(
    "texts",
    [
        phrases(200, 4),
        phrases(100, 12) * 2,
        phrases(40, 8) + [None, ""] * 80,
        phrases(200, 15, tuple("天地人山水火木金"), space=""),
    ],
)
@pytest.mark.parametrize("dtype", [None, "string", object, pd.ArrowDtype(pa.string()), "polars"])
def test_free_text_is_refused_by_name_unless_declared(texts, dtype):
    columns, y = {"x": np.arange(200.0), "review": texts}, np.arange(200) % 2
    if dtype == "polars":
        frame = pl.DataFrame(columns)
    else:
        frame = pd.DataFrame(columns | {"review": pd.Series(texts, dtype=dtype)})
    with pytest.raises(InputError, match="'review' holds free text"):
        LearnedDistance().fit(frame, y)
    assert 1 in LearnedDistance(categorical_features=["review"]).fit(frame, y).categories_


@pytest.mark.parametrize(("levels", "length"), [(400, 1), (400, 2), (400, 4), (150, 9)])
def test_many_levels_with_long_names_are_categories(levels, length):
    names = [f"{name}{number}" for number, name in enumerate(phrases(levels, length))]
    level = np.random.default_rng(0).integers(levels, size=600)
    step = LearnedDistance().fit(pd.DataFrame({"shop": np.array(names)[level]}), level % 2)
    assert len(step.categories_[0]) == len({*level})


def test_mistakes_are_named():
    X = np.random.default_rng(0).normal(size=(30, 2))
    with pytest.raises(InputError, match="no column"):
        LearnedDistance(categorical_features=[2]).fit(X, X[:, 0])
    with pytest.raises(InputError, match="needs classes"):
        LearnedDistance(class_weight="balanced").fit(X, X[:, 0])
    with pytest.raises(InputError, match="infinity"):
        LearnedDistance().fit(X, X[:, 0]).transform([[np.inf, 0]])
    with pytest.raises(ValueError, match="inconsistent"):
        LearnedDistance().fit(X, X[:, 0], groups=[1, 2])

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, check_estimator

from vicinal import Classifier, InputError, Regressor


def mixed_rows(n, seed):
    """Each of a number, a category and a text decides a third of the score."""
    rng = np.random.default_rng(seed)
    size, (is_red, is_glad) = rng.normal(size=n), rng.random((2, n)) < 0.5
    fillers = [" ".join(rng.choice([f"word{i}" for i in range(40)], 4)) for _ in range(n)]
    frame = pd.DataFrame(
        {
            "order_id": [f"A{seed}{i:04}" for i in range(n)],
            "size": np.where(rng.random(n) < 0.03, np.nan, size),
            "color": np.where(is_red, "red", "blue"),
            "review": np.where(is_glad, "very good thing ", "really bad item ")
            + pd.Series(fillers),
        }
    )
    return frame, size + 2.0 * is_red + 2.0 * is_glad - 2


@pytest.mark.parametrize("kind", [Classifier, Regressor])
@pytest.mark.slow
def test_scikit_learn_estimator_checks(kind):
    results = check_estimator(kind(), on_skip=None)
    assert sum(result["status"] == "passed" for result in results) >= 45
    check_dataframe_column_names_consistency(kind.__name__, kind())


def test_a_frame_of_mixed_columns_is_learned_and_survives_a_pickle():
    (X, y), (new, truth) = mixed_rows(400, 0), mixed_rows(300, 1)
    classifier, regressor = Classifier().fit(X, y > 0), Regressor().fit(X, y)
    assert classifier.dropped_ == {"order_id": "identifier"}
    assert classifier.score(new, truth > 0) > 0.85
    assert regressor.score(new, truth) > 0.8
    probabilities = classifier.predict_proba(new)
    assert probabilities.min() > 0
    assert_array_equal(pickle.loads(pickle.dumps(classifier)).predict_proba(new), probabilities)
    assert_array_equal(classifier.predict_proba(pl.DataFrame(new.to_dict("list"))), probabilities)
    assert np.isfinite(regressor.predict(new.assign(color="green", review=None))).all()


def test_groups_keep_tuning_from_trusting_a_rows_own_group():
    rng = np.random.default_rng(0)
    # Groups of three are too few here to be found from the values.
    groups = rng.permutation(np.arange(48) // 3)
    X = rng.normal(size=(16, 2))[groups] + rng.normal(0, 0.01, (48, 2))
    y = rng.normal(size=16)[groups]
    alone, grouped = Regressor().fit(X, y), Regressor().fit(X, y, groups=groups.astype(str))
    assert alone.score(X + 0.01, y) > 0.95
    assert grouped.n_neighbors_ > alone.n_neighbors_


@pytest.mark.slow
def test_a_search_over_a_pipeline_passes_kinds_and_groups():
    rng = np.random.default_rng(0)
    X, groups = rng.integers(30, size=(300, 1)), np.arange(300) // 5
    grid = {"classifier__kinds": [None, {1: "category"}]}
    search = GridSearchCV(make_pipeline(Classifier()), grid, cv=GroupKFold(2), error_score="raise")
    search.fit(X, X[:, 0] % 2, groups=groups, classifier__groups=groups)
    assert search.best_score_ > 0.9


def test_an_unknown_column_in_kinds_is_named():
    X, y = mixed_rows(30, 0)
    with pytest.raises(InputError, match="Did you mean 'color'"):
        Regressor(kinds={"colour": "category"}).fit(X, y)

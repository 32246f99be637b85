import numpy as np
import pytest

import vicinal
from vicinal import theory


def screening(n, seed=0):
    """One row in 20 is positive, and the classes overlap."""
    rng = np.random.default_rng(seed)
    y = (rng.random(n) < 0.05).astype(int)
    return rng.normal(size=(n, 2)) + y[:, None], y


@pytest.mark.usefixtures("quick_fit")
def test_each_class_has_its_own_error_and_bound():
    X, y = screening(600, seed=1)
    model = vicinal.fit(*screening(1000), test=X, test_labels=y)
    for label, score in enumerate(model.evaluation.classes):
        wrong = model.predict(X[y == label]) != label
        assert (score.label, score.rows, score.error) == (label, len(wrong), wrong.mean())
        bound = theory.clopper_pearson_upper(wrong.sum(), len(wrong), 0.05)
        assert score.bound == pytest.approx(bound)
        assert f"{label}: " in str(model.evaluation)
    assert model.evaluation.classes[1].error > 0.5 > 0.1 > model.guarantee.bound


@pytest.mark.usefixtures("quick_fit")
def test_a_frequent_row_is_kept_and_classes_are_bounded_twice():
    X, y = screening(1500)
    X[::3], y[::3] = -3, 0
    evaluation = vicinal.fit(X, y).evaluation
    common = evaluation.classes[0]
    assert evaluation.rows == sum(each.rows for each in evaluation.classes) == 300
    assert common.bound > theory.clopper_pearson_upper(round(common.error * 300), common.rows, 0.05)


@pytest.mark.usefixtures("quick_fit")
def test_balancing_finds_the_rare_class_and_bounds_the_mean_over_classes():
    X, y = screening(3000, seed=1)
    plain, balanced = (
        vicinal.fit(*screening(2000), test=X, test_labels=y, class_weight=weight)
        for weight in (None, "balanced")
    )
    errors = [each.error for each in balanced.evaluation.classes]
    assert balanced.evaluation.error == pytest.approx(np.mean(errors))
    assert np.mean(errors) < np.mean([each.error for each in plain.evaluation.classes]) - 0.1
    bound = theory.balanced_error_upper(np.mean(errors), np.bincount(y).tolist(), 0.05)
    assert balanced.guarantee.bound == pytest.approx(bound)
    assert "balanced error" in balanced.guarantee.sentence
    assert balanced.evaluate(*screening(500, seed=2)).metric == "balanced_error_rate"


@pytest.mark.usefixtures("quick_fit")
def test_an_untested_class_has_no_bound_and_counts_as_wrong_in_the_balanced_one():
    X, y = screening(300, seed=1)
    model = vicinal.fit(
        *screening(500), test=X[y == 0], test_labels=y[y == 0], class_weight="balanced"
    )
    assert model.to_dict()["test"]["classes"][1] == {
        "label": 1,
        "rows": 0,
        "error": None,
        "bound": None,
    }
    assert model.guarantee.bound > 0.5
    assert "1: no test rows" in model.summary()
    assert "always wrong" in str(model.guarantee)


@pytest.mark.usefixtures("quick_fit")
def test_many_classes_are_short_in_text_and_complete_in_json():
    y = np.arange(600) % 20
    model = vicinal.fit(np.random.default_rng(0).normal(size=(600, 2)) + y[:, None], y)
    assert len(model.to_dict()["test"]["classes"]) == 20
    assert "The worst 5 of 20" in model.summary(1000)
    assert str(model.evaluation).count(", at most") == 5


@pytest.mark.parametrize(
    ("options", "message"),
    [({"class_weight": {0: 2}}, "'balanced' or None"), ({"task": "regression"}, "no classes")],
)
def test_impossible_weights_are_refused(options, message):
    with pytest.raises(vicinal.InputError, match=message):
        vicinal.fit(*screening(100), **{"class_weight": "balanced"} | options)

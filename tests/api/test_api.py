import numpy as np
import pandas as pd
import pytest
from tables import rewrite, shop_rows, with_cell, write

import vicinal
from vicinal import InputError

X = np.random.default_rng(0).normal(size=(100, 2))
RIGHT = X[:, 0] > 0


@pytest.fixture
def shop(tmp_path):
    return write(tmp_path / "shop.csv", shop_rows())


def test_a_path_a_frame_and_separate_labels_give_one_model(shop):
    frame = pd.read_csv(shop)
    expected = vicinal.fit(shop).predict_proba(shop)
    for model in (vicinal.fit(frame), vicinal.fit(frame.iloc[:, :-1], frame["outcome"])):
        assert np.array_equal(model.predict_proba(frame), expected)


def test_new_rows_come_in_any_form(shop):
    model = vicinal.fit(shop)
    record = {"change": 4.0, "amount": 8000, "city": "Paris"}
    forms = [record, [record], pd.DataFrame([record]), [["Paris", 8000, 4.0]]]
    assert [model.predict(rows).tolist() for rows in forms] == [["kept"]] * 4


@pytest.mark.parametrize(
    "labels", [(False, True), (-5, 2**60 + 1), ("007", "7"), ("0", "1"), np.float32([0.1, 0.2])]
)
def test_labels_come_back_with_their_type(tmp_path, labels):
    y = np.array(labels)[RIGHT.astype(int)]
    vicinal.fit(X, y).save(tmp_path / "model")
    model = vicinal.load(tmp_path / "model")
    answers = model.predict([[-2, 0], [2, 0]]).tolist()
    assert answers == np.array(labels).tolist()
    assert type(answers[0]) is type(y.tolist()[0])
    assert model.evaluate(X + 0.01, y).error < 0.1


def test_shares_follow_the_classes_and_agree_with_predictions():
    model = vicinal.fit(X, np.where(RIGHT, "b", np.where(X[:, 1] > 0, "c", "a")))
    shares = model.predict_proba(X + 0.1)
    np.testing.assert_allclose(shares.sum(axis=1), 1)
    chosen = np.searchsorted(model.classes, model.predict(X + 0.1))
    assert np.array_equal(shares[np.arange(100), chosen], shares.max(axis=1))


def test_editing_the_arrays_afterward_changes_nothing():
    rows, y = X.copy(), X[:, 0].copy()
    model = vicinal.fit(rows, y)
    before = model.predict(X)
    rows[:], y[:] = 0, 0
    assert np.array_equal(model.predict(X), before)


def test_missing_cells_in_arrays_are_filled():
    rows = X.copy()
    rows[::7, 1] = np.nan
    assert vicinal.fit(rows, RIGHT).predict([[2, np.nan], [-2, np.nan]]).tolist() == [True, False]


def test_a_misspelled_test_label_is_refused_with_both_spellings(shop, tmp_path):
    rows = rewrite(shop_rows(seed=1), "outcome", lambda label: f"{label}.")
    with pytest.raises(InputError, match=r"'(\w+)\.' where the training rows have '\1'"):
        vicinal.fit(shop, test=write(tmp_path / "test.csv", rows))


def test_a_new_class_counts_as_an_error(shop, tmp_path):
    model, rows = vicinal.fit(shop), shop_rows(seed=1)
    rows = with_cell(rows, 2, "outcome", "lost")
    path = write(tmp_path / "new.csv", rows)
    evaluation = model.evaluate(path)
    assert evaluation.error == np.mean(model.predict(path) != [row[-1] for row in rows[1:]])
    assert "no class 'lost'" in evaluation.notes[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"confidence": 95}, "give 0.95"),
        ({"confidence": float("nan")}, "give 0.95"),
        ({"seed": -1}, "seed"),
        ({"seed": True}, "seed must be a whole number"),
        ({"prompt": "query: "}, "Name one with `embed`"),
        ({"task": "ranking"}, "classification or regression"),
        ({"target": 1}, "Give only one"),
        ({"test_labels": RIGHT}, "without test rows. Give those with `test`"),
        ({"test": 0.2}, "takes the rows to test on"),
        ({"test": (np.eye(3), np.ones(3))}, "Give their labels to `test_labels`"),
        ({"split": np.arange(3)}, "must be random or ordered"),
        ({"class_weight": {"kept": 2}}, "weights of your own to `costs`"),
        ({"group": np.arange(len(X))}, "name of one column"),
        ({"drop": {1, 9}}, "no column '9'"),
        ({"test": X}, "comes with no labels"),
        ({"test": X[:, :1], "test_labels": RIGHT}, "shape"),
        ({"y": "outcome"}, "target='outcome'"),
        ({"data": [[1, 2], [3]]}, "differ in length"),
        ({"data": None}, "holds no rows"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(InputError, match=message):
        vicinal.fit(**{"data": X, "y": RIGHT, **options})


def test_an_unknown_keyword_is_named_with_the_nearest_known_one(shop):
    with pytest.raises(TypeError, match=r"'targt'\. Did you mean 'target'"):
        vicinal.fit(shop, targt="outcome")
    with pytest.raises(TypeError, match=r"'seperator'\. Did you mean 'separator'"):
        vicinal.fit(shop).predict(shop, seperator=";")


def test_regression_has_no_probabilities():
    with pytest.raises(InputError, match=r"no class probabilities.*`task='classification'`"):
        vicinal.fit(X, X[:, 0]).predict_proba(X)


def test_a_name_that_only_starts_with_a_tilde_is_a_file(shop, tmp_path, monkeypatch, quick_fit):
    monkeypatch.chdir(tmp_path)
    (model := vicinal.fit(shop)).save("~$shop.vicinal")
    assert vicinal.load("~$shop.vicinal").guarantee == model.guarantee


def test_a_long_text_in_place_of_the_labels_is_an_input_error():
    with pytest.raises(vicinal.InputError, match=r"Cannot read|does not exist"):
        vicinal.fit(np.eye(20), "x" * 5000)

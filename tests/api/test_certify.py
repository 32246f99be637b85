import json
import pickle

import customers as churners
import numpy as np
import pandas as pd
import polars as pl
import pytest
from commands import run_vicinal
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier

import vicinal
from vicinal import InputError, certify, theory


def customers(n=400, seed=0):
    rng = np.random.default_rng(seed)
    size, plan = rng.normal(size=n), rng.choice(["basic", "plus"], n)
    score = size + (plan == "plus") - 0.5 + rng.normal(0, 0.6, n)
    return pd.DataFrame(
        {
            "customer_id": [f"C{seed}{i:04}" for i in range(n)],
            "size": size,
            "y": np.where(score > 0, "Yes", "No"),
            "plan": plan,
            "age": np.where(rng.random(n) < 0.1, np.nan, rng.normal(40, 9, n)),
        }
    )


def scored(n=400, seed=0):
    frame = customers(n, seed)
    return frame.assign(guess=np.where(frame["size"] > 0, "Yes", "No"))


def by_columns(*numbers, last=None):
    steps = (OneHotEncoder(), ["plan"]), ("passthrough", ["size", *numbers])
    return make_pipeline(make_column_transformer(*steps), last or LogisticRegression())


def with_leak(frame):
    return frame.assign(refund=(frame["y"] == "Yes") * 30.0)


class Recorder(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        self.X_, self.y_ = X, y
        return self

    def predict(self, X):
        self.asked_ = X
        return np.full(X.shape[0], self.y_[0])


# An estimator


def test_the_estimator_gets_the_users_own_rows_on_the_split_of_fit():
    frame = customers().astype({"plan": "category"}).rename(columns={"age": " Age  now"})
    frame.index = frame.index[::-1]
    frame.loc[[3, 50], "y"] = None
    model = Recorder()
    seen = certify(frame, target="y", model=model).estimator[-1]
    assert not hasattr(model, "X_")
    pd.testing.assert_frame_equal(seen.X_, frame.loc[seen.X_.index, ["size", "plan", " Age  now"]])
    assert seen.y_.tolist() == frame["y"][seen.X_.index].tolist()
    tested = vicinal.fit(frame, target="y")._fitted.test.lines - 1
    assert (
        {*seen.asked_.index} == {*frame.index[tested]} == {*frame.index} - {3, 50, *seen.X_.index}
    )


@pytest.mark.parametrize(
    ("model", "form"),
    [(LogisticRegression(), form) for form in ("pandas", "polars", "file")]
    + [(by_columns(), form) for form in ("pandas", "file")],
)
def test_the_returned_estimator_is_the_tested_one_and_takes_the_users_rows(model, form, tmp_path):
    def given(frame, name):
        frame.to_csv(tmp_path / name, index=False)
        return {"pandas": frame, "polars": pl.read_csv(tmp_path / name)}.get(form, tmp_path / name)

    new = customers(200, 1)
    result = certify(given(customers(), "a.csv"), target="y", model=model, test=given(new, "b.csv"))
    estimator = pickle.loads(pickle.dumps(result.estimator))
    wrong = estimator.predict(given(new.drop(columns="y"), "c.csv")) != new["y"]
    assert result.evaluation.error == wrong.mean() < 0.25
    assert result.guarantee.bound == pytest.approx(
        theory.clopper_pearson_upper(wrong.sum(), 200, 0.05)
    )
    assert result.evaluation.scores["auc"] > 0.85
    assert estimator.predict_proba(new).shape == (200, 2)


@pytest.mark.parametrize("form", [np.asarray, sparse.coo_array, np.ndarray.tolist])
def test_an_array_keeps_its_form(form):
    X = np.random.default_rng(0).normal(size=(200, 3))
    result = certify(form(X), X[:, 0] + np.tanh(X[:, 1]), model=Ridge())
    assert result.evaluation.scores["r2"] > 0.9
    assert result.estimator.predict(form(X)).shape == (200,)
    assert "Residuals" in str(result)


def test_a_vectorizer_gets_the_one_column_of_text():
    rng = np.random.default_rng(0)
    texts = [" ".join(rng.choice([f"word{i}" for i in range(30)], 12)) for _ in range(300)]
    frame = pd.DataFrame({"text": texts, "y": ["word7" in each for each in texts]})
    model = make_pipeline(TfidfVectorizer(), DecisionTreeClassifier())
    for data in [frame], [texts, frame["y"]]:
        assert certify(*data, model=model).evaluation.error < 0.05


def test_a_leak_is_kept_from_a_bare_estimator():
    frame = with_leak(customers())
    result = certify(frame, target="y", model=LogisticRegression())
    assert result.to_dict()["dropped"]["refund"] == "leak"
    assert result.guarantee.bound > result.evaluation.error > 0.1
    assert (
        certify(frame, target="y", model=LogisticRegression(), trust="refund").evaluation.error == 0
    )
    X = frame[["size", "refund", "age"]].fillna(40).to_numpy()
    estimator = certify(X, frame["y"], model=LogisticRegression()).estimator
    assert np.mean(estimator.predict(X) != frame["y"]) > 0.1


@pytest.mark.parametrize("form", [np.asarray, lambda X: pl.DataFrame(X, orient="row")])
def test_columns_that_are_picked_by_position_do_not_shift(form):
    frame = with_leak(customers())
    X, y = form(frame[["refund", "size", "age"]].to_numpy()), frame["y"]

    def bound(column):
        steps = make_column_transformer((StandardScaler(), [column])), LogisticRegression()
        return certify(X, y, model=make_pipeline(*steps)).guarantee.bound

    assert bound(0) is None
    assert 0.1 < bound(1) < 0.4


def test_a_pipeline_that_reads_a_leak_gets_no_bound():
    frame = with_leak(customers())
    guarantee = certify(frame, target="y", model=by_columns("refund")).guarantee
    assert guarantee.bound is None
    assert "uses 'refund'" in guarantee.warnings[0]
    assert certify(frame, target="y", model=by_columns()).guarantee.bound > 0.1
    assert certify(frame, target="y", model=by_columns("refund"), trust="refund").guarantee.bound


def test_a_row_number_in_a_sorted_file_gives_no_bound():
    frame = customers().sort_values("y").assign(row=range(400))
    model = by_columns("row", last=DecisionTreeClassifier(max_depth=3))
    assert "gains from 'row'" in certify(frame, target="y", model=model).guarantee.warnings[0]
    assert certify(frame, target="y", model=model[-1]).evaluation.error > 0.1


def test_a_fitted_estimator_is_trained_again_and_a_frozen_one_refused():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(300, 3)), rng.integers(2, size=300)
    tree = DecisionTreeClassifier().fit(X, y)
    result = certify(X, y, model=tree)
    assert result.evaluation.error > 0.35
    assert "already fitted" in result.evaluation.notes[0]
    for model in FrozenEstimator(tree), make_pipeline(StandardScaler(), FrozenEstimator(tree)):
        with pytest.raises(InputError, match="frozen"):
            certify(X, y, model=model)


def test_groups_stay_whole_and_reach_an_inner_search():
    frame = customers().assign(customer_id=np.arange(400) // 4)
    seen = certify(frame, target="y", model=Recorder(), group="customer_id").estimator[-1]
    assert not {*seen.X_.index // 4} & {*seen.asked_.index // 4}
    search = GridSearchCV(by_columns(), {"logisticregression__C": [0.1, 1]}, cv=GroupKFold(2))
    assert certify(frame, target="y", model=search).guarantee.scope == "new_groups"


def test_time_tests_on_the_latest_rows():
    frame = customers().assign(day=pd.date_range("2024-01-01", periods=400))
    seen = certify(frame, target="y", model=Recorder(), time="day").estimator[-1]
    assert seen.X_["day"].max() < seen.asked_["day"].min()
    result = certify(frame, target="y", model=LogisticRegression(), time="day")
    assert result.guarantee.scope == "test_period"
    assert result.evaluation.naive_error > result.evaluation.error


def test_the_findings_compare_the_model_with_baselines():
    result = certify(customers(), target="y", model=Recorder())
    assert result.findings.rivals.winner in ("linear", "boosting")
    assert result.findings.confusion.rows == result.evaluation.rows
    assert "beat this model" in result.summary(1000)
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["model"] == "Recorder"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "either an estimator"),
        ({"model": Ridge(), "predictions": "guess"}, "either an estimator"),
        ({"model": Ridge}, "such as LogisticRegression"),
        ({"model": StandardScaler()}, "with fit and predict"),
        ({"model": Ridge(), "task": "classification"}, "Ridge is for regression"),
        ({"model": Ridge(), "train": customers()}, "`train` is for"),
        ({"model": by_columns("age")}, "failed on these rows: Input X contains NaN"),
        ({"model": by_columns(), "drop": "plan"}, r"not given 'plan' \(as asked\)"),
        ({"predictions": "gues"}, "Did you mean 'guess'"),
        ({"predictions": "y"}, "name the same column"),
        ({"predictions": "guess", "test": customers()}, "the data is the test"),
        ({"predictions": ["Yes"] * 7}, "one for each row"),
        ({"predictions": ["Yes", None] * 200}, "no prediction for 200 rows, first at .* row 2"),
        ({"predictions": np.linspace(0, 1, 400)}, "probabilities"),
        ({"predictions": ["cat", "dog"] * 200}, "Spell the labels the same way"),
        ({"predictions": [1.5, None] * 200, "target": "size"}, "no prediction for 200 rows"),
        ({"predictions": "guess", "train": customers()[["customer_id", "y"]]}, "share no column"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(InputError, match=message):
        certify(scored(), **{"target": "y", **options})


# Predictions


@pytest.mark.parametrize(
    ("labels", "answers"),
    [((0, 1), (0.0, 1.0)), (("No", "Yes"), ("no", "YES ")), (("No", "Yes"), (0, 1)), ("ab", "AB")],
)
def test_two_columns_in_any_spelling_give_the_binomial_bound(labels, answers):
    truth, wrong = np.random.default_rng(0).integers(2, size=200), np.arange(200) % 10 == 0
    frame = pd.DataFrame(
        {"y": np.array([*labels])[truth], "p": np.array([*answers])[truth ^ wrong]}
    )
    guarantee = certify(frame, target="y", predictions="p").guarantee
    assert guarantee.bound == pytest.approx(theory.clopper_pearson_upper(20, 200, 0.05))
    assert "if the model has not seen these rows" in guarantee.sentence


def test_a_class_that_the_target_lacks_is_wrong_and_rows_with_no_target_are_skipped():
    frame = scored()
    frame.loc[:9, "guess"], frame.loc[10:19, ["y", "guess"]] = "Maybe", None
    result = certify(frame, target="y", predictions="guess")
    assert result.evaluation.error == (frame["y"] != frame["guess"])[frame["y"].notna()].mean()
    assert "no class 'Maybe'" in str(result)


def test_the_predictions_are_no_feature_and_no_leak():
    frame = scored().assign(guess=lambda each: each["y"])
    result = certify(
        frame,
        target="y",
        predictions="guess",
        train=scored(seed=1).assign(guess=lambda each: each["y"]),
    )
    assert result.guarantee.bound < 0.01
    assert result.to_dict()["leaks"] == []
    assert "no copy of it" in result.guarantee.caveats[0]


def test_copies_and_time_widen_the_bound():
    def bound(frame, **options):
        return certify(frame, target="y", predictions="guess", **options).guarantee.bound

    frame = scored(100).drop(columns="customer_id")
    assert bound(pd.concat([frame] * 5)) == bound(frame)
    assert bound(frame[["y", "guess"]].assign(day=range(100)), time="day") > bound(frame)


@pytest.mark.parametrize("noise", [0, 1e-4], ids=["equal", "near"])
def test_rows_that_were_trained_on_are_left_out(noise):
    def rows(seed):
        more = pd.DataFrame(
            np.random.default_rng([seed, 1]).normal(size=(400, 3)), columns=[*"abc"]
        )
        return scored(400, seed).drop(columns="customer_id").fillna(40.0).join(more)

    train, new = rows(0), rows(1)
    seen = train[150:300].assign(guess=train["y"], size=train["size"] + noise)
    result = certify(pd.concat([new, seen]), target="y", predictions="guess", train=train)
    assert 380 <= result.evaluation.rows <= 400
    assert result.evaluation.error == pytest.approx(np.mean(new["y"] != new["guess"]), abs=0.01)
    assert certify(train, target="y", predictions="guess", train=train).guarantee.bound is None


def test_an_identifier_alone_shows_the_overlap():
    train, rows = customers()[:250], scored()[200:][["customer_id", "y", "guess"]]
    result = certify(rows, target="y", predictions="guess", train=train, group="customer_id")
    assert result.evaluation.rows == 150
    assert result.findings.rivals is None


@pytest.mark.parametrize("rows", [scored(seed=1), with_leak(scored(seed=1))])
def test_a_leak_in_the_training_rows_withholds_the_bound(rows):
    options = {"target": "y", "predictions": "guess", "train": with_leak(customers())}
    assert "'refund' can give the target away" in certify(rows, **options).guarantee.warnings[0]
    assert certify(rows, **options, drop="refund").guarantee.bound > 0.2


def test_the_command_prints_text_or_json(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    rows = scored(seed=1)
    rows.to_csv("scored.csv", index=False, sep=";")
    customers().to_csv("train.csv", index=False)
    command = "certify scored.csv --target y --predictions guess"
    assert "training rows to --train" in run_vicinal(capsys, command).out
    result = json.loads(run_vicinal(capsys, f"{command} --train train.csv --json").out)
    assert result["test"]["error"] == np.mean(rows["y"] != rows["guess"])
    assert result["rivals"]["winner"] == "linear"
    failure = run_vicinal(capsys, "certify scored.csv --target y --predictions size", code=2)
    assert "--task regression" in failure.err


def test_natural_repeats_that_are_hard_for_one_class_stay_in_its_bound():
    def draw(seed):
        rng = np.random.default_rng(seed)
        is_common, y = rng.random((2, 3000)) < [[0.3], [0.2]]
        X = np.where(
            is_common[:, None], rng.integers(5, size=(3000, 1)), rng.normal(size=(3000, 3))
        )
        wrong = np.where(is_common, y, rng.random(3000) < np.where(y, 0.05, 0.4))
        return pd.DataFrame(X).add_prefix("x").assign(y=y, guess=y ^ wrong)

    result = certify(draw(0), target="y", predictions="guess", train=draw(1))
    assert result.evaluation.classes[1].bound > 0.3 + 0.7 * 0.05


def test_a_shared_identifier_shows_the_overlap_and_absent_columns_allow_no_baselines():
    frame = churners.customers(1500)[0]
    rows = frame.loc[700:, ["customer", "contract", "churn"]]
    rows["guess"] = np.where(rows.index < 1000, rows["churn"], "No")
    result = certify(rows, target="churn", predictions="guess", train=frame[:1000])
    assert result.evaluation.error == pytest.approx(np.mean(frame["churn"][1000:] == "Yes"))
    assert "Left out 300 rows whose 'customer' was trained on." in result.evaluation.notes
    assert result.findings.rivals is None
    with pytest.raises(vicinal.InputError, match="Every 'customer'"):
        certify(rows[:300], target="churn", predictions="guess", train=frame[:1000])

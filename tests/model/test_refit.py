from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from dependent_sources import SOURCES, bound_and_error, draw, subjects, table

import vicinal


def sales(n=1000, start=0):
    """A weekly cycle on a level that rises with time."""
    days, rng = start + np.arange(n), np.random.default_rng(start)
    dates = (pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D")).strftime("%Y-%m-%d")
    amounts = days / 20 + 10 * (days % 7 == 3) + rng.normal(size=n)
    return pd.DataFrame({"day": dates, "x": rng.normal(size=n), "y": amounts})


def voters(model):
    return model.to_dict()["model"]["training_rows"]


@pytest.mark.usefixtures("quick_fit")
def test_a_forecast_gets_the_latest_rows_and_a_seasonal_baseline():
    joined, frozen = (vicinal.fit(sales(), refit=refit) for refit in (None, False))
    assert (joined.guarantee.covers, voters(joined)) == ("before_refit", 1000)
    assert (frozen.guarantee.covers, voters(frozen)) == ("saved_model", 670)
    assert joined.guarantee.bound == frozen.guarantee.bound
    later = sales(50, 1000)
    assert joined.evaluate(later).error < frozen.evaluate(later).error / 2
    assert "50 of the 50 test rows are no later" in str(joined.evaluate(sales(50, 950)))
    evaluation, test = joined.evaluation, sales()[700:]
    last_week = sales()["y"].to_numpy()[663 + (test.index - 663) % 7]
    assert evaluation.naive_error == pytest.approx(np.sqrt(np.mean((test["y"] - last_week) ** 2)))
    assert "Repeating the last week" in joined.summary(1000)


def test_a_time_far_ahead_does_not_rule_the_distance():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1200, 2))
    frame = table(X, X.sum(axis=1) > 0, t=1_600_000_000 + rng.permutation(1200) * 60)
    model, later = vicinal.fit(frame[:600], target="y"), frame[600:].assign(t=1_900_000_000)
    assert np.mean(model.predict(later) != later["y"]) < 0.1


@pytest.mark.usefixtures("quick_fit")
def test_independent_rows_and_a_test_file_join_only_when_asked():
    rng = np.random.default_rng(0)
    frame, more = table(*draw(rng, 300)), table(*draw(rng, 100))
    options = [{}, {"refit": True}, {"test": more}, {"test": more, "refit": True}]
    models = [vicinal.fit(frame, **each) for each in options]
    assert [voters(each) for each in models] == [210, 300, 300, 400]
    assert [each.guarantee.covers for each in models] == ["saved_model", "before_refit"] * 2
    assert models[1].evaluate(frame).reused
    assert models[1].evaluate(more).guarantee.covers == "saved_model"
    with pytest.raises(vicinal.InputError, match="refit must be True, False or None"):
        vicinal.fit(frame, refit="no")


@pytest.mark.usefixtures("quick_fit")
def test_a_class_that_the_split_took_whole_is_not_lost():
    X, y = draw(np.random.default_rng(0), 200)
    held_out = vicinal.fit(X, y)._fitted.test.lines[0] - 1
    X[held_out], labels = 9, np.where(np.arange(200) == held_out, 2, y)
    model = vicinal.fit(X, labels)
    assert held_out + 1 in model.explain(X[[held_out]])["line"].tolist()
    assert model.guarantee.covers == "before_refit"


@pytest.mark.parametrize(
    "name",
    [
        "an id of numbers",
        pytest.param("templates of text", marks=pytest.mark.slow),
        pytest.param("Unix seconds", marks=pytest.mark.slow),
        pytest.param("subjects with a quantity", marks=pytest.mark.slow),
    ],
)
def test_a_refitted_model_is_saved_whole(tmp_path, name):
    old, new = SOURCES[name](np.random.default_rng(0), 600)
    model = vicinal.fit(old, target="y")
    model.save(tmp_path / "first")
    loaded = vicinal.load(tmp_path / "first")
    assert voters(loaded) == 600 and loaded.to_dict() == model.to_dict()
    pd.testing.assert_frame_equal(loaded.explain(new[:20]), model.explain(new[:20]))
    loaded.save(tmp_path / "second")
    assert (tmp_path / "second").read_bytes() == (tmp_path / "first").read_bytes()
    assert "Known" in vicinal.diagnose(loaded).to_html() or name == "Unix seconds"


@pytest.mark.parametrize(
    "name",
    [
        "subjects with no id",
        pytest.param("an id of numbers", marks=pytest.mark.slow),
        pytest.param("subjects with fixed attributes", marks=pytest.mark.slow),
    ],
)
def test_a_guess_costs_no_accuracy_on_the_known_groups(name):
    frame = SOURCES[name](np.random.default_rng(1), 600)[0]
    old, more = frame[:450], frame[450:]
    guessed, plain = (vicinal.fit(old, target="y", split=split) for split in (None, "random"))
    assert guessed.guarantee.covers == "before_refit"
    assert bound_and_error(guessed, more)[1] <= bound_and_error(plain, more)[1] + 0.02


@pytest.mark.usefixtures("quick_fit")
def test_few_guessed_groups_still_give_prediction_sets():
    old, new = subjects(np.random.default_rng(0), 600, count=15, spread=0.1)
    model = vicinal.fit(old)
    assert model.evaluation.all_rows.groups < 9
    assert len(model.predict_set(new[:5], 0.9)) == 5


@pytest.mark.parametrize("n", [300, pytest.param(1500, marks=pytest.mark.slow)])
def test_the_levels_of_the_rows_that_join_tell_them_apart(n):
    rng = np.random.default_rng(0)
    brand, X = rng.integers(12, size=n + 300), rng.normal(size=(n + 300, 2))
    frame = pd.DataFrame({"brand": [f"b{each}" for each in brand], "a": X[:, 0], "b": X[:, 1]})
    frame["y"] = 3 * rng.normal(size=12)[brand] + X.sum(axis=1)
    old, new = frame[:n].iloc[np.argsort(brand[:n] >= 10, kind="stable")], frame[n:]
    joined, whole = vicinal.fit(old, split="ordered"), vicinal.fit(frame[:n])
    errors = [np.std(model.predict(new) - new["y"]) for model in (joined, whole)]
    assert errors[0] < 1.5 * errors[1] + 0.2


@pytest.mark.usefixtures("quick_fit")
def test_an_estimate_on_a_few_known_rows_is_not_printed():
    X = np.random.default_rng(0).normal(size=(40, 2))
    evaluation = vicinal.fit(X, X[:, 0] > 0).evaluation
    few, many = (replace(evaluation, known_rows=vicinal.Score(n, 0.5, None, n)) for n in (9, 10))
    assert "Known" not in str(few) and "Known" in str(many)

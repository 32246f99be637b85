import math
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom

import vicinal
from vicinal import InputError, theory
from vicinal.experiments import vc_model
from vicinal.experiments.vc import linear_model


def table(n=400, seed=0):
    rng = np.random.default_rng(seed)
    x, city = rng.normal(size=n), rng.choice(["Oslo", "Lima", "Pune"], n)
    wins = x + (city == "Oslo") + rng.normal(size=n) / 2 > 0
    return pd.DataFrame({"x": x, "city": city, "y": np.where(wins, "yes", "no")})


def drifting():
    days = pd.date_range("2020-01-01", periods=400).strftime("%Y-%m-%d")
    return table().sort_values("y").assign(day=days)


@pytest.fixture
def models(monkeypatch):
    """Collect the classifiers that are fitted."""
    fitted, fit_linear = [], linear_model.fit_linear

    def recording(training, feature_map):
        model = fit_linear(training, feature_map)
        fitted.append(SimpleNamespace(training=training, **vars(model)))
        return model

    monkeypatch.setattr(linear_model, "fit_linear", recording)
    return fitted


def test_the_margin_is_covers_for_the_training_rows_and_pays_for_reading_the_columns():
    result = vc_model(table(3000))
    assert (result.design_rows, result.training.rows, result.holdout.rows) == (480, 1920, 600)
    assert (result.features, result.vc_dimension) == (3, 4)
    growth = 2 * sum(math.comb(3839, i) for i in range(4))
    margin = math.sqrt(8 / 1920 * math.log(4 * growth * 6**2 / 0.05))
    assert result.vc_bound == pytest.approx(result.training.error + margin)
    assert result.holdout.guarantee.bound < 0.2 < result.vc_bound and not result.vacuous
    errors = round(600 * result.holdout.error)
    assert result.holdout.guarantee.bound == pytest.approx(
        theory.clopper_pearson_upper(errors, 600, 0.05)
    )


def test_training_rows_do_not_shape_the_class(models):
    frame = table()
    frame.insert(0, "note", [f"order {i} came {'late' * (i % 2)} by road" for i in range(400)])
    vc_model(frame)
    trained = frame["x"].isin(models[0].training.features.numbers[:, 0])
    changed = trained & (frame.index % 2 == 0)
    frame.loc[changed, ["x", "city"]] = np.nan, "Zug"
    frame.loc[changed, "note"] += " with brand new words"
    vc_model(frame)
    before, after = (each.feature_map for each in models)
    assert changed.sum() > 50 and before.words[0] and before.levels[0]
    assert (before.levels, before.words, before.fills) == (after.levels, after.words, after.fills)
    assert not len(after.flagged)


@pytest.mark.slow
def test_both_bounds_cover_the_true_error(models):
    rng, failures, trials = np.random.default_rng(0), np.zeros(2), 60
    for seed in range(trials):
        x = rng.random((1500, 1))
        result = vc_model(x, (x[:, 0] > 0.5) != (rng.random(1500) < 0.2), confidence=0.8, seed=seed)
        model = models[-1]
        size, mean, spread = (each[0] for each in model.standardizer)
        cut = size * (mean - spread * model.intercept / model.weights[0])
        truth = 0.2 + 0.6 * abs(cut - 0.5)
        failures += truth > result.vc_bound, truth > result.holdout.guarantee.bound
    assert failures[0] == 0 < failures[1] <= binom.isf(0.001, trials, 0.2)


@pytest.mark.parametrize(
    ("frame", "options", "reason"),
    [
        (table().assign(patient_id=np.arange(400) // 4 + 1000), {}, "share values of 'patient_id'"),
        (drifting(), {}, "in time, by 'day'"),
        (drifting(), {"split": "random"}, "caveat describes"),
        (table(), {"split": "ordered"}, "order in the file"),
        (pd.concat([table(100)] * 5, ignore_index=True), {}, "has a copy"),
    ],
)
def test_dependent_rows_get_fits_test_and_no_vc_bound(frame, options, reason):
    result = vc_model(frame, target="y", seed=3, **options)
    assert result.vc_bound is None
    assert reason in " ".join(result.dependence)
    assert "condition fails" in vicinal.describe(result)
    ours, theirs = result.holdout, vicinal.fit(frame, target="y", seed=3, **options).evaluation
    assert (ours.rows, ours.all_rows.groups) == (theirs.rows, theirs.all_rows.groups)
    assert ours.guess_error == theirs.guess_error
    assert ours.guarantee.scope == theirs.guarantee.scope
    assert ours.guarantee.warnings == theirs.guarantee.warnings


def test_a_dependence_that_the_split_ignores_is_printed_with_its_whole_column_name():
    frame = drifting().rename(columns={"day": "Inv. date"})
    text = vicinal.describe(vc_model(frame, target="y", split="random"), 1000)
    assert "Caveat     The target changes with 'Inv. date'." in text
    assert text.count("'Inv") == text.count("'Inv. date'")


def test_copies_do_not_narrow_the_margin():
    frame = table(2000)
    result = vc_model(
        pd.concat([frame, *[frame[:100]] * 30], ignore_index=True).sample(frac=1, random_state=0)
    )
    assert result.distinct.rows < 2000 < result.training.rows
    assert result.vc_bound == result.distinct.error + result.distinct.margin


def test_extreme_numbers_and_a_class_missing_from_training_are_no_trouble():
    frame = table()
    assert (
        vc_model(frame.assign(x=frame["x"] * 1e300)).holdout.error == vc_model(frame).holdout.error
    )
    rare = vc_model(frame.assign(y=frame.index >= 398), split="ordered")
    assert (rare.training.error, rare.holdout.error) == (0, 2 / rare.holdout.rows)


def test_a_leak_is_reported():
    frame = table()
    result = vc_model(frame.assign(paid=frame["y"] == "yes"), target="y")
    assert "`drop=['paid']`" in result.holdout.guarantee.caveats[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "city"}, "two classes"),
        ({"confidence": 95}, "give 0.95"),
        ({"seed": -1}, "seed"),
        ({"split": "random", "time": "x"}, "`time` tests on the latest"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(InputError, match=message):
        vc_model(table(), **options)

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest
from shown import mostly_slow
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.metrics import log_loss, mean_squared_error

import vicinal
from vicinal.findings.baselines import models, show
from vicinal.findings.baselines.measure import compare_baselines
from vicinal.findings.context import ReportContext
from vicinal.findings.losses import Scorer
from vicinal.render.export import as_data

pytestmark = pytest.mark.usefixtures("quick_fit")


def compared(*data, **options):
    fitted = vicinal.fit(*data, **options)._fitted
    record = compare_baselines(ReportContext(fitted))
    json.dumps(as_data(record), allow_nan=False)
    return record, {each.name: each for each in record.rivals}, fitted


def scorer_of(truth, metric):
    return Scorer(metric, truth, 1.0, np.arange(len(truth)))


def test_mistakes_are_compared_by_the_exact_sign_test():
    first, second = np.repeat([[1.0, 0], [0, 1], [1, 1], [0, 0]], [14, 4, 30, 50], axis=0).T
    sign, p_value = scorer_of(np.zeros(98), "error_rate").paired_test(first, second)
    assert (sign, p_value) == (1, pytest.approx(binomtest(14, 18).pvalue))


@pytest.mark.parametrize("metric", ["error_rate", "balanced_error_rate", "rmse"])
def test_equal_models_seldom_differ(metric):
    rng, truth = np.random.default_rng(0), np.repeat([0, 1], [190, 10])
    # Equally good, though in the balanced case each is better on one class.
    shift = 0.1 * (metric == "balanced_error_rate") * np.array([[1], [-1]]) * (1 - 2 * truth)
    alarms = 0
    for _ in range(1000):
        losses = rng.lognormal(size=(2, 200)) if metric == "rmse" else rng.random((2, 200))
        losses = losses**2 if metric == "rmse" else 1.0 * (losses < 0.15 + shift)
        alarms += scorer_of(truth, metric).paired_test(*losses)[1] < 0.05
    assert alarms <= 65


def test_a_linear_model_wins_on_a_wide_plane_at_any_scale():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 25))
    y = X.sum(axis=1) + rng.normal(size=400) / 2
    record, baselines, fitted = compared(X * 1e150, y * 1e200)
    assert record.winner == "linear"
    assert baselines["linear"].error == pytest.approx(0.5e200, rel=0.2)
    assert baselines["guess"].error == pytest.approx(fitted.evaluation.guess_error)
    assert "A linear model beats this model." in show.headline(record, fitted)
    assert "linear" in next(show.advice(record, fitted))


@pytest.mark.parametrize(
    "kind", mostly_slow(["levels", "missing", "text", "wild value"], "missing", "text")
)
def test_baselines_can_read_every_kind_of_column(kind):
    rng = np.random.default_rng(0)
    n = 3000 if kind == "levels" else 300
    codes = rng.integers(400, size=n)
    y, noise = codes % 2, rng.normal(size=n)
    column = {
        "levels": [f"town {code}" for code in codes],
        "missing": np.where(y, np.nan, rng.normal(size=n)),
        "text": [
            f"the {'good' if c % 2 else 'poor'} service at desk {i}" for i, c in enumerate(codes)
        ],
        "wild value": np.r_[1e200, (y + noise / 10)[1:]],
    }[kind]
    frame = pd.DataFrame({"x": column, "z": rng.normal(size=n), "y": y})
    kinds = {"x": "category"} if kind == "levels" else {}
    _, baselines, _ = compared(frame, kinds=kinds, split="random", trust="x")
    assert max(baselines["linear"].error, baselines["boosting"].error) < 0.06


def test_baselines_learn_from_thirty_rows_and_from_a_rare_class():
    rng = np.random.default_rng(0)
    y = np.arange(40) % 2
    _, baselines, _ = compared(rng.normal(size=(40, 2)) + 8 * y[:, None], y)
    assert baselines["boosting"].error < 0.1
    y = rng.random(1200) < 0.06
    _, baselines, _ = compared(
        rng.normal(size=(1200, 1)) + 1.5 * y[:, None], y, class_weight="balanced"
    )
    assert baselines["guess"].error == 0.5
    assert max(baselines["linear"].error, baselines["boosting"].error) < 0.36


def test_a_period_has_no_winner():
    X = np.random.default_rng(0).normal(size=(200, 2))
    record, baselines, fitted = compared(X, X.sum(axis=1) > 0, split="ordered")
    assert (record.untested, baselines["guess"].verdict) == ("time_order", None)
    assert "not independent" in show.headline(record, fitted)


def test_groups_count_once_and_copies_decide_nothing():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(200, 3)), rng.integers(2, size=200)
    frame = pd.DataFrame(np.repeat(X, 2, axis=0) + rng.normal(size=(400, 3)) / 99, columns=[*"abc"])
    record, _, _ = compared(frame.assign(g=np.arange(400) // 2, y=y.repeat(2)), group="g")
    assert record.paired_rows == 60
    test = np.r_[X[:150], rng.normal(size=(40, 3))]
    record, baselines, _ = compared(X, y, test=test, test_labels=np.r_[y[:150], y[:40]])
    assert record.paired_rows <= 40
    assert {each.verdict for each in baselines.values()} == {"unclear"}


def test_samples_and_skips_are_named(monkeypatch):
    monkeypatch.setattr("vicinal.findings.baselines.measure._MOST_ROWS", 100)
    monkeypatch.setitem(models.MOST_CLASSES, "boosting", 2)
    X = np.random.default_rng(0).normal(size=(200, 3))
    record, baselines, fitted = compared(X, X.argmax(axis=1))
    assert (baselines["linear"].training_rows, baselines["boosting"].error) == (100, None)
    assert "(from a sample), gradient boosting not tried" in show.headline(record, fitted)
    assert "100 of the 140" in str(show.FINDING.section(record, fitted, False).blocks)


def test_reused_rows_compare_nothing():
    X = np.random.default_rng(0).normal(size=(50, 2))
    record, _, _ = compared(X, X[:, 0] > 0, test=X, test_labels=X[:, 0] > 0)
    assert record == replace(record, error=None, rivals=(), untested="reused")


def test_equal_answers_are_not_given_a_p_of_one():
    record, baselines, fitted = compared(np.ones((60, 1)), np.arange(60) % 7 == 0, split="random")
    assert baselines["guess"].p_value == 1
    assert "No clear difference (p > 0.5)" in str(
        show.FINDING.section(record, fitted, False).blocks
    )


@pytest.mark.parametrize("task", ["classification", "regression"])
@pytest.mark.parametrize(
    "kind", mostly_slow(["singular", "wide", "categories", "lone class", "extreme"], "singular")
)
def test_every_baseline_survives_awkward_rows(kind, task):
    rng = np.random.default_rng(0)
    y, noise = np.arange(60) % 2, rng.normal(size=(60, 80))
    columns = {
        "singular": {"a": y, "b": 2 * y, "c": noise[:, 0], "d": -noise[:, 0]},
        "wide": {f"x{i}": noise[:, i] + 3 * y for i in range(80)},
        "categories": {"a": np.array(["on", "off"])[y]},
        "lone class": {"a": noise[:, 0] + 9 * y},
        "extreme": {"a": (y - 0.5) * 1.7e308 + noise[:, 0] * 1e306},
    }[kind]
    labels = np.r_[2, y[1:]] if kind == "lone class" else y
    frame = pd.DataFrame(columns).assign(y=labels)
    options = {"task": task, "trust": list(columns), "test": frame[1:]}
    fitted = vicinal.fit(frame, target="y", **options)._fitted
    with models.one_quiet_thread():
        trainer = models.BaselineTrainer(ReportContext(fitted), 100)
        for name in models.MOST_CLASSES:
            misses = np.abs(trainer.predict(name, fitted.test.features) - fitted.test.targets)
            # The discriminant reads no categories, and so can only guess.
            guesses = (name, kind, task) == ("quadratic", "categories", "classification")
            assert misses.mean() < (0.6 if guesses else 0.2), name


def test_target_means_hold_no_label_of_a_rows_own_group():
    # Each group has its own level and its own random label, so an honest mean says nothing.
    groups = np.arange(1200) // 3
    y = np.random.default_rng(0).integers(3, size=400)[groups]
    frame = pd.DataFrame({"x": [f"town {each}" for each in groups], "g": groups, "y": y})
    frame["z"] = np.random.default_rng(1).normal(size=1200)
    fitted = vicinal.fit(frame, target="y", group="g", kinds={"x": "category"}, trust="x")._fitted
    trainer = models.BaselineTrainer(ReportContext(fitted), 2000)
    X, _ = models._for_trees(trainer._inputs, trainer.training)
    assert X.shape[1] == fitted.schema.n_numbers + 4
    assert np.ptp(X[:, -3:], axis=0).max() < 0.1


def test_a_single_group_has_no_target_means():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": np.arange(900) % 300, "y": rng.integers(2, size=900)})
    fitted = vicinal.fit(frame, target="y", kinds={"x": "category"}, trust="x")._fitted
    trainer = models.BaselineTrainer(ReportContext(fitted), 2000)
    one_group = replace(trainer.training, groups=np.zeros_like(trainer.training.groups))
    assert models._for_trees(trainer._inputs, trainer.training)[0].shape[1] == 2
    assert models._for_trees(trainer._inputs, one_group)[0].shape[1] == 1


@pytest.mark.parametrize("classify", [False, True])
def test_boosting_stops_soon_after_its_best_round(classify):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(600, 3)), rng.uniform(1, 3, 200)
    y = X[:, 0] + rng.normal(size=600)
    y = np.digitize(y, [-1, 1]) if classify else y
    kind = HistGradientBoostingClassifier if classify else HistGradientBoostingRegressor
    with models.one_quiet_thread():
        model, whole = kind(n_iter_no_change=5), kind(max_iter=50).fit(X[200:], y[200:])
        best = models._boost_while_gaining(model, (X[200:], y[200:]), X[:200], y[:200], weights)
        stages = [*(whole.staged_predict_proba if classify else whole.staged_predict)(X[:200])]
    loss = log_loss if classify else mean_squared_error
    losses = [loss(y[:200], each, sample_weight=weights) for each in stages]
    assert (best, model.n_iter_) == (1 + np.argmin(losses), best + 5)


def test_a_linear_model_sees_a_column_with_a_large_offset():
    z = np.random.default_rng(0).normal(size=(400, 2))
    _, baselines, _ = compared(np.round(8 * z) / 8 + [1e14, 0], np.where(z[:, 0] > 0, "a", "b"))
    assert baselines["linear"].error < 0.15

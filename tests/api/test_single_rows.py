"""Sets, intervals and explanations."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import vicinal
from vicinal.model.conformal import threshold
from vicinal.model.guarantee.uncertainty import fold_splits
from vicinal.model.split.groups import Separation


def noisy_classes(rng, n):
    X = rng.normal(size=(n, 2))
    return X, np.digitize(X[:, 0] + 0.7 * rng.normal(size=n), [-1, -0.3, 0.3, 1])


def noisy_values(rng, n):
    X = rng.normal(size=(n, 2))
    return X, X[:, 0] + np.abs(X[:, 1]) * rng.standard_t(3, n)


def rare_class(rng, n, share):
    rare = rng.random(n) < share
    return rng.normal(size=(n, 2)) + 1.2 * rare[:, None], np.where(rare, "rare", "common")


def counts(rng, n):
    X = rng.uniform(-2, 2, size=(n, 2))
    return X, rng.gamma(4, np.exp(2 + X[:, 0])).round()


def covered(model, X, y, coverage):
    if model.task == "regression":
        lower, upper = model.predict_interval(X, coverage).T
        return np.mean((lower <= y) & (y <= upper))
    return np.mean(
        [label in each for label, each in zip(y, model.predict_set(X, coverage), strict=True)]
    )


@pytest.mark.slow
@pytest.mark.usefixtures("quick_fit")
@pytest.mark.parametrize("copies", [1, 2])
@pytest.mark.parametrize("source", [noisy_classes, noisy_values])
def test_coverage_is_as_asked_and_not_much_more(source, copies):
    rng, shares = np.random.default_rng(0), []
    for seed in range(30):
        X, y = (np.repeat(part, copies, axis=0) for part in source(rng, 300))
        shares.append(covered(vicinal.fit(X, y, seed=seed), *source(rng, 500), 0.8))
    assert stats.ttest_1samp(shares, 0.8, alternative="less").pvalue > 0.001
    assert np.mean(shares) < (0.92 if source is noisy_classes else 0.88)


@pytest.mark.slow
@pytest.mark.usefixtures("quick_fit")
@pytest.mark.parametrize("share", [0.1, 0.015])
def test_sets_hold_a_rare_class_and_say_if_it_has_too_few_test_rows(share, capsys):
    rng, shares = np.random.default_rng(0), []
    for _ in range(15):
        model = vicinal.fit(*rare_class(rng, 1200, share))
        shares.append([covered(model, *rare_class(rng, 300, each), 0.9) for each in (0, 1)])
    assert (np.mean(shares, axis=0) > 0.87).all()
    assert ("estimate for class 'rare'" in capsys.readouterr().err) == (share < 0.1)


@pytest.mark.usefixtures("quick_fit")
def test_a_class_with_too_few_test_rows_is_named(capsys):
    X, y = rare_class(np.random.default_rng(0), 600, 0.015)
    vicinal.fit(X, y).predict_set(X[:1], 0.9)
    assert "estimate for class 'rare'" in capsys.readouterr().err


@pytest.mark.slow
def test_intervals_cover_every_fifth_of_the_predictions_and_are_narrower_for_it():
    rng = np.random.default_rng(0)
    model, (X, y) = vicinal.fit(*counts(rng, 5000)), counts(rng, 10_000)
    predicted, (lower, upper) = model.predict(X), model.predict_interval(X).T
    for fifth in np.array_split(np.argsort(predicted), 5):
        assert 0.85 < covered(model, X[fifth], y[fifth], 0.9) < 0.95
    assert lower.min() >= 0
    assert np.mean(upper - lower) < 2 * np.quantile(np.abs(y - predicted), 0.9)
    alone = [model.predict_interval(X[i : i + 1])[0] for i in range(30)]
    assert np.array_equal(alone, np.column_stack([lower, upper])[:30])


TARGETS = {
    "shares": (lambda y: 1 / (1 + np.exp(-3 * y.clip(-9, 9))), 0, 1),
    "mostly zero": (lambda y: np.maximum(y - 1.5, 0), 0, np.inf),
    "capped": (lambda y: np.minimum(y, 1.5), -np.inf, 1.5),
    "huge": (lambda y: y * 1e147, -np.inf, np.inf),
    "tiny": (lambda y: -np.abs(y) * 1e-300, -np.inf, 0),
}


@pytest.mark.parametrize(
    "kind", [pytest.param(kind, marks=[pytest.mark.slow] * (kind != "shares")) for kind in TARGETS]
)
def test_intervals_stay_in_the_natural_range_and_still_cover(kind, tmp_path):
    change, low, high = TARGETS[kind]
    X, y = noisy_values(np.random.default_rng(0), 5000)
    model = vicinal.fit(X[:2000], change(y[:2000]), task="regression")
    ends = model.predict_interval(np.r_[X, [[1e30, -1e30]]])
    assert np.isfinite(ends).all() and low <= ends.min() and ends.max() <= high
    assert 0.86 < covered(model, X[2000:], change(y[2000:]), 0.9) < 0.96
    model.save(tmp_path / "m.vicinal")
    assert np.array_equal(vicinal.load(tmp_path / "m.vicinal").predict_interval(X), ends[:-1])


@pytest.mark.usefixtures("quick_fit")
def test_a_limit_that_test_rows_cross_is_given_up():
    X, y = counts(np.random.default_rng(0), 400)
    model = vicinal.fit(X[:200], y[:200], test=X[200:], test_labels=y[200:] - 30)
    assert covered(model, X[200:], y[200:] - 30, 0.9) >= 0.9
    y[200] = -1
    model = vicinal.fit(X[:200], y[:200], test=X[200:], test_labels=y[200:])
    with pytest.raises(vicinal.InputError, match=r"at most 0\.99\."):
        model.predict_interval(X, 0.995)


def test_the_spread_is_learned_with_groups_apart_and_the_latest_rows_first():
    groups, rows = np.random.default_rng(0).integers(40, size=300), np.arange(300)
    turns = list(fold_splits(Separation(groups.astype(np.uint64), groups * 1.0), rows, 300))
    assert sorted(np.concatenate([queries for _, queries in turns])) == rows.tolist()
    assert not any(np.isin(groups[queries], groups[voters]).any() for voters, queries in turns)
    assert groups[turns[0][1]].min() > groups[turns[0][0]].max()


@pytest.mark.parametrize("class_weight", [None, "balanced"])
@pytest.mark.parametrize("noise", [0.05, pytest.param(1, marks=pytest.mark.slow)])
def test_probabilities_are_never_zero_and_cost_no_brier_score(noise, class_weight):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(5000, 2))
    y = np.digitize(X[:, 0] + noise * rng.normal(size=5000), [0.5, 1.5])
    model, X, y = vicinal.fit(X[:1000], y[:1000], class_weight=class_weight), X[1000:], y[1000:]
    chances = model.predict_proba(X)
    answers = model._predict(model._open(X, {}), proba=True).answers
    shares = model._fitted.saved.unweighted_shares(answers)
    assert chances.min() > 0 == shares.min()
    np.testing.assert_allclose(chances.sum(axis=1), 1)
    assert np.array_equal(chances.argmax(axis=1), model.predict(X)) == (class_weight is None)
    smoothed, plain = (((p - np.eye(3)[y]) ** 2).sum() for p in (chances, shares))
    assert smoothed < 1.01 * plain


@pytest.mark.usefixtures("quick_fit")
@pytest.mark.parametrize("source", [noisy_classes, noisy_values])
def test_a_refitted_model_answers_with_all_its_rows_and_calls_the_coverage_an_estimate(
    source, capsys
):
    rng = np.random.default_rng(0)
    X, y = source(rng, 1500)
    fitted = vicinal.fit(X[:1000], y[:1000], test=X[1000:], test_labels=y[1000:])._fitted
    training, test = fitted.training, fitted.test
    everyone = replace(
        training.take(np.arange(1500) % 1000), targets=np.r_[training.targets, test.targets]
    )
    everyone.features.numbers[1000:] = test.features.numbers
    model = vicinal.Model(replace(fitted, refitted=replace(fitted.predictor, training=everyone)))
    assert model.explain(X[1000:1001])["distance"][0] == 0
    assert 0.86 < covered(model, *source(rng, 2000), 0.9) < 0.96
    assert "refitted after its test" in capsys.readouterr().err
    if model.task == "classification":
        assert "unknown" not in model.predict(X[1000:], unknown=0.2).tolist()


def test_the_threshold_has_the_conformal_rank():
    scores, rows = np.arange(1.0, 20), np.arange(19)
    assert [threshold(scores, [rows], p) for p in (0.5, 0.55, 0.95, 0.96)] == [10, 11, 19, np.inf]
    assert threshold(scores, [rows, rows[10:]], 0.5) == 15


@pytest.mark.usefixtures("quick_fit")
def test_sets_start_with_the_prediction_grow_with_coverage_and_survive_saving(tmp_path):
    X, y = noisy_classes(np.random.default_rng(1), 1000)
    model = vicinal.fit(X, np.array(list("abcde"))[y])
    small, large = model.predict_set(X[:50], 0.1), model.predict_set(X[:50], 0.99)
    assert [each[0] for each in small] == model.predict(X[:50]).tolist()
    assert all(set(narrow) <= set(wide) for narrow, wide in zip(small, large, strict=True))
    assert sum(map(len, small)) < sum(map(len, large)) < 5 * 50
    model.save(tmp_path / "m.vicinal")
    assert vicinal.load(tmp_path / "m.vicinal").predict_set(X[:50], 0.99) == large


def test_what_cannot_be_promised_is_refused():
    X, y = noisy_values(np.random.default_rng(2), 64)
    model = vicinal.fit(X, y)
    for call, message in [
        (lambda: model.predict_interval(X, 0.99), "19 independent test rows .* at most 0.95"),
        (lambda: model.predict_interval(X, 90), "between 0 and 1"),
        (lambda: model.predict_set(X), "Use predict_interval"),
        (lambda: vicinal.fit(X, y > 0).predict_interval(X), "Use predict_set"),
        (lambda: vicinal.fit(X, y, test=X, test_labels=y).predict_interval(X), "cannot calibrate"),
    ]:
        with pytest.raises(vicinal.InputError, match=message):
            call()


def test_explain_shows_the_real_lines_whose_vote_gives_the_answer(tmp_path):
    rng = np.random.default_rng(3)
    X, y = noisy_classes(rng, 200)
    table = pd.DataFrame({"rank": X[:, 0].round(3), "town": rng.choice(["Oslo", "Rome"], 200)})
    table.assign(kind=np.where(y > 2, "high", "low")).to_csv(tmp_path / "t.csv", index=False)
    model, lines = vicinal.fit(tmp_path / "t.csv"), (tmp_path / "t.csv").read_text().splitlines()
    shown = model.explain(table[:7])
    assert len(shown) == 7 * model.k
    for line, kind, value, town in shown.iloc[:, [3, 6, 7, 8]].to_numpy():
        assert lines[line - 1] == f"{value},{town},{kind}"
    votes = (shown["kind"] == shown["prediction"]) + shown["adjustment"]
    shares = (shown["weight"] * votes).groupby(shown["row"]).sum()
    smoothing = model._fitted.predictor.smoothing
    np.testing.assert_allclose(shares, model.predict_proba(table[:7]).max(axis=1), atol=smoothing)
    assert (shown.groupby("row")["distance"].diff().dropna() >= 0).all()

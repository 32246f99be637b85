"""Sets, intervals and explanations."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import vicinal
from vicinal.model.guarantee.conformal import threshold


def noisy_classes(rng, n):
    X = rng.normal(size=(n, 2))
    return X, np.digitize(X[:, 0] + 0.7 * rng.normal(size=n), [-1, -0.3, 0.3, 1])


def noisy_values(rng, n):
    X = rng.normal(size=(n, 2))
    return X, X[:, 0] + np.abs(X[:, 1]) * rng.standard_t(3, n)


def covered(model, X, y, coverage):
    if model.task == "regression":
        lower, upper = model.predict_interval(X, coverage).T
        return np.mean((lower <= y) & (y <= upper))
    return np.mean(
        [label in each for label, each in zip(y, model.predict_set(X, coverage), strict=True)]
    )


@pytest.mark.parametrize("copies", [1, 2])
@pytest.mark.parametrize("source", [noisy_classes, noisy_values])
def test_coverage_is_as_asked_and_not_much_more(source, copies):
    rng, shares = np.random.default_rng(0), []
    for seed in range(30):
        X, y = (np.repeat(part, copies, axis=0) for part in source(rng, 300))
        shares.append(covered(vicinal.fit(X, y, seed=seed), *source(rng, 500), 0.8))
    assert stats.ttest_1samp(shares, 0.8, alternative="less").pvalue > 0.001
    assert np.mean(shares) < 0.88


def test_the_threshold_has_the_conformal_rank():
    scores, rows = np.arange(1.0, 20), np.arange(19)
    assert [threshold(scores, [rows], p) for p in (0.5, 0.55, 0.95, 0.96)] == [10, 11, 19, np.inf]
    assert threshold(scores, [rows, rows[10:]], 0.5) == 15


def test_sets_start_with_the_prediction_grow_with_coverage_and_survive_saving(tmp_path):
    X, y = noisy_classes(np.random.default_rng(1), 1000)
    model = vicinal.fit(X, np.array(list("abcde"))[y])
    small, large = model.predict_set(X[:50], 0.1), model.predict_set(X[:50], 0.99)
    assert [each[0] for each in small] == model.predict(X[:50]).tolist()
    assert all(wide[: len(narrow)] == narrow for narrow, wide in zip(small, large, strict=True))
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
    high = (shown["weight"] * (shown["kind"] == "high")).groupby(shown["row"]).sum()
    np.testing.assert_allclose(high, model.predict_proba(table[:7])[:, 0])
    assert (shown.groupby("row")["distance"].diff().dropna() >= 0).all()

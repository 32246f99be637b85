"""Scores, costs, a guaranteed recall and abstention. Their coverage is in test_coverage.py."""

import json
import re
from dataclasses import replace

import numpy as np
import pytest
from commands import run_vicinal
from customers import customers
from sklearn import metrics

import vicinal
from vicinal.learning.decision import reaches, scores

OLD, _ = customers(2500)
NEW, CHANCES = customers(4000, seed=1)
LEFT = (NEW["churn"] == "Yes").to_numpy()


@pytest.fixture(scope="module")
def plain():
    return vicinal.fit(OLD)


@pytest.fixture(scope="module")
def finder():
    return vicinal.fit(OLD, min_recall={"yes": 0.9})


def blobs(n, seed, classes=3):
    rng = np.random.default_rng(seed)
    y = rng.integers(classes, size=n)
    return rng.normal(size=(n, 2)) + 2.5 * np.c_[y % 2, y // 2], y


def test_the_scores_of_two_classes_are_scikit_learns_for_the_rarer(plain):
    result, chances = plain.evaluate(NEW), plain.predict_proba(NEW)[:, 1]
    flagged = plain.predict(NEW) == "Yes"
    assert result.positive == "Yes"
    assert result.scores == pytest.approx(
        {
            "auc": metrics.roc_auc_score(LEFT, chances),
            "average_precision": metrics.average_precision_score(LEFT, chances),
            "log_loss": metrics.log_loss(LEFT, chances),
            "precision": metrics.precision_score(LEFT, flagged),
            "recall": metrics.recall_score(LEFT, flagged),
        }
    )
    assert f"Estimates for 'Yes': AUC {result.scores['auc']:.3f}" in str(result)
    renamed = vicinal.fit(OLD[:600].replace({"churn": {"Yes": "Gone"}}))
    assert renamed.evaluation.positive == "Gone" == renamed.classes[0]


@pytest.mark.usefixtures("quick_fit")
def test_the_scores_of_more_classes_are_means_over_them():
    model, (X, y) = vicinal.fit(*blobs(400, 0)), blobs(500, 1)
    found, chances, answers = model.evaluate(X, y).scores, model.predict_proba(X), model.predict(X)
    assert found == pytest.approx(
        {
            "auc": metrics.roc_auc_score(y, chances, multi_class="ovr"),
            "average_precision": metrics.average_precision_score(np.eye(3)[y], chances),
            "log_loss": metrics.log_loss(y, chances),
            "precision": metrics.precision_score(y, answers, average="macro"),
            "recall": metrics.recall_score(y, answers, average="macro"),
        }
    )


def test_a_score_that_the_rows_leave_undefined_is_absent(plain):
    assert {*plain.evaluate(NEW[~LEFT][:200]).scores} <= {"log_loss", "precision"}
    assert "auc" not in plain.evaluate(NEW[LEFT][:200]).scores


@pytest.mark.usefixtures("quick_fit")
@pytest.mark.parametrize("unit", [1, 1e150])
def test_the_scores_of_values_are_scikit_learns(unit):
    X = np.random.default_rng(0).normal(size=(600, 3))
    y = X[:, 0] + X[:, 1] ** 2 + X[:, 2] / 3
    model = vicinal.fit(X[:300, :2], unit * y[:300])
    answers = model.predict(X[300:, :2]) / unit
    assert model.evaluate(X[300:, :2], unit * y[300:]).scores == pytest.approx(
        {
            "mae": unit * metrics.mean_absolute_error(y[300:], answers),
            "r2": metrics.r2_score(y[300:], answers),
        }
    )


def test_costs_pick_the_cheapest_answer_and_leave_the_probabilities(plain, tmp_path):
    vicinal.fit(OLD, costs={"Yes": 8}).save(tmp_path / "model")
    model = vicinal.load(tmp_path / "model")
    chances, flagged = model.predict_proba(NEW), model.predict(NEW) == "Yes"
    assert np.array_equal(chances, plain.predict_proba(NEW))
    assert np.array_equal(flagged, 8 * chances[:, 1] > chances[:, 0])
    cost, plain_cost = (
        np.mean(np.where(LEFT, 8, 1) * (each != LEFT)) for each in (flagged, chances[:, 1] > 0.5)
    )
    assert model.evaluate(NEW).scores["cost"] == pytest.approx(cost)
    assert cost < 0.75 * plain_cost
    assert plain.guarantee.bound < np.mean(flagged != LEFT) < model.guarantee.bound


def test_class_weights_move_the_answers_but_not_the_probabilities(plain):
    model = vicinal.fit(OLD, class_weight="balanced")
    assert np.mean(model.predict(NEW) == "Yes") > np.mean(plain.predict(NEW) == "Yes") + 0.08
    chances = model.predict_proba(NEW)[:, 1]
    assert chances.mean() == pytest.approx(CHANCES.mean(), abs=0.02)
    assert np.abs(chances - CHANCES).mean() < 0.06


def test_a_recall_is_reached_with_its_false_alarms_bounded(plain, finder, tmp_path):
    finder.save(tmp_path / "model")
    model, promise = vicinal.load(tmp_path / "model"), finder.evaluation.recall
    flagged, chances = model.predict(NEW) == "Yes", model.predict_proba(NEW)
    assert model.evaluation == finder.evaluation
    assert (promise.label, promise.least) == ("Yes", 0.9)
    assert flagged[LEFT].mean() >= 0.9
    assert flagged[~LEFT].mean() <= promise.false_alarm_bound < 0.6
    assert np.array_equal(chances, plain.predict_proba(NEW))
    assert chances[flagged, 1].min() >= chances[~flagged, 1].max() * (1 - 1e-6)
    assert "finds at least 90% of the rows of 'Yes'" in model.summary(1000)


def test_rows_with_no_vote_for_a_rare_class_are_ranked_by_distance(plain_vote):
    def draw(n, seed):
        rng = np.random.default_rng(seed)
        y = rng.random(n) < 0.04
        return rng.normal(size=(n, 2)) + 2 * y[:, None], y

    (X, y), test = draw(3000, 2), draw(8000, 1)
    model = vicinal.fit(*draw(800, 0), test=test[0], test_labels=test[1], min_recall={True: 0.97})
    flagged, chances = model.predict(X), model.predict_proba(X)[:, 1]
    assert 0 < flagged[np.isclose(chances, chances.min())].mean() < 1
    assert flagged[y].mean() > 0.95 and flagged[~y].mean() < 0.6
    assert np.array_equal(flagged[:40], [model.predict(row[None])[0] for row in X[:40]])


@pytest.mark.usefixtures("quick_fit")
def test_a_scarce_class_gets_a_larger_test(finder):
    scarce = vicinal.fit(customers(2500, offset=-4)[0], min_recall={"Yes": 0.9})
    assert (finder.evaluation.rows, scarce.evaluation.rows) == (500, 1000)
    assert scarce.to_dict()["model"]["training_rows"] == 1500


@pytest.mark.usefixtures("quick_fit")
def test_a_recall_never_finds_less_than_the_vote():
    X, y = blobs(900, 0, classes=2)
    X[:, 0] += 4 * y
    model = vicinal.fit(X, y, min_recall={1: 0.8})
    assert model.evaluation.recall.found > 0.98
    assert model.to_dict()["model"]["decision"] == {"class": 1, "threshold": None}


def test_a_threshold_asks_for_the_margins_of_ties_alone():
    rng = np.random.default_rng(0)
    chances, margins = rng.choice([0, 0.2, 1 / 3, 1], 500), rng.choice([0, 0.3, 1], 500)
    ranked = scores(chances, margins)
    assert len(np.unique(ranked)) == 12
    for threshold in np.unique(ranked):
        asked = []
        found = reaches(
            threshold, chances, lambda rows, asked=asked: asked.append(rows) or margins[rows]
        )
        assert np.array_equal(found, ranked >= threshold)
        assert np.ptp(chances[asked[0]]) == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"min_recall": {"Yes": 0.99}}, "needs 368 independent test rows of the class 'Yes'"),
        ({"min_recall": {"Maybe": 0.9}}, "not among the classes of 'churn': 'No', 'Yes'"),
        ({"min_recall": {"Yes": 90}}, "strictly between 0 and 1"),
        ({"min_recall": 0.9}, "takes a class and a number"),
        ({"min_recall": {"Yes": 0.9, "No": 0.9}}, "takes one class"),
        ({"min_recall": {"Yes": 0.9}, "test": OLD}, "new to the model"),
        ({"costs": {"Yes": -1}}, "above 0"),
        ({"costs": {"Yes": 2, "yes": 3}}, "repeats one of"),
        ({"costs": {"Yes": 2}, "class_weight": "balanced"}, "Give only one"),
        ({"costs": {"Yes": 2}, "target": "tenure"}, "has no classes"),
    ],
)
def test_a_decision_that_cannot_be_made_is_refused(options, message):
    with pytest.raises(vicinal.InputError, match=message):
        vicinal.fit(OLD, **options)


def test_only_sure_rows_are_answered(plain, capsys):
    answers = plain.predict(NEW, max_error=0.08)
    given = np.not_equal(answers, None)
    assert 0.3 < given.mean() < 0.9
    assert np.array_equal(answers[given], plain.predict(NEW)[given])
    assert np.mean(answers[given] != NEW["churn"][given]) <= 0.08
    assert f"Answered {given.sum():,} of 4,000 rows" in capsys.readouterr().err
    assert [plain.predict(NEW[i : i + 1], max_error=0.08)[0] for i in range(20)] == [*answers[:20]]
    assert None not in plain.predict(NEW, max_error=0.3)


@pytest.mark.usefixtures("quick_fit")
def test_unanimous_votes_are_told_apart_by_distance():
    fitted, (X, y) = vicinal.fit(*blobs(8000, 0))._fitted, blobs(3000, 1)
    nearest_one = replace(fitted.predictor, vote=replace(fitted.predictor.vote, k=1))
    model = vicinal.Model(replace(fitted, predictor=nearest_one))
    answers = model.predict(X, max_error=0.1)
    given = np.not_equal(answers, None)
    assert np.mean(model.predict(X) != y) > 0.15
    assert given.mean() > 0.3 and np.mean(answers[given] != y[given]) < 0.1


@pytest.mark.usefixtures("quick_fit")
def test_a_few_large_noisy_groups_do_not_stop_the_answers(capsys):
    rng = np.random.default_rng(0)
    sizes = np.where(np.arange(1500) % 100, 1, 40)
    group = np.repeat(np.arange(1500), sizes)
    X = rng.normal(size=(1500, 2))[group] + rng.normal(0, 0.01, (len(group), 2))
    y = np.where(sizes[group] > 1, rng.random(len(group)) < 0.5, X[:, 0] > 0)
    model = vicinal.fit({"a": X[:, 0], "b": X[:, 1], "g": group, "y": y}, group="g")
    assert model.guarantee.bound < 0.1
    assert None not in model.predict(rng.normal(size=(200, 2)), max_error=0.1)
    assert "for a random row of a new group" in capsys.readouterr().err


@pytest.mark.usefixtures("quick_fit")
def test_an_error_that_no_rows_reach_leaves_all_blank(capsys):
    rng = np.random.default_rng(0)
    model = vicinal.fit(rng.normal(size=(600, 2)), rng.integers(2, size=600))
    assert {*model.predict(rng.normal(size=(50, 2)), max_error=0.1)} == {None}
    assert "Answered 0 of 50 rows" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_error": 0.002}, "at least 1,497 independent test rows, and the model has 500"),
        ({"max_error": 5}, "strictly between 0 and 1"),
        ({"max_error": 0.1, "unknown": 0.1}, "Give only one"),
        ({"max_error": 0.1, "leave_one_out": True}, "Give only one"),
    ],
)
def test_an_error_that_cannot_be_promised_is_refused(plain, options, message):
    with pytest.raises(vicinal.InputError, match=message):
        plain.predict(NEW[:5], **options)


@pytest.mark.usefixtures("quick_fit")
def test_the_commands_take_decisions(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    OLD[:1200].replace({"churn": {"Yes": "'1'", "No": "'-1'"}}).to_csv("old.csv", index=False)
    NEW[:300].to_csv("new.csv", index=False)
    fitted = json.loads(
        run_vicinal(capsys, "fit old.csv --no-report --json --min-recall 1=0.8").out
    )
    assert (fitted["recall"]["label"], fitted["test"]["positive"]) == ("'1'", "'1'")
    assert fitted["recall"]["found"] == fitted["test"]["scores"]["recall"] > 0.8
    assert "costs 5 for" in run_vicinal(capsys, "fit old.csv --no-report --cost 1=5").out
    out = run_vicinal(capsys, "predict old.vicinal new.csv --keep customer --max-error 0.1")
    answered = int(re.search(r"Answered (\d+) of 300", out.err)[1])
    assert 0 < sum(line.endswith(",") for line in out.out.splitlines()) == 300 - answered
    for wrong in ("--cost 5", "--cost 1=x", "--cost 1=2 --cost 1=3"):
        assert "as in Yes=5" in run_vicinal(capsys, f"fit old.csv {wrong}", 2).err

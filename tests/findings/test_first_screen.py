import json
import re

import numpy as np
import pandas as pd
import pytest

import vicinal
from vicinal.base.wording import percent
from vicinal.findings.page import page_of


def patients(n=1000, share=0.2, seed=0):
    rng = np.random.default_rng(seed)
    ill = rng.random(n) < share
    return rng.normal(size=(n, 2)) + 1.1 * ill[:, None], np.where(ill, "ill", "well")


def page(report):
    return page_of(report._records, report._fitted, False)


def points(report):
    return {each["heading"]: " ".join(each["texts"]) for each in report.to_dict()["summary"]}


@pytest.fixture(scope="module")
def plain():
    return vicinal.diagnose(vicinal.fit(*patients()), goal=0.25)


def test_a_rare_class_leads_with_what_is_found_and_is_told_of_decisions(plain):
    ill, well = plain.findings.confusion.classes
    found, alarms, least = page(plain).figures
    assert (found.value, alarms.value) == (percent(1 - ill.error), percent(well.error))
    assert 0 <= 1 - ill.bound - float(least.value[2:-1]) / 100 < 0.001
    said = points(plain)
    assert next(iter(said)) == "Found" and "plain vote" not in " ".join(said.values())
    assert f"missed {ill.missed}, with {well.missed} false positives" in said["Found"]
    assert "min_recall={'ill': 0.9}" in said["Next"] and "costs={'ill': 5}" in said["Next"]


@pytest.mark.parametrize(
    "decision",
    [pytest.param({"costs": {"ill": 8}}, marks=pytest.mark.slow), {"min_recall": {"ill": 0.9}}],
)
def test_a_decision_leads_and_errors_are_compared_without_it(plain, decision, monkeypatch):
    monkeypatch.setattr("vicinal.model.guarantee.recall._ROOM", 0)  # keeps the plain model's split
    model = vicinal.fit(*patients(), **decision)
    report = vicinal.diagnose(model, goal=0.25)
    own, theirs, said = report.to_dict(), plain.to_dict(), points(report)
    assert model.evaluation.error > 0.25
    for key in ("best_error", "learning_curve", "neighbor_count", "review"):
        assert own[key] == theirs[key]
    assert own["rivals"] == theirs["rivals"] | {"plain_vote": True}
    missed = sum(each.missed for each in report.findings.confusion.classes)
    assert missed == round(model.evaluation.error * model.evaluation.rows)
    first = ["Found", "Decision", *["Recall"] * ("min_recall" in decision), "Estimate", "Guarantee"]
    assert list(said)[: len(first)] == first
    assert "reached by the plain vote" in said["Goal"] and "this model" not in said["Compared"]
    assert [key for key in said if "errors from here on" in said[key]] == ["Compared"]
    assert not re.search("min_recall|costs|class_weight|linear", said["Next"])
    shown = page(report)
    noted = {each.key for each in shown.sections if "describes the plain" in repr(each.blocks[0])}
    assert noted == {"rivals", "best_error", "learning_curve", "neighbor_count", "review"}
    if recall := model.evaluation.recall:
        most = percent(recall.false_alarm_bound, upward=True)
        assert [each.value[2:] for each in shown.figures[:2]] == ["90%", most]
    after = report.summary(1000, test=False)
    assert after.startswith("Ranking") and not any(said[each] in after for each in first)


def test_the_constant_baseline_has_one_figure_where_duplicates_change_it(quick_fit):
    X, y = patients(300, 0.5)
    rows = np.r_[np.arange(300), np.repeat(np.flatnonzero(y == "ill")[:60], 4)]
    model = vicinal.fit(X[rows], y[rows], split="random")
    report = vicinal.diagnose(model)
    guess = report.findings.rivals.rivals[0]
    assert report.findings.rivals.is_flattered and guess.fresh_error > guess.error + 0.05
    text = model.summary(1000) + report.summary(1000) + repr(page(report).figures)
    assert percent(guess.error) in text and percent(guess.fresh_error) not in text


@pytest.mark.slow
def test_a_test_without_a_mistake_promises_no_gain(quick_fit):
    rng = np.random.default_rng(0)
    y = np.repeat(np.arange(30), 16)
    centers = rng.normal(size=(30, 3))
    X = centers[y] + rng.normal(0, 0.12, (480, 3))
    first = vicinal.fit(X, y, test=(later := rng.normal(X, 0.12)), test_labels=y)
    # Only the model with all rows is sure to get these right.
    right = np.asarray(first.predict(later)) == y
    model = vicinal.fit(X, y, test=later[right], test_labels=y[right])
    report = vicinal.diagnose(model)
    assert model.evaluation.error == 0 < report.findings.learning_curve.points[-2].error
    assert "no error in its test" in points(report)["More data"]
    assert "falling" not in points(report)["Best error"]


@pytest.mark.parametrize(
    "options",
    [{"costs": {"ill": 4}}, pytest.param({"class_weight": "balanced"}, marks=pytest.mark.slow)],
)
def test_a_model_with_added_classes_and_levels_has_a_report(options):
    def table(X, y, wards):
        return {"a": X[:, 0], "b": X[:, 1], "ward": np.resize(wards, len(y)), "y": y}

    X, y = patients(300)
    model = vicinal.fit(pd.DataFrame(table(X, y, ["x", "y", "z"])), target="y", **options)
    bigger = model.add(pd.DataFrame(table(X[:6] + 9, ["gone"] * 6, ["new"])))
    before, after = vicinal.diagnose(model), vicinal.diagnose(bigger)
    assert points(after)["Found"] == points(before)["Found"]
    assert points(after)["Compared"] == points(before)["Compared"]
    assert after.findings.ranking.scores == before.findings.ranking.scores
    assert json.dumps(after.to_dict(), allow_nan=False) and "Added since" in after.to_html()

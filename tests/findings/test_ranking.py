import tracemalloc
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
from shown import context_of, of_kind, shown, words
from sklearn.metrics import average_precision_score, log_loss, roc_auc_score

import vicinal
from vicinal.findings.context import ReportContext
from vicinal.findings.ranking import measure, show
from vicinal.findings.ranking.measure import measure_ranking
from vicinal.render.charts import svg_text
from vicinal.render.page.content import Plot


def sample(shares, n=900, seed=0):
    rng = np.random.default_rng(seed)
    numbers = rng.choice(len(shares), n, p=shares)
    return (1.5 * numbers + rng.normal(size=n))[:, None], np.array(list("abcd"))[numbers]


def without_scores(fitted):
    """As formats 1 and 2 load."""
    evaluation = replace(fitted.evaluation, scores={}, positive=None)
    return ReportContext(replace(fitted, evaluation=evaluation))


@pytest.mark.parametrize(
    ("shares", "label"), [((0.2, 0.8), "a"), pytest.param((0.8, 0.2), "b", marks=pytest.mark.slow)]
)
def test_two_classes_agree_with_the_predictions_with_or_without_stored_scores(shares, label):
    X, y = sample(shares, 600, 1)
    model = vicinal.fit(*sample(shares), test=X, test_labels=y, costs={label: 4})
    chances = np.asarray(model.predict_proba(X))[:, "ab".index(label)]
    flagged, truth = np.asarray(model.predict(X)) == label, y == label
    expected = {
        "auc": roc_auc_score(truth, chances),
        "average_precision": average_precision_score(truth, chances),
        "log_loss": log_loss(truth, chances),
        "precision": truth[flagged].mean(),
        "recall": flagged[truth].mean(),
    }
    for context in (ReportContext(model._fitted), without_scores(model._fitted)):
        record = measure_ranking(context)
        assert {name: record.scores[name] for name in expected} == pytest.approx(expected)
    gains = record.gains
    assert (gains.label, gains.flagged, gains.hits) == (label, flagged.sum(), truth[flagged].sum())
    # The area under the gains is the AUC, moved toward a half by the class's share.
    area = (1 - truth.mean()) * expected["auc"] + truth.mean() / 2
    assert np.trapezoid(gains.found, gains.taken) == pytest.approx(area, abs=0.002)
    sums = np.sum([b.rows * np.array([1, b.probability, b.observed]) for b in record.bands], axis=0)
    assert sums == pytest.approx([600, chances.sum(), truth.sum()])
    assert f"finds {expected['recall']:.1%}" in words(shown(show, record, context))


def test_equal_probabilities_gain_nothing_whatever_the_order_of_the_rows():
    truth = np.arange(100) < 20
    gains = measure._gains("a", np.full(100, 0.2), truth, truth)
    assert gains.found == pytest.approx(gains.taken)


def test_true_probabilities_are_seldom_called_off_and_inflated_ones_are():
    rng, everyone = np.random.default_rng(0), np.arange(500)

    def is_off(power):
        chances = rng.random(500)
        bands = measure._bands(chances**power, rng.random(500) < chances, everyone)
        assert min(each.rows for each in bands) >= measure.FEWEST_ROWS
        return any(each.is_off for each in bands)

    assert sum(is_off(1) for _ in range(100)) <= 8
    assert all(is_off(0.4) for _ in range(10))


def test_rows_in_time_get_no_verdict_on_their_probabilities(quick_fit):
    context = context_of(*sample((0.5, 0.5), 300), split="ordered")
    assert "too few independent" in words(shown(show, measure_ranking(context), context))


def test_many_classes_show_the_top_answer_and_the_rarest_or_the_sought_class(quick_fit):
    data = sample((0.4, 0.1, 0.2, 0.3))
    context = context_of(*data)
    record = measure_ranking(context)
    assert (record.gains.label, record.reliability_of) == ("b", "top_answer")
    right = sum(each.rows * each.observed for each in record.bands) / record.rows
    assert right == pytest.approx(1 - context.fitted.evaluation.error)
    old = measure_ranking(without_scores(context.fitted))
    assert old.scores == pytest.approx({name: record.scores[name] for name in old.scores})
    sought = measure_ranking(context_of(*data, min_recall={"d": 0.8}))
    assert (sought.gains.label, sought.reliability_of) == ("d", "class")


@pytest.mark.slow
def test_thousands_of_classes_never_have_all_their_probabilities_at_once(monkeypatch):
    rng, count = np.random.default_rng(0), 2000
    names = np.array([f"</svg>$\\frac\x1b{i}" for i in range(count)])
    X, y = np.tile(np.arange(count), 2)[:, None] + rng.normal(0, 0.1, (2 * count, 1)), [*names] * 2
    context = context_of(X, y, test=X[:count] + 0.05, test_labels=names, task="classification")
    monkeypatch.setattr(measure, "_MOST_PROBABILITIES", 50_000)
    tracemalloc.start()
    record = measure_ranking(context)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * count * count / 4
    for plot in of_kind(shown(show, record, context), Plot):
        assert ElementTree.fromstring(svg_text(plot.chart)).tag.endswith("svg")


def test_a_test_without_the_class_has_no_gains_and_reused_rows_have_nothing(quick_fit):
    (X, y), (later, labels) = sample((0.8, 0.2), 200), sample((1, 0), 50, 1)
    context = context_of(X, y, test=later, test_labels=labels)
    blocks = shown(show, measure_ranking(context), context)
    assert "No gains can be drawn" in words(blocks) and blocks[0].header[1] == "For class b"
    assert measure_ranking(context_of(X, y, test=X, test_labels=y)) is None

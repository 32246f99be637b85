from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from shown import context_of, of_kind, shown, words

from vicinal.findings.confusion.measure import class_errors
from vicinal.findings.context import ReportContext
from vicinal.findings.residuals import show
from vicinal.findings.residuals.measure import (
    find_caps,
    find_patterns,
    measure_residuals,
    sizes_differ,
)
from vicinal.render.charts import svg_text
from vicinal.render.page.content import Plot

pytestmark = pytest.mark.usefixtures("quick_fit")


def named(truth, trials=200, rows=300):
    rng, counts = np.random.default_rng(0), np.zeros(3)
    for _ in range(trials):
        predicted = rng.normal(size=rows)
        found = find_patterns(predicted, truth(predicted, rng.normal(size=rows)), np.arange(rows))
        counts += found.biased, found.tilted, found.uneven
    return counts / trials


@pytest.mark.parametrize("noise", [lambda z: z, lambda z: np.exp(z) - np.exp(0.5)])
def test_a_perfect_model_is_not_blamed_for_regression_to_the_mean(noise):
    assert named(lambda p, z: p + noise(z)).max() <= 0.03


@pytest.mark.parametrize(
    ("truth", "which"),
    [
        (lambda p, z: p + z + 0.4, 0),
        (lambda p, z: 1.4 * p + z, 1),
        (lambda p, z: p + z * np.exp(p / 2), 2),
    ],
)
def test_each_pattern_is_found_and_not_taken_for_another(truth, which):
    shares = named(truth, 100)
    assert shares[which] > 0.95
    assert np.delete(shares, which).max() < 0.1


def test_only_independent_rows_count_as_evidence():
    rng = np.random.default_rng(3)
    predicted = np.repeat(rng.normal(size=60), 50)
    noise = rng.normal(size=60)
    truth = predicted + np.repeat(noise - noise.mean() + 0.2, 50)
    assert find_patterns(predicted, truth, np.arange(3000)).biased
    assert not find_patterns(predicted, truth, np.arange(0, 3000, 50)).biased


def test_the_rank_test_agrees_with_scipy():
    rng, bands, verdicts = np.random.default_rng(0), np.arange(90) % 3, []
    for _ in range(60):
        sizes = rng.poisson(2 + bands / 2).astype(float)
        verdicts.append(stats.kruskal(*(sizes[bands == b] for b in range(3))).pvalue < 0.01)
        assert sizes_differ(sizes, bands) == verdicts[-1]
    assert 0 < sum(verdicts) < 60


def line(n, seed=0):
    rng = np.random.default_rng(seed)
    rows = rng.random((n, 1))
    return rows, 10 * rows[:, 0] + rng.normal(size=n)


@pytest.fixture(scope="module")
def capped():
    rows, values = line(600)
    return context_of(rows, values.clip(max=9))


def test_the_record_describes_the_test_rows(capped):
    record, fitted = measure_residuals(capped), capped.fitted
    predicted, truth, errors = fitted.test_answers, fitted.test.targets, record.errors
    assert errors.mean == pytest.approx(np.mean(truth - predicted))
    assert errors.slope == pytest.approx(np.polyfit(predicted, truth, 1)[0])
    assert errors.within == np.mean(abs(truth - predicted) <= fitted.evaluation.guarantee.bound)
    assert errors.counts.sum() == sum(band.rows for band in errors.bands) == len(truth)
    for band in errors.bands:
        inside = (band.lowest <= predicted) & (predicted <= band.highest)
        assert band.size == pytest.approx(abs(truth - predicted)[inside].mean())
    assert "cut off at 9," in show.advice(record, fitted)[0]
    assert class_errors(capped) is None


def test_no_row_is_drawn_without_the_rows(capped):
    for with_rows in (True, False):
        plots = of_kind(shown(show, measure_residuals(capped), capped, with_rows), Plot)
        assert any("<image" in svg_text(each.chart) for each in plots) == with_rows


def test_counts_and_ratings_are_not_capped(capped):
    fitted, rng = capped.fitted, np.random.default_rng(0)
    n = len(fitted.training)
    for values in (rng.geometric(0.15, n), rng.choice(5, n, p=[0.02, 0.02, 0.02, 0.04, 0.9])):
        training = replace(fitted.training, targets=values.astype(float))
        other = replace(
            fitted, predictor=replace(fitted.predictor, training=training), test=training
        )
        assert find_caps(other) == ()


@pytest.mark.parametrize("scale", [1e200, pytest.param(1e-200, marks=pytest.mark.slow)])
def test_extreme_targets(scale):
    rows, values = line(50)
    usual, context = context_of(rows, values), context_of(rows, values * scale, task="regression")
    record = measure_residuals(context)
    assert record.errors.slope == pytest.approx(measure_residuals(usual).errors.slope)
    assert record.withheld == "few rows"
    assert all(svg_text(each.chart) for each in of_kind(shown(show, record, context), Plot))


def test_rows_in_time_are_described_but_not_tested():
    context = context_of(*line(300), split="ordered")
    record = measure_residuals(context)
    assert (record.withheld, record.patterns) == ("dependent", None)
    assert "in time order" in words(shown(show, record, context))


def test_reused_rows_give_no_residuals():
    rows, values = line(40)
    context = context_of(rows, values, test=rows, test_labels=values)
    record = measure_residuals(context)
    assert (record.withheld, record.errors) == ("reused", None)
    assert not of_kind(shown(show, record, context), Plot)


def test_the_section_gives_the_scores_that_older_files_lack():
    X = np.random.default_rng(0).normal(size=(200, 2))
    fitted = context_of(X, X[:, 0] + X[:, 1] ** 2).fitted
    old = ReportContext(replace(fitted, evaluation=replace(fitted.evaluation, scores={})))
    record = measure_residuals(old)
    assert record.scores == pytest.approx(fitted.evaluation.scores)
    text = words(shown(show, record, old))
    assert f"R-squared {record.scores['r2']:.3f}" in text and "mean absolute error" in text

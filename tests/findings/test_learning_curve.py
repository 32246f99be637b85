from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from shown import shown, words

import vicinal
from vicinal.findings.context import ReportContext
from vicinal.findings.learning_curve import points, show
from vicinal.findings.learning_curve.measure import extrapolate, learning_curve
from vicinal.findings.learning_curve.points import subsample_order
from vicinal.findings.learning_curve.show import advice, headline
from vicinal.theory.distributions import Checkerboard, Friedman, TwoGaussians

SHARES = 2.0 ** np.arange(-4, 1)


def context_of(*data, **options):
    return ReportContext(vicinal.fit(*data, **options)._fitted)


@pytest.mark.parametrize(("floor", "exponent"), [(0.0, 0.4), (0.1, 0.5), (0.2, 0.8)])
def test_the_range_holds_a_known_curve_and_is_about_as_wide_as_its_fall_so_far(floor, exponent):
    def truth(shares):
        return np.log(floor + 0.04 * shares**-exponent)

    rng, held, widths = np.random.default_rng(0), [], []
    for _ in range(12):
        logs = truth(SHARES) + rng.normal(0, 0.03, 5)
        draws = extrapolate(SHARES, logs, 0.03**2 * np.eye(5), np.array([10.0]), rng)
        low, high = np.quantile(draws.later, [0.04, 0.96])
        held.append(low < truth(10) < high)
        widths.append(high - low)
    assert sum(held) >= 10
    assert np.median(widths) < 1.25 * (truth(1 / 16) - truth(1))


@pytest.mark.slow
@pytest.mark.parametrize("source", [Checkerboard(), Friedman(5), TwoGaussians()], ids=repr)
def test_the_range_holds_what_a_fit_to_ten_times_the_rows_reaches(source):
    X, y = source.sample(4000, 0)
    truth = vicinal.fit(*source.sample(1400, 1), test=X, test_labels=y).evaluation.error
    curves = [learning_curve(context_of(*source.sample(200, seed))) for seed in range(2, 10)]
    assert sum(each.forecasts[1].low < truth < each.forecasts[1].high for each in curves) >= 5


def test_a_falling_curve_and_a_flat_one_get_opposite_verdicts(quick_fit):
    rng = np.random.default_rng(0)
    X = rng.random((1000, 2))
    falling = context_of(X, (4 * X).astype(int).sum(axis=1) % 2)
    curve = learning_curve(falling)
    assert curve.verdict == "a_lot"
    assert [each.rows for each in curve.points] == [44, 88, 175, 350, 700]
    assert curve.points[-1].error == pytest.approx(falling.fitted.evaluation.error)
    assert next(advice(curve, falling.fitted)).startswith("Collect more rows")
    flat = context_of(X, X[:, 0] + rng.normal(0, 0.3, 1000))
    assert learning_curve(flat).verdict == "hardly"


def test_a_flat_curve_at_guessing_is_no_verdict(quick_fit):
    rng = np.random.default_rng(0)
    context = context_of(rng.random((300, 3)), rng.integers(2, size=300))
    curve = learning_curve(context)
    assert (curve.verdict, curve.reason) == ("cannot_tell", "no_better_than_guessing")
    assert not [*advice(curve, context.fitted)]


def test_a_borrowed_distance_does_not_flatter_the_small_parts(monkeypatch, quick_fit):
    X = np.random.default_rng(0).normal(size=(1100, 25))
    context = context_of(X, X[:, 0] * X[:, 1] + X[:, 2])
    monkeypatch.setattr(points, "MOST_REFITTED_ROWS", 110)
    curve = learning_curve(context)
    assert [each.refitted for each in curve.points] == [True, True, False, False, True]
    assert curve.borrowing < 0.8
    assert curve.training_rows == 0
    monkeypatch.setattr(points, "_fading", lambda sizes, *_: 0 * sizes)
    flattered = learning_curve(context).points[2].error
    monkeypatch.setattr(points, "MOST_REFITTED_ROWS", 200)
    honest = learning_curve(context).points[2].error
    assert abs(curve.points[2].error - honest) < abs(flattered - honest)


def test_parts_keep_groups_whole_and_are_not_scored_on_their_own_groups(quick_fit):
    rng = np.random.default_rng(0)
    patient = np.repeat(np.arange(80), 5)
    table = pd.DataFrame(rng.normal(size=(80, 3))[patient] + rng.normal(0, 0.01, (400, 3)))
    table = table.add_prefix("x").assign(patient=patient, ill=rng.integers(2, size=80)[patient])
    context = context_of(table, target="ill", group="patient")
    places = subsample_order(context.training_set, rng)
    assert len(set(zip(places, context.training_set.groups, strict=True))) == 56
    curve = learning_curve(context)
    # A patient's other visits would give the label away.
    assert min(each.error for each in curve.points) > 0.25
    assert (curve.points[-1].groups, curve.forecasts[-1].groups) == (56, 560)


def test_parts_keep_every_class(quick_fit):
    rng = np.random.default_rng(0)
    y = np.repeat(np.arange(30), 8)
    X = rng.normal(size=(30, 4))[y] + rng.normal(0, 0.4, (240, 4))
    context = context_of(X, y, test=X + rng.normal(0, 0.2, X.shape), test_labels=y)
    assert (
        len(set(context.training_set.targets[subsample_order(context.training_set, rng) < 1 / 8]))
        == 30
    )
    assert [each.rows for each in learning_curve(context).points] == [30, 60, 120, 240]
    pairs = context_of(X[::4], y[::4], test=X[1::4], test_labels=y[1::4])
    assert learning_curve(pairs).reason == "few_rows_a_class"


def test_copies_do_not_pass_for_learning(quick_fit):
    X, y = TwoGaussians().sample(200, 0)
    context = context_of(np.tile(X, (2, 1)), np.tile(y, 2))
    curve = learning_curve(context)
    assert curve.points[-1].error == pytest.approx(context.fitted.evaluation.fresh_rows.error)
    assert curve.repeats_left_out > curve.test_rows


def test_rows_in_time_get_a_curve_and_no_forecast():
    context = context_of(*Friedman(5).sample(150, 0), split="ordered")
    places = subsample_order(context.training_set, context.rng())
    assert (
        context.training_set.times[places < 0.5].min()
        > context.training_set.times[places >= 0.5].max()
    )
    curve = learning_curve(context)
    assert (curve.reason, curve.forecasts, len(curve.points)) == ("time", (), 4)
    assert headline(curve, context.fitted).startswith("It is unknown")
    old = ReportContext(replace(context.fitted, groups_unknown=True))
    assert learning_curve(old).reason == "groups_unknown"


@pytest.mark.slow
def test_the_curve_is_the_same_after_loading(tmp_path):
    model = vicinal.fit(*TwoGaussians().sample(120, 0))
    model.save(tmp_path / "model.vicinal")
    loaded = vicinal.load(tmp_path / "model.vicinal")
    assert learning_curve(ReportContext(loaded._fitted)) == learning_curve(
        ReportContext(model._fitted)
    )


def test_the_headline_leaves_no_error_above_todays_and_hedges_a_gain_that_may_be_nil():
    context = context_of(*TwoGaussians().sample(120, 0))
    curve = learning_curve(context)

    def said(high, least_gain):
        high *= curve.points[-1].error
        last = replace(curve.forecasts[-1], low=high / 2, high=high, least_gain=least_gain)
        return headline(
            replace(curve, verdict="a_lot", reason=None, forecasts=(last,)), context.fitted
        )

    assert "leaving" in said(0.9, 0.3) and "leaving" not in said(7, 0.3)
    assert "probably help a lot" in said(0.9, 0.3) and "may help a lot" in said(0.9, 0.01)


def test_forecasts_that_do_not_start_from_the_test_error_say_so(quick_fit):
    context = context_of(*TwoGaussians().sample(100, 0))
    curve = learning_curve(context)
    for factor in (1, 1.5):
        moved = replace(curve, today=factor * curve.points[-1].error)
        assert ("forecasts start from" in words(shown(show, moved, context))) == (factor > 1)

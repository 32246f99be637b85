import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from shown import mostly_slow, of_kind

import vicinal
from vicinal import theory
from vicinal.base.errors import InputError
from vicinal.base.wording import percent
from vicinal.findings.baselines import show as baseline_words
from vicinal.findings.baselines.measure import Baselines
from vicinal.findings.best_error import show
from vicinal.findings.best_error.floors import (
    balanced_floor,
    conflict_floor,
    gamma_test,
    plain_floor,
)
from vicinal.findings.best_error.measure import Lowest, judge_goal, measure_best_error
from vicinal.findings.context import ReportContext
from vicinal.findings.goal import check_goal
from vicinal.findings.wording import floor_text
from vicinal.render.export import as_data
from vicinal.render.page.content import Plot
from vicinal.theory import distributions as known

OLD_MODELS = sorted((Path(__file__).parents[1] / "model/format-1").glob("*.vicinal"))


def examined(model, goal=0.1):
    context = ReportContext(model._fitted, goal)
    record = measure_best_error(context)
    baselines = record.baselines
    json.dumps(as_data(record), allow_nan=False)
    for module, each in ((show, record), (baseline_words, baselines)):
        assert module.headline(each, context.fitted).endswith(".")
        assert module.FINDING.section(each, context.fitted, False).blocks
        assert len([*module.advice(each, context.fitted)]) <= 2
    return record, baselines, context


def coarse_rows(n, seed=0):
    """Its best error is 20%, balanced or not."""
    rng = np.random.default_rng(seed)
    X = rng.integers(2, size=(n, 2))
    return X, X[:, 0] ^ (rng.random(n) < 0.2)


def floor_of(*data, **options):
    return conflict_floor(ReportContext(vicinal.fit(*data, **options)._fitted))


def test_the_truth_lies_between_the_low_estimate_and_the_ceiling(plain_vote):
    source = known.TwoGaussians()
    record, baselines, context = examined(vicinal.fit(*source.sample(1000, 0)))
    bound = context.fitted.evaluation.guarantee.bound
    assert source.bayes_error / 3 < record.low_estimate < source.bayes_error
    # Another model leads, and the lesser of two bounds pays with half the risk for each.
    assert record.best_model != "neighbors"
    errors = round(300 * min(baselines.error, record.best_error))
    assert record.ceiling == pytest.approx(theory.clopper_pearson_upper(errors, 300, 0.025))
    assert source.bayes_error < record.ceiling and record.ceiling > bound
    best = min(baselines.error, *(each.error for each in baselines.rivals))
    goals = [0.3, baselines.error, 0.8 * best, 0.02]
    verdicts = [judge_goal(goal, record, context) for goal in goals]
    assert [each.verdict for each in verdicts] == ["reached", "reached", "plausible", "unlikely"]
    assert [each.guaranteed for each in verdicts] == [True, False, False, False]
    assert "no guarantee" in show.goal_sentence(record, verdicts[1], context.fitted)
    assert "no model can beat" not in show.headline(record, context.fitted)


def test_test_labels_do_not_choose_the_model_behind_the_ceiling(plain_vote):
    X, y = known.ScaledGaussians(1.6, 10).sample(700, 0)
    first, second = (
        examined(vicinal.fit(X[:400], y[:400], test=X[400:], test_labels=labels))[0]
        for labels in (y[400:], 1 - y[400:])
    )
    assert first.best_model == second.best_model == "quadratic"
    assert first.candidates == second.candidates
    assert first.ceiling > first.best_error
    assert (first.ceiling_model, second.ceiling_model) == ("quadratic", "neighbors")


def test_a_learned_distance_gets_no_credit_for_labels_it_has_seen(quick_fit):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(200, 40)), rng.integers(2, size=200)
    fitted = vicinal.fit(X, X[:, 0] > 0)._fitted
    assert fitted.predictor.distance.name == "weighted"
    # The same kind of distance, but nothing to learn.
    rows = replace(fitted.training, targets=y[: len(fitted.training)])
    context = ReportContext(
        replace(fitted, predictor=replace(fitted.predictor, training=rows), leaks=())
    )
    record = measure_best_error(context)
    assert record.candidates[0].error > 0.4
    assert record.low_estimate is None


def test_no_floor_while_error_falls(quick_fit):
    record, _, context = examined(
        vicinal.fit(*known.Checkerboard(0, squares=6).sample(700, 0)), 0.01
    )
    assert (record.withheld, record.goal.verdict) == ("still_falling", "unknown")
    assert "still falling" in show.headline(record, context.fitted)


@pytest.mark.slow
def test_many_classes_with_no_noise_get_no_floor_from_a_few_thousand_rows(monkeypatch):
    # Each of 26 classes is some cells of a Voronoi diagram, so more rows always help.
    rng = np.random.default_rng(0)
    rows, centers = rng.normal(size=(4500, 5)), rng.normal(size=(78, 5))
    labels = np.square(rows[:, None] - centers).sum(axis=2).argmin(axis=1) % 26
    context = ReportContext(vicinal.fit(rows, labels.astype(str))._fitted)
    alone = Baselines("error_rate", context.fitted.evaluation.error, None, (), None, 0, None)
    monkeypatch.setattr("vicinal.findings.best_error.measure.compare_baselines", lambda _: alone)
    assert measure_best_error(context).withheld == "still_falling"


def test_conflict_floor_matches_its_reference():
    cells, counts = np.array([0, 0, 1, 1, 2]), np.array([60, 40, 10, 90, 50])
    assert plain_floor(cells, counts, 0.05) == pytest.approx(0.15921640353161334)
    assert floor_text(0.15999) == "15.9%"


def test_conflict_floors_seldom_exceed_the_best_error():
    cells, classes, bounds = np.repeat(np.arange(4), 2), np.tile([0, 1], 4), []
    for seed in range(300):
        X, y = coarse_rows(300, seed)
        counts = np.bincount(X @ [4, 2] + y, minlength=8)
        bounds += [
            (plain_floor(cells, counts, 0.05), balanced_floor(cells, classes, counts, 2, 0.05))
        ]
    assert np.sum(np.greater(bounds, 0.2), axis=0).max() <= 24
    assert np.mean(bounds, axis=0).min() > 0.1


def test_conflict_floor_is_not_fooled_by_copies_or_dependence(quick_fit):
    X, y = coarse_rows(300)
    assert floor_of(np.tile(X, (5, 1)), np.tile(y, 5)).bound == floor_of(X, y).bound
    assert 0.05 < floor_of(X, y, class_weight="balanced").bound < 0.2
    assert floor_of(X, y, split="ordered").void == "dependent"
    assert floor_of(X[y.argsort()], np.sort(y)).void == "row_order"
    fine = np.random.default_rng(0).normal(size=(300, 2))
    assert floor_of(np.r_[fine, fine[:60]], np.r_[y, y[:30], 1 - y[30:60]]).void == "copies"


def test_a_goal_below_the_conflict_floor_is_ruled_out(quick_fit):
    record, _, context = examined(vicinal.fit(*coarse_rows(600)))
    assert (record.goal.verdict, record.goal.guaranteed) == ("unlikely", True)
    assert "using these columns" in show.headline(record, context.fitted)


def test_gamma_test_finds_the_intercept():
    distances = np.tile(np.arange(1.0, 11), (5, 1))
    assert gamma_test(distances, np.sqrt(2 * (3 + distances**2)))[0] == pytest.approx(3)


def test_noise_floor_is_near_the_noise_at_any_scale(quick_fit):
    source = known.SineCurve()
    X, y = source.sample(900, 0)
    record, _, _ = examined(vicinal.fit(X, y * 1e200), 1e198)
    assert record.low_estimate < source.noise**0.5 * 1e200
    assert record.noise_floor == pytest.approx(source.noise**0.5 * 1e200, rel=0.12)
    assert (record.ceiling, record.goal.verdict) == (None, "unlikely")


@pytest.mark.parametrize(
    "reason",
    ["too_few_rows", "constant_target", "time_order", "reused", "no_better_than_guessing"],
)
def test_the_estimate_is_withheld_with_its_reason(reason, quick_fit):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(150, 2)), rng.integers(2, size=150)
    tested = np.random.default_rng(0).permutation(150)[0]
    model = {
        "too_few_rows": lambda: vicinal.fit(X[:10], y[:10]),
        "constant_target": lambda: vicinal.fit(
            X, 1.5 + (np.arange(150) == tested), task="regression"
        ),
        "time_order": lambda: vicinal.fit(X, X[:, 0] + y, split="ordered"),
        "reused": lambda: vicinal.fit(X, y, test=X, test_labels=y),
        "no_better_than_guessing": lambda: vicinal.fit(X, y),
    }[reason]()
    record, _, _ = examined(model, 0.001)
    assert (record.withheld, record.low_estimate) == (reason, None)
    assert record.goal.verdict == "unknown"


@pytest.mark.parametrize(
    "path", mostly_slow(OLD_MODELS, "manhattan-time", "shop"), ids=lambda path: path.stem
)
def test_old_models_are_answered(path):
    record, _, context = examined(vicinal.load(path))
    assert not context.fitted.groups_unknown or not (record.candidates or record.low_estimate)


@pytest.mark.slow
def test_saving_changes_nothing(tmp_path):
    model = vicinal.fit(*known.XorGaussians().sample(300, 0))
    model.save(tmp_path / "xor.vicinal")
    assert examined(vicinal.load(tmp_path / "xor.vicinal"))[:2] == examined(model)[:2]


@pytest.mark.parametrize("goal", [5, 1, -0.1, float("nan"), float("inf"), "5%", True])
def test_a_bad_goal_is_refused(goal):
    with pytest.raises(InputError, match=r"give 0\.05" if goal == 5 else "The goal must be"):
        check_goal(goal, "classification")


def test_an_rmse_may_exceed_one():
    check_goal(5, "regression")
    with pytest.raises(InputError, match="root mean squared"):
        check_goal(-5, "regression")


def test_the_room_left_starts_from_the_ceiling_and_the_lowest_error(quick_fit):
    record, baselines, context = examined(vicinal.fit(*known.TwoGaussians().sample(400, 1)))
    assert record.lowest.error <= min(baselines.fair_errors.values())
    ceiling = percent(record.ceiling or context.fitted.evaluation.guarantee.bound, upward=True)
    opening = f"of {ceiling} or less is achievable on new rows. The lowest test error is "
    opening += f"{percent(record.lowest.error)}, by"
    for each in (record, replace(record, low_estimate=None, withheld="still_falling")):
        assert opening in show.headline(each, context.fitted)


def test_the_band_of_room_ends_at_the_lowest_error_on_a_real_axis(quick_fit):
    record, _, context = examined(vicinal.fit(*coarse_rows(200)))
    record = replace(record, lowest=Lowest("linear", 0.25, 0.3, False))
    (plot,) = of_kind(show.FINDING.section(record, context.fitted, False).blocks, Plot)
    (axes,) = plot.chart.axes
    assert axes.patches[0].get_bbox().x1 == pytest.approx(0.25)
    assert len(axes.get_xticks()) > 2 and "25.0%, by a linear model" in plot.conclusion


def test_one_test_row_of_a_class_makes_no_goal_plausible(quick_fit):
    X = np.random.default_rng(0).normal(size=(200, 3))
    record, _, _ = examined(vicinal.fit(X, ["z"] + ["a"] * 199, class_weight="balanced"), 0.1)
    assert record.best_error == 0.5
    assert (record.goal.verdict, record.goal.basis) == ("unknown", "too_few_rows")

import numpy as np
import pytest

import vicinal
from vicinal.model.split.holdout import held_out_count
from vicinal.model.split.time import follows_predecessor
from vicinal.theory import clopper_pearson_upper


def noisy(n, seed=0, columns=3):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, columns))
    return X, (X[:, 0] + 0.7 * rng.normal(size=n) > 0).astype(int)


def coarse(n, seed=0):
    X, y = noisy(n, seed)
    return np.sign(X), y


def caveats(result):
    return " ".join(result.guarantee.caveats)


@pytest.mark.parametrize(
    ("n", "held_out"), [(10, 3), (500, 150), (1200, 300), (7043, 1408), (10**6, 50_000)]
)
def test_the_size_of_the_test_part(n, held_out):
    assert held_out_count(n) == held_out


def test_the_error_and_bound_are_those_of_the_returned_model():
    X, y = noisy(400)
    model = vicinal.fit(X, y, confidence=0.99)
    rows = model._fitted.test.lines - 1
    assert sorted([*rows, *model._fitted.training.lines - 1]) == list(range(400))
    errors = np.count_nonzero(model.predict(X[rows]) != y[rows])
    assert model.evaluation.error == errors / 120
    assert model.guarantee.bound == pytest.approx(clopper_pearson_upper(errors, 120, 0.01))
    assert model.guarantee.caveats == ()


def test_the_test_rows_have_no_influence_on_the_model():
    X, y = noisy(400)
    first = vicinal.fit(X, y)
    rows = first._fitted.test.lines - 1
    X[rows], y[rows] = X[rows] * [1, 50, 1] + 9, 1 - y[rows]
    probes = noisy(100, seed=1)[0]
    assert np.array_equal(vicinal.fit(X, y).predict_proba(probes), first.predict_proba(probes))


@pytest.mark.usefixtures("quick_fit")
def test_the_seed_fixes_the_split():
    lines = [vicinal.fit(*noisy(100), seed=seed)._fitted.test.lines.tolist() for seed in (3, 3, 4)]
    assert lines[0] == lines[1] != lines[2]


@pytest.mark.parametrize("size", [1e-200, 1e200])
def test_extreme_magnitudes_change_nothing(size):
    X, _ = noisy(150)
    plain, scaled = vicinal.fit(X, X[:, 0]), vicinal.fit(X * size, X[:, 0] * size)
    assert scaled.evaluation.error / size == pytest.approx(plain.evaluation.error)


@pytest.mark.usefixtures("quick_fit")
def test_copied_rows_are_bounded_twice_and_the_larger_bound_leads():
    X, y = noisy(500)
    evaluation = vicinal.fit(np.tile(X, (2, 1)), np.tile(y, 2)).evaluation
    assert evaluation.fresh_rows.rows < evaluation.rows / 3
    assert evaluation.guarantee.bound == evaluation.fresh_rows.bound > evaluation.all_rows.bound


@pytest.mark.usefixtures("quick_fit")
def test_the_estimate_is_never_shown_with_copies_alone():
    X, y = noisy(500)
    model = vicinal.fit(np.tile(X, (2, 1)), np.tile(y, 2))
    (line,) = (line for line in model.summary(1000).splitlines() if line.startswith("Estimate"))
    assert f"{model.evaluation.fresh_rows.error:.1%} without" in line


@pytest.mark.usefixtures("quick_fit")
def test_copies_stay_together_where_almost_every_row_has_one():
    X, y = noisy(150)
    model = vicinal.fit(np.tile(X, (8, 1)), np.tile(y, 8))
    assert model.to_dict()["split"] == "group"
    assert not set((model._fitted.test.lines - 1) % 150) & set(
        (model._fitted.training.lines - 1) % 150
    )
    assert model.guarantee.bound == model.evaluation.fresh_rows.bound


@pytest.mark.usefixtures("quick_fit")
def test_a_coarse_table_keeps_the_bound_from_all_rows():
    model = vicinal.fit(*coarse(1000))
    assert model.to_dict()["split"] == "random"
    assert model.guarantee.bound == model.evaluation.all_rows.bound < 0.3
    assert "If rows were copied" in caveats(model)


@pytest.mark.usefixtures("quick_fit")
def test_a_test_file_for_a_coarse_table_may_hide_training_rows():
    X, y = coarse(300, seed=1)
    assert "cannot tell" in caveats(vicinal.fit(*coarse(1000), test=X, test_labels=y))


@pytest.mark.usefixtures("quick_fit")
def test_copies_of_a_single_measurement_are_not_taken_for_a_coarse_table():
    X, y = noisy(300, columns=1)
    model = vicinal.fit(X.repeat(6, axis=0), y.repeat(6))
    assert model.to_dict()["split"] == "group"
    assert model.guarantee.bound > 0.19, "no model errs less on this source"


@pytest.mark.usefixtures("quick_fit")
def test_measurements_whose_repeats_disagree_are_no_copies():
    X = noisy(40, columns=1)[0].repeat(30, axis=0)
    assert vicinal.fit(X, noisy(1200, seed=1)[1])._fitted.provenance.coarse


@pytest.mark.usefixtures("quick_fit")
def test_ties_in_a_sorted_file_favor_no_class():
    X, y = coarse(2000)
    order = np.argsort(y)
    X_test, y_test = coarse(500, seed=1)
    assert vicinal.fit(X[order], y[order], test=X_test, test_labels=y_test).evaluation.error < 0.3


@pytest.mark.usefixtures("quick_fit")
def test_the_training_rows_in_a_test_file_are_bounded_twice():
    X, y = noisy(300)
    model = vicinal.fit(X[:200], y[:200], test=X[180:], test_labels=y[180:])
    summary, evaluation = model.to_dict(), model.evaluation
    assert (summary["split"], summary["rows"], summary["test"]["rows"]) == ("file", 200, 120)
    assert evaluation.fresh_rows.rows == 100
    assert model.guarantee.bound == max(evaluation.fresh_rows.bound, evaluation.all_rows.bound)


@pytest.mark.usefixtures("quick_fit")
@pytest.mark.parametrize("make", [noisy, coarse])
def test_the_training_rows_certify_nothing(make):
    X, y = make(300)
    model = vicinal.fit(X, y, test=X[::-1], test_labels=y[::-1])
    for result in (model, model.evaluate(X, y), model.evaluate(X[:100], y[:100])):
        assert result.guarantee.bound is None
        assert "trained on" in caveats(result)
    assert "No estimate" in model.summary()
    assert model.to_dict()["test"]["reused"]


@pytest.mark.usefixtures("quick_fit")
@pytest.mark.parametrize("order", [slice(None), slice(None, None, -1)])
def test_evaluating_on_the_whole_source_repeats_the_first_test(order):
    X, _ = noisy(600)
    y = (X[:, 0] > 0).astype(int)
    # One frequent noisy row: only the bound on all rows sees it, and training rows dilute that.
    X[::3], y[::3] = 0, noisy(200)[1]
    model = vicinal.fit(X, y)
    again = model.evaluate(X[order].astype(object), y[order])
    assert again.all_rows == model.evaluation.all_rows
    assert again.guarantee.bound == model.guarantee.bound > again.fresh_rows.bound


@pytest.mark.usefixtures("quick_fit")
@pytest.mark.parametrize("make", [noisy, coarse])
def test_evaluating_on_a_grown_file_uses_all_but_the_training_rows(make):
    X, y = make(500)
    assert vicinal.fit(X[:300], y[:300]).evaluate(X, y).rows == 90 + 200


@pytest.mark.usefixtures("quick_fit")
@pytest.mark.parametrize("make", [noisy, coarse])
def test_evaluating_on_new_rows_bounds_their_error(make):
    model = vicinal.fit(*make(300))
    X, y = make(500, seed=1)
    errors = np.count_nonzero(model.predict(X) != y)
    bound = model.evaluate(X, y, confidence=0.9).guarantee.bound
    assert bound == pytest.approx(clopper_pearson_upper(errors, 500, 0.1))


@pytest.mark.parametrize(
    ("n", "task", "needed"), [(20, "classification", 10), (90, "regression", 29)]
)
def test_too_few_test_rows_give_no_bound_and_say_why(n, task, needed):
    model = vicinal.fit(*noisy(n), task=task)
    assert model.guarantee.bound is None
    assert f"at least {needed} test rows" in str(model.guarantee)


def test_independent_targets_almost_never_look_ordered():
    rng, alarms = np.random.default_rng(0), 0
    for n in [15, 60, 1000] * 100:
        alarms += follows_predecessor(rng.standard_cauchy(n), "regression")
        alarms += follows_predecessor(rng.random(n) < 0.03, "classification")
        alarms += follows_predecessor(rng.integers(30, size=n), "classification")
    assert alarms <= 2


@pytest.mark.usefixtures("quick_fit")
@pytest.mark.parametrize("quantity", [False, True])
@pytest.mark.parametrize(("dtype", "style"), [(np.float64, "{:.15g}"), (np.float32, "{!s}")])
def test_training_rows_are_recognized_after_an_export_changes_their_last_digits(
    dtype, style, quantity
):
    X, y = noisy(200)
    X = X.astype(dtype)
    y = np.random.default_rng(1).normal(size=200).astype(dtype) if quantity else y

    def exported(values):
        return np.array([float(style.format(each)) for each in values.flat]).reshape(values.shape)

    rows, targets = exported(X), exported(y) if quantity else y
    model = vicinal.fit(X, y)
    assert model.evaluate(rows, targets).rows == model.evaluation.rows
    assert vicinal.fit(X, y, test=rows, test_labels=targets).evaluation.reused


@pytest.mark.usefixtures("quick_fit")
def test_new_rows_that_differ_only_in_late_digits_are_not_taken_for_training_rows():
    (X, y), (X_new, _) = noisy(200), noisy(200, seed=1)
    assert vicinal.fit(X + 1e9, y).evaluate(X_new + 1e9, y).rows == 200


@pytest.mark.usefixtures("quick_fit")
def test_a_coarse_table_does_not_claim_that_distinct_late_rows_have_duplicates():
    X, y = noisy(200, columns=1)
    X[:150] = 1
    model = vicinal.fit(X, y, split="ordered")
    assert "Most rows equal another row" in caveats(model)

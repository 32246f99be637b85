import numpy as np
import pandas as pd
import pytest

import vicinal
from vicinal import theory

# The split and its bound do not depend on the model, and the ensemble takes most of a fit.
pytestmark = pytest.mark.usefixtures("quick_fit")


def visits(n_patients=100, first=0, name="patient_id", quantity=False):
    """Each patient's rows cluster, and share a target that their position says nothing about."""
    rng = np.random.default_rng(first)
    patient = np.repeat(np.arange(n_patients), rng.integers(2, 7, n_patients))
    X = rng.normal(size=(n_patients, 3))[patient] + 0.01 * rng.normal(size=(len(patient), 3))
    y = rng.normal(size=n_patients)[patient]
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    frame[name] = [f"P{first + each}" for each in patient]
    return frame.assign(y=y if quantity else np.where(y > 0, "ill", "well"))


def sides(model, frame):
    return frame.iloc[model._fitted.training.lines - 1], frame.iloc[model._fitted.test.lines - 1]


@pytest.mark.parametrize(("name", "options"), [("patient_id", {}), ("who", {"group": "who"})])
def test_groups_stay_whole_and_the_bound_is_on_their_mean_errors(name, options):
    frame = visits(name=name)
    model = vicinal.fit(frame, **options)
    training, test = sides(model, frame)
    assert len(training) + len(test) == len(frame)
    assert not set(training[name]) & set(test[name])
    means = (model.predict(test) != test["y"]).groupby(test[name]).mean()
    assert model.guarantee.bound == pytest.approx(theory.kl_upper(means.mean(), 30, 0.05))
    assert model.guarantee.bound > 0.5, "no model beats a coin on a new patient"
    summary = model.to_dict()
    assert (summary["split"], summary["group"], summary["test"]["groups"]) == ("group", name, 30)
    assert name not in summary["columns"]["used"]
    assert "in a new group" in model.guarantee.sentence
    assert model.guarantee.caveats == ()


def test_a_numeric_identifier_that_repeats_plays_no_part_in_the_distance():
    frame = visits()
    frame["patient_id"] = frame["patient_id"].str[1:].astype(int) * 7919 + 10**6
    model = vicinal.fit(frame)
    assert model.to_dict()["columns"]["used"] == ["a", "b", "c"]
    assert model.to_dict()["split"] == "group"


def test_tuning_keeps_groups_apart_too(monkeypatch):
    seen, tune = [], vicinal.model.fitting.tune
    monkeypatch.setattr(
        "vicinal.model.fitting.tune", lambda *a, **k: seen.append(a[2]) or tune(*a, **k)
    )
    frame = visits()
    training, _ = sides(vicinal.fit(frame), frame)
    assert np.array_equal(pd.factorize(seen[0].groups)[0], pd.factorize(training["patient_id"])[0])


def test_groups_copied_under_other_names_stay_with_their_copies():
    frame = visits()
    copies = pd.concat([frame.assign(who=frame["patient_id"] + str(i) * 4) for i in range(8)])
    model = vicinal.fit(copies, target="y", group="who", drop="patient_id")
    training, test = sides(model, copies)
    assert not set(training["a"]) & set(test["a"])
    assert model.guarantee.bound > 0.5


def test_a_random_split_overrides_the_default_and_says_what_the_bound_is_for():
    model = vicinal.fit(visits(), split="random")
    assert model.to_dict()["split"] == "random"
    assert "so the bound is for such rows" in model.guarantee.caveats[0]
    assert "`group='patient_id'`" in model.guarantee.caveats[0]
    assert "share a value of 'patient_id'" in str(model.evaluate(visits(first=500)))


def test_tolerance_and_conformal_bounds_use_one_row_a_group():
    frame = visits(120, quantity=True)
    model = vicinal.fit(frame)
    _, test = sides(model, frame)
    (sample,) = model._fitted.calibration
    assert sorted(test["patient_id"].iloc[sample]) == sorted(set(test["patient_id"]))
    errors = np.sort(np.abs(model.predict(test) - test["y"]).iloc[sample])
    assert model.guarantee.bound == pytest.approx(errors[theory.tolerance_rank(36, 0.9, 0.05) - 1])


def test_too_few_groups_give_no_tolerance_bound():
    guarantee = vicinal.fit(visits(60, quantity=True)).guarantee
    assert guarantee.bound is None
    assert "29 test groups, and there are only 18" in str(guarantee)


def test_one_group_cannot_be_split():
    with pytest.raises(vicinal.InputError, match="same 'site'"):
        vicinal.fit(visits().assign(site="x"), target="y", group="site")


def test_a_saved_model_evaluates_on_new_groups_only(tmp_path):
    frame, new = visits(), visits(50, first=500)
    model = vicinal.fit(frame)
    model.save(tmp_path / "model")
    loaded = vicinal.load(tmp_path / "model")
    assert loaded.summary() == model.summary()
    returning = sides(model, frame)[0].head(40).assign(a=lambda rows: rows["a"] + 0.001)
    result = loaded.evaluate(pd.concat([new, returning], ignore_index=True))
    assert (result.rows, result.all_rows.groups) == (len(new), 50)
    assert result.guarantee.bound == pytest.approx(loaded.evaluate(new).guarantee.bound)
    assert "Left out 40 rows whose 'patient_id' was trained on" in str(result)
    known = loaded.evaluate(returning)
    assert known.guarantee.bound is None
    assert str(known).startswith("Warning: Every row shares its 'patient_id'")


def test_new_rows_without_the_group_column_are_grouped_by_their_values():
    result = vicinal.fit(visits()).evaluate(visits(first=500).drop(columns="patient_id"))
    assert "no column 'patient_id'" in str(result.guarantee)
    assert 80 <= result.all_rows.groups <= 100


def test_a_test_file_is_bounded_by_group_and_known_groups_are_left_out():
    frame, new = visits(name="who"), visits(40, first=500, name="who")
    model = vicinal.fit(frame, group="who", test=new)
    assert (model.evaluation.all_rows.groups, model.guarantee.warnings) == (40, ())
    mixed = pd.concat([new, frame.head(7).assign(a=0.5)], ignore_index=True)
    model = vicinal.fit(frame, group="who", test=mixed)
    assert model.evaluation.rows == len(new)
    assert "Left out 7 rows whose 'who' was trained on." in model.evaluation.notes


@pytest.mark.parametrize(("trained", "tested"), [("{:05}", "{}"), ("{}", "{:05}")])
def test_a_group_is_known_with_or_without_its_leading_zeros(trained, tested):
    frame = visits()
    numbers = frame.patient_id.str[1:].astype(int)
    first = frame.assign(patient_id=numbers.map(trained.format))
    later = frame.assign(patient_id=numbers.map(tested.format), a=frame.a + 0.001)
    model = vicinal.fit(first, group="patient_id")
    assert model.evaluate(later).rows == model.evaluation.rows
    shared = vicinal.fit(first, group="patient_id", test=later).guarantee.warnings
    assert shared[0].startswith("Every row shares its 'patient_id'")

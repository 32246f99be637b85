import numpy as np
import pandas as pd
import pytest

import vicinal
from vicinal import theory

# The split and its bound do not depend on the model, and the ensemble takes most of a fit.
pytestmark = pytest.mark.usefixtures("quick_fit")


def readings(n=1000, start="2020-01-01", seed=0):
    """Hourly rows, in spells that share a target and resemble each other by accident."""
    rng = np.random.default_rng(seed)
    spell = np.arange(n) // 20
    X = rng.normal(size=(n, 2))[spell] + 0.01 * rng.normal(size=(n, 2))
    when = pd.date_range(start, periods=n, freq="h").strftime("%Y-%m-%d %H:%M")
    frame = pd.DataFrame({"when": when, "a": X[:, 0], "b": X[:, 1]})
    return frame.assign(y=rng.choice(["on", "off"], n)[spell])


def sides(model, frame):
    return frame.iloc[model._fitted.training.lines - 1], frame.iloc[model._fitted.test.lines - 1]


def test_a_target_that_follows_a_date_is_tested_on_the_latest_rows_after_a_gap():
    frame = readings().sample(frac=1, random_state=0)
    model = vicinal.fit(frame, refit=False)
    training, test = sides(model, frame)
    assert (sorted(training.index), sorted(test.index)) == ([*range(670)], [*range(700, 1000)])
    summary = model.to_dict()
    assert (summary["split"], summary["time"], summary["rows"]) == ("time", "when", 1000)
    bound = theory.hoeffding_upper(np.mean(model.predict(test) != test["y"]), 300, 0.05)
    assert model.guarantee.bound == pytest.approx(bound)
    assert "test period. Nothing is promised for later rows" in model.guarantee.sentence


def test_a_random_split_overrides_the_default_and_says_what_the_bound_is_for():
    model = vicinal.fit(readings(), split="random")
    assert model.to_dict()["split"] == "random"
    assert "changes with 'when'. The bound is only for rows from the same period" in str(
        model.guarantee
    )


def test_a_date_that_the_target_ignores_changes_nothing_even_with_copies():
    frame = (
        readings(300)
        .assign(y=np.random.default_rng(1).integers(2, size=300))
        .sample(frac=1, random_state=0)
    )
    for copies in (1, 2):
        model = vicinal.fit(pd.concat([frame] * copies))
        assert (model.to_dict()["split"], model.guarantee.caveats) == ("random", ())


def test_a_date_of_birth_is_not_the_time_of_a_row():
    frame = readings().rename(columns={"when": "date_of_birth"}).sample(frac=1, random_state=0)
    assert vicinal.fit(frame).to_dict()["time"] is None


def test_an_ordered_split_tests_on_the_last_rows():
    model = vicinal.fit(readings().drop(columns="when"), split="ordered")
    assert sorted(model._fitted.test.lines) == [*range(701, 1001)]
    assert "in the order of the rows" in model.summary()


def test_an_instant_is_never_divided_and_rows_with_no_time_train():
    frame = readings().drop(columns="when").assign(year=2000.0 + np.arange(1000) // 250)
    frame.loc[990:, "year"] = np.nan
    model = vicinal.fit(frame, target="y", time="year")
    training, test = sides(model, frame)
    assert (set(test["year"]), len(training)) == ({2003}, 760)
    assert "Trained on 10 rows with no 'year'." in model.evaluation.notes


@pytest.mark.parametrize("lasting", [False, True])
def test_time_and_groups_are_both_respected(lasting):
    rows = np.arange(1000)
    frame = readings().assign(unit=rows % 40 if lasting else rows // 7)
    model = vicinal.fit(frame, target="y", time="when", group="unit")
    training, test = sides(model, frame)
    assert training["when"].max() < test["when"].min()
    assert not set(training["unit"]) & set(test["unit"])
    assert len(training) > 400
    assert model.to_dict()["rows"] == 1000


def test_regression_gets_the_bound_for_dependent_errors():
    frame = readings().assign(y=np.random.default_rng(0).normal(size=1000).cumsum())
    model = vicinal.fit(frame, refit=False)
    _, test = sides(model, frame)
    errors = np.abs(model.predict(test) - test["y"])
    assert model.guarantee.bound == theory.sequential_tolerance_bound(errors, 0.9, 0.05)
    assert "at least 148 test rows" in str(vicinal.fit(frame.head(300)).guarantee)


def test_new_rows_are_a_period_too_and_earlier_ones_a_caveat(tmp_path):
    vicinal.fit(readings()).save(tmp_path / "model")
    model = vicinal.load(tmp_path / "model")
    later = model.evaluate(readings(200, "2021-01-01", seed=1)).guarantee
    assert later.scope == "test_period"
    assert "no later than" not in str(later)
    assert "200 of the 200 test rows are no later" in str(model.evaluate(readings(200, seed=1)))
    tested = vicinal.fit(readings(), test=readings(200, "2021-01-01", seed=1))
    assert (tested.to_dict()["split"], tested.guarantee.scope) == ("file", "test_period")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"time": "when", "split": "random"}, "Give only one"),
        ({"split": "latest"}, "random or ordered"),
        ({"time": "year"}, "too few rows"),
    ],
)
def test_impossible_splits_are_refused(options, message):
    with pytest.raises(vicinal.InputError, match=message):
        vicinal.fit(readings(100).assign(year=2020), target="y", **options)
